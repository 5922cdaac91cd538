"""A threshold for each segment, where all segments share one goal and one budget."""

import math
from dataclasses import replace
from functools import reduce
from typing import cast

from cutline.errors import InputError
from cutline.findings import on_cuts, on_groups
from cutline.inputs.same_value import Label
from cutline.measures import Counts
from cutline.measures.goal import PRIOR
from cutline.messages import Option
from cutline.rules import Rule
from cutline.rules.groups import GroupRule, kept_apart
from cutline.search.shared_budget import SharedBudget, is_large
from cutline.tasks.binary import MemoryBinaryTask
from cutline.tasks.by_folds import forecast_by_folds
from cutline.tasks.segmented import MemorySegmentedTask, ThresholdRule
from cutline.tasks.task import Tuned
from cutline.uncertainty.bootstrap import luck_weight
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.forecast import Forecast


class JointTask(MemorySegmentedTask):
    def tune(self) -> Tuned[ThresholdRule]:
        if self.goal.method == "prior":
            raise InputError(PRIOR, " cuts each group alone. Leave out ", Option("joint"))
        self.whole.require_both_classes()
        goal = self.whole.plain_goal
        parts = cast(dict[Label, MemoryBinaryTask], self.parts)
        search = SharedBudget([part.source for part in parts.values()], goal)
        found = search.best()
        by_segment = search.counts(found.thresholds)
        own = {}
        for (name, part), threshold, counts in zip(
            parts.items(), found.thresholds, by_segment, strict=False
        ):
            if is_large(part.source):
                own[name] = self._own_rule(part, threshold, counts)
        total = reduce(Counts.plus, by_segment)
        undefined = math.isnan(goal.measure(total))
        findings = [
            *on_cuts.check_decisions(self.whole.overview, total, goal),
            *on_cuts.check_sample_size(self.whole.overview, goal.method),
            *on_cuts.check_undefined(goal, undefined),
            *on_groups.check_small([name for name in parts if name not in own], uncovered=False),
            *on_groups.check_starved(
                [name for name, rule in own.items() if not rule.counts.flagged]
            ),
        ]
        tuning = self._record(total, float(goal.value(total)), undefined, findings, together=found)
        fallback = Rule(found.thresholds[-1], direction=goal.direction)
        pooled = self.whole.summarised(self.whole.choice_at(fallback.threshold), tuning)
        column = self.data.origin.by_column
        return Tuned(
            GroupRule(
                groups=kept_apart(own, parts, fallback),
                fallback=fallback,
                column=column,
                tuning=pooled.tuning,
            )
        )

    def _own_rule(self, part: MemoryBinaryTask, threshold: float, counts: Counts) -> Rule:
        """The constraints are not for any one segment, so its rule does not remember them."""
        goal = replace(part.plain_goal, constraints=(), guarantee=None)
        tuning = replace(part, goal=goal)._record(counts, float(goal.value(counts)), 0, [])
        return part.summarised(part.choice_at(threshold), tuning)

    def forecast(self, tuned: Tuned[ThresholdRule], sampling: Sampling) -> Forecast:
        row_weight = luck_weight(self.whole.overview, self.goal)
        return forecast_by_folds(self, tuned.rule, row_weight, sampling)
