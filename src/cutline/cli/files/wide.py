"""Several labels in a file: columns named by a pattern, or lists and objects in cells."""

from typing import Any

import polars as pl

from cutline.cli.files.json_lines import parse
from cutline.cli.files.number_cells import numbers
from cutline.cli.files.opening import Table, column
from cutline.cli.files.spellings import classes
from cutline.errors import InputError, quoted, suggestion
from cutline.inputs.coding import label_key
from cutline.inputs.columns import matching_columns

_TRUTH = {"1": 1, "true": 1, "yes": 1, "0": 0, "-1": 0, "false": 0, "no": 0}


def is_pattern(table: Table, name: str | None) -> bool:
    """Whether a name such as score_* stands for several columns."""
    return name is not None and "*" in name and name not in table.columns


def matching(table: Table, pattern: str, *, besides: str | None = None) -> dict[str, str]:
    """The columns that fit a pattern, by the part that its * stands for."""
    found = matching_columns(table.columns, pattern)
    if besides is not None:
        # Where two patterns overlap, as * and p_* do, the longer one has the column.
        theirs = (
            matching_columns(table.columns, besides).values()
            if "*" in besides
            else [table.find(besides)]
        )
        if len(besides) > len(pattern) or "*" not in besides:
            found = {label: name for label, name in found.items() if name not in theirs}
    if len(found) < 2:
        hint = suggestion(pattern, table.columns)
        raise InputError(
            f"{quoted(pattern)} must match two or more columns of {table.name}. {hint}"
        )
    return found


def score_columns(table: Table, found: dict[str, str]) -> pl.DataFrame:
    """Parsed scores, named by label."""
    return table.frame.select(
        numbers(table, name).alias(label) for label, name in found.items()
    ).collect()


def truth_columns(table: Table, found: dict[str, str]) -> pl.DataFrame:
    """Zeros and ones, named by label."""
    columns = []
    for label, name in found.items():
        seen = classes(table, name)
        if odd := [value for key, value in seen.by_key.items() if key not in _TRUTH]:
            raise InputError(
                f"Column {quoted(name)} holds {quoted(odd[0])}. The truth of a label must be 0/1, "
                "false/true or no/yes."
            )
        if {"0", "-1"} <= set(seen.by_key):
            raise InputError(f"Column {quoted(name)} holds both 0 and -1. Empty the unknown cells.")
        ones = [value for value in seen.by_key.values() if _TRUTH[label_key(value)]]
        is_one = pl.any_horizontal(
            seen.expression.is_null() & False, *(seen.expression == v for v in ones)
        )
        columns.append(
            pl.when(seen.expression.is_not_null()).then(is_one).cast(pl.Int8).alias(label)
        )
    return table.frame.select(columns).collect()


def is_nested(table: Table, name: str) -> bool:
    """Whether a column holds lists or objects, as such or as JSON text."""
    if table.schema[name] != pl.String:
        return table.schema[name].is_nested()
    head = table.frame.select(column(name)).head(100).drop_nulls().collect().to_series()
    return len(head) > 0 and bool(head.str.contains(r'^\s*(\[\s*["\]\d]|\{\s*["}])').all())


def nested_cells(table: Table, name: str) -> list[Any]:
    """The lists or objects of a column."""
    cells = table.frame.select(column(name)).collect().to_series().to_list()
    if table.schema[name] != pl.String:
        return cells
    where = f"Column {quoted(name)} at index"
    return [parse(cell, f"{where} {row}") if cell else None for row, cell in enumerate(cells)]
