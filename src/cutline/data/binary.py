"""Checked data for two classes: with one score, with several, or with each row's costs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from cutline.arrays import Array, Bools, Floats
from cutline.data.cautions import (
    LOGIT_DIFFERENCE,
    refuse_confidence,
    refuse_sheet,
    require_same_order,
)
from cutline.data.checked import (
    CheckedData,
    Origin,
    Units,
    are_ignored,
    checks_labelling,
    complete_codes,
    keep,
    kept_rows,
    require_missing_by_chance,
    require_random_labels,
    require_rows,
    side_columns,
)
from cutline.data.columns import (
    Column,
    column_names,
    in_memory,
    lookup,
    matching_columns,
    missing_mask,
    require_column,
    require_same_length,
    resolved,
    take_vector,
    to_array,
)
from cutline.data.containers import ScorePair, ScoreTable, read_scores, unpacked, with_both_classes
from cutline.data.entries import names_of
from cutline.data.labels import (
    Coded,
    encode,
    positives_among,
    sorted_index,
    with_usual_spellings,
    zeros_and_ones,
)
from cutline.data.names import near_key
from cutline.data.numbers import UNLABELLED_REMEDY, as_numbers, non_negative, score_scale
from cutline.data.values import Label
from cutline.errors import InputError, OneClassError
from cutline.measures import Measure
from cutline.messages import Message, Option, counted, listed, quoted
from cutline.options import Options
from cutline.tally.sources import KeyedSources, Rows, SegmentSources, Source
from cutline.tally.tally import ScoreScale, Tally

# What a false alarm and a miss cost: a number, an array, or the name of a column.
Prices: TypeAlias = Mapping[str, Any]
UNLIKELY = 0.001


@dataclass(frozen=True)
class OneScoreData(CheckedData, ABC):
    """Two classes and one score, in memory or lazy: all that tallies need of them."""

    @property
    @abstractmethod
    def source(self) -> Source: ...

    @abstractmethod
    def segment_sources(self, *, descending: bool) -> KeyedSources:
        """The sources of `by_segment`, in the same order."""

    @abstractmethod
    def sums_by_unit(self, tally: Tally, rng: np.random.Generator) -> Floats:
        """A thinned tally's sums for each of the `Units`, with shape (channels, 2, units, bins)."""

    def sums_for_tuning(self, tally: Tally) -> Floats:
        """`sums_by_unit`, for units that do not depend on the order of the rows."""
        return self.sums_by_unit(tally, np.random.default_rng(0))

    @property
    def plain(self) -> "OneScoreData":
        """The same rows, with one number that stands for all of a row's scores."""
        return self

    def overview(self, *, descending: bool) -> Tally:
        """The first tally, which may be coarse."""
        return self._from_the_top if descending else self.source.overview()

    @cached_property
    def _from_the_top(self) -> Tally:
        return self.source.overview().facing(descending=True)

    def require_both_classes(self) -> None:
        origin = self.origin
        negatives, positives = self.source.overview().weight.sum(axis=1)
        if not (negatives and positives):
            absent = "negative" if positives else "positive"
            weight = " with any weight" if origin.weighted else ""
            raise OneClassError(
                f"There is only one class: no {absent} examples{weight} in "
                f"{counted(origin.rows, 'row')}, taking {quoted(origin.pos_label)} as positive. "
                "Add rows of both classes, or check ",
                Option("pos_label"),
            )


