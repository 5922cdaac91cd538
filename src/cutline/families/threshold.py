"""Two classes and one score: one threshold, and what all rules for two classes share."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from cutline.arrays import Bools, Floats, Indices, Selector
from cutline.data.binary import BinaryData, OneScoreData, read_binary
from cutline.data.columns import missing_mask
from cutline.data.numbers import refuse_unanswered
from cutline.errors import (
    InputError,
    ManyClassesError,
    NeedsMemoryError,
    OneClassError,
    OneClusterError,
)
from cutline.families.base import Assessment, DataT, Family, RuleT, Trials, Tuned, record
from cutline.families.findings import (
    Ranking,
    check_calibration,
    check_choice,
    check_decisions,
    check_false_alarms,
    check_runs,
    check_sample_size,
    check_undefined,
    cost_ratio,
    ranking_of_rows,
)
from cutline.families.inputs import Inputs
from cutline.families.support import ROW_OPTIONS
from cutline.inference.baseline import Profile
from cutline.inference.differences import Retuned
from cutline.inference.drift import Signals, ranks_within
from cutline.inference.estimate import (
    Ranked,
    Sampling,
    cluster_weight,
    dealt_to_units,
    pseudo_count_cost,
    weight_in_cells,
)
from cutline.inference.outcomes import BinaryOutcomes, RowDesign, cell_row_weight
from cutline.inference.ranking import Point, operating_point, score_measures
from cutline.inference.validation import BINS, Bootstrap, Forecast, bootstrap, moved_row_weight
from cutline.measures import CATALOGUE, Counts, Goal, Measure
from cutline.measures.catalogue import COVERAGE, RISK
from cutline.measures.lookup import by_name
from cutline.messages import Option, quoted
from cutline.options import Options, make_goal
from cutline.rules import Finding, Rule, Tuning
from cutline.rules.expression import off_threshold
from cutline.rules.summary import summarise
from cutline.search.choice import Choice, choose
from cutline.search.evidence import thinned_by_cluster
from cutline.search.exact import place_threshold
from cutline.tally.sources import Resolved, Source, counts_at, every_score, resolve_at
from cutline.tally.tally import SQUARE, Tally, cut_counts, kept_cuts

# Enough to tell how alike the ranks within a cluster are.
RANK_BINS = 24
# A slider can stop at round thresholds only between exact scores, and these take a sort.
SORTED_FOR_A_SLIDER = 500_000
BINNED = Finding(
    "binned_scores",
    "The counts are exact. ROC AUC, average precision, the Brier score and log loss come from "
    "narrow bins of scores, so their last digits may be off.",
)


TWO_CLASS_OPTIONS = ROW_OPTIONS | {"pos_label", "ignore_labels", "prevalence", "guarantee"}


class TwoClassFamily(Family[DataT, RuleT]):
    """What families for two classes share: whatever can be told from one score's tallies."""

    options = TWO_CLASS_OPTIONS
    special_measures = frozenset({"costs by row"})
    tests_clusters = True

    @cached_property
    def plain_goal(self) -> Goal:
        return self.goal.for_two_classes()

    def group_measures(self, data: DataT) -> Sequence[Measure]:
        return ()

    def overview(self, data: OneScoreData) -> Tally:
        return data.overview(descending=self.goal.descending)

    def require_reweighable(self, data: OneScoreData) -> None:
        if self.goal.prevalence is not None and not self.overview(data).rows.any(axis=1).all():
            raise OneClassError(Option("prevalence"), " needs rows of both classes to reweigh.")

    def row_weight(self, data: DataT) -> tuple[float, float]:
        rows = cast(OneScoreData, data).plain
        tally = self.overview(rows)
        by_cluster = _cluster_weight(rows, tally, rows.sums_for_tuning)
        negative, positive = np.maximum(tally.row_weight, by_cluster).tolist()
        return negative, positive

    def cuts(
        self, data: OneScoreData, search: Callable[[Source, Tally], Sequence[Choice]]
    ) -> Sequence[Choice]:
        """Run a search on the rows. If it must test clusters, it gets a few hundred cuts."""
        if self.goal.guarantee is None or not data.origin.clustered:
            return search(data.source, self.overview(data))
        fine = data.source.finest().facing(descending=self.goal.descending)
        points, cuts = thinned_by_cluster(fine, data.sums_for_tuning)
        chosen = (int(cuts[choice.cut]) for choice in search(Resolved(points), points))
        return [Choice(fine, cut, place_threshold(fine, cut, data.scale)) for cut in chosen]

    def usual_measures(self) -> tuple[Measure, ...]:
        of_answers = [COVERAGE, RISK] if self.goal.is_about_answers else []
        return tuple(by_name(self.goal.measure, *of_answers, *CATALOGUE.values()).values())

    def summarised(self, choice: Choice, tuning: Tuning) -> Rule:
        """The cut as a rule that can be monitored."""
        summary = summarise(choice.tally, choice.cut, choice.threshold, self.goal.prevalence)
        tuning = replace(tuning, summary=summary)
        return Rule(choice.threshold, direction=self.goal.direction, tuning=tuning)

    def choice_at(self, data: OneScoreData, threshold: float) -> Choice:
        tally = resolve_at(data.source, self.overview(data), threshold)
        return Choice(tally, int(tally.cut_at(threshold)), threshold)

    def design(
        self, data: OneScoreData, tally: Tally, threshold: float, sampling: Sampling
    ) -> RowDesign:
        """What intervals must know of these rows, for a rule that cuts near this threshold."""
        cut = int(tally.cut_at(threshold))
        clustered = data.origin.clustered
        least = _cluster_weight(
            data, tally, lambda thinned: data.sums_by_unit(thinned, sampling.generator("units"))
        )
        pseudo_count = weight_in_cells(tally, cut, least)
        if math.isinf(threshold):
            # A rule that flags everything or nothing can never fill two of the cells.
            reachable = (cut > 0, cut > 0, cut == 0, cut == 0)
            pseudo_count = Counts(*np.multiply(pseudo_count.cells, reachable))
        if not isinstance(data, BinaryData) or data.amounts is None:
            return RowDesign(pseudo_count, clustered)
        (negative, positive), skewness = pseudo_count_cost(data)
        pseudo_count = replace(pseudo_count, amounts=pseudo_count.scaled(positive, negative))
        return RowDesign(pseudo_count, clustered, skewness)

    def outcomes_of(
        self,
        data: BinaryData,
        decided: Iterable[tuple[Bools, Selector]],
        threshold: float,
        sampling: Sampling,
    ) -> BinaryOutcomes:
        """Any flags, each for some rows, which part the scores near this threshold."""
        index = np.arange(data.origin.rows)
        flags, times = np.zeros((2, len(index)))
        for flagged, rows in decided:
            np.add.at(flags, index[rows], flagged.astype(float))
            np.add.at(times, index[rows], 1.0)
        # A row that is judged twice counts half each time.
        shares = flags / np.where(times > 0, times, np.nan)
        design = self.design(data, self.overview(data), threshold, sampling)
        return BinaryOutcomes.from_rows(data, shares, design, sampling, self.goal)

    def resampled(self, data: OneScoreData, choice: Choice, sampling: Sampling) -> Bootstrap:
        """The whole choice again, on each resample."""
        starts = kept_cuts(choice.tally, choice.cut, BINS)
        tally = choice.tally.merged(starts)
        cut = int(starts.searchsorted(choice.cut))
        by_unit = None
        if sampling.paired or data.origin.clustered or self.goal.measure.costs_by_row:
            with suppress(OneClusterError):
                by_unit = data.sums_by_unit(tally, sampling.generator("units"))
        by_unit = dealt_to_units(tally, sampling) if by_unit is None else by_unit
        return bootstrap(tally, cut, by_unit, data.scale, self.plain_goal, sampling)


