"""Flagging by probability times amount."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from cutline.arrays import Array, Bools, Floats
from cutline.data.binary import amounts_of, price_columns
from cutline.data.columns import require_same_length, take_vector
from cutline.data.numbers import finite_range
from cutline.errors import InputError
from cutline.measures import Direction, Measure
from cutline.measures.costs import cost
from cutline.rules.applying import Cap, Needs, capped, check_new_scores, one_score
from cutline.rules.base import BaseRule
from cutline.rules.record import Tuning
from cutline.rules.sql import Dialect, shortest
from cutline.rules.threshold import Rule, checked_threshold


@dataclass(frozen=True, repr=False, kw_only=True)
class CostRule(BaseRule):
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
    _decides_lazily = False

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

    @property
    def _slopes(self) -> list[float]:
        """From each knot to the next."""
        points = pairwise(zip(self.knots, self.probabilities, strict=True))
        return [(last - first) / (end - start) for (start, first), (end, last) in points]

    def _savings(self, scores: Array, fp: Floats, fn: Floats) -> Floats:
        """What flagging each row is expected to save. The steps are those of the SQL."""
        knots = np.array(self.knots, dtype=float)
        scores = np.clip(scores.astype(float), knots[0], knots[-1])
        start = knots.searchsorted(scores, side="right") - 1
        rise = np.array([*self._slopes, 0.0])[start] * (scores - knots[start])
        return np.asarray((np.array(self.probabilities)[start] + rise) * (fn + fp) - fp)

    def _decide(self, y_score: Any, data: Any, by: Any, cap: Cap | None) -> Bools:
        column = take_vector(one_score(y_score, data, self.tuning), "y_score")
        scores = check_new_scores(column, self.tuning)
        columns = price_columns(self._prices, data)
        require_same_length(column, *columns.values())
        for each in columns.values():
            finite_range(each, "A missing cost has no decision: fill it in, or leave the row out.")
        savings = self._savings(scores, **amounts_of(self._prices, columns, len(scores)))
        return capped(savings >= self.threshold, savings, "higher", cap)

    def to_sql(
        self, column: str | None = None, *, dialect: Dialect = "ansi", table: str | None = None
    ) -> str:
        """A condition that is true where flagged, and NULL where the score or a cost is."""
        column = column or self.score_column
        sql = self._sql(column, dialect, table)
        if math.isinf(self.threshold):
            return sql.condition(column, ">=", self.threshold)
        score = sql.as_double(column)
        knots, chances, slopes = (
            [sql.double(value) for value in values]
            for values in (self.knots, self.probabilities, self._slopes)
        )
        cases = [f"WHEN {score} < {knots[0]} THEN {chances[0]}"]
        for (start, end), chance, slope in zip(pairwise(knots), chances, slopes, strict=False):
            cases.append(f"WHEN {score} < {end} THEN {chance} + {slope} * ({score} - {start})")
        cases.append(f"WHEN {score} >= {knots[-1]} THEN {chances[-1]}")
        fp, fn = (
            sql.as_double(p) if isinstance(p, str) else sql.double(p) for p in (self.fp, self.fn)
        )
        saving = f"CASE {' '.join(cases)} END * ({fn} + {fp}) - {fp}"
        return f"{saving} >= {sql.double(self.threshold)}"

    def describe(self, score: str = "score") -> str:
        if math.isinf(self.threshold):
            return Rule(self.threshold).describe()
        fp, fn = (p if isinstance(p, str) else shortest(p) for p in (self.fp, self.fn))
        margin = f" {'+' if self.threshold > 0 else '-'} {shortest(abs(self.threshold))}"
        return (
            f"flag when p * {fn} >= (1 - p) * {fp}{margin if self.threshold else ''}, "
            f"where p is the probability that {score} stands for"
        )
