"""Checked data that stays in Polars, DuckDB or Spark. The checks run there, as aggregations."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.dtypes import DType

from cutline.arrays import Floats, Indices, Selector
from cutline.data.binary import BinaryData, OneScoreData
from cutline.data.checked import (
    MAX_UNITS,
    NOT_WHOLE,
    CheckedData,
    Origin,
    are_ignored,
    checks_labelling,
    ignored_labels,
    most_units,
    require_clusters,
    require_missing_by_chance,
    require_random_labels,
)
from cutline.data.columns import Column, is_missing, require_column
from cutline.data.folds import DEFAULT_FOLDS
from cutline.data.labels import label_order, positives_among, sorted_index
from cutline.data.names import near_key, usual_spellings
from cutline.data.numbers import DROP_REMEDY, UNLABELLED_REMEDY, score_scale
from cutline.data.values import Label, plain_label
from cutline.errors import InputError, NeedsMemoryError
from cutline.measures import Counts, Goal
from cutline.messages import beside, counted, quoted
from cutline.options import Options
from cutline.tally.lazy import (
    KEY,
    SCORE,
    TRUTH,
    Frame,
    LazyLabelSources,
    LazyRows,
    LazySources,
    fetch,
    looked_up,
    split_by_key,
    sums_by_unit,
    with_units,
)
from cutline.tally.tally import LARGEST_EXACT_INTEGER, ScoreScale, Tally

MAX_KEYS = 1_000_000
_NUMBERS = ("score", "weight", "frequency")
_NARROW_FLOATS = {"Float32": np.float32, "Float16": np.float16}


@dataclass(frozen=True)
class LazyData(OneScoreData):
    """A lazy frame with ``score``, ``truth`` (0 or 1) and perhaps ``weight``, ``key`` and ``unit``.

    ``key`` is a position in ``names``: the segments, or a long table's labels. ``unit`` holds the
    clusters, or a long table's row ids. ``tallied`` is a source that has made its first pass.
    """

    is_lazy = True

    frame: Frame
    tallied: LazyRows | None = None

    @property
    def has_segments(self) -> bool:
        return bool(self.names)

    @cached_property
    def source(self) -> LazyRows:
        """The lines that count: one of weight 0 must not even move the threshold."""
        weighted = self.origin.weighted
        frame = self.frame.filter(nw.col("weight") > 0) if weighted else self.frame
        return self.tallied or LazyRows(frame, self.scale, weighted)

    @cached_property
    def by_segment(self) -> dict[Label, "LazyData"]:
        parts = {}
        for name, segment in zip(
            self.names, split_by_key(self.source, len(self.names)), strict=True
        ):
            origin = replace(self.origin, rows=int(segment.overview().rows.sum()), dropped=0)
            parts[name] = LazyData(segment.frame, segment, scale=self.scale, origin=origin)
        return parts

    @property
    def total_weight(self) -> float:
        return float(self.source.overview().weight.sum())

    def with_usual_segments(self, known: Iterable[str]) -> Self:
        frame, names = _with_usual_keys(self.frame, self.names, known)
        return replace(self, frame=frame, names=names)

    def segment_sources(self, *, descending: bool) -> LazySources:
        parts = [part.source for part in self.by_segment.values()]
        return LazySources(self.source, parts, descending)

    def sums_by_unit(self, tally: Tally, rng: np.random.Generator) -> Floats:
        frame, count = with_units(self.frame, MAX_UNITS)
        require_clusters(count)
        return sums_by_unit(tally, replace(self, frame=frame, tallied=None).source, count)


@dataclass(frozen=True)
class LazyLabelData(CheckedData):
    """A long table, with the columns of `LazyData`. ``long`` names its id and label columns.

    Its row ids are dealt into units, and a selector of its rows picks among those.
    """

    is_lazy = True

    frame: Frame
    long: tuple[str, str]

    @property
    def given_names(self) -> tuple[Label, ...]:
        return self.names

    def sources(self, goal: Goal) -> LazyLabelSources:
        whole = LazyRows(self.frame.filter(~SCORE.is_null()), self.scale, weighted=False)
        keys, sizes = fetch(self.frame.filter(TRUTH == 1).group_by("key").agg(nw.len()))
        positives = np.bincount(keys.to_numpy(), sizes.to_numpy(), len(self.names)).astype(float)
        parts = split_by_key(whole, len(self.names))
        return LazyLabelSources(whole, parts, goal.descending, positives, self.origin.rows)

    @cached_property
    def _in_units(self) -> tuple[Frame, Indices]:
        """The frame with its units, and the number of rows in each."""
        frame, units = with_units(self.frame, most_units(len(self.names)))
        unit_size, left_over = divmod(self.origin.rows, units)
        return frame, unit_size + (np.arange(units) < left_over)

    def folds(self, rng: np.random.Generator) -> Iterator[tuple[Self, Selector]]:
        frame, sizes = self._in_units
        for fold in range(DEFAULT_FOLDS):
            held_out = slice(fold, None, DEFAULT_FOLDS)
            origin = replace(self.origin, rows=int(sizes.sum() - sizes[held_out].sum()))
            others = frame.filter(nw.col("unit") % DEFAULT_FOLDS != fold)
            yield replace(self, frame=others, origin=origin), held_out

    def counts_by_unit(
        self, thresholds: Sequence[float], units: Selector, *, descending: bool
    ) -> Counts:
        """For each unit and label. Units that are not selected have no counts."""
        frame, sizes = self._in_units
        chosen = np.arange(len(sizes))[units]
        threshold = looked_up(KEY, dict(enumerate(map(float, thresholds))))
        reached = threshold <= SCORE if descending else threshold >= SCORE
        lines = frame.filter(nw.col("unit").is_in(chosen.tolist()))
        lines = lines.with_columns(flagged=reached.fill_null(False).cast(nw.Int8))
        *places, n_rows = fetch(lines.group_by("truth", "flagged", "unit", "key").agg(nw.len()))
        sums = np.zeros((2, 2, len(sizes), len(self.names)))
        sums[tuple(place.to_numpy().astype(np.intp) for place in places)] = n_rows
        (_, fp), (fn, tp) = sums
        rows = sizes * np.isin(np.arange(len(sizes)), chosen)
        return Counts(tp, fp, fn, rows[:, None] - tp - fp - fn)


def with_frequencies(data: BinaryData) -> LazyData:
    """Rows whose frequencies are too large to repeat, tallied as a lazy frame's are."""
    columns = {
        "score": data.scores.astype(float),
        "truth": data.truth.astype(np.int8),
        "frequency": data.frequency,
        "weight": data.weights,
        "key": None if data.segments is None else data.segments.codes,
        "unit": None if data.clusters is None else data.clusters.codes,
    }
    table = pl.DataFrame({name: values for name, values in columns.items() if values is not None})
    table = table.filter(pl.col("frequency") > 0).cast({"frequency": pl.Float64})
    origin = replace(data.origin, rows=int(table["frequency"].sum()))
    scale = score_scale(Column(table["score"].to_numpy(), "y_score"))
    scale = replace(scale, dtype=data.scale.dtype)
    names = tuple(data.segments.classes) if data.segments else ()
    return LazyData(nw.from_native(table.lazy()), names=names, scale=scale, origin=origin)


