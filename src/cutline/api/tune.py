"""`tune` and `triage`: the best rule for a measure, and the best bands."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, TypeAlias, overload

from cutline import progress
from cutline.api.dispatch import after_the_data, prepare
from cutline.errors import InputError
from cutline.inference.estimate import make_sampling
from cutline.measures import Direction, Measure, ZeroDivision
from cutline.measures.catalogue import ENDS, REVIEW_RATE, End, end_of
from cutline.measures.costs import Cost
from cutline.measures.goal import Combine, Method, Requirements, parse_constraints
from cutline.messages import Option
from cutline.options import Options
from cutline.report.summary import Summary
from cutline.report.words import against, in_plain_words, rule_summary
from cutline.rules import BaseRule, Rule, warn_of
from cutline.rules.bands import Bands
from cutline.rules.groups import GroupRule

# Only the data can tell the kind of rule, so a type checker goes by the arguments that hint at it.
PlainMeasure: TypeAlias = Literal[
    "f1", "f2", "gmean", "mcc", "youden", "accuracy", "balanced_accuracy", "precision", "recall"
]


@overload
def tune(
    y_true: Any,
    y_score: Any,
    measure: PlainMeasure | Cost = "f1",
    *,
    method: Method = "smooth",
    subject_to: Requirements = None,
    guarantee: float | None = None,
    groups: Any = None,
    prevalence: float | None = None,
    direction: Direction = "higher",
    zero_division: ZeroDivision | None = None,
    data: Any = None,
    sample_weight: Any = None,
    frequency: Any = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
    plan: object = None,
) -> Rule: ...
@overload
def tune(
    y_true: Any,
    y_score: Any,
    measure: str | Measure = "f1",
    *,
    by: Any,
    joint: bool = False,
    method: Method = "smooth",
    subject_to: Requirements = None,
    guarantee: float | None = None,
    groups: Any = None,
    prevalence: float | None = None,
    direction: Direction = "higher",
    zero_division: ZeroDivision | None = None,
    data: Any = None,
    sample_weight: Any = None,
    frequency: Any = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
) -> GroupRule: ...
@overload
def tune(
    y_true: Any,
    y_score: Any = None,
    measure: str | Measure | None = None,
    *,
    method: Method = "smooth",
    subject_to: Requirements = None,
    guarantee: float | None = None,
    groups: Any = None,
    prevalence: float | None = None,
    direction: Direction = "higher",
    zero_division: ZeroDivision | None = None,
    data: Any = None,
    sample_weight: Any = None,
    frequency: Any = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
    by: Any = None,
    joint: bool = False,
    per_group: bool = True,
    combine: Combine | None = None,
    order: Iterable[Any] | None = None,
    background: Any = None,
    otherwise: Any = None,
    hold: int | None = None,
    quiet: int | None = None,
    plan: object = None,
    per_label: bool | None = None,
    per_row: bool = False,
    min_labels: int | None = None,
    max_labels: int | None = None,
    row_id: Any = None,
    label_name: Any = None,
) -> BaseRule: ...


@progress.showing()
def tune(
    y_true: Any,
    y_score: Any = None,
    measure: str | Measure | None = None,
    *,
    method: Method = "smooth",
    subject_to: Requirements = None,
    guarantee: float | None = None,
    groups: Any = None,
    prevalence: float | None = None,
    direction: Direction = "higher",
    zero_division: ZeroDivision | None = None,
    data: Any = None,
    sample_weight: Any = None,
    frequency: Any = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
    by: Any = None,
    joint: bool = False,
    per_group: bool = True,
    combine: Combine | None = None,
    order: Iterable[Any] | None = None,
    background: Any = None,
    otherwise: Any = None,
    hold: int | None = None,
    quiet: int | None = None,
    plan: object = None,
    per_label: bool | None = None,
    per_row: bool = False,
    min_labels: int | None = None,
    max_labels: int | None = None,
    row_id: Any = None,
    label_name: Any = None,
) -> BaseRule:
    """Find the rule that is best for a measure.

    The truth sets the kind: two classes, several labels a row, or one of several classes. For
    ordered classes on one score, give ``order`` or a measure such as ``"quadratic_kappa"``.

    Parameters
    ----------
    y_true, y_score : array-like or str
        Labels and finite scores: lists, arrays, series, or column names of ``data``. For several
        labels or classes: matrices (sparse too) or frames, whose columns are matched by name; a
        pattern such as ``"score_*"``; or a list of true labels and a mapping of scores a row.
        Two dimensions are rows by labels; of three or more, each element is a row.
        Of a score for each of two classes, the positive one's is taken; of logits, the difference.
        `Detections`, `Masks` or `Stages` take the place of both.
    measure : str or Measure, optional
        A name such as ``"f1"``, ``"gmean"``, ``"f1_macro+f1_micro"`` or ``"quadratic_kappa"``, a
        `cost`, or your own `measure`. By default F1; for several classes, macro F1; for masks,
        the mean Dice; and with a ``plan``, its own measure and requirements.
    method : {"smooth", "exact", "prior"}
        ``"smooth"`` aims to be best on new rows. It pools groups, labels and classes, and meets a
        constraint with a margin: at most one sample in five gives a rule that breaks it on new
        rows, counting those that give none. ``"exact"`` is best on these rows. ``"prior"`` cuts
        probabilities at the share of positives.
    subject_to : str or list of str, optional
        Constraints as text, such as ``"precision>=0.9"``, ``"fpr<=1%"`` or ``"flagged<=200"``.
    guarantee : float, optional
        The probability that the constraints hold on new rows too, or else that no rule is given.
        It is not the probability for a rule once you have one: near a floor that cannot be met,
        rules are rare but all broken. So never retry, on other rows or options, until one comes.
    groups : array-like or str, optional
        Marks rows that belong together, such as one query's. A guarantee then tests whole groups,
        and is asymptotic, not exact. A margin allows for them too.
    prevalence : float, optional
        Production's share of positives, if these rows were rebalanced.
    by : array-like, str or list of str, optional
        A group for each row; each group gets its own rule. One that cannot keep to the constraints
        is switched off, and named in a finding. Several columns give their intersections.
        Constraints such as ``"fpr_gap<=0.05"`` are across these groups.
    per_group : bool
        If false, one threshold for everyone, and the rule never reads the group.
    joint : bool
        With ``by``: the measure and the constraints are for all rows together, not for each group.
    combine : {"any", "all"}, optional
        ``y_score`` has several scores a row, and each gets a threshold. A row is flagged if any of
        them is reached, or if all are.
    order : list, optional
        Ordered classes, from the lowest. Ordered categories need none, and nor do numbers under a
        weighted kappa or a cost matrix.
    otherwise : label, optional
        With a score for each class: what a row gets if its top class is not sure enough. It may be
        a true class that has no scores. With ``"coverage"``, ``"risk"`` or a requirement, it is
        ``"abstain"`` by default.
    hold, quiet : int, optional
        For `Events`: fix either duration of the `AlarmRule`, in rows. By default both are tuned.
    background : label, optional
        Of several classes, one to leave out of a micro, macro or weighted average. Its rows stay,
        so false alarms on them count.
    plan : Plan, optional
        From `sample`. Only the rows that it asked for need labels, and only theirs are read. The
        rule is for the whole pool.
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
    zero_division : {0, 1, "skip"}, optional
        What 0/0 counts as. By default 0, but two empty masks score 1.
    drop_missing : bool
        Leave out incomplete rows, or of many labels the unknown cells. The rule counts them.
    ignore_labels : list, optional
        Leave out rows with these labels. The rule counts them too.
    per_label : bool, optional
        A threshold for each label, or one for all. By default only ``_macro`` has one for each.
    per_row : bool
        For ``_samples`` F-measures: no threshold, but each row's best expected labels. For costs
        that differ by row: flag by probability times amount.
    min_labels, max_labels : int, optional
        Each row's best ``min_labels`` are always flagged, and only its best ``max_labels`` can be.
    row_id, label_name : array-like or str, optional
        For a long table with a line for each row and label: which row, and which label.

    Returns
    -------
    BaseRule
        For two classes a `Rule`; with ``by`` a `GroupRule`, with ``combine`` a `CombinedRule`, and
        with ``per_row`` a `CostRule`. For several labels a `LabelRule`, or with ``per_row`` a
        `RowRule`. For several classes a `ClassRule`, or from one score a `GradeRule`; with a way
        out, a `TopClassRule`. For `Events` an `AlarmRule`. Its ``value`` is in sample, and so
        optimistic: see `validate`.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    InfeasibleError
        If no rule meets the constraints. With groups, labels or categories: if none can be served.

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
    options = Options.of(locals())
    family, rows = prepare(y_true, *after_the_data(y_true, y_score, measure), options)
    rule: BaseRule = family.checked_fit(rows).rule
    warn_of(rule.findings)
    return rule


