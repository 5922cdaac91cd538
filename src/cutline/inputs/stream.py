"""One column, a block at a time, so that a lazy frame is never collected."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from cutline import arrays
from cutline.arrays import Array, Floats, Indices
from cutline.errors import InputError
from cutline.inputs.columns import Column, lazy_frame, take_vector, to_array
from cutline.inputs.dropping import keep
from cutline.inputs.numbers import ScoreScale, as_numbers, score_scale
from cutline.messages import Row, quoted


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
        from cutline.inputs.lazy_data import plain_column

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
        native = self.frame.to_native()
        if self.frame.implementation.is_polars():
            batches = (batch.to_series() for batch in native.collect_batches(chunk_size=size))
        elif self.frame.implementation.is_duckdb():
            import pyarrow as pa

            reader = pa.RecordBatchReader.from_stream(native)
            batches = (batch[0].to_numpy(zero_copy_only=False) for batch in reader)
        else:
            values = (row[0] for row in native.toLocalIterator())
            batches = (batch for batch in iter(lambda: list(islice(values, size)), []))
        yield from (to_array(batch, self.column.title) for batch in batches)

    def at(self, rows: Indices) -> tuple[list[Any], int]:
        """The values in these rising rows, as far as it has them, and its length."""
        found: list[Any] = []
        length = 0
        for start, block in self.blocks():
            length = start + len(block)
            found += block.values[rows[(rows >= start) & (rows < length)] - start].tolist()
        return found, length

    def scores(self, *, drop_missing: bool) -> Iterator[tuple[int, Floats, ScoreScale]]:
        """As `blocks`, for finite scores and their scale. One that may be missing is NaN."""
        for start, block in self.blocks():
            try:
                block = as_numbers(block)
                scale = score_scale(keep(block, ~np.isnan(block.values) if drop_missing else None))
            except InputError as error:
                raise error.with_rows(partial(_moved, start)) from None
            if not scale.fits_float:
                raise InputError(f"{block.title} has integers beyond 2**53. Subtract an offset.")
            yield start, block.values.astype(float, copy=False), scale


def _moved(start: int, index: int) -> Row:
    return Row(start + index)
