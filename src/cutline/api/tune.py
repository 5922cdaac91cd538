"""`tune`: the front door."""

from typing import Any, Literal, TypeAlias, Unpack, overload

from cutline.display.blocks import Summary
from cutline.display.words import rule_summary
from cutline.measures import Measure
from cutline.measures.costs import CostMatrix
from cutline.options import (
    Settings,
    TuneOptions,
    UnsegmentedOptions,
    make_goal,
    takes_options,
    with_defaults,
)
from cutline.rules import BaseRule, Rule, warn_of
from cutline.rules.classes import ClassRule
from cutline.rules.groups import GroupRule
from cutline.rules.labels import LabelRule, RowRule
from cutline.tasks.door import read_task
from cutline.tasks.task import AnyTask, Tuned

# Only the data can tell the kind of task, so a type checker goes by the arguments that hint at it.
Averaged: TypeAlias = Literal["f1_macro", "f1_micro", "f1_samples", "f2_macro", "f2_micro"]


@overload
def tune(
    y_true: Any, y_score: Any, measure: Averaged | CostMatrix, **options: Unpack[UnsegmentedOptions]
) -> LabelRule | RowRule | ClassRule: ...
@overload
def tune(
    y_true: Any, y_score: Any, measure: str | Measure = "f1", **options: Unpack[UnsegmentedOptions]
) -> Rule: ...
@overload
def tune(
    y_true: Any, y_score: Any, measure: str | Measure = "f1", **options: Unpack[TuneOptions]
) -> GroupRule: ...


@takes_options
def tune(
    y_true: Any, y_score: Any, measure: str | Measure = "f1", **options: Unpack[TuneOptions]
) -> BaseRule:
    """Find the rule that is best for a measure.

    The truth sets the task: two classes, several labels a row, or one of several classes.

    Parameters
    ----------
    y_true, y_score : array-like or str
        Labels and finite scores: lists, arrays, series, or column names of ``data``. For several
        labels or classes: matrices (sparse too) or frames, whose columns are matched by name; a
        pattern such as ``"score_*"``; or a list of true labels and a mapping of scores a row.
    measure : str or Measure
        A name such as ``"f1"``, ``"gmean"`` or ``"f1_macro"``, a `cost`, or your own `measure`.
    method : {"exact", "smooth", "prior"}
        ``"exact"`` is best on these rows, and ``"smooth"`` aims to be best on new ones.
        ``"prior"`` cuts probabilities at the share of positives.
    subject_to : str or list of str, optional
        Constraints as text, such as ``"precision>=0.9"``, ``"fpr<=1%"`` or ``"flagged<=200"``.
    guarantee : float, optional
        The probability that the constraints hold on new rows too, or else that no rule is given.
        It is not the probability for a rule once you have one: near a floor that cannot be met,
        rules are rare but all broken. So never retry, on other rows or options, until one comes.
    prevalence : float, optional
        Production's share of positives, if these rows were rebalanced.
    by : array-like or str, optional
        A group for each row; each group gets its own threshold.
    plan : Plan, optional
        From `sample`. Only the rows that it asked for need labels, and only theirs are read. The
        rule is for the whole pool, and ``method`` is ``"smooth"`` by default.
    data : data frame or dict, optional
        A pandas, Polars or Arrow frame, or a lazy one of Polars, DuckDB or Spark.
    sample_weight : array-like or str, optional
        A weight of 0 or more for each row, such as one over its chance of being sampled.
    frequency : array-like or str, optional
        How many observations each row stands for. It equals repeating the rows.
    pos_label : label, optional
        The class to flag. It is inferred only from 0/1, -1/1, false/true and no/yes.
    direction : {"higher", "lower"}
        ``"higher"`` flags ``score >= threshold``, and ``"lower"`` flags ``score <= threshold``.
    zero_division : {0, 1, "skip"}
        What 0/0 counts as.
    drop_missing : bool
        Leave out incomplete rows. The rule counts them.
    ignore_labels : list, optional
        Leave out rows with these labels. The rule counts them too.
    per_label : bool, optional
        A threshold for each label, or one for all. By default only ``_macro`` has one for each.
    per_row : bool
        For ``_samples`` F-measures: no threshold, but each row's best expected labels.
    min_labels, max_labels : int, optional
        Each row's best ``min_labels`` are always flagged, and only its best ``max_labels`` can be.
    row_id, label_name : array-like or str, optional
        For a long table with a line for each row and label: which row, and which label.

    Returns
    -------
    Rule, GroupRule, LabelRule, RowRule or ClassRule
        For two classes a `Rule`, or with ``by`` a `GroupRule`. For several labels a `LabelRule`,
        or with ``per_row`` a `RowRule`. For several classes a `ClassRule`. Its ``value`` is in
        sample, and so optimistic: see `validate`.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    InfeasibleError
        If no threshold meets the constraints.

    Warns
    -----
    CutlineWarning
        For each grave finding.

    References
    ----------
    Narasimhan, Vaish and Agarwal (2014), "On the statistical consistency of plug-in classifiers
    for non-decomposable performance measures", NeurIPS.

    Examples
    --------
    >>> rule = cutline.tune([0, 0, 1, 0, 1, 1], [0.1, 0.2, 0.4, 0.6, 0.7, 0.9], "f1")
    >>> rule.threshold, round(rule.value, 3)
    (0.3, 0.857)
    >>> rule.predict([0.25, 0.35])
    array([False,  True])
    """
    return _tune(y_true, y_score, measure, with_defaults(options))[1].rule


def tune_and_summarise(
    y_true: Any, y_score: Any, measure: str | Measure, **options: Unpack[TuneOptions]
) -> tuple[BaseRule, Summary]:
    """`tune`, and its rule in words beside the untuned ones, which only the rows can give."""
    task, tuned = _tune(y_true, y_score, measure, with_defaults(options))
    return tuned.rule, rule_summary(tuned.rule, task.goal, task.baselines(tuned))


def _tune(
    y_true: Any, y_score: Any, measure: str | Measure, settings: Settings
) -> tuple[AnyTask, Tuned[BaseRule]]:
    task = read_task(y_true, y_score, make_goal(measure, settings), settings)
    tuned = task.tune()
    warn_of(tuned.rule.findings)
    return task, tuned
