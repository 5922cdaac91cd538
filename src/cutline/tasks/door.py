"""Telling from a user's arguments which task they pose. That is settled here, once."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from cutline.errors import InputError
from cutline.inputs.binary_data import BinaryData, read_binary
from cutline.inputs.columns import column_names, lazy_frame
from cutline.inputs.multiclass_data import read_multiclass
from cutline.inputs.multilabel_data import read_long, read_multilabel
from cutline.inputs.shapes import is_label_sets, is_nested, is_records, is_sparse, resolved, width
from cutline.measures import Goal
from cutline.messages import Option
from cutline.options import Settings, with_defaults
from cutline.rules import BaseRule
from cutline.tasks.binary import MemoryBinaryTask
from cutline.tasks.multiclass import MulticlassTask
from cutline.tasks.multilabel import MemoryMultilabelTask
from cutline.tasks.planned import read_planned
from cutline.tasks.segmented import MemorySegmentedTask
from cutline.tasks.support import (
    BINARY,
    LONG_TABLE,
    MULTICLASS,
    MULTILABEL,
    needing_rows,
    require_plannable,
    require_streamable,
)
from cutline.tasks.task import AnyTask

MOST_REPEATED = 20_000_000


def read_task(y_true: Any, y_score: Any, goal: Goal, settings: Settings) -> AnyTask:
    """Checked data of the kind that the truth calls for, which knows its columns' names."""
    task = _with_frequency(_read(y_true, y_score, goal, settings), settings)
    label = y_true if isinstance(y_true, str) else None
    score = y_score if isinstance(y_score, str) else None
    if label is None and score is None:
        return task
    origin = task.data.origin
    is_pattern = score not in (column_names(settings["data"]) or ())
    if score and is_pattern and origin.pos_label is not None:
        # Of a pattern's two columns, one for each class, the rule is for the positive one.
        score = score.replace("*", str(origin.pos_label))
    origin = replace(origin, label_column=label, score_column=score)
    return replace(task, data=replace(task.data, origin=origin))


def one_score_task(data: BinaryData, goal: Goal) -> AnyTask:
    kind = MemoryBinaryTask if data.segments is None else MemorySegmentedTask
    return kind(data, goal)


def as_tuned(rule: BaseRule, y_score: Any, settings: Settings) -> Settings:
    """Whatever the user left out of the way to read the rows, as the rule was tuned."""
    own = rule.reading_options() | {"classes": rule.needs.classes}
    if settings["data"] is None:  # There is no table in which to find the column.
        own["by"] = None
    if not isinstance(y_score, str):  # A long table's scores come by name, and a matrix is none.
        own["row_id"] = own["label_name"] = None
        # One threshold may serve many labels, which have no positive class.
        if width(resolved(y_score, settings["data"])) > 2:
            own["pos_label"] = None
    left_out = {name: value for name, value in own.items() if settings.get(name) is None}
    return with_defaults(settings, left_out, {"direction": rule.direction})


def _with_frequency(task: AnyTask, settings: Settings) -> AnyTask:
    """A frequency means that the row is repeated, so up to a point it simply is."""
    if task.data.frequency is None:
        return task
    if isinstance(settings["cv"], Iterable):
        reason = " repeats rows, so listed indices would not find them."
        raise InputError(Option("frequency"), reason, " Give a number of folds, or a splitter.")
    total = int(task.data.frequency.sum())
    if total * max(len(task.data.names), 1) <= MOST_REPEATED:
        return replace(task, data=task.data.repeated())
    obstacle = next(needing_rows(task.goal, settings), None)
    if isinstance(task.data, BinaryData) and obstacle is None:
        from cutline.tasks.lazy_tasks import counted_task

        return counted_task(task.data, task.goal)
    raise InputError(
        obstacle or "A score for each label or class",
        f" needs every row in memory, and {total:,} are too many. Thin the counts at random, as "
        "with numpy's binomial(counts, 0.01), which keeps the intervals honest.",
    )


def _read(y_true: Any, y_score: Any, goal: Goal, settings: Settings) -> AnyTask:
    if settings["plan"] is not None:
        require_plannable(goal, settings)
        return read_planned(y_true, y_score, goal, settings)
    is_long = settings["row_id"] is not None
    if is_long != (settings["label_name"] is not None):
        raise InputError("A long table needs ", Option("row_id"), " and ", Option("label_name"))
    if (frame := lazy_frame(settings["data"])) is not None:
        from cutline.inputs.lazy_data import read_lazy
        from cutline.tasks.lazy_tasks import lazy_task

        require_streamable(y_true, y_score, goal, settings)
        (LONG_TABLE if is_long else BINARY).require(goal, settings)
        return lazy_task(read_lazy(y_true, y_score, frame, settings), goal)
    if is_long:
        LONG_TABLE.require(goal, settings)
        return MemoryMultilabelTask(read_long(y_true, y_score, settings), goal)
    truth = resolved(y_true, settings["data"], besides=y_score)
    scores = resolved(y_score, settings["data"], besides=y_true)
    label_sets = is_nested(truth) and (is_label_sets(truth) or is_records(scores))
    if label_sets or width(truth) > 1:
        MULTILABEL.require(goal, settings)
        data = read_multilabel(truth, scores, settings, label_sets=label_sets)
        return MemoryMultilabelTask(data, goal)
    if is_sparse(scores):
        raise InputError("Sparse scores need a truth with a column for each label.")
    if width(scores) > 2:
        MULTICLASS.require(goal, settings)
        return MulticlassTask(read_multiclass(y_true, scores, settings), goal)
    BINARY.require(goal, settings)
    # By its name, a column can be named in messages.
    scores = y_score if isinstance(y_score, str) and width(scores) == 1 else scores
    return one_score_task(read_binary(y_true, scores, settings, goal.measure), goal)
