"""Whatever a user gave as a rule, made into one that fits the rows."""

from typing import Any

from cutline.errors import InputError
from cutline.measures.catalogue import find_measure
from cutline.measures.constraints import Requirements
from cutline.measures.goal import Direction, Goal, make_goal
from cutline.measures.measure import Measure, ZeroDivision
from cutline.rules.base import BaseRule
from cutline.rules.threshold import Rule


def goal_for(
    rule: Any,
    measure: str | Measure | None,
    direction: Direction | None,
    zero_division: ZeroDivision,
    subject_to: Requirements,
    prevalence: float | None,
) -> Goal:
    """What to judge a rule by. It brings its own direction, and its measure comes first."""
    own = getattr(rule, "direction", None)
    if own and direction and own != direction:
        raise InputError(f"The rule flags {own} scores, so leave out `direction`.")
    return make_goal(
        _saved_measure(rule) if measure is None else measure,
        direction=own or direction or "higher",
        zero_division=zero_division,
        subject_to=subject_to,
        prevalence=prevalence,
    )


def _saved_measure(rule: Any) -> Measure:
    try:
        return find_measure(getattr(rule, "measure", None) or "f1")
    except InputError:
        # A rule holds only the name of a user's own function.
        return find_measure("f1")


def as_rule(given: Any, data: Any, goal: Goal) -> Any:
    """A rule from a rule, a threshold, or nothing for predictions that are already 0 or 1."""
    if isinstance(given, BaseRule):
        return given
    if given is None:
        if not (data.scale.whole and data.scale.low >= -1 and data.scale.high <= 1):
            raise InputError(
                "These are scores, not 0/1 predictions. Give a rule, or a threshold such as 0.5."
            )
        # Predictions in the labels' own 0/1 coding flag the zeros if zero is the positive class.
        flags_zeros = goal.direction == "lower" or data.origin.pos_label in (0, -1)
        return Rule(0, direction="lower") if flags_zeros else Rule(1)
    return Rule(given, direction=goal.direction)
