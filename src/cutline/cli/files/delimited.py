"""CSV and its relatives, read as text and strictly: a ragged row is an error, never a gap."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, get_args

import polars as pl

from cutline.cli.files.header import (
    HEAD_ROWS,
    column_labels,
    has_numbers,
    header_position,
    is_number,
    names_found,
    numbered_names,
)
from cutline.cli.files.text import LONGEST_LINE, TextFile, spool_rows
from cutline.cli.flags import Format
from cutline.errors import InputError, one_of
from cutline.messages import counted, listed, quoted

Quotes: TypeAlias = Literal["double", "none"]

SEPARATORS = ",;\t|"
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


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
                # In Japanese code pages, half of a letter can look like a separator.
                self.file.require_decodable()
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
        return any(numeric) and all(line_numeric == numeric for line_numeric in alone)

    def place(self, row: int) -> str:
        return f"on line {next(islice(self.rows(), row, None)).line:,}"

    def text_columns(self) -> set[str]:
        """None are known to be text: the format has no types."""
        return set()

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
        width = len(self.header.cells)
        if (
            self.file.compression
            or self.file.encoding not in ("utf-8", "utf-8-sig")
            or self.header.line != 1
            or self.quotes == "none"
            or self.separator not in SEPARATORS
            or len(set(self.header.cells)) < width
        ):
            return False
        mark = pl.escape_regex(self.separator)
        field = rf'("([^"\r\x00]|"")*"|[^"{mark}\r\x00]*)'
        line = pl.col("line")
        is_whole_row = pl.all_horizontal(
            line.str.len_bytes() < LONGEST_LINE,
            line.str.contains(f"^{field}({mark}{field})*$"),
            line.str.replace_all('"[^"]*"', "").str.count_matches(mark) == width - 1,
            # A line with nothing in its fields is no row.
            line.str.contains(rf'[^"{mark}\s[:cntrl:]]'),
        )
        # No text file holds a NUL, so with that as the separator each line is one cell.
        lines = pl.scan_csv(
            self.file.path,
            separator="\0",
            quote_char=None,
            has_header=False,
            schema={"line": pl.String},
            glob=False,
        )
        others = lines.filter(~is_whole_row.fill_null(False))
        # Bytes that are not UTF-8 go the slow way, whose error names the remedy.
        with suppress(pl.exceptions.PolarsError):
            return others.head(1).collect(engine="streaming").is_empty()
        return False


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


class _Merit(NamedTuple):
    """How well a separator explains the first rows. The earlier a field, the more it counts."""

    names_found: int
    looks_like_names: bool
    is_wide: bool
    rows_as_wide: int
    width: int


def sniff(file: TextFile, format: Format, expected: Sequence[str]) -> Delimited:
    """`csv.Sniffer` would split at decimal commas, and give up on a title or a single column."""
    separator = _NAMED_SEPARATORS.get(format.separator or "", format.separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(
            f"--separator must be tab, space, or one character that is no quote or line break; "
            f"got {quoted(separator)}."
        )
    quotes = None if format.quotes is None else one_of("quotes", format.quotes, get_args(Quotes))
    fit = partial(_fit, file, quotes, format.no_header, expected)
    fits = list(filter(None, map(fit, separator or SEPARATORS)))
    # Spaces are inside values too, so they separate only where nothing else does.
    if separator is None and not any(merit.is_wide for merit, _ in fits):
        spaced = fit(" ")
        fits = [spaced] if spaced and spaced[0].is_wide and spaced[0].rows_as_wide > 1 else fits
    if not fits:
        # Raises whatever kept every separator from reading a first row.
        any(record.is_empty for record in read_records(file, separator or ",", quotes))
        raise InputError(f"{file.name} is empty. It needs a header and at least one row.")
    best = max(merit for merit, _ in fits)
    first, *rivals = (layout for merit, layout in fits if merit == best)
    if rivals and best.is_wide:
        either = listed([layout.separator for layout in (first, *rivals)], last="or")
        raise InputError(f"{file.name} could be split at {either}. Say which with --separator.")
    return first


def _fit(
    file: TextFile, quotes: Quotes | None, no_header: bool, expected: Sequence[str], separator: str
) -> tuple[_Merit, Delimited] | None:
    head: list[Record] = []
    with suppress(InputError):
        filled = (record for record in read_records(file, separator, quotes) if not record.is_empty)
        head.extend(islice(filled, HEAD_ROWS))
    if not head:
        return None
    if no_header:
        header = Record(0, numbered_names(len(head[0].cells)), "")
        rows = head
    else:
        position = 0 if _has_row_names(head) else header_position([r.cells for r in head], expected)
        rows = head[position + 1 :]
        header = _as_wide_as_its_rows(head[position], rows)
    names = header.cells
    is_wide = len(names) > 1
    merit = _Merit(
        names_found=names_found(names, expected),
        looks_like_names=is_wide and not has_numbers(names),
        is_wide=is_wide,
        rows_as_wide=1 + sum(len(record.cells) == len(names) for record in rows),
        width=len(names),
    )
    return merit, Delimited(file, separator, quotes, header)


def _as_wide_as_its_rows(header: Record, rows: list[Record]) -> Record:
    if _has_row_names([header, *rows]):
        return header._replace(cells=["", *header.cells])
    # NumPy puts "# " before a header.
    if header.cells[0] == "#" and {len(row.cells) for row in rows} == {len(header.cells) - 1}:
        return header._replace(cells=header.cells[1:])
    return header


def _has_row_names(records: list[Record]) -> bool:
    """R's write.table starts each row with its own name, for which the header has no field."""
    header, *rows = records
    if {len(row.cells) for row in rows} != {len(header.cells) + 1}:
        return False
    names = [row.cells[0] for row in rows]
    # A separator at the end of each line, or a decimal comma, adds a field too.
    if len(set(names)) < len(names) or not any(row.cells[-1] for row in rows):
        return False
    is_counted = all(name.isdecimal() for name in names)
    is_quoted = all(record.text.startswith('"') for record in records)
    has_commas = any("," in record.text for record in records)
    return (is_counted and is_quoted) if has_commas else (is_counted or is_quoted)
