"""Scores with no labels: the loosest threshold within a budget, for all rows or for each group."""

from collections.abc import Iterator
from typing import cast

from cutline.data.binary import OneScoreData, read_unlabelled
from cutline.data.checked import CheckedData
from cutline.data.values import Label
from cutline.errors import InfeasibleError
from cutline.families.base import Tuned, record
from cutline.families.findings import Ranking, check_weighted_count
from cutline.families.groups import ByGroup
from cutline.families.inputs import Inputs
from cutline.families.keys import KeyRules
from cutline.families.threshold import Threshold
from cutline.measures import Counts
from cutline.messages import format_count
from cutline.rules import Finding, Rule
from cutline.rules.expressed import ExpressedRule
from cutline.search.by_key import pooled_budgets
from cutline.search.choice import Choice, loosest_within

# A budget of which ties leave more than this share unspent is worth a word.
MAX_UNSPENT = 0.25


class Budget(Threshold):
    subject = "a budget"

    def read(self, inputs: Inputs) -> OneScoreData:
        if inputs.lazy_frame is None:
            return read_unlabelled(inputs.y_score, inputs.options)
        from cutline.data.lazy import read_lazy

        return read_lazy(None, inputs.y_score, inputs.lazy_frame, inputs.options)

    def rankings(self, data: OneScoreData) -> list[Ranking]:
        return []

    def fit(self, data: OneScoreData) -> Tuned[Rule]:
        goal = self.goal
        (choice,) = self.cuts(
            data, lambda source, tally: [loosest_within(source, tally, data.scale, goal)]
        )
        findings = [
            *_check_spent(choice),
            *check_weighted_count(choice, data.origin, goal),
        ]
        value = float(goal.value(choice.counts))
        return Tuned(self.summarised(choice, record(data, goal, choice.counts, value, 0, findings)))


class BudgetByGroup(ByGroup):
    """Each group gets the budget."""

    def _fit_each(self, data: CheckedData, fallback: ExpressedRule | None) -> KeyRules:
        parts = cast(OneScoreData, data).filled_segments
        borrowed = self._borrowed(cast(OneScoreData, data), fallback)
        keys = KeyRules(are_pooled=bool(borrowed))
        for name, part in parts.items():
            # A tiny group uses the fallback: a threshold of its own would reveal a row's score.
            if name in borrowed and not part.is_tiny:
                choice = self.family.choice_at(part, borrowed[name])
                keys.own[name] = self._pooled_rule(part, choice)
            elif name not in borrowed:
                try:
                    group_rule = self.family.fit(part).rule
                    keys.own[name] = group_rule._without_tuning() if part.is_tiny else group_rule
                except InfeasibleError as error:
                    keys.refused |= {} if part.is_tiny else {name: error}
        return keys

    def _borrowed(self, data: OneScoreData, fallback: ExpressedRule | None) -> dict[Label, float]:
        """Thresholds estimated from all groups' rows, for the groups that are not tuned alone."""
        goal, parts = self.goal, data.filled_segments
        if fallback is None or goal.with_margin != goal.constraints:
            return {}
        sources = [part.source for part in parts.values()]
        thresholds = pooled_budgets(data.source, sources, fallback.threshold, data.scale, goal)
        return {
            name: threshold
            for name, threshold in zip(parts, thresholds, strict=True)
            if threshold is not None
        }

    def _check_total(self, total: Counts) -> Iterator[Finding]:
        return iter(())

    def rankings(self, data: CheckedData) -> list[Ranking]:
        return []


def _check_spent(choice: Choice) -> list[Finding]:
    flagged = choice.counts.flagged
    tied = choice.tally.rows[:, choice.cut].sum() if choice.cut < len(choice.tally) else 0
    if tied <= max(1, MAX_UNSPENT * choice.tally.rows[:, : choice.cut].sum()):
        return []
    message = (
        f"It flags {format_count(flagged)} of these rows. The next {format_count(tied)} have one "
        "score, and would overrun the budget together. Scores with more digits would part them."
    )
    return [Finding("budget_unspent", message, grave=not flagged)]
