"""Thresholds that need no labels: the loosest within a budget, and one that flags a given count."""

import math
from collections.abc import Callable

import numpy as np

from cutline.arrays import Bools
from cutline.errors import InfeasibleError
from cutline.inputs.numbers import ScoreScale
from cutline.measures import Goal
from cutline.search.choice import Choice
from cutline.search.guarantee import guaranteed
from cutline.search.placing import just_beyond, place_threshold
from cutline.tally.refine import Source, refine
from cutline.tally.tally import Tally


def loosest_within(source: Source, tally: Tally, scale: ScoreScale, goal: Goal) -> Choice:
    """The cut that flags most. Every constraint is a ceiling, so all cuts before it pass too."""

    def last_allowed(current: Tally) -> int:
        allowed = goal.feasible(current.counts)
        if goal.guarantee is not None:
            allowed &= guaranteed(current.counts, goal)
        if not allowed.any():
            raise _too_few(current, goal)
        return int(np.flatnonzero(allowed)[-1])

    return _choice(source, tally, scale, last_allowed)


def nearest_count(source: Source, tally: Tally, scale: ScoreScale, count: float) -> Choice:
    """The cut that flags this many rows, or as near as ties allow; of two as near, the fewer."""

    def nearest(current: Tally) -> int:
        return int(np.abs(current.counts.flagged - count).argmin())

    choice = _choice(source, tally, scale, nearest)
    if choice.cut < len(choice.tally):
        return choice
    # Rows beyond these were not all flagged before, so nor should they be now.
    turned = choice.tally.facing(descending=not tally.descending)
    last = float(choice.tally.centres[-1])
    beyond = just_beyond(turned, scale)
    return Choice(choice.tally, choice.cut, beyond if math.isfinite(beyond) else last)


def _choice(
    source: Source, tally: Tally, scale: ScoreScale, pick: Callable[[Tally], int]
) -> Choice:
    def beside_the_cut(current: Tally) -> Bools:
        return np.abs(np.arange(len(current)) + 0.5 - pick(current)) < 1

    tally = refine(source, tally, beside_the_cut)
    cut = pick(tally)
    threshold = place_threshold(tally, cut, scale) if cut else just_beyond(tally, scale)
    return Choice(tally, cut, threshold)


def _too_few(tally: Tally, goal: Goal) -> InfeasibleError:
    bound = min(constraint.bound for constraint in goal.constraints)
    if goal.guarantee is None or not 0 < bound < 1:
        return InfeasibleError(f"No threshold can keep to {goal.requirements}. Allow more.")
    risk = (1 - goal.guarantee) / len(goal.constraints)
    needed = math.ceil(math.log(risk) / math.log1p(-bound))
    return InfeasibleError(
        f"{tally.rows.sum():,.0f} rows cannot guarantee {goal.requirements} with probability "
        f"{goal.guarantee}. That takes at least {needed:,}."
    )
