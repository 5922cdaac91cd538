"""The cut that should do best on new rows: the best on the counts that a smooth curve expects."""

from dataclasses import dataclass

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.measures import Counts, Goal
from cutline.probability.calibration import Axis, expit, logit
from cutline.search.curves import CurveSample, Pooled, fit_curve, fit_resampled_curves, or_step
from cutline.search.exact import merits, preferred, tied_best
from cutline.tally.tally import AMOUNT, WEIGHT, ScoreScale, Tally, cut_counts

# The curve may overrule the rows only by this many standard errors. That margin shrinks to
# nothing as rows grow, which makes the method consistent even where no curve fits.
MAX_DOUBT = 3.5
# How far into the gap, from the side that the curve favours, an overruled threshold lies.
LEAN = 0.2
# A curve through so few distinct scores says no more than their own counts do.
FEW_SCORES = 4
TRACE = 1e-3
SLIGHT_GAIN = 0.002


@dataclass(frozen=True)
class Expected:
    """What a curve makes of a tally: each bin's log-odds and rows, and the counts at each cut."""

    axis: Axis
    log_odds: Floats
    rows: Floats
    counts: Counts
    borrows: bool = False


def expect(
    tally: Tally, scale: ScoreScale, pooled: Pooled | None = None, *, calibrated: bool = True
) -> Expected:
    """Fit the curve, and put its counts in the place of the observed ones."""
    axis = pooled.curve.axis if pooled else Axis.suited_to(tally.centres, scale)
    sums = tally.sums.copy() if len(tally.sums) > 1 else np.stack([tally.rows, tally.rows])
    # Costs by row act as weights, and get a curve of their own.
    for channel in (WEIGHT, AMOUNT) if len(sums) > AMOUNT else (WEIGHT,):
        sample = CurveSample.of(tally, axis, sums[channel])
        trusted = calibrated and axis.clip is not None and channel == WEIGHT
        knots, at_knots, evidence = fit_curve(sample, calibrated=trusted, pooled=pooled)
        log_odds = np.interp(-sample.position, -knots, at_knots)
        if pooled is None:
            log_odds = or_step(log_odds, evidence, sample.positives, sample.rows)
        sums[channel] = expected_weight(log_odds, sample)
    fixed = None if tally.fixed is None else np.resize(tally.fixed, (len(sums), 2, 2))
    return Expected(axis, log_odds, sample.rows, cut_counts(sums, fixed), pooled is not None)


