"""Masks, such as an image's pixels, in which every element is a row of its own."""

from typing import Any, cast

from cutline.errors import InputError
from cutline.inputs.columns import column_names, to_array
from cutline.inputs.shapes import is_sparse
from cutline.measures import Measure
from cutline.options import Settings

# A table of labels has far more rows than columns, or very few columns. An image has neither.
SMALLEST_SIDE = 8
MOST_ELONGATION = 4


def flattened(
    y_true: Any, y_score: Any, measure: Measure, settings: Settings
) -> tuple[Any, Any, Settings]:
    """Masks as flat arrays, with whatever else has their shape. Anything else stays as it is."""
    shape = _shape_of(y_true)
    is_flat = len(shape) < 2 and len(getattr(y_true, "shape", ())) < 3
    if len(shape) > 2 and shape != _shape_of(y_score) and hasattr(y_score, "shape"):
        raise InputError(
            f"The masks have shape {tuple(y_true.shape)}, and their scores {tuple(y_score.shape)}. "
            "Give one score for each element, in the same shape."
        )
    if is_flat or shape != _shape_of(y_score) or is_sparse(y_true) or column_names(y_true):
        return y_true, y_score, settings
    if len(y_true.shape) == 2 and (measure.average or not _is_image(shape)):
        return y_true, y_score, settings
    names = (name for name, given in settings.items() if _shape_of(given) == shape)
    beside = {name: to_array(settings.get(name), name).ravel() for name in names}
    flat = to_array(y_true, "y_true").ravel(), to_array(y_score, "y_score").ravel()
    return *flat, cast(Settings, {**settings, **beside})


def _is_image(shape: tuple[int, ...]) -> bool:
    return min(shape) >= SMALLEST_SIDE and max(shape) <= MOST_ELONGATION * min(shape)


def _shape_of(values: Any) -> tuple[int, ...]:
    """Without the axes of length 1, such as a network's one channel."""
    return tuple(int(side) for side in getattr(values, "shape", ()) if side != 1)
