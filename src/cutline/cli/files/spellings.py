"""Labels as people write them: `Yes`, `yes `, `TRUE` and `1.0`. Only an empty cell is missing."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import polars as pl

from cutline.cli.files.opening import Table, column
from cutline.errors import InputError
from cutline.inputs.coding import label_key
from cutline.inputs.same_value import (
    OTHER_SPACES,
    WHOLE,
    Label,
    folded_text,
    match_groups,
    plain_label,
    whole_text,
)
from cutline.messages import quoted

MOST_CLASSES = 100_000


@dataclass(frozen=True)
class Classes:
    """A label column with one spelling for each class."""

    expression: pl.Expr
    by_key: dict[str, Label]

    def spelt(self, label: Any) -> Any:
        """A label from an option or a rule, as the column spells it."""
        if label is None:
            return None
        key = label_key(label)
        same = {"1": "true", "true": "1", "0": "false", "false": "0"}.get(key, key)
        return self.by_key.get(key, self.by_key.get(same, label))


def classes(table: Table, name: str) -> Classes:
    """Read a label column. Of several spellings, the most frequent stands for the class."""
    spellings = _spellings(table, name)
    if spellings.dtype.is_numeric() or spellings.dtype == pl.Boolean:
        return Classes(column(name), {label_key(s): plain_label(s) for s in spellings})
    texts = spellings.cast(pl.String).to_list()
    by_key: dict[str, Label] = {label_key(text): text.strip() for text in reversed(texts)}
    by_key.pop("", None)
    whole = all(WHOLE.fullmatch(key) for key in by_key)
    if whole:
        by_key = {key: int(key) for key in by_key}
    dtype = pl.Int64 if whole else pl.String
    chosen = pl.Series([by_key.get(label_key(text)) for text in texts], dtype=dtype)
    as_text = column(name).cast(pl.String)
    return Classes(as_text.replace_strict(texts, chosen, default=None), by_key)


def group_names(table: Table, name: str, known: Collection[str]) -> pl.Expr:
    """A column of groups with one spelling for each: a rule's, or else the most frequent."""
    if table.schema[name] != pl.String:
        return column(name)
    texts = _spellings(table, name).to_list()
    groups = list(known)

    def spelling(text: str) -> str:
        # Not by `group_key`, which would merge versions 1.1 and 1.10 before they could be tuned.
        folded = unicodedata.normalize("NFC", folded_text(text))
        return whole_text(folded) or folded

    usual = {spelling(text): text.strip(f" {OTHER_SPACES}") for text in reversed(texts)}
    chosen = [
        (usual[spelling(text)] or None) if place is None else groups[place]
        for text, place in zip(texts, match_groups(texts, groups), strict=True)
    ]
    return column(name).replace_strict(texts, pl.Series(chosen, dtype=pl.String), default=None)


def _spellings(table: Table, name: str) -> pl.Series:
    """A column's distinct values, the most frequent first."""
    if table.schema[name].is_nested():
        raise InputError(f"Column {quoted(name)} holds {table.schema[name]}, not one label a row.")
    seen = table.only(name).group_by(label=column(name)).len().head(MOST_CLASSES + 1)
    found = seen.collect(engine="streaming").sort("len", "label", descending=[True, False])
    if found.height > MOST_CLASSES:
        raise InputError(
            f"Column {quoted(name)} has over {MOST_CLASSES:,} different values, the limit for "
            "labels and groups. Name another column."
        )
    return found["label"].drop_nulls()


def keys(table: Table, name: str) -> pl.Expr:
    """A column of ids. Text stays text, so 007 is not 7."""
    if table.schema[name] != pl.String:
        return column(name)
    text = column(name).str.strip_chars()
    return pl.when(text != "").then(text)