@dataclass(frozen=True)
class BinaryData(OneScoreData):
    """``amounts`` is what getting each row wrong would cost."""

    truth: Bools
    scores: Array
    amounts: Floats | None = None

    @property
    def strata(self) -> Array:
        return self.truth

    @property
    def plain(self) -> "BinaryData":
        return self

    @property
    def rows(self) -> Rows:
        return Rows(self.truth, self.scores, self.scale, self.weights, self.amounts)

    @cached_property
    def source(self) -> Rows:
        """The rows that count: one of weight 0 must not even move the threshold."""
        if self.weights is None or self.weights.all():
            return self.rows
        return self.rows.take(self.weights > 0)

    def segment_sources(self, *, descending: bool) -> KeyedSources:
        parts = [part.source for part in self.by_segment.values()]
        return SegmentSources(self.source, parts, descending)

    def sums_by_unit(self, tally: Tally, rng: np.random.Generator) -> Floats:
        return self.rows.sums_by_unit(Units.of(self, rng).of_row, tally)

    def sums_for_tuning(self, tally: Tally) -> Floats:
        return self.rows.sums_by_unit(Units.for_tuning(self).of_row, tally)

    def with_scores(self, scores: Array) -> "BinaryData":
        """The same rows with another score."""
        columns = {field.name: getattr(self, field.name) for field in fields(BinaryData)}
        scale = score_scale(Column(scores, "The score"))
        return replace(BinaryData(**columns), scores=scores, scale=scale)


def read_binary(
    y_true: Any,
    y_score: Any,
    options: Options,
    measure: Measure | None = None,
    more: Iterable[Column] = (),
) -> BinaryData:
    """Check labels, scores and whatever else comes one value a row.

    The caller reads ``more`` columns itself, but a row that they lack is dropped here.
    """
    labels = take_vector(y_true, "y_true", options.data)
    table = with_both_classes(read_scores(y_score, options.data, besides=y_true))
    side = side_columns(options, measure)
    columns = [table, *side.values(), *more]
    require_rows(labels, *columns)
    truth, classes, positive, kept = read_truth(labels, columns, options)
    scores, pair = score_of_positive(table, classes, positive, options)
    if kept is not None:
        _require_random_labels(labels, scores, side, options)
    if kept is not None and options.drop_missing:
        repeats = side["frequency"].values if "frequency" in side else np.ones(len(kept))
        repeats = np.nan_to_num(repeats, nan=1)
        scored = np.bincount(truth, repeats[kept], minlength=2).astype(float)
        require_missing_by_chance(_unscored(labels, scores, repeats, positive, options), scored)
    scores = keep(scores, kept)
    origin = Origin(
        len(truth),
        pos_label=positive,
        cautions=(LOGIT_DIFFERENCE,) if pair and pair.is_difference else (),
        score_pair=pair,
        pos_index=sorted_index(positive, classes),
    )
    scale = score_scale(scores)
    amounts = _amounts(measure, truth, side, kept)
    data = BinaryData(truth, scores.values, amounts, scale=scale, origin=origin)
    return data.with_side_columns(side, kept)


def score_of_positive(
    table: ScoreTable, classes: list[Label], positive: Label, options: Options
) -> tuple[Column, ScorePair | None]:
    """One score a row, and how it was made if there was one for each class."""
    pair = _pair_of(table, classes, positive, options.score_pair)
    return (pair.score(table) if pair else take_vector(table, "y_score")), pair


def _require_random_labels(
    labels: Column, scores: Column, side: Mapping[str, Column], options: Options
) -> None:
    coded = encode(labels)
    is_labelled = ~np.append(are_ignored(coded.classes, options), True).astype(bool)[coded.codes]
    is_scored = np.isfinite(scores.values)
    repeats = np.ones(len(is_scored))
    if "frequency" in side:
        repeats = np.nan_to_num(side["frequency"].values).clip(0)
    weights = np.nan_to_num(side["sample_weight"].values) if "sample_weight" in side else 1
    sizes = repeats.sum(), repeats @ is_labelled, (repeats * weights) @ is_labelled
    if not (is_scored.any() and checks_labelling(options, *map(float, sizes))):
        return
    scale = score_scale(keep(scores, is_scored))
    rows = Rows(is_labelled[is_scored], scores.values[is_scored], scale, repeats[is_scored])
    require_random_labels(rows.overview())


def read_unlabelled(y_score: Any, options: Options) -> BinaryData:
    """Scores with no labels. A tally has two classes, and keeps all of these in the first."""
    scores = as_numbers(take_vector(y_score, "y_score", options.data))
    side = side_columns(options)
    require_same_length(scores, *side.values())
    if not len(scores):
        raise InputError("There are no scores. Give at least one row.")
    kept = kept_rows(None, [scores, *side.values()], options)
    scores = keep(scores, kept)
    none = np.zeros(len(scores), dtype=bool)
    data = BinaryData(none, scores.values, scale=score_scale(scores), origin=Origin(len(scores)))
    return data.with_side_columns(side, kept)


