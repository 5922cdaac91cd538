"""Checked data for ordered classes and one score."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from cutline.errors import InputError, OneClassError, must_be
from cutline.inputs.checked import Origin, require_rows, side_columns
from cutline.inputs.coding import encode, label_key
from cutline.inputs.columns import take_vector
from cutline.inputs.dropping import complete_codes, keep, kept_rows
from cutline.inputs.multiclass_data import MulticlassData
from cutline.inputs.numbers import as_numbers, score_scale
from cutline.inputs.same_value import Label, plain_label
from cutline.inputs.shapes import resolved
from cutline.messages import Option, Wording, listed
from cutline.options import Settings

MOST_CLASSES = 200


def read_ordered(y_true: Any, y_score: Any, settings: Settings) -> MulticlassData:
    """Its names are the classes from the lowest, and it has one score a row."""
    labels = take_vector(y_true, "y_true", settings["data"])
    scores = as_numbers(take_vector(y_score, "y_score", settings["data"]))
    side = side_columns(settings)
    require_rows(labels, scores, *side.values())
    coded = encode(labels)
    kept = kept_rows(coded, [scores, *side.values()], settings)
    coded = complete_codes(labels, coded, kept)
    if (order := settings["order"]) is None:
        order = declared_order(resolved(y_true, settings["data"]))
    names = _in_order(coded.classes, order, labels.title)
    position = {label_key(name): index for index, name in enumerate(names)}
    if others := [label for label in coded.classes if label_key(label) not in position]:
        raise InputError(
            f"{labels.title} holds {listed(others)}, which is not among {listed(names)}. Correct "
            "it, tune with every class in ",
            Option("order"),
            ", or leave it out with ",
            Option("ignore_labels", ...),
        )
    truth = np.array([position[label_key(label)] for label in coded.classes])[coded.codes]
    scores = keep(scores, kept)
    origin = Origin(len(truth))
    scale = score_scale(scores)
    data = MulticlassData(truth, scores.values, names=names, scale=scale, origin=origin)
    return data.with_side_columns(side, kept)


def declared_order(labels: Any) -> Any:
    """That of an ordered pandas Categorical, or of a Polars Enum."""
    dtype = getattr(labels, "dtype", None)
    is_ordered = getattr(dtype, "ordered", type(dtype).__name__ == "Enum")
    return getattr(dtype, "categories", None) if is_ordered else None


def _in_order(seen: list[Label], order: Any, title: str) -> tuple[Label, ...]:
    if order is None:
        names = _by_size(seen, title)
    elif isinstance(order, str | set | frozenset) or not isinstance(order, Iterable):
        raise must_be("order", "a list of the classes, from the lowest", order)
    else:
        as_seen = {label_key(label): label for label in seen}
        names = [as_seen.get(label_key(name), plain_label(name)) for name in order]
        if len(set(map(label_key, names))) < len(names):
            raise must_be("order", "a list that names each class once", names)
    if len(names) > MOST_CLASSES:
        raise InputError(
            f"{title} holds {len(names):,} classes, and {MOST_CLASSES} is the limit. If they are "
            "measurements, round them to grades."
        )
    if len(names) < 2:
        raise OneClassError("There is only one class. Add rows of the others.")
    return tuple(names)


def _by_size(seen: list[Label], title: str) -> list[Label]:
    try:
        sizes = {float(label): label for label in seen}
    except ValueError:
        sizes = {}
    if len(sizes) < len(seen) or not np.isfinite(list(sizes)).all():
        fault = f"{title} holds {listed(seen)}. List them from the lowest, with "
        raise InputError(fault, Wording(str(Option("order", ...)), "--order LOW,MIDDLE,HIGH"))
    return [sizes[size] for size in sorted(sizes)]
