"""The cut that should do best on new rows: the best on the counts that a smooth curve expects."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.measures import Counts, Goal
from cutline.probability.calibration import Axis, Calibration, expit, logit
from cutline.search.curves import (
    Curves,
    CurveSample,
    Pooled,
    fit_curves,
    fit_resampled_curves,
    or_step,
)
from cutline.search.exact import merits, preferred, tied_best
from cutline.tally.stack import Stack, at_places
from cutline.tally.tally import AMOUNT, WEIGHT, ScoreScale, Tally, cut_counts

# The curve may choose only cuts within this many standard errors of the empirical optimum. The
# standard error shrinks as rows grow, which makes the method consistent even where no curve fits. A
# smaller value guards better against a wrong curve, and follows the rows' noise more.
MAX_DOUBT = 3.5
# If the rows overrule the curve, the threshold lies this share of the way across the gap between
# two scores, from the side that the curve favours. It stays clear of the score at that side.
LEAN = 0.2
# A curve through so few distinct scores says no more than their own counts do.
FEW_SCORES = 4
# In rows: enough to break ties among a resample's cuts, and too little to matter otherwise.
TRACE = 1e-3
# In the measure's unit. Under constraints, a smaller expected gain is not worth leaving the
# empirical optimum for a cut that only ties with it on the rows.
SLIGHT_GAIN = 0.002


@dataclass(frozen=True)
class Expected:
    """Curves fitted to a stack, with each bin's log-odds and the counts that those imply.

    ``of_each`` has the expected counts, with shape (tallies, cuts).
    """

    stack: Stack
    axis: Axis
    sample: CurveSample
    curves: Curves
    log_odds: Floats
    of_each: Counts
    pooled: Pooled | None

    @classmethod
    def of(
        cls, stack: Stack, axis: Axis, pooled: Pooled | None, *, calibrated: bool = True
    ) -> Self:
        """Fit the curves, and put their counts in the place of the observed ones."""
        sums = stack.sums.copy() if len(stack.sums) > 1 else np.concatenate([stack.sums] * 2)
        # Costs by row act as weights, and get a curve of their own.
        for channel in (WEIGHT, AMOUNT) if len(sums) > AMOUNT else (WEIGHT,):
            sample = CurveSample.of(stack, axis, sums[channel])
            trusted = calibrated and axis.clip is not None and channel == WEIGHT
            curves = fit_curves(sample, calibrated=trusted, pooled=pooled)
            log_odds = curves.at_bins(sample)
            if pooled is None:
                log_odds = or_step(log_odds, curves.log_evidence, sample.positives, sample.rows)
            sums[channel] = expit([-log_odds, log_odds]) * sample.rows * sample.row_weight
        fixed = stack.fixed
        fixed = None if fixed is None else np.resize(fixed, (len(sums), *fixed.shape[1:]))
        return cls(stack, axis, sample, curves, log_odds, cut_counts(sums, fixed), pooled)

    @cached_property
    def counts(self) -> Counts:
        """The expected counts of the first tally, for a stack of one."""
        return self.of_each.map(lambda cell: cell[0])

    def calibration(self, place: int) -> Calibration:
        return self.curves.calibration(place, self.sample, self.axis, self.pooled)


def expect(
    tally: Tally, scale: ScoreScale, pooled: Pooled | None = None, *, calibrated: bool = True
) -> Expected:
    """Fit a curve to one tally, and return the counts that the curve expects."""
    axis = pooled.curve.axis if pooled else Axis.suited_to(tally.centres, scale)
    return Expected.of(Stack.of([tally]), axis, pooled, calibrated=calibrated)


def cuts_in_resamples(tally: Tally, sums: Floats, scale: ScoreScale, goal: Goal) -> Indices:
    """The cut that `smooth` would choose in each resample of a tally.

    ``sums`` has the tally's sums for each resample, along a first axis. The cut is -1 if a resample
    lacks a class or allows no cut.
    """
    axis = Axis.suited_to(tally.centres, scale)
    whole = Stack.of([tally])
    sample = CurveSample.of(whole, axis, whole.weight)
    resamples = replace(whole, sums=np.moveaxis(sums, 0, 2))
    curves = fit_resampled_curves(sample, resamples.weight, calibrated=axis.clip is not None)
    negatives, positives = resamples.weight / sample.row_weight
    rows = negatives + positives
    log_odds = or_step(curves.at_bins(sample), curves.log_evidence, positives, rows)
    # Cuts among the bins that a resample left out would tie. A trace of a row in every bin makes
    # the best of them the one where the curve breaks even.
    expected = expit([-log_odds, log_odds]) * (rows + TRACE * (not goal.constraints))
    counts = resamples.counts
    aimed = cut_counts((expected * sample.row_weight)[None])
    cuts = _best_cuts(whole, counts, merits(counts, goal), aimed, goal, borrows=False)
    if goal.constraints:
        # The threshold lies midway in the gap, which holds the bins that were left out.
        flagged = counts.flagged
        is_same = flagged == _at(flagged, cuts)
        cuts = np.where(cuts < 0, -1, is_same.argmax(axis=1) + is_same.sum(axis=1) // 2)
    return np.where((counts.fn[:, 0] > 0) & (counts.tn[:, 0] > 0), cuts, -1)


def smooth_cut(
    expected: Expected, goal: Goal, allowed: Bools | None = None
) -> tuple[int, float | None]:
    """`smooth_cuts` for a stack of one: the cut, and the break-even score if that is known.

    ``allowed`` marks the cuts that passed `admit`.
    """
    (cut,), (aim,) = smooth_cuts(expected, goal, None if allowed is None else allowed[None])
    return int(cut), None if np.isnan(aim) else expected.axis.score(float(aim))


def smooth_cuts(
    expected: Expected, goal: Goal, allowed: Bools | None = None
) -> tuple[Indices, Floats]:
    """Each tally's cut, and its break-even position on the axis, which is NaN if unknown."""
    stack, borrows = expected.stack, expected.pooled is not None
    observed = np.where(stack.is_cut, merits(stack.counts, goal, allowed), -np.inf)
    cuts = _best_cuts(stack, stack.counts, observed, expected.of_each, goal, borrows=borrows)
    if goal.constraints or (stack.sizes.max() <= FEW_SCORES and not borrows):
        return cuts, np.full(len(cuts), np.nan)
    return cuts, _break_even(expected, goal, cuts)


