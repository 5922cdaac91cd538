"""The chance that a row's top class is right, by that class and its score.

Each class's curve borrows from that of all, as a group's does (`search/pooling.py`). Scores are
signed here so that higher is surer.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.data.binary import BinaryData
from cutline.measures import Goal
from cutline.measures.catalogue import COVERAGE
from cutline.probability.calibration import expit, logit
from cutline.search.by_key import KeySearch
from cutline.search.curves import fit_calibration
from cutline.search.exact import place_threshold
from cutline.tally.tally import Tally

# The bins of a `ScoreGrid`. More give finer thresholds, and enlarge arrays that have every class.
N_BINS = 160
# A class's histogram of scores is smoothed with this many rows spread as all classes' scores are.
# That fills the empty bins of a rare class, and barely changes a common one.
PRIOR_ROWS = 4.0
# The least prior standard deviation of a class's intercept, in log-odds, since classes may differ
# by more than the rows show. It equals the least positive value of `pooling.SPREADS`.
LEAST_SPREAD = 0.2


@dataclass(frozen=True)
class ScoreGrid:
    """Bins of about equal numbers of rows, from the highest scores.

    ``thresholds`` has one more item than there are bins: item k answers the first k bins.
    ``shares`` has each class's weight in each bin, smoothed so that none is 0.
    """

    tally: Tally
    centres: Floats
    thresholds: Floats
    shares: Floats

    @classmethod
    def of(cls, rows: BinaryData, top: Indices, n_classes: int) -> Self:
        fine = rows.source.by_score().facing(descending=True)
        reached = np.r_[0, fine.rows.sum(axis=0).cumsum()]
        ranks = np.linspace(0, reached[-1], N_BINS, endpoint=False)
        starts = np.unique(reached.searchsorted(ranks).clip(0, len(fine) - 1))
        inner = [place_threshold(fine, int(cut), rows.scale) for cut in starts[1:]]
        tally = fine.merged(starts)
        cells = top * len(tally) + tally.bin_of(rows.scores)
        seen = np.bincount(cells, rows.weights, n_classes * len(tally)).reshape(n_classes, -1)
        sizes = seen.sum(axis=1, keepdims=True)
        mean_weight = sizes.sum() / len(top)
        shares = seen + PRIOR_ROWS * mean_weight * seen.sum(axis=0) / sizes.sum()
        shares *= (sizes + 1e-3 * mean_weight) / shares.sum(axis=1, keepdims=True)
        middles = fine.centres[(starts + np.r_[starts[1:], len(fine)] - 1) // 2]
        return cls(tally, middles, np.array([np.inf, *inner, -np.inf]), shares)


@dataclass(frozen=True)
class ClassCurves:
    """Each class's curve of the chance of some event, such as a right answer, given the score.

    The truth of ``rows`` is that event, and their segments are their ``top`` classes.
    """

    rows: BinaryData
    top: Indices
    grid: ScoreGrid
    # With false, classes share one curve whatever the evidence; with true, they never do.
    per_label: bool | None = None

    @cached_property
    def search(self) -> KeySearch:
        keys = np.unique(self.top).tolist()
        sources = self.rows.segment_sources(descending=True)
        return KeySearch(sources, self.rows.scale, Goal(COVERAGE, "smooth"), keys)

    @cached_property
    def has_both(self) -> bool:
        return bool(self.rows.truth.any() and not self.rows.truth.all())

    @cached_property
    def differ(self) -> bool:
        """Whether the evidence is that one score means more in some classes than in others."""
        if self.per_label is not None or not self.has_both:
            return bool(self.per_label) and self.has_both
        pooled = self.search.pooled_curve
        return bool(pooled.spread or pooled.is_by_rank)

    @cached_property
    def log_odds(self) -> Floats:
        """Shape (classes, bins)."""
        shape, centres = self.grid.shares.shape, self.grid.centres
        if not self.has_both:
            n_true = self.rows.truth.sum()
            return np.full(shape, np.log((n_true + 1e-3) / (len(self.top) - n_true + 1e-3)))
        if not self.differ or self.search.pooled_curve.is_by_rank:
            whole = self.rows.source.by_score().facing(descending=True)
            common = fit_calibration(whole, self.rows.scale)
        else:
            common = self.search.pooled_curve.curve
        log_odds = np.tile(common.log_odds_of(centres), (shape[0], 1))
        for key, curve in self.search.calibrations().items() if self.differ else ():
            log_odds[key] = curve.log_odds_of(centres)
        return log_odds

    def at_rows(self, top: Indices, scores: Floats) -> Floats:
        """The log-odds for rows with these top classes and scores, interpolated between bins."""
        n_bins = len(self.grid.centres)
        places = np.interp(-scores, -self.grid.centres, np.arange(n_bins))
        before = np.minimum(places.astype(np.intp), max(n_bins - 2, 0))
        first, second = (
            self.log_odds[top, np.minimum(k, n_bins - 1)] for k in (before, before + 1)
        )
        return np.asarray(first + (places - before) * (second - first))

    def variance(self, row_weight: float) -> Floats:
        """The posterior variance of each class's intercept, by Laplace's approximation.

        It is 1 / (I + 1 / spread^2) plus the variance of the common curve's intercept. I is the
        class's Fisher information, the sum of p (1 - p), with a weight of ``row_weight`` counting
        as one row.
        """
        chance = expit(self.at_rows(self.top, self.rows.scores))
        weights = 1.0 if self.rows.weights is None else self.rows.weights
        n_classes = len(self.log_odds)
        information = np.bincount(self.top, weights * chance * (1 - chance), n_classes) / row_weight
        spread = max(self.search.pooled_curve.spread if self.has_both else 0, LEAST_SPREAD)
        of_common_curve = 1 / (information.sum() + 0.25)
        return np.asarray(1 / (information + spread**-2) + of_common_curve)

    def held_out(self, row_weight: float) -> Floats:
        """Each row's log-odds, as if its class's intercept were fitted without its cluster.

        One Newton step approximates the refit: it subtracts the intercept's variance times the
        residual of the row, or the summed residuals of its cluster's rows in that class.
        """
        log_odds = self.at_rows(self.top, self.rows.scores)
        weights = 1.0 if self.rows.weights is None else self.rows.weights
        residual = weights * (self.rows.truth - expit(log_odds))
        if self.rows.clusters is not None:
            pairs = self.rows.clusters.codes * len(self.log_odds) + self.top
            together = np.unique(pairs, return_inverse=True)[1]
            residual = np.bincount(together, residual)[together].astype(float)
            row_weight = float(np.mean(weights))
        return np.asarray(log_odds - self.variance(row_weight)[self.top] * residual / row_weight)

    def thresholds_at(self, level: float) -> Floats:
        """For each class, the score from which its log-odds are at least ``level``."""
        rising = np.maximum.accumulate(self.log_odds[:, ::-1], axis=1)
        scores = self.grid.centres[::-1]
        crossings = (
            np.interp(level, curve, scores, left=-np.inf, right=np.inf) for curve in rising
        )
        digits = 4 - int(np.floor(np.log10(np.ptp(scores) or 1)))
        # Where scores crowd, as they do near 1, a short threshold would move many rows.
        finest = int(-np.floor(np.log10(np.diff(scores).min(initial=1)))) + 1
        return np.array([round(float(score), max(digits, finest)) for score in crossings])

    def likely_precise(self, bound: float, risk: float, row_weight: float) -> Bools:
        """Shape (classes, cuts of the grid): where a class's precision likely reaches ``bound``.

        Precision is estimated by the mean of the curve over the rows that the class answers. Its
        variance, by the delta method, comes from the class's intercept and from the sampling of its
        scores. The one-sided lower limit at level ``risk`` is taken on the log-odds scale.
        """
        from scipy.special import ndtri

        chance, shares = expit(self.log_odds), self.grid.shares
        answered = shares.cumsum(axis=1)
        precision = (shares * chance).cumsum(axis=1) / answered
        squares = (shares * chance**2).cumsum(axis=1) / answered
        of_level = (precision - squares) ** 2 * self.variance(row_weight)[:, None]
        of_scores = (squares - precision**2).clip(0) / (answered / row_weight + 1)
        precision = precision.clip(1e-9, 1 - 1e-9)
        error = np.sqrt(of_level + of_scores) / (precision * (1 - precision))
        is_likely = expit(logit(precision) + ndtri(risk) * error) >= bound
        return np.pad(is_likely, [(0, 0), (1, 0)])
