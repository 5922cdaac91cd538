"""`budget`: a rule from scores alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, ClassVar, cast, overload

import numpy as np

from cutline import progress
from cutline.api.dispatch import prepare
from cutline.data.binary import OneScoreData
from cutline.data.checked import with_intersections
from cutline.data.columns import lazy_frame, take_vector
from cutline.data.values import Label
from cutline.errors import InfeasibleError, InputError
from cutline.families.base import record
from cutline.families.findings import (
    check_alike,
    check_guarantee,
    check_margin,
    check_weighted_count,
)
from cutline.families.groups import filled_segments, is_tiny
from cutline.families.threshold import Threshold
from cutline.measures import CATALOGUE, Counts, Direction, Goal
from cutline.measures.goal import Constraint, Method, Requirements, parse_constraints
from cutline.messages import counted, format_count, format_share, quoted
from cutline.options import Options, make_goal
from cutline.report.explorer import Explorer
from cutline.report.pictures import flag_rate_chart
from cutline.report.summary import Picture, Summary
from cutline.report.words import conditions, headline, parts_of
from cutline.rules import Finding, Rule, warn_of
from cutline.rules.groups import GroupRule, kept_apart
from cutline.search.by_key import pooled_budgets
from cutline.search.choice import Choice, loosest_within
from cutline.search.refusal import in_context

# What each budget takes the rows for.
_ALL_GOOD = "It assumes that all these rows are good, and that new good rows score alike."
ASSUMPTIONS = {
    CATALOGUE["flag_rate"]: "It assumes that new rows will score as these do.",
    CATALOGUE["flagged"]: "It assumes batches of this size, whose rows score as these do.",
    CATALOGUE["fpr"]: _ALL_GOOD,
    CATALOGUE["specificity"]: _ALL_GOOD,
}

_NO_LABEL = "cutline_no_label"
# A budget of which ties leave more than this share unspent is worth a word.
MAX_UNSPENT = 0.25


@overload
def budget(
    y_score: Any,
    limit: Requirements,
    *,
    method: Method = "smooth",
    guarantee: float | None = None,
    groups: Any = None,
    data: Any = None,
    direction: Direction = "higher",
    sample_weight: Any = None,
    frequency: Any = None,
    drop_missing: bool = False,
) -> Rule: ...
@overload
def budget(
    y_score: Any,
    limit: Requirements,
    *,
    by: Any,
    method: Method = "smooth",
    guarantee: float | None = None,
    groups: Any = None,
    data: Any = None,
    direction: Direction = "higher",
    sample_weight: Any = None,
    frequency: Any = None,
    drop_missing: bool = False,
) -> GroupRule: ...


@progress.showing()
def budget(
    y_score: Any,
    limit: Requirements,
    *,
    by: Any = None,
    method: Method = "smooth",
    guarantee: float | None = None,
    groups: Any = None,
    data: Any = None,
    direction: Direction = "higher",
    sample_weight: Any = None,
    frequency: Any = None,
    drop_missing: bool = False,
) -> Rule | GroupRule:
    """Flag as many rows as a budget allows, with no labels. Equal scores are never split.

    Parameters
    ----------
    y_score : array-like or str
        A finite score for each row, from rows like those to come.
    limit : str
        An alert rate, ``"flag_rate<=1%"``; a count for a batch of this size, ``"flagged<=200"``;
        or a false-alarm rate, ``"fpr<=1%"``, which says that these rows are all negative.
    method : {"smooth", "exact"}
        ``"smooth"`` keeps to a rate with a margin, so that it holds on new rows about four times
        in five, and pools groups. ``"exact"`` spends the whole budget on these rows.
    guarantee : float, optional
        The probability that the rate holds on new rows too. It is exact, whatever the scores'
        distribution, for rows that are independent.
    groups : array-like or str, optional
        Marks rows that belong together, such as one query's. A guarantee then tests whole groups,
        and is asymptotic, not exact.
    by : array-like or str, optional
        A group for each row; each group gets the budget, and its own threshold.
    data, direction, sample_weight, frequency, drop_missing
        As in `tune`.

    Returns
    -------
    Rule or GroupRule
        Its ``value`` is the rate, or the count, on these rows.

    Raises
    ------
    InputError
        If the limit needs labels, or the data cannot be used.
    InfeasibleError
        If the rows are too few for the margin, or for the guarantee.

    References
    ----------
    Wilks (1941), "Determination of sample sizes for setting tolerance limits", Annals of
    Mathematical Statistics 12.

    Examples
    --------
    >>> cutline.budget(np.arange(1000), "flag_rate<=1%").threshold
    994.0
    >>> cutline.budget(np.arange(1000), "flag_rate<=1%", method="exact").threshold
    990.0
    >>> cutline.budget(np.arange(1000), "flag_rate<=1%", guarantee=0.95).threshold
    996.0
    """
    constraints = parse_constraints(limit)
    if not constraints or not all(map(_needs_no_labels, constraints)):
        raise InputError(
            'Without labels, a budget is a limit such as "flag_rate<=1%", "flagged<=200" or '
            '"fpr<=1%". For anything else, label some rows with sample, and tune.'
        )
    options = with_intersections(Options.of(locals() | {"subject_to": limit}))
    goal = make_goal(constraints[0].measure, options)
    rows = _read_unlabelled(y_score, goal, options)
    goal = Threshold(goal).for_rows(rows).goal
    rule = _within_budget(rows, goal) if by is None else _each_within_budget(rows, goal)
    rule = rule._noting([Finding("no_labels", ASSUMPTIONS[goal.measure])])
    warn_of(rule.findings)
    return rule


def _needs_no_labels(constraint: Constraint) -> bool:
    return constraint.measure in ASSUMPTIONS and constraint.asks_for_better


@dataclass(frozen=True)
class Spending:
    """A budget's rule, as a page shows it."""

    rule: Rule | GroupRule

    _made_by: ClassVar[str] = "budget"

    def summary(self) -> Summary:
        rule, tuning = self.rule, self.rule._tuned("summary")
        options = Options(subject_to=tuning.constraints, method=tuning.method)
        goal = make_goal(tuning.measure, options)
        counts = rule.counts
        whole = f"these {counted(counts.total, 'row')}"
        if counts.total != tuning.rows:
            whole = f"a total weight of {format_count(counts.total)}"
        share = format_share(counts.flagged / counts.total)
        flags = f"It flags {format_count(counts.flagged)} of {whole} ({share})."
        sentences = [flags, *conditions(tuning, goal, rule._needs.segments is not None)]
        return Summary(headline(rule), sentences, parts_of(rule), rule.findings)

    def _explorers(self) -> list[Explorer]:
        return []

    def _pictures(self) -> Iterator[Picture]:
        shared = self.rule.fallback
        if (summary := shared._tuned("summary").summary) and summary.edges:
            yield flag_rate_chart("Flags at each threshold", {"": summary}, shared.threshold)


