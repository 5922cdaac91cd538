"""A cascade: a threshold on each stage's confidence, for the least cost or the most accuracy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import cycle
from typing import Any, ClassVar, Self

import numpy as np

from cutline.arrays import ALL_ROWS, Floats, Indices
from cutline.data.checked import Units, cluster_numbers
from cutline.data.folds import DEFAULT_FOLDS
from cutline.data.stages import StageData, Stages, read_stages
from cutline.errors import InputError, OneClassError
from cutline.families.base import Assessment, Family, Trials, Tuned, record
from cutline.families.findings import Ranking
from cutline.families.inputs import Inputs
from cutline.families.optimism import (
    fit_on_each,
    forecast_on_folds,
    gap_to_optimism,
    retuned_on_halves,
)
from cutline.families.support import COMMON_OPTIONS
from cutline.inference.by_unit import UnitOutcomes
from cutline.inference.estimate import Estimate, Sampling, effective_units
from cutline.inference.validation import Forecast
from cutline.measures import CATALOGUE, Counts, Goal, Measure, ZeroDivision
from cutline.measures.catalogue import ACCURACY_LOSS, STAGE_COST
from cutline.measures.counts import CascadeCounts
from cutline.measures.goal import Constraint
from cutline.measures.lookup import by_name
from cutline.messages import Message, Option, format_share, format_value, listed, quoted
from cutline.report.summary import Chart, Display, Grid, Mark, Scale
from cutline.rules import BaseRule, Finding
from cutline.rules.cascade import CascadeRule
from cutline.rules.reading import NEEDS_BY
from cutline.rules.sql import shortest
from cutline.search.cascade import CascadeSearch, row_counts, row_pvalue
from cutline.tally.sources import Rows

ACCURACY = CATALOGUE["accuracy"]
FEW_STAGES = 4
STAGE_TONES = "third", "fourth", "fifth", "sixth", "seventh", "other"
MEASURES = ACCURACY, ACCURACY_LOSS, STAGE_COST


def _require_of_stages(measure: Measure) -> None:
    if measure not in MEASURES:
        raise InputError(
            f"A cascade has no {measure.name}. Choose accuracy, accuracy_loss or cost."
        )


@dataclass(frozen=True)
class RowMeans(UnitOutcomes):
    """Each measure of a cascade is a mean over the rows. ``clusters`` has each row's."""

    clusters: Indices
    # What the rule fixes, whatever the rows.
    constants: tuple[Measure, ...] = ()

    @classmethod
    def of(cls, data: StageData, counts: Counts, rows: Indices, sampling: Sampling) -> Self:
        units = Units.of(data, sampling.generator("units"))
        pool, clusters = units.of_row[rows], cluster_numbers(data)[rows]
        pools = counts.map(lambda cell: np.bincount(pool, cell, units.count)[:, None])
        n_independent = len(np.unique(clusters))
        if data.weights is not None:
            sizes = np.bincount(clusters, data.weights[rows]).astype(float)
            n_independent = max(round(float(effective_units(sizes))), 1)
        return cls(counts, pool, pools, n_independent, sampling, clusters)

    def for_rule(self, data: StageData, rule: CascadeRule) -> Self:
        """One stage alone has its own price, and the last loses nothing against itself."""
        if rule._gates:
            return self
        is_constant = {
            STAGE_COST: not np.ptp(data.costs[:, rule._last]),
            ACCURACY_LOSS: rule._last == len(rule.stages) - 1,
        }
        return replace(self, constants=tuple(m for m, holds in is_constant.items() if holds))

    def plus(self, other: Self, times: float) -> Self:
        return replace(self, pools=self.pools.plus(other.pools.times(times)))

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        if measure in self.constants:
            return Estimate(*[self.value(measure, zero_division)] * 3)
        return super().estimate(measure, zero_division)

    def is_mean(self, measure: Measure) -> bool:
        _require_of_stages(measure)
        return True

    def _totals(self, measure: Measure, zero_division: ZeroDivision) -> tuple[Floats, Floats]:
        """Each row counts by its weight, which is the total of its counts."""
        pools = self.by_cluster
        return measure(pools, 0) * pools.total, pools.total

    def proves(self, constraint: Constraint, guarantee: float) -> bool:
        values = constraint.measure(self.units)
        return row_pvalue(constraint, values, self.units.total, self.clusters) <= 1 - guarantee


