"""What tasks with a score for each label or class share: judging each column apart."""

from typing import Any, ClassVar

import numpy as np

from cutline.errors import InputError
from cutline.findings.on_labels import Flood, about_labels, check_labels
from cutline.inputs.splits import DEFAULT_FOLDS
from cutline.measures import Counts
from cutline.measures.catalogue import CATALOGUE, DEFAULT_MEASURE
from cutline.measures.lookup import by_name, find_measure
from cutline.tasks.by_folds import gap_to_optimism
from cutline.tasks.task import Assessment, DataT, RuleT, Task, Tuned
from cutline.uncertainty.by_label import LabelOutcomes
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.forecast import Forecast
from cutline.uncertainty.outcomes import Outcomes


class ManyColumnsTask(Task[DataT, RuleT]):
    """``usual_measures`` are shown after the goal's own."""

    usual_measures: ClassVar[tuple[str, ...]]

    def flooding(self, counts: Counts) -> dict[int, Flood]:
        """The platypuses, by position."""
        return {}

    def on_folds(self, sampling: Sampling) -> tuple[list[RuleT], Outcomes | None]:
        """The rule of each fold that has one, and what they came to on the rows they left out."""
        tried = self.tuned_on_folds(sampling.generator("folds"))
        unseen = self.outcomes_by_part(tried, sampling) if tried else None
        return [rule for rule, _ in tried], unseen

    def forecast(self, tuned: Tuned[RuleT], sampling: Sampling) -> Forecast:
        """The folds' rules do better on the rows they saw than on the others. So does this one."""
        rules, unseen = self.on_folds(sampling)
        if not isinstance(unseen, LabelOutcomes):
            raise InputError("No fold gave a rule: a class is too rare, or a requirement too hard.")
        count = min(DEFAULT_FOLDS, unseen.unit_count)
        retuned = self.retuned_on_halves(tuned.rule, sampling)
        if len(rules) < count:
            return Forecast(unseen, retuned, "splits", count, count - len(rules))
        factor = gap_to_optimism(count)
        returned = self._outcomes(tuned.rule, sampling).plus(unseen, factor)
        for rule in rules:
            returned = returned.plus(self._outcomes(rule, sampling), -factor / count)
        return Forecast(returned, retuned, "splits", count)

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
            *check_labels(names, counts, flooding, self.goal),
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
