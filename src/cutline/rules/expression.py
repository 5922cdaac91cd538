"""What a rule decides, as a small expression.

Each kind of rule says this once. `in_numpy`, `in_engine` and `in_sql` then work it out, so that
``predict``, a lazy frame and SQL cannot disagree.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from cutline.data.names import Names
from cutline.data.values import BETWEEN, Label
from cutline.errors import InputError
from cutline.measures import Direction
from cutline.measures.goal import Combine
from cutline.messages import Option, quoted
from cutline.rules.record import Tuning

# Stands in for a probability of zero, so that its logarithm is finite.
LEAST_PROBABILITY = 1e-300


@dataclass(frozen=True)
class Score:
    """A row's one score, or with a ``key`` one of several: a label's, a stage's or a model's.

    Attributes
    ----------
    column
        Where one of several was in tuning, if that is known.
    position
        Where it stands among scores that have no names.
    tuning
        Set if it was tuned apart from the rule's other scores, as a band's may be.
    """

    key: Label | None = None
    column: str | None = field(default=None, compare=False)
    position: int = field(default=0, compare=False)
    tuning: Tuning | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Field:
    """A column of the table that is read by its name, or one ``item`` of the list in it."""

    column: str
    item: int | None = None


@dataclass(frozen=True)
class Arithmetic:
    """In float64, whatever the types of the columns."""

    left: "Number"
    operator: Literal["+", "-", "*"]
    right: "Number"


@dataclass(frozen=True)
class Interpolated:
    """Linear between rising knots, and level beyond them."""

    value: "Number"
    knots: tuple[float, ...]
    heights: tuple[float, ...]

    @property
    def slopes(self) -> list[float]:
        """From each knot to the next."""
        steps = range(len(self.knots) - 1)
        rises = (self.heights[step + 1] - self.heights[step] for step in steps)
        return [rise / (self.knots[step + 1] - self.knots[step]) for step, rise in enumerate(rises)]


@dataclass(frozen=True)
class Compare:
    """True where the value is at least the threshold, or with ``"lower"`` at most."""

    value: "Number"
    direction: Direction
    threshold: float


@dataclass(frozen=True)
class Joined:
    """True where any of the conditions is, or all. A row needs every score that they read."""

    combine: Combine
    conditions: tuple["Decision", ...]


@dataclass(frozen=True)
class FirstOf:
    """One of the ``outcomes``: that of the first condition that holds.

    Each case has its outcome's position. A row needs no score that only later cases read.
    """

    outcomes: tuple[Label, ...]
    cases: tuple[tuple["Decision", int], ...]
    otherwise: int


@dataclass(frozen=True)
class Greatest:
    """Of ``outcomes`` that each have a score, the first whose score plus offset is greatest.

    With ``"lower"`` the scores are negated first, and with ``log_scale`` then logged. If there are
    ``thresholds``, an outcome whose own score does not reach its threshold becomes ``otherwise``.
    """

    outcomes: tuple[Label, ...]
    offsets: tuple[float, ...]
    direction: Direction
    log_scale: bool
    thresholds: tuple[float, ...] = ()
    otherwise: Label = ""

    @property
    def scores(self) -> list[Score]:
        return [Score(name, position=place) for place, name in enumerate(self.outcomes)]

    @cached_property
    def all_outcomes(self) -> tuple[Label, ...]:
        is_new = self.thresholds and self.otherwise not in self.outcomes
        return (*self.outcomes, self.otherwise) if is_new else self.outcomes

    @property
    def if_greatest(self) -> list[FirstOf]:
        """For each score, the decision where it is the greatest. A column has one type, so
        numbers become text beside a word."""
        names = self.all_outcomes
        if len({type(name) for name in names}) > 1 and any(isinstance(n, str) for n in names):
            names = tuple(map(str, names))
        if not self.thresholds:
            return [FirstOf((name,), (), 0) for name in names]
        way_out = names[self.all_outcomes.index(self.otherwise)]
        return [
            FirstOf((name, way_out), ((Compare(score, self.direction, threshold), 0),), 1)
            for name, score, threshold in zip(names, self.scores, self.thresholds, strict=False)
        ]


@dataclass(frozen=True, eq=False)
class Lookup:
    """The decision for each row's group. All are of one kind, and have the same outcomes."""

    groups: tuple[Label, ...]
    decisions: tuple["Decision", ...]
    otherwise: "Decision"

    @cached_property
    def names(self) -> Names:
        return Names(self.groups)

    def places(self, groups: Sequence[Any]) -> list[int | None]:
        """Where each group stands among the known ones, or None for one that gets `otherwise`."""
        places = self.names.find_or_refuse(groups, "group")
        if set(places) == {None} and any(BETWEEN in str(group) for group in groups):
            known = {frozenset(text.split(BETWEEN)) for text in self.names.texts}
            if any(frozenset(str(group).split(BETWEEN)) in known for group in groups):
                fault = (
                    f"The rule's groups are such as {quoted(self.groups[0])}. Keep that order in "
                )
                raise InputError(fault, Option("by"))
        return places

    @cached_property
    def branches(self) -> tuple["Decision", ...]:
        """Each group's, and last that of any other."""
        return (*self.decisions, self.otherwise)

    @cached_property
    def comparisons(self) -> list[Compare] | None:
        """The branches, if they differ in their thresholds alone."""
        alike = [branch for branch in self.branches if isinstance(branch, Compare)]
        if len(alike) < len(self.branches) or any(
            branch.value != alike[0].value for branch in alike
        ):
            return None
        return alike


