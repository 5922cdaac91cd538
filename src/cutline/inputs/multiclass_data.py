"""Checked data for one true class a row, and a score for each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cutline.arrays import Array, Indices
from cutline.errors import InputError
from cutline.inputs.cautions import check_column_order
from cutline.inputs.checked import CheckedData, Origin, require_rows, side_columns
from cutline.inputs.coding import encode, positions
from cutline.inputs.columns import take_column, take_vector
from cutline.inputs.dropping import complete_codes, keep, kept_rows
from cutline.inputs.entries import names_of
from cutline.inputs.numbers import as_numbers, score_scale
from cutline.inputs.same_value import Label, find_each
from cutline.messages import Option, listed
from cutline.options import Settings


@dataclass(frozen=True)
class MulticlassData(CheckedData):
    """``truth`` is each row's position in ``names``, the classes of the score columns."""

    truth: Indices
    scores: Array

    @property
    def strata(self) -> Array:
        return self.truth


def read_multiclass(y_true: Any, y_score: Any, settings: Settings) -> MulticlassData:
    """Check the truth, and match each score column to a class."""
    labels = take_vector(y_true, "y_true", settings["data"])
    scores = as_numbers(take_column(y_score, "y_score"))
    side = side_columns(settings)
    require_rows(labels, scores, *side.values())
    coded = encode(labels)
    kept = kept_rows(coded, [scores, *side.values()], settings)
    # A class that is ignored may still have its column, but a mark such as -100 has none.
    named = names_of(y_score) or settings["classes"]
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
    descending = settings["direction"] == "higher"
    cautions = (
        ()
        if names_of(y_score)
        else check_column_order(truth, scores.values, names, descending=descending)
    )
    origin = Origin(len(truth), cautions=tuple(cautions))
    data = MulticlassData(truth, scores.values, names=names, scale=scale, origin=origin)
    return data.with_side_columns(side, kept)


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
