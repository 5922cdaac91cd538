"""The best cut on the tuning rows, found without sorting them all, and its threshold.

No cut inside a bin can beat the bin's best corner: all of its positives with none of its
negatives. So the best edge of a coarse tally is a floor, and only the bins whose corner reaches
that floor need splitting.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.errors import InfeasibleError
from cutline.measures import Counts, Goal
from cutline.measures.goal import EXACT
from cutline.messages import Offer, Option, counted
from cutline.search.guarantee import (
    ClusteredTally,
    guaranteed,
    rows_needed,
    undecided,
    within_margin,
)
from cutline.tally.sources import Source, every_score, refine
from cutline.tally.tally import ScoreScale, Tally

# A share of the range of the scores.
SLIGHTLY = 0.01


def resolve_optima(source: Source, tally: Tally, goal: Goal) -> Tally:
    """Refine until every optimal cut is an edge between two exact scores."""
    if all(m.monotone for m in (goal.measure, *(c.measure for c in goal.constraints))):
        # The floor only rises, so a bin that was dropped stays so; a guarantee's tests may not.
        settles = goal.guarantee is None
        return refine(source, tally, lambda current: promising(current, goal), settles=settles)
    return every_score(source, tally)


def merits(counts: Counts, goal: Goal) -> Floats:
    """The merit of each cut; minus infinity where a constraint fails."""
    merit = goal.merit(counts)
    return np.where(admissible(counts, goal), merit, -np.inf) if goal.constraints else merit


def admissible(counts: Counts, goal: Goal) -> Bools:
    """Which of a tally's cuts meet the constraints, with their margin or their guarantee."""
    feasible = within_margin(counts, goal)
    return feasible if goal.guarantee is None else feasible & guaranteed(counts, goal)


def tied_best(merit: Floats, goal: Goal) -> Bools:
    """The cuts within rounding of the best one, along the last axis."""
    best = merit.max(axis=-1, keepdims=merit.ndim > 1)
    return np.asarray((merit >= best - goal.measure.slack(best)) & (merit > -np.inf))


def preferred(tied: Bools, counts: Counts) -> Any:
    """Of equal optima, the undominated one that flags the fewest, along the last axis."""
    fewest_fp = np.where(tied, counts.fp, np.inf).min(axis=-1, keepdims=True)
    return np.where(tied & (counts.fp == fewest_fp), counts.tp, -1).argmax(axis=-1)


def optima(counts: Counts, goal: Goal) -> Indices:
    """Every undominated optimal cut, the preferred one first. Empty if none is feasible."""
    cuts = tied_best(merits(counts, goal), goal).nonzero()[0]
    if len(cuts) < 2:
        return cuts
    tp = counts.tp[cuts]
    fp = counts.fp[cuts]
    has_more_tp_later = tp[fp.searchsorted(fp, side="right") - 1] > tp
    has_fewer_fp_earlier = fp[tp.searchsorted(tp, side="left")] < fp
    return np.asarray(cuts[~(has_more_tp_later | has_fewer_fp_earlier)])


def refuse_infeasible(source: Source, tally: Tally, goal: Goal) -> NoReturn:
    """Name the first constraint that cannot be added to the earlier ones, and how near it gets."""
    for position, constraint in enumerate(goal.constraints):
        earlier = goal.constraints[:position]
        measure = constraint.measure
        if not constraint.asks_for_better:
            measure = replace(measure, greater_is_better=constraint.is_floor, monotone=False)
        attempt = Goal(measure, zero_division="skip", constraints=earlier)
        attempt = replace(attempt, direction=goal.direction, prevalence=goal.prevalence)
        counts = resolve_optima(source, tally, attempt).counts
        cuts = optima(counts, attempt)
        best = float(attempt.value(counts.at(cuts[0]))) if cuts.size else np.nan
        if not constraint.admits(best):
            given = f" together with {' and '.join(map(str, earlier))}" if earlier else ""
            reach = f"{best:.6g}" if cuts.size else "undefined"
            raise InfeasibleError(
                f"No threshold meets {constraint}{given}: the best attainable {measure.name} is "
                f"{reach}. Relax the requirement, or improve the scores."
            )
    if goal.with_margin:
        raise unlikely_to_hold(goal)
    if goal.guarantee is not None:
        if isinstance(tally, ClusteredTally):
            raise too_few_to_show(goal, "groups")
        plain = replace(goal, method="exact", guarantee=None)
        _refuse_guarantee(resolve_optima(source, tally, plain).counts, goal)
    raise InfeasibleError(
        f"{goal.measure.name} is undefined at every threshold allowed. Check its definition, "
        "or give undefined values a number with ",
        Option("zero_division", 0),
    )


def too_few_to_show(goal: Goal, units: str) -> InfeasibleError:
    if goal.guarantee is None:
        return unlikely_to_hold(goal)
    return InfeasibleError(
        f"These {units} can meet {goal.requirements}, but are too few or too unlike to guarantee "
        f"it with probability {goal.guarantee}. Label more {units}, or relax it."
    )


def unlikely_to_hold(goal: Goal) -> InfeasibleError:
    return InfeasibleError(
        f"These rows are too few to show that a rule is likely to meet {goal.requirements} on new "
        "ones. Label more, or relax the requirement. For the best rule on these rows alone, use ",
        EXACT,
        Offer("method", "exact"),
    )


def _refuse_guarantee(counts: Counts, goal: Goal) -> NoReturn:
    needed = rows_needed(counts, goal)
    enough = "No number of rows like these would do."
    if needed < np.inf:
        # The best value on a few rows is optimistic, so this is an upper estimate.
        enough = f"It would take at least {needed:,.0f} rows, and likely several times as many."
    rows = counted(counts.total[0], "row")
    raise InfeasibleError(
        f"{rows} can meet {goal.requirements}, but are too few to guarantee it with probability "
        f"{goal.guarantee}. {enough} Or relax the requirement."
    )


