"""The outcomes of an alarm rule in each series, or in each long block of one series."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cutline.arrays import Floats
from cutline.inference.constants import MIN_EFFECTIVE_CLUSTERS
from cutline.inference.estimate import (
    PRIOR_ROWS,
    Estimate,
    Sampling,
    effective_units,
    gamma_draws,
    unit_weights,
)
from cutline.inference.outcomes import UNIT_DRAWS, Outcomes
from cutline.measures import Counts, Measure, ZeroDivision
from cutline.measures.counts import EventCounts
from cutline.measures.goal import Constraint
from cutline.messages import counted
from cutline.search.alarm_tests import for_events, pvalues_by_unit

# An interval's end that is this many times above or below the value tells a reader nothing, so it
# is reported as infinity or 0.
UNBOUNDED = 1000


@dataclass(frozen=True)
class EventOutcomes(Outcomes):
    """Event counts for each independent unit, which is a series or a block of one."""

    units: EventCounts
    sampling: Sampling

    @property
    def unit_count(self) -> int:
        return len(self.units.tp)

    @property
    def total(self) -> EventCounts:
        return self._summed(np.ones(self.unit_count))

    def _summed(self, weights: Floats) -> EventCounts:
        # Counts that were corrected for optimism may have gone a little below zero.
        return self.units.map(lambda cell: np.maximum(weights @ cell, 0))

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        return _measured(measure, self._summed(weights), zero_division)

    @cached_property
    def _draws(self) -> EventCounts:
        sizes = np.array([self.units.fp, self.units.positives])
        return self._summed(unit_weights(sizes, UNIT_DRAWS, self.sampling))

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        """A Bayesian bootstrap of the units, widened by a good and a bad pseudo-unit.

        Each pseudo-unit holds half a unit's worth of events. The good one catches them all at once.
        The bad one misses them all and adds delay. False alarms come in bursts, so the bad one also
        adds, on average, as many as the worst unit had.
        """
        draws, units = self._draws, self.units
        half = gamma_draws(PRIOR_ROWS, 0, UNIT_DRAWS)
        events = half * max(units.positives @ units.positives / max(self.total.positives, 1), 1)
        storm = gamma_draws(1.0, 1, UNIT_DRAWS) * max(units.fp.max(), 1)
        longest = np.max(units.delay / np.maximum(units.tp, 1))
        good = replace(draws, tp=draws.tp + events * bool(self.total.positives))
        bad = replace(
            draws,
            fp=draws.fp + storm,
            fn=draws.fn + events * bool(self.total.positives),
            delay=draws.delay + 2 * events * longest,
        )
        sets = (_measured(measure, counts, zero_division) for counts in (draws, good, bad))
        interval = self.sampling.interval(self.value(measure, zero_division), *sets)
        # With the events in one or two units, some draws give them next to no weight.
        low = 0.0 if 0 < interval.low < interval.value / UNBOUNDED else interval.low
        high = np.inf if interval.high > UNBOUNDED * max(interval.value, 1) else interval.high
        return replace(interval, low=low, high=high)

    def proves(self, constraint: Constraint, guarantee: float) -> bool:
        return bool(pvalues_by_unit(constraint, self.units) <= 1 - guarantee)

    def caveats(self, measures: Iterable[Measure]) -> Iterator[str]:
        n_units = float(effective_units(self.units.positives))
        if 0 < n_units < MIN_EFFECTIVE_CLUSTERS:
            yield (
                f"the events come from only {counted(n_units, 'independent unit')}, in effect, "
                "which cannot show how those vary. Record more."
            )


def _measured(measure: Measure, counts: Counts, zero_division: ZeroDivision) -> Floats:
    """0/0 stays NaN where lower is better: a rule that catches nothing has no delay of 0."""
    measure = for_events(measure)
    return measure(counts, zero_division if measure.greater_is_better else "skip")
