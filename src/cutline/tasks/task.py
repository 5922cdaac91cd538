"""What every kind of task can do, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar, cast

import numpy as np

from cutline.arrays import ALL_ROWS, Indices, Selector
from cutline.errors import InfeasibleError, InputError, NeedsMemoryError, OneClassError
from cutline.findings.on_cuts import Ranking
from cutline.findings.on_judging import check_origin
from cutline.inputs.checked import NEEDS_ROWS, CheckedData, Origin
from cutline.inputs.same_value import Label
from cutline.inputs.splits import DEFAULT_FOLDS, Split, folds, make_splits, splits_in_time
from cutline.measures import Counts, Goal, Measure
from cutline.progress import track
from cutline.rules import BaseRule, Finding, Rule, Tuning
from cutline.rules.combined import Contribution
from cutline.rules.needs import NEEDS_BY, ScoreKind
from cutline.search.choice import Choice
from cutline.search.together import Found
from cutline.tasks.in_time import drift_of, periods_of
from cutline.uncertainty.backdrop import Baseline, Breakdown
from cutline.uncertainty.by_action import Action
from cutline.uncertainty.by_label import LabelOutcomes
from cutline.uncertainty.classical import Ranked
from cutline.uncertainty.differences import NOT_TUNED, Retuned
from cutline.uncertainty.drift import Signals
from cutline.uncertainty.estimate import Estimate, Sampling
from cutline.uncertainty.forecast import Forecast
from cutline.uncertainty.outcomes import Outcomes
from cutline.uncertainty.profile import Profile

RETUNES = 16

DataT = TypeVar("DataT", bound=CheckedData, covariant=True)
RuleT = TypeVar("RuleT", bound=BaseRule)


# Rules, each with the rows that it decides on.
Trials: TypeAlias = Sequence[tuple[RuleT, Selector]]


@dataclass(frozen=True)
class Tuned(Generic[RuleT]):
    """A rule and the cuts behind it, by segment or under None, so that none is searched twice."""

    rule: RuleT
    choices: Mapping[Label | None, Choice] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """What a fixed rule comes to on a task's rows. ``measures`` are those to show, in order."""

    rule: BaseRule
    goal: Goal
    origin: Origin
    outcomes: Outcomes
    measures: tuple[Measure, ...]
    findings: tuple[Finding, ...] = ()
    of_scores: Mapping[str, Estimate] = field(default_factory=dict)
    profile: Profile | None = None
    labels: tuple[dict[str, Any], ...] = ()
    names: tuple[Label, ...] = ()
    added: tuple[Contribution, ...] = ()
    actions: Mapping[str, Action] = field(default_factory=dict)

    def each_label(self) -> dict[Label, Outcomes]:
        """The outcomes of each label, in the order of ``labels``."""
        position = {name: index for index, name in enumerate(self.names)}
        outcomes = cast(LabelOutcomes, self.outcomes)
        names = (record["label"] for record in self.labels)
        return {name: outcomes.of_label(position[name]) for name in names}


