"""Measures over several keys: averages over classes or labels, and gaps between groups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cutline.arrays import Floats
from cutline.errors import InputError
from cutline.measures.costs import Cost
from cutline.measures.counts import Counts
from cutline.measures.measure import Measure, ZeroDivision
from cutline.messages import Option, quoted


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
    plain = replace(measure, formula=formula, monotone=False, average=None)
    return replace(plain, as_costs=None, margin_on=None)


@dataclass(frozen=True)
class _TwoClasses:
    measure: Measure
    zero_division: ZeroDivision

    def __call__(self, c: Counts) -> Floats:
        right = c.tp + c.tn
        wrong = c.fp + c.fn
        total = Counts(right, wrong, wrong, right)
        if self.measure.average == "micro":
            return self.measure(total)
        one, other = (self.measure(side, self.zero_division) for side in (c, c.swapped()))
        share = c.positives / c.total if self.measure.by_support else 0.5
        mean = share * one + (1 - share) * other
        macro = np.where(np.isnan(one), other, np.where(np.isnan(other), one, mean))
        return self.measure.with_micro(macro, total, self.zero_division)


def mean_of(values: Floats, weights: float | Floats = 1.0) -> Floats:
    """The weighted mean of the defined values along the last axis; NaN if there are none."""
    weights = np.where(np.isnan(values), 0, weights)
    with np.errstate(invalid="ignore"):
        return np.asarray(
            (np.where(weights != 0, values, 0) * weights).sum(axis=-1) / weights.sum(axis=-1)
        )


def over_labels(measure: Measure, counts: Counts, zero_division: ZeroDivision) -> Floats:
    """A micro or macro average, from counts whose last axis is the labels."""
    total = counts.map(lambda cell: np.sum(cell, axis=-1))
    if measure.average == "macro":
        macro = mean_of(measure(counts, zero_division), measure.label_weights(counts))
        return measure.with_micro(macro, total, zero_division)
    return measure(total, zero_division)


def for_labels(measure: Measure) -> Measure:
    """With several labels a row, a measure must name its average. A cost's are all equal."""
    if isinstance(measure, Cost):
        return replace(measure, average=measure.average or "macro")
    if measure.average is None:
        name = measure.name
        raise InputError(
            f"With several labels a row, {name} has three averages. Choose {name}_macro (each "
            f"label counts alike), {name}_micro (each decision) or {name}_samples (each row). "
            "If it is one mask, flatten it with ravel()."
        )
    return measure


def over_classes(measure: Measure, counts: Counts, zero_division: ZeroDivision) -> Floats:
    """A measure with one true class a row, from each class's counts against the rest."""
    if not measure.suits_classes:
        raise InputError(
            f"{measure.name} has no meaning among several classes. Choose f1_macro or another "
            "_macro measure, accuracy, balanced_accuracy, gmean, or a cutline.cost_matrix."
        )
    if measure.average or measure.multiclass_formula is None:
        return over_labels(measure, counts, zero_division)
    return replace(measure, formula=measure.multiclass_formula)(counts)


@dataclass(frozen=True, repr=False, kw_only=True)
class Blend(Measure):
    """Its own formula is the macro average's, which is all that one label can be judged by."""

    micro: Measure

    @property
    def joins_labels(self) -> bool:
        return True

    def with_micro(self, macro: Floats, total: Counts, zero_division: ZeroDivision) -> Floats:
        return np.asarray((macro + self.micro(total, zero_division)) / 2)


def blend(terms: Sequence[Measure], spelling: str) -> Blend:
    """From the measures that a user joined with a plus."""
    if sorted(str(term.average) for term in terms) != ["macro", "micro"]:
        raise InputError(
            f'A sum takes one macro and one micro average, as in "f1_macro+f1_micro"; '
            f"got {quoted(spelling)}."
        )
    macro, micro = terms if terms[0].average == "macro" else terms[::-1]
    if macro.sign != micro.sign or math.inf in (*macro.bounds, *micro.bounds):
        raise InputError(
            f"The terms of {quoted(spelling)} cannot be added. Take two that run up to 1, and of "
            "which both should be high, or both low."
        )
    low, high = np.mean([macro.bounds, micro.bounds], axis=0).tolist()
    return Blend(
        f"{macro.name}+{micro.name}",
        macro.formula,
        macro.greater_is_better,
        unit=max(macro.unit, micro.unit),
        average="macro",
        bounds=(low, high),
        synonyms="",
        by_support=macro.by_support,
        micro=micro,
    )


@dataclass(frozen=True, repr=False, kw_only=True)
class GapMeasure(Measure):
    """Of several ``rates``, as in equalized odds, the one that differs most."""

    rates: tuple[Measure, ...]

    @property
    def is_across_groups(self) -> bool:
        return True

    @property
    def is_ratio(self) -> bool:
        return self.greater_is_better

    def require_same_at(self, prevalence: float | None) -> None:
        """Each group would be reweighed to it alone, which hides how their base rates differ."""
        wholes = {rate._denominator for rate in self.rates}
        if prevalence is not None and not wholes <= {"positives", "negatives"}:
            raise InputError(
                f"The {self.words} turns on each group's own share of positives. In place of ",
                Option("prevalence"),
                ", weigh the two classes with ",
                Option("sample_weight"),
            )

    def across(self, groups: Counts) -> Floats:
        """From counts whose last axis is the groups. One whose rate is 0/0 is left out."""
        return self.between(np.array([rate(groups) for rate in self.rates]))

    def between(self, values: Floats) -> Floats:
        """From the rates' values, whose first axis is the rates, and whose last is the groups."""
        least, most = np.fmin.reduce(values, axis=-1), np.fmax.reduce(values, axis=-1)
        if not self.is_ratio:
            return np.asarray(np.fmax.reduce(most - least))
        with np.errstate(invalid="ignore"):
            return np.asarray(np.fmin.reduce(least / most))


def _of_all_rows(counts: Counts) -> Floats:
    raise InputError(
        "A gap or a ratio is between groups. Give it to tune in ",
        Option("subject_to"),
        ", or to evaluate, each with ",
        Option("by"),
    )


def gap_of(name: str, *rates: Measure, is_ratio: bool) -> GapMeasure:
    form = "ratio" if is_ratio else "gap"
    return GapMeasure(
        f"{name}_{form}",
        _of_all_rows,
        greater_is_better=is_ratio,
        unit=1.0,
        bounds=(0, 1),
        synonyms="",
        said_as=f"{rates[0].words if len(rates) == 1 else name.replace('_', ' ')} {form}",
        rates=rates,
    )
