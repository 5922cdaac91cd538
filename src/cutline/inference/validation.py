"""What a tuned rule will come to on new rows: by the bootstrap, by splits, and in time."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from cutline.arrays import ALL_ROWS, Bools, Floats, Indices, Selector
from cutline.data.checked import CheckedData, cluster_numbers
from cutline.data.folds import (
    DEFAULT_FOLDS,
    Split,
    first_and_last,
    folds,
    make_splits,
    splits_in_time,
)
from cutline.data.values import Label
from cutline.errors import InfeasibleError, InputError, OneClassError
from cutline.inference.baseline import Profile
from cutline.inference.by_label import LabelOutcomes
from cutline.inference.constants import DRIFT_LEVEL, FLOOR_VARIANCE_INFLATION
from cutline.inference.differences import NOT_TUNED, Retuned
from cutline.inference.drift import (
    Series,
    clearest_change,
    likely_shifts,
    next_period,
    next_share,
    positives_trend,
)
from cutline.inference.estimate import Estimate, Sampling, class_row_weight
from cutline.inference.outcomes import BinaryOutcomes, Outcomes
from cutline.measures import Counts, Goal, Measure, ZeroDivision
from cutline.progress import track
from cutline.rules import BaseRule
from cutline.search.choice import choose
from cutline.search.exact import place_threshold
from cutline.search.smooth import cuts_in_resamples
from cutline.tally.sources import Resolved
from cutline.tally.tally import ScoreScale, Tally, cut_counts

BINS = 600

# Near its best, a measure is a parabola plus a random walk, and choosing the highest point gains
# noise^(2/3). A resample has twice the noise, of which only its own half counts as its optimism:
# 2^(2/3) / 2 of a sample's. This factor makes up the rest.
SAMPLE_OVER_RESAMPLE = 2 ** (1 / 3)
if TYPE_CHECKING:
    from cutline.families.base import AnyFamily, Trials, Tuned

RETUNES = 16


@dataclass(frozen=True)
class Bootstrap:
    """``optimism`` is by how much the returned rule's counts exceed their true values.

    For each resample there is its threshold (NaN if it gave no rule), and that threshold's counts
    on all the rows (the returned rule's, if it gave none). ``held`` are the returned rule's counts
    on the resample.
    """

    thresholds: Floats
    counts: Counts
    held: Counts
    optimism: Counts

    @property
    def failures(self) -> int:
        return int(np.isnan(self.thresholds).sum())


def bootstrap(
    tally: Tally, cut: int, by_unit: Floats, scale: ScoreScale, goal: Goal, sampling: Sampling
) -> Bootstrap:
    """``by_unit`` splits the thinned tally's sums into units: (channels, 2, units, bins)."""
    units = by_unit.shape[2]
    rng = sampling.generator("bootstrap")
    copies = rng.multinomial(units, np.full(units, 1 / units), sampling.n_resamples).astype(float)
    # A thinned bin stands as one score, so no resample goes back to the rows.
    points = tally.centres if scale.fits_float else tally.low
    tally = replace(tally, low=points, high=points)
    sums = np.moveaxis(copies @ by_unit, 2, 0)
    if goal.method == "smooth" and tally.counts.amounts is None:
        cuts = cuts_in_resamples(tally, sums, scale, goal)
        placed = {own: place_threshold(tally, own, scale) for own in set(cuts.tolist()) - {-1}}
        thresholds = np.array([placed.get(own, np.nan) for own in cuts.tolist()], float)
    else:
        chosen = [_choose_in(tally, own, scale, goal) for own in track(list(sums), "Resampling")]
        thresholds = np.array([threshold for threshold, _ in chosen], float)
        cuts = np.array([own for _, own in chosen])
    found = ~np.isnan(thresholds)
    cuts = np.where(found, cuts, cut)
    # A resample's cut looks better in it, and worse on the rows it left out, than on all the rows.
    # The two gaps agree where many rows lie near the cut. Where few do, they bracket the truth.
    gaps = []
    for weights, sign in ((copies, 1), (1.0 * (copies == 0), -1)):
        part = cut_counts(weights @ by_unit)
        excess = _mean_excess(part, tally.counts, cuts, found)
        # At a fixed cut the excess is zero but for the noise of these draws, which this takes out.
        noise = _mean_excess(part, tally.counts, np.full_like(cuts, cut), np.ones_like(found))
        gaps.append(excess.minus(noise).times(sign))
    optimism = gaps[0].plus(gaps[1]).times(SAMPLE_OVER_RESAMPLE / 2)
    held = cut_counts(by_unit).at(cut).map(lambda cell: copies @ cell)
    return Bootstrap(thresholds, tally.counts.at(cuts), held, optimism)


def variance_inflation(tally: Tally, goal: Goal) -> Counts:
    """The weight of one effective row among the decisions that the optimism stands for."""
    tests = (constraint.measure.exact_test for constraint in goal.constraints)
    rests_on_a_run = any(test and test.grows for test in tests)
    return class_row_weight(tally).times(FLOOR_VARIANCE_INFLATION if rests_on_a_run else 1)


def _mean_excess(part: Counts, actual: Counts, cuts: Indices, counted: Bools) -> Counts:
    """How far each resample's counts at its cut lie above those of all the rows, on average."""
    own = part.map(lambda cell: cell[np.arange(len(cuts)), cuts])
    counted = counted & (own.positives > 0) & (own.negatives > 0)
    own = own.at(counted)
    true = actual.at(cuts[counted])
    own = own.scaled(true.positives / own.positives, true.negatives / own.negatives)
    return own.minus(true).map(lambda cell: cell.sum() / max(len(cell), 1))


def _choose_in(tally: Tally, sums: Floats, scale: ScoreScale, goal: Goal) -> tuple[float, int]:
    resample = replace(tally, sums=sums).part(np.flatnonzero(sums[0, 0] + sums[0, 1]))
    if resample.counts.fn[0] and resample.counts.tn[0]:
        with suppress(InfeasibleError):
            choice = choose(Resolved(resample), resample, scale, goal)
            return choice.threshold, int(tally.cut_at(choice.threshold))
    return np.nan, 0


@dataclass(frozen=True)
class Period:
    """One stretch of time, judged by the rule that was tuned on all earlier ones.

    Attributes
    ----------
    start, end
        Its first and last timestamp, as ``time`` has them.
    rows : int
        How many rows it has.
    estimate : Estimate
        The measure there, with an interval for chance alone.

    Examples
    --------
    >>> check = cutline.validate([0, 1] * 60, [0.2, 0.8] * 60, time=range(120), cv=2)
    >>> [(period.start, period.end, period.estimate.value) for period in check.periods]
    [(40, 79, 1.0), (80, 119, 1.0)]
    """

    start: Label
    end: Label
    rows: int
    estimate: Estimate


@dataclass(frozen=True)
class Drift:
    """What time does to the returned rule.

    ``now`` is what it comes to on the rows as they are, and ``shifted`` on rows moved to either
    end of where a trend leads. If drift is clear, ``by_period`` is what it came to in each.
    ``changing`` names the signal that moves most. ``misplaced`` is the share of rows that the
    splits put far earlier than they are, with the rest of their cluster.
    """

    changing: str
    pvalue: float
    now: Outcomes
    shifted: Sequence[Sequence[Outcomes]]
    by_period: tuple[Outcomes, ...]
    misplaced: float

    def ends(self, steady: Estimate, measure: Measure, zero_division: ZeroDivision) -> list[float]:
        """The ends of intervals for the next period, from the one that would hold with no drift."""
        ends = []
        for trend in self.shifted:
            first, second = (each.value(measure, zero_division) for each in trend)
            centre = steady.value + (first + second) / 2 - self.now.value(measure, zero_division)
            reach = (second - first) / 2
            ends.append(centre - math.hypot(steady.value - steady.low, reach))
            ends.append(centre + math.hypot(steady.high - steady.value, reach))
        if self.by_period:
            series = [each.estimate(measure, "skip") for each in self.by_period]
            follow = next_share if measure.bounds == (0, 1) else next_period
            ends += follow(series, self.now.sampling.confidence_level)
        return [float(end) for end in np.clip(ends, *measure.bounds)]


@dataclass(frozen=True)
class Forecast:
    """``returned`` is what the returned rule came to on its own rows, less its optimism.

    ``retuned`` is how the value moves with the rows that are tuned on. ``tries`` is how many rules
    were sought on resamples or splits. If the user asked for splits, ``on_splits`` is what their
    rules came to on unseen rows. A single threshold also has its resampled range and its profile.
    With ``too_rare``, a class has one row, so that no resample can show what another is like.
    """

    returned: Outcomes
    retuned: Retuned
    scheme: str
    tries: int
    failures: int = 0
    on_splits: Outcomes | None = None
    periods: tuple[Period, ...] = ()
    drift: Drift | None = None
    threshold: Estimate | None = None
    profile: Profile | None = None
    too_rare: bool = False

    @property
    def outcomes(self) -> Outcomes:
        """Those that give the estimates their values."""
        return self.on_splits or self.returned

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        """The interval is the returned rule's, widened by whatever the splits show besides."""
        own = self.returned.expected(measure, zero_division)
        if self.on_splits is None:
            return own
        on_splits = self.on_splits.expected(measure, zero_division)
        if self.drift:
            return Estimate.around(on_splits.value, *self.drift.ends(own, measure, zero_division))
        return Estimate.around(on_splits.value, own.low, own.high, on_splits.low, on_splits.high)


def hold_out(
    family: "AnyFamily", data: CheckedData, tuned: "Tuned[Any]", cv: Any, sampling: Sampling
) -> Forecast:
    """The family's forecast, joined by the evidence of splits if ``cv`` or ``time`` asks."""
    forecast = family.forecast(data, tuned, sampling)
    if cv is None and data.time is None:
        return forecast
    splits = splits_of(data, cv, sampling.generator("folds"))
    tried = fit_on_each(family, data, ((data.take(train), test) for train, test in splits))
    if not tried:
        raise InputError(
            "No split gave a rule: its tuning rows lack a class, or cannot meet the "
            "requirements. Use fewer or stratified splits, or more rows."
        )
    forecast = replace(
        forecast,
        scheme="splits",
        tries=len(splits),
        failures=len(splits) - len(tried),
        on_splits=family.outcomes(data, tried, sampling).as_large_as(forecast.returned),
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
    family: "AnyFamily", data: CheckedData, splits: Iterable[tuple[CheckedData, Selector]]
) -> "Trials[Any]":
    """The rule of each split's tuning rows, if they have one, with the rows that it left out."""
    tried = []
    for train, test in track(splits, "Tuning on each split"):
        goal = family.goal.for_batch(train.origin.rows / data.origin.rows)
        with suppress(InfeasibleError, OneClassError):
            tried.append((replace(family, goal=goal).fit(train).rule, test))
    return tried


def retuned_on_halves(
    family: "AnyFamily", data: CheckedData, returned: BaseRule, sampling: Sampling
) -> Retuned:
    """Random halves of a sample vary about as much as new samples would."""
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
            both = (family.outcomes(data, [(own, half)], sampling) for own in (rule, returned))
            values[attempt] = [each.value(goal.measure, goal.zero_division) for each in both]
    return Retuned(*values.T)


def gap_to_optimism(folds: int) -> float:
    """From how much better the folds' rules do on all rows than on unseen ones, to the optimism.

    Seen minus unseen is folds / (folds - 1) times all rows minus unseen. A fold's rule had fewer
    rows than the returned one, and optimism falls as rows to the power of 2/3.
    """
    return float((folds / (folds - 1)) ** (1 - 2 / 3))


def forecast_flags(
    family: "AnyFamily", data: CheckedData, rule: BaseRule, inflation: Counts, sampling: Sampling
) -> Forecast:
    """For one flag a row, by folds. ``inflation`` is that of the variance of the optimism."""
    returned = family.outcomes(data, [(rule, ALL_ROWS)], sampling)
    assert isinstance(returned, BinaryOutcomes)
    whole = returned.total
    tried = fit_on_each(family, data, data.folds(sampling.generator("folds")))
    tries = min(DEFAULT_FOLDS, returned.unit_count)
    held_out = family.outcomes(data, tried, sampling).total if tried else None
    if held_out and held_out.positives and held_out.negatives:
        on_all = (family.outcomes(data, [(own, ALL_ROWS)], sampling).total for own, _ in tried)
        held_out = held_out.scaled(
            whole.positives / held_out.positives, whole.negatives / held_out.negatives
        )
        gap = reduce(Counts.plus, on_all).times(1 / len(tried)).minus(held_out)
        returned = returned.subtract_optimism(gap.times(gap_to_optimism(DEFAULT_FOLDS)), inflation)
    retuned = retuned_on_halves(family, data, rule, sampling)
    return Forecast(returned, retuned, "splits", tries, tries - len(tried))


def forecast_on_folds(
    family: "AnyFamily", data: CheckedData, rule: BaseRule, sampling: Sampling
) -> Forecast:
    """What each fold's rule comes to on the rows that it left out."""
    tried = fit_on_each(family, data, data.folds(sampling.generator("folds")))
    tries = min(DEFAULT_FOLDS, int(cluster_numbers(data).max()) + 1)
    outcomes = family.outcomes(data, tried or [(rule, ALL_ROWS)], sampling)
    retuned = retuned_on_halves(family, data, rule, sampling)
    return Forecast(outcomes, retuned, "splits", tries, tries - len(tried), too_rare=not tried)


def forecast_labels(
    family: "AnyFamily", data: CheckedData, rule: BaseRule, sampling: Sampling
) -> Forecast:
    """For several labels or classes, by folds."""
    tried = fit_on_each(family, data, data.folds(sampling.generator("folds")))
    if not tried:
        raise InputError("No fold gave a rule: a class is too rare, or a requirement too hard.")

    def outcomes(trials: "Trials[Any]") -> LabelOutcomes:
        return cast(LabelOutcomes, family.outcomes(data, trials, sampling))

    held_out = outcomes(tried)
    count = min(DEFAULT_FOLDS, held_out.unit_count)
    retuned = retuned_on_halves(family, data, rule, sampling)
    if len(tried) < count:
        return Forecast(held_out, retuned, "splits", count, count - len(tried))
    factor = gap_to_optimism(count)
    returned = outcomes([(rule, ALL_ROWS)]).plus(held_out, factor)
    for own, _ in tried:
        returned = returned.plus(outcomes([(own, ALL_ROWS)]), -factor / count)
    return Forecast(returned, retuned, "splits", count)


def _periods(
    family: "AnyFamily", data: CheckedData, tried: "Trials[BaseRule]", sampling: Sampling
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
    family: "AnyFamily", data: CheckedData, rule: BaseRule, splits: list[Split], sampling: Sampling
) -> Drift:
    """Splits keep a cluster whole, in the period of its first row. Drift goes by each row's own."""
    assert data.time is not None
    own_splits = splits if data.clusters is None else splits_in_time(data.time, None, len(splits))
    period = _period_of_each(own_splits, data.origin.rows)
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
    by_period = (family.outcomes(data, [(rule, period == each)], sampling) for each in drifting)
    as_large = tuple(each.as_large_as(now) for each in by_period if each.total.total)
    misplaced = np.mean(period > _period_of_each(splits, data.origin.rows) + 1)
    return Drift(changing, pvalue, now, shifted, as_large, float(misplaced))


def _period_of_each(splits: list[Split], rows: int) -> Indices:
    period = np.zeros(rows, dtype=np.intp)
    for number, (_, later) in enumerate(splits, start=1):
        period[later] = number
    return period


def _reweighted(data: CheckedData, factors: Floats) -> CheckedData:
    return replace(data, weights=factors if data.weights is None else factors * data.weights)
