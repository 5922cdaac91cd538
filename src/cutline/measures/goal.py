"""What is wanted of a threshold, gathered into one frozen value."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.errors import InputError, one_of, share, whole_number
from cutline.measures.averages import over_two_classes
from cutline.measures.catalogue import find_measure
from cutline.measures.constraints import TESTABLE, Constraint, Requirements, parse_constraints
from cutline.measures.counts import Counts
from cutline.measures.measure import ZERO_DIVISIONS, Measure, ZeroDivision

Method: TypeAlias = Literal["exact", "smooth", "prior"]
Direction: TypeAlias = Literal["higher", "lower"]


@dataclass(frozen=True)
class Goal:
    """The measure, the way of choosing, and the conditions on the choice."""

    measure: Measure
    method: Method = "exact"
    direction: Direction = "higher"
    zero_division: ZeroDivision = 0
    constraints: tuple[Constraint, ...] = ()
    guarantee: float | None = None
    prevalence: float | None = None
    per_label: bool | None = None
    per_row: bool = False
    min_labels: int | None = None
    max_labels: int | None = None

    @property
    def bounds_labels(self) -> bool:
        return bool(self.min_labels) or self.max_labels is not None

    def value(self, counts: Counts) -> Floats:
        """The measure of each matrix, at the production prevalence if one was given."""
        return self.measure(counts.at_prevalence(self.prevalence), self.zero_division)

    def merit(self, counts: Counts) -> Floats:
        """The value, turned so that greater is better; minus infinity where it is skipped."""
        values, sign = self.measure(counts.at_prevalence(self.prevalence)), self.measure.sign
        undefined = -np.inf if self.zero_division == "skip" else sign * self.zero_division
        return np.where(np.isnan(values), undefined, values if sign > 0 else -values)

    def slopes(self, counts: Counts) -> tuple[float, float]:
        """The gain from one more TP and the loss from one more FP, by finite differences."""
        tp, fp, fn, tn = float(counts.tp), float(counts.fp), float(counts.fn), float(counts.tn)
        if (amounts := counts.amounts) is not None:
            scale = (
                Counts(1.0, 1.0, 0.0, 0.0).scaled(tp + fn, fp + tn).at_prevalence(self.prevalence)
            )
            mean = amounts.positives / (tp + fn) ** 2, amounts.negatives / (fp + tn) ** 2
            return mean[0] * scale.tp / counts.total, mean[1] * scale.fp / counts.total
        hit, alarm = 1e-5 * (tp + fn), 1e-5 * (fp + tn)
        # No cell may go below zero, so at an edge the difference is one-sided.
        hits, alarms = (min(hit, fn), -min(hit, tp)), (-min(alarm, fp), min(alarm, tn))
        nudged = [(tp + d, fp, fn - d, tn) for d in hits]
        nudged += [(tp, fp + d, fn, tn - d) for d in alarms]
        values = self.measure(Counts(*np.array(nudged).T).at_prevalence(self.prevalence)).tolist()
        # A change at the level of rounding means that the measure ignores that cell.
        gain, loss = (
            self.measure.sign * (a - b) if abs(a - b) > 1e-14 * abs(a) else 0.0
            for a, b in (values[:2], values[2:])
        )
        return gain / (hits[0] - hits[1]), loss / (alarms[1] - alarms[0])

    def feasible(self, counts: Counts) -> Bools:
        """Which matrices satisfy every constraint."""
        counts = counts.at_prevalence(self.prevalence)
        satisfied = np.ones(np.shape(counts.tp), dtype=bool)
        for constraint in self.constraints:
            satisfied &= constraint.admits(constraint.measure(counts))
        return satisfied

    def for_two_classes(self) -> "Goal":
        """Read any averaged measure as an average over the two classes of binary truth."""
        if not self.measure.average and not any(c.measure.average for c in self.constraints):
            return self
        constraints = tuple(
            replace(c, measure=over_two_classes(c.measure, 0)) for c in self.constraints
        )
        measure = over_two_classes(self.measure, self.zero_division)
        return replace(self, measure=measure, constraints=constraints)


def make_goal(
    measure: str | Measure,
    *,
    method: Method = "exact",
    direction: Direction = "higher",
    zero_division: ZeroDivision = 0,
    subject_to: Requirements = None,
    guarantee: float | None = None,
    prevalence: float | None = None,
    per_label: bool | None = None,
    per_row: bool = False,
    min_labels: int | None = None,
    max_labels: int | None = None,
) -> Goal:
    """Check a user's options, alone and against each other."""
    goal = Goal(
        find_measure(measure),
        one_of("method", method, get_args(Method)),
        one_of("direction", direction, get_args(Direction)),
        one_of("zero_division", zero_division, ZERO_DIVISIONS),
        parse_constraints(subject_to),
        None if guarantee is None else share("guarantee", guarantee),
        None if prevalence is None else share("prevalence", prevalence),
        None if per_label is None else bool(per_label),
        bool(per_row),
        None if min_labels is None else whole_number("min_labels", min_labels),
        None if max_labels is None else whole_number("max_labels", max_labels, min_labels or 1),
    )
    if goal.method == "prior" and goal.constraints:
        raise InputError(
            '`method="prior"` fixes the cut in advance, so it takes no constraints. '
            'Use `method="exact"` or `method="smooth"`.'
        )
    if goal.guarantee is not None:
        _require_testable(goal)
    return goal


def _require_testable(goal: Goal) -> None:
    if not goal.constraints:
        raise InputError(
            '`guarantee` is about constraints. Add one: `subject_to="precision>=0.9"`.'
        )
    if goal.prevalence is not None:
        raise InputError("`guarantee` is not valid for reweighted rows. Leave out `prevalence`.")
    for constraint in goal.constraints:
        if constraint.measure.name not in TESTABLE or not constraint.asks_for_better:
            raise InputError(
                f"There is no exact test for {constraint}. `guarantee` takes floors on precision, "
                "recall, specificity and npv, and ceilings on fpr, fnr and flag_rate."
            )
