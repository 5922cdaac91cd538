"""Text cells as numbers and truth values, for formats that have those, wherever nothing is lost."""

from collections.abc import Iterator
from contextlib import suppress

import polars as pl

from cutline.cli.files.number_cells import MISSING, numbers
from cutline.cli.files.opening import Table, column
from cutline.errors import InputError

# No leading zero or plus sign, as in codes and phone numbers; nor 1E5, which may be a code too.
_WHOLE = r"^(0|-?[1-9]\d{0,17})$"
_FRACTION = r"^-?(0|[1-9]\d{0,14})?[.,]\d+$|^-?\d([.,]\d+[eE][-+]?|[eE][-+])[012]?\d?\d$"
FLOAT_DIGITS = 17


def typed_frame(table: Table) -> pl.LazyFrame:
    """The table's own columns. Those of a format that has types stay as they are."""
    texts = {name for layout in table.text_layouts for name in layout.text_columns()}
    untyped = {name for name in table.own_columns if table.schema[name] == pl.String} - texts
    return table.frame.select(
        _typed(table, name).alias(name) if table.text_layouts and name in untyped else column(name)
        for name in table.own_columns
    )


def _typed(table: Table, name: str) -> pl.Expr:
    for values in _readings(table, name):
        # Versions 1.1 and 1.10 would become one number.
        keeps_apart = values.n_unique() == column(name).n_unique()
        if table.only(name).select(keeps_apart).collect(engine="streaming").item():
            return values
    return column(name)


def _readings(table: Table, name: str) -> Iterator[pl.Expr]:
    """The types that every cell of a column has the shape of."""
    text = pl.when(~column(name).str.to_lowercase().is_in(MISSING)).then(column(name))
    digits = text.str.replace_all(r"^[-0.,]+|[.,]|0+$", "").str.len_chars()
    # NumPy writes more digits than a float has, but only before an exponent.
    is_short = (digits <= FLOAT_DIGITS) | text.str.contains("[eE]")
    is_fraction = text.str.contains(_FRACTION) & is_short
    is_whole = text.str.contains(_WHOLE)
    shapes = table.only(name).select(
        filled=text.is_not_null().any(),
        whole=is_whole.all(),
        real=(is_fraction | (is_whole & (text.str.len_chars() < 16))).all(),
        truth=text.str.to_lowercase().is_in(["true", "false"]).all(),
    )
    filled, whole, real, truth = shapes.collect(engine="streaming").row(0)
    if filled and whole:
        yield text.cast(pl.Int64)
    elif filled and truth:
        yield text.str.to_lowercase() == "true"
    elif filled and real:
        with suppress(InputError):
            yield pl.when(text.is_not_null()).then(numbers(table, name))
