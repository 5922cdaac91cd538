"""Telling from a user's arguments which task they pose. That is settled here, once."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

from cutline.errors import InputError, NeedsMemoryError
from cutline.inputs.binary_data import BinaryData, read_binary
from cutline.inputs.cautions import (
    ONE_HOT,
    refuse_confidence,
    refuse_sheet,
    require_same_order,
)
from cutline.inputs.coding import encode
from cutline.inputs.columns import column_names, lazy_frame, take_vector
from cutline.inputs.combined_data import read_combined
from cutline.inputs.containers import ScoreTable, read_scores, unpacked
from cutline.inputs.dropping import ignored_labels
from cutline.inputs.masks import flattened
from cutline.inputs.multiclass_data import one_hot_classes, read_multiclass
from cutline.inputs.multilabel_data import read_long, read_multilabel
from cutline.inputs.ordered_data import declared_order, read_ordered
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
    by_row = ("sample_weight", "frequency", "by", "groups", "time", "data")
    given = {"y_true": y_true, "y_score": y_score} | {name: settings.get(name) for name in by_row}
    require_same_order(given | goal.measure.costs_by_row)
    if settings["plan"] is None:
        refuse_sheet(column_names(settings["data"]) or (), "The table")
    if not (goal.combine or (needs and not needs.has_one_score)):
        y_true, y_score, settings = flattened(y_true, y_score, goal, settings)
    task = _with_frequency(_read(y_true, y_score, goal, settings, needs or Needs()), settings)
    label = y_true if isinstance(y_true, str) else None
    score = y_score if isinstance(y_score, str) and not goal.combine else None
    if label is None and score is None:
        return task
    origin = task.data.origin
    if label and score and origin.pos_label is not None and not origin.score_pair:
        refuse_confidence(settings["data"], label, score, task.data.scale, origin.pos_label)
    if score and (pair := origin.score_pair) and pair.classes and not pair.is_difference:
        # Of a pattern's two columns, one for each class, the rule is for the positive one.
        score = score.replace("*", str(pair.classes[pair.positive]))
    origin = replace(origin, label_column=label, score_column=score)
    return replace(task, data=replace(task.data, origin=origin))


def one_score_task(data: BinaryData, goal: Goal) -> AnyTask:
    if data.segments is not None:
        return (JointTask if goal.joint else MemorySegmentedTask)(data, goal)
    return MemoryBinaryTask(data, goal)


def as_tuned(rule: BaseRule, y_score: Any, settings: Settings) -> Settings:
    """Whatever the user left out of the way to read the rows, as the rule was tuned."""
    own = rule.reading_options() | {"classes": rule.needs.classes, "score_pair": rule.score_pair}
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
    scores = unpacked(resolved(y_score, settings["data"], besides=y_true))
    label_sets = is_nested(truth) and (is_label_sets(truth) or is_records(scores))
    may_be_one_hot = not label_sets and width(truth) > 1 and not _wants_labels(goal, needs)
    if may_be_one_hot and (one_hot := one_hot_classes(truth, scores)):
        task = _one_class_a_row(*one_hot, goal, settings)
        origin = replace(task.data.origin, cautions=(*task.data.origin.cautions, ONE_HOT))
        return replace(task, data=replace(task.data, origin=origin))
    if label_sets or width(truth) > 1:
        MULTILABEL.require(goal, settings)
        data = read_multilabel(truth, scores, settings, label_sets=label_sets)
        return MemoryMultilabelTask(data, goal)
    if is_sparse(scores):
        raise InputError("Sparse scores need a truth with a column for each label.")
    return _one_class_a_row(y_true, read_scores(y_score, settings["data"], y_true), goal, settings)


def _wants_labels(goal: Goal, needs: Needs) -> bool:
    """Whether anything says that a truth with one label in each row is of tags all the same."""
    has_options = goal.per_label is not None or goal.per_row or goal.bounds_labels
    return has_options or goal.measure.average == "samples" or needs.scores == "labels"


def _one_class_a_row(y_true: Any, scores: ScoreTable, goal: Goal, settings: Settings) -> AnyTask:
    if scores.width > 2:
        MULTICLASS.require(goal, settings)
        return MulticlassTask(read_multiclass(y_true, scores, settings), goal)
    if scores.width == 1 and _are_declared_grades(y_true, goal, settings):
        return _ordered(y_true, scores, goal, settings)
    if goal.per_row:
        reason = " does not apply to one score and two classes, unless a cost differs by row. "
        remedy = Wording('Tune for cutline.cost(fp=5, fn="amount").', "Give --cost-fn a column.")
        raise InputError(Option("per_row"), reason, remedy)
    BINARY.require(goal, settings)
    return one_score_task(read_binary(y_true, scores, settings, goal.measure), goal)


def _are_declared_grades(y_true: Any, goal: Goal, settings: Settings) -> bool:
    """By a cost matrix, or by the labels' own type. A third label alone may be a slip."""
    if isinstance(goal.measure, CostMatrix):
        return len(goal.measure.amounts) > 2
    if not goal.measure.suits_order or settings["pos_label"] is not None:
        return False
    labels = resolved(y_true, settings["data"])
    if declared_order(labels) is None:
        return False
    classes = encode(take_vector(labels, "y_true")).classes
    return len(set(classes) - set(ignored_labels(settings))) > 2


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
    scores = read_scores(y_score, settings["data"], besides=y_true)
    if is_ordered:
        return _ordered(y_true, scores, goal, settings)
    if is_banded:
        BANDED.require(goal, settings)
        return BandedTask(read_binary(y_true, scores, settings), goal)
    PRICED.require(goal, settings)
    # A rule that was tuned on arrays of costs finds them where the measure does.
    is_own = needs.prices is not None and (settings["data"] is not None or not measure.costs_by_row)
    prices = needs.prices if is_own else {side: getattr(measure, side) for side in ("fp", "fn")}
    return PricedTask(read_priced(y_true, scores, settings, measure, prices or {}), goal)


def _ordered(y_true: Any, scores: ScoreTable, goal: Goal, settings: Settings) -> AnyTask:
    ORDERED.require(goal, settings)
    if scores.width > 1:
        raise InputError(
            "Ordered classes are cut from one score. From a probability for each class, take the "
            "expected class: the sum of each probability times its class's position."
        )
    return GradedTask(read_ordered(y_true, scores, settings), goal)
