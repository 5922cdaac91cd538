"""Which periods and groups were labelled alike.

Recent days have fewer labels than old ones, and one site may audit where another only takes
complaints. Pooled as they are, the well-labelled rows would speak for all.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.data.values import Label
from cutline.inference.estimate import Sampling
from cutline.monitoring.labels import Labels, Regime
from cutline.monitoring.reference import NEGATIVES, POSITIVES, ROWS, Cell, Counter
from cutline.tally.strata import label_shares

# Shares of labelled rows are rounded to powers of this factor, and equal ones are pooled. A smaller
# factor would pool less unlike rows, but leave fewer labels in each regime.
LIKE_SHARES = 2.0


def regimes_of(
    counter: Counter, timeline: Sequence[Label | None], sampling: Sampling
) -> dict[Cell, Regime]:
    """Each cell's regime. A regime with no labels joins the most sparsely labelled one."""
    cells = list(counter.cells)
    sums = np.array([_by_side(counter, cell) for cell in cells])
    if not sums[:, 1:].any():
        return dict.fromkeys(cells, Regime())
    places = {name: place for place, name in enumerate(timeline)}
    period = np.array([places[cell.period] for cell in cells])
    group = np.unique([str(cell.group) for cell in cells], return_inverse=True)[1]
    keys = np.column_stack([_levels(sums, period, in_order=True), _levels(sums, group)])
    number = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    rows, labelled = (np.bincount(number, sums[:, part].sum(axis=(1, 2))) for part in ([0], [1, 2]))
    sparsest = np.where(labelled > 0, labelled / rows, np.inf).argmin()
    members = defaultdict(list)
    for cell, key in zip(cells, np.where(labelled[number] > 0, number, sparsest), strict=True):
        members[int(key)].append(cell)
    regimes: dict[Cell, Regime] = {}
    for key, alike in members.items():
        picked = Labels(counter.strata(alike), sampling, Regime()).picked
        regimes |= dict.fromkeys(alike, Regime(key, picked))
    return regimes


def _by_side(counter: Counter, cell: Cell) -> Floats:
    """Shape (3, 2): rows, negatives and positives; flagged and not."""
    is_flagged = counter.reference_of(cell.group).is_flagged
    return np.asarray(counter.cells[cell] @ np.column_stack([is_flagged, 1 - is_flagged]))


def _levels(sums: Floats, key: Indices, *, in_order: bool = False) -> Floats:
    """For each cell, the rounded log share of labelled rows in its period or group (``key``).

    The two columns are for flagged and unflagged rows. Among the unflagged only negative labels
    count, since positive ones may be complaints, while negative ones show an audit.
    """
    totals = np.zeros((key.max() + 1, 3, 2))
    np.add.at(totals, key, sums)
    levels = np.zeros((len(totals), 2))
    labels_by_side = totals[:, [NEGATIVES, POSITIVES], 0].sum(axis=1), totals[:, NEGATIVES, 1]
    for side, labelled in enumerate(labels_by_side):
        rows = totals[:, ROWS, side]
        order = np.flatnonzero(rows)
        if not in_order:
            order = order[np.argsort(labelled[order] / rows[order], kind="stable")]
        if order.size:
            shares = label_shares(rows[order], labelled[order])
            levels[order, side] = np.round(np.log(shares + 1e-12) / np.log(LIKE_SHARES))
    return np.asarray(levels[key])
