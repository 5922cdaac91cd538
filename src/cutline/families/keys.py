"""A rule for each key, and the one policy for a key that cannot keep to a requirement.

A key is a group of ``by``, a label or a category. `PerKey` gives ``by`` to any family.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, cast

import numpy as np

from cutline.arrays import ALL_ROWS, Indices
from cutline.data.binary import BinaryData
from cutline.data.checked import CheckedData
from cutline.data.names import match_names
from cutline.data.values import Label
from cutline.errors import InfeasibleError, InputError, OneClassError, OneClusterError
from cutline.families.base import (
    COUNTING,
    AnyFamily,
    Assessment,
    Family,
    Segment,
    Trials,
    Tuned,
    record,
)
from cutline.families.findings import Ranking, all_alike, check_guarantee, check_undefined
from cutline.families.inputs import Inputs
from cutline.families.optimism import forecast_by_folds
from cutline.inference.baseline import Breakdown, stacked
from cutline.inference.differences import is_clear_gain
from cutline.inference.drift import Signals
from cutline.inference.estimate import Ranked, Sampling
from cutline.inference.outcomes import Outcomes
from cutline.inference.ranking import Point
from cutline.inference.validation import Forecast
from cutline.measures import Counts, Goal
from cutline.measures.lookup import by_name
from cutline.messages import Message, counted, listed, quoted
from cutline.options import Options
from cutline.progress import track
from cutline.report.summary import Display
from cutline.rules import BaseRule, Finding, Tuning
from cutline.rules.expressed import ExpressedRule
from cutline.rules.groups import GroupRule, kept_apart
from cutline.search.choice import Choice
from cutline.search.joint import MIN_OF_A_CLASS
from cutline.search.refusal import in_context, unmet
from cutline.search.requirements import passes
from cutline.tally.disclosure import MIN_GROUP_ROWS

# On its own rows, a group's rule must beat that of all rows by so many standard errors. The bar
# is low: a smoothed rule loses little where groups are alike, and a shared one much elsewhere.
CLEAR_GAIN = 0.5


def switch_off(
    refused: Mapping[Label, InfeasibleError], n_served: int, noun: str, goal: Goal
) -> Iterator[Finding]:
    """Name the keys that cannot be served. It is an error only if no other can be."""
    if not refused:
        return
    first, error = next(iter(refused.items()))
    if not n_served:
        raise in_context(error, f"No {noun} can be served. In {noun} {quoted(first)}: ")
    keys = f"{counted(len(refused), noun)} ({listed(refused)})"
    cause = f"{keys} cannot keep to {goal.requirements_in_words}, and will be switched off. "
    message = Message(cause, f"In {quoted(first)}: ", error.message)
    if noun == "group":
        yield Finding("groups_off", message, grave=True)
    else:
        yield Finding("labels_off", message, grave=True)


@dataclass
class KeyRules:
    """What each group with enough rows to be named came to. Any other takes the fallback.

    Attributes
    ----------
    own, refused
        The groups that have their own rule, and those that can have none.
    small
        Those with too few rows of a class to show the requirements. They have the fallback, or a
        rule of their ``own`` where the fallback breaks a requirement on their rows.
    are_pooled
        Whether the groups' own rules rest on each other's rows.
    """

    own: dict[Label, ExpressedRule] = field(default_factory=dict)
    refused: dict[Label, InfeasibleError] = field(default_factory=dict)
    small: list[Label] = field(default_factory=list)
    are_pooled: bool = False
    is_shared: bool = False
    choices: dict[Label | None, Choice] = field(default_factory=dict)


@dataclass(frozen=True)
class PerKey(Family[Any, BaseRule]):
    """Any family with ``by``. It judges each group, and tunes a rule of that kind for each.

    Its rules are a `GroupRule`, or any rule of the family, which then serves every group.
    """

    of_one: AnyFamily
    # A rule that is tuned on a fold only decides, so it needs no record.
    keeps_records: bool = True

    @cached_property
    def family(self) -> AnyFamily:
        """That of one group's rule, with this goal."""
        return replace(self.of_one, goal=self.goal)

    # Tuning

    def fit(self, data: CheckedData) -> Tuned[BaseRule]:
        goal = self.goal
        fallback, why_none = None, None
        try:
            fallback = self._fallback(data)
        except InfeasibleError as error:
            why_none = error
        keys = self._fit_each(data, fallback)
        n_served = len(keys.own.keys() - set(keys.small))
        findings = list(switch_off(keys.refused, n_served, "group", goal))
        if why_none:
            if not keys.own:
                raise why_none
            cause = "Small and unseen groups are switched off, since on all rows together: "
            findings.append(Finding("fallback_off", Message(cause, why_none.message), grave=True))
        any_rule = fallback or next(iter(keys.own.values()))
        fallback = fallback or any_rule._switched_off()
        rules = keys.own | {name: any_rule._switched_off() for name in keys.refused}
        parts = data.filled_segments
        in_order = {name: rules[name] for name in parts if name in rules}
        rule = GroupRule(
            groups=kept_apart(in_order, parts, fallback),
            fallback=fallback,
            column=data.origin.by_column,
        )
        if not self.keeps_records:
            return Tuned(rule)
        total, value, undefined = self._in_sample(data, rule)
        for name, group_rule in keys.own.items():
            if group_rule is not fallback:
                findings += [
                    finding.about(f"Group {quoted(name)}") for finding in group_rule.findings
                ]
        tiny = [name for name, part in parts.items() if part.is_tiny and name not in rules]
        are_alike = (
            keys.are_pooled and len({kept_rule._decision for kept_rule in rules.values()}) == 1
        )
        are_alike = are_alike and len(rules) > 1
        if tiny or keys.small or are_alike:
            grave = (finding for finding in fallback.findings if finding.grave)
            findings += [finding.about("All rows together") for finding in grave]
        elif keys.are_pooled:
            findings += self._check_total(total)
        findings += [all_alike("groups")] if are_alike else []
        findings += check_small(keys.small, len(tiny), goal)
        findings += check_undefined(goal, bool(undefined))
        findings += check_guarantee(goal, "group")
        tuning = record(data, goal, total, value, undefined, findings)
        tuned = rule._with_tuning(self._with_summary(data, fallback, tuning))
        return Tuned(tuned, keys.choices, keys.is_shared)

    def fit_for_fold(self, data: CheckedData) -> BaseRule:
        return replace(self, keeps_records=False).fit(data).rule

    def _fallback(self, data: CheckedData) -> ExpressedRule:
        """The rule of all rows together, for groups that are small or unseen."""
        # A count of flags is for one group. As a rate of the largest, it fits every one.
        sizes = [part.total_weight for part in data.filled_segments.values()]
        goal = self.goal.for_batch(sum(sizes) / max(sizes))
        return cast(ExpressedRule, replace(self.family, goal=goal).fit(data).rule)

    def _fit_each(self, data: CheckedData, fallback: ExpressedRule | None) -> KeyRules:
        goal = self.goal
        keys = KeyRules(are_pooled=goal.method == "smooth" and not goal.constraints)
        for name, part in track(list(data.filled_segments.items()), "Tuning each"):
            if part.is_tiny:
                continue
            try:
                if isinstance(part, BinaryData) and _scarce_class(part) is not None:
                    self._fit_small(keys, name, cast(BinaryData, data), fallback)
                    continue
                group_rule = self.family.for_rows(part).fit(part).rule
            except InfeasibleError as error:
                keys.refused[name] = error
            except OneClassError:
                keys.small.append(name)
            else:
                if keys.are_pooled and fallback and not self._gains(part, group_rule, fallback):
                    group_rule = fallback
                keys.own[name] = group_rule
        return keys

    def _gains(self, part: CheckedData, group_rule: BaseRule, shared: BaseRule) -> bool:
        """Whether a group's own rule is the better one there, by the jackknife."""
        part = part.counted.in_order_of_content()
        try:
            both = [
                self.family.outcomes(part, [(r, ALL_ROWS)], COUNTING) for r in (group_rule, shared)
            ]
        except OneClusterError:
            return False
        return is_clear_gain(both[0], both[1], self.goal, CLEAR_GAIN)

    def _fit_small(
        self, keys: KeyRules, name: Label, data: BinaryData, fallback: ExpressedRule | None
    ) -> None:
        """A group with a scarce class keeps the fallback, unless its rows ask for another rule."""
        goal, part = self.goal, data.by_segment[name]
        is_unproven = goal.guarantee is not None or not self._keeps(part, fallback, margin=True)
        if goal.constraints and is_unproven:
            # A second try would spend a guarantee's risk again.
            tries = islice(self._rows_for_small(data, name), 1 if goal.guarantee else None)
            for rows, is_shown in tries:
                with suppress(InfeasibleError, OneClassError, OneClusterError):
                    group_rule = self.family.for_rows(rows).fit_small(rows)
                    if self._keeps(part, group_rule) and not group_rule._is_switched_off:
                        # Its record would count borrowed rows as the group's.
                        keys.own[name] = (
                            group_rule if rows is part else group_rule._without_tuning()
                        )
                        keys.small += [] if is_shown else [name]
                        return
            if not self._keeps(part, fallback):
                raise unmet(goal, "rule", is_certain=False)
        keys.small.append(name)

    def _rows_for_small(self, data: BinaryData, name: Label) -> Iterator[tuple[BinaryData, bool]]:
        """Yield sets of rows on which to tune a group with a scarce class, in the order to try.

        Each comes with whether all the requirements are then measured on the group's own rows.
        """
        part = data.by_segment[name]
        scarce = _scarce_class(part)
        rates = [constraint.measure.exact_test for constraint in self.goal.constraints]
        wholes = {rate and rate.whole for rate in rates}
        if wholes <= {"positives", "negatives"}:
            # A rate within one class is the same whatever the other's rows are.
            assert data.segments is not None
            is_member = data.segments.codes == data.segments.classes.index(name)
            is_shown = ("positives" if scarce else "negatives") not in wholes
            yield data.take(is_member | (data.truth == scarce)), is_shown
        yield part, True

    def _keeps(self, part: CheckedData, rule: BaseRule | None, *, margin: bool = False) -> bool:
        """Whether these rows show no requirement to be broken; or with ``margin``, all to hold."""
        if rule is None:
            return False
        outcomes = self.family.outcomes(part.as_independent(), [(rule, ALL_ROWS)], COUNTING)
        for constraint in self.goal.constraints:
            value = outcomes.value(constraint.measure, "skip")
            if not (math.isnan(value) or constraint.admits(value)):
                return False
            counts = outcomes.total_for(constraint.measure)
            if margin and not passes(counts, self.goal.only(constraint).for_two_classes()):
                return False
        return True

    def _in_sample(self, data: CheckedData, rule: BaseRule) -> tuple[Counts, float, int]:
        """The counts of all rows, the measure, and how many values behind it are 0/0."""
        outcomes = self.outcomes(data, [(rule, ALL_ROWS)], COUNTING)
        measure = self.goal.measure
        value = outcomes.value(measure, self.goal.zero_division)
        return outcomes.total, value, outcomes.undefined(measure)

    def _check_total(self, total: Counts) -> Iterator[Finding]:
        """Whatever pooled rules have not each said of their own decisions."""
        return iter(())

    def _with_summary(self, data: CheckedData, fallback: ExpressedRule, tuning: Tuning) -> Tuning:
        """With whatever `monitor` needs and a fallback that is switched off does not hold."""
        return tuning

    @property
    def may_switch_off(self) -> bool:
        return bool(self.goal.constraints) and not (self.goal.joint or self.goal.gaps)

    def forecast(self, data: CheckedData, tuned: Tuned[BaseRule], sampling: Sampling) -> Forecast:
        return forecast_by_folds(self, data, tuned.rule, sampling)

    # Judging

    def accept(self, data: CheckedData, given: Any) -> BaseRule:
        is_rule = isinstance(given, BaseRule) and not given._needs.features
        if not (is_rule and self.family.is_by_group(rule := given._on_scores())):
            return cast(BaseRule, self.family.accept(data, given))
        # The record of the whole knows the scale of the scores.
        self.family.accept(data, rule._of_other_groups._with_tuning(rule._scale_tuning))
        needs, names = rule._needs, list(data.by_segment)
        if needs.segments and (needs.by is None or needs.by != data.origin.by_column):
            rule._rules_for(names)  # It has better advice, where the names are nearly its own.
            if set(match_names(names, needs.segments)) == {None}:
                by_others = "To audit it by other groups, evaluate its decisions. "
                raise InputError(
                    f"The rule has none of its own for {listed(names, most=3)}. ",
                    by_others if needs.has_one_matrix else "",
                    "For new groups, evaluate its fallback.",
                )
        return cast(BaseRule, rule)

    def _rules_in(self, data: CheckedData, rule: BaseRule, names: list[Label]) -> list[BaseRule]:
        if not self.family.is_by_group(rule):
            return [rule] * len(names)
        kinds = self.family.rule_types
        return [
            group_rule if isinstance(group_rule, kinds) else self.family.accept(data, group_rule)
            for group_rule in rule._rules_for(names)
        ]

    def segments(self, data: CheckedData, rule: BaseRule) -> list[Segment]:
        parts = data.filled_segments
        rules = zip(parts, self._rules_in(data, rule, list(parts)), strict=True)
        return [Segment(name, self.family, parts[name], group_rule) for name, group_rule in rules]

    def _by_rows(self, data: CheckedData, tried: Trials[BaseRule]) -> Trials[BaseRule]:
        """Split each trial of a rule by group into one trial a group: its rule, on its rows."""
        if not any(self.family.is_by_group(rule) for rule, _ in tried):
            return tried
        assert data.segments is not None
        index = np.arange(data.origin.rows)
        apart: list[tuple[BaseRule, Indices]] = []
        for rule, rows in tried:
            rules = self._rules_in(data, rule, data.segments.classes)
            members = zip(rules, data.segments[rows].members(), strict=True)
            apart += [
                (group_rule, index[rows][places]) for group_rule, places in members if len(places)
            ]
        return apart

    def outcomes(self, data: CheckedData, tried: Trials[BaseRule], sampling: Sampling) -> Outcomes:
        return self.family.outcomes(data, self._by_rows(data, tried), sampling)

    def outcomes_by_group(
        self, data: CheckedData, tried: Trials[BaseRule], sampling: Sampling
    ) -> dict[Label, Outcomes]:
        parts = data.filled_segments
        trials: dict[Label, list[tuple[BaseRule, Any]]] = {name: [] for name in parts}
        members = {}
        if data.segments is not None:
            members = dict(zip(data.segments.classes, data.segments.members(), strict=True))
        for rule, rows in tried:
            is_judged = np.zeros(data.origin.rows if members else 0, dtype=bool)
            is_judged[rows] = True
            for name, group_rule in zip(
                parts, self._rules_in(data, rule, list(parts)), strict=True
            ):
                if rows is ALL_ROWS or (places := np.flatnonzero(is_judged[members[name]])).size:
                    trials[name].append((group_rule, rows if rows is ALL_ROWS else places))
        try:
            return {
                name: self._outcomes_in(parts[name], group_trials, sampling)
                for name, group_trials in trials.items()
                if group_trials
            }
        except OneClusterError:
            return {}

    def _outcomes_in(
        self, part: CheckedData, tried: Trials[BaseRule], sampling: Sampling
    ) -> Outcomes:
        return self.family.outcomes(part, tried, sampling)

    def assess(self, data: CheckedData, rule: BaseRule, sampling: Sampling) -> Assessment:
        if not self.family.is_by_group(rule):
            return self.family.assess(data, rule, sampling)
        tried = self._by_rows(data, [(rule, ALL_ROWS)])
        return replace(self.family.assess_together(data, tried, sampling), rule=rule)

    def mistakes(self, data: CheckedData, rule: BaseRule, labels: Sequence[str]) -> Indices:
        if not self.family.is_by_group(rule):
            return self.family.mistakes(data, rule, labels)
        # Each family that can be tuned by group makes one decision a row.
        index = np.arange(data.origin.rows)
        wrong = [
            index[rows][self.family.mistakes(data.take(rows), group_rule, labels)]
            for group_rule, rows in self._by_rows(data, [(rule, ALL_ROWS)])
        ]
        return np.sort(np.concatenate(wrong))

    def _alternative(self, data: CheckedData, rule: BaseRule) -> tuple[str, Any] | None:
        if not self.family.is_by_group(rule):
            return self.family._alternative(data, rule)
        shared = cast(ExpressedRule, rule._of_other_groups)
        rules = cast(Sequence[ExpressedRule], rule._rules_for(list(data.by_segment)))
        if all(group_rule._decision == shared._decision for group_rule in rules):
            return self.family._alternative(data, shared)
        return f"one {shared._noun} for all groups", shared

    def breakdown(self, data: CheckedData, rule: BaseRule, sampling: Sampling) -> Breakdown:
        segments = self.segments(data, rule)
        parts = [segment.data for segment in segments]
        measures = by_name(*self.family.group_measures(data)).values()
        # No interval is drawn from these, so a group may well be a single cluster.
        outcomes = [
            self._outcomes_in(segment.data.as_independent(), [(segment.rule, ALL_ROWS)], COUNTING)
            for segment in segments
        ]
        zero_division = self.goal.zero_division
        thresholds = [segment.rule.threshold for segment in segments]
        are_numbers = all(isinstance(threshold, int | float) for threshold in thresholds)
        words = tuple(
            segment.rule.describe(data.origin.score_column or "score") for segment in segments
        )
        return Breakdown(
            "group",
            tuple(segment.name for segment in segments),
            tuple(thresholds) if are_numbers else (None,) * len(segments),
            stacked([Counts(*group.total.cells, group.total.amounts) for group in outcomes]),
            are_tiny=tuple(part.is_tiny for part in parts),
            rows=tuple(part.total_weight for part in parts) if measures else (),
            values=[(m, [group.value(m, zero_division) for group in outcomes]) for m in measures],
            rules=() if are_numbers or len(set(words)) == 1 else words,
        )

    def display(self, data: CheckedData, rule: BaseRule, sampling: Sampling) -> Display:
        is_by_group = self.family.is_by_group(rule)
        return Display() if is_by_group else self.family.display(data, rule, sampling)

    # Whatever does not depend on the groups

    @property
    def takes_lazy(self) -> bool:
        return self.family.takes_lazy

    def require_supported(self, options: Options, *, tunes: bool) -> None:
        self.family.require_supported(options, tunes=tunes)
        if tunes and (conflict := next(self.conflicts(), None)):
            raise InputError(conflict)

    def read(self, inputs: Inputs) -> CheckedData:
        data: CheckedData = self.family.read(inputs)
        return data.with_usual_segments(inputs.needs.segments or ())

    def for_rows(self, data: CheckedData) -> "PerKey":
        return replace(self, goal=self.family.for_rows(data).goal)

    def rankings(self, data: CheckedData) -> Sequence[Ranking]:
        return list(self.family.rankings(data))

    def _may_be_reversed(self, rule: BaseRule) -> bool:
        return self.family._may_be_reversed(rule)

    def point(self, data: CheckedData, name: str, sampling: Sampling) -> Point:
        return self.family.point(data, name, sampling)

    def ranked(self, data: CheckedData) -> Ranked | None:
        return self.family.ranked(data)

    def drift_signals(self, data: CheckedData) -> Signals:
        return self.family.drift_signals(data)


def _scarce_class(part: BinaryData) -> bool | None:
    """True if the positives are too few to tune on, false if the negatives are, and else None."""
    n_negatives, n_positives = np.bincount(part.counted.truth, minlength=2)
    if min(n_negatives, n_positives) >= MIN_OF_A_CLASS:
        return None
    return bool(n_positives <= n_negatives)


def check_small(small: Collection[Label], n_tiny: int, goal: Goal) -> Iterator[Finding]:
    """A finding is saved with its rule, so it does not name the tiny groups."""
    kinds = []
    if small:
        groups = f"{counted(len(small), 'group')} ({listed(small)})"
        kinds.append(f"{groups} with under {MIN_OF_A_CLASS} rows of a class")
    if n_tiny:
        kinds.append(f"{counted(n_tiny, 'group')} with under {MIN_GROUP_ROWS} rows")
    if not kinds:
        return
    message = f"{' and '.join(kinds)} will use the rule of all rows together."
    if small and goal.constraints:
        message += " A named one has its own, if that rule breaks a requirement on its rows."
    if goal.guarantee is not None:
        message += " The guarantee does not cover them."
    yield Finding("small_groups", message, grave=goal.guarantee is not None)
