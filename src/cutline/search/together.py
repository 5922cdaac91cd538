"""Choosing several thresholds for one goal: exactly where counts add up, or by coordinate ascent.

In the ascent, each key has candidate cuts. If there are few enough combinations, all are tried and
the result is exact. Otherwise each key, and then each pair of keys, takes its best cuts with the
others held fixed, until nothing moves. Pairs are needed under a shared budget, where one key can
flag more only if another flags less.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.errors import InfeasibleError
from cutline.measures import Counts, Goal
from cutline.progress import track
from cutline.search.exact import merits, place_threshold, preferred, tied_best
from cutline.search.refusal import unmet, unproven
from cutline.tally.tally import ScoreScale, Tally

# Up to this many combinations of cuts are all tried, in one array. Memory limits the exact search.
MAX_AT_ONCE = 1 << 18
# Pairs grow as the square of the keys, and a pair's combinations as the square of its cuts. These
# limits keep a sweep to 66 pairs of about 16,000 combinations, at the risk of a worse optimum.
MAX_PAIRED_KEYS = 12
MAX_CUTS_IN_A_PAIR = 128
# A bound on time: the ascent stops sooner once no key moves.
MAX_SWEEPS = 20

# Some keys, each with the cuts that it may take.
Block: TypeAlias = Mapping[int, Indices]

# Expected counts change slowly, so this many cuts suffice, evenly spaced in the logarithm of rank.
SMOOTH_CUTS = 1024
Thresholds: TypeAlias = list[float]

# The time that `best_by_table` takes grows as the square of the positives.
MAX_POSITIVES = 10_000
# The steps along the hull in `best_possible`. Any number gives a valid bound, and more a tighter
# one.
BOUND_STEPS = 20_000


class View(NamedTuple):
    """Each combination of a block's cuts: what the rows show there, and what it is worth."""

    counts: Counts
    merit: Floats


class Objective(ABC):
    """The state of an ascent: each key's current cut, and the merit of moving some of the keys.

    Key k has ``sizes[k]`` candidate cuts, and stands at ``indices[k]``.
    """

    goal: Goal
    sizes: list[int]
    indices: Indices
    # Whether two keys can gain by moving together, where neither can alone.
    needs_pairs: bool = True

    @abstractmethod
    def start_at(self, indices: Indices) -> None: ...

    @abstractmethod
    def move(self, key: int, index: int) -> None: ...

    @abstractmethod
    def view(self, block: Block) -> View:
        """Every combination of the block's cuts, with an axis for each of its keys."""


class Result(NamedTuple):
    indices: Indices
    is_exact: bool
    is_feasible: bool


def coordinate_ascent(objective: Objective, starts: Iterable[Indices]) -> Result:
    """The best cuts that are found, which are no worse than any start."""
    sizes = {key: size for key, size in enumerate(objective.sizes) if size > 1}
    is_exact = sum(map(math.log, sizes.values())) <= math.log(MAX_AT_ONCE)
    if is_exact:
        objective.start_at(np.zeros(len(objective.sizes), dtype=np.intp))
        _step(objective, {key: np.arange(size) for key, size in sizes.items()})
        optima = [objective.indices]
    else:
        optima = [_ascend(objective, sizes, start) for start in track(list(starts), "Searching")]
    views = []
    for indices in optima:
        objective.start_at(indices)
        views.append(objective.view({}))
    counts = Counts(*np.array([view.counts.cells for view in views]).T)
    best = _best(View(counts, np.array([view.merit for view in views])), objective.goal)
    return Result(optima[best], is_exact, bool(objective.goal.feasible(counts)[best]))


def _ascend(objective: Objective, sizes: Mapping[int, int], start: Indices) -> Indices:
    indices = start
    for _ in range(MAX_SWEEPS):
        objective.start_at(indices)
        for block in _blocks(objective, sizes):
            _step(objective, block)
        if np.array_equal(objective.indices, indices):
            break
        indices = objective.indices
    return indices


