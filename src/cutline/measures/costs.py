"""Costs of mistakes, as a measure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

import numpy as np

from cutline.arrays import Floats
from cutline.errors import InputError, one_of
from cutline.measures.counts import Counts
from cutline.measures.measure import Formula, Measure
from cutline.messages import Option, listed, quoted

# What a rule gives in the place of a class, unless the user names something else.
ABSTAIN = "abstain"


@dataclass(frozen=True, eq=False, repr=False)
class Cost(Measure):
    """The mean cost of mistakes a row. Made by `cost`.

    Attributes
    ----------
    fp, fn : float, array-like or str
        The cost of a false alarm and of a miss.

    Examples
    --------
    >>> cutline.cost(fp=1, fn=7).threshold
    0.125
    """

    fp: Any = 1.0
    fn: Any = 1.0
    bounds: tuple[float, float] = (0, math.inf)

    @property
    def is_money(self) -> bool:
        return True

    @property
    def costs_by_row(self) -> dict[str, Any]:
        """Those of ``fp`` and ``fn`` that are arrays or column names."""
        sides = {"fp": self.fp, "fn": self.fn}
        return {side: given for side, given in sides.items() if not isinstance(given, float)}

    @property
    def differs_by_row(self) -> bool:
        """Whether either cost does."""
        return bool(self.costs_by_row)

    @property
    def is_saved_by_name(self) -> bool:
        """Fixed costs are spelt out in the name."""
        return not self.differs_by_row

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
    fp, fn : float, array-like or str
        The cost of a false alarm and of a miss: a number, an array with an amount for each
        row, or the name of a column of ``data``.

    Returns
    -------
    Cost
        A measure for `tune`, `evaluate` or `decide`.

    Raises
    ------
    InputError
        If a cost is negative or not finite, or both are 0.

    References
    ----------
    Elkan (2001), "The foundations of cost-sensitive learning", IJCAI.

    Examples
    --------
    >>> cutline.tune([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], cutline.cost(fp=1, fn=7)).value
    0.25
    """
    fp = _checked("fp", fp)
    fn = _checked("fn", fn)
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

    def __call__(self, c: Counts) -> Floats:
        return np.asarray((self.fp * c.fp + self.fn * c.fn) / c.total)


def _cost_by_row(c: Counts) -> Floats:
    if c.amounts is None:
        raise InputError("Costs that differ by row need the rows: pass the cost with the data.")
    return np.asarray((c.amounts.fp + c.amounts.fn) / c.total)


def _cost_of_classes(c: Counts) -> Floats:
    """Every mistake is a false alarm for some class, so all costs are booked there."""
    if c.amounts is None:
        raise InputError("A cost matrix needs the rows: give it as ", Option("measure"), ".")
    return np.asarray(np.sum(c.amounts.fp, axis=-1) / np.sum(c.positives, axis=-1))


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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CostMatrix(Measure):
    """The mean of ``amounts[true, predicted]`` over the rows. Made by `cost_matrix`.

    Attributes
    ----------
    amounts : ndarray
        The costs, with a row for each true class.
    classes : tuple or None
        The classes in that order, if they were named.
    way_out : label or None
        The last of them, if that can be predicted but is never true.

    Examples
    --------
    >>> cutline.cost_matrix({"a": {"b": 1}, "b": {"a": 5}}, rows="true").classes
    ('a', 'b')
    """

    amounts: Floats
    classes: tuple[Any, ...] | None = None
    way_out: Any = None

    # Static, since a pickle of the first release lacks this field and finds it on the class.
    multiclass_formula: Formula | None = field(default=staticmethod(_cost_of_classes), init=False)

    @property
    def is_money(self) -> bool:
        return True

    @property
    def suits_order(self) -> bool:
        return True

    @property
    def special_data(self) -> dict[str, str]:
        return {"cost matrix": "A cost matrix is for three or more classes. Use cutline.cost."}

    def class_costs(self, classes: Sequence[Any]) -> Floats:
        """The matrix with its rows and columns in this order."""
        matrix_classes = list(map(str, self.classes or classes))
        if len(classes) != len(self.amounts) or set(matrix_classes) != set(map(str, classes)):
            raise InputError(
                f"The cost matrix is for {listed(self.classes or range(len(self.amounts)))}, but "
                f"the scores are for {listed(classes)}. Give a cost for each pair of those."
            )
        order = [matrix_classes.index(str(name)) for name in classes]
        return np.asarray(self.amounts[np.ix_(order, order)])


