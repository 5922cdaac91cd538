"""`budget`: a rule from scores alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, cast, overload

from cutline import progress
from cutline.api.dispatch import prepare, read_for
from cutline.data.checked import with_intersections
from cutline.data.events import EventData, Events
from cutline.errors import InputError
from cutline.families.base import AnyFamily
from cutline.families.budget import Budget, BudgetByGroup
from cutline.families.inputs import Inputs
from cutline.measures import CATALOGUE, Direction
from cutline.measures.catalogue import ALARMS_A_DAY, ALARMS_A_SERIES, ALARMS_AN_HOUR
from cutline.measures.goal import Constraint, Method, Requirements, parse_constraints
from cutline.messages import counted, format_count, format_share, format_value
from cutline.options import Options, make_goal
from cutline.report.explorer import Explorer
from cutline.report.pictures import flag_rate_chart
from cutline.report.summary import Grid, Picture, Summary
from cutline.report.tables import as_csv
from cutline.report.words import conditions, headline
from cutline.rules import Finding, Rule, warn_of
from cutline.rules.alarms import AlarmRule
from cutline.rules.groups import GroupRule
from cutline.rules.needs import Needs
from cutline.rules.sql import shortest

# What each budget takes the rows for.
_ALL_GOOD = "It assumes that all these rows are good, and that new good rows score alike."
_NO_EVENTS = "It assumes that these recordings hold no event, and says nothing of what it catches."
ASSUMPTIONS = {
    CATALOGUE["flag_rate"]: "It assumes that new rows will score as these do.",
    CATALOGUE["flagged"]: "It assumes batches of this size, whose rows score as these do.",
    CATALOGUE["fpr"]: _ALL_GOOD,
    CATALOGUE["specificity"]: _ALL_GOOD,
}


@overload
def budget(
    y_score: Events,
    limit: Requirements,
    *,
    method: Method = "smooth",
    guarantee: float | None = None,
    groups: Any = None,
    direction: Direction = "higher",
    hold: int | None = None,
    quiet: int | None = None,
) -> AlarmRule: ...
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
    hold: int | None = None,
    quiet: int | None = None,
) -> Rule | GroupRule | AlarmRule:
    """Flag as many rows as a budget allows, with no labels. Equal scores are never split.

    Parameters
    ----------
    y_score : array-like or str
        A finite score for each row, from rows like those to come. Or `Events` with no truth, from
        quiet recordings, under a limit such as ``"false_alarms_per_day<=1"``.
    limit : str
        An alert rate, ``"flag_rate<=1%"``; a count for a batch of this size, ``"flagged<=200"``;
        or a false-alarm rate, ``"fpr<=1%"``, which says that these rows are all negative.
    method : {"smooth", "exact"}
        ``"smooth"`` keeps to a rate with a margin, so that at most one sample in five gives a
        rule that overruns it on new rows, and pools groups. ``"exact"`` spends the whole budget on
        these rows.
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
    hold, quiet : int, optional
        For `Events`, as in `AlarmRule`. Each is 1 by default.

    Returns
    -------
    Rule, GroupRule or AlarmRule
        Its ``value`` is the rate, or the count, on these rows.

    Raises
    ------
    InputError
        If the limit needs labels, or the data cannot be used.
    InfeasibleError
        If the rows are too few for the margin, or for the guarantee. A group that has too few is
        switched off, unless all are.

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
    if isinstance(y_score, Events):
        return _of_alarms(y_score, Options.of(locals() | {"subject_to": limit}))
    constraints = parse_constraints(limit)
    if not constraints or not all(map(_needs_no_labels, constraints)):
        raise InputError(
            'Without labels, a budget is a limit such as "flag_rate<=1%", "flagged<=200" or '
            '"fpr<=1%". For anything else, label some rows with sample, and tune.'
        )
    options = with_intersections(Options.of(locals() | {"subject_to": limit}))
    goal = make_goal(constraints[0].measure, options)
    family: AnyFamily = Budget(goal) if by is None else BudgetByGroup(goal, Budget(goal))
    family, rows = read_for(family, Inputs.of(None, y_score, goal, options, Needs()), tunes=True)
    rule: Rule | GroupRule = family.fit_or_explain(rows).rule
    rule = rule._noting([Finding("no_labels", ASSUMPTIONS[goal.measure])])
    warn_of(rule.findings)
    return rule


