"""Checked data for rows that can have several labels."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.errors import InputError, listed, quoted
from cutline.inputs.binary_data import Origin, read_truth, read_weights, side_columns
from cutline.inputs.coding import (
    Coded,
    Label,
    encode,
    label_order,
    look_alikes,
    plain_label,
    zeros_and_ones,
)
from cutline.inputs.columns import Column, missing_mask, require_same_length, take_vector
from cutline.inputs.dropping import Reading, complete_codes, read_keys
from cutline.inputs.entries import Entries, first_present, from_places, read_entries
from cutline.inputs.numbers import ScoreScale, as_numbers, score_scale

ABSENT_REMEDY = (
    "Fill it in, leave such rows out with `drop_missing=True`, or give the scores in a sparse "
    "form, in which one can be absent."
)


@dataclass(frozen=True)
class MultilabelData:
    """Scores and true labels. ``hits`` says which stored scores are of true labels."""

    scores: Entries
    positives: Entries
    hits: Bools
    scale: ScoreScale
    origin: Origin
    weights: Floats | None = None
    groups: Coded | None = None
    time: Coded | None = None
    kept: Bools | None = None
    long: tuple[str, str] | None = None

    task: ClassVar[str] = "multilabel"
    is_lazy: ClassVar[bool] = False

    @property
    def strata(self) -> Any:
        """The truth as a splitter sees it."""
        return self.positives.sparse().tocsr()

    @property
    def names(self) -> tuple[Label, ...]:
        return self.scores.names or tuple(range(self.scores.label_count))

    def take(self, rows: Any) -> "MultilabelData":
        """Some of the rows, by index or mask."""
        if isinstance(rows, slice):
            return self
        scores, positives = self.scores.take(rows), self.positives.take(rows)
        weights = None if self.weights is None else self.weights[rows]
        origin = replace(self.origin, rows=scores.row_count, dropped=0)
        hits = _hits(scores, positives)
        return MultilabelData(scores, positives, hits, self.scale, origin, weights, long=self.long)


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


def read_multilabel(
    y_true: Any, y_score: Any, reading: Reading, *, label_sets: bool
) -> MultilabelData:
    """From a truth and scores with one row for each example."""
    scores = read_entries(y_score, "y_score")
    truth = _from_label_sets(y_true) if label_sets else read_entries(y_true, "y_true")
    side = side_columns(reading)
    lengths = (
        Column(np.empty((e.row_count, 0)), n) for e, n in ((truth, "y_true"), (scores, "y_score"))
    )
    require_same_length(*lengths, *side.values())
    others = [read_entries(other, "y_score") for other in reading.alongside if reading.drop_missing]
    kept = _complete_rows([truth, scores, *others], side.values()) if reading.drop_missing else None
    if kept is not None:
        truth, scores = truth.take(kept), scores.take(kept)
    scores, positives = _aligned(scores, true_labels(truth), open_ended=label_sets)
    return _checked(scores, positives, side, kept)


def read_long(y_true: Any, y_score: Any, reading: Reading) -> MultilabelData:
    """From a table with a line for each row and label. A true label may have an empty score."""
    labels = take_vector(y_true, "y_true", reading.data)
    scores = as_numbers(take_vector(y_score, "y_score", reading.data))
    ids, names = long_keys(reading.row_id, reading.label_name, reading.data, scores)
    require_same_length(labels, scores)
    truth, *_ = read_truth(labels, [], replace(reading, drop_missing=False))
    scored = ~(truth & missing_mask(scores.values))
    score_scale(
        replace(scores, values=np.where(scored, scores.values, 0)),
        "Fill it in, or delete the line.",
    )
    shape = len(ids.classes), tuple(names.classes)
    lines = from_places(np.arange(len(truth)), ids.codes, names.codes, *shape)
    entries = replace(lines, values=scores.values[lines.values]).where(scored[lines.values])
    positives = replace(lines, values=truth[lines.values]).where(truth[lines.values])
    side = {name: _one_for_each_id(column, ids) for name, column in side_columns(reading).items()}
    data = _checked(entries, positives, side, None)
    origin = replace(data.origin, label_column=labels.name, score_column=scores.name)
    named = isinstance(reading.row_id, str) and isinstance(reading.label_name, str)
    return replace(
        data, origin=origin, long=(reading.row_id, reading.label_name) if named else None
    )


def long_keys(row_id: Any, label_name: Any, data: Any, scores: Column) -> tuple[Coded, Coded]:
    """Which row and which label each line of a long table is about."""
    columns = take_vector(row_id, "row_id", data), take_vector(label_name, "label_name", data)
    require_same_length(scores, *columns)
    ids, names = (complete_codes(c, encode(c), remedy="Fill it in.") for c in columns)
    pairs = ids.codes * len(names.classes) + names.codes
    order = np.argsort(pairs, kind="stable")
    if (repeats := order[1:][np.diff(pairs[order]) == 0]).size:
        line = repeats.min()
        raise InputError(
            f"Row {quoted(ids.classes[ids.codes[line]])} has the label "
            f"{quoted(names.classes[names.codes[line]])} again {scores.at(line)}. Keep one line."
        )
    return ids, names


def _one_for_each_id(column: Column, ids: Coded) -> Column:
    coded = complete_codes(column, encode(column), remedy="Fill it in.")
    require_same_length(column, Column(ids.codes, "row_id"))
    first = np.unique(ids.codes, return_index=True)[1]
    if (differs := np.flatnonzero(coded.codes != coded.codes[first][ids.codes])).size:
        raise InputError(
            f"{column.title} changes within one row id, {column.at(differs[0])}. Give all lines "
            "of an id the same value."
        )
    return replace(column, values=column.values[first])


def _checked(
    scores: Entries, positives: Entries, side: dict[str, Column], kept: Bools | None
) -> MultilabelData:
    if not (scores.row_count and scores.label_count):
        raise InputError("There are no rows, or no labels. Give at least one of each.")
    weights = read_weights(side.get("sample_weight"), kept)
    dropped = 0 if kept is None else int((~kept).sum())
    return MultilabelData(
        scores,
        positives,
        _hits(scores, positives),
        score_scale(scores.column("y_score"), ABSENT_REMEDY),
        Origin(scores.row_count, dropped, weighted=weights is not None),
        weights,
        read_keys(side.get("groups"), kept),
        read_keys(side.get("time"), kept),
        kept,
    )


def _from_label_sets(truth: Any) -> Entries:
    found = []
    for row, labels in enumerate(truth):
        if not isinstance(labels, list | tuple | set | frozenset | np.ndarray):
            raise InputError(
                f"y_true must list each row's labels, but has {quoted(labels)} at index {row}. "
                "Use an empty list for a row with none."
            )
        found += [(row, label) for label in set(map(plain_label, labels))]
    names = tuple(sorted({label for _, label in found}, key=label_order))
    position = {name: index for index, name in enumerate(names)}
    rows, labels = [row for row, _ in found], [position[label] for _, label in found]
    return from_places(np.ones(len(found), dtype=bool), rows, labels, len(truth), names)


def _complete_rows(matrices: list[Entries], side: Iterable[Column]) -> Bools | None:
    kept = np.ones(matrices[0].row_count, dtype=bool)
    for entries in matrices:
        kept[entries.places(missing_mask(entries.values))[0]] = False
    for column in side:
        kept &= ~missing_mask(column.values)
    return None if kept.all() else kept


def true_labels(truth: Entries) -> Entries:
    """The ones of a truth that may hold only zeros and ones."""
    ones = zeros_and_ones(truth.values)
    if ones is None:
        odd = np.flatnonzero((truth.values != 0) & (truth.values != 1))[0]
        raise InputError(
            f"y_true must hold 0 or 1 for each label, but has {truth.values[odd]:g} "
            f"{truth.column('y_true').at(odd)}. Correct it; if it is unknown, make it missing and "
            "use `drop_missing=True`."
        )
    rows, labels = truth.places(ones)
    starts = labels.searchsorted(np.arange(truth.label_count + 1))
    return Entries(np.ones(len(rows), dtype=bool), starts, rows, truth.row_count, truth.names)


def _aligned(scores: Entries, positives: Entries, *, open_ended: bool) -> tuple[Entries, Entries]:
    """The same labels in the same order: the scores', then any that only the truth has."""
    if not open_ended and (scores.names is None or positives.names is None):
        if scores.label_count != positives.label_count:
            raise InputError(
                f"y_true has {positives.label_count:,} labels but y_score has "
                f"{scores.label_count:,}. Give both a column for each label."
            )
        names = scores.names or positives.names
        return replace(scores, names=names), replace(positives, names=names)
    own = scores.names or tuple(range(scores.label_count))
    position = {str(name): index for index, name in enumerate(own)}
    unscored = [name for name in positives.names or () if str(name) not in position]
    if alike := look_alikes(unscored, position):
        raise InputError(
            f"The truth has {listed(alike)} where the scores have {listed(alike.values())}. "
            "Spell each label one way."
        )
    if scores.stored_rows is None or scores.names is None:
        true_names = set(map(str, positives.names or ()))
        unlabelled = [] if open_ended else [name for name in own if str(name) not in true_names]
        if unscored or unlabelled:
            raise InputError(
                f"Labels are matched by name, but {listed(unscored or unlabelled)} has no "
                f"{'score' if unscored else 'truth'} column. Name the columns alike."
            )
    names = (*own, *unscored)
    position = {str(name): index for index, name in enumerate(names)}
    moved = np.array([position[str(name)] for name in positives.names or ()], dtype=np.intp)
    starts = np.r_[scores.starts, np.full(len(unscored), scores.starts[-1])]
    placed = from_places(
        positives.values, positives.rows, moved[positives.labels], scores.row_count, names
    )
    return replace(scores, starts=starts, names=names), placed


def _hits(scores: Entries, positives: Entries) -> Bools:
    hits = np.zeros(len(scores.values), dtype=bool)
    wanted = positives.labels.astype(np.intp) * scores.row_count + positives.rows
    if scores.stored_rows is None:
        hits[wanted] = True
    elif hits.size:
        stored = np.repeat(np.arange(scores.label_count) * scores.row_count, np.diff(scores.starts))
        stored += scores.stored_rows
        found = np.minimum(stored.searchsorted(wanted), len(stored) - 1)
        hits[found[stored[found] == wanted]] = True
    return hits
