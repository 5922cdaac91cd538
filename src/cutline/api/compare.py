"""`compare`: a stronger model, or cleverer thresholding?"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack, overload

import numpy as np

from cutline.api.result import Result
from cutline.api.validate import validation_of
from cutline.arrays import Indices
from cutline.display.blocks import Grid, Summary
from cutline.display.words import PARTS
from cutline.errors import InputError
from cutline.inputs.columns import column_names
from cutline.measures import Goal, Measure
from cutline.messages import counted, format_value, listed, quoted
from cutline.options import ValidateOptions, make_goal, takes_options, with_defaults
from cutline.rules import BaseRule, Finding, warn_of
from cutline.rules.codec import to_plain_object
from cutline.tasks.door import read_task
from cutline.tasks.task import AnyTask
from cutline.uncertainty.differences import NOT_TUNED, Difference, NoisyValue, differences
from cutline.uncertainty.estimate import Estimate, Sampling, make_sampling
from cutline.uncertainty.profile import Profile


@takes_options
def compare(
    y_true: Any,
    systems: Any,
    measure: str | Measure = "f1",
    *,
    thresholds: Mapping[str, Any] | None = None,
    **options: Unpack[ValidateOptions],
) -> "Comparison":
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
        Every option of `validate`.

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
    goal = make_goal(measure, settings)
    tasks = {name: read_task(y_true, own, goal, settings) for name, own in scores.items()}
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


def _compare(
    tasks: Mapping[str, AnyTask], thresholds: Mapping[str, Any] | None, cv: Any, sampling: Sampling
) -> "Comparison":
    first_task = next(iter(tasks.values()))
    goal = first_task.goal
    cv = _repeatable(cv, first_task, sampling)
    labels = sorted({str(name) for task in tasks.values() for name in task.data.names})
    systems = {}
    alike = {}
    given = {}
    mistakes = {}
    findings: list[Finding] = []
    for name, task in tasks.items():
        tuned = task.tune()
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
    pairs = tuple(
        Pair(*pair, gap, given_gaps.get(pair), added_gaps.get(pair), _flips(mistakes, *pair))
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


def _flips(mistakes: Mapping[str, Indices], first: str, second: str) -> "Flips":
    first_right = len(np.setdiff1d(mistakes[second], mistakes[first]))
    second_right = len(np.setdiff1d(mistakes[first], mistakes[second]))
    return Flips(first_right + second_right, first_right, second_right)


@dataclass(frozen=True)
class Flips:
    """Decisions on which one system is right and the other wrong.

    Attributes
    ----------
    total, first_right, second_right : int
        How many there are, and on how many of them each system is the right one.

    Examples
    --------
    >>> y = [0, 0, 1, 1] * 20
    >>> result = cutline.compare(y, {"a": [1, 2, 3, 4] * 20, "b": [1, 3, 2, 4] * 20})
    >>> result["a", "b"].flips
    Flips(total=20, first_right=20, second_right=0)
    """

    total: int
    first_right: int
    second_right: int


@dataclass(frozen=True)
class Pair:
    """Two systems. ``given`` is ``tuned`` plus ``thresholding``.

    Attributes
    ----------
    first, second : str
        Their names. Each gap is the first's value minus the second's.
    tuned : Difference
        The gap on unseen rows when both are tuned alike: what a stronger model earns.
    given : Difference or None
        The gap at each system's own threshold; None if none were given.
    thresholding : Difference or None
        The rest: what cleverer thresholding added.
    flips : Flips
        At their own thresholds if given, else at the tuned ones.

    Examples
    --------
    >>> y = [0, 0, 1, 1] * 20
    >>> result = cutline.compare(y, {"a": [1, 2, 3, 4] * 20, "b": [1, 3, 2, 4] * 20})
    >>> result["a", "b"].tuned.value > 0
    True
    """

    first: str
    second: str
    tuned: Difference
    given: Difference | None
    thresholding: Difference | None
    flips: Flips

    def parts(self) -> Iterator[tuple[str, Difference]]:
        """The gaps that there are, each with its attribute's name."""
        return ((part, found) for part in PARTS if (found := getattr(self, part)))


