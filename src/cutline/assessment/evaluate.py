"""`evaluate`: a fixed rule on labelled rows."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cutline.assessment.cautions import of_evaluation
from cutline.assessment.estimate import Estimate, Sampling, make_sampling
from cutline.assessment.evaluation import Evaluation, Requirement
from cutline.assessment.judging import ALL_ROWS, judged
from cutline.assessment.many import ManyOutcomes
from cutline.assessment.outcomes import DRAWS, BinaryOutcomes, Outcomes
from cutline.assessment.per_label import evaluate_many
from cutline.assessment.profile import Profile
from cutline.assessment.ranking import score_measures
from cutline.assessment.rules import as_rule, goal_for
from cutline.errors import InputError, quoted
from cutline.findings.issuing import warn_of
from cutline.findings.on_cuts import of_calibration, of_decisions, of_sample_size
from cutline.findings.on_labels import MOST_NAMED
from cutline.inputs.binary_data import BinaryData
from cutline.inputs.dropping import Reading
from cutline.inputs.problem import has_one_score, read_problem
from cutline.measures.catalogue import CATALOGUE
from cutline.measures.constraints import Constraint, Requirements, parse_constraints
from cutline.measures.counts import CELLS, Counts
from cutline.measures.goal import Direction, Goal
from cutline.measures.measure import Measure, ZeroDivision
from cutline.progress import track
from cutline.rules.groups import GroupRule
from cutline.rules.model import TableModel
from cutline.rules.record import Finding
from cutline.rules.threshold import Rule
from cutline.search.choice import counts_at, resolve_at
from cutline.tally.sources import finest, groups_of, source_of
from cutline.tuning.binary import OneClassError, dropped_rows

BINNED = Finding(
    "binned_scores",
    "The counts are exact. ROC AUC, average precision, the Brier score and log loss come from "
    "narrow bins of scores, so their last digits may be off.",
)


def evaluate(
    y_true: Any,
    y_score: Any,
    rule: Any = None,
    *,
    measure: str | Measure | None = None,
    subject_to: Requirements = None,
    prevalence: float | None = None,
    data: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    by: Any = None,
    pos_label: Any = None,
    direction: Direction | None = None,
    zero_division: ZeroDivision = 0,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
    row_id: Any = None,
    label_name: Any = None,
    confidence_level: float = 0.95,
    rng: Any = 0,
) -> Evaluation:
    """Judge a fixed rule on labelled rows: every measure, each with an interval.

    Parameters
    ----------
    y_true, y_score
        As in `tune`. With no rule, ``y_score`` holds 0/1 predictions.
    rule
        A rule, which brings its own direction and positive class, or a threshold.
    measure
        The measure to put first; by default the rule's own. Costs by row must be given here.
    subject_to
        Requirements to check: see ``result.passed``.
    groups
        Marks rows that belong together, such as one patient's, so that intervals allow for it.
    by
        A group for each row. ``result.by`` then has a result for each group.
    confidence_level, rng
        The intervals' width, and the seed of their draws.

    The other options are those of `tune`.

    Examples
    --------
    >>> import cutline
    >>> result = cutline.evaluate([1, 1, 1, 0, 0], [0.9, 0.8, 0.3, 0.2, 0.1], 0.5)
    >>> result.counts
    Counts(tp=2, fp=0, fn=1, tn=2)
    >>> result["precision"].value, result["precision"].low < 0.5
    (1.0, True)
    """
    if isinstance(rule, TableModel):
        raise InputError("Evaluate a model as evaluate(y_true, model.scores(table), model.rule).")
    if by is None and data is not None and isinstance(rule, GroupRule):
        by = rule.column
    goal = goal_for(rule, measure, direction, zero_division, subject_to, prevalence)
    if pos_label is None and has_one_score(y_score, data):
        pos_label = getattr(rule, "pos_label", None)
    reading = Reading(data, sample_weight, pos_label, drop_missing, ignore_labels, by, groups)
    if isinstance(y_score, str) and row_id is None and label_name is None:
        row_id, label_name = getattr(rule, "long", None) or (None, None)
    reading = replace(
        reading, row_id=row_id, label_name=label_name, classes=getattr(rule, "classes", None)
    )
    rows = read_problem(y_true, y_score, reading, goal)
    sampling = make_sampling(confidence_level, DRAWS, rng)
    result = evaluate_data(rows, as_rule(rule, rows, goal), goal, sampling)
    warn_of(result.findings)
    return result


def evaluate_data(data: Any, rule: Any, goal: Goal, sampling: Sampling) -> Evaluation:
    """`evaluate`, on checked rows."""
    if data.task != "binary":
        result = evaluate_many(data, rule, goal, sampling)
    elif data.by is not None:
        result = _evaluate_groups(data, rule, goal, sampling)
    else:
        result = _evaluate_threshold(data, rule, goal, sampling)
    findings = (
        *of_evaluation(result, data),
        *result.findings,
        *_of_saved_constraints(result),
        *dropped_rows(data.origin),
    )
    requirements = tuple(found for c in goal.constraints for found in _check(c, result))
    return replace(result, findings=findings, requirements=requirements)


def _evaluate_threshold(data: BinaryData, rule: Any, goal: Goal, sampling: Sampling) -> Evaluation:
    goal, source = replace(goal, direction=rule.direction), source_of(data)
    tally = resolve_at(
        source, finest(source).facing(descending=goal.direction == "higher"), rule.threshold
    )
    if goal.prevalence is not None and not tally.rows.any(axis=1).all():
        raise OneClassError("`prevalence` reweighs the two classes, so it needs rows of both.")
    cut = int(tally.cut_at(rule.threshold))
    if data.groups is None and data.amounts is None:
        outcomes = BinaryOutcomes.of_cut(tally, cut, sampling, goal.prevalence)
    else:
        outcomes = BinaryOutcomes.of_units(tally, cut, data, sampling, goal.prevalence)
    grouped = None if data.groups is None else data
    findings = (
        *of_decisions(tally, tally.counts.at(cut), None),
        *of_sample_size(tally, None),
        *of_calibration(tally, rule.threshold, data.scale),
        *([BINNED] if tally.coarse.any() else []),
    )
    return Evaluation(
        rule,
        goal,
        data.origin,
        outcomes,
        tuple(({goal.measure.name: goal.measure} | CATALOGUE).values()),
        score_measures(tally, data.scale, goal.prevalence, sampling, grouped),
        Profile.of(tally, rule.threshold, data.scale, goal, sampling),
        findings,
    )


def _evaluate_groups(data: BinaryData, rule: Any, goal: Goal, sampling: Sampling) -> Evaluation:
    is_plain, each, groups = isinstance(rule, Rule), {}, groups_of(data)
    rules = [rule] * len(groups) if is_plain else rule.rules_for([group for group, _ in groups])
    judging = [(group, rows, own) for (group, rows), own in zip(groups, rules, strict=True)]
    for group, rows, own in track(judging, "Evaluating groups"):
        with suppress(OneClassError):  # Such a group has no value at another prevalence.
            each[group] = _evaluate_threshold(rows, own, goal, sampling)
    whole = _evaluate_threshold(data, rule if is_plain else rule.fallback, goal, sampling)
    if not is_plain:
        if data.is_lazy:
            parts = [counts_at(source_of(r), o.threshold, rule.direction) for _, r, o in judging]
            overview = source_of(data).overview()
            outcomes: Outcomes = BinaryOutcomes.of_parts(parts, overview, sampling, goal.prevalence)
        else:
            outcomes = judged(data, [(rule, ALL_ROWS)], goal, sampling)
        whole = replace(whole, rule=rule, outcomes=outcomes, profile=None, findings=())
    return replace(whole, by=each)


def _check(constraint: Constraint, result: Evaluation) -> list[Requirement]:
    """A plain constraint is checked on each group, and each label that is not switched off."""
    outcomes = result.outcomes
    if result.by:
        return [
            replace(found, constraint=f"{constraint} for {quoted(group)}")
            for group, own in result.by.items()
            for found in _check(constraint, own)
        ]
    if constraint.measure.average or not isinstance(outcomes, ManyOutcomes):
        estimate = outcomes.estimate(constraint.measure, "skip")
        return [Requirement(str(constraint), estimate, bool(constraint.admits(estimate.value)))]
    found = []
    for record in result.labels:
        if record["label"] not in getattr(result.rule, "switched_off", ()):
            value = float(constraint.measure(Counts(*(record[cell] for cell in CELLS))))
            name, estimate = (
                f"{constraint} for {quoted(record['label'])}",
                Estimate(value, math.nan, math.nan),
            )
            found.append(Requirement(name, estimate, bool(constraint.admits(value))))
    return found


def _of_saved_constraints(result: Evaluation) -> Iterator[Finding]:
    tuning = result.rule.tuning
    for constraint in parse_constraints(tuning.constraints if tuning else None):
        # A count of rows means something only for a batch the size of the tuning set.
        checked = [] if constraint.measure.base_name == "flagged" else _check(constraint, result)
        for found in [found for found in checked if not found.met][:MOST_NAMED]:
            message = (
                f"The rule was tuned for {found.constraint}, but here that is {found.estimate}."
            )
            yield Finding("requirement_missed", message)
