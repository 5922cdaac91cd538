"""Scores in any container, as a matrix; and a score for each of two classes, as one score.

Tuning, the scorer, ``predict`` and the commands all read scores here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from cutline.arrays import Array, Floats
from cutline.data.columns import (
    Column,
    first_present,
    is_missing,
    is_nested,
    is_records,
    is_sparse,
    lazy_frame,
    resolved,
    take_vector,
    to_array,
    width,
)
from cutline.data.entries import names_of, read_entries
from cutline.data.labels import encode, label_order
from cutline.data.names import match_names, near_key
from cutline.data.numbers import as_numbers
from cutline.data.values import Label
from cutline.errors import InputError
from cutline.messages import Row, listed, quoted

# How a row holds its scores: each in a column; in a list; in one of Spark's vectors; in a mapping
# by class; or as objects with a label and a score, as Hugging Face's pipelines give.
Container: TypeAlias = Literal["columns", "list", "vector", "mapping", "labelled"]

SAMPLE_ROWS = 10_000
# Two probabilities that were each rounded to two decimals miss a sum of 1 by up to this much.
ROUNDING = 0.0101
UNNAMED_CLASS = "the other class"
# As Hugging Face and Rasa write them.
_LABEL_AND_SCORE = {"label", "score"}, {"name", "confidence"}
_VECTOR_FIELDS = {"type", "size", "indices", "values"}


@dataclass(frozen=True, kw_only=True)
class ScoreTable(Column):
    """Numbers with a row for each example. ``classes`` are the names of its columns, if any."""

    classes: tuple[Label, ...] | None
    container: Container

    @property
    def width(self) -> int:
        return self.values.shape[1] if self.values.ndim == 2 else 1

    @property
    def is_listed(self) -> bool:
        """Whether each row names its classes, and so may name only its best few."""
        return self.container in ("mapping", "labelled") and self.values.ndim == 2

    @property
    def lists_only_some(self) -> bool:
        return self.is_listed and bool(np.isnan(self.values).any())

    def with_every_class(self, classes: Sequence[Label], *, descending: bool) -> "ScoreTable":
        """A class that a row leaves out scores worse than all. A row with none stays missing."""
        scored_classes = self.classes or ()
        places = match_names(classes, scored_classes)
        more = [name for name, place in zip(classes, places, strict=True) if place is None]
        values = np.pad(self.values, [(0, 0), (0, len(more))], constant_values=np.nan)
        is_absent = np.isnan(values)
        present = values[~is_absent]
        worst = present.max(initial=0) + 1
        if descending:
            worst = 0 if present.min(initial=1) > 0 else present.min() - (present.min() < 0)
        values[is_absent & ~is_absent.all(axis=1, keepdims=True)] = worst
        return replace(self, values=values, classes=(*scored_classes, *more))


def read_scores(y_score: Any, data: Any, besides: object = None) -> ScoreTable:
    """The scores that an argument holds or names. One that a row lacks is NaN."""
    if isinstance(y_score, ScoreTable):
        return y_score
    if isinstance(y_score, Column):
        return ScoreTable(
            y_score.values, y_score.title, y_score.name, classes=None, container="columns"
        )
    name = y_score if isinstance(y_score, str) else None
    if name is not None and data is None:
        raise InputError(
            f"y_score is the text {quoted(name)}. To name a column, pass the table as data=."
        )
    title = "y_score" if name is None else f"Column {quoted(name)}"
    given = resolved(y_score, data, besides)
    source = unpacked(given)
    if is_records(source):
        entries = read_entries(source, title)
        values = np.full((len(entries), entries.label_count), np.nan)
        values[entries.rows, entries.labels] = entries.values
        classes = entries.names
    else:
        values = as_numbers(Column(to_array(source, title), title)).values
        classes = names_of(source)
    return ScoreTable(values, title, name, classes=classes, container=_container(given))


def unpacked(source: Any) -> Any:
    """Rows of scores as a matrix, or as a mapping from label to score for each row."""
    if _is_multi_output(source):
        return np.column_stack([matrix[:, 1] for matrix in source])
    container = _container(source)
    if container == "labelled":
        return [_by_label(row, index) for index, row in enumerate(source)]
    if container == "vector":
        source = [None if is_missing(row) else _dense(row) for row in source]
    if container in ("list", "vector") and any(map(is_missing, source)):
        gap = [np.nan] * len(first_present(source))
        return [gap if is_missing(row) else row for row in source]
    return source


def _container(source: Any) -> Container:
    if not isinstance(source, list | tuple):
        return "columns"
    first = next((row for row in source if not is_missing(row) and not _is_empty(row)), None)
    if hasattr(first, "toArray") or (isinstance(first, Mapping) and set(first) == _VECTOR_FIELDS):
        return "vector"
    if isinstance(first, Mapping):
        return "labelled" if _is_labelled(first) else "mapping"
    if isinstance(first, list | tuple | np.ndarray):
        return "labelled" if _is_labelled(first[0]) else "list"
    return "columns"


def _is_empty(row: Any) -> bool:
    return isinstance(row, list | tuple | np.ndarray) and not np.size(row)


def _is_labelled(item: Any) -> bool:
    return isinstance(item, Mapping) and set(item) - {"id"} in _LABEL_AND_SCORE


def _by_label(row: Any, index: int) -> dict[Any, Any]:
    items = [] if is_missing(row) else [row] if isinstance(row, Mapping) else row
    scores = {
        item.get("label", item.get("name")): item.get("score", item.get("confidence"))
        for item in items
        if _is_labelled(item)
    }
    if len(scores) < len(items):
        fault = "Each score must be an object with a label of its own and a score, but one is not "
        raise InputError(fault, Row(index), ". Correct it.")
    return scores


def _dense(vector: Any) -> Floats:
    """One of Spark's vectors, as PySpark holds it or as Parquet does."""
    if hasattr(vector, "toArray"):
        return np.asarray(vector.toArray())
    if vector["indices"] is None:
        return np.asarray(vector["values"], dtype=float)
    dense = np.zeros(int(vector["size"]))
    dense[np.asarray(vector["indices"], dtype=np.intp)] = vector["values"]
    return dense


