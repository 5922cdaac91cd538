"""`tune`: the front door."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, TypeAlias, Unpack, overload

from cutline.display.blocks import Summary
from cutline.display.gains import against, in_plain_words
from cutline.display.words import rule_summary
from cutline.measures import Measure
from cutline.measures.costs import Cost, CostMatrix
from cutline.measures.goal import Combine
from cutline.options import (
    PlainOptions,
    TuneOptions,
    UnsegmentedOptions,
    make_goal,
    takes_options,
    with_defaults,
)
from cutline.rules import BaseRule, Rule, warn_of
from cutline.rules.by_cost import CostRule
from cutline.rules.classes import ClassRule
from cutline.rules.combined import CombinedRule
from cutline.rules.grades import GradeRule
from cutline.rules.groups import GroupRule
from cutline.rules.labels import LabelRule, RowRule
from cutline.tasks.door import read_task
from cutline.tasks.task import AnyTask, Tuned
from cutline.uncertainty.estimate import make_sampling

# Only the data can tell the kind of task, so a type checker goes by the arguments that hint at it.
Averaged: TypeAlias = Literal[
    "f1_macro", "f1_micro", "f1_samples", "f2_macro", "f2_micro", "f1_macro+f1_micro"
]
Kappa: TypeAlias = Literal["quadratic_kappa", "linear_kappa"]


@overload
def tune(
    y_true: Any, y_score: Any, measure: Averaged, **options: Unpack[UnsegmentedOptions]
) -> LabelRule | RowRule | ClassRule: ...
@overload
def tune(
    y_true: Any, y_score: Any, measure: CostMatrix, **options: Unpack[PlainOptions]
) -> ClassRule | GradeRule: ...
@overload
def tune(
    y_true: Any, y_score: Any, measure: Kappa, **options: Unpack[PlainOptions]
) -> GradeRule: ...
@overload
def tune(
    y_true: Any, y_score: Any, measure: str | Measure = "f1", **options: Unpack[PlainOptions]
) -> Rule: ...
@overload
def tune(
    y_true: Any,
    y_score: Any,
    measure: str | Measure = "f1",
    *,
    order: Iterable[Any],
    **options: Unpack[PlainOptions],
) -> GradeRule: ...
@overload
def tune(
    y_true: Any,
    y_score: Any,
    measure: str | Measure = "f1",
    *,
    combine: Combine,
    **options: Unpack[PlainOptions],
) -> CombinedRule: ...
@overload
def tune(
    y_true: Any,
    y_score: Any,
    measure: Cost,
    *,
    per_row: Literal[True],
    **options: Unpack[PlainOptions],
) -> CostRule: ...
@overload
def tune(
    y_true: Any,
    y_score: Any,
    measure: str | Measure = "f1",
    *,
    by: Any,
    joint: bool = False,
    **options: Unpack[PlainOptions],
) -> GroupRule: ...
@overload
def tune(
    y_true: Any, y_score: Any, measure: str | Measure = "f1", **options: Unpack[TuneOptions]
) -> BaseRule: ...


@takes_options
def tune(
    y_true: Any, y_score: Any, measure: str | Measure = "f1", **options: Unpack[TuneOptions]
) -> BaseRule:
    """Find the rule that is best for a measure.

    The truth sets the task: two classes, several labels a row, or one of several classes. For
    ordered classes on one score, give ``order`` or a measure such as ``"quadratic_kappa"``.

    Parameters
    ----------
    y_true, y_score : array-like or str
        Labels and finite scores: lists, arrays, series, or column names of ``data``. For several
        labels or classes: matrices (sparse too) or frames, whose columns are matched by name; a
        pattern such as ``"score_*"``; or a list of true labels and a mapping of scores a row.
        Two dimensions are rows by labels; three or more are masks, and count as flat arrays.
        Of a score for each of two classes, the positive one's is taken; of logits, the difference.
    measure : str or Measure
        A name such as ``"f1"``, ``"gmean"``, ``"f1_macro+f1_micro"`` or ``"quadratic_kappa"``, a
        `cost`, or your own `measure`.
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
    joint : bool
        With ``by``: the measure and the constraints are for all rows together, not for each group.
    combine : {"any", "all"}, optional
        ``y_score`` has several scores a row, and each gets a threshold. A row is flagged if any of
        them is reached, or if all are. ``method`` is ``"smooth"`` by default.
    order : list, optional
        Ordered classes, from the lowest. Ordered categories need none, and nor do numbers under a
        weighted kappa or a cost matrix.
    background : label, optional
        Of several classes, one to leave out of a micro, macro or weighted average. Its rows stay,
        so false alarms on them count.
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
        The class to flag. It is inferred only from 0/1, -1/1, false/true, no/yes, f/t and N/Y. Of
        more than two classes, a condition says which are positive: ``">=4"`` or ``"==cat"``.
    direction : {"higher", "lower"}
        ``"higher"`` flags ``score >= threshold``, and ``"lower"`` flags ``score <= threshold``.
    zero_division : {0, 1, "skip"}
        What 0/0 counts as.
    drop_missing : bool
        Leave out incomplete rows, or of many labels the unknown cells. The rule counts them.
    ignore_labels : list, optional
        Leave out rows with these labels. The rule counts them too.
    per_label : bool, optional
        A threshold for each label, or one for all. By default only ``_macro`` has one for each.
    per_row : bool
        For ``_samples`` F-measures: no threshold, but each row's best expected labels. For costs
        that differ by row: flag by probability times amount, with ``"smooth"`` as the default.
    min_labels, max_labels : int, optional
        Each row's best ``min_labels`` are always flagged, and only its best ``max_labels`` can be.
    row_id, label_name : array-like or str, optional
        For a long table with a line for each row and label: which row, and which label.

    Returns
    -------
    BaseRule
        For two classes a `Rule`; with ``by`` a `GroupRule`, with ``combine`` a `CombinedRule`, and
        with ``per_row`` a `CostRule`. For several labels a `LabelRule`, or with ``per_row`` a
        `RowRule`. For several classes a `ClassRule`, or from one score a `GradeRule`. Its ``value``
        is in sample, and so optimistic: see `validate`.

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
    return _tune(y_true, y_score, measure, options)[1].rule


def tune_and_summarise(
    y_true: Any,
    y_score: Any,
    measure: str | Measure,
    baseline: Any = None,
    **options: Unpack[TuneOptions],
) -> tuple[BaseRule, Summary]:
    """`tune`, and its rule in words beside the untuned ones, which only the rows can give."""
    task, tuned = _tune(y_true, y_score, measure, options)
    rule = tuned.rule
    sampling = make_sampling(with_defaults())
    other = task.baseline(rule, sampling, baseline)
    parts = task.breakdown(rule, sampling)
    summary = rule_summary(rule, task.goal, {other.name: other.counts} if other else {}, parts)
    counts = rule.counts.at_prevalence(task.goal.prevalence)
    opening = [
        *in_plain_words(rule, counts, rule.pos_label, parts),
        *against(other, rule, rule.value, task.goal),
    ]
    return rule, replace(summary, sentences=[*opening, *summary.sentences])


def _tune(
    y_true: Any, y_score: Any, measure: str | Measure, options: TuneOptions
) -> tuple[AnyTask, Tuned[BaseRule]]:
    settings = with_defaults(options, measure=measure)
    task = read_task(y_true, y_score, make_goal(measure, settings), settings)
    tuned = task.checked_tune()
    warn_of(tuned.rule.findings)
    return task, tuned
