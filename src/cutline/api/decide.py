"""`decide`: the best decisions when there are probabilities but no labels."""

from dataclasses import replace
from typing import Any, overload

import numpy as np

from cutline import progress
from cutline.arrays import Array, Bools, Floats
from cutline.data.cautions import require_same_order
from cutline.data.columns import (
    Column,
    MatrixT,
    in_memory,
    is_records,
    is_sparse,
    resolved,
    take_column,
    width,
)
from cutline.data.containers import unpacked
from cutline.data.entries import Entries, in_form_of, read_entries
from cutline.data.labels import as_label_array
from cutline.data.numbers import as_numbers, non_negative, require_probabilities, score_scale
from cutline.errors import InputError
from cutline.measures import Goal, Measure, ZeroDivision
from cutline.measures.costs import Cost, CostMatrix, cost
from cutline.messages import Message, Option
from cutline.options import Options, make_goal
from cutline.probability.expected_f import best_in_each_row, require_beta

_BOUNDS = Message(Option("min_labels"), " and ", Option("max_labels"))


@overload
def decide(
    probabilities: MatrixT,
    measure: str | Measure = "f1",
    *,
    data: Any = None,
    zero_division: ZeroDivision = 0,
    min_labels: int | None = None,
    max_labels: int | None = None,
) -> MatrixT: ...
@overload
def decide(
    probabilities: Any,
    measure: str | Measure = "f1",
    *,
    data: Any = None,
    zero_division: ZeroDivision = 0,
    min_labels: int | None = None,
    max_labels: int | None = None,
) -> Array: ...


@progress.showing()
def decide(
    probabilities: Any,
    measure: str | Measure = "f1",
    *,
    data: Any = None,
    zero_division: ZeroDivision = 0,
    min_labels: int | None = None,
    max_labels: int | None = None,
) -> Any:
    """The decisions with the best expected value, given calibrated probabilities and no labels.

    Labels are taken as independent. The expected F-beta is exact, to rounding, for batches of up
    to 200,000. Beyond that, the ratio of the expected counts is maximised, which differs from it
    by about one over the expected number of positives.

    Parameters
    ----------
    probabilities : array-like or str
        One batch; or rows by labels, dense or sparse; or a column name, with ``data``.
    measure : str or Measure
        An F-measure, ``"accuracy"``, a `cost` (amounts may differ by row), or a `cost_matrix`.
        For rows by labels, ``"f1"`` and ``"f1_samples"`` treat each row as a batch,
        ``"f1_macro"`` each label, and ``"f1_micro"`` the whole.
    data : data frame, optional
        Where named columns are.
    zero_division : {0, 1, "skip"}
        What flagging nothing is worth when nothing is positive.
    min_labels, max_labels : int, optional
        Bounds on the flags in each row.

    Returns
    -------
    ndarray
        True where flagged; for a cost matrix, a class for each row. Rows by labels come in the
        form of the probabilities: a frame, a sparse matrix, or lists of labels.

    Raises
    ------
    InputError
        If the values are no probabilities, or the measure is of another kind than these.

    References
    ----------
    Ye, Chai, Lee and Chieu (2012), "Optimizing F-measures: a tale of two approaches", ICML.

    Examples
    --------
    >>> cutline.decide([0.45, 0.4, 0.1], "f1")
    array([ True,  True, False])
    >>> cutline.decide([0.45, 0.4, 0.1], cutline.cost(fp=1, fn=[1, 1, 50]))
    array([False, False,  True])
    """
    options = Options.of(locals())
    goal = make_goal(measure, options)
    if goal.measure.joins_labels:
        raise InputError(f"{goal.measure.name} needs labels to tune on. Choose one of its terms.")
    costs = goal.measure.costs_by_row
    require_same_order({"probabilities": probabilities, "data": options.data} | costs)
    data = in_memory(options.data, [probabilities, *costs.values()])
    given = probabilities
    probabilities = unpacked(resolved(given, data))
    if is_sparse(probabilities) or is_records(probabilities):
        return _decide_matrix(probabilities, goal, data)
    source = given if width(probabilities) == 1 else probabilities
    column = as_numbers(take_column(source, "probabilities", data))
    if column.values.ndim > 1:
        return _decide_matrix(probabilities, goal, data)
    _check(column)
    values = column.values.reshape(-1)
    if isinstance(goal.measure, CostMatrix):
        raise InputError("A cost matrix needs a column of probabilities for each class.")
    if price := _as_cost(goal):
        return _cheapest(values, price, data, np.arange(len(values)), len(values))
    return _best_f(_one_batch(values), goal)


def _check(column: Column) -> None:
    scale = score_scale(column, "Fill it in, or leave the row out.")
    require_probabilities(scale, "decide", "cutline.calibrate turns scores into probabilities.")


def _decide_matrix(source: Any, goal: Goal, data: Any) -> Any:
    entries = read_entries(source, "probabilities")
    _check(entries.column("probabilities"))
    if isinstance(goal.measure, CostMatrix):
        return _cheapest_class(entries, goal.measure)
    if price := _as_cost(goal):
        flags = _cheapest(entries.values, price, data, entries.rows, entries.row_count)
    elif goal.measure.average in (None, "samples"):
        flags = _best_f(entries, goal)
    elif goal.bounds_labels:
        raise InputError(_BOUNDS, " need a measure of each row, such as f1_samples.")
    else:
        batches = _one_batch(entries.values)
        if goal.measure.average == "macro":
            batches = replace(batches, stored_rows=entries.labels, row_count=entries.label_count)
        flags = _best_f(batches, goal)
    return in_form_of(source, entries, flags)


def _one_batch(values: Array) -> Entries:
    return Entries(values, np.array([0, len(values)]), np.zeros(len(values), dtype=np.intp), 1)


def _best_f(batches: Entries, goal: Goal) -> Bools:
    bounds = goal.min_labels, goal.max_labels
    return best_in_each_row(batches, require_beta(goal.measure), goal.zero_division, *bounds)


def _as_cost(goal: Goal) -> Cost | None:
    price = goal.measure
    if price.as_costs:
        price = cost(fp=price.as_costs[0], fn=price.as_costs[1])
    if isinstance(price, Cost) and goal.bounds_labels:
        raise InputError(_BOUNDS, " apply to F-measures. Leave them out.")
    return price if isinstance(price, Cost) else None


def _cheapest(values: Array, price: Cost, data: Any, rows: Array, row_count: int) -> Bools:
    def amounts(side: str) -> float | Floats:
        if isinstance(given := getattr(price, side), float):
            return given
        column = as_numbers(take_column(given, side, data))
        if column.values.shape != (row_count,):
            raise InputError(f"Give one cost {side}, or one for each of {row_count:,} rows.")
        return non_negative(column)[rows]

    fp = amounts("fp")
    fn = amounts("fn")
    with np.errstate(invalid="ignore"):
        return np.asarray(values.astype(np.float64) >= fp / (fp + fn))


def _cheapest_class(entries: Entries, price: CostMatrix) -> Array:
    classes = entries.names or price.classes or tuple(range(entries.label_count))
    matrix = entries.sparse()
    if len(classes) != entries.label_count or not np.allclose(matrix.sum(axis=1), 1, atol=0.01):
        raise InputError("A cost matrix needs a probability for each class, summing to 1 a row.")
    return np.asarray(as_label_array(classes)[(matrix @ price.class_costs(classes)).argmin(axis=1)])
