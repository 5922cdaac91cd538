"""Two classes and one score, with several actions: triage, and the judging of any bands."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cutline.arrays import ALL_ROWS, Floats, Indices
from cutline.errors import InputError
from cutline.findings import on_cuts
from cutline.inputs.binary_data import BinaryData
from cutline.measures import CATALOGUE, Counts
from cutline.measures.ends import REVIEW_RATE, End
from cutline.measures.lookup import by_name
from cutline.messages import listed
from cutline.rules import Rule
from cutline.rules.bands import Bands
from cutline.search.choice import Choice
from cutline.search.two_ends import best_ends, goal_for_end
from cutline.tally.memory import Rows
from cutline.tally.refine import every_score
from cutline.tasks.beyond_one_cut import BeyondOneCut
from cutline.tasks.support import BANDED, require_both_ends
from cutline.tasks.task import Assessment, Trials, Tuned
from cutline.uncertainty.backdrop import Breakdown, stacked
from cutline.uncertainty.bootstrap import Bootstrap, luck_weight
from cutline.uncertainty.by_action import Action, BandOutcomes
from cutline.uncertainty.differences import Retuned
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.forecast import Forecast
from cutline.uncertainty.outcomes import BinaryOutcomes
from cutline.uncertainty.profile import Profile

FLAG, REVIEW, CLEAR = "flag", "review", "clear"
SHOWN = ("precision", "fpr", "flag_rate", "npv", "recall")


class BandedTask(BeyondOneCut[BinaryData, Bands]):
    score_kind = "bands"

    def tune(self) -> Tuned[Bands]:
        self.require_tunable(BANDED)
        require_both_ends(self.goal)
        goal = self.goal
        tally = every_score(self.plain.source, self.plain.overview)
        flag, clear = best_ends(tally, self.data.scale, goal)
        rules = {FLAG: self._band(flag, "flag"), REVIEW: self._band(clear, "clear")}
        value = rules[REVIEW].value - rules[FLAG].value
        findings = [
            *filter(None, [on_cuts.weak_scores(tally, flag.counts, "The data")]),
            *on_cuts.check_ends(flag.counts, clear.counts, goal),
            *on_cuts.check_sample_size(tally, goal.method),
        ]
        tuning = self._record(flag.counts, value, 0, findings)
        return Tuned(Bands(rules, otherwise=CLEAR, tuning=tuning), {"flag": flag, "clear": clear})

    def _band(self, choice: Choice, end: End) -> Rule:
        goal = goal_for_end(self.goal, end)
        value = float(goal.value(choice.counts))
        tuning = replace(self, goal=goal)._record(choice.counts, value, 0, [])
        return self.plain.summarised(choice, tuning)

    def _rule_from(self, given: Any) -> Bands:
        """From the threshold to flag by, and the one to review by."""
        if np.shape(given) != (2,):
            raise InputError("review_rate judges bands. Give those, or their two thresholds.")
        flag, review = (Rule(each, direction=self.goal.direction) for each in given)
        return Bands({FLAG: flag, REVIEW: review}, otherwise=CLEAR)

    def _chosen(self, bands: Bands) -> Indices:
        if bands.needs.columns:
            raise InputError(
                f"The bands read {listed(bands.needs.columns)}. Judge each band alone."
            )
        return bands.chosen(self.data.scores, self.data.segments)

    def outcomes_by_part(self, tried: Trials[Bands], sampling: Sampling) -> BandOutcomes:
        chosen = [(self.take(rows)._chosen(bands), rows) for bands, rows in tried]
        last = len(tried[0][0].bands)

        def of_actions(start: int, stop: int) -> BinaryOutcomes:
            decided = (((start <= own) & (own < stop), rows) for own, rows in chosen)
            near = [
                bands.bands[band][1].typical_threshold
                for bands, _ in tried
                for band in (start - 1, stop - 1)
                if band >= 0
            ]
            return self.plain.outcomes_of(decided, min(near, key=abs), sampling)

        return BandOutcomes(of_actions(0, 1), of_actions(0, last), of_actions(1, last), sampling)

    def assess(self, rule: Bands, sampling: Sampling) -> Assessment:
        chosen = self._chosen(rule)
        near = min((band.typical_threshold for _, band in rule.bands), key=abs)
        actions = {}
        for position, name in enumerate(rule.actions):
            own = self.plain.outcomes_of([(chosen == position, ALL_ROWS)], near, sampling)
            actions[name] = Action.of(own, clears=name == rule.otherwise)
        shown = by_name(self.goal.measure, REVIEW_RATE, *(CATALOGUE[name] for name in SHOWN))
        findings = tuple(on_cuts.check_sample_size(self.plain.overview, None))
        outcomes = self.outcomes(rule, sampling)
        origin = self.data.origin
        measures = tuple(shown.values())
        return Assessment(rule, self.goal, origin, outcomes, measures, findings, actions=actions)

    def _alternative(self, rule: Bands) -> None:
        """It is to review every row, which needs no counting."""

    def _parts_of(self, rule: Bands, sampling: Sampling) -> Breakdown:
        chosen = self._chosen(rule)
        data = self.data
        rows = Rows(data.truth, data.scores, data.scale, data.weights)
        counts = stacked([rows.counts_of(chosen == place) for place in range(len(rule.actions))])
        thresholds = [
            None if band.needs.segments is not None else band.typical_threshold
            for _, band in rule.bands
        ]
        tally = self.plain.overview
        profile = Profile.of(tally, math.inf, data.scale, self.goal, sampling)
        return Breakdown(
            "action", tuple(rule.actions), (*thresholds, None), counts, profile=profile
        )

    def forecast(self, tuned: Tuned[Bands], sampling: Sampling) -> Forecast:
        """Each end is chosen again on resamples, as if it stood alone."""
        flag, flag_luck, flag_rates = self._resampled(tuned, "flag", sampling)
        clear, clear_luck, clear_rates = self._resampled(tuned, "clear", sampling)
        seen = self.outcomes_by_part([(tuned.rule, ALL_ROWS)], sampling)
        weight = luck_weight(self.plain.overview, self.goal)
        returned = BandOutcomes(
            seen.first.less(flag_luck, weight),
            seen.not_last.less(clear_luck, weight),
            seen.between.less(clear_luck.minus(flag_luck), weight),
            sampling,
        )
        retuned = Retuned(np.maximum(clear_rates - flag_rates, 0))
        failures = int(np.count_nonzero(np.isnan(flag.thresholds) & np.isnan(clear.thresholds)))
        return Forecast(returned, retuned, "bootstrap", sampling.n_resamples, failures)

    def _resampled(
        self, tuned: Tuned[Bands], end: End, sampling: Sampling
    ) -> tuple[Bootstrap, Counts, Floats]:
        """The resamples, the optimism, and the share of rows above each resample's cut."""
        choice = tuned.choices[end]
        goal = goal_for_end(self.goal, end)
        resamples = replace(self.plain, goal=goal).resampled(choice, sampling)
        optimism = resamples.optimism.times(math.isfinite(choice.threshold))
        return resamples, optimism, goal.value(resamples.counts)

    def mistakes(self, rule: Bands, labels: Sequence[str]) -> Indices:
        """A row is decided rightly only at the right end."""
        right = np.where(self.data.truth, 0, len(rule.bands))
        return np.flatnonzero(self._chosen(rule) != right)
