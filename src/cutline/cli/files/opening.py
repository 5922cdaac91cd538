"""Opening a table of any supported kind."""

import glob
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from cutline.cli.files.delimited import Delimited, sniff
from cutline.cli.files.header import find_column
from cutline.cli.files.json_lines import JsonLines, looks_like_json
from cutline.cli.files.text_file import open_text
from cutline.cli.files.workbook import Sheet, find_sheet
from cutline.cli.flags import Format
from cutline.errors import InputError


@dataclass(frozen=True)
class Table:
    """A file's rows, unread so far. Cells of text formats are text, exactly as written."""

    name: str
    frame: pl.LazyFrame
    paths: tuple[Path, ...]
    format: Format
    layout: Delimited | JsonLines | Sheet | None = None

    def place(self, row: int) -> str:
        """Where a row stands in the file."""
        if self.layout is None:
            return f"in row {row + 1:,}"
        where = "in row" if isinstance(self.layout, Sheet) else "on line"
        return f"{where} {self.layout.line_of(row):,}"

    @property
    def separator(self) -> str | None:
        return self.layout.separator if isinstance(self.layout, Delimited) else None

    @cached_property
    def schema(self) -> pl.Schema:
        return self.frame.collect_schema()

    @property
    def columns(self) -> list[str]:
        return self.schema.names()

    def count_rows(self) -> int:
        return int(self.frame.select(pl.len()).collect(engine="streaming").item())

    def find(self, name: str) -> str:
        """The column that a user means."""
        return find_column(name, self.columns, self.name)


def column(name: str) -> pl.Expr:
    """A column by its name. ``pl.col`` would read "*" or "^a$" as a pattern."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.col(f"^{pl.escape_regex(name)}$")
    return pl.col(name)


@contextmanager
def open_table(source: str, format: Format, expected: Sequence[str] = ()) -> Iterator[Table]:
    """A file, a folder or glob of Parquet files, or "-" for standard input."""
    name = "standard input" if source == "-" else source
    with tempfile.TemporaryDirectory(prefix="cutline-") as folder:
        scratch = Path(folder)
        try:
            yield _open(_locate(source, scratch), name, format, expected, scratch)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, RecursionError) as error:
            cause = str(error).partition("\n")[0][:300]
            raise InputError(
                f"Cannot read {name}: {cause}. If it is cut short or damaged, export it again."
            ) from None


def _locate(source: str, scratch: Path) -> list[Path]:
    path = Path(source)
    if source == "-" or path.is_fifo():
        # A stream can be read only once, and tuning takes several passes.
        stream = nullcontext(sys.stdin.buffer) if source == "-" else path.open("rb")
        with stream as original, (scratch / "input").open("wb") as copy:
            shutil.copyfileobj(original, copy)
        return [scratch / "input"]
    if path.is_file():
        return [path]
    # Path.glob takes no absolute pattern.
    found = path.rglob("*") if path.is_dir() else map(Path, glob.glob(source, recursive=True))  # noqa: PTH207
    paths = sorted(p for p in found if p.is_file() and not _is_bookkeeping(p, path))
    if not paths:
        raise InputError(f"There is no file at {source}. Check the path.")
    return paths


def _is_bookkeeping(file: Path, root: Path) -> bool:
    """Spark and Hive leave _SUCCESS, _temporary and checksum files beside the data."""
    parts = file.relative_to(root).parts if file.is_relative_to(root) else [file.name]
    return any(part.startswith(("_", ".")) for part in parts)


def _open(
    paths: list[Path], name: str, format: Format, expected: Sequence[str], scratch: Path
) -> Table:
    if len(paths) > 1 or _starts_with(paths[0], b"PAR1") or paths[0].suffix == ".parquet":
        return Table(name, _scan_parquet(paths, name), tuple(paths), format)
    layout = _layout(paths[0], name, format, expected)
    return Table(name, layout.scan(scratch), tuple(paths), format, layout)


def _layout(
    path: Path, name: str, format: Format, expected: Sequence[str]
) -> Delimited | JsonLines | Sheet:
    """By what the file holds, since names and standard input tell little."""
    if _starts_with(path, b"PK\x03\x04"):
        return find_sheet(path, name, format.sheet, expected)
    if _starts_with(path, b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old or encrypted Excel file. Save it as plain xlsx or CSV.")
    if format.sheet is not None:
        raise InputError(f"{name} is no xlsx workbook, so leave out --sheet.")
    file = open_text(path, name, format.encoding)
    return JsonLines(file) if looks_like_json(file) else sniff(file, format.separator, expected)


def _starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def _scan_parquet(paths: list[Path], name: str) -> pl.LazyFrame:
    for path in paths:
        if not _starts_with(path, b"PAR1"):
            raise InputError(
                f"{path} is not a Parquet file. Only Parquet can be read from several files; "
                'name one file, or a pattern such as "folder/*.parquet".'
            )
    return pl.scan_parquet(paths, glob=False, hive_partitioning=not Path(name).is_file())
