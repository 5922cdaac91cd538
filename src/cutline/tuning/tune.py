"""`tune`: the front door."""

from collections.abc import Iterable
from typing import Any

from cutline.findings.issuing import warn_of
from cutline.inputs.problem import read_problem
from cutline.measures.constraints import Requirements
from cutline.measures.goal import Direction, Goal, Method
from cutline.measures.measure import Measure, ZeroDivision
from cutline.tuning.binary import tune_binary
from cutline.tuning.classes import tune_classes
from cutline.tuning.groups import tune_groups
from cutline.tuning.labels import tune_labels
from cutline.tuning.options import TuneOptions, read_options


def tune(
    y_true: Any,
    y_score: Any,
    measure: str | Measure = "f1",
    *,
    method: Method = "exact",
    subject_to: Requirements = None,
    guarantee: float | None = None,
    prevalence: float | None = None,
    by: Any = None,
    data: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    direction: Direction = "higher",
    zero_division: ZeroDivision = 0,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
    per_label: bool | None = None,
    per_row: bool = False,
    min_labels: int | None = None,
    max_labels: int | None = None,
    row_id: Any = None,
    label_name: Any = None,
) -> Any:
    """Find the rule that is best for a measure.

    The truth sets the task: two classes, several labels a row, or one of several classes.

    Parameters
    ----------
    y_true, y_score
        Labels and finite scores: lists, arrays, series, or column names of ``data``. For several
        labels or classes: matrices (sparse too) or frames, whose columns are matched by name; or
        a list of true labels and a mapping of scores for each row.
    measure
        A name such as ``"f1"``, ``"gmean"`` or ``"f1_macro"``, a `cost`, or your own `measure`.
    method
        ``"exact"`` is best on these rows, and ``"smooth"`` aims to be best on new ones.
        ``"prior"`` cuts probabilities at the share of positives.
    subject_to
        Constraints as text, such as ``"precision>=0.9"``, ``"fpr<=1%"`` or ``"flagged<=200"``.
    guarantee
        The probability with which the constraints must hold on new rows too.
    prevalence
        Production's share of positives, if these rows were rebalanced.
    by
        A group for each row; each group gets its own threshold.
    data
        A pandas, Polars or Arrow frame, or a lazy one of Polars, DuckDB or Spark.
    sample_weight
        A weight of 0 or more for each row.
    pos_label
        The class to flag. It is inferred only from 0/1, -1/1, false/true and no/yes.
    direction
        ``"higher"`` flags ``score >= threshold``, and ``"lower"`` flags ``score <= threshold``.
    zero_division
        What 0/0 counts as: 0, 1 or ``"skip"``.
    drop_missing, ignore_labels
        Leave out incomplete rows, or rows with these labels. The rule counts them.
    per_label
        A threshold for each label, or one for all. By default only ``_macro`` has one for each.
    per_row
        For ``_samples`` F-measures: no threshold, but each row's best expected labels.
    min_labels, max_labels
        Each row's best ``min_labels`` are always flagged, and only its best ``max_labels`` can be.
    row_id, label_name
        For a long table with a line for each row and label: which row, and which label.

    Returns
    -------
    A frozen rule with ``threshold``, ``value`` (in sample, so optimistic), ``findings``,
    ``predict``, ``save`` and ``to_sql``.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    InfeasibleError
        If no threshold meets the constraints.

    Examples
    --------
    >>> import cutline
    >>> rule = cutline.tune([0, 0, 1, 0, 1, 1], [0.1, 0.2, 0.4, 0.6, 0.7, 0.9], "f1")
    >>> rule.threshold, round(rule.value, 3)
    (0.3, 0.857)
    >>> rule.predict([0.25, 0.35])
    array([False,  True])
    """
    given = locals()
    goal, reading = read_options(
        measure, {name: given[name] for name in TuneOptions.__annotations__}
    )
    rule = tune_data(read_problem(y_true, y_score, reading, goal), goal)
    warn_of(rule.findings)
    return rule


def tune_data(data: Any, goal: Goal) -> Any:
    """`tune`, on checked rows."""
    if data.task == "multilabel":
        return tune_labels(data, goal)
    if data.task == "multiclass":
        return tune_classes(data, goal)
    return tune_binary(data, goal) if data.by is None else tune_groups(data, goal)
