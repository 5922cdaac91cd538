"""Reading a rule's inputs from whatever holds them in memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from cutline.arrays import Array, Bools
from cutline.data.binary import named_scores, several_scores
from cutline.data.checked import complete_codes
from cutline.data.columns import (
    Column,
    column_names,
    lookup,
    matching_columns,
    require_same_length,
    resolved,
    take_vector,
)
from cutline.data.containers import (
    ROUNDING,
    UNNAMED_CLASS,
    ScorePair,
    ScoreTable,
    read_scores,
    unpacked,
    with_both_classes,
)
from cutline.data.labels import Coded, encode, positions
from cutline.data.names import match_names
from cutline.data.numbers import as_numbers, finite_range, non_negative
from cutline.data.values import Label
from cutline.errors import InputError
from cutline.messages import Message, Option, Wording, listed, quoted
from cutline.rules.expression import Decision, Field, Greatest, Input, Score, takes_logarithms
from cutline.rules.in_numpy import Batch, require_no_negatives, rows_needing
from cutline.rules.locating import columns_of, require_lone, require_width
from cutline.rules.needs import Needs
from cutline.rules.record import Tuning
from cutline.rules.scale import MISSING_REMEDY, check_new_scores, refuse_one_logit

NEEDS_BY = Message("This rule has a threshold for each group. Give each row's with ", Option("by"))
_NO_ONE_SCORE = Message(
    "A missing score has no decision: fill it in, or ",
    Wording("leave the row out.", "leave such rows undecided with --allow-missing."),
)
_NEEDED_HERE = "The row reaches this stage, so it needs that. Fill it in."
_NO_COST = "A missing cost has no decision: fill it in, or leave the row out."


class Reader:
    """Reads the ``inputs`` of one rule's ``decision``, and checks them."""

    def __init__(
        self, decision: Decision, inputs: Sequence[Input], needs: Needs, tuning: Tuning | None
    ) -> None:
        self.decision = decision
        self.scores = [needed for needed in inputs if isinstance(needed, Score)]
        self.fields = [needed for needed in inputs if isinstance(needed, Field)]
        self.needs = needs
        self.tuning = tuning

    def read(self, y_score: Any, data: Any, by: Any) -> Batch:
        scores, first = self.unchecked_scores(y_score, data)
        fields = {field: _read_field(field, data, first) for field in self.fields}
        segments = None if self.needs.segments is None else _read_segments(by, data, first)
        has_one_each = self.needs.has_class_scores or first.values.ndim == 1
        if (fields or segments) and not has_one_each:
            raise InputError(f"y_score must have one value a row; got shape {first.values.shape}.")
        columns: dict[Input, Array] = dict(fields.items())
        columns.update((score, column.values) for score, column in scores.items())
        batch = Batch(len(first), columns, segments)
        self._check(scores, batch)
        return batch

    def unchecked_scores(self, y_score: Any, data: Any) -> tuple[dict[Score, Column], Column]:
        """Each score, and a column that has the batch's length even if the rule reads none."""
        if self.needs.has_class_scores:
            column = self._class_scores(y_score, data)
        elif self.scores == [Score()]:
            column = one_score(y_score, data, self.tuning)
            if (self.fields or self.needs.segments is not None) and column.values.shape[1:] == (1,):
                column = take_vector(column, "y_score")
        else:
            return self._several_scores(y_score, data)
        return {Score(): column}, column

    def _class_scores(self, y_score: Any, data: Any) -> Column:
        """A matrix, with its columns in the order of the classes."""
        classes = self.needs.classes or ()
        table = read_scores(under_their_keys(y_score, data, classes, self.tuning), None)
        if self.needs.has_way_out and table.is_listed:
            greatest = cast(Greatest, getattr(self.decision, "branches", [self.decision])[-1])
            table = table.with_every_class(classes, descending=greatest.direction == "higher")
            # A class that no tuning row listed has no threshold, and a row must not get it.
            positions(table.classes or (), classes, "is no class of the rule")
        finite_range(table, MISSING_REMEDY)
        if table.values.ndim != 2 or table.width != len(classes):
            raise InputError(
                f"The rule needs a score for each of its {len(classes):,} classes in every row; "
                "got "
                f"shape {table.values.shape}."
            )
        order = positions(classes, table.classes or classes, "has no score column")
        is_in_order = (order == np.arange(len(order))).all()
        return table if is_in_order else replace(table, values=table.values[:, order])

    def _several_scores(self, y_score: Any, data: Any) -> tuple[dict[Score, Column], Column]:
        names, table = named_scores(y_score, data)
        if names is None:
            _, every = several_scores(y_score, data, None)
            if len(every) == 1:
                require_lone(self.scores, self.needs)
                return dict.fromkeys(self.scores, every[0]), every[0]
            require_width(len(every), self.needs)
            return {score: every[score.position] for score in self.scores}, every[0]
        by_text = {str(name): name for name in names}
        if len(by_text) < len(names):
            raise InputError(f"A score is named twice in {listed(names)}. Give each once.")
        is_one_column = isinstance(y_score, str) and list(by_text) == [y_score]
        named = y_score if is_one_column or (isinstance(y_score, str) and "*" in y_score) else None
        chosen = columns_of(self.scores, named, self.needs, self.tuning, list(by_text))
        scores = {
            score: _one_of_several(score, lookup(table, by_text[name]), name)
            for score, name in zip(self.scores, chosen, strict=True)
        }
        if not (scores or names):
            raise InputError("Give the confidences by stage, each with a value for every row.")
        first, *others = scores.values() or [take_vector(lookup(table, names[0]), "y_score")]
        require_same_length(first, *others)
        return scores, first

    def _check(self, scores: dict[Score, Column], batch: Batch) -> None:
        """Every score must be finite in the rows whose decision reads it."""
        if takes_logarithms(self.decision):
            # First, so that this is an error, and not a warning of another scale as well.
            require_no_negatives(scores[Score()].values)
        if Score() in scores:
            remedy = MISSING_REMEDY if self.needs.has_class_scores else _NO_ONE_SCORE
            check_new_scores(scores[Score()], self.tuning, remedy)
            return
        needed: dict[Input, Bools] = {}
        if any(np.isnan(column.values).any() for column in scores.values()):
            for score, rows in rows_needing(self.decision, batch, np.ones(batch.rows, dtype=bool)):
                needed[score] = needed.get(score, rows) | rows
        for score, column in scores.items():
            if needed:
                column = _without_gaps_outside(column, needed.get(score, np.False_))
            remedy = _NEEDED_HERE if self.needs.stages else MISSING_REMEDY
            check_new_scores(column, score.tuning or self.tuning, remedy)


