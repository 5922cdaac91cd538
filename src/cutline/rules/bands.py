"""Several ordered actions from one score."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from cutline.data.values import Label
from cutline.errors import InputError, one_of
from cutline.measures import Direction, Measure
from cutline.measures.catalogue import REVIEW_RATE
from cutline.messages import format_count, listed, quoted
from cutline.rules.base import BaseRule, TwoModels
from cutline.rules.codec import decode_fields, to_plain_object
from cutline.rules.expressed import ExpressedRule
from cutline.rules.expression import (
    FirstOf,
    Score,
    off_threshold,
)
from cutline.rules.groups import GroupRule
from cutline.rules.needs import Needs
from cutline.rules.record import Finding, ScoreSource, Tuning
from cutline.rules.threshold import Rule


@dataclass(frozen=True, repr=False, init=False)
class Bands(ExpressedRule):
    """Give each row the action of the first rule that flags it. ``bands["block"]`` is one rule.

    Parameters
    ----------
    bands : mapping
        Each action's rule or threshold, the strictest first.
    otherwise : str
        The action for rows that no rule flags.
    tuning : Tuning, optional
        Set by `triage`, which chooses its bands together.

    Raises
    ------
    InputError
        If a band could never be reached, or its rule is not a threshold on one score.

    Examples
    --------
    >>> bands = cutline.Bands({"block": 0.9, "review": 0.4}, otherwise="allow")
    >>> bands.predict([0.95, 0.5, 0.1]).tolist()
    ['block', 'review', 'allow']
    """

    kind: ClassVar[str] = "bands"

    bands: tuple[tuple[str, Rule | GroupRule], ...]
    otherwise: str
    tuning: Tuning | None = None

    def __init__(
        self, bands: Mapping[str, Any], *, otherwise: str, tuning: Tuning | None = None
    ) -> None:
        if not (isinstance(bands, Mapping) and bands):
            raise InputError('Bands takes actions and their rules: {"block": 0.9, "review": 0.4}.')
        if not all(isinstance(name, str) for name in (*bands, otherwise)) or otherwise in bands:
            raise InputError("Each action, the last one too, needs a name of its own, as text.")
        rules = {action: _as_band(given) for action, given in bands.items()}
        for earlier, later in pairwise(rules.items()):
            _require_order(*earlier, *later)
        object.__setattr__(self, "bands", tuple(rules.items()))
        object.__setattr__(self, "otherwise", otherwise)
        object.__setattr__(self, "tuning", tuning)
        if len(self._columns) > 1 and not all(rule.score_column for rule in rules.values()):
            raise InputError(
                f"The bands read {listed(self._columns)}, so a bare threshold could be for either. "
                "Tune each band on a named column."
            )

    @property
    def direction(self) -> Direction:
        return self.bands[0][1].direction

    @property
    def threshold(self) -> dict[str, float | dict[Label, float]]:
        """Each action's threshold."""
        return {action: rule.threshold for action, rule in self.bands}

    @property
    def column(self) -> str | None:
        """The column of groups, if a band has a threshold for each."""
        return self._needs.by

    @cached_property
    def _needs(self) -> Needs:
        grouped = [rule for _, rule in self.bands if isinstance(rule, GroupRule)]
        segments = frozenset().union(*(rule._needs.segments or () for rule in grouped))
        needs = Needs(segments=segments, by=grouped[0].column) if grouped else Needs()
        columns = self._columns if len(self._columns) > 1 else None
        return replace(
            needs, actions=tuple(self.actions), columns=columns, width=len(columns or [None])
        )

    @property
    def _columns(self) -> tuple[str, ...]:
        """The columns of scores that the bands were tuned on."""
        return tuple(dict.fromkeys(filter(None, (rule.score_column for _, rule in self.bands))))

    @property
    def actions(self) -> list[str]:
        """Every action, from the strictest to ``otherwise``."""
        return [*self.threshold, self.otherwise]

    def _saved_measure(self) -> Measure:
        return REVIEW_RATE

    def _with_tuning(self, tuning: Tuning | None) -> Self:
        return type(self)(dict(self.bands), otherwise=self.otherwise, tuning=tuning)

    @property
    def _scale_tuning(self) -> Tuning | None:
        return next(filter(None, (rule.tuning for _, rule in self.bands)), None)

    @property
    def score_column(self) -> str | None:
        return self._columns[0] if len(self._columns) == 1 else None

    @property
    def findings(self) -> tuple[Finding, ...]:
        if self.tuning:
            return self.tuning.findings
        found = [f.about(quoted(action)) for action, rule in self.bands for f in rule.findings]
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

    def band(self, action: str) -> Rule | GroupRule:
        return self[one_of("band", action, list(self.threshold))]

    def _rules_for(self, groups: Sequence[Any]) -> list[Self]:
        if self._needs.segments is None:
            return [self] * len(groups)
        by_band = (rule._rules_for(groups) for _, rule in self.bands)
        return [self._with_bands(rules) for rules in zip(*by_band, strict=True)]

    @property
    def _of_other_groups(self) -> Self:
        return self._with_bands(rule.fallback for _, rule in self.bands)

    def _switched_off(self) -> Self:
        """No row gets the first action or the last, so all are left to those between."""
        never = off_threshold(self.direction)
        thresholds = never, *[-never] * (len(self.bands) - 1)
        return self._with_bands(
            Rule(threshold, direction=self.direction) for threshold in thresholds
        )

    def _with_bands(self, rules: Iterable[Rule]) -> Self:
        """In some group, a later band may be the stricter. No row then gets it, which is valid."""
        changed = object.__new__(type(self))
        bands = tuple(zip(self.threshold, rules, strict=True))
        vars(changed).update(bands=bands, otherwise=self.otherwise, tuning=None)
        return changed

    def _express(self) -> FirstOf:
        cases = []
        for place, (_, rule) in enumerate(self.bands):
            score = Score()
            if len(self._columns) > 1 and (column := rule.score_column):
                score = Score(column, column, self._columns.index(column), rule._scale_tuning)
            cases.append((rule._condition(score), place))
        return FirstOf(tuple(self.actions), tuple(cases), otherwise=len(self.bands))

    def _parts(self) -> tuple[str, str, dict[Any, str]] | None:
        if self.tuning is None or self.tuning.is_stale:
            return None
        whole = self.tuning.counts
        cuts = [rule.counts for _, rule in self.bands]
        positives = np.diff([0, *(counts.tp for counts in cuts), whole.positives])
        negatives = np.diff([0, *(counts.fp for counts in cuts), whole.negatives])
        words = [
            f"{format_count(n_positives)} positive, {format_count(n_negatives)} negative"
            for n_positives, n_negatives in zip(positives, negatives, strict=True)
        ]
        return "action", "tuning rows", dict(zip(self.actions, words, strict=True))

    def _moved(self, scores: TwoModels) -> Self:
        bands = {action: band._carried(scores) for action, band in self.bands}
        return type(self)(bands, otherwise=self.otherwise)

    def _reading(self, source: ScoreSource) -> Self:
        bands = {action: band._reading(source) for action, band in self.bands}
        return type(self)(bands, otherwise=self.otherwise, tuning=super()._reading(source).tuning)

    def _monitored(self) -> tuple[str, Rule | GroupRule]:
        """The first band: its summary shows a move anywhere in the scores."""
        return self.bands[0]

    def describe(self, score: str = "score") -> str:
        steps = []
        for action, rule in self.bands:
            column = rule.score_column if len(self._columns) > 1 else None
            steps.append(f"{action} {rule._which_rows(column or score)}")
        return ", else ".join([*steps, self.otherwise])

    def to_dict(self) -> dict[str, Any]:
        record = {"tuning": self.tuning} if self.tuning else {}
        return to_plain_object({"bands": self.bands, "otherwise": self.otherwise} | record)

    @classmethod
    def _from_dict(cls, content: Any, where: str = "") -> Self:
        kinds = {"bands": tuple[tuple[str, Rule | GroupRule], ...], "otherwise": str}
        fields = decode_fields(content, kinds | {"tuning": Tuning}, where, ["tuning"])
        if len(bands := dict(fields["bands"])) < len(fields["bands"]):
            raise InputError("An action is repeated.")
        return cls(bands, otherwise=fields["otherwise"], tuning=fields.get("tuning"))


def _as_band(given: Any) -> Rule | GroupRule:
    if isinstance(given, Rule) or (
        isinstance(given, GroupRule) and isinstance(given.fallback, Rule)
    ):
        return given
    if isinstance(given, BaseRule):
        raise InputError("A band takes a threshold on one score, not a model or a rule for many.")
    return Rule(given)


def _require_order(
    first: str, strict: Rule | GroupRule, second: str, loose: Rule | GroupRule
) -> None:
    classes: set[Label | None] = {strict.pos_label, loose.pos_label} - {None}
    if strict.direction != loose.direction or len(classes) > 1:
        raise InputError(
            f"{quoted(first)} and {quoted(second)} flag different ends of the score, or different "
            "classes. Tune both the same way."
        )
    on_one_score = len({strict.score_column, loose.score_column} - {None}) < 2
    if isinstance(strict, Rule) and isinstance(loose, Rule) and on_one_score:
        low, high = (loose, strict) if strict.direction == "higher" else (strict, loose)
        if low.threshold > high.threshold:
            raise InputError(
                f"No row could get {quoted(second)} ({loose.describe()}), since {quoted(first)} "
                f"comes first ({strict.describe()}). Put the strictest band first, or drop one."
            )
