"""Working out a rule's expression on arrays."""

import math
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from cutline.arrays import Array, Bools, Floats, Indices
from cutline.data.labels import Coded, as_label_array
from cutline.errors import InputError
from cutline.measures import Direction
from cutline.messages import Row
from cutline.rules.expression import (
    LEAST_PROBABILITY,
    Arithmetic,
    Compare,
    Decision,
    Field,
    FirstOf,
    Greatest,
    Input,
    Interpolated,
    Joined,
    Lookup,
    Number,
    Score,
    inputs_of,
    outcomes_of,
)

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul}


@dataclass(frozen=True)
class Batch:
    """Some rows' inputs. The scores of classes are one matrix, under the key of the one score."""

    rows: int
    columns: Mapping[Input, Array]
    segments: Coded | None = None

    @classmethod
    def of_scores(cls, scores: Array, segments: Coded | None = None) -> "Batch":
        return cls(len(scores), {Score(): scores}, segments)

    def take(self, rows: Indices) -> "Batch":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Batch(len(rows), columns, self.segments and self.segments[rows])


def decide(decision: Decision, batch: Batch) -> Array:
    """True or false, or else the outcome, for each row."""
    outcomes = outcomes_of(decision)
    chosen = evaluate(decision, batch)
    return chosen if outcomes is None else np.asarray(as_label_array(outcomes)[chosen])


def evaluate(decision: Decision, batch: Batch) -> Array:
    """As `decide`, with each outcome as its position."""
    match decision:
        case Compare():
            return reaches(number(decision.value, batch), decision.threshold, decision.direction)
        case Joined():
            join = np.logical_or if decision.combine == "any" else np.logical_and
            return np.asarray(
                reduce(join, (evaluate(condition, batch) for condition in decision.conditions))
            )
        case FirstOf() if not decision.cases:
            return np.full(batch.rows, decision.otherwise)
        case FirstOf():
            holds = [evaluate(condition, batch) for condition, _ in decision.cases]
            return np.select(holds, [place for _, place in decision.cases], decision.otherwise)
        case Greatest():
            top, top_score = top_class(decision, batch.columns[Score()])
            return or_otherwise(decision, top, top_score) if decision.thresholds else top
        case Lookup():
            chosen = np.empty(batch.rows, dtype=np.intp if outcomes_of(decision) else bool)
            for branch, rows in _by_group(decision, batch):
                chosen[rows] = evaluate(branch, batch.take(rows))
            return chosen


def number(value: Number, batch: Batch) -> Array:
    match value:
        case Score() | Field():
            return batch.columns[value]
        case Arithmetic():
            left, right = (
                np.asarray(number(end, batch), float) for end in (value.left, value.right)
            )
            return np.asarray(OPERATIONS[value.operator](left, right))
        case Interpolated():
            return _interpolated(value, number(value.value, batch))
    return np.asarray(value)


def _interpolated(curve: Interpolated, values: Array) -> Floats:
    """In the steps that SQL takes, which round otherwise than np.interp does."""
    knots = np.array(curve.knots, dtype=float)
    values = np.clip(values.astype(float), knots[0], knots[-1])
    start = knots.searchsorted(values, side="right") - 1
    rise = np.array([*curve.slopes, 0.0])[start] * (values - knots[start])
    return np.asarray(np.array(curve.heights)[start] + rise)


def merits(decision: Greatest, scores: Array) -> Floats:
    """Each class's score on the scale of the offsets, plus its offset."""
    values = np.multiply(scores, 1 if decision.direction == "higher" else -1, dtype=np.float64)
    if decision.log_scale:
        require_no_negatives(values)
        np.log(np.maximum(values, LEAST_PROBABILITY, out=values), out=values)
    values += decision.offsets
    return values


def top_class(decision: Greatest, scores: Array) -> tuple[Indices, Array]:
    """Each row's best class, and that class's own score."""
    if any(decision.offsets) or decision.log_scale:
        top = merits(decision, scores).argmax(axis=1)
    else:
        top = scores.argmax(axis=1) if decision.direction == "higher" else scores.argmin(axis=1)
    return top, scores[np.arange(len(top)), top]


def or_otherwise(decision: Greatest, top: Indices, top_score: Array) -> Indices:
    """The position of each row's class, or of the way out where its score falls short."""
    thresholds = np.array(decision.thresholds, dtype=np.float64)[top]
    is_sure = top_score >= thresholds if decision.direction == "higher" else top_score <= thresholds
    return np.where(is_sure, top, decision.all_outcomes.index(decision.otherwise))


def require_no_negatives(probabilities: Array) -> None:
    if probabilities.size and probabilities.min() < 0:
        fault = "The rule is for probabilities, but there is a negative score "
        row = int((probabilities < 0).any(axis=1).argmax())
        raise InputError(fault, Row(row), ". Give scores on the scale of its tuning.")


def reaches(scores: Array, threshold: float, direction: Direction) -> Bools:
    """Compare exactly. A plain Python float would first be rounded to the scores' dtype."""
    bound: float = np.float64(threshold)
    if scores.dtype.kind in "iu" and math.isfinite(threshold):
        bound = math.ceil(threshold) if direction == "higher" else math.floor(threshold)
    flagged: Bools = scores >= bound if direction == "higher" else scores <= bound
    return flagged


def ranked_by(decision: Decision, batch: Batch) -> Array:
    """The value that each row's flag rests on, by which a cap ranks it."""
    if isinstance(decision, Compare):
        return number(decision.value, batch)
    assert isinstance(decision, Lookup)
    if decision.comparisons:
        return ranked_by(decision.otherwise, batch)
    values = np.empty(batch.rows)
    for branch, rows in _by_group(decision, batch):
        values[rows] = ranked_by(branch, batch.take(rows))
    return values


def rows_needing(decision: Decision, batch: Batch, rows: Bools) -> Iterator[tuple[Input, Bools]]:
    """Each input, with those of these rows whose decision reads it. One may come several times."""
    match decision:
        case FirstOf():
            for condition, _ in decision.cases:
                yield from rows_needing(condition, batch, rows)
                rows = rows & ~evaluate(condition, batch)
        case Lookup():
            for branch, members in _by_group(decision, batch):
                in_group = np.zeros(batch.rows, dtype=bool)
                in_group[members] = rows[members]
                yield from rows_needing(branch, batch, in_group)
        case _:
            yield from ((needed, rows) for needed in inputs_of(decision))


def _by_group(lookup: Lookup, batch: Batch) -> Iterator[tuple[Decision, Indices]]:
    assert batch.segments is not None
    places = lookup.places(batch.segments.classes)
    for place, rows in zip(places, batch.segments.members(), strict=True):
        yield lookup.otherwise if place is None else lookup.decisions[place], rows