def _blocks(objective: Objective, sizes: Mapping[int, int]) -> Iterator[Block]:
    for key, size in sizes.items():
        yield {key: np.arange(size)}
    has_pairs = objective.needs_pairs and len(sizes) <= MAX_PAIRED_KEYS
    for pair in combinations(sizes, 2) if has_pairs else ():
        yield {key: _around(objective.indices[key], sizes[key]) for key in pair}


def _around(index: int, size: int) -> Indices:
    """The cuts that a key tries in a pair: all if few, or else a subset densest near ``index``."""
    if size <= MAX_CUTS_IN_A_PAIR:
        return np.arange(size)
    reach = np.sinh(np.linspace(-1, 1, MAX_CUTS_IN_A_PAIR + 1) * np.arcsinh(size))
    return np.unique(np.clip(index + reach.round().astype(np.intp), 0, size - 1))


def _step(objective: Objective, block: Block) -> None:
    view = objective.view(block)
    best = _best(View(view.counts.map(np.ravel), np.ravel(view.merit)), objective.goal)
    places = np.unravel_index(best, np.shape(view.merit))
    for (key, indices), place in zip(block.items(), places, strict=True):
        if indices[place] != objective.indices[key]:
            objective.move(key, int(indices[place]))


def _best(view: View, goal: Goal) -> int:
    """The index of the best merit, among the combinations that miss the constraints by least."""
    shortfall = goal.shortfall(view.counts)
    is_nearest = shortfall == shortfall.min()
    tied = tied_best(np.where(is_nearest, view.merit, -np.inf), goal)
    return int(preferred(tied if tied.any() else is_nearest, view.counts))


@dataclass(frozen=True)
class CandidateCuts:
    """One key's cuts that are worth trying, in a tally that keeps only those.

    At each cut, ``seen`` has the observed counts, which the constraints apply to. ``aimed`` has the
    counts that the measure is computed on, which may be a curve's.
    """

    tally: Tally
    cuts: Indices
    seen: Counts
    aimed: Counts

    @classmethod
    def of(cls, tally: Tally, cuts: Indices, expected: Counts | None = None) -> Self:
        starts = np.unique(np.r_[0, cuts[cuts < len(tally)]])
        seen = tally.counts.at(cuts)
        aimed = seen if expected is None else expected.at(cuts)
        return cls(tally.merged(starts), starts.searchsorted(cuts), seen, aimed)

    def index_at(self, threshold: float) -> int:
        """The last cut that flags no more than a threshold does, or else the first."""
        tally = self.tally
        reached = tally.low >= threshold if tally.descending else tally.high <= threshold
        return max(int(self.cuts.searchsorted(np.count_nonzero(reached), side="right")) - 1, 0)


def indices_at(candidates: Sequence[CandidateCuts], thresholds: Sequence[float]) -> Indices:
    return np.array(list(map(CandidateCuts.index_at, candidates, thresholds)), dtype=np.intp)


def thresholds_at(
    candidates: Sequence[CandidateCuts], indices: Indices, scales: Sequence[ScoreScale]
) -> list[float]:
    return [
        place_threshold(candidate.tally, int(candidate.cuts[index]), scale)
        for candidate, index, scale in zip(candidates, indices, scales, strict=True)
    ]


def useful_cuts(tally: Tally, goal: Goal) -> Indices:
    """The cuts that can be optimal. Under a monotone goal, adding only negatives never helps."""
    if not goal.is_monotone:
        return np.arange(len(tally) + 1)
    return np.flatnonzero(np.r_[True, tally.rows[1] > 0])


def spread_cuts(tally: Tally) -> Indices:
    cuts = np.geomspace(1, len(tally) + 1, SMOOTH_CUTS).round() - 1
    return np.unique(cuts).astype(np.intp)


