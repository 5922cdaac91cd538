"""Groups with too few rows of a class to tune on, whose thresholds a requirement may still move."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from cutline.data.folds import DEFAULT_FOLDS
from cutline.errors import InfeasibleError
from cutline.families.optimism import optimism_on_tally
from cutline.measures import Counts, Goal
from cutline.rules.expression import off_threshold
from cutline.search.choice import choose, nearest_allowed
from cutline.search.joint import MIN_OF_A_CLASS
from cutline.search.requirements import admit, admit_most
from cutline.tally.sources import Resolved
from cutline.tally.tally import ScoreScale, Tally

# The share of a group's rows that a fold is tuned on.
FOLD_SHARE = 1 - 1 / DEFAULT_FOLDS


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
        rows = Resolved(fold), fold, self.scale, goal
        searches = [partial(choose, *rows)]
        if is_scarce(fold, FOLD_SHARE):
            searches = [
                partial(nearest_allowed, *rows, self.aim, partial(admit, goal=goal)),
                partial(nearest_allowed, *rows, self.shared, partial(admit_most, goal=goal)),
            ]
        for search in searches:
            with suppress(InfeasibleError):
                return search().threshold
        return off_threshold(goal.direction)
