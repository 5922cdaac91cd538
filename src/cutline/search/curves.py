"""Fitting P(positive | score) to a tally, by many small Bayesian logistic regressions at once.

No one amount of smoothing suits all scores, so several curves are fitted and then averaged by
their evidence. Each is a starting curve in the log-odds plus waves, damped more or less. The
starts are a rising line in the score, one in its rank, the curve of two Gaussian classes, and,
for probabilities, the score itself.
docs/methods.md says how the constants were chosen.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.probability.calibration import Axis, Calibration, expit, logit
from cutline.tally.tally import ScoreScale, Tally, run_starts

MAX_STEPS = 60
ENOUGH_GAIN = 1e-2
REFITTING_STEPS = 6
# In log posterior odds.
RULED_OUT = 9


@dataclass(frozen=True)
class Fits:
    """For each model: its coefficients, log-odds at each point, log evidence and Hessian."""

    coefficients: Floats
    log_odds: Floats
    log_evidence: Floats
    curvature: Floats


def _log_posterior(terms: Floats, log_odds: Floats, positives: Floats, rows: Floats) -> Floats:
    # log(1 + exp(x)), several times as fast as np.logaddexp.
    softplus = np.maximum(log_odds, 0) + np.log(1 + np.exp(-np.abs(log_odds)))
    likelihood = (positives * log_odds - rows * softplus).sum(axis=-1)
    return np.asarray(likelihood - (terms**2).sum(axis=-1) / 2)


def fit_logistic(design: Floats, offset: Floats, positives: Floats, rows: Floats) -> Fits:
    """Posterior modes under standard normal priors, and the evidence by Laplace's method.

    ``design`` has shape (models, points, terms); the rest broadcast to (models, points).
    """
    transposed = design.transpose(0, 2, 1)
    identity = np.eye(design.shape[2])
    coefficients = np.zeros((len(design), design.shape[2]))
    stride = np.ones((len(design), 1))
    log_odds = offset + np.zeros(design.shape[:2])
    height = _log_posterior(coefficients, log_odds, positives, rows)
    for _ in range(MAX_STEPS):
        p = expit(log_odds)
        curvature = transposed @ (design * (rows * p * (1 - p))[..., None]) + identity
        slope = transposed @ (positives - rows * p)[..., None] - coefficients[..., None]
        trial = coefficients + stride * np.linalg.solve(curvature, slope)[..., 0]
        trial_log_odds = offset + (design @ trial[..., None])[..., 0]
        trial_height = _log_posterior(trial, trial_log_odds, positives, rows)
        settled = np.abs(trial_height - height).max() < ENOUGH_GAIN
        # Newton's step overshoots where the classes separate, so a model that fell steps shorter.
        rose = (trial_height >= height)[:, None]
        coefficients = np.where(rose, trial, coefficients)
        log_odds = np.where(rose, trial_log_odds, log_odds)
        height = np.maximum(trial_height, height)
        stride = np.where(rose, np.minimum(stride * 4, 1), stride / 4)
        if settled:
            break
    return Fits(coefficients, log_odds, height - np.linalg.slogdet(curvature)[1] / 2, curvature)


def refit_logistic(
    design: Floats, offset: Floats, fits: Fits, positives: Floats, rows: Floats
) -> tuple[Floats, Floats]:
    """The log-odds and log evidence of models on many resamples of the rows that they ``fits``.

    A resample's mode is near the sample's, so one Hessian serves them all and no system is solved.
    The counts have shape (resamples, points), and ``offset`` (models, resamples, points).
    """
    transposed = design.transpose(0, 2, 1)
    inverse = np.linalg.inv(fits.curvature)
    coefficients = np.repeat(fits.coefficients[:, None], len(rows), axis=1)
    stride = np.ones((*coefficients.shape[:2], 1))
    log_odds = offset + coefficients @ transposed
    height = _log_posterior(coefficients, log_odds, positives, rows)
    for _ in range(REFITTING_STEPS):
        slope = (positives - rows * expit(log_odds)) @ design - coefficients
        trial = coefficients + stride * (slope @ inverse)
        trial_log_odds = offset + trial @ transposed
        trial_height = _log_posterior(trial, trial_log_odds, positives, rows)
        rose = (trial_height >= height)[..., None]
        coefficients = np.where(rose, trial, coefficients)
        log_odds = np.where(rose, trial_log_odds, log_odds)
        height = np.maximum(trial_height, height)
        stride = np.where(rose, stride, stride / 3)
    return log_odds, height - np.linalg.slogdet(fits.curvature)[1][:, None] / 2


class Prior(NamedTuple):
    """How far a curve may stray, in log-odds, and how likely it is beforehand."""

    level: float
    slope: float
    waves: float
    damped_from: float
    odds: float


LINE_PRIORS = (Prior(5, 1, 0.3, 1, 1), Prior(5, 1, 4, 3, 1), Prior(5, 1, 5, 5, 1))
CALIBRATED_PRIORS = (Prior(0.2, 0.4, 0.1, 3, 4), Prior(1.2, 2.4, 0.6, 3, 4))
BINORMAL_PRIORS = (
    Prior(1.5, 0.7, 0.3, 3, 0.2),
    Prior(1.5, 0.7, 4, 4, 0.2),
    Prior(1.5, 0.7, 4, 8, 0.2),
)
# A key may also stray from the pooled curve further than most do, or have a curve of its own.
STRAYING_PRIOR = Prior(1, 1, 0.5, 3, 0.05)
OWN_CURVE_ODDS = 0.02
USUAL_SLOPE = 2.0
STEP_ODDS = 0.05
RANK_ODDS = 0.25
# Beyond this many spreads from the middle, scores are drawn in, so that outliers have no lever.
LINEAR_REACH = 4.0
WAVE_MARGIN = 0.05
MIN_WAVES = 12
MAX_WAVES = 32
POINTS_A_WAVE = 4


@dataclass(frozen=True)
class Pooled:
    """The curve of a typical key, and the deviation of the keys' intercepts around it.

    With ``are_alike``, nothing shows the keys to differ, in their curves or their prevalences.
    """

    curve: Calibration
    spread: float
    are_alike: bool

    @property
    def priors(self) -> tuple[Prior, ...]:
        """Keys that differ in their intercepts will differ a little in their shapes too."""
        return Prior(self.spread, self.spread / 4, self.spread / 10, 3, 1), STRAYING_PRIOR


@dataclass(frozen=True)
class CurveSample:
    """Bins in the order of flagging, each class scaled to its effective number of rows.

    ``position`` falls along the bins: it is the axis times ``sign``. ``row_weight`` takes
    each class back to its weight.
    """

    position: Floats
    positives: Floats
    rows: Floats
    row_weight: Floats
    sign: int

    @classmethod
    def of(cls, tally: Tally, axis: Axis, weight: Floats) -> "CurveSample":
        effective = np.maximum(tally.effective_rows, 1)
        totals = weight.sum(axis=1)
        row_weight = np.where(totals > 0, totals, effective) / effective
        negatives, positives = weight / row_weight[:, None]
        sign = 1 if tally.descending else -1
        position = axis.position(tally.centres) * sign
        # A bin whose rows all cost nothing still needs a place on the curve.
        return cls(position, positives, np.maximum(negatives + positives, 1e-9), row_weight, sign)

    @property
    def weight_shift(self) -> float:
        """What weighing the classes adds to the log-odds."""
        return float(np.log(self.row_weight[1] / self.row_weight[0]))


def fit_calibration(tally: Tally, scale: ScoreScale, pooled: Pooled | None = None) -> Calibration:
    """The curve for a tally. With ``pooled``, it is one key's, shrunk towards that curve."""
    axis = pooled.curve.axis if pooled else Axis.suited_to(tally.centres, scale)
    sample = CurveSample.of(tally, axis, tally.weight)
    knots, log_odds, _ = fit_curve(sample, calibrated=axis.clip is not None, pooled=pooled)
    log_odds = log_odds + sample.weight_shift
    knots, log_odds = (knots[::-1], log_odds[::-1]) if tally.descending else (-knots, log_odds)
    if pooled:
        # Beyond the key's own scores, it runs beside the pooled curve.
        common = pooled.curve
        gaps = log_odds - np.interp(knots, common.knots, common.log_odds)
        beyond = [knot for knot in common.knots if not knots[0] <= knot <= knots[-1]]
        every = np.sort(np.r_[knots, beyond])
        log_odds = np.interp(every, common.knots, common.log_odds) + np.interp(every, knots, gaps)
        knots = every
    return Calibration(axis, tuple(knots.tolist()), tuple(log_odds.tolist()))