def _cluster_weight(
    data: OneScoreData, tally: Tally, sums_by_unit: Callable[[Tally], Floats]
) -> Floats:
    """For each class, or 0 if the rows are independent."""
    if data.origin.clustered:
        with suppress(OneClusterError):
            thinned = tally.merged(kept_cuts(tally, 0, RANK_BINS))
            return cluster_weight(sums_by_unit(thinned))
    return np.zeros(2)


def signals_of_score(data: BinaryData) -> Signals:
    ranks = ranks_within(data.scores, data.truth)
    return Signals(data.truth.astype(float), ranks * data.truth, ranks)


class Threshold(TwoClassFamily[OneScoreData, Rule]):
    """One threshold on one score. Tallies are enough for it, so the rows may be lazy."""

    subject = "one score and two classes"
    rule_types = (Rule,)
    options = TWO_CLASS_OPTIONS | {"per_group"}
    judging_options = frozenset()
    takes_prior = True
    takes_gaps = True
    takes_lazy = True

    def read(self, inputs: Inputs) -> OneScoreData:
        try:
            return self._read(inputs)
        except ManyClassesError:
            if not self.goal.is_about_answers:
                raise
        raise InputError(
            "With one confidence a row, the truth is whether the answer was right, and this "
            "one has "
            "several classes. Give a column of true or false, or a score for each class."
        )

    def _read(self, inputs: Inputs) -> OneScoreData:
        goal = self.goal
        if inputs.lazy_frame is None:
            if goal.is_about_answers:
                n_missing = int(missing_mask(inputs.scores.values).sum())
                refuse_unanswered(inputs.scores.title, n_missing, goal.descending)
            return read_binary(inputs.y_true, inputs.scores, inputs.options, goal.measure)
        from cutline.data.lazy import count_missing, read_lazy

        if goal.is_about_answers:
            n_missing = count_missing(inputs.lazy_frame, inputs.y_score)
            refuse_unanswered(f"Column {quoted(inputs.y_score)}", n_missing, goal.descending)
        data = read_lazy(inputs.y_true, inputs.y_score, inputs.lazy_frame, inputs.options)
        if goal.is_about_answers and data.origin.score_pair and inputs.rule is None:
            raise NeedsMemoryError(
                "Abstaining among classes needs the rows in memory. Collect them."
            )
        return data

    def accept(self, data: OneScoreData, given: Any) -> Rule:
        self.require_reweighable(data)
        return super().accept(data, given)

    def outcomes(
        self, data: OneScoreData, tried: Trials[Any], sampling: Sampling
    ) -> BinaryOutcomes:
        assert isinstance(data, BinaryData)
        decided = []
        for rule, rows in tried:
            part = data.take(rows)
            decided.append((rule._on_checked(part.scores, part.segments), rows))
        threshold = min((rule._typical_threshold for rule, _ in tried), key=abs)
        return self.outcomes_of(data, decided, threshold, sampling)

    def point(self, data: OneScoreData, name: str, sampling: Sampling) -> Point:
        measure, _, constraint = name.partition("@")
        wanted = Options(
            subject_to=constraint, zero_division="skip", prevalence=self.goal.prevalence
        )
        tally = data.source.finest().facing(descending=self.goal.descending)
        by_unit = data.sums_by_unit if data.origin.clustered or sampling.paired else None
        return operating_point(tally, make_goal(measure, wanted), sampling, by_unit)

    def ranked(self, data: OneScoreData) -> Ranked:
        assert isinstance(data, BinaryData)
        return Ranked.of(data, data.source.by_score().facing(descending=self.goal.descending))

    def drift_signals(self, data: OneScoreData) -> Signals:
        assert isinstance(data, BinaryData)
        return signals_of_score(data)

    def mistakes(self, data: OneScoreData, rule: Any, labels: Sequence[str]) -> Indices:
        assert isinstance(data, BinaryData)
        return np.flatnonzero(rule._on_checked(data.scores, data.segments) != data.truth)

    def fit(self, data: OneScoreData) -> Tuned[Rule]:
        data.require_both_classes()
        choice = self.choice(data)
        rule = self.rule_for(data, choice)
        if runs := list(check_runs(data)):
            rule = rule._noting(runs)
        return Tuned(rule, {None: choice})

    def choice(self, data: OneScoreData) -> Choice:
        goal = self.plain_goal
        return self.cuts(data, lambda source, tally: [choose(source, tally, data.scale, goal)])[0]

    def rankings(self, data: OneScoreData) -> list[Ranking]:
        return [ranking_of_rows(self.overview(data), data)]

    def rule_for(self, data: OneScoreData, choice: Choice) -> Rule:
        """A cut of these rows as a rule, with all that it remembers."""
        goal = self.plain_goal
        value = float(goal.measure(choice.counts.at_prevalence(goal.prevalence)))
        if undefined := math.isnan(value):
            value = float(goal.value(choice.counts))
        findings = check_choice(choice, data, goal)
        findings += check_undefined(goal, undefined)
        tuning = record(
            data, self.goal, choice.counts, value, undefined, findings, cost_ratio(choice, goal)
        )
        return self.summarised(choice, tuning)

    def _alternative(self, data: OneScoreData, rule: Rule) -> tuple[str, Any] | None:
        if self.goal.is_about_answers:
            return "answering every row", -off_threshold(self.goal.direction)
        if data.scale.is_probability and not data.scale.whole:
            return "a threshold of 0.5", 0.5
        nothing, everything = self.plain_goal.merit(self.overview(data).counts.at([0, -1]))
        off = off_threshold(self.goal.direction)
        return ("flagging every row", -off) if everything > nothing else ("flagging nothing", off)

    def _counts_and_value(
        self, data: OneScoreData, rule: Rule, sampling: Sampling
    ) -> tuple[Counts, float]:
        tally = self.overview(data).facing(descending=rule.direction == "higher")
        counts = counts_at(data.source, tally, rule.threshold)
        return counts, float(self.plain_goal.value(counts))

    def outcomes_at(
        self, data: OneScoreData, tally: Tally, threshold: float, sampling: Sampling
    ) -> BinaryOutcomes:
        """A threshold on all the rows. It must not fall inside a coarse bin."""
        cut = int(tally.cut_at(threshold))
        design = self.design(data, tally, threshold, sampling)
        counts = tally.counts.at([cut])
        if sampling.paired or not design.independent:
            starts = np.unique([0, cut % len(tally)])
            by_unit = data.sums_by_unit(tally.merged(starts), sampling.generator("units"))
            counts = cut_counts(by_unit).at(starts.searchsorted(cut))
        squares = cut_counts(tally.channel(SQUARE)[None]).at(cut)
        row_weight = cell_row_weight(counts, squares, design)
        return BinaryOutcomes(counts, row_weight, design, sampling, self.goal.prevalence)

    def assess(self, data: OneScoreData, rule: Rule, sampling: Sampling) -> Assessment:
        goal = replace(self.goal, direction=rule.direction)
        scale = data.scale
        tally = data.source.finest().facing(descending=goal.descending)
        tally = resolve_at(data.source, tally, rule.threshold)
        outcomes = self.outcomes_at(data, tally, rule.threshold, sampling)
        findings = (
            *check_decisions(tally, outcomes.total, None),
            *check_sample_size(tally),
            *check_calibration(tally, rule.threshold, data, goal),
            *check_false_alarms(tally, int(tally.cut_at(rule.threshold)), goal),
            *([BINNED] if tally.coarse.any() else []),
        )
        measures = self.usual_measures()
        by_cluster = data.sums_by_unit if data.origin.clustered else None
        of_scores = score_measures(tally, scale, goal.prevalence, sampling, by_cluster)
        points = (name for name in sampling.asked if "=" in name and tally.rows.any(axis=1).all())
        if found := {name: self.point(data, name, sampling).estimate for name in points}:
            of_scores = {**of_scores, **found}
        profile = Profile.of(tally, rule.threshold, scale, goal, sampling)
        origin = data.origin
        return Assessment(rule, goal, origin, outcomes, measures, findings, of_scores, profile)

    def forecast(self, data: OneScoreData, tuned: Tuned[Rule], sampling: Sampling) -> Forecast:
        choice = tuned.choices[None]
        resamples = self.resampled(data, choice, sampling)
        returned = self.outcomes_at(data, choice.tally, choice.threshold, sampling)
        if math.isfinite(choice.threshold):
            returned = returned.subtract_optimism(
                resamples.optimism, moved_row_weight(choice.tally, self.goal)
            )
        retuned = Retuned.of_cuts(resamples.counts, resamples.held, self.plain_goal)
        shown = choice.tally
        if not data.is_lazy and data.origin.rows <= SORTED_FOR_A_SLIDER:
            shown = every_score(data.source, shown)
        return Forecast(
            returned,
            retuned,
            scheme="bootstrap",
            tries=sampling.n_resamples,
            failures=resamples.failures,
            threshold=sampling.interval(choice.threshold, resamples.thresholds),
            profile=Profile.of(shown, choice.threshold, data.scale, self.goal, sampling),
            too_rare=bool(choice.tally.rows.sum(axis=1).min() < 2),
        )
