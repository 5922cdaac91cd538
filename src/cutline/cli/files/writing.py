"""Writing a table back with columns added, in its own format or another, with nothing lost."""

import codecs
import csv
import io
import json
import operator
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, time, timedelta
from decimal import Decimal
from functools import lru_cache, reduce
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace
from typing import IO, TYPE_CHECKING, Any, TypeAlias, cast

import polars as pl

from cutline import progress
from cutline.atomic import replacing
from cutline.cli.files.delimited import Delimited
from cutline.cli.files.header import folded
from cutline.cli.files.json_rows import JsonRows, as_written
from cutline.cli.files.opening import Table, column
from cutline.cli.files.text import MARKED_ENCODINGS, TextFile, signature_of
from cutline.cli.files.workbook import SHEET_ROWS, Sheet
from cutline.errors import InputError
from cutline.messages import inert_cell, listed, quoted

if TYPE_CHECKING:
    from cutline.cli.files.columnar import Columnar

PolarsDataType: TypeAlias = pl.DataType | pl.datatypes.DataTypeClass

# Polars writes no date much further from 1970.
_FARTHEST_DAY = 90_000_000
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_KINDS = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".xlsx": "xlsx",
}

BLOCK_BYTES = 2**22
# What programs write for a gap. A word such as "none" may be a value.
_GAPS = ["", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null", "\\N"]
# No leading zero or plus sign, as in codes and phone numbers; nor 1E5, which may be a code too.
_WHOLE = r"^(0|-?[1-9]\d{0,17})$"
_FRACTION = r"^-?(0|[1-9]\d{0,14})?\.\d+$|^-?\d(\.\d+[eE][-+]?|[eE][-+])[012]?\d?\d$"
# A float holds every decimal of this many digits.
SAFE_DIGITS = 15

SHEET_COLUMNS = 16_384
LONGEST_CELL = 32_767
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Readers turn a carriage return into a line feed, and differ on whether _x0020_ is a space.
_READ_OTHERWISE = re.compile("\r|_x[0-9A-Fa-f]{4}_")


def write_table(
    table: Table, added: pl.DataFrame, output: Path | None, number_columns: Collection[str]
) -> None:
    """Write to a file, whole or not at all, or else to standard output.

    ``number_columns`` are those that were read as numbers, and so show the file's decimal mark.
    """
    taken = {folded(name) for name in table.columns}
    if clashes := [name for name in added.columns if folded(name) in taken]:
        fault = f"{table.name} already has a column {quoted(clashes[0])}."
        raise InputError(f"{fault} Name the new one with --column.")
    table.require_computed(table.columns)
    kind = _kind(output, table)
    layout = table.layout
    if kind in ("csv", "tsv", "xlsx"):
        added = pl.DataFrame(map(_flat, added))
    if kind in ("csv", "tsv"):
        added = pl.DataFrame(map(_inert, added))
    stays_tsv = kind == "tsv" and table.separator == "\t"
    keeps_its_bytes = isinstance(layout, Delimited) and (kind == "csv" or stays_tsv)
    if not (keeps_its_bytes and _is_ascii(added)):
        table.require_decodable()
    with _opened(output, kind) as stream:
        if isinstance(layout, Delimited) and keeps_its_bytes:
            if layout.is_plain:
                stream.writelines(_extended_blocks(layout, added))
            else:
                layout = replace(layout, file=layout.file.keeping_bytes())
                _write_lines(_extended_records(layout, added), layout.file, stream)
        elif isinstance(layout, JsonRows) and kind == "jsonl" and not layout.is_list:
            _write_lines(_extended_lines(layout, added), layout.file, stream)
        elif isinstance(layout, JsonRows) and kind in ("json", "jsonl"):
            _write_objects(layout, added, kind, stream)
        elif kind == "parquet" and not table.text_layouts:
            cast("Columnar", layout).write_extended(added, stream)
        elif kind == "xlsx":
            write_workbook(_typed_rows(table, added, number_columns), stream)
        else:
            with _own_errors(stream) as watched:
                _convert(table, added, kind, number_columns, watched)


def _is_ascii(added: pl.DataFrame) -> bool:
    """Whether the added text is ASCII, and so the same in UTF-8 and in any code page."""
    texts = (
        series.unique().cast(pl.String).drop_nulls()
        for series in added
        if series.dtype != pl.Boolean
    )
    return all(text.isascii() for text in chain(added.columns, *texts))


def _kind(output: Path | None, table: Table) -> str:
    layout = table.layout
    text_kind = "csv"
    if isinstance(layout, JsonRows):
        text_kind = "json" if layout.is_list else "jsonl"
    if output is None:
        return text_kind
    if any(output.exists() and output.samefile(path) for path in table.paths):
        if isinstance(layout, Delimited | JsonRows):
            return text_kind
        if len(table.paths) == 1 and signature_of(output, table.name) == "parquet":
            return "parquet"
        lost = "other sheets and formulas" if isinstance(layout, Sheet) else "its format or parts"
        raise InputError(f"Writing over {output} would not keep {lost}. Name another file.")
    suffix = Path(output.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix
    if suffix == ".parquet" != output.suffix.lower():
        raise InputError(f"Parquet is compressed already. End {output} in .parquet.")
    if suffix not in _KINDS:
        endings = listed(_KINDS, last="or")
        raise InputError(f"Cannot tell what to write to {output}. End it in {endings}.")
    return _KINDS[suffix]


@contextmanager
def _opened(output: Path | None, kind: str) -> Iterator[IO[bytes]]:
    if output is None:
        if sys.stdout.isatty():
            progress.stop()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with replacing(output) as draft, draft.open("wb") as file:
        if kind != "parquet" and (compression := _COMPRESSIONS.get(output.suffix.lower())):
            import pyarrow

            with pyarrow.CompressedOutputStream(file, compression) as packed:
                yield packed
        else:
            yield file


@contextmanager
def _own_errors(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Polars would report a closed pipe or a full disk as a fault of the table that it reads."""
    failures: list[OSError] = []

    def write(content: bytes) -> int:
        try:
            return stream.write(content)
        except OSError as error:
            failures.append(error)
            raise

    try:
        yield cast(IO[bytes], SimpleNamespace(write=write, flush=lambda: None))
    finally:
        if failures:
            raise failures[0]


def _write_lines(lines: Iterator[str], like: TextFile, stream: IO[bytes]) -> None:
    encoding = like.encoding
    with like.binary() as original:
        start = original.read(4)
    # These codecs would write in this machine's byte order, not in the file's.
    if (
        start.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
        and encoding in MARKED_ENCODINGS
    ):
        encoding += "-be"
        lines = chain(["\ufeff"], lines)
    blocks = iter(lambda: "".join(islice(lines, 1000)), "")
    try:
        stream.writelines(codecs.iterencode(blocks, encoding, like.errors))
    except UnicodeEncodeError as error:
        raise InputError(
            f"{like.name} is in {like.encoding}, which cannot hold "
            f"{quoted(error.object[error.start])}. Save it as UTF-8 first."
        ) from None


def _extended_blocks(layout: Delimited, added: pl.DataFrame) -> Iterator[bytes]:
    """The same as `_extended_records`, many lines at a time, for UTF-8 with a row on each."""
    header = pl.DataFrame({name: [name] for name in added.columns})
    cells = pl.concat([header, added.cast(pl.String)])
    as_written = (
        series.replace_strict(
            {cell: _as_fields((cell,), layout.separator) for cell in series.unique()}
        )
        for series in cells
    )
    fields = reduce(operator.add, as_written)
    with layout.file.binary() as stream:
        while block := (stream.read(BLOCK_BYTES) + stream.readline()).decode():
            text = block.removesuffix("\n")
            lines = pl.Series([text]).str.split("\n").item()
            suffixes, fields = fields[: len(lines)], fields[len(lines) :]
            if "\r" in text:
                suffixes += lines.str.extract(r"(\r*)$")
                lines = lines.str.strip_chars_end("\r")
            yield ((lines + suffixes).str.join("\n").item() + block[len(text) :]).encode()


def _extended_records(layout: Delimited, added: pl.DataFrame) -> Iterator[str]:
    """Add to each line as it was written, so that quotes, spacing and line endings all survive."""
    header = [tuple(added.columns)] if layout.header.line else []
    rows = chain(header, added.cast(pl.String).iter_rows())
    for record in layout.records():
        text = record.text
        has_fields = record.line == layout.header.line or layout.is_row(record)
        body = text.rstrip("\r\n")
        fields = _as_fields(next(rows), layout.separator) if has_fields else ""
        yield body + fields + text[len(body) :]


@lru_cache(maxsize=1000)
def _as_fields(cells: tuple[Any, ...], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerow(["", *cells])
    return text.getvalue().removesuffix("\r\n")


def _write_objects(layout: JsonRows, added: pl.DataFrame, kind: str, stream: IO[bytes]) -> None:
    pairs = zip(layout.rows(), added.iter_rows(named=True), strict=True)
    lines = (as_written(content | decided).encode() for (_, content), decided in pairs)
    if kind == "json":
        stream.write(b"[\n" + b",\n".join(lines) + b"\n]\n")
    else:
        stream.writelines(line + b"\n" for line in lines)


def _extended_lines(layout: JsonRows, added: pl.DataFrame) -> Iterator[str]:
    rows = added.iter_rows(named=True)
    for line in layout.file.lines():
        body, brace, ending = line.rpartition("}")
        comma = "" if body.strip() == "{" else ", "
        yield body + comma + json.dumps(next(rows))[1:] + ending if brace else line


def _flat(values: pl.Series) -> pl.Series:
    """Lists of labels as JSON text, for formats that have no lists."""
    if not values.dtype.is_nested():
        return values
    return pl.Series(values.name, map(json.dumps, values.to_list()))


def _inert(values: pl.Series) -> pl.Series:
    """The names of actions and classes are the user's, and must not run in a spreadsheet."""
    if values.dtype in (pl.String, pl.Categorical):
        texts = values.cast(pl.String)
        values = texts.replace({text: inert_cell(text) for text in texts.drop_nulls().unique()})
    return values.alias(inert_cell(values.name))


def _typed_rows(
    table: Table, added: pl.DataFrame, number_columns: Collection[str]
) -> Iterator[list[Any]]:
    if isinstance(table.layout, Sheet):
        header = table.layout.header
        rows = table.layout.rows()
    else:
        _require_held(table, "xlsx")
        header = table.own_columns
        batches = with_sheet_times(typed_frame(table, number_columns)).collect_batches()
        rows = (list(row) for batch in batches for row in batch.iter_rows())
    yield [*header, *added.columns]
    for row, decided in zip(rows, added.iter_rows(), strict=True):
        yield [*row, *decided]


def _convert(
    table: Table, added: pl.DataFrame, kind: str, number_columns: Collection[str], stream: IO[bytes]
) -> None:
    _require_held(table, kind)
    is_text = kind in ("csv", "tsv")
    original = table.frame.select(map(column, table.own_columns))
    original = original if is_text else typed_frame(table, number_columns)
    frame = pl.concat([original, added.lazy()], how="horizontal")
    if kind == "parquet":
        frame.sink_parquet(stream)
    elif is_text:
        frame.sink_csv(stream, separator="\t" if kind == "tsv" else ",")
    elif kind == "json":
        frame.collect().write_json(cast(io.IOBase, stream))
    else:
        frame.sink_ndjson(stream)


def _require_held(table: Table, kind: str) -> None:
    for name in table.own_columns:
        if fault := next(_beyond_format(table, name, kind), None):
            raise InputError(
                f"Column {quoted(name)} holds {fault}, which {kind.upper()} cannot. "
                "Write Parquet, with -o."
            )


def _beyond_format(table: Table, name: str, kind: str) -> Iterator[str]:
    dtype = table.schema[name]
    if kind in ("csv", "tsv") and (dtype.is_nested() or dtype == pl.Duration):
        yield str(dtype)
    for values, inner in _leaves(column(name), dtype):
        has_no_text = dtype.is_nested() and (inner.is_temporal() or inner.is_decimal())
        if inner == pl.Binary or (kind == "xlsx" and has_no_text):
            yield str(dtype)
        is_json_number = kind in ("json", "jsonl") and inner.is_float()
        if is_json_number and not table.frame.select(values.is_finite().all()).collect().item():
            yield "NaN or an infinite number"
        if inner in (pl.Date, pl.Datetime):
            days = values.cast(pl.Date).to_physical().abs()
            if table.frame.select((days > _FARTHEST_DAY).any()).collect().item():
                yield "an infinite date"
        if inner == pl.Time and not cast("Columnar", table.layout).is_valid(name):
            yield "the time 24:00"
        if kind != "xlsx" and getattr(inner, "key", pl.String) != pl.String:
            yield "a map whose keys are no text"


def _leaves(values: pl.Expr, dtype: PolarsDataType) -> Iterator[tuple[pl.Expr, PolarsDataType]]:
    """The plain values within lists and structs."""
    if isinstance(dtype, pl.List | pl.Array):
        yield from _leaves(values.explode(), dtype.inner)
    elif isinstance(dtype, pl.Struct):
        for field in dtype.fields:
            yield from _leaves(values.struct.field(field.name), field.dtype)
    else:
        yield values, dtype
        # Only newer versions of Polars have a type for maps.
        if hasattr(dtype, "value"):
            yield from _leaves(values.map.values().explode(), dtype.value)


def typed_frame(table: Table, number_columns: Collection[str]) -> pl.LazyFrame:
    """The table's own columns. ``number_columns`` are known to hold numbers."""
    if not table.text_layouts:
        return table.frame.select(map(column, table.own_columns))
    texts = {name for layout in table.text_layouts for name in layout.text_columns()}
    untyped = {name for name in table.own_columns if table.schema[name] == pl.String} - texts
    mark = _decimal_mark(table, untyped.intersection(number_columns))
    return table.frame.select(
        _typed(table, name, mark).alias(name) if name in untyped else column(name)
        for name in table.own_columns
    )


def _decimal_mark(table: Table, number_columns: Collection[str]) -> str | None:
    """That of the whole file. Alone, "1,2" may be a list, and "1.250" a whole number."""
    if table.separator is None:
        return "."
    if table.format.decimal is not None:
        return "," if table.format.decimal in ("comma", ",") else "."
    for mark in ".,":
        has_mark = (column(name).str.contains(mark, literal=True).any() for name in number_columns)
        if table.frame.select(pl.any_horizontal(False, *has_mark)).collect().item():
            return mark
    return None if table.separator == ";" else "."


def _typed(table: Table, name: str, mark: str | None) -> pl.Expr:
    """The type that every cell of a column has the shape of, or else text."""
    text = pl.when(~column(name).is_in(_GAPS)).then(column(name))
    pointed = text.str.replace_many([",", "."], [".", ","]) if mark == "," else text
    is_whole = text.str.contains(_WHOLE)
    shape = table.summary(
        name,
        empty=text.is_null().all(),
        whole=is_whole.all(),
        real=(is_whole | pointed.str.contains(_FRACTION)).all(),
        truth=text.str.to_lowercase().is_in(["true", "false"]).all(),
    )
    if shape["whole"]:
        values = text.cast(pl.Int64)
    elif shape["truth"]:
        values = text.str.to_lowercase() == "true"
    elif shape["real"] and mark and _floats_hold(table.only(name).select(text=pointed)):
        values = pointed.cast(pl.Float64)
    else:
        return column(name)
    # Versions 1.1 and 1.10 would become one number.
    merges = table.summary(name, any=values.n_unique() != column(name).n_unique())["any"]
    return column(name) if shape["empty"] or merges else values


def _floats_hold(cells: pl.LazyFrame) -> bool:
    """Whether each cell's float, written to as many digits, is that cell."""
    text = pl.col("text")
    is_shortest = text.cast(pl.Float64).cast(pl.String) == text
    doubtful = cells.filter(text.str.len_bytes() > SAFE_DIGITS, ~is_shortest)
    for batch in doubtful.collect_batches():
        for value in map(Decimal, batch["text"]):
            if Decimal(f"{float(value):.{len(value.normalize().as_tuple().digits) - 1}e}") != value:
                return False
    return True


def fitted_to_cell(value: object) -> object:
    """For a sheet that is only read by people: text without what a cell cannot hold."""
    if not isinstance(value, str):
        return value
    text = _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", re.sub("\r\n?", "\n", value))
    text = _READ_OTHERWISE.sub(lambda escape: escape[0].replace("_", " "), text)
    return text if len(text) <= LONGEST_CELL else f"{text[: LONGEST_CELL - 3]}..."


def with_sheet_times(frame: pl.LazyFrame) -> pl.LazyFrame:
    """A column of times that a sheet cannot hold becomes text, before Python would round it."""
    texts = []
    for name, dtype in frame.collect_schema().items():
        if not dtype.is_temporal():
            continue
        times = column(name)
        fits = pl.lit(dtype != pl.Duration and getattr(dtype, "time_zone", None) is None)
        if dtype in (pl.Date, pl.Datetime):
            fits &= times.dt.year().is_between(1900, 9999).all()
        if dtype in (pl.Time, pl.Datetime):
            fits &= (times.dt.nanosecond() % 1_000_000 == 0).all()
        if not frame.select(fits).collect().item():
            texts.append(times.dt.to_string())
    return frame.with_columns(texts)


def write_workbook(rows: Iterable[Sequence[Any]], stream: IO[bytes]) -> None:
    """One sheet of values, in which text is never a formula."""
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    try:
        for number, row in enumerate(rows, start=1):
            if number > SHEET_ROWS or len(row) > SHEET_COLUMNS:
                raise InputError("The table is larger than an Excel sheet. Write CSV or Parquet.")
            sheet.append([_cell(sheet, value, number) for value in row])
    except BaseException:
        sheet.close()
        raise
    book.save(stream)


def _cell(sheet: Any, value: Any, row: int) -> Any:
    from openpyxl.cell import WriteOnlyCell

    if isinstance(value, Decimal) and Decimal(repr(float(value))) == value:
        value = float(value)
    if value is None or isinstance(value, bool | date | time | timedelta):
        return value
    if isinstance(value, int | float) and abs(value) < (1e15 if isinstance(value, int) else 1e308):
        # Written out in full: openpyxl would round to sixteen digits.
        cell = WriteOnlyCell(sheet, repr(value))
        cell.data_type = "n"
        return cell
    text = str(value)
    if len(text) > LONGEST_CELL or _NOT_IN_XML.search(text) or _READ_OTHERWISE.search(text):
        raise InputError(f"Excel cannot hold {quoted(text)}, in row {row:,}. Write CSV or Parquet.")
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    return cell
