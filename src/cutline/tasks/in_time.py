"""Validation in time, for any task: each period's result, and what drift does to the next."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.inputs.splits import Split, first_and_last, splits_in_time
from cutline.rules import BaseRule
from cutline.uncertainty.drift import (
    FINDING_LEVEL,
    Series,
    clearest_change,
    likely_shifts,
    positives_trend,
)
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.forecast import Drift, Period
from cutline.uncertainty.units import cluster_numbers

if TYPE_CHECKING:
    from cutline.tasks.task import AnyTask, Trials


def periods_of(
    task: "AnyTask", tried: "Trials[BaseRule]", sampling: Sampling
) -> tuple[Period, ...]:
    """Each step's rule on the rows that follow it."""
    assert task.data.time is not None
    periods = []
    for rule, rows in tried:
        outcomes = task.outcomes_by_part([(rule, rows)], sampling)
        zero_division = task.goal.zero_division if outcomes.total.total else "skip"
        estimate = outcomes.estimate(task.goal.measure, zero_division)
        moments = task.data.time[rows]
        periods.append(Period(*first_and_last(moments), len(moments.codes), estimate))
    return tuple(periods)


def drift_of(task: "AnyTask", rule: BaseRule, splits: list[Split], sampling: Sampling) -> Drift:
    """Splits keep a cluster whole, in the period of its first row. Drift goes by each row's own."""
    data = task.data
    assert data.time is not None
    own_splits = splits if data.clusters is None else splits_in_time(data.time, None, len(splits))
    period = _period_of_each(own_splits, data.origin.rows)
    signals = task.drift_signals()
    series = [Series.of(signal, period, cluster_numbers(data)) for signal in signals]
    changing, pvalue = clearest_change(series)
    now = task.outcomes(rule, sampling)
    shifted = [
        [_reweighted(task, factors).outcomes(rule, sampling) for factors in ends]
        for ends in likely_shifts(signals, series, sampling.confidence_level)
    ]
    is_followed = pvalue < FINDING_LEVEL or positives_trend(series)
    drifting = range(period.max() + 1 if is_followed else 0)
    by_period = (task.outcomes_by_part([(rule, period == each)], sampling) for each in drifting)
    as_large = tuple(each.as_large_as(now) for each in by_period if each.total.total)
    misplaced = np.mean(period > _period_of_each(splits, data.origin.rows) + 1)
    return Drift(changing, pvalue, now, shifted, as_large, float(misplaced))


def _period_of_each(splits: list[Split], rows: int) -> Indices:
    period = np.zeros(rows, dtype=np.intp)
    for number, (_, later) in enumerate(splits, start=1):
        period[later] = number
    return period


def _reweighted(task: "AnyTask", factors: Floats) -> "AnyTask":
    weights = factors if task.data.weights is None else factors * task.data.weights
    return replace(task, data=replace(task.data, weights=weights))
