"""What a tuned rule will come to on new rows, from every source of evidence that there is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cutline.inputs.same_value import Label
from cutline.measures.measure import Measure, ZeroDivision
from cutline.uncertainty.differences import Retuned
from cutline.uncertainty.drift import next_period, next_share
from cutline.uncertainty.estimate import Estimate
from cutline.uncertainty.outcomes import Outcomes
from cutline.uncertainty.profile import Profile


@dataclass(frozen=True)
class Period:
    """One stretch of time, judged by the rule that was tuned on all earlier ones.

    Attributes
    ----------
    start, end
        Its first and last moment, as ``time`` has them.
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
