"""Two classes and one score, with several actions: triage, and the judging of any bands."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cutline.arrays import ALL_ROWS, Floats, Indices
from cutline.data.binary import BinaryData, read_binary
from cutline.errors import InputError
from cutline.families.base import Assessment, Trials, Tuned, record
from cutline.families.findings import check_ends, check_sample_size, weak_scores
from cutline.families.flags import CompoundFamily
from cutline.families.inputs import Inputs
from cutline.families.threshold import Threshold
from cutline.inference.baseline import Breakdown, Profile, stacked
from cutline.inference.differences import Retuned
from cutline.inference.estimate import Sampling
from cutline.inference.outcomes import Action, BandOutcomes, BinaryOutcomes
from cutline.inference.validation import Bootstrap, Forecast, moved_row_weight
from cutline.measures import CATALOGUE, Counts, Measure
from cutline.measures.catalogue import ENDS, REVIEW_RATE, End, end_of
from cutline.measures.lookup import by_name
from cutline.messages import Message, listed
from cutline.rules import Rule
from cutline.rules.bands import Bands
from cutline.search.choice import Choice, best_ends, goal_for_end
from cutline.tally.sources import every_score

FLAG, REVIEW, CLEAR = "flag", "review", "clear"
SHOWN = ("precision", "fpr", "flag_rate", "npv", "recall")


class Triage(CompoundFamily[BinaryData, Bands]):
    subject = "bands"
    rule_types = (Bands,)
    special_measures = frozenset({"bands"})

    def conflicts(self) -> Iterator[Message]:
        """With no constraint on one end, triage would put every row there."""
        for constraint in self.goal.constraints:
            if not constraint.asks_for_better:
                yield Message(f"{constraint} asks for worse decisions. Swap >= and <=.")
        ends = {end_of(constraint.measure) for constraint in self.goal.constraints}
        for end, measures in ENDS.items():
            if end not in ends:
                yield Message(f"Say which rows to {end}, with a constraint on {measures}.")

    def read(self, inputs: Inputs) -> BinaryData:
        return read_binary(inputs.y_true, inputs.scores, inputs.options)

    def fit(self, data: BinaryData) -> Tuned[Bands]:
        data.plain.require_both_classes()
        return self._fit(data)

    def fit_small(self, data: BinaryData) -> Bands:
        """Each end needs only its own class."""
        return self._fit(data).rule

    def _fit(self, data: BinaryData) -> Tuned[Bands]:
        goal = self.goal
        flag, clear = self.cuts(data, lambda *rows: best_ends(every_score(*rows), data.scale, goal))
        tally = flag.tally
        rules = {FLAG: self._band(data, flag, "flag"), REVIEW: self._band(data, clear, "clear")}
        value = rules[REVIEW].value - rules[FLAG].value
        findings = [
            *filter(None, [weak_scores(tally, flag.counts, "The data")]),
            *check_ends(flag.counts, clear.counts, goal),
            *check_sample_size(tally),
        ]
        tuning = record(data, self.goal, flag.counts, value, 0, findings)
        return Tuned(Bands(rules, otherwise=CLEAR, tuning=tuning), {"flag": flag, "clear": clear})

    def _band(self, data: BinaryData, choice: Choice, end: End) -> Rule:
        goal = goal_for_end(self.goal, end)
        value = float(goal.value(choice.counts))
        tuning = record(data, goal, choice.counts, value, 0, [])
        return self.summarised(choice, tuning)

    def _rule_from(self, data: BinaryData, given: Any) -> Bands:
        """Build the bands from a pair of thresholds: one for flagging, then one for review."""
        if np.shape(given) != (2,):
            raise InputError("review_rate judges bands. Give those, or their two thresholds.")
        flag, review = (Rule(threshold, direction=self.goal.direction) for threshold in given)
        return Bands({FLAG: flag, REVIEW: review}, otherwise=CLEAR)

    def _chosen(self, data: BinaryData, bands: Bands) -> Indices:
        if bands._needs.columns:
            raise InputError(
                f"The bands read {listed(bands._needs.columns)}. Judge each band alone."
            )
        return bands._on_checked(data.scores)

    def outcomes(self, data: BinaryData, tried: Trials[Bands], sampling: Sampling) -> BandOutcomes:
        chosen = [(self._chosen(data.take(rows), bands), rows) for bands, rows in tried]
        last = len(tried[0][0].bands)

        def of_actions(start: int, stop: int) -> BinaryOutcomes:
            decided = (
                ((start <= positions) & (positions < stop), rows) for positions, rows in chosen
            )
            near = [
                bands.bands[band][1]._typical_threshold
                for bands, _ in tried
                for band in (start - 1, stop - 1)
                if band >= 0
            ]
            return self.outcomes_of(data, decided, min(near, key=abs), sampling)

        return BandOutcomes(of_actions(0, 1), of_actions(0, last), of_actions(1, last), sampling)

    def assess(self, data: BinaryData, rule: Bands, sampling: Sampling) -> Assessment:
        return self.assess_together(data, [(rule, ALL_ROWS)], sampling)

    def assess_together(
        self, data: BinaryData, tried: Trials[Bands], sampling: Sampling
    ) -> Assessment:
        rule = tried[0][0]
        chosen = [(self._chosen(data.take(rows), bands), rows) for bands, rows in tried]
        near = min(
            (band._typical_threshold for bands, _ in tried for _, band in bands.bands), key=abs
        )
        actions = {}
        for position, name in enumerate(rule.actions):
            decided = ((positions == position, rows) for positions, rows in chosen)
            of_action = self.outcomes_of(data, decided, near, sampling)
            actions[name] = Action.of(of_action, clears=name == rule.otherwise)
        shown = by_name(self.goal.measure, REVIEW_RATE, *(CATALOGUE[name] for name in SHOWN))
        findings = tuple(check_sample_size(self.overview(data)))
        outcomes = self.outcomes(data, tried, sampling)
        origin = data.origin
        measures = tuple(shown.values())
        return Assessment(rule, self.goal, origin, outcomes, measures, findings, actions=actions)

    def group_measures(self, data: BinaryData) -> Sequence[Measure]:
        required = [constraint.measure for constraint in self.goal.constraints]
        return [REVIEW_RATE, *(required or (CATALOGUE["precision"], CATALOGUE["recall"]))]

    def breakdown(self, data: BinaryData, rule: Bands, sampling: Sampling) -> Breakdown:
        chosen = self._chosen(data, rule)
        rows = data.rows
        counts = stacked([rows.counts_of(chosen == place) for place in range(len(rule.actions))])
        thresholds = [band._typical_threshold for _, band in rule.bands]
        tally = self.overview(data)
        profile = Profile.of(tally, math.inf, data.scale, self.goal, sampling)
        return Breakdown(
            "action", tuple(rule.actions), (*thresholds, None), counts, profile=profile
        )

    def forecast(self, data: BinaryData, tuned: Tuned[Bands], sampling: Sampling) -> Forecast:
        """Each end is chosen again on resamples, as if it stood alone."""
        flag, flag_optimism, flag_rates = self._resampled(data, tuned, "flag", sampling)
        clear, clear_optimism, clear_rates = self._resampled(data, tuned, "clear", sampling)
        seen = self.outcomes(data, [(tuned.rule, ALL_ROWS)], sampling)
        weight = moved_row_weight(self.overview(data), self.goal)
        returned = BandOutcomes(
            seen.first.subtract_optimism(flag_optimism, weight),
            seen.not_last.subtract_optimism(clear_optimism, weight),
            seen.between.subtract_optimism(clear_optimism.minus(flag_optimism), weight),
            sampling,
        )
        retuned = Retuned(np.maximum(clear_rates - flag_rates, 0))
        failures = int(np.count_nonzero(np.isnan(flag.thresholds) & np.isnan(clear.thresholds)))
        return Forecast(returned, retuned, "bootstrap", sampling.n_resamples, failures)

    def _resampled(
        self, data: BinaryData, tuned: Tuned[Bands], end: End, sampling: Sampling
    ) -> tuple[Bootstrap, Counts, Floats]:
        """The resamples, the optimism, and the share of rows above each resample's cut."""
        choice = tuned.choices[end]
        goal = goal_for_end(self.goal, end)
        resamples = Threshold(goal).resampled(data, choice, sampling)
        optimism = resamples.optimism.times(math.isfinite(choice.threshold))
        return resamples, optimism, goal.value(resamples.counts)

    def mistakes(self, data: BinaryData, rule: Bands, labels: Sequence[str]) -> Indices:
        """A row is decided rightly only at the right end."""
        right = np.where(data.truth, 0, len(rule.bands))
        return np.flatnonzero(self._chosen(data, rule) != right)
