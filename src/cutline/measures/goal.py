"""What is wanted of a threshold, gathered into one frozen value."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.errors import InputError, one_of, share
from cutline.measures.averages import over_two_classes
from cutline.measures.catalogue import find_measure
from cutline.measures.constraints import Constraint, Requirements, parse_constraints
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

    def value(self, counts: Counts) -> Floats:
        """The measure of each matrix, at the production prevalence if one was given."""
        return self.measure(counts.at_prevalence(self.prevalence), self.zero_division)

    def merit(self, counts: Counts) -> Floats:
        """The value, turned so that greater is better; minus infinity where it is skipped."""
        values = self.value(counts) * self.measure.sign
        return np.where(np.isnan(values), -np.inf, values)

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
    )
    if goal.method == "prior" and goal.constraints:
        raise InputError(
            '`method="prior"` fixes the cut in advance, so it takes no constraints. '
            'Use `method="exact"` or `method="smooth"`.'
        )
    return goal
