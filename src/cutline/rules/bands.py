"""Several ordered actions from one score."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from cutline.errors import InputError, listed, quoted
from cutline.inputs.coding import Label
from cutline.measures.goal import Direction
from cutline.rules.applying import lazy_scores
from cutline.rules.base import BaseRule
from cutline.rules.codec import decode_fields
from cutline.rules.groups import GroupRule
from cutline.rules.record import Finding
from cutline.rules.sql import Dialect, Sql
from cutline.rules.threshold import Rule


@dataclass(frozen=True, repr=False, init=False)
class Bands(BaseRule):
    """Give each row the action of the first rule that flags it. ``bands["block"]`` is one rule.

    Parameters
    ----------
    bands
        Each action's rule or threshold, the strictest first.
    otherwise
        The action for rows that no rule flags.

    Examples
    --------
    >>> import cutline
    >>> bands = cutline.Bands({"block": 0.9, "review": 0.4}, otherwise="allow")
    >>> bands.predict([0.95, 0.5, 0.1]).tolist()
    ['block', 'review', 'allow']
    """

    kind: ClassVar[str] = "bands"
    tuning = None

    bands: tuple[tuple[str, Rule | GroupRule], ...]
    otherwise: str

    def __init__(self, bands: Mapping[str, Any], *, otherwise: str) -> None:
        if not (isinstance(bands, Mapping) and bands):
            raise InputError(
                'Bands takes actions and their rules: {"block": strict, "review": loose}.'
            )
        if not all(isinstance(name, str) for name in (*bands, otherwise)) or otherwise in bands:
            raise InputError("Each action, `otherwise` included, needs a name of its own, as text.")
        if any(
            isinstance(r, BaseRule) and not isinstance(r, Rule | GroupRule) for r in bands.values()
        ):
            raise InputError(
                "A band takes a threshold on one score, not a model or a rule for many."
            )
        rules = {n: r if isinstance(r, Rule | GroupRule) else Rule(r) for n, r in bands.items()}
        for earlier, later in pairwise(rules.items()):
            _require_order(*earlier, *later)
        object.__setattr__(self, "bands", tuple(rules.items()))
        object.__setattr__(self, "otherwise", otherwise)

    @property
    def direction(self) -> Direction:
        return self.bands[0][1].direction

    @property
    def threshold(self) -> dict[str, Any]:
        """Each action's threshold."""
        return {action: rule.threshold for action, rule in self.bands}

    @property
    def column(self) -> str | None:
        """The column of groups, if a band has a threshold for each."""
        return next((rule.column for _, rule in self.bands if isinstance(rule, GroupRule)), None)

    @property
    def known_groups(self) -> frozenset[str]:
        """The groups that have their own threshold in some band, as text."""
        return frozenset().union(*(getattr(rule, "known_groups", ()) for _, rule in self.bands))

    @property
    def score_column(self) -> str | None:
        return next(filter(None, (rule.score_column for _, rule in self.bands)), None)

    @property
    def findings(self) -> tuple[Finding, ...]:
        found = [
            replace(finding, message=f"{quoted(action)}: {finding.message}")
            for action, rule in self.bands
            for finding in rule.findings
        ]
        risks = [1 - r.tuning.guarantee for _, r in self.bands if r.tuning and r.tuning.guarantee]
        if len(risks) > 1:
            message = (
                "Each band's guarantee stands alone. They all hold at once with probability at "
                f"least {max(1 - sum(risks), 0):.4g}."
            )
            found.append(Finding("guarantee_not_joint", message))
        return tuple(found)

    def __getitem__(self, action: str) -> Rule | GroupRule:
        if action not in (rules := dict(self.bands)):
            raise KeyError(f"No band {quoted(action)}: there are {listed(rules)}.")
        return rules[action]

    def predict(
        self, y_score: Any, *, data: Any = None, by: Any = None, max_flagged: int | None = None
    ) -> Any:
        """An action for each score."""
        grouped = any(isinstance(rule, GroupRule) for _, rule in self.bands)
        self._refuse(by=None if grouped else by, max_flagged=max_flagged)
        if lazy := lazy_scores(y_score, data, self.column if by is None else by):
            actions = [(action, rule.expression(lazy)) for action, rule in self.bands]
            return lazy.decided(lazy.first_of(actions, self.otherwise))
        flags = [
            rule.predict(y_score, data=data, by=by if isinstance(rule, GroupRule) else None)
            for _, rule in self.bands
        ]
        return np.select(flags, [action for action, _ in self.bands], self.otherwise)

    def to_sql(
        self, column: str | None = None, *, by: str | None = None, dialect: Dialect = "ansi"
    ) -> str:
        """An expression for the action, which is NULL where the score is."""
        sql, column = Sql(dialect), column or self.score_column
        cases = [f"WHEN {sql.name(column)} IS NULL THEN NULL"]
        for action, rule in self.bands:
            groups = {"by": by} if isinstance(rule, GroupRule) else {}
            cases.append(
                f"WHEN {rule.to_sql(column, dialect=dialect, **groups)} THEN {sql.literal(action)}"
            )
        return f"CASE {' '.join(cases)} ELSE {sql.literal(self.otherwise)} END"

    def describe(self, score: str = "score") -> str:
        steps = [action + rule.describe(score).removeprefix("flag") for action, rule in self.bands]
        return ", else ".join([*steps, self.otherwise])

    def to_dict(self) -> dict[str, Any]:
        return {"bands": self.bands, "otherwise": self.otherwise}

    @classmethod
    def from_dict(cls, content: Any, where: str = "") -> Self:
        kinds = {"bands": tuple[tuple[str, Rule | GroupRule], ...], "otherwise": str}
        fields = decode_fields(content, kinds, where)
        if len(bands := dict(fields["bands"])) < len(fields["bands"]):
            raise InputError("An action is repeated.")
        return cls(bands, otherwise=fields["otherwise"])


def _require_order(
    first: str, strict: Rule | GroupRule, second: str, loose: Rule | GroupRule
) -> None:
    classes: set[Label | None] = {strict.pos_label, loose.pos_label} - {None}
    if strict.direction != loose.direction or len(classes) > 1:
        raise InputError(
            f"{quoted(first)} and {quoted(second)} flag different ends of the score, or different "
            "classes. Tune both the same way."
        )
    if isinstance(strict, Rule) and isinstance(loose, Rule):
        low, high = (loose, strict) if strict.direction == "higher" else (strict, loose)
        if low.threshold > high.threshold:
            raise InputError(
                f"No row could get {quoted(second)} ({loose.describe()}), since {quoted(first)} "
                f"comes first ({strict.describe()}). Put the strictest band first, or drop one."
            )