def tune_and_summarise(
    y_true: Any, y_score: Any, measure: str | Measure | None, baseline: Any = None, **given: Any
) -> tuple[BaseRule, Summary]:
    """`tune`, and its rule in words beside the untuned ones, which only the rows can give."""
    options = Options.of(given)
    sampling = make_sampling(options)
    family, rows = prepare(y_true, y_score, measure, options)
    rule = family.checked_fit(rows).rule
    warn_of(rule.findings)
    other = family.baseline(rows, rule, sampling, baseline)
    parts = family.breakdown(rows, rule, sampling)
    beside = {other.name: other.counts} if other else {}
    summary = rule_summary(rule, family.goal, beside, parts, family.exact_optimum(rows))
    counts = rule.counts.at_prevalence(family.goal.prevalence)
    is_estimate = bool(rows.origin.labelled or family.goal.prevalence)
    opening = [
        *in_plain_words(rule, counts, rule.pos_label, parts, family.goal, is_estimate=is_estimate),
        *against(other, rule, rule.value, family.goal),
    ]
    summary = replace(summary, sentences=[*opening, *summary.sentences])
    return rule, family.display(rows, rule, sampling).added_to(summary)


@overload
def triage(
    y_true: Any,
    y_score: Any,
    *,
    flag: Requirements,
    clear: Requirements,
    method: Method = "smooth",
    guarantee: float | None = None,
    groups: Any = None,
    prevalence: float | None = None,
    direction: Direction = "higher",
    data: Any = None,
    sample_weight: Any = None,
    frequency: Any = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
) -> Bands: ...
@overload
def triage(
    y_true: Any,
    y_score: Any,
    *,
    flag: Requirements,
    clear: Requirements,
    by: Any,
    method: Method = "smooth",
    guarantee: float | None = None,
    groups: Any = None,
    prevalence: float | None = None,
    direction: Direction = "higher",
    data: Any = None,
    sample_weight: Any = None,
    frequency: Any = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
) -> GroupRule[Bands]: ...


