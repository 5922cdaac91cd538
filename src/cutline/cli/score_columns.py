"""Selecting the scores: one column, several, or one for each class."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import polars as pl

from cutline.cli.files.guessing import class_columns
from cutline.cli.files.number_cells import mostly_numbers
from cutline.cli.files.spellings import classes
from cutline.cli.files.usual_names import SURE, plain_name
from cutline.cli.files.wide import holds_collections
from cutline.cli.printing import say
from cutline.cli.selection import Selection, named_or_guessed
from cutline.errors import InputError
from cutline.inputs.cautions import HEAD_ROWS, prediction_columns
from cutline.inputs.coding import label_key
from cutline.inputs.positives import positive_class
from cutline.inputs.same_value import Label
from cutline.messages import listed, quoted

# A column or a pattern; or several columns, for --combine or named as the classes.
Scores: TypeAlias = str | list[str]


def select_score(
    columns: Selection,
    name: Scores | None,
    label: str,
    taken: list[str],
    options: Mapping[str, Any],
) -> Scores:
    if name is None and not options.get("order"):
        name = _guess_class_columns(columns, label, options.get("pos_label"))
    if isinstance(name, list):
        if "combine" not in options:
            _require_classes(name, known_classes(columns, label))
        return list(map(columns.as_named, name))
    name = named_or_guessed(columns.table, "score", name, label, *taken)
    has_classes = label in columns.parsed
    score = columns.scores(name, label, of_classes=has_classes)
    if has_classes and score in columns.parsed:
        _select_predictions_beside(columns, score)
    return score


def _select_predictions_beside(columns: Selection, score: str) -> None:
    """By them the library tells a confidence in the predicted class, which is at least 0.5."""
    table = columns.table
    names = [name for name in prediction_columns(table.columns) if name not in columns.parsed]
    names = [name for name in names if not table.schema[name].is_nested()]
    if (
        names
        and not table.frame.head(HEAD_ROWS)
        .filter(columns.parsed[score] < 0.5)
        .head(1)
        .collect()
        .height
    ):
        for name in names:
            columns.keys(name)


def select_predictions(
    columns: Selection,
    name: Scores | None,
    label: str,
    taken: list[str],
    options: Mapping[str, Any],
) -> Scores:
    """Decisions that were already made: as `select_score` takes them, or in the labels' words."""
    table = columns.table
    if isinstance(name, str) and "*" not in name and label in columns.parsed:
        found = table.find(name)
        is_words = not (table.schema[found] == pl.Boolean or mostly_numbers(table, found))
        if is_words and not holds_collections(table, found):
            columns.parsed[found] = classes(table, found).expression
            return found
    return select_score(columns, name, label, taken, options)


def known_classes(columns: Selection, label: str) -> list[Label]:
    if label not in columns.parsed:
        return []
    return sorted(classes(columns.table, label).by_key.values(), key=str)


def _require_classes(names: list[str], known: list[Label]) -> None:
    if not {label_key(name) for name in names} & {label_key(each) for each in known}:
        raise InputError(
            "--score takes one value, unless the columns are named as the classes. Give it once, "
            'or a pattern such as "p_*", or add --combine any.'
        )


def _guess_class_columns(columns: Selection, label: str, pos_label: Label | None) -> Scores | None:
    """The scores, if each class has a column. Of two classes', only the positive one's is."""
    table = columns.table
    if len(table.columns) < 3 or any(plain_name(name) in SURE["score"] for name in table.columns):
        return None
    known = known_classes(columns, label)
    found = class_columns(table.columns, list(map(str, known))) if len(known) > 1 else None
    if found and len(known) == 2:
        positive = str(positive_class(known, pos_label, f"Column {quoted(label)}"))
        found = positive if isinstance(found, list) else found.replace("*", positive)
    elif pos_label is not None:
        return None
    if found:
        shown = listed(found) if isinstance(found, list) else quoted(found)
        say(f"Using {shown} as --score: each class has a column.")
    return found