class FittedCurve(NamedTuple):
    """Falling knots, the log-odds at each, and the log evidence. Resamples add a first axis."""

    knots: Floats
    log_odds: Floats
    log_evidence: Floats


def fit_curve(
    sample: CurveSample, *, calibrated: bool, pooled: Pooled | None = None
) -> FittedCurve:
    family = _fit_family(sample, calibrated, pooled)
    return _averaged(family.knots, family.fits.log_odds, family.fits.log_evidence, family.odds)


def or_step(log_odds: Floats, log_evidence: Floats, positives: Floats, rows: Floats) -> Floats:
    """A smooth curve at each bin, averaged by evidence with a single step down at an unknown cut.

    No smooth curve can follow a step, such as a hard limit makes. Bins are the last axis.
    """
    from scipy.special import betaln, logsumexp, softmax

    if rows.shape[-1] < 2:
        return log_odds
    before = np.cumsum([positives, rows - positives], axis=-1)
    after = np.maximum(before[..., -1:] - before[..., :-1], 0) + 1
    before = before[..., :-1] + 1
    high, low = (side[0] / side.sum(axis=0) for side in (before, after))
    at_cut = np.where(high > low, betaln(*before) + betaln(*after), -1e300) - np.log(high.shape[-1])
    share = expit(logsumexp(at_cut, axis=-1) + np.log(STEP_ODDS) - log_evidence)[..., None]
    chance = softmax(at_cut, axis=-1)
    stepped = np.zeros(rows.shape)
    stepped[..., :-1] += np.cumsum((chance * high)[..., ::-1], axis=-1)[..., ::-1]
    stepped[..., 1:] += np.cumsum(chance * low, axis=-1)
    stepped = np.clip(stepped, 1e-12, 1 - 1e-12)
    positive = (1 - share) * expit(log_odds) + share * stepped
    negative = (1 - share) * expit(-log_odds) + share * (1 - stepped)
    return np.asarray(np.log(positive) - np.log(negative))


