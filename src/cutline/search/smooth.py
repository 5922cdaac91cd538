"""The cut that should do best on new rows: the best on the counts that a smooth curve expects."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.measures import Counts, Goal
from cutline.probability.calibration import Axis, Calibration, expit, logit
from cutline.search.curves import CurveSample, fit_curve, fit_resampled_curves
from cutline.search.exact import merits, preferred, tied_best
from cutline.tally.tally import AMOUNT, WEIGHT, ScoreScale, Tally, cut_counts

# The curve may overrule the rows only by this many standard errors. That margin shrinks to
# nothing as rows grow, which makes the method consistent even where no curve fits.
MAX_DOUBT = 3.5
# A clean separation is kept once each class has this many rows. With fewer, the next positive
# may well fall below the gap, and measures that weigh positives heavily gain by allowing for it.
CONVINCING_ROWS = 20


@dataclass(frozen=True)
class Expected:
    """What a curve makes of a tally: each bin's log-odds and rows, and the counts at each cut."""

    axis: Axis
    log_odds: Floats
    rows: Floats
    counts: Counts


def expect(
    tally: Tally, scale: ScoreScale, pooled: Calibration | None = None, *, calibrated: bool = True
) -> Expected:
    """Fit the curve, and put its counts in the place of the observed ones."""
    axis = pooled.axis if pooled else Axis.suited_to(tally.centres, scale)
    sums = tally.sums.copy() if len(tally.sums) > 1 else np.stack([tally.rows, tally.rows])
    # Costs by row act as weights, and get a curve of their own.
    for channel in (WEIGHT, AMOUNT) if len(sums) > AMOUNT else (WEIGHT,):
        sample = CurveSample.of(tally, axis, sums[channel])
        trusted = calibrated and axis.clip is not None and channel == WEIGHT
        knots, at_knots = fit_curve(sample, calibrated=trusted, pooled=pooled)
        log_odds = np.interp(-sample.position, -knots, at_knots)
        sums[channel] = expected_weight(log_odds, sample)
    fixed = None if tally.fixed is None else np.resize(tally.fixed, (len(sums), 2, 2))
    return Expected(axis, log_odds, sample.rows, cut_counts(sums, fixed))


def expect_in_resamples(tally: Tally, sums: Floats, scale: ScoreScale) -> Iterator[Expected]:
    """`expect`, on the bins that each resample holds. ``sums`` has a tally's for each resample."""
    axis = Axis.suited_to(tally.centres, scale)
    sample = CurveSample.of(tally, axis, tally.weight)
    weights = sums[:, min(WEIGHT, sums.shape[1] - 1)]
    knots, curves = fit_resampled_curves(sample, weights, calibrated=axis.clip is not None)
    for own, weight, curve in zip(sums, weights, curves, strict=True):
        held = np.flatnonzero(own[0, 0] + own[0, 1])
        log_odds = np.interp(-sample.position[held], -knots, curve)
        rows = (1 / sample.row_weight) @ weight[:, held]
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
    allowed &= _not_refuted(tally, observed, best, goal)
    tied = tied_best(np.where(allowed, expected_merit, -np.inf), goal)
    cut = int(preferred(tied, expected.counts)) if tied.any() else best
    return cut, _break_even(tally, expected, expected_merit, cut)


def _not_refuted(tally: Tally, observed: Floats, best: int, goal: Goal) -> Bools:
    """The cuts that the rows do not show to be worse than their own best.

    Were two cuts equally good, the rows between them would add gain to the difference or take
    loss from it with mean zero, and so with variance gain * loss for each row.
    """
    counts = tally.counts
    at_best = counts.at(best)
    if not (at_best.fp or at_best.fn) and tally.effective_rows.min() >= CONVINCING_ROWS:
        return np.asarray(observed >= observed[best])
    if not (at_best.positives and at_best.negatives):
        return np.asarray(observed >= observed[best])
    gain, loss = goal.slopes(at_best)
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
    if not (gain > 0 and loss > 0 and inside > outside):
        return None
    # A row's worth is linear in its probability, so it crosses zero at this one.
    level = expit(outside) + (expit(inside) - expit(outside)) * loss / (gain + loss)
    along = (logit(np.clip(level, 1e-300, 1 - 2**-53)) - outside) / (inside - outside)
    near, far = expected.axis.position(tally.part(sides).centres)
    return expected.axis.score(float(far + np.clip(along, 0.02, 0.98) * (near - far)))
