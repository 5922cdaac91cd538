"""From a call's arguments to a family of rules and its data. Each is settled here, once."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cutline.active.family import Planned
from cutline.active.plan import Plan
from cutline.data.accumulator import Accumulator
from cutline.data.binary import BinaryData
from cutline.data.cautions import refuse_confidence
from cutline.data.checked import CheckedData, Origin, ignored_labels, with_intersections
from cutline.data.classes import declared_order
from cutline.data.columns import DataObject, column_names, take_vector
from cutline.data.labels import encode
from cutline.errors import InputError, ManyClassesError, NeedsMemoryError
from cutline.families.accumulated import Accumulated, AccumulatedLabels
from cutline.families.alarms import Alarms
from cutline.families.bands import Triage
from cutline.families.base import AnyFamily
from cutline.families.cascade import Cascade
from cutline.families.classes import ClassOffsets, CutPoints
from cutline.families.flags import AnyOrAll, ByCost
from cutline.families.gaps import WithinGaps
from cutline.families.groups import ByGroup, JointGroups
from cutline.families.inputs import Inputs
from cutline.families.keys import PerKey
from cutline.families.labels import ByLabel, LongTable
from cutline.families.partial import PartlyLabelled
from cutline.families.threshold import Threshold
from cutline.families.top_class import TopClass
from cutline.families.units import Detection, Segmentation
from cutline.measures import Goal, Measure, find_measure
from cutline.measures.costs import CostMatrix
from cutline.messages import Message, Option, Part, Wording, quoted
from cutline.options import Options, make_goal
from cutline.rules import BaseRule
from cutline.rules.needs import Needs

MAX_REPEATED = 20_000_000
OF_OBJECTS: tuple[type[AnyFamily], ...] = (
    Detection,
    Segmentation,
    Cascade,
    Accumulated,
    PartlyLabelled,
    Alarms,
)


def prepare(
    y_true: Any,
    y_score: Any,
    measure: str | Measure | None,
    options: Options,
    wanted: BaseRule | Needs | None = None,
    *,
    tunes: bool = True,
) -> tuple[AnyFamily, CheckedData]:
    """The family that the call is for, and the rows as it reads them.

    ``wanted`` is the rule to be judged, or what one must read. With ``tunes``, one is fitted.
    """
    _require_table_as_data(y_true, y_score, options)
    options = with_intersections(options)
    if tunes and measure is None and isinstance(options.plan, Plan):
        measure, options = _as_planned(options.plan, options)
    if object_family := family_of(y_true):
        if options.zero_division is None:
            options = replace(options, zero_division=object_family.default_zero_division)
        measure = object_family.default_measure if measure is None else measure
    elif y_score is None and options.plan is None:
        raise InputError("Give labels and scores, or one object such as Detections or Masks.")
    goal = make_goal(measure, options, tests_means=object_family in (Cascade, Alarms))
    inputs = Inputs.of(y_true, y_score, goal, options, wanted or Needs())
    kind = object_family or pick_family(inputs, goal, tunes=tunes)
    if tunes and measure is None:
        goal = replace(goal, measure=find_measure(kind.default_measure))
    family = kind.of(goal, inputs)
    try:
        return read_for(with_groups(family, options, tunes=tunes), inputs, tunes=tunes)
    except ManyClassesError:
        _require_labels_first(inputs)
        raise


def _require_table_as_data(y_true: Any, y_score: Any, options: Options) -> None:
    is_table = options.data is None and not isinstance(y_true, DataObject)
    if is_table and isinstance(y_score, str) and y_score in (column_names(y_true) or ()):
        raise InputError(
            "The names of the columns come first, and their table after them, as in "
            f'tune({quoted(y_score)}, "score", data=table).'
        )


def _require_labels_first(inputs: Inputs) -> None:
    """For labels of many values: whether the scores have but two, as labels would."""
    if inputs.lazy_frame is not None or inputs.scores.width != 1:
        return
    data = inputs.options.data
    labels = take_vector(inputs.y_true, "y_true", data)
    has_fractions = labels.values.dtype.kind == "f" and (labels.values % 1 > 0).any()
    scores = take_vector(inputs.y_score, "y_score", data).values
    if has_fractions and np.isin(scores, (0, 1)).all():
        raise InputError(
            f"{labels.title} has fractions, as scores do, and the scores are all 0 or 1, as "
            "labels are. They seem to be swapped: give the labels first."
        ) from None


def _as_planned(plan: Plan, options: Options) -> tuple[str | Measure, Options]:
    """A plan's measure, and whichever of its requirements the call leaves out."""
    if not (plan.measure_saved or plan._own_measure):
        fault = f"The plan is for your own {plan.measure}, which a file holds only by name. Give "
        raise InputError(fault, Option("measure"), " again.")
    subject_to = plan.constraints if options.subject_to is None else options.subject_to
    guarantee = plan.guarantee if options.guarantee is None else options.guarantee
    planned = replace(options, subject_to=subject_to or None, guarantee=guarantee)
    return plan._own_measure or plan.measure, planned


