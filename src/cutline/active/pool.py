"""A pool of scores as bins in the order of flagging, and the survey that a plan keeps of it.

Scores are *turned* here, so that the least is flagged first whatever the direction.

Besides the bins, it keeps a *reserve*: for each stratum of ranks, some of its rows in a random
order. Every round takes the next of those, so no later round needs the scores.
"""

import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from cutline.arrays import Floats, Indices, map_ahead
from cutline.data.stream import Stream
from cutline.errors import InputError
from cutline.measures import Counts
from cutline.tally.tally import ScoreScale, Tally, cut_counts, run_starts

# The axis is level over about this many of the first rows, and this share of the last.
TOP_ROWS = 10
BOTTOM_SHARE = 0.02

# The first ranks have a bin each. After them a bin spans this much of the rank axis, or 1%.
EXACT_RANKS = 1500
BIN_STEP = 0.01
STRATUM_STEP = 0.2
# Only rows in this top share are all looked up when the reserve is drawn; the rest if by chance.
TOP_SHARE = 1 / 30


def rank_axis(ranks: Floats, rows: float) -> Floats:
    """The log-odds of rank. It is free of the scores' scale, and gives rare positives room."""
    return np.log(ranks + TOP_ROWS) - np.log(rows - ranks + TOP_ROWS + BOTTOM_SHARE * rows)


@dataclass(frozen=True)
class Pool:
    """For each bin: bounds on its turned scores, its rows, and those labelled as each class."""

    low: Floats
    high: Floats
    rows: Floats
    positives: Floats
    negatives: Floats

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labelled(self) -> Floats:
        return self.positives + self.negatives

    @property
    def unlabelled(self) -> Floats:
        return self.rows - self.labelled

    @cached_property
    def flagged(self) -> Floats:
        """How many rows each cut flags."""
        return up_to(self.rows)

    @cached_property
    def position(self) -> Floats:
        return rank_axis(self.flagged[1:] - self.rows / 2, self.flagged[-1])

    def starts(self, step: float) -> Indices:
        """Where runs of bins begin that span this much of the axis. A large tie stands alone."""
        return run_starts(np.floor(self.position / step))

    def merged(self, starts: Indices) -> "Pool":
        sums = (np.add.reduceat(v, starts) for v in (self.rows, self.positives, self.negatives))
        return Pool(self.low[starts], np.maximum.reduceat(self.high, starts), *sums)

    def counts(self, positives: Floats) -> Counts:
        """At every cut, if the bins (along the last axis) held this many positives in all."""
        return cut_counts(np.array([[self.rows - positives, positives]]))

    def filled_in(self, chance: Floats) -> Floats:
        """Each bin's positives: those that are known, and this share of its other rows."""
        return self.positives + self.unlabelled * chance

    @property
    def nearest_labels(self) -> Floats:
        """The share of positives by the labels on either side, which assumes no curve."""
        seen = self.labelled > 0
        middle = self.flagged[1:] - self.rows / 2
        return np.asarray(
            np.interp(middle, middle[seen], self.positives[seen] / self.labelled[seen])
        )

    def tally(self, positives: Floats, *, descending: bool) -> Tally:
        low, high = (-self.high, -self.low) if descending else (self.low, self.high)
        return Tally(low, high, np.array([[self.rows - positives, positives]]), descending)


def up_to(values: Floats) -> Floats:
    """For each cut, the sum over the bins that it flags."""
    return np.concatenate([[0], np.cumsum(values)])


@dataclass(frozen=True)
class Scores:
    """A pool's scores, as they are to be read."""

    stream: Stream
    descending: bool
    drop_missing: bool

    def turned(self) -> Iterator[tuple[int, Floats]]:
        for start, values, _ in self.stream.scores(drop_missing=self.drop_missing):
            yield start, -values if self.descending else values

    def in_order(self) -> Iterator[Floats]:
        """Each block, sorted, without its missing scores."""
        for ordered in map_ahead(np.sort, (values for _, values in self.turned())):
            if count := ordered.searchsorted(np.inf):
                yield ordered[:count]

    @cached_property
    def identity(self) -> tuple[int, int, ScoreScale]:
        """The number of rows, a checksum of their scores in order, and their scale."""
        rows = 0
        checksum = 0
        scales = []
        for _, values, scale in self.stream.scores(drop_missing=self.drop_missing):
            # Zeros and NaNs each have several bit patterns.
            plain = np.nan_to_num(values + 0.0, nan=np.inf) if self.drop_missing else values + 0.0
            checksum = zlib.crc32(plain.astype("<f8", copy=False).data, checksum)
            rows += len(values)
            scales += [] if np.isnan(values).all() else [scale]
        if not scales:
            raise InputError(f"{self.stream.column.title} has no scores. Give at least one.")
        low = min(scale.low for scale in scales)
        high = max(scale.high for scale in scales)
        return rows, checksum, ScoreScale(low, high, scales[0].dtype, all(s.whole for s in scales))

    def binned(self, edges: Floats) -> Pool:
        """A bin ends at each edge, and the last at the greatest score. None is empty."""
        rows = np.zeros(len(edges) + 1)
        low = np.full(len(rows), np.inf)
        high = -low
        for ordered in self.in_order():
            ends = np.r_[0, ordered.searchsorted(edges, side="right"), len(ordered)]
            held = np.flatnonzero(np.diff(ends))
            rows += np.diff(ends)
            low[held] = np.minimum(low[held], ordered[ends[held]])
            high[held] = np.maximum(high[held], ordered[ends[held + 1] - 1])
        held = np.flatnonzero(rows)
        return Pool(low[held], high[held], rows[held], *np.zeros((2, len(held))))


