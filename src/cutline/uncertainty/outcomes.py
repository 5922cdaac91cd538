"""What some decisions came to, kept in a form that can be resampled."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np

from cutline.arrays import Floats
from cutline.inputs.binary_data import BinaryData
from cutline.measures import Goal, Measure, ZeroDivision
from cutline.measures.averages import over_two_classes
from cutline.measures.counts import Cell, Counts
from cutline.tally.tally import SQUARE, Tally, cut_counts
from cutline.uncertainty.estimate import Estimate, Sampling
from cutline.uncertainty.units import SumsByUnit, Units, unit_weights

DRAWS = 4000
# Jeffreys' prior: half a row in each cell keeps an interval open where a cell is empty.
PRIOR_ROWS = 0.5


class Outcomes(ABC):
    """Additive results for each independent unit of rows."""

    sampling: Sampling

    @property
    @abstractmethod
    def unit_count(self) -> int: ...

    @property
    @abstractmethod
    def total(self) -> Counts:
        """One confusion matrix, over all units and all labels."""

    @abstractmethod
    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        """The measure for each row of ``weights``, which weighs the units."""

    @abstractmethod
    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate: ...

    def value(self, measure: Measure, zero_division: ZeroDivision) -> float:
        return float(self.values(measure, np.ones((1, self.unit_count)), zero_division)[0])

    def undefined(self, measure: Measure) -> int:
        """How many of the values behind the measure are 0/0."""
        return int(np.isnan(self.value(measure, "skip")))


@dataclass(frozen=True)
class BinaryOutcomes(Outcomes):
    """Counts for each unit.

    ``row_weight`` is, for each cell, the weight of one effective row. If ``independent``, every
    row is its own unit, and the cells can be redrawn directly.
    """

    units: Counts
    row_weight: Counts
    independent: bool
    sampling: Sampling
    prevalence: float | None = None

    @classmethod
    def at_cut(cls, tally: Tally, cut: int, sampling: Sampling, goal: Goal) -> Self:
        """For independent rows."""
        counts = tally.counts.at([cut])
        squares = tally.channel(SQUARE)
        in_cells = np.r_[squares[::-1, :cut].sum(axis=1), squares[::-1, cut:].sum(axis=1)]
        return cls(counts, _row_weight(counts, Counts(*in_cells)), True, sampling, goal.prevalence)

    @classmethod
    def from_parts(cls, parts: list[Counts], tally: Tally, sampling: Sampling, goal: Goal) -> Self:
        """The counts of several sets of independent rows, which together make up ``tally``."""
        counts = reduce(Counts.plus, parts).map(np.atleast_1d)
        return cls(counts, class_row_weight(tally), True, sampling, goal.prevalence)

    @classmethod
    def from_units(
        cls, tally: Tally, cut: int, by_unit: SumsByUnit, sampling: Sampling, goal: Goal
    ) -> Self:
        """As `at_cut`, where rows belong together or have costs of their own."""
        starts = np.unique([0, cut % len(tally)])
        counts = cut_counts(by_unit(tally.merged(starts), sampling)).at(starts.searchsorted(cut))
        return cls(counts, class_row_weight(tally), False, sampling, goal.prevalence)

    @classmethod
    def from_rows(cls, data: BinaryData, flagged: Floats, sampling: Sampling, goal: Goal) -> Self:
        """``flagged`` is how often each row was flagged, from 0 to 1, or NaN if never judged."""
        weights = ~np.isnan(flagged) * (1.0 if data.weights is None else data.weights)
        flagged = np.nan_to_num(flagged)
        units = Units.of(data, sampling)
        cells = units.of_row * 2 + data.truth

        def by_unit(values: Floats, amounts: Counts | None = None) -> Counts:
            fp, tp = np.bincount(cells, values * flagged, 2 * units.count).reshape(-1, 2).T
            tn, fn = np.bincount(cells, values * (1 - flagged), 2 * units.count).reshape(-1, 2).T
            return Counts(tp, fp, fn, tn, amounts)

        counts = by_unit(weights, None if data.amounts is None else by_unit(weights * data.amounts))
        row_weight = _row_weight(counts, by_unit(weights**2).map(np.sum))
        independent = data.clusters is None and data.amounts is None
        return cls(counts, row_weight, independent, sampling, goal.prevalence)

    @property
    def unit_count(self) -> int:
        return len(self.units.tp)

    @property
    def total(self) -> Counts:
        return self.units.map(np.sum)

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        return self._measured(measure, self.units.map(lambda cell: weights @ cell), zero_division)

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        draws = self._measured(measure, self._draws, zero_division)
        return self.sampling.interval(self.value(measure, zero_division), draws)

    def _measured(self, measure: Measure, counts: Counts, zero_division: ZeroDivision) -> Floats:
        plain = over_two_classes(measure, zero_division)
        return plain(counts.at_prevalence(self.prevalence), zero_division)

    @cached_property
    def _draws(self) -> Counts:
        rng = self.sampling.generator("cells")
        if self.independent:
            return posterior(self.total, self.row_weight, rng, DRAWS)
        weights = unit_weights(self.unit_count, DRAWS, self.sampling)
        drawn = self.units.map(lambda cell: weights @ cell)
        prior = rng.gamma(PRIOR_ROWS, size=(4, DRAWS)) * _stacked(self.row_weight)[:, None]
        tp, fp, fn, tn = _stacked(drawn) + prior
        return _with_total(Counts(tp, fp, fn, tn, drawn.amounts), self.total.total)


def posterior(counts: Counts, row_weight: Counts, rng: np.random.Generator, draws: int) -> Counts:
    """Plausible counts behind those of independent rows, along a new last axis."""
    cells = []
    for count, weight in zip(_stacked(counts), _stacked(row_weight), strict=True):
        rows = np.asarray(count / weight + PRIOR_ROWS)
        cells.append(rng.gamma(rows[..., None], weight, (*rows.shape, draws)))
    tp, fp, fn, tn = cells
    return _with_total(Counts(tp, fp, fn, tn), np.asarray(counts.total)[..., None])


def class_row_weight(tally: Tally) -> Counts:
    """The weight of one effective row, taken as the same in both cells of a class."""
    negative, positive = tally.row_weight
    return Counts(positive, negative, positive, negative)


def _stacked(counts: Counts) -> Floats:
    return np.array(counts.cells, dtype=np.float64)


def _with_total(counts: Counts, total: Cell) -> Counts:
    return counts.scaled(total / counts.total, total / counts.total)


def _row_weight(counts: Counts, squares: Counts) -> Counts:
    """An empty cell takes its class's typical weight, and an empty class the other's."""
    weight = _stacked(counts.map(np.sum))
    square = _stacked(squares)
    for members in ([0, 2], [1, 3], [0, 1, 2, 3]):
        empty = [cell for cell in members if weight[cell] == 0]
        weight[empty] = weight[members].sum()
        square[empty] = square[members].sum()
    return Counts(*(square / weight))
