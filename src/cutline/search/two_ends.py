"""A cut to flag by and a cut to clear by, with the fewest rows between them."""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from cutline.arrays import Indices
from cutline.errors import InfeasibleError
from cutline.inputs.numbers import ScoreScale
from cutline.measures import CATALOGUE, Counts, Goal
from cutline.measures.ends import End, end_of
from cutline.measures.measure import TOLERANCE
from cutline.messages import counted
from cutline.search.choice import Choice
from cutline.search.exact import admissible
from cutline.search.placing import place_threshold
from cutline.search.smooth import expect
from cutline.tally.tally import Tally


def goal_for_end(goal: Goal, end: End) -> Goal:
    """One end alone decides as many rows as its constraints allow, on their share of the risk."""
    own = goal.keeping(lambda constraint: end_of(constraint.measure) == end)
    if goal.guarantee is not None:
        share = len(own.constraints) / len(goal.constraints)
        own = replace(own, guarantee=1 - (1 - goal.guarantee) * share)
    flag_rate = CATALOGUE["flag_rate"]
    if end == "flag":
        flag_rate = replace(flag_rate, greater_is_better=True, monotone=False)
    return replace(own, measure=flag_rate)


def best_ends(tally: Tally, scale: ScoreScale, goal: Goal) -> tuple[Choice, Choice]:
    """``tally`` has a bin for each score. An end that no rows can have is left empty."""
    expected = expect(tally, scale).counts if goal.method == "smooth" else None
    flag_cuts = _allowed(tally, expected, goal_for_end(goal, "flag"), empty=0)
    clear_cuts = _allowed(tally, expected, goal_for_end(goal, "clear"), empty=len(tally))
    nearest = clear_cuts.searchsorted(flag_cuts)
    has_one = nearest < len(clear_cuts)
    flag_cuts = flag_cuts[has_one]
    clear_cuts = clear_cuts[nearest[has_one]]
    counts = tally.counts.at_prevalence(goal.prevalence)
    reviewed = counts.flagged[clear_cuts] - counts.flagged[flag_cuts]
    if not (clear_cuts - flag_cuts < len(tally)).any():
        _refuse(tally, goal)
    is_fewest = reviewed <= reviewed.min() + TOLERANCE * counts.total[0]
    # Where the ends could overlap, many pairs review nothing.
    aimed = (expected or tally.counts).at_prevalence(goal.prevalence)
    best = np.where(is_fewest, aimed.fp[flag_cuts] + aimed.fn[clear_cuts], np.inf).argmin()
    flag, clear = (
        Choice(tally, cut, place_threshold(tally, cut, scale))
        for cut in (int(flag_cuts[best]), int(clear_cuts[best]))
    )
    return flag, clear


def _allowed(tally: Tally, expected: Counts | None, goal: Goal, empty: int) -> Indices:
    allowed = admissible(tally.counts, goal)
    if expected and (safe := allowed & goal.feasible(expected)).any():
        allowed = safe
    # An end with no rows makes no mistake, in these rows or in any others.
    allowed[empty] = True
    return np.flatnonzero(allowed)


def _refuse(tally: Tally, goal: Goal) -> NoReturn:
    reason = "Relax a requirement, or improve the scores."
    if goal.guarantee is not None:
        reason = f"That is with probability {goal.guarantee}. Label more rows, or ask for less."
    rows = counted(tally.rows.sum(), "row")
    raise InfeasibleError(
        f"On {rows}, {goal.requirements} let none be flagged and none be cleared. {reason}"
    )
