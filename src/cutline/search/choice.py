"""Choosing cuts of one score: one by any method, one without labels, or two for triage."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NoReturn

import numpy as np

from cutline.arrays import Bools, Indices
from cutline.data.numbers import require_probabilities
from cutline.errors import InfeasibleError
from cutline.measures import CATALOGUE, Counts, Goal
from cutline.measures.catalogue import End, end_of
from cutline.measures.goal import EXACT, PRIOR
from cutline.measures.measure import TOLERANCE
from cutline.messages import Message, counted
from cutline.search.evidence import ClusteredTally
from cutline.search.exact import (
    decides_alike,
    just_beyond,
    merits,
    optima,
    place_threshold,
    refuse_infeasible,
    resolve_optima,
)
from cutline.search.guarantee import risk_of_each
from cutline.search.more_rows import factor_for_cuts
from cutline.search.refusal import (
    ON_THESE_ROWS,
    RELAX,
    for_want_of_rows,
    refusal,
    undefined_everywhere,
    unmet,
)
from cutline.search.requirements import admit
from cutline.search.smooth import expect, smooth_cut
from cutline.tally.sources import Source, in_full_if_few, refine, resolve_at
from cutline.tally.tally import ScoreScale, Tally


@dataclass(frozen=True)
class Choice:
    """A cut of a tally, its threshold, and the other cuts that are just as good."""

    tally: Tally
    cut: int
    threshold: float
    rivals: tuple[int, ...] = ()

    @cached_property
    def counts(self) -> Counts:
        return self.tally.counts.at(self.cut)


def choose(
    source: Source, tally: Tally, scale: ScoreScale, goal: Goal, allowed: Bools | None = None
) -> Choice:
    """Choose from a tally of ``source`` that faces the goal's direction.

    ``allowed`` marks the cuts that passed `admit` on other evidence than the tally's counts. If it
    is given, some cut must be allowed, and the tally must have no coarse bin.
    """
    if allowed is None:
        return _METHODS[goal.method](source, tally, scale, goal)
    if not (cuts := optima(tally.counts, goal, allowed).tolist()):
        raise undefined_everywhere(goal)
    cut, aim = cuts[0], None
    if goal.method == "smooth":
        cut, aim = smooth_cut(expect(tally, scale), goal, allowed)
    return Choice(tally, cut, place_threshold(tally, cut, scale, aim))


def _exact(source: Source, tally: Tally, scale: ScoreScale, goal: Goal) -> Choice:
    tally = resolve_optima(source, tally, goal)
    cuts = optima(tally.counts, goal).tolist()
    if not cuts:
        refuse_infeasible(source, tally, goal)
    return Choice(tally, cuts[0], place_threshold(tally, cuts[0], scale), tuple(cuts[1:]))


def _smooth(source: Source, tally: Tally, scale: ScoreScale, goal: Goal) -> Choice:
    tally = resolve_optima(source, in_full_if_few(source, tally), goal)
    allowed = merits(tally.counts, goal) > -np.inf
    if not allowed.any():
        refuse_infeasible(source, tally, goal)
    cut, aim = smooth_cut(expect(tally, scale), goal, allowed)
    return _settle(source, tally, scale, cut, aim)


def _settle(source: Source, tally: Tally, scale: ScoreScale, cut: int, aim: float | None) -> Choice:
    """Place a cut's threshold, after splitting bins until the scores on both sides are exact."""
    if 0 < cut < len(tally):
        edge = tally.low[cut - 1] if tally.descending else tally.high[cut - 1]
        tally = resolve_at(source, tally, edge)
        cut = int(tally.cut_at(edge))
    return Choice(tally, cut, place_threshold(tally, cut, scale, aim))


def _prior(source: Source, tally: Tally, scale: ScoreScale, goal: Goal) -> Choice:
    require_probabilities(scale, PRIOR, Message("Use ", EXACT, ", or calibrate them."))
    counts = tally.counts.at(0)
    # Scores that run the other way are the negatives' probability.
    threshold = float((counts.positives if goal.descending else counts.negatives) / counts.total)
    tally = resolve_at(source, tally, threshold)
    cut = int(tally.cut_at(threshold))
    if not decides_alike(tally, threshold, scale):
        threshold = place_threshold(tally, cut, scale)
    return Choice(tally, cut, threshold)


_METHODS = {"exact": _exact, "smooth": _smooth, "prior": _prior}


def loosest_within(source: Source, tally: Tally, scale: ScoreScale, goal: Goal) -> Choice:
    """The allowed cut that flags most. All constraints are ceilings, so stricter cuts pass too."""

    def last_allowed(current: Tally) -> int:
        allowed = admit(current.counts, goal)
        if not allowed.any():
            raise _too_few(current, goal)
        return int(np.flatnonzero(allowed)[-1])

    return _choice(source, tally, scale, last_allowed)