def number(frame: Frame, name: str) -> nw.Expr:
    """A numeric column as float64."""
    dtype = frame.collect_schema()[plain_column(name, frame)]
    if not (dtype.is_numeric() or dtype == nw.Boolean):
        raise InputError(f"Column {quoted(name)} must hold numbers, not {dtype}. Cast it.")
    return nw.col(name).cast(nw.Float64)


def values_of(frame: Frame, name: str) -> nw.Expr:
    """A column of labels or groups. A type of the engine's own, such as UUID, is read as text."""
    is_foreign = frame.collect_schema()[name] == nw.Unknown
    return nw.col(name).cast(nw.String) if is_foreign else nw.col(name)


def absent(value: nw.Expr, dtype: object) -> nw.Expr:
    """Whether a value is null or NaN."""
    if dtype not in (nw.Float64, nw.Float32):
        return value.is_null()
    # DuckDB answers is_nan from Parquet's statistics, in which some writers leave NaN out.
    return (~value.is_finite() & (value.abs() != math.inf)).fill_null(True)


def read_lazy(
    label: str | None,
    score: str,
    frame: Frame,
    options: Options,
    known_labels: Iterable[Label] = (),
) -> LazyData:
    """Check a table of two classes, or a long table of labels, in one pass or a few.

    With no ``label``, all rows are tallied as one class.
    """
    long = None if options.row_id is None else (options.row_id, options.label_name)
    unit, key = long or (options.groups, options.by)
    weight = options.sample_weight
    named = {"label": label, "score": score, "weight": weight, "key": key, "unit": unit}
    named["frequency"] = options.frequency
    names = {role: plain_column(name, frame) for role, name in named.items() if name is not None}
    score_type = frame.collect_schema()[score]
    whole = frame.select(
        (number(frame, name) if role in _NUMBERS else values_of(frame, name)).alias(role)
        for role, name in names.items()
    )
    frame = _without_unwanted(whole, options)
    facts = fetch(frame.select(**_aggregates(frame))).row(0, named=True)
    if not facts["rows"]:
        raise InputError("There are no rows. Give at least one labelled row of each class.")
    truth, positive, pos_index = nw.lit(0), None, None
    if label is not None:
        truth, positive, pos_index = _truth(frame, facts, label, options.pos_label)
        if options.drop_missing:
            _require_unscored_by_chance(whole, truth, options)
        if not long and (options.drop_missing or ignored_labels(options)):
            _require_random_labels(whole, options)
    frame = frame.with_columns(truth=truth.cast(nw.Int8))
    _refuse_bad_values(frame, facts, names, is_long=bool(long))
    keys = [] if key is None else distinct(frame, "key", key)
    if keys:
        position = {value: index for index, value in enumerate(keys)}
        frame = frame.with_columns(key=looked_up(nw.col("key"), position, nw.Int32))
    key_names = tuple(map(plain_label, keys))
    if long:
        frame, key_names = _with_usual_keys(frame, key_names, known_labels)
    may_drop = options.drop_missing or ignored_labels(options)
    origin = Origin(
        rows=_count_ids(frame) if long else int(facts["rows"]),
        dropped=count_rows(whole) - int(facts["rows"]) if may_drop else 0,
        pos_label=None if long else positive,
        pos_index=None if long else pos_index,
        by_column=options.by,
        weighted="weight" in names,
        clustered=options.groups is not None,
    )
    scale = _scale(frame, facts, score_type, score)
    return LazyData(frame, names=key_names, scale=scale, origin=origin)