def with_groups(family: AnyFamily, options: Options, *, tunes: bool) -> AnyFamily:
    """With ``by``, the layer that gives each group its own result, or its own rule."""
    goal = family.goal
    if options.by is None:
        if goal.joint:
            reason = " shares one goal among groups. Give those with "
            raise InputError(Option("joint"), reason, Option("by"))
        return family
    if not family.takes_gaps:
        return family.with_groups() or PerKey(goal, family)
    if tunes and (goal.gaps or not goal.per_group):
        return WithinGaps(goal, family)
    return (JointGroups if goal.joint else ByGroup)(goal, family)


def read_for(family: AnyFamily, inputs: Inputs, *, tunes: bool) -> tuple[AnyFamily, CheckedData]:
    """The rows as a family reads them, and the family with whatever it must know of them."""
    options = inputs.options
    is_object = isinstance(inputs.y_true, DataObject)
    if not is_object and inputs.lazy_frame is not None and options.plan is None:
        _require_streamable(family, inputs, tunes=tunes)
    family.require_supported(options, tunes=tunes)
    data = _with_frequency(family, family.read(inputs), options, tunes=tunes)
    if not is_object and (inputs.cautions or options.data is not None):
        data = replace(data, origin=_with_names(data, inputs))
    return family.for_rows(data) if tunes else family, data


def family_of(y_true: Any) -> type[AnyFamily] | None:
    """The family that a data object asks for."""
    if not isinstance(y_true, DataObject):
        return None
    if isinstance(y_true, Accumulator) and y_true.labels:
        return AccumulatedLabels
    return next(family for family in OF_OBJECTS if isinstance(y_true, family.data_type))


def after_the_data(y_true: Any, second: Any, third: Any) -> tuple[Any, Any]:
    """A data object stands for the first two arguments, so the third may be given second."""
    if not isinstance(y_true, DataObject) or second is None:
        return second, third
    if third is not None:
        raise InputError(f"{type(y_true).__name__} holds its own scores, so give no others.")
    return None, second


def pick_family(inputs: Inputs, goal: Goal, *, tunes: bool) -> type[AnyFamily]:
    """By the options, the measure or the rule to be judged, and else by the data's shape."""
    options = inputs.options
    measure = goal.measure
    if options.plan is not None:
        return Planned
    if goal.combine:
        return AnyOrAll
    if measure.needs_order or options.order is not None:
        return CutPoints
    if measure.needs_bands or inputs.needs.actions:
        return Triage
    if inputs.needs.prices is not None or (goal.per_row and measure.costs_by_row):
        return ByCost
    if inputs.is_long:
        return LongTable
    if inputs.lazy_frame is not None and options.otherwise is not None:
        return TopClass
    if inputs.lazy_frame is None:
        if inputs.has_labels:
            return ByLabel
        if _has_way_out(inputs, goal, tunes=tunes):
            return TopClass
        if inputs.scores.width > 2:
            return ClassOffsets
        if inputs.scores.width == 1 and _are_declared_grades(inputs, goal):
            return CutPoints
    if goal.per_row:
        reason = " does not apply to one score and two classes, unless a cost differs by row. "
        remedy = Wording('Tune for cutline.cost(fp=5, fn="amount").', "Give --cost-fn a column.")
        raise InputError(Option("per_row"), reason, remedy)
    return Threshold


def _has_way_out(inputs: Inputs, goal: Goal, *, tunes: bool) -> bool:
    """Whether classes may go unanswered: by name, by a price, or to meet a requirement."""
    is_priced = isinstance(goal.measure, CostMatrix) and goal.measure.way_out is not None
    if inputs.options.otherwise is not None or is_priced:
        return True
    if inputs.rule is not None and inputs.needs.has_one_score:
        return False
    width = inputs.scores.width
    return (width > 1 and goal.is_about_answers) or (width > 2 and tunes and bool(goal.constraints))


