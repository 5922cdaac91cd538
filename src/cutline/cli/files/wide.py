"""Several labels in a file: columns named by a pattern, or lists and objects in cells."""

from typing import Any

import polars as pl

from cutline.cli.files.json_rows import parse
from cutline.cli.files.opening import Table, column
from cutline.cli.files.spellings import classes
from cutline.errors import InputError
from cutline.inputs.columns import matching_columns
from cutline.messages import Row, quoted, suggestion

TRUTH = dict.fromkeys(("1", "true", "t", "yes", "y"), 1)
TRUTH |= dict.fromkeys(("0", "-1", "false", "f", "no", "n"), 0)


def matching(table: Table, pattern: str, besides: str | None) -> list[str]:
    """The columns that a pattern such as score_* stands for."""
    other = besides if besides is None or "*" in besides else table.find(besides)
    found = list(matching_columns(table.columns, pattern, other).values())
    if len(found) < 2:
        fault = f"{quoted(pattern)} must match two or more columns of {table.name}."
        raise InputError(f"{fault} {suggestion(pattern, table.columns)}")
    table.require_computed(found)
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
