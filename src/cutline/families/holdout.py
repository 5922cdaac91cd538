"""What any family's rules come to on rows that they have not seen: by folds, splits and time."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any, cast

import numpy as np

from cutline.arrays import ALL_ROWS, Bools, Floats, Indices, Selector
from cutline.data.binary import OneScoreData
from cutline.data.checked import CheckedData, cluster_numbers
from cutline.data.folds import (
    DEFAULT_FOLDS,
    Split,
    first_and_last,
    folds,
    make_splits,
    splits_in_time,
)
from cutline.errors import InfeasibleError, NoSplitError, OneClassError
from cutline.families.base import AnyFamily, Trials, Tuned
from cutline.inference.by_label import LabelOutcomes
from cutline.inference.constants import DRIFT_LEVEL
from cutline.inference.differences import NOT_TUNED, Retuned
from cutline.inference.drift import (
    Series,
    clearest_change,
    likely_shifts,
    positives_trend,
)
from cutline.inference.estimate import Sampling
from cutline.inference.outcomes import BandOutcomes, BinaryOutcomes, KeyedOutcomes, Outcomes
from cutline.inference.selection import optimism_by_key
from cutline.inference.validation import Drift, Forecast, Period, moved_row_weight
from cutline.measures import Counts
from cutline.progress import track
from cutline.rules import BaseRule
from cutline.tally.tally import Tally, cut_counts, dealt

# Halves that are tuned on, to see how a value moves with the tuning rows.
RETUNES = 16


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


def fit_on_each(
    family: AnyFamily, data: CheckedData, splits: Iterable[tuple[CheckedData, Selector]]
) -> Trials[Any]:
    """The rule of each split's tuning rows, if they have one, with the rows that it left out."""
    tried = []
    for train, test in track(splits, "Tuning on each split"):
        goal = family.goal.for_batch(train.origin.rows / data.origin.rows)
        with suppress(InfeasibleError, OneClassError):
            tried.append((replace(family, goal=goal).fit_for_fold(train), test))
    return tried


def retuned_on_halves(
    family: AnyFamily, data: CheckedData, returned: BaseRule, sampling: Sampling
) -> Retuned:
    """Retune on random halves, and score both the new rule and ``returned`` on each half.

    Random halves of a sample vary about as much as new samples would.
    """
    if not sampling.paired:
        return NOT_TUNED
    # A half's own margin would be wider than the sample's, and move it to where values vary less.
    negative, positive = family.goal.row_weight
    goal = replace(family.goal, row_weight=(negative / 2, positive / 2))
    family = replace(family, goal=goal)
    rng = sampling.generator("halves")
    values = np.full((RETUNES, 2), np.nan)
    for attempt in range(RETUNES):
        half, _ = folds(data.strata, data.origin.rows, 2, data.clusters, rng)[0]
        for rule, _ in fit_on_each(family, data, [(data.take(half), half)]):
            both = (
                family.outcomes(data, [(candidate, half)], sampling)
                for candidate in (rule, returned)
            )
            values[attempt] = [
                outcomes.value(goal.measure, goal.zero_division) for outcomes in both
            ]
    return Retuned(*values.T)


def gap_to_optimism(folds: int) -> float:
    """From how much better the folds' rules do on all rows than on unseen ones, to the optimism.

    Seen minus unseen is folds / (folds - 1) times all rows minus unseen. A fold's rule had fewer
    rows than the returned one, and optimism falls as rows to the power of 2/3.
    """
    return float((folds / (folds - 1)) ** (1 - 2 / 3))


def optimism_on_tally(
    tally: Tally, threshold_for: Callable[[Tally], float], rng: np.random.Generator
) -> Counts:
    """The optimism of a way to choose one threshold, by folds that need only the tally."""
    by_fold = dealt(tally, DEFAULT_FOLDS, rng)
    gaps = []
    for held_out in np.moveaxis(by_fold, 2, 0):
        others = np.maximum(tally.sums - held_out, 0)
        cut = tally.cut_at(threshold_for(replace(tally, sums=others).part(others[0].any(axis=0))))
        on_all = tally.counts.at(cut).times(1 / DEFAULT_FOLDS)
        gaps.append(on_all.minus(cut_counts(held_out).at(cut)))
    return reduce(Counts.plus, gaps).times(gap_to_optimism(DEFAULT_FOLDS))


def forecast_by_folds(
    family: AnyFamily, data: CheckedData, rule: BaseRule, sampling: Sampling
) -> Forecast:
    """The rule on its own rows, less the optimism that folds show."""
    returned = family.outcomes(data, [(rule, ALL_ROWS)], sampling)
    if isinstance(returned, LabelOutcomes):
        return _forecast_labels(family, data, rule, returned, sampling)
    if not isinstance(returned, BinaryOutcomes | BandOutcomes):
        return forecast_on_folds(family, data, rule, sampling)
    tried = fit_on_each(family, data, data.folds(sampling.generator("folds")))
    tries = min(DEFAULT_FOLDS, returned.unit_count)
    if tried:
        tally = cast(OneScoreData, data).plain.overview(descending=family.goal.descending)
        inflation = moved_row_weight(tally, family.goal)
        held_out = family.outcomes(data, tried, sampling)
        on_all = [
            family.outcomes(data, [(fold_rule, ALL_ROWS)], sampling) for fold_rule, _ in tried
        ]
        on_those: Outcomes = returned
        if len(tried) < tries:
            on_those = family.outcomes(data, [(rule, rows) for _, rows in tried], sampling)
        alike = cast(list[BinaryOutcomes | BandOutcomes], [returned, on_those, held_out, *on_all])
        by_part = zip(*(outcomes.flag_sets for outcomes in alike), strict=True)
        returned = returned.with_flag_sets(
            [
                _less_optimism(in_sample, on_same_rows, unseen, seen, inflation)
                for in_sample, on_same_rows, unseen, *seen in by_part
            ]
        )
    retuned = retuned_on_halves(family, data, rule, sampling)
    return Forecast(returned, retuned, "splits", tries, tries - len(tried))