def read_two_classes(y_true: Any, y_score: Any, options: Options) -> BinaryData:
    """`read_binary`, for a function that makes no rule. A lazy frame's columns are collected."""
    arguments = {"y_true": y_true, "y_score": y_score, "sample_weight": options.sample_weight}
    require_same_order(arguments | {"data": options.data})
    refuse_sheet(column_names(options.data) or (), "The table")
    data = in_memory(options.data, arguments.values())
    rows = read_binary(y_true, y_score, replace(options, data=data))
    if isinstance(y_true, str) and isinstance(y_score, str) and not rows.origin.score_pair:
        refuse_confidence(options.data, y_true, y_score, rows.scale, rows.origin.pos_label)
    return rows


def read_truth(
    labels: Column, others: list[Column], options: Options
) -> tuple[Bools, list[Label], Label, Bools | None]:
    """Which kept rows are positive; the classes; the positive one; and which rows are kept."""
    pos_label = options.pos_label
    is_usual = options.ignore_labels is None and (pos_label is None or pos_label == 1)
    truth = zeros_and_ones(labels.values) if is_usual else None
    if truth is not None:
        kept = kept_rows(None, others, options)
        pair: list[Label] = [False, True] if labels.values.dtype.kind == "b" else [0, 1]
        return (truth if kept is None else truth[kept]), pair, pair[1], kept
    coded = with_usual_spellings(encode(labels), key=near_key)
    kept = kept_rows(coded, others, options)
    coded = complete_codes(labels, coded, kept, UNLABELLED_REMEDY)
    positive, is_positive = positives_among(
        coded.classes, pos_label, _title_of(labels, coded, kept)
    )
    return np.array(is_positive)[coded.codes], coded.classes, positive, kept


def _title_of(labels: Column, coded: Coded, kept: Bools | None) -> str:
    """With too many classes, point at the rarest: it is usually the slip."""
    if len(coded.classes) <= 2:
        return labels.title
    rarest = int(np.bincount(coded.codes).argmin())
    place = keep(labels, kept).at(np.argmax(coded.codes == rarest))
    return Message(f"{labels.title}, with {quoted(coded.classes[rarest])} ", place, ",")


def _pair_of(
    table: ScoreTable, classes: list[Label], positive: Label, tuned: ScorePair | None
) -> ScorePair | None:
    """Two columns are a score a class. A rule that is judged reads them as it was ``tuned`` to."""
    shape = table.values.shape
    if shape[1:] in ((), (1,)):
        return None
    if shape[1:] == (2,) and tuned and (tuned.classes or not table.classes):
        return tuned
    if shape[1:] != (2,) or len(classes) != 2 or positive not in classes:
        raise InputError(
            f"{table.title} has shape {shape}, but the labels are {listed(classes)}. "
            "Give the positive class's score alone."
        )
    return ScorePair.of(table, sorted(classes, key=lambda label: label == positive))


def _unscored(
    labels: Column, scores: Column, repeats: Floats, positive: Label, options: Options
) -> Floats:
    """How many negatives, and how many positives, have no score."""
    gaps = missing_mask(scores.values)
    unscored = encode(keep(labels, gaps))
    sizes = np.bincount(unscored.codes + 1, repeats[gaps], len(unscored.classes) + 1)[1:]
    lost = np.zeros(2)
    ignored = are_ignored(unscored.classes, options)
    for label, size, is_ignored in zip(unscored.classes, sizes, ignored, strict=True):
        if not is_ignored:
            _, (is_positive,) = positives_among([label], positive, labels.title)
            lost[int(is_positive)] += size
    return lost