def cost_matrix(costs: Any, *, rows: Literal["true", "predicted"]) -> CostMatrix:
    """The cost of each confusion among several classes, as a measure to minimise.

    Parameters
    ----------
    costs : array-like or mapping
        A square array in the order of the score columns, or ``{class: {class: cost}}``. In a
        mapping, only the cost of being right may be left out; it is then 0. One more
        predicted class, last in an array, is the price of ``otherwise``, such as a review.
    rows : {"true", "predicted"}
        What the rows (or the outer keys) are: the ``"true"`` or the ``"predicted"`` class. There
        is no default, since the wrong guess gives a plausible wrong answer.

    Returns
    -------
    CostMatrix
        A measure for `tune`, `evaluate` or `decide`, among three or more classes. With one score
        a row, the classes are ordered.

    Raises
    ------
    InputError
        If the costs are not a square of finite numbers.

    Examples
    --------
    >>> costs = cutline.cost_matrix([[0, 1, 1], [1, 0, 1], [9, 9, 0]], rows="true")
    >>> cutline.decide([[0.6, 0.2, 0.2], [0.9, 0.05, 0.05]], costs)
    array([2, 0])
    """
    one_of("rows", rows, ("true", "predicted"))
    classes = None
    try:
        if isinstance(costs, Mapping):
            classes, costs = _from_mapping(costs, rows)
        elif hasattr(costs, "to_numpy"):
            raise InputError("Give a frame of costs as a mapping, so that its names are kept.")
        amounts = np.array(costs, dtype=np.float64)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The cost matrix needs a number for each pair: {error}") from None
    n_true, n_chosen = (
        amounts.shape[:: 1 if rows == "true" else -1] if amounts.ndim == 2 else (1, 0)
    )
    if n_chosen - n_true not in (0, 1):
        raise InputError(
            f"A cost matrix must be square; got shape {amounts.shape}. It may have one more "
            "predicted class, for ",
            Option("otherwise"),
        )
    for cell in np.argwhere(~np.isfinite(amounts)).tolist():
        row, column = (quoted(classes[place] if classes else place) for place in cell)
        raise InputError(f"The cost in row {row}, column {column} is missing or infinite. Mend it.")
    amounts = amounts if rows == "true" else amounts.T
    # No row truly is a way out such as a review, so its line of costs is never read.
    amounts = np.pad(amounts, [(0, n_chosen - n_true), (0, 0)])
    way_out = None
    if n_chosen > n_true:
        way_out = classes[-1] if classes else ABSTAIN
    return CostMatrix(
        "cost", _cost_by_row, False, amounts=amounts, classes=classes, way_out=way_out
    )


def _from_mapping(costs: Mapping[Any, Any], rows: str) -> tuple[tuple[Any, ...], list[list[Any]]]:
    """The classes, with any way out last, and the costs as they were laid out."""
    inner = dict.fromkeys(name for line in costs.values() for name in dict(line))
    if rows == "true":
        outer, across = list(costs), list(dict.fromkeys([*costs, *inner]))
    else:
        across = list(dict.fromkeys([*(name for name in costs if name in inner), *inner]))
        outer = list(dict.fromkeys([*across, *costs]))
    lines = [[({a: 0} | dict(costs[a]))[b] for b in across] for a in outer]
    return tuple(across if rows == "true" else outer), lines
