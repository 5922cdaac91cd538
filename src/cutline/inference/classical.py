"""The intervals and the test that journals cite: Wilson's, the log method's and DeLong's."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.data.binary import BinaryData
from cutline.inference.estimate import Estimate, Sampling
from cutline.measures import CATALOGUE, Counts, Measure
from cutline.tally.tally import Tally

METHODS = (
    "Intervals are Wilson's for proportions, DeLong's for ROC AUC, and by the log method for "
    "likelihood ratios. Any others are Cutline's own."
)


def textbook_ends(
    measure: Measure, counts: Counts, sampling: Sampling
) -> tuple[float, float] | None:
    """None if the textbook has no interval for this measure, or none for these counts."""
    if share := measure.exact_test:
        return _wilson(getattr(counts, share.part), getattr(counts, share.whole), sampling)
    if measure == CATALOGUE["accuracy"]:
        return _wilson(counts.tp + counts.tn, counts.total, sampling)
    cells = {
        CATALOGUE["lr_plus"]: (counts.tp, counts.fp),
        CATALOGUE["lr_minus"]: (counts.fn, counts.tn),
    }
    for ratio, (above, below) in cells.items():
        if measure == ratio and above and below:
            variance = 1 / above - 1 / counts.positives + 1 / below - 1 / counts.negatives
            factor = math.exp(sampling.deviations * math.sqrt(max(variance, 0)))
            return float(measure(counts)) / factor, float(measure(counts)) * factor
    return None


def _wilson(part: float, whole: float, sampling: Sampling) -> tuple[float, float] | None:
    if not whole:
        return None
    z = sampling.deviations
    centre = (part + z**2 / 2) / (whole + z**2)
    reach = z * math.sqrt(part * (whole - part) / whole + z**2 / 4) / (whole + z**2)
    return max(centre - reach, 0.0), min(centre + reach, 1.0)


def _placements(tally: Tally) -> Floats:
    """For a row of each class in each bin, the share of the other class that it is ranked rightly
    against. A tie counts half."""
    negatives, positives = tally.weight / tally.weight.sum(axis=1, keepdims=True)
    return np.array(
        [np.cumsum(positives) - positives / 2, 1 - np.cumsum(negatives) + negatives / 2]
    )


def delong(tally: Tally, auc: float, sampling: Sampling) -> Estimate:
    rows = tally.weight.sum(axis=1)
    if rows.min() < 2:
        return Estimate(auc, math.nan, math.nan)
    squares = (tally.weight * (_placements(tally) - auc) ** 2).sum(axis=1)
    reach = sampling.deviations * math.sqrt((squares / (rows - 1) / rows).sum())
    return Estimate(auc, max(auc - reach, 0.0), min(auc + reach, 1.0))


@dataclass(frozen=True)
class Ranked:
    """An AUC, and by how much each row moves it. Rows in one cluster move it together."""

    value: float
    influence: Floats
    truth: Indices
    clusters: Indices | None

    @classmethod
    def of(cls, data: BinaryData, tally: Tally) -> Self:
        truth = data.truth.astype(np.intp)
        weights = np.ones(len(truth)) if data.weights is None else data.weights
        shares = weights / np.bincount(truth, weights)[truth]
        placed = _placements(tally)[truth, tally.bin_of(data.scores)]
        auc = float(shares @ placed) / 2
        clusters = None if data.clusters is None else data.clusters.codes
        return cls(auc, shares * (placed - auc), truth, clusters)

    def error_of_gap(self, other: Self) -> tuple[float, float]:
        """The standard error of the difference, and its degrees of freedom."""
        gaps = self.influence - other.influence
        if self.clusters is None:
            rows = np.bincount(self.truth)
            variance = np.bincount(self.truth, gaps**2) @ (rows / np.maximum(rows - 1, 1))
            return math.sqrt(variance), math.inf
        # Obuchowski (1997) extends DeLong's test to clusters in this way.
        sums = np.bincount(self.clusters, gaps)
        count = float(min(len(np.unique(self.clusters[self.truth == side])) for side in (0, 1)))
        freedom = max(count - 1, 1)
        return math.sqrt(sums @ sums * count / freedom), freedom
