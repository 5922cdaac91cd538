"""Tallies for all groups or labels of a lazy frame at once, so passes do not grow with them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from cutline.arrays import Bools, Floats
from cutline.inputs.lazy_data import LazyData, LazyLabels, fetch, looked_up
from cutline.tally.lazy import (
    BINS,
    MOST_FETCHED,
    SCORE,
    LazyRows,
    even_bins,
    scored,
    summed,
    tally_of,
)
from cutline.tally.tally import Tally

MOST_CELLS = 2_000_000
KEY = nw.col("key")


def keyed_sources(data: LazyData) -> list[LazyRows]:
    """A source for each key, with its first tally already made."""
    if "keyed" not in data.cache:
        keys, frame, weighted = range(len(data.keys or ())), scored(data), data.origin.weighted
        bins = even_bins(
            data.scale.low, data.scale.high, int(np.clip(MOST_CELLS // len(keys), 16, BINS))
        )
        cells = summed(frame, bins, "key", weighted=weighted)
        parts = cells.partition_by("key", as_dict=True)
        data.cache["keyed"] = [
            LazyRows(
                frame.filter(k == KEY),
                data.scale,
                weighted,
                tally_of(parts.get((k,), cells.clear())),
            )
            for k in keys
        ]
    sources: list[LazyRows] = data.cache["keyed"]
    return sources


def prefetch(data: LazyData, wanted: Callable[[int, Tally], Bools]) -> None:
    """Fetch in one pass the rows of each key's wanted bins, which are given in ascending order.

    A key with too many is left to refine itself, in passes of its own.
    """
    sources, ranges, room = keyed_sources(data), {}, MOST_FETCHED
    for key, source in enumerate(sources):
        tally = source.overview()
        if len(tally) and (bins := np.flatnonzero(wanted(key, tally) & tally.coarse)).size:
            span = tally.part(slice(bins[0], bins[-1] + 1))
            if (rows := span.rows.sum()) <= min(room, source.most_fetched):
                ranges[key], room = (float(span.low[0]), float(span.high[-1])), room - rows
    if ranges:
        low, high = (
            by_key([ranges.get(k, (1.0, 0.0))[end] for k in range(len(sources))]) for end in (0, 1)
        )
        table = fetch(
            scored(data).filter(low <= SCORE, high >= SCORE).drop("label", "unit", strict=False)
        )
        for (key,), part in table.partition_by("key", as_dict=True).items():
            sources[key].keep(part, *ranges[key])


def by_key(values: list[float]) -> Any:
    """Each line's own value, as an expression."""
    return looked_up(KEY, dict(enumerate(values)))


def groups_of(data: LazyData) -> list[tuple[Any, LazyData]]:
    """The rows of each group of ``by`` that has any."""
    parts = []
    for key, (group, source) in enumerate(zip(data.keys or (), keyed_sources(data), strict=True)):
        if rows := int(source.overview().rows.sum()):
            origin, frame = (
                replace(data.origin, rows=rows, dropped=0),
                data.frame.filter(key == KEY),
            )
            parts.append(
                (group, LazyData(frame, data.scale, origin, None, data.groups, {"source": source}))
            )
    return parts


@dataclass(frozen=True)
class LazyLabelRows:
    """`LabelRows` for a long table on a lazy engine."""

    data: LazyLabels
    descending: bool

    def __len__(self) -> int:
        return len(self.data.names)

    @cached_property
    def _scored(self) -> Floats:
        """Shape (2 classes, labels)."""
        return np.array([s.overview().rows.sum(axis=1) for s in keyed_sources(self.data)]).T

    @property
    def stored(self) -> Floats:
        return np.asarray(self._scored.sum(axis=0))

    @cached_property
    def positives(self) -> Floats:
        true = self.data.frame.filter(nw.col("truth") == 1)
        keys, sizes = fetch(true.group_by("key").agg(nw.len()))
        return np.bincount(keys.to_numpy(), sizes.to_numpy(), len(self)).astype(np.float64)

    def source(self, label: int | None) -> LazyRows:
        return LazyRows.of(self.data) if label is None else keyed_sources(self.data)[label]

    def overview(self, label: int | None) -> Tally:
        chosen = slice(None) if label is None else slice(label, label + 1)
        positives = self.positives[chosen]
        every = np.array(
            [self.data.origin.rows * len(positives) - positives.sum(), positives.sum()]
        )
        fixed = np.column_stack([np.zeros(2), every - self._scored[:, chosen].sum(axis=1)])[None]
        return replace(self.source(label).overview(), fixed=fixed).facing(
            descending=self.descending
        )

    def by_score(self, label: int) -> Tally:
        """As fine as is known. Lazy bins end at real scores, so every cut of them can be placed."""
        return self.overview(label)
