"""Tests for change over time, and intervals for the next period."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cutline.arrays import Array, Floats, Indices
from cutline.inference.constants import DRIFT_LEVEL, TREND_LEVEL
from cutline.inference.estimate import Estimate


class Signals(NamedTuple):
    """Three numbers for each row, whose means by period are tested for change.

    They follow the mix of true labels, the positives' scores, and all rows' scores.
    """

    truth: Floats
    positives: Floats
    scores: Floats


@dataclass(frozen=True)
class Series:
    """A signal's mean in each period, minus its overall mean.

    One observation is the mean of one cluster's rows in one period, and ``counts`` has the number
    in each period. ``noise`` is an observation's residual variance, estimated with ``freedom``
    degrees of freedom.
    """

    means: Floats
    counts: Indices
    noise: float
    freedom: int

    @classmethod
    def of(cls, signal: Floats, period: Indices, clusters: Indices) -> Self:
        periods = int(period.max()) + 1
        parts, part_of_row = np.unique(clusters * periods + period, return_inverse=True)
        period = parts % periods
        values = np.bincount(part_of_row, signal) / np.bincount(part_of_row)
        values -= values.mean()
        counts = np.bincount(period)
        means = np.bincount(period, values) / np.maximum(counts, 1)
        # With under two observations a period, the variance within periods is poorly known, so the
        # residuals are taken from a straight line.
        is_sparse = len(values) < 2 * periods
        fitted = np.polyval(np.polyfit(period, values, 1), period) if is_sparse else means[period]
        freedom = len(values) - (2 if is_sparse else periods)
        noise = ((values - fitted) ** 2).sum() / freedom if freedom else values @ values
        return cls(means, counts, max(float(noise), 1e-20), max(freedom, 1))

    @property
    def _steps(self) -> Floats:
        steps = np.arange(len(self.counts), dtype=float)
        return np.asarray(steps - np.average(steps, weights=self.counts))

    @property
    def _slope(self) -> tuple[float, float]:
        """The change from one period to the next, and its standard error."""
        spread = self.counts @ self._steps**2
        slope = float((self.counts * self._steps) @ self.means / spread)
        return slope, math.sqrt(self.noise / spread)

    @property
    def pvalues(self) -> list[float]:
        """F tests of a constant mean: against a linear trend, and against any change (ANOVA)."""
        from scipy.special import fdtrc

        slope, error = self._slope
        changes = len(self.counts) - 1
        between = self.counts @ self.means**2 / changes / self.noise
        return list(fdtrc([1, changes], self.freedom, [(slope / error) ** 2, between]))

    def next_mean(self, level: float) -> tuple[float, float]:
        """An interval for where the trend leads in the next period."""
        from scipy.special import stdtrit

        slope, error = self._slope
        reach = stdtrit(self.freedom, (1 + level) / 2) * error
        ahead = self._steps[-1] + 1
        return (slope - reach) * ahead, (slope + reach) * ahead


def clearest_change(series: Sequence[Series]) -> tuple[str, float]:
    """The signal with the least p-value, and that p-value with Bonferroni's correction."""
    pvalues = np.array([of_signal.pvalues for of_signal in series])
    return Signals._fields[pvalues.min(axis=1).argmin()], min(pvalues.min() * pvalues.size, 1.0)


def positives_trend(series: Sequence[Series]) -> bool:
    """Whether the positives' scores have a trend, with no correction for the other tests.

    Reweighting models a trend as a small shift of every positive. If a few positives fall a long
    way instead, reweighting understates the harm.
    """
    return series[Signals._fields.index("positives")].pvalues[0] < DRIFT_LEVEL


def likely_shifts(signals: Signals, series: Sequence[Series], level: float) -> Iterator[Floats]:
    """For each trend to follow, row weights for both ends of its next period's interval.

    The trend of all scores is always followed. It is the commonest kind, and is measured so
    precisely that allowing for it widens an interval little.
    """
    for name, signal, of_signal in zip(Signals._fields, signals, series, strict=True):
        if name == "scores" or of_signal.pvalues[0] < TREND_LEVEL:
            yield np.array([_tilt(signal, shift) for shift in of_signal.next_mean(level)])


def _tilt(signal: Floats, shift: float) -> Floats:
    """Exponential tilting: row weights that move a normal signal's mean by ``shift``."""
    deviation = signal.std() or 1.0
    # Beyond two standard deviations, a handful of rows would get all the weight.
    weights = np.exp(np.clip(shift / deviation, -2, 2) * (signal - signal.mean()) / deviation)
    return np.asarray(weights / weights.mean())


def next_period(periods: Sequence[Estimate], level: float) -> list[float]:
    """The ends of two intervals for the next value: under a linear trend, and a random walk.

    Either model may be the right one, so all four ends are returned.
    """
    from scipy.special import ndtri, stdtrit

    known = [
        (step, period)
        for step, period in enumerate(periods)
        if math.isfinite(period.high - period.low)
    ]
    if len(known) < 2:
        return [-math.inf, math.inf]
    tail = (1 + level) / 2
    steps = np.array([step - len(periods) for step, _ in known], dtype=float)
    values = np.array([period.value for _, period in known])
    noise = np.mean([((period.high - period.low) / 2 / ndtri(tail)) ** 2 for _, period in known])
    leverage = 1 / len(steps) + steps.mean() ** 2 / ((steps - steps.mean()) ** 2).sum()
    _, on_line = np.polyfit(steps, values, 1)
    line_reach = ndtri(tail) * np.sqrt(noise * leverage)
    # A difference of two periods has the walk's variance plus twice the sampling noise. The error
    # of predicting the next true value from the last period has that noise only once.
    step_variance = max(np.mean(np.diff(values) ** 2) - noise, noise)
    walk_reach = stdtrit(len(values) - 1, tail) * np.sqrt(step_variance)
    return [
        on_line - line_reach,
        on_line + line_reach,
        values[-1] - walk_reach,
        values[-1] + walk_reach,
    ]


def next_share(periods: Sequence[Estimate], level: float) -> list[float]:
    """As `next_period`, on the log-odds scale, for a value from 0 to 1.

    Near 0 or 1, such a value can move further inward than outward.
    """
    from scipy.special import expit, logit

    # An interval for a share p of n rows is about 4 sqrt(p (1 - p) / n) wide, so this is about
    # 1 / n. A margin of one row keeps the log-odds of 0 and 1 finite.
    row_shares = [
        (period.high - period.low) ** 2 / (16 * period.high * (1 - period.low))
        for period in periods
        if period.low < period.high
    ]
    margin = float(np.median(row_shares)) if row_shares else 1e-9
    shares = np.array([[period.value, period.low, period.high] for period in periods])
    log_odds = logit((shares + margin) / (1 + 2 * margin))
    ends = next_period([Estimate(*triple) for triple in log_odds], level)
    return list(expit(ends) * (1 + 2 * margin) - margin)


def ranks_within(values: Array, classes: Array) -> Floats:
    """The normal score of each value's mid-rank in its class, which ignores scale and outliers."""
    from scipy.special import ndtri

    ranks = np.zeros(len(values))
    for members in (classes == label for label in np.unique(classes)):
        in_class = values[members]
        ordered = np.sort(in_class)
        below, up_to = (ordered.searchsorted(in_class, side) for side in ("left", "right"))
        ranks[members] = ndtri((below + up_to) / 2 / len(in_class))
    return ranks
