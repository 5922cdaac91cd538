"""The confusion matrix."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

CELLS = ("tp", "fp", "fn", "tn")


@dataclass(frozen=True)
class Counts:
    """A confusion matrix, or many at once when the cells are arrays.

    Attributes
    ----------
    tp, fp, fn, tn
        Rows, or their total weight: flagged positives, flagged negatives, unflagged positives
        and unflagged negatives.
    amounts
        With costs that differ by row, the sum of those costs in each cell.
    """

    tp: Any
    fp: Any
    fn: Any
    tn: Any
    amounts: Counts | None = field(default=None, repr=False)

    @property
    def positives(self) -> Any:
        return self.tp + self.fn

    @property
    def negatives(self) -> Any:
        return self.fp + self.tn

    @property
    def flagged(self) -> Any:
        return self.tp + self.fp

    @property
    def total(self) -> Any:
        return self.positives + self.negatives

    def map(self, change: Callable[[Any], Any]) -> Counts:
        """Apply a function to each cell."""
        amounts = None if self.amounts is None else self.amounts.map(change)
        return Counts(change(self.tp), change(self.fp), change(self.fn), change(self.tn), amounts)

    def at(self, index: Any) -> Counts:
        """Pick from many matrices, along the last axis."""
        return self.map(lambda cell: cell[..., index][()])

    def plain(self) -> Counts:
        """One matrix as Python numbers, whole ones as integers."""
        return self.map(lambda cell: int(cell) if _is_whole(float(cell)) else float(cell))

    def scaled(self, positives: Any, negatives: Any) -> Counts:
        """Multiply each class's cells by its own factor."""
        amounts = None if self.amounts is None else self.amounts.scaled(positives, negatives)
        tp, fn = self.tp * positives, self.fn * positives
        return Counts(tp, self.fp * negatives, fn, self.tn * negatives, amounts)

    def at_prevalence(self, prevalence: float | None) -> Counts:
        """The same rates and total, in a population with this share of positives."""
        if prevalence is None:
            return self
        total = np.asarray(self.total, dtype=float)
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.scaled(
                prevalence * total / self.positives, (1 - prevalence) * total / self.negatives
            )

    def with_negatives_of(self, other: Counts) -> Counts:
        """This matrix's positives beside another's negatives."""
        both = self.amounts and other.amounts and self.amounts.with_negatives_of(other.amounts)
        return Counts(self.tp, other.fp, self.fn, other.tn, both)

    def plus(self, other: Counts) -> Counts:
        """The matrix of both sets of rows together."""
        both = self.amounts and other.amounts and self.amounts.plus(other.amounts)
        tp, fp, fn, tn = (getattr(self, cell) + getattr(other, cell) for cell in CELLS)
        return Counts(tp, fp, fn, tn, both)

    def swapped(self) -> Counts:
        """The same decisions, seen with the other class as positive."""
        amounts = None if self.amounts is None else self.amounts.swapped()
        return Counts(self.tn, self.fn, self.fp, self.tp, amounts)

    def to_dict(self) -> dict[str, Any]:
        """The four cells by name."""
        return {cell: np.asarray(getattr(self, cell)).tolist() for cell in CELLS}


def _is_whole(value: float) -> bool:
    return value.is_integer() and abs(value) <= 2**53
