"""Two classes, where a rule is more than a cut of one score: it reads several, or costs too."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

import numpy as np

from cutline.arrays import ALL_ROWS, Bools, Floats, Indices
from cutline.data.binary import (
    BinaryData,
    CombinedData,
    PricedData,
    read_binary,
    read_combined,
    read_priced,
)
from cutline.data.labels import positions
from cutline.errors import InfeasibleError, InputError, OneClassError
from cutline.families.base import Assessment, RuleT, Trials, Tuned, record
from cutline.families.findings import (
    Ranking,
    check_flags,
    check_sample_size,
    check_undefined,
    weak_scores,
)
from cutline.families.inputs import Inputs
from cutline.families.optimism import forecast_by_folds
from cutline.families.threshold import (
    TWO_CLASS_OPTIONS,
    Threshold,
    TwoClassFamily,
    signals_of_score,
)
from cutline.inference.baseline import Breakdown, stacked
from cutline.inference.drift import Signals
from cutline.inference.estimate import Sampling
from cutline.inference.outcomes import BinaryOutcomes
from cutline.inference.validation import Forecast
from cutline.messages import Option, quoted
from cutline.probability.calibration import plain_curve
from cutline.rules import BaseRule, Finding, Rule
from cutline.rules.by_cost import CostRule
from cutline.rules.combined import CombinedRule, Contribution
from cutline.rules.expressed import ExpressedRule
from cutline.rules.in_numpy import reaches
from cutline.search.curves import fit_calibration
from cutline.search.evidence import CountEvidence
from cutline.search.exact import merits, preferred, tied_best
from cutline.search.joint import SeveralScores
from cutline.search.levels import LevelCut, RowSplit, cut_levels, explaining_the_split, least_saving
from cutline.search.pvalues import ClusteredCounts
from cutline.search.refusal import undefined_everywhere, unmet, unproven
from cutline.search.requirements import admit
from cutline.search.together import Found
from cutline.tally.auc import roc_auc
from cutline.tally.sources import Rows
from cutline.tally.tally import Tally, cut_counts

BinaryT = TypeVar("BinaryT", bound=BinaryData)

# The share of the rows by which the top of a score is judged.
TOP_SHARE = 0.02


class CompoundFamily(TwoClassFamily[BinaryT, RuleT]):
    """Its rows are in memory."""

    def rankings(self, data: BinaryT) -> list[Ranking]:
        return [Ranking([self.overview(data.plain)])]

    def accept(self, data: BinaryT, given: Any) -> RuleT:
        self.require_reweighable(data.plain)
        return super().accept(data, given)

    def _alternative(self, data: BinaryT, rule: RuleT) -> tuple[str, Any] | None:
        """None by default, since a plain threshold is no rule of these families."""
        return None

    def drift_signals(self, data: BinaryT) -> Signals:
        return signals_of_score(data.plain)


class FlagSearchFamily(CompoundFamily[BinaryT, RuleT]):
    """Its rules give one flag a row, and it has a search of its own, in `fit`.

    That search must learn from, and test on, the rows that `split` gives it.
    """

    @abstractmethod
    def flags(self, data: BinaryT, rule: RuleT) -> Bools:
        """The rule's decision on each row."""

    def split(self, data: BinaryT) -> RowSplit:
        """Of the rows that have weight: which to learn from, and which to test on."""
        return RowSplit.of(data.source.truth, self.plain_goal, lambda: data.shuffle)

    def recorded(
        self,
        data: BinaryT,
        rule: RuleT,
        findings: Iterable[Finding] = (),
        together: Found | None = None,
    ) -> RuleT:
        """The fitted rule with its record of tuning, and with the usual findings besides these."""
        goal = self.plain_goal
        counts = data.rows.counts_of(self.flags(data, rule))
        if goal.guarantee is None and not goal.feasible(counts):
            raise unmet(goal, "rule", is_certain=False)
        undefined = math.isnan(goal.measure(counts))
        findings = [
            *findings,
            *check_flags(counts, goal),
            *check_sample_size(self.overview(data.plain)),
            *check_undefined(goal, undefined),
        ]
        value = float(goal.value(counts))
        tuning = record(data, self.goal, counts, value, undefined, findings, together=together)
        return rule._with_tuning(tuning)

    def outcomes(self, data: BinaryT, tried: Trials[RuleT], sampling: Sampling) -> BinaryOutcomes:
        decided = [(self.flags(data.take(rows), rule), rows) for rule, rows in tried]
        # As scores, the flags show what the pseudo-counts should weigh on either side.
        flags = self.flags(data, tried[0][0]) == self.goal.descending
        return self.outcomes_of(data.with_scores(flags.astype(float)), decided, 0.5, sampling)

    def assess(self, data: BinaryT, rule: RuleT, sampling: Sampling) -> Assessment:
        outcomes = self.outcomes(data, [(rule, ALL_ROWS)], sampling)
        findings = (
            *check_flags(outcomes.total, None),
            *check_sample_size(self.overview(data.plain)),
        )
        return Assessment(rule, self.goal, data.origin, outcomes, self.usual_measures(), findings)

    def forecast(self, data: BinaryT, tuned: Tuned[RuleT], sampling: Sampling) -> Forecast:
        return forecast_by_folds(self, data, tuned.rule, sampling)

    def mistakes(self, data: BinaryT, rule: RuleT, labels: Sequence[str]) -> Indices:
        return np.flatnonzero(self.flags(data, rule) != data.truth)


