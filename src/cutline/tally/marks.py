"""Decisions on many labels or classes, and the counts that they come to."""

from dataclasses import dataclass

import numpy as np

from cutline.arrays import Array, Bools, Floats, Indices
from cutline.inputs.multilabel_data import MultilabelData
from cutline.measures import Counts


@dataclass(frozen=True)
class Marks:
    """Where the flags are, which are right, and where the positives are, as (rows, labels).

    The ``unknown`` cells count for nothing.
    """

    flagged: tuple[Indices, Indices]
    right: Bools
    positives: tuple[Indices, Indices]
    shape: tuple[int, int]
    unknown: tuple[Indices, Indices] | None = None

    @classmethod
    def from_flags(cls, data: MultilabelData, flags: Bools) -> "Marks":
        positives = data.positives.rows, data.positives.labels
        shape = data.scores.row_count, data.scores.label_count
        unknown = None if data.unknown is None else (data.unknown.rows, data.unknown.labels)
        flags = flags if data.is_known is None else flags & data.is_known
        return cls(data.scores.places(flags), data.hits[flags], positives, shape, unknown)

    @classmethod
    def from_classes(cls, truth: Indices, predicted: Indices, classes: int) -> "Marks":
        rows = np.arange(len(truth))
        return cls((rows, predicted), predicted == truth, (rows, truth), (len(truth), classes))

    def by_label(self, weights: Floats | None) -> Counts:
        """Each label's counts over the rows."""
        return self.by_unit(weights, np.zeros(self.shape[0], np.intp), 1).map(lambda cell: cell[0])

    def by_unit(self, weights: Floats | None, unit: Indices, units: int) -> Counts:
        """Counts with shape (units, labels)."""
        labels = self.shape[1]

        def total(places: tuple[Indices, Indices], kind: int | Bools = 0) -> Floats:
            """Shape (2 kinds, units, labels)."""
            row, label = places
            cell = label if units == 1 else unit[row] * labels + label
            own = None if weights is None else weights[row]
            sums = np.bincount(2 * cell + kind, own, 2 * units * labels).astype(np.float64)
            return np.moveaxis(sums.reshape(units, labels, 2), -1, 0)

        fp, tp = total(self.flagged, self.right)
        everything: Array = np.bincount(unit, weights, units)[:, None]
        if self.unknown:
            everything = _rest(everything, total(self.unknown)[0])
        positives = total(self.positives)[0]
        return Counts(tp, fp, _rest(positives, tp), _rest(_rest(everything, positives), fp))

    def by_row(self) -> Counts:
        """Each row's counts over its labels."""
        rows, labels = self.shape
        tp = np.bincount(self.flagged[0][self.right], minlength=rows)
        fp = np.bincount(self.flagged[0], minlength=rows) - tp
        fn = np.bincount(self.positives[0], minlength=rows) - tp
        unknown = np.bincount(self.unknown[0], minlength=rows) if self.unknown else 0
        return Counts(tp, fp, fn, labels - unknown - tp - fp - fn)


def _rest(whole: Array, part: Array) -> Floats:
    """A difference of sums, in which rounding must not turn a 0/0 into a value."""
    return np.where(whole - part > 1e-13 * whole, whole - part, 0.0)
