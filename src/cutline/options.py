"""Every option of the public functions, declared once: its name, its type and its default.

A function takes ``**options: Unpack[SomeOptions]``, so type checkers know them all, and
`takes_options` shows them in its signature. An option with no `Default` defaults to None.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial, wraps
from inspect import Parameter
from typing import Annotated, Any, NamedTuple, TypedDict, TypeVar, cast, get_args, get_type_hints

from cutline import progress
from cutline.errors import InputError, one_of, share, whole_number
from cutline.measures import CATALOGUE, find_measure
from cutline.measures.constraints import Requirements, parse_constraints
from cutline.measures.goal import EXACT, PRIOR, SMOOTH, Combine, Direction, Goal, Method
from cutline.measures.measure import ZERO_DIVISIONS, Measure, ZeroDivision
from cutline.messages import Option


class Default(NamedTuple):
    value: object


class DataOption(TypedDict, total=False):
    data: Any


class ZeroDivisionOption(TypedDict, total=False):
    zero_division: Annotated[ZeroDivision, Default(0)]


class RowOptions(DataOption, total=False):
    """How to read the rows: the options of `calibrate`."""

    sample_weight: Any
    pos_label: Any
    drop_missing: Annotated[bool, Default(False)]
    ignore_labels: Iterable[Any] | None


class MeasureOptions(RowOptions, ZeroDivisionOption, total=False):
    prevalence: float | None


class DecideOptions(DataOption, ZeroDivisionOption, total=False):
    min_labels: int | None
    max_labels: int | None


class CurveOptions(MeasureOptions, total=False):
    direction: Annotated[Direction | Mapping[str, Direction], Default("higher")]


class ConstraintOptions(MeasureOptions, total=False):
    subject_to: Requirements
    guarantee: float | None


class SearchOptions(ConstraintOptions, total=False):
    method: Annotated[Method, Default("exact")]


class LongTableOptions(TypedDict, total=False):
    row_id: Any
    label_name: Any


class SegmentOptions(TypedDict, total=False):
    by: Any


class RuleKindOptions(TypedDict, total=False):
    joint: Annotated[bool, Default(False)]
    combine: Combine | None
    order: Iterable[Any] | None


class BackgroundOption(TypedDict, total=False):
    background: Any


class FrequencyOption(TypedDict, total=False):
    frequency: Any


class PlanOption(TypedDict, total=False):
    plan: object


class IntervalOptions(TypedDict, total=False):
    groups: Any
    confidence_level: Annotated[float, Default(0.95)]
    rng: Annotated[Any, Default(0)]


class HoldOutOptions(IntervalOptions, total=False):
    cv: Any
    time: Any
    n_resamples: Annotated[int, Default(500)]


class PlainOptions(
    SearchOptions,
    CurveOptions,
    DecideOptions,
    LongTableOptions,
    FrequencyOption,
    BackgroundOption,
    PlanOption,
    total=False,
):
    """The options of `tune` but for those that change the type of the rule."""

    per_label: bool | None


class UnsegmentedOptions(PlainOptions, total=False):
    per_row: Annotated[bool, Default(False)]


class TuneOptions(UnsegmentedOptions, SegmentOptions, RuleKindOptions):
    """Those of `tune`."""


class TriageOptions(RowOptions, FrequencyOption, total=False):
    """Those of `triage`."""

    guarantee: float | None
    prevalence: float | None
    method: Annotated[Method, Default("exact")]
    direction: Annotated[Direction, Default("higher")]


class ValidateOptions(TuneOptions, HoldOutOptions):
    """Those of `validate` and `compare`."""


class EvaluateOptions(
    ConstraintOptions,
    FrequencyOption,
    BackgroundOption,
    LongTableOptions,
    SegmentOptions,
    RuleKindOptions,
    IntervalOptions,
    PlanOption,
):
    """Those of `evaluate`."""


class SampleOptions(DataOption, ZeroDivisionOption, total=False):
    """Those of `sample`."""

    subject_to: Requirements
    guarantee: float | None
    direction: Annotated[Direction, Default("higher")]
    pos_label: Any
    drop_missing: Annotated[bool, Default(False)]
    rng: Annotated[Any, Default(0)]


class UnsegmentedBudgetOptions(DataOption, FrequencyOption, total=False):
    guarantee: float | None
    direction: Annotated[Direction, Default("higher")]
    sample_weight: Any
    drop_missing: Annotated[bool, Default(False)]


class BudgetOptions(UnsegmentedBudgetOptions, SegmentOptions):
    """Those of `budget`."""


class CarryOptions(DataOption, SegmentOptions):
    """Those of `carry_over`."""


class MonitorOptions(DataOption, SegmentOptions, total=False):
    """Those of `monitor` that other functions have too."""

    time: Any
    pos_label: Any
    drop_missing: Annotated[bool, Default(False)]
    ignore_labels: Iterable[Any] | None
    confidence_level: Annotated[float, Default(0.95)]
    rng: Annotated[Any, Default(0)]


class ScorerOptions(ZeroDivisionOption, BackgroundOption, total=False):
    """Those of `scorer`."""

    subject_to: Requirements
    guarantee: float | None
    method: Annotated[Method, Default("exact")]
    prevalence: float | None
    pos_label: Any
    drop_missing: Annotated[bool, Default(False)]
    ignore_labels: Iterable[Any] | None
    per_label: bool | None
    min_labels: int | None
    max_labels: int | None


class TrainOptions(SearchOptions, SegmentOptions, HoldOutOptions):
    """Those of ``cutline train``."""


class Settings(ValidateOptions, total=False):
    """Every option, given or not, and some that Cutline sets for itself.

    ``alongside`` holds all compared systems' scores: a row that any lacks is dropped for all.
    ``classes`` are those of unnamed score columns, where a rule or a model knows them.
    ``score_pair`` is how a rule that is judged reads two scores a row. ``checks_fit`` is false
    while a model is being trained, since a poor model's scores are then no fault of the input.
    """

    alongside: Annotated[tuple[Any, ...], Default(())]
    classes: tuple[Any, ...] | None
    score_pair: Any
    checks_fit: Annotated[bool, Default(True)]


DEFAULTS = {
    name: hint.__metadata__[0].value if hasattr(hint, "__metadata__") else None
    for name, hint in Settings.__annotations__.items()
}
T = TypeVar("T")
FunctionT = TypeVar("FunctionT", bound=Callable[..., object])


def with_defaults(*options: Mapping[str, object], measure: object = None) -> Settings:
    """Every option's value. Later mappings outrank earlier ones, and some set other defaults."""
    settings = dict(DEFAULTS)
    for each in options:
        if (plan := each.get("plan")) is not None:
            settings |= {"method": "smooth", "direction": getattr(plan, "direction", "higher")}
        # Exact thresholds for several scores each stop just short of a false alarm, and so overrun
        # any budget. An exact cut on savings chases the few largest amounts.
        is_priced = each.get("per_row") and getattr(measure, "costs_by_row", None)
        if each.get("combine") is not None or is_priced:
            settings["method"] = "smooth"
    for each in options:
        settings.update(each)
    return cast(Settings, settings)


