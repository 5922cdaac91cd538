"""Rows that can have several labels."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from cutline.arrays import ALL_ROWS, Bools, Indices, Selector
from cutline.errors import NeedsMemoryError, OneClassError
from cutline.findings import on_labels
from cutline.findings.on_cuts import Ranking, check_guarantee, check_prior
from cutline.findings.on_judging import check_undefined_share
from cutline.findings.on_labels import Flood
from cutline.inputs.checked import NEEDS_ROWS
from cutline.inputs.coding import positions
from cutline.inputs.multilabel_data import MultilabelData
from cutline.measures import Counts, Goal
from cutline.measures.averages import mean_of
from cutline.measures.measure import Average
from cutline.probability.calibration import Calibration
from cutline.probability.expected import require_beta
from cutline.probability.fitting import fit_calibration
from cutline.progress import track
from cutline.rules import BaseRule
from cutline.rules.applying import off_threshold
from cutline.rules.labels import LabelRule, ManyLabels, RowRule, forced_by_rank
from cutline.rules.threshold import checked_threshold
from cutline.search.by_key import KeySearch, along_hulls, each_alone
from cutline.search.choice import Choice
from cutline.search.macro_and_micro import MacroAndMicro
from cutline.search.shared import best_for_micro, best_over_labels, best_over_rows
from cutline.search.together import Found
from cutline.tally.label_sources import LabelSources
from cutline.tally.marks import Marks
from cutline.tasks.many_columns import ManyColumnsTask
from cutline.tasks.support import with_rule_shape
from cutline.tasks.task import Assessment, DataT, Trials, Tuned
from cutline.uncertainty.at_k import measures_at_k
from cutline.uncertainty.backdrop import Breakdown
from cutline.uncertainty.by_label import LabelOutcomes
from cutline.uncertainty.drift import Signals, ranks_within
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.outcomes import Outcomes

if TYPE_CHECKING:
    from cutline.tally.lazy_keys import LazyLabelSources


class MultilabelTask(ManyColumnsTask[DataT, ManyLabels]):
    """All of it works on `KeyedSources`. Subclasses say where the rows are."""

    score_kind = "labels"
    usual_measures = tuple(
        f"{name}_{average}"
        for name in ("f1", "precision", "recall")
        for average in get_args(Average)
    )

    @property
    @abstractmethod
    def sources(self) -> "LabelSources | LazyLabelSources": ...

    @abstractmethod
    def _result(self, rule: ManyLabels) -> tuple[Counts, Counts | None]:
        """A tuned rule's counts for each label, and for each row if the measure is by row."""

    def _best_over_rows(self, search: KeySearch, overall: Goal) -> float:
        raise NeedsMemoryError(NEEDS_ROWS)

    def tune(self) -> Tuned[ManyLabels]:
        task = replace(self, goal=with_rule_shape(self.goal))
        if not task.sources.positives.any():
            raise OneClassError("No label has any positive examples. Add rows that have labels.")
        return Tuned(task._tune())

    def rankings(self) -> list[Ranking]:
        return [Ranking(list(map(self.sources.overview, range(len(self.sources)))))]

    def _tune(self) -> ManyLabels:
        goal = self.goal
        sources = self.sources
        each = goal.keeping(lambda constraint: constraint.is_for_each_key)
        live = np.flatnonzero((sources.positives > 0) & (sources.stored > 0)).tolist()
        search = KeySearch(sources, self.data.scale, each, live, borrows=True)
        common: dict[str, Any] = {
            "labels": sources.given_names,
            "long": sources.data.long,
            "direction": goal.direction,
            "min_labels": goal.min_labels,
            "max_labels": goal.max_labels,
        }
        unmet = np.zeros(len(sources), dtype=bool)
        if goal.per_row:
            beta = require_beta(goal.measure)
            curves = self._calibrations(search)
            common["zero_division"] = goal.zero_division
            by_row = RowRule(calibrations=curves, beta=beta, **common)
            return self._recorded(by_row, unmet)
        off = off_threshold(goal.direction)
        together = None
        if goal.per_label and goal.measure.joins_labels and search.keys:
            together = MacroAndMicro(search, self._overall).best()
            found = self._meeting(each, dict(enumerate(together.thresholds)))
            shared = None
        else:
            found, shared = self._thresholds(search)
        thresholds = tuple(found.get(key, off) for key in range(len(sources)))
        if each.constraints:
            unmet = ~np.isin(np.arange(len(sources)), list(found)) & (sources.positives > 0)
        return self._recorded(
            LabelRule(thresholds=thresholds, shared=shared, **common), unmet, together
        )

    @property
    def _overall(self) -> Goal:
        return self.goal.keeping(lambda constraint: not constraint.is_for_each_key)

    def _meeting(self, each: Goal, thresholds: dict[int, float]) -> dict[int, float]:
        """Those with which their labels meet the constraints."""
        if not each.constraints:
            return thresholds
        counts_at = self.sources.counts_at
        return {key: own for key, own in thresholds.items() if each.feasible(counts_at(key, own))}

    def _calibrations(self, search: KeySearch) -> tuple[Calibration | None, ...]:
        curves = {
            key: fit_calibration(self.sources.by_score(key), search.scale, search.pooled_curve)
            for key in track(search.keys, "Calibrating labels")
        }
        return tuple(map(curves.get, range(len(self.sources))))

    def _thresholds(self, search: KeySearch) -> tuple[dict[int, float], float | None]:
        """The thresholds of the labels that are on, and the shared one if there is one."""
        overall = self._overall
        average = overall.measure.average
        if not search.keys:
            return {}, None if overall.per_label else off_threshold(overall.direction)
        if overall.per_label and average == "macro":
            choices = each_alone(search)
            return {key: cut.threshold for key, cut in choices if isinstance(cut, Choice)}, None
        if overall.per_label:
            return along_hulls(search, overall), None
        if average == "samples":
            shared = self._best_over_rows(search, overall)
        elif average == "micro" and not search.goal.constraints:
            shared = best_for_micro(search, overall)
        else:
            shared = best_over_labels(search, overall)
        return self._meeting(search.goal, dict.fromkeys(range(len(self.sources)), shared)), shared

    def _recorded(
        self, rule: ManyLabels, unmet: Bools, together: Found | None = None
    ) -> ManyLabels:
        goal = self.goal
        names = self.data.names
        positives = self.sources.positives
        by_label, by_row = self._result(rule)
        value, undefined, noun = self._average(by_label, by_row)
        fate = "switched off" if goal.per_label or goal.per_row else "left to the shared threshold"
        why_off = f"cannot meet {goal.requirements}, so switched off. Relax it, or improve scores."
        findings = [
            *on_labels.check_labels(names, by_label, self.flooding(by_label), goal),
            *on_labels.about_labels(
                "no_positives", names, positives == 0, f"no positives to tune on, so {fate}."
            ),
            *on_labels.about_labels("labels_off", names, unmet, why_off, grave=True),
            *on_labels.check_rarity(names, positives, goal),
            *check_undefined_share(undefined, noun, goal),
            *check_prior(goal),
            *check_guarantee(goal, "label"),
        ]
        tuning = self._record(by_label.map(np.sum), value, undefined, findings, together=together)
        return replace(rule, tuning=tuning)

    def _average(self, by_label: Counts, by_row: Counts | None) -> tuple[float, int, str]:
        """The measure's value, how many of its parts are 0/0, and what those parts are."""
        measure = self.goal.measure
        parts, noun = (by_label, "label") if by_row is None else (by_row, "row")
        if measure.average == "micro":
            parts = by_label.map(lambda cell: np.sum(cell, keepdims=True))
            noun = "average"
        weights = measure.label_weights(parts)
        if by_row is not None and self.data.weights is not None:
            weights = self.data.weights
        value = mean_of(measure(parts, self.goal.zero_division), weights)
        value = measure.with_micro(value, by_label.map(np.sum), self.goal.zero_division)
        return float(value), int(np.isnan(measure(parts)).sum()), noun

    def breakdown(self, rule: ManyLabels, sampling: Sampling) -> Breakdown:
        names = self.data.names
        counts = self._outcomes(rule, sampling).by_label
        return Breakdown("label", names, rule.thresholds_in_order(names), counts)

    def flooding(self, counts: Counts) -> dict[int, Flood]:
        return on_labels.platypuses(self.sources, counts)

    def _adapted(self, rule: BaseRule) -> ManyLabels:
        if rule.needs.scores != "one score":
            return super()._adapted(rule)
        return replace(self._rule_from(rule.threshold), direction=rule.direction)

    def _rule_from(self, given: Any) -> ManyLabels:
        """From one threshold, a sequence of them, or a mapping by label."""
        names = self.data.names
        if given is None:
            return super()._rule_from(given)
        if isinstance(given, Mapping):
            values = list(given.values())
            given = [values[index] for index in positions(names, list(given), "has no threshold")]
        shared = None if np.ndim(given) else checked_threshold(given)
        each = given if shared is None else [shared] * len(names)
        rule = LabelRule(thresholds=tuple(map(checked_threshold, each)), labels=names)
        return replace(rule, shared=shared, direction=self.goal.direction)


