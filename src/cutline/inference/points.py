"""One rate where another is fixed, such as the sensitivity at a specificity of 0.9.

The threshold is itself estimated, so each draw of the rows finds its own.
"""

from typing import NamedTuple

import numpy as np

from cutline.arrays import Floats
from cutline.inference.estimate import Estimate, Sampling, SumsByUnit
from cutline.inference.ranking import prior_rows, redrawn
from cutline.measures import Counts, Goal
from cutline.tally.tally import Tally, cut_counts, kept_cuts

BINS = 300


class Point(NamedTuple):
    """``draws`` are paired across systems, if they were made by unit."""

    estimate: Estimate
    draws: Floats


def _merits(counts: Counts, goal: Goal) -> Floats:
    return np.where(goal.feasible(counts), goal.merit(counts), -np.inf)


def _best(counts: Counts, goal: Goal) -> Floats:
    """Where no cut will do, the rate is at its worst."""
    worst = goal.measure.sign * goal.measure.bounds[0 if goal.measure.greater_is_better else 1]
    return np.asarray(goal.measure.sign * np.maximum(_merits(counts, goal).max(axis=-1), worst))


def operating_point(
    tally: Tally, goal: Goal, sampling: Sampling, by_unit: SumsByUnit | None
) -> Point:
    """The best of the goal's measure among the cuts that meet its one constraint."""
    starts = kept_cuts(tally, int(_merits(tally.counts, goal).argmax()), BINS)
    thinned = tally.merged(starts)
    sums = None if by_unit is None else by_unit(thinned, sampling.generator("units"))
    drawn = redrawn(thinned, sampling, sums)
    opened = drawn + prior_rows(tally, starts, sums, sampling)
    draws, widened = (_best(cut_counts(each[None]), goal) for each in (drawn, opened))
    return Point(sampling.interval(float(_best(tally.counts, goal)), draws, widened), draws)
