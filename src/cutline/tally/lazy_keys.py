"""Tallies for all segments or labels of a lazy frame at once, so passes do not grow with them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import narwhals as nw
import numpy as np

from cutline.arrays import Bools, Floats
from cutline.inputs.lazy_data import LazyData, fetch, looked_up
from cutline.inputs.same_value import Label
from cutline.tally import lazy
from cutline.tally.keyed import KeyedSources
from cutline.tally.tally import Tally

MOST_CELLS = 2_000_000
MOST_BINS = lazy.BINS
KEY = nw.col("key")


class LazySources(KeyedSources):
    """One pass makes every key's first tally."""

    def __init__(self, data: LazyData, *, descending: bool) -> None:
        self.data = data
        self.descending = descending
        self.whole = lazy.LazyRows.of(data)
        most_bins = int(np.clip(MOST_CELLS // len(self), 16, MOST_BINS))
        bins = lazy.even_bins(data.scale.low, data.scale.high, most_bins)
        cells = lazy.summed(lazy.scored(data), bins, "key", weighted=data.origin.weighted)
        by_key = cells.partition_by("key", as_dict=True)
        self.parts = []
        for key in range(len(self)):
            part = lazy.LazyRows.of(replace(data, frame=data.frame.filter(nw.col("key") == key)))
            part.known = lazy.tally_of(by_key.get((key,), cells.clear()))
            self.parts.append(part)

    def __len__(self) -> int:
        return len(self.data.names)

    def source(self, key: int | None) -> lazy.LazyRows:
        return self.whole if key is None else self.parts[key]

    def by_score(self, key: int) -> Tally:
        """Lazy bins end at real scores, so every cut of them can be placed."""
        return self.overview(key)

    def prefetch(self, wanted: Callable[[int, Tally], Bools]) -> None:
        """In one pass. A key with too many rows is left to refine itself, in passes of its own."""
        ranges = {}
        room = lazy.MOST_FETCHED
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
        lines = lazy.scored(self.data).filter(low <= lazy.SCORE, high >= lazy.SCORE)
        table = fetch(lines.drop("label", "unit", strict=False))
        for (key,), part in table.partition_by("key", as_dict=True).items():
            self.parts[key].keep(part, *ranges[key])


class LazyLabelSources(LazySources):
    """For a long table, in which a row with no line for a label is never flagged for it."""

    @property
    def given_names(self) -> tuple[Label, ...]:
        return self.data.names

    @property
    def stored(self) -> Floats:
        return np.asarray(self._scored.sum(axis=0))

    @cached_property
    def _scored(self) -> Floats:
        """The scored lines, with shape (2 classes, labels)."""
        return np.array([part.overview().rows.sum(axis=1) for part in self.parts]).T

    @cached_property
    def positives(self) -> Floats:
        """Each label's positives, scored or not."""
        keys, sizes = fetch(self.data.frame.filter(lazy.TRUTH == 1).group_by("key").agg(nw.len()))
        return np.bincount(keys.to_numpy(), sizes.to_numpy(), len(self)).astype(np.float64)

    def fixed(self, key: int | None) -> Floats:
        chosen = slice(None) if key is None else slice(key, key + 1)
        positives = self.positives[chosen]
        negatives = self.data.origin.rows - positives
        unscored = np.array([negatives, positives]) - self._scored[:, chosen]
        return np.column_stack([np.zeros(2), unscored.sum(axis=1)])[None]
