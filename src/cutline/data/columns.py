"""What a user's argument stands for, what shape it has, and its values as a NumPy array."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Number
from typing import Any, Protocol, TypeVar

import numpy as np

from cutline.arrays import Array, Bools
from cutline.data.values import BETWEEN, plain_label, whole_text
from cutline.errors import InputError, NeedsMemoryError, must_be
from cutline.messages import Message, Option, Row, listed, quoted, suggestion

TESTED_ENGINES = ("polars", "duckdb", "pyspark")


class DataObject:
    """Data that is more than labels and scores, and takes the place of both."""


@dataclass(frozen=True)
class Column:
    """Values, and what to call them in a message."""

    values: Array
    title: str
    name: str | None = None

    def __len__(self) -> int:
        return len(self.values)

    def at(self, flat_index: int | np.integer) -> Message:
        """Where a value stands."""
        row, *columns = np.unravel_index(int(flat_index), self.values.shape or (1,))
        return Message(Row(int(row)), f", column {columns[0]}" if columns else "")


class FetchedColumns(Mapping[Any, Any]):
    """A frame in memory, of which each column is fetched once however often it is asked for."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._fetched = dict.fromkeys(frame.columns)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._fetched)

    def __len__(self) -> int:
        return len(self._fetched)

    def __contains__(self, name: object) -> bool:
        return name in self._fetched

    def __getitem__(self, name: Any) -> Any:
        if self._fetched[name] is None:
            column = self._frame.get_column(name)
            is_nested = column.dtype.is_nested()
            self._fetched[name] = column.to_list() if is_nested else column.to_native()
        return self._fetched[name]


def fetching_once(data: Any) -> Any:
    """A frame in memory as `FetchedColumns`. Any other ``data`` is returned."""
    frame = None if isinstance(data, dict | FetchedColumns | None) else as_frame(data)
    return data if frame is None or hasattr(frame, "collect") else FetchedColumns(frame)


def take_column(source: Any, argument: str, data: Any = None) -> Column:
    """The column that an argument gives: itself, or the column of ``data`` that it names."""
    if isinstance(source, Column):
        return source
    if not isinstance(source, str):
        return Column(to_array(source, argument), argument)
    if data is None:
        fault = f"{argument} is the text {quoted(source)}."
        raise InputError(f"{fault} To name a column, pass the table as data=.")
    return Column(to_array(lookup(data, source), argument), f"Column {quoted(source)}", source)


def take_vector(source: Any, argument: str, data: Any = None) -> Column:
    """As `take_column`, for an argument with one value a row."""
    if argument == "by" and (joined := _intersections(source, data)):
        return joined
    names = (column_names(data) or ()) if isinstance(source, list) and data is not None else ()
    if names and 1 < len(source) <= len(names) and all(str(name) in names for name in source):
        fault = f" takes one column; got {listed(source)}."
        raise InputError(Option(argument), fault, " Join them into one.")
    column = take_column(source, argument, data)
    shape = column.values.shape
    if len(shape) == 1:
        return column
    if len(shape) == 2 and shape[1] == 1:
        return Column(column.values[:, 0], column.title, column.name)
    raise InputError(f"{column.title} must have one value a row; got shape {shape}.")


def intersected(by: Any, known: Sequence[Any] | None) -> list[str]:
    """The several columns that ``by`` names: as a list, or as a rule remembers them."""
    names = by.split(BETWEEN) if isinstance(by, str) and by not in (known or ()) else by
    is_short = isinstance(names, list | tuple) and len(names) <= len(known or ())
    are_known = is_short and all(isinstance(name, str) and name in (known or ()) for name in names)
    return list(names) if are_known else []


def _intersections(by: Any, data: Any) -> Column | None:
    """Each row's values in several columns, as one text. ``by`` is names, a frame or a dict."""
    if names := intersected(by, None if data is None else column_names(data)):
        by = named_columns(data, names)
    if not (names := column_names(by) or []):
        return None
    columns = [
        take_vector(vector, f"Column {quoted(n)}") for n, vector in named_columns(by, names).items()
    ]
    require_same_length(*columns)
    name = BETWEEN.join(map(str, names))
    if len(columns) == 1:
        return Column(columns[0].values, f"Column {quoted(name)}", name)

    @cache
    def joined(*values: object) -> str | None:
        texts = (str(plain_label(value)).strip() for value in values)
        return (
            None
            if any(map(is_missing, values))
            else BETWEEN.join(whole_text(text) or text for text in texts)
        )

    values = list(map(joined, *(column.values.tolist() for column in columns)))
    return Column(np.array(values, dtype=object), f"Column {quoted(name)}", name)


def require_same_length(first: Column, *others: Column | None) -> None:
    """Refuse columns that cannot be the same rows."""
    for other in others:
        if other is not None and len(other) != len(first):
            raise InputError(
                f"{first.title} has {len(first):,} rows but {other.title} has {len(other):,}. "
                "Give one value of each for every row."
            )


def column_names(table: Any) -> list[Any] | None:
    """The names of a frame's or a mapping's columns, or None for anything else."""
    if isinstance(table, dict | FetchedColumns):
        return list(table)
    if isinstance(table, np.ndarray | list | tuple | str | None) or hasattr(type(table), "dtype"):
        return None
    frame = as_frame(table)
    return None if frame is None else list(frame.collect_schema())


def as_frame(table: Any) -> Any:
    """A Narwhals frame, eager or lazy, or None if ``table`` is no frame."""
    import narwhals as nw

    try:
        frame = nw.from_native(table, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"The table repeats a column name; rename one. {error}") from error
    return frame if isinstance(frame, nw.DataFrame | nw.LazyFrame) else None


