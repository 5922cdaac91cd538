"""Excel workbooks: one sheet's values. A formula is read as the value that was saved with it."""

import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from cutline.cli.files.header import HEAD_ROWS, column_labels, header_position, names_found
from cutline.cli.files.limits import LARGEST_WORKBOOK
from cutline.cli.files.spool import spool_rows
from cutline.errors import InputError
from cutline.messages import listed, quoted

SHEET_ROWS = 1_048_576
SHEET_COLUMNS = 16_384
LONGEST_CELL = 32_767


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

    def line_of(self, row: int) -> int:
        return next(islice(self.rows(), row, None))[0]

    def scan(self, scratch: Path) -> pl.LazyFrame:
        rows = (_as_texts(values) for _, values in self.rows())
        return spool_rows(rows, column_labels(self.header, self.name), scratch)


def find_sheet(path: Path, name: str, wanted: str | None, expected: Sequence[str]) -> Sheet:
    """The sheet named, or else the only one with the expected columns."""
    found = {}
    with _opened(path, name) as book:
        for sheet in book.worksheets:
            if head := list(islice(_filled_rows(sheet), HEAD_ROWS)):
                texts = [_as_texts(values) for _, values in head]
                width = max(map(len, texts))
                at = header_position([row + [""] * (width - len(row)) for row in texts], expected)
                header = texts[at] + [""] * (width - len(texts[at]))
                found[sheet.title] = Sheet(path, name, sheet.title, head[at][0], header)
    if not found:
        raise InputError(f"{name} is empty. It needs a header and at least one row.")
    best = max(names_found(sheet.header, expected) for sheet in found.values())
    fitting = [s for s in found.values() if names_found(s.header, expected) == best]
    if wanted in found or (wanted is None and len(fitting) == 1):
        return fitting[0] if wanted is None else found[wanted]
    raise InputError(f"{name} has tables in the sheets {listed(found)}. Choose one with --sheet.")


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Any]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > LARGEST_WORKBOOK:
                raise InputError(f"{name} unpacks to over {LARGEST_WORKBOOK >> 30} GB, the limit.")
        with path.open("rb") as file, warnings.catch_warnings():
            # These concern styles and extensions, which are not read.
            warnings.filterwarnings("ignore", module="openpyxl")
            yield openpyxl.load_workbook(file, read_only=True, data_only=True)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets out whatever its ZIP and XML parsers raise.
        raise InputError(
            f"{name} is damaged, or is no xlsx workbook ({quoted(str(error))}). Save it again."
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


def fitted_to_cell(value: object) -> object:
    """For a sheet that is only read by people: text without what a cell cannot hold."""
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if not isinstance(value, str):
        return value
    text = ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", value)
    return text if len(text) <= LONGEST_CELL else f"{text[: LONGEST_CELL - 3]}..."


def write_workbook(rows: Iterable[Sequence[Any]], stream: IO[bytes]) -> None:
    """One sheet of values, in which text is never a formula."""
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    try:
        for number, row in enumerate(rows, start=1):
            if number > SHEET_ROWS or len(row) > SHEET_COLUMNS:
                raise InputError("The table is larger than an Excel sheet. Write CSV or Parquet.")
            sheet.append([_cell(sheet, value, number) for value in row])
    except BaseException:
        sheet.close()
        raise
    book.save(stream)


def _cell(sheet: Any, value: Any, row: int) -> Any:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if value is None or isinstance(value, bool) or _is_plain_time(value):
        return value
    if isinstance(value, int | float) and abs(value) < (1e15 if isinstance(value, int) else 1e308):
        # Written out in full: openpyxl would round to sixteen digits.
        cell = WriteOnlyCell(sheet, repr(value))
        cell.data_type = "n"
        return cell
    text = str(value)
    if len(text) > LONGEST_CELL or ILLEGAL_CHARACTERS_RE.search(text):
        raise InputError(f"Excel cannot hold {quoted(text)}, in row {row:,}. Write CSV or Parquet.")
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    return cell


def _is_plain_time(value: Any) -> bool:
    return hasattr(value, "isoformat") and getattr(value, "tzinfo", None) is None
