"""Sources of tallies, which split only the bins that a search asks about; and one for each key."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.measures import Counts
from cutline.tally.tally import Tally, joined

# Each range costs a pass over the rows, so nearby ones are joined.
MAX_RANGES = 3
NEGLIGIBLE_GAP = 1 / 256
# After this many rounds of histograms, whatever is still wanted is sorted.
MAX_ROUNDS = 6
HEAVY_SHARE = 1 / 128
FITTED_IN_FULL = 50_000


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
