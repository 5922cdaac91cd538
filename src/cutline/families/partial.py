"""Two classes and one score, where only some of the rows have labels."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from cutline.arrays import ALL_ROWS, Bools, Indices
from cutline.data.checked import CheckedData
from cutline.data.folds import DEFAULT_FOLDS
from cutline.data.partial import PartialData, PartialLabels, read_partial
from cutline.errors import InfeasibleError, InputError, OneClassError
from cutline.families.base import Assessment, Family, Trials, Tuned, record
from cutline.families.findings import Ranking, check_flags, check_sample_size, check_undefined
from cutline.families.inputs import Inputs
from cutline.families.keys import PerKey
from cutline.families.support import COMMON_OPTIONS
from cutline.inference.baseline import Profile
from cutline.inference.differences import NOT_TUNED
from cutline.inference.estimate import Sampling
from cutline.inference.partial import PartialEvidence, PartialOutcomes, are_known
from cutline.inference.partial_bins import Binned, binned
from cutline.inference.validation import Forecast
from cutline.measures import CATALOGUE, Goal, Measure
from cutline.measures.lookup import by_name
from cutline.messages import Option, counted, quoted
from cutline.report.partial import (
    about_the_proxy,
    check_gaps,
    how_labelled,
    require_no_complaints,
    unknown_measure,
)
from cutline.report.summary import Display
from cutline.rules import BaseRule, Rule
from cutline.rules.in_numpy import reaches
from cutline.rules.summary import summarise
from cutline.search.exact import place_threshold, preferred, tied_best
from cutline.search.refusal import unmet, unproven
from cutline.search.requirements import admit
from cutline.search.smooth import FEW_SCORES
from cutline.tally.tally import kept_cuts

# Requirements are tested at about so many cuts.
TESTED_CUTS = 240
# On its own labels, a group's rule must beat that of all rows by so many standard errors.
GROUP_GAIN = 1.0


class PartlyLabelled(Family[PartialData, Rule]):
    """Every count is an estimate for all the rows, labelled or not."""

    subject = "partial labels"
    rule_types = (Rule,)
    data_type = PartialLabels
    options = COMMON_OPTIONS - {"drop_missing"} | {"pos_label", "ignore_labels", "guarantee"}
    reasons: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(
            ("sample_weight", "frequency", "prevalence"),
            "all the rows are given, and each label is weighted by its chance already",
        ),
        **dict.fromkeys(("groups", "time", "cv"), "the estimator takes rows to be independent"),
        **dict.fromkeys(("joint", "gaps"), "its search needs every row's label"),
        "drop_missing": "a row with no label counts, and every row needs its score",
    }

    @classmethod
    def of(cls, goal: Goal, inputs: Inputs) -> Self:
        return cls(replace(goal, is_partly_labelled=True))

    def with_groups(self) -> "PartlyLabelledByGroup":
        return PartlyLabelledByGroup(self.goal, self)

    @cached_property
    def plain_goal(self) -> Goal:
        return self.goal.for_two_classes()

    def read(self, inputs: Inputs) -> PartialData:
        if inputs.options.alongside:
            raise InputError("Systems cannot be compared on partial labels. Validate each alone.")
        data = read_partial(inputs.y_true, inputs.options)
        require_no_complaints(self._binned(data))
        return data

    def _binned(self, data: PartialData) -> Binned:
        return binned(data, descending=self.goal.descending)

    def rankings(self, data: PartialData) -> list[Ranking]:
        return [Ranking([self._binned(data).of_labels])]

    # Tuning

    def fit(self, data: PartialData) -> Tuned[Rule]:
        goal = self.plain_goal
        threshold, bins = self._threshold(data)
        outcomes = self._at(bins, threshold, Sampling(0.95, 0, 0))
        value = outcomes.value(goal.measure, goal.zero_division)
        undefined = outcomes.undefined(goal.measure)
        findings = [
            *check_flags(outcomes.sides.counts(), goal),
            *check_sample_size(bins.of_labels),
            *check_undefined(goal, bool(undefined)),
            *check_gaps(bins, outcomes),
        ]
        tuning = record(data, self.goal, outcomes.total, value, undefined, findings)
        cut, labelled = int(bins.tally.cut_at(threshold)), bins.by_bin.labelled
        summary = summarise(bins.expected, cut, threshold, labelled=labelled)
        return Tuned(
            Rule(threshold, direction=goal.direction, tuning=replace(tuning, summary=summary))
        )

    def fit_for_fold(self, data: PartialData) -> Rule:
        return Rule(self._threshold(data)[0], direction=self.goal.direction)

    def _threshold(self, data: PartialData) -> tuple[float, Binned]:
        labels = data.truth[data.labelled]
        if labels.all() or not labels.any():
            raise OneClassError(
                f"There is no {'negative' if labels.any() else 'positive'} among the "
                f"{counted(len(labels), 'label')}, taking {quoted(data.origin.pos_label)} as "
                "positive. Label rows at random, whatever their class, or check ",
                Option("pos_label"),
            )
        bins = self._binned(data)
        cut = self._best_cut(bins)
        if 0 < cut < len(bins.tally):
            tally = bins.tally
            edge = tally.low[cut - 1] if tally.descending else tally.high[cut - 1]
            if (finer := bins.resolved_at(edge)) is not bins:
                counts_rows = any(
                    constraint.measure.counts_rows for constraint in self.goal.constraints
                )
                bins = finer
                cut = self._best_cut(bins) if counts_rows else int(bins.tally.cut_at(edge))
        return place_threshold(bins.tally, cut, data.scale), bins

    def _candidates(self, bins: Binned) -> Indices:
        """The cuts to try: all, or under constraints a few hundred spread over the labels."""
        every = np.arange(len(bins.tally) + 1)
        if not self.goal.constraints or len(every) <= TESTED_CUTS:
            return every
        with_labels = np.flatnonzero(bins.by_bin.labelled)
        by_labels = with_labels[kept_cuts(bins.of_labels, 0, TESTED_CUTS)] + 1
        flagged = bins.tally.counts.flagged
        ranks = flagged[-1] * np.linspace(0, 1, TESTED_CUTS // 6) ** 2
        # A limit on the flags is spent in full.
        limits = [
            constraint.bound * (flagged[-1] if constraint.measure.is_flag_rate else 1)
            for constraint in self.goal.constraints
            if constraint.measure.counts_rows or constraint.measure.is_flag_rate
        ]
        # With a safety margin the cut falls short of the limit, so try 80% to 100% of it.
        near_limits = np.outer(limits, np.linspace(0.8, 1, 21)).ravel()
        by_rank = flagged.searchsorted([*ranks, *near_limits], side="right") - 1
        return np.unique(np.r_[by_labels, with_labels[-1] + 1, by_rank.clip(0)])

    def _best_cut(self, bins: Binned) -> int:
        goal = self.plain_goal
        cuts = self._candidates(bins)
        evidence = PartialEvidence(bins.imputation, bins.stretches(cuts), len(cuts) + 1, goal)
        has_gaps = bins.imputation.is_in_gap.any()
        is_smooth = goal.method == "smooth" and len(bins.of_labels) > FEW_SCORES
        counts = bins.expected.counts.at(cuts) if is_smooth else evidence.sides.counts()
        allowed = admit(evidence, goal) if goal.constraints else np.ones(len(cuts), dtype=bool)
        if has_gaps:
            _require_known(goal, bins, evidence)
        if not allowed.any():
            self._refuse(bins, evidence)
        if has_gaps:
            allowed &= _can_be_judged(goal.measure, evidence)
        merit = np.where(allowed, goal.merit(counts), -np.inf)
        if not (merit > -np.inf).any():
            raise unknown_measure(goal.measure, bins)
        return int(cuts[preferred(tied_best(merit, goal), counts)])

    def _refuse(self, bins: Binned, evidence: PartialEvidence) -> NoReturn:
        goal = self.plain_goal
        if evidence.feasible(goal).any():
            raise unproven(goal, f"These {counted(len(bins.data.labelled), 'label')}")
        raise unmet(goal, "threshold that the labels can judge")

    # Judging

    def _at(self, bins: Binned, threshold: float, sampling: Sampling) -> PartialOutcomes:
        bins = bins.resolved_at(threshold)
        cut = np.array([bins.tally.cut_at(threshold)])
        return PartialOutcomes(bins.imputation, bins.stretches(cut), sampling)

    def outcomes(
        self, data: PartialData, tried: Trials[Rule], sampling: Sampling
    ) -> PartialOutcomes:
        """Of one rule on all the rows, or of each group's on its own."""
        (first, rows), *others = tried
        bins = binned(data, descending=first.direction == "higher")
        if rows is ALL_ROWS and not others:
            return self._at(bins, first.threshold, sampling)
        is_unflagged = np.ones(len(data.scores), dtype=np.intp)
        for rule, rows in tried:
            is_unflagged[rows] = ~reaches(data.scores[rows], rule.threshold, rule.direction)
        return PartialOutcomes(bins.imputation, is_unflagged, sampling)

    def assess(self, data: PartialData, rule: Rule, sampling: Sampling) -> Assessment:
        return self.assess_together(data, [(rule, ALL_ROWS)], sampling)

    def assess_together(
        self, data: PartialData, tried: Trials[Rule], sampling: Sampling
    ) -> Assessment:
        if sampling.classical:
            raise InputError(Option("intervals", "classical"), " needs every label. Leave it out.")
        goal, rule = self.goal, tried[0][0]
        bins = binned(data, descending=rule.direction == "higher")
        outcomes = self.outcomes(data, tried, sampling)
        measures = list(by_name(goal.measure, *CATALOGUE.values()).values())
        if not outcomes.is_known(goal.measure) and outcomes.is_known(CATALOGUE["precision"]):
            measures = list(by_name(CATALOGUE["precision"], *measures).values())
        findings = [*check_gaps(bins, outcomes)]
        findings += check_sample_size(bins.of_labels) if len(bins.of_labels) else []
        profile = self._profile(bins, rule.threshold, sampling) if len(tried) == 1 else None
        return Assessment(
            rule, goal, data.origin, outcomes, tuple(measures), tuple(findings), {}, profile
        )

    def _profile(self, bins: Binned, threshold: float, sampling: Sampling) -> Profile | None:
        if bins.imputation.is_in_gap.any() or not bins.of_labels.rows.any(axis=1).all():
            return None
        tally = bins.resolved_at(threshold).expected
        return replace(
            Profile.of(tally, threshold, bins.data.scale, self.goal, sampling), is_estimated=True
        )

    def group_measures(self, data: PartialData) -> Sequence[Measure]:
        return [*super().group_measures(data), CATALOGUE["precision"], CATALOGUE["recall"]]

    def forecast(self, data: PartialData, tuned: Tuned[Rule], sampling: Sampling) -> Forecast:
        forecast = _forecast(self, data, tuned.rule, sampling)
        return replace(
            forecast, profile=self._profile(self._binned(data), tuned.rule.threshold, sampling)
        )

    def display(self, data: PartialData, rule: Rule, sampling: Sampling) -> Display:
        return Display([how_labelled(self._binned(data)), *about_the_proxy(self._binned(data))])