def _with_usual_keys(
    frame: Frame, names: tuple[Label, ...], known: Iterable[Any]
) -> tuple[Frame, tuple[Label, ...]]:
    """With all spellings of a segment or a label under one ``key``."""
    known = list(known)
    if usual_spellings(names, [1] * len(names), known) == list(names):
        return frame, names
    keys, found = fetch(frame.group_by("key").agg(observations(frame).alias("rows")))
    sizes = np.bincount(keys.to_numpy(), found.to_numpy().astype(float), len(names))
    usual = usual_spellings(names, sizes.tolist(), known)
    merged = tuple(sorted(set(usual), key=label_order))
    place = {name: key for key, name in enumerate(merged)}
    recoded = looked_up(KEY, {key: place[name] for key, name in enumerate(usual)}, nw.Int32)
    return frame.with_columns(key=recoded), merged


def read_lazy_labels(
    label: str, score: str, frame: Frame, options: Options, known: Iterable[Label]
) -> LazyLabelData:
    lines = read_lazy(label, score, frame, options, known)
    long = options.row_id, options.label_name
    return LazyLabelData(
        lines.frame, long, names=lines.names, scale=lines.scale, origin=lines.origin
    )


def count_rows(frame: Frame) -> int:
    return int(fetch(frame.select(observations(frame))).item() or 0)


def observations(frame: Frame) -> nw.Expr:
    """The number of rows, each as often as its frequency says."""
    if "frequency" not in frame.collect_schema():
        return nw.len()
    # A negative one is refused later, and must not cancel the others before then.
    return nw.col("frequency").fill_nan(None).fill_null(1).abs().sum()


