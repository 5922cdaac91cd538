"""Two classes and one score, with a threshold for each segment of ``by``."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import filterfalse
from typing import Any, TypeAlias, cast

import numpy as np

from cutline.arrays import ALL_ROWS, Bools
from cutline.data.binary import BinaryData, OneScoreData
from cutline.data.checked import CheckedData
from cutline.data.values import Label
from cutline.errors import InfeasibleError, OneClassError, OneClusterError
from cutline.families.base import Assessment, Trials, Tuned, record
from cutline.families.findings import (
    SOUND_AUC,
    Ranking,
    check_alike,
    check_decisions,
    check_flags,
    check_sample_size,
    check_undefined,
    weak_scores,
)
from cutline.families.keys import KeyRules, PerKey, check_small
from cutline.families.optimism import forecast_by_folds
from cutline.families.scarce import ScarceFolds, aim_for, is_scarce
from cutline.families.threshold import Threshold
from cutline.inference.baseline import Breakdown, stacked
from cutline.inference.differences import Retuned
from cutline.inference.estimate import Sampling, class_row_weight
from cutline.inference.outcomes import BinaryOutcomes
from cutline.inference.validation import Forecast, moved_row_weight
from cutline.measures import Counts
from cutline.measures.goal import PRIOR
from cutline.messages import Message, Option, counted, listed
from cutline.progress import track
from cutline.rules import BaseRule, Finding, Rule, Tuning
from cutline.rules.expressed import ExpressedRule
from cutline.rules.expression import off_threshold
from cutline.rules.groups import GroupRule, kept_apart
from cutline.search.by_key import GROUP_PULL, KeySearch, each_alone
from cutline.search.choice import Choice, nearest_allowed
from cutline.search.joint import SharedBudget, is_large
from cutline.search.requirements import admit, admit_most
from cutline.tally.auc import roc_auc
from cutline.tally.sources import counts_at, in_full_if_few

MIN_RESAMPLES = 40
# With twice the least number of rows in each class, under one fold in a thousand is scarce.
NEARLY_SCARCE = 2

ThresholdRule: TypeAlias = Rule | GroupRule


class ByGroup(PerKey):
    """`PerKey` for one threshold. Groups then borrow from one curve, and the rows may be lazy."""

    @cached_property
    def family(self) -> Threshold:
        return cast(Threshold, super().family)

    @property
    def _pools(self) -> bool:
        """A requirement is for each segment's own rows to show, unless all segments are alike."""
        goal = self.goal
        return goal.method == "smooth" and not (goal.constraints or goal.measure.costs_by_row)

    def _fit_each(self, data: CheckedData, fallback: ExpressedRule | None) -> KeyRules:
        assert isinstance(data, OneScoreData)
        family, goal = self.family, self.family.plain_goal
        names, parts = list(data.by_segment), data.by_segment
        named = [key for key, name in enumerate(names) if not parts[name].is_tiny]
        sources = data.segment_sources(descending=goal.descending)
        search = KeySearch(sources, data.scale, goal, named, GROUP_PULL)
        is_shared = search.meets_as_one
        keys = KeyRules(are_pooled=self._pools or is_shared, is_shared=is_shared)
        if not keys.are_pooled:
            large = [key for key in named if not is_scarce(sources.overview(key))]
            search = replace(search, keys=large, may_borrow=False)
        for key, choice in self._choices(data, search):
            name = names[key]
            if isinstance(choice, InfeasibleError):
                keys.refused[name] = choice
                continue
            rule_of = self._pooled_rule if keys.are_pooled else family.rule_for
            keys.own[name] = rule_of(parts[name], choice)
            if not is_scarce(choice.tally):
                keys.choices[name] = choice
        for key in sorted(set(named) - set(search.keys)):
            try:
                self._near_fallback(keys, names[key], data, fallback)
            except InfeasibleError as error:
                keys.refused[names[key]] = error
        return keys

    def _choices(
        self, data: OneScoreData, search: KeySearch
    ) -> Iterator[tuple[int, Choice | InfeasibleError]]:
        """The best cut of each of the search's keys, or why it has none."""
        parts = list(data.by_segment.values())
        if search.meets_as_one:
            shared, _ = search.common
            yield from ((key, self.family.choice_at(parts[key], shared)) for key in search.keys)
        elif self.goal.guarantee is not None and data.origin.clustered:
            for key in search.keys:
                try:
                    yield key, self.family.choice(parts[key])
                except InfeasibleError as error:
                    yield key, error
        else:
            yield from each_alone(search)

    def _near_fallback(
        self, keys: KeyRules, name: Label, data: OneScoreData, fallback: ExpressedRule | None
    ) -> None:
        """With a scarce class, the measure goes by all rows, and each requirement by its own."""
        goal, part = self.family.plain_goal, data.by_segment[name]
        if not goal.constraints:
            keys.small.append(name)
            return
        shared = fallback.threshold if fallback else off_threshold(goal.direction)
        aim = aim_for(self.family.overview(data), goal, shared)
        try:
            choice = self._nearest(part, aim, partial(admit, goal=goal))
        except (InfeasibleError, OneClusterError):
            choice = self._nearest(part.as_independent(), shared, partial(admit_most, goal=goal))
            keys.small.append(name)
            if choice.threshold == shared:
                return
        keys.own[name] = self._pooled_rule(part, choice)

    def _nearest(
        self, part: OneScoreData, aim: float, allowed: Callable[[Counts], Bools]
    ) -> Choice:
        """The threshold ``aim`` itself, if the cut that it makes is allowed."""
        goal = self.family.plain_goal
        (choice,) = self.family.cuts(
            part,
            lambda source, tally: [nearest_allowed(source, tally, part.scale, goal, aim, allowed)],
        )
        at_aim = self.family.choice_at(part, aim)
        is_same = math.isfinite(aim) and at_aim.counts.cells == choice.counts.cells
        return at_aim if is_same else choice

    def _pooled_rule(self, part: OneScoreData, choice: Choice) -> Rule:
        """Its threshold rests on all the rows, so only weak scores of its own are worth a word."""
        family = self.family
        if not self.keeps_records:
            return Rule(choice.threshold, direction=self.goal.direction)
        counts = self._counts_in(part, choice.threshold)
        weak = None if is_scarce(choice.tally) else weak_scores(choice.tally, counts, "It")
        value = float(family.plain_goal.value(counts))
        tuning = record(part, self.goal, counts, value, 0, filter(None, [weak]))
        return family.summarised(family.choice_at(part, choice.threshold), tuning)

    def _counts_in(self, part: OneScoreData, threshold: float) -> Counts:
        return counts_at(part.source, self.family.overview(part), threshold)

    def _by_segment(self, data: OneScoreData, rule: BaseRule) -> list[Counts]:
        parts = data.filled_segments
        thresholds = (group_rule.threshold for group_rule in rule._rules_for(list(parts)))
        return list(map(self._counts_in, parts.values(), thresholds))

    def _in_sample(self, data: CheckedData, rule: BaseRule) -> tuple[Counts, float, int]:
        total = reduce(Counts.plus, self._by_segment(cast(OneScoreData, data), rule))
        goal = self.family.plain_goal
        return total, float(goal.value(total)), math.isnan(goal.measure(total))

    def _check_total(self, total: Counts) -> Iterator[Finding]:
        return check_flags(total, self.family.plain_goal)

    def _with_summary(self, data: CheckedData, fallback: ExpressedRule, tuning: Tuning) -> Tuning:
        if fallback.tuning is not None:
            return tuning
        choice = self.family.choice_at(cast(OneScoreData, data), fallback.threshold)
        return self.family.summarised(choice, tuning)._record

    def rankings(self, data: CheckedData) -> list[Ranking]:
        """Group by group, since groups on different scales may be reversed when pooled."""
        parts = cast(OneScoreData, data).filled_segments.values()
        return [Ranking(list(map(self.family.overview, parts)))]

    def _alternative(self, data: CheckedData, rule: BaseRule) -> tuple[str, Any] | None:
        alternative = super()._alternative(data, rule)
        is_fallback = alternative and alternative[1] is rule._of_other_groups
        if not (alternative and is_fallback and self.goal.joint and rule.tuning):
            return alternative
        # A joint rule's fallback is for new groups, and was not tuned to serve all of them.
        with suppress(InfeasibleError, OneClassError):
            return alternative[0], self.family.fit(cast(OneScoreData, data)).rule
        return None

    def breakdown(self, data: CheckedData, rule: BaseRule, sampling: Sampling) -> Breakdown:
        """Each group's threshold and counts, computed from its tally alone."""
        parts = data.filled_segments
        thresholds = tuple(group_rule.threshold for group_rule in rule._rules_for(list(parts)))
        counts = stacked(self._by_segment(cast(OneScoreData, data), rule))
        are_tiny = tuple(part.is_tiny for part in parts.values())
        return Breakdown("group", tuple(parts), thresholds, counts, are_tiny=are_tiny)

    def outcomes(
        self, data: CheckedData, tried: Trials[BaseRule], sampling: Sampling
    ) -> BinaryOutcomes:
        assert isinstance(data, OneScoreData)
        if not data.is_lazy:
            return self.family.outcomes(data, tried, sampling)
        ((rule, _),) = tried
        counts = reduce(Counts.plus, self._by_segment(data, rule))
        return self._from_counts(data, counts, cast(ThresholdRule, rule), sampling)

    def _outcomes_in(
        self, part: CheckedData, tried: Trials[BaseRule], sampling: Sampling
    ) -> BinaryOutcomes:
        assert isinstance(part, OneScoreData)
        (rule, rows), *others = tried
        is_plain = not (part.origin.clustered or self.goal.measure.costs_by_row)
        if others or rows is not ALL_ROWS or not is_plain:
            return self.family.outcomes(part, tried, sampling)
        counts = self._counts_in(part, rule.threshold)
        return self._from_counts(part, counts, cast(Rule, rule), sampling)

    def _from_counts(
        self, data: OneScoreData, counts: Counts, rule: ThresholdRule, sampling: Sampling
    ) -> BinaryOutcomes:
        """For independent rows."""
        tally = self.family.overview(data)
        design = self.family.design(data, tally, rule._typical_threshold, sampling)
        units, row_weight = counts.map(np.atleast_1d), class_row_weight(tally)
        return BinaryOutcomes(units, row_weight, design, sampling, self.goal.prevalence)

    def assess(self, data: CheckedData, rule: BaseRule, sampling: Sampling) -> Assessment:
        shared = cast(Rule, rule._of_other_groups)
        whole = self.family.assess(cast(OneScoreData, data), shared, sampling)
        if rule is shared:
            return whole
        # Of the fallback on all rows, only the measures of the scores themselves still hold.
        outcomes = self.outcomes(data, [(rule, ALL_ROWS)], sampling)
        return replace(whole, rule=rule, _outcomes=outcomes, _profile=None, findings=())

    def forecast(self, data: CheckedData, tuned: Tuned[BaseRule], sampling: Sampling) -> Forecast:
        """Each segment is resampled alone."""
        assert isinstance(data, OneScoreData)
        family = self.family
        if self._pools and not data.is_lazy:
            return super().forecast(data, tuned, sampling)
        if tuned.is_shared:
            # Smaller folds would often fail to show that, and tune a noisier kind of rule.
            forecast = family.forecast(data, family.fit(data), sampling)
            return replace(forecast, threshold=None, profile=None)
        # Errors of resampling cancel over segments, so each of many needs few resamples.
        shared_out = sampling.n_resamples // max(len(tuned.choices), 1)
        count = max(shared_out, min(sampling.n_resamples, MIN_RESAMPLES))
        returned = self.outcomes(data, [(tuned.rule, ALL_ROWS)], sampling)
        # For each resample: its rule's counts on all rows, and the returned rule's counts on it.
        moved = held = returned.total.map(lambda cell: np.full(count, cell))
        optimism = returned.total.map(lambda cell: 0.0)
        corrections = list(self._optimism_of_scarce(data, tuned, sampling))
        failures = 0
        choices = [*tuned.choices.items(), *self._refused(data, tuned)]
        for key, (name, choice) in enumerate(track(choices, "Resampling")):
            segment_sampling = replace(sampling, n_resamples=count, seed=sampling.seed + key)
            part = data.by_segment[cast(Label, name)]
            resamples = family.resampled(part, choice, segment_sampling)
            is_served = name in tuned.choices
            excess = resamples.selection_bias(choice.counts, is_served=is_served)
            corrections.append(_between_cells(excess, returned.total))
            if not is_served:
                continue
            moved = moved.plus(resamples.counts).minus(choice.counts)
            held = held.plus(resamples.held).minus(choice.counts)
            failures += resamples.failures
            if math.isfinite(choice.threshold):
                optimism = optimism.plus(resamples.optimism)
        optimism = reduce(Counts.plus, corrections, optimism)
        moved, held = (counts.map(lambda cell: np.maximum(cell, 0)) for counts in (moved, held))
        retuned = Retuned.of_cuts(moved, held, family.plain_goal)
        weight = moved_row_weight(family.overview(data), self.goal)
        returned = returned.subtract_optimism(optimism, weight).with_error_of(corrections)
        return Forecast(returned, retuned, "bootstrap", count * len(tuned.choices), failures)

    def _optimism_of_scarce(
        self, data: OneScoreData, tuned: Tuned[BaseRule], sampling: Sampling
    ) -> Iterator[Counts]:
        """That of each segment with a scarce class.

        A segment that is switched off counts too, if with a few rows fewer it would be scarce, and
        so perhaps served.
        """
        family, goal = self.family, self.family.plain_goal
        if not goal.constraints:
            return
        shared = tuned.rule._of_other_groups.threshold
        folds = ScarceFolds(goal, data.scale, aim_for(family.overview(data), goal, shared), shared)
        rng = sampling.generator("folds")
        for name, part in data.filled_segments.items():
            tally = family.overview(part)
            if is_scarce(tally, NEARLY_SCARCE) and not (part.is_tiny or name in tuned.choices):
                yield folds.optimism(in_full_if_few(part.source, tally), rng)

    def _refused(
        self, data: OneScoreData, tuned: Tuned[BaseRule]
    ) -> Iterator[tuple[Label, Choice]]:
        """The other segments that are switched off, and might have had a rule from other rows."""
        refused = tuned.rule.switched_off - tuned.choices.keys()
        for name, part in data.filled_segments.items():
            if name in refused and not is_scarce(self.family.overview(part), NEARLY_SCARCE):
                yield name, self.family.choice_at(part, off_threshold(self.goal.direction))


