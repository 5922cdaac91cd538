"""Counts that are gathered batch by batch, in fixed bins, so that any two can be added up.

A score's bin is a sum of terms that never fall as the score rises, each from the leading bits of a
float32. So a bin is a range of scores, and its edges can be found exactly, by bisection.
"""

from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cutline.arrays import Array, Floats, Indices, Selector
from cutline.data.binary import OneScoreData
from cutline.data.cautions import require_same_order
from cutline.data.checked import CheckedData
from cutline.data.class_axis import softmax_axis
from cutline.data.columns import Column, DataObject, column_names, to_array
from cutline.data.folds import DEFAULT_FOLDS
from cutline.data.labels import zeros_and_ones
from cutline.data.numbers import as_numbers, finite_range, non_negative
from cutline.errors import InputError, must_be, whole_number
from cutline.measures import Counts, Goal
from cutline.messages import Option
from cutline.tally.sources import KeyedSources, Resolved, TalliedKeys
from cutline.tally.tally import Tally, cut_counts, dealt, pooled

_MAGNITUDE = np.int32(0x7FFFFFFF)
_LARGEST = np.finfo(np.float32).max
# Scores at a time, which stay in the processor's cache.
# Two columns of tags would hardly be opposites in so many elements.
MIN_ONE_HOT = 64
BLOCK = 2**17
# A weight is split into multiples of these. Their sums are not rounded, and so have no order.
STEPS = 2.0**-10, 2.0**-40
WEIGHTS = 1e-6, 1e12
UNITS_IN_A_FOLD = 50


def _bits(value: float) -> np.int32:
    return np.int32(np.float32(value).view(np.int32))


# Each doubling of a score has 256 bins, and at the usual sizes 2,048.
_COARSE_SHIFT = 15
_FINE_SHIFT = 12
_USUAL = _bits(2**-8), _bits(2**10)
# Probabilities pile up under 1, so each halving of the distance to it has 512.
_NEAR_SHIFT = 14
_NEAR_ONE = _bits(2**-53), _bits(2**-3)


def _sum_of_terms(scores: Array) -> Array:
    with np.errstate(over="ignore"):
        narrow = scores.astype(np.float32, copy=False)
        distance = (1 - scores).astype(np.float32, copy=False).view(np.int32)
    if narrow is not scores:
        narrow = narrow.clip(-_LARGEST, _LARGEST)
    sign = narrow.view(np.int32) >> 31
    ordered = ((narrow.view(np.int32) & _MAGNITUDE) ^ sign) - sign
    if narrow is not scores:
        # Rounded down, so that a number such as 0.5 is an edge.
        ordered -= narrow > scores
    least, most = _USUAL
    total = ordered.clip(least, most)
    total += ordered.clip(-most, -least)
    total >>= _FINE_SHIFT
    total += ordered >> _COARSE_SHIFT
    total += (_NEAR_ONE[1] - distance.clip(*_NEAR_ONE)) >> _NEAR_SHIFT
    return np.asarray(total)


_FIRST, _LAST = _sum_of_terms(np.array([-np.inf, np.inf])).tolist()
BINS: int = _LAST - _FIRST + 1


def bins_of(scores: Array) -> Array:
    """Each score's bin, which is the same whatever type holds the score."""
    scores = scores if scores.dtype == np.float32 else scores.astype(np.float64, copy=False)
    return np.asarray(_sum_of_terms(scores) - _FIRST)


def _as_floats(ordered: Array) -> Floats:
    return np.asarray(np.sign(ordered) * np.abs(ordered).view(np.float64))


def edges(bins: Indices, *, upper: bool) -> Floats:
    """The least float64 in each bin, or the greatest."""
    largest = np.finfo(np.float64).max.view(np.int64)
    below, above = np.full(len(bins), -largest - 1), np.full(len(bins), largest + 1)
    for _ in range(64):
        middle = (below & above) + ((below ^ above) >> 1)
        is_above = bins_of(_as_floats(middle.clip(-largest, largest))) >= bins + upper
        below, above = np.where(is_above, below, middle), np.where(is_above, middle, above)
    return _as_floats((below if upper else above).clip(-largest, largest))


