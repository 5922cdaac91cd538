"""Stacks of masks, in which every element is a row of its own."""

from typing import Any, cast

from cutline.errors import InputError
from cutline.inputs.columns import to_array
from cutline.measures import Goal
from cutline.options import Settings


def flattened(
    y_true: Any, y_score: Any, goal: Goal, settings: Settings
) -> tuple[Any, Any, Settings]:
    """Three or more dimensions as flat arrays, with whatever else has their shape."""
    if len(getattr(y_true, "shape", ())) < 3:
        return y_true, y_score, settings
    shape = _shape_of(y_true)
    if shape != _shape_of(y_score):
        raise InputError(
            f"The masks have shape {tuple(y_true.shape)}, and their scores "
            f"{tuple(getattr(y_score, 'shape', ()))}. Give a score for each element, "
            "in the same shape."
        )
    for measure in (goal.measure, *(constraint.measure for constraint in goal.constraints)):
        if measure.average:
            raise InputError(
                f"{measure.name} averages over labels, but of shape {tuple(y_true.shape)} it is "
                "unclear which axis has them. Make rows by labels, as with reshape(-1, labels) if "
                f'they come last. Or for one threshold on all elements, use "{measure.base_name}".'
            )
    names = (
        name
        for name, given in settings.items()
        if _shape_of(given) == shape and hasattr(given, "shape")
    )
    beside = {name: to_array(settings.get(name), name).ravel() for name in names}
    flat = to_array(y_true, "y_true").ravel(), to_array(y_score, "y_score").ravel()
    return *flat, cast(Settings, {**settings, **beside})


def _shape_of(values: Any) -> tuple[int, ...]:
    """Without the axes of length 1, such as a network's one channel."""
    return tuple(int(side) for side in getattr(values, "shape", ()) if side != 1)
