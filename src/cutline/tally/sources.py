"""Sources of tallies, which split only the bins that a search asks about; and those in memory."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Protocol, TypeVar

import numpy as np

from cutline.arrays import Array, Bools, Floats, Selector, map_blocks
from cutline.measures import Counts
from cutline.tally.tally import ScoreScale, Tally, cut_counts, joined, pooled, run_starts

# Each range costs a pass over the rows, so nearby ones are joined: always down to this many, and
# also across any gap that holds no more than NEGLIGIBLE_GAP of the rows.
MAX_RANGES = 3
NEGLIGIBLE_GAP = 1 / 256
# After this many rounds of histograms, whatever is still wanted is sorted.
MAX_ROUNDS = 6
# `evenly_fine` splits bins that hold more than this share of a class. A smaller share follows a
# curve more closely, and takes more passes.
HEAVY_SHARE = 1 / 128
# Up to this many rows, a curve is fitted to every distinct score, so that all engines give the same
# rule. Beyond it, the fit goes by bins and saves the sort.
FITTED_IN_FULL = 50_000
_MAGNITUDE = np.int64(2**63 - 1)

# Up to SORT_ROWS rows, one sort beats a histogram and a second pass. A range with up to
# GATHER_SHARE of the rows is copied out, which saves later passes at little cost in memory.
SORT_ROWS = 1 << 14
GATHER_SHARE = 1 / 32
# A range whose bins average no more rows than this is sorted, since another histogram gains little.
ROWS_A_BIN = 64
# More bins leave fewer rows to sort, but slow the histogram once they outgrow the cache.
BINS = 1 << 13
# About the most rows sampled to lay out bins and detect ties. A poor sample costs only time.
SAMPLE_ROWS = 1 << 12

T = TypeVar("T")


class Source(Protocol):
    """Rows that can be tallied, wherever they are. Its tallies are in ascending order."""

    def overview(self) -> Tally:
        """All the rows, in bins that may be coarse."""

    def split(self, span: Tally, *, fully: bool) -> Tally:
        """The rows of consecutive bins in finer ones; with ``fully``, one for each score."""

    def finest(self) -> Tally:
        """A bin for each score if the rows can be held, and else bins that are all narrow."""


@dataclass(frozen=True)
class Resolved:
    """A tally with no coarse bin, as its own source."""

    tally: Tally

    def overview(self) -> Tally:
        return self.tally.facing(descending=False)

    def split(self, span: Tally, *, fully: bool) -> Tally:
        return span

    finest = overview


def refine(
    source: Source, tally: Tally, wanted: Callable[[Tally], Bools], *, settles: bool = False
) -> Tally:
    """Split the bins that ``wanted`` marks, until each bin that it marks holds one score.

    ``settles`` promises that a bin not wanted once is never wanted, which saves asking again.
    """
    rounds = 0
    while (coarse := tally.coarse).any() and (chosen := wanted(tally) & coarse).any():
        rounds += 1
        tally, resolved = _split(source, tally, chosen, fully=rounds > MAX_ROUNDS)
        if settles and resolved:
            break
    return tally


def evenly_fine(source: Source, tally: Tally) -> Tally:
    """Refine until no coarse bin holds a noticeable share of either class."""

    def heavy(current: Tally) -> Bools:
        shares = current.weight / np.maximum(current.weight.sum(axis=1, keepdims=True), 1e-300)
        return np.asarray((shares.max(axis=0) > HEAVY_SHARE) & (current.rows.sum(axis=0) > 64))

    return refine(source, tally, heavy)


def in_full_if_few(source: Source, tally: Tally) -> Tally:
    """Each engine bins scores in its own way. With every score, all of them fit the same curve."""
    return every_score(source, tally) if tally.rows.sum() <= FITTED_IN_FULL else tally


def every_score(source: Source, tally: Tally) -> Tally:
    """The tally with a bin for each distinct score."""
    coarse = tally.coarse
    return _split(source, tally, coarse, fully=True)[0] if coarse.any() else tally


def resolve_at(source: Source, tally: Tally, threshold: float) -> Tally:
    """Refine until the scores on either side of a threshold are exact."""

    def neighbours(current: Tally) -> Bools:
        return np.abs(np.arange(len(current)) + 0.5 - int(current.cut_at(threshold))) < 1

    return refine(source, tally, neighbours)


def counts_at(source: Source, tally: Tally, threshold: float) -> Counts:
    """A threshold's confusion matrix alone, which takes no sort."""

    def straddles(current: Tally) -> Bools:
        last_flagged = current.low if current.descending else current.high
        return np.asarray(current.holds(threshold) & (last_flagged != threshold))

    tally = refine(source, tally, straddles)
    return tally.counts.at(tally.cut_at(threshold))


