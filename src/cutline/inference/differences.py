"""Paired differences between systems, with their intervals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from cutline.arrays import Floats
from cutline.inference.estimate import Estimate, Ranked, Sampling, effective_units
from cutline.inference.outcomes import Outcomes
from cutline.inference.ranking import Point
from cutline.measures import Counts, Goal
from cutline.measures.averages import mean_of


@dataclass(frozen=True, eq=False)
class Difference(Estimate):
    """The first system's value minus the second's.

    Attributes
    ----------
    value, low, high : float
        The gap and its interval, which with several pairs is widened by Bonferroni's rule.
    pvalue : float
        For no gap, two-sided; with several pairs, adjusted by Holm's rule.

    References
    ----------
    Holm (1979), "A simple sequentially rejective multiple test procedure", Scandinavian Journal
    of Statistics 6.

    Examples
    --------
    >>> print(-cutline.Difference(0.05, 0.01, 0.09, pvalue=0.02))
    -0.050 (-0.090 to -0.010)
    """

    pvalue: float

    def __neg__(self) -> "Difference":
        return Difference(-self.value, -self.high, -self.low, self.pvalue)


@dataclass(frozen=True)
class Retuned:
    """A measure on each resample, with the rule tuned again (``tuned``) and held ``fixed``.

    The variance due to choosing a rule is var(tuned) - var(fixed). ``most_freedom`` caps its
    degrees of freedom, since more resamples cannot add to what the rows themselves show.
    """

    tuned: Floats
    fixed: Floats | float = 0.0
    most_freedom: float = math.inf

    @classmethod
    def of_cuts(cls, moved: Counts, held: Counts, goal: Goal) -> Self:
        """From the bootstrap of one threshold.

        ``moved`` has the counts of each resample's cut on all the rows, and ``held`` those of the
        returned cut on each resample. Resamples choose only among the m rows near the cut, so the
        variance has m / 2 degrees of freedom, as a sample quantile's does. Here m is the effective
        number of distinct values that the resamples reach.
        """
        values = goal.value(moved)
        fixed = goal.value(held)
        _, times_chosen = np.unique(values, return_counts=True)
        freedom = max(float(effective_units(times_chosen.astype(float))) / 2, 1)
        # Under a constraint the two sources of error can be positively correlated: a favourable
        # sample has better counts, and also allows a better cut. Their covariance is then kept.
        if goal.constraints and np.isfinite([values, fixed]).all():
            together = values + fixed
            if _variance(together) > _variance(values) + _variance(fixed):
                return cls(together, fixed, freedom)
        return cls(values, most_freedom=freedom)

    @property
    def variance(self) -> float:
        return max(_variance(self.tuned) - _variance(np.atleast_1d(self.fixed)), 0)

    @property
    def freedom(self) -> float:
        return min(_freedom(self.tuned), self.most_freedom)

    def times(self, factor: float) -> "Retuned":
        return Retuned(self.tuned * factor, self.fixed * factor, self.most_freedom)

    def __sub__(self, other: "Retuned") -> "Retuned":
        variances = np.array([self.variance, other.variance])
        freedom = _freedom_of_sum(variances, np.array([self.most_freedom, other.most_freedom]))
        first, second = self, other
        if len(self.tuned) > 1 and len(other.tuned) > 1:
            # One system may be retuned on halves, and the other on more numerous resamples.
            count = min(len(self.tuned), len(other.tuned))
            first, second = self._first(count), other._first(count)
        return Retuned(first.tuned - second.tuned, first.fixed - second.fixed, freedom)

    def _first(self, count: int) -> "Retuned":
        return Retuned(self.tuned[:count], np.broadcast_to(self.fixed, self.tuned.shape)[:count])


NOT_TUNED = Retuned(np.zeros(1))


@dataclass(frozen=True)
class NoisyValue:
    """A value, and three sources of error whose variances add up.

    ``jackknife`` holds the value with each unit left out and the decisions held fixed, which gives
    the sampling error. ``retuned`` gives the error of choosing the rule. ``resolution`` is half the
    largest change that one unit makes, and keeps a smaller gap from being significant. Each of the
    ``tuned_rules`` fits these units better than it will fit new ones, and so costs a degree of
    freedom.
    """

    value: float
    jackknife: Floats
    retuned: Retuned
    resolution: float
    tuned_rules: int = 0

    @classmethod
    def of(cls, outcomes: Outcomes, goal: Goal, retuned: Retuned) -> Self:
        units = outcomes.unit_count
        all_but_one = (1 - np.eye(units)) * units / max(units - 1, 1)
        jackknife = outcomes.values(goal.measure, all_but_one, goal.zero_division)
        value = outcomes.value(goal.measure, goal.zero_division)
        if np.isinf([value, *jackknife, *retuned.tuned]).any():
            # An unbounded measure has reached infinity, so no gap is evidence of anything.
            return cls(value, np.zeros(units), NOT_TUNED, math.inf)
        resolution = float(np.nan_to_num(np.abs(jackknife - value)).max()) / 2
        return cls(value, jackknife, retuned, resolution, tuned_rules=int(len(retuned.tuned) > 1))

    @property
    def _unit_freedom(self) -> float:
        return max(_freedom(self.jackknife) - self.tuned_rules, 1)

    @property
    def _variances(self) -> Floats:
        sampling = (len(self.jackknife) - 1) * _variance(self.jackknife)
        sampling *= _freedom(self.jackknife) / self._unit_freedom
        return np.array([sampling, self.retuned.variance, self.resolution**2])

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self._variances.sum()))

    @property
    def freedom(self) -> float:
        """The degrees of freedom of the standard error."""
        if not 0 < self.standard_error < math.inf:
            return 1.0
        known_to = np.array([self._unit_freedom, self.retuned.freedom, math.inf])
        return min(_freedom_of_sum(self._variances, known_to), self._unit_freedom)

    def __sub__(self, other: "NoisyValue") -> "NoisyValue":
        return NoisyValue(
            self.value - other.value,
            self.jackknife - other.jackknife,
            self.retuned - other.retuned,
            max(self.resolution, other.resolution),
            self.tuned_rules + other.tuned_rules,
        )


def _variance(values: Floats) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.var()) if defined.size else 0.0


def _freedom(values: Floats) -> float:
    """The degrees of freedom of the values' variance: 3 n / kurtosis - 1, from 1 to n - 1.

    That is n - 1 for normal values, and fewer if a few values make up most of the variance.
    """
    squares = (values[~np.isnan(values)] - mean_of(values)) ** 2
    if not squares.any():
        return max(len(values) - 1, 1)
    return float(np.clip(3 * effective_units(squares) - 1, 1, max(len(squares) - 1, 1)))


def _freedom_of_sum(variances: Floats, freedoms: Floats) -> float:
    """Satterthwaite (1946): sum(v) ** 2 / sum(v ** 2 / df), for a sum of variances v."""
    shares = variances / (variances.sum() or 1)
    return float(1 / max(shares**2 @ (1 / freedoms), 1e-12))


def differences(
    values: Mapping[str, NoisyValue], sampling: Sampling
) -> dict[tuple[str, str], Difference]:
    """The difference within each pair of systems, adjusted for the number of pairs."""
    pairs = combinations(values, 2)
    gaps = {(first, second): values[first] - values[second] for first, second in pairs}
    return _tested(
        {pair: (gap.value, gap.standard_error, gap.freedom) for pair, gap in gaps.items()}, sampling
    )


def auc_differences(
    values: Mapping[str, Ranked], sampling: Sampling
) -> dict[tuple[str, str], Difference]:
    """The paired DeLong test of each pair."""
    gaps = {}
    for first, second in combinations(values, 2):
        gap = values[first].value - values[second].value
        gaps[first, second] = gap, *values[first].error_of_gap(values[second])
    return _tested(gaps, sampling)


def point_differences(
    points: Mapping[str, Point], sampling: Sampling
) -> dict[tuple[str, str], Difference]:
    """The difference within each pair, with a standard error from their paired draws."""
    gaps = {}
    for (first, point), (second, other) in combinations(points.items(), 2):
        error = float(np.std(point.draws - other.draws))
        gaps[first, second] = point.estimate.value - other.estimate.value, error, math.inf
    return _tested(gaps, sampling)


def _tested(
    gaps: Mapping[tuple[str, str], tuple[float, float, float]], sampling: Sampling
) -> dict[tuple[str, str], Difference]:
    """Student's t tests, from each gap's size, standard error and degrees of freedom.

    Intervals are adjusted for the number of gaps by Bonferroni's rule, and p-values by Holm's.
    """
    from scipy.special import stdtr, stdtrit

    if not gaps:
        return {}
    sizes, errors, freedom = np.array(list(gaps.values())).T
    freedom = np.minimum(freedom, 1e12)
    reach = errors * stdtrit(freedom, 1 - (1 - sampling.confidence_level) / (2 * len(gaps)))
    centres = np.where(np.isinf(errors), 0, sizes)
    pvalues = _holm(2 * stdtr(freedom, -np.abs(centres) / np.maximum(errors, 1e-12)))
    rows = np.column_stack([sizes, centres - reach, centres + reach, pvalues]).tolist()
    return {pair: Difference(*row) for pair, row in zip(gaps, rows, strict=True)}


def _holm(pvalues: Floats) -> Floats:
    order = np.argsort(pvalues)
    adjusted = np.empty_like(pvalues)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(adjusted, 1)


def is_clear_gain(new: Outcomes, old: Outcomes, goal: Goal, n_errors: float) -> bool:
    """Whether ``new`` beats ``old`` by over ``n_errors`` paired jackknife standard errors."""
    n_units = new.unit_count
    weights = np.vstack([np.ones(n_units), 1 - np.eye(n_units)])
    of_new, of_old = (side.values(goal.measure, weights, goal.zero_division) for side in (new, old))
    gain, *without_each = goal.measure.sign * (of_new - of_old)
    return bool(gain > n_errors * np.sqrt((n_units - 1) * np.var(without_each)))
