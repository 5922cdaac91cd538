"""Tallies from a lazy engine: a group-by for the bins, then a filter for the rows that survive."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias, cast

import narwhals as nw
import numpy as np
import polars as pl

from cutline.arrays import Bools, Floats
from cutline.tally.sources import Rows, SegmentSources, evenly_fine, every_score, holding
from cutline.tally.tally import ScoreScale, Tally

# More bins leave fewer rows to fetch, but slow the group-by once they outgrow the cache.
BINS = 1 << 12
# How many rows may be brought to the driver at once: a small share, within these bounds. Fetching
# more saves passes over the table, and takes more of the driver's memory.
FETCH_SHARE = 1 / 25
MIN_FETCHED = 50_000
MAX_FETCHED = 6_000_000

SCORE = nw.col("score")
TRUTH = nw.col("truth")
# Narwhals' frames and expressions wrap whatever the user's engine makes.
Frame: TypeAlias = nw.LazyFrame[Any]

# The bins of all keys together, which bounds the size of the group-by's result. A key gets an equal
# share of them, from 16 up to MAX_BINS.
MAX_KEYED_BINS = 2_000_000
MAX_BINS = BINS
# Fewer rows than this in one bin are not worth a pass.
PILE = 64
KEY = nw.col("key")


@dataclass
class LazyRows:
    """A `Source` on a lazy frame. Bins are bounded by real scores, and fetched rows are kept."""

    frame: Frame
    scale: ScoreScale
    weighted: bool
    known: Tally | None = None
    fetched: list[Rows] = field(default_factory=list)

    def overview(self) -> Tally:
        if self.known is None:
            bins = even_bins(self.scale.low, self.scale.high, BINS)
            self.known = self._histogram(self.frame, bins)
        return self.known

    def finest(self) -> Tally:
        tally = self.overview()
        fits = self.is_counted or tally.rows.sum() <= self.most_fetched
        return every_score(self, tally) if fits else evenly_fine(self, tally)

    @property
    def is_counted(self) -> bool:
        """Whether lines have frequencies. Such a table is short, and is never fetched by line."""
        return "frequency" in self.frame.collect_schema()

    @property
    def most_fetched(self) -> float:
        a_share = FETCH_SHARE * self.overview().rows.sum()
        return 0 if self.is_counted else float(np.clip(a_share, MIN_FETCHED, MAX_FETCHED))

    def split(self, span: Tally, *, fully: bool) -> Tally:
        low, high = span.extent
        if rows := holding(self.fetched, low, high):
            return rows.split(span, fully=fully)
        within = self.frame.filter(low <= SCORE, high >= SCORE)
        if span.rows.sum() <= self.most_fetched:
            rows = self.keep(fetch(within.drop("label", "unit", "key", strict=False)), low, high)
            return rows.by_score() if fully else rows.overview()
        if fully or self.is_counted:
            return self._histogram(within, None)
        piled_at_zero = len(span) <= 3 and min(abs(low), abs(high)) < 1e-3 * max(-low, high)
        bins = _log_bins() if piled_at_zero else even_bins(low, high, max(BINS, 16 * len(span)))
        return self._histogram(within, bins)

    def keep(self, table: pl.DataFrame, low: float, high: float) -> Rows:
        """Take these as all the rows from ``low`` to ``high``."""
        weights = table["weight"].to_numpy() if self.weighted else None
        scale = replace(self.scale, low=low, high=high)
        truth = table["truth"].to_numpy() == 1
        self.fetched.append(Rows(truth, table["score"].to_numpy(), scale, weights))
        return self.fetched[-1]

    def _histogram(self, frame: Frame, bins: nw.Expr | None) -> Tally:
        return tally_of(summed(frame, bins, weighted=self.weighted))


def even_bins(low: float, high: float, most: int) -> nw.Expr:
    """Bins whose width is a power of two: dividing by it is exact, and 0.5 is an edge."""
    # An engine may multiply by the width's reciprocal, so that must be a float too.
    exponent = math.frexp(max((high / 2 - low / 2) / most, 1e-300))[1] + 1
    floor = math.frexp(max(-low, high))[1] - 54
    return (SCORE / math.ldexp(1, min(max(exponent, floor), 1022))).floor().cast(nw.Int64)


def _log_bins(steps: float = 32) -> nw.Expr:
    """So many ``steps`` for each factor of e."""
    bins = (((SCORE.abs() + 5e-324).log() + 750) * steps).floor().cast(nw.Int64)
    return nw.when(SCORE < 0).then(bins * -1).otherwise(bins)


def _logit_bins(steps: float) -> nw.Expr:
    return (((SCORE + 5e-324).log() - (1 - SCORE + 5e-324).log()) * steps).floor().cast(nw.Int64)


def _is_piled(tally: Tally, share: float) -> bool:
    """Whether one coarse bin holds this share of each class, and so hides how they part."""
    is_heavy = (tally.rows >= share * tally.rows.sum(axis=1, keepdims=True)).all(axis=0)
    return bool((is_heavy & tally.coarse & (tally.rows.sum(axis=0) > PILE)).any())


def summed(frame: Frame, bins: nw.Expr | None, *keys: str, weighted: bool) -> pl.DataFrame:
    """A tally's channels and each cell's range of scores, by ``bin``, class and any other keys.

    ``bins`` is an expression for whole numbers, or None for a bin for each score.
    """
    sums = {"low": SCORE.min(), "high": SCORE.max(), "rows": nw.len()}
    times: nw.Expr | int = 1
    if "frequency" in frame.collect_schema():
        times = nw.col("frequency")
        sums["rows"] = times.sum()
    if weighted:
        weight = nw.col("weight")
        frame = frame.with_columns(weight=weight * times, square=weight * weight * times)
        sums |= {name: nw.col(name).sum() for name in ("weight", "square")}
    if bins is None:
        return fetch(frame.with_columns(bin=SCORE).group_by(*keys, "bin", "truth").agg(**sums))
    # Engines group by one integer much faster than by two.
    cells = fetch(frame.with_columns(cell=bins * 2 + TRUTH).group_by(*keys, "cell").agg(**sums))
    return cells.with_columns(bin=cells["cell"] // 2, truth=cells["cell"] % 2)


def channels(cells: pl.DataFrame) -> Floats:
    """The sums of `summed`, with shape (channels, cells)."""
    present = (name for name in ("rows", "weight", "square") if name in cells)
    return np.array([cells[name].to_numpy() for name in present], dtype=float)


def tally_of(cells: pl.DataFrame) -> Tally:
    """Cells are joined by bin, and wherever their ranges overlap: an engine's logarithm need not
    be exactly monotone, and may tell -0.0 from 0.0."""
    ranges = pl.col("low").min().over("bin") + 0.0, pl.col("high").max().over("bin") + 0.0
    cells = cells.with_columns(*ranges).sort("low")
    low, high, truth = (cells[name].to_numpy() for name in ("low", "high", "truth"))
    sums = channels(cells)[:, None] * np.array([truth == 0, truth == 1])
    starts = np.flatnonzero(np.r_[True, low[1:] > np.maximum.accumulate(high)[:-1]])
    return Tally(low, high, sums).merged(starts)


def with_units(frame: Frame, most: int) -> tuple[Frame, int]:
    """The frame with its ``unit`` column dealt out into at most this many, and their number."""
    ids = frame.select("unit").unique()
    count = min(int(fetch(ids.select(nw.len())).item()), most)
    dealt = ids.with_row_index("dealt", order_by="unit").with_columns(nw.col("dealt") % count)
    return frame.join(dealt, on="unit").drop("unit").rename({"dealt": "unit"}), count


def sums_by_unit(tally: Tally, rows: LazyRows, count: int) -> Floats:
    """A thinned tally's sums for each of so many units, with shape (channels, 2, units, bins)."""
    bins = _bin_of_score(np.sort(tally.low).tolist(), 0)
    cells = summed(rows.frame, bins, "unit", weighted=rows.weighted)
    sums = np.zeros((len(tally.sums), 2, count, len(tally)))
    truth, unit, position = cells.select("truth", "unit", "bin").to_numpy().astype(np.intp).T
    sums[:, truth, unit, position] = channels(cells)
    return sums[..., ::-1] if tally.descending else sums