def nearest_allowed(
    source: Source,
    tally: Tally,
    scale: ScoreScale,
    goal: Goal,
    aim: float,
    allowed: Callable[[Counts], Bools],
) -> Choice:
    """Of the cuts that are allowed, the nearest to that of the threshold ``aim``."""

    def nearest(current: Tally) -> int:
        aimed = int(current.cut_at(aim))
        cuts = np.flatnonzero(allowed(current.counts))
        # Do not move to the cut that flags nothing if that cut itself fails the constraints.
        if aimed and not goal.feasible(current.counts.at(0)):
            cuts = cuts[cuts > 0]
        if not cuts.size:
            raise unmet(goal, "threshold")
        return int(cuts[np.abs(cuts - aimed).argmin()])

    return _choice(source, resolve_at(source, tally, aim), scale, nearest)


def nearest_count(source: Source, tally: Tally, scale: ScoreScale, count: float) -> Choice:
    """The cut that flags this many rows, or as near as ties allow; of two as near, the fewer."""

    def nearest(current: Tally) -> int:
        return int(np.abs(current.counts.flagged - count).argmin())

    choice = _choice(source, tally, scale, nearest)
    if choice.cut < len(choice.tally):
        return choice
    # Every row is flagged. An infinite threshold would flag any new score too, so stop just past
    # the last score.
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
    """Why not even the cut that flags nothing keeps to a budget."""
    bound = min(constraint.bound for constraint in goal.constraints)
    rows = counted(tally.rows.sum(), "row")
    if goal.with_margin:
        likely = f"a threshold that is likely to keep to {goal.requirements} on new ones"
        error = refusal(f"{rows} cannot show {likely}.", Message("Give more rows. ", ON_THESE_ROWS))
        return for_want_of_rows(error, partial(factor_for_cuts, tally, goal))
    if goal.guarantee is None or not 0 < bound < 1:
        return unmet(goal, "threshold", remedy="Allow more.")
    if isinstance(tally, ClusteredTally):
        return refusal(f"These groups are too few to guarantee {goal.requirements}.", "Give more.")
    # With no flag among n rows, the binomial test passes once (1 - bound) ** n <= risk.
    needed = math.ceil(math.log(risk_of_each(goal)) / math.log1p(-bound))
    cause = f"{rows} cannot guarantee {goal.requirements} with probability {goal.guarantee}."
    return refusal(cause, f"That takes at least {needed:,}.")


def goal_for_end(goal: Goal, end: End) -> Goal:
    """The goal for one end of triage: to decide as many rows as that end's constraints allow.

    The constraints keep their share of the whole goal's risk.
    """
    end_goal = goal.only(*(c for c in goal.constraints if end_of(c.measure) == end))
    flag_rate = CATALOGUE["flag_rate"]
    if end == "flag":
        flag_rate = replace(flag_rate, greater_is_better=True, monotone=False)
    return replace(end_goal, measure=flag_rate)


def best_ends(tally: Tally, scale: ScoreScale, goal: Goal) -> tuple[Choice, Choice]:
    """The cuts for flagging and for clearing that leave the fewest rows to review.

    ``tally`` has a bin for each score. An end whose constraints no cut meets is left empty.
    """
    expected = expect(tally, scale).counts if goal.method == "smooth" else None
    flag_cuts = _allowed(tally, goal_for_end(goal, "flag"), empty=0)
    clear_cuts = _allowed(tally, goal_for_end(goal, "clear"), empty=len(tally))
    nearest = clear_cuts.searchsorted(flag_cuts)
    has_one = nearest < len(clear_cuts)
    flag_cuts = flag_cuts[has_one]
    clear_cuts = clear_cuts[nearest[has_one]]
    counts = tally.counts.at_prevalence(goal.prevalence)
    reviewed = counts.flagged[clear_cuts] - counts.flagged[flag_cuts]
    if not (clear_cuts - flag_cuts < len(tally)).any():
        _refuse(tally, goal)
    is_fewest = reviewed <= reviewed.min() + TOLERANCE * counts.total[0]
    # Where the ends could overlap, many pairs review nothing. Take the one with the fewest errors.
    aimed = (expected or tally.counts).at_prevalence(goal.prevalence)
    best = np.where(is_fewest, aimed.fp[flag_cuts] + aimed.fn[clear_cuts], np.inf).argmin()
    flag, clear = (
        Choice(tally, cut, place_threshold(tally, cut, scale))
        for cut in (int(flag_cuts[best]), int(clear_cuts[best]))
    )
    return flag, clear


def _allowed(tally: Tally, goal: Goal, empty: int) -> Indices:
    allowed = admit(tally.counts, goal)
    # An end with no rows makes no mistake, in these rows or in any others.
    allowed[empty] = True
    return np.flatnonzero(allowed)


def _refuse(tally: Tally, goal: Goal) -> NoReturn:
    reason: str = RELAX
    if goal.with_margin:
        reason = Message(RELAX, " ", ON_THESE_ROWS)
    if goal.guarantee is not None:
        reason = f"That is with probability {goal.guarantee}. Label more rows, or ask for less."
    rows = counted(tally.rows.sum(), "row")
    raise refusal(
        f"On {rows}, {goal.requirements} let none be flagged and none be cleared.", reason
    )
