"""The raw columns that a trained model reads: numbers with gaps, and categories."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from cutline.arrays import Floats
from cutline.inputs.coding import Coded, class_key, encode
from cutline.inputs.columns import Column, named_columns, take_vector
from cutline.inputs.numbers import as_numbers, finite_range

Feature: TypeAlias = Floats | Coded


def read_features(table: Any, is_category: Mapping[str, bool]) -> dict[str, Feature]:
    """The named columns of a frame."""
    held = named_columns(table, is_category)
    columns = {name: take_vector(name, name, {name: own}) for name, own in held.items()}
    return {n: _levels(c) if is_category[n] else _numbers(c) for n, c in columns.items()}


def _numbers(column: Column) -> Floats:
    values = as_numbers(column).values.astype(np.float64)
    finite_range(Column(np.where(np.isnan(values), 0, values), column.title))
    return values


def _levels(column: Column) -> Coded:
    """Spellings of one level are joined, and a gap is the level ""."""
    coded = encode(column)
    levels, codes = np.unique([*map(class_key, coded.classes), ""], return_inverse=True)
    return Coded(codes[coded.codes], levels.tolist())
