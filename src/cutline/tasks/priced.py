"""Two classes and one score, where the rule also reads what each row's mistakes would cost."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from cutline.arrays import Bools
from cutline.errors import InfeasibleError, OneClassError
from cutline.findings.on_cuts import weak_scores
from cutline.inputs.priced_data import PricedData
from cutline.probability.fitting import fit_calibration
from cutline.probability.plain_curve import plain_curve
from cutline.rules import BaseRule, Rule
from cutline.rules.applying import reaches
from cutline.rules.by_cost import CostRule
from cutline.search.learning import parted
from cutline.search.savings import least_saving
from cutline.tally.memory import Rows
from cutline.tasks.beyond_one_cut import FlaggingTask
from cutline.tasks.support import PRICED
from cutline.tasks.task import Tuned


class PricedTask(FlaggingTask[PricedData, CostRule | Rule]):
    """It tunes a `CostRule`. A system that is compared may bring a plain `Rule`."""

    score_kind = "score and costs"

    def tune(self) -> Tuned[CostRule | Rule]:
        self.require_tunable(PRICED)
        weights = self.data.weights
        data = self.data if weights is None else self.data.take(weights > 0)
        rows = Rows.of(data)
        learning, cutting = parted(rows.truth, self.goal)
        typical = rows if self.goal.guarantee is None else rows.take(~cutting)
        rule = self._calibrated(rows.take(learning), typical)
        savings = rule.savings(data.scores, data.fp, data.fn)
        rule = replace(rule, threshold=least_saving(rows, savings, cutting, self.plain.plain_goal))
        tally = self.plain.overview
        weak = weak_scores(tally, self.counts_of(self.flags(rule)), "The data")
        findings = filter(None, [weak])
        return Tuned(replace(rule, tuning=self.recorded(rule, findings, None)))

    def _calibrated(self, rows: Rows, typical: Rows) -> CostRule:
        """The rule that flags wherever that is expected to pay."""
        tally = replace(rows, amounts=None).by_score().facing(descending=self.goal.descending)
        curve = fit_calibration(tally, rows.scale)
        # The rows learnt from may have another share of positives than those to come.
        wanted = typical.counts_of(typical.truth).at_prevalence(self.goal.prevalence)
        seen = tally.counts.at(0)
        if wanted.positives > 0 and wanted.negatives > 0:
            shift = math.log(wanted.positives / wanted.negatives * seen.negatives / seen.positives)
            curve = replace(curve, log_odds=tuple(odds + shift for odds in curve.log_odds))
        knots, probabilities = plain_curve(curve)
        fp, fn = (self._price(side) for side in ("fp", "fn"))
        return CostRule(knots=knots, probabilities=probabilities, fp=fp, fn=fn)

    def _price(self, side: str) -> float | str:
        given = getattr(self.goal.measure, side)
        return given if isinstance(given, float | str) else side

    def _alternative(self, rule: CostRule | Rule) -> tuple[str, Any] | None:
        goal = replace(self.goal, per_row=False, method="exact", guarantee=None)
        with suppress(InfeasibleError, OneClassError):
            return "the best threshold on the score alone", replace(
                self.plain, goal=goal
            ).tune().rule
        return None

    def _adapted(self, rule: BaseRule) -> CostRule | Rule:
        return self.plain.accept(rule)

    def flags(self, rule: CostRule | Rule) -> Bools:
        data = self.data
        if rule.needs.prices is None:
            return reaches(data.scores, rule.threshold, rule.direction)
        return cast(CostRule, rule).savings(data.scores, data.fp, data.fn) >= rule.threshold
