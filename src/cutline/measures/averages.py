"""Averaging a measure over classes or labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutline.arrays import Floats
from cutline.errors import InputError
from cutline.measures.catalogue import CATALOGUE
from cutline.measures.costs import Cost, CostMatrix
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


def mean_of(values: Floats, weights: Any = 1.0) -> Floats:
    """The weighted mean of the defined values along the last axis; NaN if there are none."""
    weights = np.where(np.isnan(values), 0, weights)
    with np.errstate(invalid="ignore"):
        return np.asarray((np.nan_to_num(values) * weights).sum(axis=-1) / weights.sum(axis=-1))


def over_labels(measure: Measure, counts: Counts, zero_division: ZeroDivision) -> Floats:
    """A micro or macro average, from counts whose last axis is the labels."""
    if measure.average == "macro":
        return mean_of(measure(counts, zero_division))
    return measure(counts.map(lambda cell: np.sum(cell, axis=-1)), zero_division)


def for_labels(measure: Measure) -> Measure:
    """With several labels a row, a measure must name its average. A cost's are all equal."""
    if isinstance(measure, Cost):
        return replace(measure, average=measure.average or "macro")
    if measure.average is None:
        name = measure.name
        raise InputError(
            f"With several labels a row, {name} has three averages. Choose {name}_macro (each "
            f"label counts alike), {name}_micro (each decision) or {name}_samples (each row)."
        )
    return measure


def suits_classes(measure: Measure) -> bool:
    """Whether `over_classes` gives it a meaning."""
    named = measure.name in ("accuracy", "balanced_accuracy", "gmean")
    return named or measure.average in ("macro", "micro") or isinstance(measure, CostMatrix)


def over_classes(measure: Measure, counts: Counts, zero_division: ZeroDivision) -> Floats:
    """A measure with one true class a row, from each class's counts against the rest."""
    if measure.average in ("macro", "micro"):
        return over_labels(measure, counts, zero_division)
    if isinstance(measure, CostMatrix):
        assert counts.amounts is not None
        return np.asarray(np.sum(counts.amounts.fp, axis=-1) / np.sum(counts.positives, axis=-1))
    # Classes that never occur have no recall, and are left out as in scikit-learn.
    recalls = CATALOGUE["recall"](counts)
    if measure.name == "accuracy":
        return mean_of(recalls, counts.positives)
    if measure.name == "balanced_accuracy":
        return mean_of(recalls)
    if measure.name == "gmean":
        logs = mean_of(np.log(np.maximum(recalls, 1e-300)))
        return np.where((recalls <= 0).any(axis=-1), 0, np.exp(logs))
    raise InputError(
        f"{measure.name} has no meaning among several classes. Choose f1_macro or another _macro "
        "measure, accuracy, balanced_accuracy, gmean, or a cutline.cost_matrix."
    )
