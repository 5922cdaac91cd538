"""Rows that can have several labels: reading them, and a source of tallies for each label."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from typing import Any

import numpy as np

from cutline.arrays import Array, Bools, Floats, Indices
from cutline.data.binary import read_truth
from cutline.data.cautions import Caution
from cutline.data.checked import (
    CheckedData,
    Origin,
    are_ignored,
    complete_codes,
    ignored_labels,
    side_columns,
)
from cutline.data.columns import Column, missing_mask, require_same_length, resolved, take_vector
from cutline.data.containers import unpacked
from cutline.data.entries import Entries, forced_by_rank, from_lists, numbered, read_entries
from cutline.data.labels import Coded, encode, positions, with_usual_spellings, zeros_and_ones
from cutline.data.names import Names, name_key, usual_spellings
from cutline.data.numbers import DROP_REMEDY, as_numbers, finite_range, score_scale
from cutline.data.values import Label, plain_label
from cutline.errors import InputError
from cutline.measures import Counts, Goal
from cutline.messages import Message, Option, Row, counted, listed, quoted
from cutline.options import Options
from cutline.tally.sources import KeyedSources, Rows

ABSENT_REMEDY = Message(DROP_REMEDY, " Or give the scores in a sparse form, which may lack some.")


@dataclass(frozen=True)
class MultilabelData(CheckedData):
    """Scores and true labels. ``long`` names the id and label columns of a long table.

    ``unknown`` are the cells whose truth is missing. They count as neither right nor wrong.
    """

    scores: Entries
    positives: Entries
    long: tuple[str, str] | None = None
    unknown: Entries | None = None

    @property
    def strata(self) -> Any:
        return self.positives.sparse().tocsr()

    @property
    def given_names(self) -> tuple[Label, ...] | None:
        """None if the labels are known by position only."""
        return self.scores.names

    def sources(self, goal: Goal) -> "LabelSources":
        bounds = (None, None) if goal.per_row else (goal.min_labels, goal.max_labels)
        always, never = forced_by_rank(self.scores, *bounds, goal.direction)
        return LabelSources(self, always, never, descending=goal.descending)

    @cached_property
    def hits(self) -> Bools:
        """Which stored scores are of true labels."""
        return self._among(self.positives)

    @cached_property
    def is_known(self) -> Bools | None:
        """Which stored scores have a truth; None if all do."""
        return None if self.unknown is None else ~self._among(self.unknown)

    def with_unknown(self, unknown: Entries) -> "MultilabelData":
        if not len(unknown.values):
            return self
        message = f"Left out {counted(len(unknown.values), 'cell')} whose truth is missing."
        cautions = (*self.origin.cautions, Caution("dropped_rows", message))
        return replace(self, unknown=unknown, origin=replace(self.origin, cautions=cautions))

    def _among(self, cells: Entries) -> Bools:
        scores = self.scores
        hits = np.zeros(len(scores.values), dtype=bool)
        wanted = cells.labels.astype(np.intp) * scores.row_count + cells.rows
        if scores.stored_rows is None:
            hits[wanted] = True
        elif hits.size:
            stored = np.repeat(np.arange(scores.label_count) * len(scores), np.diff(scores.starts))
            stored += scores.stored_rows
            found = np.minimum(stored.searchsorted(wanted), len(stored) - 1)
            hits[found[stored[found] == wanted]] = True
        return hits


def read_multilabel(
    y_true: Any, y_score: Any, options: Options, *, label_sets: bool
) -> MultilabelData:
    """From a truth and scores with one row for each example."""
    scores = read_entries(y_score, "y_score")
    ignored = ignored_labels(options)
    if label_sets:
        truth, kept = _from_label_sets(y_true, scores.names or (), options)
    else:
        truth = read_entries(y_true, "y_true")
        kept = np.ones(len(truth), dtype=bool)
    side = side_columns(options)
    truth_rows = Column(np.empty((len(truth), 0)), "y_true")
    require_same_length(truth_rows, Column(np.empty((len(scores), 0)), "y_score"), *side.values())
    marks = [] if label_sets else _marks_of_unknown(ignored)
    marks += [np.nan] if options.drop_missing else []
    if marks:
        n_unknown = np.bincount(truth.places(_is_marked(truth, marks))[0], minlength=len(truth))
        kept &= n_unknown < max(truth.label_count, 1)
    if options.drop_missing:
        others = (unpacked(resolved(other, options.data)) for other in options.alongside)
        matrices = [scores, *(read_entries(other, "y_score") for other in others)]
        kept &= _complete_rows(matrices, side.values())
    if not kept.all():
        truth = truth[kept]
        scores = scores[kept]
    gaps = _is_marked(truth, marks) if marks else None
    known = truth if gaps is None else replace(truth, values=np.where(gaps, 0, truth.values))
    data = _checked(*_aligned(scores, true_labels(known), open_ended=label_sets))
    if gaps is not None:
        unknown = true_labels(replace(truth, values=gaps))
        data = data.with_unknown(_aligned(scores, unknown, open_ended=label_sets)[1])
    return data.with_side_columns(side, None if kept.all() else kept)


def _marks_of_unknown(ignored: list[Label | None]) -> list[float]:
    """The values that ``ignore_labels`` names in a matrix of zeros and ones, such as -1."""
    marks = []
    for label in ignored:
        try:
            mark = np.nan if label is None else float(name_key(label))
        except ValueError:
            mark = None
        if mark is None or mark in (0, 1):
            raise InputError(
                Option("ignore_labels"),
                " names the value of cells whose truth is unknown, such as -1; got "
                f"{quoted(label)}. To leave out a label, leave out its columns.",
            )
        marks.append(mark)
    return marks


def _is_marked(truth: Entries, marks: list[float]) -> Bools:
    is_marked = np.isin(truth.values, marks)
    return is_marked | missing_mask(truth.values) if np.isnan(marks).any() else is_marked


def read_long(
    y_true: Any, y_score: Any, options: Options, known_labels: Iterable[Label] = ()
) -> MultilabelData:
    """From a table with a line for each row and label. A true label may have an empty score."""
    labels = take_vector(y_true, "y_true", options.data)
    scores = as_numbers(take_vector(y_score, "y_score", options.data))
    keys = options.row_id, options.label_name
    ids, lines = long_lines(*keys, options.data, scores, known_labels)
    require_same_length(labels, scores)
    known_truth, _, _, known = read_truth(labels, [], options)
    known = np.ones(len(labels), dtype=bool) if known is None else known
    truth = known.copy()
    truth[known] = known_truth
    scored = ~((truth | ~known) & missing_mask(scores.values))
    filled = replace(scores, values=np.where(scored, scores.values, 0))
    finite_range(filled, "Fill it in, or delete the line.")
    entries = lines.holding(scores.values).where(scored[lines.values])
    positives = lines.holding(truth).where(truth[lines.values])
    side = {name: _one_for_each_id(column, ids) for name, column in side_columns(options).items()}
    data = _checked(entries, positives).with_side_columns(side, None)
    data = data.with_unknown(lines.holding(~known).where(~known[lines.values]))
    return replace(data, long=keys if all(isinstance(key, str) for key in keys) else None)


def long_lines(
    row_id: Any, label_name: Any, data: Any, scores: Column, known_labels: Iterable[Label]
) -> tuple[Coded, Entries]:
    """Each line's row, and a long table's lines as `numbered` entries."""
    columns = take_vector(row_id, "row_id", data), take_vector(label_name, "label_name", data)
    require_same_length(scores, *columns)
    ids, names = (complete_codes(c, encode(c), remedy="Fill it in.") for c in columns)
    names = with_usual_spellings(names, known_labels)
    pairs = ids.codes * len(names.classes) + names.codes
    order = np.argsort(pairs, kind="stable")
    if (repeats := order[1:][np.diff(pairs[order]) == 0]).size:
        line = repeats.min()
        raise InputError(
            f"Row {quoted(ids.classes[ids.codes[line]])} has the label "
            f"{quoted(names.classes[names.codes[line]])} again ",
            scores.at(line),
            ". Keep one line.",
        )
    return ids, numbered(ids.codes, names.codes, len(ids.classes), names.classes)


def _one_for_each_id(column: Column, ids: Coded) -> Column:
    coded = complete_codes(column, encode(column), remedy="Fill it in.")
    require_same_length(column, Column(ids.codes, "row_id"))
    first = np.unique(ids.codes, return_index=True)[1]
    if (differs := np.flatnonzero(coded.codes != coded.codes[first][ids.codes])).size:
        fault = Message(f"{column.title} changes within one row id, ", column.at(differs[0]))
        raise InputError(fault, ". Give all lines of an id the same value.")
    return replace(column, values=column.values[first])


def _checked(scores: Entries, positives: Entries) -> MultilabelData:
    if not (scores.row_count and scores.label_count):
        raise InputError("There are no rows, or no labels. Give at least one of each.")
    scale = score_scale(scores.column("y_score"), ABSENT_REMEDY)
    names = scores.names or tuple(range(scores.label_count))
    return MultilabelData(scores, positives, names=names, scale=scale, origin=Origin(len(scores)))


def _from_label_sets(
    truth: Any, scored: Sequence[Label], options: Options
) -> tuple[Entries, Bools]:
    """The true labels, spelt as the ``scored`` ones, and which rows hold none to be ignored."""
    for row, labels in enumerate(truth):
        if not isinstance(labels, list | tuple | set | frozenset | np.ndarray):
            fault = f"y_true must list each row's labels, but has {quoted(labels)} "
            raise InputError(fault, Row(row), ". Use an empty list for a row with none.")
    sets = [set(map(plain_label, labels)) for labels in truth]
    sizes = Counter(chain.from_iterable(sets))
    ignored = set(compress(sizes, are_ignored(sizes, options)))
    kept = np.array([labels.isdisjoint(ignored) for labels in sets], dtype=bool)
    # The scores' names take part with no rows, so that they prevail even if no row has them so.
    usual = usual_spellings([*sizes, *scored], [*sizes.values(), *[0] * len(scored)], scored)
    if respelt := {
        name: spelling for name, spelling in zip(sizes, usual, strict=False) if spelling != name
    }:
        sets = [{respelt.get(label, label) for label in labels} for labels in sets]
    entries = from_lists(
        [labels if is_kept else set() for labels, is_kept in zip(sets, kept, strict=True)]
    )
    return entries.holding(np.ones(len(entries.values), dtype=bool)), kept


def _complete_rows(matrices: list[Entries], side: Iterable[Column]) -> Bools:
    """Those with every score, and with a value in every other column."""
    kept = np.ones(len(matrices[0]), dtype=bool)
    for entries in matrices:
        kept[entries.places(missing_mask(entries.values))[0]] = False
    for column in side:
        kept &= ~missing_mask(column.values)
    return kept


def true_labels(truth: Entries) -> Entries:
    """The ones of a truth that may hold only zeros and ones."""
    ones = zeros_and_ones(truth.values)
    if ones is None:
        odd = np.flatnonzero((truth.values != 0) & (truth.values != 1))[0]
        raise InputError(
            f"y_true must hold 0 or 1 for each label, but has {truth.values[odd]:g} ",
            truth.column("y_true").at(odd),
            ". Correct it; if it is unknown, make it missing and use ",
            Option("drop_missing", True),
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
    score_names = scores.names or tuple(range(scores.label_count))
    scored = Names(score_names)
    places = scored.find(true_names := positives.names or ())
    unscored = [name for name, place in zip(true_names, places, strict=True) if place is None]
    if len(set(places) - {None}) + len(unscored) < len(places):
        raise InputError(f"Two columns of the truth are for one label: {listed(true_names)}.")
    if alike := scored.look_alikes(unscored):
        raise InputError(
            f"The truth has {listed(alike)} where the scores have {listed(alike.values())}. "
            "Spell each label one way."
        )
    if scores.stored_rows is None or scores.names is None:
        unlabelled = (
            []
            if open_ended
            else [score_names[key] for key in set(range(len(score_names))) - set(places)]
        )
        if unscored or unlabelled:
            raise InputError(
                f"Labels are matched by name, but {listed(unscored or unlabelled)} has no "
                f"{'score' if unscored else 'truth'} column. Name the columns alike."
            )
    names = (*score_names, *unscored)
    moved = positions(positives.names or (), names, "has no score column")
    starts = np.r_[scores.starts, np.full(len(unscored), scores.starts[-1])]
    placed = numbered(positives.rows, moved[positives.labels], len(scores), names)
    return replace(scores, starts=starts, names=names), placed.holding(positives.values)


class LabelSources(KeyedSources):
    """``free`` holds the entries that a threshold decides, and ``hits`` says which are true.

    ``always`` and ``never`` mark the entries that are flagged, or not, whatever the threshold.
    """

    def __init__(
        self, data: MultilabelData, always: Bools | None, never: Bools | None, *, descending: bool
    ) -> None:
        self.data = data
        self.descending = descending
        self.always = np.zeros(data.hits.shape, dtype=bool) if always is None else always
        self.free = data.scores
        self.hits = data.hits
        self._fixed: Floats | None = None
        is_whole = data.scores.stored_rows is None and data.unknown is None
        if is_whole and always is None and data.weights is None:
            return
        free = ~self.always if never is None else ~self.always & ~never
        if data.is_known is not None:
            self.always = self.always & data.is_known
            free &= data.is_known
        channels: list[Floats | None] = [None]
        if data.weights is not None:
            free &= data.weights[data.scores.rows] > 0
            channels = [np.sign(data.weights), data.weights, data.weights**2]
        self._fixed = np.array([self._fixed_sums(free, weights) for weights in channels])
        if not free.all():
            self.free = data.scores.where(free)
            self.hits = data.hits[free]

    def __len__(self) -> int:
        return self.free.label_count

    @property
    def stored(self) -> Indices:
        """How many entries each label's threshold decides."""
        return np.diff(self.free.starts)

    @cached_property
    def positives(self) -> Floats:
        """Each label's positives, scored or not."""
        true = self.data.positives
        weights = None if self.data.weights is None else self.data.weights[true.rows]
        return np.bincount(true.labels, weights, len(self)).astype(np.float64)

    def source(self, key: int | None) -> Rows:
        span = slice(None) if key is None else self.free.span(key)
        weights = None if self.data.weights is None else self.data.weights[self.free.rows[span]]
        return Rows(self.hits[span], self.free.values[span], self.data.scale, weights)

    def fixed(self, key: int | None) -> Floats | None:
        if self._fixed is None:
            return None
        return self._fixed.sum(axis=-1) if key is None else self._fixed[..., key]

    def _fixed_sums(self, free: Bools, weights: Floats | None) -> Floats:
        """Shape (2 classes, always or never flagged, labels)."""
        always = Marks.from_flags(self.data, self.always).by_label(weights)
        reachable = self.always | free
        if weights is not None:
            at_most = Marks.from_flags(self.data, reachable).by_label(weights)
            return np.array([[always.fp, at_most.tn], [always.tp, at_most.fn]])
        # Counted from running totals, since listing the places of millions of entries is costly.
        starts = self.data.scores.starts
        tp = np.diff((reachable & self.data.hits).nonzero()[0].searchsorted(starts))
        fp = np.diff(starts) - np.diff((~reachable).nonzero()[0].searchsorted(starts)) - tp
        return np.array([[always.fp, always.negatives - fp], [always.tp, always.positives - tp]])