class Accumulator(DataObject):
    """Counts of scores, batch by batch, in the place of labels and scores.

    Its memory does not grow with the rows. Two are joined with ``+``, and the result does not
    depend on the order of the rows or the size of the batches.

    Parameters
    ----------
    labels : int, optional
        For many labels: how many there are, along the last axis of a batch.
    ignore : int, optional
        A value of the truth whose elements do not count, such as -100.

    Attributes
    ----------
    state : ndarray
        All the counts. Those of several workers can be summed in place, as by ``all_reduce``.

    Examples
    --------
    >>> seen = cutline.Accumulator()
    >>> seen.update([0, 1], [-3.0, 2.0])
    >>> seen.update([0, 1], [-1.0, 0.5])
    >>> cutline.tune(seen).threshold
    0.5
    """

    def __init__(self, labels: int | None = None, *, ignore: int | None = None) -> None:
        self.labels = None if labels is None else max(whole_number("labels", labels), 1)
        if isinstance(ignore, Collection):
            raise must_be("ignore", "one value", ignore)
        self.ignore = ignore
        self.state: Floats = np.zeros((1, self.labels or 1, BINS, 2))

    def update(self, y_true: Any, y_score: Any, sample_weight: Any = None) -> None:
        """Count a batch. One that raises an error changes nothing.

        Parameters
        ----------
        y_true, y_score : array-like or tensor
            0 or 1, and a finite score, for each element. They may have any one shape.
        sample_weight : array-like or tensor, optional
            A weight for each element, or for each row along the first axis.
        """
        truth, scores, weights, labels = self._checked(y_true, y_score, sample_weight)
        if weights is not None:
            self.state = _with_weights(self.state)
        flat = self.state.reshape(len(self.state), -1)
        for start in range(0, len(truth), BLOCK):
            block = slice(start, start + BLOCK)
            cells = bins_of(scores[block])
            cells <<= 1
            cells += truth[block]
            if labels is not None:
                cells = cells + 2 * BINS * labels[block]
            channels = _channels(1.0 if weights is None else weights[block])
            for sums, amounts in zip(flat, channels, strict=False):
                np.add.at(sums, cells, amounts)

    def _checked(
        self, y_true: Any, y_score: Any, sample_weight: Any
    ) -> tuple[Array, Array, Floats | None, Array | None]:
        """The elements that count, flat: their truth, scores, weights and labels."""
        require_same_order({"y_true": y_true, "y_score": y_score, "sample_weight": sample_weight})
        names, others = (list(column_names(argument) or ()) for argument in (y_true, y_score))
        if names != others and set(names) == set(others):
            raise InputError("y_true and y_score have their columns in other orders. Align them.")
        truth = to_array(y_true, "y_true")
        scores = as_numbers(Column(to_array(y_score, "y_score"), "y_score")).values
        if not self.labels:
            truth, scores = _without_class_axis(truth, scores)
        if truth.squeeze().shape != scores.squeeze().shape:
            raise InputError(
                f"y_true has shape {truth.shape}, and y_score {scores.shape}. Give one score for "
                "each element. Of two logits a row, that is logits[:, 1] - logits[:, 0]."
            )
        if self.labels and truth.shape[-1:] != (self.labels,):
            raise InputError(
                f"The batch has shape {truth.shape}. Put its {self.labels} labels on the last axis."
            )
        weights = None if sample_weight is None else _weights_for(sample_weight, truth.shape)
        labels = np.arange(truth.size) % self.labels if self.labels else None
        truth, scores = truth.ravel(), scores.ravel()
        if self.ignore is not None or weights is not None:
            kept = (truth != self.ignore) & (True if weights is None else weights > 0)
            truth, scores = truth[kept], scores[kept]
            weights = None if weights is None else weights[kept]
            labels = None if labels is None else labels[kept]
        if not truth.size:
            return truth, scores, weights, labels
        finite_range(Column(scores, "y_score"), "Mend it, or give that element a weight of 0.")
        if (is_positive := zeros_and_ones(truth)) is None:
            raise InputError(
                "y_true must be 0 or 1. Give y_true == positive, or name a value to leave out with "
                "Accumulator(ignore=...)."
            )
        return is_positive, scores, weights, labels

    def __add__(self, other: "Accumulator") -> Self:
        if not isinstance(other, Accumulator):
            return NotImplemented
        if other.labels != self.labels:
            raise InputError("These accumulators differ in their labels. Make them alike.")
        total = deepcopy(self)
        if len(self.state) != len(other.state):
            total.state = _with_weights(self.state) + _with_weights(other.state)
        else:
            total.state += other.state
        return total

    def __radd__(self, other: int) -> Self:
        """`sum` starts from 0."""
        return deepcopy(self) if other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"<Accumulator: {self.state[0].sum():,.0f} scores>"

    def _tallies(self, *, descending: bool) -> list[Tally]:
        """For each label. A bin stands at the edge that a threshold must reach to flag it all."""
        is_filled = self.state[0].any(axis=-1)
        points = np.zeros(BINS)
        used = np.flatnonzero(is_filled.any(axis=0))
        points[used] = edges(used, upper=not descending)
        tallies = []
        for label, filled in enumerate(is_filled):
            rows, *parts = self.state[:, label][:, filled].transpose(0, 2, 1)
            sums = [rows]
            if parts:
                weight = parts[0] + parts[1]
                # The squares of very small weights were rounded away.
                sums += [weight, np.maximum(parts[2] + parts[3], weight**2 / np.maximum(rows, 1))]
            tallies.append(Tally(points[filled], points[filled], np.array(sums)))
        return tallies


