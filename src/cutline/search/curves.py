"""Fitting P(positive | score) to a stack of tallies. A single tally is a stack of one.

No one amount of smoothing suits all scores, so several Bayesian logistic regressions are fitted and
averaged by their evidence (Bayesian model averaging). Each has the form

    log-odds = start + a + b * view + sum over k of c_k * cos(pi * k * phase)

A *view* is an increasing transform of the score, such as its rank, and the phase is that view
rescaled to lie within 0 to 1. The cosines are called *waves*. The *start* is a fixed offset: a
rising line in the view, the curve of two Gaussian classes or, for probabilities, the score itself.
The coefficients have independent normal priors with mean 0, which shrink the curve to its start.

The priors' constants are empirical. docs/methods.md names the data that they were chosen on.

Arrays have an axis for the tallies, and last one for their bins or points.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.probability.calibration import Axis, Calibration, expit, logit
from cutline.search.logistic import Fits, fit_logistic, refit_logistic
from cutline.tally.stack import Stack, at_places, padding
from cutline.tally.tally import ScoreScale, Tally

# A model this far below the best in log posterior odds has about 1/8,000 of its weight, and is not
# refitted to resamples.
RULED_OUT = 9


class Prior(NamedTuple):
    """The prior of one model: standard deviations of its coefficients, in log-odds.

    ``level`` is that of the intercept, and ``slope`` that of the view's coefficient. ``waves``
    scales those of the cosines, which fall off from the frequency ``damped_from`` (see `_spread`).
    ``odds`` is the model's prior weight in the average.
    """

    level: float
    slope: float
    waves: float
    damped_from: float
    odds: float


# From nearly straight to very flexible, so that the evidence chooses the amount of smoothing.
LINE_PRIORS = (Prior(5, 1, 0.3, 1, 1), Prior(5, 1, 4, 3, 1), Prior(5, 1, 5, 5, 1))
# For probabilities that are calibrated, or roughly so. Both are favoured 4 to 1 over a line.
CALIBRATED_PRIORS = (Prior(0.2, 0.4, 0.1, 3, 4), Prior(1.2, 2.4, 0.6, 3, 4))
# This start is itself fitted to the rows, so its level and slope need less room than a line's.
BINORMAL_PRIORS = (
    Prior(1.5, 0.7, 0.3, 3, 0.2),
    Prior(1.5, 0.7, 4, 4, 0.2),
    Prior(1.5, 0.7, 4, 8, 0.2),
)
# A key may stray from the pooled curve further than most do, or have a curve of its own. Both get
# low prior odds. Higher ones would follow an unusual key sooner, and the noise of small keys too.
STRAYING_PRIOR = Prior(1, 1, 0.5, 3, 0.05)
OWN_CURVE_ODDS = 0.02
# The prior mean of a line's slope, in log-odds per standard deviation of the view. It is positive
# since a classifier's score should rise with the chance of a positive.
USUAL_SLOPE = 2.0
# The prior odds of a single step against all smooth curves. Higher odds would find a real step in
# fewer rows, and more often take noise for one.
STEP_ODDS = 0.05
# The prior odds of a line in the log-odds of the rank, against a line in the score. Ranks are proof
# against an awkward scale, but discard the distances between scores.
RANK_ODDS = 0.25
# A sharp bend in the log-odds is often a gentle one in the plain rank, or in the probability.
BEND_PRIORS = LINE_PRIORS[1:]
BEND_ODDS = 0.25
# Scores beyond this many spreads from the median are compressed (see `_drawn_in`). A smaller reach
# gives outliers less leverage, but bends the scale of ordinary scores more.
LINEAR_REACH = 4.0
# Every cosine is flat at a phase of 0 and of 1. This margin keeps the scores away from both, so
# that the waves can still change the slope at the extreme scores.
WAVE_MARGIN = 0.05
# Bounds on the number of waves, which grows as the fourth root of the smaller class. More waves can
# follow finer detail, and make each Newton step dearer. A key that borrows from the pooled curve
# takes most of its shape from there, so needs fewer.
MIN_WAVES = 12
MIN_POOLED_WAVES = 6
MAX_WAVES = 32
# Each view is cut into this many steps for each wave, so that joining bins into points hides little
# of even the shortest wave.
POINTS_A_WAVE = 4


@dataclass(frozen=True)
class Pooled:
    """The curve of a typical key, and the standard deviation of the keys' intercepts around it.

    With ``is_by_rank``, the curve's knots are the log-odds of a score's rank within its own key,
    and not scores. With ``are_alike``, no test shows the keys to differ in their scores, their
    curves or their prevalences.
    """

    curve: Calibration
    spread: float
    are_alike: bool
    is_by_rank: bool = False

    @property
    def priors(self) -> tuple[Prior, ...]:
        """Keys that differ in their intercepts will differ a little in their shapes too."""
        return Prior(self.spread, self.spread / 4, self.spread / 10, 3, 1), STRAYING_PRIOR

    def log_odds_at(self, position: Floats, rank: Floats, sign: int) -> Floats:
        """The pooled curve at bins with this ``position`` and ``rank``, as in `CurveSample`."""
        place = rank if self.is_by_rank else position * sign
        return np.asarray(np.interp(place, self.curve.knots, self.curve.log_odds))


@dataclass(frozen=True)
class CurveSample:
    """Bins in the order of flagging, each class scaled to its effective number of rows.

    ``position`` is each bin's place on the `Axis` times ``sign``, so that it always falls along the
    bins. ``row_weight`` is the weight of one effective row of each class, which undoes the scaling.
    Padding has no rows.
    """

    position: Floats
    positives: Floats
    rows: Floats
    row_weight: Floats
    sign: int
    sizes: Indices

    @classmethod
    def of(cls, stack: Stack, axis: Axis, weight: Floats) -> Self:
        effective = np.maximum(stack.effective_rows, 1)
        totals = weight.sum(axis=-1, keepdims=True)
        row_weight = np.where(totals > 0, totals, effective) / effective
        negatives, positives = weight / row_weight
        sign = 1 if stack.descending else -1
        position = axis.position(stack.centres) * sign
        # A bin whose rows all cost nothing still needs a place on the curve.
        rows = np.maximum(negatives + positives, 1e-9) * stack.is_cut[:, 1:]
        return cls(position, positives, rows, row_weight, sign, stack.sizes)

    @property
    def weight_shift(self) -> Floats:
        """What to add to log-odds in effective rows to get log-odds in weight, for each tally."""
        return np.asarray(np.log(self.row_weight[1] / self.row_weight[0]))

    @cached_property
    def rank(self) -> Floats:
        """The log-odds of the share of rows that each bin outranks."""
        rows = self.rows
        above = rows.cumsum(axis=-1) - rows / 2
        below = rows[:, ::-1].cumsum(axis=-1)[:, ::-1] - rows / 2
        with np.errstate(divide="ignore"):
            rank = np.log(below / above)
        # Padding takes the rank of the last bin.
        return np.asarray(np.maximum(rank, at_places(rank, self.sizes[:, None] - 1)))


class Curves(NamedTuple):
    """For each tally: the knots in falling order, the log-odds at each, and the log evidence.

    ``point`` is the index of the knot that each bin was joined to. Knots are padded as bins are.
    """

    knots: Floats
    log_odds: Floats
    log_evidence: Floats
    point: Indices

    def at_bins(self, sample: CurveSample) -> Floats:
        """The log-odds at each bin, by linear interpolation between the knots."""
        if len(self.knots) == 1:
            falling, knots = -sample.position[0], -self.knots[0]
            return np.array([np.interp(falling, knots, curve) for curve in self.log_odds])
        bin_knot = at_places(self.knots, self.point)
        step = np.where(sample.position < bin_knot, 1, -1)
        neighbour = np.clip(self.point + step, 0, self.knots.shape[1] - 1)
        width = at_places(self.knots, neighbour) - bin_knot
        along = (sample.position - bin_knot) / np.where(width == 0, np.inf, width)
        near, far = (at_places(self.log_odds, point) for point in (self.point, neighbour))
        return np.asarray(near + along * (far - near))

    def calibration(
        self, place: int, sample: CurveSample, axis: Axis, pooled: Pooled | None
    ) -> Calibration:
        """One tally's curve. Beyond a key's own scores, it runs parallel to the ``pooled`` one."""
        n_points = self.point[place, -1] + 1
        knots = self.knots[place, :n_points]
        log_odds = self.log_odds[place, :n_points] + sample.weight_shift[place]
        knots, log_odds = (knots[::-1], log_odds[::-1]) if sample.sign > 0 else (-knots, log_odds)
        if pooled and not pooled.is_by_rank:
            common_knots, common = np.array([pooled.curve.knots, pooled.curve.log_odds])
            gaps = log_odds - np.interp(knots, common_knots, common)
            is_beyond = (common_knots < knots[0]) | (common_knots > knots[-1])
            every = np.sort(np.concatenate([knots, common_knots[is_beyond]]))
            log_odds = np.interp(every, common_knots, common) + np.interp(every, knots, gaps)
            knots = every
        return Calibration(axis, tuple(knots.tolist()), tuple(log_odds.tolist()))


def fit_calibration(tally: Tally, scale: ScoreScale, pooled: Pooled | None = None) -> Calibration:
    """The curve for a tally. With ``pooled``, it is one key's, shrunk towards that curve."""
    axis = pooled.curve.axis if pooled else Axis.suited_to(tally.centres, scale)
    stack = Stack.of([tally])
    sample = CurveSample.of(stack, axis, stack.weight)
    curves = fit_curves(sample, calibrated=axis.clip is not None, pooled=pooled)
    return curves.calibration(0, sample, axis, pooled)


