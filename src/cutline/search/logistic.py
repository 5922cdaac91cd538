"""Many small Bayesian logistic regressions at once, by Newton's method on stacked arrays."""

from dataclasses import dataclass

import numpy as np

from cutline.arrays import Floats
from cutline.probability.calibration import expit

# A safeguard: Newton's method normally stops sooner, on ENOUGH_GAIN.
MAX_STEPS = 60
# A fit has converged once a step changes its log posterior by less. That is 1% of a model's weight.
ENOUGH_GAIN = 1e-2
# A resample's fit starts near its mode, so takes a fixed few steps with no test of convergence.
REFITTING_STEPS = 6
# From this many models, the loop stops once half have converged, and the rest go on by themselves.
# With fewer, the copying would cost more than it saves.
MANY_MODELS = 64


@dataclass(frozen=True)
class Fits:
    """For each model: its coefficients, log-odds at each point, log evidence and Hessian."""

    coefficients: Floats
    log_odds: Floats
    log_evidence: Floats
    curvature: Floats


def softplus(log_odds: Floats) -> Floats:
    """log(1 + exp(x)), several times as fast as np.logaddexp."""
    return np.asarray(np.maximum(log_odds, 0) + np.log(1 + np.exp(-np.abs(log_odds))))


def log_posterior(terms: Floats, log_odds: Floats, positives: Floats, rows: Floats) -> Floats:
    """The binomial log likelihood plus a standard normal log prior on ``terms``, less constants."""
    likelihood = (positives * log_odds - rows * softplus(log_odds)).sum(axis=-1)
    return np.asarray(likelihood - (terms**2).sum(axis=-1) / 2)


def fit_logistic(
    design: Floats, offset: Floats, positives: Floats, rows: Floats, start: Floats | None = None
) -> Fits:
    """Posterior modes under standard normal priors, and the evidence by Laplace's method.

    ``design`` has shape (models, points, terms); the rest broadcast to (models, points).
    """
    transposed = design.transpose(0, 2, 1)
    identity = np.eye(design.shape[2])
    coefficients = np.zeros((len(design), design.shape[2])) if start is None else start
    stride = np.ones((len(design), 1))
    log_odds = offset + (design @ coefficients[..., None])[..., 0]
    height = log_posterior(coefficients, log_odds, positives, rows)
    for _ in range(MAX_STEPS):
        p = expit(log_odds)
        curvature = transposed @ (design * (rows * p * (1 - p))[..., None]) + identity
        slope = transposed @ (positives - rows * p)[..., None] - coefficients[..., None]
        trial = coefficients + stride * np.linalg.solve(curvature, slope)[..., 0]
        trial_log_odds = offset + (design @ trial[..., None])[..., 0]
        trial_height = log_posterior(trial, trial_log_odds, positives, rows)
        is_moving = np.abs(trial_height - height) >= ENOUGH_GAIN
        # Newton's step overshoots where the classes separate. A step that lowers the posterior is
        # rejected, and that model's next step is shorter.
        rose = (trial_height >= height)[:, None]
        coefficients = np.where(rose, trial, coefficients)
        log_odds = np.where(rose, trial_log_odds, log_odds)
        height = np.maximum(trial_height, height)
        stride = np.where(rose, np.minimum(stride * 4, 1), stride / 4)
        if is_moving.mean() <= (len(design) >= MANY_MODELS) / 2:
            break
    fits = Fits(coefficients, log_odds, height - np.linalg.slogdet(curvature)[1] / 2, curvature)
    if is_moving.any() and not is_moving.all():
        broadcast = (
            np.broadcast_to(values, log_odds.shape) for values in (offset, positives, rows)
        )
        offset, positives, rows = (values[is_moving] for values in broadcast)
        rest = fit_logistic(design[is_moving], offset, positives, rows, coefficients[is_moving])
        for whole, part in zip(vars(fits).values(), vars(rest).values(), strict=True):
            whole[is_moving] = part
    return fits


def refit_logistic(
    design: Floats, offset: Floats, fits: Fits, positives: Floats, rows: Floats
) -> tuple[Floats, Floats]:
    """Refit models to many resamples, starting from their ``fits`` to the sample itself.

    Returns the log-odds and the log evidence. A resample's mode is near the sample's, so the
    sample's inverse Hessian serves for every step. The counts have shape (resamples, points), and
    ``offset`` (models, resamples, points).
    """
    transposed = design.transpose(0, 2, 1)
    inverse = np.linalg.inv(fits.curvature)
    coefficients = np.repeat(fits.coefficients[:, None], len(rows), axis=1)
    stride = np.ones((*coefficients.shape[:2], 1))
    log_odds = offset + coefficients @ transposed
    height = log_posterior(coefficients, log_odds, positives, rows)
    for _ in range(REFITTING_STEPS):
        slope = (positives - rows * expit(log_odds)) @ design - coefficients
        trial = coefficients + stride * (slope @ inverse)
        trial_log_odds = offset + trial @ transposed
        trial_height = log_posterior(trial, trial_log_odds, positives, rows)
        rose = (trial_height >= height)[..., None]
        coefficients = np.where(rose, trial, coefficients)
        log_odds = np.where(rose, trial_log_odds, log_odds)
        height = np.maximum(trial_height, height)
        stride = np.where(rose, stride, stride / 3)
    return log_odds, height - np.linalg.slogdet(fits.curvature)[1][:, None] / 2
