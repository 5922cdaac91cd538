"""Estimating how many rows would prove a requirement, when the tuning rows are too few."""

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

# A requirement that needs more than this many times the rows is reported as out of reach.
MAX_FACTOR = 1e6
# At the size where the expected counts just pass, a real sample passes only half of the time, and
# less if those counts are optimistic. More headroom makes success likelier, and costs more labels.
HEADROOM = 1.5
# The factor, before headroom, when the rows cannot tell the best attainable bound from the one
# asked for. It takes the gap between them to be a fifth of the margin, which at 95% is about a
# third of a standard error. It also caps the estimate of `factor_for_any_rule`.
UNCLEAR_FACTOR = 25.0
# The cuts of the smoothed counts. More give a finer estimate, and slow each test of the bisection.
N_CUTS = 400
# The prior standard deviation of the curve's intercept, in log-odds: wide, since prevalences vary
# widely. The slope and the bend have 1.
LEVEL = 4.0


def on_even_scale(values: Floats | list[float], measure: Measure) -> Floats:
    """Shares as arcsin(sqrt(p)), which stabilises their variance. Other measures are unchanged."""
    if measure.bounds != (0, 1):
        return np.asarray(values, dtype=float)
    return np.asarray(np.arcsin(np.sqrt(np.clip(values, 0, 1))))


def factor_for_cuts(tally: Tally, goal: Goal) -> float:
    """How many times the rows it takes for some cut to pass `admit`, or infinity.

    The smoothed counts are scaled up by the least factor that passes, which is found by bisection.
    """
    counts = _smoothed(tally)

    def passes(factor: float) -> bool:
        return bool(admit(counts.times(factor), goal).any())

    factors = np.geomspace(1, MAX_FACTOR, 128)
    place = bisect_left(factors, True, key=passes)
    return math.inf if place == len(factors) else HEADROOM * float(factors[place])


def _smoothed(tally: Tally) -> Counts:
    """The counts at some hundreds of cuts, under a logistic curve in the log-odds of the rank.

    The observed counts would be optimistic at their best cut. Cuts are densest at the ends, and may
    fall inside a row, since a larger sample would have cuts there. None falls inside a tie.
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
    """The ``edges``, in rows, with both ends added. An edge inside a tie moves to the tie's end."""
    rows = tally.rows.sum(axis=0)
    ends = rows.cumsum()
    inside = ends.searchsorted(edges)
    is_tie = (rows > 1) & (tally.low == tally.high)
    return np.unique(np.r_[0, np.where(is_tie[inside], ends[inside], edges), ends[-1]])


def factor_for_any_rule(goal: Goal, can_keep: Callable[[Goal], bool]) -> float | None:
    """How many times the rows any kind of rule needs. None if no single requirement is at fault.

    The strictest bound that the rows can keep, ``reached``, falls short of the best attainable one
    by a margin that shrinks as 1 / sqrt(n). So the factor is

        ((best - reached) / (best - wanted))^2

    on the scale of `on_even_scale`, times `HEADROOM`. The best is estimated by the strictest bound
    that the rows keep with no margin, that is, at even odds.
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
