"""What every family of rules can do, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar, cast

import numpy as np

from cutline.arrays import ALL_ROWS, Indices, Selector
from cutline.data.checked import CheckedData, Origin
from cutline.data.columns import DataObject
from cutline.data.values import Label
from cutline.errors import InfeasibleError, InputError
from cutline.families.findings import Ranking
from cutline.families.inputs import Inputs
from cutline.families.support import GIVE_TO_EVALUATE, REASONS, ROW_OPTIONS, refusal_of
from cutline.inference.baseline import Baseline, Breakdown, Profile
from cutline.inference.by_label import LabelOutcomes
from cutline.inference.differences import NOT_TUNED, Difference, NoisyValue, differences
from cutline.inference.drift import Signals
from cutline.inference.estimate import Estimate, Ranked, Sampling
from cutline.inference.findings import check_origin
from cutline.inference.outcomes import Action, Outcomes
from cutline.inference.ranking import Point
from cutline.inference.validation import Forecast
from cutline.measures import Counts, Goal, Measure, ZeroDivision
from cutline.measures.goal import PRIOR
from cutline.messages import Message, Option, Part
from cutline.options import Options
from cutline.report.summary import Display
from cutline.rules import BaseRule, Finding, Rule, Tuning
from cutline.rules.combined import Contribution
from cutline.rules.reading import NEEDS_BY
from cutline.rules.scale import refuse_one_logit
from cutline.search.choice import Choice
from cutline.search.more_rows import factor_for_any_rule
from cutline.search.nearest import nearest_goal
from cutline.search.refusal import Nearest, in_context, with_nearest, with_size
from cutline.search.together import Found

DataT = TypeVar("DataT", bound=CheckedData)
RuleT = TypeVar("RuleT", bound=BaseRule)
# Rules, each with the rows that it decides on.
Trials: TypeAlias = Sequence[tuple[RuleT, Selector]]

# On so few rows a curve would be mostly its prior, and anyone can see the best cut.
MAX_ROWS_FOR_EXACT = 20

# For outcomes that are only counted, and never drawn from.
COUNTING = Sampling(confidence_level=0.95, n_resamples=0, seed=0)


@dataclass(frozen=True)
class Tuned(Generic[RuleT]):
    """A rule and the cuts behind it, by segment or under None, so that none is searched twice.

    With ``is_shared``, all segments were taken as one.
    """

    rule: RuleT
    choices: Mapping[Label | None, Choice] = field(default_factory=dict)
    is_shared: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """What a fixed rule comes to on some rows. ``measures`` are those to show, in order."""

    rule: BaseRule
    _goal: Goal
    _origin: Origin
    _outcomes: Outcomes
    _measures: tuple[Measure, ...]
    findings: tuple[Finding, ...] = ()
    of_scores: Mapping[str, Estimate] = field(default_factory=dict)
    _profile: Profile | None = None
    labels: tuple[dict[str, Any], ...] = ()
    names: tuple[Label, ...] = ()
    added: tuple[Contribution, ...] = ()
    actions: Mapping[str, Action] = field(default_factory=dict)

    def _each_label(self) -> dict[Label, Outcomes]:
        """The outcomes of each label, in the order of ``labels``."""
        position = {name: index for index, name in enumerate(self.names)}
        outcomes = cast(LabelOutcomes, self._outcomes)
        names = (record["label"] for record in self.labels)
        return {name: outcomes.of_label(position[name]) for name in names}


@dataclass(frozen=True)
class Family(ABC, Generic[DataT, RuleT]):
    """One kind of rule, for one goal: how to fit it to data, and how to count its decisions.

    Attributes
    ----------
    subject
        What messages call its data.
    rule_types
        The rules that it judges.
    options, judging_options
        The options that it takes, and those among them that it takes only to judge a given rule.
    reasons
        Why it refuses an option, where `REASONS` has none that is true of it.
    special_measures
        Which of `Measure.special_data` it takes.
    data_type, default_measure, default_zero_division
        The kind of data object that asks for it, if any, and what is then meant by default.
    takes_prior, takes_gaps, tests_clusters
        Whether it tunes with ``method="prior"``, under gaps, and for a guarantee with ``groups``.
    hides_reversal
        Whether scores that run the wrong way would give a rule with no grave finding.
    pairs_rules
        Whether its data still has the units on which two rules can be compared in pairs.
    """

    subject: ClassVar[str]
    rule_types: ClassVar[tuple[type[BaseRule], ...]]
    options: ClassVar[frozenset[str]] = ROW_OPTIONS
    judging_options: ClassVar[frozenset[str]] = frozenset({"joint"})
    reasons: ClassVar[Mapping[str, str]] = {}
    special_measures: ClassVar[frozenset[str]] = frozenset()
    data_type: ClassVar[type[DataObject]]
    default_measure: ClassVar[str] = "f1"
    default_zero_division: ClassVar[ZeroDivision] = 0
    takes_prior: ClassVar[bool] = False
    takes_gaps: ClassVar[bool] = False
    tests_clusters: ClassVar[bool] = False
    hides_reversal: ClassVar[bool] = False
    pairs_rules: ClassVar[bool] = True

    goal: Goal

    @property
    def takes_lazy(self) -> bool:
        """Whether the rows may stay in a lazy frame."""
        return False

    @classmethod
    def of(cls, goal: Goal, inputs: Inputs) -> Self:
        """With whatever the goal must know of this kind of data."""
        return cls(goal)

    def with_groups(self) -> "AnyFamily | None":
        """A layer for ``by`` of its own, if the usual one will not do."""
        return None

    @abstractmethod
    def read(self, inputs: Inputs) -> DataT:
        """Check the rows."""

    @abstractmethod
    def fit(self, data: DataT) -> Tuned[RuleT]:
        """The best rule for the goal."""

    @abstractmethod
    def outcomes(self, data: DataT, tried: Trials[RuleT], sampling: Sampling) -> Outcomes:
        """The counts of some rules' decisions, each on its own rows, in a form to resample."""

    @abstractmethod
    def assess(self, data: DataT, rule: RuleT, sampling: Sampling) -> Assessment:
        """Judge a fixed rule on all the rows."""

    @abstractmethod
    def forecast(self, data: DataT, tuned: Tuned[RuleT], sampling: Sampling) -> Forecast:
        """What the tuned rule will come to on new rows like these."""

    def fit_for_fold(self, data: DataT) -> RuleT:
        """The same rule, perhaps without its record."""
        return self.fit(data).rule

    def fit_small(self, data: DataT) -> RuleT:
        """The rule of a group that may lack a class."""
        return self.fit(data).rule

    def require_supported(self, options: Options, *, tunes: bool) -> None:
        """Refuse whatever the class's attributes do not allow."""
        given_options = options.given()
        if tunes and self.goal.gaps and "by" in self.options and not self.takes_gaps:
            raise InputError(self._refusal("gaps", str(self.goal.gaps[0]), GIVE_TO_EVALUATE))
        for name in given_options:
            if name not in self.options:
                raise InputError(self._refusal(name))
            if tunes and name in self.judging_options:
                raise InputError(self._refusal(name, remedy=GIVE_TO_EVALUATE))
        if tunes and self.goal.method == "prior" and not self.takes_prior:
            raise InputError(self._refusal("prior", PRIOR))
        if tunes and {"guarantee", "groups"} <= set(given_options) and not self.tests_clusters:
            both = Message(Option("guarantee"), " with ", Option("groups"))
            raise InputError(self._refusal("clusters", both, GIVE_TO_EVALUATE))
        for measure in (
            self.goal.measure,
            *(constraint.measure for constraint in self.goal.constraints),
        ):
            for kind_of_data, advice in measure.special_data.items():
                if kind_of_data not in self.special_measures:
                    raise InputError(advice.format(self.subject))
        if tunes and (conflict := next(self.conflicts(), None)):
            raise InputError(conflict)

    def _refusal(
        self, name: str, what: Part | None = None, remedy: Part = "Leave it out."
    ) -> Message:
        """``name`` is a key of the reasons, and by default the option that is refused."""
        reason = self.reasons.get(name) or REASONS.get(name, "its data has no place for that")
        return refusal_of(what or Option(name), self.subject, reason, remedy)

    def conflicts(self) -> Iterator[Message]:
        """Why the goal cannot be tuned for, although each of its options is allowed."""
        return iter(())

    def row_weight(self, data: DataT) -> tuple[float, float]:
        """How much weight moves as one, among negatives and among positives."""
        weight = 1.0 if data.weights is None else np.average(data.weights, weights=data.weights)
        if data.clusters is not None:
            sizes = np.bincount(data.clusters.codes, data.weights)
            weight = np.average(sizes, weights=sizes)
        return float(weight), float(weight)

    def for_rows(self, data: DataT) -> Self:
        """With a goal that knows if the rows can shape a curve, and how wide a margin must be."""
        goal = self.goal
        if (
            goal.method == "smooth"
            and data.origin.rows <= MAX_ROWS_FOR_EXACT
            and not goal.with_margin
        ):
            return replace(self, goal=replace(goal, method="exact", replaces_smooth=True))
        if not (
            (goal.with_margin or goal.gaps) and (data.origin.weighted or data.origin.clustered)
        ):
            return self
        return replace(self, goal=replace(goal, row_weight=self.row_weight(data)))

    def rankings(self, data: DataT) -> Iterable[Ranking]:
        """Whatever must run in the goal's direction."""
        return ()

    def checked_fit(self, data: DataT) -> Tuned[RuleT]:
        """`fit`, for a user's own rows. Scores that clearly run the wrong way are refused."""
        self.goal.require_worth_tuning()
        try:
            tuned = self.fit_or_explain(data)
        except InfeasibleError as error:
            caveats = [scores.require_forward() for scores in self.rankings(data)]
            raise in_context(error, *caveats) from None
        # Check the direction of the scores only if the tuned rule suggests that it is wrong.
        if self._may_be_reversed(tuned.rule):
            for ranking in self.rankings(data):
                ranking.require_forward()
        return tuned

    def fit_or_explain(self, data: DataT) -> Tuned[RuleT]:
        """`fit`. A refusal says how many rows would do, and what these rows can keep."""

        @cache
        def rule_for(goal: Goal) -> RuleT | None:
            with suppress(InfeasibleError):
                return replace(self, goal=goal).fit_for_fold(data)
            return None

        def can_keep(goal: Goal) -> bool:
            return rule_for(goal) is not None

        def serves_all(goal: Goal) -> bool:
            rule = rule_for(goal)
            return rule is not None and not rule.switched_off

        try:
            return self.fit(data)
        except InfeasibleError as error:
            refused = error
        times_as_many = refused._times_as_many or partial(factor_for_any_rule, self.goal, can_keep)
        if refused._lacks_size and (factor := times_as_many()):
            size, unit = data.origin.evidence
            refused = with_size(refused, factor * size, unit)
        has_margin = self.goal.method == "smooth" and self.goal.guarantee is None
        if not (has_margin and (nearest := nearest_goal(self.goal, can_keep))):
            raise refused
        rule = replace(self, goal=nearest).fit(data).rule
        for_all = nearest_goal(nearest, serves_all) if rule.switched_off else None
        offer = Nearest(nearest, rule.value, len(rule.switched_off), for_all)
        raise with_nearest(
            refused, offer, offers_exact=can_keep(replace(self.goal, method="exact"))
        )

    def _may_be_reversed(self, rule: BaseRule) -> bool:
        return self.hides_reversal or any(finding.grave for finding in rule.findings)

    def exact_optimum(self, data: DataT) -> RuleT | None:
        """The best rule on these rows alone, for a summary of a smooth one to name."""
        if self.goal.method != "smooth" or self.goal.guarantee is not None or data.origin.labelled:
            return None
        with suppress(InfeasibleError, InputError):
            return replace(self, goal=replace(self.goal, method="exact")).fit(data).rule
        return None

    def accept(self, data: DataT, given: Any) -> RuleT:
        """A rule that fits the rows: from a rule, thresholds, or None for 0/1 predictions."""
        if not isinstance(given, BaseRule):
            return self._rule_from(data, given)
        if given._needs.features:
            raise InputError("A model makes its own scores. For other scores, give model.rule.")
        rule = given._on_scores()
        if self.is_by_group(rule):
            raise InputError(NEEDS_BY)
        pair, tuning = data.origin.score_pair, rule._scale_tuning
        if tuning and not pair:
            refuse_one_logit(data.origin.score_column, tuning)
        if pair and pair.is_difference and tuning and not tuning.score_pair:
            low, high = tuning.score_range
            if 0 <= low < high <= 1:
                raise InputError(
                    "These are two logits a row, and the rule was tuned on probabilities. Give "
                    "their softmax, or tune again."
                )
        return cast(RuleT, rule) if isinstance(rule, self.rule_types) else self._adapted(data, rule)

    def is_by_group(self, rule: BaseRule) -> bool:
        """Whether the rule needs each row's segment of ``by``."""
        return rule._needs.segments is not None

    @property
    def may_switch_off(self) -> bool:
        """Whether each key is served only if its own rows meet the constraints."""
        return False

    def _rule_from(self, data: DataT, given: Any) -> RuleT:
        if given is not None:
            return self.accept(data, Rule(given, direction=self.goal.direction))
        scale = data.scale
        if not (scale.whole and scale.low >= -1 and scale.high <= 1):
            raise InputError("These are scores, not 0/1 predictions. Give a rule or a threshold.")
        # Predictions in the labels' own 0/1 coding flag the zeros if zero is the positive class.
        flags_zeros = not self.goal.descending or data.origin.pos_label in (0, -1)
        return self.accept(data, Rule(0, direction="lower") if flags_zeros else Rule(1))

    def _adapted(self, data: DataT, rule: BaseRule) -> RuleT:
        """A rule for other scores than these, if it can serve all the same."""
        raise InputError(
            f"This rule ({rule.describe()}) is for other labels and scores than these. "
            "Give them in the form, and with the options, that it was tuned on."
        )

    def segments(self, data: DataT, rule: RuleT) -> Sequence["Segment"]:
        """Each segment's rows, and the rule that decides on them."""
        return []

    def outcomes_by_group(
        self, data: DataT, tried: Trials[RuleT], sampling: Sampling
    ) -> dict[Label, Outcomes]:
        """With ``by``, the `outcomes` in each segment."""
        return {}

    def assess_together(self, data: DataT, tried: Trials[RuleT], sampling: Sampling) -> Assessment:
        """Judge several rules as one, each on its own rows."""
        of_first = self.assess(data, tried[0][0], sampling)
        outcomes = self.outcomes(data, tried, sampling)
        # Of one rule on all the rows, only the measures of the scores themselves still hold.
        return replace(of_first, _outcomes=outcomes, _profile=None, findings=(), added=())

    def group_measures(self, data: DataT) -> Sequence[Measure]:
        """The measures for a table by group. Empty if a group's confusion matrix gives them all."""
        return [self.goal.measure, *(constraint.measure for constraint in self.goal.constraints)]

    def baseline(
        self,
        data: DataT,
        rule: RuleT,
        sampling: Sampling,
        today: Any = None,
        expected: float | None = None,
    ) -> Baseline | None:
        """What the user's rule of ``today`` comes to, or else the obvious untuned one.

        If ``rule`` was tuned on these rows, ``expected`` is its value without the optimism.
        """
        given = ("today's rule", today) if today is not None else self._alternative(data, rule)
        if given is None:
            return None
        name, other = given[0], self.accept(data, given[1])
        counts, value = self._counts_and_value(data, other, sampling)
        gain = None if today is None else self._gain(data, rule, other, sampling, expected)
        return Baseline(name, counts.plain(), value, gain)

    def _gain(
        self, data: DataT, new: RuleT, old: RuleT, sampling: Sampling, expected: float | None
    ) -> Difference | None:
        """By the jackknife, which needs each unit's outcomes under both rules."""
        if data.origin.labelled or not self.pairs_rules:
            return None
        paired = replace(sampling, paired=True)
        values = {
            name: NoisyValue.of(
                self.outcomes(data, [(rule, ALL_ROWS)], paired), self.goal, NOT_TUNED
            )
            for name, rule in (("new", new), ("old", old))
        }
        if expected is not None:
            # The optimism is itself an estimate, whose error is taken to be as large as it is.
            optimism = abs(values["new"].value - expected)
            resolution = float(np.hypot(values["new"].resolution, optimism))
            values["new"] = replace(values["new"], value=expected, resolution=resolution)
        gap = differences(values, sampling)["new", "old"]
        return gap if self.goal.measure.greater_is_better else -gap

    def _alternative(self, data: DataT, rule: RuleT) -> tuple[str, Any] | None:
        """Its name in a sentence, and whatever `accept` takes."""
        return ("a threshold of 0.5", 0.5) if data.scale.is_probability else None

    def _counts_and_value(
        self, data: DataT, rule: RuleT, sampling: Sampling
    ) -> tuple[Counts, float]:
        outcomes = self.outcomes(data, [(rule, ALL_ROWS)], sampling)
        return outcomes.total, outcomes.value(self.goal.measure, self.goal.zero_division)

    def breakdown(self, data: DataT, rule: RuleT, sampling: Sampling) -> Breakdown | None:
        """For a rule of several parts, what each comes to."""
        return None

    def display(self, data: DataT, rule: RuleT, sampling: Sampling) -> Display:
        """Whatever else a summary and a report should show of the rule."""
        return Display()

    def point(self, data: DataT, name: str, sampling: Sampling) -> Point:
        """One rate where another is fixed, by its name as `threshold_free_name` gives it."""
        raise InputError(f"{name} needs one score, and two classes.")

    def ranked(self, data: DataT) -> Ranked | None:
        """For one score and two classes, what a paired test of AUCs needs."""
        return None

    def mistakes(self, data: DataT, rule: RuleT, labels: Sequence[str]) -> Indices:
        """A number for each wrong decision, the same for all systems given the same ``labels``."""
        raise InputError(f"Systems cannot be compared on {self.subject}. Validate each alone.")

    def drift_signals(self, data: DataT) -> Signals:
        """What would show a change over time."""
        raise InputError(self._refusal("time"))


