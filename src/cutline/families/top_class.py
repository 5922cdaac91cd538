"""A class, or a way out: thresholds on the score of each row's top class."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np

from cutline.arrays import ALL_ROWS, Array
from cutline.data.checked import cluster_numbers
from cutline.data.classes import MulticlassData, TopClassData, read_top_class
from cutline.data.labels import positions
from cutline.data.multilabel import Marks
from cutline.data.names import match_names
from cutline.errors import InputError, OneClassError
from cutline.families.base import COUNTING, Assessment, Trials, Tuned, record
from cutline.families.classes import ClassFamily, ClassOffsets
from cutline.families.columns import about_labels
from cutline.families.findings import check_guarantee
from cutline.families.inputs import Inputs
from cutline.families.keys import switch_off
from cutline.families.support import ROW_OPTIONS
from cutline.families.threshold import Threshold
from cutline.inference.baseline import Breakdown
from cutline.inference.by_label import AnswerOutcomes
from cutline.inference.differences import is_clear_gain
from cutline.inference.estimate import Sampling
from cutline.inference.findings import check_undefined_share
from cutline.inference.ranking import score_measures
from cutline.measures import CATALOGUE, Measure, find_measure
from cutline.measures.catalogue import COVERAGE, DEFAULT_MEASURE, RISK
from cutline.measures.costs import ABSTAIN, CostMatrix
from cutline.measures.lookup import by_name
from cutline.messages import Message, Option, listed, quoted
from cutline.report.answers import about_answers
from cutline.report.summary import Display
from cutline.rules import BaseRule, Rule
from cutline.rules.classes import ClassRule
from cutline.rules.expression import off_threshold
from cutline.rules.in_numpy import or_otherwise, top_class
from cutline.rules.top_class import TopClassRule, summary_of_margins
from cutline.search.way_out import WayOutSearch

# Offsets that were fitted on one half must gain on the other by so many standard errors.
OFFSET_GAIN = 1.5
# Beyond so many scores, offsets would take many times as long as all the rest.
MAX_CELLS_FOR_OFFSETS = 5_000_000


class TopClass(ClassFamily[TopClassRule]):
    subject = "classes with a way out"
    rule_types = (TopClassRule,)
    options = ROW_OPTIONS | {"ignore_labels", "background", "otherwise", "per_label", "guarantee"}
    judging_options = frozenset({"joint"})
    reasons: ClassVar[Mapping[str, str]] = {}
    special_measures = frozenset({"cost matrix"})
    default_measure = "f1_macro"
    usual_measures = ("accuracy", "f1_macro", "precision_macro", "balanced_accuracy")
    tests_clusters = True

    def conflicts(self) -> Iterator[Message]:
        goal = self.goal
        floors = [c for c in goal.constraints if not c.measure.is_about_answers]
        for constraint in floors:
            if constraint.measure.proportion != CATALOGUE["precision"].proportion or (
                constraint.measure.average or not constraint.is_floor
            ):
                yield Message(
                    f"Classes cannot be held to {constraint}: a way out only takes rows from them. "
                    "Require each one's precision, or risk or coverage. Or to tune them as tags, "
                    "give a 0/1 column of truth for each, and ",
                    Option("per_label", True),
                )
        if goal.measure.is_about_answers and not goal.constraints:
            yield Message(
                f"Alone, {goal.measure.name} is best where every row is answered, or next to none. "
                "Add ",
                Option("subject_to", "risk<=5%" if goal.measure.sign > 0 else "coverage>=80%"),
            )
        if goal.guarantee is not None and 0 < len(floors) < len(goal.constraints):
            yield Message(
                "Each class's test picks the rows that a test of all would see, so a ",
                Option("guarantee"),
                " is for one kind. A floor on each class's precision bounds the risk too.",
            )

    def read(self, inputs: Inputs) -> TopClassData:
        measure, options = self.goal.measure, inputs.options
        priced = measure.way_out if isinstance(measure, CostMatrix) else None
        if options.otherwise is None:
            options = replace(options, otherwise=ABSTAIN if priced is None else priced)
        data = read_top_class(inputs.y_true, inputs.scores, options)
        if priced is not None and (data.truth == data.way_out).any():
            raise InputError(
                f"Some rows truly are {quoted(data.names[data.way_out])}. Give the cost matrix a "
                "line for that class too."
            )
        return data

    def fit(self, data: MulticlassData) -> Tuned[TopClassRule]:
        rows = cast(TopClassData, data).counted
        if len(np.unique(rows.truth)) < 2:
            raise OneClassError("There is only one class. Add rows of the others.")
        self._require_some_gain(rows)
        rule = self._with_offsets(rows)
        search = self._search(self._as_chosen(rows, rule))
        rule = replace(rule, thresholds=tuple(search.thresholds().tolist()))
        refused = {rows.names[key]: error for key, error in search.refused.items()}
        outcomes = self.outcomes(rows.as_independent(), [(rule, ALL_ROWS)], COUNTING)
        measure = self.goal.measure
        undefined = outcomes.undefined(measure)
        findings = [
            *switch_off(refused, len(rule.threshold) - len(refused), "class", self.goal),
            *check_undefined_share(undefined * (measure.average == "macro"), "label", self.goal),
        ]
        if any(not constraint.measure.is_about_answers for constraint in self.goal.constraints):
            findings += check_guarantee(self.goal, "class")
        value = outcomes.value(measure, self.goal.zero_division)
        tuning = record(data, self.goal, outcomes.total, value, undefined, findings)
        margins = rule._margins(search.data.top, search.data.top_score)
        n_fitted = int(np.isfinite(np.unique(rule.thresholds)).sum())
        summary = summary_of_margins(margins, search.rows.truth, rows.weights, n_fitted)
        return Tuned(rule._with_tuning(replace(tuning, summary=summary)))

    def _search(self, data: TopClassData) -> WayOutSearch:
        two_classes = Threshold(replace(self.goal, direction="higher"))
        return WayOutSearch(data, self.goal, two_classes.cuts)

    def _require_some_gain(self, data: TopClassData) -> None:
        measure = self.goal.measure
        if not (measure.is_about_answers or measure.suits_classes):
            raise InputError(
                f"{measure.name} has no meaning among several classes. Choose accuracy, f1_macro, "
                "a cost matrix, or coverage under a limit on risk."
            )
        counts_hits_alone = not (measure.average or measure.is_money or measure.is_about_answers)
        if counts_hits_alone and not (data.is_a_class or self.goal.constraints):
            raise InputError(
                f"No row truly is {quoted(data.names[data.way_out])}, so giving it never raises "
                f"{measure.words}. Check its spelling, or to abstain, tune ",
                Option("measure", "coverage"),
                " with ",
                Option("subject_to", "risk<=5%"),
            )

    def _with_offsets(self, data: TopClassData) -> TopClassRule:
        """A rule that always answers, with offsets if rows that they have not seen gain by them."""
        goal, plain = self.goal, self._rule_from(data, None)
        # Offsets would flatter the labels that test a requirement. Coverage is tested by none.
        tests_labels = any(constraint.measure != COVERAGE for constraint in goal.constraints)
        if goal.measure.is_about_answers or goal.guarantee or tests_labels:
            return plain
        if goal.method != "smooth" or data.scores.size > MAX_CELLS_FOR_OFFSETS:
            return plain
        data = data.in_order_of_content()
        half = cluster_numbers(data) % 2 == 0
        try:
            tried = [(self._offsets(data.take(rows), plain), ~rows) for rows in (half, ~half)]
        except InputError:
            return plain
        if not any(any(rule.offsets) for rule, _ in tried):
            return plain
        both = [self.outcomes(data, t, COUNTING) for t in (tried, [(plain, ALL_ROWS)])]
        if not is_clear_gain(both[0], both[1], goal, OFFSET_GAIN):
            return plain
        return self._offsets(data, plain)

    def _offsets(self, data: TopClassData, plain: TopClassRule) -> TopClassRule:
        """Fitted to the rows of the classes that have scores."""
        scored = data.take(data.truth < len(data.classes))
        measure = self.goal.measure
        if isinstance(measure, CostMatrix):
            amounts = measure.class_costs(data.names)[: len(data.classes), : len(data.classes)]
            measure = replace(measure, amounts=amounts, classes=None, way_out=None)
        family = ClassOffsets(replace(self.goal, measure=measure, constraints=()))
        found = family.fit(scored.without_way_out()).rule
        return replace(plain, offsets=found.offsets, log_scale=found.log_scale)

    def _as_chosen(self, data: TopClassData, rule: TopClassRule) -> TopClassData:
        """With the top classes that a rule's offsets, and its order of the classes, give."""
        in_data = positions(rule.classes, data.classes, "has no score column")
        if not any(rule.offsets) and (in_data == np.arange(len(in_data))).all():
            return data
        top, top_score = top_class(rule._express(), data.scores[:, in_data])
        return replace(data, top=in_data[top], top_score=top_score.astype(np.float64))

    def _rule_from(self, data: MulticlassData, given: Any) -> TopClassRule:
        """From one threshold, or one for each class. With none, every row is answered."""
        assert isinstance(data, TopClassData)
        classes, direction = data.classes, self.goal.direction
        always = -off_threshold(direction)
        if isinstance(given, Mapping):
            places = match_names(classes, given)
            pairs = zip(classes, places, strict=True)
            lacking = [n for n, place in pairs if place is None and n != data.names[data.way_out]]
            if lacking:
                raise InputError(f"There is no threshold for {listed(lacking)}. Give each class's.")
            given = [always if place is None else list(given.values())[place] for place in places]
        elif not np.ndim(given):
            given = [always if given is None else given] * len(classes)
        way_out = data.names[data.way_out]
        return TopClassRule(
            classes=classes, thresholds=tuple(given), otherwise=way_out, direction=direction
        )

    def accept(self, data: MulticlassData, given: Any) -> TopClassRule:
        rule = super().accept(data, given)
        if match_names([rule.otherwise], data.names) != [cast(TopClassData, data).way_out]:
            fault = f"The rule's way out is {quoted(rule.otherwise)}, so leave out "
            raise InputError(fault, Option("otherwise"))
        return rule

    def _adapted(self, data: MulticlassData, rule: BaseRule) -> TopClassRule:
        if isinstance(rule, Rule):
            return self._rule_from(data, rule.threshold)
        if not isinstance(rule, ClassRule):
            return super()._adapted(data, rule)
        always = self._rule_from(data, None)
        return replace(always, classes=rule.classes, offsets=rule.offsets, log_scale=rule.log_scale)

    def _alternative(self, data: MulticlassData, rule: TopClassRule) -> tuple[str, Any]:
        return "always taking the best score", None

    def _marks(self, data: MulticlassData, rule: TopClassRule) -> Marks:
        assert isinstance(data, TopClassData)
        chosen = self._as_chosen(data, rule)
        in_rule = positions(data.classes, rule.classes, "is no class of the rule")
        decision = rule._express()
        outcome = or_otherwise(decision, in_rule[chosen.top], chosen.top_score)
        is_withheld = outcome == decision.all_outcomes.index(rule.otherwise)
        given = np.where(is_withheld, data.way_out, chosen.top)
        return Marks.from_classes(data.truth, given, len(data.names))

    def _score_of_truth(self, data: MulticlassData) -> Array:
        return cast(TopClassData, data).top_score

    def outcomes(
        self, data: MulticlassData, tried: Trials[TopClassRule], sampling: Sampling
    ) -> AnswerOutcomes:
        assert isinstance(data, TopClassData)
        marked = [(self._marks(data.take(rows), rule), rows) for rule, rows in tried]
        outcomes = AnswerOutcomes.from_marks(data, marked, sampling)
        return replace(outcomes, way_out=data.way_out, is_a_class=data.is_a_class)

    def _measures(self, data: MulticlassData) -> tuple[Measure, ...]:
        asked = [] if self.goal.measure is DEFAULT_MEASURE else [self.goal.measure]
        usual = list(map(find_measure, self.usual_measures))
        first = usual[:1] if cast(TopClassData, data).is_a_class else []
        return tuple(by_name(*asked, *first, COVERAGE, RISK, *usual).values())

    def assess_together(
        self, data: MulticlassData, tried: Trials[TopClassRule], sampling: Sampling
    ) -> Assessment:
        assert isinstance(data, TopClassData)
        found = super().assess_together(data, tried, sampling)
        way_out = data.names[data.way_out]
        rows = self._search(self._as_chosen(data, tried[0][0])).rows
        by_cluster = rows.sums_by_unit if data.origin.clustered else None
        tally = rows.source.finest().facing(descending=True)
        areas = score_measures(tally, rows.scale, None, sampling, by_cluster)
        is_absent = np.bincount(data.truth, minlength=len(data.names)) == 0
        is_absent[data.way_out] = False
        return replace(
            found,
            of_scores={"aurc": areas["aurc"]},
            labels=tuple(r for r in found.labels if data.is_a_class or r["label"] != way_out),
            findings=tuple(about_labels("no_positives", data.names, is_absent, "never true here.")),
        )

    def breakdown(self, data: MulticlassData, rule: TopClassRule, sampling: Sampling) -> Breakdown:
        assert isinstance(data, TopClassData)
        marks, n_names = self._marks(data, rule), len(data.names)
        cells = marks.positives[1] * n_names + marks.flagged[1]
        matrix = np.bincount(cells, data.weights, n_names**2).reshape(n_names, -1)
        places = match_names(data.names, rule.threshold)
        values = list(rule.threshold.values())
        thresholds = tuple(None if place is None else values[place] for place in places)
        counts = marks.by_label(data.weights)
        as_top = np.bincount(self._as_chosen(data, rule).top, data.weights, n_names)
        answered = counts.flagged / np.where(as_top > 0, as_top, np.nan)
        answered[data.way_out] = np.nan
        parts = Breakdown("class", data.names, thresholds, counts, matrix.astype(float))
        return replace(parts, answered=tuple(answered.tolist()))

    def display(self, data: MulticlassData, rule: TopClassRule, sampling: Sampling) -> Display:
        assert isinstance(data, TopClassData)
        rows = self._search(self._as_chosen(data, rule)).rows
        outcomes = self.outcomes(data, [(rule, ALL_ROWS)], sampling)
        return about_answers(outcomes, rows.source.finest().facing(descending=True))