def _of_alarms(events: Events, options: Options) -> AlarmRule:
    constraints = parse_constraints(options.subject_to)
    rates = ALARMS_A_DAY, ALARMS_AN_HOUR, ALARMS_A_SERIES
    if not constraints or not all(c.measure in rates and c.asks_for_better for c in constraints):
        raise InputError('For alarms, a budget is a limit such as "false_alarms_per_day<=1".')
    family, rows = prepare(events, None, constraints[0].measure, options)
    if len(cast(EventData, rows).onsets):
        raise InputError("These rows have events. Tune recall under that limit, which uses them.")
    rule: AlarmRule = family.fit_or_explain(rows).rule
    rule = rule._noting([Finding("no_labels", _NO_EVENTS)])
    warn_of(rule.findings)
    return rule


def _needs_no_labels(constraint: Constraint) -> bool:
    return constraint.measure in ASSUMPTIONS and constraint.asks_for_better


@dataclass(frozen=True)
class Spending:
    """A budget's rule, as a page shows it."""

    rule: Rule | GroupRule | AlarmRule

    _made_by: ClassVar[str] = "budget"

    def summary(self) -> Summary:
        rule, tuning = self.rule, self.rule._tuned("summary")
        options = Options(subject_to=tuning.constraints, method=tuning.method)
        goal = make_goal(tuning.measure, options)
        counts = rule.counts
        whole = f"these {counted(counts.total, 'row')}"
        if counts.total != tuning.rows:
            whole = f"a total weight of {format_count(counts.total)}"
        share = format_share(counts.flagged / (counts.total or 1))
        flags = f"It flags {format_count(counts.flagged)} of {whole} ({share})."
        if rule._needs.has_alarms:
            rate = f"{goal.measure.words} is {format_value(rule.value)}"
            flags = (
                f"On {counted(tuning.rows, 'row')} it starts {counted(counts.fp, 'alarm')}: {rate}."
            )
        sentences = [flags, *conditions(rule, goal)]
        grids = [] if rule._needs.segments is None else [_groups_grid(cast(GroupRule, rule))]
        return Summary(headline(rule), sentences, grids, rule.findings)

    def _explorers(self) -> list[Explorer]:
        return []

    def _pictures(self) -> Iterator[Picture]:
        if self.rule._needs.has_alarms:
            return
        shared = cast(Rule, self.rule._of_other_groups)
        if (summary := shared._tuned("summary").summary) and summary.edges:
            name = "the rule" if self.rule._needs.segments is None else "the rule for other groups"
            yield flag_rate_chart("Flags at each threshold", {"": summary}, shared.threshold, name)


def _groups_grid(rule: GroupRule) -> Grid:
    figures: list[list[object]] = [["group", "threshold", "rows", "flagged", "flag_rate"]]
    rows = []
    for name, part in (*rule.groups, ("(any other)", rule.fallback)):
        is_off = name in rule.switched_off
        rows.append([str(name), "off" if is_off else shortest(part.threshold), "", "", ""])
        figures.append([str(name), part.threshold, None, None, None])
        if part.tuning and part is not rule.fallback:
            total, flagged = part.counts.total, part.counts.flagged
            rows[-1][2:] = format_count(total), format_count(flagged), format_share(flagged / total)
            figures[-1][2:] = total, flagged, flagged / total
    header = ["group", "threshold", "rows", "flagged", "flag rate"]
    return Grid("By group", header, rows, is_long=True, csv=lambda: as_csv(figures))