@dataclass(frozen=True)
class Task(ABC, Generic[DataT, RuleT]):
    """Checked data and a goal. `read_task` makes the one that fits a user's arguments."""

    score_kind: ClassVar[ScoreKind] = "one score"

    data: DataT
    goal: Goal

    @property
    def has_segments(self) -> bool:
        return False

    @abstractmethod
    def tune(self) -> Tuned[RuleT]:
        """The best rule for the goal."""

    @abstractmethod
    def assess(self, rule: RuleT, sampling: Sampling) -> Assessment:
        """Judge a fixed rule on all the rows."""

    def rankings(self) -> Iterable[Ranking]:
        """Whatever must run in the goal's direction."""
        return ()

    def checked_tune(self) -> Tuned[RuleT]:
        """`tune`, for a user's own rows. Scores that clearly run the wrong way are refused."""
        self.goal.require_worth_tuning()
        try:
            tuned = self.tune()
        except InfeasibleError as error:
            doubts = [each.require_forward() for each in self.rankings()]
            raise InfeasibleError(*doubts, error.message) from None
        # Reversed scores always lead to a grave finding, so healthy rows are spared the look.
        if any(finding.grave for finding in tuned.rule.findings):
            for ranking in self.rankings():
                ranking.require_forward()
        return tuned

    def accept(self, given: Any) -> RuleT:
        """A rule that fits the rows: from a rule, thresholds, or None for 0/1 predictions."""
        if not isinstance(given, BaseRule):
            return self._rule_from(given)
        if given.needs.features:
            raise InputError("A model makes its own scores. For other scores, give model.rule.")
        rule = given.on_scores()
        if rule.needs.segments is not None and not self.has_segments:
            raise InputError(NEEDS_BY)
        pair, tuning = self.data.origin.score_pair, rule._scale_tuning
        if pair and pair.is_difference and tuning and not tuning.score_pair:
            low, high = tuning.score_range
            if 0 <= low < high <= 1:
                raise InputError(
                    "These are two logits a row, and the rule was tuned on probabilities. Give "
                    "their softmax, or tune again."
                )
        return cast(RuleT, rule) if rule.needs.scores == self.score_kind else self._adapted(rule)

    def _rule_from(self, given: Any) -> RuleT:
        if given is not None:
            return self.accept(Rule(given, direction=self.goal.direction))
        scale = self.data.scale
        if not (scale.whole and scale.low >= -1 and scale.high <= 1):
            raise InputError("These are scores, not 0/1 predictions. Give a rule or a threshold.")
        # Predictions in the labels' own 0/1 coding flag the zeros if zero is the positive class.
        flags_zeros = not self.goal.descending or self.data.origin.pos_label in (0, -1)
        return self.accept(Rule(0, direction="lower") if flags_zeros else Rule(1))

    def _adapted(self, rule: BaseRule) -> RuleT:
        """A rule for other scores than these, if it can serve all the same."""
        raise InputError(
            f"This rule ({rule.describe()}) is for another kind of task than these labels and "
            "scores pose. Give them in the form, and with the options, that it was tuned on."
        )

    def segments(self, rule: RuleT) -> Sequence[tuple[Label, "AnyTask", BaseRule]]:
        """Each segment's rows, and the rule that decides on them."""
        return []

    def baseline(self, rule: RuleT, sampling: Sampling, today: Any = None) -> Baseline | None:
        """What the user's rule of ``today`` comes to, or else the obvious untuned one."""
        given = ("today's rule", today) if today is not None else self._alternative(rule)
        if given is None:
            return None
        name, other = given
        counts, value = self._counts_and_value(self.accept(other), sampling)
        return Baseline(name, counts.plain(), value)

    def _alternative(self, rule: RuleT) -> tuple[str, Any] | None:
        """Its name in a sentence, and whatever `accept` takes."""
        return ("a threshold of 0.5", 0.5) if self.data.scale.is_probability else None

    def _counts_and_value(self, rule: RuleT, sampling: Sampling) -> tuple[Counts, float]:
        outcomes = self.outcomes(rule, sampling)
        return outcomes.total, outcomes.value(self.goal.measure, self.goal.zero_division)

    def breakdown(self, rule: RuleT, sampling: Sampling) -> Breakdown | None:
        """For a rule of several parts, what each comes to."""
        return None

    def ranked(self) -> Ranked | None:
        """For one score and two classes, what a paired test of AUCs needs."""
        return None

    def outcomes(self, rule: RuleT, sampling: Sampling) -> Outcomes:
        """What a rule's decisions on all the rows come to."""
        return self.outcomes_by_part([(rule, ALL_ROWS)], sampling)

    def outcomes_by_part(self, tried: Trials[RuleT], sampling: Sampling) -> Outcomes:
        """The same for several rules, each on its own rows."""
        raise NeedsMemoryError(NEEDS_ROWS)

    def mistakes(self, rule: RuleT, labels: Sequence[str]) -> Indices:
        """A number for each wrong decision, the same in every task given the same ``labels``."""
        raise NeedsMemoryError(NEEDS_ROWS)

    def take(self, rows: Selector) -> Self:
        """The same task on some of the rows."""
        return replace(self, data=self.data.take(rows))

    @abstractmethod
    def forecast(self, tuned: Tuned[RuleT], sampling: Sampling) -> Forecast:
        """What the tuned rule will come to on new rows like these."""

    def drift_signals(self) -> Signals:
        """What would show a change over time."""
        raise NeedsMemoryError(NEEDS_ROWS)

    def hold_out(self, tuned: Tuned[RuleT], cv: Any, sampling: Sampling) -> Forecast:
        """`forecast`, joined by the evidence of splits if ``cv`` or ``time`` asks for them."""
        forecast = self.forecast(tuned, sampling)
        if cv is None and self.data.time is None:
            return forecast
        splits = self.splits(cv, sampling.generator("folds"))
        tried = self.tuned_on_each(splits)
        if not tried:
            raise InputError(
                "No split gave a rule: its tuning rows lack a class, or cannot meet the "
                "requirements. Use fewer or stratified splits, or more rows."
            )
        forecast = replace(
            forecast,
            scheme="splits",
            tries=len(splits),
            failures=len(splits) - len(tried),
            on_splits=self.outcomes_by_part(tried, sampling).as_large_as(forecast.returned),
            # The splits' rules are as noisy as the returned one, which doubles the variance.
            retuned=forecast.retuned.times(np.sqrt(2)),
        )
        if self.data.time is None:
            return forecast
        periods = periods_of(self, tried, sampling)
        drift = drift_of(self, tuned.rule, splits, sampling)
        return replace(forecast, scheme="time", periods=periods, drift=drift)

    def tuned_on_each(self, splits: Sequence[Split]) -> Trials[RuleT]:
        """The rule of each split's first part, if it has one, with its second part."""
        tried = []
        for train, test in track(splits, "Tuning on each split"):
            goal = self.goal.for_batch(len(train) / self.data.origin.rows)
            with suppress(InfeasibleError, OneClassError):
                tried.append((replace(self.take(train), goal=goal).tune().rule, test))
        return tried

    def tuned_on_folds(self, rng: np.random.Generator) -> Trials[RuleT]:
        data = self.data
        rows = data.origin.rows
        return self.tuned_on_each(folds(data.strata, rows, DEFAULT_FOLDS, data.clusters, rng))

    def retuned_on_halves(self, returned: RuleT, sampling: Sampling) -> Retuned:
        """Random halves of a sample vary about as much as new samples would."""
        if not sampling.paired:
            return NOT_TUNED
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

    def splits(self, cv: Any, rng: Any) -> list[Split]:
        """The rows that tune and the rows that judge, for each split of ``cv``."""
        data = self.data
        cv = DEFAULT_FOLDS if cv is None else cv
        if data.time is not None:
            return splits_in_time(data.time, data.clusters, cv)
        no_features = np.zeros((data.origin.rows, 1))
        return make_splits(cv, no_features, data.strata, data.clusters, rng, kept=data.kept)

    def _record(
        self,
        counts: Counts,
        value: float,
        undefined: int,
        findings: Iterable[Finding],
        ratio: float | None = None,
        together: Found | None = None,
    ) -> Tuning:
        """What a tuned rule of any kind remembers."""
        goal = self.goal
        origin = self.data.origin
        return Tuning(
            measure=goal.measure.name,
            method=goal.method,
            value=float(value),
            counts=Counts(*counts.cells).plain(),
            rows=origin.rows,
            dropped=origin.dropped,
            weighted=origin.weighted,
            pos_label=origin.pos_label,
            label_column=origin.label_column,
            score_column=origin.score_column,
            score_range=(float(self.data.scale.low), float(self.data.scale.high)),
            zero_division=goal.zero_division,
            undefined=int(undefined),
            constraints=tuple(map(str, goal.constraints)),
            guarantee=goal.guarantee,
            prevalence=goal.prevalence,
            cost_ratio=ratio,
            findings=(*findings, *check_origin(origin)),
            measure_saved=goal.measure.is_saved_by_name,
            labelled=origin.labelled,
            score_pair=origin.score_pair,
            background=origin.background,
            pos_index=origin.pos_index if goal.descending else None,
            joint=together is not None,
            best_possible=together.best_possible if together else None,
        )


# A task is given only the rules that it tuned or accepted, so callers need not know their kind.
AnyTask: TypeAlias = Task[CheckedData, Any]
