"""How far keys, such as groups or labels, are alike, and the curve that they borrow from.

One curve is fitted to all their rows, with a random intercept for each key, whose variance is
chosen by the evidence (empirical Bayes). If the keys' scores differ in distribution, the same model
is tried on each score's rank within its own key, which no shift or scale of a key's scores can
change. Without labels, `shares_by_shift` shrinks the keys' mean normal scores instead.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.measures import Counts, Goal
from cutline.measures.goal import MARGIN_RISK
from cutline.probability.calibration import Axis, Calibration, expit
from cutline.search.curves import CurveSample, Pooled, fit_curves
from cutline.search.logistic import ENOUGH_GAIN, MAX_STEPS, softplus
from cutline.search.smooth import Expected
from cutline.tally.stack import Stack
from cutline.tally.tally import ScoreScale, Tally

# The standard deviations of the intercepts that are tried, in log-odds. Doubling covers keys from
# identical to far apart in few fits.
SPREADS = np.array([0, 0.2, 0.4, 0.8, 1.6, 3.2])
# The Bayes factor needed to prefer differing intercepts to none, or ranks to scores. Ten is the
# conventional bar for strong evidence.
ODDS_OF_ALIKE = 10
# The level of the tests that keys have one prevalence, and one distribution of scores. It is low,
# so that keys that are alike seldom lose their shared threshold by chance.
ALIKE_LEVEL = 0.01
# A constrained rate is tested at a higher level, since a missed difference breaks the constraint.
REQUIRED_RATE_LEVEL = 0.05
# Bins are joined in steps this wide: of the log-odds of a positive, and of those of a rank. Wider
# steps make the fit faster and coarser.
POINT_STEP = 0.5
RANK_STEP = 0.05
# The prior standard deviation of the relative change in slope from the curve of all rows to a
# typical key's. At 0.5, a curve twice as steep is two deviations away.
SLOPE_SPREAD = 0.5
# A key strays if its curve and the pooled one differ by this share of its expected positives. A
# lower share catches smaller differences, and takes more keys off the shared threshold by chance.
MAX_STRAYING = 0.25
# The cap on a Newton step, in log-odds, since a full step overshoots where a key has few rows.
LONGEST_STEP = 2.0


def fit_pooled(whole: Tally, stacks: Sequence[Stack], scale: ScoreScale) -> Pooled:
    """Fit the curve of a typical key, on scores or on ranks within keys.

    ``whole`` has the rows of all the keys, and ``stacks`` has each key's own.
    """
    axis = Axis.suited_to(whole.centres, scale)
    samples = [CurveSample.of(stack, axis, stack.weight) for stack in stacks]
    by_score, evidence = _with_intercepts(whole, axis, samples, is_by_rank=False)
    if sum(len(stack.sizes) for stack in stacks) < 2:
        return replace(by_score, spread=0.0, are_alike=True)
    if _have_one_distribution(whole, stacks, samples):
        positives, rows = (
            np.concatenate([getattr(sample, name).sum(axis=-1) for sample in samples])
            for name in ("positives", "rows")
        )
        are_alike = not by_score.spread and _have_one_rate(positives, rows, ALIKE_LEVEL)
        return replace(by_score, are_alike=are_alike)
    by_rank, of_ranks = _with_intercepts(_ranked(stacks, samples), axis, samples, is_by_rank=True)
    return by_rank if of_ranks > evidence + np.log(ODDS_OF_ALIKE) else by_score


def _ranked(stacks: Sequence[Stack], samples: Sequence[CurveSample]) -> Tally:
    """All the keys' rows, with the log-odds of their ranks within their keys for scores."""
    steps = np.concatenate([np.round(sample.rank / RANK_STEP) for sample in samples], axis=None)
    sums = np.concatenate([stack.sums.reshape(len(stack.sums) * 2, -1) for stack in stacks], axis=1)
    bins = (steps.max() - steps).astype(np.intp)
    totals = np.array([np.bincount(bins, cell_sums) for cell_sums in sums]).reshape(
        -1, 2, bins.max() + 1
    )
    ranks = (steps.max() - np.arange(bins.max() + 1)) * RANK_STEP
    return Tally(ranks, ranks, totals.astype(float), descending=True).part(totals[0].any(axis=0))


