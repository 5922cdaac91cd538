"""The steps that rules share when they decide on new scores."""

import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from cutline.arrays import Array, Bools
from cutline.errors import listed, warn, whole_number
from cutline.inputs.coding import look_alikes
from cutline.inputs.columns import lazy_frame, take_column
from cutline.inputs.numbers import as_numbers, finite_range
from cutline.measures.goal import Direction

MISSING_REMEDY = "A missing score has no decision: fill it in, or leave the row out."


def new_scores(y_score: Any, data: Any) -> Array:
    """Checked scores of any shape."""
    column = as_numbers(take_column(y_score, "y_score", data))
    finite_range(column, MISSING_REMEDY)
    return column.values


def warn_of_both_classes(scores: Array) -> None:
    """Thresholding all of ``predict_proba`` gives two decisions a row, one of them backwards."""
    if scores.shape[1:] == (2,) and len(scores) > 1 and np.allclose(scores.sum(axis=1), 1):
        warn(
            "These look like the probabilities of both classes, and each gets a decision. "
            "Pass the positive class's column alone, such as scores[:, 1]."
        )


def warn_of_spellings(names: Iterable[Any], known: Collection[str], noun: str) -> None:
    """A name that only differs in spelling would silently be treated as a new one."""
    if alike := look_alikes(names, known):
        warn(
            f"The rule knows {listed(alike.values())}, but not {listed(alike)}, so treats that as "
            f"an unseen {noun}. Spell each {noun} as it was in tuning."
        )


def lazy_scores(y_score: Any, data: Any, key: Any = None) -> Any:
    """The scores as they stand in a lazy frame; None if ``data`` is not one."""
    if (frame := lazy_frame(data)) is None:
        return None
    from cutline.rules.in_engine import LazyScores

    return LazyScores(frame, y_score, key)


def reaches(scores: Array, threshold: float, direction: Direction) -> Bools:
    """Compare exactly. A plain Python float would first be rounded to the scores' dtype."""
    bound: Any = np.float64(threshold)
    if scores.dtype.kind in "iu" and math.isfinite(threshold):
        bound = math.ceil(threshold) if direction == "higher" else math.floor(threshold)
    flagged: Bools = scores >= bound if direction == "higher" else scores <= bound
    return flagged


def capped(flagged: Bools, scores: Array, direction: Direction, max_flagged: int | None) -> Bools:
    """Keep the best-scored flags. Equal scores that would overrun the cap all go."""
    if max_flagged is None or np.count_nonzero(flagged) <= whole_number("max_flagged", max_flagged):
        return flagged
    candidates = np.asarray(scores[flagged]).ravel()
    rank = -max_flagged - 1 if direction == "higher" else max_flagged
    first_out = np.partition(candidates, rank)[rank]
    return np.asarray(
        flagged & (scores > first_out if direction == "higher" else scores < first_out)
    )
