"""Checked data for two classes and one score."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutline.arrays import Array, Bools, Floats
from cutline.errors import InputError
from cutline.inputs.cautions import (
    LOGIT_DIFFERENCE,
    refuse_confidence,
    refuse_sheet,
    require_same_order,
)
from cutline.inputs.checked import CheckedData, Origin, require_rows, side_columns
from cutline.inputs.coding import Coded, encode, zeros_and_ones
from cutline.inputs.columns import (
    Column,
    column_names,
    in_memory,
    missing_mask,
    take_vector,
)
from cutline.inputs.containers import ScorePair, ScoreTable, read_scores, with_both_classes
from cutline.inputs.dropping import (
    complete_codes,
    ignored_labels,
    keep,
    kept_rows,
    read_keys,
    require_missing_by_chance,
)
from cutline.inputs.numbers import non_negative, score_scale
from cutline.inputs.positives import positives_among, sorted_index
from cutline.inputs.same_value import Label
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
    table = with_both_classes(read_scores(y_score, settings["data"], besides=y_true))
    side = side_columns(settings, measure)
    columns = [table, *side.values(), *more]
    require_rows(labels, *columns)
    truth, classes, positive, kept = read_truth(labels, columns, settings)
    pair = _pair_of(table, classes, positive, settings["score_pair"])
    scores = pair.score(table) if pair else take_vector(table, "y_score")
    if kept is not None and settings["drop_missing"]:
        _require_unscored_by_chance(labels, scores, truth, positive, settings)
    scores = keep(scores, kept)
    by = side.get("by")
    origin = Origin(
        len(truth),
        pos_label=positive,
        by_column=by.name if by else None,
        cautions=(LOGIT_DIFFERENCE,) if pair and pair.is_difference else (),
        score_pair=pair,
        pos_index=sorted_index(positive, classes),
    )
    scale = score_scale(scores)
    amounts = _amounts(measure, truth, side, kept)
    segments = read_keys(by, kept)
    data = BinaryData(truth, scores.values, amounts, segments, scale=scale, origin=origin)
    return data.with_side_columns(side, kept)


def read_two_classes(y_true: Any, y_score: Any, settings: Settings) -> BinaryData:
    """`read_binary`, for a function that poses no task. A lazy frame's columns are collected."""
    arguments = {"y_true": y_true, "y_score": y_score, "sample_weight": settings["sample_weight"]}
    require_same_order(arguments | {"data": settings["data"]})
    refuse_sheet(column_names(settings["data"]) or (), "The table")
    data = in_memory(settings["data"], arguments.values())
    rows = read_binary(y_true, y_score, settings | {"data": data})
    if isinstance(y_true, str) and isinstance(y_score, str) and not rows.origin.score_pair:
        refuse_confidence(settings["data"], y_true, y_score, rows.scale, rows.origin.pos_label)
    return rows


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


def _pair_of(
    table: ScoreTable, classes: list[Label], positive: Label, tuned: ScorePair | None
) -> ScorePair | None:
    """Two columns are a score a class. A rule that is judged reads them as it was ``tuned`` to."""
    shape = table.values.shape
    if shape[1:] in ((), (1,)):
        return None
    if shape[1:] == (2,) and tuned and (tuned.classes or not table.classes):
        return tuned
    if shape[1:] != (2,) or len(classes) != 2 or positive not in classes:
        raise InputError(
            f"{table.title} has shape {shape}, but the labels are {listed(classes)}. "
            "Give the positive class's score alone."
        )
    return ScorePair.of(table, sorted(classes, key=lambda label: label == positive))


def _require_unscored_by_chance(
    labels: Column, scores: Column, truth: Bools, positive: Label, settings: Settings
) -> None:
    unscored = encode(keep(labels, missing_mask(scores.values)))
    sizes = np.bincount(unscored.codes + 1, minlength=len(unscored.classes) + 1)[1:]
    lost = np.zeros(2)
    for label, size in zip(unscored.classes, sizes, strict=True):
        if label not in ignored_labels(settings):
            _, (is_positive,) = positives_among([label], positive, labels.title)
            lost[int(is_positive)] += size
    require_missing_by_chance(lost, np.array([(~truth).sum(), truth.sum()], dtype=float))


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
