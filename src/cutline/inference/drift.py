"""Whether rows change over time, and what that leaves of the next period."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cutline.arrays import Array, Floats, Indices
from cutline.inference.constants import DRIFT_LEVEL, TREND_LEVEL
from cutline.inference.estimate import Estimate


class Signals(NamedTuple):
    """Numbers for each row. Their means move with the truth, its scores, or all the scores."""

    truth: Floats
    positives: Floats
    scores: Floats


@dataclass(frozen=True)
class Series:
    """A signal's mean in each period, less its overall mean.

    ``counts`` are of independent parts: each cluster's rows in one period. ``noise`` is their
    variance, which is known with ``freedom`` degrees of freedom.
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
        # With a part or so in each period, only the scatter around a line shows the noise.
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
        """For the hypothesis of a steady mean: against a trend, and against any change."""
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
    """The signal that moves most clearly, and its p-value, allowing for the number of tests."""
    pvalues = np.array([each.pvalues for each in series])
    return Signals._fields[pvalues.min(axis=1).argmin()], min(pvalues.min() * pvalues.size, 1.0)


def positives_trend(series: Sequence[Series]) -> bool:
    """Whether the positives' scores have a trend, by their own test alone.

    Reweighting moves them all a little. If some fall a long way instead, it understates the harm.
    """
    return series[Signals._fields.index("positives")].pvalues[0] < DRIFT_LEVEL


def likely_shifts(signals: Signals, series: Sequence[Series], level: float) -> Iterator[Floats]:
    """Row weights for either end of each trend that should be followed. That of all the scores
    always is: it is the commonest, and so well measured that allowing for it costs little."""
    for name, signal, own in zip(Signals._fields, signals, series, strict=True):
        if name == "scores" or own.pvalues[0] < TREND_LEVEL:
            yield np.array([_tilt(signal, shift) for shift in own.next_mean(level)])


def _tilt(signal: Floats, shift: float) -> Floats:
    """Row weights that move a normal signal's mean by ``shift``, as if all rows had moved."""
    deviation = signal.std() or 1.0
    # Further out, a handful of rows would get all the weight.
    weights = np.exp(np.clip(shift / deviation, -2, 2) * (signal - signal.mean()) / deviation)
    return np.asarray(weights / weights.mean())


def next_period(periods: Sequence[Estimate], level: float) -> list[float]:
    """The ends of intervals for the next value of a series, of which either may be the right one:
    if it follows a line, and if it wanders."""
    from scipy.special import ndtri, stdtrit

    known = [
        (step, each) for step, each in enumerate(periods) if math.isfinite(each.high - each.low)
    ]
    if len(known) < 2:
        return [-math.inf, math.inf]
    tail = (1 + level) / 2
    steps = np.array([step - len(periods) for step, _ in known], dtype=float)
    values = np.array([each.value for _, each in known])
    noise = np.mean([((each.high - each.low) / 2 / ndtri(tail)) ** 2 for _, each in known])
    leverage = 1 / len(steps) + steps.mean() ** 2 / ((steps - steps.mean()) ** 2).sum()
    _, on_line = np.polyfit(steps, values, 1)
    line_reach = ndtri(tail) * np.sqrt(noise * leverage)
    # A change between two periods holds the noise of both, and the next one only the last's.
    step_variance = max(np.mean(np.diff(values) ** 2) - noise, noise)
    walk_reach = stdtrit(len(values) - 1, tail) * np.sqrt(step_variance)
    return [
        on_line - line_reach,
        on_line + line_reach,
        values[-1] - walk_reach,
        values[-1] + walk_reach,
    ]


def next_share(periods: Sequence[Estimate], level: float) -> list[float]:
    """As `next_period`, for a value from 0 to 1. Near either end it can move further inward than
    outward, so the series is followed as log-odds."""
    from scipy.special import expit, logit

    # About one row's worth, as the intervals' widths imply it. It keeps log-odds finite.
    row_shares = [
        (each.high - each.low) ** 2 / (16 * each.high * (1 - each.low))
        for each in periods
        if each.low < each.high
    ]
    margin = float(np.median(row_shares)) if row_shares else 1e-9
    shares = np.array([[each.value, each.low, each.high] for each in periods])
    log_odds = logit((shares + margin) / (1 + 2 * margin))
    ends = next_period([Estimate(*each) for each in log_odds], level)
    return list(expit(ends) * (1 + 2 * margin) - margin)


def ranks_within(values: Array, classes: Array) -> Floats:
    """Each value's mid-rank in its class, as a normal score, which no outlier or scale sways."""
    from scipy.special import ndtri

    ranks = np.zeros(len(values))
    for members in (classes == each for each in np.unique(classes)):
        own = values[members]
        ordered = np.sort(own)
        below, up_to = (ordered.searchsorted(own, side) for side in ("left", "right"))
        ranks[members] = ndtri((below + up_to) / 2 / len(own))
    return ranks