class Cascade(Family[StageData, CascadeRule]):
    subject = "a cascade"
    rule_types = (CascadeRule,)
    options = COMMON_OPTIONS | {"groups", "cv", "guarantee", "sample_weight", "frequency"}
    special_measures = frozenset({"stages"})
    reasons: ClassVar[Mapping[str, str]] = {
        "time": "drift is followed through labels and scores, and stages have neither",
        "ignore_labels": "stages have no labels",
    }
    tests_clusters = True
    # A stage whose confidence runs backwards would only be skipped.
    hides_reversal = True
    data_type = Stages
    default_measure = "cost"

    @classmethod
    def of(cls, goal: Goal, inputs: Inputs) -> Self:
        for measure in (goal.measure, *(constraint.measure for constraint in goal.constraints)):
            _require_of_stages(measure)
        return cls(replace(goal, unit="row"))

    def conflicts(self) -> Iterator[Message]:
        goal = self.goal
        if (
            all(limit.measure == STAGE_COST for limit in goal.constraints)
            and goal.measure == STAGE_COST
        ):
            yield Message(
                "The least cost is the cheapest stage's alone. Add ",
                Option("subject_to", "accuracy_loss<=0.01"),
                ", or tune for ",
                Option("measure", "accuracy"),
            )
        for constraint in goal.constraints:
            if not constraint.asks_for_better:
                yield Message(f"{constraint} asks for a worse cascade. Swap >= and <=.")

    def read(self, inputs: Inputs) -> StageData:
        return read_stages(inputs.y_true, inputs.options)

    def for_rows(self, data: StageData) -> Self:
        return self

    def rankings(self, data: StageData) -> Iterator[Ranking]:
        data = data.counted
        for stage, scale in enumerate(data.scales):
            is_right = data.correct[:, stage] >= 0.5
            tally = Rows(is_right, data.scores[:, stage], scale, data.weights).overview()
            subject = f"The confidence of {quoted(data.names[stage])}"
            remedy = "All stages' must run the same way, so negate it"
            yield Ranking([tally.facing(descending=self.goal.descending)], subject, remedy)

    def fit(self, data: StageData) -> Tuned[CascadeRule]:
        goal = self.goal
        if data.weights is not None and not data.weights.any():
            raise OneClassError(Option("sample_weight"), " is zero in all of these rows.")
        search = CascadeSearch(data.counted, goal)
        rule = search.exact() if goal.method == "exact" and not goal.guarantee else search.tested()
        findings = []
        if unused := [*rule.skipped, *rule.stages[rule._last + 1 :]]:
            message = f"It never asks {listed(unused)}, which would not be worth the cost."
            findings.append(Finding("stages_skipped", message))
        total = row_counts(data, rule).map(np.sum)
        return Tuned(
            rule._with_tuning(record(data, goal, total, float(goal.value(total)), 0, findings))
        )

    def exact_optimum(self, data: StageData) -> CascadeRule | None:
        """Its tables double with each stage, and would soon take longer than all the rest."""
        return super().exact_optimum(data) if len(data.names) <= FEW_STAGES else None

    def accept(self, data: StageData, given: Any) -> CascadeRule:
        """Also from thresholds by stage, or from the one threshold of two stages."""
        if isinstance(given, BaseRule) and self.is_by_group(given):
            raise InputError(NEEDS_BY)
        stages = tuple(map(str, data.names))
        if isinstance(given, int | float) and len(stages) == 2:
            given = {stages[0]: given}
        if isinstance(given, dict) and set(given) == set(stages[:-1]):
            thresholds = tuple(float(given[name]) for name in stages[:-1])
            given = CascadeRule(stages=stages, thresholds=thresholds, direction=self.goal.direction)
        if not isinstance(given, CascadeRule) or given.stages != stages:
            raise InputError(f"Give a rule for {listed(stages)}, or a dict of their thresholds.")
        return given

    def _alternative(self, data: StageData, rule: CascadeRule) -> None:
        """The `display` sets it beside each stage alone."""

    def outcomes(self, data: StageData, tried: Trials[CascadeRule], sampling: Sampling) -> RowMeans:
        parts = [row_counts(data.take(rows), rule) for rule, rows in tried]
        rows = np.concatenate([np.arange(data.origin.rows)[rows] for _, rows in tried])
        means = RowMeans.of(data, CascadeCounts.joined(parts, np.concatenate), rows, sampling)
        return means.for_rule(data, tried[0][0]) if len(tried) == 1 else means

    def assess(self, data: StageData, rule: CascadeRule, sampling: Sampling) -> Assessment:
        outcomes = self.outcomes(data, [(rule, ALL_ROWS)], sampling)
        measures = tuple(by_name(self.goal.measure, *MEASURES).values())
        return Assessment(rule, self.goal, data.origin, outcomes, measures)

    def group_measures(self, data: StageData) -> Sequence[Measure]:
        return [self.goal.measure, *MEASURES]

    def forecast(self, data: StageData, tuned: Tuned[CascadeRule], sampling: Sampling) -> Forecast:
        """Rules from fewer rows are more cautious, so folds give only the optimism."""
        tried = fit_on_each(self, data, data.folds(sampling.generator("folds")))
        if len(tried) < DEFAULT_FOLDS:
            return forecast_on_folds(self, data, tuned.rule, sampling)
        seen = reduce(CascadeCounts.plus, (row_counts(data, rule) for rule, _ in tried))
        order = np.argsort(np.concatenate([rows for _, rows in tried]))
        unseen = self.outcomes(data, tried, sampling).units.at(order)
        # Row by row, so that the interval has the correction's noise too. One stage alone has no
        # threshold to fit the rows by.
        factor = gap_to_optimism(len(tried)) * bool(tuned.rule._gates)
        optimism = seen.times(1 / len(tried)).minus(unseen).times(factor)
        counts = row_counts(data, tuned.rule).minus(optimism)
        returned = RowMeans.of(data, counts, np.arange(data.origin.rows), sampling)
        returned = returned.for_rule(data, tuned.rule)
        retuned = retuned_on_halves(self, data, tuned.rule, sampling)
        return Forecast(returned, retuned, "splits", len(tried))

    def mistakes(self, data: StageData, rule: CascadeRule, labels: Sequence[str]) -> Indices:
        return np.flatnonzero(ACCURACY(row_counts(data, rule)) < 0.5)

    def display(self, data: StageData, rule: CascadeRule, sampling: Sampling) -> Display:
        def mean(shares: Floats) -> Estimate:
            counts = data.weighed(CascadeCounts.of(shares, 0 * shares, 0))
            return RowMeans.of(data, counts, np.arange(len(shares)), sampling).estimate(ACCURACY, 0)

        outcomes = self.outcomes(data, [(rule, ALL_ROWS)], sampling)
        accuracy, cost = (outcomes.estimate(measure, 0) for measure in (ACCURACY, STAGE_COST))
        costs, chosen = data.mean(data.costs), rule._answering(data.scores)
        gates = {place: shortest(rule.thresholds[place]) for place in rule._gates}
        answering = [[rule.stages[place], "skipped", ""] for place in range(len(rule.stages))]
        for place in (*gates, rule._last):
            share = str(mean(1.0 * (chosen == place))) if gates else format_value(1)
            answering[place][1:] = gates.get(place, ""), share
        alone = [
            [f"{name} alone", str(mean(data.correct[:, place])), format_value(costs[place])]
            for place, name in enumerate(rule.stages)
        ]
        # Two tables, since one is too wide for a phone.
        grids = [
            Grid("Who answers", ["", "threshold", "share of rows"], answering),
            Grid(
                f"Each stage alone, and the cascade, with {sampling.interval_name}s",
                ["", "accuracy", "cost a row"],
                [*alone, ["the cascade", str(accuracy), str(cost)]],
            ),
        ]
        sentence = (
            f"Against asking {quoted(rule.stages[-1])} alone, it {_saving(cost, costs[-1])}, at an "
            f"accuracy of {format_value(accuracy.value)} against "
            f"{format_value(data.mean(data.correct)[-1])}."
        )
        counted = data.counted
        path = CascadeSearch(counted, self.goal).path(counted.correct)
        totals = [row_counts(data, point).map(np.sum) for point in path]
        points = CascadeCounts.joined(totals, np.array)
        chart = _chart(data, (STAGE_COST(points), ACCURACY(points)), (cost.value, accuracy.value))
        return Display([sentence], grids, [chart])


