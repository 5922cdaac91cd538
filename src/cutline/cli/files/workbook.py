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
from cutline.cli.files.text import spool_rows
from cutline.cli.flags import Format
from cutline.errors import InputError
from cutline.messages import listed, quoted

SHEET_ROWS = 1_048_576
LARGEST_WORKBOOK = 4 * 2**30


@dataclass(frozen=True)
class Sheet:
    """A header, and the values of each row below it that holds anything, by the row's number."""

    path: Path
    name: str
    title: str
    header_row: int
    header: list[str]
    values: dict[int, list[Any]]

    def rows(self) -> Iterator[list[Any]]:
        for number, values in self.values.items():
            if len(values) > len(self.header):
                raise InputError(
                    f"Row {number:,} of {self.name} has a value beyond the last named column. "
                    "Name that column, or clear the cell."
                )
            yield values + [None] * (len(self.header) - len(values))

    def place(self, row: int) -> str:
        return f"in row {list(self.values)[row]:,}"

    def text_columns(self) -> set[str]:
        """The columns that the sheet itself calls text, even if they look like numbers."""
        names = column_labels(self.header, self.name)
        cells = (cell for values in self.rows() for cell in zip(names, values, strict=True))
        return {name for name, value in cells if isinstance(value, str)}

    @cached_property
    def uncomputed_columns(self) -> set[str]:
        """The columns of formulas that were never computed: a library saves 0 or nothing."""
        asks_to_compute = _holds(self.path, "workbook.xml", b'fullCalcOnLoad="(1|true)"')
        if not (asks_to_compute and _holds(self.path, "worksheets/", b"<f[ >]")):
            return set()
        names = column_labels(self.header, self.name)
        saved = dict(zip(self.values, self.rows(), strict=True))
        blank = [None] * len(names)
        results: dict[str, set[Any]] = defaultdict(set)
        with _opened(self.path, self.name, data_only=False) as book:
            for number, cells in _filled_rows(book[self.title]):
                for name, cell, value in zip(names, cells, saved.get(number, blank), strict=False):
                    # Only a formula differs from the value that was saved for its cell.
                    if number > self.header_row and cell != value:
                        results[name].add(value)
        return {name for name, saved_values in results.items() if saved_values <= {0, None}}

    def scan(self, scratch: Path) -> pl.LazyFrame:
        rows = ([None if cell is None else str(cell) for cell in row] for row in self.rows())
        return spool_rows(rows, column_labels(self.header, self.name), scratch)


def find_sheet(path: Path, name: str, format: Format, expected: Sequence[str]) -> Sheet:
    """The sheet named, or else the only one with the expected columns."""
    with _opened(path, name, data_only=True) as book:
        heads = {sheet.title: dict(islice(_filled_rows(sheet), HEAD_ROWS)) for sheet in book}
        headers = {title: _header(head, format, expected) for title, head in heads.items() if head}
        if not headers:
            raise InputError(f"{name} is empty. It needs a header and at least one row.")
        n_expected = {
            title: names_found(header, expected) for title, (_, header) in headers.items()
        }
        best = [title for title in n_expected if n_expected[title] == max(n_expected.values())]
        title, *rivals = best if format.sheet is None else [format.sheet]
        if rivals or title not in n_expected:
            raise InputError(
                f"{name} has tables in the sheets {listed(n_expected)}. Choose one with --sheet."
            )
        start, header = headers[title]
        values = {number: row for number, row in _filled_rows(book[title]) if number > start}
    return Sheet(path, name, title, start, header, values)


def _header(
    head: dict[int, list[Any]], format: Format, expected: Sequence[str]
) -> tuple[int, list[str]]:
    """Its row's number and its cells. A header that the sheet lacks is in row 0."""
    width = max(map(len, head.values()))
    if format.no_header:
        return 0, numbered_names(width)
    padded = (row + [None] * (width - len(row)) for row in head.values())
    texts = [["" if cell is None else str(cell) for cell in row] for row in padded]
    position = header_position(texts, expected)
    return list(head)[position], texts[position]


def _filled_rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    """The number of each row that holds anything, and its values up to the last."""
    # Some writers state a wrong size, and rows beyond it would be lost.
    sheet.reset_dimensions()
    for number, row in enumerate(islice(sheet.values, SHEET_ROWS), start=1):
        values = list(map(_as_shown, row))
        while values and (values[-1] is None or not str(values[-1]).strip()):
            values.pop()
        if values:
            yield number, values


def _as_shown(value: Any) -> Any:
    """Some writers save 12 as 12.0, and Excel saves a carriage return as _x000D_."""
    if isinstance(value, str):
        return re.sub("_x(00[01][0-9A-F])_", lambda code: chr(int(code[1], 16)), value) or None
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return int(value) if is_whole else value


def _holds(path: Path, part: str, pattern: bytes) -> bool:
    with zipfile.ZipFile(path) as archive:
        texts = (archive.read(name) for name in archive.namelist() if part in name)
        return any(re.search(pattern, text) for text in texts)


@contextmanager
def _opened(path: Path, name: str, *, data_only: bool) -> Iterator[Any]:
    """Calamine is faster, but reads an error as an empty cell and a long integer as a float."""
    import openpyxl

    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive, warnings.catch_warnings():
            if sum(part.file_size for part in archive.infolist()) > LARGEST_WORKBOOK:
                raise InputError(f"{name} unpacks to over {LARGEST_WORKBOOK >> 30} GB, the limit.")
            # These concern styles and extensions, which are not read.
            warnings.filterwarnings("ignore", module="openpyxl")
            yield openpyxl.load_workbook(file, read_only=True, data_only=data_only)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets out whatever its ZIP and XML parsers raise.
        raise InputError(
            f"{name} is damaged, or is no xlsx workbook ({quoted(str(error))}). Save it "
            "again. If it is another ZIP archive, such as .npz, export the table as CSV, or "
            "maps and masks as two folders of NPY files."
        ) from None
