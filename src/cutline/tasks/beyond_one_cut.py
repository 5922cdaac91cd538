"""What tasks with two classes share when their rule is more than a cut of one score."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from cutline.arrays import Array, Bools, Indices
from cutline.findings import on_cuts
from cutline.findings.on_cuts import Ranking
from cutline.inputs.binary_data import BinaryData
from cutline.inputs.columns import Column
from cutline.inputs.numbers import score_scale
from cutline.inputs.same_value import Label
from cutline.measures import CATALOGUE, Counts
from cutline.measures.goal import PRIOR
from cutline.measures.lookup import by_name
from cutline.messages import Option
from cutline.rules import BaseRule, Finding, Tuning
from cutline.search.together import Found
from cutline.tally.memory import Rows
from cutline.tasks.binary import MemoryBinaryTask
from cutline.tasks.by_folds import forecast_by_folds
from cutline.tasks.support import Support
from cutline.tasks.task import AnyTask, Assessment, RuleT, Task, Trials, Tuned
from cutline.uncertainty.backdrop import Breakdown, stacked
from cutline.uncertainty.bootstrap import luck_weight
from cutline.uncertainty.drift import Signals
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.forecast import Forecast
from cutline.uncertainty.outcomes import BinaryOutcomes

BinaryT = TypeVar("BinaryT", bound=BinaryData, covariant=True)


@dataclass(frozen=True)
class BeyondOneCut(Task[BinaryT, RuleT]):
    """``by`` only breaks an evaluation down. A task that ``is_one_segment`` is not broken again."""

    is_one_segment: bool = False

    @property
    def has_segments(self) -> bool:
        return self.data.segments is not None

    @property
    def plain_scores(self) -> Array:
        """One number a row that stands for its scores."""
        return self.data.scores

    @cached_property
    def plain(self) -> MemoryBinaryTask:
        return self._on(self.plain_scores)

    def _on(self, scores: Array) -> MemoryBinaryTask:
        """The same rows with one score."""
        scale = self.data.scale if scores is self.data.scores else score_scale(Column(scores, "It"))
        columns = {each.name: getattr(self.data, each.name) for each in fields(BinaryData)}
        data = replace(BinaryData(**columns), scores=scores, scale=scale)
        return MemoryBinaryTask(data, self.goal)

    def require_tunable(self, support: Support) -> None:
        if self.has_segments:
            raise support.refusal(Option("by"))
        if self.goal.method == "prior":
            raise support.refusal(PRIOR)
        self.plain.require_both_classes()

    def rankings(self) -> list[Ranking]:
        return self.plain.rankings()

    def accept(self, given: Any) -> RuleT:
        self.plain.require_reweighable()
        return super().accept(given)

    def segments(self, rule: RuleT) -> list[tuple[Label, AnyTask, BaseRule]]:
        segments = self.data.segments
        if segments is None or self.is_one_segment:
            return []
        parts = (replace(self.take(rows), is_one_segment=True) for rows in segments.members())
        pairs = zip(segments.classes, parts, strict=True)
        return [(name, part, rule) for name, part in pairs if len(part.plain.overview)]

    def breakdown(self, rule: RuleT, sampling: Sampling) -> Breakdown | None:
        if not (parts := self.segments(rule)):
            return self._parts_of(rule, sampling)
        counts = stacked([part.outcomes(rule, sampling).total for _, part, _ in parts])
        return Breakdown("group", tuple(name for name, *_ in parts), (None,) * len(parts), counts)

    def _parts_of(self, rule: RuleT, sampling: Sampling) -> Breakdown | None:
        return None

    def drift_signals(self) -> Signals:
        return self.plain.drift_signals()


class FlaggingTask(BeyondOneCut[BinaryT, RuleT]):
    """Its rules give one flag a row, from more than one number."""

    @abstractmethod
    def flags(self, rule: RuleT) -> Bools: ...

    def recorded(self, rule: RuleT, findings: Iterable[Finding], together: Found | None) -> Tuning:
        goal = self.plain.plain_goal
        counts = self.counts_of(self.flags(rule))
        undefined = math.isnan(goal.measure(counts))
        findings = [
            *findings,
            *on_cuts.check_flags(counts, goal),
            *on_cuts.check_sample_size(self.plain.overview, goal.method),
            *on_cuts.check_undefined(goal, undefined),
        ]
        value = float(goal.value(counts))
        return self._record(counts, value, undefined, findings, together=together)

    def counts_of(self, flags: Bools) -> Counts:
        data = self.data
        return Rows(data.truth, flags, data.scale, data.weights, data.amounts).counts_of(flags)

    def outcomes_by_part(self, tried: Trials[RuleT], sampling: Sampling) -> BinaryOutcomes:
        decided = [(self.take(rows).flags(rule), rows) for rule, rows in tried]
        # As scores, the flags show what an unseen row would weigh on either side.
        flags = self.flags(tried[0][0]) == self.goal.descending
        return self._on(flags.astype(float)).outcomes_of(decided, 0.5, sampling)

    def assess(self, rule: RuleT, sampling: Sampling) -> Assessment:
        outcomes = self.outcomes(rule, sampling)
        findings = (
            *on_cuts.check_flags(outcomes.total, None),
            *on_cuts.check_sample_size(self.plain.overview, None),
        )
        measures = tuple(by_name(self.goal.measure, *CATALOGUE.values()).values())
        return Assessment(rule, self.goal, self.data.origin, outcomes, measures, findings)

    def forecast(self, tuned: Tuned[RuleT], sampling: Sampling) -> Forecast:
        row_weight = luck_weight(self.plain.overview, self.goal)
        return forecast_by_folds(self, tuned.rule, row_weight, sampling)

    def mistakes(self, rule: RuleT, labels: Sequence[str]) -> Indices:
        return np.flatnonzero(self.flags(rule) != self.data.truth)
