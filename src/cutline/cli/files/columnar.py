"""Parquet and Arrow files. Polars reads the usual ones; PyArrow those that it would misread."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import IO

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from cutline.cli.files.parts import partition_columns
from cutline.cli.files.text import signature_of, spool_frames
from cutline.errors import InputError
from cutline.messages import quoted

# Spark and Avro trust their own list of columns over the file's, and would miss the new one.
_LISTS_OF_COLUMNS = b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema"


@dataclass(frozen=True)
class Columnar:
    """One file, or the parts of one table. Only parts take columns from their folders."""

    paths: tuple[Path, ...]
    name: str
    are_parts: bool

    def place(self, row: int) -> str:
        return f"in row {row + 1:,}"

    def scan(self, scratch: Path) -> pl.LazyFrame:
        with self._reading():
            uuids = [field.name for field in self.schema if field.type == pa.uuid()]
            return self._scan(scratch).with_columns(map(_uuid_text, uuids))

    def _scan(self, scratch: Path) -> pl.LazyFrame:
        if not self._is_usual():
            return spool_frames(map(_for_polars, self.batches()), scratch)
        folders = {column.name: column.dtype for column in self._partitions}
        return pl.scan_parquet(
            list(self.paths),
            glob=False,
            hive_partitioning=bool(folders),
            hive_schema=folders or None,
        )

    def batches(self) -> Iterator[pa.Table]:
        """The rows with their own types. The first batch is empty, so there is always one."""
        with self._reading():
            yield pa.Table.from_batches([], self.schema)
            for part, path in enumerate(self.paths):
                for batch in _reader(path, self._time_unit):
                    rows = pa.table(batch)
                    for column in self._partitions:
                        value = column.to_arrow()[part]
                        rows = rows.append_column(column.name, pa.repeat(value, len(rows)))
                    columns = [_column_of(rows, field) for field in self.schema]
                    yield pa.table(columns, schema=self.schema)

    def write_extended(self, added: pl.DataFrame, stream: IO[bytes]) -> None:
        """As Parquet, with each column's own type."""
        decisions = added.to_arrow(compat_level=pl.CompatLevel.oldest())
        notes = self.schema.metadata or {}
        kept = {key: note for key, note in notes.items() if key not in _LISTS_OF_COLUMNS}
        schema = pa.schema([*self.schema, *decisions.schema], kept)
        logical_types = {logical for *_, logical in self.stored_types}
        written: list[parquet.FileMetaData] = []
        with parquet.ParquetWriter(
            stream,
            schema,
            compression="zstd",
            use_deprecated_int96_timestamps=self.has_old_times and "TIMESTAMP" not in logical_types,
            write_time_adjusted_to_utc="TIMETZ" in logical_types,
            metadata_collector=written,
        ) as writer:
            done = 0
            for rows in filter(len, self.batches()):
                batch_decisions = decisions.slice(done, len(rows))
                writer.write_table(
                    pa.table([*rows.columns, *batch_decisions.columns], schema=schema)
                )
                done += len(rows)
        _require_same_types(self.stored_types, written[0])

    def is_valid(self, name: str) -> bool:
        """Whether Arrow allows all of a column's values. Polars would read 24:00 as null."""
        try:
            for rows in self.batches():
                rows[name].validate(full=True)
        except pa.ArrowInvalid:
            return False
        return True

    @cached_property
    def schema(self) -> pa.Schema:
        """One schema for all the parts, whose types may differ, as Int32 does from Int64."""
        folders = [pa.field(column.name, column.to_arrow().type) for column in self._partitions]
        try:
            unified = pa.unify_schemas(self._schemas, promote_options="permissive")
        except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
            raise InputError(
                f"The columns of {self.name} do not make one table ({error}). Give each column "
                "its own name, and one type in every file."
            ) from None
        if len(self._schemas) > 1:
            unified = pa.schema([field.with_nullable(True) for field in unified], unified.metadata)
        return pa.schema([*unified, *folders], unified.metadata)

    @cached_property
    def stored_types(self) -> list[tuple[str, str, str]]:
        """Of Parquet files: each column's path, how it is stored, and what that stands for."""
        files = map(parquet.read_metadata, filter(_is_parquet, self.paths))
        return list(dict.fromkeys(kind for file in files for kind in _stored_types(file)))

    @property
    def has_old_times(self) -> bool:
        """Whether times are INT96, as Spark writes them. Polars would end those in 2262."""
        return any(physical == "INT96" for _, physical, _ in self.stored_types)

    def _is_usual(self) -> bool:
        """Whether Polars, which streams the file in place, reads what `batches` would."""
        if not all(map(_is_parquet, self.paths)) or len(self._schemas) > 1:
            return False
        if self.has_old_times or any(kind == "INTERVAL" for *_, kind in self.stored_types):
            return False
        in_folders = partition_columns(self.paths, ()) if self.are_parts else []
        all_or_none = len(self._partitions) in (0, len(in_folders))
        has_gaps = any(column.has_nulls() for column in self._partitions)
        is_readable = all(_readable(field.type) == field.type for field in self.schema)
        return all_or_none and not has_gaps and is_readable

    @cached_property
    def _schemas(self) -> list[pa.Schema]:
        schemas = (_reader(path, self._time_unit).schema for path in self.paths)
        return [schema for schema, _ in groupby(schemas)]

    @cached_property
    def _partitions(self) -> list[pl.Series]:
        stored_names = {name for schema in self._schemas for name in schema.names}
        return partition_columns(self.paths, stored_names) if self.are_parts else []

    @cached_property
    def _time_unit(self) -> str:
        """INT96 holds both the year 9999 and nanoseconds. Arrow holds one or the other."""
        names = [name for name, physical, _ in self.stored_types if physical == "INT96"]
        pairs = (pair for path in self.paths if names for pair in _in_both_units(path, names))
        found = [
            ((nano != micro * 1000).any(), (micro.abs() >= 2**63 // 1000).any())
            for micro, nano in pairs
        ]
        is_fine = any(fine for fine, _ in found)
        if is_fine and any(far for _, far in found):
            raise InputError(
                f"{self.name} has times with nanoseconds, and others before 1678 or after 2261. "
                "Write it again with times in microseconds."
            )
        return "ns" if is_fine else "us"

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(
                f"Cannot read {self.name}: {quoted(str(error))}. If it is cut short or damaged, "
                "export it again."
            ) from None


def _stored_types(file: parquet.FileMetaData) -> list[tuple[str, str, str]]:
    def logical(column: parquet.ColumnSchema) -> str:
        described = json.loads(column.logical_type.to_json())
        kind = str(described["Type"]).upper()
        return "TIMETZ" if kind == "TIME" and described["isAdjustedToUTC"] else kind

    return [(column.path, column.physical_type, logical(column)) for column in file.schema]


def _uuid_text(name: str) -> pl.Expr:
    """Polars reads a UUID as its sixteen bytes."""
    digits = pl.col(name).bin.encode("hex")
    return digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")


def _is_parquet(path: Path) -> bool:
    return signature_of(path, str(path)) not in ("arrow file", "arrow stream")


def _reader(path: Path, time_unit: str) -> pa.RecordBatchReader:
    if _is_parquet(path):
        file = parquet.ParquetFile(path, coerce_int96_timestamp_unit=time_unit)
        return pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
    is_stream = signature_of(path, str(path)) == "arrow stream"
    open_arrow = pa.ipc.open_stream if is_stream else pa.ipc.open_file
    return open_arrow(pa.memory_map(str(path))).read_all().to_reader()


def _in_both_units(path: Path, names: list[str]) -> Iterator[tuple[pl.Series, pl.Series]]:
    """Columns of times as microseconds, and as nanoseconds that wrap around where too large."""
    files = (parquet.ParquetFile(path, coerce_int96_timestamp_unit=unit) for unit in ("us", "ns"))
    for micro, nano in zip(*(file.read(names).columns for file in files), strict=True):
        if pa.types.is_timestamp(micro.type):
            yield pl.Series(micro.cast(pa.int64())), pl.Series(nano.cast(pa.int64()))


def _column_of(rows: pa.Table, field: pa.Field) -> pa.ChunkedArray:
    if field.name not in rows.column_names:
        return pa.nulls(len(rows), field.type)
    return rows[field.name].cast(field.type)


def _readable(kind: pa.DataType) -> pa.DataType:
    """The same type, with text in place of whatever Polars has no type for."""
    if isinstance(kind, pa.BaseExtensionType):
        return _readable(kind.storage_type)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_readable(field.type)) for field in kind])
    if pa.types.is_map(kind):
        inner = _readable(kind.key_type), _readable(kind.item_type)
        return kind if inner == (kind.key_type, kind.item_type) else pa.map_(*inner)
    if pa.types.is_nested(kind) and hasattr(kind, "value_type"):
        inner = _readable(kind.value_type)
        return kind if inner == kind.value_type else pa.large_list(inner)
    has_offset = pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-"))
    is_wide = pa.types.is_decimal256(kind)
    return pa.string() if has_offset or is_wide else kind


def _for_polars(rows: pa.Table) -> pl.DataFrame:
    readable = pa.schema([field.with_type(_readable(field.type)) for field in rows.schema])
    return pl.DataFrame(rows.cast(readable))


def _require_same_types(stored: list[tuple[str, str, str]], written: parquet.FileMetaData) -> None:
    now = {name: logical for name, _, logical in _stored_types(written)}
    for name, _, logical in stored:
        is_lost = now.get(name) == "NONE" and logical not in ("NONE", "INT")
        # One file gets one kind of time of day.
        if is_lost or {logical, now.get(name)} == {"TIME", "TIMETZ"}:
            raise InputError(
                f"Column {quoted(name)} is of Parquet's type {logical}, which cannot be kept. "
                "Export the table with that column as text, or decide in place with cutline sql."
            )
