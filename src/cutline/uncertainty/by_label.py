"""Outcomes of decisions on many labels or classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cutline.arrays import Floats, Selector
from cutline.errors import NeedsMemoryError
from cutline.inputs.checked import CheckedData
from cutline.measures import Counts, Measure, ZeroDivision
from cutline.measures.averages import for_labels, mean_of, over_classes, over_labels
from cutline.tally.marks import Marks
from cutline.uncertainty.estimate import Estimate, Sampling
from cutline.uncertainty.outcomes import Outcomes
from cutline.uncertainty.units import MOST_UNITS, Units, unit_weights

# Bounds units times labels, and draws times labels, and so memory and time.
MOST_CELLS = 2_000_000


def most_units(labels: int) -> int:
    return int(np.clip(MOST_CELLS // labels, 32, MOST_UNITS))


@dataclass(frozen=True)
class LabelOutcomes(Outcomes):
    """``labels`` has counts by unit and label.

    Rows have few distinct confusion matrices, so ``kinds`` lists those, and ``rows`` says how much
    of each kind each unit holds. A lazy engine gives no kinds.
    """

    labels: Counts
    kinds: Counts
    rows: Floats
    sampling: Sampling

    @classmethod
    def from_marks(
        cls,
        data: CheckedData,
        marked: Sequence[tuple[Marks, Selector]],
        costs: Floats | None,
        sampling: Sampling,
    ) -> Self:
        """From decisions on some rows each. A row that is judged twice counts half each time."""
        units = Units.of(data, sampling, most_units(len(data.names)))
        index = np.arange(data.origin.rows)
        judged = np.concatenate([index[rows] for _, rows in marked])
        times = np.bincount(judged, minlength=len(index))
        weights = (1.0 if data.weights is None else data.weights) / np.maximum(times, 1)
        by_label = np.zeros((4, units.count, len(data.names)))
        paid = np.zeros(units.count)
        by_row = []
        for marks, rows in marked:
            unit = units.of_row[rows]
            by_label += marks.by_unit(weights[rows], unit, units.count).cells
            by_row.append(np.array([unit, weights[rows], *marks.by_row().cells]))
            if costs is not None:
                each = costs[marks.positives[1], marks.flagged[1]]
                paid += np.bincount(unit, each * weights[rows], units.count)
        nil = np.zeros((units.count, 1))
        amounts = None if costs is None else Counts(nil, paid[:, None], nil, nil)
        kinds, held = _kinds(np.concatenate(by_row, axis=1), units.count)
        return cls(replace(Counts(*by_label), amounts=amounts), kinds, held, sampling)

    @property
    def unit_count(self) -> int:
        return len(self.rows)

    @property
    def by_label(self) -> Counts:
        return self.labels.map(lambda cell: cell.sum(axis=0))

    @property
    def total(self) -> Counts:
        return Counts(*(cell.sum() for cell in self.labels.cells))

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        measure = for_labels(measure)
        if measure.average == "samples":
            if not self.rows.size:
                raise NeedsMemoryError(f"{measure.name} needs the rows in memory. Collect them.")
            return mean_of(measure(self.kinds, zero_division), weights @ self.rows)
        counts = self.labels
        if measure.average == "micro":
            counts = counts.map(lambda cell: cell.sum(axis=1, keepdims=True))
        return over_labels(measure, counts.map(lambda cell: weights @ cell), zero_division)

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        draws = int(np.clip(MOST_CELLS // self.labels.tp.shape[1], 200, 1000))
        weights = unit_weights(self.unit_count, draws, self.sampling)
        value = self.value(measure, zero_division)
        batches = np.array_split(weights, 4)
        drawn = np.concatenate([self.values(measure, batch, zero_division) for batch in batches])
        # Reweighting biases ratios of small counts, so the draws give the spread, not the centre.
        with np.errstate(invalid="ignore"):  # An infinite value has no interval.
            centred = drawn - mean_of(drawn) + value
        return self.sampling.interval(value, np.clip(centred, *measure.bounds))

    def undefined(self, measure: Measure) -> int:
        if measure.average == "macro":
            return int(np.isnan(measure(self.by_label)).sum())
        if measure.average == "samples":
            return round(float(self.rows.sum(axis=0) @ np.isnan(measure(self.kinds))))
        return super().undefined(measure)


class ClassOutcomes(LabelOutcomes):
    """With one true class a row, and one chosen."""

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        return over_classes(measure, self.labels.map(lambda cell: weights @ cell), zero_division)


def _kinds(rows: Floats, units: int) -> tuple[Counts, Floats]:
    """``rows`` holds each row's unit, its weight and its four cells."""
    unit = rows[0].astype(np.intp)
    cells = rows[2:].astype(np.int64)
    keys = np.ravel_multi_index(tuple(cells[:3]), tuple(cells[:3].max(axis=1) + 1))
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    held = np.bincount(unit * len(first) + kind, rows[1], units * len(first))
    return Counts(*cells[:, first]), held.reshape(units, len(first)).astype(np.float64)