def distinct(frame: Frame, role: str, name: str) -> list[Any]:
    """The values of a column that must not have too many, without the missing one."""
    values = fetch(frame.group_by(role).agg(nw.len()).head(MAX_KEYS + 1))[role].to_list()
    if len(values) > MAX_KEYS:
        raise InputError(f"Column {quoted(name)} has over {MAX_KEYS:,} values, the limit.")
    return sorted((value for value in values if not is_missing(value)), key=label_order)


def plain_column(name: Any, frame: Frame) -> str:
    if not isinstance(name, str):
        raise InputError("With a lazy frame as data, give every column by its name.")
    schema = frame.collect_schema()
    require_column(name, schema.names())
    if not frame.implementation.is_polars() and re.search('[.`"]', name):
        fault = f"This engine would read the column {quoted(name)} as a path."
        raise InputError(f"{fault} Rename it, with no dots or quotes.")
    if schema[name].is_nested():
        raise NeedsMemoryError(
            f"Column {quoted(name)} holds lists or objects, which need the rows in memory. "
            "Collect the frame first, or make it a long table."
        )
    return name


def _without_unwanted(frame: Frame, options: Options) -> Frame:
    ignored = ignored_labels(options)
    if options.frequency is not None:
        frame = frame.filter((nw.col("frequency") != 0).fill_null(True))
    for role, dtype in frame.collect_schema().items():
        if options.drop_missing or (role == "label" and None in ignored):
            frame = frame.filter(~absent(nw.col(role), dtype))
    if any(label is not None for label in ignored):
        labels = distinct(frame, "label", "label")
        for label, is_ignored in zip(labels, are_ignored(labels, options), strict=True):
            if is_ignored:
                frame = frame.filter(nw.col("label").is_null() | (nw.col("label") != nw.lit(label)))
    return frame


def count_missing(frame: Frame, name: str) -> int:
    """0 for a column that the frame lacks, which reading it will name."""
    dtype = frame.collect_schema().get(name)
    return 0 if dtype is None else count_rows(frame.filter(absent(nw.col(name), dtype)))


def _require_random_labels(whole: Frame, options: Options) -> None:
    scored = whole.filter(nw.col("score").is_finite().fill_null(False))
    labelled = _without_unwanted(scored, options)
    columns = scored.collect_schema().names()
    weight = nw.col("weight") if "weight" in columns else nw.col("score") * 0
    weight = weight * nw.col("frequency") if "frequency" in columns else weight
    n_rows = fetch(scored.select(observations(scored))).item()
    n_kept, kept_weight = fetch(labelled.select(a=observations(labelled), b=weight.sum())).row(0)
    if not checks_labelling(options, n_rows, n_kept, kept_weight or 0):
        return
    # Every row is tallied as one class, and the labelled ones again as the other.
    both = [part.with_columns(label=nw.lit(mark)) for mark, part in enumerate((scored, labelled))]
    frequency = "frequency" if "frequency" in columns else None
    tally = read_lazy(
        "label", "score", nw.concat(both), Options(frequency=frequency)
    ).source.overview()
    every, with_label = tally.weight
    require_random_labels(replace(tally, sums=np.array([[every - with_label, with_label]])))


def _require_unscored_by_chance(whole: Frame, truth: nw.Expr, options: Options) -> None:
    unscored = absent(nw.col("score"), nw.Float64)
    labelled = _without_unwanted(whole.with_columns(score=unscored.cast(nw.Int8)), options)
    cells = labelled.with_columns(truth=truth.cast(nw.Int8)).group_by("score", "truth")
    counts = np.zeros((2, 2))
    for is_unscored, is_positive, rows in fetch(cells.agg(observations(labelled))).rows():
        counts[is_unscored, is_positive] = rows
    require_missing_by_chance(counts[1], counts[0])


def _aggregates(frame: Frame) -> dict[str, nw.Expr]:
    aggregates = {"rows": observations(frame)}
    for role, dtype in frame.collect_schema().items():
        value = nw.col(role)
        aggregates[f"{role} gaps"] = absent(value, dtype).cast(nw.Int64).sum().cast(nw.Int64)
        if role in _NUMBERS or (role == "label" and dtype.is_integer()):
            aggregates |= {f"{role} low": value.min(), f"{role} high": value.max()}
    return aggregates


