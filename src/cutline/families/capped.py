"""Judging the flags that a rule has left under a cap, such as so many a day."""

from dataclasses import dataclass, replace
from typing import Any

from cutline.data.binary import OneScoreData
from cutline.families.base import Assessment, Trials
from cutline.families.findings import check_flags, check_sample_size
from cutline.families.threshold import Threshold
from cutline.inference.estimate import Sampling
from cutline.inference.outcomes import BinaryOutcomes
from cutline.report.summary import Display
from cutline.rules import BaseRule
from cutline.tally.sources import resolve_at


@dataclass(frozen=True)
class Capped(Threshold):
    """A cap ties rows together, so the rule has decided on them all before any is left out.

    Its data has those flags in the place of scores. ``most_flagged`` is what the cap allows in all,
    and ``limit`` says so in words.
    """

    most_flagged: float
    limit: str

    takes_gaps = False

    def is_by_group(self, rule: BaseRule) -> bool:
        return False

    def accept(self, data: OneScoreData, given: Any) -> Any:
        self.require_reweighable(data)
        return given

    def outcomes(
        self, data: OneScoreData, tried: Trials[Any], sampling: Sampling
    ) -> BinaryOutcomes:
        tally = resolve_at(data.source, self.overview(data), True)
        outcomes = self.outcomes_at(data, tally, True, sampling)
        return replace(outcomes, most_flagged=self.most_flagged)

    def assess(self, data: OneScoreData, rule: BaseRule, sampling: Sampling) -> Assessment:
        outcomes = self.outcomes(data, (), sampling)
        findings = *check_flags(outcomes.total, None), *check_sample_size(self.overview(data))
        return Assessment(rule, self.goal, data.origin, outcomes, self.usual_measures(), findings)

    def _alternative(self, data: OneScoreData, rule: BaseRule) -> None:
        """Any other rule would have to be capped too."""

    def display(self, data: OneScoreData, rule: BaseRule, sampling: Sampling) -> Display:
        return Display([self.limit])
