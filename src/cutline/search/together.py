"""Choosing several thresholds for one goal, and the exact frontier where their counts add up."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.errors import InfeasibleError
from cutline.measures import Counts, Goal
from cutline.search.coordinate_ascent import (
    CandidateCuts,
    Objective,
    coordinate_ascent,
    indices_at,
    thresholds_at,
)
from cutline.search.exact import merits, preferred, tied_best, unlikely_to_hold
from cutline.tally.tally import ScoreScale

Thresholds: TypeAlias = list[float]

# The table takes time as the square of the positives.
MAX_POSITIVES = 10_000
BOUND_STEPS = 20_000


class Found(NamedTuple):
    """``best_possible`` is a value that no thresholds beat on these rows, if one is known."""

    thresholds: Thresholds
    best_possible: float | None = None


class Together(ABC):
    """A threshold for each key, where the goal is for all their decisions at once."""

    goal: Goal

    @abstractmethod
    def merit(self, thresholds: Thresholds) -> float:
        """On the rows as they are; minus infinity if a constraint fails there."""

    @abstractmethod
    def shared(self) -> Thresholds:
        """The best single threshold, for every key."""

    @abstractmethod
    def smoothed(self) -> Thresholds:
        """Those that curves point to. With a guarantee, they have passed its tests."""

    @abstractmethod
    def exact(self, shared: Thresholds | None) -> Found:
        """The best on these rows that the search finds."""

    def best(self) -> Found:
        """Without a guarantee, they are never worse on these rows than the shared threshold."""
        if self.goal.guarantee is not None:
            return Found(self.smoothed())
        shared = _if_feasible(self.shared)
        if self.goal.method == "smooth":
            candidates = filter(None, [_if_feasible(self.smoothed), shared])
            best = max(candidates, key=self.merit, default=None)
            if best and self.merit(best) > -np.inf:
                return Found(best)
        # This raises first if no thresholds meet the constraints even without a margin.
        found = self.exact(shared)
        if self.goal.with_margin:
            raise unlikely_to_hold(self.goal)
        return found

    def _ascended(
        self,
        objective: Objective,
        candidates: Sequence[CandidateCuts],
        scales: Sequence[ScoreScale],
        starts: Iterable[Thresholds | None],
    ) -> Found:
        first_indices = [indices_at(candidates, start) for start in starts if start]
        result = coordinate_ascent(
            objective, first_indices or [np.zeros(len(candidates), dtype=np.intp)]
        )
        if not result.is_feasible:
            raise self._infeasible(is_certain=result.is_exact)
        thresholds = thresholds_at(candidates, result.indices, scales)
        return Found(thresholds, self._value(thresholds) if result.is_exact else None)

    def _value(self, thresholds: Thresholds) -> float:
        return self.goal.measure.sign * self.merit(thresholds)

    def _infeasible(self, *, is_certain: bool) -> InfeasibleError:
        none = "No thresholds" if is_certain else "The search found no thresholds that"
        return InfeasibleError(
            f"{none} meet {self.goal.requirements} together. Relax the requirement, or improve "
            "the scores."
        )


def _if_feasible(search: Callable[[], Thresholds]) -> Thresholds | None:
    try:
        return search()
    except InfeasibleError:
        return None


def has_table(candidates: Sequence[CandidateCuts], goal: Goal) -> bool:
    """Whether `best_by_table` applies: the positives are counted in whole numbers, and are few."""
    caught = np.concatenate([candidate.seen.tp for candidate in candidates])
    are_few = _start(candidates).positives <= MAX_POSITIVES
    return _has_frontier(candidates, goal) and are_few and bool((caught % 1 == 0).all())


def best_by_table(candidates: Sequence[CandidateCuts], goal: Goal) -> Indices | None:
    """The very best cuts, by dynamic programming as for a knapsack. None if none are feasible."""
    fewest = np.zeros(1)
    tables = []
    for candidate in candidates:
        caught = (candidate.seen.tp - candidate.seen.tp[0]).astype(np.intp)
        fewest, taken = _with_key(fewest, caught, candidate.seen.fp - candidate.seen.fp[0])
        tables.append((caught, taken))
    totals = np.flatnonzero(np.isfinite(fewest))
    counts = _after(_start(candidates), totals.astype(float), fewest[totals])
    if not (tied := tied_best(merits(counts, goal), goal)).any():
        return None
    left = totals[preferred(tied, counts)]
    indices = []
    for caught, taken in reversed(tables):
        indices.append(taken[left])
        left -= caught[taken[left]]
    return np.array(indices[::-1], dtype=np.intp)


def _with_key(fewest: Floats, caught: Indices, alarms: Floats) -> tuple[Floats, Indices]:
    """The table with one more key, and which of its cuts each total takes."""
    best = np.full(len(fewest) + caught[-1], np.inf)
    taken = np.zeros(len(best), dtype=np.intp)
    for index, (more, cost) in enumerate(zip(caught.tolist(), alarms.tolist(), strict=True)):
        span = slice(more, more + len(fewest))
        taken[span][fewest + cost < best[span]] = index
        np.minimum(best[span], fewest + cost, out=best[span])
    return best, taken


def best_possible(candidates: Sequence[CandidateCuts], goal: Goal) -> float | None:
    """A value that no cuts can beat, since none lie outside the keys' joint convex hull."""
    if not _has_frontier(candidates, goal):
        return None
    stretches = np.concatenate([_stretches(candidate.seen) for candidate in candidates], axis=1)
    order = np.argsort(-stretches[0] / stretches.sum(axis=0))
    tp, fp = np.c_[np.zeros(2), np.cumsum(stretches[:, order], axis=1)]
    caught = np.linspace(0, tp[-1], BOUND_STEPS + 1)
    alarms = np.interp(caught[:-1], tp, fp)
    # Within a step, a measure is at its best at one end or the other.
    corners = _after(
        _start(candidates), np.array([caught[:-1], caught[1:]]), np.array([alarms] * 2)
    )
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


def _has_frontier(candidates: Sequence[CandidateCuts], goal: Goal) -> bool:
    return goal.is_monotone and candidates[0].seen.amounts is None


def _start(candidates: Sequence[CandidateCuts]) -> Counts:
    return reduce(Counts.plus, (candidate.seen.at(0) for candidate in candidates))


def _after(start: Counts, tp: Floats, fp: Floats) -> Counts:
    return start.plus(Counts(tp, fp, -tp, -fp)).map(lambda cell: np.maximum(cell, 0))