def fit_curves(sample: CurveSample, *, calibrated: bool, pooled: Pooled | None = None) -> Curves:
    """Fit every model to each tally, and average the models by their posterior probabilities.

    ``calibrated`` adds the models that take the scores to be probabilities.
    """
    points = Points.of(sample, MIN_POOLED_WAVES if pooled else MIN_WAVES)
    models = Models.fitted(points, _starts(points, sample, calibrated, pooled))
    shape = (len(models.odds), len(sample.rows))
    log_odds = models.fits.log_odds.reshape(*shape, -1)
    evidence = models.fits.log_evidence.reshape(shape)
    return Curves(points.knots, *_averaged(log_odds, evidence, models.odds), points.of_bin)


def or_step(log_odds: Floats, log_evidence: Floats, positives: Floats, rows: Floats) -> Floats:
    """Average a smooth curve with a step function, by their evidence. Bins are the last axis.

    No smooth curve can follow a step, such as a hard limit makes. The step model has one change
    point, uniform over the cuts, and a rate of positives on each side with a uniform prior. Its
    evidence at a cut is the product over both sides of B(positives + 1, negatives + 1). Only cuts
    at which the estimated rate falls are counted. Returns the log-odds at each bin.
    """
    from scipy.special import betaln, softmax

    if rows.shape[-1] < 2:
        return log_odds
    before = np.cumsum([positives, rows - positives], axis=-1)
    after = np.maximum(before[..., -1:] - before[..., :-1], 0) + 1
    before = before[..., :-1] + 1
    high, low = (side[0] / side.sum(axis=0) for side in (before, after))
    at_cut = np.where(high > low, betaln(*before) + betaln(*after), -1e300) - np.log(high.shape[-1])
    chance = softmax(at_cut, axis=-1)
    # The evidence of all cuts is that of the likeliest over its share of them.
    of_step = at_cut.max(axis=-1) - np.log(chance.max(axis=-1))
    share = expit(of_step + np.log(STEP_ODDS) - log_evidence)[..., None]
    stepped = np.zeros(rows.shape)
    stepped[..., :-1] += np.cumsum((chance * high)[..., ::-1], axis=-1)[..., ::-1]
    stepped[..., 1:] += np.cumsum(chance * low, axis=-1)
    stepped = np.clip(stepped, 1e-12, 1 - 1e-12)
    positive = (1 - share) * expit(log_odds) + share * stepped
    negative = (1 - share) * expit(-log_odds) + share * (1 - stepped)
    return np.asarray(np.log(positive) - np.log(negative))


