"""Outcomes of decisions on many labels or classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutline.arrays import Floats
from cutline.assessment.estimate import Estimate, Sampling
from cutline.assessment.outcomes import Outcomes
from cutline.assessment.units import Units, unit_weights
from cutline.errors import InputError
from cutline.inputs.multiclass_data import MulticlassData, positions
from cutline.measures.averages import for_labels, mean_of, over_classes, over_labels
from cutline.measures.costs import CostMatrix
from cutline.measures.counts import CELLS, Counts
from cutline.measures.measure import Measure, ZeroDivision
from cutline.tally.label_sources import Marks

# Bounds units times labels, and draws times labels, and so memory and time.
MOST_CELLS = 2_000_000


@dataclass(frozen=True)
class ManyOutcomes(Outcomes):
    """``labels`` has counts by unit and label. Rows have few distinct confusion matrices, so
    ``kinds`` lists those, and ``rows`` says how much of each kind each unit holds."""

    labels: Counts
    kinds: Counts
    rows: Floats
    one_class_a_row: bool
    sampling: Sampling

    @property
    def unit_count(self) -> int:
        return len(self.rows)

    @property
    def by_label(self) -> Counts:
        return self.labels.map(lambda cell: cell.sum(axis=0))

    @property
    def total(self) -> Counts:
        return Counts(*(getattr(self.labels, cell).sum() for cell in CELLS))

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        if self.one_class_a_row:
            if isinstance(measure, CostMatrix) and self.labels.amounts is None:
                raise InputError("A cost matrix needs the rows: pass it to evaluate as `measure`.")
            return over_classes(
                measure, self.labels.map(lambda cell: weights @ cell), zero_division
            )
        measure = for_labels(measure)
        if measure.average == "samples":
            if not self.rows.size:
                raise InputError(
                    f"{measure.name} needs the rows in memory. Collect the frame first."
                )
            return mean_of(measure(self.kinds, zero_division), weights @ self.rows)
        counts = self.labels
        if measure.average == "micro":
            counts = counts.map(lambda cell: cell.sum(axis=1, keepdims=True))
        return over_labels(measure, counts.map(lambda cell: weights @ cell), zero_division)

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        draws = int(np.clip(MOST_CELLS // self.labels.tp.shape[1], 200, 1000))
        weights = unit_weights(self.unit_count, draws, self.sampling)
        value = self.value(measure, zero_division)
        drawn = np.concatenate(
            [self.values(measure, w, zero_division) for w in np.array_split(weights, 4)]
        )
        # Reweighting biases ratios of small counts, so the draws give the spread, not the centre.
        centred = drawn - mean_of(drawn) + value
        bounded = measure.monotone and -1 <= value <= 1 and measure.greater_is_better
        return self.sampling.interval(
            value, np.clip(centred, -measure.unit, 1) if bounded else centred
        )

    def undefined(self, measure: Measure) -> int:
        if measure.average == "macro":
            return int(np.isnan(measure(self.by_label)).sum())
        if measure.average == "samples":
            return round(float(self.rows.sum(axis=0) @ np.isnan(measure(self.kinds))))
        return super().undefined(measure)


def decisions_on_many(rule: Any, data: Any) -> Any:
    """A flag for each stored score, or each row's class as a position among the data's."""
    if isinstance(data, MulticlassData):
        in_data = positions(rule.classes, data.names, "has no score column")
        return in_data[rule.chosen(data.scores, data.names)]
    return rule.flags(data.scores)


def marks_of(rule: Any, data: Any) -> Marks:
    """Where a rule's flags and the true labels are."""
    decided = decisions_on_many(rule, data)
    if isinstance(data, MulticlassData):
        return Marks.of_classes(data.truth, decided, len(data.names))
    return Marks.of_labels(data, decided)


def judged_on_many(
    data: Any, tried: Sequence[tuple[Any, Any]], measure: Measure, units: Units, sampling: Sampling
) -> ManyOutcomes:
    """As `judged`."""
    index = np.arange(data.origin.rows)
    times = np.bincount(np.concatenate([index[rows] for _, rows in tried]), minlength=len(index))
    weights = (1.0 if data.weights is None else data.weights) / np.maximum(times, 1)
    by_label, costs, by_row = np.zeros((4, units.count, len(data.names))), np.zeros(units.count), []
    for rule, rows in tried:
        marks, unit = marks_of(rule, data.take(rows)), units.of_row[rows]
        counts, of_rows = marks.by_label(weights[rows], unit, units.count), marks.by_row()
        by_label += [getattr(counts, cell) for cell in CELLS]
        by_row.append(np.array([unit, weights[rows], *(getattr(of_rows, cell) for cell in CELLS)]))
        if isinstance(measure, CostMatrix):
            paid = measure.among(data.names)[marks.positives[1], marks.flagged[1]]
            costs += np.bincount(unit, paid * weights[rows], units.count)
    # Every mistake is a false alarm for some class, so all costs are booked there.
    nil = np.zeros((units.count, 1))
    amounts = Counts(nil, costs[:, None], nil, nil) if isinstance(measure, CostMatrix) else None
    tp, fp, fn, tn = by_label
    kinds, held = _kinds(np.concatenate(by_row, axis=1), units.count)
    one_class = isinstance(data, MulticlassData)
    return ManyOutcomes(Counts(tp, fp, fn, tn, amounts), kinds, held, one_class, sampling)


def _kinds(rows: Floats, units: int) -> tuple[Counts, Floats]:
    unit, weights, cells = rows[0].astype(np.intp), rows[1], rows[2:].astype(np.int64)
    keys = np.ravel_multi_index(tuple(cells[:3]), tuple(cells[:3].max(axis=1) + 1))
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    held = np.bincount(unit * len(first) + kind, weights, units * len(first))
    return Counts(*cells[:, first]), held.reshape(units, len(first)).astype(np.float64)
