"""One column, a block at a time, so that a lazy frame is never collected."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from cutline import arrays
from cutline.arrays import Array, Floats
from cutline.data.checked import keep
from cutline.data.columns import Column, lazy_frame, require_same_length, take_vector, to_array
from cutline.data.numbers import as_numbers, score_scale
from cutline.data.timestamps import take_times
from cutline.errors import InputError
from cutline.messages import Row, quoted
from cutline.tally.tally import ScoreScale


@dataclass(frozen=True)
class Stream:
    """``column`` has the values, or if there is a lazy ``frame``, only the name."""

    column: Column
    frame: Any = None

    @classmethod
    def of(cls, source: Any, argument: str, data: Any) -> "Stream":
        frame = lazy_frame(data) if isinstance(source, str) else None
        if frame is None:
            return cls(take_vector(source, argument, data))
        from cutline.data.lazy import plain_column

        named = Column(np.zeros(0), f"Column {quoted(source)}", source)
        return cls(named, frame.select(plain_column(source, frame)))

    def blocks(self) -> Iterator[tuple[int, Column]]:
        """Each block's first row, and its values. Blocks are the same for every engine."""
        size = arrays.BLOCK_ROWS
        start = 0
        waiting: Array | None = None
        for batch in self._batches(size):
            waiting = batch if waiting is None else np.concatenate([waiting, batch])
            while len(waiting) > size:
                yield start, replace(self.column, values=waiting[:size])
                waiting = waiting[size:]
                start += size
        if waiting is not None and len(waiting):
            yield start, replace(self.column, values=waiting)

    def _batches(self, size: int) -> Iterator[Array]:
        if self.frame is None:
            yield self.column.values
            return
        for (values,) in lazy_batches(self.frame, size):
            yield to_array(values, self.column.title)

    def scores(self, *, drop_missing: bool) -> Iterator[tuple[int, Floats, ScoreScale]]:
        """As `blocks`, for finite scores and their scale. One that may be missing is NaN."""
        for start, block in self.blocks():
            with counting_from(start):
                block = as_numbers(block)
                scale = score_scale(keep(block, ~np.isnan(block.values) if drop_missing else None))
            if not scale.fits_float:
                raise InputError(f"{block.title} has integers beyond 2**53. Subtract an offset.")
            yield start, block.values.astype(float, copy=False), scale


def lazy_batches(frame: Any, size: int) -> Iterator[list[Any]]:
    """The columns of a lazy frame, about this many rows at a time."""
    native = frame.to_native()
    if frame.implementation.is_polars():
        yield from (batch.get_columns() for batch in native.collect_batches(chunk_size=size))
    elif frame.implementation.is_duckdb():
        import polars as pl
        import pyarrow as pa

        for batch in pa.RecordBatchReader.from_stream(native):
            yield pl.DataFrame(batch).get_columns()
    else:
        rows = native.toLocalIterator()
        while batch := list(islice(rows, size)):
            yield list(map(list, zip(*batch, strict=True)))


def row_blocks(given: Mapping[str, Any], data: Any) -> Iterator[tuple[int, dict[str, Column]]]:
    """Several arguments' columns for the same rows, with the first row's number.

    Those in memory are one block. Arguments that are None are left out.
    """
    given = {argument: source for argument, source in given.items() if source is not None}
    if (frame := lazy_frame(data)) is None:
        columns = _columns(given, data)
        require_same_length(*columns.values())
        yield 0, columns
        return
    from cutline.data.lazy import plain_column

    names = list(dict.fromkeys(plain_column(source, frame) for source in given.values()))
    start = 0
    for batch in lazy_batches(frame.select(names), arrays.BLOCK_ROWS):
        held = dict(zip(names, batch, strict=True))
        yield start, _columns(given, held)
        start += len(batch[0])


def _columns(given: Mapping[str, Any], data: Any) -> dict[str, Column]:
    return {
        name: (take_times if name == "time" else take_vector)(source, name, data)
        for name, source in given.items()
    }


@contextmanager
def counting_from(start: int) -> Iterator[None]:
    """Errors about a block's rows name their places in the whole."""
    try:
        yield
    except InputError as error:
        raise error.with_rows(lambda index: Row(start + index)) from None
