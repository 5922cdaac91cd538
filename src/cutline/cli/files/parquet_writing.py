"""Parquet from Parquet or Arrow, with each column's type and the file's notes as they were."""

from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from cutline.cli.files.columnar import Columnar, stored_types_of
from cutline.errors import InputError
from cutline.messages import quoted

# Spark and Avro trust their own list of columns over the file's, and would miss the new one.
_LISTS_OF_COLUMNS = b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema"


def write_extended(source: Columnar, added: pl.DataFrame, path: Path) -> None:
    decisions = added.to_arrow(compat_level=pl.CompatLevel.oldest())
    notes = source.schema.metadata or {}
    kept = {key: note for key, note in notes.items() if key not in _LISTS_OF_COLUMNS}
    schema = pa.schema([*source.schema, *decisions.schema], kept)
    logical_types = {logical for *_, logical in source.stored_types}
    options = {
        "compression": "zstd",
        "use_deprecated_int96_timestamps": source.has_old_times
        and "TIMESTAMP" not in logical_types,
        "write_time_adjusted_to_utc": "TIMETZ" in logical_types,
    }
    with path.open("wb") as file, parquet.ParquetWriter(file, schema, **options) as writer:
        done = 0
        for rows in source.batches():
            own = decisions.slice(done, len(rows))
            if len(rows):
                writer.write_table(pa.table([*rows.columns, *own.columns], schema=schema))
            done += len(rows)
    _require_same_types(source, path)


def _require_same_types(source: Columnar, written: Path) -> None:
    now = {name: logical for name, _, logical in stored_types_of(written)}
    for name, _, logical in source.stored_types:
        is_lost = now.get(name) == "NONE" and logical not in ("NONE", "INT")
        # One file gets one kind of time of day.
        if is_lost or {logical, now.get(name)} == {"TIME", "TIMETZ"}:
            raise InputError(
                f"Column {quoted(name)} is of Parquet's type {logical}, which cannot be kept. "
                "Export the table with that column as text, or decide in place with cutline sql."
            )