# A family is given only the data that it read, and the rules that it fitted or accepted.
AnyFamily: TypeAlias = Family[Any, Any]


class Segment(NamedTuple):
    """One segment of ``by``, the rule that decides on it, and the family that judges that."""

    name: Label
    family: AnyFamily
    data: CheckedData
    rule: BaseRule


def record(
    data: CheckedData,
    goal: Goal,
    counts: Counts,
    value: float,
    undefined: int,
    findings: Iterable[Finding],
    ratio: float | None = None,
    together: Found | None = None,
) -> Tuning:
    """What a tuned rule of any kind remembers."""
    origin = data.origin
    return Tuning(
        measure=goal.measure.name,
        method="smooth" if goal.replaces_smooth else goal.method,
        value=float(value),
        counts=Counts(*counts.cells).plain(),
        rows=origin.rows,
        dropped=origin.dropped,
        weighted=origin.weighted,
        pos_label=origin.pos_label,
        label_column=origin.label_column,
        score_column=origin.score_column,
        score_range=(float(data.scale.low), float(data.scale.high)),
        zero_division=goal.zero_division,
        undefined=int(undefined),
        constraints=tuple(map(str, (*goal.constraints, *goal.gaps))),
        guarantee=goal.guarantee,
        prevalence=goal.prevalence,
        cost_ratio=ratio,
        findings=(*findings, *check_origin(origin)),
        measure_saved=goal.measure.is_saved_by_name,
        labelled=origin.labelled,
        score_pair=origin.score_pair,
        background=origin.background,
        category_ids=origin.category_ids,
        file_format=origin.file_format,
        bit_depth=origin.bit_depth,
        pos_index=origin.pos_index if goal.descending else None,
        joint=together is not None,
        best_possible=together.best_possible if together else None,
    )