Number: TypeAlias = Score | Field | Arithmetic | Interpolated | float
Decision: TypeAlias = Compare | Joined | FirstOf | Greatest | Lookup
Input: TypeAlias = Score | Field


def inputs_of(node: Decision | Number) -> list[Input]:
    """Whatever some row may need, each once."""
    return list(dict.fromkeys(_inputs(node, of_every_row=False)))


def inputs_of_every_row(node: Decision | Number) -> list[Input]:
    return list(dict.fromkeys(_inputs(node, of_every_row=True)))


def _inputs(node: Decision | Number, *, of_every_row: bool) -> Iterator[Input]:
    parts: list[Decision | Number] = []
    match node:
        case Score() | Field():
            yield node
        case Greatest():
            yield from node.scores
        case Arithmetic():
            parts = [node.left, node.right]
        case Interpolated() | Compare():
            parts = [node.value]
        case Joined():
            parts = list(node.conditions)
        case FirstOf():
            parts = [condition for condition, _ in node.cases[: 1 if of_every_row else None]]
        case Lookup() if of_every_row:
            first, *others = map(inputs_of_every_row, node.branches)
            yield from (needed for needed in first if all(needed in other for other in others))
        case Lookup():
            parts = list(node.branches)
    for part in parts:
        yield from _inputs(part, of_every_row=of_every_row)


def outcomes_of(decision: Decision) -> tuple[Label, ...] | None:
    """What it chooses among, or None if it is true or false."""
    if isinstance(decision, Lookup):
        return outcomes_of(decision.otherwise)
    if isinstance(decision, Greatest):
        return decision.all_outcomes
    return decision.outcomes if isinstance(decision, FirstOf) else None


def off_threshold(direction: Direction) -> float:
    """The threshold that flags nothing."""
    return math.inf if direction == "higher" else -math.inf


def flags_nothing(decision: Decision) -> bool:
    """Whether no score at all would be flagged, or get the first of several actions."""
    match decision:
        case Compare():
            return decision.threshold == off_threshold(decision.direction)
        case Joined():
            never = map(flags_nothing, decision.conditions)
            return all(never) if decision.combine == "any" else any(never)
        case FirstOf():
            return bool(decision.cases) and flags_nothing(decision.cases[0][0])
    return False


def ranking_of(decision: Decision) -> Direction | None:
    """Which flags a cap keeps: those of the highest value or the lowest. None if there is none."""
    if isinstance(decision, Lookup):
        return ranking_of(decision.otherwise)
    return decision.direction if isinstance(decision, Compare) else None


def takes_logarithms(decision: Decision) -> bool:
    if isinstance(decision, Lookup):
        return takes_logarithms(decision.otherwise)
    return isinstance(decision, Greatest) and decision.log_scale
