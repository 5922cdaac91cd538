"""A file's raw columns, for training a model or applying one."""

from collections.abc import Mapping, Sequence

import polars as pl

from cutline.cli.files.number_cells import mostly_numbers
from cutline.cli.files.opening import Table, column
from cutline.cli.selection import Selection
from cutline.errors import InputError
from cutline.messages import quoted
from cutline.rules import BaseRule


def feature_kinds(
    table: Table, left_out: Sequence[str | None], categorical: Sequence[str]
) -> dict[str, bool]:
    """For each remaining column, whether it is a category."""
    taken = {table.find(name) for name in left_out if name}
    forced = {table.find(name) for name in categorical}
    names = [table.find(name) for name in table.own_columns if name not in taken]
    # An empty column, such as a trailing separator makes, must not be asked of later files.
    names = [name for name in names if not _is_empty(table, name)]
    if not names and table.frame.head(1).collect().is_empty():
        raise InputError(f"{table.name} has no rows. Give at least one labelled row of each class.")
    if not names:
        raise InputError(
            f"{table.name} has no column left to learn from: all are empty, left out or the label. "
            "Give a table with features."
        )
    for name in names:
        if (dtype := table.schema[name]).is_nested() or dtype in (pl.Binary, pl.Duration):
            raise InputError(
                f"Column {quoted(name)} holds {dtype}, neither numbers nor categories. "
                "Leave it out with --exclude."
            )
    return {name: name in forced or not mostly_numbers(table, name) for name in names}


def _is_empty(table: Table, name: str) -> bool:
    blank = column(name).is_null()
    if table.schema[name] == pl.String:
        blank |= column(name).str.strip_chars() == ""
    return table.only(name).filter(~blank).head(1).collect().is_empty()


def select_features(columns: Selection, is_category: Mapping[str, bool]) -> Selection:
    """Add a model's columns, under the names that it knows them by."""
    for name, is_text in is_category.items():
        found = columns.table.find(name)
        if is_text:
            columns.parsed[name] = column(found).cast(pl.String).str.strip_chars()
        else:
            columns.parsed[name] = columns.parsed[columns.numbers(found)]
    return columns


def feature_frame(table: Table, is_category: Mapping[str, bool]) -> pl.DataFrame:
    return select_features(Selection(table), is_category).frame().select(map(column, is_category))


def score_for(rule: BaseRule, score: str | list[str] | None) -> str | list[str] | None:
    """The scores' column or pattern: as --score gives it, or as the rule was tuned."""
    if score and rule.needs.features:
        raise InputError("A model makes its own scores, so leave out --score.")
    needs = rule.needs
    named_as_classes = list(map(str, needs.classes or ())) if needs.scores == "classes" else None
    return score or list(needs.columns or ()) or rule.score_column or named_as_classes
