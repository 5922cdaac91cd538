"""Two classes and one score: one threshold."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.errors import OneClassError
from cutline.findings import on_cuts
from cutline.findings.evidence import cost_ratio
from cutline.inputs.binary_data import BinaryData
from cutline.inputs.checked import CheckedData
from cutline.inputs.coding import Label
from cutline.measures import CATALOGUE, Counts, Goal
from cutline.measures.lookup import by_name
from cutline.messages import Option, counted, quoted
from cutline.rules import Finding, Rule
from cutline.rules.one_score import OneScoreRule
from cutline.search.choice import Choice, choose
from cutline.tally.keyed import KeyedSources, SegmentSources
from cutline.tally.memory import Rows
from cutline.tally.refine import Source, counts_at, resolve_at
from cutline.tally.tally import Tally
from cutline.tasks.task import Assessment, DataT, HeldOut, Task, Trials, Tuned
from cutline.uncertainty.bootstrap import BINS, Bootstrap, bootstrap
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.outcomes import BinaryOutcomes, Outcomes, class_row_weight
from cutline.uncertainty.profile import Profile, kept_cuts
from cutline.uncertainty.ranking import score_measures
from cutline.uncertainty.units import Units, dealt_to_units

BINNED = Finding(
    "binned_scores",
    "The counts are exact. ROC AUC, average precision, the Brier score and log loss come from "
    "narrow bins of scores, so their last digits may be off.",
)


class BinaryTask(Task[DataT, Rule]):
    """All of it works on a `Source`. Subclasses say where the rows are."""

    @property
    @abstractmethod
    def source(self) -> Source: ...

    @abstractmethod
    def sums_by_unit(self, tally: Tally, sampling: Sampling) -> Floats:
        """A `SumsByUnit`, which goes back to the rows."""

    @abstractmethod
    def by_segment(self) -> tuple[dict[Label, "BinaryTask[CheckedData]"], KeyedSources]:
        """A task for each segment of ``by``, and their sources in the same order."""

    @cached_property
    def plain_goal(self) -> Goal:
        return self.goal.for_two_classes()

    @cached_property
    def overview(self) -> Tally:
        return self.source.overview().facing(descending=self.goal.descending)

    @property
    def has_independent_rows(self) -> bool:
        """Whether the four cells can be redrawn directly, with no need of units."""
        return not (self.data.origin.clustered or self.goal.measure.costs_by_row)

    def require_both_classes(self) -> None:
        origin = self.data.origin
        counts = self.overview.counts
        if not (counts.tn[0] and counts.fn[0]):
            absent = "negative" if counts.fn[0] else "positive"
            weight = " with any weight" if origin.weighted else ""
            raise OneClassError(
                f"There is only one class: no {absent} examples{weight} in "
                f"{counted(origin.rows, 'row')}, taking {quoted(origin.pos_label)} as positive. "
                "Add rows of both classes, or check ",
                Option("pos_label"),
            )

    def tune(self) -> Tuned[Rule]:
        self.require_both_classes()
        choice = choose(self.source, self.overview, self.data.scale, self.plain_goal)
        return Tuned(self.rule_for(choice), {None: choice})

    def rule_for(self, choice: Choice) -> Rule:
        """A cut of these rows as a rule, with all that it remembers."""
        goal = self.plain_goal
        value = float(goal.measure(choice.counts.at_prevalence(goal.prevalence)))
        if undefined := math.isnan(value):
            value = float(goal.value(choice.counts))
        findings = on_cuts.check_choice(choice, self.data.scale, goal)
        findings += on_cuts.check_undefined(goal, undefined)
        tuning = self._record(choice.counts, value, undefined, findings, cost_ratio(choice, goal))
        return Rule(choice.threshold, direction=goal.direction, tuning=tuning)

    def baselines(self, tuned: Tuned[Rule]) -> dict[str, Counts]:
        if not self.data.scale.is_probability:
            return {}
        return {"at 0.5": counts_at(self.source, tuned.choices[None].tally, 0.5)}

    def assess(self, rule: Rule, sampling: Sampling) -> Assessment:
        goal = replace(self.goal, direction=rule.direction)
        scale = self.data.scale
        tally = self.source.finest().facing(descending=goal.descending)
        tally = resolve_at(self.source, tally, rule.threshold)
        if goal.prevalence is not None and not tally.rows.any(axis=1).all():
            raise OneClassError(Option("prevalence"), " needs rows of both classes to reweigh.")
        cut = int(tally.cut_at(rule.threshold))
        if self.has_independent_rows:
            outcomes = BinaryOutcomes.at_cut(tally, cut, sampling, goal)
        else:
            outcomes = BinaryOutcomes.from_units(tally, cut, self.sums_by_unit, sampling, goal)
        findings = (
            *on_cuts.check_decisions(tally, tally.counts.at(cut), None),
            *on_cuts.check_sample_size(tally, None),
            *on_cuts.check_calibration(tally, rule.threshold, scale),
            *([BINNED] if tally.coarse.any() else []),
        )
        measures = tuple(by_name(goal.measure, *CATALOGUE.values()).values())
        by_cluster = self.sums_by_unit if self.data.origin.clustered else None
        of_scores = score_measures(tally, scale, goal.prevalence, sampling, by_cluster)
        profile = Profile.of(tally, rule.threshold, scale, goal, sampling)
        origin = self.data.origin
        return Assessment(rule, goal, origin, outcomes, measures, findings, of_scores, profile)

    def hold_out(self, tuned: Tuned[Rule], cv: Any, sampling: Sampling) -> HeldOut:
        """By the bootstrap, unless splits are asked for. It gives the threshold's range anyway."""
        choice = tuned.choices[None]
        outcomes, resamples = self.resampled(choice, sampling)
        failures = int(np.isnan(resamples.thresholds).sum())
        held_out = HeldOut(outcomes, "bootstrap", sampling.n_resamples, failures)
        if cv is not None or self.data.time is not None:
            held_out = super().hold_out(tuned, cv, sampling)
        threshold = sampling.interval(tuned.rule.threshold, resamples.thresholds)
        profile = Profile.of(choice.tally, choice.threshold, self.data.scale, self.goal, sampling)
        return replace(held_out, bootstrap=resamples, threshold=threshold, profile=profile)

    def resampled(self, choice: Choice, sampling: Sampling) -> tuple[Outcomes, Bootstrap]:
        """Efron's leave-one-out bootstrap."""
        starts = kept_cuts(choice.tally, choice.cut, BINS)
        tally = choice.tally.merged(starts)
        cut = int(starts.searchsorted(choice.cut))
        independent = self.has_independent_rows
        share_out = dealt_to_units if independent and not sampling.paired else self.sums_by_unit
        by_unit = share_out(tally, sampling)
        found = bootstrap(tally, cut, by_unit, self.data.scale, self.plain_goal, sampling)
        row_weight = class_row_weight(tally)
        prevalence = self.goal.prevalence
        outcomes = BinaryOutcomes(found.out_of_bag, row_weight, independent, sampling, prevalence)
        return outcomes, found