def fit_resampled_curves(sample: CurveSample, weights: Floats, *, calibrated: bool) -> Curves:
    """The curves of many resamples of one tally, each refitted from the fit to the tally itself.

    ``weights`` has shape (2, resamples, the tally's bins).
    """
    points = Points.of(sample, MIN_WAVES)
    models = Models.fitted(points, _starts(points, sample, calibrated, None))
    starts = np.flatnonzero(np.diff(points.of_bin[0], prepend=-1))
    negatives, positives = np.add.reduceat(weights / sample.row_weight, starts, axis=-1)
    rows = negatives + positives
    offsets = np.repeat(models.offsets[:, None], len(rows), axis=1)
    # The curve of two Gaussians is itself fitted to the rows, so each resample has its own.
    line = points.by_score
    binormal_change = _binormal(line, positives, rows) - _binormal(
        line, points.positives, points.rows
    )
    offsets[-len(BINORMAL_PRIORS) :] += binormal_change
    # A curve that the sample all but rules out would not count in a resample either.
    evidence = models.fits.log_evidence + np.log(models.odds)
    kept = evidence > evidence.max() - RULED_OUT
    fits = Fits(*(values[kept] for values in vars(models.fits).values()))
    log_odds, evidence = refit_logistic(models.designs[kept], offsets[kept], fits, positives, rows)
    evidence += np.log(models.odds[kept].sum() / models.odds.sum())
    return Curves(points.knots, *_averaged(log_odds, evidence, models.odds[kept]), points.of_bin)


