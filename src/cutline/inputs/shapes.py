"""What a user's argument stands for and what shape it has, told before it is read."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from cutline.inputs.columns import (
    column_names,
    is_missing,
    lookup,
    matching_columns,
    named_columns,
    to_array,
)


def resolved(source: Any, data: Any, besides: object = None) -> Any:
    """The columns that a name, a pattern or a list of names stands for."""
    if data is not None and isinstance(source, str):
        names = column_names(data) or []
        if source not in names and len(found := matching_columns(names, source, besides)) > 1:
            return dict(zip(found, named_columns(data, found.values()).values(), strict=True))
        return _with_listed_rows(lookup(data, source))
    is_names = isinstance(source, list) and source and isinstance(source[0], str)
    if data is not None and is_names and set(source) <= set(column_names(data) or ()):
        return named_columns(data, source)
    return _with_listed_rows(source)


def _with_listed_rows(source: Any) -> Any:
    """A column of lists or objects as a plain list, whichever library held it."""
    dtype = getattr(source, "dtype", getattr(source, "type", None))
    may_nest = any(word in str(dtype).lower() for word in ("object", "list", "array", "struct"))
    if not may_nest or len(getattr(source, "shape", [0])) != 1:
        return source
    convert = getattr(source, "to_pylist", None) or getattr(source, "to_list", None)
    rows = convert() if convert else source
    return list(rows) if is_nested(rows[:100]) else source


def is_nested(truth: Any) -> bool:
    """Whether the first row is itself a collection."""
    if isinstance(truth, np.ndarray) and truth.dtype != object:
        return False
    if is_sparse(truth) or column_names(truth) is not None or not hasattr(truth, "__iter__"):
        return False
    first = first_present(truth)
    return hasattr(first, "__len__") and not isinstance(first, str | bytes)


def width(source: Any) -> int:
    """The number of columns."""
    if (names := column_names(source)) is not None:
        return len(names)
    if isinstance(source, list | tuple):
        source = to_array(source[:1], "The input")
    shape: Sequence[int] = getattr(source, "shape", ())
    return int(shape[1]) if len(shape) == 2 else 1


def is_label_sets(truth: Any) -> bool:
    """Whether each row lists its true labels, rather than having a 0 or 1 for every label."""
    if not (isinstance(truth, list | tuple) or getattr(truth, "ndim", 1) == 1) or not len(truth):
        return False
    if not isinstance(first_present(truth), list | tuple | set | frozenset | np.ndarray):
        return False
    rows = [row for row in truth if isinstance(row, Collection) and not isinstance(row, str)]
    if len({len(row) for row in rows}) > 1 or isinstance(rows[0], set | frozenset):
        return True
    return not len(rows[0]) or any(isinstance(label, str) for label in rows[0])


def is_sparse(values: Any) -> bool:
    """Whether this is a SciPy sparse matrix, told without importing SciPy."""
    return hasattr(values, "tocsc")


def is_records(source: Any) -> bool:
    """Whether each row is a mapping of label to score."""
    is_rows = isinstance(source, list | tuple) or getattr(source, "ndim", 0) == 1
    return is_rows and len(source) > 0 and isinstance(first_present(source), Mapping)


def first_present(rows: Any) -> Any:
    """The row that tells a column's kind. A gap at the top must not change that."""
    return next((row for row in rows if not is_missing(row)), None)


class _LazyFrame(Protocol):
    def explain(self) -> object: ...


class _Frame(Protocol):
    @property
    def columns(self) -> object: ...


class _Sparse(Protocol):
    def tocsc(self) -> object: ...


# For type checkers: the containers that a result comes back in.
LazyFrameT = TypeVar("LazyFrameT", bound=_LazyFrame)
MatrixT = TypeVar("MatrixT", bound=_Frame | _Sparse)