def _without_class_axis(truth: Array, scores: Array) -> tuple[Array, Array]:
    """Keep only class 1 of two one-hot classes, or the background would count as positive."""
    if truth.shape != scores.shape or truth.ndim < 2:
        return truth, scores
    # The last batch may be of one row, and must be read as the others were.
    axes = [softmax_axis(array, first=1, least_places=1) for array in (truth, scores)]
    axis = axes[0]
    if axis is None or (axes[1] != axis and (truth.shape[axis] > 2 or truth.size < MIN_ONE_HOT)):
        return truth, scores
    if axes[1] != axis or truth.shape[axis] > 2:
        raise InputError(
            f"y_true is one-hot along axis {axis} of {truth.shape}, so that axis is for the "
            "classes. Give one class's truth and scores, or count each apart with ",
            Option("labels"),
        )
    return truth.take(1, axis=axis), scores.take(1, axis=axis)


def _weights_for(sample_weight: Any, shape: tuple[int, ...]) -> Floats:
    column = as_numbers(Column(to_array(sample_weight, "sample_weight"), "sample_weight"))
    if column.values.shape not in (shape, shape[:1]):
        raise InputError(
            f"sample_weight has shape {column.values.shape}, and y_true {shape}. Give a weight for "
            "each element, or for each row."
        )
    weights = non_negative(column) if column.values.size else np.zeros(shape)
    if weights.any() and not WEIGHTS[0] <= weights.max() <= WEIGHTS[1]:
        raise InputError(
            f"sample_weight reaches {weights.max():g}. Multiply the weights of all batches by one "
            "number, so that they are nearer 1."
        )
    return np.broadcast_to(weights.T, shape[::-1]).T.ravel()


def _channels(weights: Floats | float) -> Iterator[Floats | float]:
    """What rows add: their number, then their weights and the squares, coarse and fine."""
    yield 1.0
    for rest in (weights, weights * weights):
        for step in STEPS:
            part = np.rint(rest / step) * step
            yield part
            rest = rest - part


def _with_weights(state: Floats) -> Floats:
    """The rows so far each weigh 1."""
    if len(state) > 1:
        return state
    wider = np.zeros((5, *state.shape[1:]))
    filled = np.flatnonzero(state)
    for sums, amount in zip(wider, _channels(1.0), strict=True):
        sums.flat[filled] = amount * state.flat[filled]
    return wider


@dataclass(frozen=True)
class AccumulatedData(OneScoreData):
    is_lazy = True

    tally: Tally

    @property
    def source(self) -> Resolved:
        return Resolved(self.tally)

    def segment_sources(self, *, descending: bool) -> KeyedSources:
        return TalliedKeys(self.overview(descending=descending), [])

    def sums_by_unit(self, tally: Tally, rng: np.random.Generator) -> Floats:
        return dealt(tally, DEFAULT_FOLDS * UNITS_IN_A_FOLD, rng)


class TalliedLabels(TalliedKeys):
    def __init__(self, tallies: Sequence[Tally], *, descending: bool) -> None:
        super().__init__(pooled(tallies).facing(descending=descending), tallies)
        self.positives = np.array([tally.weight[1].sum() for tally in tallies])
        self.stored = np.array([tally.rows.sum() for tally in tallies])


@dataclass(frozen=True)
class AccumulatedLabelData(CheckedData):
    """Which labels shared a row is not known, so each label's rows are dealt into folds alone."""

    is_lazy = True

    tallies: Sequence[Tally]
    long = given_names = None

    def sources(self, goal: Goal) -> TalliedLabels:
        return TalliedLabels(self.tallies, descending=goal.descending)

    @cached_property
    def _by_fold(self) -> list[Floats]:
        rng = np.random.default_rng(0)
        return [dealt(tally, DEFAULT_FOLDS, rng) for tally in self.tallies]

    def folds(self, rng: np.random.Generator) -> Iterator[tuple[Self, Selector]]:
        for fold in range(DEFAULT_FOLDS):
            others = (np.delete(sums, fold, axis=2).sum(axis=2) for sums in self._by_fold)
            tallies = [
                replace(tally, sums=sums).part(sums[0].any(axis=0))
                for tally, sums in zip(self.tallies, others, strict=True)
            ]
            yield replace(self, tallies=tallies), slice(fold, fold + 1)

    def counts_by_unit(
        self, thresholds: Sequence[float], folds: Selector, *, descending: bool
    ) -> Counts:
        """For each unit and label. The units of folds that are not selected have no counts."""
        cells = np.zeros((4, DEFAULT_FOLDS, UNITS_IN_A_FOLD, len(self.tallies)))
        for fold in np.arange(DEFAULT_FOLDS)[folds]:
            rng = np.random.default_rng(fold)
            for label, (tally, sums) in enumerate(zip(self.tallies, self._by_fold, strict=True)):
                flags = (
                    tally.low >= thresholds[label] if descending else tally.low <= thresholds[label]
                )
                sides = sums[:, :, fold] @ np.column_stack([flags, ~flags])
                by_unit = dealt(Tally(np.arange(2), np.arange(2), sides), UNITS_IN_A_FOLD, rng)
                cells[:, fold, :, label] = cut_counts(by_unit).at(1).cells
        return Counts(*cells.reshape(4, -1, len(self.tallies)))
