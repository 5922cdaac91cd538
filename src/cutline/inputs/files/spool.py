"""Parking batches on disk, so that a slow parse happens once and memory stays small."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl


def spool(batches: Iterable[pl.DataFrame], schema: Any, scratch: Path) -> pl.LazyFrame:
    """The batches as one lazy frame."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    parts: list[Path] = []
    for batch in batches:
        parts.append(folder / f"{len(parts)}.arrow")
        batch.write_ipc(parts[-1], compression="lz4")
    return pl.scan_ipc(parts, glob=False) if parts else pl.LazyFrame(schema=schema)
