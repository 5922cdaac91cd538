"""Findings on how a rule was judged, rather than on the rule."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from cutline.assessment.evaluation import Evaluation
from cutline.assessment.outcomes import Outcomes
from cutline.assessment.rules import saved_measure
from cutline.errors import listed
from cutline.rules.record import Finding

# With fewer, 95% intervals covered well under 95% of simulated runs.
FEWEST_GROUPS = 5
# Odds of a positive that differ by more than this factor make precision another quantity.
SIMILAR_ODDS = 1.5


def of_evaluation(result: Evaluation, data: Any) -> list[Finding]:
    """Everything that could make an evaluation mislead."""
    return [
        *_of_leakage(result, data),
        *_of_undefined(result),
        *_of_prevalence(result),
        *_of_lost_measure(result),
        *of_groups(result.outcomes, data),
    ]


def of_groups(outcomes: Outcomes, data: Any) -> Iterator[Finding]:
    """Intervals rest on how groups vary, which a handful cannot show."""
    if data.groups is not None and outcomes.unit_count < FEWEST_GROUPS:
        yield Finding(
            "few_groups",
            f"With only {outcomes.unit_count} `groups`, the intervals are too narrow. That option "
            "is for many small sets of rows, such as patients; for a result a group, use `by`.",
            grave=True,
        )


def _of_leakage(result: Evaluation, data: Any) -> Iterator[Finding]:
    """A rule keeps no rows, but their number, range and confusion matrix mark them well enough."""
    tuning = result.rule.tuning
    if tuning is None or tuning.rows != data.origin.rows:
        return
    then, now = (list(c.to_dict().values()) for c in (tuning.counts, result.counts))
    same_range = np.allclose(tuning.score_range, [data.scale.low, data.scale.high], 1e-6, 0)
    if same_range and np.allclose(then, now, rtol=1e-9, atol=0):
        yield Finding(
            "tuned_on_these_rows",
            "These look like the very rows that the rule was tuned on, so the values are "
            "optimistic and the intervals too. Evaluate on other rows, or validate the tuning.",
            grave=True,
        )


def _of_undefined(result: Evaluation) -> Iterator[Finding]:
    if undefined := result.undefined:
        treated = (
            "left undefined"
            if result.zero_division == "skip"
            else f"taken as {result.zero_division}"
        )
        yield Finding(
            "undefined_measure",
            f"0/0 arises in {listed(undefined)}, and is {treated}. `zero_division` sets that.",
            grave=math.isnan(result.outcomes.value(result.measures[0], "skip")),
        )


def _of_prevalence(result: Evaluation) -> Iterator[Finding]:
    tuned, counts = result.rule.tuning and result.rule.tuning.prevalence, result.counts
    if tuned and result.goal.prevalence is None:
        here, there = counts.positives * (1 - tuned), counts.negatives * tuned
        if max(here, there) > SIMILAR_ODDS * min(here, there):
            yield Finding(
                "other_prevalence",
                f"The rule was tuned for {tuned * 100:.4g}% positives, but these values are for "
                f"the {counts.positives / counts.total:.1%} here. If these rows were rebalanced "
                f"too, add `prevalence={tuned}`.",
                grave=bool(result.goal.constraints),
            )


def _of_lost_measure(result: Evaluation) -> Iterator[Finding]:
    name = result.rule.measure
    if name and saved_measure(result.rule) is None and result.goal.measure.name == "f1":
        yield Finding(
            "measure_not_saved",
            f"The rule was tuned for {name}, which it knows only by name. To see that value, "
            "give the costs or the measure again.",
        )
