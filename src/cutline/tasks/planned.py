"""Two classes and one score, where a plan had a few of the pool's rows labelled."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cutline.arrays import Floats
from cutline.errors import InfeasibleError, InputError, OneClassError, must_be
from cutline.findings import on_cuts, on_plans
from cutline.findings.evidence import cost_ratio
from cutline.findings.on_cuts import Ranking
from cutline.inputs.checked import CheckedData, Origin
from cutline.inputs.stream import Stream
from cutline.labelling.answers import read_answers
from cutline.labelling.belief import Belief
from cutline.labelling.campaign import Campaign
from cutline.labelling.checking import testing_runs
from cutline.labelling.ledger import Ledger
from cutline.labelling.pool_outcomes import PoolOutcomes, ranking_estimates
from cutline.labelling.survey import Scores
from cutline.measures import CATALOGUE, Counts, Goal
from cutline.measures.lookup import by_name
from cutline.messages import Message, Option, counted, quoted
from cutline.options import Settings
from cutline.rules import Finding, Rule
from cutline.rules.summary import summarise
from cutline.search.choice import Choice, choose
from cutline.search.exact import preferred, tied_best
from cutline.search.placing import place_threshold
from cutline.tally.refine import Resolved
from cutline.tally.tally import Tally
from cutline.tasks.task import Assessment, Task, Tuned
from cutline.uncertainty.differences import NOT_TUNED
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.forecast import Forecast
from cutline.uncertainty.profile import Profile


@dataclass(frozen=True)
class PlannedData(CheckedData):
    """The plan's ledger, with the labels that were given beside it."""

    plan: Campaign
    ledger: Ledger
    pool_scores: Scores


def read_planned(y_true: Any, y_score: Any, goal: Goal, settings: Settings) -> "PlannedTask":
    plan = settings["plan"]
    if not isinstance(plan, Campaign):
        raise must_be("plan", "what cutline.sample gave, or cutline.load read", plan)
    if goal.direction != plan.direction:
        fault = f"The plan is for flagging {plan.direction} scores, which "
        raise InputError(fault, Option("direction", goal.direction), " or the rule does not.")
    stream = Stream.of(y_score, "y_score", settings["data"])
    scores = Scores(stream, goal.descending, plan.drop_missing)
    scale = plan.require_same(scores)
    ledger = plan.ledger.with_positive(settings["pos_label"])
    ledger = ledger.with_labels(read_answers(y_true, settings["data"], ledger, stream.column.name))
    if not ledger.labels:
        raise InputError("None of the rows that the plan asked for has a label. Label them first.")
    rows = sum(ledger.survey.bin_rows)
    origin = Origin(rows, ledger.survey.rows - rows, ledger.positive, labelled=len(ledger.labels))
    return PlannedTask(PlannedData(plan, ledger, scores, scale=scale, origin=origin), goal)


