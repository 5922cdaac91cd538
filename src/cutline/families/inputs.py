"""A call's arguments before they are read: what a family is picked by, and what it reads."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cutline.data.cautions import ONE_HOT, Caution, refuse_sheet, require_same_order
from cutline.data.classes import one_hot_classes
from cutline.data.columns import (
    DataObject,
    column_names,
    fetching_once,
    is_label_sets,
    is_nested,
    is_records,
    is_sparse,
    lazy_frame,
    resolved,
    take_vector,
    to_array,
    width,
)
from cutline.data.containers import ScoreTable, read_scores, unpacked
from cutline.data.labels import encode
from cutline.errors import InputError
from cutline.measures import Goal
from cutline.messages import Option
from cutline.options import Options
from cutline.rules import BaseRule
from cutline.rules.needs import Needs


@dataclass(frozen=True)
class Inputs:
    """``needs`` are those of the rule to be judged, if there is any. ``rule`` is that rule, or
    if it has one for each group, any of those.

    ``column_names`` are those that the truth and the scores were given by, if any.
    """

    y_true: Any
    y_score: Any
    options: Options
    needs: Needs
    rule: BaseRule | None = None
    column_names: tuple[str | None, str | None] = (None, None)
    cautions: tuple[Caution, ...] = ()

    @classmethod
    def of(
        cls, y_true: Any, y_score: Any, goal: Goal, options: Options, wanted: BaseRule | Needs
    ) -> "Inputs":
        """Stacks of masks become flat, and a one-hot truth becomes classes."""
        by_row = ("sample_weight", "frequency", "by", "groups", "time", "data")
        given = {"y_true": y_true, "y_score": y_score}
        given |= {name: getattr(options, name) for name in by_row}
        require_same_order(given | goal.measure.costs_by_row)
        rule, needs = (
            (wanted._of_other_groups, wanted._needs)
            if isinstance(wanted, BaseRule)
            else (None, wanted)
        )
        if options.data is not None:
            options = replace(options, data=fetching_once(options.data))
        label, score = (given if isinstance(given, str) else None for given in (y_true, y_score))
        inputs = cls(y_true, y_score, options, needs, rule, (label, score))
        if options.plan is not None or isinstance(y_true, DataObject):
            return inputs
        refuse_sheet(column_names(inputs.options.data) or (), "The table")
        if y_true is None or goal.combine or inputs.lazy_frame is not None or inputs.is_long:
            return inputs
        if needs.has_one_score and len(getattr(y_true, "shape", ())) >= 3:
            return inputs._flattened(goal)
        has_options = goal.per_label is not None or goal.per_row or goal.bounds_labels
        wants_labels = has_options or goal.measure.average == "samples" or needs.has_labels
        may_be_one_hot = inputs.has_labels and not (inputs.has_label_sets or wants_labels)
        if may_be_one_hot and (one_hot := one_hot_classes(inputs.truth, inputs.unread_scores)):
            return cls(*one_hot, options, needs, rule, (label, score), (ONE_HOT,))
        return inputs

    @cached_property
    def lazy_frame(self) -> Any:
        return lazy_frame(self.options.data)

    @property
    def is_long(self) -> bool:
        """Whether it is a long table, with a line for each row and label."""
        if (self.options.row_id is None) != (self.options.label_name is None):
            raise InputError("A long table needs ", Option("row_id"), " and ", Option("label_name"))
        return self.options.row_id is not None

    @cached_property
    def truth(self) -> Any:
        return resolved(self.y_true, self.options.data, besides=self.y_score)

    @cached_property
    def unread_scores(self) -> Any:
        """In whatever form they have, which may be sparse."""
        return unpacked(resolved(self.y_score, self.options.data, besides=self.y_true))

    @cached_property
    def scores(self) -> ScoreTable:
        """For a truth with one class a row."""
        if is_sparse(self.y_score):
            raise InputError("Sparse scores need a truth with a column for each label.")
        return read_scores(self.y_score, self.options.data, besides=self.y_true)

    @cached_property
    def has_label_sets(self) -> bool:
        """Whether each row of the truth lists its labels."""
        truth = self.truth
        return is_nested(truth) and (is_label_sets(truth) or is_records(self.unread_scores))

    @cached_property
    def has_labels(self) -> bool:
        """Whether a row can have several labels."""
        return self.has_label_sets or width(self.truth) > 1

    def _flattened(self, goal: Goal) -> Self:
        """Each element of a mask is a row, in whatever else has the masks' shape too."""
        shape = tuple(self.y_true.shape)
        if _squeezed_shape(self.y_true) != _squeezed_shape(self.y_score):
            raise InputError(
                f"The masks have shape {shape}, and their scores "
                f"{tuple(getattr(self.y_score, 'shape', ()))}. Give a score for each element, "
                "in the same shape."
            )
        for measure in (goal.measure, *(constraint.measure for constraint in goal.constraints)):
            if measure.average:
                raise InputError(
                    f"{measure.name} averages over labels, but of shape {shape} it is unclear "
                    "which axis has them. Make rows by labels, as with reshape(-1, labels) if they "
                    f'come last. Or for one threshold on all elements, use "{measure.base_name}".'
                )
        beside: dict[str, Any] = {
            name: to_array(given, name).ravel()
            for name, given in vars(self.options).items()
            if hasattr(given, "shape") and _squeezed_shape(given) == _squeezed_shape(self.y_true)
        }
        wants_images = self.options.wants_intervals or goal.constraints
        groups = np.arange(shape[0]) if self.options.groups is None else self.options.groups
        if wants_images and shape[0] > 1 and np.shape(groups) == shape[:1]:
            # An image's pixels are far from independent.
            codes = encode(take_vector(groups, "groups")).codes
            beside["groups"] = np.repeat(codes, np.prod(shape[1:]))
        return replace(
            self,
            y_true=to_array(self.y_true, "y_true").ravel(),
            y_score=to_array(self.y_score, "y_score").ravel(),
            options=replace(self.options, **beside),
        )


def _squeezed_shape(values: Any) -> tuple[int, ...]:
    """Without the axes of length 1, such as a network's one channel."""
    return tuple(int(side) for side in getattr(values, "shape", ()) if side != 1)


def as_tuned(rule: BaseRule, y_score: Any, options: Options, *, has_rows: bool = False) -> Options:
    """Fill in the reading options that the user left out with those the rule was tuned with.

    With ``has_rows``, the data is an object whose rows are those of a table.
    """
    rule_options: dict[str, Any] = {"classes": rule._needs.classes, "score_pair": rule._score_pair}
    rule_options |= rule._reading_options()
    # There must be a table in which to find the column, and detections' keys are their categories.
    if options.data is None or (y_score is None and not has_rows):
        rule_options["by"] = None
    if not isinstance(y_score, str):  # A long table's scores come by name, and a matrix is none.
        rule_options["row_id"] = rule_options["label_name"] = None
        # One threshold may serve many labels, which have no positive class.
        if rule._needs.has_one_score and width(resolved(y_score, options.data)) > 2:
            rule_options["pos_label"] = None
    user_options = set(options.given())
    left_out = {name: value for name, value in rule_options.items() if name not in user_options}
    return replace(options, direction=rule.direction, **left_out)