def promising(tally: Tally, goal: Goal) -> Bools:
    """The coarse bins that could hold an optimal cut, or border on one."""
    counts = tally.counts
    coarse = np.flatnonzero(tally.coarse)
    merit = merits(counts, goal)
    if goal.with_margin:
        # The likeliest edge is no floor, since a cut inside a bin may be safe.
        merit = np.where(within_margin(counts, goal, or_likeliest=False), merit, -np.inf)
    floor = merit.max()
    corners = _corners(counts.at_prevalence(goal.prevalence), coarse)
    values = goal.measure(corners) * goal.measure.sign
    # Twice the slack, as the corner rounds too. An undefined corner bounds nothing.
    could_win = ~(values < floor - 2 * goal.measure.slack(floor)).all(axis=0)
    for constraint in goal.constraints:
        values = constraint.measure(corners)
        could_win &= (constraint.admits(values) | np.isnan(values)).any(axis=0)
    keep = np.zeros(len(tally), dtype=bool)
    keep[coarse] = could_win
    if goal.guarantee is None and all(each.asks_for_better for each in goal.constraints):
        # Deep in a run of negatives every cut is dominated, though it may tie (as recall does).
        has_positives = tally.rows[1] > 0
        keep[1:] &= has_positives[1:] | has_positives[:-1]
    if goal.guarantee is not None:
        passed = guaranteed(counts, goal)
        corners = _corners(counts, np.arange(len(tally)))
        keep = keep & (passed[:-1] | passed[1:]) | undecided(counts, corners, goal)
    return np.asarray(keep)


def _corners(counts: Counts, bins: Indices) -> Counts:
    """Shape (4, bins): each bin with none or all of its positives, and of its negatives."""
    positives, negatives = (np.add.outer(ends, bins) for ends in ([0, 0, 1, 1], [0, 1, 0, 1]))
    return counts.at(positives).with_negatives_of(counts.at(negatives))


def place_threshold(tally: Tally, cut: int, scale: ScoreScale, aim: float | None = None) -> float:
    """A threshold that makes this cut: near ``aim`` if given, else near the middle of the gap."""
    if cut in (0, len(tally)):
        return math.inf if (cut == 0) == tally.descending else -math.inf
    inner, outer = (tally.low, tally.high) if tally.descending else (tally.high, tally.low)
    flagged = inner[cut - 1].item()
    unflagged = outer[cut].item()
    if scale.whole or scale.is_binned:
        return flagged if isinstance(flagged, int) else float(flagged)
    sign = 1 if tally.descending else -1
    target = None if aim is None else sign * aim
    own_type: Callable[[float], float] = scale.dtype.type
    # NumPy has no bfloat16, so such scores arrive as float32, and only their values tell.
    if scale.dtype == np.float32 and all(_as_bfloat16(end) == end for end in (flagged, unflagged)):
        own_type = _as_bfloat16
    return sign * short_decimal(sign * unflagged, sign * flagged, own_type, target) + 0.0


def _as_bfloat16(value: float) -> float:
    """The nearest number with eight significant bits; of two, the even one."""
    fraction, exponent = math.frexp(float(np.float32(value)))
    return math.ldexp(round(fraction * 256), exponent - 8)


def just_beyond(tally: Tally, scale: ScoreScale) -> float:
    """A threshold that flags none of these scores, but any that is clearly more extreme."""
    sign = 1 if tally.descending else -1
    first, last = (sign * float(score) for score in tally.centres[[0, -1]])
    beyond = first + (first - last) * SLIGHTLY
    if scale.whole or not first < beyond < math.inf:
        return place_threshold(tally, 0, scale)
    return sign * short_decimal(first, beyond, np.float64, None) + 0.0


def short_decimal(below: float, above: float, own_type: Any, aim: float | None) -> float:
    """The shortest decimal near the middle that separates the two in their own dtype too."""
    half_gap = above / 2 - below / 2
    middle = below + half_gap
    reach = half_gap / 2
    if aim is not None and below < aim < above:
        middle = aim
        reach = min(aim - below, above - aim, half_gap) / 4
    for digits in range(-1, 17):
        candidate = float(f"{middle:.{digits}e}") if digits >= 0 else 0.0
        near = abs(candidate - middle) <= reach and below < candidate < above
        if near and own_type(below) < own_type(candidate) < own_type(above):
            return candidate
    if aim is not None:
        return short_decimal(below, above, own_type, None)
    return _at_adjacent(below, above, own_type)


def _at_adjacent(below: float, above: float, own_type: Any) -> float:
    """No value of the dtype fits between, so take one that rounds to the flagged score.

    A narrow float written to a file reads back as its shortest decimal, which must pass too.
    """
    ceiling = min(above, float(str(own_type(above))))
    rounds_up_from = below / 2 + above / 2
    if own_type is np.float64 or rounds_up_from >= ceiling:
        return ceiling
    return short_decimal(rounds_up_from, ceiling, np.float64, None)


def decides_alike(tally: Tally, threshold: float, scale: ScoreScale) -> bool:
    """Whether rounding the threshold to the scores' dtype leaves every decision as it is."""
    rounded = float(scale.dtype.type(threshold)) if scale.dtype.kind == "f" else threshold
    if scale.dtype == np.float32 and all(_as_bfloat16(low) == low for low in tally.low.tolist()):
        rounded = _as_bfloat16(threshold)
    return bool(tally.cut_at(rounded) == tally.cut_at(threshold))
