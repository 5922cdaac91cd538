"""Each kind of rule, with its thresholds moved to another model's scores."""

import math
from dataclasses import replace
from typing import NamedTuple, Protocol, Self, TypeVar, cast

from cutline.errors import InputError
from cutline.inputs.containers import ScorePair
from cutline.inputs.same_value import Label, find_each, match_groups
from cutline.measures import Counts
from cutline.rules.bands import Bands
from cutline.rules.base import BaseRule
from cutline.rules.combined import CombinedRule
from cutline.rules.grades import GradeRule
from cutline.rules.groups import GroupRule
from cutline.rules.labels import LabelRule
from cutline.rules.record import Tuning
from cutline.rules.threshold import Rule

RuleT = TypeVar("RuleT", bound=BaseRule)


class ScoreSource(NamedTuple):
    """Where a rule finds its scores: a column or pattern, a pair in it, or several columns."""

    column: str | None = None
    pair: ScorePair | None = None
    columns: tuple[str, ...] | None = None


class TwoModels(Protocol):
    """An old and a new model's scores for the same rows. A key is a group, a label or a score."""

    @property
    def keys(self) -> list[Label]: ...

    def only(self, keys: list[int]) -> Self:
        """The rows of the keys at these positions."""

    def matched(self, rule: Rule) -> Rule:
        """The rule that flags as many new scores as this one does old ones."""

    def record(self, old: Tuning, changed: int) -> Tuning:
        """The old rule's question, with none of its answers."""


def carried(rule: RuleT, scores: TwoModels) -> RuleT:
    """The moved thresholds, with a record that claims nothing."""
    record = rule.tuning or _blank_record(rule)
    moved: BaseRule
    if isinstance(rule, Rule):
        return cast(RuleT, scores.matched(rule._with_tuning(record)))
    changed = 0
    if isinstance(rule, GroupRule):
        moved = _groups(rule, scores)
        parts = (moved.fallback, *(own for _, own in moved.groups))
        changed = sum(own.tuning.changed or 0 for own in parts if own.tuning)
    elif isinstance(rule, Bands):
        bands = {action: carried(band, scores) for action, band in rule.bands}
        moved = Bands(bands, otherwise=rule.otherwise)
    elif isinstance(rule, GradeRule):
        moved = replace(
            rule, thresholds=tuple(_moved(own, rule, scores) for own in rule.thresholds)
        )
    elif isinstance(rule, LabelRule) and rule.shared is not None:
        moved = _shared(rule, scores)
    elif isinstance(rule, LabelRule):
        moved = replace(rule, thresholds=_each_own(rule, rule.labels, scores))
    elif isinstance(rule, CombinedRule):
        moved = replace(rule, thresholds=_each_own(rule, rule.columns, scores), added=())
    else:
        raise InputError(
            f"This rule ({rule.describe()}) is more than thresholds, so it cannot be carried over. "
            "Tune it again on the new model's scores."
        )
    return cast(RuleT, moved._with_tuning(scores.record(record, changed)))


def _blank_record(rule: BaseRule) -> Tuning:
    """For a rule that was made by hand."""
    return Tuning(
        measure="f1",
        method="exact",
        value=math.nan,
        counts=Counts(0, 0, 0, 0),
        rows=0,
        dropped=0,
        weighted=False,
        pos_label=rule.pos_label,
        label_column=rule.label_column,
        score_column=rule.score_column,
        score_range=(0, 0),
        zero_division=0,
        undefined=0,
        constraints=(),
        guarantee=None,
        prevalence=None,
        cost_ratio=None,
        findings=(),
        changed=0,
    )


def _moved(threshold: float, like: BaseRule, scores: TwoModels) -> float:
    return scores.matched(Rule(threshold, direction=like.direction)).threshold


def _groups(rule: GroupRule, scores: TwoModels) -> GroupRule:
    matches = match_groups(scores.keys, rule.threshold)

    def rows_of(group: int | None) -> TwoModels:
        return scores.only([key for key, match in enumerate(matches) if match == group])

    own = [(name, carried(old, rows_of(group))) for group, (name, old) in enumerate(rule.groups)]
    others = rows_of(None)
    return replace(rule, groups=tuple(own), fallback=carried(rule.fallback, others))


def _shared(rule: LabelRule, scores: TwoModels) -> LabelRule:
    assert rule.shared is not None
    off = find_each(rule.switched_off, scores.keys)
    on = scores.only([place for place in range(len(scores.keys)) if place not in off])
    shared = _moved(rule.shared, rule, on)
    thresholds = tuple(shared if own == rule.shared else own for own in rule.thresholds)
    return replace(rule, thresholds=thresholds, shared=shared)


def _each_own(
    rule: LabelRule | CombinedRule, names: tuple[Label, ...] | None, scores: TwoModels
) -> tuple[float, ...]:
    places = find_each(names or range(len(rule.thresholds)), scores.keys)
    parts = (scores.only([] if place is None else [place]) for place in places)
    return tuple(_moved(own, rule, part) for own, part in zip(rule.thresholds, parts, strict=True))


def reading(rule: RuleT, source: ScoreSource) -> RuleT:
    """The rule, and each rule within it, with other scores as its own."""
    moved: BaseRule = rule
    if isinstance(rule, GroupRule):
        groups = tuple((name, reading(own, source)) for name, own in rule.groups)
        moved = replace(rule, groups=groups, fallback=reading(rule.fallback, source))
    elif isinstance(rule, Bands):
        bands = {action: reading(band, source) for action, band in rule.bands}
        moved = Bands(bands, otherwise=rule.otherwise, tuning=rule.tuning)
    elif isinstance(rule, CombinedRule):
        moved = replace(rule, columns=source.columns)
    tuning = moved.tuning and replace(
        moved.tuning, score_column=source.column, score_pair=source.pair
    )
    return cast(RuleT, moved._with_tuning(tuning))
