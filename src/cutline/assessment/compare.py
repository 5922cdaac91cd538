"""`compare`: a stronger model, or cleverer thresholding?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Unpack

import numpy as np

from cutline.arrays import Floats
from cutline.assessment.comparison import Comparison, Difference, Flips, Pair, System
from cutline.assessment.estimate import Sampling, make_sampling
from cutline.assessment.held_out import shared_splits
from cutline.assessment.judging import ALL_ROWS, judged, mistakes
from cutline.assessment.outcomes import Outcomes
from cutline.assessment.rules import as_rule
from cutline.assessment.validate import RESAMPLES, validate_data
from cutline.errors import InputError, listed, quoted
from cutline.findings.issuing import warn_of
from cutline.inputs.columns import column_names
from cutline.inputs.problem import read_problem
from cutline.measures.goal import Goal
from cutline.measures.measure import Measure
from cutline.rules.record import Finding
from cutline.tuning.options import TuneOptions, read_options


def compare(
    y_true: Any,
    systems: Any,
    measure: str | Measure = "f1",
    *,
    thresholds: Mapping[str, Any] | None = None,
    groups: Any = None,
    cv: Any = None,
    time: Any = None,
    confidence_level: float = 0.95,
    n_resamples: int = RESAMPLES,
    rng: Any = 0,
    **options: Unpack[TuneOptions],
) -> Comparison:
    """Compare systems on the same rows, each tuned alike and judged on rows it has not seen.

    Parameters
    ----------
    systems
        Scores by name, on any scales: a dict or a frame; or, with ``data``, a list of columns.
    thresholds
        Each system's own threshold or rule. The gap between them is then split into what is left
        when both are tuned alike, and what thresholding added.

    The other arguments are those of `validate`.

    Examples
    --------
    >>> import cutline, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(1000) < 0.2
    >>> scores = rng.normal(2 * y)
    >>> result = cutline.compare(y, {"a": scores, "b": 2 * scores}, thresholds={"a": 1.5, "b": 0})
    >>> result["a", "b"].tuned.pvalue > 0.9, result["a", "b"].thresholding.pvalue < 0.01
    (True, True)
    """
    goal, reading = read_options(measure, options, groups=groups, time=time)
    scores = _named_scores(systems, thresholds)
    reading = replace(reading, alongside=tuple(scores.values()))
    rows = {name: read_problem(y_true, s, reading, goal) for name, s in scores.items()}
    sampling = make_sampling(confidence_level, n_resamples, rng)
    result = compare_data(rows, thresholds, goal, cv, sampling)
    warn_of(result.findings)
    return result


def _named_scores(systems: Any, thresholds: Mapping[str, Any] | None) -> dict[str, Any]:
    if isinstance(systems, list | tuple) and all(isinstance(name, str) for name in systems):
        systems = {name: name for name in systems}
    scores = {str(name): systems[name] for name in column_names(systems) or []}
    if len(scores) < 2:
        raise InputError('Give two or more different systems by name: {"a": scores, "b": others}.')
    if thresholds is not None and (
        not isinstance(thresholds, Mapping) or set(thresholds) != set(scores)
    ):
        raise InputError(f"Give a threshold for each of {listed(scores)}, by name, or for none.")
    return scores


@dataclass(frozen=True)
class _Value:
    """A value, and three sources of its error.

    ``jackknife`` is the value without each unit, the decisions held fixed. ``retuned`` is the
    value of each resample's threshold, which adds the noise of choosing one. ``grain`` is half
    of what one unit can change, below which no gap is evidence of anything.
    """

    value: float
    jackknife: Floats
    retuned: Any
    grain: float

    @property
    def standard_error(self) -> float:
        sampling = (len(self.jackknife) - 1) * _variance(self.jackknife)
        return float(np.sqrt(sampling + _variance(self.retuned) + self.grain**2))

    def __sub__(self, other: "_Value") -> "_Value":
        parts = self.jackknife - other.jackknife, self.retuned - other.retuned
        return _Value(self.value - other.value, *parts, max(self.grain, other.grain))


def _variance(values: Any) -> float:
    defined = np.asarray(values)[~np.isnan(values)]
    return float(defined.var()) if defined.size else 0.0


def compare_data(
    rows: Mapping[str, Any],
    thresholds: Mapping[str, Any] | None,
    goal: Goal,
    cv: Any,
    sampling: Sampling,
) -> Comparison:
    """`compare`, on checked rows."""
    systems, tuned, given, rules, findings = {}, {}, {}, {}, []
    cv = shared_splits(next(iter(rows.values())), cv, sampling)
    for name, data in rows.items():
        check = validate_data(data, goal, cv, sampling, paired=True)
        found, rules[name], estimate = check.held_out.bootstrap, check.rule, None
        tuned[name] = _value(check.held_out.outcomes, goal, found.values if found else 0.0)
        if thresholds is not None:
            rules[name] = as_rule(thresholds[name], data, goal)
            outcomes = judged(data, [(rules[name], ALL_ROWS)], goal, sampling)
            given[name] = _value(outcomes, goal, 0.0)
            estimate = outcomes.estimate(goal.measure, goal.zero_division)
        systems[name] = System(check.rule, check.estimate, estimate, check.profile)
        findings += [replace(f, message=f"{quoted(name)}: {f.message}") for f in check.findings]
    names = list(combinations(rows, 2))
    added = {name: given[name] - tuned[name] for name in given}
    gaps = [_differences(values, names, sampling) for values in (tuned, given, added)]
    pairs = tuple(
        Pair(a, b, *parts, _flips(rows[a], rules[a], rows[b], rules[b]))  # type: ignore[call-arg]
        for (a, b), *parts in zip(names, *gaps, strict=True)
    )
    return Comparison(
        systems, pairs, tuple[Finding, ...](findings), data.origin.rows, goal, sampling
    )


def _value(outcomes: Outcomes, goal: Goal, retuned: Any) -> _Value:
    units = outcomes.unit_count
    all_but_one = (1 - np.eye(units)) * units / max(units - 1, 1)
    values = outcomes.values(goal.measure, all_but_one, goal.zero_division)
    value = outcomes.value(goal.measure, goal.zero_division)
    return _Value(value, values, retuned, float(np.nan_to_num(np.abs(values - value)).max()) / 2)


def _differences(
    values: Mapping[str, _Value], pairs: Sequence[tuple[str, str]], sampling: Sampling
) -> list[Any]:
    from scipy.special import stdtr, stdtrit

    if not values:
        return [None] * len(pairs)
    gaps = [values[a] - values[b] for a, b in pairs]
    freedom = len(gaps[0].jackknife) - 1
    sizes = np.array([gap.value for gap in gaps])
    errors = np.array([gap.standard_error for gap in gaps])
    reach = errors * stdtrit(freedom, 1 - (1 - sampling.confidence_level) / (2 * len(gaps)))
    pvalues = _holm(2 * stdtr(freedom, -np.abs(sizes) / np.maximum(errors, 1e-12)))
    columns = np.array([sizes, sizes - reach, sizes + reach, pvalues])
    return [Difference(*row) for row in columns.T.tolist()]


def _holm(pvalues: Floats) -> Floats:
    order, adjusted = np.argsort(pvalues), np.empty_like(pvalues)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(adjusted, 1)


def _flips(first: Any, first_rule: Any, second: Any, second_rule: Any) -> Flips:
    labels = sorted({str(name) for data in (first, second) for name in getattr(data, "names", ())})
    one, other = mistakes(first_rule, first, labels), mistakes(second_rule, second, labels)
    first_right, second_right = len(np.setdiff1d(other, one)), len(np.setdiff1d(one, other))
    return Flips(first_right + second_right, first_right, second_right)
