"""What tasks with a score for each label or class share: judging each column apart."""

from typing import Any, ClassVar

import numpy as np

from cutline.errors import InputError
from cutline.findings.on_labels import about_labels, check_labels
from cutline.inputs.splits import DEFAULT_FOLDS, folds
from cutline.measures import Counts
from cutline.measures.catalogue import CATALOGUE, DEFAULT_MEASURE
from cutline.measures.lookup import by_name, find_measure
from cutline.rules import Finding
from cutline.tasks.task import Assessment, DataT, RuleT, Task, Tuned
from cutline.uncertainty.by_label import LabelOutcomes
from cutline.uncertainty.differences import NOT_TUNED, Retuned
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.forecast import Forecast
from cutline.uncertainty.outcomes import Outcomes

RETUNES = 16


class ManyColumnsTask(Task[DataT, RuleT]):
    """``usual_measures`` are shown after the goal's own."""

    usual_measures: ClassVar[tuple[str, ...]]

    def flooding(self, counts: Counts) -> dict[int, Finding]:
        """The platypuses, by position."""
        return {}

    def on_folds(self, sampling: Sampling) -> tuple[list[RuleT], Outcomes | None]:
        """The rule of each fold that has one, and what they came to on the rows they left out."""
        data = self.data
        rng = sampling.generator("folds")
        splits = folds(data.strata, data.origin.rows, DEFAULT_FOLDS, data.clusters, rng)
        tried = self.tuned_on_each(splits)
        unseen = self.outcomes_by_part(tried, sampling) if tried else None
        return [rule for rule, _ in tried], unseen

    def forecast(self, tuned: Tuned[RuleT], sampling: Sampling) -> Forecast:
        """The folds' rules do better on the rows they saw than on the others. So does this one."""
        rules, unseen = self.on_folds(sampling)
        if not isinstance(unseen, LabelOutcomes):
            raise InputError("No fold gave a rule: a class is too rare, or a requirement too hard.")
        count = min(DEFAULT_FOLDS, unseen.unit_count)
        retuned = self._retuned(tuned.rule, sampling) if sampling.paired else NOT_TUNED
        if len(rules) < count:
            return Forecast(unseen, retuned, "splits", count, count - len(rules))
        # Seen minus unseen is folds / (folds - 1) times all rows minus unseen. A fold's rule had
        # fewer rows than this one, and optimism falls as rows to the power of 2/3.
        factor = (count / (count - 1)) ** (1 - 2 / 3)
        returned = self._outcomes(tuned.rule, sampling).plus(unseen, factor)
        for rule in rules:
            returned = returned.plus(self._outcomes(rule, sampling), -factor / count)
        return Forecast(returned, retuned, "splits", count)

    def _retuned(self, returned: RuleT, sampling: Sampling) -> Retuned:
        """Random halves of a sample vary about as much as new samples would."""
        data = self.data
        goal = self.goal
        rng = sampling.generator("halves")
        values = np.full((RETUNES, 2), np.nan)
        for attempt in range(RETUNES):
            halves = folds(data.strata, data.origin.rows, 2, data.clusters, rng)
            half, _ = halves[0]
            for rule, _ in self.tuned_on_each([(half, half)]):
                both = (self.outcomes_by_part([(own, half)], sampling) for own in (rule, returned))
                values[attempt] = [each.value(goal.measure, goal.zero_division) for each in both]
        return Retuned(*values.T)

    def _outcomes(self, rule: RuleT, sampling: Sampling) -> LabelOutcomes:
        outcomes = self.outcomes(rule, sampling)
        assert isinstance(outcomes, LabelOutcomes)
        return outcomes

    def assess(self, rule: RuleT, sampling: Sampling) -> Assessment:
        names = self.data.names
        outcomes = self._outcomes(rule, sampling)
        counts = outcomes.by_label
        flooding = self.flooding(counts)
        findings = (
            *check_labels(names, counts, flooding),
            *about_labels(
                "no_positives", names, counts.positives == 0, "never true in these rows."
            ),
        )
        # The default measure says nothing of which average is wanted.
        own = [] if self.goal.measure is DEFAULT_MEASURE else [self.goal.measure]
        measures = tuple(by_name(*own, *map(find_measure, self.usual_measures)).values())
        table = self._table(Counts(*counts.cells), list(flooding))
        origin = self.data.origin
        return Assessment(
            rule, self.goal, origin, outcomes, measures, findings, labels=table, names=names
        )

    def _table(self, counts: Counts, flooding: list[int]) -> tuple[dict[str, Any], ...]:
        """Every platypus first, then the worst F1; labels where it is undefined come last."""
        is_platypus = np.isin(np.arange(len(self.data.names)), flooding)
        columns = {"label": list(self.data.names), "platypus": is_platypus.tolist()}
        for name in ("f1", "precision", "recall", "flag_rate"):
            columns[name] = CATALOGUE[name](counts, self.goal.zero_division).tolist()
        columns |= counts.to_dict()
        f1 = np.nan_to_num(CATALOGUE["f1"](counts), nan=2)
        order = np.lexsort((-counts.positives, f1, ~is_platypus))
        return tuple({name: values[label] for name, values in columns.items()} for label in order)
