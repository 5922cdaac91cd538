"""Excel workbooks: one sheet's values. A formula is read as the value that was saved with it."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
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
from cutline.cli.files.limits import LARGEST_WORKBOOK
from cutline.cli.files.spool import spool_rows
from cutline.cli.flags import Format
from cutline.errors import InputError
from cutline.messages import listed, quoted

SHEET_ROWS = 1_048_576


@dataclass(frozen=True)
class Sheet:
    """A sheet, and the row number and cells of its header."""

    path: Path
    name: str
    title: str
    header_row: int
    header: list[str]

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        """The number and the values of each row below the header that holds anything."""
        width = len(self.header)
        with _opened(self.path, self.name) as book:
            for number, values in _filled_rows(book[self.title]):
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
        if not _awaits_computing(self.path):
            return set()
        values: dict[str, set[Any]] = defaultdict(set)
        names = column_labels(self.header, self.name)
        saved = dict(self.rows())
        with _opened(self.path, self.name, formulas=True) as book:
            book[self.title].reset_dimensions()
            for row in book[self.title].iter_rows(min_row=self.header_row + 1, max_col=len(names)):
                for cell in (cell for cell in row if cell.data_type == "f"):
                    value = saved[cell.row][cell.column - 1] if cell.row in saved else None
                    values[names[cell.column - 1]].add(value)
        return {name for name, own in values.items() if own <= {0, None}}

    def scan(self, scratch: Path) -> pl.LazyFrame:
        rows = (_as_texts(values) for _, values in self.rows())
        return spool_rows(rows, column_labels(self.header, self.name), scratch)


def _awaits_computing(path: Path) -> bool:
    """Whether a workbook has formulas, and asks to have them all computed when it is opened."""
    with zipfile.ZipFile(path) as archive:
        books = (part for part in archive.namelist() if part.endswith("workbook.xml"))
        sheets = (part for part in archive.namelist() if "worksheets/" in part)
        asks = any(re.search(b'fullCalcOnLoad="(1|true)"', archive.read(part)) for part in books)
        return asks and any(re.search(b"<f[ >]", archive.read(part)) for part in sheets)


def find_sheet(path: Path, name: str, format: Format, expected: Sequence[str]) -> Sheet:
    """The sheet named, or else the only one with the expected columns."""
    wanted = format.sheet
    found = {}
    with _opened(path, name) as book:
        for sheet in book.worksheets:
            if head := list(islice(_filled_rows(sheet), HEAD_ROWS)):
                texts = [_as_texts(values) for _, values in head]
                width = max(map(len, texts))
                at = header_position([row + [""] * (width - len(row)) for row in texts], expected)
                header = texts[at] + [""] * (width - len(texts[at]))
                start = (0, numbered_names(width)) if format.no_header else (head[at][0], header)
                found[sheet.title] = Sheet(path, name, sheet.title, *start)
    if not found:
        raise InputError(f"{name} is empty. It needs a header and at least one row.")
    best = max(names_found(sheet.header, expected) for sheet in found.values())
    fitting = [s for s in found.values() if names_found(s.header, expected) == best]
    if wanted in found or (wanted is None and len(fitting) == 1):
        return fitting[0] if wanted is None else found[wanted]
    raise InputError(f"{name} has tables in the sheets {listed(found)}. Choose one with --sheet.")


@contextmanager
def _opened(path: Path, name: str, *, formulas: bool = False) -> Iterator[Any]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > LARGEST_WORKBOOK:
                raise InputError(f"{name} unpacks to over {LARGEST_WORKBOOK >> 30} GB, the limit.")
        with path.open("rb") as file, warnings.catch_warnings():
            # These concern styles and extensions, which are not read.
            warnings.filterwarnings("ignore", module="openpyxl")
            yield openpyxl.load_workbook(file, read_only=True, data_only=not formulas)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets out whatever its ZIP and XML parsers raise.
        raise InputError(
            f"{name} is damaged, or is no xlsx workbook ({quoted(str(error))}). Save it again. "
            "If it is another kind of ZIP archive, such as .ods or .npz, export the table as CSV."
        ) from None


def _filled_rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    # Some writers state a wrong size, and rows beyond it would be lost.
    sheet.reset_dimensions()
    for number, row in enumerate(islice(sheet.iter_rows(values_only=True), SHEET_ROWS), start=1):
        values = list(row)
        while values and (values[-1] is None or not str(values[-1]).strip()):
            values.pop()
        if values:
            yield number, values


def _as_texts(values: list[Any]) -> list[str]:
    return ["" if value is None else str(value) for value in values]
