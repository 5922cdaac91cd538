"""Whatever a user gave as a rule, made into one that fits the rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cutline.errors import InputError
from cutline.inputs.multiclass_data import positions
from cutline.inputs.multilabel_data import MultilabelData
from cutline.measures.catalogue import find_measure
from cutline.measures.constraints import Requirements
from cutline.measures.goal import Direction, Goal, make_goal
from cutline.measures.measure import Measure, ZeroDivision
from cutline.rules.bands import Bands
from cutline.rules.base import BaseRule
from cutline.rules.classes import ClassRule
from cutline.rules.groups import GroupRule
from cutline.rules.labels import LabelRule, ManyLabels
from cutline.rules.threshold import Rule, checked_threshold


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
        (saved_measure(rule) or "f1") if measure is None else measure,
        direction=own or direction or "higher",
        zero_division=zero_division,
        subject_to=subject_to,
        prevalence=prevalence,
    )


def saved_measure(rule: Any) -> Measure | None:
    """The measure that a rule was tuned for, unless it holds only the name of a user's own."""
    try:
        return find_measure(getattr(rule, "measure", None) or "")
    except InputError:
        return None


def as_rule(given: Any, data: Any, goal: Goal) -> Any:
    """A rule from a rule, a threshold, or nothing for predictions that are already 0 or 1."""
    if isinstance(given, Bands):
        raise InputError(
            'Bands make several decisions. Judge one at a time: bands["block"], or --band.'
        )
    if isinstance(given, GroupRule) and getattr(data, "by", None) is None:
        raise InputError("This rule has a threshold for each group. Give each row's with `by`.")
    if isinstance(given, BaseRule):
        fitting: dict[str, Any] = {
            "binary": Rule | GroupRule,
            "multilabel": ManyLabels,
            "multiclass": ClassRule,
        }
        if isinstance(given, fitting[data.task]):
            return given
        if not (isinstance(given, Rule) and data.task == "multilabel"):
            raise InputError(
                f"This rule ({given.describe()}) is for another kind of task than these labels and "
                "scores pose. Give them in the form that it was tuned on."
            )
        given = given.threshold
    if data.task == "multiclass":
        if given is not None:
            raise InputError(
                "Several classes take no threshold. Give a tuned rule, or none for argmax."
            )
        return ClassRule(
            classes=data.names, offsets=(0.0,) * len(data.names), direction=goal.direction
        )
    if given is None:
        return _for_predictions(data, goal)
    if data.task == "multilabel":
        return _for_labels(given, data, goal)
    return Rule(given, direction=goal.direction)


def _for_predictions(data: Any, goal: Goal) -> Any:
    if not (data.scale.whole and data.scale.low >= -1 and data.scale.high <= 1):
        raise InputError(
            "These are scores, not 0/1 predictions. Give a rule, or a threshold such as 0.5."
        )
    # Predictions in the labels' own 0/1 coding flag the zeros if zero is the positive class.
    flags_zeros = goal.direction == "lower" or data.origin.pos_label in (0, -1)
    rule = Rule(0, direction="lower") if flags_zeros else Rule(1)
    return as_rule(rule, data, replace(goal, direction=rule.direction))


def _for_labels(given: Any, data: MultilabelData, goal: Goal) -> LabelRule:
    """From one threshold, a sequence of them, or a mapping by label."""
    if isinstance(given, Mapping):
        values = list(given.values())
        given = [values[i] for i in positions(data.names, list(given), "has no threshold")]
    shared = None if np.ndim(given) else checked_threshold(given)
    thresholds = tuple(
        map(checked_threshold, given if shared is None else [shared] * len(data.names))
    )
    return LabelRule(
        thresholds=thresholds, shared=shared, labels=data.names, direction=goal.direction
    )