class MemoryBinaryTask(BinaryTask[BinaryData]):
    """Its decisions serve rules by segment too."""

    @cached_property
    def source(self) -> Rows:
        return Rows.of(self.data)

    def sums_by_unit(self, tally: Tally, sampling: Sampling) -> Floats:
        data = self.data
        units = Units.of(data, sampling)
        rows = Rows(data.truth, data.scores, data.scale, data.weights, data.amounts)
        cells = units.of_row * len(tally) + tally.bin_of(data.scores)
        sums = rows.sums_in(cells, units.count * len(tally))
        if data.weights is not None:
            sums[0] *= sums[1] > 0
        return sums.reshape(len(sums), 2, units.count, len(tally))

    def by_segment(self) -> tuple[dict[Label, BinaryTask[CheckedData]], KeyedSources]:
        segments = self.data.segments
        assert segments is not None
        parts = list(map(self.take, segments.members()))
        sources = [part.source for part in parts]
        keyed = SegmentSources(self.source, sources, self.goal.descending)
        return dict(zip(segments.classes, parts, strict=True)), keyed

    def outcomes_by_part(self, tried: Trials[OneScoreRule], sampling: Sampling) -> Outcomes:
        index = np.arange(self.data.origin.rows)
        flags, times = np.zeros((2, len(index)))
        for rule, rows in tried:
            part = self.data.take(rows)
            np.add.at(flags, index[rows], rule.flags(part.scores, part.segments).astype(float))
            np.add.at(times, index[rows], 1.0)
        # A row that is judged twice counts half each time.
        flagged = flags / np.where(times > 0, times, np.nan)
        return BinaryOutcomes.from_rows(self.data, flagged, sampling, self.goal)

    def mistakes(self, rule: OneScoreRule, labels: Sequence[str]) -> Indices:
        return np.flatnonzero(rule.flags(self.data.scores, self.data.segments) != self.data.truth)
