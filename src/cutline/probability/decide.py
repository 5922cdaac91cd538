"""`decide`: the best decisions when there are probabilities but no labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from cutline.arrays import Array, Bools
from cutline.errors import InputError
from cutline.inputs.coding import as_label_array
from cutline.inputs.columns import Column, take_column
from cutline.inputs.entries import Entries, in_form_of, is_records, is_sparse, read_entries
from cutline.inputs.numbers import as_numbers, non_negative, require_probabilities, score_scale
from cutline.measures.catalogue import FScore
from cutline.measures.costs import Cost, CostMatrix, cost
from cutline.measures.goal import Goal, make_goal
from cutline.measures.measure import Measure, ZeroDivision
from cutline.probability.expected import best_in_each_row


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
    probabilities
        One batch; or rows by labels, dense or sparse; or a column name, with ``data``.
    measure
        An F-measure, ``"accuracy"``, a `cost` (amounts may differ by row), or a `cost_matrix`.
        For rows by labels, ``"f1"`` and ``"f1_samples"`` treat each row as a batch,
        ``"f1_macro"`` each label, and ``"f1_micro"`` the whole.
    zero_division
        What flagging nothing is worth when nothing is positive.
    min_labels, max_labels
        Bounds on the flags in each row.

    Returns
    -------
    Booleans in the form of the probabilities; for a cost matrix, a class for each row.

    Examples
    --------
    >>> import cutline
    >>> cutline.decide([0.45, 0.4, 0.1], "f1")
    array([ True,  True, False])
    >>> cutline.decide([0.45, 0.4, 0.1], cutline.cost(fp=1, fn=[1, 1, 50]))
    array([False, False,  True])
    """
    goal = make_goal(
        measure, zero_division=zero_division, min_labels=min_labels, max_labels=max_labels
    )
    if is_sparse(probabilities) or is_records(probabilities):
        return _decide_matrix(probabilities, goal, data)
    column = as_numbers(take_column(probabilities, "probabilities", data))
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
        raise InputError(
            "`min_labels` and `max_labels` need a measure of each row, such as f1_samples."
        )
    else:
        batches = _one_batch(entries.values)
        if goal.measure.average == "macro":
            batches = replace(batches, stored_rows=entries.labels, row_count=entries.label_count)
        flags = _best_f(batches, goal)
    return in_form_of(source, entries, flags)


def _one_batch(values: Array) -> Entries:
    return Entries(values, np.array([0, len(values)]), np.zeros(len(values), dtype=np.intp), 1)


def beta_of(measure: Measure) -> float:
    """Expected values are worked out for F-measures only."""
    if not isinstance(measure.formula, FScore):
        raise InputError(
            f"The best expected value is worked out for F-measures and costs, not for "
            f"{measure.name}. Tune a threshold on labelled rows instead."
        )
    return measure.formula.beta


def _best_f(batches: Entries, goal: Goal) -> Bools:
    bounds = goal.min_labels, goal.max_labels
    return best_in_each_row(batches, beta_of(goal.measure), goal.zero_division, *bounds)


def _as_cost(goal: Goal) -> Cost | None:
    price = cost(fp=1, fn=1) if goal.measure.base_name == "accuracy" else goal.measure
    if isinstance(price, Cost) and goal.bounds_labels:
        raise InputError("`min_labels` and `max_labels` apply to F-measures. Leave them out.")
    return price if isinstance(price, Cost) else None


def _cheapest(values: Array, price: Cost, data: Any, rows: Array, row_count: int) -> Bools:
    def amounts(side: str) -> Any:
        if isinstance(given := getattr(price, side), float):
            return given
        column = as_numbers(take_column(given, side, data))
        if column.values.shape != (row_count,):
            raise InputError(
                f"The cost {side} must be one number, or one for each of {row_count:,} rows."
            )
        return non_negative(column)[rows]

    fp, fn = amounts("fp"), amounts("fn")
    with np.errstate(invalid="ignore"):
        return np.asarray(values.astype(np.float64) >= fp / (fp + fn))


def _cheapest_class(entries: Entries, price: CostMatrix) -> Array:
    classes = entries.names or price.classes or tuple(range(entries.label_count))
    matrix = entries.sparse()
    if len(classes) != entries.label_count or not np.allclose(matrix.sum(axis=1), 1, atol=0.01):
        raise InputError(
            "A cost matrix needs a probability for each class, summing to 1 in each row."
        )
    return np.asarray(as_label_array(classes)[(matrix @ price.among(classes)).argmin(axis=1)])