def _one_of_several(score: Score, values: Any, name: str) -> Column:
    if score.tuning and score.tuning.score_pair:
        return one_score(name, {name: values}, score.tuning)
    return as_numbers(take_vector(values, f"Column {quoted(name)}"))


def _without_gaps_outside(scores: Column, rows: Bools | np.bool_) -> Column:
    """A row that an earlier step settled needs no score here, so it takes another row's."""
    present = scores.values[np.isfinite(scores.values)]
    is_spared = np.isnan(scores.values) & ~rows
    return replace(
        scores, values=np.where(is_spared, present[0] if present.size else 0, scores.values)
    )


def _read_field(field: Field, data: Any, scores: Column) -> Array:
    if data is None:
        raise InputError(
            f"The rule reads each row's cost from the column {quoted(field.column)}. Pass a table "
            f"that has it, or data={{{quoted(field.column)}: amounts}}."
        )
    column = as_numbers(take_vector(field.column, field.column, data))
    require_same_length(scores, column)
    finite_range(column, _NO_COST)
    return non_negative(column)


def _read_segments(by: Any, data: Any, scores: Column) -> Coded:
    if by is None:
        raise InputError(NEEDS_BY)
    column = take_vector(by, "by", data)
    require_same_length(scores, column)
    return complete_codes(column, encode(column), remedy="Fill it in; any new name will do.")


def under_their_keys(y_score: Any, data: Any, keys: Sequence[Label], tuning: Tuning | None) -> Any:
    """Columns that all fit the pattern of tuning, such as p_*, under their labels or classes."""
    scores = unpacked(resolved(y_score, data))
    names = column_names(scores) or []
    pattern = (tuning.score_column if tuning else None) or "*"
    fitting = matching_columns(names, pattern)
    are_keys = set(map(str, names)) == set(map(str, keys))
    if fitting and len(fitting) == len(names) and not are_keys and pattern != "*":
        return {key: lookup(scores, name) for key, name in fitting.items()}
    return scores


def one_score(y_score: Any, data: Any, tuning: Tuning | None) -> Column:
    """The scores that a threshold applies to. Of a score for each class, it makes one."""
    table = read_scores(y_score, data)
    pair = tuning.score_pair if tuning else None
    if tuning and pair:
        _require_scores_of(pair, table, tuning)
        if pair.classes and table.container == "mapping":
            # One class's probability gives the other's, as in a row of labels and scores.
            table = replace(table, container="labelled")
    table = with_both_classes(table)
    if table.width == 2 and pair and (pair.classes or not table.classes):
        return pair.score(table)
    are_probabilities = table.width == 2 and np.allclose(table.values.sum(axis=1), 1, atol=ROUNDING)
    if tuning and table.width == 2 and (are_probabilities or pair):
        reading = tuning.pair_for(table) or pair
        if reading is not None:
            return replace(reading, is_difference=bool(pair and pair.is_difference)).score(table)
    # Any other matrix gets a decision for each element, as tags or pixels do.
    if (are_probabilities and len(table) > 1) or (
        table.width > 1 and table.container not in ("columns", "list")
    ):
        raise InputError(
            f"{table.title} has a score for each class, and the rule does not know which to read. "
            "Give the score that it was made for alone, or tune it on scores in this form."
        )
    return table


def _require_scores_of(pair: ScorePair, table: ScoreTable, tuning: Tuning) -> None:
    """Refuse what only looks like the pair of scores that a rule was tuned on."""
    if table.width == 1:
        refuse_one_logit(table.name, tuning)
    if table.container in ("mapping", "labelled") and UNNAMED_CLASS not in (pair.classes or ()):
        names = table.classes or ()
        places = match_names(names, pair.classes or names)
        if others := [name for name, place in zip(names, places, strict=True) if place is None]:
            raise InputError(
                f"{table.title} has scores for {listed(others)}, but the rule was tuned on "
                f"{listed(pair.classes or ())}. Give scores of the same model, or tune again."
            )
    if table.width == 2 and not pair.is_difference and table.values.size:
        were_logs = tuning.score_range[1] <= 0 > tuning.score_range[0]
        were_probabilities = tuning.score_range[0] >= 0
        are_logs = (table.values <= 0).all()
        if (were_logs and (table.values >= 0).all()) or (were_probabilities and are_logs):
            tuned = "the logs of probabilities" if were_logs else "probabilities, not their logs"
            raise InputError(f"The rule was tuned on {tuned}. Give those, or tune again.")