def _with_intercepts(
    whole: Tally, axis: Axis, samples: Sequence[CurveSample], *, is_by_rank: bool
) -> tuple[Pooled, float]:
    """The typical key's curve, and the log evidence for it with the best spread of intercepts."""
    stack = Stack.of([whole])
    own_axis = Axis() if is_by_rank else axis
    sample = CurveSample.of(stack, own_axis, stack.weight)
    curves = fit_curves(sample, calibrated=own_axis.clip is not None)
    common = curves.calibration(0, sample, own_axis, None)
    if is_by_rank:
        knots = np.array(list(map(own_axis.score, common.knots)))
        common = Calibration(axis, tuple(knots.tolist()), common.log_odds)
    pooled = Pooled(common, 0.0, are_alike=False, is_by_rank=is_by_rank)
    points = _Points.of(samples, pooled)
    lines, evidence = _fit_intercepts(points)
    best = int((evidence + np.log(ODDS_OF_ALIKE) * (SPREADS == 0)).argmax())
    # The intercepts' evidence takes the curve as known. So add the curve's Occam factor: its log
    # evidence on all rows, less their log likelihood under the fitted curve.
    cost = _log_likelihood(curves.at_bins(sample), sample.positives, sample.rows).sum()
    total = float(evidence[best] + curves.log_evidence[0] - cost)
    if best == 0:
        return pooled, total
    level, slope = lines[best]
    log_odds = np.array(common.log_odds)
    typical = log_odds + level + slope * SLOPE_SPREAD * (log_odds - points.centre)
    curve = replace(common, log_odds=tuple(typical.tolist()))
    return replace(pooled, curve=curve, spread=float(SPREADS[best])), total


class _Points(NamedTuple):
    """Each key's bins, joined where a curve gives them about the same log-odds."""

    log_odds: Floats
    weight_shift: Floats
    positives: Floats
    rows: Floats

    @classmethod
    def of(cls, samples: Sequence[CurveSample], pooled: Pooled) -> "_Points":
        curves = [
            pooled.log_odds_at(sample.position, sample.rank, sample.sign) for sample in samples
        ]
        least, most = min(pooled.curve.log_odds), max(pooled.curve.log_odds)
        n_points = round((most - least) / POINT_STEP) + 1
        parts = []
        for sample, log_odds in zip(samples, curves, strict=True):
            n_keys = len(log_odds)
            point = np.round((log_odds - least) / POINT_STEP).astype(np.intp)
            cells = (
                np.minimum(point, n_points - 1) + n_points * np.arange(n_keys)[:, None]
            ).ravel()
            values = sample.rows * log_odds, sample.positives, sample.rows
            sums = [np.bincount(cells, weights.ravel(), n_keys * n_points) for weights in values]
            parts.append(np.reshape(sums, (3, n_keys, n_points)))
        sums_of_log_odds, positives, rows = np.concatenate(parts, axis=1)
        shifts = np.concatenate([sample.weight_shift for sample in samples])
        return cls(sums_of_log_odds / np.where(rows > 0, rows, 1), shifts, positives, rows)

    @property
    def centre(self) -> float:
        """The mean log-odds, weighted by Fisher information, n p (1 - p)."""
        information = self.rows * expit(self.log_odds) * expit(-self.log_odds) + 1e-300
        return float(np.average(self.log_odds, weights=information))


def _log_likelihood(log_odds: Floats, positives: Floats, rows: Floats) -> Floats:
    return np.asarray((positives * log_odds - rows * softplus(log_odds)).sum(axis=-1))


