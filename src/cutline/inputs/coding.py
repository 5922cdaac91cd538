"""Reading class labels, and deciding which is positive."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from numbers import Real
from typing import Any

import numpy as np

from cutline.arrays import Array, Bools, Indices, Selector, map_blocks, order_by_code
from cutline.errors import InputError
from cutline.inputs.columns import Column, is_missing, missing_mask
from cutline.inputs.same_value import (
    Label,
    find_each,
    in_microseconds,
    plain_label,
    value_key,
    whole_text,
)
from cutline.messages import listed


@dataclass(frozen=True)
class Coded:
    """Each row as a position in ``classes``; -1 where the value is missing."""

    codes: Indices
    classes: list[Any]

    def __getitem__(self, rows: Selector) -> "Coded":
        return Coded(self.codes[rows], self.classes)

    def members(self) -> list[Indices]:
        """The rows of each class."""
        ends = np.cumsum(np.bincount(self.codes, minlength=len(self.classes)))
        return np.split(order_by_code(self.codes, len(self.classes)), ends)[:-1]


def encode(column: Column) -> Coded:
    """Number the distinct values, in sorted order where they have one."""
    values = in_microseconds(column.values)
    if values.dtype.kind == "O":
        return _encode_objects(values, column.title)
    missing = missing_mask(values)
    distinct = np.unique(values[~missing])
    codes = np.where(missing, -1, np.searchsorted(distinct, values))
    return Coded(codes, [plain_label(label) for label in distinct.tolist()])


def _encode_objects(values: Array, title: str) -> Coded:
    try:
        distinct = set(values)
    except TypeError as error:
        raise InputError(f"{title} must hold one plain value a row: {error}.") from error
    classes = sorted((label for label in distinct if not is_missing(label)), key=label_order)
    position = dict.fromkeys(distinct, -1) | {label: code for code, label in enumerate(classes)}
    codes = np.fromiter(map(position.__getitem__, values), np.intp, len(values))
    return Coded(codes, [plain_label(label) for label in classes])


def label_order(label: Any) -> tuple[int, Any]:
    """A sort key that puts numbers and dates, each in their own order, before text."""
    if isinstance(label, Real | np.bool_):
        return 0, label
    return (1, label) if isinstance(label, date) else (2, str(label))


def label_key(label: Any) -> str:
    """What all spellings of one label have in common: `Yes` and `yes `, or `1` and `1.0`."""
    text = unicodedata.normalize("NFC", str(plain_label(label)))
    text = " ".join(text.replace("\u2212", "-").casefold().split())
    return whole_text(text) or text


def class_key(label: Any) -> str:
    """As `label_key`, across files: a spreadsheet may give TRUE where another had 1."""
    return label_key(value_key(str(plain_label(label)).strip()))


def positions(wanted: Sequence[Label], known: Sequence[Label], lacking: str) -> Indices:
    """Where each label stands among the known ones. Column names are text, so 3 and "3" match."""
    found = find_each(wanted, known)
    if absent := [name for name, index in zip(wanted, found, strict=True) if index is None]:
        raise InputError(
            f"Names are matched, and {listed(absent)} {lacking}: there are {listed(known)}. "
            "Name them alike."
        )
    return np.array(found, dtype=np.intp)


def look_alikes(names: Iterable[Any], known: Collection[str]) -> dict[str, str]:
    """For each name that is not known, the known one that it is probably a spelling of."""

    unknown = [name for name in map(str, names) if name not in known]
    spelt = {label_key(name): name for name in known} if unknown else {}
    return {name: spelt[label_key(name)] for name in unknown if label_key(name) in spelt}


def as_label_array(labels: Sequence[Label]) -> Array:
    """Labels as an array, without turning the numbers among texts into text."""
    return np.array(labels, dtype=None if len(set(map(type, labels))) == 1 else object)


def zeros_and_ones(values: Array) -> Bools | None:
    """The quick way in for the usual labels; None if there is any other value."""
    if values.dtype.kind == "b":
        return values
    if values.dtype.kind not in "iuf":
        return None
    truth = np.empty(values.shape, dtype=bool)

    def fill(block: slice) -> bool:
        part = values[block]
        ones = np.equal(part, 1, out=truth[block])
        if values.dtype.kind != "f":
            return bool(np.bitwise_or.reduce(part, axis=None) >> 1 == 0)
        return bool(np.count_nonzero(ones) + np.count_nonzero(part == 0) == ones.size)

    return truth if all(list(map_blocks(fill, len(values)))) else None
