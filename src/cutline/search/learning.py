"""A guarantee for a rule that learns from the labels before it is cut.

The exact tests hold only for cuts that were laid out without their rows. So some rows are set apart
to learn from, and the others are tested.
"""

from typing import NamedTuple

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.errors import InfeasibleError
from cutline.measures import Goal
from cutline.messages import counted
from cutline.search.levels import LevelCut, cut_levels
from cutline.tally.memory import Rows

LEARNING_SHARE = 1 / 3


class Parted(NamedTuple):
    """Which rows to learn from, and which to cut."""

    learning: Bools
    cutting: Bools


def parted(truth: Bools, goal: Goal) -> Parted:
    """Without a guarantee, all rows do both. With one, so does a class that no test counts."""
    if goal.guarantee is None:
        everything = np.ones(len(truth), dtype=bool)
        return Parted(everything, everything)
    is_apart = np.random.default_rng(list(b"apart")).random(len(truth)) < LEARNING_SHARE
    if is_apart.all() or not is_apart.any():
        raise InfeasibleError(f"{counted(len(truth), 'row')} cannot give a guarantee. Label more.")
    wholes = {test.whole for each in goal.constraints if (test := each.measure.exact_test)}
    if wholes == {"negatives"}:
        return Parted(is_apart | truth, ~is_apart)
    if wholes == {"positives"}:
        return Parted(is_apart | ~truth, ~is_apart)
    return Parted(is_apart, ~is_apart)


def cut_apart(rows: Rows, levels: Floats, cutting: Bools, goal: Goal) -> LevelCut:
    """`cut_levels`, on the rows that are kept for it."""
    try:
        return cut_levels(rows.take(cutting), levels[cutting], goal)
    except InfeasibleError as error:
        if goal.guarantee is None:
            raise
        opening = "A third of the rows shape this rule, and the rest must guarantee it. "
        raise InfeasibleError(opening, error.message) from None