def _fit_intercepts(points: _Points) -> tuple[Floats, Floats]:
    """For each of `SPREADS`: a level and a slope that all keys share, and the log evidence.

    With x the log-odds on the curve of all rows, the model for key k is

        log-odds = x + level + slope * SLOPE_SPREAD * (x - centre) + spread * u_k

    where level, slope and each u_k have standard normal priors. The slope is needed since a mixture
    of keys that differ has a flatter curve than any one key. The Hessian is diagonal in the u_k, so
    Newton's step solves only a 2 by 2 Schur complement. The evidence is Laplace's approximation.
    """
    positives, rows = points.positives, points.rows
    offset = points.log_odds - points.weight_shift
    shared = np.stack([np.ones(rows.shape), SLOPE_SPREAD * (points.log_odds - points.centre)], -1)
    products = (shared[..., None] * shared[..., None, :]).reshape(-1, 4)
    spreads = SPREADS[:, None]
    lines, intercepts = np.zeros((len(SPREADS), 2)), np.zeros((len(SPREADS), len(rows)))
    height = np.full(len(SPREADS), -np.inf)
    for _ in range(MAX_STEPS):
        log_odds = offset + np.moveaxis(shared @ lines.T, -1, 0) + (spreads * intercepts)[..., None]
        prior = ((lines**2).sum(axis=-1) + (intercepts**2).sum(axis=-1)) / 2
        previous, height = height, _log_likelihood(log_odds, positives, rows).sum(axis=-1) - prior
        p = expit(log_odds)
        residual, weight = positives - rows * p, rows * p * (1 - p)
        own_slope = spreads * residual.sum(axis=-1) - intercepts
        own_curvature = spreads**2 * weight.sum(axis=-1) + 1
        cross = spreads[..., None] * np.einsum("skp,kpt->skt", weight, shared)
        reduced = (cross / own_curvature[..., None]).transpose(0, 2, 1)
        curvature = (weight.reshape(len(SPREADS), -1) @ products).reshape(-1, 2, 2) + np.eye(2)
        curvature -= reduced @ cross
        if np.abs(height - previous).max() < ENOUGH_GAIN:
            break
        slope = residual.reshape(len(SPREADS), -1) @ shared.reshape(-1, 2) - lines
        step = np.linalg.solve(curvature, slope[..., None] - reduced @ own_slope[..., None])
        step = np.clip(step, -LONGEST_STEP, LONGEST_STEP)
        own_step = (own_slope - (cross @ step)[..., 0]) / own_curvature
        longest = LONGEST_STEP / np.maximum(spreads, 1e-9)
        lines += step[..., 0]
        intercepts += np.clip(own_step, -longest, longest)
    log_determinant = np.linalg.slogdet(curvature)[1] + np.log(own_curvature).sum(axis=-1)
    return lines, height - log_determinant / 2


def strays(expected: Expected) -> Bools:
    """Which keys' curves differ from the pooled curve by more than `MAX_STRAYING`.

    The difference is the sum over bins of the absolute change in expected positives, as a share of
    the key's expected positives.
    """
    assert expected.pooled is not None
    sample = expected.sample
    on_curve = expit(expected.pooled.log_odds_at(sample.position, sample.rank, sample.sign))
    tp, flagged = np.diff(expected.of_each.tp), np.diff(expected.of_each.flagged)
    return np.asarray(np.abs(tp - on_curve * flagged).sum(axis=-1) > MAX_STRAYING * tp.sum(axis=-1))


def _normal_scores(whole: Tally, scores: Floats) -> Floats:
    """The normal quantile of each score's mid-rank in ``whole``, highest for the first flagged."""
    from scipy.special import ndtri

    weight = whole.weight.sum(axis=0)
    normal = -ndtri(np.clip((weight.cumsum() - weight / 2) / weight.sum(), 1e-12, 1 - 1e-12))
    return np.asarray(normal[whole.bin_of(scores)])


