"""The one search for thresholds that must be chosen together.

Each key has a ladder of cuts. If all their combinations can be tried at once, they are, and the
result is exact. Otherwise one key at a time, and then two, takes its best rung with the others held
still, until nothing moves. It takes two to trade one key's share of a budget for another's.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.measures import Counts, Goal
from cutline.progress import track
from cutline.search.exact import preferred, tied_best

MOST_AT_ONCE = 1 << 18
MOST_PAIRED_KEYS = 12
RUNGS_IN_A_PAIR = 128
MOST_SWEEPS = 20

# Some keys, each with the rungs that it may take.
Block: TypeAlias = Mapping[int, Indices]


class View(NamedTuple):
    """Each combination of a block's rungs: what the rows show there, and what it is worth."""

    counts: Counts
    merit: Floats


class Landscape(ABC):
    """Where each key stands, among ``sizes`` rungs, and what moving some of them would bring."""

    goal: Goal
    sizes: list[int]
    rungs: Indices
    # Whether two keys can gain by moving together, where neither can alone.
    needs_pairs: bool = True

    @abstractmethod
    def stand_on(self, rungs: Indices) -> None: ...

    @abstractmethod
    def move(self, key: int, rung: int) -> None: ...

    @abstractmethod
    def view(self, block: Block) -> View:
        """With an axis for each of the block's keys."""


class Summit(NamedTuple):
    rungs: Indices
    is_exact: bool
    is_feasible: bool


def climb(landscape: Landscape, starts: Iterable[Indices]) -> Summit:
    """The best rungs that are found, which are no worse than any start."""
    sizes = {key: size for key, size in enumerate(landscape.sizes) if size > 1}
    is_exact = sum(map(math.log, sizes.values())) <= math.log(MOST_AT_ONCE)
    if is_exact:
        landscape.stand_on(np.zeros(len(landscape.sizes), dtype=np.intp))
        _step(landscape, {key: np.arange(size) for key, size in sizes.items()})
        summits = [landscape.rungs]
    else:
        summits = [_ascend(landscape, sizes, start) for start in track(list(starts), "Climbing")]
    views = []
    for rungs in summits:
        landscape.stand_on(rungs)
        views.append(landscape.view({}))
    counts = Counts(*np.array([view.counts.cells for view in views]).T)
    best = _best(View(counts, np.array([view.merit for view in views])), landscape.goal)
    return Summit(summits[best], is_exact, bool(landscape.goal.feasible(counts)[best]))


def _ascend(landscape: Landscape, sizes: Mapping[int, int], start: Indices) -> Indices:
    rungs = start
    for _ in range(MOST_SWEEPS):
        landscape.stand_on(rungs)
        for block in _blocks(landscape, sizes):
            _step(landscape, block)
        if np.array_equal(landscape.rungs, rungs):
            break
        rungs = landscape.rungs
    return rungs


def _blocks(landscape: Landscape, sizes: Mapping[int, int]) -> Iterator[Block]:
    for key, size in sizes.items():
        yield {key: np.arange(size)}
    has_pairs = landscape.needs_pairs and len(sizes) <= MOST_PAIRED_KEYS
    for pair in combinations(sizes, 2) if has_pairs else ():
        yield {key: _around(landscape.rungs[key], sizes[key]) for key in pair}


def _around(rung: int, size: int) -> Indices:
    """Of too many rungs, those near the present one are kept densest."""
    if size <= RUNGS_IN_A_PAIR:
        return np.arange(size)
    reach = np.sinh(np.linspace(-1, 1, RUNGS_IN_A_PAIR + 1) * np.arcsinh(size))
    return np.unique(np.clip(rung + reach.round().astype(np.intp), 0, size - 1))


def _step(landscape: Landscape, block: Block) -> None:
    view = landscape.view(block)
    best = _best(View(view.counts.map(np.ravel), np.ravel(view.merit)), landscape.goal)
    places = np.unravel_index(best, np.shape(view.merit))
    for (key, rungs), place in zip(block.items(), places, strict=True):
        if rungs[place] != landscape.rungs[key]:
            landscape.move(key, int(rungs[place]))


def _best(view: View, goal: Goal) -> int:
    """Until the constraints are met, coming nearer to them is all that counts."""
    shortfall = goal.shortfall(view.counts)
    is_nearest = shortfall == shortfall.min()
    tied = tied_best(np.where(is_nearest, view.merit, -np.inf), goal)
    return int(preferred(tied if tied.any() else is_nearest, view.counts))
