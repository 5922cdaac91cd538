"""The one search for thresholds that must be chosen together.

Each key has candidate cuts. If all their combinations can be tried at once, they are, and the
result is exact. Otherwise one key at a time, and then two, takes its best cut with the others held
still, until nothing moves. It takes two to trade one key's share of a budget for another's.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.measures import Counts, Goal
from cutline.progress import track
from cutline.search.exact import place_threshold, preferred, tied_best
from cutline.tally.tally import ScoreScale, Tally

MAX_AT_ONCE = 1 << 18
MAX_PAIRED_KEYS = 12
MAX_CUTS_IN_A_PAIR = 128
MAX_SWEEPS = 20

# Some keys, each with the cuts that it may take.
Block: TypeAlias = Mapping[int, Indices]

# Expected counts change slowly, so this many cuts, evenly spread over the ranks' logarithm, do.
SMOOTH_CUTS = 1024


class View(NamedTuple):
    """Each combination of a block's cuts: what the rows show there, and what it is worth."""

    counts: Counts
    merit: Floats


class Objective(ABC):
    """Where each key stands, among ``sizes`` cuts, and what moving some of them would bring."""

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
        """With an axis for each of the block's keys."""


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
    """Of too many cuts, those near the present one are kept densest."""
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
    """Until the constraints are met, coming nearer to them is all that counts."""
    shortfall = goal.shortfall(view.counts)
    is_nearest = shortfall == shortfall.min()
    tied = tied_best(np.where(is_nearest, view.merit, -np.inf), goal)
    return int(preferred(tied if tied.any() else is_nearest, view.counts))


@dataclass(frozen=True)
class CandidateCuts:
    """One key's cuts that are worth trying, in a tally that keeps only those.

    At each, ``seen`` is what the rows show, and ``aimed`` is what the measure is to go by.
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
    """A cut that ends in negatives alone is no better than the one before them."""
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
    own = np.nan_to_num(values), ~np.isnan(values)
    amounts = candidate.aimed.amounts.cells if candidate.aimed.amounts else ()
    return np.array([*candidate.seen.cells, *candidate.aimed.cells, *own, *amounts], dtype=float)
