"""A score for each row and label, or for only some of them, in one form."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from cutline.arrays import Array, Bools, Indices, Selector, map_blocks
from cutline.data.columns import Column, as_frame, column_names, is_records, is_sparse, to_array
from cutline.data.labels import label_order
from cutline.data.numbers import as_numbers
from cutline.data.values import Label, plain_label
from cutline.errors import InputError
from cutline.measures import Direction
from cutline.messages import Message, Row, quoted

MAX_LABELS = 10_000_000


@dataclass(frozen=True)
class Entries:
    """The stored values of a matrix of rows by labels, label after label.

    Label ``j`` has the entries from ``starts[j]`` to ``starts[j + 1]``. ``stored_rows`` is None
    if every row has every label. ``names`` is None if labels are known by position only.
    """

    values: Array
    starts: Indices
    stored_rows: Array | None
    row_count: int
    names: tuple[Label, ...] | None = None

    @property
    def label_count(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def rows(self) -> Array:
        if self.stored_rows is not None:
            return self.stored_rows
        return np.tile(np.arange(self.row_count, dtype=np.int32), self.label_count)

    @cached_property
    def labels(self) -> Array:
        return np.repeat(np.arange(self.label_count, dtype=np.int32), np.diff(self.starts))

    def span(self, label: int) -> slice:
        return slice(self.starts[label], self.starts[label + 1])

    def places(self, chosen: Bools) -> tuple[Indices, Indices]:
        """The rows and labels of a few entries, without listing those of all."""
        index = chosen.nonzero()[0]
        labels = np.repeat(np.arange(self.label_count), np.diff(index.searchsorted(self.starts)))
        if self.stored_rows is None:
            return index - labels * self.row_count, labels
        return self.stored_rows[index].astype(np.intp), labels

    def where(self, chosen: Bools) -> "Entries":
        """Only these entries; the rest become absent."""
        starts = chosen.nonzero()[0].searchsorted(self.starts)
        return Entries(self.values[chosen], starts, self.rows[chosen], self.row_count, self.names)

    def __len__(self) -> int:
        return self.row_count

    def __getitem__(self, rows: Selector) -> "Entries":
        """Some of the rows."""
        if self.stored_rows is None:
            return from_dense(self.dense()[rows], self.names)
        return from_sparse(self.sparse().tocsr()[rows], self.names)

    def holding(self, values: Array) -> "Entries":
        """For entries that are `numbered`: each with its own one of these values."""
        return replace(self, values=values[self.values])

    def dense(self) -> Array:
        return self.values.reshape(self.label_count, self.row_count).T

    def sparse(self) -> Any:
        from scipy import sparse

        shape = self.row_count, self.label_count
        return sparse.csc_array((self.values, self.rows, self.starts), shape=shape)

    def by_row(self, *, descending: bool) -> tuple[Indices, Indices]:
        """The entries row by row, best first, and each one's rank in its row.

        Equal scores are ranked in the labels' order.
        """
        values = self.values
        key = (-values if values.dtype.kind == "f" else ~values) if descending else values
        if self.stored_rows is None:
            matrix = key.reshape(self.label_count, -1).T
            ranked = map_blocks(
                lambda rows: np.argsort(matrix[rows].copy(), kind="stable"), *matrix.shape
            )
            order = np.concatenate([np.zeros((0, self.label_count), np.intp), *ranked])
            order *= self.row_count
            order += np.arange(self.row_count)[:, None]
            return order.ravel(), np.tile(np.arange(self.label_count), self.row_count)
        order = np.lexsort((key, self.rows))
        lengths = np.bincount(self.rows, minlength=self.row_count)
        return order, np.arange(len(order)) - np.repeat(np.cumsum(lengths) - lengths, lengths)

    def column(self, title: str) -> Column:
        """The values, for checks whose errors name a row and a label."""
        return _EntryColumn(self.values, title, entries=self)


@dataclass(frozen=True, kw_only=True)
class _EntryColumn(Column):
    entries: Entries

    def at(self, flat_index: int | np.integer) -> Message:
        label = self.entries.labels[flat_index]
        name = self.entries.names[label] if self.entries.names else label
        return Message(Row(int(self.entries.rows[flat_index])), f", label {quoted(name)}")


def names_of(table: Any) -> tuple[Label, ...] | None:
    """A frame's column names, unless they only number the columns."""
    names = column_names(table)
    if names is None or names == list(range(len(names))):
        return None
    return tuple(map(plain_label, names))