def takes_options(function: FunctionT) -> FunctionT:
    """Spell out ``**options`` in the signature, and refuse any other keyword."""
    signature = inspect.signature(function)
    *own, options = signature.parameters.values()
    (declared,) = get_args(options.annotation)
    spelt_out = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=DEFAULTS[name], annotation=hint)
        for name, hint in get_type_hints(declared).items()
    ]
    signature = signature.replace(parameters=[*own, *spelt_out])

    @wraps(function)
    def checked(*arguments: object, **keywords: object) -> object:
        if unknown := keywords.keys() - signature.parameters.keys():
            name = min(unknown)
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument {name!r}")
        with progress.showing():
            return function(*arguments, **keywords)

    vars(checked)["__signature__"] = signature
    return cast(FunctionT, checked)


def make_goal(measure: str | Measure, settings: Settings) -> Goal:
    """Check what is wanted: each option alone, and then against the others."""
    least = _optional(whole_number, "min_labels", settings)
    goal = Goal(
        find_measure(measure),
        one_of("method", settings["method"], get_args(Method)),
        one_of("direction", settings["direction"], get_args(Direction)),
        one_of("zero_division", settings["zero_division"], ZERO_DIVISIONS),
        parse_constraints(settings["subject_to"]),
        _optional(share, "guarantee", settings),
        _optional(share, "prevalence", settings),
        None if settings["per_label"] is None else bool(settings["per_label"]),
        bool(settings["per_row"]),
        least,
        _optional(partial(whole_number, least=least or 1), "max_labels", settings),
        bool(settings["joint"]),
        _optional(partial(one_of, choices=get_args(Combine)), "combine", settings),
    )
    if goal.method == "prior" and goal.constraints:
        reason = " fixes the cut in advance, so it takes no constraints. Use "
        raise InputError(PRIOR, reason, EXACT, " or ", SMOOTH)
    if goal.guarantee is not None:
        _require_testable(goal, settings)
    return goal


def _optional(check: Callable[[str, object], T], name: str, settings: Settings) -> T | None:
    value = settings.get(name)
    return None if value is None else check(name, value)


def _require_testable(goal: Goal, settings: Settings) -> None:
    """A guarantee's tests are exact only for shares of independent rows of equal weight."""
    guarantee = Option("guarantee")
    if not goal.constraints:
        example = Option("subject_to", "precision>=0.9")
        raise InputError(guarantee, " is about constraints. Add one: ", example, ".")
    for name in ("prevalence", "sample_weight", "groups", "time"):
        if settings.get(name) is not None:
            reason = " is valid only for independent rows of equal weight, so not with "
            raise InputError(guarantee, reason, Option(name), ". Leave one of them out.")
    for constraint in goal.constraints:
        if constraint.measure.exact_test is None or not constraint.asks_for_better:
            testable = ", ".join(name for name, each in CATALOGUE.items() if each.exact_test)
            raise InputError(
                f"There is no exact test for {constraint}. ",
                guarantee,
                f" takes a floor on what should be high, or a ceiling on the rest, of: {testable}.",
            )