def _saving(cost: Estimate, of_last: float) -> str:
    if not of_last:
        return f"costs {cost} a row where that is free"
    if np.isclose(cost.value, of_last):
        return "costs the same"
    sign = 1 if cost.value < of_last else -1
    share, *ends = (sign * (1 - paid / of_last) for paid in (cost.value, cost.low, cost.high))
    words = (
        f"saves {format_share(share)} of the cost"
        if sign > 0
        else f"costs {format_share(share)} more"
    )
    if not cost._has_width:
        return words
    span = (
        "which is within noise" if min(ends) < 0 else " to ".join(map(format_share, sorted(ends)))
    )
    return f"{words} on these rows ({span})"


def _chart(data: StageData, path: tuple[Floats, Floats], rule_point: tuple[float, float]) -> Chart:
    costs, accuracies = data.mean(data.costs), data.mean(data.correct)
    # Sending each row to one of two models at random reaches the line between them.
    across = np.unique(costs)
    order = np.argsort(costs)
    pairs = (order[[first, second]] for second in range(len(order)) for first in range(second))
    lines = [np.interp(across, costs[pair], accuracies[pair], left=0) for pair in pairs]
    marks = [
        Mark("dashes", across, np.max(lines, axis=0), "other", "routing at random"),
        Mark("line", *path, "main", "cascades"),
        *(
            Mark("dots", [cost], [accuracy], f"{tone} large", f"{name} alone")
            for name, cost, accuracy, tone in zip(data.names, costs, accuracies, cycle(STAGE_TONES))
        ),
        Mark("dots", [rule_point[0]], [rule_point[1]], "second large", "this rule"),
    ]
    axes = (
        Scale.holding("cost a row", 0, costs, path[0]),
        Scale.holding("accuracy", accuracies, path[1], is_share=True),
    )
    return Chart(
        "Accuracy against cost", "The nearer the top left corner, the better.", *axes, marks
    )
