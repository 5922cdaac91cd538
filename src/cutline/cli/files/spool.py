"""Parking rows on disk, so that a slow parse happens once and memory stays small."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import polars as pl

BATCH_CELLS = 500_000


def spool_rows(
    rows: Iterator[Sequence[str | None]], names: list[str], scratch: Path
) -> pl.LazyFrame:
    """Rows of text as one lazy frame."""
    schema = dict.fromkeys(names, pl.String)

    def frames() -> Iterator[pl.DataFrame]:
        yield pl.DataFrame(schema=schema)
        while batch := list(islice(rows, BATCH_CELLS // len(names))):
            yield pl.DataFrame(batch, schema=schema, orient="row")

    return spool_frames(frames(), scratch)


def spool_frames(frames: Iterator[pl.DataFrame], scratch: Path) -> pl.LazyFrame:
    """One or more frames with the same columns, as one lazy frame."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    parts: list[Path] = []
    for frame in frames:
        parts.append(folder / f"{len(parts)}.arrow")
        frame.write_ipc(parts[-1], compression="lz4")
    return pl.scan_ipc(parts, glob=False)
