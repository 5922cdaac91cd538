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
    folder = Path(tempfile.mkdtemp(dir=scratch))
    schema = dict.fromkeys(names, pl.String)
    parts: list[Path] = []
    while batch := list(islice(rows, BATCH_CELLS // len(names))):
        parts.append(folder / f"{len(parts)}.arrow")
        pl.DataFrame(batch, schema=schema, orient="row").write_ipc(parts[-1], compression="lz4")
    return pl.scan_ipc(parts, glob=False) if parts else pl.LazyFrame(schema=schema)
