"""Costs of mistakes, as a measure."""

import math
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from cutline.errors import InputError, quoted
from cutline.measures.counts import Counts
from cutline.measures.measure import Measure


@dataclass(frozen=True, eq=False)
class Cost(Measure):
    """The mean cost a row. Made by `cost`."""

    fp: Any = field(default=1.0, repr=False)
    fn: Any = field(default=1.0, repr=False)

    @property
    def differs_by_row(self) -> bool:
        return not (isinstance(self.fp, float) and isinstance(self.fn, float))

    @property
    def threshold(self) -> float:
        """The calibrated probability from which flagging is the cheaper choice."""
        if self.differs_by_row:
            raise InputError(
                "Costs that differ by row give each row its own threshold. "
                "Use cutline.decide(probabilities, cost)."
            )
        return float(self.fp / (self.fp + self.fn))


def cost(*, fp: Any, fn: Any) -> Cost:
    """The mean cost of mistakes a row, as a measure to minimise.

    The value is ``(fp * FP + fn * FN) / rows``. Costs are taken by name only, since swapping
    them gives a plausible wrong answer.

    Parameters
    ----------
    fp, fn
        The cost of a false alarm and of a miss: a number, an array with an amount for each
        row, or the name of a column of ``data``.

    Examples
    --------
    >>> import cutline
    >>> cutline.cost(fp=1, fn=7).threshold
    0.125
    """
    fp, fn = _checked("fp", fp), _checked("fn", fn)
    name = f"cost(fp={_shown(fp)}, fn={_shown(fn)})"
    if not (isinstance(fp, float) and isinstance(fn, float)):
        return Cost(name, _cost_by_row, greater_is_better=False, fp=fp, fn=fn)
    if fp == fn == 0:
        raise InputError("Both costs are 0, so every rule is as good as any other. Raise one.")
    return Cost(name, _FixedCost(fp, fn), greater_is_better=False, fp=fp, fn=fn)


@dataclass(frozen=True)
class _FixedCost:
    fp: float
    fn: float

    def __call__(self, c: Counts) -> Any:
        return (self.fp * c.fp + self.fn * c.fn) / c.total


def _cost_by_row(c: Counts) -> Any:
    if c.amounts is None:
        raise InputError("Costs that differ by row need the rows: pass the cost with the data.")
    return (c.amounts.fp + c.amounts.fn) / c.total


def _checked(name: str, amount: Any) -> Any:
    if isinstance(amount, str) or hasattr(amount, "__len__"):
        return amount
    if not isinstance(amount, Real) or not 0 <= float(amount) < math.inf:
        raise InputError(f"The cost {name} must be a number, 0 or more; got {quoted(amount)}.")
    return float(amount)


def _shown(amount: Any) -> str:
    if isinstance(amount, float):
        return f"{amount:.15g}"
    return amount if isinstance(amount, str) else "by row"
