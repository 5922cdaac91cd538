"""`budget`: a rule from scores alone."""

from typing import Any, Unpack, overload

from cutline.display.blocks import Summary
from cutline.display.words import conditions, headline, parts_of
from cutline.errors import InputError
from cutline.measures import CATALOGUE
from cutline.measures.constraints import Constraint, Requirements, parse_constraints
from cutline.messages import counted, format_count, format_share
from cutline.options import (
    BudgetOptions,
    UnsegmentedBudgetOptions,
    make_goal,
    takes_options,
    with_defaults,
)
from cutline.rules import Rule, warn_of
from cutline.rules.groups import GroupRule
from cutline.rules.record import Finding
from cutline.tasks.unlabelled import read_unlabelled, within_budget

# What each budget takes the rows for.
ASSUMPTIONS = {
    CATALOGUE["flag_rate"]: "It assumes that new rows will score as these do.",
    CATALOGUE["flagged"]: "It assumes batches of this size, whose rows score as these do.",
    CATALOGUE[
        "fpr"
    ]: "It assumes that all these rows are good, and that new good rows score alike.",
    CATALOGUE[
        "specificity"
    ]: "It assumes that all these rows are good, and that new good rows score alike.",
}


@overload
def budget(
    y_score: Any, limit: Requirements, **options: Unpack[UnsegmentedBudgetOptions]
) -> Rule: ...
@overload
def budget(
    y_score: Any, limit: Requirements, *, by: Any, **options: Unpack[UnsegmentedBudgetOptions]
) -> GroupRule: ...


@takes_options
def budget(y_score: Any, limit: Requirements, **options: Unpack[BudgetOptions]) -> Rule | GroupRule:
    """Flag as many rows as a budget allows, with no labels. Equal scores are never split.

    Parameters
    ----------
    y_score : array-like or str
        A finite score for each row, from rows like those to come.
    limit : str
        An alert rate, ``"flag_rate<=1%"``; a count for a batch of this size, ``"flagged<=200"``;
        or a false-alarm rate, ``"fpr<=1%"``, which says that these rows are all negative.
    guarantee : float, optional
        The probability that the rate holds on new rows too. It is exact, whatever the scores'
        distribution, for rows that are independent.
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
        If the rows are too few for the guarantee. The message says how many it takes.

    References
    ----------
    Wilks (1941), "Determination of sample sizes for setting tolerance limits", Annals of
    Mathematical Statistics 12.

    Examples
    --------
    >>> cutline.budget(np.arange(1000), "flag_rate<=1%").threshold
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
    settings = with_defaults(options, {"subject_to": limit})
    goal = make_goal(constraints[0].measure, settings)
    rule = within_budget(read_unlabelled(y_score, goal, settings))
    rule = rule.noting([Finding("no_labels", ASSUMPTIONS[goal.measure])])
    warn_of(rule.findings)
    return rule


def _needs_no_labels(constraint: Constraint) -> bool:
    return constraint.measure in ASSUMPTIONS and constraint.asks_for_better


def budget_summary(rule: Rule | GroupRule) -> Summary:
    """A budget's rule in words."""
    assert rule.tuning is not None
    counts = rule.counts
    goal = make_goal(rule.tuning.measure, with_defaults({"subject_to": rule.tuning.constraints}))
    whole = f"these {counted(counts.total, 'row')}"
    if counts.total != rule.tuning.rows:
        whole = f"a total weight of {format_count(counts.total)}"
    share = format_share(counts.flagged / counts.total)
    flags = f"It flags {format_count(counts.flagged)} of {whole} ({share})."
    sentences = [flags, *conditions(rule.tuning, goal, rule.needs.segments is not None)]
    return Summary(headline(rule), sentences, parts_of(rule), rule.findings)