@progress.showing()
def triage(
    y_true: Any,
    y_score: Any,
    *,
    flag: Requirements,
    clear: Requirements,
    by: Any = None,
    method: Method = "smooth",
    guarantee: float | None = None,
    groups: Any = None,
    prevalence: float | None = None,
    direction: Direction = "higher",
    data: Any = None,
    sample_weight: Any = None,
    frequency: Any = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
) -> Bands | GroupRule[Bands]:
    """Flag the surest rows and clear the safest, leaving as few as possible for review.

    It is `tune` for ``"review_rate"`` subject to both requirements, and `validate` and `compare`
    take it in that form.

    Parameters
    ----------
    y_true, y_score : array-like or str
        Labels of two classes, and a finite score for each.
    flag : str or list of str
        Constraints on the flagged rows: on precision, fpr, specificity, flag_rate or flagged.
    clear : str or list of str
        Constraints on the cleared rows: on npv, recall or fnr. A reviewed positive is not missed.
    by : array-like or str, optional
        A group for each row; each group gets its own bands. In one that cannot keep to the
        constraints, every row is left for review.
    guarantee : float, optional
        The probability that all constraints, at both ends, hold on new rows too.
    method : {"smooth", "exact"}
        ``"smooth"`` meets each with a margin for new rows, and ``"exact"`` on these rows alone.
    groups
        As in `tune`.
    data, sample_weight, frequency, pos_label, drop_missing, ignore_labels, direction, prevalence
        As in `tune`.

    Returns
    -------
    Bands or GroupRule
        With the actions ``"flag"``, ``"review"`` and ``"clear"``. Its ``value`` is the share of the
        tuning rows in review. An end that no rows can have is left empty, with a grave finding.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    InfeasibleError
        If both ends would be empty.

    References
    ----------
    Chow (1970), "On optimum recognition error and reject tradeoff", IEEE Transactions on
    Information Theory 16.

    Examples
    --------
    >>> y, scores = [0, 0, 0, 1, 0, 1, 1, 1] * 100, list(range(8)) * 100
    >>> bands = cutline.triage(y, scores, flag="precision>=0.95", clear="npv>=0.99")
    >>> bands.threshold, bands.value
    ({'flag': 5.0, 'review': 3.0}, 0.25)
    """
    options = Options.of(locals() | {"subject_to": at_their_ends(flag, clear)})
    family, rows = prepare(y_true, y_score, REVIEW_RATE, options)
    bands: Bands | GroupRule[Bands] = family.checked_fit(rows).rule
    warn_of(bands.findings)
    return bands


def at_their_ends(flag: Requirements, clear: Requirements) -> list[str]:
    """All the constraints, if each is on a measure of the end that it was given for."""
    given: dict[End, Requirements] = {"flag": flag, "clear": clear}
    texts = []
    for end, requirements in given.items():
        for constraint in parse_constraints(requirements):
            if end_of(constraint.measure) != end:
                fault = f" takes {ENDS[end]}; got {constraint}, which judges the other end."
                raise InputError(Option(end), fault)
            texts.append(str(constraint))
    return texts
