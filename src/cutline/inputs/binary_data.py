"""Checked data for two classes and one score."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutline.arrays import Array, Bools, Floats
from cutline.errors import InputError
from cutline.inputs.cautions import check_two_columns
from cutline.inputs.checked import CheckedData, Origin, require_rows, side_columns
from cutline.inputs.coding import Coded, encode, zeros_and_ones
from cutline.inputs.columns import Column, column_names, take_column, take_vector
from cutline.inputs.dropping import complete_codes, keep, kept_rows, read_keys
from cutline.inputs.numbers import as_numbers, non_negative, score_scale
from cutline.inputs.positives import positives_among
from cutline.inputs.same_value import Label, find_each
from cutline.measures import Measure
from cutline.messages import Message, listed, quoted
from cutline.options import Settings


@dataclass(frozen=True)
class BinaryData(CheckedData):
    """``amounts`` is what getting each row wrong would cost. ``segments`` are the user's ``by``."""

    truth: Bools
    scores: Array
    amounts: Floats | None = None
    segments: Coded | None = None

    @property
    def strata(self) -> Array:
        return self.truth


def read_binary(
    y_true: Any,
    y_score: Any,
    settings: Settings,
    measure: Measure | None = None,
    more: Iterable[Column] = (),
) -> BinaryData:
    """Check labels, scores and whatever else comes one value a row.

    The caller reads ``more`` columns itself, but a row that they lack is dropped here.
    """
    labels = take_vector(y_true, "y_true", settings["data"])
    scores = as_numbers(take_column(y_score, "y_score", settings["data"]))
    side = side_columns(settings, measure)
    columns = [scores, *side.values(), *more]
    require_rows(labels, *columns)
    truth, classes, positive, kept = read_truth(labels, columns, settings)
    cautions = tuple(check_two_columns(scores.values))
    scores = keep(_positive_column(scores, column_names(y_score), classes, positive), kept)
    by = side.get("by")
    origin = Origin(len(truth), 0, positive, by_column=by.name if by else None, cautions=cautions)
    scale = score_scale(scores)
    amounts = _amounts(measure, truth, side, kept)
    segments = read_keys(by, kept)
    data = BinaryData(truth, scores.values, amounts, segments, scale=scale, origin=origin)
    return data.with_side_columns(side, kept)


def read_truth(
    labels: Column, others: list[Column], settings: Settings
) -> tuple[Bools, list[Label], Label, Bools | None]:
    """Which kept rows are positive; the classes; the positive one; and which rows are kept."""
    pos_label = settings["pos_label"]
    is_usual = settings["ignore_labels"] is None and (pos_label is None or pos_label == 1)
    truth = zeros_and_ones(labels.values) if is_usual else None
    if truth is not None:
        kept = kept_rows(None, others, settings)
        pair: list[Label] = [False, True] if labels.values.dtype.kind == "b" else [0, 1]
        return (truth if kept is None else truth[kept]), pair, pair[1], kept
    coded = encode(labels)
    kept = kept_rows(coded, others, settings)
    coded = complete_codes(labels, coded, kept)
    positive, is_positive = positives_among(
        coded.classes, pos_label, _title_of(labels, coded, kept)
    )
    return np.array(is_positive)[coded.codes], coded.classes, positive, kept


def _title_of(labels: Column, coded: Coded, kept: Bools | None) -> str:
    """With too many classes, point at the rarest: it is usually the slip."""
    if len(coded.classes) <= 2:
        return labels.title
    rarest = int(np.bincount(coded.codes).argmin())
    place = keep(labels, kept).at(np.argmax(coded.codes == rarest))
    return Message(f"{labels.title}, with {quoted(coded.classes[rarest])} ", place, ",")


def _positive_column(
    scores: Column, names: list[Any] | None, classes: list[Label], positive: Label
) -> Column:
    """Two columns are a score a class: matched by name, or else in the classes' sorted order."""
    shape = scores.values.shape
    if len(shape) == 1:
        return scores
    if (
        len(shape) > 2
        or shape[1] not in (1, 2)
        or (shape[1] == 2 and (len(classes) != 2 or positive not in classes))
    ):
        raise InputError(
            f"{scores.title} has shape {shape}, but the labels are {listed(classes)}. "
            "Give the positive class's score alone."
        )
    position = 0 if shape[1] == 1 else classes.index(positive)
    if shape[1] == 2 and names is not None and names != [0, 1]:
        (found,) = find_each([positive], names)
        if found is None:
            raise InputError(
                f"The score columns are {listed(names)}, and none is named after the positive "
                f"class {quoted(positive)}. Give that class's column alone."
            )
        position = found
    return replace(scores, values=scores.values[:, position])


def _amounts(
    measure: Measure | None, truth: Bools, side: dict[str, Column], kept: Bools | None
) -> Floats | None:
    if measure is None or not measure.costs_by_row:
        return None
    miss, false_alarm = (
        non_negative(keep(side[name], kept)) if name in side else getattr(measure, name)
        for name in ("fn", "fp")
    )
    return np.where(truth, miss, false_alarm)
