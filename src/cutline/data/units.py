"""Scores that come by unit, such as an image's detections or its pixels. Each unit is one row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from cutline.arrays import ALL_ROWS, Array, Floats, Indices, Selector
from cutline.data.checked import CheckedData
from cutline.data.labels import Coded
from cutline.data.shuffle import Fingerprints, fingerprint, of_sets, with_keys
from cutline.data.values import Label
from cutline.measures import Counts
from cutline.tally.tally import Tally, run_starts

# From each unit's counts, to a number for each.
OfUnits: TypeAlias = Callable[[Counts], Floats]


class UnitEntries(NamedTuple):
    """How many negatives, positives and ignored elements a unit has in one bin of scores.

    A unit's entries stand together, in the order of their bins. The bin after the last is that of
    positives with no score.
    """

    unit: Indices
    bin: Indices
    category: Indices
    negatives: Floats
    positives: Floats
    ignored: Floats

    def take(self, entries: Selector) -> "UnitEntries":
        columns: list[Array] = [column[entries] for column in self]
        return UnitEntries(*columns)


@dataclass(frozen=True, kw_only=True)
class UnitData(CheckedData):
    """``low`` and ``high`` bound each bin's scores, from the first bin to be flagged.

    ``names`` are those of the categories.
    """

    entries: UnitEntries
    low: Array
    high: Array
    descending: bool

    @cached_property
    def tally(self) -> Tally:
        entries, bins = self.entries, len(self.low)
        sides = entries.negatives, entries.positives
        sums = np.array([[np.bincount(entries.bin, side, bins + 1) for side in sides]], dtype=float)
        unscored = np.concatenate([0 * sums[..., bins:], sums[..., bins:]], axis=-1)
        fixed = unscored if unscored.any() else None
        return Tally(self.low, self.high, sums[..., :bins], self.descending, fixed)

    @property
    def truth_by_unit(self) -> tuple[float, ...]:
        positives = np.bincount(self.entries.unit, self.entries.positives, self.origin.rows)
        return tuple(positives.tolist())

    def fingerprints(self) -> Fingerprints:
        entries = self.entries
        scores = np.append(self.low, np.inf)[entries.bin]
        hashes = fingerprint(scores, entries.negatives, entries.positives)
        if self.names:
            hashes = with_keys(hashes, entries.category)
        return of_sets(hashes, entries.unit, self.origin.rows)

    def take(self, rows: Selector) -> Self:
        if rows is ALL_ROWS:
            return self
        kept = np.arange(self.origin.rows)[rows]
        number = np.full(self.origin.rows, -1)
        number[kept] = np.arange(len(kept))
        entries = self.entries._replace(unit=number[self.entries.unit])
        part = self._with(entries.take(entries.unit >= 0))
        return replace(
            part,
            origin=replace(self.origin, rows=len(kept)),
            segments=self.segments and self.segments[kept],
            clusters=self.clusters and self.clusters[kept],
        )

    def _with(self, entries: UnitEntries) -> Self:
        """Without the bins that these entries leave empty."""
        is_used = np.bincount(entries.bin, minlength=len(self.low) + 1)[:-1] > 0
        entries = entries._replace(bin=np.r_[0, np.cumsum(is_used)][entries.bin])
        return replace(self, entries=entries, low=self.low[is_used], high=self.high[is_used])

    @cached_property
    def by_category(self) -> dict[Label, Self]:
        """The data of each category. Every part keeps all the units."""
        members = Coded(self.entries.category, list(self.names)).members()
        parts = {}
        for name, positions in zip(self.names, members, strict=True):
            entries = self.entries.take(positions)
            # Sorting a category's few entries is faster than counting in all the bins.
            used, bins = np.unique(np.r_[entries.bin, len(self.low)], return_inverse=True)
            low, high = self.low[used[:-1]], self.high[used[:-1]]
            entries = entries._replace(bin=bins[:-1], category=0 * entries.category)
            parts[name] = replace(self, entries=entries, low=low, high=high, names=())
        return parts

    def with_categories_as_units(self) -> Self:
        entries = self.entries.take(np.lexsort((self.entries.bin, self.entries.category)))
        origin = replace(self.origin, rows=len(self.names))
        entries = entries._replace(unit=entries.category)
        return replace(self, entries=entries, origin=origin, segments=None, clusters=None, names=())

    def exact_at(self, *thresholds: float) -> Self:
        """The same units, in bins that none of these thresholds falls inside."""
        return self

    @cached_property
    def _running(self) -> tuple[Counts, Counts, Indices]:
        """Each unit's counts with no flag, its counts after each entry, and its first entry."""
        entries = self.entries
        starts = run_starts(entries.unit)
        lengths = np.diff(starts, append=len(entries.unit))
        sides = entries.positives, entries.negatives
        fn, tn = (np.bincount(entries.unit, side, self.origin.rows) * 1.0 for side in sides)
        tp, fp = (
            (total := np.cumsum(side)) - np.repeat((total - side)[starts], lengths)
            for side in sides
        )
        after = Counts(tp, fp, fn[entries.unit] - tp, tn[entries.unit] - fp)
        return Counts(0 * fn, 0 * tn, fn, tn), after, starts

    def summed(self, of_units: OfUnits, cuts: Indices, pool: Indices) -> Floats:
        """Shape (pools, cuts): some number for each unit, summed over the units of each pool.

        An entry changes only its own unit's number, so the sums follow from these changes.
        """
        entries = self.entries
        before, after, starts = self._running
        first, later = of_units(before), of_units(after)
        changes = np.diff(later, prepend=0)
        changes[starts] = later[starts] - first[entries.unit[starts]]
        return np.bincount(pool, first)[:, None] + self.cumulated(changes, cuts, pool)

    def cumulated(self, values: Floats, cuts: Indices, pool: Indices) -> Floats:
        """Shape (pools, cuts): the sum of some values over the entries that each cut flags."""
        width = len(cuts) + 1
        first_cut = cuts.searchsorted(np.arange(len(self.low) + 1), side="right")
        cells = pool[self.entries.unit] * width + first_cut[self.entries.bin]
        sums = np.bincount(cells, values, (pool.max() + 1) * width).reshape(-1, width)
        return np.asarray(sums[:, :-1].cumsum(axis=1))
