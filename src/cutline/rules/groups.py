"""A threshold for each group of rows."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutline.arrays import Array, Bools
from cutline.errors import InputError, counted
from cutline.inputs.coding import Coded, Label, encode, plain_label
from cutline.inputs.columns import Column, require_same_length, take_vector
from cutline.inputs.dropping import complete_codes
from cutline.measures.goal import Direction
from cutline.rules.applying import capped, lazy_scores, new_scores, reaches, warn_of_spellings
from cutline.rules.base import BaseRule
from cutline.rules.record import Tuning
from cutline.rules.sql import Dialect, Sql
from cutline.rules.threshold import Rule


@dataclass(frozen=True, repr=False, kw_only=True)
class GroupRule(BaseRule):
    """``rule["fr"]`` is one group's rule. Groups that were small or unseen get ``fallback``.

    ``column`` is where the groups came from, if they came from a named column.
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
        return frozenset(group_key(group) for group, _ in self.groups)

    def __getitem__(self, group: Any) -> Rule:
        return self.rules_for([group])[0]

    def rules_for(self, groups: list[Any]) -> list[Rule]:
        """Each group's rule. A file holds text, so 7 and "7" are the same group."""
        own = {group_key(group): rule for group, rule in self.groups}
        warn_of_spellings(map(group_key, groups), own, "group")
        return [own.get(group_key(group), self.fallback) for group in groups]

    def predict(
        self, y_score: Any, *, data: Any = None, by: Any = None, max_flagged: int | None = None
    ) -> Any:
        """As `Rule.predict`. ``by`` gives each row's group; with ``data`` it defaults to the
        column that the rule was tuned by. ``max_flagged`` caps all groups together."""
        if by is None and (data is None or self.column is None):
            raise InputError("This rule has a threshold for each group. Give each row's with `by`.")
        if lazy := lazy_scores(y_score, data, self.column if by is None else by):
            return lazy.decided(lazy.capped(self.expression(lazy), self.direction, max_flagged))
        scores = new_scores(y_score, data)
        groups = take_vector(self.column if by is None else by, "by", data)
        if scores.ndim != 1:
            raise InputError(f"y_score must have one value a row; got shape {scores.shape}.")
        require_same_length(Column(scores, "y_score"), groups)
        coded = complete_codes(groups, encode(groups), remedy="Fill it in; any new name will do.")
        return capped(self.flags(scores, coded), scores, self.direction, max_flagged)

    def expression(self, lazy: Any) -> Any:
        """The decision on a lazy frame's scores."""
        groups = lazy.keys()
        thresholds = (rule.threshold for rule in self.rules_for(groups))
        return lazy.reaches(dict(zip(groups, thresholds, strict=True)), self.direction)

    def flags(self, scores: Array, groups: Coded) -> Bools:
        flagged = np.empty(len(scores), dtype=bool)
        for rule, rows in zip(self.rules_for(groups.classes), groups.members(), strict=True):
            flagged[rows] = reaches(scores[rows], rule.threshold, self.direction)
        return flagged

    def to_sql(
        self, column: str | None = None, *, by: str | None = None, dialect: Dialect = "ansi"
    ) -> str:
        """A condition that is true where flagged. ``by`` names the column of groups."""
        if (by := by or self.column) is None:
            raise InputError(
                'SQL needs the column of groups, as in to_sql("score", by="language").'
            )
        sql, otherwise = Sql(dialect), self.fallback.to_sql(column, dialect=dialect)
        cases = [
            f"WHEN {sql.literal(g)} THEN {r.to_sql(column, dialect=dialect)}"
            for g, r in self.groups
        ]
        return f"CASE {sql.name(by)} {' '.join(cases)} ELSE {otherwise} END" if cases else otherwise

    def parts(self) -> tuple[str, str, dict[Any, str]]:
        rules = {"(any other)": self.fallback} | dict(self.groups)
        return "group", "rule", {group: rule.describe() for group, rule in rules.items()}

    def describe(self, score: str = "score") -> str:
        own, group = counted(len(self.groups), "threshold"), self.column or "group"
        return f"flag when {score} {self.fallback.comparison} its {group}'s threshold ({own})"


def group_key(group: Any) -> str:
    """What a group is matched by."""
    return (
        str(plain_label(group)).lower()
        if isinstance(group, bool | np.bool_)
        else str(plain_label(group))
    )