def _less_optimism(
    returned: BinaryOutcomes,
    on_same_rows: BinaryOutcomes,
    held_out: BinaryOutcomes,
    on_all: list[BinaryOutcomes],
    inflation: Counts,
) -> BinaryOutcomes:
    """Subtract the optimism of ``returned``.

    It is estimated from how much better the folds' rules do on all rows than on held-out rows.
    If some folds gave no rule, the held-out rows may be easier or harder than all. The returned
    rule ``on_same_rows`` shows by how much, and that is taken out.
    """
    whole, unseen = returned.total, held_out.total
    if not (unseen.positives and unseen.negatives):
        return returned
    to_whole = whole.positives / unseen.positives, whole.negatives / unseen.negatives
    luck = on_same_rows.total.scaled(*to_whole).minus(whole)
    unseen = unseen.scaled(*to_whole).minus(luck)
    seen = reduce(Counts.plus, (outcomes.total for outcomes in on_all)).times(1 / len(on_all))
    optimism = seen.minus(unseen).times(gap_to_optimism(DEFAULT_FOLDS))
    return returned.subtract_optimism(optimism, inflation)


def forecast_on_folds(
    family: AnyFamily, data: CheckedData, rule: BaseRule, sampling: Sampling
) -> Forecast:
    """What each fold's rule comes to on the rows that it left out."""
    tried = fit_on_each(family, data, data.folds(sampling.generator("folds")))
    tries = min(DEFAULT_FOLDS, int(cluster_numbers(data).max()) + 1)
    outcomes = family.outcomes(data, tried or [(rule, ALL_ROWS)], sampling)
    retuned = retuned_on_halves(family, data, rule, sampling)
    return Forecast(outcomes, retuned, "splits", tries, tries - len(tried), too_rare=not tried)


def _forecast_labels(
    family: AnyFamily, data: CheckedData, rule: BaseRule, seen: LabelOutcomes, sampling: Sampling
) -> Forecast:
    tried = fit_on_each(family, data, data.folds(sampling.generator("folds")))
    if not tried:
        return Forecast(seen, NOT_TUNED, "splits", DEFAULT_FOLDS, DEFAULT_FOLDS, too_rare=True)

    def outcomes(trials: Trials[Any]) -> LabelOutcomes:
        return cast(LabelOutcomes, family.outcomes(data, trials, sampling))

    held_out = outcomes(tried)
    count = min(DEFAULT_FOLDS, held_out.unit_count)
    retuned = retuned_on_halves(family, data, rule, sampling)
    if len(tried) < count:
        return Forecast(held_out, retuned, "splits", count, count - len(tried))
    factor = gap_to_optimism(count)
    returned = seen.plus(held_out, factor)
    for fold_rule, _ in tried:
        returned = returned.plus(outcomes([(fold_rule, ALL_ROWS)]), -factor / count)
    return Forecast(returned, retuned, "splits", count)


def forecast_by_key(
    family: AnyFamily, data: CheckedData, rule: BaseRule, sampling: Sampling
) -> Forecast:
    """For a rule that switches off each label or category that cannot meet its constraints."""

    def outcomes(tried: BaseRule, rows: Selector) -> KeyedOutcomes:
        return cast(KeyedOutcomes, family.outcomes(data, [(tried, rows)], sampling))

    def served(tried: BaseRule) -> Bools:
        switched_off = tried.switched_off
        return np.array([name not in switched_off for name in data.names])

    seen = outcomes(rule, ALL_ROWS)
    count = min(DEFAULT_FOLDS, seen.unit_count)
    # A margin takes a certain number of rows, so folds would serve fewer keys than all rows do.
    lenient = replace(family, goal=family.goal.for_fewer_rows(1 - 1 / count))
    tried = fit_on_each(lenient, data, data.folds(sampling.generator("folds")))
    if not tried:
        return Forecast(seen, NOT_TUNED, "splits", count, count, too_rare=True)
    factor = gap_to_optimism(count)
    returned, gaps = seen, []
    is_served_in = np.zeros((count, len(data.names)), dtype=bool)
    for fold, (fold_rule, rows) in enumerate(tried):
        held_out, on_all = outcomes(fold_rule, rows), outcomes(fold_rule, ALL_ROWS)
        share = held_out.size / on_all.size
        returned = returned.plus(held_out, factor).plus(on_all, -factor * share)
        gaps.append(on_all.by_key.times(share).minus(held_out.by_key).times(factor))
        is_served_in[fold] = served(fold_rule)
    optimism = optimism_by_key(seen.by_key, gaps, served(rule), is_served_in)
    returned = returned.with_keys(seen.by_key, optimism)
    retuned = retuned_on_halves(family, data, rule, sampling)
    return Forecast(returned, retuned, "splits", count, count - len(tried))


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
