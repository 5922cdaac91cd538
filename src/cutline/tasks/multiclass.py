"""One true class a row, and a score for each class."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from cutline.arrays import ALL_ROWS, Array, Floats, Indices, Selector
from cutline.errors import InputError, OneClassError
from cutline.findings.on_judging import check_undefined_share
from cutline.findings.on_labels import about_labels
from cutline.inputs.coding import positions
from cutline.inputs.multiclass_data import MulticlassData
from cutline.measures.costs import CostMatrix
from cutline.messages import Option
from cutline.probability.calibration import expit
from cutline.probability.fitting import fit_calibration
from cutline.rules import Tuning
from cutline.rules.classes import ClassRule
from cutline.search.offsets import Objective, best_offsets
from cutline.tally.marks import Marks
from cutline.tally.memory import Rows
from cutline.tasks.many_columns import ManyColumnsTask
from cutline.tasks.support import MULTICLASS, require_tunable_classes
from cutline.tasks.task import RuleT, Trials, Tuned
from cutline.uncertainty.backdrop import Breakdown
from cutline.uncertainty.by_class import ClassOutcomes
from cutline.uncertainty.drift import Signals, ranks_within
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.outcomes import Outcomes


class OneClassARow(ManyColumnsTask[MulticlassData, RuleT]):
    """What tasks share whose rules choose one class for each row."""

    kind_of_outcomes: ClassVar[type[ClassOutcomes]] = ClassOutcomes

    @abstractmethod
    def _marks(self, rule: RuleT, rows: Selector = ALL_ROWS) -> Marks: ...

    @abstractmethod
    def _score_of_truth(self) -> Array:
        """For each row, the score that speaks for its true class."""

    def _tuning(self, rule: RuleT, value: float) -> Tuning:
        names = self.data.names
        measure = self.goal.measure
        counts = self._marks(rule).by_label(self.data.weights)
        undefined = int(np.isnan(measure(counts)).sum()) if measure.average == "macro" else 0
        is_absent = counts.positives == 0
        findings = [
            *about_labels("no_positives", names, is_absent, "no rows to tune on."),
            *about_labels(
                "never_chosen", names, (counts.flagged == 0) & ~is_absent, "never chosen."
            ),
            *check_undefined_share(undefined, "label", self.goal),
        ]
        return self._record(counts.map(np.sum), value, undefined, findings)

    def outcomes_by_part(self, tried: Trials[RuleT], sampling: Sampling) -> Outcomes:
        marked = [(self._marks(rule, rows), rows) for rule, rows in tried]
        return self.kind_of_outcomes.from_marks(self.data, marked, sampling)

    def drift_signals(self) -> Signals:
        truth = self.data.truth
        commonness = np.bincount(truth)[truth] / len(truth)
        ranks = ranks_within(self._score_of_truth(), truth)
        return Signals(commonness, ranks / np.sqrt(commonness), ranks)

    def breakdown(self, rule: RuleT, sampling: Sampling) -> Breakdown:
        names = self.data.names
        marks = self._marks(rule)
        cells = marks.positives[1] * len(names) + marks.flagged[1]
        matrix = np.bincount(cells, self.data.weights, len(names) ** 2).reshape(len(names), -1)
        thresholds = (None, *(rule.threshold or {}).values())
        counts = marks.by_label(self.data.weights)
        return Breakdown("class", names, thresholds, counts, matrix.astype(float))

    def mistakes(self, rule: RuleT, labels: Sequence[str]) -> Indices:
        return np.flatnonzero(~self._marks(rule).right)


class MulticlassTask(OneClassARow[ClassRule]):
    score_kind = "classes"
    usual_measures = ("f1_macro", "precision_macro", "accuracy", "balanced_accuracy", "gmean")

    def tune(self) -> Tuned[ClassRule]:
        """Offsets that do at least as well on these rows as the highest score does."""
        require_tunable_classes(self.goal, MULTICLASS)
        data = self.data
        if data.origin.background is not None and not self.goal.measure.average:
            reason = f" leaves a class out of an average, and {self.goal.measure.name} is none."
            raise InputError(Option("background"), reason, " Use f1_micro or f1_macro.")
        if data.weights is not None and not data.weights.all():
            weighty = replace(data.take(data.weights > 0), origin=data.origin)
            return MulticlassTask(weighty, self.goal).tune()
        if len(np.unique(data.truth)) < 2:
            raise OneClassError("There is only one class. Add rows of the others.")
        log_scale = data.scale.is_probability and self.goal.descending
        rule = replace(self._rule_from(None), log_scale=log_scale)
        scores = rule.merits(data.scores)
        seen = self._objective(np.eye(len(data.names))[data.truth])
        floor = seen.at(scores, np.zeros(len(data.names)))
        objective = self._objective(self._probabilities()) if self.goal.method == "smooth" else seen
        offsets = best_offsets(scores, objective)
        # What the curves expect may fall short of argmax on these rows; then offsets are shrunk.
        shrunk = (offsets * share + 0.0 for share in (1, 0.75, 0.5, 0.25, 0))
        offsets = next(trial for trial in shrunk if seen.at(scores, trial) >= floor)
        value = self.goal.measure.sign * seen.at(scores, offsets)
        rule = replace(rule, offsets=tuple(offsets.tolist()))
        return Tuned(replace(rule, tuning=self._tuning(rule, value)))

    def breakdown(self, rule: ClassRule, sampling: Sampling) -> Breakdown:
        places = positions(self.data.names, rule.classes, "is no class of the rule")
        offsets = tuple(rule.offsets[place] for place in places)
        return replace(super().breakdown(rule, sampling), thresholds=offsets, are_offsets=True)

    def _alternative(self, rule: ClassRule) -> tuple[str, Any]:
        return "taking the best score", None

    def _objective(self, truth: Floats) -> Objective:
        truth = truth if self.data.weights is None else truth * self.data.weights[:, None]
        costs = None if self._costs is None else truth @ self._costs
        return Objective(truth, costs, self.goal, self.data.averaged)

    @property
    def _costs(self) -> Floats | None:
        measure = self.goal.measure
        return measure.class_costs(self.data.names) if isinstance(measure, CostMatrix) else None

    def _probabilities(self) -> Floats:
        """Each class calibrated against the rest, then scaled to sum to 1."""
        data = self.data
        columns = np.zeros(data.scores.shape)
        for position in np.unique(data.truth):
            scores = np.ascontiguousarray(data.scores[:, position])
            tally = Rows(data.truth == position, scores, data.scale, data.weights).by_score()
            curve = fit_calibration(tally.facing(descending=self.goal.descending), data.scale)
            columns[:, position] = expit(curve.log_odds_of(scores))
        return np.asarray(columns / columns.sum(axis=1, keepdims=True))

    def _rule_from(self, given: Any) -> ClassRule:
        if given is not None:
            raise InputError(
                "Several classes take no threshold. Give a rule, or none for argmax. To judge a "
                "one-hot truth as tags, give a list with a threshold for each."
            )
        names = self.data.names
        return ClassRule(classes=names, offsets=(0.0,) * len(names), direction=self.goal.direction)

    def _marks(self, rule: ClassRule, rows: Selector = ALL_ROWS) -> Marks:
        data = self.data.take(rows)
        in_data = positions(rule.classes, data.names, "has no score column")
        chosen = in_data[rule.chosen(data.scores, data.names)]
        return Marks.from_classes(data.truth, chosen, len(data.names))

    def _score_of_truth(self) -> Array:
        return np.asarray(self.data.scores[np.arange(len(self.data.truth)), self.data.truth])
