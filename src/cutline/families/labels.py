"""Rows that can have several labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, get_args

import numpy as np

from cutline.arrays import ALL_ROWS, Indices
from cutline.data.labels import positions
from cutline.data.multilabel import LabelSources, Marks, MultilabelData, read_long, read_multilabel
from cutline.errors import InfeasibleError, OneClassError
from cutline.families.base import Assessment, Trials, Tuned, record
from cutline.families.columns import (
    ColumnFamily,
    Flood,
    about_labels,
    check_labels,
    platypuses,
)
from cutline.families.findings import (
    Ranking,
    check_alike,
    check_guarantee,
    check_prior,
)
from cutline.families.inputs import Inputs
from cutline.families.keys import switch_off
from cutline.families.optimism import forecast_by_key
from cutline.families.support import ROW_OPTIONS
from cutline.inference.baseline import Breakdown
from cutline.inference.by_label import LabelOutcomes
from cutline.inference.drift import Signals, ranks_within
from cutline.inference.estimate import Sampling
from cutline.inference.findings import check_undefined_share
from cutline.inference.ranking import measures_at_k
from cutline.inference.validation import Forecast
from cutline.measures import Counts, Goal
from cutline.measures.averages import for_labels, mean_of, over_labels
from cutline.measures.goal import PRIOR
from cutline.measures.measure import Average
from cutline.messages import Message, Option
from cutline.probability.calibration import Calibration
from cutline.probability.expected_f import require_beta
from cutline.rules import BaseRule, Finding, Rule
from cutline.rules.expression import off_threshold
from cutline.rules.labels import LabelRule, ManyLabels, RowRule
from cutline.rules.threshold import checked_threshold
from cutline.search.by_key import LABEL_PULL, KeySearch, along_hulls, each_alone
from cutline.search.choice import Choice
from cutline.search.labels import MacroAndMicro, best_shared, meeting
from cutline.search.refusal import unmet
from cutline.search.together import Found

if TYPE_CHECKING:
    from cutline.data.accumulator import AccumulatedLabelData, TalliedLabels
    from cutline.data.lazy import LazyLabelData
    from cutline.tally.lazy import LazyLabelSources

LabelData: TypeAlias = "MultilabelData | LazyLabelData | AccumulatedLabelData"
Sources: TypeAlias = "LabelSources | LazyLabelSources | TalliedLabels"


class ByLabel(ColumnFamily[LabelData, ManyLabels]):
    subject = "several labels a row"
    rule_types = (LabelRule, RowRule)
    options = ROW_OPTIONS | {
        "guarantee",
        "ignore_labels",
        "per_label",
        "per_row",
        "min_labels",
        "max_labels",
    }
    judging_options = frozenset({"by", "joint"})
    reasons: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("by", "joint"), "labels are the keys already, and few have positives enough in each group"
    ) | {"pos_label": "a label is either there or not"}
    takes_prior = True
    usual_measures = tuple(
        f"{name}_{average}"
        for name in ("f1", "precision", "recall")
        for average in get_args(Average)
    )

    @cached_property
    def _settled_goal(self) -> Goal:
        """With an average, and with ``per_label`` as that implies if it was not given."""
        goal = self.goal
        measure = for_labels(goal.measure)
        per_label = measure.average == "macro" if goal.per_label is None else goal.per_label
        return replace(goal, measure=measure, per_label=per_label)

    def conflicts(self) -> Iterator[Message]:
        goal = self._settled_goal
        by_row = goal.measure.average == "samples"
        alone = goal.per_label and goal.measure.average == "macro" and not goal.measure.joins_labels
        on_each = any(constraint.is_for_each_key for constraint in goal.constraints)
        averages = {constraint.measure.average for constraint in goal.constraints} - {None}
        needs_alone = " needs each label tuned alone: a _macro measure, and no shared threshold."
        if by_row and goal.per_label:
            yield Message(
                "A per-example measure ties a row's labels together. Leave out ",
                Option("per_label"),
            )
        if goal.per_row and (not by_row or goal.constraints):
            yield Message(
                Option("per_row", True), " needs a measure such as f1_samples, and no constraints."
            )
        if by_row and on_each:
            yield Message(
                "A per-example measure takes constraints on micro averages: precision_micro>=0.9."
            )
        if averages and (alone or averages != {"micro"}):
            yield Message(
                "A constraint applies to each label (precision>=0.9), or, unless each is tuned "
                "alone, to the micro average (precision_micro>=0.9).",
            )
        if goal.min_labels and on_each:
            yield Message(
                Option("min_labels"),
                " forces flags that a label's constraints may forbid. Drop one.",
            )
        if goal.guarantee and not alone:
            yield Message(Option("guarantee"), needs_alone)
        if goal.method == "prior" and not alone:
            yield Message(PRIOR, needs_alone)

    def read(self, inputs: Inputs) -> LabelData:
        given = inputs.truth, inputs.unread_scores, inputs.options
        return read_multilabel(*given, label_sets=inputs.has_label_sets)

    def fit(self, data: LabelData) -> Tuned[ManyLabels]:
        settled = replace(self, goal=self._settled_goal)
        sources = data.sources(settled.goal)
        if not sources.positives.any():
            raise OneClassError("No label has any positive examples. Add rows that have labels.")
        return Tuned(settled._fit(data, sources))

    def rankings(self, data: LabelData) -> list[Ranking]:
        sources = data.sources(self.goal)
        return [Ranking(list(map(sources.overview, range(len(sources)))))]

    def _fit(self, data: LabelData, sources: Sources) -> ManyLabels:
        goal = self.goal
        label_goal = goal.keeping(lambda constraint: constraint.is_for_each_key)
        scored = np.flatnonzero(sources.stored > 0).tolist()
        search = KeySearch(sources, data.scale, label_goal, scored, LABEL_PULL)
        search = search.for_those_it_can_tune(sources.positives > 0)
        common: dict[str, Any] = {
            "labels": data.given_names,
            "long": data.long,
            "direction": goal.direction,
            "min_labels": goal.min_labels,
            "max_labels": goal.max_labels,
        }
        if goal.per_row:
            beta = require_beta(goal.measure)
            curves = _calibrations(search)
            common["zero_division"] = goal.zero_division
            by_row = RowRule(calibrations=curves, beta=beta, **common)
            return self._recorded(data, sources, by_row, [], search.serves_all)
        off = off_threshold(goal.direction)
        together = None
        refused: dict[int, InfeasibleError] = {}
        if goal.per_label and goal.measure.joins_labels and search.keys:
            together = MacroAndMicro(search, self._overall).best()
            threshold_of = meeting(search, dict(enumerate(together.thresholds)))
            shared = None
        else:
            threshold_of, shared = self._thresholds(search, refused)
        thresholds = tuple(threshold_of.get(key, off) for key in range(len(sources)))
        unserved = {
            data.names[key]: refused.get(key) or unmet(label_goal, "threshold", is_certain=False)
            for key in np.flatnonzero(sources.positives > 0).tolist()
            if label_goal.constraints and key not in threshold_of
        }
        findings = list(switch_off(unserved, len(threshold_of), "label", label_goal))
        by_label = LabelRule(thresholds=thresholds, shared=shared, **common)
        rule = self._recorded(data, sources, by_label, findings, search.serves_all, together)
        is_pooled = goal.per_label and search.borrows and not goal.constraints
        return rule._noting(check_alike(list(threshold_of.values()), "labels") if is_pooled else ())

    @property
    def _overall(self) -> Goal:
        return self.goal.keeping(lambda constraint: not constraint.is_for_each_key)

    def _thresholds(
        self, search: KeySearch, refused: dict[int, InfeasibleError]
    ) -> tuple[dict[int, float], float | None]:
        """The thresholds of the labels that are on, and the shared one if there is one.

        Where each label is searched alone, ``refused`` is told why the others are off.
        """
        overall = self._overall
        if not search.keys:
            return {}, None if overall.per_label else off_threshold(overall.direction)
        if overall.per_label and overall.measure.average == "macro":
            thresholds = {}
            for key, choice in each_alone(search):
                if isinstance(choice, Choice):
                    thresholds[key] = choice.threshold
                else:
                    refused[key] = choice
            return thresholds, None
        if overall.per_label:
            return along_hulls(search, overall), None
        shared = best_shared(search, overall)
        return meeting(search, dict.fromkeys(range(len(search.sources)), shared)), shared

    def _recorded(
        self,
        data: LabelData,
        sources: Sources,
        rule: ManyLabels,
        of_unserved: Sequence[Finding],
        borrows: bool,
        together: Found | None = None,
    ) -> ManyLabels:
        goal = self.goal
        names = data.names
        positives = sources.positives
        by_label, by_row = self._counts(data, sources, rule)
        total = by_label.map(np.sum)
        if by_row is None:
            value = over_labels(goal.measure, by_label, goal.zero_division)
            is_micro = goal.measure.average == "micro"
            parts, noun = (total, "average") if is_micro else (by_label, "label")
        else:
            weights = 1.0 if data.weights is None else data.weights
            value = mean_of(goal.measure(by_row, goal.zero_division), weights)
            parts, noun = by_row, "row"
        undefined = int(np.isnan(goal.measure(parts)).sum())
        fate = "left to the shared threshold"
        if goal.per_label or goal.per_row:
            fate = "tuned on the other labels' curve" if borrows else "switched off"
        findings = [
            *check_labels(names, by_label, platypuses(sources, by_label), goal),
            *about_labels(
                "no_positives", names, positives == 0, f"no positives to tune on, so {fate}."
            ),
            *of_unserved,
            *check_undefined_share(undefined, noun, goal),
            *check_prior(goal),
            *check_guarantee(goal, "label"),
        ]
        tuning = record(data, goal, total, float(value), undefined, findings, together=together)
        return replace(rule, tuning=tuning)

    def breakdown(self, data: LabelData, rule: ManyLabels, sampling: Sampling) -> Breakdown:
        names = data.names
        counts = self.outcomes(data, [(rule, ALL_ROWS)], sampling).by_label
        return Breakdown("label", names, rule._thresholds_in_order(names), counts)

    def flooding(self, data: LabelData, counts: Counts) -> dict[int, Flood]:
        return platypuses(data.sources(self.goal), counts)

    def _adapted(self, data: LabelData, rule: BaseRule) -> ManyLabels:
        if not isinstance(rule, Rule):
            return super()._adapted(data, rule)
        return replace(self._rule_from(data, rule.threshold), direction=rule.direction)

    def _rule_from(self, data: LabelData, given: Any) -> ManyLabels:
        """From one threshold, a sequence of them, or a mapping by label."""
        names = data.names
        if given is None:
            return super()._rule_from(data, given)
        if isinstance(given, Mapping):
            values = list(given.values())
            given = [values[index] for index in positions(names, list(given), "has no threshold")]
        shared = None if np.ndim(given) else checked_threshold(given)
        thresholds = given if shared is None else [shared] * len(names)
        rule = LabelRule(thresholds=tuple(map(checked_threshold, thresholds)), labels=names)
        return replace(rule, shared=shared, direction=self.goal.direction)

    def _counts(
        self, data: LabelData, sources: Sources, rule: ManyLabels
    ) -> tuple[Counts, Counts | None]:
        """A fitted rule's counts for each label, and for each row if the measure is by row."""
        if isinstance(data, MultilabelData):
            marks = _marks(data, rule)
            by_row = marks.by_row() if self.goal.measure.average == "samples" else None
            return marks.by_label(data.weights), by_row
        thresholds = rule._thresholds_for(data.names)
        if not self.goal.per_label:
            sources.prefetch(lambda key, tally: tally.holds(thresholds[key]))
        cells = [
            sources.counts_at(key, threshold).cells for key, threshold in enumerate(thresholds)
        ]
        return Counts(*np.array(cells).T), None

    def outcomes(
        self, data: LabelData, tried: Trials[ManyLabels], sampling: Sampling
    ) -> LabelOutcomes:
        outcomes = self._counted(data, tried, sampling)
        off = off_threshold(self.goal.direction)
        thresholds = np.array([rule._thresholds_in_order(data.names) for rule, _ in tried], float)
        # A least number of labels a row may force a flag all the same.
        is_off = (thresholds == off).all(axis=0) & (outcomes.by_label.flagged == 0)
        return replace(outcomes, is_off=is_off)

    def _counted(
        self, data: LabelData, tried: Trials[ManyLabels], sampling: Sampling
    ) -> LabelOutcomes:
        if isinstance(data, MultilabelData):
            marked = [(_marks(data.take(rows), rule), rows) for rule, rows in tried]
            return LabelOutcomes.from_marks(data, marked, sampling)
        parts = (
            data.counts_by_unit(
                rule._thresholds_for(data.names), rows, descending=rule.direction == "higher"
            )
            for rule, rows in tried
        )
        counts = reduce(Counts.plus, parts)
        no_rows = np.zeros((len(counts.tp), 0))
        return LabelOutcomes(counts, Counts(*np.zeros((4, 0))), no_rows, sampling)

    @property
    def may_switch_off(self) -> bool:
        return any(constraint.is_for_each_key for constraint in self.goal.constraints)

    def forecast(self, data: LabelData, tuned: Tuned[ManyLabels], sampling: Sampling) -> Forecast:
        if self.may_switch_off:
            return forecast_by_key(self, data, tuned.rule, sampling)
        return super().forecast(data, tuned, sampling)

    def assess(self, data: LabelData, rule: ManyLabels, sampling: Sampling) -> Assessment:
        assessment = super().assess(data, rule, sampling)
        if not isinstance(data, MultilabelData):
            return assessment
        at_k = measures_at_k(data, sampling, descending=rule.direction == "higher")
        return replace(assessment, of_scores=at_k)

    def drift_signals(self, data: LabelData) -> Signals:
        assert isinstance(data, MultilabelData)
        scores = data.scores
        hits = data.hits
        ranks = ranks_within(scores.values, hits)
        by_row = (
            np.bincount(scores.rows, weights, len(scores))
            for weights in (hits, ranks * hits, ranks)
        )
        return Signals(*(sums.astype(float) for sums in by_row))

    def mistakes(self, data: LabelData, rule: ManyLabels, labels: Sequence[str]) -> Indices:
        marks = _marks(data, rule)
        common = positions(data.names, labels, "is unknown")
        flagged, true = (
            rows.astype(np.intp) * len(labels) + common[columns]
            for rows, columns in (marks.flagged, marks.positives)
        )
        return np.asarray(np.setxor1d(flagged, true))


class LongTable(ByLabel):
    """The same rules, from a table with a line for each row and label."""

    subject = "a long table of labels"
    options = ByLabel.options | {"pos_label", "row_id", "label_name"}
    takes_lazy = True

    def read(self, inputs: Inputs) -> LabelData:
        known = inputs.needs.labels or ()
        if inputs.lazy_frame is None:
            return read_long(inputs.y_true, inputs.y_score, inputs.options, known)
        from cutline.data.lazy import read_lazy_labels

        return read_lazy_labels(
            inputs.y_true, inputs.y_score, inputs.lazy_frame, inputs.options, known
        )


def _marks(data: LabelData, rule: ManyLabels) -> Marks:
    assert isinstance(data, MultilabelData)
    return Marks.from_flags(data, rule._flags(data.scores))


def _calibrations(search: KeySearch) -> tuple[Calibration | None, ...]:
    curves = search.calibrations()
    return tuple(map(curves.get, range(len(search.sources))))