@dataclass(frozen=True)
class PartlyLabelledByGroup(PerKey):
    """A group's rule is tuned on its own labels, and its optimism is found by hiding some."""

    def _gains(self, part: CheckedData, group_rule: BaseRule, shared: BaseRule) -> bool:
        """Whether the group's rule beats the shared one by `GROUP_GAIN` standard errors.

        Both are scored on the same draws of the missing labels, so the comparison is paired.
        """
        assert isinstance(part, PartialData)
        bins = binned(part, descending=self.goal.descending)
        bins = bins.resolved_at(group_rule.threshold).resolved_at(shared.threshold)
        cuts, places = np.unique(
            bins.tally.cut_at([group_rule.threshold, shared.threshold]), return_inverse=True
        )
        rng = np.random.default_rng(0)
        drawn = bins.imputation.draws(bins.stretches(cuts), len(cuts) + 1, 200, rng, "light")
        of_group, of_shared = self.goal.for_two_classes().merit(drawn.counts())[:, places].T
        gains = np.nan_to_num(of_group - of_shared, posinf=0, neginf=0)
        return bool(gains.mean() > GROUP_GAIN * gains.std())

    def forecast(self, data: CheckedData, tuned: Tuned[BaseRule], sampling: Sampling) -> Forecast:
        assert isinstance(data, PartialData)
        return _forecast(self, data, tuned.rule, sampling)

    def display(self, data: CheckedData, rule: BaseRule, sampling: Sampling) -> Display:
        return self.family.display(data, rule, sampling)


