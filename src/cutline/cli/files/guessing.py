"""Which columns could be the labels and the scores, when the user names none."""

from collections.abc import Collection

import polars as pl

from cutline.cli.files.number_cells import MISSING, NUMBER
from cutline.cli.files.opening import Table
from cutline.errors import InputError
from cutline.inputs.coding import label_key
from cutline.messages import listed

HEAD_ROWS = 100_000


def only_plausible(table: Table, option: str, taken: Collection[str | None]) -> str:
    """The one column that could be the ``"label"`` or the ``"score"``."""
    head = table.frame.head(max(HEAD_ROWS * 10 // max(len(table.columns), 10), 100)).collect()
    columns = [c for c in head if c.name not in taken and not c.dtype.is_nested()]
    if option == "label":
        # Rare positives may all come later, so failing all else a constant column will do.
        candidates = _with_classes(columns, 2) or _with_classes(columns, 1)
    else:
        candidates = [c.name for c in columns if _could_be_scores(c)]
    if len(candidates) == 1:
        return candidates[0]
    choice = f"None looks like one among {listed(table.columns)}"
    if candidates:
        choice = f"It could be {listed(candidates, last='or')}"
    raise InputError(f"Which column of {table.name} is the {option}? {choice}. Give --{option}.")


def _with_classes(columns: list[pl.Series], number: int) -> list[str]:
    spellings = {column.name: column.drop_nulls().unique().head(50) for column in columns}
    return [name for name, s in spellings.items() if len(set(map(label_key, s)) - {""}) == number]


def _could_be_scores(column: pl.Series) -> bool:
    text = column.cast(pl.String).str.strip_chars().drop_nulls()
    text = text.filter(~text.str.to_lowercase().is_in(MISSING))
    if text.n_unique() <= 2 or not text.str.contains(NUMBER).all():
        return False
    is_id = text.str.contains(r"^\d+$").all() and text.n_unique() == len(text)
    return not is_id
