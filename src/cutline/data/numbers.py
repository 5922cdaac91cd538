"""Checking scores, weights and amounts."""

import math
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import NoReturn

import numpy as np

from cutline.arrays import Array, Floats, map_blocks
from cutline.data.columns import Column, is_missing
from cutline.errors import InputError
from cutline.messages import Message, Option, Part, Wording, counted, quoted
from cutline.tally.tally import LARGEST_EXACT_INTEGER, ScoreScale

DROP_REMEDY = Message("Fill it in, or leave such rows out with ", Option("drop_missing", True), ".")
UNLABELLED_REMEDY = Message(
    DROP_REMEDY,
    " If which rows were labelled depends on their scores, use ",
    Wording("cutline.PartialLabels(y_true, y_score)", "--partial-labels"),
    ".",
)
AS_DETECTIONS = Wording("cutline.Detections(y_true, y_score)", "--unit row-number")
_NO_SCORE = Message(
    "If such a row is a positive that was missed, use ",
    AS_DETECTIONS,
    ". Otherwise fill it in, or leave such rows out with ",
    Option("drop_missing", True),
    ".",
)


def as_numbers(column: Column) -> Column:
    """The column in a numeric dtype, with NaN for what is missing. Text is never parsed."""
    values = column.values
    if values.dtype.kind in "iuf" and values.dtype.itemsize <= 8:
        return column
    if values.dtype.kind == "b":
        return replace(column, values=values.view(np.uint8))
    numbers = np.empty(values.shape)
    for index, value in enumerate(values.flat):
        if not (is_missing(value) or isinstance(value, Real | Decimal | np.bool_)):
            raise InputError(
                f"{column.title} must hold numbers, but has {quoted(value)} ",
                column.at(index),
                ". Correct it, or convert the column to numbers.",
            )
        numbers.flat[index] = np.nan if is_missing(value) else value
    return replace(column, values=numbers)


def finite_range(column: Column, remedy: str = DROP_REMEDY) -> tuple[float, float]:
    """The least and greatest value, all of which must be finite."""
    values = column.values.ravel(order="K") if column.values.ndim != 1 else column.values
    if not values.size:
        return 0.0, 0.0

    def ends_of(block: slice) -> tuple[float, float]:
        return values[block].min().item(), values[block].max().item()

    ends = list(map_blocks(ends_of, len(values), is_light=True))
    if not all(math.isfinite(end) for pair in ends for end in pair):
        refuse_non_finite(column, remedy)
    return min(low for low, _ in ends), max(high for _, high in ends)


def refuse_non_finite(column: Column, remedy: str) -> NoReturn:
    """Raise the error that names the first missing or infinite value."""
    fault = "a missing value (NaN)"
    found = np.flatnonzero(np.isnan(column.values))
    if not found.size:
        fault = "an infinite value"
        found = np.flatnonzero(np.isinf(column.values))
        remedy = "Clip it to a finite number."
    place = Message(column.at(found[0]), in_all(found.size))
    raise InputError(f"{column.title} has {fault} ", place, ". ", remedy)


def refuse_unanswered(title: str, n_missing: int, descending: bool) -> None:
    """A model that gave no confidence gave no answer. Leaving such rows out would flatter it."""
    if n_missing:
        side = "below all others, such as 0 for a probability" if descending else "above all others"
        raise InputError(
            f"{title} is missing in {counted(n_missing, 'row')}. A row with no confidence was not "
            f"answered, and must count. Give it a confidence {side}, "
            "here and wherever the rule is used; and if it has no result, mark it as wrong."
        )


def in_all(number: int) -> str:
    """Say how many there are, if the one named is not alone."""
    return f" ({counted(number, 'such value')} in all)" if number > 1 else ""


def score_scale(column: Column, remedy: str = _NO_SCORE) -> ScoreScale:
    """Check that scores are finite, and describe them."""
    low, high = finite_range(column, remedy)
    values = column.values
    is_exact = max(-low, high) <= LARGEST_EXACT_INTEGER
    whole = values.dtype.kind != "f" or (is_exact and _all_whole(values))
    return ScoreScale(low, high, values.dtype, whole)


def _all_whole(values: Array) -> bool:
    # The first row settles it for nearly all fractional scores.
    if values.size and not float(values.flat[0]).is_integer():
        return False

    def is_whole(block: slice) -> bool:
        return bool((values[block] == np.rint(values[block])).all())

    return all(map_blocks(is_whole, len(values), is_light=True))


def non_negative(column: Column) -> Floats:
    """Weights or amounts as float64, in which long sums do not stall."""
    low, high = finite_range(column)
    if low < 0:
        index = np.flatnonzero(column.values < 0)[0]
        raise InputError(
            f"{column.title} has the negative value {column.values.flat[index]:g} ",
            column.at(index),
            ". Weights, frequencies and costs must be 0 or more.",
        )
    if high > 1e150 or 0 < high < 1e-150:
        raise InputError(
            f"{column.title} reaches {high:g}, whose square does not fit a float. "
            "Rescale the column to nearer 1."
        )
    return column.values.astype(np.float64, copy=False)


def require_probabilities(scale: ScoreScale, purpose: Part, remedy: str) -> None:
    """Refuse scores outside [0, 1]."""
    if not scale.is_probability:
        span = f"{scale.low:g} to {scale.high:g}"
        raise InputError(purpose, f" needs probabilities, but the scores run from {span}. ", remedy)
