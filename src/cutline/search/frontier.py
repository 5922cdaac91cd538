"""For keys whose counts add up: the fewest false alarms with which each total can be caught."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.measures import Counts, Goal
from cutline.search.exact import merits, preferred, tied_best
from cutline.search.ladders import Ladder

# The table takes time as the square of the positives.
MOST_POSITIVES = 10_000
BOUND_STEPS = 20_000


def has_table(ladders: Sequence[Ladder], goal: Goal) -> bool:
    """Whether `best_by_table` applies: the positives are counted in whole numbers, and are few."""
    caught = np.concatenate([ladder.seen.tp for ladder in ladders])
    are_few = _start(ladders).positives <= MOST_POSITIVES
    return _has_frontier(ladders, goal) and are_few and bool((caught % 1 == 0).all())


def best_by_table(ladders: Sequence[Ladder], goal: Goal) -> Indices | None:
    """The very best rungs, by dynamic programming as for a knapsack. None if none are feasible."""
    fewest = np.zeros(1)
    tables = []
    for ladder in ladders:
        caught = (ladder.seen.tp - ladder.seen.tp[0]).astype(np.intp)
        fewest, taken = _with_key(fewest, caught, ladder.seen.fp - ladder.seen.fp[0])
        tables.append((caught, taken))
    totals = np.flatnonzero(np.isfinite(fewest))
    counts = _after(_start(ladders), totals.astype(float), fewest[totals])
    if not (tied := tied_best(merits(counts, goal), goal)).any():
        return None
    left = totals[preferred(tied, counts)]
    rungs = []
    for caught, taken in reversed(tables):
        rungs.append(taken[left])
        left -= caught[taken[left]]
    return np.array(rungs[::-1], dtype=np.intp)


def _with_key(fewest: Floats, caught: Indices, alarms: Floats) -> tuple[Floats, Indices]:
    """The table with one more key, and which of its rungs each total takes."""
    best = np.full(len(fewest) + caught[-1], np.inf)
    taken = np.zeros(len(best), dtype=np.intp)
    for rung, (more, cost) in enumerate(zip(caught.tolist(), alarms.tolist(), strict=True)):
        span = slice(more, more + len(fewest))
        taken[span][fewest + cost < best[span]] = rung
        np.minimum(best[span], fewest + cost, out=best[span])
    return best, taken


def best_possible(ladders: Sequence[Ladder], goal: Goal) -> float | None:
    """A value that no rungs can beat, since none lie outside the keys' joint convex hull."""
    if not _has_frontier(ladders, goal):
        return None
    stretches = np.concatenate([_stretches(ladder.seen) for ladder in ladders], axis=1)
    order = np.argsort(-stretches[0] / stretches.sum(axis=0))
    tp, fp = np.c_[np.zeros(2), np.cumsum(stretches[:, order], axis=1)]
    caught = np.linspace(0, tp[-1], BOUND_STEPS + 1)
    alarms = np.interp(caught[:-1], tp, fp)
    # Within a step, a measure is at its best at one end or the other.
    corners = _after(_start(ladders), np.array([caught[:-1], caught[1:]]), np.array([alarms] * 2))
    merit = goal.merit(corners).max(axis=0)
    for constraint in goal.constraints:
        values = constraint.measure(corners.at_prevalence(goal.prevalence))
        merit[~constraint.admits(values).any(axis=0)] = -np.inf
    return float(goal.measure.sign * merit.max())


def _stretches(counts: Counts) -> Floats:
    """The positives and negatives of each straight stretch of one key's hull."""
    from scipy.optimize import isotonic_regression

    steps = np.diff([counts.tp, counts.fp])
    if not steps.size:
        return np.asarray(steps)
    sizes = np.maximum(steps.sum(axis=0), 1e-300)
    fit = isotonic_regression(steps[0] / sizes, weights=sizes, increasing=False)
    return np.asarray(np.add.reduceat(steps, fit.blocks[:-1], axis=1))


def _has_frontier(ladders: Sequence[Ladder], goal: Goal) -> bool:
    return goal.is_monotone and ladders[0].seen.amounts is None


def _start(ladders: Sequence[Ladder]) -> Counts:
    return reduce(Counts.plus, (ladder.seen.at(0) for ladder in ladders))


def _after(start: Counts, tp: Floats, fp: Floats) -> Counts:
    return start.plus(Counts(tp, fp, -tp, -fp)).map(lambda cell: np.maximum(cell, 0))
