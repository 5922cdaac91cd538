"""Which rows take part: dropping incomplete ones only when told to."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutline.arrays import Bools
from cutline.errors import InputError, listed
from cutline.inputs.coding import Coded, Label, encode, plain_label
from cutline.inputs.columns import (
    Column,
    is_missing,
    missing_mask,
    require_same_length,
    take_column,
)
from cutline.inputs.numbers import DROP_REMEDY, in_all


@dataclass(frozen=True)
class Reading:
    """A user's options on how to read the rows.

    ``alongside`` holds other systems' scores: a row that any of them lacks is dropped for all.
    ``classes`` are those of unnamed score columns, where a rule or a model knows them.
    """

    data: Any = None
    sample_weight: Any = None
    pos_label: Any = None
    drop_missing: bool = False
    ignore_labels: Iterable[Any] | None = None
    by: Any = None
    groups: Any = None
    time: Any = None
    alongside: tuple[Any, ...] = ()
    row_id: Any = None
    label_name: Any = None
    classes: tuple[Label, ...] | None = None

    def ignored(self) -> list[Label | None]:
        """The labels to leave out, with None for a missing one."""
        given = self.ignore_labels
        if given is None:
            return []
        labels = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
        return [None if is_missing(label) else plain_label(label) for label in labels]


def kept_rows(labels: Coded | None, columns: list[Column], reading: Reading) -> Bools | None:
    """The rows left after ``drop_missing`` and ``ignore_labels``; None if that is all of them."""
    unwanted: list[Any] = []
    if labels is not None:
        ignored = reading.ignored()
        codes = [code for code, label in enumerate(labels.classes) if label in ignored]
        codes += [-1] if reading.drop_missing or None in ignored else []
        unwanted += [np.isin(labels.codes, codes)] if codes else []
    if reading.drop_missing:
        others = [take_column(scores, "y_score", reading.data) for scores in reading.alongside]
        require_same_length(*columns, *others)
        gaps = (missing_mask(column.values) for column in (*columns, *others))
        unwanted += [gap.reshape(len(gap), -1).any(axis=1) for gap in gaps]
    if not unwanted:
        return None
    kept: Bools = ~np.logical_or.reduce(unwanted)
    if not kept.any():
        raise InputError("Every row is incomplete or ignored, so none is left. Check the columns.")
    return None if kept.all() else kept


@dataclass(frozen=True)
class _Subset(Column):
    kept: Any = None

    def at(self, flat_index: Any) -> str:
        width = self.values.size // len(self.values)
        row, column = divmod(int(flat_index), width)
        place = f"at index {np.flatnonzero(self.kept)[row]}"
        return place + (f", column {column}" if self.values.ndim > 1 else "")


def keep(column: Column, kept: Bools | None) -> Column:
    """The kept rows of a column, whose errors still name the original index."""
    if kept is None:
        return column
    return _Subset(column.values[kept], column.title, column.name, kept)


def complete_codes(
    column: Column, coded: Coded, kept: Bools | None = None, remedy: str = DROP_REMEDY
) -> Coded:
    """The kept rows of a coded column, none of which may be missing."""
    codes = coded.codes if kept is None else coded.codes[kept]
    if kept is not None:
        used = np.flatnonzero(np.bincount(codes + 1, minlength=len(coded.classes) + 1)[1:])
        renumbered = np.where(codes < 0, -1, np.searchsorted(used, codes))
        coded = replace(coded, codes=renumbered, classes=[coded.classes[code] for code in used])
    missing = np.flatnonzero(codes < 0)
    if missing.size:
        raise InputError(
            f"{column.title} has a missing value {keep(column, kept).at(missing[0])}"
            f"{in_all(missing.size)}, beside {listed(coded.classes)}. {remedy}"
        )
    return coded


def read_keys(column: Column | None, kept: Bools | None) -> Coded | None:
    """A column that sorts rows into groups."""
    return None if column is None else complete_codes(column, encode(column), kept)