def _best_cuts(
    stack: Stack, counts: Counts, observed: Floats, expected: Counts, goal: Goal, *, borrows: bool
) -> Indices:
    """The cut with the best expected merit, among those that the observed counts do not refute.

    There is one for each tally of a stack, or each resample of one tally; -1 if no cut is allowed.
    ``observed`` is the merit of the ``counts``, and minus infinity where a cut is not allowed.
    """
    is_feasible = (observed > -np.inf).any(axis=-1)
    cuts = preferred(tied_best(observed, goal), counts)
    if stack.sizes.max() > FEW_SCORES or borrows:
        allowance = _doubt(stack, counts, expected, cuts, goal, borrows=borrows)
        best = _at(observed, cuts)
        floor = best - allowance - goal.measure.slack(np.nan_to_num(best))
        allowed = (observed > -np.inf) & (observed >= floor)
        hoped = goal.merit(expected)
        tied = tied_best(np.where(allowed, hoped, -np.inf), goal)
        by_curve = np.where(tied.any(axis=-1), preferred(tied, expected), cuts)
        if goal.constraints and not borrows:
            # Keep the empirical optimum if it makes no errors, or if the smoothed cut ties with it
            # and is expected to gain little. Such a gain would spend all of a constraint's slack.
            is_flawless = _at(counts.fp + counts.fn, cuts) == 0
            is_slight = _at(hoped, by_curve) < _at(hoped, cuts) + SLIGHT_GAIN * goal.measure.unit
            stays = is_flawless | ((_at(observed, by_curve) == best) & is_slight)
            by_curve = np.where(stays[:, 0], cuts, by_curve)
        cuts = by_curve
    return np.where(is_feasible, cuts, -1)


def _at(values: Floats, cuts: Indices) -> Floats:
    return at_places(values, cuts[:, None])


def at_cuts(counts: Counts, cuts: Indices) -> Counts:
    """Each tally's counts at its own cut, with shape (tallies, 1)."""
    return counts.map(lambda cell: _at(cell, cuts))


def _doubt(
    stack: Stack, counts: Counts, expected: Counts, best: Indices, goal: Goal, *, borrows: bool
) -> Floats:
    """How far each cut's merit may fall below the empirical optimum's before it is refuted.

    The allowance is `MAX_DOUBT` standard errors of the difference. To first order, each row between
    the two cuts adds ``gain`` to the difference if positive, and takes away ``loss`` if negative.
    If the cuts are equally good, that has mean 0 and so variance gain * loss. With m effective rows
    between the cuts, the standard error is sqrt(m * gain * loss).
    """
    at_best = at_cuts(counts, best)
    gain, loss = goal.slopes_of_each(at_best)
    lacks_a_class = (at_best.positives == 0) | (at_best.negatives == 0)
    if borrows and lacks_a_class.any():
        gain, loss = np.where(
            lacks_a_class, goal.slopes_of_each(at_cuts(expected, best)), [gain, loss]
        )
    negative, positive = stack.row_weight
    between = np.abs(counts.tp - at_best.tp) / positive + np.abs(counts.fp - at_best.fp) / negative
    variance = between * np.nan_to_num(np.abs(gain * positive * loss * negative))
    # An optimum with no errors gets no allowance, unless the curve also draws on other keys.
    is_open = borrows | (at_best.fp + at_best.fn > 0)
    return np.asarray(MAX_DOUBT * np.sqrt(variance) * is_open)


def _break_even(expected: Expected, goal: Goal, cuts: Indices) -> Floats:
    """The position in each cut's gap at which one more flag neither gains nor loses, or NaN.

    With few rows the gap between the last flagged score and the next is wide, so the threshold's
    place in it matters. The log-odds are taken to be linear across the gap.
    """
    sizes = expected.stack.sizes
    around = np.clip(cuts[:, None] + np.arange(-1, 2), 0, sizes[:, None])
    merit = goal.merit(expected.of_each.map(lambda cell: at_places(cell, around)))
    sides = np.minimum(around[:, :2], sizes[:, None] - 1)
    inside, outside = at_places(expected.log_odds, sides).T
    near, far = at_places(expected.sample.position, sides).T * expected.sample.sign
    with np.errstate(invalid="ignore", divide="ignore"):
        gain, loss = (np.diff(merit) / at_places(expected.sample.rows, sides) * [1, -1]).T
        # The expected gain from a flag is linear in the row's probability, and is 0 at this one.
        level = expit(outside) + (expit(inside) - expit(outside)) * loss / (gain + loss)
        along = (logit(np.clip(level, 1e-300, 1 - 2**-53)) - outside) / (inside - outside)
    # Where the rows overruled the curve, the threshold leans the way that the curve would go.
    along = np.where(loss <= 0, LEAN, np.where(gain <= 0, 1 - LEAN, np.clip(along, 0.02, 0.98)))
    is_known = (cuts > 0) & (cuts < sizes) & np.isfinite(merit).all(axis=1)
    is_known &= (inside > outside) & ((gain > 0) | (loss > 0))
    return np.where(is_known, far + along * (near - far), np.nan)
