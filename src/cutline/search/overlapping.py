"""Keys that all decide on the same rows: a row is flagged if any of them flags it, or all do."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.measures import Counts, Goal
from cutline.search.climbing import Block, Landscape, View
from cutline.search.ladders import Ladder
from cutline.tally.memory import Rows
from cutline.tally.tally import AMOUNT, WEIGHT


class Overlapping(Landscape):
    """``columns`` are the same rows, each with its own key's scores.

    A key *settles* a row if the others then no longer matter: by flagging it, if any flag will do,
    and else by leaving it unflagged.
    """

    def __init__(self, columns: Sequence[Rows], ladders: Sequence[Ladder], goal: Goal) -> None:
        self.goal = goal
        self.sizes = [len(ladder.cuts) for ladder in ladders]
        self._rows = columns[0]
        self._is_any = goal.combine == "any"
        self._flagged_from = [
            ladder.cuts.searchsorted(ladder.tally.bin_of(rows.scores), side="right")
            for rows, ladder in zip(columns, ladders, strict=True)
        ]
        self._totals = ladders[0].tally.sums.sum(axis=-1)

    def stand_on(self, rungs: Indices) -> None:
        self.rungs = rungs.copy()
        self._settled_by = reduce(np.add, map(self._settles, range(len(rungs))))

    def move(self, key: int, rung: int) -> None:
        self._settled_by -= self._settles(key)
        self.rungs[key] = rung
        self._settled_by += self._settles(key)

    def _settles(self, key: int) -> Indices:
        flags = self._flagged_from[key] <= self.rungs[key]
        return np.asarray(flags == self._is_any, dtype=np.intp)

    def view(self, block: Block) -> View:
        unsettled = self._unsettled(block)
        settled = self._totals.reshape(*self._totals.shape, *[1] * len(block)) - unsettled
        # What is left of a sum of weights when they are all taken away again is not quite 0.
        settled[settled < 1e-12 * unsettled] = 0
        flagged, unflagged = (settled, unsettled) if self._is_any else (unsettled, settled)

        def counts_in(channel: int, amounts: Counts | None = None) -> Counts:
            fp, tp = flagged[channel]
            tn, fn = unflagged[channel]
            return Counts(tp, fp, fn, tn, amounts)

        amounts = counts_in(AMOUNT) if len(flagged) > AMOUNT else None
        counts = counts_in(min(WEIGHT, len(flagged) - 1), amounts)
        return View(counts, self.goal.merit(counts))

    def _unsettled(self, block: Block) -> Floats:
        """A tally's sums over the rows that no key settles, with an axis for each of the block."""
        open_rows = np.flatnonzero(self._settled_by == sum(map(self._settles, block)))
        shape = [len(rungs) + 1 for rungs in block.values()]
        cells = np.zeros(len(open_rows), dtype=np.intp)
        for key, rungs in block.items():
            first = rungs.searchsorted(np.arange(self.sizes[key] + 1))
            cells = cells * (len(rungs) + 1) + first[self._flagged_from[key][open_rows]]
        sums = self._rows.take(open_rows).sums_in(cells, math.prod(shape))
        sums = sums.reshape(*self._totals.shape, *shape)
        for axis in range(2, sums.ndim):
            if self._is_any:
                sums = np.delete(np.flip(np.flip(sums, axis).cumsum(axis), axis), 0, axis)
            else:
                sums = np.delete(sums.cumsum(axis), -1, axis)
        return sums
