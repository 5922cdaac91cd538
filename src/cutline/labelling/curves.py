"""Plausible curves of P(positive | rank), given a few labels.

Rows were chosen by their scores and by earlier labels alone, so the likelihood needs no weights.
Real curves fall gently, or drop within a few ranks, or stop short of 0 and 1. So a curve is a line
in the log-odds of rank, plus a step of some sharpness at some centre, plus waves; and the shapes
are averaged by their evidence.
"""

from itertools import product

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.labelling.pool import Pool, up_to
from cutline.probability.calibration import expit
from cutline.probability.laplace import fit_logistic

CURVES = 400
PROPOSALS = 1200
STEP_WIDTHS = (0.03, 0.12, 0.5, 2.0)
CENTRES = 5
WAVES = 8
WAVE_SIZES = (0.3, 1.5)
# The prior mean and deviation of the level, the step, and the slopes above and below the centre.
MEANS = np.array([0, 1.0, 0.5, 1.0])
DEVIATIONS = np.array([1.5, 1.0, 0.7, 0.6])


def plausible_curves(pool: Pool, rng: np.random.Generator) -> Floats:
    """Draws of each bin's chance of a positive, with shape (`CURVES`, bins)."""
    shapes = product(_centres(pool), STEP_WIDTHS, WAVE_SIZES)
    designs, offsets = map(
        np.array, zip(*(_shape(pool.position, *each) for each in shapes), strict=True)
    )
    seen = pool.labelled > 0
    fits = fit_logistic(
        designs[:, seen], offsets[:, seen], pool.positives[seen], pool.labelled[seen]
    )
    evidence = np.exp(fits.log_evidence - fits.log_evidence.max())
    proposed = rng.multinomial(PROPOSALS, evidence / evidence.sum())

    curves = []
    log_weights = []
    for shape in np.flatnonzero(proposed):
        noise = rng.normal(size=(designs.shape[2], proposed[shape]))
        root = np.linalg.cholesky(fits.curvature[shape])
        terms = fits.coefficients[shape] + np.linalg.solve(root.T, noise).T
        curves.append(offsets[shape] + terms @ designs[shape].T)
        log_weights.append(
            ((noise**2).sum(axis=0) - (terms**2).sum(axis=1)) / 2
            - np.log(np.diag(root)).sum()
            - fits.log_evidence[shape]
        )
    log_odds = np.concatenate(curves)
    return expit(log_odds[_resampled(log_odds, np.concatenate(log_weights), pool, rng)])


def _resampled(
    log_odds: Floats, log_weights: Floats, pool: Pool, rng: np.random.Generator
) -> Indices:
    """Laplace's normal draws stray where all labels agree, so the likelihood sifts them."""
    seen = pool.labelled > 0
    fit = log_odds[:, seen] @ pool.positives[seen]
    fit -= np.logaddexp(0, log_odds[:, seen]) @ pool.labelled[seen]
    weights = np.exp(log_weights + fit - (log_weights + fit).max())
    # Truncated, so that no single draw takes over (Ionides, 2008).
    weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))
    evenly = (np.arange(CURVES) + rng.random()) / CURVES
    return np.asarray(np.cumsum(weights).searchsorted(evenly * weights.sum()))


def _shape(
    position: Floats, centre: float, width: float, wave_size: float
) -> tuple[Floats, Floats]:
    """A design matrix for terms that are standard normal beforehand, and its mean log-odds."""
    above = centre - position
    step = np.arcsinh(above / width)
    trend = np.column_stack([np.ones(len(step)), step, np.maximum(above, 0), np.minimum(above, 0)])
    phase = (step - step[-1] + 0.25) / (step[0] - step[-1] + 0.5)
    frequency = np.arange(1, WAVES + 1)
    waves = np.cos(np.pi * phase[:, None] * frequency) * wave_size / (1 + (frequency / 3) ** 2)
    return np.c_[trend * DEVIATIONS, waves], trend @ MEANS


def _centres(pool: Pool) -> Floats:
    """Places at which the labels could well be parted into mostly positive and mostly negative."""
    right = up_to(pool.positives - pool.negatives)[1:]
    fit = np.exp((right - right.max()) / np.sqrt(max(pool.labelled.sum(), 1) / 20))
    shares = (np.arange(CENTRES) + 0.5) / CENTRES
    return np.unique(pool.position[np.cumsum(fit).searchsorted(shares * fit.sum())])
