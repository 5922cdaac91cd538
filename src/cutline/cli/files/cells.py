"""Cells as people write them: numbers, labels, groups, lists and objects."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import polars as pl

from cutline.cli.files.json_rows import parse
from cutline.cli.files.opening import Table, column
from cutline.data.columns import matching_columns
from cutline.data.names import (
    TRUTH_AS_NUMBERS,
    match_names,
    near_key,
    usual_spellings,
)
from cutline.data.values import WHOLE, Label, plain_label
from cutline.errors import InputError, one_of
from cutline.messages import Row, quoted, suggestion

MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "\\n"]
NUMBER = r"^[-+\u2212]?[\d.,]*\d[.,]?([eE][-+]?\d+)?\s*%?$"
_DECIMAL_NAMES = {".": "point", ",": "comma"}

MAX_CLASSES = 100_000

TRUTH = dict.fromkeys(("1", "true", "t", "yes", "y"), 1)
TRUTH |= dict.fromkeys(("0", "-1", "false", "f", "no", "n"), 0)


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
    seen = table.summary(name, odd=plain.is_null().any(), huge=(plain.abs() >= 2**53).any())
    integers = text.cast(pl.Int64, strict=False)
    if seen["huge"] and not table.summary(name, odd=integers.is_null().any())["odd"]:
        return integers
    if not (seen["odd"] or table.format.decimal or _points_may_group(table)):
        return plain
    return _spelt_numbers(table, name, _tidy(text))


def mostly_numbers(table: Table, name: str) -> bool:
    """Whether a column is meant as numbers. A few slips in one are errors, not categories."""
    if table.schema[name] != pl.String:
        return table.schema[name].is_numeric()
    share = table.summary(name, share=_tidy(column(name)).str.contains(NUMBER).mean())["share"]
    return share is not None and share > 0.9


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
    if table.summary(name, any=percent.any())["any"]:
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
    proven = table.summary(name, point=proves["."].sum(), comma=proves[","].sum())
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


@dataclass(frozen=True)
class Classes:
    """A label column with one spelling for each class."""

    expression: pl.Expr
    by_key: dict[str, Label]

    def spelt(self, label: Any) -> Any:
        """A label from an option or a rule, as the column spells it."""
        return None if label is None else self.by_key.get(near_key(label), label)


def classes(table: Table, name: str) -> Classes:
    """Read a label column, with one spelling for each class."""
    spellings, sizes = _spellings(table, name)
    if spellings.dtype.is_numeric() or spellings.dtype == pl.Boolean:
        return Classes(
            column(name), {near_key(spelling): plain_label(spelling) for spelling in spellings}
        )
    texts = spellings.cast(pl.String).to_list()
    usual = usual_spellings(texts, sizes, key=near_key)
    by_key = {near_key(label): label for label in usual}
    by_key.pop("", None)
    are_words = any(str(label).lower() in TRUTH_AS_NUMBERS for label in by_key.values())
    are_whole = all(map(WHOLE.fullmatch, by_key)) and not are_words
    if are_whole:
        by_key = {key: int(key) for key in by_key}
    dtype = pl.Int64 if are_whole else pl.String
    chosen = pl.Series([by_key.get(near_key(text)) for text in texts], dtype=dtype)
    as_text = column(name).cast(pl.String)
    return Classes(as_text.replace_strict(texts, chosen, default=None), by_key)


def group_names(table: Table, name: str, known: Collection[str]) -> pl.Expr:
    """A column of groups with one spelling for each: a rule's, or else the commonest."""
    if table.schema[name] != pl.String:
        return column(name)
    spellings, sizes = _spellings(table, name)
    texts = spellings.to_list()
    groups = list(known)
    chosen = [
        (str(usual).strip() or None) if place is None else groups[place]
        for usual, place in zip(
            usual_spellings(texts, sizes), match_names(texts, groups), strict=True
        )
    ]
    return column(name).replace_strict(texts, pl.Series(chosen, dtype=pl.String), default=None)


def _spellings(table: Table, name: str) -> tuple[pl.Series, list[int]]:
    """A column's distinct values, and how many rows have each."""
    if table.schema[name].is_nested():
        raise InputError(f"Column {quoted(name)} holds {table.schema[name]}, not one label a row.")
    seen = table.only(name).group_by(label=column(name)).len().head(MAX_CLASSES + 1)
    found = seen.collect(engine="streaming").sort("len", "label", descending=[True, False])
    if found.height > MAX_CLASSES:
        raise InputError(
            f"Column {quoted(name)} has over {MAX_CLASSES:,} different values, the limit for "
            "labels and groups. Name another column."
        )
    found = found.drop_nulls("label")
    return found["label"], found["len"].to_list()


def keys(table: Table, name: str) -> pl.Expr:
    """A column of ids. Text stays text, so 007 is not 7."""
    if table.schema[name] != pl.String:
        return column(name)
    text = column(name).str.strip_chars()
    return pl.when(text != "").then(text)


def matching(table: Table, pattern: str, besides: str | None) -> list[str]:
    """The columns that a pattern such as score_* stands for."""
    other = besides if besides is None or "*" in besides else table.find(besides)
    found = list(matching_columns(table.columns, pattern, other).values())
    if len(found) < 2:
        fault = f"{quoted(pattern)} must match two or more columns of {table.name}."
        raise InputError(f"{fault} {suggestion(pattern, table.columns)}")
    table.require_whole(found)
    return found


def zero_or_one(table: Table, name: str) -> pl.Expr:
    """One label's truth, null where it is missing."""
    seen = classes(table, name)
    if odd := [value for key, value in seen.by_key.items() if key not in TRUTH]:
        raise InputError(
            f"Column {quoted(name)} holds {quoted(odd[0])}. The truth of a label must be 0/1, "
            "false/true or no/yes."
        )
    if {"0", "-1"} <= set(seen.by_key):
        raise InputError(f"Column {quoted(name)} holds both 0 and -1. Empty the unknown cells.")
    ones = [value for key, value in seen.by_key.items() if TRUTH[key]]
    is_one = pl.any_horizontal(False, *(seen.expression == value for value in ones))
    return pl.when(seen.expression.is_not_null()).then(is_one).cast(pl.Int8)


def holds_collections(table: Table, name: str) -> bool:
    """Whether a column holds lists or objects, as such or as JSON text."""
    if table.schema[name] != pl.String:
        return table.schema[name].is_nested()
    head = table.frame.select(column(name)).head(100).drop_nulls().collect().to_series()
    return len(head) > 0 and bool(head.str.contains(r'^\s*(\[\s*[-{"\]\d]|\{\s*["}])').all())


def nested_cells(table: Table, name: str) -> list[Any]:
    """The lists or objects of a column."""
    cells = table.frame.select(column(name)).collect().to_series().to_list()
    if table.schema[name] != pl.String:
        return cells
    where = f"Column {quoted(name)} "
    return [parse(cell, where, Row(row)) if cell else None for row, cell in enumerate(cells)]
