"""Decisions that were already made, and are given in the labels' own words."""

from typing import Any

import numpy as np

from cutline.errors import InputError
from cutline.inputs.coding import class_key, encode
from cutline.inputs.columns import lazy_frame, take_vector, to_array
from cutline.inputs.containers import unpacked
from cutline.inputs.shapes import first_present, is_nested, is_sparse, resolved, width
from cutline.messages import listed


def as_scores(y_true: Any, y_score: Any, data: Any) -> Any:
    """Predicted classes as a 0/1 column for each class. Anything else is left as it is."""
    if (
        lazy_frame(data) is not None
        or width(source := unpacked(resolved(y_score, data, y_true))) > 1
    ):
        return y_score
    if (
        is_nested(source)
        or is_sparse(source)
        or not isinstance(first_present(np.ravel(to_array(source, "y_score"))), str)
    ):
        return y_score
    predicted = encode(take_vector(y_score, "y_score", data))
    classes = encode(take_vector(y_true, "y_true", data)).classes
    place = {class_key(label): index for index, label in enumerate(classes)}
    if others := [label for label in predicted.classes if class_key(label) not in place]:
        raise InputError(
            f"The predictions hold {listed(others)}, but the labels only {listed(classes)}. "
            "Correct them, or leave such rows out."
        )
    chosen = np.array([*(place[class_key(label)] for label in predicted.classes), np.nan])
    rows = chosen[predicted.codes]
    return {
        str(label): np.where(np.isnan(rows), rows, rows == index)
        for index, label in enumerate(classes)
    }