def _is_multi_output(source: Any) -> bool:
    """Whether this is ``predict_proba`` of many labels: both classes' probabilities for each."""
    if not (isinstance(source, list) and source):
        return False
    if not all(getattr(matrix, "ndim", 0) == 2 and matrix.shape[1] <= 2 for matrix in source):
        return False
    widths = [matrix.shape[1] for matrix in source]
    if set(widths) == {1, 2}:
        raise InputError(
            f"predict_proba gives label {widths.index(1)} one column, so the model saw only one of "
            "its values. Leave that label out, of the truth and of the scores."
        )
    return all(
        matrix.shape[1] == 2 and _normalised_share(np.asarray(matrix)) == 1 for matrix in source
    )


def _normalised_share(pairs: Array) -> float:
    """Of rows in which one score fixes the other: probabilities, their logs, or ±margin."""
    rows = pairs[:SAMPLE_ROWS].astype(float)
    rows = rows[np.isfinite(rows).all(axis=1)]
    sums = rows.sum(axis=1)
    misses = sums - 1, sums / 100 - 1, np.logaddexp(*rows.T), np.where(sums == 0, 0, 1)
    return max(float(np.mean(abs(miss) <= ROUNDING)) for miss in misses) if len(rows) else 1.0


def are_logits(pairs: ScoreTable) -> bool:
    """A few odd rows among probabilities must not change the scale of the threshold."""
    return _normalised_share(pairs.values) < 0.95