def _bin_of_score(lows: list[float], first: int) -> nw.Expr:
    """A binary search over the bins, as an expression."""
    if len(lows) == 1:
        return nw.lit(first, nw.Int32)
    half = len(lows) // 2
    below = _bin_of_score(lows[:half], first)
    above = _bin_of_score(lows[half:], first + half)
    return nw.when(lows[half] > SCORE).then(below).otherwise(above)


def fetch(query: Frame) -> pl.DataFrame:
    """Run a query whose result is small, and return it as a Polars frame."""
    if query.implementation.is_polars():
        return cast(pl.LazyFrame, query.to_native()).collect(engine="streaming")
    return cast(pl.DataFrame, query.collect(backend="polars").to_native())


def looked_up(
    key: nw.Expr, values: Mapping[Any, float], dtype: type[nw.Float64 | nw.Int32] = nw.Float64
) -> nw.Expr:
    """Each line's value for its key, as an expression."""
    if not values:
        return nw.lit(None, dtype)
    return key.replace_strict(values, default=nw.lit(None, dtype), return_dtype=dtype)


def split_by_key(whole: LazyRows, keys: int) -> list[LazyRows]:
    """A source for each key. One pass makes the first tally of them all."""
    most_bins = int(np.clip(MAX_KEYED_BINS // keys, 16, MAX_BINS))
    bins = even_bins(whole.scale.low, whole.scale.high, most_bins)
    if _is_piled(whole.overview(), 1 / 64):
        bins = (_logit_bins if whole.scale.is_probability else _log_bins)(min(most_bins / 16, 32))
    cells = summed(whole.frame, bins, "key", weighted=whole.weighted)
    by_key = cells.partition_by("key", as_dict=True)
    parts = []
    for key in range(keys):
        known = tally_of(by_key.get((key,), cells.clear()))
        parts.append(
            LazyRows(whole.frame.filter(nw.col("key") == key), whole.scale, whole.weighted, known)
        )
    return parts


@dataclass
class LazySources(SegmentSources):
    """Those of a lazy frame, whose passes do not grow in number with the keys."""

    whole: LazyRows
    parts: Sequence[LazyRows]

    def by_score(self, key: int) -> Tally:
        """Lazy bins end at real scores, so every cut of them can be placed."""
        tally = self.overview(key)
        return super().by_score(key) if self._is_fetched or _is_piled(tally, 1 / 4) else tally

    @cached_property
    def _is_fetched(self) -> bool:
        """A small table is fetched whole, in one pass, and gives what it would in memory."""
        if are_few := self.whole.overview().rows.sum() <= self.whole.most_fetched:
            self.prefetch(lambda _, tally: tally.coarse)
        return bool(are_few)

    def prefetch(self, wanted: Callable[[int, Tally], Bools]) -> None:
        """In one pass. A key with too many rows is left to refine itself, in passes of its own."""
        ranges = {}
        room = MAX_FETCHED
        for key, source in enumerate(self.parts):
            tally = self.overview(key)
            if len(tally) and (bins := np.flatnonzero(wanted(key, tally) & tally.coarse)).size:
                span = tally.part(slice(bins[0], bins[-1] + 1))
                if span.rows.sum() <= min(room, source.most_fetched):
                    ranges[key] = span.facing(descending=False).extent
                    room -= span.rows.sum()
        if not ranges:
            return
        low = looked_up(KEY, {key: ends[0] for key, ends in ranges.items()})
        high = looked_up(KEY, {key: ends[1] for key, ends in ranges.items()})
        lines = self.whole.frame.filter(low <= SCORE, high >= SCORE)
        table = fetch(lines.drop("label", "unit", strict=False))
        for (key,), part in table.partition_by("key", as_dict=True).items():
            self.parts[key].keep(part, *ranges[key])


@dataclass
class LazyLabelSources(LazySources):
    """For a long table, in which a row with no line for a label is never flagged for it.

    ``positives`` counts each label's, scored or not.
    """

    positives: Floats
    rows: int

    @property
    def stored(self) -> Floats:
        return np.asarray(self._scored.sum(axis=0))

    @cached_property
    def _scored(self) -> Floats:
        """The scored lines, with shape (2 classes, labels)."""
        return np.array([part.overview().rows.sum(axis=1) for part in self.parts]).T

    def fixed(self, key: int | None) -> Floats:
        chosen = slice(None) if key is None else slice(key, key + 1)
        positives = self.positives[chosen]
        negatives = self.rows - positives
        unscored = np.array([negatives, positives]) - self._scored[:, chosen]
        return np.column_stack([np.zeros(2), unscored.sum(axis=1)])[None]
