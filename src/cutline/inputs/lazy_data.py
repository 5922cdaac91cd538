"""Checked data that stays in Polars, DuckDB or Spark. The checks run there, as aggregations."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import narwhals as nw
import numpy as np

from cutline.errors import InputError, counted, listed, quoted
from cutline.inputs.binary_data import Origin
from cutline.inputs.coding import Label, label_order, plain_label, positive_class
from cutline.inputs.columns import is_missing, require_column
from cutline.inputs.dropping import Reading
from cutline.inputs.numbers import DROP_REMEDY, LARGEST_EXACT_INTEGER, ScoreScale

MOST_KEYS = 1_000_000
_NARROW_FLOATS = {"Float32": np.float32, "Float16": np.float16}


@dataclass(frozen=True)
class LazyData:
    """A lazy frame with ``score``, ``truth`` (0 or 1) and perhaps ``weight``, ``key`` and ``unit``.

    ``key`` is a position in ``keys``: the groups of ``by``, or a long table's labels. ``unit``
    holds ``groups``, or a long table's row ids. ``cache`` keeps what has been tallied so far.
    """

    frame: Any
    scale: ScoreScale
    origin: Origin
    keys: tuple[Label, ...] | None = None
    groups: str | None = None
    cache: dict[str, Any] = field(default_factory=dict, compare=False)

    task: ClassVar[str] = "binary"
    is_lazy: ClassVar[bool] = True
    time = kept = amounts = None

    @property
    def by(self) -> tuple[Label, ...] | None:
        return self.keys


@dataclass(frozen=True)
class LazyLabels(LazyData):
    """A long table. ``long`` names its id and label columns."""

    long: tuple[str, str] | None = None

    task: ClassVar[str] = "multilabel"

    @property
    def names(self) -> tuple[Label, ...]:
        return self.keys or ()


def fetch(query: Any) -> Any:
    """Run a query whose result is small, and return it as a Polars frame."""
    if query.implementation.is_polars():
        return query.to_native().collect(engine="streaming")
    return query.collect(backend="polars").to_native()


def number(frame: Any, name: str) -> Any:
    """A numeric column as float64."""
    schema = frame.collect_schema()
    plain_column(name, frame)
    if not (schema[name].is_numeric() or schema[name] == nw.Boolean):
        raise InputError(f"Column {quoted(name)} must hold numbers, not {schema[name]}. Cast it.")
    return nw.col(name).cast(nw.Float64)


def absent(value: Any, dtype: Any = nw.Float64) -> Any:
    """Whether a value is null or NaN."""
    if dtype not in (nw.Float64, nw.Float32):
        return value.is_null()
    # DuckDB answers is_nan from Parquet's statistics, in which some writers leave NaN out.
    return (~value.is_finite() & (value.abs() != math.inf)).fill_null(True)


def looked_up(key: Any, values: Mapping[Any, Any], dtype: Any = nw.Float64) -> Any:
    """Each line's value for its key, as an expression."""
    if not values:
        return nw.lit(None, dtype)
    return key.replace_strict(values, default=nw.lit(None, dtype), return_dtype=dtype)


def read_lazy(label: str, score: str, frame: Any, reading: Reading) -> LazyData:
    """Check a table of two classes, or a long table of labels, in one pass or a few."""
    is_long = reading.row_id is not None
    named = {
        "label": label,
        "score": score,
        "weight": reading.sample_weight,
        "key": reading.label_name if is_long else reading.by,
        "unit": reading.row_id if is_long else reading.groups,
    }
    names = {role: plain_column(name, frame) for role, name in named.items() if name is not None}
    dtypes = {role: frame.collect_schema()[name] for role, name in names.items()}
    columns = {
        r: number(frame, n) if r in ("score", "weight") else nw.col(n) for r, n in names.items()
    }
    whole = frame.select(**columns)
    frame = _without_unwanted(whole, reading)
    facts = fetch(frame.select(**_questions(frame))).row(0, named=True)
    if not facts["rows"]:
        raise InputError("There are no rows. Give at least one labelled row of each class.")
    truth, positive = _truth(frame, facts, names, reading)
    frame = frame.with_columns(truth=truth.cast(nw.Int8))
    _refuse_bad_values(frame, facts, names, is_long=is_long)
    keys = distinct(frame, "key", names["key"]) if "key" in names else None
    if keys is not None:
        positions = {key: position for position, key in enumerate(keys)}
        frame = frame.with_columns(key=looked_up(nw.col("key"), positions, nw.Int32))
    dropped = count_rows(whole) - facts["rows"] if reading.drop_missing or reading.ignored() else 0
    origin = Origin(facts["rows"], dropped, positive, label, score, reading.by, "weight" in names)
    scale = _scale(frame, facts, dtypes["score"], score)
    labels = None if keys is None else tuple(map(plain_label, keys))
    if is_long:
        origin = replace(origin, rows=_count_ids(frame), pos_label=None)
        return LazyLabels(frame, scale, origin, labels, long=(reading.row_id, reading.label_name))
    return LazyData(frame, scale, origin, labels, reading.groups)


def count_rows(frame: Any) -> int:
    return int(fetch(frame.select(nw.len())).item())


