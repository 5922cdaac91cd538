"""Two classes and several scores, of which any or all must reach their thresholds."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.errors import InputError
from cutline.findings.evidence import roc_auc
from cutline.findings.on_cuts import Ranking, weak_scores
from cutline.inputs.coding import positions
from cutline.inputs.combined_data import CombinedData
from cutline.messages import Option, quoted
from cutline.rules import BaseRule, Finding
from cutline.rules.combined import CombinedRule, Contribution
from cutline.search.several_scores import SeveralScores
from cutline.tally.memory import Rows
from cutline.tasks.beyond_one_cut import FlaggingTask
from cutline.tasks.support import COMBINED
from cutline.tasks.task import Assessment, Tuned
from cutline.uncertainty.backdrop import Breakdown, stacked
from cutline.uncertainty.estimate import Sampling


class CombinedTask(FlaggingTask[CombinedData, CombinedRule]):
    score_kind = "several scores"

    @property
    def plain_scores(self) -> Floats:
        """The mean of its ranks, since each score has a scale of its own."""
        ranks = (np.sort(column).searchsorted(column) for column in self.data.scores.T)
        return np.asarray(sum(ranks) / self.data.scores.size)

    @cached_property
    def _columns(self) -> list[Rows]:
        data = self.data
        return [
            Rows.of(replace(data, scores=np.ascontiguousarray(scores), scale=scale))
            for scores, scale in zip(data.scores.T, data.scales, strict=True)
        ]

    def tune(self) -> Tuned[CombinedRule]:
        self.require_tunable(COMBINED)
        found = SeveralScores(self._columns, self.plain.plain_goal).best()
        rule = self._rule_from(found.thresholds)
        tuning = self.recorded(rule, self._reversed(), found)
        return Tuned(replace(rule, added=self._added(rule), tuning=tuning))

    def rankings(self) -> list[Ranking]:
        names = self.data.columns or range(len(self._columns))
        tallies = [
            rows.overview().facing(descending=self.goal.descending) for rows in self._columns
        ]
        if all(roc_auc(tally) < 0.5 for tally in tallies):
            return [Ranking(tallies)]
        remedy = "All scores must run the same way, so negate it, or leave it out"
        pairs = zip(names, tallies, strict=True)
        # A weak score among several does no harm, since it just plays no part.
        return [
            Ranking([tally], f"Column {quoted(name)}", remedy, clear_auc=0.3)
            for name, tally in pairs
        ]

    def _reversed(self) -> Iterator[Finding]:
        for each in self.rankings():
            tally = each.tallies[0]
            finding = weak_scores(tally, tally.counts.at(0), each.subject, each.remedy)
            if finding and finding.code == "reversed_scores":
                yield finding

    def _rule_from(self, given: Any) -> CombinedRule:
        """From one threshold for all scores, a sequence of them, or a mapping by name."""
        assert self.goal.combine is not None
        names = self.data.columns or range(len(self.data.scales))
        if given is None:
            given = super()._rule_from(given).threshold
        elif isinstance(given, Mapping):
            values = list(given.values())
            given = [values[index] for index in positions(names, list(given), "has no threshold")]
        return CombinedRule(
            combine=self.goal.combine,
            columns=self.data.columns,
            thresholds=tuple(given) if np.ndim(given) else (given,) * len(names),
            direction=self.goal.direction,
        )

    def _adapted(self, rule: BaseRule) -> CombinedRule:
        if rule.needs.scores != "one score" or rule.needs.segments is not None:
            return super()._adapted(rule)
        return replace(self._rule_from(rule.threshold), direction=rule.direction)

    def _votes(self, rule: CombinedRule) -> Bools:
        scores = list(self.data.scores.T)
        if rule.columns and self.data.columns:
            scores = [
                scores[key] for key in positions(rule.columns, self.data.columns, "is no score")
            ]
        return rule.votes(scores)

    def flags(self, rule: CombinedRule) -> Bools:
        return rule.joined(self._votes(rule))

    def _alternative(self, rule: CombinedRule) -> tuple[str, Any] | None:
        are_probabilities = all(scale.is_probability for scale in self.data.scales)
        return ("a threshold of 0.5 on each score", 0.5) if are_probabilities else None

    def _parts_of(self, rule: CombinedRule, sampling: Sampling) -> Breakdown:
        counts = stacked([self.counts_of(votes) for votes in self._votes(rule)])
        return Breakdown("score", tuple(rule.threshold), rule.thresholds, counts)

    def _added(self, rule: CombinedRule) -> tuple[Contribution, ...]:
        votes = self._votes(rule)
        flags = rule.joined(votes)
        sign = 1 if rule.combine == "any" else -1
        added = []
        for key, name in enumerate(rule.threshold):
            own = self.counts_of(flags != rule.joined(np.delete(votes, key, axis=0)))
            own = own.times(sign).plain()
            added.append(Contribution(name, own.tp, own.fp))
        return tuple(added)

    def assess(self, rule: CombinedRule, sampling: Sampling) -> Assessment:
        if rule.combine != self.goal.combine:
            fault = f"The rule takes {rule.combine} of its scores, so leave out "
            raise InputError(fault, Option("combine"))
        return replace(super().assess(rule, sampling), added=self._added(rule))
