"""Checked data for two classes and one score."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from cutline.arrays import Array, Bools, Floats
from cutline.errors import InputError, listed, quoted
from cutline.inputs.coding import Coded, Label, encode, positive_class, zeros_and_ones
from cutline.inputs.columns import (
    Column,
    column_names,
    require_same_length,
    take_column,
    take_vector,
)
from cutline.inputs.dropping import Reading, complete_codes, keep, kept_rows, read_keys
from cutline.inputs.numbers import ScoreScale, as_numbers, non_negative, score_scale
from cutline.measures.costs import Cost
from cutline.measures.measure import Measure


@dataclass(frozen=True)
class Origin:
    """Where checked data came from, for results and rule files to tell."""

    rows: int
    dropped: int = 0
    pos_label: Label | None = None
    label_column: str | None = None
    score_column: str | None = None
    by_column: str | None = None
    weighted: bool = False


@dataclass(frozen=True)
class BinaryData:
    """Complete rows with finite scores. ``amounts`` is what getting each row wrong would cost."""

    truth: Bools
    scores: Array
    scale: ScoreScale
    origin: Origin
    weights: Floats | None = None
    amounts: Floats | None = None
    by: Coded | None = None
    groups: Coded | None = None
    time: Coded | None = None
    kept: Bools | None = None

    task: ClassVar[str] = "binary"
    is_lazy: ClassVar[bool] = False

    @property
    def strata(self) -> Array:
        return self.truth

    def by_group(self) -> list[tuple[Label, "BinaryData"]]:
        """The rows of each group of ``by`` that has any."""
        assert self.by is not None
        pairs = zip(self.by.classes, self.by.members(), strict=True)
        parts = ((group, replace(self.take(rows), by=None)) for group, rows in pairs if len(rows))
        return [
            (group, part) for group, part in parts if part.weights is None or part.weights.any()
        ]

    def take(self, rows: Any) -> "BinaryData":
        """Some of the rows, by index or mask. They keep the scale of the whole."""

        def part(values: Any) -> Any:
            if isinstance(values, Coded):
                return Coded(values.codes[rows], values.classes)
            return None if values is None else values[rows]

        names = ("truth", "scores", "weights", "amounts", "by", "groups", "time")
        parts = {name: part(getattr(self, name)) for name in names}
        origin = replace(self.origin, rows=len(parts["truth"]), dropped=0)
        return BinaryData(scale=self.scale, origin=origin, **parts)


def read_binary(
    y_true: Any, y_score: Any, reading: Reading, measure: Measure | None = None
) -> BinaryData:
    """Check labels, scores and whatever else comes one value a row."""
    labels = take_vector(y_true, "y_true", reading.data)
    scores = as_numbers(take_column(y_score, "y_score", reading.data))
    extras = side_columns(reading, measure)
    require_rows(labels, scores, *extras.values())
    truth, classes, positive, kept = read_truth(labels, [scores, *extras.values()], reading)
    scores = keep(_positive_column(scores, column_names(y_score), classes, positive), kept)
    by, weights = extras.get("by"), extras.get("sample_weight")
    dropped = len(labels) - len(truth)
    names = labels.name, scores.name, by.name if by else None
    return BinaryData(
        truth,
        scores.values,
        score_scale(scores),
        Origin(len(truth), dropped, positive, *names, weighted=weights is not None),
        read_weights(weights, kept),
        _amounts(measure, truth, extras, kept),
        read_keys(by, kept),
        read_keys(extras.get("groups"), kept),
        read_keys(extras.get("time"), kept),
        kept,
    )


def side_columns(reading: Reading, measure: Measure | None = None) -> dict[str, Column]:
    """The given columns other than labels and scores, by argument."""
    numeric = {"sample_weight": reading.sample_weight}
    if isinstance(measure, Cost):
        sides = {"fp": measure.fp, "fn": measure.fn}
        numeric |= {side: cost for side, cost in sides.items() if not isinstance(cost, float)}
    keys = {"by": reading.by, "groups": reading.groups, "time": reading.time}
    columns = {
        argument: take_vector(source, argument, reading.data)
        for argument, source in (numeric | keys).items()
        if source is not None
    }
    return {name: as_numbers(c) if name in numeric else c for name, c in columns.items()}


def require_rows(labels: Column, scores: Column, *others: Column) -> None:
    """Refuse empty or unequal columns."""
    if scores.values.ndim == 0:
        raise InputError(f"{scores.title} must be an array or a list, with a score for each row.")
    require_same_length(labels, scores, *others)
    if not len(labels):
        raise InputError("There are no rows. Give at least one labelled row of each class.")


def read_weights(column: Column | None, kept: Bools | None) -> Floats | None:
    """Checked sample weights, if any were given."""
    if column is None:
        return None
    weights = non_negative(keep(column, kept))
    if not weights.any():
        raise InputError(f"{column.title} is zero in every row. Give some rows a positive weight.")
    return weights


def read_truth(
    labels: Column, others: list[Column], reading: Reading
) -> tuple[Bools, list[Label], Label, Bools | None]:
    usual = reading.ignore_labels is None and (reading.pos_label is None or reading.pos_label == 1)
    truth = zeros_and_ones(labels.values) if usual else None
    if truth is not None:
        kept = kept_rows(None, others, reading)
        pair: list[Label] = [False, True] if labels.values.dtype.kind == "b" else [0, 1]
        return (truth if kept is None else truth[kept]), pair, pair[1], kept
    coded = encode(labels)
    kept = kept_rows(coded, others, reading)
    coded = complete_codes(labels, coded, kept)
    positive = positive_class(coded.classes, reading.pos_label, _title_of(labels, coded, kept))
    is_positive = np.array([label == positive for label in coded.classes])
    return is_positive[coded.codes], coded.classes, positive, kept


def _title_of(labels: Column, coded: Coded, kept: Bools | None) -> str:
    """With too many classes, point at the rarest: it is usually the slip."""
    if len(coded.classes) <= 2:
        return labels.title
    rarest = int(np.bincount(coded.codes).argmin())
    place = keep(labels, kept).at(np.argmax(coded.codes == rarest))
    return f"{labels.title}, with {quoted(coded.classes[rarest])} {place},"


def _positive_column(
    scores: Column, names: list[Any] | None, classes: list[Label], positive: Label
) -> Column:
    """Two columns are a score a class: matched by name, or else in the classes' sorted order."""
    shape = scores.values.shape
    if len(shape) == 1:
        return scores
    if len(shape) > 2 or shape[1] not in (1, 2) or (shape[1] == 2 and len(classes) < 2):
        raise InputError(
            f"{scores.title} has shape {shape}, but the labels are {listed(classes)}. "
            "Give the positive class's score alone."
        )
    position = 0 if shape[1] == 1 else classes.index(positive)
    if shape[1] == 2 and names is not None and names != [0, 1]:
        spelt = [str(name) for name in names]
        if str(positive) not in spelt:
            raise InputError(
                f"The score columns are {listed(names)}, and none is named after the positive "
                f"class {quoted(positive)}. Give that class's column alone."
            )
        position = spelt.index(str(positive))
    return replace(scores, values=scores.values[:, position])


def _amounts(
    measure: Measure | None, truth: Bools, extras: dict[str, Column], kept: Bools | None
) -> Floats | None:
    if not isinstance(measure, Cost) or not measure.differs_by_row:
        return None
    miss, false_alarm = (
        non_negative(keep(extras[side], kept)) if side in extras else getattr(measure, side)
        for side in ("fn", "fp")
    )
    return np.where(truth, miss, false_alarm)
