"""A rule for each group of rows."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, cast

from cutline.data.names import Names, match_names
from cutline.data.values import Label
from cutline.errors import InputError, one_of
from cutline.measures import Direction, Measure
from cutline.messages import counted
from cutline.rules.base import KINDS, BaseRule, TwoModels
from cutline.rules.codec import decode_fields
from cutline.rules.expressed import ExpressedRule
from cutline.rules.expression import Lookup, Score, outcomes_of
from cutline.rules.needs import Needs
from cutline.rules.record import ScoreSource, Tuning
from cutline.rules.threshold import Rule

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    PartT = TypeVar("PartT", bound=ExpressedRule, default=Rule)
else:
    from typing import TypeVar

    PartT = TypeVar("PartT", bound=ExpressedRule)


@dataclass(frozen=True, repr=False, kw_only=True)
class GroupRule(ExpressedRule, Generic[PartT]):
    """A rule for each group of ``by``, all of one kind. ``rule["fr"]`` is one group's.

    Attributes
    ----------
    groups : tuple of (label, rule)
        The groups that have their own rule: a `Rule`, unless another kind was tuned.
    fallback : BaseRule
        For groups that were small or unseen.
    column : str or None
        Where the groups came from, if they came from a named column.

    Examples
    --------
    >>> rule = cutline.tune([0, 1] * 10, [1, 3] * 5 + [5, 9] * 5, by=["en"] * 10 + ["fr"] * 10)
    >>> rule.threshold
    {'en': 3.0, 'fr': 9.0}
    >>> rule.predict([4, 4], by=["en", "fr"])
    array([ True, False])
    """

    kind: ClassVar[str] = "groups"

    groups: tuple[tuple[Label, PartT], ...]
    fallback: PartT
    column: str | None = None
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        fallback = self.fallback
        if not isinstance(fallback, ExpressedRule) or fallback._needs.segments is not None:
            raise InputError("Each group takes one rule that has SQL, and no groups of its own.")
        outcomes = outcomes_of(fallback._decision)
        for _, rule in self.groups:
            if type(rule) is not type(fallback) or (
                outcomes and outcomes_of(rule._decision) != outcomes
            ):
                raise InputError("All groups must have one kind of rule, with the same outcomes.")
            # A rule for costs follows its curve, which may run either way in a few rows.
            if rule.direction != self.direction and not fallback._needs.prices:
                raise InputError("All groups must flag scores in the same direction.")

    @property
    def direction(self) -> Direction:
        return self.fallback.direction

    @property
    def threshold(self) -> dict[Label, Any]:
        """The ``threshold`` of each group that has its own rule."""
        return {group: rule.threshold for group, rule in self.groups}

    @property
    def switched_off(self) -> frozenset[Label]:
        return frozenset(group for group, rule in self.groups if rule._is_switched_off)

    @cached_property
    def _needs(self) -> Needs:
        needs = self.fallback._needs
        # A cascade may ask other stages in each group.
        columns = [name for rule in self._rules for name in rule._needs.columns or ()]
        return replace(
            needs,
            segments=frozenset(str(group) for group, _ in self.groups),
            by=self.column,
            columns=needs.columns if needs.columns is None else tuple(dict.fromkeys(columns)),
        )

    @property
    def _rules(self) -> list[PartT]:
        return [self.fallback, *(rule for _, rule in self.groups)]

    def _express(self) -> Lookup:
        decisions = tuple(rule._decision for _, rule in self.groups)
        return Lookup(tuple(self.threshold), decisions, self.fallback._decision)

    def _condition(self: "GroupRule[Rule]", score: Score) -> Lookup:
        """The same decision on another score, as one band of several reads its own."""
        decisions = tuple(rule._condition(score) for _, rule in self.groups)
        return Lookup(tuple(self.threshold), decisions, self.fallback._condition(score))

    @property
    def _typical_threshold(self) -> float:
        """For thresholds on one score, the median of the finite ones."""
        thresholds: list[float] = [rule.threshold for rule in self._rules]
        if finite := sorted(filter(math.isfinite, thresholds)):
            return finite[len(finite) // 2]
        # If no threshold is finite, return the common one, or else 0.
        return thresholds[0] if len(set(thresholds)) == 1 else 0

    @cached_property
    def _scale_tuning(self) -> Tuning | None:
        """With the summary of all the tuning rows, which the fallback may hold."""
        pooled = self.fallback.tuning and self.fallback.tuning.summary
        return replace(self.tuning, summary=pooled) if self.tuning and pooled else self.tuning

    def _reading_options(self) -> dict[str, object]:
        shares_one_goal = self.tuning and self.tuning.joint
        options = self.fallback._reading_options() | super()._reading_options()
        return options | ({"joint": True} if shares_one_goal else {})

    def _saved_measure(self) -> Measure | None:
        is_threshold = isinstance(self.fallback, Rule)
        return super()._saved_measure() if is_threshold else self.fallback._saved_measure()

    def __getitem__(self, group: Any) -> PartT:
        return self._rules_for([group])[0]

    def _rules_for(self, groups: Sequence[Any]) -> list[PartT]:
        places = cast(Lookup, self._decision).places(groups)
        return [self.fallback if place is None else self.groups[place][1] for place in places]

    @property
    def _of_other_groups(self) -> PartT:
        return self.fallback

    def band(self, action: str) -> BaseRule:
        return self._with_each(lambda rule: rule.band(action))

    def _with_each(self, change: Callable[[PartT], BaseRule]) -> "GroupRule[Any]":
        """The same groups, each with a rule that is made from its own."""
        groups = tuple((name, change(rule)) for name, rule in self.groups)
        rules: dict[str, Any] = {"groups": groups, "fallback": change(self.fallback)}
        return GroupRule(**rules, column=self.column, tuning=self.tuning)

    def _parts(self) -> tuple[str, str, dict[Any, str]]:
        rules = {"(any other)": self.fallback} | dict(self.groups)
        words = {group: rule.describe() for group, rule in rules.items()}
        return (
            "group",
            "rule",
            {group: re.sub("^flag", self._verb, text) for group, text in words.items()},
        )

    def _carried(self, scores: TwoModels) -> Self:
        places = match_names(scores.groups, self.threshold)

        def rows_of(group: int | None) -> TwoModels:
            return scores.in_groups([key for key, place in enumerate(places) if place == group])

        groups = tuple(
            (name, rule._carried(rows_of(place))) for place, (name, rule) in enumerate(self.groups)
        )
        moved = replace(self, groups=groups, fallback=self.fallback._carried(rows_of(None)))
        changed = sum(rule.tuning.changed or 0 for rule in moved._rules if rule.tuning)
        return moved._with_tuning(scores.record(self._record, changed))

    def _reading(self, source: ScoreSource) -> Self:
        groups = tuple((name, rule._reading(source)) for name, rule in self.groups)
        return replace(
            super()._reading(source), groups=groups, fallback=self.fallback._reading(source)
        )

    def _monitored(self) -> tuple[str | None, BaseRule]:
        if not (isinstance(self.fallback, Rule) or self._needs.actions):
            return super()._monitored()
        action, _ = self.fallback._monitored()
        if action is None:
            return None, self
        return action, self.band(action)._with_tuning(self.fallback.band(action).tuning)

    def describe(self, score: str = "score") -> str:
        if isinstance(self.fallback, Rule):
            return f"{self._verb} {self._which_rows(score)}"
        group = self.column or "group"
        if all(rule._decision == self.fallback._decision for _, rule in self.groups):
            return f"{self.fallback.describe(score)}, in every {group}"
        return f"decide by the rule of each {group} ({counted(len(self.groups), 'rule')})"

    def _which_rows(self, score: str) -> str:
        """For thresholds on one score."""
        fallback = cast(Rule, self.fallback)
        group = self.column or "group"
        if all(rule.threshold == fallback.threshold for _, rule in self.groups):
            return f"{fallback._which_rows(score)}, in every {group}"
        thresholds = counted(len(self.groups), "threshold")
        return f"when {score} {fallback.comparison} its {group}'s threshold ({thresholds})"

    def to_dict(self) -> dict[str, Any]:
        """A file says what kind of rule the groups have, unless that is a threshold."""
        of_kind = {} if isinstance(self.fallback, Rule) else {"each": self.fallback.kind}
        return of_kind | super().to_dict()

    @classmethod
    def _from_dict(cls, content: Any, where: str = "") -> Self:
        kind = content.get("each", Rule.kind) if isinstance(content, dict) else Rule.kind
        part: Any = KINDS[one_of("each", kind, list(KINDS))]
        kinds = {
            "each": str,
            "groups": tuple[tuple[Label, part], ...],
            "fallback": part,
            "column": str | None,
            "tuning": Tuning | None,
        }
        fields = decode_fields(content, kinds, where, optional=["each"])
        fields.pop("each", None)
        return cls(**fields)


def kept_apart(
    with_own_rule: Mapping[Label, PartT], seen: Iterable[Label], fallback: PartT
) -> tuple[tuple[Label, PartT], ...]:
    """The groups of a rule. One that was tuned as a small group is listed too, with the fallback,
    if it would otherwise be taken for another spelling of a large one."""
    small = [name for name in seen if name not in with_own_rule]
    names = Names(with_own_rule)
    alike = names.look_alikes(small)
    confusable = [
        name
        for name, place in zip(small, names.find(small), strict=True)
        if place is not None or str(name) in alike
    ]
    return (*with_own_rule.items(), *((name, fallback) for name in confusable))
