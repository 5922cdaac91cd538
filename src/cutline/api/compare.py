"""`compare`: a stronger model, or cleverer thresholding?"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from cutline import progress
from cutline.api.comparison import Comparison, Flips, Pair, System
from cutline.api.dispatch import after_the_data, family_of, prepare
from cutline.api.validate import validation_of
from cutline.arrays import ALL_ROWS, Indices
from cutline.data.checked import CheckedData
from cutline.data.columns import column_names
from cutline.errors import InfeasibleError, InputError, ReversedScoresError
from cutline.families.base import AnyFamily, Tuned
from cutline.families.holdout import splits_of
from cutline.inference.differences import (
    NOT_TUNED,
    NoisyValue,
    auc_differences,
    differences,
    point_differences,
)
from cutline.inference.estimate import Sampling, make_sampling
from cutline.measures import Direction, Measure, ZeroDivision
from cutline.measures.goal import Combine, Method, Requirements
from cutline.measures.lookup import operating_point_terms, threshold_free_name
from cutline.messages import Offer, Option, listed, quoted
from cutline.options import Options
from cutline.rules import BaseRule, Finding, warn_of
from cutline.search.refusal import in_context


@progress.showing()
def compare(
    y_true: Any,
    systems: Any = None,
    measure: str | Measure | None = None,
    *,
    thresholds: Mapping[str, Any] | None = None,
    method: Method = "smooth",
    subject_to: Requirements = None,
    guarantee: float | None = None,
    prevalence: float | None = None,
    direction: Direction | Mapping[str, Direction] = "higher",
    zero_division: ZeroDivision | None = None,
    data: Any = None,
    sample_weight: Any = None,
    frequency: Any = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
    by: Any = None,
    joint: bool = False,
    per_group: bool = True,
    combine: Combine | None = None,
    order: Iterable[Any] | None = None,
    background: Any = None,
    otherwise: Any = None,
    hold: int | None = None,
    quiet: int | None = None,
    plan: object = None,
    per_label: bool | None = None,
    per_row: bool = False,
    min_labels: int | None = None,
    max_labels: int | None = None,
    row_id: Any = None,
    label_name: Any = None,
    groups: Any = None,
    cv: Any = None,
    time: Any = None,
    confidence_level: float = 0.95,
    n_resamples: int = 500,
    rng: Any = 0,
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
    direction : {"higher", "lower"} or dict
        For all systems, or by name. One that is left out flags its higher scores.
    method, subject_to, guarantee, prevalence, zero_division, data, sample_weight, frequency
        As in `validate`.
    pos_label, drop_missing, ignore_labels, by, joint, combine, order, background, plan, per_label
        As in `validate`.
    otherwise, hold, quiet
        As in `tune`.
    per_row, min_labels, max_labels, row_id, label_name, groups, cv, time, confidence_level
        As in `validate`.
    per_group, n_resamples, rng
        As in `validate`.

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
    options = Options.of(locals() | {"wants_intervals": True})
    are_objects = isinstance(y_true, Mapping) and all(map(family_of, y_true.values()))
    if are_objects:
        measure = after_the_data(next(iter(y_true.values()), None), systems, measure)[1]
    scores = _named_scores(y_true if are_objects else systems, thresholds)
    point = threshold_free_name(str(measure)) if (terms := operating_point_terms(measure)) else None
    if terms:
        if thresholds or options.subject_to:
            raise InputError(
                f"{measure} fixes each threshold, so give no others, and no constraint."
            )
        said_as = str(measure)
        measure = replace(terms[0], said_as=said_as)
        options = replace(options, subject_to=terms[1], method="exact")
    prepared = {}
    for name, way in _directions(direction, scores).items():
        system_options = replace(options, direction=way, alongside=tuple(scores.values()))
        first, second = (scores[name], None) if are_objects else (y_true, scores[name])
        prepared[name] = prepare(first, second, measure, system_options)
    if len({(type(data), data.truth_by_unit) for _, data in prepared.values()}) > 1:
        raise InputError(
            "The systems are not judged on the same units. Give each all of them, with the same "
            "truth, in the same order."
        )
    sampling = replace(make_sampling(options), paired=True)
    result = _compare(prepared, thresholds, cv, sampling)
    result = _at_point(result, prepared, point) if point else result
    warn_of(result.findings)
    return result


def _at_point(
    result: Comparison, prepared: Mapping[str, tuple[AnyFamily, CheckedData]], name: str
) -> Comparison:
    """The values are of each system's curve at that point, and not of a threshold on new rows."""
    points = {
        system: family.point(data, name, result._sampling)
        for system, (family, data) in prepared.items()
    }
    gaps = point_differences(points, result._sampling)
    systems = {
        system: replace(result[system], tuned=point.estimate) for system, point in points.items()
    }
    pairs = tuple(replace(pair, tuned=gaps[pair.first, pair.second]) for pair in result.pairs)
    return replace(result, systems=systems, pairs=pairs)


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


