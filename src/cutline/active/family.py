"""Two classes and one score, where a plan had a few of the pool's rows labelled."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cutline.active.evidence import PoolEvidence
from cutline.active.log import LabelLog, PlanState, read_answers
from cutline.active.pool import Posterior, Scores
from cutline.active.rounds import PoolOutcomes, ranking_estimates
from cutline.data.checked import CheckedData, Origin
from cutline.data.stream import Stream
from cutline.errors import InfeasibleError, InputError, OneClassError, must_be
from cutline.families.base import Assessment, Family, Trials, Tuned, record
from cutline.families.findings import (
    FEW_ROWS,
    Ranking,
    check_decisions,
    check_undefined,
    cost_ratio,
    weak_scores,
)
from cutline.families.inputs import Inputs
from cutline.families.support import COMMON_OPTIONS, ROW_OPTIONS
from cutline.inference.baseline import Profile
from cutline.inference.differences import NOT_TUNED
from cutline.inference.estimate import Sampling
from cutline.inference.validation import Forecast
from cutline.measures import CATALOGUE, Goal
from cutline.measures.lookup import by_name
from cutline.messages import Message, Option, counted, quoted
from cutline.rules import Finding, Rule, Tuning
from cutline.rules.summary import summarise
from cutline.search.choice import Choice, choose
from cutline.search.exact import place_threshold
from cutline.search.refusal import refusal, unproven
from cutline.search.requirements import admit
from cutline.tally.sources import Resolved
from cutline.tally.tally import Tally

GRAVE_BLANK_SHARE = 0.2


def check_labels_given(log: LabelLog, rounds_done: int, rounds: int) -> Iterator[Finding]:
    """Rows of a round that is still out are not blank, unless it has begun to come back."""
    known = dict(log.labels)
    begun = [b.round for b in log.batches if not known.keys().isdisjoint(b.rows)]
    rounds_done = max([rounds_done, *begun])
    asked = sum(len(batch.rows) for batch in log.batches if batch.round <= rounds_done)
    if blank := asked - len(known):
        yield Finding(
            "blank_labels",
            f"{blank:,} of the {counted(asked, 'row')} asked for have no label. Estimates take "
            "them to be like other rows of their score, and a guarantee takes the worst. They "
            "can still be filled in.",
            grave=blank > GRAVE_BLANK_SHARE * asked,
        )
    if 0 < rounds_done < rounds:
        message = (
            f"Only {rounds_done} of the plan's {rounds} rounds are labelled. Finish the others."
        )
        yield Finding("plan_unfinished", message)


def check_goal(plan: PlanState, goal: Goal) -> Iterator[Finding]:
    """Whether a rule is tuned for other constraints than its plan was made for."""
    planned = " and ".join(plan.constraints)
    if not planned or (planned, plan.guarantee) == (goal.requirements, goal.guarantee):
        return
    options = Message(Option("subject_to", planned))
    if plan.guarantee is not None:
        options = Message(options, " and ", Option("guarantee", plan.guarantee))
    harm = "This rule is not held to that."
    if goal.guarantee is not None:
        harm = "A guarantee of anything else holds only if it was chosen before the last round."
    yield Finding("other_goal", Message("The plan was made with ", options, f". {harm}"), True)


def check_tuned_on_checks(tuning: Tuning | None, origin: Origin, goal: Goal) -> Iterator[Finding]:
    """A plan's exact tests cannot judge a rule that their own labels shaped."""
    if tuning is None or goal.guarantee is None or not origin.is_planned:
        return
    is_own = tuning.labelled == origin.labelled and tuning.rows == origin.rows
    is_covered = set(map(str, goal.constraints)) <= set(tuning.constraints)
    if is_own and not (is_covered and goal.guarantee <= (tuning.guarantee or 0)):
        yield Finding(
            "tuned_on_these_rows",
            "The rule looks to have been tuned on this plan's labels, so they cannot guarantee "
            "anything more of it. Tune with that guarantee, or judge it by a new plan.",
            grave=True,
        )


