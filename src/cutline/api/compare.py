"""`compare`: a stronger model, or cleverer thresholding?"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from cutline.api.comparison import Comparison, Flips, Pair, System
from cutline.api.validate import validation_of
from cutline.arrays import Indices
from cutline.errors import InfeasibleError, InputError, ReversedScoresError
from cutline.inputs.columns import column_names
from cutline.measures import Measure
from cutline.messages import Offer, Option, listed, quoted
from cutline.options import ValidateOptions, make_goal, takes_options, with_defaults
from cutline.rules import BaseRule, Finding, warn_of
from cutline.tasks.door import read_task
from cutline.tasks.task import AnyTask, Tuned
from cutline.uncertainty.differences import NOT_TUNED, NoisyValue, auc_differences, differences
from cutline.uncertainty.estimate import Sampling, make_sampling


@takes_options
def compare(
    y_true: Any,
    systems: Any,
    measure: str | Measure = "f1",
    *,
    thresholds: Mapping[str, Any] | None = None,
    **options: Unpack[ValidateOptions],
) -> Comparison:
    """Compare systems on the same rows, each tuned alike and judged on rows it has not seen.

    Parameters
    ----------
    y_true, measure
        As in `tune`.
    systems : dict, data frame or list of str
        Scores by name, on any scales; or, with ``data``, the names of their columns.
    thresholds : dict, optional
        Each system's own threshold or rule. The gap between them is then split into what is left
        when both are tuned alike, and what thresholding added.
    **options
        Every option of `validate`. ``direction`` may be a dict by name, in which a system that is
        left out flags its higher scores.

    Returns
    -------
    Comparison
        Each system's value, and the gap within each pair.

    Raises
    ------
    InputError
        If there are not two systems, or the data or an option cannot be used.
    InfeasibleError
        If a system has no threshold that meets the constraints.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988), "Comparing the areas under two or more correlated
    receiver operating characteristic curves", Biometrics 44.

    Holm (1979), "A simple sequentially rejective multiple test procedure", Scandinavian Journal
    of Statistics 6.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(1000) < 0.2
    >>> scores = rng.normal(2 * y)
    >>> result = cutline.compare(y, {"a": scores, "b": 2 * scores}, thresholds={"a": 1.5, "b": 0})
    >>> result["a", "b"].tuned.pvalue > 0.9, result["a", "b"].thresholding.pvalue < 0.01
    (True, True)
    """
    scores = _named_scores(systems, thresholds)
    settings = with_defaults(options, {"alongside": tuple(scores.values())}, measure=measure)
    tasks = {}
    for name, direction in _directions(settings["direction"], scores).items():
        own = with_defaults(settings, {"direction": direction})
        tasks[name] = read_task(y_true, scores[name], make_goal(measure, own), own)
    sampling = replace(make_sampling(settings), paired=True)
    result = _compare(tasks, thresholds, settings["cv"], sampling)
    warn_of(result.findings)
    return result


def _named_scores(systems: Any, thresholds: Mapping[str, Any] | None) -> dict[str, Any]:
    if isinstance(systems, list | tuple) and all(isinstance(name, str) for name in systems):
        systems = {name: name for name in systems}
    scores = {str(name): systems[name] for name in column_names(systems) or []}
    if len(scores) < 2:
        raise InputError('Give two or more different systems by name: {"a": scores, "b": others}.')
    has_each = isinstance(thresholds, Mapping) and set(thresholds) == set(scores)
    if thresholds is not None and not has_each:
        raise InputError(f"Give a threshold for each of {listed(scores)}, by name, or for none.")
    return scores


def _directions(given: Any, systems: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        return dict.fromkeys(systems, given)
    if others := [name for name in given if name not in systems]:
        fault = f" names {listed(others)}, but the systems are {listed(systems)}."
        raise InputError(Option("direction"), fault)
    return {name: given.get(name, "higher") for name in systems}


def _tuned(tasks: Mapping[str, AnyTask]) -> dict[str, Tuned[BaseRule]]:
    tuned = {}
    for name, task in tasks.items():
        try:
            with suppress(ReversedScoresError):
                tuned[name] = task.checked_tune()
        except InfeasibleError as error:
            raise InfeasibleError(f"For system {quoted(name)}: ", error.message) from None
    if backwards := [name for name in tasks if name not in tuned]:
        lower = [
            name for name, task in tasks.items() if task.goal.descending == (name in backwards)
        ]
        right = dict.fromkeys(lower, "lower") or "higher"
        raise ReversedScoresError(
            f"The scores of {listed(backwards)} run the wrong way. Check which class is positive, "
            "negate them, or use ",
            Option("direction", right),
            Offer("direction", right),
        )
    return tuned


def _compare(
    tasks: Mapping[str, AnyTask], thresholds: Mapping[str, Any] | None, cv: Any, sampling: Sampling
) -> Comparison:
    first_task = next(iter(tasks.values()))
    goal = first_task.goal
    cv = _repeatable(cv, first_task, sampling)
    labels = sorted({str(name) for task in tasks.values() for name in task.data.names})
    systems = {}
    alike = {}
    given = {}
    mistakes = {}
    findings: list[Finding] = []
    for name, tuned in _tuned(tasks).items():
        task = tasks[name]
        check = validation_of(task, tuned, task.hold_out(tuned, cv, sampling))
        alike[name] = NoisyValue.of(check.forecast.outcomes, goal, check.forecast.retuned)
        systems[name] = System(tuned.rule, check.estimate, None, check.profile)
        findings += [finding.about(quoted(name)) for finding in check.findings]
        rule = task.accept(thresholds[name]) if thresholds else tuned.rule
        mistakes[name] = task.mistakes(rule, labels)
        if thresholds:
            outcomes = task.outcomes(rule, sampling)
            given[name] = NoisyValue.of(outcomes, goal, NOT_TUNED)
            estimate = outcomes.estimate(goal.measure, goal.zero_division)
            systems[name] = replace(systems[name], given=estimate)
    given_gaps = differences(given, sampling)
    added_gaps = differences({name: given[name] - alike[name] for name in given}, sampling)
    ranked = {name: found for name, task in tasks.items() if (found := task.ranked())}
    systems |= {name: replace(systems[name], roc_auc=found.value) for name, found in ranked.items()}
    auc_gaps = auc_differences(ranked, sampling)
    pairs = tuple(
        Pair(
            *pair,
            gap,
            given_gaps.get(pair),
            added_gaps.get(pair),
            _flips(mistakes, *pair),
            auc_gaps.get(pair),
        )
        for pair, gap in differences(alike, sampling).items()
    )
    return Comparison(systems, pairs, tuple(findings), first_task.data.origin.rows, goal, sampling)


def _repeatable(cv: Any, task: AnyTask, sampling: Sampling) -> Any:
    """A generator or an unseeded splitter would give each system other splits."""
    data = task.data
    if cv is None or data.time is not None or isinstance(cv, int):
        return cv
    as_given = np.arange(data.origin.rows) if data.kept is None else np.flatnonzero(data.kept)
    splits = task.splits(cv, sampling.generator("folds"))
    return [(as_given[train], as_given[test]) for train, test in splits]


def _flips(mistakes: Mapping[str, Indices], first: str, second: str) -> Flips:
    first_right = len(np.setdiff1d(mistakes[second], mistakes[first]))
    second_right = len(np.setdiff1d(mistakes[first], mistakes[second]))
    return Flips(first_right + second_right, first_right, second_right)