def _are_declared_grades(inputs: Inputs, goal: Goal) -> bool:
    """By a cost matrix, or by the labels' own type. A third label alone may be a slip."""
    if isinstance(goal.measure, CostMatrix):
        return len(goal.measure.amounts) > 2
    if not goal.measure.suits_order or inputs.options.pos_label is not None:
        return False
    if declared_order(inputs.truth) is None:
        return False
    classes = encode(take_vector(inputs.truth, "y_true")).classes
    return len(set(classes) - set(ignored_labels(inputs.options))) > 2


def _require_streamable(family: AnyFamily, inputs: Inputs, *, tunes: bool) -> None:
    """Refuse, for a lazy frame, what cannot be answered from tallies alone."""
    names = column_names(inputs.options.data) or []
    given = [name for name in (inputs.y_true, inputs.y_score) if name is not None]
    reason: Part | None = next(_needing_rows(family.goal, inputs.options, tunes=tunes), None)
    if not family.takes_lazy:
        reason = "This kind of rule"
    elif not all(isinstance(name, str) and (name in names or "*" not in name) for name in given):
        reason = "Anything but one column of labels and one of scores"
    if reason:
        remedy = " needs the rows in memory, not in a lazy frame. Collect it first."
        raise NeedsMemoryError(reason, remedy)


def _needing_rows(goal: Goal, options: Options, *, tunes: bool) -> Iterator[Part]:
    """Whatever is asked for that tallies cannot answer."""
    if len(options.alongside) > 1:
        yield "Comparing systems"
    yield from (Option(name) for name in ("time", "cv") if getattr(options, name) is not None)
    if goal.measure.costs_by_row:
        yield "A cost that differs by row"
    if goal.joint and tunes:
        yield Option("joint")
    if options.by is not None and options.groups is not None:
        yield Message(Option("by"), " together with ", Option("groups"))
    if options.row_id is None:
        return
    for name in ("sample_weight", "frequency", "by", "groups", "ignore_labels"):
        if getattr(options, name) is not None:
            yield Message("A long table with ", Option(name))
    if options.drop_missing:
        yield Message("A long table with ", Option("drop_missing"))
    average = goal.measure.average
    if average == "samples" or goal.bounds_labels:
        yield "Deciding on each row's labels together"
    other_shape = goal.per_label is not None and goal.per_label != (average == "macro")
    on_each = any(constraint.is_for_each_key for constraint in goal.constraints)
    if goal.method == "exact" and (
        other_shape or goal.measure.joins_labels or (average == "micro" and on_each)
    ):
        yield "An exact search that joins the labels"


def _with_frequency(
    family: AnyFamily, data: CheckedData, options: Options, *, tunes: bool
) -> CheckedData:
    """A frequency means that the row is repeated, so up to a point it simply is."""
    if data.frequency is None:
        return data
    if isinstance(options.cv, Iterable):
        reason = " repeats rows, so listed indices would not find them."
        raise InputError(Option("frequency"), reason, " Give a number of folds, or a splitter.")
    total = int(data.frequency.sum())
    if total * max(len(data.names), 1) <= MAX_REPEATED:
        return data.repeated()
    obstacle = next(_needing_rows(family.goal, options, tunes=tunes), None)
    if family.takes_lazy and obstacle is None and isinstance(data, BinaryData):
        from cutline.data.lazy import with_frequencies

        return with_frequencies(data)
    raise InputError(
        obstacle or "This kind of rule",
        f" needs every row in memory, and {total:,} are too many. Thin the counts at random, as "
        "with numpy's binomial(counts, 0.01), which keeps the intervals honest.",
    )


def _with_names(data: CheckedData, inputs: Inputs) -> Origin:
    """With the names of the columns, for a rule to find them by."""
    origin = data.origin
    label, score = inputs.column_names
    score = None if inputs.options.combine else score
    if label and score and origin.pos_label is not None and not origin.score_pair:
        refuse_confidence(inputs.options.data, label, score, data.scale, origin.pos_label)
    if score and (pair := origin.score_pair) and pair.classes and not pair.is_difference:
        # Of a pattern's two columns, one for each class, the rule is for the positive one.
        score = score.replace("*", str(pair.classes[pair.positive]))
    cautions = (*origin.cautions, *inputs.cautions)
    return replace(origin, label_column=label, score_column=score, cautions=cautions)
