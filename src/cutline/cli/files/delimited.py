"""CSV and its relatives, read as text and strictly: a ragged row is an error, never a gap."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from cutline.cli.files.header import (
    HEAD_ROWS,
    column_labels,
    has_numbers,
    header_position,
    names_found,
)
from cutline.cli.files.limits import LONGEST_LINE
from cutline.cli.files.spool import spool_rows
from cutline.cli.files.text_file import TextFile
from cutline.errors import InputError
from cutline.messages import counted, listed, quoted

SEPARATORS = ",;\t|"
BLOCK_BYTES = 1 << 22


class Record(NamedTuple):
    """One row: the line it starts on, its cells, and its text as written."""

    line: int
    cells: list[str]
    text: str

    @property
    def is_empty(self) -> bool:
        return not "".join(self.cells).strip()


@dataclass(frozen=True)
class Delimited:
    """A text file, its separator and its header."""

    file: TextFile
    separator: str
    header: Record

    def records(self) -> Iterator[Record]:
        """Every record, title and empty ones too."""
        return _records(self.file, self.separator)

    def is_row(self, record: Record) -> bool:
        return record.line > self.header.line and not record.is_empty

    def rows(self) -> Iterator[Record]:
        """The records that hold data."""
        width = len(self.header.cells)
        for record in filter(self.is_row, self.records()):
            if len(record.cells) != width:
                raise InputError(
                    f"Line {record.line:,} of {self.file.name} has "
                    f"{counted(len(record.cells), 'field')}, but the header has {width:,}. The "
                    f"file is cut short, or a value holds {quoted(self.separator)} without quotes. "
                    "Mend the line, or name another --separator."
                )
            yield record

    def line_of(self, row: int) -> int:
        return next(islice(self.rows(), row, None)).line

    def scan(self, scratch: Path) -> pl.LazyFrame:
        """Every column as text."""
        names = column_labels(self.header.cells, self.file.name)
        if self._is_plain():
            return pl.scan_csv(
                self.file.path, separator=self.separator, infer_schema=False, glob=False
            ).select(pl.nth(i).fill_null("").alias(name) for i, name in enumerate(names))
        return spool_rows((record.cells for record in self.rows()), names, scratch)

    def _is_plain(self) -> bool:
        """Whether Polars, which is far faster but pads short rows, will read what `rows` would."""
        file = self.file
        width = len(self.header.cells)
        if (
            file.gzipped
            or file.encoding not in ("utf-8", "utf-8-sig")
            or self.header.line > 1
            or width < 2
        ):
            return False
        if len(set(self.header.cells)) < width or not self.separator.isascii():
            return False
        with file.binary() as stream:
            while block := stream.read(BLOCK_BYTES):
                rest_of_line = stream.readline(BLOCK_BYTES)
                too_long = len(rest_of_line) == BLOCK_BYTES
                if too_long or not _is_regular(block + rest_of_line, self.separator, width):
                    return False
        return True


def _is_regular(block: bytes, separator: str, width: int) -> bool:
    """Whether each line has all its fields, is not empty, and quotes only whole, simple values."""
    mark = separator.encode()
    block = block.replace(b"\r\n", b"\n").removesuffix(b"\n") + b"\n"
    skeleton = block.translate(None, bytes(set(range(256)) - set(mark + b'\n\r"\0')))
    if quotes := skeleton.count(b'"'):
        fields = b"\n" + block.replace(mark, b"\n")
        if not (fields.count(b'\n"') == fields.count(b'"\n') == quotes / 2):
            return False
    empty_line = mark * (width - 1) + b"\n"
    if skeleton.replace(b'""', b"") != empty_line * skeleton.count(b"\n"):
        return False
    # Deleting all that might be blank is cautious: such a line only sends the file the slow way.
    blank = bytes({*range(33), *range(128, 256), *b'"', *mark} - {ord("\n")})
    return b"\n\n" not in b"\n" + block.translate(None, blank)


def _records(file: TextFile, separator: str) -> Iterator[Record]:
    csv.field_size_limit(LONGEST_LINE)
    consumed: list[str] = []

    def remembered() -> Iterator[str]:
        for line in file.lines():
            consumed.append(line)
            yield line

    reader = csv.reader(remembered(), delimiter=separator, strict=True, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield Record(line, cells, "".join(consumed))
            line += len(consumed)
            consumed.clear()
    except csv.Error as error:
        raise InputError(
            f"The quotes from line {line:,} of {file.name} do not pair up ({error}). The file is "
            "cut short, or a quote inside a value is not doubled. Mend the line."
        ) from None


def sniff(file: TextFile, separator: str | None, expected: Sequence[str]) -> Delimited:
    """Find the separator and the header, helped by the column names that the user gave."""
    separator = {"tab": "\t", "\\t": "\t"}.get(separator or "", separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n '):
        raise InputError(f"--separator must be one character, or tab; got {quoted(separator)}.")
    fits = [fit for each in separator or SEPARATORS if (fit := _fit(file, each, expected))]
    if not fits:
        # Raises whatever kept every separator from reading a first row.
        any(record.is_empty for record in _records(file, separator or ","))
        raise InputError(f"{file.name} is empty. It needs a header and at least one row.")
    best = max(merit for merit, _ in fits)
    first, *rivals = (layout for merit, layout in fits if merit == best)
    if rivals and len(first.header.cells) > 1:
        either = listed([layout.separator for layout in (first, *rivals)], last="or")
        raise InputError(f"{file.name} could be split at {either}. Say which with --separator.")
    return first


def _fit(
    file: TextFile, separator: str, expected: Sequence[str]
) -> tuple[tuple[float, ...], Delimited] | None:
    """How well a separator explains the first rows."""
    head: list[Record] = []
    with suppress(InputError):
        head.extend(islice((r for r in _records(file, separator) if not r.is_empty), HEAD_ROWS))
    if not head:
        return None
    position = header_position([record.cells for record in head], expected)
    header = head[position].cells
    is_wide = len(header) > 1
    looks_like_names = is_wide and not has_numbers(header)
    rows_as_wide = sum(len(record.cells) == len(header) for record in head[position:])
    merit = names_found(header, expected), looks_like_names, is_wide, rows_as_wide, len(header)
    return merit, Delimited(file, separator, head[position])
