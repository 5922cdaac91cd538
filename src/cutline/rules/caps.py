"""A cap on the flags of a batch, or of each day or group in it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutline.arrays import Array, Bools, Indices
from cutline.data.columns import column_names
from cutline.data.entries import Entries
from cutline.data.timestamps import by_day, take_times
from cutline.errors import InputError, warn, whole_number
from cutline.measures import Direction
from cutline.messages import Message, Option


@dataclass(frozen=True)
class Cap:
    """``per`` and ``data`` are the user's. If the flags are those of ``entries``, not of rows."""

    most: int
    per: Any
    data: Any
    entries: Entries | None = None

    @classmethod
    def of(cls, most: int | None, per: Any, data: Any) -> "Cap | None":
        return None if most is None else cls(whole_number("max_flagged", most), per, data)

    def for_entries(self, entries: Entries) -> "Cap":
        return replace(self, entries=entries)

    @staticmethod
    def names_columns(per: Any, data: Any) -> bool:
        """Whether ``per`` is a list of names, and not of each row's value."""
        known = column_names(data) or () if data is not None else ()
        return isinstance(per, list) and all(str(name) in known for name in per)

    def batches(self, shape: tuple[int, ...]) -> Indices:
        """For each flag, the number of the day or group that it counts towards."""
        are_names = self.names_columns(self.per, self.data)
        rows = shape[0] if self.entries is None else len(self.entries)
        batches = np.zeros(rows, dtype=np.intp)
        for source in self.per if are_names else [self.per]:
            column = take_times(source, "per", self.data)
            if len(column) != rows:
                fault = f" has {len(column):,} values, for {rows:,} rows. Give one for each."
                raise InputError(Option("per"), fault)
            codes = by_day(column).codes
            batches = np.unique(batches * (codes.max(initial=0) + 1) + codes, return_inverse=True)[
                1
            ]
        if self.entries is not None:
            return np.asarray(batches[self.entries.rows])
        return np.broadcast_to(batches.reshape(-1, *[1] * (len(shape) - 1)), shape)


def capped(flagged: Bools, scores: Array, direction: Direction, cap: Cap | None) -> Bools:
    """Keep the best-scored flags. Of tied scores, the earlier rows go first."""
    if cap is None or (cap.per is None and np.count_nonzero(flagged) <= cap.most):
        return flagged
    ranks = np.unique(scores[flagged], return_inverse=True)[1]
    ranks = len(ranks) - 1 - ranks if direction == "higher" else ranks
    starts = 0 if cap.per is None else cap.batches(flagged.shape)[flagged] * len(ranks)
    keys = starts + ranks
    rows = np.arange(len(keys)) if cap.entries is None else cap.entries.rows[flagged]
    order = np.lexsort((rows, keys))
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    is_kept = places - keys[order].searchsorted(starts) < cap.most
    is_parted = np.isin(keys, np.intersect1d(keys[is_kept], keys[~is_kept]))
    warn_of_ties(int(is_parted.sum()), int((is_parted & is_kept).sum()))
    kept = flagged.copy()
    kept[flagged] = is_kept
    return kept


def warn_of_ties(tied: int, kept: int) -> None:
    if tied:
        outcome = f"{kept:,} flagged and {tied - kept:,} not, with earlier rows first"
        warn(
            Message(f"{tied:,} scores tie at the limit of ", Option("max_flagged"), f": {outcome}.")
        )
