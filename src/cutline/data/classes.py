"""Checked data for one true class a row: with a score for each class, or with one for all."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Any

import numpy as np

from cutline.arrays import ALL_ROWS, Array, Bools, Floats, Indices, Selector
from cutline.data.cautions import Caution, require_fitting_columns
from cutline.data.checked import (
    CheckedData,
    Origin,
    complete_codes,
    ignored_labels,
    keep,
    kept_rows,
    require_rows,
    side_columns,
)
from cutline.data.columns import (
    Column,
    is_records,
    is_sparse,
    resolved,
    take_column,
    take_vector,
    width,
)
from cutline.data.containers import ROUNDING, SAMPLE_ROWS, ScoreTable, read_scores
from cutline.data.entries import names_of
from cutline.data.labels import (
    Coded,
    as_label_array,
    encode,
    infer_positive,
    positions,
    with_usual_spellings,
    zeros_and_ones,
)
from cutline.data.names import match_names, near_key
from cutline.data.numbers import as_numbers, score_scale
from cutline.data.values import Label, plain_label
from cutline.errors import InputError, OneClassError, must_be
from cutline.messages import Message, Option, Wording, listed, quoted
from cutline.options import Options

# So many rows of a tagger's would hardly all have exactly one tag.
MIN_ONE_HOT = 30

MAX_CLASSES = 200


@dataclass(frozen=True)
class MulticlassData(CheckedData):
    """``truth`` is each row's position in ``names``, the classes of the score columns."""

    truth: Indices
    scores: Array

    @property
    def strata(self) -> Array:
        return self.truth

    @property
    def averaged(self) -> Bools:
        """Which classes an average is over."""
        return np.array([name != self.origin.background for name in self.names])


@dataclass(frozen=True)
class TopClassData(MulticlassData):
    """``top`` is each row's best-scored class. The way out is among the ``names``, at ``way_out``.

    It is the last one if it has no score column. It is an action unless it ``is_a_class``.
    """

    top: Indices
    top_score: Floats
    way_out: int
    is_a_class: bool

    @property
    def classes(self) -> tuple[Label, ...]:
        """Those that have scores."""
        return self.names[: self.scores.shape[1]]

    @property
    def averaged(self) -> Bools:
        is_action = (np.arange(len(self.names)) == self.way_out) & (not self.is_a_class)
        return np.asarray(super().averaged & ~is_action)

    def without_way_out(self) -> MulticlassData:
        """For rows whose classes all have scores."""
        shared = {field.name: getattr(self, field.name) for field in fields(MulticlassData)}
        return replace(MulticlassData(**shared), names=self.classes)


def read_top_class(y_true: Any, table: ScoreTable, options: Options) -> TopClassData:
    """As `read_multiclass`, with ``options.otherwise`` as the way out."""
    if table.width < 2 and not table.lists_only_some:
        raise InputError(
            Option("otherwise"),
            " needs a score for each class. Of two classes, give both. Or for a band of unsure "
            "rows on one score, use ",
            Wording("cutline.triage.", "cutline triage."),
        )
    if table.lists_only_some:
        seen = encode(take_vector(y_true, "y_true", options.data)).classes
        left_out = [options.otherwise, *ignored_labels(options), *(table.classes or ())]
        unlisted = compress(seen, (place is None for place in match_names(seen, left_out)))
        classes = options.classes or (*(table.classes or ()), *unlisted)
        table = table.with_every_class(classes, descending=options.direction == "higher")
    data = read_multiclass(y_true, table, options)
    (way_out,) = match_names([options.otherwise], data.names)
    assert way_out is not None
    scores = data.scores
    top = scores.argmax(axis=1) if options.direction == "higher" else scores.argmin(axis=1)
    return TopClassData(
        **{field.name: getattr(data, field.name) for field in fields(data)},
        top=top,
        top_score=scores[np.arange(len(top)), top].astype(np.float64),
        way_out=way_out,
        is_a_class=way_out < table.width or bool((data.truth == way_out).any()),
    )


