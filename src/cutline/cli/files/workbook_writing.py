"""Writing one sheet of values, in which text stays text."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import IO, Any

import polars as pl

from cutline.cli.files.opening import column
from cutline.cli.files.sheet_cells import SHEET_ROWS
from cutline.errors import InputError
from cutline.messages import quoted

SHEET_COLUMNS = 16_384
LONGEST_CELL = 32_767
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Readers turn a carriage return into a line feed, and differ on whether _x0020_ is a space.
_READ_OTHERWISE = re.compile("\r|_x[0-9A-Fa-f]{4}_")


def fitted_to_cell(value: object) -> object:
    """For a sheet that is only read by people: text without what a cell cannot hold."""
    if not isinstance(value, str):
        return value
    text = _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", re.sub("\r\n?", "\n", value))
    text = _READ_OTHERWISE.sub(lambda escape: escape[0].replace("_", " "), text)
    return text if len(text) <= LONGEST_CELL else f"{text[: LONGEST_CELL - 3]}..."


def with_sheet_times(frame: pl.LazyFrame) -> pl.LazyFrame:
    """A column of times that a sheet cannot hold becomes text, before Python would round it."""
    texts = []
    for name, dtype in frame.collect_schema().items():
        if not dtype.is_temporal():
            continue
        times = column(name)
        fits = pl.lit(dtype != pl.Duration and getattr(dtype, "time_zone", None) is None)
        if dtype in (pl.Date, pl.Datetime):
            fits &= times.dt.year().is_between(1900, 9999).all()
        if dtype in (pl.Time, pl.Datetime):
            fits &= (times.dt.nanosecond() % 1_000_000 == 0).all()
        if not frame.select(fits).collect().item():
            texts.append(times.dt.to_string())
    return frame.with_columns(texts)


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
    if value is None or isinstance(value, bool | date | time | timedelta):
        return value
    if isinstance(value, int | float) and abs(value) < (1e15 if isinstance(value, int) else 1e308):
        # Written out in full: openpyxl would round to sixteen digits.
        cell = WriteOnlyCell(sheet, repr(value))
        cell.data_type = "n"
        return cell
    text = str(value)
    if len(text) > LONGEST_CELL or _NOT_IN_XML.search(text) or _READ_OTHERWISE.search(text):
        raise InputError(f"Excel cannot hold {quoted(text)}, in row {row:,}. Write CSV or Parquet.")
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    return cell
