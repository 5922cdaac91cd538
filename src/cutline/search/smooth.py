"""The cut that should do best on new rows: the best on the counts that a smooth curve expects."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cutline.arrays import Bools, Floats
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


def expect_in_resamples(tally: Tally, sums: Floats, scale: ScoreScale) -> Iterator[Expected]:
    """`expect`, on the bins that each resample holds. ``sums`` has a tally's for each resample."""
    axis = Axis.suited_to(tally.centres, scale)
    sample = CurveSample.of(tally, axis, tally.weight)
    weights = sums[:, min(WEIGHT, sums.shape[1] - 1)]
    knots, curves, evidence = fit_resampled_curves(
        sample, weights, calibrated=axis.clip is not None
    )
    smooth = np.array([np.interp(-sample.position, -knots, curve) for curve in curves])
    effective = weights / sample.row_weight[:, None]
    curves = or_step(smooth, evidence, effective[:, 1], effective.sum(axis=1))
    for own, counts, curve in zip(sums, effective, curves, strict=True):
        held = np.flatnonzero(own[0, 0] + own[0, 1])
        log_odds = curve[held]
        rows = counts[:, held].sum(axis=0)
        expected = expit([-log_odds, log_odds]) * rows * sample.row_weight[:, None]
        yield Expected(axis, log_odds, rows, cut_counts(np.array([expected, expected])))


def expected_weight(log_odds: Floats, sample: CurveSample) -> Floats:
    """Each class's weight in each bin, as the curve has it."""
    return np.asarray(expit([-log_odds, log_odds]) * sample.rows * sample.row_weight[:, None])


def smooth_cut(tally: Tally, expected: Expected, goal: Goal) -> tuple[int, float | None]:
    """The cut, and the score in its gap at which flagging stops paying. One must be feasible."""
    observed = merits(tally.counts, goal)
    expected_merit = goal.merit(expected.counts)
    allowed = observed > -np.inf
    if goal.constraints and (safe := allowed & goal.feasible(expected.counts)).any():
        allowed = safe
    best = int(preferred(tied_best(np.where(allowed, observed, -np.inf), goal), tally.counts))
    if len(tally) <= FEW_SCORES and not expected.borrows:
        return best, None
    allowed &= _not_refuted(tally, expected, observed, best, goal)
    tied = tied_best(np.where(allowed, expected_merit, -np.inf), goal)
    cut = int(preferred(tied, expected.counts)) if tied.any() else best
    return cut, None if goal.constraints else _break_even(tally, expected, expected_merit, cut)


def is_separated(tally: Tally) -> bool:
    """Whether some cut makes no mistake."""
    counts = tally.counts
    return bool(((counts.fp == 0) & (counts.fn == 0)).any())


def _not_refuted(
    tally: Tally, expected: Expected, observed: Floats, best: int, goal: Goal
) -> Bools:
    """The cuts that the rows do not show to be worse than their own best.

    Were two cuts equally good, the rows between them would add gain to the difference or take
    loss from it with mean zero, and so with variance gain * loss for each row.
    """
    counts = tally.counts
    at_best = counts.at(best)
    has_both = at_best.positives and at_best.negatives
    if not expected.borrows and not (has_both and (at_best.fp or at_best.fn)):
        return np.asarray(observed >= observed[best])
    gain, loss = goal.slopes(at_best if has_both else expected.counts.at(best))
    row_weight = tally.row_weight
    between = np.abs(counts.tp - at_best.tp) / row_weight[1]
    between += np.abs(counts.fp - at_best.fp) / row_weight[0]
    variance = between * np.nan_to_num(abs(gain * row_weight[1] * loss * row_weight[0]))
    doubt = MAX_DOUBT * np.sqrt(variance) + goal.measure.slack(observed[best])
    return np.asarray(observed >= observed[best] - doubt)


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
