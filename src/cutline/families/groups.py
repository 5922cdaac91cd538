"""Two classes and one score, with a threshold for each segment of ``by``."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any, TypeAlias, cast

import numpy as np

from cutline.arrays import ALL_ROWS
from cutline.data.binary import BinaryData, OneScoreData
from cutline.data.names import match_names
from cutline.data.values import Label
from cutline.errors import InfeasibleError, InputError, OneClassError
from cutline.families.base import Assessment, Segment, Trials, Tuned, record
from cutline.families.findings import (
    Ranking,
    check_alike,
    check_decisions,
    check_flags,
    check_guarantee,
    check_margin,
    check_sample_size,
    check_undefined,
    weak_scores,
)
from cutline.families.threshold import OneScoreFamily, Threshold
from cutline.inference.baseline import Breakdown, stacked
from cutline.inference.differences import Retuned
from cutline.inference.estimate import Sampling, class_row_weight
from cutline.inference.outcomes import BinaryOutcomes
from cutline.inference.validation import Forecast, forecast_flags, variance_inflation
from cutline.measures import Counts, Goal
from cutline.measures.goal import PRIOR
from cutline.messages import Message, Option, counted, listed, quoted
from cutline.progress import track
from cutline.rules import Finding, Rule
from cutline.rules.groups import GroupRule, kept_apart
from cutline.rules.threshold import off_threshold
from cutline.search.by_key import KeySearch, each_alone
from cutline.search.choice import Choice
from cutline.search.joint import MIN_OF_A_CLASS, SharedBudget, is_large
from cutline.search.refusal import in_context
from cutline.tally.disclosure import MIN_GROUP_ROWS, can_be_disclosed
from cutline.tally.sources import counts_at
from cutline.tally.tally import Tally

MIN_RESAMPLES = 40
# All rows together count as much as each group does, so a group's level goes half way.
PULL = 1 / 2

ThresholdRule: TypeAlias = Rule | GroupRule


def filled_segments(data: OneScoreData) -> dict[Label, OneScoreData]:
    """Those that have any rows with weight."""
    return {name: part for name, part in data.by_segment.items() if len(part.source.overview())}


def is_tiny(segment: OneScoreData) -> bool:
    """Whether anything that a rule kept of this segment could give away a single row."""
    return not can_be_disclosed(segment.source.overview())


class ByGroup(OneScoreFamily[ThresholdRule]):
    """Each segment has the goal to itself. It fits a `GroupRule`, and judges a plain `Rule` too."""

    @property
    def _pools(self) -> bool:
        """A requirement is for each segment's own rows to show, unless all segments are alike."""
        goal = self.goal
        return goal.method == "smooth" and not (goal.constraints or goal.measure.costs_by_row)

    def fit(self, data: OneScoreData) -> Tuned[ThresholdRule]:
        parts = filled_segments(data)
        goal = self.plain_goal
        fallback, findings = self._fallback(data)
        named = {name for name, part in parts.items() if not is_tiny(part)}
        keys = [key for key, name in enumerate(data.by_segment) if name in named]
        sources = data.segment_sources(descending=goal.descending)
        search = KeySearch(sources, data.scale, goal, keys, PULL)
        if search.meets_as_one:
            shared, _ = search.common
            choices = {name: self.choice_at(parts[name], shared) for name in parts if name in named}
        else:
            choices = dict(self._choices(data, search))
        is_pooled = self._pools or search.meets_as_one
        rule_of = self._pooled_rule if is_pooled else Threshold(self.goal).rule_for
        own = {name: rule_of(parts[name], choice) for name, choice in choices.items()}
        small = {name: self._counts_in(parts[name], fallback) for name in parts if name not in own}
        total = reduce(
            Counts.plus,
            [*(self._counts_in(parts[name], rule) for name, rule in own.items()), *small.values()],
        )
        undefined = math.isnan(goal.measure(total))
        for name, rule in own.items():
            findings += [finding.about(f"Group {quoted(name)}") for finding in rule.findings]
        thresholds = [rule.threshold for rule in own.values()] if is_pooled else []
        alike = list(check_alike(thresholds, "groups"))
        if small or alike:
            findings += [f.about("All rows together") for f in fallback.findings if f.grave]
        elif is_pooled:
            findings += check_flags(total, goal)
        findings += alike
        findings += check_small(small, named, uncovered=bool(goal.guarantee))
        findings += check_missed({name: small[name] for name in small if name in named}, goal)
        findings += check_undefined(goal, undefined)
        findings += check_guarantee(goal, "group")
        tuning = record(data, self.goal, total, float(goal.value(total)), undefined, findings)
        if fallback.tuning is None:
            pooled = self.summarised(self.choice_at(data, fallback.threshold), tuning)
            tuning = pooled.tuning or tuning
        column = data.origin.by_column
        groups = GroupRule(
            groups=kept_apart(own, parts, fallback), fallback=fallback, column=column
        )
        large = {name: cut for name, cut in choices.items() if _is_large(cut.tally)}
        return Tuned(replace(groups, tuning=tuning), dict(large.items()))

    def _pooled_rule(self, part: OneScoreData, choice: Choice) -> Rule:
        """Its threshold rests on all the rows, so only weak scores of its own are worth a word."""
        counts = counts_at(part.source, self.overview(part), choice.threshold)
        weak = weak_scores(choice.tally, counts, "It") if _is_large(choice.tally) else None
        value = float(self.plain_goal.value(counts))
        tuning = record(part, self.goal, counts, value, 0, filter(None, [weak]))
        return self.summarised(self.choice_at(part, choice.threshold), tuning)

    def rankings(self, data: OneScoreData) -> list[Ranking]:
        """Group by group, since groups on different scales may be reversed when pooled."""
        return [Ranking([self.overview(part) for part in filled_segments(data).values()])]

    def _fallback(self, data: OneScoreData) -> tuple[Rule, list[Finding]]:
        """The threshold of all rows together, for segments that are small or unseen."""
        # A count of flags is for one segment. As a rate of the largest, it fits every one.
        sizes = [self.overview(part).weight.sum() for part in data.by_segment.values()]
        goal = self.goal.for_batch(sum(sizes) / max(sizes))
        try:
            return Threshold(goal).fit(data).rule, []
        except InfeasibleError as error:
            cause = "Small and unseen groups get no flags, since on all rows together: "
            nothing = Rule(off_threshold(goal.direction), direction=goal.direction)
            return nothing, [Finding("fallback_off", Message(cause, error.message), grave=True)]

    def _choices(self, data: OneScoreData, search: KeySearch) -> Iterator[tuple[Label, Choice]]:
        """The best cut of each segment that gets its own."""
        parts = data.by_segment
        names = list(parts)
        if not self._pools:
            large = [key for key in search.keys if _is_large(search.sources.overview(key))]
            search = replace(search, keys=large, may_borrow=False)
        is_by_cluster = self.goal.guarantee is not None and data.origin.clustered
        found = ((key, self._tested_by_cluster(parts[names[key]])) for key in search.keys)
        for key, choice in found if is_by_cluster else each_alone(search):
            if isinstance(choice, InfeasibleError):
                raise in_context(choice, f"In group {quoted(names[key])}: ")
            yield names[key], choice

    def _tested_by_cluster(self, part: OneScoreData) -> Choice | InfeasibleError:
        try:
            return Threshold(self.goal).choice(part)
        except InfeasibleError as error:
            return error

    def _counts_in(self, part: OneScoreData, rule: Rule) -> Counts:
        return counts_at(part.source, self.overview(part), rule.threshold)

    def accept(self, data: OneScoreData, given: Any) -> ThresholdRule:
        rule = super().accept(data, given)
        needs = rule._needs
        is_own_column = needs.by is not None and needs.by == data.origin.by_column
        if needs.segments and not is_own_column:
            names = list(data.by_segment)
            rule._rules_for(names)  # It has better advice, where the names are nearly its own.
            if not any(
                at is not None for at in match_names(names, cast(GroupRule, rule).threshold)
            ):
                raise InputError(
                    f"The rule has no threshold for {listed(names, most=3)}. To audit it by other "
                    "groups, evaluate its decisions. For new groups, evaluate its fallback."
                )
        return rule

    def segments(self, data: OneScoreData, rule: ThresholdRule) -> list[Segment]:
        parts = filled_segments(data)
        rules = zip(parts, rule._rules_for(list(parts)), strict=True)
        return [Segment(name, Threshold(self.goal), parts[name], own) for name, own in rules]

    def _by_segment(self, data: OneScoreData, rule: ThresholdRule) -> list[Counts]:
        parts = filled_segments(data)
        return list(map(self._counts_in, parts.values(), rule._rules_for(list(parts))))

    def _alternative(self, data: OneScoreData, rule: ThresholdRule) -> tuple[str, Any] | None:
        if all(
            own.threshold == rule.fallback.threshold
            for own in rule._rules_for(list(data.by_segment))
        ):
            return Threshold(self.goal)._alternative(data, rule.fallback)
        if not self.goal.joint or rule.tuning is None:
            return "one threshold for all groups", rule.fallback
        with suppress(InfeasibleError, OneClassError):
            return "one threshold for all groups", Threshold(self.goal).fit(data).rule
        return None

    def breakdown(self, data: OneScoreData, rule: ThresholdRule, sampling: Sampling) -> Breakdown:
        names = tuple(filled_segments(data))
        thresholds = tuple(own.threshold for own in rule._rules_for(list(names)))
        counts = stacked(self._by_segment(data, rule))
        are_tiny = tuple(map(is_tiny, filled_segments(data).values()))
        return Breakdown("group", names, thresholds, counts, are_tiny=are_tiny)

    def outcomes(
        self, data: OneScoreData, tried: Trials[ThresholdRule], sampling: Sampling
    ) -> BinaryOutcomes:
        if not data.is_lazy:
            return super().outcomes(data, tried, sampling)
        ((rule, _),) = tried
        counts = reduce(Counts.plus, self._by_segment(data, rule)).map(np.atleast_1d)
        tally = self.overview(data)
        design = self.design(data, tally, rule._typical_threshold, sampling)
        row_weight = class_row_weight(tally)
        return BinaryOutcomes(counts, row_weight, design, sampling, self.goal.prevalence)

    def forecast(
        self, data: OneScoreData, tuned: Tuned[ThresholdRule], sampling: Sampling
    ) -> Forecast:
        """Each segment is resampled alone. The optimism of a small one's pooled cut is slight."""
        if self._pools and not data.is_lazy:
            return self._by_folds(data, tuned, sampling)
        is_shared = any(finding.code == "all_alike" for finding in tuned.rule.findings)
        if is_shared and self.goal.constraints:
            # Smaller folds would often fail to show that, and tune a noisier kind of rule.
            shared = Threshold(self.goal)
            forecast = shared.forecast(data, shared.fit(data), sampling)
            return replace(forecast, threshold=None, profile=None)
        # Errors of resampling cancel over segments, so each of many needs few resamples.
        shared_out = sampling.n_resamples // max(len(tuned.choices), 1)
        count = max(shared_out, min(sampling.n_resamples, MIN_RESAMPLES))
        returned = self.outcomes(data, [(tuned.rule, ALL_ROWS)], sampling)
        moved = returned.total.map(lambda cell: np.full(count, cell))
        held = moved
        optimism = returned.total.map(lambda cell: 0.0)
        failures = 0
        for key, (name, choice) in enumerate(track(list(tuned.choices.items()), "Resampling")):
            own = replace(sampling, n_resamples=count, seed=sampling.seed + key)
            resamples = self.resampled(data.by_segment[cast(Label, name)], choice, own)
            moved = moved.plus(resamples.counts).minus(choice.counts)
            held = held.plus(resamples.held).minus(choice.counts)
            failures += resamples.failures
            if math.isfinite(choice.threshold):
                optimism = optimism.plus(resamples.optimism)
        moved, held = (each.map(lambda cell: np.maximum(cell, 0)) for each in (moved, held))
        retuned = Retuned.of_cuts(moved, held, self.plain_goal)
        returned = returned.subtract_optimism(
            optimism, variance_inflation(self.overview(data), self.goal)
        )
        return Forecast(returned, retuned, "bootstrap", count * len(tuned.choices), failures)

    def _by_folds(
        self, data: OneScoreData, tuned: Tuned[ThresholdRule], sampling: Sampling
    ) -> Forecast:
        """For thresholds that rest on each other's rows."""
        inflation = variance_inflation(self.overview(data), self.goal)
        return forecast_flags(self, data, tuned.rule, inflation, sampling)

    def assess(self, data: OneScoreData, rule: ThresholdRule, sampling: Sampling) -> Assessment:
        whole = Threshold(self.goal).assess(data, rule.fallback, sampling)
        if rule._needs.segments is None:
            return whole
        # Of the fallback on all rows, only the measures of the scores themselves still hold.
        outcomes = self.outcomes(data, [(rule, ALL_ROWS)], sampling)
        return replace(whole, rule=rule, _outcomes=outcomes, _profile=None, findings=())


