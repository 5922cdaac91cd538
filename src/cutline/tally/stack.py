"""Many tallies side by side, so that one pass of array operations serves them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cutline.arrays import Array, Bools, Floats, Indices
from cutline.measures import Counts
from cutline.tally.tally import ROWS, SQUARE, WEIGHT, Tally, cut_counts

# A thinned tally keeps a border at so many even steps through its positives, and at these shares of
# its rows, which are even in their log-odds: a rare label's best cut lies among its top few. More
# borders would place cuts more finely, and widen every array of a stack.
POSITIVE_STEPS = 48
ROW_SHARES = 1 / (1 + np.exp(-np.linspace(-9, 9, 112)))
MAX_THINNED = 2 * POSITIVE_STEPS + len(ROW_SHARES)
_POSITIVE_SHARES = (np.arange(POSITIVE_STEPS) + 0.5) / POSITIVE_STEPS


@dataclass(frozen=True)
class Stack:
    """The arrays of `Tally`, with an axis for the tallies before that of the bins.

    A short tally is padded at its end, with empty bins at its last score. ``sizes`` has each one's
    number of bins. No tally may be empty.
    """

    centres: Floats
    sums: Floats
    fixed: Floats | None
    sizes: Indices
    descending: bool

    @classmethod
    def of(cls, tallies: Sequence[Tally]) -> Self:
        first = tallies[0]
        sizes = np.array(list(map(len, tallies)))
        fixed = None
        if parts := [tally.fixed for tally in tallies if tally.fixed is not None]:
            none = np.zeros_like(parts[0])
            fixed = np.stack(
                [none if tally.fixed is None else tally.fixed for tally in tallies], axis=2
            )
        if len(tallies) == 1:
            return cls(first.centres[None], first.sums[:, :, None], fixed, sizes, first.descending)
        places, is_real = padding(sizes)
        low = np.concatenate([tally.low for tally in tallies])
        high = np.concatenate([tally.high for tally in tallies])
        sums = np.concatenate([tally.sums for tally in tallies], axis=-1)
        centres = Tally(low, high, sums).centres
        return cls(centres[places], sums[..., places] * is_real, fixed, sizes, first.descending)

    def channel(self, channel: int) -> Floats:
        return np.asarray(self.sums[channel if channel < len(self.sums) else ROWS])

    @property
    def weight(self) -> Floats:
        return self.channel(WEIGHT)

    @cached_property
    def counts(self) -> Counts:
        """With shape (tallies, cuts)."""
        return cut_counts(self.sums, self.fixed)

    @cached_property
    def is_cut(self) -> Bools:
        """Which cuts a tally has, and does not owe to its padding."""
        return np.asarray(np.arange(self.centres.shape[1] + 1) <= self.sizes[:, None])

    @cached_property
    def effective_rows(self) -> Floats:
        """As `Tally` has them, with shape (2, tallies, 1)."""
        weight = self.weight.sum(axis=-1, keepdims=True)
        if len(self.sums) == 1:
            return np.asarray(weight)
        square = self.channel(SQUARE).sum(axis=-1, keepdims=True)
        return np.asarray(weight * (weight / np.where(square > 0, square, 1)))

    @property
    def row_weight(self) -> Floats:
        by_class = self.weight.sum(axis=-1, keepdims=True) / np.maximum(self.effective_rows, 1)
        either = np.where(by_class > 0, by_class, by_class[::-1])
        return np.where(either > 0, either, 1.0)


def padding(sizes: Indices) -> tuple[Indices, Bools]:
    """For runs of these sizes, laid end to end: each one's places, and which are not padding."""
    steps = np.arange(sizes.max())
    starts = np.cumsum(sizes) - sizes
    return starts[:, None] + np.minimum(steps, sizes[:, None] - 1), steps < sizes[:, None]


def at_places(values: Array, places: Indices) -> Array:
    """Along the last axis. It is `np.take_along_axis` for two axes, and several times as fast."""
    return np.asarray(values[np.arange(len(values))[:, None], places])


def thinned(tally: Tally) -> Tally:
    """With at most `MAX_THINNED` bins. Where positives are few, each keeps a bin of its own."""
    if len(tally) <= MAX_THINNED:
        return tally
    negatives, positives = tally.weight.cumsum(axis=1)
    rows = negatives + positives
    of_positives = positives.searchsorted(_POSITIVE_SHARES * positives[-1])
    is_start = np.zeros(len(tally) + 1, dtype=bool)
    for starts in (0, of_positives, of_positives + 1, rows.searchsorted(ROW_SHARES * rows[-1])):
        is_start[starts] = True
    return tally.merged(is_start[:-1].nonzero()[0])