def fit_resampled_curves(sample: CurveSample, weights: Floats, *, calibrated: bool) -> FittedCurve:
    """As `fit_curve`, for resamples whose weights have shape (resamples, 2, the sample's bins)."""
    family = _fit_family(sample, calibrated, None)
    counts = np.add.reduceat(weights / sample.row_weight[:, None], family.starts, axis=-1)
    positives = counts[:, 1]
    rows = counts.sum(axis=1)
    offsets = np.repeat(family.offsets[:, None], len(rows), axis=1)
    # The curve of two Gaussians is itself fitted to the rows, so each resample has its own.
    own = _binormal(family.line, positives, rows)
    offsets[-len(BINORMAL_PRIORS) :] += own - _binormal(family.line, family.positives, family.rows)
    # A curve that the sample all but rules out would not count in a resample either.
    evidence = family.fits.log_evidence + np.log(family.odds)
    kept = evidence > evidence.max() - RULED_OUT
    fits = Fits(*(values[kept] for values in vars(family.fits).values()))
    log_odds, evidence = refit_logistic(family.designs[kept], offsets[kept], fits, positives, rows)
    evidence += np.log(family.odds[kept].sum() / family.odds.sum())
    return _averaged(family.knots, log_odds, evidence, family.odds[kept, None])


def _averaged(knots: Floats, log_odds: Floats, log_evidence: Floats, odds: Floats) -> FittedCurve:
    """Over the models, which are the first axis."""
    posterior = (np.exp(log_evidence - log_evidence.max(axis=0)) * odds)[..., None]
    # Each class's probability is averaged apart, which keeps the digits of both tails.
    positive, negative = ((posterior * expit(sign * log_odds)).sum(axis=0) for sign in (1, -1))
    evidence = log_evidence.max(axis=0) + np.log(posterior.sum(axis=0)[..., 0] / odds.sum())
    return FittedCurve(knots, np.log(positive) - np.log(negative), evidence)


class _Family(NamedTuple):
    """The curves that are averaged, fitted to bins that begin at ``starts``."""

    starts: Indices
    knots: Floats
    line: Floats
    positives: Floats
    rows: Floats
    designs: Floats
    offsets: Floats
    odds: Floats
    fits: Fits


def _fit_family(sample: CurveSample, calibrated: bool, pooled: Pooled | None) -> _Family:
    smaller_class = min(sample.positives.sum(), (sample.rows - sample.positives).sum())
    waves = int(np.clip(2.5 * max(smaller_class, 0) ** 0.25, MIN_WAVES, MAX_WAVES))
    by_score = _drawn_in(sample)
    by_rank = _rank_log_odds(sample.rows)
    starts = _group_starts([by_score, by_rank], POINTS_A_WAVE * waves)
    rows, positives = (np.add.reduceat(v, starts) for v in (sample.rows, sample.positives))
    share = sample.rows / np.repeat(rows, np.diff(starts, append=len(sample.rows)))
    axes = sample.position, by_score, by_rank
    knots, *views = (np.add.reduceat(axis * share, starts) for axis in axes)
    stated = knots if calibrated else None
    if pooled:
        stated = np.interp(knots * sample.sign, pooled.curve.knots, pooled.curve.log_odds)
    stated = None if stated is None else stated - sample.weight_shift
    balanced = _balanced(positives, rows)
    views = [_standardised(view, balanced) for view in views]
    models = _models(views, stated, positives, rows, waves, pooled)
    designs, offsets, odds = map(np.array, zip(*models, strict=True))
    fits = fit_logistic(designs, offsets, positives, rows)
    return _Family(starts, knots, views[0], positives, rows, designs, offsets, odds, fits)