class JointGroups(ByGroup):
    """All segments share one goal, and so one budget."""

    def conflicts(self) -> Iterator[Message]:
        if self.goal.method == "prior":
            yield Message(PRIOR, " cuts each group alone. Leave out ", Option("joint"))

    def fit(self, data: OneScoreData) -> Tuned[ThresholdRule]:
        data.require_both_classes()
        goal = self.plain_goal
        parts = cast(dict[Label, BinaryData], filled_segments(data))
        clusters = [part.counted.clusters.codes for part in parts.values() if part.counted.clusters]
        search = SharedBudget([part.source for part in parts.values()], goal, clusters)
        found = search.best()
        by_segment = search.counts(found.thresholds)
        own = {}
        for (name, part), threshold, counts in zip(
            parts.items(), found.thresholds, by_segment, strict=False
        ):
            if not is_tiny(part) and (goal.method == "smooth" or is_large(part.source)):
                own[name] = self._own_rule(part, threshold, counts)
        named = {name for name, part in parts.items() if not is_tiny(part)}
        total = reduce(Counts.plus, by_segment)
        undefined = math.isnan(goal.measure(total))
        findings = [
            *check_decisions(self.overview(data), total, goal),
            *check_sample_size(self.overview(data)),
            *check_undefined(goal, undefined),
            *check_margin(total, goal),
            *check_alike(found.thresholds[:-1] if goal.method == "smooth" else (), "groups"),
            *check_small([name for name in parts if name not in own], named, uncovered=False),
            *check_starved([name for name, rule in own.items() if not rule.counts.flagged]),
        ]
        tuning = record(
            data, self.goal, total, float(goal.value(total)), undefined, findings, together=found
        )
        fallback = Rule(found.thresholds[-1], direction=goal.direction)
        pooled = self.summarised(self.choice_at(data, fallback.threshold), tuning)
        column = data.origin.by_column
        return Tuned(
            GroupRule(
                groups=kept_apart(own, parts, fallback),
                fallback=fallback,
                column=column,
                tuning=pooled.tuning,
            )
        )

    def _own_rule(self, part: OneScoreData, threshold: float, counts: Counts) -> Rule:
        """The constraints are not for any one segment, so its rule does not remember them."""
        if is_tiny(part):
            return Rule(threshold, direction=self.goal.direction)
        goal = replace(self.plain_goal, constraints=(), gaps=(), guarantee=None)
        tuning = record(part, goal, counts, float(goal.value(counts)), 0, [])
        return self.summarised(self.choice_at(part, threshold), tuning)

    def forecast(
        self, data: OneScoreData, tuned: Tuned[ThresholdRule], sampling: Sampling
    ) -> Forecast:
        return self._by_folds(data, tuned, sampling)


