"""Two classes and one score, with a threshold for each segment of ``by``."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, TypeAlias, cast

import numpy as np

from cutline.arrays import ALL_ROWS, Indices
from cutline.errors import InfeasibleError, NeedsMemoryError, OneClassError
from cutline.findings.on_cuts import Ranking, check_guarantee, check_undefined
from cutline.findings.on_groups import check_missed, check_small
from cutline.inputs.binary_data import BinaryData
from cutline.inputs.checked import CheckedData
from cutline.inputs.same_value import Label
from cutline.measures import Counts
from cutline.messages import Message, Option, quoted
from cutline.progress import track
from cutline.rules import Finding, Rule
from cutline.rules.applying import off_threshold
from cutline.rules.groups import GroupRule, kept_apart
from cutline.search.by_key import KeySearch, each_alone
from cutline.search.choice import Choice
from cutline.search.shared_budget import FEWEST_OF_A_CLASS
from cutline.tally.keyed import KeyedSources
from cutline.tally.refine import counts_at
from cutline.tasks.binary import BinaryTask, MemoryBinaryTask
from cutline.tasks.task import AnyTask, Assessment, DataT, Task, Trials, Tuned
from cutline.uncertainty.backdrop import Breakdown, stacked
from cutline.uncertainty.bootstrap import luck_weight
from cutline.uncertainty.classical import Ranked
from cutline.uncertainty.differences import Retuned
from cutline.uncertainty.drift import Signals
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.forecast import Forecast
from cutline.uncertainty.outcomes import BinaryOutcomes, Outcomes

FEWEST_RESAMPLES = 40

ThresholdRule: TypeAlias = Rule | GroupRule


class SegmentedTask(Task[DataT, ThresholdRule]):
    """It tunes a `GroupRule`, and judges a plain `Rule` too. Subclasses say where the rows are."""

    @property
    def has_segments(self) -> bool:
        return True

    @property
    @abstractmethod
    def whole(self) -> BinaryTask[DataT]:
        """All segments as one."""

    @cached_property
    def _parted(self) -> tuple[dict[Label, BinaryTask[CheckedData]], KeyedSources]:
        return self.whole.by_segment()

    @cached_property
    def parts(self) -> dict[Label, BinaryTask[CheckedData]]:
        """The segments that have any rows with weight."""
        return {name: part for name, part in self._parted[0].items() if len(part.overview)}

    def tune(self) -> Tuned[ThresholdRule]:
        if self.goal.joint:
            raise NeedsMemoryError(
                Option("joint"), " needs the rows in memory. Collect them first."
            )
        goal = self.whole.plain_goal
        fallback, findings = self._fallback()
        choices = dict(self._choices())
        own = {name: self.parts[name].rule_for(choice) for name, choice in choices.items()}
        small = {name: self.counts_in(name, fallback) for name in self.parts if name not in own}
        total = reduce(Counts.plus, [*(c.counts for c in choices.values()), *small.values()])
        undefined = math.isnan(goal.measure(total))
        for name, rule in own.items():
            findings += [finding.about(f"Group {quoted(name)}") for finding in rule.findings]
        if small:
            findings += [f.about("All rows together") for f in fallback.findings if f.grave]
        findings += check_small(small, uncovered=bool(goal.guarantee))
        findings += check_missed(small, goal)
        findings += check_undefined(goal, undefined)
        findings += check_guarantee(goal, "group")
        tuning = self._record(total, float(goal.value(total)), undefined, findings)
        if fallback.tuning is None:
            pooled = self.whole.summarised(self.whole.choice_at(fallback.threshold), tuning)
            tuning = pooled.tuning or tuning
        column = self.data.origin.by_column
        groups = GroupRule(
            groups=kept_apart(own, self.parts, fallback), fallback=fallback, column=column
        )
        return Tuned(replace(groups, tuning=tuning), dict(choices.items()))

    def rankings(self) -> list[Ranking]:
        """Group by group, since groups on different scales may be reversed when pooled."""
        return [Ranking([part.overview for part in self.parts.values()])]

    def _fallback(self) -> tuple[Rule, list[Finding]]:
        """The threshold of all rows together, for segments that are small or unseen."""
        # A count of flags is for one segment. As a rate of the largest, it fits every one.
        sizes = [part.overview.weight.sum() for part in self.parts.values()]
        goal = self.goal.for_batch(sum(sizes) / max(sizes))
        try:
            return replace(self.whole, goal=goal).tune().rule, []
        except InfeasibleError as error:
            cause = "Small and unseen groups get no flags, since on all rows together: "
            nothing = Rule(off_threshold(goal.direction), direction=goal.direction)
            return nothing, [Finding("fallback_off", Message(cause, error.message), grave=True)]

    def _choices(self) -> Iterator[tuple[Label, Choice]]:
        """The best cut of each segment that is large enough."""
        parts, sources = self._parted
        names = list(parts)
        smaller_classes = (part.overview.rows.sum(axis=1).min() for part in parts.values())
        large = [key for key, rows in enumerate(smaller_classes) if rows >= FEWEST_OF_A_CLASS]
        search = KeySearch(sources, self.data.scale, self.whole.plain_goal, large)
        for key, choice in each_alone(search):
            if isinstance(choice, InfeasibleError):
                raise InfeasibleError(f"In group {quoted(names[key])}: ", choice.message)
            yield names[key], choice

    def counts_in(self, segment: Label, rule: Rule) -> Counts:
        part = self.parts[segment]
        return counts_at(part.source, part.overview, rule.threshold)

    def segments(self, rule: ThresholdRule) -> list[tuple[Label, AnyTask, Rule]]:
        rules = rule.rules_for(list(self.parts))
        return list(zip(self.parts, self.parts.values(), rules, strict=True))

    def _alternative(self, rule: ThresholdRule) -> tuple[str, Any] | None:
        if rule.needs.segments is None:
            return self.whole._alternative(rule.fallback)
        if not self.goal.joint or rule.tuning is None:
            return "one threshold for all groups", rule.fallback
        with suppress(InfeasibleError, OneClassError):
            return "one threshold for all groups", self.whole.tune().rule
        return None

    def breakdown(self, rule: ThresholdRule, sampling: Sampling) -> Breakdown:
        rules = dict(zip(self.parts, rule.rules_for(list(self.parts)), strict=True))
        counts = stacked([self.counts_in(name, own) for name, own in rules.items()])
        return Breakdown(
            "group", tuple(rules), tuple(own.threshold for own in rules.values()), counts
        )

    @abstractmethod
    def outcomes(self, rule: ThresholdRule, sampling: Sampling) -> BinaryOutcomes: ...

    def forecast(self, tuned: Tuned[ThresholdRule], sampling: Sampling) -> Forecast:
        """Each segment is resampled alone. The optimism of a small one's pooled cut is slight."""
        # Errors of resampling cancel over segments, so each of many needs few resamples.
        shared_out = sampling.n_resamples // max(len(tuned.choices), 1)
        count = max(shared_out, min(sampling.n_resamples, FEWEST_RESAMPLES))
        returned = self.outcomes(tuned.rule, sampling)
        moved = returned.total.map(lambda cell: np.full(count, cell))
        held = moved
        optimism = returned.total.map(lambda cell: 0.0)
        failures = 0
        for key, (name, choice) in enumerate(track(list(tuned.choices.items()), "Resampling")):
            own = replace(sampling, n_resamples=count, seed=sampling.seed + key)
            resamples = self.parts[cast(Label, name)].resampled(choice, own)
            moved = moved.plus(resamples.counts).minus(choice.counts)
            held = held.plus(resamples.held).minus(choice.counts)
            failures += resamples.failures
            if math.isfinite(choice.threshold):
                optimism = optimism.plus(resamples.optimism)
        moved, held = (each.map(lambda cell: np.maximum(cell, 0)) for each in (moved, held))
        retuned = Retuned.of_cuts(moved, held, self.whole.plain_goal)
        returned = returned.less(optimism, luck_weight(self.whole.overview, self.goal))
        return Forecast(returned, retuned, "bootstrap", count * len(tuned.choices), failures)

    def accept(self, given: Any) -> ThresholdRule:
        self.whole.require_reweighable()
        return super().accept(given)

    def assess(self, rule: ThresholdRule, sampling: Sampling) -> Assessment:
        whole = self.whole.assess(rule.fallback, sampling)
        if rule.needs.segments is None:
            return whole
        # Of the fallback on all rows, only the measures of the scores themselves still hold.
        outcomes = self.outcomes(rule, sampling)
        return replace(whole, rule=rule, outcomes=outcomes, profile=None, findings=())


class MemorySegmentedTask(SegmentedTask[BinaryData]):
    @cached_property
    def whole(self) -> MemoryBinaryTask:
        return MemoryBinaryTask(self.data, self.goal)

    def outcomes(self, rule: ThresholdRule, sampling: Sampling) -> BinaryOutcomes:
        return self.whole.outcomes_by_part([(rule, ALL_ROWS)], sampling)

    def ranked(self) -> Ranked:
        return self.whole.ranked()

    def drift_signals(self) -> Signals:
        return self.whole.drift_signals()

    def outcomes_by_part(self, tried: Trials[ThresholdRule], sampling: Sampling) -> Outcomes:
        return self.whole.outcomes_by_part(tried, sampling)

    def mistakes(self, rule: ThresholdRule, labels: Sequence[str]) -> Indices:
        return self.whole.mistakes(rule, labels)