def _split(source: Source, tally: Tally, chosen: Bools, *, fully: bool) -> tuple[Tally, bool]:
    """One round of splitting, and whether each bin that it made holds one score."""
    rising = tally.facing(descending=False)
    parts = []
    done = 0
    for start, stop in _ranges(chosen[::-1] if tally.descending else chosen, rising):
        finer = source.split(rising.part(slice(start, stop)), fully=fully)
        parts += [rising.part(slice(done, start)), finer]
        done = stop
    whole = joined([*parts, rising.part(slice(done, None))])
    resolved = not any(finer.coarse.any() for finer in parts[1::2])
    return replace(whole, fixed=tally.fixed).facing(descending=tally.descending), resolved


def _ranges(chosen: Bools, tally: Tally) -> list[tuple[int, int]]:
    """A few ranges that cover the chosen bins, leaving out the gaps with the most rows."""
    bins = np.flatnonzero(chosen)
    rows_before = np.concatenate([[0], np.cumsum(tally.rows.sum(axis=0))])
    gaps = rows_before[bins[1:]] - rows_before[bins[:-1] + 1]
    widest = np.argsort(-gaps, kind="stable")[: MAX_RANGES - 1]
    breaks = np.sort(widest[gaps[widest] > NEGLIGIBLE_GAP * rows_before[-1]])
    return [(int(run[0]), int(run[-1]) + 1) for run in np.split(bins, breaks + 1)]


class KeyedSources(ABC):
    """Keys are numbered from 0, and None stands for all of them together.

    Unlike a source's own, these tallies face the way of flagging.
    """

    descending: bool

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def source(self, key: int | None) -> Source: ...

    def fixed(self, key: int | None) -> Floats | None:
        """The rows that no threshold decides, as `Tally` holds them."""
        return None

    def prefetch(self, wanted: Callable[[int, Tally], Bools]) -> None:
        """Get ready the wanted bins of every key's overview. Rows in memory need nothing."""
        return

    def overview(self, key: int | None) -> Tally:
        return self._completed(self.source(key).overview(), key)

    def by_score(self, key: int) -> Tally:
        """A tally in which every cut can be placed."""
        return self._completed(self.source(key).finest(), key)

    def counts_at(self, key: int, threshold: float) -> Counts:
        return counts_at(self.source(key), self.overview(key), threshold)

    def _completed(self, tally: Tally, key: int | None) -> Tally:
        return replace(tally, fixed=self.fixed(key)).facing(descending=self.descending)


@dataclass
class SegmentSources(KeyedSources):
    """Sources that were made one by one."""

    whole: Source
    parts: Sequence[Source]
    descending: bool

    def __len__(self) -> int:
        return len(self.parts)

    def source(self, key: int | None) -> Source:
        return self.whole if key is None else self.parts[key]


class TalliedKeys(KeyedSources):
    """Keys whose tallies are at hand, with no coarse bin."""

    def __init__(self, whole: Tally, parts: Sequence[Tally]) -> None:
        self.descending = whole.descending
        self._tallies = {None: whole} | dict(enumerate(parts))

    def __len__(self) -> int:
        return len(self._tallies) - 1

    def source(self, key: int | None) -> Source:
        return Resolved(self._tallies[key])

    def fixed(self, key: int | None) -> Floats | None:
        return self._tallies[key].fixed


def _flip_negatives(bits: Array) -> Array:
    """Between a float's bits and an integer in the same order; it is its own inverse."""
    return np.asarray(bits ^ ((bits >> 63) & _MAGNITUDE))


def _key(score: float) -> int:
    return int(_flip_negatives(np.array(score, dtype=np.float64).view(np.int64)))


