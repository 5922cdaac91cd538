"""Checked data for two classes and several scores a row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutline.errors import InputError
from cutline.inputs.binary_data import BinaryData, read_binary
from cutline.inputs.columns import (
    Column,
    column_names,
    lookup,
    matching_columns,
    require_column,
    require_same_length,
    take_vector,
    to_array,
)
from cutline.inputs.containers import unpacked
from cutline.inputs.dropping import keep
from cutline.inputs.entries import names_of
from cutline.inputs.numbers import ScoreScale, as_numbers, score_scale
from cutline.inputs.shapes import resolved
from cutline.measures import Measure
from cutline.messages import listed, quoted
from cutline.options import Settings


@dataclass(frozen=True, kw_only=True)
class CombinedData(BinaryData):
    """``scores`` has a column for each of ``scales``. ``columns`` are their names, if any."""

    scales: tuple[ScoreScale, ...]
    columns: tuple[str, ...] | None


def read_combined(
    y_true: Any, y_score: Any, settings: Settings, measure: Measure, wanted: Sequence[str] | None
) -> CombinedData:
    names, columns = several_scores(y_score, settings["data"], wanted, besides=y_true)
    data = read_binary(y_true, columns[0], settings, measure, columns[1:])
    columns = [keep(column, data.kept) for column in columns]
    scales = tuple(map(score_scale, columns))
    scores = np.column_stack([column.values for column in columns])
    data = replace(data, scores=scores, scale=score_scale(Column(scores, "y_score")))
    return CombinedData(**vars(data), scales=scales, columns=names)


def several_scores(
    source: Any, data: Any, wanted: Sequence[str] | None, besides: object = None
) -> tuple[tuple[str, ...] | None, list[Column]]:
    """The names and the columns of a frame, a matrix, a list of names or a pattern.

    Named columns are narrowed to the ``wanted`` ones, in their order.
    """
    names, table = _named(source, data, besides)
    if names is None:
        matrix = to_array(unpacked(resolved(source, None)), "y_score")
        if matrix.ndim not in (1, 2) or matrix.shape[1:] == (0,):
            raise InputError(f"y_score must have a column for each score; got {matrix.shape}.")
        values = matrix.T if matrix.ndim == 2 else [matrix]
        return None, [as_numbers(Column(own, f"Score {key}")) for key, own in enumerate(values)]
    by_text = {str(name): name for name in names}
    if len(by_text) < len(names):
        raise InputError(f"A score is named twice in {listed(names)}. Give each once.")
    columns = []
    for name in wanted or by_text:
        require_column(name, list(by_text))
        column = take_vector(lookup(table, by_text[name]), f"Column {quoted(name)}")
        columns.append(as_numbers(column))
    require_same_length(*columns)
    return tuple(wanted or by_text), columns


def _named(source: Any, data: Any, besides: object) -> tuple[Sequence[Any] | None, Any]:
    """The scores' names, and the table that has them."""
    is_names = isinstance(source, list | tuple) and source and isinstance(source[0], str)
    if not (is_names or isinstance(source, str)):
        return (column_names(source) if names_of(source) else None), source
    if data is None:
        raise InputError("y_score names columns. Pass their table as data=.")
    if is_names:
        return source, data
    known = column_names(data) or []
    found = {} if source in known else matching_columns(known, source, besides)
    return list(found.values()) or [source], data
