"""About how many rows would show a requirement that these are too few for."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cutline.arrays import Floats
from cutline.measures import Counts, Goal, Measure
from cutline.probability.calibration import expit
from cutline.search.logistic import fit_logistic
from cutline.search.nearest import looser_bounds, nearest_goal, with_bound
from cutline.search.plausible import is_chosen_among
from cutline.search.requirements import admit
from cutline.tally.tally import Tally, cut_counts, kept_cuts

MAX_FACTOR = 1e6
# The size at which the likeliest counts just pass succeeds only half of the time, and less if
# those counts are too hopeful.
HEADROOM = 1.5
# Where the rows cannot tell the best bound from the one asked for, the gap is taken to be about a
# third of its standard error.
UNCLEAR_FACTOR = 25.0
N_CUTS = 400
# The prior deviation of the curve's level, in log-odds. Its slope and its bend have 1.
LEVEL = 4.0


def on_even_scale(values: Floats | list[float], measure: Measure) -> Floats:
    """The arcsine of a share's root has the same standard error whatever the share is."""
    if measure.bounds != (0, 1):
        return np.asarray(values, dtype=float)
    return np.asarray(np.arcsin(np.sqrt(np.clip(values, 0, 1))))


def factor_for_cuts(tally: Tally, goal: Goal) -> float:
    """By the real test on a smooth copy of the rows, made ever larger. Infinite if none passes."""
    counts = _smoothed(tally)

    def passes(factor: float) -> bool:
        return bool(admit(counts.times(factor), goal).any())

    factors = np.geomspace(1, MAX_FACTOR, 128)
    place = bisect_left(factors, True, key=passes)
    return math.inf if place == len(factors) else HEADROOM * float(factors[place])


def _smoothed(tally: Tally) -> Counts:
    """The counts at some hundreds of cuts, under a logistic curve in the log-odds of the rank.

    The best cut of the rows themselves is too hopeful. Cuts are densest at the ends, and may fall
    inside a row, since a larger sample would have cuts there. None falls inside a tie.
    """
    from_ends = [kept_cuts(tally, end, N_CUTS) for end in (0, len(tally))]
    bins = tally.merged(np.unique(np.concatenate(from_ends).clip(0, len(tally) - 1)))
    rows, weight = bins.rows.sum(axis=0), bins.weight.sum(axis=0)
    positives = rows * bins.weight[1] / np.where(weight > 0, weight, 1)
    n_rows = rows.sum()

    def rank_at(edges: Floats) -> Floats:
        middles = (edges[:-1] + edges[1:]) / 2
        return np.asarray(np.log((n_rows + 1 - middles) / (middles + 1)))

    rank = rank_at(np.r_[0, rows.cumsum()])
    centre = np.average(rank, weights=positives + 1e-9)

    def terms(centred: Floats) -> Floats:
        return np.column_stack([np.full(len(centred), LEVEL), centred, np.tanh(centred / 2)])

    fit = fit_logistic(terms(rank - centre)[None], (rank - centre)[None], positives, rows)
    edges = _outside_ties(n_rows * expit(np.linspace(-1, 1, N_CUTS) * np.log(10 * n_rows)), tally)
    centred = rank_at(edges) - centre
    chance = expit(centred + terms(centred) @ fit.coefficients[0])
    return cut_counts(np.array([[1 - chance, chance]]) * np.diff(edges) * weight.sum() / n_rows)


def _outside_ties(edges: Floats, tally: Tally) -> Floats:
    """Places among the rows, with both ends. One inside a tie moves to the tie's end."""
    rows = tally.rows.sum(axis=0)
    ends = rows.cumsum()
    inside = ends.searchsorted(edges)
    is_tie = (rows > 1) & (tally.low == tally.high)
    return np.unique(np.r_[0, np.where(is_tie[inside], ends[inside], edges), ends[-1]])


def factor_for_any_rule(goal: Goal, can_keep: Callable[[Goal], bool]) -> float | None:
    """For any kind of rule: the factor on the rows. None if no one requirement is in the way.

    The bound that rows can keep lags the best that is true by a margin, which falls as one over the
    root of their number. The best is taken to be the bound that they keep at even odds.
    """
    nearest = nearest_goal(goal, can_keep)
    if nearest is None:
        return None
    pairs = zip((*goal.gaps, *goal.constraints), (*nearest.gaps, *nearest.constraints), strict=True)
    asked, kept = next((old, new) for old, new in pairs if old.bound != new.bound)
    hopeful = replace(goal, method="exact", guarantee=None)
    if is_chosen_among(asked) and not asked.measure.is_across_groups:
        hopeful = replace(hopeful, method="smooth", margin_risk=0.5)
    stricter = looser_bounds(asked.opposite)
    n_kept = bisect_left(
        stricter, True, key=lambda bound: not can_keep(with_bound(hopeful, asked, bound))
    )
    bounds = [stricter[n_kept - 1] if n_kept else asked.bound, asked.bound, kept.bound]
    best, wanted, reached = on_even_scale(bounds, asked.measure)
    if not n_kept:
        return math.inf if asked.bound in asked.measure.bounds else UNCLEAR_FACTOR
    return float(HEADROOM * min(((best - reached) / (best - wanted)) ** 2, UNCLEAR_FACTOR))
