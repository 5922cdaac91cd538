"""Averaging a measure over classes or labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cutline.errors import InputError
from cutline.measures.counts import Counts
from cutline.measures.measure import Measure, ZeroDivision


def over_two_classes(measure: Measure, zero_division: ZeroDivision) -> Measure:
    """A plain measure that averages over both classes, each in turn as the positive one."""
    if measure.average is None:
        return measure
    if measure.average == "samples":
        raise InputError(
            f"{measure.name} averages over each row's labels, and this truth has one label a "
            f'row. Use "{measure.base_name}".'
        )
    formula = _TwoClasses(measure, zero_division)
    return Measure(measure.name, formula, measure.greater_is_better, False, measure.unit)


@dataclass(frozen=True)
class _TwoClasses:
    measure: Measure
    zero_division: ZeroDivision

    def __call__(self, c: Counts) -> Any:
        if self.measure.average == "micro":
            right, wrong = c.tp + c.tn, c.fp + c.fn
            return self.measure(Counts(right, wrong, wrong, right))
        one, other = (self.measure(side, self.zero_division) for side in (c, c.swapped()))
        return np.where(np.isnan(one), other, np.where(np.isnan(other), one, (one + other) / 2))