@dataclass(frozen=True)
class System:
    """One of the systems compared.

    Attributes
    ----------
    rule : BaseRule
        Tuned on all rows.
    tuned : Estimate
        Its value on unseen rows, when tuned as all the others were.
    given : Estimate or None
        Its value at its own threshold, if one was given.

    Examples
    --------
    >>> y = [0, 0, 1, 1] * 20
    >>> result = cutline.compare(y, {"a": [1, 2, 3, 4] * 20, "b": [1, 3, 2, 4] * 20})
    >>> result["a"].rule.threshold
    3.0
    """

    rule: BaseRule
    tuned: Estimate
    given: Estimate | None
    profile: Profile | None

    def to_dict(self) -> dict[str, Any]:
        """The threshold and the two values, as plain JSON values."""
        content = {"threshold": self.rule.threshold, "tuned": self.tuned, "given": self.given}
        return to_plain_object(content)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Systems on the same rows. ``result["a"]`` is a `System` and ``result["a", "b"]`` a `Pair`.

    Attributes
    ----------
    systems : dict of System
        By name.
    pairs : tuple of Pair
        Every two of them.
    findings : tuple of Finding
        Each system's, under its name.
    rows : int
        How many rows they share.

    Examples
    --------
    >>> y = [0, 0, 1, 1] * 20
    >>> result = cutline.compare(y, {"a": [1, 2, 3, 4] * 20, "b": [1, 3, 2, 4] * 20})
    >>> result.summary().headline
    'Tuned alike, "a" has a better f1 than "b"'
    """

    systems: Mapping[str, System]
    pairs: tuple[Pair, ...]
    findings: tuple[Finding, ...]
    rows: int
    goal: Goal
    sampling: Sampling

    @overload
    def __getitem__(self, key: str) -> System: ...
    @overload
    def __getitem__(self, key: tuple[str, str]) -> Pair: ...
    def __getitem__(self, key: str | tuple[str, str]) -> System | Pair:
        if isinstance(key, str):
            return self.systems[key]
        for pair in self.pairs:
            if {pair.first, pair.second} == set(key):
                return pair if pair.first == key[0] else _reversed(pair)
        raise KeyError(f"No pair {key}: the systems are {listed(self.systems)}.")

    def _content(self) -> dict[str, object]:
        return {
            "measure": self.goal.measure.name,
            "rows": self.rows,
            "systems": dict(self.systems),
            "pairs": self.pairs,
            "confidence_level": self.sampling.confidence_level,
            "zero_division": self.goal.zero_division,
            "findings": self.findings,
        }

    def _records(self) -> list[dict[str, object]]:
        return [
            {"first": pair.first, "second": pair.second, "gap": part} | vars(found)
            for pair in self.pairs
            for part, found in pair.parts()
        ]

    def summary(self) -> Summary:
        """The two best systems in words, and all of them in tables."""
        ranked = sorted(self.systems, key=lambda n: -self.goal.measure.sign * self[n].tuned.value)
        top = self[ranked[0], ranked[1]]
        measure = self.goal.measure.name
        first, second = map(quoted, ranked[:2])
        if top.tuned.pvalue < 1 - self.sampling.confidence_level:
            headline = f"Tuned alike, {first} has a better {measure} than {second}"
        else:
            headline = f"Tuned alike, {first} and {second} show no clear difference in {measure}"
        gap = f"{top.tuned}, {_pvalue_in_words(top.tuned)}"
        sentences = [f"On {counted(self.rows, 'row')}, the gap is {gap}."]
        if top.given and top.thresholding:
            sentences.append(
                f"At their own thresholds it is {format_value(top.given.value)}: the scores "
                f"account for {format_value(top.tuned.value)} and thresholding for "
                f"{format_value(top.thresholding.value)}."
            )
        sentences.append(
            f"They differ on {counted(top.flips.total, 'decision')}: {first} is right on "
            f"{top.flips.first_right:,} and {second} on {top.flips.second_right:,}."
        )
        grids = [self._systems_grid(), self._gaps_grid()]
        return Summary(headline, sentences, grids, self.findings)

    def _systems_grid(self) -> Grid:
        rows = [
            [name, *(str(value) for value in (system.tuned, system.given) if value)]
            for name, system in self.systems.items()
        ]
        title = f"{self.goal.measure.name} of each system, with its {self.sampling.interval_name}"
        return Grid(title, ["", *PARTS.values()][: len(rows[0])], rows)

    def _gaps_grid(self) -> Grid:
        rows = []
        for pair in self.pairs:
            for part, gap in pair.parts():
                name = f"{pair.first} minus {pair.second}, {PARTS[part]}"
                rows.append([name, format_value(gap.value), gap.span, _pvalue_in_words(gap)])
        title = "Gaps" + (f", adjusted for {len(self.pairs)} pairs" if len(self.pairs) > 1 else "")
        return Grid(title, ["", "gap", self.sampling.interval_name, ""], rows)


def _pvalue_in_words(gap: Difference) -> str:
    return "p < 0.001" if gap.pvalue < 0.001 else f"p = {gap.pvalue:.2g}"


def _reversed(pair: Pair) -> Pair:
    flips = Flips(pair.flips.total, pair.flips.second_right, pair.flips.first_right)
    gaps = -pair.tuned, pair.given and -pair.given, pair.thresholding and -pair.thresholding
    return Pair(pair.second, pair.first, *gaps, flips)
