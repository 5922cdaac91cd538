"""The posterior probability that each cut of a score breaks its constraints.

A test at one cut is valid only if that cut was fixed beforehand. Recall and the like are monotone
in the threshold, so choosing among their cuts adds no risk. Precision, NPV, accuracy and F1 are
not: with a bound near the best attainable value, some cut passes by luck in half of all samples. A
posterior over curves of P(positive | score) is not misled by that selection, since a lucky stretch
of rows bends a smooth curve little.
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

# The curves drawn for one sample, which trades Monte Carlo error against time. Resamples divide
# this number among them, down to LEAST_DRAWS each, since their results are averaged.
N_DRAWS = 256
LEAST_DRAWS = 24
# The gain from selecting a cut that is ignored, in rows. A binomial test is discrete, and so
# conservative by half a row to a row, which absorbs this much.
HARMLESS_GAIN = 0.8
# The same in standard errors. A bias of this size raises a risk of 18% to 19%.
HARMLESS_SHARE = 0.04
# Like `curves.LINE_PRIORS`, with wider priors on the slope, for a strong model's steep curve.
PRIORS = (Prior(5, 1, 0.3, 1, 1), Prior(5, 4, 0.3, 1, 1), Prior(5, 2, 4, 3, 1))


def is_chosen_among(constraint: Constraint) -> bool:
    """Whether the constraint's measure may both rise and fall along the cuts, as precision does."""
    rate = constraint.measure.proportion
    return rate is None or rate.whole in ("flagged", "unflagged") or constraint.measure.has_a_peak


def chance_of_breaking(counts: Counts, goal: Goal) -> Floats:
    """At each cut, from the strictest: the posterior probability that some constraint is broken.

    Only constraints that take a margin and are not monotone count. Each posterior draw is a
    population: a curve gives the chance of a positive at each rank, and a Bayesian bootstrap gives
    the number of rows there. Where selection can gain little, a constraint counts as holding, and
    is left to its binomial test. The counts may have a first axis for resamples.
    """
    goal = goal.keeping(
        lambda constraint: constraint in goal.with_margin and is_chosen_among(constraint)
    )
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
    tp, fp = (_from_zero(weights * class_chances) for class_chances in (chances, 1 - chances))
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
    """By tally and cut: whether precision or NPV falls so fast that its binomial test suffices.

    Beyond a cut, each row is a success with a chance q that is under the bound b. The running sum
    of (success - b) is a random walk with negative drift, whose maximum has a mean of about

        q (1 - q) / (2 (b - q))

    rows (Kingman's bound). Selecting among those cuts can gain no more. Where that is under
    `HARMLESS_GAIN`, a curve would add only its own bias, which is greatest where the curve is
    steep. For b, the cut's Clopper-Pearson lower limit stands in for the requested floor, so that a
    looser floor never allows fewer cuts.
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
    # A cut's q is that of the next point that the rate would take in.
    wanted = np.pad(wanted, ((0, 0), (0, 1) if rate.grows > 0 else (1, 0)), mode="edge")
    return np.asarray(wanted * (1 - wanted) < 2 * HARMLESS_GAIN * (bound - wanted))


def _gains_little(constraint: Constraint, chances: Floats, drawn: Counts, goal: Goal) -> Bools:
    """By tally and cut: whether selection gains under `HARMLESS_SHARE` of a standard error.

    The gain is the mean maximum of a random walk, variance / (2 |drift|), as in `_falls_steeply`
    but in the measure's units. It falls as 1 / n and the standard error as 1 / sqrt(n). So with
    enough rows, every cut with a drift is left to its test, and no curve's bias stays in the
    threshold.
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
    """The bins between the cuts, as a sample to fit curves to. ``rows`` has shape (tallies, cuts).

    Counts do not record the scores, so a bin's position is the log-odds of the share of rows that
    it outranks, which falls along the bins.
    """
    positives = np.maximum(np.diff(rows.tp), 0)
    sizes = positives + np.maximum(np.diff(rows.fp), 0) + 1e-9
    n_bins = np.full(len(sizes), sizes.shape[1])
    # Built only for its ranks, which do not depend on the first argument, the positions.
    by_bin = CurveSample(sizes, positives, sizes, np.ones((2, len(sizes), 1)), 1, n_bins)
    return CurveSample(by_bin.rank, positives, sizes, by_bin.row_weight, 1, n_bins)


def _curves(points: Points, noise: Floats) -> tuple[Floats, Floats]:
    """Posterior draws of P(positive), with shape (tallies, draws, points), and their weights.

    Draws are allotted to the models in proportion to their evidence, and take their coefficients
    from Laplace's approximation. That normal approximation allows too many errors in ranges where
    the rows show none, so importance weights correct it to the true posterior.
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
    by_draw = fit, np.arange(n_draws)
    coefficients = fits.coefficients[fit] + errors[by_draw]
    log_odds = fits.log_odds[fit] + (errors @ models.designs.mT)[by_draw]
    positives, rows = points.positives[:, None], points.rows[:, None]
    at_mode = log_posterior(fits.coefficients[fit], fits.log_odds[fit], positives, rows)
    density = log_posterior(coefficients, log_odds, positives, rows) - at_mode
    density += (noise**2).sum(axis=-1) / 2
    shares = np.exp(density - density.max(axis=1, keepdims=True))
    return expit(log_odds), shares / shares.sum(axis=1, keepdims=True)


def _resampled(rows: Floats, noise: Floats) -> Floats:
    """Bayesian bootstrap weights for cells of so many rows, from standard normal ``noise``.

    A cell's weight is Gamma(rows), approximated by the cube of a normal (Wilson and Hilferty,
    1931).
    """
    ninth = 1 / (9 * np.maximum(rows, 1))
    return np.asarray(rows * np.maximum(1 - ninth + np.sqrt(ninth) * noise, 0) ** 3)


@cache
def _noise(n_draws: int, width: int) -> Floats:
    """Standard normal draws in antithetic pairs, seeded so that equal counts give equal results."""
    half = np.random.default_rng(0).standard_normal((width, n_draws // 2 + 1)).T
    return np.stack([half, -half], axis=1).reshape(-1, width)[:n_draws]


def _from_zero(steps: Floats) -> Floats:
    return np.concatenate([np.zeros((*steps.shape[:-1], 1)), steps.cumsum(axis=-1)], axis=-1)
