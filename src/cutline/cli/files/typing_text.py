"""Text cells as numbers and truth values, for formats that have those, wherever nothing is lost."""

from collections.abc import Collection, Iterator
from decimal import Decimal

import polars as pl

from cutline.cli.files.opening import Table, column

# What programs write for a gap. A word such as "none" may be a value.
_GAPS = ["", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null", "\\N"]
# No leading zero or plus sign, as in codes and phone numbers; nor 1E5, which may be a code too.
_WHOLE = r"^(0|-?[1-9]\d{0,17})$"
_FRACTION = r"^-?(0|[1-9]\d{0,14})?\.\d+$|^-?\d(\.\d+[eE][-+]?|[eE][-+])[012]?\d?\d$"
# A float holds every decimal of this many digits.
SAFE_DIGITS = 15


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
    for values in _readings(table, name, mark):
        # Versions 1.1 and 1.10 would become one number.
        keeps_apart = values.n_unique() == column(name).n_unique()
        if table.only(name).select(keeps_apart).collect(engine="streaming").item():
            return values
    return column(name)


def _readings(table: Table, name: str, mark: str | None) -> Iterator[pl.Expr]:
    """The types that every cell of a column has the shape of."""
    text = pl.when(~column(name).is_in(_GAPS)).then(column(name))
    pointed = text.str.replace_many([",", "."], [".", ","]) if mark == "," else text
    is_whole = text.str.contains(_WHOLE)
    shapes = table.only(name).select(
        filled=text.is_not_null().any(),
        whole=is_whole.all(),
        real=(is_whole | pointed.str.contains(_FRACTION)).all(),
        truth=text.str.to_lowercase().is_in(["true", "false"]).all(),
    )
    filled, whole, real, truth = shapes.collect(engine="streaming").row(0)
    if filled and whole:
        yield text.cast(pl.Int64)
    elif filled and truth:
        yield text.str.to_lowercase() == "true"
    elif filled and real and mark and _floats_hold(table.only(name).select(text=pointed)):
        yield pointed.cast(pl.Float64)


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