class JointGroups(ByGroup):
    """All segments share one goal, and so one budget."""

    def conflicts(self) -> Iterator[Message]:
        if self.goal.method == "prior":
            yield Message(PRIOR, " cuts each group alone. Leave out ", Option("joint"))

    def fit(self, data: CheckedData) -> Tuned[BaseRule]:
        assert isinstance(data, OneScoreData)
        data.require_both_classes()
        goal = self.family.plain_goal
        parts = cast(dict[Label, BinaryData], data.filled_segments)
        clusters = [part.counted.clusters.codes for part in parts.values() if part.counted.clusters]
        search = SharedBudget([part.source for part in parts.values()], goal, clusters)
        solution = search.best()
        by_segment = search.counts(solution.thresholds)
        group_rules = {}
        for (name, part), threshold, counts in zip(
            parts.items(), solution.thresholds, by_segment, strict=False
        ):
            if not part.is_tiny and (goal.method == "smooth" or is_large(part.source)):
                group_rules[name] = self._own_rule(part, threshold, counts)
        n_tiny = sum(part.is_tiny for part in parts.values())
        small = [name for name, part in parts.items() if not (part.is_tiny or name in group_rules)]
        total = reduce(Counts.plus, by_segment)
        undefined = math.isnan(goal.measure(total))
        findings = [
            *self._check_decisions(data, total),
            *check_sample_size(self.family.overview(data)),
            *check_undefined(goal, undefined),
            *check_alike(solution.thresholds[:-1] if goal.method == "smooth" else (), "groups"),
            *check_small(small, n_tiny, replace(goal, constraints=(), guarantee=None)),
            *check_starved([name for name, rule in group_rules.items() if not rule.counts.flagged]),
        ]
        tuning = record(
            data, self.goal, total, float(goal.value(total)), undefined, findings, together=solution
        )
        fallback = Rule(solution.thresholds[-1], direction=goal.direction)
        pooled = self.family.summarised(self.family.choice_at(data, fallback.threshold), tuning)
        column = data.origin.by_column
        return Tuned(
            GroupRule(
                groups=kept_apart(group_rules, parts, fallback),
                fallback=fallback,
                column=column,
                tuning=pooled.tuning,
            )
        )

    def _check_decisions(self, data: OneScoreData, total: Counts) -> Iterator[Finding]:
        """Segments that lie apart may each rank well, although all their rows together do not."""
        goal = self.family.plain_goal
        tallies = filterfalse(is_scarce, map(self.family.overview, data.filled_segments.values()))
        aucs = list(map(roc_auc, tallies))
        if aucs and np.mean(aucs) >= SOUND_AUC:
            return check_flags(total, goal)
        return check_decisions(self.family.overview(data), total, goal)

    def _own_rule(self, part: OneScoreData, threshold: float, counts: Counts) -> Rule:
        """The constraints are not for any one segment, so its rule does not remember them."""
        if part.is_tiny:
            return Rule(threshold, direction=self.goal.direction)
        goal = replace(self.family.plain_goal, constraints=(), gaps=(), guarantee=None)
        tuning = record(part, goal, counts, float(goal.value(counts)), 0, [])
        return self.family.summarised(self.family.choice_at(part, threshold), tuning)

    def forecast(self, data: CheckedData, tuned: Tuned[BaseRule], sampling: Sampling) -> Forecast:
        """By folds, since the thresholds rest on each other's rows."""
        return forecast_by_folds(self, data, tuned.rule, sampling)


def _between_cells(excess: Counts, total: Counts) -> Counts:
    """What an ``excess`` does to the cells of ``total``, if each class keeps its size."""
    rest = total.minus(excess)
    if not (rest.positives > 0 and rest.negatives > 0):
        return excess.times(0)
    return total.minus(
        rest.scaled(total.positives / rest.positives, total.negatives / rest.negatives)
    )


def check_starved(names: Collection[Label]) -> Iterator[Finding]:
    """One goal for all groups spends flags where they catch most, which may be nowhere in some."""
    if names:
        message = Message(
            f"{counted(len(names), 'group')} ({listed(names)}) got no flags, since they catch more "
            "elsewhere. If each group must be served, leave out ",
            Option("joint"),
        )
        yield Finding("groups_unserved", message)
