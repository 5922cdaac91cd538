"""What any family's rules come to on rows that they have not seen: by splits and in time."""

from dataclasses import replace
from typing import Any

import numpy as np

from cutline.arrays import ALL_ROWS, Floats, Indices
from cutline.data.checked import CheckedData, cluster_numbers
from cutline.data.folds import (
    DEFAULT_FOLDS,
    Split,
    first_and_last,
    make_splits,
    splits_in_time,
)
from cutline.errors import NoSplitError
from cutline.families.base import AnyFamily, Trials, Tuned
from cutline.families.optimism import fit_on_each
from cutline.inference.constants import DRIFT_LEVEL
from cutline.inference.drift import (
    Series,
    clearest_change,
    likely_shifts,
    positives_trend,
)
from cutline.inference.estimate import Sampling
from cutline.inference.validation import Drift, Forecast, Period
from cutline.rules import BaseRule


def hold_out(
    family: AnyFamily, data: CheckedData, tuned: Tuned[Any], cv: Any, sampling: Sampling
) -> Forecast:
    """The family's forecast, joined by the evidence of splits if ``cv`` or ``time`` asks."""
    forecast = family.forecast(data, tuned, sampling)
    forecast = replace(
        forecast, by_group=family.outcomes_by_group(data, [(tuned.rule, ALL_ROWS)], sampling)
    )
    if cv is None and data.time is None:
        return forecast
    splits = splits_of(data, cv, sampling.generator("folds"))
    tried = fit_on_each(family, data, ((data.take(train), test) for train, test in splits))
    if not tried:
        raise NoSplitError(
            "No split gave a rule: its tuning rows lack a class, or cannot meet the "
            "requirements. Use fewer or stratified splits, or more rows."
        )
    forecast = replace(
        forecast,
        scheme="splits",
        tries=len(splits),
        failures=len(splits) - len(tried),
        on_splits=family.outcomes(data, tried, sampling).as_large_as(forecast.returned),
        by_group_on_splits=family.outcomes_by_group(data, tried, sampling),
        # The splits' rules are as noisy as the returned one, which doubles the variance.
        retuned=forecast.retuned.times(np.sqrt(2)),
    )
    if data.time is None:
        return forecast
    periods = _periods(family, data, tried, sampling)
    drift = _drift(family, data, tuned.rule, splits, sampling)
    return replace(forecast, scheme="time", periods=periods, drift=drift)


def splits_of(data: CheckedData, cv: Any, rng: Any) -> list[Split]:
    """The rows that tune and the rows that judge, for each split of ``cv``."""
    cv = DEFAULT_FOLDS if cv is None else cv
    if data.time is not None:
        return splits_in_time(data.time, data.clusters, cv)
    no_features = np.zeros((data.origin.rows, 1))
    return make_splits(cv, no_features, data.strata, data.clusters, rng, kept=data.kept)


def _periods(
    family: AnyFamily, data: CheckedData, tried: Trials[BaseRule], sampling: Sampling
) -> tuple[Period, ...]:
    """Each step's rule on the rows that follow it."""
    assert data.time is not None
    periods = []
    for rule, rows in tried:
        outcomes = family.outcomes(data, [(rule, rows)], sampling)
        zero_division = family.goal.zero_division if outcomes.total.total else "skip"
        estimate = outcomes.estimate(family.goal.measure, zero_division)
        timestamps = data.time[rows]
        periods.append(Period(*first_and_last(timestamps), len(timestamps.codes), estimate))
    return tuple(periods)


def _drift(
    family: AnyFamily, data: CheckedData, rule: BaseRule, splits: list[Split], sampling: Sampling
) -> Drift:
    """Test for drift, with each row in the period of its own timestamp.

    ``splits`` differ from that: they keep a cluster whole, in the period of its first row.
    """
    assert data.time is not None
    row_splits = splits if data.clusters is None else splits_in_time(data.time, None, len(splits))
    period = _period_of_each(row_splits, data.origin.rows)
    signals = family.drift_signals(data)
    series = [Series.of(signal, period, cluster_numbers(data)) for signal in signals]
    changing, pvalue = clearest_change(series)
    now = family.outcomes(data, [(rule, ALL_ROWS)], sampling)
    shifted = [
        [
            family.outcomes(_reweighted(data, factors), [(rule, ALL_ROWS)], sampling)
            for factors in ends
        ]
        for ends in likely_shifts(signals, series, sampling.confidence_level)
    ]
    is_followed = pvalue < DRIFT_LEVEL or positives_trend(series)
    drifting = range(period.max() + 1 if is_followed else 0)
    by_period = (family.outcomes(data, [(rule, period == number)], sampling) for number in drifting)
    as_large = tuple(outcomes.as_large_as(now) for outcomes in by_period if outcomes.total.total)
    misplaced = np.mean(period > _period_of_each(splits, data.origin.rows) + 1)
    return Drift(changing, pvalue, now, shifted, as_large, float(misplaced))


def _period_of_each(splits: list[Split], rows: int) -> Indices:
    period = np.zeros(rows, dtype=np.intp)
    for number, (_, later) in enumerate(splits, start=1):
        period[later] = number
    return period


def _reweighted(data: CheckedData, factors: Floats) -> CheckedData:
    return replace(data, weights=factors if data.weights is None else factors * data.weights)
