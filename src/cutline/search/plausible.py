"""How likely each cut of a score is to break its constraints, by a posterior over curves.

A test at one cut is valid only if that cut was fixed beforehand. Recall and the like move one way
with the threshold, so choosing among their cuts costs nothing. Precision, NPV, accuracy and F1 do
not: near their limit, some cut passes by luck in half of all samples. A posterior is not misled by
that choice, since a lucky stretch of rows bends a smooth curve little.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.measures import Counts, Goal
from cutline.measures.goal import Constraint
from cutline.probability.calibration import expit
from cutline.search.curves import MIN_POOLED_WAVES, CurveSample, Models, Points, Prior
from cutline.search.logistic import log_posterior
from cutline.search.pvalues import successes

# Curves are drawn for one sample, or shared out among its resamples, whose errors cancel.
N_DRAWS = 256
LEAST_DRAWS = 24
# In rows. A binomial test rounds against a cut by half a row to a row, which absorbs this much.
HARMLESS_GAIN = 0.8
# In standard errors. So much raises a risk of 18% to 19%.
HARMLESS_SHARE = 0.04
# As the lines of `curves`, with room for the steep slope of a strong model.
PRIORS = (Prior(5, 1, 0.3, 1, 1), Prior(5, 4, 0.3, 1, 1), Prior(5, 2, 4, 3, 1))


def is_chosen_among(constraint: Constraint) -> bool:
    """Whether its measure may rise and fall along the cuts."""
    rate = constraint.measure.proportion
    return rate is None or rate.whole in ("flagged", "unflagged") or constraint.measure.has_a_peak


def chance_of_breaking(counts: Counts, goal: Goal) -> Floats:
    """At each cut, from the strictest. A first axis of the counts is for resamples."""
    goal = goal.keeping(lambda each: each in goal.with_margin and is_chosen_among(each))
    shape = np.shape(counts.tp)
    if not goal.constraints or not shape or shape[-1] < 2:
        return np.zeros(shape)
    negative, positive = goal.row_weight
    rows = Counts(*counts.cells).map(np.atleast_2d).scaled(1 / positive, 1 / negative)
    points = Points.of(_as_sample(rows), MIN_POOLED_WAVES)
    n_terms = points.n_waves + 2
    n_draws = max(N_DRAWS // len(points.rows), LEAST_DRAWS)
    noise = _noise(n_draws, n_terms + 4 + points.rows.shape[1])
    for_curves, for_fixed, for_rows = np.split(noise, [n_terms, n_terms + 4], axis=1)
    chances, shares = _curves(points, for_curves)
    weights = _resampled(points.rows[:, None], for_rows)
    tp, fp = (_from_zero(weights * each) for each in (chances, 1 - chances))
    # Rows that every cut flags, or that none does, vary in number too.
    always, never = rows.at([0]), rows.at([-1])
    fixed = np.array([always.tp, always.fp, never.fn, never.tn])[..., None]
    first_tp, first_fp, last_fn, last_tn = _resampled(fixed, for_fixed.T[:, None, :, None])
    fn, tn = last_fn + tp[..., -1:] - tp, last_tn + fp[..., -1:] - fp
    drawn = Counts(first_tp + tp, first_fp + fp, fn, tn).scaled(positive, negative)
    typical = (chances * shares[..., None]).sum(axis=1)
    hits, alarms = _from_zero(points.positives), _from_zero(points.rows - points.positives)
    seen = always.plus(Counts(hits, alarms, -hits, -alarms)).map(lambda c: np.maximum(c, 0))
    holds = np.ones(drawn.tp.shape, dtype=bool)
    for constraint in goal.constraints:
        is_tested = _falls_steeply(constraint, typical, seen, goal)
        is_tested |= _gains_little(constraint, typical, drawn, goal)
        holds &= goal.only(constraint).feasible(drawn) | is_tested[:, None]
    at_points = 1 - (holds * shares[..., None]).sum(axis=1)
    flagged = rows.flagged - always.flagged
    ends = _from_zero(points.rows)
    return np.reshape(list(map(np.interp, flagged, ends, at_points)), shape)


def _falls_steeply(constraint: Constraint, chances: Floats, seen: Counts, goal: Goal) -> Bools:
    """At which cuts a floor on precision or NPV is left to its test, by tally.

    Beyond a cut, rows go the wanted way with a chance q that is under the bound b. Their surplus
    over the bound is a random walk, whose highest point averages q (1 - q) / (2 (b - q)) rows. That
    is all that choosing among those cuts can gain. Where it is under a row, a curve would add only
    its own bias: it is least exact where it is steep. For b it takes the strictest bound that the
    cut's rows pass, so that a looser floor never allows less.
    """
    from scipy.special import betaincinv

    rate = constraint.measure.exact_test
    if not (rate and rate.grows and constraint.asks_for_better):
        return np.zeros(np.shape(seen.tp), dtype=bool)
    negative, positive = goal.row_weight
    scaled = seen.scaled(positive, negative).at_prevalence(goal.prevalence)
    with np.errstate(invalid="ignore", divide="ignore"):
        of_positives = chances * (scaled.positives / seen.positives)[:, :1]
        of_negatives = (1 - chances) * (scaled.negatives / seen.negatives)[:, :1]
        wanted = (of_positives if rate.grows > 0 else of_negatives) / (of_positives + of_negatives)
        trials = getattr(seen, rate.whole)
        good = np.divide(*successes(constraint, scaled)) * trials
    bound = betaincinv(good, trials - good + 1, goal.margin_risk)
    # Each cut goes by the point that a looser cut would add.
    wanted = np.pad(wanted, ((0, 0), (0, 1) if rate.grows > 0 else (1, 0)), mode="edge")
    return np.asarray(wanted * (1 - wanted) < 2 * HARMLESS_GAIN * (bound - wanted))


def _gains_little(constraint: Constraint, chances: Floats, drawn: Counts, goal: Goal) -> Bools:
    """At which cuts that walk's highest point is small beside the standard error of the rate.

    As rows grow, this leaves every slope to the test, so no curve's bias stays in the threshold.
    """
    measure = constraint.measure
    if measure.proportion is None:
        return np.zeros((len(chances), chances.shape[1] + 1), dtype=bool)
    negative, positive = goal.row_weight
    gain, loss = replace(goal, measure=measure).slopes_of_each(drawn.map(lambda c: c.mean(axis=1)))
    gain, loss = gain * positive, loss * negative
    chances = np.pad(chances, ((0, 0), (0, 1)), mode="edge")
    variance = chances * (1 - chances) * (gain + loss) ** 2
    drift = np.abs(chances * gain - (1 - chances) * loss)
    error = measure(drawn.at_prevalence(goal.prevalence)).std(axis=1)
    return np.asarray(variance < 2 * drift * HARMLESS_SHARE * error)


def _as_sample(rows: Counts) -> CurveSample:
    """With ranks for scores, which is all that counts tell."""
    positives = np.maximum(np.diff(rows.tp), 0)
    sizes = positives + np.maximum(np.diff(rows.fp), 0) + 1e-9
    n_bins = np.full(len(sizes), sizes.shape[1])
    by_bin = CurveSample(sizes, positives, sizes, np.ones((2, len(sizes), 1)), 1, n_bins)
    return CurveSample(by_bin.rank, positives, sizes, by_bin.row_weight, 1, n_bins)


def _curves(points: Points, noise: Floats) -> tuple[Floats, Floats]:
    """By tally, draw and point, the chance of a positive; and each draw's share of the posterior.

    A draw takes a model by its evidence, and a curve by Laplace's approximation. That has too much
    room for errors among rows that show none, so draws are weighed by their true density.
    """
    n_tallies = len(points.rows)
    n_draws = len(noise)
    models = Models.fitted(points, iter([points.line(points.by_rank, PRIORS, 1.0)]))
    fits = models.fits
    evidence = fits.log_evidence.reshape(-1, n_tallies).T
    reached = np.exp(evidence - evidence.max(axis=1, keepdims=True)).cumsum(axis=1)
    steps = (np.arange(n_draws) + 0.5) / n_draws
    model = (steps[:, None] > (reached / reached[:, -1:])[:, None]).sum(axis=-1)
    fit = model * n_tallies + np.arange(n_tallies)[:, None]
    errors = noise @ np.linalg.inv(np.linalg.cholesky(fits.curvature))
    own = fit, np.arange(n_draws)
    coefficients = fits.coefficients[fit] + errors[own]
    log_odds = fits.log_odds[fit] + (errors @ models.designs.mT)[own]
    positives, rows = points.positives[:, None], points.rows[:, None]
    at_mode = log_posterior(fits.coefficients[fit], fits.log_odds[fit], positives, rows)
    density = log_posterior(coefficients, log_odds, positives, rows) - at_mode
    density += (noise**2).sum(axis=-1) / 2
    shares = np.exp(density - density.max(axis=1, keepdims=True))
    return expit(log_odds), shares / shares.sum(axis=1, keepdims=True)


def _resampled(rows: Floats, noise: Floats) -> Floats:
    """As in a Bayesian bootstrap. The cube of a normal is nearly a gamma (Wilson and Hilferty)."""
    ninth = 1 / (9 * np.maximum(rows, 1))
    return np.asarray(rows * np.maximum(1 - ninth + np.sqrt(ninth) * noise, 0) ** 3)


@cache
def _noise(n_draws: int, width: int) -> Floats:
    """In pairs of opposite sign, which halves the error. The same counts give the same draws."""
    half = np.random.default_rng(0).standard_normal((width, n_draws // 2 + 1)).T
    return np.stack([half, -half], axis=1).reshape(-1, width)[:n_draws]


def _from_zero(steps: Floats) -> Floats:
    return np.concatenate([np.zeros((*steps.shape[:-1], 1)), steps.cumsum(axis=-1)], axis=-1)
