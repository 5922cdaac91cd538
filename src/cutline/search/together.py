"""Choosing several thresholds for one goal, by whichever method it names."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from cutline.errors import InfeasibleError
from cutline.inputs.numbers import ScoreScale
from cutline.measures import Goal
from cutline.search.climbing import Landscape, climb
from cutline.search.ladders import Ladder, rungs_at, thresholds_at

Thresholds: TypeAlias = list[float]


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
        return self.exact(shared)

    def _climbed(
        self,
        landscape: Landscape,
        ladders: Sequence[Ladder],
        scales: Sequence[ScoreScale],
        starts: Iterable[Thresholds | None],
    ) -> Found:
        first_rungs = [rungs_at(ladders, start) for start in starts if start]
        summit = climb(landscape, first_rungs or [np.zeros(len(ladders), dtype=np.intp)])
        if not summit.is_feasible:
            raise self._infeasible(is_certain=summit.is_exact)
        thresholds = thresholds_at(ladders, summit.rungs, scales)
        return Found(thresholds, self._value(thresholds) if summit.is_exact else None)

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
