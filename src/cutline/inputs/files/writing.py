"""Writing a table back with columns added, and nothing else changed."""

import csv
import gzip
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import polars as pl

from cutline.atomic import replacing
from cutline.errors import InputError, listed, quoted
from cutline.inputs.files.delimited import Delimited
from cutline.inputs.files.header import folded
from cutline.inputs.files.table import Table

_KINDS = {".csv": "csv", ".txt": "csv", ".tsv": "tsv", ".parquet": "parquet", ".pq": "parquet"}


def write_table(table: Table, added: pl.DataFrame, output: Path | None) -> None:
    """Write to a file, whole or not at all, or else to standard output."""
    taken = {folded(name) for name in table.columns}
    for name in added.columns:
        if folded(name) in taken:
            raise InputError(
                f"{table.name} already has a column {quoted(name)}. Name the new one with --column."
            )
    kind = "csv" if output is None else _kind(output, table)
    with _opened(output) as stream:
        if table.delimited and _keeps_layout(table.delimited, kind):
            _append(table.delimited, added, stream)
        else:
            _convert(pl.concat([table.frame, added.lazy()], how="horizontal"), kind, stream)


def _kind(output: Path, table: Table) -> str:
    if any(output.exists() and output.samefile(path) for path in table.paths):
        if len(table.paths) > 1:
            raise InputError(f"{output} is one part of the input. Write to another file.")
        return "same" if table.delimited else "parquet"
    suffix = Path(output.name.lower().removesuffix(".gz")).suffix
    if suffix not in _KINDS:
        raise InputError(
            f"Cannot tell what to write to {output}. End it in {listed(_KINDS, last='or')}."
        )
    return _KINDS[suffix]


def _keeps_layout(layout: Delimited, kind: str) -> bool:
    return kind in ("same", "csv") or (kind == "tsv" and layout.separator == "\t")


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


def _append(layout: Delimited, added: pl.DataFrame, stream: IO[bytes]) -> None:
    """Add to each line as it was written, so that quotes, spacing and encoding all survive."""
    rows = added.cast(pl.String).iter_rows()
    suffixes: dict[Any, str] = {}
    stream.write(layout.file.mark)
    for record in layout.records():
        text = record.text
        if record.line == layout.header.line or layout.is_row(record):
            cells = next(rows) if record.line > layout.header.line else tuple(added.columns)
            if cells not in suffixes:
                suffixes = suffixes if len(suffixes) < 1000 else {}
                suffixes[cells] = _as_fields(cells, layout.separator)
            body = text.rstrip("\r\n")
            text = body + suffixes[cells] + text[len(body) :]
        try:
            stream.write(text.encode(layout.file.encoding))
        except UnicodeEncodeError as error:
            raise InputError(
                f"{layout.file.name} is in {layout.file.encoding}, which cannot hold "
                f"{quoted(text[error.start])}. Save it as UTF-8 first."
            ) from None


def _as_fields(cells: tuple[Any, ...], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerow(["", *cells])
    return text.getvalue().removesuffix("\r\n")


def _convert(frame: pl.LazyFrame, kind: str, stream: IO[bytes]) -> None:
    if kind == "parquet":
        frame.sink_parquet(stream)
        return
    if nested := [name for name, dtype in frame.collect_schema().items() if dtype.is_nested()]:
        raise InputError(f"CSV cannot hold the lists in {listed(nested)}. Write Parquet, with -o.")
    separator = "\t" if kind == "tsv" else ","
    frame.clear().collect().write_csv(header := io.BytesIO(), separator=separator)
    stream.write(header.getvalue())
    for batch in frame.collect_batches():
        stream.write(batch.write_csv(separator=separator, include_header=False).encode())
