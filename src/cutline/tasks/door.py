"""Telling from a user's arguments which task they pose. That is settled here, once."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

from cutline.errors import InputError, ManyClassesError, NeedsMemoryError
from cutline.inputs.binary_data import BinaryData, read_binary
from cutline.inputs.cautions import check_indexes
from cutline.inputs.columns import column_names, lazy_frame
from cutline.inputs.combined_data import read_combined
from cutline.inputs.masks import flattened
from cutline.inputs.multiclass_data import read_multiclass
from cutline.inputs.multilabel_data import read_long, read_multilabel
from cutline.inputs.ordered_data import read_ordered
from cutline.inputs.priced_data import read_priced
from cutline.inputs.shapes import is_label_sets, is_nested, is_records, is_sparse, resolved, width
from cutline.measures import Goal
from cutline.measures.costs import CostMatrix
from cutline.messages import Option, Wording
from cutline.options import DEFAULTS, Settings, with_defaults
from cutline.rules import BaseRule
from cutline.rules.needs import Needs
from cutline.tasks.any_or_all import CombinedTask
from cutline.tasks.banded import BandedTask
from cutline.tasks.binary import MemoryBinaryTask
from cutline.tasks.graded import GradedTask
from cutline.tasks.joint import JointTask
from cutline.tasks.multiclass import MulticlassTask
from cutline.tasks.multilabel import MemoryMultilabelTask
from cutline.tasks.planned import read_planned
from cutline.tasks.priced import PricedTask
from cutline.tasks.segmented import MemorySegmentedTask
from cutline.tasks.support import (
    BANDED,
    BINARY,
    COMBINED,
    LONG_TABLE,
    MULTICLASS,
    MULTILABEL,
    ORDERED,
    PRICED,
    needing_rows,
    require_plannable,
    require_streamable,
)
from cutline.tasks.task import AnyTask

MOST_REPEATED = 20_000_000


def read_task(
    y_true: Any, y_score: Any, goal: Goal, settings: Settings, needs: Needs | None = None
) -> AnyTask:
    """Checked data of the kind that is called for, which knows its columns' names.

    The truth tells the kind, unless the goal does, or what a rule to be judged ``needs``.
    """
    if not (goal.combine or (needs and not needs.has_one_score)):
        y_true, y_score, settings = flattened(y_true, y_score, goal.measure, settings)
    task = _with_frequency(_read(y_true, y_score, goal, settings, needs or Needs()), settings)
    by_row = ("sample_weight", "frequency", "by", "groups", "time")
    given = {"y_true": y_true, "y_score": y_score} | {name: settings.get(name) for name in by_row}
    if cautions := tuple(check_indexes(given)):
        origin = replace(task.data.origin, cautions=task.data.origin.cautions + cautions)
        task = replace(task, data=replace(task.data, origin=origin))
    label = y_true if isinstance(y_true, str) else None
    score = y_score if isinstance(y_score, str) and not goal.combine else None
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
    if data.segments is not None:
        return (JointTask if goal.joint else MemorySegmentedTask)(data, goal)
    return MemoryBinaryTask(data, goal)


def as_tuned(rule: BaseRule, y_score: Any, settings: Settings) -> Settings:
    """Whatever the user left out of the way to read the rows, as the rule was tuned."""
    own = rule.reading_options() | {"classes": rule.needs.classes}
    if settings["data"] is None:  # There is no table in which to find the column.
        own["by"] = None
    if not isinstance(y_score, str):  # A long table's scores come by name, and a matrix is none.
        own["row_id"] = own["label_name"] = None
        # One threshold may serve many labels, which have no positive class.
        if rule.needs.has_one_score and width(resolved(y_score, settings["data"])) > 2:
            own["pos_label"] = None
    left_out = {name: value for name, value in own.items() if settings.get(name) is DEFAULTS[name]}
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
    if type(task) in (MemoryBinaryTask, MemorySegmentedTask) and obstacle is None:
        from cutline.tasks.lazy_tasks import counted_task

        return counted_task(cast(BinaryData, task.data), task.goal)
    raise InputError(
        obstacle or "This kind of rule",
        f" needs every row in memory, and {total:,} are too many. Thin the counts at random, as "
        "with numpy's binomial(counts, 0.01), which keeps the intervals honest.",
    )


def _read(y_true: Any, y_score: Any, goal: Goal, settings: Settings, needs: Needs) -> AnyTask:
    if settings["plan"] is not None:
        require_plannable(goal, settings)
        return read_planned(y_true, y_score, goal, settings)
    if task := _asked_for(y_true, y_score, goal, settings, needs):
        return task
    if goal.joint and settings["by"] is None:
        raise InputError(
            Option("joint"), " shares one goal among groups. Give those with ", Option("by")
        )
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
    if (
        width(scores) == 1
        and isinstance(goal.measure, CostMatrix)
        and len(goal.measure.amounts) > 2
    ):
        return _ordered(y_true, y_score, goal, settings)
    if goal.per_row:
        reason = " does not apply to one score and two classes, unless a cost differs by row. "
        remedy = Wording('Tune for cutline.cost(fp=5, fn="amount").', "Give --cost-fn a column.")
        raise InputError(Option("per_row"), reason, remedy)
    BINARY.require(goal, settings)
    try:
        return one_score_task(
            read_binary(y_true, _one_score(y_true, y_score, settings), settings, goal.measure), goal
        )
    except ManyClassesError:
        if not goal.measure.suits_order or settings["pos_label"] is not None or width(scores) > 1:
            raise
    return _ordered(y_true, y_score, goal, settings)


def _asked_for(
    y_true: Any, y_score: Any, goal: Goal, settings: Settings, needs: Needs
) -> AnyTask | None:
    """The kinds of task that shapes cannot tell. All of them need the rows in memory."""
    measure = goal.measure
    is_banded = measure.needs_bands or needs.scores == "bands"
    is_priced = needs.prices is not None or (goal.per_row and bool(measure.costs_by_row))
    is_ordered = measure.needs_order or settings["order"] is not None
    if not (goal.combine or is_banded or is_priced or is_ordered):
        return None
    if lazy_frame(settings["data"]) is not None:
        raise NeedsMemoryError("This kind of rule needs the rows in memory. Collect them first.")
    if goal.combine:
        COMBINED.require(goal, settings)
        return CombinedTask(read_combined(y_true, y_score, settings, measure, needs.columns), goal)
    if is_ordered:
        return _ordered(y_true, y_score, goal, settings)
    scores = _one_score(y_true, y_score, settings)
    if is_banded:
        BANDED.require(goal, settings)
        return BandedTask(read_binary(y_true, scores, settings), goal)
    PRICED.require(goal, settings)
    # A rule that was tuned on arrays of costs finds them where the measure does.
    is_own = needs.prices is not None and (settings["data"] is not None or not measure.costs_by_row)
    prices = needs.prices if is_own else {side: getattr(measure, side) for side in ("fp", "fn")}
    return PricedTask(read_priced(y_true, scores, settings, measure, prices or {}), goal)


def _one_score(y_true: Any, y_score: Any, settings: Settings) -> Any:
    """By its name, a column can be named in messages. A pattern may stand for both classes'."""
    scores = resolved(y_score, settings["data"], besides=y_true)
    return y_score if isinstance(y_score, str) and width(scores) == 1 else scores


def _ordered(y_true: Any, y_score: Any, goal: Goal, settings: Settings) -> AnyTask:
    ORDERED.require(goal, settings)
    if width(resolved(y_score, settings["data"], besides=y_true)) > 1:
        raise InputError(
            "Ordered classes are cut from one score. From a probability for each class, take the "
            "expected class: the sum of each probability times its class's position."
        )
    return GradedTask(read_ordered(y_true, y_score, settings), goal)
