"""Checked data for rows that can have several labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cutline.arrays import Bools
from cutline.errors import InputError
from cutline.inputs.binary_data import read_truth
from cutline.inputs.cautions import Caution
from cutline.inputs.checked import CheckedData, Origin, side_columns
from cutline.inputs.coding import Coded, encode, look_alikes, positions, zeros_and_ones
from cutline.inputs.columns import Column, missing_mask, require_same_length, take_vector
from cutline.inputs.containers import unpacked
from cutline.inputs.dropping import complete_codes
from cutline.inputs.entries import Entries, from_lists, numbered, read_entries
from cutline.inputs.numbers import DROP_REMEDY, as_numbers, finite_range, score_scale
from cutline.inputs.same_value import plain_label
from cutline.inputs.shapes import resolved
from cutline.messages import Message, Option, Row, counted, listed, quoted
from cutline.options import Settings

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
        cautions = (*self.origin.cautions, Caution("unknown_labels", message))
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
    y_true: Any, y_score: Any, settings: Settings, *, label_sets: bool
) -> MultilabelData:
    """From a truth and scores with one row for each example."""
    scores = read_entries(y_score, "y_score")
    truth = _from_label_sets(y_true) if label_sets else read_entries(y_true, "y_true")
    side = side_columns(settings)
    truth_rows = Column(np.empty((len(truth), 0)), "y_true")
    require_same_length(truth_rows, Column(np.empty((len(scores), 0)), "y_score"), *side.values())
    kept = None
    if settings["drop_missing"]:
        others = (unpacked(resolved(other, settings["data"])) for other in settings["alongside"])
        matrices = [scores, *(read_entries(other, "y_score") for other in others)]
        kept = _complete_rows(truth, matrices, side.values())
    if kept is not None:
        truth = truth[kept]
        scores = scores[kept]
    gaps = missing_mask(truth.values) if settings["drop_missing"] else None
    known = truth if gaps is None else replace(truth, values=np.where(gaps, 0, truth.values))
    data = _checked(*_aligned(scores, true_labels(known), open_ended=label_sets))
    if gaps is not None:
        unknown = true_labels(replace(truth, values=gaps))
        data = data.with_unknown(_aligned(scores, unknown, open_ended=label_sets)[1])
    return data.with_side_columns(side, kept)


def read_long(y_true: Any, y_score: Any, settings: Settings) -> MultilabelData:
    """From a table with a line for each row and label. A true label may have an empty score."""
    labels = take_vector(y_true, "y_true", settings["data"])
    scores = as_numbers(take_vector(y_score, "y_score", settings["data"]))
    keys = settings["row_id"], settings["label_name"]
    ids, lines = long_lines(*keys, settings["data"], scores)
    require_same_length(labels, scores)
    known_truth, _, _, known = read_truth(labels, [], settings)
    known = np.ones(len(labels), dtype=bool) if known is None else known
    truth = known.copy()
    truth[known] = known_truth
    scored = ~((truth | ~known) & missing_mask(scores.values))
    filled = replace(scores, values=np.where(scored, scores.values, 0))
    finite_range(filled, "Fill it in, or delete the line.")
    entries = lines.holding(scores.values).where(scored[lines.values])
    positives = lines.holding(truth).where(truth[lines.values])
    side = {name: _one_for_each_id(column, ids) for name, column in side_columns(settings).items()}
    data = _checked(entries, positives).with_side_columns(side, None)
    data = data.with_unknown(lines.holding(~known).where(~known[lines.values]))
    return replace(data, long=keys if all(isinstance(key, str) for key in keys) else None)


def long_lines(row_id: Any, label_name: Any, data: Any, scores: Column) -> tuple[Coded, Entries]:
    """Each line's row, and a long table's lines as `numbered` entries."""
    columns = take_vector(row_id, "row_id", data), take_vector(label_name, "label_name", data)
    require_same_length(scores, *columns)
    ids, names = (complete_codes(c, encode(c), remedy="Fill it in.") for c in columns)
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


def _from_label_sets(truth: Any) -> Entries:
    for row, labels in enumerate(truth):
        if not isinstance(labels, list | tuple | set | frozenset | np.ndarray):
            fault = f"y_true must list each row's labels, but has {quoted(labels)} "
            raise InputError(fault, Row(row), ". Use an empty list for a row with none.")
    entries = from_lists([set(map(plain_label, labels)) for labels in truth])
    return entries.holding(np.ones(len(entries.values), dtype=bool))


def _complete_rows(truth: Entries, matrices: list[Entries], side: Iterable[Column]) -> Bools | None:
    """Those with every score, and with the truth of some label."""
    gaps = np.bincount(truth.places(missing_mask(truth.values))[0], minlength=len(truth))
    kept = gaps < max(truth.label_count, 1)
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
    own = scores.names or tuple(range(scores.label_count))
    scored = set(map(str, own))
    unscored = [name for name in positives.names or () if str(name) not in scored]
    if alike := look_alikes(unscored, scored):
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
    moved = positions(positives.names or (), names, "has no score column")
    starts = np.r_[scores.starts, np.full(len(unscored), scores.starts[-1])]
    placed = numbered(positives.rows, moved[positives.labels], len(scores), names)
    return replace(scores, starts=starts, names=names), placed.holding(positives.values)
