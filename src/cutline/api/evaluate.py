"""`evaluate`: a fixed rule on labelled rows."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any, Literal, Unpack

import numpy as np

from cutline.api.evaluation import Evaluation, asked_for
from cutline.api.gating import (
    check_saved_requirements,
    saved_requirements,
    with_requirements,
)
from cutline.errors import InputError, OneClusterError, one_of
from cutline.findings import on_judging, on_plans
from cutline.inputs.predictions import as_scores
from cutline.inputs.same_value import Label
from cutline.measures import Direction
from cutline.measures.catalogue import DEFAULT_MEASURE
from cutline.measures.lookup import threshold_free_name
from cutline.measures.measure import Measure
from cutline.messages import Option, listed, quoted
from cutline.options import EvaluateOptions, Settings, make_goal, takes_options, with_defaults
from cutline.progress import track
from cutline.rules import BaseRule, Finding, warn_of
from cutline.rules.needs import Needs
from cutline.tasks.door import as_tuned, read_task
from cutline.tasks.task import AnyTask
from cutline.uncertainty.estimate import Sampling, make_sampling


@takes_options
def evaluate(
    y_true: Any,
    y_score: Any,
    rule: Any = None,
    *,
    measure: str | Measure | None = None,
    direction: Direction | None = None,
    baseline: Any = None,
    show: str | Iterable[str] | None = None,
    intervals: Literal["default", "classical"] = "default",
    **options: Unpack[EvaluateOptions],
) -> Evaluation:
    """Judge a fixed rule on labelled rows: every measure, each with an interval.

    Parameters
    ----------
    y_true, y_score : array-like or str
        As in `tune`. With no rule, ``y_score`` holds predictions. For a `TableModel` it is
        the frame of raw columns, whose other columns can then be given by name.
    rule : BaseRule, float, sequence or mapping, optional
        A rule, which brings its own direction, positive class and groups; a threshold; or one
        for each label, score or cut point. `Bands` are judged whole.
    measure : str or Measure, optional
        The measure to put first; by default the rule's own. Your own measure, and costs by row,
        must be given again here.
    direction : {"higher", "lower"}, optional
        Which scores a bare threshold flags; by default the higher.
    baseline : BaseRule or float, optional
        Today's rule, to show the gain against. By default, the obvious untuned one.
    show : str or list of str, optional
        The measures to print, in your own words for them; ``"diagnostic"`` for a diagnostic
        study's six; or ``"all"``. By default about eight. Any can be had by name all the same.
    intervals : {"default", "classical"}
        ``"classical"`` gives Wilson's for proportions, DeLong's for ROC AUC and the log method's
        for likelihood ratios. They are for two classes, and independent rows of equal weight.
    subject_to : str or list of str, optional
        Requirements to check: see ``result.verdict`` and ``result.passed``.
    guarantee : float, optional
        Judge them by exact tests, and pass only if the verdict is "met". A rule that misses one
        on new rows then passes with a chance of at most ``1 - guarantee``.
    by : array-like or str, optional
        A group for each row. ``result.by`` then has a result for each group.
    joint : bool
        With ``by``, the requirements are for all rows together. A joint rule says so itself.
    combine, order, background
        As in `tune`, where the rule does not bring them.
    plan : Plan, optional
        From `sample`. The counts and measures are then estimates for the whole pool.
    groups, confidence_level, rng
        As in `validate`.
    data, sample_weight, frequency, pos_label, drop_missing, ignore_labels, row_id, label_name
        How to read the rows, as in `tune`.
    zero_division, prevalence
        How to measure them, as in `tune`.

    Returns
    -------
    Evaluation
        The counts, the measures, the requirements and the findings.

    Raises
    ------
    InputError
        If the data or an option cannot be used, or the rule is for another kind of task.

    Examples
    --------
    >>> result = cutline.evaluate([1, 1, 1, 0, 0], [0.9, 0.8, 0.3, 0.2, 0.1], 0.5)
    >>> result.counts
    Counts(tp=2, fp=0, fn=1, tn=2)
    >>> result["precision"].value, result["precision"].low < 0.5
    (1.0, True)
    """
    settings = with_defaults(options, {"direction": direction} if direction else {})
    given = rule if isinstance(rule, BaseRule) else None
    if given:
        if direction not in (None, given.direction):
            fault = f"The rule flags {given.direction} scores, so leave out "
            remedy = ". If these run the other way, tune a rule on them."
            raise InputError(fault, Option("direction"), remedy)
        if given.needs.features:
            table = settings["data"] if y_score is None else y_score
            settings["data"] = table if settings["data"] is None else settings["data"]
            y_score = given.scores(table)
        rule = given.on_scores()
        settings = as_tuned(rule, y_score, settings)
    if rule is None and settings["plan"] is None:
        y_score = as_scores(y_true, y_score, settings["data"])
    tuning = given.tuning if given else None
    wanted = given.saved_measure() if given and measure is None else measure
    goal = make_goal(DEFAULT_MEASURE if wanted is None else wanted, settings)
    task = read_task(y_true, y_score, goal, settings, _needs_of(rule))
    shown = asked_for(show)
    sampling = replace(
        make_sampling(settings),
        classical=one_of("intervals", intervals, ("default", "classical")) == "classical",
        asked=tuple(filter(None, map(threshold_free_name, shown))),
    )
    accepted = task.accept(rule)
    if sampling.classical:
        _require_plain_rows(accepted, settings)
    result = _with_backdrop(_evaluation(task, accepted, sampling), task, baseline)
    if rule is None or task.data.scale.is_zero_or_one:
        result = _of_predictions(result)
    result = replace(result, show=shown)
    for name in set(shown) - {"all"}:
        result[name]  # An unknown name is an error now, and not when the result is printed.
    leaks = [
        *on_judging.check_training_rows(given, task.data),
        *on_judging.check_leakage(tuning, task.data, result.counts),
        *on_plans.check_tuned_on_checks(tuning, result.origin, result.goal),
    ]
    if leaks and goal.guarantee is not None:
        raise InputError(
            Option("guarantee"), " needs rows that did not shape the rule. ", leaks[0].message
        )
    own = saved_requirements(result, tuning)
    findings = (
        *leaks,
        *_check_undefined(result),
        *on_judging.check_prevalence(tuning, result.goal, result.counts),
        *on_judging.check_lost_measure(None if wanted else tuning),
        *on_judging.check_clusters(result.origin, result.outcomes.unit_count),
        *_check_intervals(result),
        *result.findings,
        *check_saved_requirements(own),
        *on_judging.check_origin(result.origin),
    )
    warn_of(findings)
    return with_requirements(replace(result, findings=findings, own_requirements=own))


def _needs_of(rule: Any) -> Needs | None:
    """Several bare thresholds tell that a truth with a column for each label is of tags."""
    if isinstance(rule, BaseRule):
        return rule.needs
    return Needs("labels") if isinstance(rule, Mapping) or np.ndim(rule) else None


def _evaluation(task: AnyTask, rule: BaseRule, sampling: Sampling) -> Evaluation:
    by = {}
    for segment, part, own_rule in track(task.segments(rule), "Evaluating groups"):
        try:
            by[segment] = _evaluation(part, own_rule, sampling)
        except OneClusterError as error:
            raise InputError(f"Within {quoted(segment)}: ", error.message) from None
    return Evaluation(**vars(task.assess(rule, sampling)), by=by)


def _with_backdrop(result: Evaluation, task: AnyTask, today: Any) -> Evaluation:
    sampling = result.outcomes.sampling
    judged = (
        task
        if result.measures[0] == task.goal.measure
        else replace(task, goal=replace(task.goal, measure=result.measures[0]))
    )
    baseline = judged.baseline(result.rule, sampling, today)
    is_itself = today is None and baseline and baseline.counts.cells == result.counts.cells
    return replace(
        result,
        baseline=None if is_itself else baseline,
        breakdown=task.breakdown(result.rule, sampling),
    )


def _require_plain_rows(rule: BaseRule, settings: Settings) -> None:
    classical = Option("intervals", "classical")
    if rule.needs.classes or rule.needs.scores == "labels":
        raise InputError(classical, " is for two classes. Leave it out.")
    for name in ("sample_weight", "groups", "prevalence", "plan"):
        if settings.get(name) is not None:
            reason = " holds only for independent rows of equal weight, so not with "
            raise InputError(
                classical, reason, Option(name), ". The default intervals allow for that."
            )


def _of_predictions(result: Evaluation) -> Evaluation:
    """Decisions that were already made have no ranking or probabilities to measure."""
    by = {segment: _of_predictions(own) for segment, own in result.by.items()}
    return replace(result, of_scores={}, by=by)


def _check_intervals(result: Evaluation) -> Iterator[Finding]:
    """Of all rows together, or else of the first group that has a doubt."""
    doubts = list(on_judging.check_intervals(result.outcomes, result.goal, result.measures))
    if result.outcomes.sampling.classical and "roc_auc" in result.of_scores:
        doubts += on_judging.check_delong(result["roc_auc"].value, result.counts)
    for name, own in result.by.items():
        doubts += [doubt.about(f"Group {quoted(name)}") for doubt in _check_intervals(own)]
    return iter(doubts[:1])


def _groups_with_undefined(result: Evaluation) -> list[Label]:
    parts = [own.outcomes for own in result.by.values()]
    if not parts:
        return []
    return list(compress(result.by, parts[0].have_undefined(parts, result.measures)))


def _check_undefined(result: Evaluation) -> Iterator[Finding]:
    where = listed(result.undefined) if result.undefined else ""
    if not where and (groups := _groups_with_undefined(result)):
        where = f"group {listed(groups, most=5)}"
    is_main = math.isnan(result.outcomes.value(result.measures[0], "skip"))
    return on_judging.check_convention(where, result.goal, grave=is_main)
