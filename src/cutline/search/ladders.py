"""Keys whose counts add up, as those of segments and of labels do."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from cutline.arrays import Array, Floats, Indices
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
        self._sums = [_Sums.of(ladder, goal) for ladder in ladders]

    def stand_on(self, rungs: Indices) -> None:
        self.rungs = rungs.copy()
        parts = (sums.at(rung) for sums, rung in zip(self._sums, rungs.tolist(), strict=True))
        self._total = reduce(_Sums.plus, parts)

    def move(self, key: int, rung: int) -> None:
        self._total = self._with(self._total, key, np.array(rung))
        self.rungs[key] = rung

    def view(self, block: Block) -> View:
        total = self._total
        for key, rungs in zip(block, np.ix_(*block.values()), strict=True):
            total = self._with(total, key, rungs)
        aimed = _without_dust(total.aimed)
        if not self.goal.measure.joins_labels:
            return View(_without_dust(total.seen), self.goal.merit(aimed))
        measure = self.goal.measure
        macro = total.values / np.where(total.defined > 0, total.defined, np.nan)
        merit = measure.sign * measure.with_micro(macro, aimed, self.goal.zero_division)
        return View(_without_dust(total.seen), np.where(np.isnan(merit), -np.inf, merit))

    def _with(self, total: "_Sums", key: int, rungs: Array) -> "_Sums":
        sums = self._sums[key]
        return total.plus(sums.at(self.rungs[key]), -1).plus(sums.at(rungs))


@dataclass(frozen=True)
class _Sums:
    """What adds up over keys: both kinds of counts, a key's own value, and whether it has one."""

    seen: Counts
    aimed: Counts
    values: Floats
    defined: Floats

    @classmethod
    def of(cls, ladder: Ladder, goal: Goal) -> Self:
        values = np.zeros(len(ladder.cuts))
        if goal.measure.joins_labels:
            values = goal.measure(ladder.aimed, goal.zero_division)
        return cls(ladder.seen, ladder.aimed, np.nan_to_num(values), 1.0 - np.isnan(values))

    def at(self, rungs: Array | int) -> "_Sums":
        return _Sums(
            self.seen.at(rungs), self.aimed.at(rungs), self.values[rungs], self.defined[rungs]
        )

    def plus(self, other: "_Sums", times: int = 1) -> "_Sums":
        return _Sums(
            self.seen.plus(other.seen.times(times)),
            self.aimed.plus(other.aimed.times(times)),
            self.values + times * other.values,
            self.defined + times * other.defined,
        )


def _without_dust(counts: Counts) -> Counts:
    """Weight that was added and taken away again must leave an empty cell, or 0/0 is missed."""
    least = 1e-14 * np.max(counts.total)
    cells = (np.where(cell > least, cell, 0.0) for cell in counts.cells)
    tp, fp, fn, tn = cells
    return Counts(tp, fp, fn, tn, counts.amounts)