@dataclass(frozen=True)
class Levels(Generic[BinaryT, RuleT]):
    """Rules that each flag the rows whose level reaches some cut."""

    of_rows: Callable[[BinaryT], Floats]
    rule_at: Callable[[LevelCut], RuleT]


class FlagFamily(FlagSearchFamily[BinaryT, RuleT]):
    """Its rules give one flag a row. For one score a row, a subclass writes only `candidates`.

    It then has constraints, margins and guarantees, with ``groups`` too.
    """

    def read(self, inputs: Inputs) -> BinaryT:
        data = read_binary(inputs.y_true, inputs.scores, inputs.options, self.goal.measure)
        return cast(BinaryT, data)

    def flags(self, data: BinaryT, rule: RuleT) -> Bools:
        return cast(ExpressedRule, rule)._on_checked(data.scores)

    def rankings(self, data: BinaryT) -> list[Ranking]:
        """None, since its flags need not rise with the score."""
        return []

    def _adapted(self, data: BinaryT, rule: BaseRule) -> RuleT:
        """A plain threshold may be today's rule."""
        return cast(RuleT, rule) if isinstance(rule, Rule) else super()._adapted(data, rule)

    @abstractmethod
    def candidates(self, data: BinaryT) -> Levels[BinaryT, RuleT] | Sequence[RuleT]:
        """The rules to choose from. It may learn from these rows, and from no others.

        Under a guarantee, listed rules share its risk, so `Levels` prove more where they apply.
        """

    def fit(self, data: BinaryT) -> Tuned[RuleT]:
        data.plain.require_both_classes()
        counted, split = data.counted, self.split(data)
        candidates = self.candidates(counted.take(split.learning))
        if isinstance(candidates, Levels):
            levels = candidates.of_rows(counted)
            rule = candidates.rule_at(cut_levels(data.source, levels, split, self.plain_goal))
        else:
            with explaining_the_split(self.goal):
                rule = self._best_of(candidates, counted.take(split.testing), split.pools)
        return Tuned(self.recorded(data, rule))

    def _best_of(self, rules: Sequence[RuleT], data: BinaryT, pools: Indices | None) -> RuleT:
        goal = self.plain_goal
        if not rules:
            raise unmet(goal, "rule", is_certain=False)
        units = np.zeros(data.origin.rows, np.intp) if pools is None else pools
        n_units = int(units.max()) + 1
        # Each rule has a bin for the rows that it flags, and one for the rest.
        sums = [
            data.rows.sums_in(2 * units + ~self.flags(data, rule), 2 * n_units) for rule in rules
        ]
        by_unit = cut_counts(np.stack(sums, axis=2).reshape(-1, 2, len(rules), n_units, 2)).at(1)
        counts = by_unit.map(lambda cell: cell.sum(axis=1))
        if pools is not None:
            counts = ClusteredCounts(**vars(counts), by_cluster=by_unit.map(np.transpose))
        if not goal.feasible(counts).any():
            raise unmet(goal, "rule")
        if not (allowed := admit(CountEvidence(counts), goal)).any():
            raise unproven(goal, "These rows" if pools is None else "These groups")
        if not (tied := tied_best(merits(counts, goal, allowed), goal)).any():
            raise undefined_everywhere(goal)
        return rules[int(preferred(tied, counts))]


