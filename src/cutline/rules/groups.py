"""A threshold for each group of rows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from cutline.arrays import Array, Bools
from cutline.data.columns import BETWEEN
from cutline.data.labels import Coded, look_alikes
from cutline.data.values import Label, match_groups, plain_label
from cutline.errors import InputError
from cutline.measures import Direction
from cutline.messages import Option, Wording, counted, quoted
from cutline.rules.applying import Needs, reaches, refuse_other_spellings
from cutline.rules.base import TwoModels
from cutline.rules.record import ScoreSource, Tuning
from cutline.rules.sql import Dialect, Sql, by_group
from cutline.rules.threshold import OneScoreRule, Rule

if TYPE_CHECKING:
    from cutline.rules.in_engine import Decision, LazyScores


@dataclass(frozen=True, repr=False, kw_only=True)
class GroupRule(OneScoreRule):
    """A threshold for each group of ``by``. ``rule["fr"]`` is one group's `Rule`.

    Attributes
    ----------
    groups : tuple of (label, Rule)
        The groups that have their own threshold.
    fallback : Rule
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

    groups: tuple[tuple[Label, Rule], ...]
    fallback: Rule
    column: str | None = None
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        if any(rule.direction != self.direction for _, rule in self.groups):
            raise InputError("All groups must flag scores in the same direction.")

    @property
    def direction(self) -> Direction:
        return self.fallback.direction

    @property
    def threshold(self) -> dict[Label, float]:
        """The threshold of each group that has its own."""
        return {group: rule.threshold for group, rule in self.groups}

    @property
    def _known_groups(self) -> frozenset[str]:
        """The groups that have their own threshold, as text."""
        return frozenset(str(group) for group, _ in self.groups)

    @property
    def _needs(self) -> Needs:
        return Needs(segments=self._known_groups, by=self.column)

    @property
    def _typical_threshold(self) -> float:
        thresholds = [*self.threshold.values(), self.fallback.threshold]
        finite = sorted(filter(math.isfinite, thresholds))
        # With none, any finite number says that groups may differ, unless they all agree.
        otherwise = thresholds[0] if len(set(thresholds)) == 1 else 0
        return finite[len(finite) // 2] if finite else otherwise

    @property
    def _scale_tuning(self) -> Tuning | None:
        """With the summary of all the tuning rows, which the fallback may hold."""
        pooled = self.fallback.tuning and self.fallback.tuning.summary
        return replace(self.tuning, summary=pooled) if self.tuning and pooled else self.tuning

    def _reading_options(self) -> dict[str, object]:
        is_joint = self.tuning and self.tuning.joint
        return super()._reading_options() | ({"joint": True} if is_joint else {})

    def __getitem__(self, group: Any) -> Rule:
        return self._rules_for([group])[0]

    def _rules_for(self, groups: Sequence[Any]) -> list[Rule]:
        """Each group's rule, whatever its type, its letter case and the spaces around it."""
        found = match_groups(groups, self.threshold)
        unseen = [group for group, at in zip(groups, found, strict=True) if at is None]
        if len(unseen) == len(groups) and BETWEEN in (self.column or ""):
            known = {frozenset(name.split(BETWEEN)) for name in self._known_groups}
            if any(frozenset(str(group).split(BETWEEN)) in known for group in unseen):
                fault = f"The rule's groups are of {self.column}. Keep that order in "
                raise InputError(fault, Option("by"))
        refuse_other_spellings(map(plain_label, unseen), self._known_groups, "group")
        return [self.fallback if at is None else self.groups[at][1] for at in found]

    def _flags(self, scores: Array, segments: Coded | None) -> Bools:
        assert segments is not None
        flagged = np.empty(len(scores), dtype=bool)
        for rule, rows in zip(self._rules_for(segments.classes), segments.members(), strict=True):
            flagged[rows] = reaches(scores[rows], rule.threshold, self.direction)
        return flagged

    def _expression(self, scores: "LazyScores") -> "Decision":
        groups = scores.keys()
        thresholds = (rule.threshold for rule in self._rules_for(groups))
        return scores.reaches(dict(zip(groups, thresholds, strict=True)), self.direction)

    def to_sql(
        self,
        column: str | None = None,
        *,
        by: str | None = None,
        dialect: Dialect = "ansi",
        table: str | None = None,
    ) -> str:
        """A condition that is true where flagged. ``by`` names the column of groups."""
        column = column or self.score_column
        return self._condition(self._sql(column, dialect, table), column, by)

    def _condition(self, sql: Sql, column: str | None, by: str | None = None) -> str:
        """`to_sql`, with a writer that other rules share."""
        if (by := by or self.column) is None:
            how = Wording('to_sql("score", by="site")', "--by site")
            raise InputError("SQL needs the column of groups, as in ", how, ".")
        if by == self.column and BETWEEN in by and all(BETWEEN in str(g) for g in self.threshold):
            raise InputError(
                f"Engines spell the values of {by} in different ways. Join them in a column of "
                f"another name, as in {quoted(next(iter(self.threshold)))}, and name that with ",
                Option("by"),
            )
        conditions = {group: rule._condition(sql, column) for group, rule in self.groups}
        otherwise = self.fallback._condition(sql, column)
        return by_group(sql, by, conditions, otherwise) if conditions else otherwise

    def _parts(self) -> tuple[str, str, dict[Any, str]]:
        rules = {"(any other)": self.fallback} | dict(self.groups)
        return (
            "group",
            "rule",
            {group: f"{self._verb} {rule._which_rows('score')}" for group, rule in rules.items()},
        )

    def _carried(self, scores: TwoModels) -> Self:
        matches = match_groups(scores.keys, self.threshold)

        def rows_of(group: int | None) -> TwoModels:
            return scores.only([key for key, match in enumerate(matches) if match == group])

        groups = tuple(
            (name, rule._carried(rows_of(place))) for place, (name, rule) in enumerate(self.groups)
        )
        fallback = self.fallback._carried(rows_of(None))
        parts = (fallback, *(rule for _, rule in groups))
        changed = sum(rule.tuning.changed or 0 for rule in parts if rule.tuning)
        tuning = scores.record(self._record, changed)
        return replace(self, groups=groups, fallback=fallback, tuning=tuning)

    def _reading(self, source: ScoreSource) -> Self:
        groups = tuple((name, rule._reading(source)) for name, rule in self.groups)
        return replace(
            super()._reading(source), groups=groups, fallback=self.fallback._reading(source)
        )

    def _monitored(self) -> tuple[None, Self]:
        return None, self

    def describe(self, score: str = "score") -> str:
        return f"{self._verb} {self._which_rows(score)}"

    def _which_rows(self, score: str) -> str:
        own = counted(len(self.groups), "threshold")
        group = self.column or "group"
        if all(rule.threshold == self.fallback.threshold for _, rule in self.groups):
            return f"{self.fallback._which_rows(score)}, in every {group}"
        return f"when {score} {self.fallback.comparison} its {group}'s threshold ({own})"


def kept_apart(
    own: Mapping[Label, Rule], seen: Iterable[Label], fallback: Rule
) -> tuple[tuple[Label, Rule], ...]:
    """The groups of a rule. One that was tuned as a small group is listed too, with the fallback,
    if it would otherwise be taken for another spelling of a large one."""
    small = [name for name in seen if name not in own]
    alike = look_alikes(small, set(map(str, own)))
    matches = zip(small, match_groups(small, own), strict=True)
    listed_too = [(name, fallback) for name, at in matches if at is not None or str(name) in alike]
    return (*own.items(), *listed_too)