class PlannedTask(Task[PlannedData, Rule]):
    """Every count is for the whole pool: known labels where there are any, and else the curve's."""

    @cached_property
    def plain_goal(self) -> Goal:
        return self.goal.for_two_classes()

    @cached_property
    def belief(self) -> Belief:
        return Belief(self.data.ledger.pool, self.data.ledger.seed)

    def tune(self) -> Tuned[Rule]:
        pool = self.belief.pool
        goal = self.plain_goal
        self._require_both_classes()
        expected = self._tally(self.belief.positives)
        tally = (
            expected
            if goal.method == "smooth"
            else self._tally(pool.filled_in(pool.nearest_labels))
        )
        cut = self._best_cut(tally) if goal.guarantee is None else self._best_proven_cut(tally)
        choice = Choice(expected, cut, place_threshold(expected, cut, self.data.scale))
        undefined = math.isnan(goal.measure(choice.counts))
        findings = [
            *on_cuts.check_decisions(expected, choice.counts, goal),
            *on_cuts.check_undefined(goal, undefined),
            *on_plans.check_goal(self.data.plan, goal),
            *self._findings(),
        ]
        value = float(goal.value(choice.counts))
        tuning = self._record(choice.counts, value, undefined, findings, cost_ratio(choice, goal))
        summary = summarise(expected, cut, choice.threshold, labelled=pool.labelled)
        tuning = replace(tuning, summary=summary)
        return Tuned(
            Rule(choice.threshold, direction=goal.direction, tuning=tuning), {None: choice}
        )

    def rankings(self) -> list[Ranking]:
        """Of the labelled rows alone."""
        pool = self.belief.pool
        labelled = replace(
            self._tally(pool.positives), sums=np.array([[pool.negatives, pool.positives]])
        )
        other_way = Option("direction", "lower" if self.goal.descending else "higher")
        remedy = Message("Check which class is positive, or make a new plan with ", other_way)
        return [Ranking([labelled], "The pool", remedy)]

    def _require_both_classes(self) -> None:
        pool = self.belief.pool
        if not (pool.positives.any() and pool.negatives.any()):
            absent = "negative" if pool.positives.any() else "positive"
            raise OneClassError(
                f"There is no {absent} among the {counted(pool.labelled.sum(), 'label')}, taking "
                f"{quoted(self.data.origin.pos_label)} as positive. Label more rows, or check ",
                Option("pos_label"),
            )

    def _tally(self, positives: Floats) -> Tally:
        return self.belief.pool.tally(positives, descending=self.goal.descending)

    def _best_cut(self, tally: Tally) -> int:
        # No bin can be split, so each stands as one score.
        points = replace(tally, high=tally.low)
        goal = replace(self.plain_goal, method="exact", guarantee=None)
        return choose(Resolved(points), points, self.data.scale, goal).cut

    def _best_proven_cut(self, tally: Tally) -> int:
        goal = self.plain_goal
        ledger = self.data.ledger
        assert goal.guarantee is not None
        proof = ledger.proof(ledger.survey.pool, goal.guarantee)
        runs = []
        if proof.checks:
            runs = testing_runs(Belief(ledger.before_checks, ledger.seed), goal, proof.checks)
        merit = np.where(proof.proven(goal, runs), goal.merit(tally.counts), -np.inf)
        if (tied := tied_best(merit, goal)).any():
            return int(preferred(tied, tally.counts))
        self._best_cut(tally)  # If no cut even seems to meet the constraints, this says so.
        remedy: str = "Make a new plan, with more labels or a looser requirement."
        if not proof.checks:
            options = Message(Option("subject_to"), " and ", Option("guarantee"))
            remedy = Message(
                "Only a plan made with ", options, " draws the checks for it, in its last round."
            )
        raise InfeasibleError(
            f"The {counted(len(ledger.labels), 'label')} cannot guarantee {goal.requirements} with "
            f"probability {goal.guarantee}. ",
            remedy,
        )

    def _findings(self) -> list[Finding]:
        plan = self.data.plan
        return [
            *on_plans.check_labels_given(self.data.ledger, plan.rounds_done, len(plan.sizes)),
            *on_plans.check_classes_seen(self.data.ledger),
        ]

    def _parted_at(self, threshold: float) -> tuple[Belief, int]:
        """The belief on bins of which none holds scores on both sides of a threshold."""
        edge = -threshold if self.goal.descending else threshold
        belief = self.belief
        pool = belief.pool
        if ((pool.low <= edge) & (edge < pool.high)).any():
            pool = self.data.ledger.labelled(
                self.data.pool_scores.binned(np.union1d(pool.high, [edge]))
            )
            belief = replace(belief, pool=pool)
        return belief, int(pool.high.searchsorted(edge, side="right"))

    def _counts_and_value(self, rule: Rule, sampling: Sampling) -> tuple[Counts, float]:
        belief, cut = self._parted_at(rule.threshold)
        counts = belief.pool.counts(belief.positives).at(cut)
        return counts, float(self.plain_goal.value(counts))

    def _profile(self, belief: Belief, threshold: float, sampling: Sampling) -> Profile:
        tally = belief.pool.tally(belief.positives, descending=self.goal.descending)
        profile = Profile.of(tally, threshold, self.data.scale, self.goal, sampling)
        return replace(profile, is_estimated=True)

    def assess(self, rule: Rule, sampling: Sampling) -> Assessment:
        belief, cut = self._parted_at(rule.threshold)
        outcomes = PoolOutcomes.of(self.data.ledger, belief, cut, sampling)
        about_scores = on_cuts.weak_scores(
            self._tally(self.belief.positives), outcomes.total, "The pool"
        )
        findings = (*filter(None, [about_scores]), *self._findings())
        measures = tuple(by_name(self.goal.measure, *CATALOGUE.values()).values())
        of_scores = ranking_estimates(belief, sampling)
        return Assessment(
            rule,
            self.goal,
            self.data.origin,
            outcomes,
            measures,
            findings,
            of_scores,
            self._profile(belief, rule.threshold, sampling),
        )

    def forecast(self, tuned: Tuned[Rule], sampling: Sampling) -> Forecast:
        """An average over plausible curves is not flattered by choosing a cut on it."""
        choice = tuned.choices[None]
        outcomes = PoolOutcomes.of(self.data.ledger, self.belief, choice.cut, sampling)
        best = self.belief.best_thresholds(self.plain_goal)
        threshold = sampling.interval(choice.threshold, *best)
        return Forecast(
            outcomes,
            NOT_TUNED,
            "pool",
            tries=0,
            threshold=threshold,
            profile=self._profile(self.belief, choice.threshold, sampling),
        )