class AnyOrAll(FlagSearchFamily[CombinedData, CombinedRule]):
    subject = "several scores with one decision"
    rule_types = (CombinedRule,)
    options = TWO_CLASS_OPTIONS | {"combine"}

    def read(self, inputs: Inputs) -> CombinedData:
        arguments = inputs.y_true, inputs.y_score, inputs.options
        return read_combined(*arguments, self.goal.measure, inputs.needs.columns)

    def fit(self, data: CombinedData) -> Tuned[CombinedRule]:
        data.plain.require_both_classes()
        found = SeveralScores(data.sources, self.plain_goal, self.split(data)).best()
        rule = self._rule_from(data, found.thresholds)
        rule = replace(rule, added=self._added(data, rule))
        return Tuned(self.recorded(data, rule, self._reversed(data), found))

    def rankings(self, data: CombinedData) -> list[Ranking]:
        names = data.columns or range(len(data.sources))
        tallies = [rows.overview().facing(descending=self.goal.descending) for rows in data.sources]
        if all(roc_auc(tally) < 0.5 for tally in tallies):
            return [Ranking(tallies)]
        remedy = "All scores must run the same way, so negate it, or leave it out"
        # A weak score among several does no harm, since it just plays no part.
        return [
            Ranking([tally], f"Column {quoted(name)}", remedy, clear_auc=0.3)
            for name, tally in zip(names, tallies, strict=True)
            if not (self.goal.combine == "any" and _is_right_at_the_top(tally))
        ]

    def _reversed(self, data: CombinedData) -> Iterator[Finding]:
        for ranking in self.rankings(data):
            tally = ranking.tallies[0]
            finding = weak_scores(tally, tally.counts.at(0), ranking.subject, ranking.remedy)
            if finding and finding.code == "reversed_scores":
                yield finding

    def _rule_from(self, data: CombinedData, given: Any) -> CombinedRule:
        """From one threshold for all scores, a sequence of them, or a mapping by name."""
        assert self.goal.combine is not None
        names = data.columns or range(len(data.scales))
        if given is None:
            given = super()._rule_from(data, given).threshold
        elif isinstance(given, Mapping):
            values = list(given.values())
            given = [values[index] for index in positions(names, list(given), "has no threshold")]
        return CombinedRule(
            combine=self.goal.combine,
            columns=data.columns,
            thresholds=tuple(given) if np.ndim(given) else (given,) * len(names),
            direction=self.goal.direction,
        )

    def _adapted(self, data: CombinedData, rule: BaseRule) -> CombinedRule:
        if not isinstance(rule, Rule):
            return super()._adapted(data, rule)
        return replace(self._rule_from(data, rule.threshold), direction=rule.direction)

    def _votes(self, data: CombinedData, rule: CombinedRule) -> Bools:
        scores = list(data.scores.T)
        if rule.columns and data.columns:
            scores = [scores[key] for key in positions(rule.columns, data.columns, "is no score")]
        return rule._votes(scores)

    def flags(self, data: CombinedData, rule: CombinedRule) -> Bools:
        return rule._joined(self._votes(data, rule))

    def _alternative(self, data: CombinedData, rule: CombinedRule) -> tuple[str, Any] | None:
        are_probabilities = all(scale.is_probability for scale in data.scales)
        return ("a threshold of 0.5 on each score", 0.5) if are_probabilities else None

    def breakdown(self, data: CombinedData, rule: CombinedRule, sampling: Sampling) -> Breakdown:
        counts = stacked([data.rows.counts_of(votes) for votes in self._votes(data, rule)])
        return Breakdown("score", tuple(rule.threshold), rule.thresholds, counts)

    def _added(self, data: CombinedData, rule: CombinedRule) -> tuple[Contribution, ...]:
        votes = self._votes(data, rule)
        flags = rule._joined(votes)
        sign = 1 if rule.combine == "any" else -1
        added = []
        for key, name in enumerate(rule.threshold):
            marginal = data.rows.counts_of(flags != rule._joined(np.delete(votes, key, axis=0)))
            marginal = marginal.times(sign).plain()
            added.append(Contribution(name, marginal.tp, marginal.fp))
        return tuple(added)

    def assess(self, data: CombinedData, rule: CombinedRule, sampling: Sampling) -> Assessment:
        if rule.combine != self.goal.combine:
            fault = f"The rule takes {rule.combine} of its scores, so leave out "
            raise InputError(fault, Option("combine"))
        return replace(super().assess(data, rule, sampling), added=self._added(data, rule))


