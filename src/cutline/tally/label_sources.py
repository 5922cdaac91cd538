"""Tallies and counts for many labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.inputs.entries import Entries
from cutline.inputs.multilabel_data import MultilabelData
from cutline.measures.counts import Counts
from cutline.tally.memory import Rows
from cutline.tally.tally import Tally


@dataclass(frozen=True)
class Marks:
    """Decisions on many labels or classes: where the flags are, which are right, and where the
    positives are. Places are (rows, labels)."""

    flagged: tuple[Indices, Indices]
    right: Bools
    positives: tuple[Indices, Indices]
    shape: tuple[int, int]

    @classmethod
    def of_labels(cls, data: MultilabelData, flags: Bools) -> "Marks":
        positives = data.positives.rows, data.positives.labels
        shape = data.scores.row_count, data.scores.label_count
        return cls(data.scores.places(flags), data.hits[flags], positives, shape)

    @classmethod
    def of_classes(cls, truth: Indices, predicted: Indices, classes: int) -> "Marks":
        rows = np.arange(len(truth))
        return cls((rows, predicted), predicted == truth, (rows, truth), (len(truth), classes))

    def by_label(self, weights: Floats | None, unit_of_row: Any = None, units: int = 1) -> Counts:
        """Counts with shape (units, labels)."""
        rows, labels = self.shape
        unit = np.zeros(rows, dtype=np.intp) if unit_of_row is None else unit_of_row

        def total(places: tuple[Indices, Indices], kind: Any = 0) -> Floats:
            """Shape (2 kinds, units, labels)."""
            row, label = places
            cell = label if units == 1 else unit[row] * labels + label
            own = None if weights is None else weights[row]
            sums = np.bincount(2 * cell + kind, own, 2 * units * labels).astype(np.float64)
            return np.moveaxis(sums.reshape(units, labels, 2), -1, 0)

        fp, tp = total(self.flagged, self.right)
        everything = np.bincount(unit, weights, units)[:, None]
        positives = total(self.positives)[0]
        return Counts(tp, fp, _rest(positives, tp), _rest(_rest(everything, positives), fp))

    def by_row(self) -> Counts:
        """Each row's counts over its labels."""
        rows, labels = self.shape
        tp = np.bincount(self.flagged[0][self.right], minlength=rows)
        fp = np.bincount(self.flagged[0], minlength=rows) - tp
        fn = np.bincount(self.positives[0], minlength=rows) - tp
        return Counts(tp, fp, fn, labels - tp - fp - fn)


def _rest(whole: Any, part: Any) -> Floats:
    """A difference of sums, in which rounding must not turn a 0/0 into a value."""
    return np.where(whole - part > 1e-13 * whole, whole - part, 0.0)


@dataclass(frozen=True)
class LabelRows:
    """For each label, the entries that a threshold decides and the sums of those it does not."""

    free: Entries
    hits: Bools
    data: MultilabelData
    fixed: Floats | None
    descending: bool

    @classmethod
    def of(
        cls, data: MultilabelData, always: Bools | None, never: Bools | None, *, descending: bool
    ) -> "LabelRows":
        scores = data.scores
        if scores.stored_rows is None and always is None and data.weights is None:
            return cls(scores, data.hits, data, None, descending)
        forced = np.zeros_like(data.hits) if always is None else always
        free = ~forced if never is None else ~forced & ~never
        if data.weights is not None:
            free &= data.weights[scores.rows] > 0
        channels = (
            [None]
            if data.weights is None
            else [1.0 * (data.weights > 0), data.weights, data.weights**2]
        )
        fixed = np.array([_fixed_sums(data, forced, free, weights) for weights in channels])
        if free.all():
            return cls(scores, data.hits, data, fixed, descending)
        return cls(scores.where(free), data.hits[free], data, fixed, descending)

    def __len__(self) -> int:
        return self.free.label_count

    @property
    def stored(self) -> Indices:
        """How many entries each label's threshold decides."""
        return np.diff(self.free.starts)

    @cached_property
    def positives(self) -> Floats:
        """Each label's positives, scored or not."""
        true, weights = self.data.positives, self.data.weights
        weights = None if weights is None else weights[true.rows]
        return np.bincount(true.labels, weights, len(self)).astype(np.float64)

    def source(self, label: int | None) -> Rows:
        """One label's entries, or those of all labels."""
        span = slice(None) if label is None else self.free.span(label)
        weights = None if self.data.weights is None else self.data.weights[self.free.rows[span]]
        return Rows(self.hits[span], self.free.values[span], self.data.scale, weights)

    def overview(self, label: int | None) -> Tally:
        return self._completed(self.source(label).overview(), label)

    def by_score(self, label: int) -> Tally:
        return self._completed(self.source(label).by_score(), label)

    def _completed(self, tally: Tally, label: int | None) -> Tally:
        if self.fixed is not None:
            fixed = self.fixed.sum(axis=-1) if label is None else self.fixed[..., label]
            tally = replace(tally, fixed=fixed)
        return tally.facing(descending=self.descending)


def _fixed_sums(data: MultilabelData, forced: Bools, free: Bools, weights: Any) -> Floats:
    """Shape (2 classes, always or never flagged, labels)."""
    always = Marks.of_labels(data, forced).by_label(weights)
    if weights is None:
        # Counted from running totals, since listing the places of millions of entries is costly.
        reachable = forced | free
        starts, hit = data.scores.starts, (reachable & data.hits).nonzero()[0]
        tp = np.diff(hit.searchsorted(starts))
        fp = np.diff(starts) - np.diff((~reachable).nonzero()[0].searchsorted(starts)) - tp
        rest = always.negatives[0] - fp, always.positives[0] - tp
    else:
        at_most = Marks.of_labels(data, forced | free).by_label(weights)
        rest = at_most.tn[0], at_most.fn[0]
    return np.array([[always.fp[0], rest[0]], [always.tp[0], rest[1]]])


def label_rows(data: Any, always: Bools | None, never: Bools | None, *, descending: bool) -> Any:
    """`LabelRows`, or its twin for a lazy engine."""
    if not data.is_lazy:
        return LabelRows.of(data, always, never, descending=descending)
    from cutline.tally.lazy_keys import LazyLabelRows

    return LazyLabelRows(data, descending)