def _forecast(
    family: Family[Any, Any], data: PartialData, rule: BaseRule, sampling: Sampling
) -> Forecast:
    """Estimate the optimism by hiding each fold's labels in turn.

    A rule tuned on the remaining labels looks better on them than on all labels. The gap is its
    optimism times the share of labels hidden.
    """

    def outcomes(rows: PartialData, judged_rule: BaseRule) -> PartialOutcomes:
        judged = family.outcomes(rows, [(judged_rule, ALL_ROWS)], sampling)
        assert isinstance(judged, PartialOutcomes)
        return judged

    by_score = data.labelled[np.lexsort((data.scores[data.labelled], data.truth[data.labelled]))]
    fold = sampling.generator("folds").permutation(len(by_score)) % DEFAULT_FOLDS
    gaps = []
    for number in range(DEFAULT_FOLDS):
        fewer = data.without_labels(by_score[fold == number])
        with suppress(InfeasibleError, InputError):
            fold_rule = family.fit_for_fold(fewer)
            # At the returned rule the gaps cancel but for noise, which this takes out.
            seen, whole, seen_there, whole_there = (
                outcomes(rows, candidate).sides
                for candidate in (fold_rule, rule)
                for rows in (fewer, data)
            )
            gaps.append(
                seen.positives - whole.positives - seen_there.positives + whole_there.positives
            )
    returned = outcomes(data, rule)
    if gaps:
        # Optimism falls as the labels to the power of 2/3.
        returned = returned.less(
            np.mean(gaps, axis=0) * DEFAULT_FOLDS * (1 - 1 / DEFAULT_FOLDS) ** (2 / 3)
        )
    return Forecast(returned, NOT_TUNED, "bootstrap", DEFAULT_FOLDS, DEFAULT_FOLDS - len(gaps))