def _averaged(log_odds: Floats, log_evidence: Floats, odds: Floats) -> tuple[Floats, Floats]:
    """The model average's log-odds and log evidence. The first axis is for the models."""
    posterior = (np.exp(log_evidence - log_evidence.max(axis=0)) * odds[:, None])[..., None]
    # Averaging P(positive) and P(negative) separately avoids the rounding of 1 - p in the tails.
    positive, negative = ((posterior * expit(sign * log_odds)).sum(axis=0) for sign in (1, -1))
    evidence = log_evidence.max(axis=0) + np.log(posterior.sum(axis=0)[..., 0] / odds.sum())
    return np.log(positive) - np.log(negative), evidence


@dataclass(frozen=True)
class Points:
    """Neighbouring bins that are close in every view, joined so that a fit's cost is bounded.

    ``knots`` and ``rank`` are the mean position and rank of each point's rows. ``by_score`` and
    ``by_rank`` are the views made from those, standardised with both classes weighted equally.
    ``of_bin`` is each bin's point.
    """

    knots: Floats
    rank: Floats
    by_score: Floats
    by_rank: Floats
    positives: Floats
    rows: Floats
    of_bin: Indices
    n_waves: int

    @classmethod
    def of(cls, sample: CurveSample, least_waves: int) -> Self:
        positives = sample.positives.sum(axis=-1)
        smaller_class = np.minimum(positives, sample.rows.sum(axis=-1) - positives).max()
        n_waves = int(np.clip(2.5 * max(smaller_class, 0) ** 0.25, least_waves, MAX_WAVES))
        drawn_in = _drawn_in(sample)
        is_start = _point_starts(sample, [drawn_in, sample.rank], POINTS_A_WAVE * n_waves)
        starts = is_start.ravel().nonzero()[0]
        places, is_real = padding(is_start.sum(axis=-1))
        rows = np.add.reduceat(sample.rows.ravel(), starts)
        positives = np.add.reduceat(sample.positives.ravel(), starts)
        share = sample.rows.ravel() / np.repeat(rows, np.diff(starts, append=is_start.size))
        knots, by_score, rank = (
            np.add.reduceat(view.ravel() * share, starts)[places]
            for view in (sample.position, drawn_in, sample.rank)
        )
        positives, rows = positives[places] * is_real, rows[places] * is_real
        shares = _balanced(positives, rows)
        by_score, by_rank = _standardised(by_score, shares), _standardised(rank, shares)
        of_bin = is_start.cumsum(axis=-1) - 1
        return cls(knots, rank, by_score, by_rank, positives, rows, of_bin, n_waves)

    @cached_property
    def base(self) -> Floats:
        """Each tally's log-odds of a positive."""
        positives, rows = (
            counts.sum(axis=-1, keepdims=True) for counts in (self.positives, self.rows)
        )
        return logit((positives + 1e-9) / (rows + 2e-9))

    def line(self, view: Floats, priors: tuple[Prior, ...], odds: float) -> "Start":
        """A rising line in a view that is standardised."""
        return Start(view, self.base + USUAL_SLOPE * view, priors, odds)

    def standardised(self, view: Floats) -> Floats:
        return _standardised(view, _balanced(self.positives, self.rows))