def read_entries(source: Any, argument: str) -> Entries:
    """From an array, a sparse matrix, a frame, or a mapping of label to score for each row."""
    if is_sparse(source):
        return from_sparse(source, None)
    if is_records(source):
        return _from_records(source, argument)
    matrix = as_numbers(Column(to_array(source, argument), argument)).values
    if matrix.ndim != 2:
        raise InputError(f"{argument} must have a column for each label; got shape {matrix.shape}.")
    return from_dense(matrix, names_of(source))


def from_dense(matrix: Array, names: tuple[Label, ...] | None) -> Entries:
    rows, labels = matrix.shape
    by_label = np.empty((labels, rows), dtype=matrix.dtype)

    def transpose(block: slice) -> None:
        # A few rows at a time stay in the cache, which is several times faster.
        for start in range(block.start, min(block.stop, rows), 256):
            end = min(start + 256, block.stop)
            by_label[:, start:end] = matrix[start:end].T

    list(map_blocks(transpose, rows, width=labels))
    return Entries(by_label.ravel(), np.arange(labels + 1) * rows, None, rows, names)


def from_sparse(matrix: Any, names: tuple[Label, ...] | None) -> Entries:
    if matrix.ndim != 2 or matrix.shape[1] > MAX_LABELS:
        raise InputError(
            f"A sparse matrix must be rows by labels, with at most {MAX_LABELS:,} labels; "
            f"got shape {matrix.shape}."
        )
    by_label = matrix.tocsc(copy=True)
    by_label.sum_duplicates()
    if by_label.nnz < matrix.nnz:
        raise InputError("A row has the same label twice. Keep one entry for each row and label.")
    values = as_numbers(Column(by_label.data, "The sparse matrix")).values
    starts = by_label.indptr.astype(np.intp)
    return Entries(values, starts, by_label.indices, matrix.shape[0], names)


def numbered(rows: Array, labels: Array, row_count: int, names: Sequence[Label]) -> Entries:
    """Entries at these rows and label numbers. Each one's value is its position in that list."""
    from scipy import sparse

    places = np.arange(len(rows)), (rows, labels)
    return from_sparse(sparse.coo_array(places, shape=(row_count, len(names))), tuple(names))


def from_lists(rows: Sequence[Collection[Label]]) -> Entries:
    """As `numbered`, from the labels that each row lists."""
    listed_labels = list(chain.from_iterable(rows))
    names = sorted(set(listed_labels), key=label_order)
    position = {name: index for index, name in enumerate(names)}
    labels = np.fromiter(map(position.get, listed_labels), np.intp, len(listed_labels))
    return numbered(np.repeat(np.arange(len(rows)), list(map(len, rows))), labels, len(rows), names)


def _from_records(records: Any, argument: str) -> Entries:
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            fault = f"{argument} must map labels to scores in every row, but does not "
            raise InputError(fault, Row(row), ". Use an empty mapping for a row with no scores.")
    labels = [
        [plain_label(name) for name in by_label if by_label[name] is not None]
        for by_label in records
    ]
    scores = (score for record in records for score in record.values() if score is not None)
    entries = from_lists(labels).holding(np.fromiter(scores, object))
    return replace(entries, values=as_numbers(entries.column(argument)).values)


def in_form_of(source: Any, entries: Entries, flags: Bools) -> Any:
    """Decisions on the entries, in the kind of container that the scores came in."""
    decided = replace(entries, values=flags)
    if is_sparse(source) or is_records(source):
        matrix = decided.where(flags).sparse().tocsr()
        if is_sparse(source):
            return matrix
        per_row = np.split(matrix.indices, matrix.indptr[1:-1])
        return [[(entries.names or ())[label] for label in labels] for labels in per_row]
    if (names := column_names(source)) is None:
        return np.ascontiguousarray(decided.dense())
    columns = dict(zip(names, decided.dense().T, strict=True))
    if isinstance(source, dict):
        return columns
    if hasattr(source, "iloc"):
        return type(source)(columns, index=source.index)
    import narwhals as nw

    return nw.from_dict(columns, backend=as_frame(source).implementation).to_native()


def forced_by_rank(
    scores: Entries, least: int | None, most: int | None, direction: Direction
) -> tuple[Bools | None, Bools | None]:
    """The entries that are always flagged, and those that never are: by their rank in the row."""
    if not least and most is None:
        return None, None
    order, in_order = scores.by_row(descending=direction == "higher")
    ranks = np.empty_like(in_order)
    ranks[order] = in_order
    return ranks < (least or 0), ranks >= (scores.label_count if most is None else most)
