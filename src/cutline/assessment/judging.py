"""Applying rules to checked rows, for every kind of task."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cutline.assessment.estimate import Sampling
from cutline.assessment.outcomes import BinaryOutcomes, Outcomes
from cutline.assessment.units import Units
from cutline.measures.goal import Goal

ALL_ROWS = slice(None)


def units_of(data: Any, sampling: Sampling) -> Units:
    """The same units for every system that is scored on these rows."""
    return Units.of(data.origin.rows, data.groups, sampling)


def decisions(rule: Any, data: Any) -> Any:
    """A rule's decisions on checked rows."""
    return rule.predict(data.scores)


def correct(decided: Any, data: Any, among: Any) -> int:
    """How many of some decisions are right."""
    return int((among & (decided == data.truth)).sum())


def judged(data: Any, tried: Sequence[tuple[Any, Any]], goal: Goal, sampling: Sampling) -> Outcomes:
    """Outcomes of rules, each on its own rows. A row judged twice counts half each time."""
    flags, times = np.zeros((2, data.origin.rows))
    for rule, rows in tried:
        np.add.at(flags, rows, decisions(rule, data.take(rows)).astype(float))
        np.add.at(times, rows, 1.0)
    flagged = flags / np.where(times > 0, times, np.nan)
    return BinaryOutcomes.of_rows(
        data, flagged, units_of(data, sampling), sampling, goal.prevalence
    )