class SummedCounts(Objective):
    """The measure is of all keys' counts together, or else a macro average that joins them."""

    def __init__(self, candidates: Sequence[CandidateCuts], goal: Goal) -> None:
        self.goal = goal
        self.sizes = [len(candidate.cuts) for candidate in candidates]
        self.needs_pairs = bool(goal.constraints)
        self._sums = [_what_adds_up(candidate, goal) for candidate in candidates]

    def start_at(self, indices: Indices) -> None:
        self.indices = indices.copy()
        parts = [sums[:, index] for sums, index in zip(self._sums, indices, strict=True)]
        self._total = np.sum(parts, axis=0)

    def move(self, key: int, index: int) -> None:
        self._total += self._sums[key][:, index] - self._sums[key][:, self.indices[key]]
        self.indices[key] = index

    def view(self, block: Block) -> View:
        others = self._total - sum(self._sums[key][:, self.indices[key]] for key in block)
        # Weight that was added and taken away again must leave an empty cell, or 0/0 is missed.
        others[np.abs(others) < 1e-14 * self._total[_SEEN].sum()] = 0
        total = others.reshape(-1, *[1] * len(block))
        for key, indices in zip(block, np.ix_(*block.values()), strict=True):
            total = total + self._sums[key][:, indices]
        amounts = Counts(*total[_AMOUNTS]) if len(total[_AMOUNTS]) else None
        aimed = replace(Counts(*total[_AIMED]), amounts=amounts)
        return View(Counts(*total[_SEEN]), self._merit(aimed, *total[_OWN]))

    def _merit(self, counts: Counts, values: Floats, defined: Floats) -> Floats:
        measure = self.goal.measure
        if not measure.joins_labels:
            return self.goal.merit(counts)
        macro = values / np.where(defined > 0, defined, np.nan)
        merit = measure.sign * measure.with_micro(macro, counts, self.goal.zero_division)
        return np.where(np.isnan(merit), -np.inf, merit)


_SEEN = slice(0, 4)
_AIMED = slice(4, 8)
_OWN = slice(8, 10)
_AMOUNTS = slice(10, None)


def _what_adds_up(candidate: CandidateCuts, goal: Goal) -> Floats:
    """At each cut: both kinds of counts, the key's own value, whether it has one, and costs."""
    values = np.zeros(len(candidate.cuts))
    if goal.measure.joins_labels:
        values = goal.measure(candidate.aimed, goal.zero_division)
    value_parts = np.nan_to_num(values), ~np.isnan(values)
    amounts = candidate.aimed.amounts.cells if candidate.aimed.amounts else ()
    return np.array(
        [*candidate.seen.cells, *candidate.aimed.cells, *value_parts, *amounts], dtype=float
    )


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
        """The thresholds from fitted curves. With a guarantee, they have passed its tests."""

    @abstractmethod
    def exact(self, shared: Thresholds | None) -> Found:
        """The best on these rows that the search finds."""

    def best(self) -> Found:
        """The thresholds by the goal's method.

        Without a guarantee, they are never worse on these rows than the shared threshold.
        """
        if self.goal.guarantee is not None:
            return Found(self.smoothed())
        shared = _if_feasible(self.shared)
        if self.goal.method == "smooth":
            candidates = filter(None, [_if_feasible(self.smoothed), shared])
            best = max(candidates, key=self.merit, default=None)
            if best and self.merit(best) > -np.inf:
                return Found(best)
        # This raises first if no thresholds meet the constraints even without a margin.
        optimum = self.exact(shared)
        if self.goal.with_margin:
            raise unproven(self.goal)
        return optimum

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
        return unmet(self.goal, "set of thresholds", is_certain=is_certain)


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
    """The exact best cuts, or None if none are feasible.

    Dynamic programming, as for a knapsack, finds the fewest false positives for each total of true
    positives. Under a monotone goal, the optimum is one of those.
    """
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
    """A value that no cuts can beat, from the convex hull of the keys' joint ROC curve.

    The segments of all keys' hulls, in order of precision, make that hull. No combination of cuts
    lies above it. Returns None unless the goal is monotone and has no costs by row.
    """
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
