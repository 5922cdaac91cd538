"""Checked data for one true class a row, and a score for each class."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutline.arrays import Array, Bools, Indices
from cutline.errors import InputError
from cutline.inputs.cautions import Caution, require_fitting_columns
from cutline.inputs.checked import CheckedData, Origin, require_rows, side_columns
from cutline.inputs.coding import as_label_array, encode, positions, zeros_and_ones
from cutline.inputs.columns import Column, take_column, take_vector
from cutline.inputs.containers import ROUNDING, ScoreTable, read_scores
from cutline.inputs.dropping import complete_codes, ignored_labels, keep, kept_rows
from cutline.inputs.entries import names_of
from cutline.inputs.numbers import as_numbers, score_scale
from cutline.inputs.positives import infer_positive
from cutline.inputs.same_value import Label, find_each
from cutline.inputs.shapes import is_records, is_sparse, width
from cutline.messages import Option, listed, quoted
from cutline.options import Settings

# So many rows of a tagger's would hardly all have exactly one tag.
FEWEST_ONE_HOT = 30


@dataclass(frozen=True)
class MulticlassData(CheckedData):
    """``truth`` is each row's position in ``names``, the classes of the score columns."""

    truth: Indices
    scores: Array

    @property
    def strata(self) -> Array:
        return self.truth

    @property
    def averaged(self) -> Bools:
        """Which classes an average is over."""
        return np.array([name != self.origin.background for name in self.names])


def read_multiclass(y_true: Any, table: ScoreTable, settings: Settings) -> MulticlassData:
    """Check the truth, and match each score column to a class."""
    labels = take_vector(y_true, "y_true", settings["data"])
    scores: Column = table
    side = side_columns(settings)
    require_rows(labels, scores, *side.values())
    coded = encode(labels)
    kept = kept_rows(coded, [scores, *side.values()], settings)
    # A class that is ignored may still have its column, but a mark such as -100 has none.
    named = table.classes or settings["classes"]
    if len(coded.classes) == 2 and named and set(find_each(named, coded.classes)) == {None}:
        fault = (
            f"There are two classes, and the scores {listed(named)}. Give one, or join them with "
        )
        raise InputError(fault, Option("combine", "any"))
    all_seen = coded.classes
    coded = complete_codes(labels, coded, kept)
    width = scores.values.shape[1]
    names = _column_classes(named, all_seen if len(all_seen) == width else coded.classes, width)
    scores = keep(scores, kept)
    truth = positions(coded.classes, names, "has no score column")[coded.codes]
    scale = score_scale(scores)
    if settings["checks_fit"]:
        descending = settings["direction"] == "higher"
        _require_kept_classes(table, names, kept, settings)
        require_fitting_columns(
            truth, scores.values, names, descending=descending, are_named=bool(named)
        )
    origin = _with_background(Origin(len(truth)), names, settings["background"])
    data = MulticlassData(truth, scores.values, names=names, scale=scale, origin=origin)
    return data.with_side_columns(side, kept)


def _with_background(origin: Origin, names: tuple[Label, ...], given: Any) -> Origin:
    if given is None:
        return origin
    background = names[positions([given], names, "has no score column")[0]]
    message = f"Averages leave out the class {quoted(background)}. Its rows still count."
    return replace(origin, background=background, cautions=(Caution("background_class", message),))


def _require_kept_classes(
    table: ScoreTable, names: tuple[Label, ...], kept: Bools | None, settings: Settings
) -> None:
    """Without the rows of a class that the model predicts, a rule learns never to choose it."""
    if kept is None:
        return
    left_out = table.values[~kept] * (1 if settings["direction"] == "higher" else -1)
    chosen = np.bincount(left_out.argmax(axis=1), minlength=len(names))
    for place in find_each(ignored_labels(settings), names):
        if place is not None and chosen[place] > len(left_out) / len(names):
            raise InputError(
                f"The model predicts the class {quoted(names[place])}, so without its rows no "
                "false alarm on them would count. To leave it out of the average and keep its "
                "rows, use ",
                Option("background", names[place]),
                " in place of ",
                Option("ignore_labels"),
                ". If such rows will never come, leave out its scores too.",
            )


def one_hot_classes(truth: Any, scores: Any) -> tuple[Array, ScoreTable] | None:
    """Each row's class and the scores, if the truth is one-hot and the scores are by class."""
    if is_sparse(truth) or is_sparse(scores) or is_records(scores) or width(scores) != width(truth):
        return None
    ones = zeros_and_ones(as_numbers(take_column(truth, "y_true")).values)
    if ones is None or not len(ones) or (ones.sum(axis=1) != 1).any():
        return None
    table = read_scores(scores, None)
    values = table.values[~np.isnan(table.values).any(axis=1)]
    is_softmax = np.allclose(values.sum(axis=1), 1, atol=ROUNDING * math.sqrt(table.width))
    # Probabilities that do not sum to 1 are a tagger's. Logits do not tell, but many rows do.
    are_logits = len(values) >= FEWEST_ONE_HOT and not 0 <= values.min() <= values.max() <= 1
    names = names_of(truth) or table.classes or tuple(range(table.width))
    # Two tags that exclude each other need no positive class, so logits alone do not ask for one.
    if not (is_softmax or (are_logits and (len(names) > 2 or infer_positive(names) is not None))):
        return None
    return as_label_array(names)[ones.argmax(axis=1)], replace(
        table, classes=table.classes or names
    )


def _column_classes(
    named: Sequence[Label] | None, seen: list[Label], columns: int
) -> tuple[Label, ...]:
    if named is not None and len(named) == columns:
        are_numbers = all(type(label) is int for label in seen)
        own = (int(name) if are_numbers and str(name).isdecimal() else name for name in named)
        pairs = zip(find_each(named, seen), own, strict=True)
        return tuple(name if index is None else seen[index] for index, name in pairs)
    if len(seen) == columns:
        return tuple(seen)
    if all(type(label) is int for label in seen) and {0} <= set(seen) <= set(range(columns)):
        return tuple(range(columns))
    raise InputError(
        f"y_score has {columns:,} columns, but y_true holds {listed(seen)}, so which column is "
        "which class is unclear. Give the scores as a frame or dict, named by class."
    )