@dataclass(frozen=True)
class BitBins:
    """Bins from ``low`` to ``high``.

    Most bit patterns are tiny numbers that no score takes, so the keys within ``hole`` of zero
    count as one. That also keeps -0.0 and 0.0 together.
    """

    low: float
    high: float
    hole: int
    shift: int
    first: int
    size: int

    @classmethod
    def covering(cls, low: float, high: float, sample: Array, most: int) -> "BitBins":
        """Fit the bins to a sample of the scores. A poor sample costs time, never exactness."""
        magnitudes = np.sort(np.abs(sample[sample != 0].astype(np.float64)))
        hole = max(_key(magnitudes[len(magnitudes) // 1024]) - 2, 1) if magnitudes.size else 1
        start, stop = (key - min(max(key, -hole), hole) for key in (_key(low), _key(high)))
        shift = ((stop - start) // most).bit_length()
        return cls(low, high, hole, shift, start >> shift, (stop >> shift) - (start >> shift) + 1)

    def of(self, scores: Array) -> Array:
        """The bin of each score, as a new array."""
        bits = scores.astype(np.float64, copy=False).view(np.int64)
        if self.low >= 0:
            keys = np.maximum(bits, self.hole)
            keys -= self.hole + (self.first << self.shift)
            keys >>= self.shift
            return np.asarray(keys)
        keys = bits >> 63
        keys &= _MAGNITUDE
        keys ^= bits
        keys -= np.clip(keys, -self.hole, self.hole)
        keys >>= self.shift
        keys -= self.first
        return np.asarray(keys)

    def bounds(self) -> tuple[Floats, Floats]:
        """The least and the greatest float of each bin."""
        inner = (np.arange(1, self.size) + self.first) << self.shift
        starts = inner + np.where(inner > 0, self.hole, -self.hole)
        lows, highs = (_flip_negatives(keys).view(np.float64) for keys in (starts, starts - 1))
        return np.concatenate([[self.low], lows]), np.concatenate([highs, [self.high]])


@dataclass(frozen=True)
class Rows:
    """Scored rows: a `Source` of tallies.

    ``gathered`` keeps the narrow ranges picked out so far, so that they are split without a pass.
    """

    truth: Bools
    scores: Array
    scale: ScoreScale
    weights: Floats | None = None
    amounts: Floats | None = None
    gathered: list["Rows"] = field(default_factory=list, repr=False, compare=False)

    def take(self, rows: Selector) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        amounts = None if self.amounts is None else self.amounts[rows]
        return Rows(self.truth[rows], self.scores[rows], self.scale, weights, amounts)

    def overview(self) -> Tally:
        return self._overview

    @cached_property
    def _overview(self) -> Tally:
        """Kept, since a segment and the search over all segments both ask for it."""
        if len(self.scores) <= SORT_ROWS or not self.scale.fits_float:
            return self.by_score()
        bins = min(BINS, max(len(self.scores) // 128, 4))
        return self._histogram(float(self.scale.low), float(self.scale.high), bins)

    def split(self, span: Tally, *, fully: bool) -> Tally:
        low, high = span.extent
        if rows := holding(self.gathered, low, high):
            return rows.split(span, fully=fully)
        few = max(SORT_ROWS, GATHER_SHARE * len(self.scores), ROWS_A_BIN * len(span))
        if span.rows.sum() > few and self._mostly_tied(low, high):
            return pooled(list(self._scan(low, high, Rows.by_score)))
        if not fully and span.rows.sum() > few:
            return self._histogram(low, high, max(BINS, 16 * len(span)))
        rows = concatenated(list(self._scan(low, high, lambda rows: rows)))
        if fully or len(rows.scores) <= max(SORT_ROWS, ROWS_A_BIN * len(span)):
            return rows.by_score()
        self.gathered.append(replace(rows, scale=replace(self.scale, low=low, high=high)))
        return self.gathered[-1]._histogram(low, high, max(BINS // 4, 16 * len(span)))

    def by_score(self) -> Tally:
        """A bin for each distinct score, by sorting."""
        if self.weights is None and self.amounts is None:
            scores, sums = self._count_by_score()
        else:
            order = np.argsort(self.scores)
            ordered = self.take(order)
            starts = run_starts(ordered.scores)
            bins = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
            scores = ordered.scores[starts]
            sums = ordered.sums_in(bins, len(starts))
        # Adding zero widens to float64 and turns -0.0 into 0.0.
        scores = scores + np.float64(0) if self.scale.fits_float else scores
        return Tally(scores, scores, sums)

    finest = by_score

    def _count_by_score(self) -> tuple[Array, Floats]:
        # Sorting values is several times faster than sorting indices.
        ordered = np.sort(self.scores)
        starts = run_starts(ordered)
        distinct = ordered[starts]
        sums = np.empty((1, 2, len(starts)))
        positives = self.scores[self.truth]
        positives.sort()
        positive_bins = distinct.searchsorted(positives)
        sums[0, 1] = np.bincount(positive_bins, minlength=len(starts))
        sums[0, 0, :-1] = starts[1:]
        sums[0, 0, -1:] = len(ordered)
        sums[0, 0] -= starts + sums[0, 1]
        return distinct, sums

    def sums_in(self, bins: Array, size: int) -> Floats:
        """A tally's sums, given each row's bin. ``bins`` is overwritten."""
        bins += bins
        bins += self.truth
        sums = [np.bincount(bins, values, 2 * size) for values in self._channels()]
        return np.array(sums, dtype=np.float64).reshape(len(sums), size, 2).transpose(0, 2, 1)

    def sums_by_unit(self, units: Array, tally: Tally) -> Floats:
        """A tally's sums for each of the rows' units, with shape (channels, 2, units, bins)."""
        n_units = int(units.max()) + 1
        sums = self.sums_in(units * len(tally) + tally.bin_of(self.scores), n_units * len(tally))
        if self.weights is not None:
            # A row of weight 0 is no row.
            sums[0] *= sums[1] > 0
        return sums.reshape(len(sums), 2, n_units, len(tally))

    def counts_of(self, flags: Bools) -> Counts:
        """The confusion matrix of any decisions on these rows."""
        return cut_counts(self.sums_in((~flags).astype(np.intp), 2)).at(1)

    def _channels(self) -> list[Floats | None]:
        if self.amounts is not None:
            weights = np.ones(len(self.amounts)) if self.weights is None else self.weights
            return [None, weights, weights**2, weights * self.amounts]
        return [None] if self.weights is None else [None, self.weights, self.weights**2]

    def _histogram(self, low: float, high: float, most: int) -> Tally:
        bins = BitBins.covering(low, high, self._sample(low, high), most)
        sums = self._scan(low, high, lambda rows: rows.sums_in(bins.of(rows.scores), bins.size))
        tally = Tally(*bins.bounds(), reduce(operator.iadd, sums))
        return tally.part(tally.rows.sum(axis=0) > 0)

    def _scan(self, low: float, high: float, work: Callable[["Rows"], T]) -> Iterator[T]:
        return map_blocks(lambda b: work(self.take(b)._within(low, high)), len(self.scores))

    def _within(self, low: float, high: float) -> "Rows":
        if low <= self.scale.low and high >= self.scale.high:
            return self
        inside = self.scores >= np.float64(low)
        inside &= self.scores <= np.float64(high)
        return self.take(inside.nonzero()[0])

    def _sample(self, low: float, high: float) -> Array:
        step = max(len(self.scores) // SAMPLE_ROWS, 64) | 1
        return self.take(slice(None, None, step))._within(low, high).scores

    def _mostly_tied(self, low: float, high: float) -> bool:
        sample = self._sample(low, high)
        return 0 < len(np.unique(sample)) <= len(sample) // 4


def holding(ranges: list[Rows], low: float, high: float) -> Rows | None:
    """The rows of a range of scores that covers this one."""
    return next((r for r in ranges if r.scale.low <= low and high <= r.scale.high), None)


def concatenated(parts: Sequence[Rows]) -> Rows:
    def join(name: str) -> Any:
        arrays = [getattr(part, name) for part in parts]
        return None if arrays[0] is None else np.concatenate(arrays)

    return Rows(join("truth"), join("scores"), parts[0].scale, join("weights"), join("amounts"))