@dataclass(frozen=True)
class Survey:
    """Plain data, as a plan's file holds it. Scores are turned."""

    rows: int
    checksum: int
    bin_low: tuple[float, ...]
    bin_high: tuple[float, ...]
    bin_rows: tuple[int, ...]
    stratum_starts: tuple[int, ...]
    reserve_rows: tuple[int, ...]
    reserve_scores: tuple[float, ...]

    def __post_init__(self) -> None:
        bins = len(self.bin_rows)
        are_whole = (
            len(self.bin_low) == len(self.bin_high) == bins > 0
            and len(set(self.reserve_rows)) == len(self.reserve_rows) == len(self.reserve_scores)
            and self.stratum_starts[:1] == (0,)
            and (np.diff([*self.stratum_starts, bins]) > 0).all()
            and (np.diff(self.bin_high) > 0).all()
            and all(score <= self.bin_high[-1] for score in self.reserve_scores)
            and min(self.bin_rows) > 0
        )
        if not are_whole:
            raise InputError("its bins, strata and reserve do not fit together")

    @classmethod
    def of(cls, scores: Scores, most: int, seed: int) -> "Survey":
        """``most`` is how many rows may be asked for in any one stratum."""
        rows, checksum, _ = scores.identity
        pool = scores.binned(_edges(scores))
        starts = pool.starts(STRATUM_STEP)
        # A stream of its own: the user's seed may have made the very data, row by row.
        rng = np.random.default_rng([seed, *b"reserve"])
        reserve = _reserve(scores, pool.merged(starts), most, rng)
        columns = pool.low, pool.high, pool.rows.astype(int), starts, *reserve
        return cls(rows, checksum, *(tuple(column.tolist()) for column in columns))

    @cached_property
    def pool(self) -> Pool:
        """With no labels."""
        columns = np.array([self.bin_low, self.bin_high, self.bin_rows], dtype=float)
        return Pool(*columns, *np.zeros((2, len(self.bin_rows))))

    @cached_property
    def starts(self) -> Indices:
        return np.array(self.stratum_starts)

    @cached_property
    def score_of(self) -> dict[int, float]:
        return dict(zip(self.reserve_rows, self.reserve_scores, strict=True))

    @cached_property
    def reserve(self) -> list[Indices]:
        """Each stratum's rows, in the order in which they are to be asked for."""
        strata = self.pool.merged(self.starts).high.searchsorted(self.reserve_scores)
        rows = np.array(self.reserve_rows, dtype=np.intp)
        return [rows[strata == stratum] for stratum in range(len(self.starts))]


def _ranks(rows: int) -> Indices:
    """The ranks, from 0, at which bins end."""
    ranks = np.unique(
        np.r_[np.geomspace(1, rows, 20_000), np.linspace(1, rows, 20_000)].astype(int)
    )
    steps = np.floor(rank_axis(ranks.astype(float), rows) / BIN_STEP)
    thinned = ranks[np.unique(steps, return_index=True)[1]]
    return np.unique(np.r_[np.arange(min(rows, EXACT_RANKS)), thinned - 1, rows - 1])


def _edges(scores: Scores) -> Floats:
    """The scores at about the wanted ranks. Each block is stood for by its own such scores."""
    ranks_of = cache(_ranks)
    values = []
    weights = []
    for ordered in scores.in_order():
        ranks = ranks_of(len(ordered))
        values.append(ordered[ranks])
        weights.append(np.diff(ranks, prepend=-1))
    order = np.argsort(np.concatenate(values))
    reached = np.cumsum(np.concatenate(weights)[order])
    found = np.concatenate(values)[order][reached.searchsorted(ranks_of(reached[-1]) + 1)]
    # A score that is found twice is shared by many rows, and gets a bin of its own.
    tied = found[1:][found[1:] == found[:-1]]
    return np.unique(np.r_[found, np.nextafter(tied[tied > -sys.float_info.max], -np.inf)])


def _reserve(
    scores: Scores, strata: Pool, most: int, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Every row draws a lot, and each stratum keeps the rows with its ``most`` least lots."""
    # So many more are let through than needed that too few is as good as impossible.
    chance = (most + 10 * np.sqrt(most) + 40) / strata.rows
    top = int(strata.flagged[1:].searchsorted(TOP_SHARE * strata.flagged[-1]))
    parts = []
    for start, values in scores.turned():
        lots = rng.random(len(values))
        is_candidate = (values <= strata.high[top]) | (lots < chance[top:].max())
        rows = np.flatnonzero(is_candidate & ~np.isnan(values))
        stratum = strata.high.searchsorted(values[rows])
        kept = lots[rows] < chance[stratum]
        parts.append((start + rows[kept], values[rows[kept]], stratum[kept], lots[rows[kept]]))
    rows, values, stratum, lots = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((lots, stratum))
    place = np.arange(len(order)) - stratum[order].searchsorted(stratum[order])
    return rows[order[place < most]], values[order[place < most]]