class Start(NamedTuple):
    """A starting curve, the view in which it may bend, and a model for each of its ``priors``.

    ``odds`` multiplies the prior odds of each of those models.
    """

    view: Floats
    log_odds: Floats
    priors: tuple[Prior, ...]
    odds: float = 1.0


def _starts(
    points: Points, sample: CurveSample, calibrated: bool, pooled: Pooled | None
) -> Iterator[Start]:
    by_score = points.by_score
    if pooled:
        typical = pooled.log_odds_at(points.knots, points.rank, sample.sign)
        yield Start(by_score, typical - sample.weight_shift, pooled.priors)
        yield points.line(by_score, LINE_PRIORS[:2], OWN_CURVE_ODDS)
        return
    if calibrated:
        yield Start(by_score, points.knots - sample.weight_shift, CALIBRATED_PRIORS)
        yield points.line(points.standardised(expit(points.knots)), BEND_PRIORS, BEND_ODDS)
    yield points.line(by_score, LINE_PRIORS, 1.0)
    yield points.line(points.by_rank, LINE_PRIORS, RANK_ODDS)
    yield points.line(points.standardised(expit(points.rank)), BEND_PRIORS, BEND_ODDS)
    binormal = _binormal(by_score, points.positives, points.rows)
    yield Start(by_score, points.base + binormal, BINORMAL_PRIORS)


class Models(NamedTuple):
    """Each prior of each start, fitted to each tally. The first axis is by model, then by tally.

    ``odds`` has the prior odds of each model.
    """

    designs: Floats
    offsets: Floats
    odds: Floats
    fits: Fits

    @classmethod
    def fitted(cls, points: Points, starts: Iterator[Start]) -> "Models":
        designs, offsets, odds = [], [], []
        for start in starts:
            basis = _basis(start.view, points.n_waves)
            for prior in start.priors:
                designs.append(basis * _spread(prior, points.n_waves))
                offsets.append(start.log_odds)
                odds.append(start.odds * prior.odds)
        design, offset = np.concatenate(designs), np.concatenate(offsets)
        positives, rows = (
            np.tile(counts, (len(odds), 1)) for counts in (points.positives, points.rows)
        )
        return cls(design, offset, np.array(odds), fit_logistic(design, offset, positives, rows))