def _models(
    views: list[Floats],
    stated: Floats | None,
    positives: Floats,
    rows: Floats,
    waves: int,
    pooled: Pooled | None,
) -> Iterator[tuple[Floats, Floats, float]]:
    """Each curve's design matrix, its starting log-odds and its prior odds."""
    base = logit((positives.sum() + 1e-9) / (rows.sum() + 2e-9))
    by_score, by_rank = views
    score_basis = _basis(by_score, waves)
    score_line = base + USUAL_SLOPE * by_score
    families: list[tuple[Floats, Floats, tuple[Prior, ...], float]] = []
    if stated is not None:
        families.append((score_basis, stated, pooled.priors if pooled else CALIBRATED_PRIORS, 1))
    if pooled:
        families.append((score_basis, score_line, LINE_PRIORS[:2], OWN_CURVE_ODDS))
    else:
        families += [
            (score_basis, score_line, LINE_PRIORS, 1.0),
            (_basis(by_rank, waves), base + USUAL_SLOPE * by_rank, LINE_PRIORS, RANK_ODDS),
            (score_basis, base + _binormal(by_score, positives, rows), BINORMAL_PRIORS, 1.0),
        ]
    for basis, start, priors, odds in families:
        for prior in priors:
            yield basis * _spread(prior, waves), start, odds * prior.odds


def _binormal(line: Floats, positives: Floats, rows: Floats) -> Floats:
    """The log likelihood ratio of two Gaussians, the classic model of ROC analysis."""

    def total(values: Floats) -> Floats:
        return np.asarray(values.sum(axis=-1, keepdims=True))

    negatives = np.maximum(rows - positives, 1e-12)
    shares = negatives / total(negatives)
    centred = line - total(shares * line)
    z = centred / np.sqrt(total(shares * centred**2) + 1e-4)
    count = total(positives) + 1e-9
    mean = total(positives * z) / count
    # One extra row with the negatives' spread keeps a lone positive from being a spike.
    variance = (total(positives * (z - mean) ** 2) + 1) / count
    return np.asarray(np.clip((z**2 - (z - mean) ** 2 / variance - np.log(variance)) / 2, -30, 30))


def _basis(line: Floats, waves: int) -> Floats:
    phase = (_zero_to_one(line) + WAVE_MARGIN) / (1 + 2 * WAVE_MARGIN)
    cosines = np.cos(np.pi * phase[:, None] * np.arange(1, waves + 1))
    return np.column_stack([np.ones(len(line)), line, cosines])


def _spread(prior: Prior, waves: int) -> Floats:
    """Each term's prior deviation. The waves' spectrum is that of a Matern 5/2 process."""
    frequency = np.arange(1, waves + 1) / prior.damped_from
    damped = prior.waves * (1 + frequency**2) ** -1.5 / np.sqrt(prior.damped_from)
    return np.concatenate([[prior.level, prior.slope], damped])


def _balanced(positives: Floats, rows: Floats) -> Floats:
    """Each bin's share of the rows, were the classes equally large."""
    shares = [part / max(part.sum(), 1e-9) for part in (positives, rows - positives)]
    return np.asarray((shares[0] + shares[1]) / (shares[0] + shares[1]).sum())


def _standardised(values: Floats, shares: Floats) -> Floats:
    centred = values - (shares * values).sum()
    return np.asarray(centred / (np.sqrt((shares * centred**2).sum()) or 1.0))


def _zero_to_one(falling: Floats) -> Floats:
    return np.asarray((falling - falling[-1]) / ((falling[0] - falling[-1]) or 1.0))


def _drawn_in(sample: CurveSample) -> Floats:
    shares = _balanced(sample.positives, sample.rows)
    ranks = np.minimum(np.cumsum(shares).searchsorted([0.15, 0.5, 0.85]), len(shares) - 1)
    high, middle, low = sample.position[ranks]
    spread = (high - low) or (sample.position[0] - sample.position[-1]) or 1.0
    with np.errstate(over="ignore"):
        spreads = np.clip((sample.position - middle) / spread, -1e300, 1e300)
    return np.asarray(np.arcsinh(spreads / LINEAR_REACH))


def _rank_log_odds(rows: Floats) -> Floats:
    above = np.cumsum(rows) - rows / 2
    below = np.cumsum(rows[::-1])[::-1] - rows / 2
    return np.asarray(np.log(below / above))


def _group_starts(views: list[Floats], steps: int) -> Indices:
    """Join neighbouring bins that are close in every view, so the fit's cost is bounded."""
    if len(views[0]) <= steps:
        return np.arange(len(views[0]))
    return run_starts(np.floor(steps * sum(_zero_to_one(view) for view in views)))