def _tuned(prepared: Mapping[str, tuple[AnyFamily, CheckedData]]) -> dict[str, Tuned[BaseRule]]:
    tuned = {}
    for name, (family, data) in prepared.items():
        try:
            with suppress(ReversedScoresError):
                tuned[name] = family.checked_fit(data)
        except InfeasibleError as error:
            raise in_context(error, f"For system {quoted(name)}: ") from None
    if backwards := [name for name in prepared if name not in tuned]:
        lower = [
            name
            for name, (family, _) in prepared.items()
            if family.goal.descending == (name in backwards)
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
    prepared: Mapping[str, tuple[AnyFamily, CheckedData]],
    thresholds: Mapping[str, Any] | None,
    cv: Any,
    sampling: Sampling,
) -> Comparison:
    first_family, first_data = next(iter(prepared.values()))
    goal = first_family.goal
    cv = _repeatable(cv, first_data, sampling)
    labels = sorted({str(name) for _, data in prepared.values() for name in data.names})
    systems = {}
    alike = {}
    given = {}
    mistakes = {}
    findings: list[Finding] = []
    for name, tuned in _tuned(prepared).items():
        family, data = prepared[name]
        check = validation_of(family, data, tuned, cv, sampling)
        alike[name] = NoisyValue.of(check._forecast.outcomes, goal, check._forecast.retuned)
        systems[name] = System(tuned.rule, check.estimate, None, check._profile)
        findings += [finding.about(quoted(name)) for finding in check.findings]
        rule = family.accept(data, thresholds[name]) if thresholds else tuned.rule
        mistakes[name] = family.mistakes(data, rule, labels)
        if thresholds:
            outcomes = family.outcomes(data, [(rule, ALL_ROWS)], sampling)
            given[name] = NoisyValue.of(outcomes, goal, NOT_TUNED)
            estimate = outcomes.estimate(goal.measure, goal.zero_division)
            broken = tuple(
                constraint.words
                for constraint in goal.constraints
                if not constraint.admits(outcomes.value(constraint.measure, "skip"))
            )
            systems[name] = replace(systems[name], given=estimate, broken=broken)
    given_gaps = differences(given, sampling)
    added_gaps = differences({name: given[name] - alike[name] for name in given}, sampling)
    ranked = {
        name: found for name, (family, data) in prepared.items() if (found := family.ranked(data))
    }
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
    return Comparison(systems, pairs, tuple(findings), first_data.origin.rows, goal, sampling)


def _repeatable(cv: Any, data: CheckedData, sampling: Sampling) -> Any:
    """A generator or an unseeded splitter would give each system other splits."""
    if cv is None or data.time is not None or isinstance(cv, int):
        return cv
    as_given = np.arange(data.origin.rows) if data.kept is None else np.flatnonzero(data.kept)
    splits = splits_of(data, cv, sampling.generator("folds"))
    return [(as_given[train], as_given[test]) for train, test in splits]


def _flips(mistakes: Mapping[str, Indices], first: str, second: str) -> Flips:
    first_right = len(np.setdiff1d(mistakes[second], mistakes[first]))
    second_right = len(np.setdiff1d(mistakes[first], mistakes[second]))
    return Flips(first_right + second_right, first_right, second_right)
