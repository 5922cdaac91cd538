"""Excel workbooks: one sheet's values. A formula is read as the value that was saved with it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from cutline.cli.files.sheet_cells import Book
from cutline.cli.files.spool import spool_rows
from cutline.cli.flags import Format
from cutline.errors import InputError
from cutline.messages import listed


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
        rows = (_as_texts(values) for _, values in self.rows())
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
