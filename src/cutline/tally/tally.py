"""The tally: all that any search needs to know of the rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cutline.arrays import Array, Bools, Floats, Indices, Selector
from cutline.measures import Counts

ROWS, WEIGHT, SQUARE, AMOUNT = range(4)
LARGEST_EXACT_INTEGER = 2**53
# Up to this many rows, `dealt` permutes them, which gives units of equal size but takes memory for
# each row. Beyond it, a multinomial draw for each cell gives nearly equal ones.
MAX_DEALT_ONE_BY_ONE = 1_000_000


@dataclass(frozen=True)
class Tally:
    """Sums for each class in each bin of scores, the first bin to be flagged first.

    A bin holds one distinct score, or else a range of them, and is never empty. Cut ``k`` flags
    the first ``k`` bins, so the counts at every cut are exact even where the bins are coarse.

    Attributes
    ----------
    low, high
        Bounds on each bin's scores; equal if the bin holds one distinct score.
    sums
        Shape (channels, 2, bins), negatives before positives. The channels are rows; then, with
        weights, weight and squared weight; then, with costs by row, weighted cost.
    descending
        Whether high scores are flagged first.
    fixed
        Shape (channels, 2, 2): the rows that every cut flags, then those that none does.
    """

    low: Array
    high: Array
    sums: Floats
    descending: bool = False
    fixed: Floats | None = None

    def __len__(self) -> int:
        return len(self.low)

    @property
    def rows(self) -> Floats:
        return self.channel(ROWS)

    @property
    def weight(self) -> Floats:
        return self.channel(WEIGHT)

    @property
    def coarse(self) -> Bools:
        return np.asarray(self.low != self.high)

    @property
    def extent(self) -> tuple[float, float]:
        """The least and the greatest score of a tally in ascending order."""
        return float(self.low[0]), float(self.high[-1])

    @property
    def centres(self) -> Floats:
        return np.asarray(np.where(self.coarse, self.low / 2 + self.high / 2, self.low), float)

    def channel(self, channel: int) -> Floats:
        """One kind of sum. Without weights, every row weighs 1."""
        return np.asarray(self.sums[channel if channel < len(self.sums) else ROWS])

    @cached_property
    def counts(self) -> Counts:
        """The confusion matrix at each of the ``len(self) + 1`` cuts."""
        return cut_counts(self.sums, self.fixed)

    @cached_property
    def effective_rows(self) -> Floats:
        """For each class, how many equally weighted rows would tell as much (Kish's measure)."""
        weight = self.weight.sum(axis=1)
        if len(self.sums) == 1:
            return np.asarray(weight)
        square = self.channel(SQUARE).sum(axis=1)
        return np.asarray(weight * (weight / np.where(square > 0, square, 1)))

    @property
    def row_weight(self) -> Floats:
        """For each class, the weight of one effective row. An absent class takes the other's."""
        negative, positive = (self.weight.sum(axis=1) / np.maximum(self.effective_rows, 1)).tolist()
        return np.array([negative or positive or 1.0, positive or negative or 1.0])

    def facing(self, *, descending: bool) -> Tally:
        """The same bins, in the given order of flagging."""
        if descending == self.descending:
            return self
        sums = self.sums[..., ::-1]
        return Tally(self.low[::-1], self.high[::-1], sums, descending, self.fixed)

    def as_points(self) -> Tally:
        """With each bin standing as one score, for a search that must not split any."""
        return replace(self, high=self.low)

    def part(self, bins: Selector) -> Tally:
        """Some of the bins."""
        return replace(self, low=self.low[bins], high=self.high[bins], sums=self.sums[..., bins])

    def merged(self, starts: Indices) -> Tally:
        """Join the bins from each start up to the next."""
        if not len(self):
            return self
        return replace(
            self,
            low=np.minimum.reduceat(self.low, starts),
            high=np.maximum.reduceat(self.high, starts),
            sums=np.add.reduceat(self.sums, starts, axis=-1),
        )

    def holds(self, score: float) -> Bools:
        """Which bins have this score within their bounds."""
        return np.asarray((self.low <= score) & (score <= self.high))

    def bin_of(self, scores: Array) -> Indices:
        """The bin that holds each score, or else one beside it."""
        rising = self.low[::-1] if self.descending else self.low
        bins = np.maximum(rising.searchsorted(scores, side="right") - 1, 0)
        return np.asarray(len(self) - 1 - bins if self.descending else bins)

    def cut_at(self, threshold: Any) -> Any:
        """The cut that a threshold makes. It must not fall inside a coarse bin."""
        if self.descending:
            return len(self) - self.low[::-1].searchsorted(threshold, side="left")
        return self.high.searchsorted(threshold, side="right")


def cut_counts(sums: Floats, fixed: Floats | None = None) -> Counts:
    """Counts at every cut, from sums of shape (channels, 2, ..., bins)."""

    def from_channel(channel: int, amounts: Counts | None = None) -> Counts:
        weight = sums[channel]
        flagged = np.zeros((*weight.shape[:-1], weight.shape[-1] + 1))
        weight.cumsum(axis=-1, out=flagged[..., 1:])
        if channel == ROWS:
            rest = flagged[..., -1:] - flagged
        else:
            # Summed from the other end: subtraction would lose small weights beside large ones.
            rest = np.zeros_like(flagged)
            np.cumsum(weight[..., ::-1], axis=-1, out=rest[..., -2::-1] if weight.size else None)
        if fixed is not None:
            flagged += fixed[channel, ..., :1]
            rest += fixed[channel, ..., 1:]
        return Counts(flagged[1], flagged[0], rest[1], rest[0], amounts)

    amounts = from_channel(AMOUNT) if len(sums) > AMOUNT else None
    return from_channel(WEIGHT if len(sums) > WEIGHT else ROWS, amounts)


def kept_cuts(tally: Tally, cut: int, most: int) -> Indices:
    """Where thinned bins start: evenly through each class, and ever closer towards ``cut``."""
    if len(tally) <= most:
        return np.arange(len(tally))
    counts = tally.counts
    rows = np.r_[0, np.cumsum(tally.rows.sum(axis=0))]
    reach = np.sinh(np.linspace(-1, 1, most // 2) * np.arcsinh(rows[-1] ** 0.6)) * rows[-1] ** 0.4
    evenly = [c.searchsorted(np.linspace(0, c[-1], most // 4)) for c in (counts.tp, counts.fp)]
    cuts = np.unique(np.concatenate([[0, cut], rows.searchsorted(rows[cut] + reach), *evenly]))
    return np.asarray(cuts[cuts < len(tally)])


def dealt(tally: Tally, count: int, rng: np.random.Generator) -> Floats:
    """Its rows at random among some units: sums with shape (channels, 2, units, bins)."""
    pieces = effective_in_cells(tally).ravel()
    total = int(pieces.sum())
    if total <= MAX_DEALT_ONE_BY_ONE:
        cells = np.repeat(np.arange(len(pieces)), pieces) * count + rng.permutation(total) % count
        hands = np.bincount(cells, minlength=len(pieces) * count).reshape(-1, count)
    else:
        hands = rng.multinomial(pieces, np.full(count, 1 / count))
    shares = (hands / np.maximum(pieces, 1)[:, None]).reshape(2, len(tally), count)
    return np.asarray(tally.sums[:, :, None, :] * shares.transpose(0, 2, 1))


def effective_in_cells(tally: Tally) -> Indices:
    """Rows of unequal weight in one cell tell as much as fewer rows of equal weight."""
    weight, square = tally.weight, tally.channel(SQUARE)
    return np.rint(weight * (weight / np.where(square > 0, square, 1))).astype(np.intp)


def joined(parts: Sequence[Tally]) -> Tally:
    """Lay tallies end to end, in the order given."""
    return replace(
        parts[0],
        low=np.concatenate([part.low for part in parts]),
        high=np.concatenate([part.high for part in parts]),
        sums=np.concatenate([part.sums for part in parts], axis=-1),
    )


def pooled(parts: Sequence[Tally]) -> Tally:
    """Add up tallies of distinct scores, into one in ascending order."""
    every = replace(joined(parts), descending=False)
    every = every.part(np.argsort(every.low, kind="stable"))
    return every.merged(run_starts(every.low))


def run_starts(ordered: Array) -> Indices:
    """Where each run of equal values begins."""
    is_start = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_start[1:])
    return is_start.nonzero()[0]


@dataclass(frozen=True)
class ScoreScale:
    """What a threshold must know of the scores as a whole."""

    low: float
    high: float
    dtype: np.dtype[Any]
    whole: bool
    # Each score stands for a bin of them, so no threshold may lie between two.
    is_binned: bool = False

    @property
    def is_probability(self) -> bool:
        return self.low >= 0 and self.high <= 1

    @property
    def is_zero_or_one(self) -> bool:
        """Whether these are decisions rather than scores."""
        return self.is_probability and self.whole

    @property
    def fits_float(self) -> bool:
        """False for integers so large that float64 would merge neighbours."""
        return self.dtype.kind == "f" or max(-self.low, self.high) <= LARGEST_EXACT_INTEGER
