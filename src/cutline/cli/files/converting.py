"""Values for another format: text as typed columns where nothing is lost, and workbooks."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import IO, Any

import polars as pl

from cutline.cli.files.opening import Table, column
from cutline.cli.files.workbook import SHEET_ROWS
from cutline.errors import InputError
from cutline.messages import quoted

# What programs write for a gap. A word such as "none" may be a value.
_GAPS = ["", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null", "\\N"]
# No leading zero or plus sign, as in codes and phone numbers; nor 1E5, which may be a code too.
_WHOLE = r"^(0|-?[1-9]\d{0,17})$"
_FRACTION = r"^-?(0|[1-9]\d{0,14})?\.\d+$|^-?\d(\.\d+[eE][-+]?|[eE][-+])[012]?\d?\d$"
# A float holds every decimal of this many digits.
SAFE_DIGITS = 15

SHEET_COLUMNS = 16_384
LONGEST_CELL = 32_767
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Readers turn a carriage return into a line feed, and differ on whether _x0020_ is a space.
_READ_OTHERWISE = re.compile("\r|_x[0-9A-Fa-f]{4}_")


def typed_frame(table: Table, number_columns: Collection[str]) -> pl.LazyFrame:
    """The table's own columns. ``number_columns`` are known to hold numbers."""
    if not table.text_layouts:
        return table.frame.select(map(column, table.own_columns))
    texts = {name for layout in table.text_layouts for name in layout.text_columns()}
    untyped = {name for name in table.own_columns if table.schema[name] == pl.String} - texts
    mark = _decimal_mark(table, untyped.intersection(number_columns))
    return table.frame.select(
        _typed(table, name, mark).alias(name) if name in untyped else column(name)
        for name in table.own_columns
    )


def _decimal_mark(table: Table, number_columns: Collection[str]) -> str | None:
    """That of the whole file. Alone, "1,2" may be a list, and "1.250" a whole number."""
    if table.separator is None:
        return "."
    if table.format.decimal is not None:
        return "," if table.format.decimal in ("comma", ",") else "."
    for mark in ".,":
        has_mark = (column(name).str.contains(mark, literal=True).any() for name in number_columns)
        if table.frame.select(pl.any_horizontal(False, *has_mark)).collect().item():
            return mark
    return None if table.separator == ";" else "."


def _typed(table: Table, name: str, mark: str | None) -> pl.Expr:
    """The type that every cell of a column has the shape of, or else text."""
    text = pl.when(~column(name).is_in(_GAPS)).then(column(name))
    pointed = text.str.replace_many([",", "."], [".", ","]) if mark == "," else text
    is_whole = text.str.contains(_WHOLE)
    shape = table.summary(
        name,
        empty=text.is_null().all(),
        whole=is_whole.all(),
        real=(is_whole | pointed.str.contains(_FRACTION)).all(),
        truth=text.str.to_lowercase().is_in(["true", "false"]).all(),
    )
    if shape["whole"]:
        values = text.cast(pl.Int64)
    elif shape["truth"]:
        values = text.str.to_lowercase() == "true"
    elif shape["real"] and mark and _floats_hold(table.only(name).select(text=pointed)):
        values = pointed.cast(pl.Float64)
    else:
        return column(name)
    # Versions 1.1 and 1.10 would become one number.
    merges = table.summary(name, any=values.n_unique() != column(name).n_unique())["any"]
    return column(name) if shape["empty"] or merges else values


def _floats_hold(cells: pl.LazyFrame) -> bool:
    """Whether each cell's float, written to as many digits, is that cell."""
    text = pl.col("text")
    is_shortest = text.cast(pl.Float64).cast(pl.String) == text
    doubtful = cells.filter(text.str.len_bytes() > SAFE_DIGITS, ~is_shortest)
    for batch in doubtful.collect_batches():
        for value in map(Decimal, batch["text"]):
            if Decimal(f"{float(value):.{len(value.normalize().as_tuple().digits) - 1}e}") != value:
                return False
    return True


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
