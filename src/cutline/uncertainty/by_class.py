"""Outcomes with one true class a row, and one chosen."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import ClassVar, NamedTuple, Self

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.errors import InputError
from cutline.inputs.checked import CheckedData
from cutline.inputs.same_value import Label
from cutline.measures import Counts, Measure, ZeroDivision
from cutline.measures.averages import over_classes
from cutline.tally.marks import Marks
from cutline.uncertainty.by_label import LabelOutcomes
from cutline.uncertainty.estimate import Estimate


class Confusions(NamedTuple):
    """For each judged row: its unit, its true and its chosen class, and its weight."""

    unit: Indices
    true: Indices
    chosen: Indices
    weight: Floats


@dataclass(frozen=True)
class ClassOutcomes(LabelOutcomes):
    """``confusions`` let any measure put its own cost on each pair of ``classes``."""

    is_ordered: ClassVar[bool] = False

    classes: tuple[Label, ...] = ()
    confusions: tuple[Confusions, ...] = ()

    def _with_rows(
        self, unit: Indices, weights: Floats, marks: list[Marks], data: CheckedData
    ) -> Self:
        true = np.concatenate([each.positives[1] for each in marks])
        chosen = np.concatenate([each.flagged[1] for each in marks])
        return replace(
            self, classes=data.names, confusions=(Confusions(unit, true, chosen, weights),)
        )

    def plus(self, other: LabelOutcomes, times: float) -> Self:
        assert isinstance(other, ClassOutcomes)
        more = (each._replace(weight=times * each.weight) for each in other.confusions)
        return replace(super().plus(other, times), confusions=(*self.confusions, *more))

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        own = self._without_background(measure)
        return own._averaged(measure, own._weighted(measure, weights), zero_division)

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        return LabelOutcomes.estimate(self._without_background(measure), measure, zero_division)

    def _without_background(self, measure: Measure) -> Self:
        if not (measure.average and self.origin and self.origin.background in self.classes):
            return self
        kept = np.array([name != self.origin.background for name in self.classes])
        return replace(
            self,
            labels=self.labels.at(kept),
            correction=self.correction and self.correction.at(kept),
            classes=tuple(compress(self.classes, kept)),
        )

    def _weighted(self, measure: Measure, weights: Floats) -> Counts:
        if measure.needs_order and not self.is_ordered:
            raise InputError(f"{measure.name} is for ordered classes that are cut from one score.")
        counts = super()._weighted(measure, weights)
        if (costs := measure.class_costs(self.classes)) is None:
            return counts
        by_unit = sum(
            np.bincount(each.unit, costs[each.true, each.chosen] * each.weight, self.unit_count)
            for each in self.confusions
        )
        paid = (weights @ by_unit)[:, None]
        return replace(counts, amounts=Counts(0 * paid, paid, 0 * paid, 0 * paid))

    def _worst_cost(self, measure: Measure) -> float:
        costs = measure.class_costs(self.classes)
        return 0.0 if costs is None else float(costs.max())

    def _averaged(self, measure: Measure, counts: Counts, zero_division: ZeroDivision) -> Floats:
        return over_classes(measure, counts.times(self.batch), zero_division)

    def _is_by_label(self, measure: Measure) -> bool:
        return measure.average != "micro" and not measure.needs_order


class GradeOutcomes(ClassOutcomes):
    is_ordered = True
