"""Telling from the truth which task the data poses, and reading it as such."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cutline.errors import InputError
from cutline.inputs.binary_data import read_binary
from cutline.inputs.columns import column_names, lazy_frame, lookup, matching_columns, to_array
from cutline.inputs.dropping import Reading
from cutline.inputs.entries import first_present, is_records, is_sparse
from cutline.inputs.multiclass_data import read_multiclass
from cutline.inputs.multilabel_data import is_label_sets, read_long, read_multilabel
from cutline.measures.costs import Cost, CostMatrix
from cutline.measures.goal import Goal

_UNUSED = {
    "binary": ("per_label", "per_row", "min_labels", "max_labels"),
    "multilabel": ("pos_label", "ignore_labels", "by", "prevalence"),
    "long": ("ignore_labels", "by", "prevalence", "drop_missing"),
    "multiclass": (
        *("pos_label", "by", "prevalence", "guarantee"),
        *("per_label", "per_row", "min_labels", "max_labels"),
    ),
}
_TASKS = {
    "binary": "one score and two classes",
    "multilabel": "several labels a row",
    "long": "a long table of labels",
    "multiclass": "a score for each of several classes",
}


def read_problem(y_true: Any, y_score: Any, reading: Reading, goal: Goal) -> Any:
    """Checked data of the kind that the truth calls for."""
    if goal.guarantee is not None:
        require_independent_rows(reading)
    is_long = reading.row_id is not None or reading.label_name is not None
    if is_long and (reading.row_id is None or reading.label_name is None):
        raise InputError("A long table needs both `row_id` and `label_name`.")
    if (frame := lazy_frame(reading.data)) is not None:
        _refuse_unused("long" if is_long else "binary", reading, goal)
        if reason := needs_memory(y_true, y_score, reading, goal):
            raise InputError(
                f"{reason} needs the rows in memory, not in a lazy frame. Collect it first."
            )
        from cutline.inputs.lazy_data import read_lazy

        return read_lazy(y_true, y_score, frame, reading)
    if is_long:
        _refuse_unused("long", reading, goal)
        return read_long(y_true, y_score, reading)
    truth, scores = (resolved(source, reading.data) for source in (y_true, y_score))
    label_sets = _is_nested(truth) and (is_label_sets(truth) or is_records(scores))
    if label_sets or _width(truth) > 1:
        _refuse_unused("multilabel", reading, goal)
        others = tuple(resolved(other, reading.data) for other in reading.alongside)
        reading = replace(reading, alongside=others)
        return read_multilabel(truth, scores, reading, label_sets=label_sets)
    if is_sparse(scores):
        raise InputError("Sparse scores need a truth with a column for each label.")
    if _width(scores) > 2:
        _refuse_unused("multiclass", reading, goal)
        return read_multiclass(y_true, scores, reading)
    _refuse_unused("binary", reading, goal)
    is_one_name = isinstance(y_score, str) and _width(scores) == 1
    return read_binary(y_true, y_score if is_one_name else scores, reading, goal.measure)


def has_one_score(y_score: Any, data: Any) -> bool:
    """Whether these could be the scores of two classes."""
    return isinstance(y_score, str) or _width(resolved(y_score, data)) <= 2


def needs_memory(y_true: Any, y_score: Any, reading: Reading, goal: Goal) -> str | None:
    """What, if anything, keeps this question from being answered from tallies alone."""
    is_long, average = reading.row_id is not None, goal.measure.average
    other_shape = goal.per_label is not None and goal.per_label != (average == "macro")
    on_labels = any(not c.measure.average for c in goal.constraints)
    reasons = {
        "Anything but one column of labels and one of scores": not (
            isinstance(y_true, str) and isinstance(y_score, str)
        ),
        "Comparing systems": len(reading.alongside) > 1,
        "`time`": reading.time is not None,
        "A cost that differs by row": isinstance(goal.measure, Cost)
        and goal.measure.differs_by_row,
        "`by` together with `groups`": reading.by is not None and reading.groups is not None,
        "A long table with weights or `groups`": is_long
        and (reading.sample_weight is not None or reading.groups is not None),
        "Deciding on each row's labels together": is_long
        and (average == "samples" or goal.bounds_labels),
        "An exact search that joins the labels": is_long
        and goal.method == "exact"
        and (other_shape or (average == "micro" and on_labels)),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def require_independent_rows(reading: Reading) -> None:
    """A guarantee's tests are exact only for equally weighted, independent rows."""
    for option in ("sample_weight", "groups", "time"):
        if getattr(reading, option) is not None:
            raise InputError(
                f"`guarantee` is valid only for independent rows of equal weight, so not with "
                f"`{option}`. Leave one of them out."
            )


def resolved(source: Any, data: Any) -> Any:
    """The columns that a name, a pattern or a list of names stands for."""
    if data is not None and isinstance(source, str):
        names = column_names(data) or []
        if source not in names and len(found := matching_columns(names, source)) > 1:
            return {label: lookup(data, name) for label, name in found.items()}
        return lookup(data, source)
    is_names = isinstance(source, list) and source and isinstance(source[0], str)
    if data is not None and is_names and set(source) <= set(column_names(data) or ()):
        return {name: lookup(data, name) for name in source}
    return source


def _is_nested(truth: Any) -> bool:
    """Whether the first row is itself a collection."""
    if isinstance(truth, np.ndarray) and truth.dtype != object:
        return False
    if is_sparse(truth) or column_names(truth) is not None or not hasattr(truth, "__iter__"):
        return False
    first = first_present(truth)
    return hasattr(first, "__len__") and not isinstance(first, str | bytes)


def _width(source: Any) -> int:
    if (names := column_names(source)) is not None:
        return len(names)
    if isinstance(source, list | tuple):
        source = to_array(source[:1], "The input")
    shape: Sequence[int] = getattr(source, "shape", ())
    return int(shape[1]) if len(shape) == 2 else 1


def _refuse_unused(task: str, reading: Reading, goal: Goal) -> None:
    for option in _UNUSED[task]:
        value = getattr(reading if hasattr(reading, option) else goal, option)
        if value is not None and (value is not False or option == "per_label"):
            raise InputError(f"`{option}` does not apply to {_TASKS[task]}. Leave it out.")
    by_row = isinstance(goal.measure, Cost) and goal.measure.differs_by_row
    if by_row and task != "binary":
        raise InputError(
            f"Costs that differ by row do not apply to {_TASKS[task]}. Use fixed ones."
        )
    if isinstance(goal.measure, CostMatrix) and task != "multiclass":
        raise InputError("A cost matrix is for three or more classes. Use cutline.cost(fp=, fn=).")
