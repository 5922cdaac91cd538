"""Excel workbooks: one sheet's values. A formula is read as the value that was saved with it."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime, time
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from cutline.cli.files.header import (
    HEAD_ROWS,
    column_labels,
    header_position,
    names_found,
    numbered_names,
)
from cutline.cli.files.text import LARGEST_WORKBOOK, spool_rows
from cutline.cli.flags import Format
from cutline.errors import InputError
from cutline.messages import listed, quoted

SHEET_ROWS = 1_048_576
# Calamine reads an error as an empty cell and a long integer as a float, and it makes room for
# every cell up to the farthest. The slower openpyxl does none of that.
_BEYOND_CALAMINE = rb't="e"', rb"v>-?\d{16,}<", rb'r="[A-Z]{2}(?:[A-Z]|\d{5})'


@dataclass(frozen=True)
class Book:
    path: Path
    name: str
    _read: dict[str, list[list[Any]]] = field(default_factory=dict)

    @cached_property
    def titles(self) -> list[str]:
        from python_calamine import CalamineWorkbook, SheetTypeEnum

        with self._reading(), self.path.open("rb") as file:
            sheets = CalamineWorkbook.from_filelike(file).sheets_metadata
        return [sheet.name for sheet in sheets if sheet.typ == SheetTypeEnum.WorkSheet]

    def rows(self, title: str) -> Iterator[tuple[int, list[Any]]]:
        """The number of each row that holds anything, and its values up to the last."""
        with self._reading():
            cells = self._exact_cells(title) if self._needs_care else self._quick_cells(title)
            for number, row in enumerate(islice(cells, SHEET_ROWS), start=1):
                values = list(row)
                while values and (values[-1] is None or not str(values[-1]).strip()):
                    values.pop()
                if values:
                    yield number, values

    def formulas(self, title: str) -> Iterator[tuple[int, int]]:
        """The row and column of each formula, if they all wait to be computed."""
        asks = b'fullCalcOnLoad="(1|true)"'
        if self._holds("workbook.xml", asks) and self._holds("worksheets/", b"<f[ >]"):
            with self._reading(), self._in_openpyxl(title, data_only=False) as sheet:
                cells = (cell for row in sheet.iter_rows() for cell in row)
                yield from ((cell.row, cell.column) for cell in cells if cell.data_type == "f")

    @cached_property
    def _needs_care(self) -> bool:
        return self._holds("worksheets/", *_BEYOND_CALAMINE)

    def _holds(self, part: str, *patterns: bytes) -> bool:
        with zipfile.ZipFile(self.path) as archive:
            texts = (archive.read(name) for name in archive.namelist() if part in name)
            return any(re.search(pattern, text) for text in texts for pattern in patterns)

    def _quick_cells(self, title: str) -> Iterable[Sequence[Any]]:
        from python_calamine import CalamineWorkbook

        if title not in self._read:
            with self.path.open("rb") as file:
                sheet = CalamineWorkbook.from_filelike(file).get_sheet_by_name(title)
            self._read[title] = sheet.to_python(skip_empty_area=False)
        return (list(map(_as_typed, row)) for row in self._read[title])

    def _exact_cells(self, title: str) -> Iterator[Sequence[Any]]:
        with self._in_openpyxl(title, data_only=True) as sheet:
            yield from sheet.iter_rows(values_only=True)

    @contextmanager
    def _in_openpyxl(self, title: str, *, data_only: bool) -> Iterator[Any]:
        import openpyxl

        with self.path.open("rb") as file, warnings.catch_warnings():
            # These concern styles and extensions, which are not read.
            warnings.filterwarnings("ignore", module="openpyxl")
            sheet = openpyxl.load_workbook(file, read_only=True, data_only=data_only)[title]
            # Some writers state a wrong size, and rows beyond it would be lost.
            sheet.reset_dimensions()
            yield sheet

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                if sum(part.file_size for part in archive.infolist()) > LARGEST_WORKBOOK:
                    raise InputError(
                        f"{self.name} unpacks to over {LARGEST_WORKBOOK >> 30} GB, the limit."
                    )
            yield
        except InputError:
            raise
        except Exception as error:  # Both readers let out whatever their ZIP and XML parsers raise.
            raise InputError(
                f"{self.name} is damaged, or is no xlsx workbook ({quoted(str(error))}). Save it "
                "again. If it is another ZIP archive, such as .npz, export the table as CSV."
            ) from None


def _as_typed(value: Any) -> Any:
    """Calamine's value as openpyxl would give it."""
    if type(value) is float:
        return int(value) if value.is_integer() and abs(value) < 1e15 else value
    if type(value) is date:
        return datetime.combine(value, time())
    return None if value == "" else value


@dataclass(frozen=True)
class Sheet:
    """A sheet, and the row number and cells of its header."""

    book: Book
    name: str
    title: str
    header_row: int
    header: list[str]

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        """The number and the values of each row below the header that holds anything."""
        width = len(self.header)
        for number, values in self.book.rows(self.title):
            if len(values) > width and number > self.header_row:
                raise InputError(
                    f"Row {number:,} of {self.name} has a value beyond the last named column. "
                    "Name that column, or clear the cell."
                )
            if number > self.header_row:
                yield number, values + [None] * (width - len(values))

    def place(self, row: int) -> str:
        return f"in row {next(islice(self.rows(), row, None))[0]:,}"

    def text_columns(self) -> set[str]:
        """The columns that the sheet itself calls text, even if they look like numbers."""
        names = column_labels(self.header, self.name)
        cells = (cell for _, values in self.rows() for cell in zip(names, values, strict=True))
        return {name for name, value in cells if isinstance(value, str)}

    @cached_property
    def uncomputed_columns(self) -> set[str]:
        """A library that writes formulas leaves 0 or nothing for a spreadsheet to replace."""
        formulas = list(self.book.formulas(self.title))
        saved = dict(self.rows()) if formulas else {}
        names = column_labels(self.header, self.name)
        values: dict[str, set[Any]] = defaultdict(set)
        for row, column in formulas:
            if row > self.header_row and column <= len(names):
                values[names[column - 1]].add(saved[row][column - 1] if row in saved else None)
        return {name for name, own in values.items() if own <= {0, None}}

    def scan(self, scratch: Path) -> pl.LazyFrame:
        rows = ([text or None for text in _as_texts(values)] for _, values in self.rows())
        return spool_rows(rows, column_labels(self.header, self.name), scratch)


def find_sheet(path: Path, name: str, format: Format, expected: Sequence[str]) -> Sheet:
    """The sheet named, or else the only one with the expected columns."""
    wanted = format.sheet
    found = {}
    book = Book(path, name)
    for title in book.titles:
        if head := list(islice(book.rows(title), HEAD_ROWS)):
            texts = [_as_texts(values) for _, values in head]
            width = max(map(len, texts))
            at = header_position([row + [""] * (width - len(row)) for row in texts], expected)
            header = texts[at] + [""] * (width - len(texts[at]))
            start = (0, numbered_names(width)) if format.no_header else (head[at][0], header)
            found[title] = Sheet(book, name, title, *start)
    if not found:
        raise InputError(f"{name} is empty. It needs a header and at least one row.")
    best = max(names_found(sheet.header, expected) for sheet in found.values())
    fitting = [s for s in found.values() if names_found(s.header, expected) == best]
    if wanted in found or (wanted is None and len(fitting) == 1):
        return fitting[0] if wanted is None else found[wanted]
    raise InputError(f"{name} has tables in the sheets {listed(found)}. Choose one with --sheet.")


def _as_texts(values: list[Any]) -> list[str]:
    return ["" if value is None else str(value) for value in values]
