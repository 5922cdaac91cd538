"""Tuning a threshold for each group."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

from cutline.errors import InfeasibleError, counted, listed, quoted
from cutline.findings.on_cuts import of_guarantee, of_undefined
from cutline.measures.counts import Counts
from cutline.measures.goal import Goal
from cutline.progress import track
from cutline.rules.groups import GroupRule
from cutline.rules.labels import off_threshold
from cutline.rules.record import Finding
from cutline.rules.threshold import Rule
from cutline.search.choice import counts_at
from cutline.search.exact import prefetch_promising
from cutline.tally.sources import groups_of, source_of
from cutline.tuning.binary import choose_for, record, rule_of

# With fewer rows of either class than this, the pooled threshold is the better guess.
FEWEST_OF_A_CLASS = 5


def tune_groups(data: Any, goal: Goal) -> GroupRule:
    """Each group's best threshold, and one from all rows for groups that are small or unseen."""
    fallback, findings = _pooled(data, goal)
    own, counts, small = {}, [], {}
    prefetch_promising(data, goal.for_two_classes())
    for group, rows in track(groups_of(data), "Tuning groups"):
        source = source_of(rows)
        if source.overview().rows.sum(axis=1).min() < FEWEST_OF_A_CLASS:
            small[group] = counts_at(source, fallback.threshold, goal.direction)
            continue
        try:
            choice = choose_for(rows, goal)
        except InfeasibleError as error:
            raise InfeasibleError(f"In group {quoted(group)}: {error}") from None
        own[group] = rule_of(choice, rows, goal)
        counts.append(choice.counts)
        findings += [
            replace(f, message=f"Group {quoted(group)}: {f.message}") for f in own[group].findings
        ]
    total, goal = reduce(Counts.plus, [*counts, *small.values()]), goal.for_two_classes()
    undefined = math.isnan(goal.measure(total))
    findings += [
        *_of_small(small, goal),
        *of_undefined(goal, undefined),
        *of_guarantee(goal, "group"),
    ]
    value = float(goal.value(total))
    tuning = record(
        goal,
        data.origin,
        data.scale,
        total,
        value=value,
        undefined=int(undefined),
        findings=findings,
    )
    return GroupRule(
        groups=tuple(own.items()), fallback=fallback, column=data.origin.by_column, tuning=tuning
    )


def _pooled(data: Any, goal: Goal) -> tuple[Rule, list[Finding]]:
    # A count of flags is for one group, which the pool of all is not.
    shares = tuple(c for c in goal.constraints if c.measure.name != "flagged")
    goal = replace(goal, constraints=shares)
    try:
        return rule_of(choose_for(data, goal), data, goal), []
    except InfeasibleError as error:
        message = f"Small and unseen groups get no flags, since on all rows together: {error}"
        nothing = Rule(off_threshold(goal.direction), direction=goal.direction)
        return nothing, [Finding("fallback_off", message, grave=True)]


def _of_small(small: dict[Any, Counts], goal: Goal) -> Iterator[Finding]:
    if small:
        uncovered = " The guarantee does not cover them." if goal.guarantee else ""
        yield Finding(
            "small_groups",
            f"{counted(len(small), 'group')} ({listed(small)}) with under {FEWEST_OF_A_CLASS} rows "
            f"of a class will use the threshold of all rows together.{uncovered}",
            grave=bool(uncovered),
        )
    if missed := [group for group, counts in small.items() if not goal.feasible(counts)]:
        needs = " and ".join(map(str, goal.constraints))
        message = (
            f"With that threshold, {listed(missed)} did not meet {needs}. Label more rows there."
        )
        yield Finding("requirement_missed", message, grave=True)
