"""Keys that borrow strength from each other, as far as the evidence says that they are alike.

Groups, labels and classes are all keys. One curve is fitted to all their rows, with a random
intercept for each key, whose variance is chosen by the evidence (empirical Bayes). Without labels,
the intercepts are those of the keys' normal scores.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from cutline.arrays import Floats
from cutline.measures import Counts, Goal
from cutline.probability.calibration import Calibration, expit
from cutline.search.curves import CurveSample, Pooled, fit_calibration, fit_logistic
from cutline.search.guarantee import MARGIN_RISK
from cutline.search.smooth import Expected
from cutline.tally.tally import ScoreScale, Tally

# The deviations of the intercepts that are tried, in log-odds.
SPREADS = np.array([0, 0.2, 0.4, 0.8, 1.6, 3.2])
# Keys count as different only on evidence this many times as strong as that for none.
ODDS_OF_ALIKE = 10
PREVALENCE_LEVEL = 0.01
# A rate with a requirement on it is tested more keenly, since a missed difference breaks that.
REQUIRED_RATE_LEVEL = 0.05
# So many keys show the spread well enough, and bound the cost.
MAX_KEYS_POOLED = 100
# Bins are joined in steps of the log-odds this wide.
POINT_STEP = 0.5
SLOPE_SPREAD = 0.5
# A key has its own curve if that moves this share of its expected positives.
MAX_STRAYING = 0.25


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
        found, sizes = (np.bincount(key, each).astype(float) for each in (positives, rows))
        return Pooled(common, 0.0, are_alike=_have_one_rate(found, sizes, PREVALENCE_LEVEL))
    level, slope = fits.coefficients[best, :2]
    typical = level + np.array(common.log_odds)
    typical += slope * SLOPE_SPREAD * (np.array(common.log_odds) - centre)
    curve = replace(common, log_odds=tuple(typical.tolist()))
    return Pooled(curve, float(SPREADS[best]), are_alike=False)


def strays(tally: Tally, expected: Expected, common: Pooled) -> bool:
    """Whether one key has left the pooled curve, although the others have not."""
    on_curve = expit(common.curve.log_odds_of(tally.centres))
    tp, flagged = np.diff(expected.counts.tp), np.diff(expected.counts.flagged)
    return bool(np.abs(tp - on_curve * flagged).sum() > MAX_STRAYING * tp.sum())


def _points(tally: Tally, common: Calibration) -> Floats:
    """For each of a few points: the common log-odds, the weights' shift, positives and rows."""
    sample = CurveSample.of(tally, common.axis, tally.weight)
    log_odds = common.log_odds_of(tally.centres)
    _, point = np.unique(np.round(log_odds / POINT_STEP), return_inverse=True)
    rows = np.bincount(point, sample.rows)
    means = np.bincount(point, sample.rows * log_odds) / rows
    shift = np.full(len(rows), sample.weight_shift)
    return np.array([means, shift, np.bincount(point, sample.positives), rows])


def _have_one_rate(parts: Floats, wholes: Floats, level: float) -> bool:
    """By Pearson's test, with Haldane's variance, which holds where expected counts are small."""
    from scipy.special import chdtrc

    parts, wholes = parts[wholes > 0], wholes[wholes > 0]
    if (freedom := len(wholes) - 1) < 1:
        return True
    share = np.clip(parts.sum() / wholes.sum(), 1e-12, 1 - 1e-12)
    variance = share * (1 - share)
    statistic = ((parts - share * wholes) ** 2 / (wholes * variance)).sum()
    excess = max(1 / variance - 6, 0) * (1 / np.maximum(wholes, 1)).mean()
    scale = 1 + excess / 2
    return bool(chdtrc(freedom / scale, statistic / scale) > level)


def meet_alike(by_key: Sequence[Counts], goal: Goal) -> bool:
    """Whether nothing shows the keys to differ in any rate that has a requirement on it."""
    tests = (constraint.measure.exact_test for constraint in goal.constraints)
    rows = [counts.times(1 / max(goal.row_weight)) for counts in by_key]
    pairs = (
        np.array([[getattr(own, name) for own in rows] for name in (test.part, test.whole)])
        for test in filter(None, tests)
    )
    return all(_have_one_rate(parts, wholes, REQUIRED_RATE_LEVEL) for parts, wholes in pairs)


def shares_by_shift(
    whole: Tally, parts: Sequence[Tally], share: float, goal: Goal
) -> Floats | None:
    """For each key, the share of all rows beyond the score that it passes at the rate ``share``.

    Keys are taken to differ by a shift of their normal scores. Each shift is shrunk towards 0, and
    gets a margin for its error. None if nothing shows that they differ.
    """
    from scipy.special import chdtrc, ndtr, ndtri

    weight = whole.weight.sum(axis=0)
    normal = -ndtri((weight.cumsum() - weight / 2) / weight.sum())
    scores = np.concatenate([normal[whole.bin_of(part.centres)] for part in parts])
    weights = np.concatenate([part.weight.sum(axis=0) for part in parts])
    key = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    rows = np.bincount(key, weights) / goal.row_weight[0]
    means = np.bincount(key, weights * scores) / np.bincount(key, weights)
    within = np.average((scores - means[key]) ** 2, weights=weights) + 1e-12
    within *= rows.sum() / max(rows.sum() - len(parts), 1)
    means -= (centre := np.average(means, weights=rows))
    statistic = rows @ means**2 / within
    if len(parts) < 2 or chdtrc(len(parts) - 1, statistic) > PREVALENCE_LEVEL:
        return None
    # DerSimonian and Laird's estimate of the variance between keys.
    between = within * (statistic - len(parts) + 1) / (rows.sum() - rows @ rows / rows.sum())
    trust = between / (between + within / rows)
    shifts = centre + trust * means
    residual = np.quantile(scores - shifts[key], 1 - share, weights=weights, method="inverted_cdf")
    margins = -ndtri(MARGIN_RISK) * np.sqrt(trust * within / rows)
    return np.asarray(ndtr(-(shifts + residual + margins)))
