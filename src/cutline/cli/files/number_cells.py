"""Numbers as people write them: decimal commas, digit groups, percent and currency signs."""

from typing import Any

import polars as pl

from cutline.cli.files.opening import Table, column
from cutline.errors import InputError, one_of
from cutline.messages import Row, quoted

MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "\\n"]
NUMBER = r"^[-+\u2212]?[\d.,]*\d[.,]?([eE][-+]?\d+)?\s*%?$"
_DECIMAL_NAMES = {".": "point", ",": "comma"}


def numbers(table: Table, name: str) -> pl.Expr:
    """A column as numbers, null where missing. Anything else in it is an error."""
    dtype = table.schema[name]
    if dtype.is_integer() or dtype.is_float():
        return column(name)
    if dtype.is_nested() or dtype.is_temporal():
        raise InputError(f"Column {quoted(name)} holds {dtype}, not numbers. Name another column.")
    if dtype == pl.Boolean:
        return column(name).cast(pl.UInt8)
    text = column(name).cast(pl.String)
    plain = text.cast(pl.Float64, strict=False)
    seen = _summary(table, name, odd=plain.is_null().any(), huge=(plain.abs() >= 2**53).any())
    if seen["huge"] and not _summary(table, name, odd=_integers(text).is_null().any())["odd"]:
        return _integers(text)
    if not (seen["odd"] or table.format.decimal or _points_may_group(table)):
        return plain
    return _spelt_numbers(table, name, _tidy(text))


def mostly_numbers(table: Table, name: str) -> bool:
    """Whether a column is meant as numbers. A few slips in one are errors, not categories."""
    if table.schema[name] != pl.String:
        return table.schema[name].is_numeric()
    share = _summary(table, name, share=_tidy(column(name)).str.contains(NUMBER).mean())["share"]
    return share is not None and share > 0.9


def _summary(table: Table, name: str, **questions: pl.Expr) -> dict[str, Any]:
    return table.only(name).select(**questions).collect(engine="streaming").row(0, named=True)


def _integers(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Int64, strict=False)


def _points_may_group(table: Table) -> bool:
    """Semicolons come from places that write a thousand as 1.000."""
    return table.separator == ";"


def _tidy(text: pl.Expr) -> pl.Expr:
    bare = text.str.replace_all("[$€£¥]", "").str.strip_chars().str.replace("\u2212", "-")
    bare = bare.str.replace(r"\s+%$", "%").str.replace_all(r"(\d)[\s'\u2019](\d{3})", "${1}${2}")
    return pl.when(~bare.str.to_lowercase().is_in(MISSING)).then(bare)


def _grouped(text: pl.Expr, mark: str) -> pl.Expr:
    """Whether a value reads as digits grouped by this mark."""
    other = "," if mark == "." else "."
    return text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d*)?%?$")


def _spelt_numbers(table: Table, name: str, text: pl.Expr) -> pl.Expr:
    decimal = _decimal_mark(table, name, text)
    group = "," if decimal == "." else "."
    ungrouped = pl.when(_grouped(text, group)).then(text.str.replace_all(group, "", literal=True))
    digits = ungrouped.when(~text.str.contains(group, literal=True)).then(text)
    # As an exponent, 7% is read as exactly the float that 0.07 is.
    number = digits.str.replace(",", ".").str.replace("%$", "e-2").cast(pl.Float64, strict=False)
    unreadable = text.is_not_null() & number.is_null()
    fault = f"is no number (with a decimal {_DECIMAL_NAMES[decimal]})"
    _refuse_first(table, name, unreadable, fault)
    percent = text.str.ends_with("%")
    if _summary(table, name, any=percent.any())["any"]:
        _refuse_first(table, name, ~percent & (number.abs() > 1), "lacks the % that others have")
    return number


def _decimal_mark(table: Table, name: str, text: pl.Expr) -> str:
    if table.format.decimal is not None:
        choice = one_of("decimal", table.format.decimal, (*_DECIMAL_NAMES.values(), ".", ","))
        return "," if choice in ("comma", ",") else "."
    numeric = text.str.contains(r"^[-+]?[\d.,]+([eE][-+]?\d+)?%?$")
    has = {mark: text.str.contains(mark, literal=True) & numeric for mark in ".,"}
    proves = {
        mark: (has[mark] & ~_grouped(text, mark)) | text.str.contains(rf"[{other}]\d{{3}}[{other}]")
        for mark, other in (".,", ",.")
    }
    proven = _summary(table, name, point=proves["."].sum(), comma=proves[","].sum())
    if proven["point"] or proven["comma"]:
        return "." if proven["point"] >= proven["comma"] else ","
    unclear = has[","] | has["."] if _points_may_group(table) else has[","]
    remedy = "Say which mark is decimal: --decimal comma or --decimal point."
    _refuse_first(table, name, unclear, "could be a fraction or thousands", remedy)
    return "."


def _refuse_first(
    table: Table, name: str, wrong: pl.Expr, fault: str, remedy: str = "Correct the value."
) -> None:
    rows = table.only(name).select(value=column(name), wrong=wrong).with_row_index()
    first = rows.filter("wrong").head(1).collect(engine="streaming")
    if first.height:
        found = f"Column {quoted(name)} has {quoted(first['value'][0])} "
        raise InputError(found, Row(first["index"][0]), f", which {fault}. {remedy}")
