"""Paired differences between systems that were judged on the same units of rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from cutline.arrays import Floats
from cutline.measures import Goal
from cutline.uncertainty.bootstrap import Bootstrap
from cutline.uncertainty.estimate import Estimate, Sampling
from cutline.uncertainty.outcomes import Outcomes


@dataclass(frozen=True)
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
class NoisyValue:
    """A value, and three sources of its error.

    ``jackknife`` is the value without each unit, the decisions held fixed. ``retuned`` is the
    value of each resample's threshold, which adds the noise of choosing one. ``grain`` is half
    of what one unit can change, below which no gap is evidence of anything.
    """

    value: float
    jackknife: Floats
    retuned: Floats
    grain: float

    @classmethod
    def of(cls, outcomes: Outcomes, goal: Goal, bootstrap: Bootstrap | None = None) -> Self:
        units = outcomes.unit_count
        all_but_one = (1 - np.eye(units)) * units / max(units - 1, 1)
        jackknife = outcomes.values(goal.measure, all_but_one, goal.zero_division)
        value = outcomes.value(goal.measure, goal.zero_division)
        retuned = bootstrap.values if bootstrap else np.zeros(1)
        if np.isinf([value, *jackknife, *retuned]).any():
            # An unbounded measure has reached infinity, so no gap is evidence of anything.
            return cls(value, np.zeros(units), np.zeros(1), math.inf)
        return cls(
            value, jackknife, retuned, float(np.nan_to_num(np.abs(jackknife - value)).max()) / 2
        )

    @property
    def standard_error(self) -> float:
        sampling = (len(self.jackknife) - 1) * _variance(self.jackknife)
        return float(np.sqrt(sampling + _variance(self.retuned) + self.grain**2))

    def __sub__(self, other: "NoisyValue") -> "NoisyValue":
        parts = self.jackknife - other.jackknife, self.retuned - other.retuned
        return NoisyValue(self.value - other.value, *parts, max(self.grain, other.grain))


def _variance(values: Floats) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.var()) if defined.size else 0.0


def differences(
    values: Mapping[str, NoisyValue], sampling: Sampling
) -> dict[tuple[str, str], Difference]:
    """The gap within each pair, allowing for how many pairs there are."""
    from scipy.special import stdtr, stdtrit

    pairs = combinations(values, 2)
    gaps = {(first, second): values[first] - values[second] for first, second in pairs}
    if not gaps:
        return {}
    freedom = len(next(iter(values.values())).jackknife) - 1
    sizes = np.array([gap.value for gap in gaps.values()])
    errors = np.array([gap.standard_error for gap in gaps.values()])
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
