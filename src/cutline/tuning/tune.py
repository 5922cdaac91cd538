"""`tune`: the front door."""

from collections.abc import Iterable
from typing import Any

from cutline.findings.issuing import warn_of
from cutline.inputs.problem import read_problem
from cutline.inputs.rows import Reading
from cutline.measures.constraints import Requirements
from cutline.measures.goal import Direction, Goal, Method, make_goal
from cutline.measures.measure import Measure, ZeroDivision
from cutline.tuning.binary import tune_binary


def tune(
    y_true: Any,
    y_score: Any,
    measure: str | Measure = "f1",
    *,
    method: Method = "exact",
    subject_to: Requirements = None,
    prevalence: float | None = None,
    data: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    direction: Direction = "higher",
    zero_division: ZeroDivision = 0,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
) -> Any:
    """Find the threshold that is best for a measure."""
    goal = make_goal(
        measure,
        method=method,
        direction=direction,
        zero_division=zero_division,
        subject_to=subject_to,
        prevalence=prevalence,
    )
    reading = Reading(data, sample_weight, pos_label, drop_missing, ignore_labels)
    rule = tune_data(read_problem(y_true, y_score, reading, goal), goal)
    warn_of(rule.findings)
    return rule


def tune_data(data: Any, goal: Goal) -> Any:
    """`tune`, on checked rows."""
    return tune_binary(data, goal)
