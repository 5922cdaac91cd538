"""Checked data for one true class a row, and a score for each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from cutline.arrays import Array, Bools, Floats, Indices
from cutline.errors import InputError, listed
from cutline.inputs.binary_data import Origin, read_weights, require_rows, side_columns
from cutline.inputs.coding import Coded, Label, encode
from cutline.inputs.columns import take_column, take_vector
from cutline.inputs.dropping import Reading, complete_codes, keep, kept_rows, read_keys
from cutline.inputs.entries import names_of
from cutline.inputs.numbers import ScoreScale, as_numbers, score_scale


@dataclass(frozen=True)
class MulticlassData:
    """``truth`` is each row's position in ``names``, the classes of the score columns."""

    truth: Indices
    scores: Array
    names: tuple[Label, ...]
    scale: ScoreScale
    origin: Origin
    weights: Floats | None = None
    groups: Coded | None = None
    time: Coded | None = None
    kept: Bools | None = None

    task: ClassVar[str] = "multiclass"
    is_lazy: ClassVar[bool] = False

    @property
    def strata(self) -> Array:
        return self.truth

    def take(self, rows: Any) -> "MulticlassData":
        """Some of the rows, by index or mask."""
        truth, weights = self.truth[rows], None if self.weights is None else self.weights[rows]
        origin = replace(self.origin, rows=len(truth), dropped=0)
        return MulticlassData(truth, self.scores[rows], self.names, self.scale, origin, weights)


def read_multiclass(y_true: Any, y_score: Any, reading: Reading) -> MulticlassData:
    """Check the truth, and match each score column to a class."""
    labels = take_vector(y_true, "y_true", reading.data)
    scores, side = as_numbers(take_column(y_score, "y_score")), side_columns(reading)
    require_rows(labels, scores, *side.values())
    coded = encode(labels)
    kept = kept_rows(coded, [scores, *side.values()], reading)
    # A class that is ignored still has its column.
    names = _column_classes(
        names_of(y_score) or reading.classes, coded.classes, scores.values.shape[1]
    )
    coded, scores = complete_codes(labels, coded, kept), keep(scores, kept)
    truth = positions(coded.classes, names, "has no score column")[coded.codes]
    weights = read_weights(side.get("sample_weight"), kept)
    origin = Origin(
        len(truth), len(labels) - len(truth), None, labels.name, weighted=weights is not None
    )
    keys = read_keys(side.get("groups"), kept), read_keys(side.get("time"), kept)
    return MulticlassData(
        truth, scores.values, names, score_scale(scores), origin, weights, *keys, kept
    )


def positions(wanted: Sequence[Label], among: Sequence[Label], lacking: str) -> Indices:
    """Where each class stands. Column names are text, so 3 and "3" match."""
    position = {str(name): index for index, name in enumerate(among)}
    if absent := [name for name in wanted if str(name) not in position]:
        raise InputError(
            f"Names are matched, and {listed(absent)} {lacking}: there are {listed(among)}. "
            "Name them alike."
        )
    return np.array([position[str(name)] for name in wanted], dtype=np.intp)


def _column_classes(
    named: Sequence[Label] | None, seen: list[Label], columns: int
) -> tuple[Label, ...]:
    if named is not None and len(named) == columns:
        as_in_truth = {str(label): label for label in seen}
        numbered = all(type(label) is int for label in seen)
        return tuple(
            as_in_truth.get(str(name), int(name) if numbered and str(name).isdecimal() else name)
            for name in named
        )
    if len(seen) == columns:
        return tuple(seen)
    if all(type(label) is int for label in seen) and {0} <= set(seen) <= set(range(columns)):
        return tuple(range(columns))
    raise InputError(
        f"y_score has {columns:,} columns, but y_true holds {listed(seen)}, so which column is "
        "which class is unclear. Give the scores as a frame or dict, named by class."
    )
