"""Groups with too few rows of a class to tune on, whose thresholds a requirement may still move."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from cutline.arrays import Bools
from cutline.errors import InfeasibleError
from cutline.families.optimism import FOLD_SHARE, optimism_on_tally
from cutline.measures import Counts, Goal
from cutline.rules.expression import off_threshold
from cutline.search.choice import Choice, choose, nearest_allowed
from cutline.search.joint import MIN_OF_A_CLASS
from cutline.search.requirements import admit, admit_most
from cutline.tally.sources import Resolved
from cutline.tally.tally import ScoreScale, Tally


def is_scarce(tally: Tally, times: float = 1) -> bool:
    """Whether a class has too few rows to tune on, or under so many ``times`` that number."""
    return bool(tally.rows.sum(axis=1).min() < MIN_OF_A_CLASS * times)


def aim_for(all_groups: Tally, goal: Goal, shared: float) -> float:
    """Where a scarce group's threshold would go, if no requirement stood in the way.

    A measure such as recall gains from every flag, so its best cut needs no labels. Any other goes
    by the ``shared`` threshold.
    """
    gain, loss = goal.slopes(all_groups.counts.at(len(all_groups) // 2))
    never = off_threshold(goal.direction)
    return -never if gain > 0 >= loss else never if loss > 0 >= gain else shared


@dataclass(frozen=True)
class ScarceFolds:
    """A scarce group's threshold, chosen again on folds. Resamples would show too little optimism.

    ``aim`` and ``shared`` are as in `aim_for`. They rest on all groups' rows, and so stay fixed.
    """

    goal: Goal
    scale: ScoreScale
    aim: float
    shared: float

    def optimism(self, tally: Tally, rng: np.random.Generator) -> Counts:
        return optimism_on_tally(tally.as_points(), self._threshold, rng)

    def _threshold(self, fold: Tally) -> float:
        goal = self.goal.for_batch(FOLD_SHARE).for_fewer_rows(FOLD_SHARE)
        searches = [partial(choose, Resolved(fold), fold, self.scale, goal)]
        if is_scarce(fold, FOLD_SHARE):
            searches = [
                partial(_nearest, fold, self.scale, goal, self.aim, admit),
                partial(_nearest, fold, self.scale, goal, self.shared, admit_most),
            ]
        for search in searches:
            with suppress(InfeasibleError):
                return search().threshold
        return off_threshold(goal.direction)


def _nearest(
    tally: Tally, scale: ScoreScale, goal: Goal, aim: float, allows: Callable[[Counts, Goal], Bools]
) -> Choice:
    """The threshold ``aim`` itself, if the cut that it makes is allowed."""
    choice = nearest_allowed(
        Resolved(tally), tally, scale, goal, aim, lambda counts: allows(counts, goal)
    )
    is_same = math.isfinite(aim) and choice.cut == tally.cut_at(aim)
    return Choice(tally, choice.cut, aim) if is_same else choice
