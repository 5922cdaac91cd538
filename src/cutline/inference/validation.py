"""How a tuned rule will do on new rows: its forecast, and the bootstrap of one threshold."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.data.values import Label
from cutline.errors import InfeasibleError
from cutline.inference.baseline import Profile
from cutline.inference.constants import FLOOR_VARIANCE_INFLATION
from cutline.inference.differences import Retuned
from cutline.inference.drift import (
    next_period,
    next_share,
)
from cutline.inference.estimate import Estimate, Sampling, class_row_weight
from cutline.inference.gaps import Gap, gap_after_tuning, gap_between
from cutline.inference.outcomes import Outcomes
from cutline.measures import Counts, Goal, Measure, ZeroDivision
from cutline.measures.averages import GapMeasure
from cutline.progress import track
from cutline.search.choice import choose
from cutline.search.exact import place_threshold
from cutline.search.smooth import cuts_in_resamples
from cutline.tally.sources import Resolved
from cutline.tally.tally import ScoreScale, Tally, cut_counts

# The tally is thinned to about this many bins for the bootstrap. More would place each resample's
# cut more finely, at a cost in every resample.
BINS = 600

# Near its best cut, an empirical measure is a parabola plus a random walk. Taking the maximum gains
# an amount proportional to the walk's variance to the power 2/3 (cube-root asymptotics: Kim and
# Pollard, 1990). A resample's walk has twice the variance, the sample's plus its own, and the
# bootstrap sees only the half of the gain that is due to its own. That is 2^(2/3) / 2 of the
# sample's optimism, and this factor is the inverse.
SAMPLE_OVER_RESAMPLE = 2 ** (1 / 3)
# A key that is served in half of all samples has, in those, 0.8 standard deviations of positives
# too many. Resamples show 0.4 on average, since they centre on a sample that is past the limit.
SELECTION_OVER_RESAMPLE = 2


@dataclass(frozen=True)
class Bootstrap:
    """The resamples of one threshold.

    ``thresholds`` has each resample's threshold, or NaN if it gave no rule. ``counts`` has that
    threshold's counts on all the rows, or the returned rule's if there was none. ``held`` has the
    returned rule's counts on each resample. ``optimism`` estimates by how much the returned rule's
    counts exceed their true values.
    """

    thresholds: Floats
    counts: Counts
    held: Counts
    optimism: Counts

    @property
    def failures(self) -> int:
        return int(np.isnan(self.thresholds).sum())

    def selection_bias(self, counts: Counts, *, is_served: bool) -> Counts:
        """The excess in a key's ``counts`` that goes with its being served, or switched off.

        A floor on recall, say, can be shown only in a key that drew enough positives. So the keys
        that are served drew more than their share, and the others fewer. The resamples that share
        the key's fate show by how much.
        """
        alike = np.isnan(self.thresholds) != is_served
        if not alike.any():
            return counts.times(0)
        positives, negatives = (
            SELECTION_OVER_RESAMPLE * (drawn[alike].mean() / drawn.mean() - 1)
            for drawn in (self.held.positives, self.held.negatives)
        )
        return counts.scaled(positives, negatives)


def bootstrap(
    tally: Tally, cut: int, by_unit: Floats, scale: ScoreScale, goal: Goal, sampling: Sampling
) -> Bootstrap:
    """Resample the units, tune on each resample, and estimate the optimism of ``cut``.

    ``by_unit`` splits the thinned tally's sums into units, with shape (channels, 2, units, bins).
    """
    units = by_unit.shape[2]
    rng = sampling.generator("bootstrap")
    copies = rng.multinomial(units, np.full(units, 1 / units), sampling.n_resamples).astype(float)
    # A thinned bin stands as one score, so no resample goes back to the rows.
    points = tally.centres if scale.fits_float else tally.low
    tally = replace(tally, low=points, high=points)
    sums = np.moveaxis(copies @ by_unit, 2, 0)
    if goal.method == "smooth" and tally.counts.amounts is None:
        cuts = cuts_in_resamples(tally, sums, scale, goal)
        placed = {
            index: place_threshold(tally, index, scale) for index in set(cuts.tolist()) - {-1}
        }
        thresholds = np.array([placed.get(index, np.nan) for index in cuts.tolist()], float)
    else:
        chosen = [
            _choose_in(tally, drawn, scale, goal) for drawn in track(list(sums), "Resampling")
        ]
        thresholds = np.array([threshold for threshold, _ in chosen], float)
        cuts = np.array([index for _, index in chosen])
    has_rule = ~np.isnan(thresholds)
    cuts = np.where(has_rule, cuts, cut)
    # A resample's cut looks better in it, and worse on the rows it left out, than on all the rows.
    # The two gaps agree where many rows lie near the cut. Where few do, they bracket the truth.
    gaps = []
    for weights, sign in ((copies, 1), (1.0 * (copies == 0), -1)):
        part = cut_counts(weights @ by_unit)
        excess = _mean_excess(part, tally.counts, cuts, has_rule)
        # A control variate: at a fixed cut the expected excess is zero, so the excess seen there is
        # Monte Carlo noise.
        noise = _mean_excess(part, tally.counts, np.full_like(cuts, cut), np.ones_like(has_rule))
        gaps.append(excess.minus(noise).times(sign))
    optimism = gaps[0].plus(gaps[1]).times(SAMPLE_OVER_RESAMPLE / 2)
    held = cut_counts(by_unit).at(cut).map(lambda cell: copies @ cell)
    return Bootstrap(thresholds, tally.counts.at(cuts), held, optimism)


def moved_row_weight(tally: Tally, goal: Goal) -> Counts:
    """For each cell, the weight of one effective row among those that the optimism moves.

    Moving a total weight m adds a variance of m times this weight. It is the class's row weight,
    inflated under a constraint on precision, NPV or the like, which is often met thanks to a lucky
    run of rows and not to independent ones.
    """
    tests = (constraint.measure.exact_test for constraint in goal.constraints)
    rests_on_a_run = any(test and test.grows for test in tests)
    return class_row_weight(tally).times(FLOOR_VARIANCE_INFLATION if rests_on_a_run else 1)


def _mean_excess(part: Counts, actual: Counts, cuts: Indices, counted: Bools) -> Counts:
    """The mean, over resamples, of a resample's counts at its cut minus all rows' counts there.

    Each resample is first rescaled to the class totals of all the rows.
    """
    resampled = part.map(lambda cell: cell[np.arange(len(cuts)), cuts])
    counted = counted & (resampled.positives > 0) & (resampled.negatives > 0)
    resampled = resampled.at(counted)
    true = actual.at(cuts[counted])
    resampled = resampled.scaled(
        true.positives / resampled.positives, true.negatives / resampled.negatives
    )
    return resampled.minus(true).map(lambda cell: cell.sum() / max(len(cell), 1))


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
    """How change over time affects the returned rule.

    ``now`` has the rule's outcomes on the rows as they are. ``shifted`` has, for each trend, its
    outcomes on rows reweighted to both ends of the trend's forecast. If drift is clear,
    ``by_period`` has its outcomes in each period.

    ``changing`` names the signal with the least p-value. ``misplaced`` is the share of rows that
    the splits put over one period too early, to keep them with the rest of their cluster.
    """

    changing: str
    pvalue: float
    now: Outcomes
    shifted: Sequence[Sequence[Outcomes]]
    by_period: tuple[Outcomes, ...]
    misplaced: float

    def ends(self, steady: Estimate, measure: Measure, zero_division: ZeroDivision) -> list[float]:
        """The ends of intervals for the next period, given the ``steady`` one for no drift.

        Each trend moves the centre, and adds its own half-width in quadrature. The series in
        ``by_period``, if any, is extrapolated too.
        """
        ends = []
        for trend in self.shifted:
            first, second = (outcomes.value(measure, zero_division) for outcomes in trend)
            centre = steady.value + (first + second) / 2 - self.now.value(measure, zero_division)
            reach = (second - first) / 2
            ends.append(centre - math.hypot(steady.value - steady.low, reach))
            ends.append(centre + math.hypot(steady.high - steady.value, reach))
        if self.by_period:
            series = [outcomes.estimate(measure, "skip") for outcomes in self.by_period]
            follow = next_share if measure.bounds == (0, 1) else next_period
            ends += follow(series, self.now.sampling.confidence_level)
        return [float(end) for end in np.clip(ends, *measure.bounds)]


@dataclass(frozen=True)
class Forecast:
    """What a tuned rule is expected to do on new rows.

    ``returned`` has the returned rule's outcomes on its tuning rows, corrected for optimism.
    ``retuned`` shows how the value varies with the tuning rows. ``tries`` counts the resamples or
    splits on which a rule was sought. If the user asked for splits, ``on_splits`` has their rules'
    outcomes on the held-out rows.

    A single threshold also has its resampled range and its ``profile``. ``too_rare`` means that the
    data are too few to resample or split, as when a class has only one row. With ``by``,
    ``by_group`` has the returned rule's outcomes in each group.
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
    by_group: Mapping[Label, Outcomes] = field(default_factory=dict)
    by_group_on_splits: Mapping[Label, Outcomes] = field(default_factory=dict)

    @property
    def outcomes(self) -> Outcomes:
        """The outcomes that point estimates come from: the held-out ones, if there are any."""
        return self.on_splits or self.returned

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        """The returned rule's interval, widened for the splits or for drift if there are any."""
        returned = self.returned.expected(measure, zero_division)
        if self.on_splits is None:
            return returned
        on_splits = self.on_splits.expected(measure, zero_division)
        if self.drift:
            return Estimate.around(
                on_splits.value, *self.drift.ends(returned, measure, zero_division)
            )
        return Estimate.around(
            on_splits.value, returned.low, returned.high, on_splits.low, on_splits.high
        )

    def gap(self, measure: GapMeasure, zero_division: ZeroDivision, *, is_tuned_away: bool) -> Gap:
        """As `estimate`. With ``is_tuned_away``, each group's threshold was set to narrow gaps."""
        returned = (gap_after_tuning if is_tuned_away else gap_between)(
            self.by_group, measure, zero_division
        )
        if not self.by_group_on_splits:
            return returned
        on_splits = gap_between(self.by_group_on_splits, measure, zero_division)
        both = Estimate.around(
            on_splits.value, returned.low, returned.high, on_splits.low, on_splits.high
        )
        return replace(on_splits, low=both.low, high=both.high)