def distinct(frame: Any, role: str, name: str) -> list[Any]:
    """The values of a column that must not have too many, without the missing one."""
    values = fetch(frame.group_by(role).agg(nw.len()).head(MOST_KEYS + 1))[role].to_list()
    if len(values) > MOST_KEYS:
        raise InputError(
            f"Column {quoted(name)} has over {MOST_KEYS:,} different values, the limit."
        )
    return sorted((value for value in values if not is_missing(value)), key=label_order)


def plain_column(name: Any, frame: Any) -> str:
    if not isinstance(name, str):
        raise InputError("With a lazy frame as data, give every column by its name.")
    schema = frame.collect_schema()
    require_column(name, schema.names())
    if schema[name].is_nested():
        raise InputError(
            f"Column {quoted(name)} holds lists or objects, which need the rows in memory. "
            "Collect the frame first, or make it a long table."
        )
    return name


def _without_unwanted(frame: Any, reading: Reading) -> Any:
    schema, ignored = frame.collect_schema(), reading.ignored()
    for role in schema if reading.drop_missing else ["label"] * (None in ignored):
        frame = frame.filter(~absent(nw.col(role), schema[role]))
    if any(label is not None for label in ignored):
        for label in distinct(frame, "label", "label"):
            if plain_label(label) in ignored:
                frame = frame.filter(nw.col("label").is_null() | (nw.col("label") != nw.lit(label)))
    return frame


def _questions(frame: Any) -> dict[str, Any]:
    questions = {"rows": nw.len()}
    for role, dtype in frame.collect_schema().items():
        value = nw.col(role)
        questions[f"{role} gaps"] = absent(value, dtype).cast(nw.Int64).sum().cast(nw.Int64)
        if role in ("score", "weight") or (role == "label" and dtype.is_integer()):
            questions |= {f"{role} low": value.min(), f"{role} high": value.max()}
    return questions


def _truth(
    frame: Any, facts: dict[str, Any], names: dict[str, str], reading: Reading
) -> tuple[Any, Label]:
    ends = {facts.get("label low"), facts.get("label high")}
    # The usual labels are known from their range, which saves a pass.
    values = [0, 1] if ends == {0, 1} else distinct(frame, "label", names["label"])
    classes, title = list(map(plain_label, values)), f"Column {quoted(names['label'])}"
    if facts["label gaps"]:
        gaps = counted(facts["label gaps"], "missing value")
        raise InputError(f"{title} has {gaps}, beside {listed(classes)}. {DROP_REMEDY}")
    positive = positive_class(classes, reading.pos_label, title)
    if positive not in classes:
        return nw.col("label").is_null(), positive
    return nw.col("label") == nw.lit(values[classes.index(positive)]), positive


def _refuse_bad_values(
    frame: Any, facts: dict[str, Any], names: dict[str, str], *, is_long: bool
) -> None:
    if is_long and facts["score gaps"]:
        # A true label that the model did not score has an empty score.
        unscored = nw.col("score").is_null() & (nw.col("truth") == 1)
        facts["score gaps"] -= count_rows(frame.filter(unscored))
    for role, name in names.items():
        if gaps := facts[f"{role} gaps"]:
            raise InputError(
                f"Column {quoted(name)} has {counted(gaps, 'missing value')} (null or NaN). "
                + DROP_REMEDY
            )
        ends = (facts.get(f"{role} {end}") or 0 for end in ("low", "high"))
        if not all(map(math.isfinite, ends)):
            raise InputError(
                f"Column {quoted(name)} has an infinite value. Clip it to a finite number."
            )
    if "weight" in names and not (
        facts["weight low"] >= 0 and 1e-150 < facts["weight high"] < 1e150
    ):
        raise InputError(
            f"Column {quoted(names['weight'])} runs from {facts['weight low']:g} to "
            f"{facts['weight high']:g}. Weights must not be negative, nor all zero or astronomical."
        )


def _scale(frame: Any, facts: dict[str, Any], dtype: Any, name: str) -> ScoreScale:
    low, high = facts["score low"] or 0.0, facts["score high"] or 0.0
    fits = max(-low, high) < LARGEST_EXACT_INTEGER
    if dtype.is_integer() and not fits:
        raise InputError(f"Column {quoted(name)} has integers beyond 2**53. Subtract an offset.")
    whole = fits and low.is_integer() and high.is_integer()
    if whole and not dtype.is_integer():
        fractions = frame.filter(nw.col("score") != nw.col("score").floor())
        whole = not fetch(fractions.head(1)).height
    return ScoreScale(low, high, np.dtype(_NARROW_FLOATS.get(str(dtype), np.float64)), whole)


def _count_ids(frame: Any) -> int:
    by_id = frame.group_by("unit").agg(lines=nw.len(), labels=nw.col("key").n_unique())
    ids, repeats = fetch(
        by_id.select(ids=nw.len(), repeats=(nw.col("lines") - nw.col("labels")).sum())
    ).row(0)
    if repeats:
        raise InputError(
            f"{counted(repeats, 'line')} repeat a row's label. Keep one line for each."
        )
    return int(ids)
