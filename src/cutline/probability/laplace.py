"""Many small Bayesian logistic regressions at once."""

from dataclasses import dataclass

import numpy as np

from cutline.arrays import Floats
from cutline.probability.calibration import expit

MOST_STEPS = 60
ENOUGH_GAIN = 1e-2
REFITTING_STEPS = 6


@dataclass(frozen=True)
class Fits:
    """For each model: its coefficients, log-odds at each point, log evidence and Hessian."""

    coefficients: Floats
    log_odds: Floats
    log_evidence: Floats
    curvature: Floats


def fit_logistic(design: Floats, offset: Floats, positives: Floats, rows: Floats) -> Fits:
    """Posterior modes under standard normal priors, and the evidence by Laplace's method.

    ``design`` has shape (models, points, terms); the rest broadcast to (models, points).
    """

    def log_posterior(coefficients: Floats) -> tuple[Floats, Floats]:
        log_odds = offset + (design @ coefficients[..., None])[..., 0]
        likelihood = (positives * log_odds - rows * np.logaddexp(0, log_odds)).sum(axis=1)
        return log_odds, likelihood - (coefficients**2).sum(axis=1) / 2

    transposed = design.transpose(0, 2, 1)
    identity = np.eye(design.shape[2])
    coefficients = np.zeros((len(design), design.shape[2]))
    stride = np.ones((len(design), 1))
    log_odds, height = log_posterior(coefficients)
    for _ in range(MOST_STEPS):
        p = expit(log_odds)
        curvature = transposed @ (design * (rows * p * (1 - p))[..., None]) + identity
        slope = transposed @ (positives - rows * p)[..., None] - coefficients[..., None]
        trial = coefficients + stride * np.linalg.solve(curvature, slope)[..., 0]
        trial_log_odds, trial_height = log_posterior(trial)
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

    def log_posterior(coefficients: Floats) -> tuple[Floats, Floats]:
        log_odds = offset + coefficients @ transposed
        likelihood = (positives * log_odds - rows * np.logaddexp(0, log_odds)).sum(axis=-1)
        return log_odds, likelihood - (coefficients**2).sum(axis=-1) / 2

    coefficients = np.repeat(fits.coefficients[:, None], len(rows), axis=1)
    stride = np.ones((*coefficients.shape[:2], 1))
    log_odds, height = log_posterior(coefficients)
    for _ in range(REFITTING_STEPS):
        slope = (positives - rows * expit(log_odds)) @ design - coefficients
        trial = coefficients + stride * (slope @ inverse)
        trial_log_odds, trial_height = log_posterior(trial)
        rose = (trial_height >= height)[..., None]
        coefficients = np.where(rose, trial, coefficients)
        log_odds = np.where(rose, trial_log_odds, log_odds)
        height = np.maximum(trial_height, height)
        stride = np.where(rose, stride, stride / 3)
    return log_odds, height - np.linalg.slogdet(fits.curvature)[1][:, None] / 2