def cuts_in_resamples(tally: Tally, sums: Floats, scale: ScoreScale, goal: Goal) -> Indices:
    """The cut that each resample would choose, or -1. ``sums`` has a tally's for each resample."""
    axis = Axis.suited_to(tally.centres, scale)
    sample = CurveSample.of(tally, axis, tally.weight)
    weights = sums[:, min(WEIGHT, sums.shape[1] - 1)]
    knots, curves, evidence = fit_resampled_curves(
        sample, weights, calibrated=axis.clip is not None
    )
    smooth = np.array([np.interp(-sample.position, -knots, curve) for curve in curves])
    effective = weights / sample.row_weight[:, None]
    rows = effective.sum(axis=1)
    log_odds = or_step(smooth, evidence, effective[:, 1], rows)
    # A trace of a row in each bin that was left out puts the cut where the curve breaks even.
    expected = expit([-log_odds, log_odds]) * (rows + TRACE * (not goal.constraints))
    counts = cut_counts(np.moveaxis(sums, 0, 2))
    weighted = expected * sample.row_weight[:, None, None]
    cuts = _best_cuts(tally, counts, cut_counts(weighted[None]), goal, borrows=False)
    if goal.constraints:
        # The threshold lies midway in the gap, which holds the bins that were left out.
        flagged = counts.flagged
        is_same = flagged == np.take_along_axis(flagged, cuts[:, None], axis=1)
        cuts = np.where(cuts < 0, -1, is_same.argmax(axis=1) + is_same.sum(axis=1) // 2)
    return np.where((counts.fn[:, 0] > 0) & (counts.tn[:, 0] > 0), cuts, -1)


def expected_weight(log_odds: Floats, sample: CurveSample) -> Floats:
    """Each class's weight in each bin, as the curve has it."""
    return np.asarray(expit([-log_odds, log_odds]) * sample.rows * sample.row_weight[:, None])


def smooth_cut(
    tally: Tally, expected: Expected, goal: Goal, allowed: Bools | None = None
) -> tuple[int, float | None]:
    """The cut, and the score in its gap at which flagging stops paying. One must be feasible."""
    cut = int(
        _best_cuts(tally, tally.counts, expected.counts, goal, allowed, borrows=expected.borrows)
    )
    if goal.constraints or (len(tally) <= FEW_SCORES and not expected.borrows):
        return cut, None
    return cut, _break_even(tally, expected, goal.merit(expected.counts), cut)


def _best_cuts(
    tally: Tally,
    counts: Counts,
    expected: Counts,
    goal: Goal,
    admitted: Bools | None = None,
    *,
    borrows: bool,
) -> Indices:
    """Along the last axis of a tally's counts, or of its resamples'. -1 if none is feasible."""
    observed = merits(counts, goal, admitted)
    allowed = observed > -np.inf
    is_feasible = allowed.any(axis=-1)
    # Constraints that were judged on other evidence may be no function of these counts.
    if goal.constraints and admitted is None:
        safe = allowed & goal.feasible(expected)
        allowed = np.where(safe.any(axis=-1, keepdims=True), safe, allowed)
    cuts = preferred(tied_best(np.where(allowed, observed, -np.inf), goal), counts)
    if len(tally) > FEW_SCORES or borrows:
        doubt = _doubt(tally, counts, expected, cuts, goal, borrows=borrows)
        best = _at(observed, cuts)
        allowed &= observed >= best - doubt - goal.measure.slack(np.nan_to_num(best))
        tied = tied_best(np.where(allowed, goal.merit(expected), -np.inf), goal)
        by_curve = np.where(tied.any(axis=-1), preferred(tied, expected), cuts)
        if goal.constraints and not borrows:
            by_curve = np.where(
                _keeps_empirical_cut(counts, expected, cuts, by_curve, goal), cuts, by_curve
            )
        cuts = by_curve
    return np.where(is_feasible, cuts, -1)


def _keeps_empirical_cut(
    counts: Counts, expected: Counts, empirical: Indices, smoothed: Indices, goal: Goal
) -> Bools:
    """Keep the empirical optimum if it makes no errors, or if the smoothed cut ties with it and is
    expected to gain little. Such a gain would spend all of a constraint's slack."""
    mistakes = _at(counts.fp + counts.fn, empirical)
    seen, hoped = goal.merit(counts), goal.merit(expected)
    is_slight = _at(hoped, smoothed) < _at(hoped, empirical) + SLIGHT_GAIN * goal.measure.unit
    is_tied = _at(seen, smoothed) == _at(seen, empirical)
    return np.asarray((mistakes == 0) | (is_tied & is_slight))[..., 0]


def _at(values: Floats, cuts: Indices) -> Floats:
    return np.take_along_axis(values, np.asarray(cuts)[..., None], axis=-1)


def is_separated(tally: Tally) -> bool:
    """Whether some cut makes no mistake."""
    counts = tally.counts
    return bool(((counts.fp == 0) & (counts.fn == 0)).any())


def _doubt(
    tally: Tally, counts: Counts, expected: Counts, best: Indices, goal: Goal, *, borrows: bool
) -> Floats:
    """How far below the rows' own best cut each other may lie, without being shown to be worse.

    Were two cuts equally good, the rows between them would add gain to the difference or take
    loss from it with mean zero, and so with variance gain * loss for each row.
    """
    at_best = counts.map(lambda cell: _at(cell, best))
    typical = at_best.map(np.mean)
    if not (typical.positives and typical.negatives):
        if not borrows:
            return np.zeros(1)
        typical = expected.at(best)
    gain, loss = goal.slopes(typical)
    negative, positive = tally.row_weight
    between = np.abs(counts.tp - at_best.tp) / positive + np.abs(counts.fp - at_best.fp) / negative
    variance = between * np.nan_to_num(abs(gain * positive * loss * negative))
    # A cut that makes no mistake stands, unless other keys' rows speak against it.
    is_open = borrows | (at_best.fp + at_best.fn > 0)
    return np.asarray(MAX_DOUBT * np.sqrt(variance) * is_open)


def _break_even(tally: Tally, expected: Expected, expected_merit: Floats, cut: int) -> float | None:
    """With few rows the gap is wide, and where the threshold lies in it matters."""
    if not 0 < cut < len(tally) or not np.isfinite(expected_merit[cut - 1 : cut + 2]).all():
        return None
    sides = slice(cut - 1, cut + 1)
    inside, outside = expected.log_odds[sides]
    gain, loss = np.diff(expected_merit[cut - 1 : cut + 2]) / expected.rows[sides] * [1, -1]
    if not inside > outside or (gain <= 0 and loss <= 0):
        return None
    # Where the rows overruled the curve, the threshold leans the way that the curve would go.
    along = LEAN if loss <= 0 else 1 - LEAN
    if gain > 0 and loss > 0:
        # A row's worth is linear in its probability, so it crosses zero at this one.
        level = expit(outside) + (expit(inside) - expit(outside)) * loss / (gain + loss)
        along = (logit(np.clip(level, 1e-300, 1 - 2**-53)) - outside) / (inside - outside)
    near, far = expected.axis.position(tally.part(sides).centres)
    return expected.axis.score(float(far + np.clip(along, 0.02, 0.98) * (near - far)))