def _is_large(tally: Tally) -> bool:
    return bool(tally.rows.sum(axis=1).min() >= MIN_OF_A_CLASS)


def check_small(
    small: Collection[Label], named: Collection[Label], *, uncovered: bool
) -> Iterator[Finding]:
    """``uncovered`` says that there is a guarantee, which is for each of the other groups.

    A finding is saved with its rule, so of the small groups it lists only the ``named``.
    """
    if not small:
        return
    few = [name for name in small if name in named]
    kinds = []
    if few:
        kinds.append(
            f"{counted(len(few), 'group')} ({listed(few)}) with under {MIN_OF_A_CLASS} rows of a "
            "class"
        )
    if tiny := len(small) - len(few):
        kinds.append(f"{counted(tiny, 'group')} with under {MIN_GROUP_ROWS} rows")
    warning = " The guarantee does not cover them." if uncovered else ""
    message = f"{' and '.join(kinds)} will use the threshold of all rows together.{warning}"
    yield Finding("small_groups", message, grave=uncovered)


def check_missed(small: Mapping[Label, Counts], goal: Goal) -> Iterator[Finding]:
    if missed := [name for name, counts in small.items() if not goal.feasible(counts)]:
        message = f"With that threshold, {listed(missed)} missed {goal.requirements_in_words}."
        yield Finding("requirement_missed", f"{message} Label more rows there.", grave=True)


def check_starved(names: Collection[Label]) -> Iterator[Finding]:
    """One goal for all groups spends flags where they catch most, which may be nowhere in some."""
    if names:
        message = Message(
            f"{counted(len(names), 'group')} ({listed(names)}) got no flags, since they catch more "
            "elsewhere. If each group must be served, leave out ",
            Option("joint"),
        )
        yield Finding("groups_unserved", message)