@dataclass(frozen=True)
class Marks:
    """Where the flags are, which are right, and where the positives are, as (rows, labels).

    The ``unknown`` cells count for nothing.
    """

    flagged: tuple[Indices, Indices]
    right: Bools
    positives: tuple[Indices, Indices]
    shape: tuple[int, int]
    unknown: tuple[Indices, Indices] | None = None

    @classmethod
    def from_flags(cls, data: "MultilabelData", flags: Bools) -> "Marks":
        positives = data.positives.rows, data.positives.labels
        shape = data.scores.row_count, data.scores.label_count
        unknown = None if data.unknown is None else (data.unknown.rows, data.unknown.labels)
        flags = flags if data.is_known is None else flags & data.is_known
        return cls(data.scores.places(flags), data.hits[flags], positives, shape, unknown)

    @classmethod
    def from_classes(cls, truth: Indices, predicted: Indices, classes: int) -> "Marks":
        rows = np.arange(len(truth))
        return cls((rows, predicted), predicted == truth, (rows, truth), (len(truth), classes))

    def by_label(self, weights: Floats | None) -> Counts:
        """Each label's counts over the rows."""
        return self.by_unit(weights, np.zeros(self.shape[0], np.intp), 1).map(lambda cell: cell[0])

    def by_unit(self, weights: Floats | None, unit: Indices, units: int) -> Counts:
        """Counts with shape (units, labels)."""
        labels = self.shape[1]

        def total(places: tuple[Indices, Indices], kind: int | Bools = 0) -> Floats:
            """Shape (2 kinds, units, labels)."""
            row, label = places
            cell = label if units == 1 else unit[row] * labels + label
            row_weights = None if weights is None else weights[row]
            sums = np.bincount(2 * cell + kind, row_weights, 2 * units * labels).astype(np.float64)
            return np.moveaxis(sums.reshape(units, labels, 2), -1, 0)

        fp, tp = total(self.flagged, self.right)
        everything: Array = np.bincount(unit, weights, units)[:, None]
        if self.unknown:
            everything = _rest(everything, total(self.unknown)[0])
        positives = total(self.positives)[0]
        return Counts(tp, fp, _rest(positives, tp), _rest(_rest(everything, positives), fp))

    def by_row(self) -> Counts:
        """Each row's counts over its labels."""
        rows, labels = self.shape
        tp = np.bincount(self.flagged[0][self.right], minlength=rows)
        fp = np.bincount(self.flagged[0], minlength=rows) - tp
        fn = np.bincount(self.positives[0], minlength=rows) - tp
        unknown = np.bincount(self.unknown[0], minlength=rows) if self.unknown else 0
        return Counts(tp, fp, fn, labels - unknown - tp - fp - fn)


def _rest(whole: Array, part: Array) -> Floats:
    """A difference of sums, in which rounding must not turn a 0/0 into a value."""
    return np.where(whole - part > 1e-13 * whole, whole - part, 0.0)