@dataclass(frozen=True)
class ScorePair:
    """How a rule makes one score of two, one for each class.

    Attributes
    ----------
    positive : int
        The position of the positive class's score.
    is_difference : bool
        Whether the other score is subtracted from it, as it must be for logits.
    classes : tuple or None
        The names of the two scores, if they had any.
    container : str
        How a row held them.
    """

    positive: Literal[0, 1]
    is_difference: bool
    classes: tuple[Label, ...] | None
    container: Container

    @classmethod
    def of(cls, table: ScoreTable, classes: Sequence[Label]) -> Self:
        """For scores of these two classes, the negative one first."""
        negative, positive = classes
        if table.classes is None:
            if are_logits(table) and not ((table.values < 0) | (table.values > 1)).any():
                raise InputError(
                    f"{table.title} has two probabilities a row that do not sum to 1. Give the "
                    "positive class's alone, or if they are two models', use compare."
                )
            place = sorted(classes, key=label_order).index(positive)
        else:
            place = _position(table, positive, negative)
        return cls(1 if place else 0, are_logits(table), table.classes, table.container)

    @classmethod
    def assumed(cls, table: ScoreTable, positive: Label | None, index: int | None) -> Self | None:
        """For a rule that was tuned on one class's probability: by its name, or else its index."""
        if table.classes is not None:
            index = None if positive is None else _find_classes([positive], table)[0]
        if index is None:
            return None
        return cls(1 if index else 0, False, table.classes, table.container)

    def score(self, table: ScoreTable) -> Column:
        """The one score of each row."""
        place: int = self.positive
        if table.classes is not None and self.classes is not None:
            place = _position(table, self.classes[place], self.classes[1 - place])
        positive, negative = table.values[:, place], table.values[:, 1 - place]
        are_probabilities = (
            len(positive) > 1 and np.allclose(positive + negative, 1) and positive.min() >= 0
        )
        if are_probabilities if self.is_difference else _normalised_share(table.values) < 0.5:
            kinds = "probabilities", "logits"
            received, tuned = kinds if self.is_difference else kinds[::-1]
            raise InputError(
                f"{table.title} holds two {received} a row, and the rule was not tuned on those. "
                f"Give scores of the kind that it was tuned on, such as {tuned}, or tune again."
            )
        values = (
            np.subtract(positive, negative, dtype=np.float64) if self.is_difference else positive
        )
        return Column(values, table.title, table.name)


def _find_classes(wanted: list[Label], table: ScoreTable) -> list[int | None]:
    """Hugging Face's models call the classes 0 and 1 LABEL_0 and LABEL_1, by default."""
    names = table.classes or ()
    found = match_names(wanted, names)
    if set(found) == {None}:
        return match_names(wanted, (str(name).removeprefix("LABEL_") for name in names))
    return found


def _position(table: ScoreTable, positive: Label, negative: Label) -> int:
    positive_place, negative_place = _find_classes([positive, negative], table)
    if positive_place is None and (negative_place is None or table.container != "labelled"):
        raise InputError(
            f"The scores are for {listed(table.classes or ())}, and none is named after the "
            f"positive class {quoted(positive)}. Give that class's score alone."
        )
    return 1 - (negative_place or 0) if positive_place is None else positive_place


def with_both_classes(table: ScoreTable) -> ScoreTable:
    """For two classes. A row that has only its likelier class's probability gets the other's."""
    if table.container in ("mapping", "list") and table.values.shape[1:] == (1,):
        return replace(table, values=table.values[:, 0], classes=None)
    if table.container != "labelled" or table.width > 2:
        return table
    values = np.full((len(table), 2), np.nan)
    values[:, : table.width] = table.values
    rest = np.where((values >= 0) & (values <= 1), 1 - values, np.nan)[:, ::-1]
    classes = (*(table.classes or ()), UNNAMED_CLASS)[:2]
    return replace(table, values=np.where(np.isnan(values), rest, values), classes=classes)


def as_scores(y_true: Any, y_score: Any, data: Any) -> Any:
    """Predicted classes as a 0/1 column for each class. Anything else is left as it is."""
    if (
        lazy_frame(data) is not None
        or width(source := unpacked(resolved(y_score, data, y_true))) > 1
    ):
        return y_score
    if (
        is_nested(source)
        or is_sparse(source)
        or not isinstance(first_present(np.ravel(to_array(source, "y_score"))), str)
    ):
        return y_score
    predicted = encode(take_vector(y_score, "y_score", data))
    classes = encode(take_vector(y_true, "y_true", data)).classes
    place = {near_key(label): index for index, label in enumerate(classes)}
    if others := [label for label in predicted.classes if near_key(label) not in place]:
        raise InputError(
            f"The predictions hold {listed(others)}, but the labels only {listed(classes)}. "
            "Correct them, or leave such rows out."
        )
    chosen = np.array([*(place[near_key(label)] for label in predicted.classes), np.nan])
    rows = chosen[predicted.codes]
    return {
        str(label): np.where(np.isnan(rows), rows, rows == index)
        for index, label in enumerate(classes)
    }
