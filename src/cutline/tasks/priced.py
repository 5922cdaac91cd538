"""Two classes and one score, where the rule also reads what each row's mistakes would cost."""

import math
from dataclasses import replace
from typing import cast

from cutline.arrays import Bools
from cutline.findings.on_cuts import weak_scores
from cutline.inputs.priced_data import PricedData
from cutline.probability.fitting import fit_calibration
from cutline.probability.plain_curve import plain_curve
from cutline.rules import BaseRule
from cutline.rules.applying import reaches
from cutline.rules.by_cost import CostRule
from cutline.search.learning import parted
from cutline.search.savings import least_saving
from cutline.tally.memory import Rows
from cutline.tasks.beyond_one_cut import FlaggingTask
from cutline.tasks.support import PRICED
from cutline.tasks.task import Tuned


class PricedTask(FlaggingTask[PricedData, CostRule]):
    score_kind = "score and costs"

    def tune(self) -> Tuned[CostRule]:
        self.require_tunable(PRICED)
        weights = self.data.weights
        data = self.data if weights is None else self.data.take(weights > 0)
        rows = Rows.of(data)
        learning, cutting = parted(rows.truth, self.goal)
        rule = self._calibrated(rows.take(learning))
        savings = rule.savings(data.scores, data.fp, data.fn)
        rule = replace(rule, threshold=least_saving(rows, savings, cutting, self.plain.plain_goal))
        tally = self.plain.overview
        weak = weak_scores(tally, self.counts_of(self.flags(rule)), "The data")
        return Tuned(replace(rule, tuning=self.recorded(rule, filter(None, [weak]), None)))

    def _calibrated(self, rows: Rows) -> CostRule:
        """The rule that flags wherever that is expected to pay."""
        tally = replace(rows, amounts=None).by_score().facing(descending=self.goal.descending)
        curve = fit_calibration(tally, rows.scale)
        # The rows learnt from may have another share of positives than those to come.
        wanted = self.plain.overview.counts.at(0).at_prevalence(self.goal.prevalence)
        seen = tally.counts.at(0)
        if seen.positives and seen.negatives:
            shift = math.log(wanted.positives / wanted.negatives * seen.negatives / seen.positives)
            curve = replace(curve, log_odds=tuple(odds + shift for odds in curve.log_odds))
        knots, probabilities = plain_curve(curve)
        fp, fn = (self._price(side) for side in ("fp", "fn"))
        return CostRule(knots=knots, probabilities=probabilities, fp=fp, fn=fn)

    def _price(self, side: str) -> float | str:
        given = getattr(self.goal.measure, side)
        return given if isinstance(given, float | str) else side

    def _adapted(self, rule: BaseRule) -> CostRule:
        """A plain threshold, as a system that is compared may bring, reads no costs."""
        if rule.needs.scores != "one score" or rule.needs.segments is not None:
            return super()._adapted(rule)
        return cast(CostRule, rule)

    def flags(self, rule: CostRule) -> Bools:
        data = self.data
        if rule.needs.prices is None:
            return reaches(data.scores, rule.threshold, rule.direction)
        return rule.savings(data.scores, data.fp, data.fn) >= rule.threshold