def _have_one_distribution(
    whole: Tally, stacks: Sequence[Stack], samples: Sequence[CurveSample]
) -> bool:
    """Whether two rank tests find no difference among the keys' distributions of scores.

    Van der Waerden's test compares locations by mean normal scores, and Klotz's compares scales by
    their squares. Each has half of `ALIKE_LEVEL`.
    """
    from scipy.special import chdtrc

    normal = [_normal_scores(whole, stack.centres) for stack in stacks]
    rows = np.concatenate([sample.rows.sum(axis=-1) for sample in samples])

    def means(power: int) -> Floats:
        sums = [(s.rows * z**power).sum(axis=-1) for s, z in zip(samples, normal, strict=True)]
        return np.asarray(np.concatenate(sums) / rows)

    for power in (1, 2):
        of_keys = means(power)
        overall = np.average(of_keys, weights=rows)
        variance = np.average(means(2 * power), weights=rows) - overall**2
        statistic = rows @ (of_keys - overall) ** 2 / max(variance, 1e-12)
        if chdtrc(len(rows) - 1, statistic) < ALIKE_LEVEL / 2:
            return False
    return True


def _have_one_rate(parts: Floats, wholes: Floats, level: float) -> bool:
    """Whether Pearson's chi-squared test finds no difference among the rates parts / wholes.

    Where expected counts are small, a key's term has a variance of 2 + (1 / (p (1 - p)) - 6) / n
    and not 2 (Haldane). So the reference is a scaled chi-squared with that variance, if larger.
    """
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
    """Whether no test shows the keys to differ in a rate that has a constraint on it."""
    tests = (constraint.measure.exact_test for constraint in goal.constraints)
    rows = [counts.times(1 / max(goal.row_weight)) for counts in by_key]
    pairs = (
        np.array(
            [[getattr(key_rows, name) for key_rows in rows] for name in (test.part, test.whole)]
        )
        for test in filter(None, tests)
    )
    return all(_have_one_rate(parts, wholes, REQUIRED_RATE_LEVEL) for parts, wholes in pairs)


def shares_by_shift(
    whole: Tally, parts: Sequence[Tally], share: float, goal: Goal
) -> Floats | None:
    """Each key's threshold for flagging ``share`` of its rows, as a flag rate among all rows.

    The keys' normal scores are taken to differ by a shift, which is a random effect. Each key's
    mean is shrunk towards the overall one, and then raised by a margin for its posterior error and
    for the keys' unlike spreads. None, unless a chi-squared test shows that the means differ.
    """
    from scipy.special import chdtrc, ndtr, ndtri

    scores = _normal_scores(whole, np.concatenate([part.centres for part in parts]))
    weights = np.concatenate([part.weight.sum(axis=0) for part in parts])
    key = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    rows = np.bincount(key, weights) / goal.row_weight[0]
    means = np.bincount(key, weights * scores) / np.bincount(key, weights)
    within = np.average((scores - means[key]) ** 2, weights=weights) + 1e-12
    within *= rows.sum() / max(rows.sum() - len(parts), 1)
    means -= (centre := np.average(means, weights=rows))
    statistic = rows @ means**2 / within
    if len(parts) < 2 or chdtrc(len(parts) - 1, statistic) > ALIKE_LEVEL:
        return None
    # The moment estimate of the variance between keys (DerSimonian and Laird, 1986).
    between = within * (statistic - len(parts) + 1) / (rows.sum() - rows @ rows / rows.sum())
    trust = between / (between + within / rows)
    shifts = centre + trust * means
    residual = np.quantile(scores - shifts[key], 1 - share, weights=weights, method="inverted_cdf")
    # A key's own spread moves its tail too. The log of a standard deviation has a sampling variance
    # of 1 / (2 (n - 1)), and what the keys show beyond that is real.
    squares = np.bincount(key, weights * (scores - centre - means[key]) ** 2)
    variances = squares / np.bincount(key, weights)
    has_spread = (rows > 1) & (variances > 0)
    log_spreads = np.log(variances[has_spread]) / 2
    noise = 1 / (2 * (rows[has_spread] - 1))
    unlike = max(log_spreads.var(ddof=1) - noise.mean(), 0) if len(noise) > 1 else 0
    margins = -ndtri(MARGIN_RISK) * np.sqrt(trust * within / rows + residual**2 * unlike)
    return np.asarray(ndtr(-(shifts + residual + margins)))
