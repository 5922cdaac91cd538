"""Finding the axis of an array that runs over classes, so that it is never taken for pixels."""

import numpy as np

from cutline.arrays import Array
from cutline.data.values import Label
from cutline.errors import InputError
from cutline.messages import Option

# Probabilities may have been saved in 16-bit floats, or in 8 bits.
ROUNDING = 0.02
MAX_CLASSES = 256
# In so few places, values could add up to 1 by chance.
MIN_PLACES = 4


def softmax_axis(values: Array, first: int = 0, least_places: int = MIN_PLACES) -> int | None:
    """An axis, from the ``first`` on, along which the values add up to 1 everywhere."""
    if values.dtype.kind not in "biuf" or not values.size:
        return None
    whole = 255 if values.dtype == np.uint8 and values.max() > 1 else 1
    for axis in sorted(range(first, values.ndim), key=lambda candidate: values.shape[candidate]):
        n_classes = values.shape[axis]
        if not (1 < n_classes <= MAX_CLASSES and values.size >= least_places * n_classes):
            continue
        lines = np.moveaxis(values, axis, -1)
        # One line settles it for nearly every axis.
        some = lines[(0,) * (lines.ndim - 1)], lines
        if all(
            (np.abs(part.sum(axis=-1, dtype=float) / whole - 1) <= ROUNDING).all() for part in some
        ):
            return axis if values.min() >= 0 else None
    return None


def class_axis(image: Array) -> int | None:
    """Of one image or a stack. Its two longest axes are pixels, as a diagonal line would show."""
    sides = sorted(side for side in image.shape if side > 1)
    axis = softmax_axis(image) if len(sides) > 2 else None
    is_soft = axis is not None and len(np.unique(image.ravel()[:1000])) > 2
    return axis if axis is not None and (is_soft or image.shape[axis] < sides[-2]) else None


def positive_channel(values: Array, axis: int, positive: Label | None, title: str) -> Array:
    n_classes = values.shape[axis]
    # Beside two classes, any other ``positive`` is about the mask's values.
    channel = 1 if n_classes == 2 and positive != 0 else positive
    if not (isinstance(channel, int) and 0 <= channel < n_classes):
        raise InputError(
            f"{title} has probabilities of {n_classes} classes along axis {axis} of "
            f"{values.shape}. Give one class's alone, or its number, from 0, as ",
            Option("pos_label"),
        )
    return np.asarray(values.take(channel, axis=axis))


def of_one_class(scores: Array, positive: Label | None, title: str) -> Array:
    """A map as it is, or its positive class's channel."""
    axis = class_axis(scores)
    return scores if axis is None else positive_channel(scores, axis, positive, title)