def read_multiclass(y_true: Any, table: ScoreTable, options: Options) -> MulticlassData:
    """Check the truth, and match each score column to a class."""
    labels = take_vector(y_true, "y_true", options.data)
    scores: Column = table
    side = side_columns(options)
    require_rows(labels, scores, *side.values())
    named = table.classes or options.classes
    # Classes such as the letters "A" and "a" stay apart, if each has a column of scores.
    coded = encode(labels)
    if named or len(coded.classes) > table.width:
        coded = with_usual_spellings(coded, named or (), near_key)
    kept = kept_rows(coded, [scores, *side.values()], options)
    # A class that is ignored may still have its column, but a mark such as -100 has none.
    if (
        options.otherwise is None
        and len(coded.classes) == 2
        and named
        and set(match_names(named, coded.classes)) == {None}
    ):
        fault = (
            f"There are two classes, and the scores {listed(named)}. Give one, or join them with "
        )
        raise InputError(fault, Option("combine", "any"))
    all_seen = coded.classes
    coded = complete_codes(labels, coded, kept)
    width = scores.values.shape[1]
    seen = all_seen if len(all_seen) == width else coded.classes
    scores = keep(scores, kept)
    if options.otherwise is None:
        names = _column_classes(named, seen, width, may_lack_zero=not options.checks_fit)
    else:
        names = _with_way_out(named, coded, scores.values, options)
    _require_columns(coded.classes, names, options)
    truth = positions(coded.classes, names, "has no score column")[coded.codes]
    scale = score_scale(scores)
    if options.checks_fit:
        descending = options.direction == "higher"
        _require_kept_classes(table, names, kept, options)
        _require_unsorted(scores)
        scored: Selector = ALL_ROWS if truth.max() < width else truth < width
        if len(truth[scored]):
            require_fitting_columns(
                truth[scored],
                scores.values[scored],
                names[:width],
                descending=descending,
                are_named=bool(named),
            )
    origin = _with_background(Origin(len(truth)), names, options.background)
    data = MulticlassData(truth, scores.values, names=names, scale=scale, origin=origin)
    return data.with_side_columns(side, kept)


def _with_way_out(
    named: Sequence[Label] | None, truth: Coded, scores: Array, options: Options
) -> tuple[Label, ...]:
    """The classes of the columns, and then the way out unless it is one of them."""
    way_out, seen, width = plain_label(options.otherwise), truth.classes, scores.shape[1]
    (place,) = match_names([way_out], seen)
    if place is not None:
        way_out = seen[place]
        # As many classes as columns may also mean that these rows lack one that has a column.
        rows = scores[truth.codes == place] * (1 if options.direction == "higher" else -1)
        is_past_columns = 0 in seen and type(way_out) is int and way_out not in range(width)
        is_chosen = np.bincount(rows.argmax(axis=1)).argmax() == place
        has_column = len(seen) == width and is_chosen and not is_past_columns
        if not (has_column or named):
            seen = [label for label in seen if label != way_out]
    names = _column_classes(named, seen, width, may_lack_zero=not options.checks_fit)
    return names if match_names([way_out], names) != [None] else (*names, way_out)


def _require_columns(seen: Sequence[Label], names: Sequence[Label], options: Options) -> None:
    places = match_names(seen, names)
    lacking = [label for label, place in zip(seen, places, strict=True) if place is None]
    if len(lacking) == 1 and len(seen) > 2:
        raise InputError(
            f"{quoted(lacking[0])} has no score column. There are: {listed(names)}. Correct the "
            "name, or add its scores. If it stands for none of the classes, give it as ",
            Option("otherwise", lacking[0]),
        )


def _with_background(origin: Origin, names: tuple[Label, ...], given: Any) -> Origin:
    if given is None:
        return origin
    background = names[positions([given], names, "has no score column")[0]]
    message = f"Averages leave out the class {quoted(background)}. Its rows still count."
    return replace(origin, background=background, cautions=(Caution("read_as", message),))


def _require_unsorted(scores: Column) -> None:
    head = scores.values[:SAMPLE_ROWS]
    if len(head) >= MIN_ONE_HOT and head.shape[1] > 2 and (head[:, :-1] >= head[:, 1:]).all():
        raise InputError(
            f"In {scores.title} each row is sorted from its best score, so a column is no one "
            "class. Give each row as a mapping from class to score."
        )


