"""An average over labels, classes or rows, as sums that can be changed one part at a time."""

import numpy as np

from cutline.arrays import Floats
from cutline.measures import Counts, Goal

CHANNELS = 7


def running(counts: Counts, goal: Goal) -> Floats:
    """What adds up over labels or rows: the four cells, and then the `value_parts`."""
    weights = goal.measure.label_weights(counts)
    return np.array([*counts.cells, *(part * weights for part in value_parts(counts, goal))])


def value_parts(counts: Counts, goal: Goal) -> tuple[Floats, Floats, Floats]:
    """The value, whether it counts, and its sign if it is infinite.

    An infinite value could not be taken out of a sum again, so those are counted apart.
    """
    values = goal.measure(counts, goal.zero_division)
    if (is_finite := np.isfinite(values)).all():
        return values, np.ones(values.shape), np.zeros(values.shape)
    infinite = (values == np.inf) * 1.0 - (values == -np.inf)
    return np.where(is_finite, values, 0), ~np.isnan(values) * 1.0, infinite


def counts_in(sums: Floats) -> Counts:
    tp, fp, fn, tn = np.maximum(sums[:4], 0)
    return Counts(tp, fp, fn, tn)


def merit_of(sums: Floats, goal: Goal) -> Floats:
    """The averaged measure, turned so that greater is better; minus infinity where undefined."""
    if goal.measure.average == "micro":
        return goal.merit(counts_in(sums))
    total, defined, infinite = sums[4:]
    rounding = 1e-9 * defined.max()
    total = np.where(np.abs(infinite) > rounding, np.copysign(np.inf, infinite), total)
    macro = total / np.where(defined > rounding, defined, np.nan)
    merit = goal.measure.sign * goal.measure.with_micro(macro, counts_in(sums), goal.zero_division)
    return np.where(np.isnan(merit), -np.inf, merit)
