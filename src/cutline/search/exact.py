"""The best cut on the tuning rows, found without sorting them all, and its threshold.

No cut inside a bin can beat the bin's best corner: all of its positives with none of its
negatives. So the best edge of a coarse tally is a floor, and only the bins whose corner reaches
that floor need splitting.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.measures import Counts, Goal
from cutline.messages import counted
from cutline.search.evidence import ClusteredTally, CutEvidence
from cutline.search.guarantee import risk_of_each, undecided
from cutline.search.more_rows import factor_for_cuts
from cutline.search.refusal import for_want_of_rows, out_of_reach, undefined_everywhere, unproven
from cutline.search.requirements import admit
from cutline.tally.sources import Source, every_score, refine
from cutline.tally.tally import ScoreScale, Tally

# `just_beyond` goes up to this share of the scores' range past the most extreme score: enough to
# find a short decimal, and little enough that a clearly more extreme score is flagged.
SLIGHTLY = 0.01


def resolve_optima(source: Source, tally: Tally, goal: Goal) -> Tally:
    """Refine until every optimal cut is an edge between two exact scores."""
    required = [constraint.measure for constraint in goal.constraints]
    needs_a_grid = goal.guarantee is not None and any(measure.has_a_peak for measure in required)
    if all(measure.monotone for measure in (goal.measure, *required)) and not needs_a_grid:
        # The floor only rises, so a dropped bin is never needed again. Under a guarantee it may be,
        # since splitting bins can change which cuts pass.
        settles = goal.guarantee is None
        return refine(source, tally, lambda current: promising(current, goal), settles=settles)
    return every_score(source, tally)


def merits(counts: Counts, goal: Goal, allowed: Bools | None = None) -> Floats:
    """The merit of each cut; minus infinity unless it is ``allowed``, by default by `admit`."""
    if allowed is None and goal.constraints:
        allowed = admit(counts, goal)
    merit = goal.merit(counts)
    return merit if allowed is None else np.where(allowed, merit, -np.inf)


def tied_best(merit: Floats, goal: Goal) -> Bools:
    """The cuts within rounding of the best one, along the last axis."""
    best = merit.max(axis=-1, keepdims=merit.ndim > 1)
    return np.asarray((merit >= best - goal.measure.slack(best)) & (merit > -np.inf))


def preferred(tied: Bools, counts: Counts) -> Any:
    """Of equal optima, the undominated one that flags the fewest, along the last axis."""
    fewest_fp = np.where(tied, counts.fp, np.inf).min(axis=-1, keepdims=True)
    return np.where(tied & (counts.fp == fewest_fp), counts.tp, -1).argmax(axis=-1)


def optima(counts: Counts, goal: Goal, allowed: Bools | None = None) -> Indices:
    """Every undominated optimal cut, the preferred one first. Empty if none is feasible."""
    cuts = tied_best(merits(counts, goal, allowed), goal).nonzero()[0]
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
            raise out_of_reach(constraint, best, earlier)
    if not goal.with_margin and goal.guarantee is None:
        raise undefined_everywhere(goal)
    if isinstance(tally, ClusteredTally):
        raise unproven(goal, "These groups")
    error = unproven(goal, counted(tally.rows.sum(), "row"))
    raise for_want_of_rows(error, partial(factor_for_cuts, tally, goal))


def promising(tally: Tally, goal: Goal) -> Bools:
    """The coarse bins that could hold an optimal cut, or border on one."""
    counts = tally.counts
    coarse = np.flatnonzero(tally.coarse)
    floor = merits(counts, goal).max()
    corners = _corners(counts.at_prevalence(goal.prevalence), coarse)
    values = goal.measure(corners) * goal.measure.sign
    # Twice the slack, as the corner rounds too. An undefined corner bounds nothing.
    could_win = ~(values < floor - 2 * goal.measure.slack(floor)).all(axis=0)
    for constraint in goal.constraints:
        values = constraint.measure(corners)
        could_win &= (constraint.admits(values) | np.isnan(values)).any(axis=0)
    keep = np.zeros(len(tally), dtype=bool)
    keep[coarse] = could_win
    if goal.guarantee is None and all(c.asks_for_better for c in goal.constraints):
        # Deep in a run of negatives every cut is dominated, though it may tie (as recall does).
        has_positives = tally.rows[1] > 0
        keep[1:] &= has_positives[1:] | has_positives[:-1]
    if goal.guarantee is not None:
        evidence, risk = CutEvidence(counts), risk_of_each(goal)
        passed = np.all([evidence.passing(c, risk) for c in goal.constraints], axis=0)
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
    """The shortest decimal between two scores, near ``aim`` or else near their middle.

    The decimal must still separate the scores once it is rounded to their dtype, ``own_type``.
    """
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
