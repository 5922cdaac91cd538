"""A threshold for each group of rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cutline.arrays import Array, Bools
from cutline.errors import InputError
from cutline.inputs.coding import Coded
from cutline.inputs.same_value import Label, find_each, plain_label
from cutline.measures import Direction
from cutline.messages import counted
from cutline.rules.applying import reaches, warn_of_spellings
from cutline.rules.needs import Needs
from cutline.rules.one_score import OneScoreRule
from cutline.rules.record import Tuning
from cutline.rules.sql import Dialect, Sql
from cutline.rules.threshold import Rule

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
    def known_groups(self) -> frozenset[str]:
        """The groups that have their own threshold, as text."""
        return frozenset(str(group) for group, _ in self.groups)

    @property
    def needs(self) -> Needs:
        return Needs(segments=self.known_groups, by=self.column)

    @property
    def typical_threshold(self) -> float:
        thresholds = [*self.threshold.values(), self.fallback.threshold]
        finite = sorted(filter(math.isfinite, thresholds))
        # With none, any finite number says that groups may differ, unless they all agree.
        otherwise = thresholds[0] if len(set(thresholds)) == 1 else 0
        return finite[len(finite) // 2] if finite else otherwise

    def reading_options(self) -> dict[str, object]:
        is_joint = self.tuning and self.tuning.joint
        return super().reading_options() | ({"joint": True} if is_joint else {})

    def __getitem__(self, group: Any) -> Rule:
        return self.rules_for([group])[0]

    def rules_for(self, groups: Sequence[Any]) -> list[Rule]:
        """Each group's rule. A file holds text, so 7 and "7" are the same group."""
        found = find_each(groups, self.threshold)
        unseen = (group for group, at in zip(groups, found, strict=True) if at is None)
        warn_of_spellings(map(plain_label, unseen), self.known_groups, "group")
        return [self.fallback if at is None else self.groups[at][1] for at in found]

    def flags(self, scores: Array, segments: Coded | None) -> Bools:
        assert segments is not None
        flagged = np.empty(len(scores), dtype=bool)
        for rule, rows in zip(self.rules_for(segments.classes), segments.members(), strict=True):
            flagged[rows] = reaches(scores[rows], rule.threshold, self.direction)
        return flagged

    def _expression(self, scores: "LazyScores") -> "Decision":
        groups = scores.keys()
        thresholds = (rule.threshold for rule in self.rules_for(groups))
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
        if (by := by or self.column) is None:
            raise InputError('SQL needs the column of groups, as in to_sql("score", by="site").')
        in_sql = partial(
            Rule.to_sql, column=column or self.score_column, dialect=dialect, table=table
        )
        conditions = {group: in_sql(rule) for group, rule in self.groups}
        if not conditions:
            return in_sql(self.fallback)
        return Sql(dialect, table).by_group(by, conditions, in_sql(self.fallback))

    def parts(self) -> tuple[str, str, dict[Any, str]]:
        rules = {"(any other)": self.fallback} | dict(self.groups)
        return "group", "rule", {group: rule.describe() for group, rule in rules.items()}

    def describe(self, score: str = "score") -> str:
        own = counted(len(self.groups), "threshold")
        group = self.column or "group"
        return f"flag when {score} {self.fallback.comparison} its {group}'s threshold ({own})"
