"""The confusion matrix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

CELLS = ("tp", "fp", "fn", "tn")
# A Python number for one matrix, or an array for many. No static type serves both without casts.
Cell: TypeAlias = Any


@dataclass(frozen=True)
class Counts:
    """A confusion matrix, or many at once when the cells are arrays.

    Attributes
    ----------
    tp, fp, fn, tn : number or ndarray
        Rows, or their total weight: flagged positives, flagged negatives, unflagged positives
        and unflagged negatives.
    amounts : Counts or None
        With costs that differ by row, the sum of those costs in each cell.

    Examples
    --------
    >>> counts = cutline.tune([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]).counts
    >>> counts, counts.flagged
    (Counts(tp=2, fp=1, fn=0, tn=1), 3)
    """

    tp: Cell
    fp: Cell
    fn: Cell
    tn: Cell
    amounts: Counts | None = field(default=None, repr=False)

    @property
    def cells(self) -> tuple[Cell, Cell, Cell, Cell]:
        """``tp``, ``fp``, ``fn`` and ``tn``, in that order."""
        return self.tp, self.fp, self.fn, self.tn

    @property
    def positives(self) -> Cell:
        """``tp + fn``."""
        return self.tp + self.fn

    @property
    def negatives(self) -> Cell:
        """``fp + tn``."""
        return self.fp + self.tn

    @property
    def flagged(self) -> Cell:
        """``tp + fp``."""
        return self.tp + self.fp

    @property
    def unflagged(self) -> Cell:
        """``fn + tn``."""
        return self.tn + self.fn

    @property
    def correct(self) -> Cell:
        """``tp + tn``."""
        return self.tp + self.tn

    @property
    def total(self) -> Cell:
        """All four cells."""
        return self.positives + self.negatives

    def map(self, change: Callable[[Cell], Cell]) -> Counts:
        """Apply a function to each cell."""
        amounts = None if self.amounts is None else self.amounts.map(change)
        return Counts(change(self.tp), change(self.fp), change(self.fn), change(self.tn), amounts)

    def at(self, index: Cell) -> Counts:
        """Pick from many matrices, along the last axis."""
        return self.map(lambda cell: cell[..., index][()])

    def plain(self) -> Counts:
        """One matrix as Python numbers, whole ones as integers."""
        return self.map(_plain_number)

    def scaled(self, positives: Cell, negatives: Cell) -> Counts:
        """Multiply each class's cells by its own factor."""
        amounts = None if self.amounts is None else self.amounts.scaled(positives, negatives)
        tp, fn = (cell * positives for cell in (self.tp, self.fn))
        fp, tn = (cell * negatives for cell in (self.fp, self.tn))
        return Counts(tp, fp, fn, tn, amounts)

    def at_prevalence(self, prevalence: float | None) -> Counts:
        """The same rates and total, in a population with this share of positives."""
        if prevalence is None:
            return self
        total = np.asarray(self.total, dtype=float)
        with np.errstate(divide="ignore", invalid="ignore"):
            for_positives = prevalence * total / self.positives
            return self.scaled(for_positives, (1 - prevalence) * total / self.negatives)

    def with_negatives_of(self, other: Counts) -> Counts:
        """This matrix's positives beside another's negatives."""
        both = self.amounts and other.amounts and self.amounts.with_negatives_of(other.amounts)
        return Counts(self.tp, other.fp, self.fn, other.tn, both)

    def plus(self, other: Counts) -> Counts:
        """The matrix of both sets of rows together."""
        both = self.amounts and other.amounts and self.amounts.plus(other.amounts)
        tp, fp, fn, tn = (
            cell + other_cell for cell, other_cell in zip(self.cells, other.cells, strict=True)
        )
        return Counts(tp, fp, fn, tn, both)

    def times(self, factor: Cell) -> Counts:
        return self.scaled(factor, factor)

    def minus(self, other: Counts) -> Counts:
        return self.plus(other.times(-1))

    def swapped(self) -> Counts:
        """The same decisions, seen with the other class as positive."""
        amounts = None if self.amounts is None else self.amounts.swapped()
        return Counts(self.tn, self.fn, self.fp, self.tp, amounts)

    def to_dict(self) -> dict[str, Cell]:
        """The four cells by name."""
        return {cell: np.asarray(getattr(self, cell)).tolist() for cell in CELLS}


def _plain_number(cell: Cell) -> float:
    is_whole = float(cell).is_integer() and abs(cell) <= 2**53
    return int(cell) if is_whole else float(cell)


@dataclass(frozen=True, kw_only=True)
class CascadeCounts(Counts):
    """A cascade answers every row: ``tp`` is the sum of its answers' quality, and ``fp`` the rest.

    ``cost`` is what it paid, and ``last_tp`` is the ``tp`` of its last stage alone.
    """

    cost: Cell
    last_tp: Cell

    @classmethod
    def of(cls, quality: Cell, cost: Cell, last_quality: Cell) -> CascadeCounts:
        """Of one row, or the mean of many."""
        none = 0 * quality
        return cls(quality, 1 - quality, none, none, cost=cost, last_tp=last_quality + none)

    @classmethod
    def joined(
        cls, parts: Sequence[CascadeCounts], join: Callable[[list[Cell]], Cell]
    ) -> CascadeCounts:
        """Each cell from a list of the parts' own, as by a sum or a concatenation."""
        names = *CELLS, "cost", "last_tp"
        return cls(**{name: join([getattr(part, name) for part in parts]) for name in names})

    def map(self, change: Callable[[Cell], Cell]) -> CascadeCounts:
        return self.joined([self], lambda cells: change(cells[0]))

    def times(self, factor: Cell) -> CascadeCounts:
        return self.map(lambda cell: cell * factor)

    def plus(self, other: Counts) -> CascadeCounts:
        assert isinstance(other, CascadeCounts)
        return self.joined([self, other], sum)

    def plain(self) -> Counts:
        return Counts(*self.cells).plain()


@dataclass(frozen=True, kw_only=True)
class EventCounts(Counts):
    """Events caught (``tp``) and missed (``fn``), and false alarms (``fp``). ``tn`` is 0.

    ``delay`` is summed over the events caught. The rest is how much was watched.
    """

    delay: Cell
    rows: Cell
    series: Cell
    days: Cell

    def _parts(self) -> dict[str, Cell]:
        return {name: part for name, part in vars(self).items() if name != "amounts"}

    def map(self, change: Callable[[Cell], Cell]) -> EventCounts:
        return EventCounts(**{name: change(part) for name, part in self._parts().items()})

    def times(self, factor: Cell) -> EventCounts:
        return self.map(lambda cell: cell * factor)

    def plus(self, other: Counts) -> EventCounts:
        parts = self._parts().items()
        return EventCounts(**{name: part + getattr(other, name) for name, part in parts})

    def plain(self) -> Counts:
        return Counts(*self.cells).plain()
