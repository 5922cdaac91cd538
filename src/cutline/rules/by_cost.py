"""Flagging by probability times amount."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from cutline.arrays import Array, Floats
from cutline.errors import InputError
from cutline.measures import Direction, Measure
from cutline.measures.costs import cost
from cutline.rules.expressed import ExpressedRule
from cutline.rules.expression import (
    Arithmetic,
    Compare,
    Field,
    Interpolated,
    Number,
    Score,
)
from cutline.rules.in_numpy import Batch, number
from cutline.rules.needs import Needs
from cutline.rules.record import Tuning
from cutline.rules.sql import shortest
from cutline.rules.threshold import Rule, checked_threshold


@dataclass(frozen=True, repr=False, kw_only=True)
class CostRule(ExpressedRule):
    """Flag a row if that is expected to save enough: ``p * (fn + fp) - fp >= threshold``.

    ``p`` is the probability that the row's score stands for.

    Attributes
    ----------
    knots, probabilities : tuple of float
        Rising scores, and ``p`` at each. It is linear between them, and level beyond.
    fp, fn : float or str
        What a false alarm and a miss cost: a number, or a column that ``predict`` reads from its
        ``data``. Costs that were given as an array are read from a column called "fp" or "fn".
    threshold : float
        The least saving that is worth a flag. It is above 0 under a budget.

    Examples
    --------
    >>> rule = cutline.CostRule(knots=(0, 1), probabilities=(0, 1), fp=5, fn="amount")
    >>> rule.predict("risk", data={"risk": [0.1, 0.1], "amount": [20, 900]})
    array([False,  True])
    """

    kind: ClassVar[str] = "costs"

    knots: tuple[float, ...]
    probabilities: tuple[float, ...]
    fp: float | str
    fn: float | str
    threshold: float = 0.0
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "threshold", checked_threshold(self.threshold))
        checked = cost(fp=self.fp, fn=self.fn)
        for side in ("fp", "fn"):
            if not isinstance(getattr(checked, side), float | str):
                raise InputError(f"The cost {side} must be a number, or the name of a column.")
            object.__setattr__(self, side, getattr(checked, side))
        is_curve = (
            0 < len(self.knots) == len(self.probabilities)
            and all(0 <= probability <= 1 for probability in self.probabilities)
            and all(map(math.isfinite, self.knots))
            and all(low < high for low, high in pairwise(self.knots))
        )
        if not is_curve:
            raise InputError("The knots must be finite and rise, with a probability for each.")

    @property
    def direction(self) -> Direction:
        """Which scores stand for the higher probabilities."""
        return "lower" if self.probabilities[-1] < self.probabilities[0] else "higher"

    @property
    def _prices(self) -> dict[str, float | str]:
        return {"fp": self.fp, "fn": self.fn}

    @property
    def _needs(self) -> Needs:
        return Needs(prices=self._prices)

    def _saved_measure(self) -> Measure:
        return cost(fp=self.fp, fn=self.fn)

    def _express(self) -> Compare:
        fp, fn = (Field(price) if isinstance(price, str) else price for price in (self.fp, self.fn))
        return Compare(self._saving(fp, fn), "higher", self.threshold)

    def _saving(self, fp: Number, fn: Number) -> Arithmetic:
        """What flagging a row is expected to save."""
        probability = Interpolated(Score(), self.knots, self.probabilities)
        return Arithmetic(Arithmetic(probability, "*", Arithmetic(fn, "+", fp)), "-", fp)

    def _savings(self, scores: Array, fp: Floats, fn: Floats) -> Floats:
        """The same for rows whose costs are already read."""
        batch = Batch(len(scores), {Score(): scores, Field("fp"): fp, Field("fn"): fn})
        return number(self._saving(Field("fp"), Field("fn")), batch)

    def describe(self, score: str = "score") -> str:
        if math.isinf(self.threshold):
            return Rule(self.threshold).describe()
        fp, fn = (p if isinstance(p, str) else shortest(p) for p in (self.fp, self.fn))
        margin = f" {'+' if self.threshold > 0 else '-'} {shortest(abs(self.threshold))}"
        return (
            f"flag when p * {fn} >= (1 - p) * {fp}{margin if self.threshold else ''}, "
            f"where p is the probability that {score} stands for"
        )
