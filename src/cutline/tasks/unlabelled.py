"""Scores with no labels. They are read as rows of one class, so every engine serves them too."""

from dataclasses import replace
from functools import reduce
from typing import Any, cast

import numpy as np

from cutline.errors import InfeasibleError, InputError
from cutline.findings.on_cuts import check_guarantee, check_weighted_count
from cutline.inputs.checked import CheckedData
from cutline.inputs.columns import lazy_frame, take_vector
from cutline.measures import Goal
from cutline.measures.counts import Counts
from cutline.messages import format_count, quoted
from cutline.options import Settings
from cutline.rules import Finding, Rule
from cutline.rules.groups import GroupRule
from cutline.search.choice import Choice
from cutline.search.matching import loosest_within
from cutline.tasks.binary import BinaryTask
from cutline.tasks.door import read_task
from cutline.tasks.segmented import SegmentedTask
from cutline.tasks.task import AnyTask

_NO_LABEL = "cutline_no_label"
# A budget of which ties leave more than this share unspent is worth a word.
MOST_UNSPENT = 0.25


def read_unlabelled(y_score: Any, goal: Goal, settings: Settings) -> AnyTask:
    if (frame := lazy_frame(settings["data"])) is not None:
        import narwhals as nw

        with_labels = frame.with_columns(nw.lit(0).alias(_NO_LABEL)).to_native()
        task = read_task(_NO_LABEL, y_score, goal, settings | {"data": with_labels})
    else:
        rows = len(take_vector(y_score, "y_score", settings["data"]))
        if not rows:
            raise InputError("There are no scores. Give at least one row.")
        task = read_task(np.zeros(rows, dtype=bool), y_score, goal, settings)
    origin = replace(task.data.origin, label_column=None, pos_label=None, pos_index=None)
    return replace(task, data=replace(task.data, origin=origin))


def within_budget(task: AnyTask) -> Rule | GroupRule:
    if not isinstance(task, SegmentedTask):
        return _one_within_budget(cast(BinaryTask[CheckedData], task))
    own = {}
    for name, part in task.parts.items():
        try:
            own[name] = _one_within_budget(part)
        except InfeasibleError as error:
            raise InfeasibleError(f"In group {quoted(name)}: ", error.message) from None
    # A count of flags is for one group. As a rate of the largest, it fits any other.
    sizes = [part.overview.weight.sum() for part in task.parts.values()]
    pooled = replace(task.whole, goal=task.goal.for_batch(sum(sizes) / max(sizes)))
    total = reduce(Counts.plus, [rule.counts for rule in own.values()])
    findings = [
        f.about(f"Group {quoted(name)}") for name, rule in own.items() for f in rule.findings
    ]
    findings += check_guarantee(task.goal, "group")
    return GroupRule(
        groups=tuple(own.items()),
        fallback=_one_within_budget(pooled),
        column=task.data.origin.by_column,
        tuning=task._record(total, float(task.goal.value(total)), 0, findings),
    )


def _one_within_budget(task: BinaryTask[CheckedData]) -> Rule:
    choice = loosest_within(task.source, task.overview, task.data.scale, task.goal)
    value = float(task.goal.value(choice.counts))
    findings = [*_check_spent(choice), *check_weighted_count(choice, task.data.origin, task.goal)]
    tuning = task._record(choice.counts, value, 0, findings)
    return task.summarised(choice, tuning)


def _check_spent(choice: Choice) -> list[Finding]:
    flagged = choice.counts.flagged
    tied = choice.tally.rows[:, choice.cut].sum() if choice.cut < len(choice.tally) else 0
    if tied <= max(1, MOST_UNSPENT * choice.tally.rows[:, : choice.cut].sum()):
        return []
    message = (
        f"It flags {format_count(flagged)} of these rows. The next {format_count(tied)} have one "
        "score, and would overrun the budget together. Scores with more digits would part them."
    )
    return [Finding("budget_unspent", message, grave=not flagged)]
