"""What an alarm rule came to in each series, or in each long block of one."""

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

# An end that is so many times from the value says nothing more than no end at all.
UNBOUNDED = 1000


@dataclass(frozen=True)
class EventOutcomes(Outcomes):
    """Each of the counts in ``units`` has a value for each unit."""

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
        """A Bayesian bootstrap of units, with half of one that was not seen: all good, or all bad.

        False alarms come in storms, so the bad one has as many as the worst that was seen.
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
        found = self.sampling.interval(self.value(measure, zero_division), *sets)
        # With the events in one or two units, some draws give them next to no weight.
        low = 0.0 if 0 < found.low < found.value / UNBOUNDED else found.low
        high = np.inf if found.high > UNBOUNDED * max(found.value, 1) else found.high
        return replace(found, low=low, high=high)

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
    """A rule that catches nothing has no delay, and certainly not one of 0."""
    measure = for_events(measure)
    return measure(counts, zero_division if measure.greater_is_better else "skip")
