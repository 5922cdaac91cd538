"""Writing a table back with columns added, and nothing else changed."""

import codecs
import csv
import gzip
import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, cast

import polars as pl

from cutline.atomic import replacing
from cutline.cli.files.delimited import Delimited
from cutline.cli.files.header import folded
from cutline.cli.files.json_lines import JsonLines
from cutline.cli.files.opening import Table
from cutline.cli.files.text_file import MARKED_ENCODINGS, TextFile
from cutline.cli.files.workbook import Sheet, write_workbook
from cutline.errors import InputError
from cutline.messages import listed, quoted

_KINDS = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".xlsx": "xlsx",
}


def write_table(table: Table, added: pl.DataFrame, output: Path | None) -> None:
    """Write to a file, whole or not at all, or else to standard output."""
    taken = {folded(name) for name in table.columns}
    if clashes := [name for name in added.columns if folded(name) in taken]:
        fault = f"{table.name} already has a column {quoted(clashes[0])}."
        raise InputError(f"{fault} Name the new one with --column.")
    kind = _kind(output, table)
    layout = table.layout
    stays_tsv = kind == "tsv" and table.separator == "\t"
    with _opened(output) as stream:
        if isinstance(layout, Delimited) and (kind == "csv" or stays_tsv):
            _write_lines(_extended_records(layout, added), layout.file, stream)
        elif isinstance(layout, JsonLines) and kind == "jsonl":
            _write_lines(_extended_objects(layout, added), layout.file, stream)
        elif kind == "xlsx":
            write_workbook(_typed_rows(table, _flat(added)), stream)
        else:
            with _own_errors(stream) as watched:
                _convert(table, added, kind, watched)


def _kind(output: Path | None, table: Table) -> str:
    text_kind = "jsonl" if isinstance(table.layout, JsonLines) else "csv"
    if output is None:
        return text_kind
    if any(output.exists() and output.samefile(path) for path in table.paths):
        if len(table.paths) > 1 or isinstance(table.layout, Sheet):
            lost = "other sheets and formulas" if table.layout else "the other parts"
            raise InputError(f"Writing over {output} would not keep {lost}. Name another file.")
        return text_kind if table.layout else "parquet"
    suffix = Path(output.name.lower().removesuffix(".gz")).suffix
    if suffix not in _KINDS:
        endings = listed(_KINDS, last="or")
        raise InputError(f"Cannot tell what to write to {output}. End it in {endings}.")
    return _KINDS[suffix]


@contextmanager
def _opened(output: Path | None) -> Iterator[IO[bytes]]:
    if output is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with replacing(output) as draft, draft.open("wb") as file:
        if output.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                yield cast(IO[bytes], packed)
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
    try:
        stream.writelines(codecs.iterencode(lines, encoding))
    except UnicodeEncodeError as error:
        raise InputError(
            f"{like.name} is in {like.encoding}, which cannot hold "
            f"{quoted(error.object[error.start])}. Save it as UTF-8 first."
        ) from None


def _extended_records(layout: Delimited, added: pl.DataFrame) -> Iterator[str]:
    """Add to each line as it was written, so that quotes, spacing and line endings all survive."""
    rows = chain([tuple(added.columns)], _flat(added).cast(pl.String).iter_rows())
    for record in layout.records():
        if record.line == layout.header.line or layout.is_row(record):
            body = record.text.rstrip("\r\n")
            yield body + _as_fields(next(rows), layout.separator) + record.text[len(body) :]
        else:
            yield record.text


@lru_cache(maxsize=1000)
def _as_fields(cells: tuple[Any, ...], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerow(["", *cells])
    return text.getvalue().removesuffix("\r\n")


def _extended_objects(layout: JsonLines, added: pl.DataFrame) -> Iterator[str]:
    rows = added.iter_rows(named=True)
    for line in layout.file.lines():
        body, brace, ending = line.rpartition("}")
        comma = "" if body.strip() == "{" else ", "
        yield body + comma + json.dumps(next(rows))[1:] + ending if brace else line


def _flat(added: pl.DataFrame) -> pl.DataFrame:
    """Lists of labels as JSON text, for formats that have no lists."""
    return pl.DataFrame(
        pl.Series(c.name, [json.dumps(v) for v in c.to_list()]) if c.dtype.is_nested() else c
        for c in added
    )


def _typed_rows(table: Table, added: pl.DataFrame) -> Iterator[list[Any]]:
    if isinstance(table.layout, Sheet):
        header = table.layout.header
        rows = (values for _, values in table.layout.rows())
    else:
        header = table.columns
        rows = (list(row) for batch in table.frame.collect_batches() for row in batch.iter_rows())
    yield [*header, *added.columns]
    for row, decided in zip(rows, added.iter_rows(), strict=True):
        yield [*row, *decided]


def _convert(table: Table, added: pl.DataFrame, kind: str, stream: IO[bytes]) -> None:
    is_text = kind in ("csv", "tsv")
    frame = pl.concat([table.frame, (_flat(added) if is_text else added).lazy()], how="horizontal")
    if kind == "parquet":
        frame.sink_parquet(stream)
        return
    for name, dtype in table.schema.items():
        if dtype == pl.Binary or (is_text and (dtype.is_nested() or dtype == pl.Duration)):
            raise InputError(
                f"Column {quoted(name)} holds {dtype}, which {kind.upper()} cannot. "
                "Write Parquet, with -o."
            )
    if is_text:
        frame.sink_csv(stream, separator="\t" if kind == "tsv" else ",")
    else:
        frame.sink_ndjson(stream)