def _truth(
    frame: Frame, facts: dict[str, Any], name: str, pos_label: Any
) -> tuple[nw.Expr, Label, int | None]:
    """Whether each row is positive; the positive class; and its place among the sorted two."""
    ends = {facts.get("label low"), facts.get("label high")}
    # The usual labels are known from their range, which saves a pass.
    values = [0, 1] if ends == {0, 1} else distinct(frame, "label", name)
    spellings = list(map(plain_label, values))
    sizes = [1] * len(values)
    if len(set(map(near_key, spellings))) < len(values):
        sizes = [count_rows(frame.filter(nw.col("label") == nw.lit(value))) for value in values]
    usual = usual_spellings(spellings, sizes, key=near_key)
    classes = sorted(set(usual), key=label_order)
    title = f"Column {quoted(name)}"
    if facts["label gaps"]:
        gaps = counted(facts["label gaps"], "missing value")
        raise InputError(f"{title} has {gaps}{beside(classes)}. ", UNLABELLED_REMEDY)
    positive, is_positive = positives_among(classes, pos_label, title)
    positives = set(compress(classes, is_positive))
    matches = (
        nw.col("label") == nw.lit(value)
        for value, name in zip(values, usual, strict=True)
        if name in positives
    )
    truth = nw.any_horizontal(nw.col("label").is_null(), *matches, ignore_nulls=True)
    return truth, positive, sorted_index(positive, classes)


def _refuse_bad_values(
    frame: Frame, facts: dict[str, Any], names: dict[str, str], *, is_long: bool
) -> None:
    if is_long and facts["score gaps"]:
        # A true label that the model did not score has an empty score.
        unscored = nw.col("score").is_null() & (nw.col("truth") == 1)
        facts["score gaps"] -= count_rows(frame.filter(unscored))
    for role, name in names.items():
        if gaps := facts[f"{role} gaps"]:
            missing = counted(gaps, "missing value")
            raise InputError(f"Column {quoted(name)} has {missing} (null or NaN). ", DROP_REMEDY)
        ends = (facts.get(f"{role} {end}") or 0 for end in ("low", "high"))
        if not all(map(math.isfinite, ends)):
            raise InputError(f"Column {quoted(name)} has an infinite value. Clip it to a number.")
    if "frequency" in names:
        value = nw.col("frequency")
        if fetch(frame.filter((value < 0) | (value != value.floor())).head(1)).height:
            fault = f"Column {quoted(names['frequency'])} has a negative or a fraction. "
            raise InputError(fault, NOT_WHOLE)
    if "weight" in names and not (
        facts["weight low"] >= 0 and 1e-150 < facts["weight high"] < 1e150
    ):
        raise InputError(
            f"Column {quoted(names['weight'])} runs from {facts['weight low']:g} to "
            f"{facts['weight high']:g}. Weights must not be negative, nor all zero or astronomical."
        )


def _scale(frame: Frame, facts: dict[str, Any], dtype: DType, name: str) -> ScoreScale:
    low = facts["score low"] or 0.0
    high = facts["score high"] or 0.0
    fits = max(-low, high) < LARGEST_EXACT_INTEGER
    if dtype.is_integer() and not fits:
        raise InputError(f"Column {quoted(name)} has integers beyond 2**53. Subtract an offset.")
    whole = fits and low.is_integer() and high.is_integer()
    if whole and not dtype.is_integer():
        fractions = frame.filter(nw.col("score") != nw.col("score").floor())
        whole = not fetch(fractions.head(1)).height
    return ScoreScale(low, high, np.dtype(_NARROW_FLOATS.get(str(dtype), np.float64)), whole)


def _count_ids(frame: Frame) -> int:
    by_id = frame.group_by("unit").agg(lines=nw.len(), labels=nw.col("key").n_unique())
    repeated = (nw.col("lines") - nw.col("labels")).sum()
    ids, repeats = fetch(by_id.select(nw.len(), repeated)).row(0)
    if repeats:
        raise InputError(f"{counted(repeats, 'line')} repeat a row's label. Keep one of each.")
    return int(ids)
