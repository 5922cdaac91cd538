"""The options that the public functions share, as one value that the layers below can read."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar, get_args

from cutline.errors import InputError, one_of, share, whole_number
from cutline.measures import CATALOGUE, Direction, Goal, Measure, ZeroDivision, find_measure
from cutline.measures.catalogue import DEFAULT_MEASURE
from cutline.measures.goal import (
    EXACT,
    PRIOR,
    SMOOTH,
    Combine,
    Method,
    Requirements,
    parse_constraints,
)
from cutline.measures.measure import ZERO_DIVISIONS
from cutline.messages import Option


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is a keyword of some public function, with its default there.

    The last five are Cutline's own. ``alongside`` holds all compared systems' scores: a row that
    any lacks is dropped for all. ``classes`` are those of unnamed score columns, where a rule or a
    model knows them. ``score_pair`` is how a rule that is judged reads two scores a row.
    ``checks_fit`` is false in training, where a poor model's scores are no fault of the input.
    ``wants_intervals`` has the pixels of a bare stack of masks kept together by image.
    """

    data: Any = None
    sample_weight: Any = None
    frequency: Any = None
    pos_label: Any = None
    drop_missing: bool = False
    ignore_labels: Iterable[Any] | None = None
    row_id: Any = None
    label_name: Any = None
    plan: object = None

    method: Method = "smooth"
    direction: Direction = "higher"
    subject_to: Requirements = None
    guarantee: float | None = None
    prevalence: float | None = None
    zero_division: ZeroDivision | None = None
    background: Any = None
    otherwise: Any = None

    by: Any = None
    joint: bool = False
    per_group: bool = True
    combine: Combine | None = None
    order: Iterable[Any] | None = None
    hold: int | None = None
    quiet: int | None = None
    per_label: bool | None = None
    per_row: bool = False
    min_labels: int | None = None
    max_labels: int | None = None

    groups: Any = None
    time: Any = None
    cv: Any = None
    confidence_level: float = 0.95
    n_resamples: int = 500
    rng: Any = 0

    alongside: tuple[Any, ...] = ()
    classes: tuple[Any, ...] | None = None
    score_pair: Any = None
    checks_fit: bool = True
    wants_intervals: bool = False

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """The options among a function's arguments. A plan for lower scores sets the direction."""
        values = {name: value for name, value in arguments.items() if name in DEFAULTS}
        if values.get("plan") is not None and values.get("direction") in (None, "higher"):
            values["direction"] = getattr(values["plan"], "direction", "higher")
        return cls(**values)

    def given(self) -> list[str]:
        """The names of those that differ from their defaults."""
        others = (name for name, value in vars(self).items() if value is not DEFAULTS[name])
        # For a switch, false is as good as absent. Where the default is None, it is a choice.
        return [name for name in others if DEFAULTS[name] is not False or getattr(self, name)]


DEFAULTS = vars(Options())
T = TypeVar("T")


def make_goal(
    measure: str | Measure | None, options: Options, *, tests_means: bool = False
) -> Goal:
    """Check what is wanted: each option alone, and then against the others.

    With ``tests_means``, every measure is a mean over the rows, and so can be guaranteed.
    """
    least = _optional(whole_number, "min_labels", options)
    required = parse_constraints(options.subject_to)
    goal = Goal(
        DEFAULT_MEASURE if measure is None else find_measure(measure),
        one_of("method", options.method, get_args(Method)),
        one_of("direction", options.direction, get_args(Direction)),
        _optional(partial(one_of, choices=ZERO_DIVISIONS), "zero_division", options) or 0,
        tuple(constraint for constraint in required if not constraint.measure.is_across_groups),
        _optional(share, "guarantee", options),
        _optional(share, "prevalence", options),
        None if options.per_label is None else bool(options.per_label),
        bool(options.per_row),
        least,
        _optional(partial(whole_number, least=least or 1), "max_labels", options),
        bool(options.joint),
        _optional(partial(one_of, choices=get_args(Combine)), "combine", options),
        gaps=tuple(constraint for constraint in required if constraint.measure.is_across_groups),
        per_group=bool(options.per_group),
        hold=_optional(whole_number, "hold", options),
        quiet=_optional(whole_number, "quiet", options),
    )
    if options.by is None and (goal.gaps or not goal.per_group):
        subject = str(goal.gaps[0]) if goal.gaps else Option("per_group", False)
        raise InputError(subject, " is about groups. Give each row's with ", Option("by"))
    if goal.method == "prior" and goal.constraints:
        reason = " fixes the cut in advance, so it takes no constraints. Use "
        raise InputError(PRIOR, reason, EXACT, " or ", SMOOTH)
    if goal.guarantee is not None:
        _require_testable(goal, options, tests_means)
    return goal


def _optional(check: Callable[[str, object], T], name: str, options: Options) -> T | None:
    value = getattr(options, name)
    return None if value is None else check(name, value)


def _require_testable(goal: Goal, options: Options, tests_means: bool) -> None:
    """A guarantee's tests are for shares of rows of equal weight, drawn as new ones will be."""
    guarantee = Option("guarantee")
    if not (goal.constraints or goal.gaps):
        example = Option("subject_to", "precision>=0.9")
        raise InputError(guarantee, " is about constraints. Add one: ", example, ".")
    for name in ("prevalence", "sample_weight", "time"):
        if getattr(options, name) is not None:
            reason = " is valid only for a random sample of rows of equal weight, so not with "
            raise InputError(guarantee, reason, Option(name), ". Leave one of them out.")
    for constraint in (*goal.constraints, *goal.gaps):
        if not (tests_means or constraint.measure.is_testable) or not constraint.asks_for_better:
            testable = ", ".join(name for name, measure in CATALOGUE.items() if measure.is_testable)
            raise InputError(
                f"There is no exact test for {constraint}. ",
                guarantee,
                f" takes a floor on what should be high, or a ceiling on the rest, of: {testable}.",
            )