def _binormal(line: Floats, positives: Floats, rows: Floats) -> Floats:
    """The log likelihood ratio of two Gaussians fitted to the classes: the binormal ROC model.

    With z standardised on the negatives, and m and v the positives' mean and variance of z, the
    ratio is (z^2 - (z - m)^2 / v - log v) / 2.
    """
    negatives = np.maximum(rows - positives, 1e-12)
    shares = negatives / _total(negatives)
    centred = line - _total(shares * line)
    z = centred / np.sqrt(_total(shares * centred**2) + 1e-4)
    count = _total(positives) + 1e-9
    mean = _total(positives * z) / count
    # One extra row with the negatives' spread keeps a lone positive from being a spike.
    variance = (_total(positives * (z - mean) ** 2) + 1) / count
    return np.asarray(np.clip((z**2 - (z - mean) ** 2 / variance - np.log(variance)) / 2, -30, 30))


def _basis(view: Floats, n_waves: int) -> Floats:
    """With shape (tallies, points, terms): a constant, the view itself, and cosines of it."""
    phase = (_zero_to_one(view) + WAVE_MARGIN) / (1 + 2 * WAVE_MARGIN)
    basis = np.cos(np.pi * phase[..., None] * np.arange(-1, n_waves + 1))
    basis[..., 0], basis[..., 1] = 1, view
    return np.asarray(basis)


@cache
def _spread(prior: Prior, n_waves: int) -> Floats:
    """The prior standard deviation of each term of `_basis`.

    Wave k has waves * (1 + (k / d)^2)^(-3/2) / sqrt(d), where d is ``damped_from``. The variances
    follow the spectral density of a Matern 5/2 process, so the sum approximates that process.
    """
    frequency = np.arange(1, n_waves + 1) / prior.damped_from
    damped = prior.waves * (1 + frequency**2) ** -1.5 / np.sqrt(prior.damped_from)
    return np.concatenate([[prior.level, prior.slope], damped])


def _total(values: Floats) -> Floats:
    return np.asarray(values.sum(axis=-1, keepdims=True))


def _balanced(positives: Floats, rows: Floats) -> Floats:
    """Each bin's share of the rows, were the classes equally large."""
    first, second = (
        part / np.maximum(_total(part), 1e-9) for part in (positives, rows - positives)
    )
    return np.asarray((first + second) / _total(first + second))


def _standardised(values: Floats, shares: Floats) -> Floats:
    centred = values - _total(shares * values)
    return np.asarray(centred / _or_one(np.sqrt(_total(shares * centred**2))))


def _or_one(values: Floats) -> Floats:
    return np.asarray(values + (values == 0))


def _zero_to_one(falling: Floats) -> Floats:
    first, last = falling[:, :1], falling[:, -1:]
    return np.asarray((falling - last) / _or_one(first - last))


def _drawn_in(sample: CurveSample) -> Floats:
    """The positions with outliers compressed: arcsinh((x - median) / (LINEAR_REACH * spread)).

    The spread is the distance between the 15% and 85% quantiles, with the classes weighted equally.
    """
    position = sample.position
    reached = _balanced(sample.positives, sample.rows).cumsum(axis=-1)
    ranks = np.column_stack([(reached < share).sum(axis=-1) for share in (0.15, 0.5, 0.85)])
    quantiles = at_places(position, np.minimum(ranks, position.shape[1] - 1))
    high, middle, low = quantiles.T[..., None]
    spread = np.where(high > low, high - low, _or_one(position[:, :1] - position[:, -1:]))
    with np.errstate(over="ignore"):
        spreads = np.clip((position - middle) / spread, -1e300, 1e300)
    return np.asarray(np.arcsinh(spreads / LINEAR_REACH))


def _point_starts(sample: CurveSample, views: list[Floats], n_steps: int) -> Bools:
    """Which bins begin a point. In a tally of few bins, each does."""
    steps = np.floor(n_steps * sum(_zero_to_one(view) for view in views))
    is_start = np.ones(sample.rows.shape, dtype=bool)
    is_start[:, 1:] = (np.diff(steps) != 0) | (sample.sizes[:, None] <= n_steps)
    return np.asarray(is_start & (sample.rows > 0))
