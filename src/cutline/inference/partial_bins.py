"""Partly labelled rows in bins of scores, with what their labels say of each bin."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.data.partial import PartialData
from cutline.inference.imputation import Imputation, Lines
from cutline.probability.calibration import expit
from cutline.search.smooth import expect
from cutline.tally.sources import in_full_if_few, refine, resolve_at
from cutline.tally.tally import Tally

# A coarse bin is split while it holds more than this share of the labels, and more than
# `FEW_LABELS`. Finer bins show the labels' curve better, but splitting reads the scores again.
HEAVY_SHARE = 1 / 16
FEW_LABELS = 16


@dataclass(frozen=True)
class Binned:
    """All the rows in bins of scores, from the first to be flagged, with the labels among them."""

    data: PartialData
    tally: Tally

    @classmethod
    def of(cls, data: PartialData, *, descending: bool) -> Self:
        source, labelled = data.source, data.scores[data.labelled]

        def heavy(tally: Tally) -> Bools:
            labels = np.bincount(tally.bin_of(labelled), minlength=len(tally))
            return np.asarray(labels > max(HEAVY_SHARE * len(labelled), FEW_LABELS))

        tally = in_full_if_few(source, source.overview()).facing(descending=descending)
        return cls(data, refine(source, tally, heavy))

    def resolved_at(self, threshold: float) -> "Binned":
        tally = resolve_at(self.data.source, self.tally, threshold)
        return self if tally is self.tally else Binned(self.data, tally)

    @cached_property
    def rows(self) -> Floats:
        return np.asarray(self.tally.rows.sum(axis=0))

    def labels(self, weights: Floats | float = 1.0) -> Floats:
        """Shape (2, bins): the labelled negatives and positives."""
        data, n_bins = self.data, len(self.tally)
        bins, truth = self.tally.bin_of(data.scores[data.labelled]), data.truth[data.labelled]
        return np.array(
            [np.bincount(bins, in_class * weights, n_bins) for in_class in (~truth, truth)], float
        )

    @property
    def is_by_row(self) -> bool:
        """Whether rows of one score can differ, so that each must be a line of its own."""
        data = self.data
        return not (data.proxy is None and data.propensity is None and data.segments is None)

    @cached_property
    def by_bin(self) -> Lines:
        negatives, positives = self.labels()
        return Lines(np.arange(len(self.tally)), self.rows, positives, negatives)

    @cached_property
    def imputation(self) -> Imputation:
        data = self.data
        if not self.is_by_row:
            return Imputation.of(self.by_bin)
        labels = (
            (data.is_labelled & in_class).astype(float) for in_class in (data.truth, ~data.truth)
        )
        lines = Lines(self.tally.bin_of(data.scores), np.ones(len(data.scores)), *labels)
        key = None if data.segments is None else data.segments.codes
        return Imputation.of(replace(lines, key=key, proxy=data.proxy, propensity=data.propensity))

    def stretches(self, cuts: Indices) -> Indices:
        """For each line, how many of some cuts leave it unflagged."""
        return cuts.searchsorted(self.imputation.lines.bin, side="right")

    @cached_property
    def of_labels(self) -> Tally:
        """A tally of the labelled rows alone, for fitting P(positive | score).

        Selecting rows by their score does not change that curve. So a row's weight is the chance of
        a label given its score alone, over its actual chance of a label.
        """
        rows = self.labels()
        sums = rows[None]
        if self.is_by_row and (self.data.propensity is not None or self.data.segments is not None):
            labelled = self.data.labelled
            by_score = self.by_bin.chance_of_label[self.imputation.lines.bin[labelled]]
            weights = self.imputation.weight[labelled] * by_score
            sums = np.array([rows, self.labels(weights), self.labels(weights**2)])
        return replace(self.tally, sums=sums).part(np.flatnonzero(rows.any(axis=0)))

    @cached_property
    def expected(self) -> Tally:
        """A tally of all the rows, with the positives that a smooth curve of the labels expects."""
        curve = expect(self.of_labels, self.data.scale)
        log_odds = (curve.log_odds + curve.sample.weight_shift)[0]
        rank = self.by_bin.rank
        at_labels = rank[self.by_bin.labelled > 0]
        chance = expit(np.interp(-rank, -at_labels, log_odds))
        # Beyond the last label the curve is flat, so the imputation's model caps it there.
        imputation = self.imputation
        modelled = (
            np.bincount(imputation.lines.bin, imputation.chance * imputation.lines.rows) / self.rows
        )
        chance = np.where(rank < at_labels[-1], np.minimum(chance, modelled), chance)
        if imputation.uses_proxy:
            chance = (chance + modelled) / 2
        return replace(self.tally, sums=np.array([[1 - chance, chance]]) * self.rows)


def binned(data: PartialData, *, descending: bool) -> Binned:
    """Cached on the data, since both tuning and evaluation need the bins."""
    kept: dict[bool, Binned] = vars(data).setdefault("_binned", {})
    if descending not in kept:
        kept[descending] = Binned.of(data, descending=descending)
    return kept[descending]