class ByCost(FlagSearchFamily[PricedData, CostRule | Rule]):
    """It fits a `CostRule`. A system that is compared may bring a plain `Rule`."""

    subject = "a rule that reads each row's costs"
    rule_types = (CostRule, Rule)
    options = TWO_CLASS_OPTIONS | {"per_row"}

    def read(self, inputs: Inputs) -> PricedData:
        measure = self.goal.measure
        prices = inputs.needs.prices
        # A rule that was tuned on arrays of costs finds them where the measure does.
        if prices is None or (inputs.options.data is None and measure.costs_by_row):
            prices = {side: getattr(measure, side) for side in ("fp", "fn")}
        return read_priced(inputs.y_true, inputs.scores, inputs.options, measure, prices)

    def fit(self, data: PricedData) -> Tuned[CostRule | Rule]:
        data.plain.require_both_classes()
        counted, rows, split = data.counted, data.source, self.split(data)
        typical = rows if self.goal.guarantee is None else rows.take(~split.testing)
        rule = self._calibrated(rows.take(split.learning), typical)
        savings = rule._savings(counted.scores, counted.fp, counted.fn)
        rule = replace(rule, threshold=least_saving(rows, savings, split, self.plain_goal))
        tally = self.overview(data.plain)
        weak = weak_scores(tally, data.rows.counts_of(self.flags(data, rule)), "The data")
        return Tuned(self.recorded(data, rule, filter(None, [weak])))

    def _calibrated(self, rows: Rows, typical: Rows) -> CostRule:
        """The rule that flags wherever that is expected to pay."""
        tally = replace(rows, amounts=None).by_score().facing(descending=self.goal.descending)
        curve = fit_calibration(tally, rows.scale)
        # The rows learnt from may have another share of positives than those to come.
        wanted = typical.counts_of(typical.truth).at_prevalence(self.goal.prevalence)
        seen = tally.counts.at(0)
        if wanted.positives > 0 and wanted.negatives > 0:
            shift = math.log(wanted.positives / wanted.negatives * seen.negatives / seen.positives)
            curve = replace(curve, log_odds=tuple(odds + shift for odds in curve.log_odds))
        knots, probabilities = plain_curve(curve)
        fp, fn = (self._price(side) for side in ("fp", "fn"))
        return CostRule(knots=knots, probabilities=probabilities, fp=fp, fn=fn)

    def _price(self, side: str) -> float | str:
        given = getattr(self.goal.measure, side)
        return given if isinstance(given, float | str) else side

    def _alternative(self, data: PricedData, rule: CostRule | Rule) -> tuple[str, Any] | None:
        goal = replace(self.goal, per_row=False, method="exact", guarantee=None)
        with suppress(InfeasibleError, OneClassError):
            return "the best threshold on the score alone", Threshold(goal).fit(data).rule
        return None

    def flags(self, data: PricedData, rule: CostRule | Rule) -> Bools:
        if rule._needs.prices is None:
            return reaches(data.scores, rule.threshold, rule.direction)
        return cast(CostRule, rule)._savings(data.scores, data.fp, data.fn) >= rule.threshold


def _is_right_at_the_top(tally: Tally) -> bool:
    """The score for one category may rank the others' positives last, and still find its own."""
    counts = tally.counts
    top = counts.at(counts.flagged.searchsorted(TOP_SHARE * counts.total[0]))
    return bool(top.tp * top.negatives > top.fp * top.positives)
