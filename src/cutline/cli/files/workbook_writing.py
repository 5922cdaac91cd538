"""Writing one sheet of values, in which text stays text."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import IO, Any

from cutline.cli.files.sheet_cells import SHEET_ROWS
from cutline.errors import InputError
from cutline.messages import quoted

SHEET_COLUMNS = 16_384
LONGEST_CELL = 32_767
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def fitted_to_cell(value: object) -> object:
    """For a sheet that is only read by people: text without what a cell cannot hold."""
    if not isinstance(value, str):
        return value
    text = _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", value)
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

    if isinstance(value, Decimal) and Decimal(repr(float(value))) == value:
        value = float(value)
    if value is None or isinstance(value, bool) or _is_plain_time(value):
        return value
    if isinstance(value, int | float) and abs(value) < (1e15 if isinstance(value, int) else 1e308):
        # Written out in full: openpyxl would round to sixteen digits.
        cell = WriteOnlyCell(sheet, repr(value))
        cell.data_type = "n"
        return cell
    text = str(value)
    if len(text) > LONGEST_CELL or _NOT_IN_XML.search(text):
        raise InputError(f"Excel cannot hold {quoted(text)}, in row {row:,}. Write CSV or Parquet.")
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    return cell


def _is_plain_time(value: Any) -> bool:
    """Excel's times have no zone, begin in 1900, and count milliseconds."""
    is_naive = hasattr(value, "isoformat") and getattr(value, "tzinfo", None) is None
    is_late_enough = getattr(value, "year", 1900) >= 1900
    return is_naive and is_late_enough and not getattr(value, "microsecond", 0) % 1000