def _can_be_judged(measure: Measure, evidence: PartialEvidence) -> Bools:
    """At which cuts. Recall is unknown beside a gap, but is greatest wherever the hits are most."""
    sides = evidence.sides
    is_known = are_known(measure, sides)
    gain, loss = Goal(measure).slopes(sides.counts().at(len(is_known) // 2))
    if gain > 0 and loss == 0 and evidence.goal.constraints:
        return np.ones(len(is_known), dtype=bool)
    # That a rule which flags nothing has an F1 of 0 is known, but does not make it the best.
    return is_known & (sides.rows > 0).all(axis=0)


def _require_known(goal: Goal, bins: Binned, evidence: PartialEvidence) -> None:
    """Refuse a requirement that is unknown at most of the cuts among the labels."""
    sides = evidence.sides
    splits_the_labels = (sides.rows > 0).all(axis=0)
    for constraint in goal.constraints:
        rate = constraint.measure.proportion
        is_known = are_known(constraint.measure, sides)[splits_the_labels]
        # A small rate of a class seems known while few rows are flagged, though its class is not.
        is_of_a_class = rate is not None and rate.whole in ("positives", "negatives")
        if is_of_a_class:
            is_known &= are_known(CATALOGUE["recall"], sides)[splits_the_labels]
        if is_known.size and is_known.mean() < (0.5 if is_of_a_class else 1e-9):
            raise unknown_measure(constraint.measure, bins)