def _read_unlabelled(y_score: Any, goal: Goal, options: Options) -> OneScoreData:
    """Scores as rows of one class, so that every engine serves them too."""
    if (frame := lazy_frame(options.data)) is not None:
        import narwhals as nw

        with_labels = frame.with_columns(nw.lit(0).alias(_NO_LABEL)).to_native()
        _, data = prepare(_NO_LABEL, y_score, goal.measure, replace(options, data=with_labels))
    else:
        rows = len(take_vector(y_score, "y_score", options.data))
        if not rows:
            raise InputError("There are no scores. Give at least one row.")
        _, data = prepare(np.zeros(rows, dtype=bool), y_score, goal.measure, options)
    origin = replace(data.origin, label_column=None, pos_label=None, pos_index=None)
    return cast(OneScoreData, replace(data, origin=origin))


def _each_within_budget(data: OneScoreData, goal: Goal) -> GroupRule:
    parts = filled_segments(data)
    # A count of flags is for one group. As a rate of the largest, it fits any other.
    sizes = [part.source.overview().weight.sum() for part in parts.values()]
    fallback = _within_budget(data, goal.for_batch(sum(sizes) / max(sizes)))
    borrowed = _borrowed(data, fallback, goal) if goal.with_margin == goal.constraints else {}
    # A rate can be kept for a few rows by the fallback, and their own threshold would be a score.
    unnamed = [name for name in parts if is_tiny(parts[name]) and name in borrowed]
    own = {}
    for name, part in parts.items():
        if name in unnamed:
            continue
        try:
            own[name] = borrowed.get(name) or _within_budget(part, goal)
        except InfeasibleError as error:
            raise in_context(error, f"In group {quoted(name)}: ") from None
    of_unnamed = (Threshold(goal).choice_at(parts[name], fallback.threshold) for name in unnamed)
    by_group = [rule.counts for rule in own.values()] + [choice.counts for choice in of_unnamed]
    total = reduce(Counts.plus, by_group)
    own = {
        name: rule._without_tuning() if is_tiny(parts[name]) else rule for name, rule in own.items()
    }
    findings = [
        f.about(f"Group {quoted(name)}") for name, rule in own.items() for f in rule.findings
    ]
    if borrowed:
        findings += [finding.about("All rows together") for finding in fallback.findings]
        findings += check_alike([rule.threshold for rule in own.values()], "groups")
    findings += check_guarantee(goal, "group")
    return GroupRule(
        groups=kept_apart(own, parts, fallback),
        fallback=fallback,
        column=data.origin.by_column,
        tuning=record(data, goal, total, float(goal.value(total)), 0, findings),
    )


def _borrowed(data: OneScoreData, shared: Rule, goal: Goal) -> dict[Label, Rule]:
    """The rules of the groups that go by all the rows, and not by their own alone."""
    family = Threshold(goal)
    parts = filled_segments(data)
    sources = [part.source for part in parts.values()]
    thresholds = pooled_budgets(data.source, sources, shared.threshold, data.scale, goal)
    rules = {}
    for (name, part), threshold in zip(parts.items(), thresholds, strict=True):
        if threshold is not None:
            choice = family.choice_at(part, threshold)
            value = float(goal.value(choice.counts))
            rules[name] = family.summarised(choice, record(part, goal, choice.counts, value, 0, []))
    return rules


def _within_budget(data: OneScoreData, goal: Goal) -> Rule:
    family = Threshold(goal)
    (choice,) = family.cuts(
        data, lambda source, tally: [loosest_within(source, tally, data.scale, goal)]
    )
    value = float(goal.value(choice.counts))
    findings = [
        *_check_spent(choice),
        *check_weighted_count(choice, data.origin, goal),
        *check_margin(choice.counts, goal),
    ]
    return family.summarised(choice, record(data, goal, choice.counts, value, 0, findings))


def _check_spent(choice: Choice) -> list[Finding]:
    flagged = choice.counts.flagged
    tied = choice.tally.rows[:, choice.cut].sum() if choice.cut < len(choice.tally) else 0
    if tied <= max(1, MAX_UNSPENT * choice.tally.rows[:, : choice.cut].sum()):
        return []
    message = (
        f"It flags {format_count(flagged)} of these rows. The next {format_count(tied)} have one "
        "score, and would overrun the budget together. Scores with more digits would part them."
    )
    return [Finding("budget_unspent", message, grave=not flagged)]
