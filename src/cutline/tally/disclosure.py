"""The least that a saved file or a page may count by itself, so that it shows no single row.

These are minimum cell sizes, as statistical offices use. They are no formal guarantee of privacy.
"""

from bisect import bisect, insort
from collections.abc import Iterable

import numpy as np

from cutline.arrays import Indices
from cutline.tally.tally import Tally

# A group or a level has a name, which may be a person's, so it needs the larger minimum.
MIN_GROUP_ROWS = 10
# A range of scores names nobody.
MIN_BIN_ROWS = 5


def spaced_starts(tally: Tally, cut: int, wanted: Iterable[int]) -> Indices:
    """Where coarser bins start: at ``cut``, and at each wanted cut that leaves no bin too small.

    Of two wanted cuts that lie too close, the one that is listed first is taken.
    """
    rows_before = np.r_[0, np.cumsum(tally.rows.sum(axis=0))]
    kept = sorted({0, cut, len(tally)})
    for start in wanted:
        place = bisect(kept, start)
        if place == len(kept):
            continue
        previous, rows, following = rows_before[[kept[place - 1], start, kept[place]]].tolist()
        if min(rows - previous, following - rows) >= MIN_BIN_ROWS:
            insort(kept, start)
    return np.array(kept[:-1], dtype=np.intp)
