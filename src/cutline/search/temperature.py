"""Each class's probability from one temperature and a shrunk bias for each class.

This is bias-corrected temperature scaling (Alexandari, Kundaje and Shrikumar, 2020). The biases
have a normal prior. Fits with several standard deviations of it are averaged by their evidence.
"""

from typing import NamedTuple

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.search.logistic import ENOUGH_GAIN, MAX_STEPS

# In log-odds, about four times apart: from biases that are all but absent to all but unshrunk.
BIAS_DEVIATIONS = (0.1, 0.4, 1.5, 6.0)
# The prior standard deviation of the inverse temperature, on logits scaled to a deviation of 1. It
# is wide, and serves only to keep the fit finite where the classes separate perfectly.
SLOPE_DEVIATION = 10.0


class _Rows(NamedTuple):
    logits: Floats
    truth: Indices
    weights: Floats

    def at(self, terms: Floats, precision: Floats) -> tuple[Floats, float]:
        """The probabilities and the log posterior. The first term is the slope, then the biases."""
        from scipy.special import log_softmax

        logs = log_softmax(terms[0] * self.logits + terms[1:], axis=1)
        likelihood = self.weights @ logs[np.arange(len(logs)), self.truth]
        return np.exp(logs), float(likelihood - precision @ terms**2 / 2)

    def derivatives(self, chances: Floats) -> tuple[Floats, Floats]:
        """The gradient of the log likelihood, and its curvature."""
        weighted = chances * self.weights[:, None]
        centred = self.logits - (chances * self.logits).sum(axis=1, keepdims=True)
        seen = np.bincount(self.truth, self.weights, chances.shape[1])
        of_slope = self.weights @ centred[np.arange(len(centred)), self.truth]
        cross = (weighted * centred).sum(axis=0)
        of_biases = np.diag(weighted.sum(axis=0)) - weighted.T @ chances
        curvature = np.block([[(weighted * centred**2).sum(), cross], [cross[:, None], of_biases]])
        return np.r_[of_slope, seen - weighted.sum(axis=0)], curvature


def scaled_probabilities(logits: Floats, truth: Indices, weights: Floats | None) -> Floats:
    """Each row's calibrated probability of each class.

    ``logits`` are finite, with shape (rows, classes). ``truth`` has each row's true column.
    """
    from scipy.special import softmax

    weights = np.ones(len(truth)) if weights is None else weights / weights.max()
    logits = logits / (np.abs(logits).max() or 1)
    logits = logits - logits.max(axis=1, keepdims=True)
    # Weights count for their effective number of rows.
    rows = _Rows(logits / (logits.std() or 1), truth, weights * weights.sum() / (weights @ weights))
    n_classes = logits.shape[1]
    terms = np.zeros(n_classes + 1)
    probabilities, evidence = [], []
    for deviation in BIAS_DEVIATIONS:
        precision = np.r_[SLOPE_DEVIATION, np.full(n_classes, deviation)] ** -2
        terms, chances, log_evidence = _fit(rows, terms, precision)
        probabilities.append(chances)
        evidence.append(log_evidence)
    return np.asarray(np.tensordot(softmax(evidence), probabilities, axes=1))


def _fit(rows: _Rows, terms: Floats, precision: Floats) -> tuple[Floats, Floats, float]:
    """The posterior mode by Newton's method, its probabilities, and Laplace's log evidence."""
    chances, height = rows.at(terms, precision)
    for _ in range(MAX_STEPS):
        gradient, curvature = rows.derivatives(chances)
        gradient -= precision * terms
        curvature += np.diag(precision)
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < ENOUGH_GAIN:
            break
        while (trial := rows.at(terms + step, precision))[1] < height - ENOUGH_GAIN:
            step /= 2
        terms = terms + step
        chances, height = trial
    log_volume = (np.log(precision).sum() - np.linalg.slogdet(curvature)[1]) / 2
    return terms, chances, height + float(log_volume)
