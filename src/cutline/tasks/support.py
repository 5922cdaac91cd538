"""What each kind of task supports. Every refusal of an option for a task comes from here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cutline.errors import InputError, NeedsMemoryError
from cutline.inputs.columns import column_names
from cutline.measures.averages import for_labels
from cutline.measures.costs import CostMatrix
from cutline.measures.ends import ENDS, end_of
from cutline.measures.goal import PRIOR, Goal
from cutline.messages import Message, Option, Part
from cutline.options import DEFAULTS, Settings

# Every task takes these. Any other option is refused until a task lists it below.
_COMMON = (
    "data direction zero_division method subject_to alongside classes confidence_level "
    "n_resamples rng score_pair checks_fit"
)
_ALL_LABELLED = "sample_weight frequency groups time cv"
_TWO_CLASSES = f"{_ALL_LABELLED} pos_label ignore_labels drop_missing by prevalence guarantee"
_LABELS = f"{_ALL_LABELLED} guarantee per_label per_row min_labels max_labels"


@dataclass(frozen=True)
class Support:
    """What a task is called, its own options, and which special measures it takes."""

    subject: str
    options: str
    costs_by_row: bool = False
    ordered: bool = False
    cost_matrix: bool = False
    bands: bool = False

    @cached_property
    def _unsupported(self) -> list[str]:
        return [name for name in DEFAULTS if name not in f"{_COMMON} {self.options}".split()]

    def require(self, goal: Goal, settings: Settings) -> None:
        for name in self._unsupported:
            value = settings.get(name)
            # For a switch, false is as good as absent. Where the default is None, it is a choice.
            is_given = bool(value) if DEFAULTS[name] is False else value is not DEFAULTS[name]
            if is_given:
                raise self.refusal(Option(name))
        if goal.measure.costs_by_row and not self.costs_by_row:
            raise InputError(f"Costs by row do not apply to {self.subject}. Use fixed ones.")
        if isinstance(goal.measure, CostMatrix) and not self.cost_matrix:
            raise InputError("A cost matrix is for three or more classes. Use cutline.cost.")
        lacks_order = goal.measure.needs_order and not self.ordered
        if lacks_order or (goal.measure.needs_bands and not self.bands):
            raise InputError(
                f"{goal.measure.name} does not apply to {self.subject}. Choose another."
            )

    def refusal(self, option: Option) -> InputError:
        return InputError(option, f" does not apply to {self.subject}. Leave it out.")


BINARY = Support("one score and two classes", f"{_TWO_CLASSES} joint", costs_by_row=True)
COMBINED = Support("several scores with one decision", f"{_TWO_CLASSES} combine", costs_by_row=True)
PRICED = Support("a rule that reads each row's costs", f"{_TWO_CLASSES} per_row", costs_by_row=True)
BANDED = Support("bands", _TWO_CLASSES, bands=True)
ORDERED = Support(
    "ordered classes",
    f"{_ALL_LABELLED} ignore_labels drop_missing order",
    ordered=True,
    cost_matrix=True,
)
MULTILABEL = Support("several labels a row", f"{_LABELS} drop_missing")
LONG_TABLE = Support(
    "a long table of labels", f"{_LABELS} pos_label row_id label_name drop_missing"
)
MULTICLASS = Support(
    "a score for each class",
    f"{_ALL_LABELLED} ignore_labels drop_missing background",
    cost_matrix=True,
)
PLANNED = Support("rows chosen by a plan", "plan pos_label drop_missing guarantee")


def require_plannable(goal: Goal, settings: Settings) -> None:
    PLANNED.require(goal, settings)
    if goal.method == "prior":
        raise PLANNED.refusal(PRIOR)
    if settings["alongside"]:
        raise InputError(
            "A plan is for one system's scores, so it cannot compare. Leave out ", Option("plan")
        )


def require_tunable_classes(goal: Goal, support: Support) -> None:
    """A rule for several classes can be checked against constraints, but not tuned for them."""
    if goal.constraints:
        as_tags = " Or for a threshold for each class, give a 0/1 column of truth for each, and "
        refusal = support.refusal(Option("subject_to")).message
        raise InputError(
            refusal, *((as_tags, Option("per_label", True)) if support is MULTICLASS else ())
        )
    if goal.method == "prior":
        raise support.refusal(PRIOR)


def require_both_ends(goal: Goal) -> None:
    """With no constraint on one end, triage would put every row there."""
    for constraint in goal.constraints:
        if not constraint.asks_for_better:
            raise InputError(f"{constraint} asks for worse decisions. Turn it round.")
    ends = {end_of(constraint.measure) for constraint in goal.constraints}
    for end, measures in ENDS.items():
        if end not in ends:
            raise InputError(f"Say which rows to {end}, with a constraint on {measures}.")


def with_rule_shape(goal: Goal) -> Goal:
    """For several labels: settle ``per_label``, and refuse what cannot be done exactly."""
    measure = for_labels(goal.measure)
    per_label = measure.average == "macro" if goal.per_label is None else goal.per_label
    goal = replace(goal, measure=measure, per_label=per_label)
    if conflict := next(_label_conflicts(goal), None):
        raise InputError(*conflict)
    return goal


def _label_conflicts(goal: Goal) -> Iterator[tuple[Part, ...]]:
    by_row = goal.measure.average == "samples"
    alone = goal.per_label and goal.measure.average == "macro" and not goal.measure.joins_labels
    on_each = any(constraint.is_for_each_key for constraint in goal.constraints)
    averages = {constraint.measure.average for constraint in goal.constraints} - {None}
    needs_alone = " needs each label tuned alone: a _macro measure with a threshold for each label."
    if by_row and goal.per_label:
        yield "A per-example measure ties a row's labels together. Leave out ", Option("per_label")
    if goal.per_row and (not by_row or goal.constraints):
        yield Option("per_row", True), " needs a measure such as f1_samples, and no constraints."
    if by_row and on_each:
        yield ("A per-example measure takes constraints on micro averages: precision_micro>=0.9.",)
    if averages and (alone or averages != {"micro"}):
        yield (
            "A constraint applies to each label (precision>=0.9), or, unless each is tuned alone, "
            "to the micro average (precision_micro>=0.9).",
        )
    if goal.min_labels and on_each:
        yield Option("min_labels"), " forces flags that a label's constraints may forbid. Drop one."
    if goal.guarantee and not alone:
        yield Option("guarantee"), needs_alone
    if goal.method == "prior" and not alone:
        yield PRIOR, needs_alone


def require_streamable(y_true: Any, y_score: Any, goal: Goal, settings: Settings) -> None:
    """Refuse, for a lazy frame, what cannot be answered from tallies alone."""
    names = column_names(settings["data"]) or []
    if not all(isinstance(s, str) and (s in names or "*" not in s) for s in (y_true, y_score)):
        reason: Part | None = "Anything but one column of labels and one of scores"
    else:
        reason = next(needing_rows(goal, settings), None)
    if reason:
        remedy = " needs the rows in memory, not in a lazy frame. Collect it first."
        raise NeedsMemoryError(reason, remedy)


def needing_rows(goal: Goal, settings: Settings) -> Iterator[Part]:
    """Whatever is asked for that tallies cannot answer."""
    if len(settings["alongside"]) > 1:
        yield "Comparing systems"
    yield from (Option(name) for name in ("time", "cv") if settings.get(name) is not None)
    if goal.measure.costs_by_row:
        yield "A cost that differs by row"
    if settings["by"] is not None and settings["groups"] is not None:
        yield Message(Option("by"), " together with ", Option("groups"))
    if settings["row_id"] is None:
        return
    for name in ("sample_weight", "frequency", "groups"):
        if settings.get(name) is not None:
            yield Message("A long table with ", Option(name))
    if settings["drop_missing"]:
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
