"""Applying rules to checked rows, for every kind of task."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cutline.arrays import Indices
from cutline.assessment.estimate import Sampling
from cutline.assessment.many import MOST_CELLS, decisions_on_many, judged_on_many, marks_of
from cutline.assessment.outcomes import BinaryOutcomes, Outcomes
from cutline.assessment.units import MOST_UNITS, Units
from cutline.inputs.binary_data import BinaryData
from cutline.inputs.multiclass_data import positions
from cutline.inputs.multilabel_data import MultilabelData
from cutline.measures.goal import Goal
from cutline.rules.groups import GroupRule

ALL_ROWS = slice(None)


def units_of(data: Any, sampling: Sampling) -> Units:
    """The same units for every system that is scored on these rows."""
    labels = 1 if isinstance(data, BinaryData) else len(data.names)
    most = int(np.clip(MOST_CELLS // labels, 32, MOST_UNITS))
    return Units.of(data.origin.rows, data.groups, sampling, most)


def decisions(rule: Any, data: Any) -> Any:
    """A rule's decisions on checked rows."""
    if not isinstance(data, BinaryData):
        return decisions_on_many(rule, data)
    if isinstance(rule, GroupRule):
        assert data.by is not None
        return rule.flags(data.scores, data.by)
    return rule.predict(data.scores)


def mistakes(rule: Any, data: Any, label_order: Sequence[str]) -> Indices:
    """A key for each decision that a rule gets wrong: a row, or a row and a label."""
    if not isinstance(data, MultilabelData):
        return np.flatnonzero(decisions(rule, data) != data.truth)
    marks, common = marks_of(rule, data), positions(data.names, label_order, "is unknown")
    flagged, true = (
        rows.astype(np.intp) * len(label_order) + common[labels]
        for rows, labels in (marks.flagged, marks.positives)
    )
    return np.asarray(np.setxor1d(flagged, true))


def judged(data: Any, tried: Sequence[tuple[Any, Any]], goal: Goal, sampling: Sampling) -> Outcomes:
    """Outcomes of rules, each on its own rows. A row judged twice counts half each time."""
    if not isinstance(data, BinaryData):
        return judged_on_many(data, tried, goal.measure, units_of(data, sampling), sampling)
    flags, times = np.zeros((2, data.origin.rows))
    for rule, rows in tried:
        np.add.at(flags, rows, decisions(rule, data.take(rows)).astype(float))
        np.add.at(times, rows, 1.0)
    flagged = flags / np.where(times > 0, times, np.nan)
    return BinaryOutcomes.of_rows(
        data, flagged, units_of(data, sampling), sampling, goal.prevalence
    )