def lazy_frame(table: Any) -> Any:
    """A Narwhals lazy frame, or None if ``table`` is no lazy frame."""
    is_plain = isinstance(table, Mapping | list | tuple | str | Number | np.ndarray | Column | None)
    frame = None if is_plain else as_frame(table)
    if frame is None or not hasattr(frame, "collect"):
        return None
    if (engine := str(frame.implementation)) not in TESTED_ENGINES:
        raise InputError(
            f"Lazy frames of {engine} are not supported, only those of Polars, DuckDB and classic "
            "Spark. Collect the columns that are needed, or write them as Parquet and scan that."
        )
    return frame


def require_column(name: str, names: list[Any]) -> None:
    """Refuse a column name that is not among ``names``."""
    if name not in names:
        hint = suggestion(name, [str(known) for known in names])
        raise InputError(f"There is no column {quoted(name)}. {hint}")


def matching_columns(names: list[Any], pattern: str, besides: object = None) -> dict[str, str]:
    """The names that fit a pattern such as score_*, by the part that its star stands for.

    ``besides`` is what another argument names. Where two patterns overlap, as * and p_* do, the
    longer one has the column.
    """
    if isinstance(besides, str) and (besides in names or len(besides) > len(pattern)):
        taken = {besides, *matching_columns(names, besides).values()}
        names = [name for name in names if name not in taken]
    before, star, after = map(re.escape, pattern.partition("*"))
    fits = (re.fullmatch(f"{before}(.+){after}", str(n), re.I | re.S) for n in names if star)
    return {fit[1]: fit[0] for fit in fits if fit}


def lookup(data: Any, name: Any) -> Any:
    """One column of a frame or a dict."""
    if isinstance(data, dict | FetchedColumns) and name in data:
        return data[name]
    return named_columns(data, [name])[name]


def named_columns(data: Any, wanted: Collection[Any]) -> dict[Any, Any]:
    """Some columns of a frame or a dict. Its names are read once, however many are wanted."""
    names = column_names(data)
    if names is None:
        raise must_be("data", "a data frame or a dict of columns", type(data))
    for name in set(wanted) - set(names):
        require_column(name, names)
    if not isinstance(data := fetching_once(data), Mapping):
        raise NeedsMemoryError(
            "Each query of a lazy frame may give its rows in another order. Collect the frame "
            "first, or pass it as data= and give every column by its name."
        )
    return {name: data[name] for name in wanted}


def in_memory(data: Any, arguments: Iterable[Any]) -> Any:
    """Of a lazy frame, the columns that some arguments name. Any other ``data`` is returned.

    They come from one query, since an engine need not give two queries' rows in one order.
    """
    if (frame := lazy_frame(data)) is None:
        return data
    known = frame.collect_schema().names()
    wanted: set[str] = set()
    for argument in arguments:
        names = argument if isinstance(argument, list | tuple) else [argument]
        for name in intersected(argument, known) or names:
            if isinstance(name, str):
                matches = () if name in known else matching_columns(known, name).values()
                if not matches:
                    require_column(name, known)
                wanted.update(matches or [name])
            elif name is not None:
                raise InputError("With a lazy frame as data, give every column by its name.")
    return frame.select(name for name in known if name in wanted).collect("polars").to_native()


def to_array(values: Any, argument: str) -> Array:
    """Convert without losing anything: a missing value becomes NaN or None."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))
    if hasattr(values, "detach"):
        values = _from_tensor(values)
    if isinstance(values, np.ndarray):
        is_bfloat = values.dtype.type.__name__ == "bfloat16"
        return values.astype(np.float32) if is_bfloat else np.asarray(values)
    if names := column_names(values):
        return _stack(
            [take_vector(vector, argument) for vector in named_columns(values, names).values()]
        )
    if hasattr(values, "isna") and not isinstance(values.dtype, np.dtype) and values.isna().any():
        return np.asarray(values.to_numpy(dtype=object, na_value=None))
    if _has_gaps_among_integers(values):
        # As floats, which is how NumPy would get them, large ids would merge.
        return np.array(
            values.to_pylist() if hasattr(values, "to_pylist") else values.to_list(), object
        )
    try:
        array = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{argument} is not a rectangular array: {error}") from error
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        # NumPy would turn a NaN or a number among texts into text.
        return np.array(values, dtype=object)
    return to_array(array, argument)


def _from_tensor(tensor: Any) -> Any:
    """NumPy has no bfloat16, and cannot read a tensor that is on a GPU or keeps a gradient."""
    tensor = tensor.detach().cpu()
    return np.asarray(tensor.float() if "bfloat16" in str(tensor.dtype) else tensor)


def _has_gaps_among_integers(values: Any) -> bool:
    """Whether this is a Polars or Arrow column of 64-bit integers with nulls."""
    gaps = getattr(values, "null_count", 0)
    dtype = getattr(values, "dtype", getattr(values, "type", ""))
    return "int64" in str(dtype).lower() and bool(gaps() if callable(gaps) else gaps)


def _stack(columns: list[Column]) -> Array:
    require_same_length(*columns)
    return np.stack([column.values for column in columns], axis=1)


def missing_mask(values: Array) -> Bools:
    """Which values are None, NaN, NaT or pandas' NA."""
    if values.dtype.kind in "fmM":
        return np.asarray(np.isnan(values))
    if values.dtype.kind != "O":
        return np.zeros(values.shape, dtype=bool)
    return np.fromiter(map(is_missing, values.flat), bool, values.size).reshape(values.shape)


def is_missing(value: Any) -> bool:
    """Whether one value is None, NaN, NaT or pandas' NA."""
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (value != value) is True
        or (isinstance(value, np.floating) and bool(np.isnan(value)))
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
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return source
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