def _amounts(
    measure: Measure | None, truth: Bools, side: dict[str, Column], kept: Bools | None
) -> Floats | None:
    if measure is None or not measure.costs_by_row:
        return None
    miss, false_alarm = (
        non_negative(keep(side[name], kept)) if name in side else getattr(measure, name)
        for name in ("fn", "fp")
    )
    return np.where(truth, miss, false_alarm)


@dataclass(frozen=True, kw_only=True)
class CombinedData(BinaryData):
    """``scores`` has a column for each of ``scales``. ``columns`` are their names, if any."""

    scales: tuple[ScoreScale, ...]
    columns: tuple[str, ...] | None

    @cached_property
    def plain(self) -> BinaryData:
        """With the mean of its ranks, since each score has a scale of its own."""
        ranks = (np.sort(column).searchsorted(column) for column in self.scores.T)
        return self.with_scores(np.asarray(sum(ranks) / self.scores.size))

    @cached_property
    def sources(self) -> list[Rows]:
        """One for each score."""
        return [
            replace(self, scores=np.ascontiguousarray(scores), scale=scale).source
            for scores, scale in zip(self.scores.T, self.scales, strict=True)
        ]


def read_combined(
    y_true: Any, y_score: Any, options: Options, measure: Measure, wanted: Sequence[str] | None
) -> CombinedData:
    names, columns = several_scores(y_score, options.data, wanted, besides=y_true)
    data = read_binary(y_true, columns[0], options, measure, columns[1:])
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
    names, table = named_scores(source, data, besides)
    if names is None:
        matrix = to_array(unpacked(resolved(source, None)), "y_score")
        if matrix.ndim not in (1, 2) or matrix.shape[1:] == (0,):
            raise InputError(f"y_score must have a column for each score; got {matrix.shape}.")
        values = matrix.T if matrix.ndim == 2 else [matrix]
        return None, [
            as_numbers(Column(vector, f"Score {key}")) for key, vector in enumerate(values)
        ]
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


def named_scores(
    source: Any, data: Any, besides: object = None
) -> tuple[Sequence[Any] | None, Any]:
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


@dataclass(frozen=True, kw_only=True)
class PricedData(BinaryData):
    """What a false alarm would cost in each row, and what a miss would."""

    fp: Floats
    fn: Floats


def read_priced(
    y_true: Any, y_score: Any, options: Options, measure: Measure, prices: Prices
) -> PricedData:
    columns = price_columns(prices, options.data)
    data = read_binary(y_true, y_score, options, measure, columns.values())
    kept = {side: keep(column, data.kept) for side, column in columns.items()}
    amounts = amounts_of(prices, kept, len(data.truth))
    for side, side_amounts in amounts.items():
        _require_known_beforehand(side, side_amounts > 0, data.truth)
    return PricedData(**vars(data), fp=amounts["fp"], fn=amounts["fn"])


def _require_known_beforehand(side: str, is_paid: Bools, truth: Bools) -> None:
    """A loss that is filled in afterwards is 0 in every row of one class, and in few others."""
    for one_class in (truth, ~truth):
        if one_class.all() or is_paid[one_class].any():
            continue
        share = is_paid[~one_class].mean()
        if share > 0.5 and (1 - share) ** one_class.sum() < UNLIKELY:
            raise InputError(
                f"The cost {side} is 0 in every row of one class, so the rule could read the label "
                "from it. Give the amount that is known before the decision, or leave out ",
                Option("per_row"),
            )


def price_columns(prices: Prices, data: Any) -> dict[str, Column]:
    """Those that differ by row."""
    by_row = {side: given for side, given in prices.items() if not isinstance(given, float)}
    for given in by_row.values():
        if isinstance(given, str) and data is None:
            raise InputError(
                f"The rule reads each row's cost from the column {quoted(given)}. Pass a table "
                f"that has it, or data={{{quoted(given)}: amounts}}."
            )
    return {side: as_numbers(take_vector(given, side, data)) for side, given in by_row.items()}


def amounts_of(prices: Prices, columns: Mapping[str, Column], rows: int) -> dict[str, Floats]:
    return {
        side: non_negative(columns[side]) if side in columns else np.full(rows, given)
        for side, given in prices.items()
    }