def check_classes_seen(log: LabelLog) -> Iterator[Finding]:
    seen = {"positive": log.pool.positives.sum(), "negative": log.pool.negatives.sum()}
    noun = min(seen, key=seen.__getitem__)
    if log.labels and seen[noun] < FEW_ROWS and log.pool.unlabelled.any():
        few = counted(seen[noun], noun)
        message = f"With only {few} among the labels, the result depends much on chance."
        yield Finding(f"few_{noun}s", f"{message} Ask the plan for more rows.")


@dataclass(frozen=True)
class PlannedData(CheckedData):
    """The plan's log, with the labels that were given beside it."""

    plan: PlanState
    log: LabelLog
    pool_scores: Scores

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.log.pool, self.log.seed)


class Planned(Family[PlannedData, Rule]):
    """Every count is for the whole pool: known labels where there are any, and else the curve's."""

    subject = "rows chosen by a plan"
    rule_types = (Rule,)
    options = COMMON_OPTIONS - {"by", "joint"} | {"plan", "pos_label", "guarantee"}
    reasons = dict.fromkeys(
        (ROW_OPTIONS - options) | {"prevalence", "ignore_labels"},
        "the plan drew its rows from the whole pool, each row alone, and estimates that pool",
    )

    @cached_property
    def plain_goal(self) -> Goal:
        return self.goal.for_two_classes()

    def read(self, inputs: Inputs) -> PlannedData:
        goal = self.goal
        options = inputs.options
        if options.alongside:
            reason = "A plan is for one system's scores, so it cannot compare. Leave out "
            raise InputError(reason, Option("plan"))
        plan = options.plan
        if not isinstance(plan, PlanState):
            raise must_be("plan", "what cutline.sample gave, or cutline.load read", plan)
        if goal.direction != plan.direction:
            fault = f"The plan is for flagging {plan.direction} scores, which "
            raise InputError(fault, Option("direction", goal.direction), " or the rule does not.")
        stream = Stream.of(inputs.y_score, "y_score", options.data)
        scores = Scores(stream, goal.descending, plan.drop_missing)
        scale = plan._require_same(scores)
        log = plan._log.with_positive(options.pos_label)
        log = log.with_labels(read_answers(inputs.y_true, options.data, log, stream.column.name))
        if not log.labels:
            raise InputError(
                "None of the rows that the plan asked for has a label. Label them first."
            )
        rows = sum(log.survey.bin_rows)
        origin = Origin(
            rows, log.survey.rows - rows, log.positive, labelled=len(log.labels), is_planned=True
        )
        return PlannedData(plan, log, scores, scale=scale, origin=origin)

    def outcomes(self, data: PlannedData, tried: Trials[Rule], sampling: Sampling) -> PoolOutcomes:
        ((rule, _),) = tried
        return PoolOutcomes.of(data.log, *self._parted_at(data, rule.threshold), sampling)

    def fit(self, data: PlannedData) -> Tuned[Rule]:
        pool = data.posterior.pool
        goal = self.plain_goal
        self._require_both_classes(data)
        expected = self._expected(data.posterior)
        evidence = PoolEvidence(data.log, data.posterior, goal)
        cut = self._best_cut(data, evidence)
        choice = Choice(expected, cut, place_threshold(expected, cut, data.scale))
        undefined = math.isnan(goal.measure(choice.counts))
        findings = [
            *check_decisions(expected, choice.counts, goal),
            *check_undefined(goal, undefined),
            *check_goal(data.plan, goal),
            *self._findings(data),
        ]
        value = float(goal.value(choice.counts))
        tuning = record(
            data, self.goal, choice.counts, value, undefined, findings, cost_ratio(choice, goal)
        )
        summary = summarise(expected, cut, choice.threshold, labelled=pool.labelled)
        tuning = replace(tuning, summary=summary)
        return Tuned(
            Rule(choice.threshold, direction=goal.direction, tuning=tuning), {None: choice}
        )

    def rankings(self, data: PlannedData) -> list[Ranking]:
        """Of the labelled rows alone."""
        pool = replace(data.log.pool, rows=data.log.pool.labelled)
        labelled = pool.tally(pool.positives, descending=self.goal.descending)
        other_way = Option("direction", "lower" if self.goal.descending else "higher")
        remedy = Message("Check which class is positive, or make a new plan with ", other_way)
        return [Ranking([labelled], "The pool", remedy)]

    def _require_both_classes(self, data: PlannedData) -> None:
        pool = data.posterior.pool
        if not (pool.positives.any() and pool.negatives.any()):
            absent = "negative" if pool.positives.any() else "positive"
            raise OneClassError(
                f"There is no {absent} among the {counted(pool.labelled.sum(), 'label')}, taking "
                f"{quoted(data.origin.pos_label)} as positive. Label more rows, or check ",
                Option("pos_label"),
            )

    def _expected(self, posterior: Posterior) -> Tally:
        return posterior.pool.tally(posterior.positives, descending=self.goal.descending)

    def _best_cut(self, data: PlannedData, evidence: PoolEvidence) -> int:
        goal = self.plain_goal
        points = evidence.tally.as_points()
        plain = replace(goal, method="exact", guarantee=None)
        if (allowed := admit(evidence, goal)).any():
            return choose(Resolved(points), points, data.scale, plain, allowed).cut
        # If no cut even seems to meet the constraints, this says so.
        choose(Resolved(points), points, data.scale, plain)
        raise unproven(goal) if goal.guarantee is None else _unproven(data.log, goal)

    def _findings(self, data: PlannedData) -> list[Finding]:
        plan = data.plan
        return [
            *check_labels_given(data.log, plan.rounds_done, len(plan.sizes)),
            *check_classes_seen(data.log),
        ]

    def _parted_at(self, data: PlannedData, threshold: float) -> tuple[Posterior, int]:
        """The posterior on bins of which none holds scores on both sides of a threshold."""
        edge = -threshold if self.goal.descending else threshold
        posterior = data.posterior
        pool = posterior.pool
        if ((pool.low <= edge) & (edge < pool.high)).any():
            pool = data.log.labelled(data.pool_scores.binned(np.union1d(pool.high, [edge])))
            posterior = replace(posterior, pool=pool)
        return posterior, int(pool.high.searchsorted(edge, side="right"))

    def _profile(
        self, data: PlannedData, posterior: Posterior, threshold: float, sampling: Sampling
    ) -> Profile:
        profile = Profile.of(self._expected(posterior), threshold, data.scale, self.goal, sampling)
        return replace(profile, is_estimated=True)

    def assess(self, data: PlannedData, rule: Rule, sampling: Sampling) -> Assessment:
        posterior, cut = self._parted_at(data, rule.threshold)
        outcomes = PoolOutcomes.of(data.log, posterior, cut, sampling)
        about_scores = weak_scores(self._expected(data.posterior), outcomes.total, "The pool")
        findings = (*filter(None, [about_scores]), *self._findings(data))
        measures = tuple(by_name(self.goal.measure, *CATALOGUE.values()).values())
        of_scores = ranking_estimates(posterior, sampling)
        return Assessment(
            rule,
            self.goal,
            data.origin,
            outcomes,
            measures,
            findings,
            of_scores,
            self._profile(data, posterior, rule.threshold, sampling),
        )

    def forecast(self, data: PlannedData, tuned: Tuned[Rule], sampling: Sampling) -> Forecast:
        """A posterior mean stays unbiased when a cut is chosen on it, so there is no optimism."""
        choice = tuned.choices[None]
        outcomes = PoolOutcomes.of(data.log, data.posterior, choice.cut, sampling)
        best = data.posterior.best_thresholds(self.plain_goal)
        threshold = sampling.interval(choice.threshold, *best)
        return Forecast(
            outcomes,
            NOT_TUNED,
            "pool",
            tries=0,
            threshold=threshold,
            profile=self._profile(data, data.posterior, choice.threshold, sampling),
        )


def _unproven(log: LabelLog, goal: Goal) -> InfeasibleError:
    remedy: str = "Make a new plan, with more labels or a looser requirement."
    if not any(batch.check for batch in log.batches):
        options = Message(Option("subject_to"), " and ", Option("guarantee"))
        remedy = Message(
            "Only a plan made with ", options, " draws the checks for it, in its last round."
        )
    return refusal(
        f"The {counted(len(log.labels), 'label')} cannot guarantee {goal.requirements} with "
        f"probability {goal.guarantee}.",
        remedy,
    )
