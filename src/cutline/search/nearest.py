"""The nearest requirement that some rows can keep, where they cannot keep the one asked for."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cutline.measures import Goal
from cutline.measures.goal import Constraint

# Bounds that people would type: hundredths, and finer steps towards either end.
_NEAR_ZERO = np.outer(10.0 ** np.arange(-6, -2), np.arange(1, 10)).ravel()
_SHARES = np.unique(np.r_[0, _NEAR_ZERO, np.arange(1, 100) / 100, 1 - _NEAR_ZERO].round(6))
# For a measure with no upper bound, such as a cost: every number of two digits.
_AMOUNTS = [float(f"{digits}e{power}") for power in range(-7, 9) for digits in range(10, 100)]


def nearest_goal(goal: Goal, can_keep: Callable[[Goal], bool]) -> Goal | None:
    """The goal with one requirement relaxed as little as needed, or None if no single one will do.

    The goal that is returned has passed ``can_keep``, so a user who follows it gets a rule.
    """
    for constraint in (*goal.gaps, *goal.constraints):
        goals = [with_bound(goal, constraint, bound) for bound in looser_bounds(constraint)]
        if goals and can_keep(goals[-1]):
            return goals[bisect_left(goals, True, hi=len(goals) - 1, key=can_keep)]
    return None


def looser_bounds(constraint: Constraint) -> list[float]:
    """The round bounds that are looser than the constraint's, from the nearest."""
    bound, measure = constraint.bound, constraint.measure
    if measure.counts_rows:
        return []
    if measure.bounds[1] == math.inf and not constraint.is_floor:
        return [amount for amount in _AMOUNTS if amount > bound]
    looser = _SHARES[bound > _SHARES][::-1] if constraint.is_floor else _SHARES[bound < _SHARES]
    return list(looser.tolist())


def with_bound(goal: Goal, constraint: Constraint, bound: float) -> Goal:
    def relaxed(constraints: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        return tuple(replace(c, bound=bound) if c is constraint else c for c in constraints)

    return replace(goal, constraints=relaxed(goal.constraints), gaps=relaxed(goal.gaps))