def _require_kept_classes(
    table: ScoreTable, names: tuple[Label, ...], kept: Bools | None, options: Options
) -> None:
    """Without the rows of a class that the model predicts, a rule learns never to choose it."""
    if kept is None:
        return
    left_out = table.values[~kept] * (1 if options.direction == "higher" else -1)
    chosen = np.bincount(left_out.argmax(axis=1), minlength=len(names))
    for place in match_names(ignored_labels(options), names):
        if place is not None and chosen[place] > len(left_out) / len(names):
            raise InputError(
                f"The model predicts the class {quoted(names[place])}, so without its rows no "
                "false alarm on them would count. To leave it out of the average and keep its "
                "rows, use ",
                Option("background", names[place]),
                " in place of ",
                Option("ignore_labels"),
                ". If such rows will never come, leave out its scores too.",
            )


def one_hot_classes(truth: Any, scores: Any) -> tuple[Array, ScoreTable] | None:
    """Each row's class and the scores, if the truth is one-hot and the scores are by class."""
    if is_sparse(truth) or is_sparse(scores) or is_records(scores) or width(scores) != width(truth):
        return None
    ones = zeros_and_ones(as_numbers(take_column(truth, "y_true")).values)
    if ones is None or not len(ones) or (ones.sum(axis=1) != 1).any():
        return None
    table = read_scores(scores, None)
    values = table.values[~np.isnan(table.values).any(axis=1)]
    is_softmax = np.allclose(values.sum(axis=1), 1, atol=ROUNDING * math.sqrt(table.width))
    # Probabilities that do not sum to 1 are a tagger's. Logits do not tell, but many rows do.
    are_logits = len(values) >= MIN_ONE_HOT and not 0 <= values.min() <= values.max() <= 1
    names = names_of(truth) or table.classes or tuple(range(table.width))
    # Two tags that exclude each other need no positive class, so logits alone do not ask for one.
    if not (is_softmax or (are_logits and (len(names) > 2 or infer_positive(names) is not None))):
        return None
    return as_label_array(names)[ones.argmax(axis=1)], replace(
        table, classes=table.classes or names
    )


def _column_classes(
    named: Sequence[Label] | None, seen: list[Label], columns: int, *, may_lack_zero: bool
) -> tuple[Label, ...]:
    """The class of each score column.

    Integer labels are taken as column positions only if 0 is among them, since they might count
    from 1. ``may_lack_zero`` waives that, for a training batch, which can lack any class.
    """
    if named is not None and len(named) == columns:
        are_numbers = all(type(label) is int for label in seen)
        column_labels = (
            int(name) if are_numbers and str(name).isdecimal() else name for name in named
        )
        pairs = zip(match_names(named, seen), column_labels, strict=True)
        return tuple(name if index is None else seen[index] for index, name in pairs)
    if len(seen) == columns:
        return tuple(seen)
    are_positions = all(type(label) is int and 0 <= label < columns for label in seen)
    if are_positions and (may_lack_zero or 0 in seen):
        return tuple(range(columns))
    raise InputError(
        f"y_score has {columns:,} columns, but y_true holds {listed(seen)}, so which column is "
        "which class is unclear. Give the scores as a frame or dict, named by class.",
        Message(" Name a true class that has no column with ", Option("otherwise"))
        if len(seen) > columns
        else "",
    )


def read_ordered(y_true: Any, y_score: Any, options: Options) -> MulticlassData:
    """Its names are the classes from the lowest, and it has one score a row."""
    labels = take_vector(y_true, "y_true", options.data)
    scores = as_numbers(take_vector(y_score, "y_score", options.data))
    side = side_columns(options)
    require_rows(labels, scores, *side.values())
    coded = with_usual_spellings(encode(labels), key=near_key)
    kept = kept_rows(coded, [scores, *side.values()], options)
    coded = complete_codes(labels, coded, kept)
    if (order := options.order) is None:
        order = declared_order(resolved(y_true, options.data))
    names = _in_order(coded.classes, order, labels.title)
    position = {near_key(name): index for index, name in enumerate(names)}
    if others := [label for label in coded.classes if near_key(label) not in position]:
        raise InputError(
            f"{labels.title} holds {listed(others)}, which is not among {listed(names)}. Correct "
            "it, tune with every class in ",
            Option("order"),
            ", or leave it out with ",
            Option("ignore_labels", ...),
        )
    truth = np.array([position[near_key(label)] for label in coded.classes])[coded.codes]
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
        as_seen = {near_key(label): label for label in seen}
        names = [as_seen.get(near_key(name), plain_label(name)) for name in order]
        if len(set(map(near_key, names))) < len(names):
            raise must_be("order", "a list that names each class once", names)
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"{title} holds {len(names):,} classes, and {MAX_CLASSES} is the limit. If they are "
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
