"""What a measure is."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from cutline.arrays import Floats
from cutline.measures.counts import Counts

ZeroDivision: TypeAlias = Literal[0, 1, "skip"]
ZERO_DIVISIONS: tuple[ZeroDivision, ...] = (0, 1, "skip")
Average: TypeAlias = Literal["macro", "micro", "samples"]

# Values this close, relative to their size, count as equal: sums of weights round.
TOLERANCE = 1e-12


@dataclass(frozen=True)
class Measure:
    """A vectorised function of the four counts, with the properties that a search relies on.

    Attributes
    ----------
    name
        What results and files call it.
    formula
        Gives NaN where the measure is 0/0.
    greater_is_better
        Whether tuning maximises it.
    monotone
        With the class totals fixed, it moves one way with TP, and more FP never improves it.
        This is what lets the exact search skip whole ranges of scores.
    unit
        The size of the terms that cancel in it, which sets its rounding error near zero.
    average
        How it is averaged over labels, classes or rows, if at all.
    """

    name: str
    formula: Callable[[Counts], Any] = field(repr=False)
    greater_is_better: bool = True
    monotone: bool = field(default=True, repr=False)
    unit: float = field(default=0.0, repr=False)
    average: Average | None = field(default=None, repr=False)

    @property
    def base_name(self) -> str:
        """The name without its average."""
        return self.name.removesuffix(f"_{self.average}")

    @property
    def sign(self) -> int:
        """Multiply by this, and greater is better."""
        return 1 if self.greater_is_better else -1

    def __call__(self, counts: Counts, zero_division: ZeroDivision = "skip") -> Floats:
        """The value for each matrix. With ``"skip"``, an undefined one stays NaN."""
        if getattr(counts.tp, "dtype", None) != np.float64:
            counts = counts.map(lambda cell: np.asarray(cell, dtype=np.float64))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            values: Floats = np.asarray(self.formula(counts))
        if zero_division == "skip":
            return values
        return np.where(np.isnan(values), float(zero_division), values)

    def slack(self, value: Any) -> Any:
        """How far from ``value`` a result may lie and still tie with it."""
        if isinstance(value, float):
            return TOLERANCE * max(abs(value) if math.isfinite(value) else 0, self.unit)
        return TOLERANCE * np.maximum(np.where(np.isfinite(value), np.abs(value), 0), self.unit)
