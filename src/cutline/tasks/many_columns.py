"""What tasks with a score for each label or class share: judging each column apart."""

from typing import Any, ClassVar

import numpy as np

from cutline.findings.on_labels import about_labels, check_labels
from cutline.measures import Counts
from cutline.measures.catalogue import CATALOGUE, DEFAULT_MEASURE
from cutline.measures.lookup import by_name, find_measure
from cutline.rules import Finding
from cutline.tasks.task import Assessment, DataT, RuleT, Task
from cutline.uncertainty.by_label import LabelOutcomes
from cutline.uncertainty.estimate import Sampling


class ManyColumnsTask(Task[DataT, RuleT]):
    """``usual_measures`` are shown after the goal's own."""

    usual_measures: ClassVar[tuple[str, ...]]

    def flooding(self, counts: Counts) -> dict[int, Finding]:
        """The platypuses, by position."""
        return {}

    def assess(self, rule: RuleT, sampling: Sampling) -> Assessment:
        names = self.data.names
        outcomes = self.outcomes(rule, sampling)
        assert isinstance(outcomes, LabelOutcomes)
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
        return Assessment(rule, self.goal, origin, outcomes, measures, findings, labels=table)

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
