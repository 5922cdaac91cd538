"""The steps that rules share when they decide on new scores."""

import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from cutline.arrays import Array, Bools
from cutline.errors import ScaleWarning, warn
from cutline.inputs.coding import look_alikes
from cutline.inputs.columns import Column
from cutline.inputs.numbers import finite_range
from cutline.measures import Direction
from cutline.messages import listed
from cutline.rules.record import Tuning

MISSING_REMEDY = "A missing score has no decision: fill it in, or leave the row out."


def check_new_scores(column: Column, tuning: Tuning | None, remedy: str = MISSING_REMEDY) -> Array:
    """Scores that are all finite, with a warning if they seem to be on another scale."""
    low, high = finite_range(column, remedy)
    least, most = familiar_range(tuning)
    if low < least or high > most:
        far = (column.values < np.float64(least)) | (column.values > np.float64(most))
        warn_of_scale(int(far.sum()), far.size, tuning)
    return column.values


def familiar_range(tuning: Tuning | None) -> tuple[float, float]:
    """The range that a rule was tuned on, and as much again on either side."""
    low, high = tuning.score_range if tuning else (0, 0)
    return (2 * low - high, 2 * high - low) if low < high else (-math.inf, math.inf)


def warn_of_scale(unfamiliar: int, rows: int, tuning: Tuning | None) -> None:
    """Percentages given to a rule for probabilities, say, would flag nearly everything."""
    if tuning is None:
        return
    # By chance about 2 / n of scores lie beyond the range of n rows. Ten times that is no chance.
    telling_share = min(max(20 / max(tuning.rows, 1), 0.05), 0.5)
    # A single score, as a service decides on them, may just be a rare one.
    if unfamiliar > max(rows * telling_share, 1):
        low, high = tuning.score_range
        warn(
            f"{'Most' if unfamiliar > rows / 2 else 'Many'} scores lie far outside {low:g} to "
            f"{high:g}, the range that the rule was tuned on. Check that they are on the same "
            "scale.",
            kind=ScaleWarning,
        )


def off_threshold(direction: Direction) -> float:
    """The threshold that flags nothing."""
    return math.inf if direction == "higher" else -math.inf


def warn_of_spellings(names: Iterable[Any], known: Collection[str], noun: str) -> None:
    """A name that only differs in spelling would silently be treated as a new one."""
    if alike := look_alikes(names, known):
        warn(
            f"The rule knows {listed(alike.values())}, but not {listed(alike)}, so treats that as "
            f"an unseen {noun}. Spell each {noun} as it was in tuning."
        )


def reaches(scores: Array, threshold: float, direction: Direction) -> Bools:
    """Compare exactly. A plain Python float would first be rounded to the scores' dtype."""
    bound: float = np.float64(threshold)
    if scores.dtype.kind in "iu" and math.isfinite(threshold):
        bound = math.ceil(threshold) if direction == "higher" else math.floor(threshold)
    flagged: Bools = scores >= bound if direction == "higher" else scores <= bound
    return flagged
