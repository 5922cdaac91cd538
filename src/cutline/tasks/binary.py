"""Two classes and one score: one threshold."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cutline.arrays import Bools, Floats, Indices, Selector
from cutline.errors import OneClassError, OneClusterError
from cutline.findings import on_cuts
from cutline.findings.evidence import cost_ratio
from cutline.findings.on_cuts import Ranking
from cutline.inputs.binary_data import BinaryData
from cutline.inputs.checked import CheckedData
from cutline.inputs.same_value import Label
from cutline.measures import CATALOGUE, Counts, Goal
from cutline.measures.lookup import by_name
from cutline.messages import Option, counted, quoted
from cutline.rules import Finding, Rule
from cutline.rules.applying import off_threshold
from cutline.rules.groups import GroupRule
from cutline.rules.record import Tuning
from cutline.rules.summary import summarise
from cutline.search.choice import Choice, choose
from cutline.tally.keyed import KeyedSources, SegmentSources
from cutline.tally.memory import Rows
from cutline.tally.refine import Source, counts_at, resolve_at
from cutline.tally.tally import SQUARE, Tally, cut_counts
from cutline.tasks.task import Assessment, DataT, Task, Trials, Tuned
from cutline.uncertainty.bootstrap import BINS, Bootstrap, bootstrap, luck_weight
from cutline.uncertainty.classical import Ranked
from cutline.uncertainty.differences import Retuned
from cutline.uncertainty.drift import Signals, ranks_within
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.forecast import Forecast
from cutline.uncertainty.outcomes import BinaryOutcomes, RowDesign, cell_row_weight
from cutline.uncertainty.profile import Profile, kept_cuts
from cutline.uncertainty.ranking import score_measures
from cutline.uncertainty.units import Units, dealt_to_units
from cutline.uncertainty.unseen import cluster_weight, cost_of_unseen, weight_in_cells

# Enough to tell how alike the ranks within a cluster are.
RANK_BINS = 24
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

    def design(self, tally: Tally, threshold: float, sampling: Sampling) -> RowDesign:
        """What intervals must know of these rows, for a rule that cuts near this threshold."""
        cut = int(tally.cut_at(threshold))
        clustered = self.data.origin.clustered
        least = np.zeros(2)
        if clustered:
            with suppress(OneClusterError):
                thinned = tally.merged(kept_cuts(tally, 0, RANK_BINS))
                least = cluster_weight(self.sums_by_unit(thinned, sampling))
        unseen = weight_in_cells(tally, cut, least)
        if math.isinf(threshold):
            # A rule that flags everything or nothing can never fill two of the cells.
            reachable = (cut > 0, cut > 0, cut == 0, cut == 0)
            unseen = Counts(*np.multiply(unseen.cells, reachable))
        return RowDesign(unseen, clustered)

    def outcomes_at(self, tally: Tally, threshold: float, sampling: Sampling) -> BinaryOutcomes:
        """A threshold on all the rows. It must not fall inside a coarse bin."""
        cut = int(tally.cut_at(threshold))
        design = self.design(tally, threshold, sampling)
        counts = tally.counts.at([cut])
        if sampling.paired or not design.independent:
            starts = np.unique([0, cut % len(tally)])
            by_unit = self.sums_by_unit(tally.merged(starts), sampling)
            counts = cut_counts(by_unit).at(starts.searchsorted(cut))
        squares = cut_counts(tally.channel(SQUARE)[None]).at(cut)
        row_weight = cell_row_weight(counts, squares, design)
        return BinaryOutcomes(counts, row_weight, design, sampling, self.goal.prevalence)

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

    def rankings(self) -> list[Ranking]:
        return [Ranking([self.overview])]

    def rule_for(self, choice: Choice) -> Rule:
        """A cut of these rows as a rule, with all that it remembers."""
        goal = self.plain_goal
        value = float(goal.measure(choice.counts.at_prevalence(goal.prevalence)))
        if undefined := math.isnan(value):
            value = float(goal.value(choice.counts))
        findings = on_cuts.check_choice(choice, self.data, goal)
        findings += on_cuts.check_undefined(goal, undefined)
        tuning = self._record(choice.counts, value, undefined, findings, cost_ratio(choice, goal))
        return self.summarised(choice, tuning)

    def summarised(self, choice: Choice, tuning: Tuning) -> Rule:
        """The cut as a rule that can be monitored."""
        summary = summarise(choice.tally, choice.cut, choice.threshold, self.goal.prevalence)
        tuning = replace(tuning, summary=summary)
        return Rule(choice.threshold, direction=self.goal.direction, tuning=tuning)

    def choice_at(self, threshold: float) -> Choice:
        tally = resolve_at(self.source, self.overview, threshold)
        return Choice(tally, int(tally.cut_at(threshold)), threshold)

    def _alternative(self, rule: Rule) -> tuple[str, Any]:
        if self.data.scale.is_probability and not self.data.scale.whole:
            return "a threshold of 0.5", 0.5
        nothing, everything = self.plain_goal.merit(self.overview.counts.at([0, -1]))
        off = off_threshold(self.goal.direction)
        return ("flagging every row", -off) if everything > nothing else ("flagging nothing", off)

    def _counts_and_value(self, rule: Rule, sampling: Sampling) -> tuple[Counts, float]:
        tally = self.overview.facing(descending=rule.direction == "higher")
        counts = counts_at(self.source, tally, rule.threshold)
        return counts, float(self.plain_goal.value(counts))

    def accept(self, given: Any) -> Rule:
        self.require_reweighable()
        return super().accept(given)

    def require_reweighable(self) -> None:
        if self.goal.prevalence is not None and not self.overview.rows.any(axis=1).all():
            raise OneClassError(Option("prevalence"), " needs rows of both classes to reweigh.")

    def assess(self, rule: Rule, sampling: Sampling) -> Assessment:
        goal = replace(self.goal, direction=rule.direction)
        scale = self.data.scale
        tally = self.source.finest().facing(descending=goal.descending)
        tally = resolve_at(self.source, tally, rule.threshold)
        outcomes = self.outcomes_at(tally, rule.threshold, sampling)
        findings = (
            *on_cuts.check_decisions(tally, outcomes.total, None),
            *on_cuts.check_sample_size(tally, None),
            *on_cuts.check_calibration(tally, rule.threshold, self.data, goal),
            *on_cuts.check_false_alarms(tally, int(tally.cut_at(rule.threshold)), goal),
            *([BINNED] if tally.coarse.any() else []),
        )
        measures = tuple(by_name(goal.measure, *CATALOGUE.values()).values())
        by_cluster = self.sums_by_unit if self.data.origin.clustered else None
        of_scores = score_measures(tally, scale, goal.prevalence, sampling, by_cluster)
        profile = Profile.of(tally, rule.threshold, scale, goal, sampling)
        origin = self.data.origin
        return Assessment(rule, goal, origin, outcomes, measures, findings, of_scores, profile)

    def forecast(self, tuned: Tuned[Rule], sampling: Sampling) -> Forecast:
        choice = tuned.choices[None]
        resamples = self.resampled(choice, sampling)
        returned = self.outcomes_at(choice.tally, choice.threshold, sampling)
        if math.isfinite(choice.threshold):
            returned = returned.less(resamples.optimism, luck_weight(choice.tally, self.goal))
        retuned = Retuned.of_cuts(resamples.counts, resamples.held, self.plain_goal)
        return Forecast(
            returned,
            retuned,
            scheme="bootstrap",
            tries=sampling.n_resamples,
            failures=resamples.failures,
            threshold=sampling.interval(choice.threshold, resamples.thresholds),
            profile=Profile.of(
                choice.tally, choice.threshold, self.data.scale, self.goal, sampling
            ),
            too_rare=bool(choice.tally.rows.sum(axis=1).min() < 2),
        )

    def resampled(self, choice: Choice, sampling: Sampling) -> Bootstrap:
        """The whole choice again, on each resample."""
        starts = kept_cuts(choice.tally, choice.cut, BINS)
        tally = choice.tally.merged(starts)
        cut = int(starts.searchsorted(choice.cut))
        by_unit = None
        if sampling.paired or self.data.origin.clustered or self.goal.measure.costs_by_row:
            with suppress(OneClusterError):
                by_unit = self.sums_by_unit(tally, sampling)
        by_unit = dealt_to_units(tally, sampling) if by_unit is None else by_unit
        return bootstrap(tally, cut, by_unit, self.data.scale, self.plain_goal, sampling)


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

    def design(self, tally: Tally, threshold: float, sampling: Sampling) -> RowDesign:
        design = super().design(tally, threshold, sampling)
        if self.data.amounts is None:
            return design
        (negative, positive), skewness = cost_of_unseen(self.data)
        unseen = replace(design.unseen, amounts=design.unseen.scaled(positive, negative))
        return RowDesign(unseen, design.clustered, skewness)

    def ranked(self) -> Ranked:
        return Ranked.of(self.data, self.source.by_score().facing(descending=self.goal.descending))

    def drift_signals(self) -> Signals:
        truth = self.data.truth
        ranks = ranks_within(self.data.scores, truth)
        return Signals(truth.astype(float), ranks * truth, ranks)

    def by_segment(self) -> tuple[dict[Label, BinaryTask[CheckedData]], KeyedSources]:
        segments = self.data.segments
        assert segments is not None
        parts = list(map(self.take, segments.members()))
        sources = [part.source for part in parts]
        keyed = SegmentSources(self.source, sources, self.goal.descending)
        return dict(zip(segments.classes, parts, strict=True)), keyed

    def outcomes_by_part(
        self, tried: Trials[Rule | GroupRule], sampling: Sampling
    ) -> BinaryOutcomes:
        decided = []
        for rule, rows in tried:
            part = self.data.take(rows)
            decided.append((rule.flags(part.scores, part.segments), rows))
        threshold = min((rule.typical_threshold for rule, _ in tried), key=abs)
        return self.outcomes_of(decided, threshold, sampling)

    def outcomes_of(
        self, decided: Iterable[tuple[Bools, Selector]], threshold: float, sampling: Sampling
    ) -> BinaryOutcomes:
        """Any flags, each for some rows, which part the scores near this threshold."""
        index = np.arange(self.data.origin.rows)
        flags, times = np.zeros((2, len(index)))
        for flagged, rows in decided:
            np.add.at(flags, index[rows], flagged.astype(float))
            np.add.at(times, index[rows], 1.0)
        # A row that is judged twice counts half each time.
        shares = flags / np.where(times > 0, times, np.nan)
        design = self.design(self.overview, threshold, sampling)
        return BinaryOutcomes.from_rows(self.data, shares, design, sampling, self.goal)

    def mistakes(self, rule: Rule | GroupRule, labels: Sequence[str]) -> Indices:
        return np.flatnonzero(rule.flags(self.data.scores, self.data.segments) != self.data.truth)