class MemoryMultilabelTask(MultilabelTask[MultilabelData]):
    @cached_property
    def sources(self) -> LabelSources:
        goal = self.goal
        bounds = (None, None) if goal.per_row else (goal.min_labels, goal.max_labels)
        always, never = forced_by_rank(self.data.scores, *bounds, goal.direction)
        return LabelSources(self.data, always, never, descending=goal.descending)

    def _marks(self, rule: ManyLabels, rows: Selector = ALL_ROWS) -> Marks:
        data = self.data.take(rows)
        return Marks.from_flags(data, rule.flags(data.scores))

    def _result(self, rule: ManyLabels) -> tuple[Counts, Counts | None]:
        marks = self._marks(rule)
        by_row = marks.by_row() if self.goal.measure.average == "samples" else None
        return marks.by_label(self.data.weights), by_row

    def assess(self, rule: ManyLabels, sampling: Sampling) -> Assessment:
        at_k = measures_at_k(self.data, sampling, descending=rule.direction == "higher")
        return replace(super().assess(rule, sampling), of_scores=at_k)

    def _best_over_rows(self, search: KeySearch, overall: Goal) -> float:
        return best_over_rows(search, overall, self.sources)

    def outcomes_by_part(self, tried: Trials[ManyLabels], sampling: Sampling) -> Outcomes:
        marked = [(self._marks(rule, rows), rows) for rule, rows in tried]
        return LabelOutcomes.from_marks(self.data, marked, sampling)

    def drift_signals(self) -> Signals:
        scores = self.data.scores
        hits = self.data.hits
        ranks = ranks_within(scores.values, hits)
        by_row = (
            np.bincount(scores.rows, each, len(scores)) for each in (hits, ranks * hits, ranks)
        )
        return Signals(*(sums.astype(float) for sums in by_row))

    def mistakes(self, rule: ManyLabels, labels: Sequence[str]) -> Indices:
        marks = self._marks(rule)
        common = positions(self.data.names, labels, "is unknown")
        flagged, true = (
            rows.astype(np.intp) * len(labels) + common[own]
            for rows, own in (marks.flagged, marks.positives)
        )
        return np.asarray(np.setxor1d(flagged, true))
