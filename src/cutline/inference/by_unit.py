"""The outcomes of decisions in each unit, such as an image, and in each category."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.inference.by_key import KeyedOutcomes
from cutline.inference.constants import MIN_EFFECTIVE_CLUSTERS
from cutline.inference.estimate import (
    PRIOR_ROWS,
    Estimate,
    Sampling,
    effective_units,
    gamma_draws,
    unit_weights,
)
from cutline.inference.outcomes import UNIT_DRAWS
from cutline.measures import Counts, Measure, ZeroDivision
from cutline.measures.averages import over_labels
from cutline.measures.goal import Constraint
from cutline.messages import counted
from cutline.search.pvalues import mean_pvalues


@dataclass(frozen=True)
class UnitOutcomes(KeyedOutcomes):
    """Counts for each unit, and for the pools of units that are resampled together.

    ``units`` has each unit's counts, and ``pool`` the index of each unit's pool. ``pools`` has
    counts of shape (pools, categories). ``independent`` is the number of independent units, or
    clusters of units, in all the pools together. ``times`` is how often each unit counts, which is
    not 1 only after a correction for optimism.
    """

    units: Counts
    pool: Indices
    pools: Counts
    independent: int
    sampling: Sampling
    _: KW_ONLY
    times: Floats | float = 1.0
    correction: Counts | None = None
    is_off: Bools | bool = False

    @property
    def unit_count(self) -> int:
        return len(self.pools.tp)

    @cached_property
    def by_cluster(self) -> Counts:
        return self.pools.map(lambda cell: cell.sum(axis=1))

    @property
    def by_key(self) -> Counts:
        return self.pools

    @property
    def size(self) -> float:
        return float(self._times.sum())

    @property
    def _times(self) -> Floats:
        return np.broadcast_to(self.times, len(self.pool))

    def plus(self, other: Self, times: float) -> Self:
        return replace(
            self,
            units=Counts(*np.concatenate([self.units.cells, other.units.cells], axis=1)),
            pool=np.r_[self.pool, other.pool],
            pools=self.pools.plus(other.pools.times(times)),
            times=np.r_[self._times, times * other._times],
        )

    def with_keys(self, seen: Counts, optimism: Counts) -> Self:
        correction = optimism.map(lambda cell: -cell.sum(axis=0))
        return replace(self, pools=seen.minus(optimism), correction=correction)

    def _weighted(self, weights: Floats) -> Counts:
        # Counts that were corrected for optimism may have gone a little below zero.
        return self.pools.map(lambda cell: np.maximum(weights @ cell, 0) * self.batch)

    def is_mean(self, measure: Measure) -> bool:
        """Whether the measure is computed in each unit and then averaged."""
        return measure.average == "samples"

    def _totals(self, measure: Measure, zero_division: ZeroDivision) -> tuple[Floats, Floats]:
        """For each pool: the sum of its units' values, and how many units have one."""
        values = measure(self.units, zero_division)
        sums, units = (
            np.bincount(self.pool, per_unit * self.times, self.unit_count).astype(np.float64)
            for per_unit in (np.nan_to_num(values), ~np.isnan(values))
        )
        return sums, units

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        if self.is_mean(measure):
            sums, units = self._totals(measure, zero_division)
            with np.errstate(invalid="ignore"):
                return np.clip(weights @ sums / (weights @ units), *measure.bounds)
        return over_labels(measure, self._weighted(weights), zero_division)

    def undefined(self, measure: Measure) -> int:
        parts = {"samples": self.units, "macro": self.pools.map(lambda cell: cell.sum(axis=0))}
        return int(np.isnan(measure(parts.get(measure.average or "", self.total))).sum())

    @cached_property
    def weights(self) -> Floats:
        """Bayesian bootstrap weights, of shape (draws, pools)."""
        sizes = np.array([self.by_cluster.fp, self.by_cluster.positives])
        return unit_weights(sizes, UNIT_DRAWS, self.sampling)

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        """A Bayesian bootstrap of the pools, widened by half a pseudo-unit.

        The pseudo-unit is all right in one set of draws and all wrong in another. It stands for
        kinds of unit that the sample missed.
        """
        value = self.value(measure, zero_division)
        half = gamma_draws(PRIOR_ROWS, 0, UNIT_DRAWS)
        draws = self.values(measure, self.weights, zero_division)
        if self.is_mean(measure):
            seen = measure(self.units, 0)
            ends = (
                end if np.isfinite(end) else 2 * seen.max() or measure.unit
                for end in measure.bounds
            )
            share = half / (half + self.independent)
            return self.sampling.interval(value, *(draws + share * (end - draws) for end in ends))
        counts = self._with_uncertain_correction(self._weighted(self.weights))
        # Each of k categories gets 1 / sqrt(k) of the pseudo-unit. A whole one in each would move
        # all categories the same way, whereas their chance errors partly cancel.
        is_on = ~np.broadcast_to(self.is_off, counts.tp.shape[1])
        size = np.maximum(self.pools.positives.sum(axis=0) / self.independent, 1)
        more = half[:, None] * size * is_on / np.sqrt(max(is_on.sum(), 1))
        extremes = Counts(more, 0, 0, 0), Counts(0, more, more, 0)
        sets = (over_labels(measure, counts.plus(extreme), zero_division) for extreme in extremes)
        return self.sampling.interval(value, draws, *sets)

    def proves(self, constraint: Constraint, guarantee: float) -> bool:
        if constraint.measure.average != "samples":
            return super().proves(constraint, guarantee)
        sums, units = self._totals(constraint.measure, "skip")
        return bool(mean_pvalues(constraint, sums, units) <= 1 - guarantee)

    def caveats(self, measures: Iterable[Measure]) -> Iterator[str]:
        pools = float(effective_units(self.by_cluster.positives))
        if 0 < pools < MIN_EFFECTIVE_CLUSTERS:
            yield (
                f"the positives come from only {counted(pools, 'independent unit')}, in effect, "
                "which cannot show how units vary. Label more of them."
            )
