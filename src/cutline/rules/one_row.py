"""Telling one row from a batch, whatever holds it."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date, time
from numbers import Number
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from cutline.arrays import Array
from cutline.data.columns import Column, column_names, matching_columns, to_array
from cutline.data.names import match_names
from cutline.data.numbers import as_numbers
from cutline.errors import InputError
from cutline.messages import listed, quoted
from cutline.rules.needs import Needs
from cutline.rules.record import Tuning

# One row's two probabilities miss a sum of 1 by at most this, or by a step of a 16-bit float. Two
# rows' scores seldom come so near it.
LEAST_SUM_ERROR = 1e-6


class OneRow(NamedTuple):
    scores: Any
    data: Any
    by: Any


def as_one_row(
    y_score: Any, data: Any, by: Any, needs: Needs, tuning: Tuning | None
) -> OneRow | None:
    """A batch of one, if that is what was given."""
    if isinstance(y_score, str) and hasattr(data, "iloc") and data.ndim == 1:
        data = dict(data.items())
    y_score, data, by = (_as_mapping(argument, needs, tuning) for argument in (y_score, data, by))
    if _is_row_of_scores(y_score, needs, tuning):
        by = [by] if by is not None and _is_single(by) and data is None else by
        return OneRow(_as_numbers(y_score)[None], data, by)
    pattern = tuning.score_column if tuning else None
    if pattern and data is None and _is_row(y_score) and _fits_several(pattern, y_score):
        y_score, data = pattern, y_score
    keys = list(map(str, needs.classes or ())) if needs.has_class_scores else []
    if keys and data is None and _is_row(y_score) and set(keys) < set(y_score):
        y_score, data = keys, y_score
    reads_a_column = needs.has_one_score and not (needs.features or needs.columns)
    is_record = isinstance(y_score, Mapping) and any(map(_is_single, y_score.values()))
    column = _score_field(y_score, tuning) if reads_a_column and is_record else None
    if column:
        y_score, data = column, y_score
    names = y_score if isinstance(y_score, list) else [y_score]
    is_named = isinstance(y_score, str) or (
        _is_row(data) and all(isinstance(n, str) for n in names)
    )
    if not (column or (_is_row(data) if is_named else _is_single(y_score) or _is_row(y_score))):
        return None
    if column or _is_row(data):
        data = {name: [_plain(value)] for name, value in data.items()}
    if _is_row(by):
        by = {name: [value] for name, value in by.items()}
    elif by is not None and _is_single(by) and not (data and by in data):
        by = [by]
    if is_named:
        return OneRow(y_score, data, by)
    if not isinstance(y_score, Mapping):
        return OneRow([_plain(y_score)], data, by)
    row = {name: _plain(value) for name, value in y_score.items()}
    if by is None and needs.by in row and not needs.features:
        by = [row.pop(needs.by)]
    if needs.has_labels or (needs.has_one_score and not needs.features):
        return OneRow([row], data, by)
    return OneRow({name: [value] for name, value in row.items()}, data, by)


def _fits_several(pattern: str, row: Mapping[Any, Any]) -> bool:
    """Whether a pattern such as p_* picks the scores out of a record that has other fields too."""
    return 1 < len(matching_columns(list(row), pattern)) < len(row)


def _as_mapping(row: Any, needs: Needs, tuning: Tuning | None) -> Any:
    """A record of any library as a dict. Anything else is returned."""
    if row is None or isinstance(row, dict | np.ndarray | list | str | Number):
        return row
    if hasattr(row, "iloc"):
        return (
            dict(row.items()) if row.ndim == 1 and _names_fields(row.index, needs, tuning) else row
        )
    if isinstance(row, np.void) and row.dtype.names:
        return dict(zip(row.dtype.names, row.item(), strict=True))
    if is_dataclass(row) and type(row).__module__.partition(".")[0] != "cutline":
        return {field.name: getattr(row, field.name) for field in fields(row)}
    # Named tuples and SQLAlchemy, Spark, Arrow, and Pydantic.
    for method in ("_asdict", "asDict", "as_py", "model_dump"):
        if hasattr(type(row), method):
            return getattr(row, method)()
    # The rows of sqlite3.
    return dict(row) if hasattr(type(row), "keys") and not isinstance(row, Mapping) else row


def _names_fields(index: Any, needs: Needs, tuning: Tuning | None) -> bool:
    """A pandas series is a row if its index has names that the rule reads. Else it is a column."""
    if index.inferred_type not in ("string", "mixed", "mixed-integer"):
        return False
    pair = tuning.score_pair if tuning else None
    pattern = (tuning.score_column if tuning else None) or "score"
    keys = needs.key_names or (needs.classes if needs.has_class_scores else None)
    keys = keys or (pair.classes if pair else None) or ()
    wanted = [*(needs.features or ()), *needs.stages, *keys, pattern, needs.by]
    wanted += [pattern.replace("*", str(key)) for key in keys]
    return bool(index.isin(wanted).any())


def _is_row_of_scores(scores: Any, needs: Needs, tuning: Tuning | None) -> bool:
    """Whether flat numbers are one row's several scores, and not several rows' one."""
    pair = tuning.score_pair if tuning else None
    has_several = not (needs.has_one_score or needs.stages or needs.long)
    if not (pair or has_several) or needs.features or isinstance(scores, Mapping | str):
        return False
    is_flat = hasattr(scores, "__len__") and getattr(scores, "ndim", 1) == 1
    if not (is_flat and len(scores) > 1 and (has_several or len(scores) == 2)):
        return False
    if column_names(scores) is not None:
        return False
    first_value = _plain(next(iter(scores)))
    # A list of texts names columns.
    if not _is_single(first_value) or (
        isinstance(first_value, str) and isinstance(scores, list | tuple)
    ):
        return False
    values = _as_numbers(scores)
    if pair is None or pair.is_difference:
        return True
    dtype = str(getattr(scores, "dtype", ""))
    step = 2.0**-7 if "bfloat16" in dtype else 2.0**-10 if "16" in dtype else 0
    first, second = values.astype(float).tolist()
    misses = first + second - 1, np.logaddexp(first, second)
    return bool(np.abs(misses).min() <= max(step, LEAST_SUM_ERROR))


def _as_numbers(scores: Any) -> Array:
    return as_numbers(Column(to_array(scores, "y_score"), "y_score")).values


def _score_field(row: Mapping[Any, Any], tuning: Tuning | None) -> str | None:
    """Where a record has the score. None if it is no record, as one of classes' scores is not."""
    pair, column = (tuning.score_pair, tuning.score_column) if tuning else (None, None)
    if not column and set(row) == {"label", "score"}:
        return None
    column = column or "score"
    if column in row:
        return column if _is_single(row[column]) == (pair is None) else None
    is_of_classes = tuning and len(row) == 2 and match_names([tuning.pos_label], row) != [None]
    if is_of_classes or (pair and pair.classes):
        return None
    raise InputError(
        f"The row has {listed(row)}, but no {quoted(column)}. Give the score alone, or name its "
        'field: predict("field", data=row).'
    )


def _is_single(value: Any) -> bool:
    return (
        isinstance(value, Number | str | bytes | date | time | UUID | None)
        or getattr(value, "ndim", None) == 0
    )


def _is_row(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(value) and all(map(_is_single, value.values()))


def _plain(value: Any) -> Any:
    if hasattr(value, "as_py"):
        return value.as_py()
    return value.item() if hasattr(value, "item") and _is_single(value) else value


def of_one_row(decisions: Any) -> Any:
    """The decision on a batch of one, as a plain Python value."""
    if isinstance(decisions, dict):
        return [label for label, (is_flagged,) in decisions.items() if is_flagged]
    (decision,) = decisions
    return decision.tolist() if isinstance(decision, np.generic | np.ndarray) else decision
