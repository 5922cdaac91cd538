"""Keys that borrow strength from each other, as far as the evidence says that they are alike.

Groups, labels and classes are all keys. One curve is fitted to all their rows, with a random
intercept for each key, whose variance is chosen by the evidence (empirical Bayes).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from cutline.arrays import Floats
from cutline.probability.calibration import Calibration, expit
from cutline.search.curves import CurveSample, Pooled, fit_calibration, fit_logistic
from cutline.tally.tally import ScoreScale, Tally

# The deviations of the intercepts that are tried, in log-odds.
SPREADS = np.array([0, 0.2, 0.4, 0.8, 1.6, 3.2])
# Keys count as different only on evidence this many times as strong as that for none.
ODDS_OF_ALIKE = 10
PREVALENCE_LEVEL = 0.01
# So many keys show the spread well enough, and bound the cost.
MAX_KEYS_POOLED = 100
# Bins are joined in steps of the log-odds this wide.
POINT_STEP = 0.5
SLOPE_SPREAD = 0.5


def fit_pooled(
    whole: Tally, tally_of: Callable[[int], Tally], keys: Sequence[int], scale: ScoreScale
) -> Pooled:
    """``whole`` has the rows of all the keys."""
    common = fit_calibration(whole, scale)
    chosen = keys[:: math.ceil(len(keys) / MAX_KEYS_POOLED) or 1]
    points = [_points(tally, common) for tally in map(tally_of, chosen) if len(tally)]
    if len(points) < 2:
        return Pooled(common, 0.0, are_alike=True)
    key = np.repeat(np.arange(len(points)), [own.shape[1] for own in points])
    log_odds, shift, positives, rows = np.concatenate(points, axis=1)
    # Where keys differ, the curve of all their rows is flatter than any one's, so it gets a slope.
    centre = np.average(log_odds, weights=rows * expit(log_odds) * expit(-log_odds) + 1e-12)
    line = np.column_stack([np.ones(len(key)), SLOPE_SPREAD * (log_odds - centre)])
    intercepts = np.eye(len(points))[key]
    designs = np.array([np.c_[line, spread * intercepts] for spread in SPREADS])
    fits = fit_logistic(designs, log_odds - shift, positives, rows)
    best = int((fits.log_evidence + np.log(ODDS_OF_ALIKE) * (SPREADS == 0)).argmax())
    if best == 0:
        sizes = (np.bincount(key, each).astype(float) for each in (positives, rows))
        return Pooled(common, 0.0, are_alike=_have_one_prevalence(*sizes))
    level, slope = fits.coefficients[best, :2]
    typical = level + np.array(common.log_odds)
    typical += slope * SLOPE_SPREAD * (np.array(common.log_odds) - centre)
    curve = replace(common, log_odds=tuple(typical.tolist()))
    return Pooled(curve, float(SPREADS[best]), are_alike=False)


def _points(tally: Tally, common: Calibration) -> Floats:
    """For each of a few points: the common log-odds, the weights' shift, positives and rows."""
    sample = CurveSample.of(tally, common.axis, tally.weight)
    log_odds = common.log_odds_of(tally.centres)
    _, point = np.unique(np.round(log_odds / POINT_STEP), return_inverse=True)
    rows = np.bincount(point, sample.rows)
    means = np.bincount(point, sample.rows * log_odds) / rows
    shift = np.full(len(rows), sample.weight_shift)
    return np.array([means, shift, np.bincount(point, sample.positives), rows])


def _have_one_prevalence(positives: Floats, rows: Floats) -> bool:
    """By Pearson's test."""
    from scipy.special import chdtrc

    share = np.clip(positives.sum() / rows.sum(), 1e-12, 1 - 1e-12)
    statistic = ((positives - share * rows) ** 2 / (rows * share * (1 - share))).sum()
    return bool(chdtrc(len(rows) - 1, statistic) > PREVALENCE_LEVEL)
