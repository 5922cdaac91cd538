"""CSV and its relatives, read as text and strictly: a ragged row is an error, never a gap."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import polars as pl

from cutline.cli.files.header import (
    column_labels,
    is_number,
)
from cutline.cli.files.limits import LONGEST_LINE
from cutline.cli.files.spool import spool_rows
from cutline.cli.files.text_file import TextFile
from cutline.errors import InputError
from cutline.messages import counted, quoted

Quotes: TypeAlias = Literal["double", "none"]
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
    """A text file and how it is laid out. A header that the file lacks is on line 0."""

    file: TextFile
    separator: str
    quotes: Quotes | None
    header: Record

    def records(self) -> Iterator[Record]:
        """Every record, title and empty ones too."""
        return read_records(self.file, self.separator, self.quotes)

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
            if self.quotes is None and self._has_swallowed_rows(record):
                raise InputError(
                    f"A quote on line {record.line:,} of {self.file.name} joins lines that look "
                    "like rows of their own. If they are, add --quotes none. If they are one "
                    "value, add --quotes double."
                )
            yield record

    def _has_swallowed_rows(self, record: Record) -> bool:
        """Whether a value's first and last lines each have a whole row's fields and numbers."""
        lines = record.text.rstrip("\r\n")
        if "\n" not in lines:
            return False
        first, *_, last = lines.split("\n")
        numeric = list(map(is_number, record.cells))
        alone = (list(map(is_number, line.split(self.separator))) for line in (first, last))
        return any(numeric) and all(own == numeric for own in alone)

    def place(self, row: int) -> str:
        return f"on line {next(islice(self.rows(), row, None)).line:,}"

    def text_columns(self) -> set[str]:
        """None are known to be text: the format has no types."""
        return set()

    def blocks(self) -> Iterator[bytes]:
        """Whole lines, many at a time. In a plain file each is a record."""
        with self.file.binary() as stream:
            while block := stream.read(BLOCK_BYTES):
                yield block + stream.readline(LONGEST_LINE)

    def scan(self, scratch: Path) -> pl.LazyFrame:
        """Every column as text."""
        names = column_labels(self.header.cells, self.file.name)
        if self.is_plain:
            return pl.scan_csv(
                self.file.path, separator=self.separator, infer_schema=False, glob=False
            ).select(pl.nth(i).fill_null("").alias(name) for i, name in enumerate(names))
        return spool_rows((record.cells for record in self.rows()), names, scratch)

    @cached_property
    def is_plain(self) -> bool:
        """Whether Polars, which is far faster but pads short rows, will read what `rows` would."""
        file = self.file
        width = len(self.header.cells)
        if (
            file.compression
            or file.encoding not in ("utf-8", "utf-8-sig")
            or self.header.line != 1
            or self.quotes == "none"
            or self.separator == " "
            or width < 2
        ):
            return False
        if len(set(self.header.cells)) < width or not self.separator.isascii():
            return False
        return all(
            len(block) < 2 * BLOCK_BYTES and _is_regular(block, self.separator, width)
            for block in self.blocks()
        )


def _is_regular(block: bytes, separator: str, width: int) -> bool:
    """Whether each line has all its fields, is not empty, and quotes only whole, simple values."""
    mark = separator.encode()
    block = block.replace(b"\r\n", b"\n") if b"\r" in block else block
    block = block if block.endswith(b"\n") else block + b"\n"
    skeleton = block.translate(None, bytes(set(range(256)) - set(mark + b'\n\r"\0')))
    if quotes := skeleton.count(b'"'):
        fields = b"\n" + block.replace(mark, b"\n")
        if not (fields.count(b'\n"') == fields.count(b'"\n') == quotes / 2):
            return False
    empty_line = mark * (width - 1) + b"\n"
    if skeleton.replace(b'""', b"") != empty_line * skeleton.count(b"\n"):
        return False
    # All that might be blank counts as such: a doubtful line only sends the file the slow way.
    blank = bytes({*range(33), *range(128, 256), *b'"', *mark} - {ord("\n")})
    return not re.search(b"\n[%s]*+\n" % re.escape(blank), b"\n" + block)


def read_records(file: TextFile, separator: str, quotes: Quotes | None) -> Iterator[Record]:
    csv.field_size_limit(LONGEST_LINE)
    consumed: list[str] = []

    def remembered() -> Iterator[str]:
        for line in file.lines():
            consumed.append(line)
            yield line

    reader = partial(
        csv.reader,
        delimiter=separator,
        quoting=csv.QUOTE_NONE if quotes == "none" else csv.QUOTE_MINIMAL,
    )
    line = 1
    try:
        # Spaces are skipped so that a quote after them still opens a value.
        for cells in reader(remembered(), strict=True, skipinitialspace=True):
            text = "".join(consumed)
            if separator == " ":
                cells = cells[:-1] if text.rstrip("\r\n").endswith(" ") else cells
            elif text.startswith(" ") or f"{separator} " in text:
                cells = _with_leading_spaces(cells, next(reader(consumed)))
            yield Record(line, cells, text)
            line += len(consumed)
            consumed.clear()
    except csv.Error as error:
        raise InputError(
            f"The quotes from line {line:,} of {file.name} do not pair up ({error}). The file is "
            "cut short, or a quote inside a value is not doubled. Mend the line, or if quotes are "
            "only text in this file, add --quotes none."
        ) from None


def _with_leading_spaces(skipped: list[str], kept: list[str]) -> list[str]:
    """The cells with their spaces, if those are all that the two readings differ by."""
    are_alike = [cell.lstrip(" ") for cell in kept] == [cell.lstrip(" ") for cell in skipped]
    return kept if are_alike else skipped
