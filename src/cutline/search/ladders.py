"""Keys whose counts add up, as those of segments and of labels do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.inputs.numbers import ScoreScale
from cutline.measures import Counts, Goal
from cutline.search.climbing import Block, Landscape, View
from cutline.search.placing import place_threshold
from cutline.tally.tally import Tally

# Expected counts change slowly, so this many cuts, evenly spread over the ranks' logarithm, do.
SMOOTH_RUNGS = 1024


@dataclass(frozen=True)
class Ladder:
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

    def rung_at(self, threshold: float) -> int:
        """The last rung that flags no more than a threshold does, or else the first."""
        tally = self.tally
        reached = tally.low >= threshold if tally.descending else tally.high <= threshold
        return max(int(self.cuts.searchsorted(np.count_nonzero(reached), side="right")) - 1, 0)


def rungs_at(ladders: Sequence[Ladder], thresholds: Sequence[float]) -> Indices:
    pairs = zip(ladders, thresholds, strict=True)
    return np.array([ladder.rung_at(threshold) for ladder, threshold in pairs], dtype=np.intp)


def thresholds_at(
    ladders: Sequence[Ladder], rungs: Indices, scales: Sequence[ScoreScale]
) -> list[float]:
    return [
        place_threshold(ladder.tally, int(ladder.cuts[rung]), scale)
        for ladder, rung, scale in zip(ladders, rungs, scales, strict=True)
    ]


def useful_cuts(tally: Tally, goal: Goal) -> Indices:
    """A cut that ends in negatives alone is no better than the one before them."""
    if not goal.is_monotone:
        return np.arange(len(tally) + 1)
    return np.flatnonzero(np.r_[True, tally.rows[1] > 0])


def spread_cuts(tally: Tally) -> Indices:
    cuts = np.geomspace(1, len(tally) + 1, SMOOTH_RUNGS).round() - 1
    return np.unique(cuts).astype(np.intp)


class Ladders(Landscape):
    """The measure is of all keys' counts together, or else a macro average that joins them."""

    def __init__(self, ladders: Sequence[Ladder], goal: Goal) -> None:
        self.goal = goal
        self.sizes = [len(ladder.cuts) for ladder in ladders]
        self.needs_pairs = bool(goal.constraints)
        self._sums = [_what_adds_up(ladder, goal) for ladder in ladders]

    def stand_on(self, rungs: Indices) -> None:
        self.rungs = rungs.copy()
        parts = [sums[:, rung] for sums, rung in zip(self._sums, rungs, strict=True)]
        self._total = np.sum(parts, axis=0)

    def move(self, key: int, rung: int) -> None:
        self._total += self._sums[key][:, rung] - self._sums[key][:, self.rungs[key]]
        self.rungs[key] = rung

    def view(self, block: Block) -> View:
        others = self._total - sum(self._sums[key][:, self.rungs[key]] for key in block)
        # Weight that was added and taken away again must leave an empty cell, or 0/0 is missed.
        others[np.abs(others) < 1e-14 * self._total[_SEEN].sum()] = 0
        total = others.reshape(-1, *[1] * len(block))
        for key, rungs in zip(block, np.ix_(*block.values()), strict=True):
            total = total + self._sums[key][:, rungs]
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


def _what_adds_up(ladder: Ladder, goal: Goal) -> Floats:
    """At each rung: both kinds of counts, the key's own value, whether it has one, and costs."""
    values = np.zeros(len(ladder.cuts))
    if goal.measure.joins_labels:
        values = goal.measure(ladder.aimed, goal.zero_division)
    own = np.nan_to_num(values), ~np.isnan(values)
    amounts = ladder.aimed.amounts.cells if ladder.aimed.amounts else ()
    return np.array([*ladder.seen.cells, *ladder.aimed.cells, *own, *amounts], dtype=float)
