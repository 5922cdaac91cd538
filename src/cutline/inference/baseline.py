"""What a result is shown against: other cuts, the obvious alternative, and the rule's parts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.data.values import Label
from cutline.inference.estimate import Estimate, Sampling, class_row_weight, random_posterior
from cutline.measures import Counts, Goal, Measure
from cutline.search.exact import place_threshold
from cutline.tally.disclosure import spaced_starts
from cutline.tally.tally import ScoreScale, Tally, kept_cuts

# The draws behind a chart's band: ten fall in each tail of a 95% interval. More would smooth the
# band, at a cost for every cut.
BAND_DRAWS = 400
# These three trade a chart's detail against its size and, for bins, the noise in each bin.
PROFILE_CUTS = 240
HISTOGRAM_BINS = 40
RELIABILITY_BINS = 10


def _rounded(tally: Tally, cuts: Indices, scale: ScoreScale) -> tuple[Floats, Bools]:
    """Thresholds with few digits: one near each cut, followed by an even grid.

    Also returns whether the tally's counts are exact at each, which they are not inside a coarse
    bin. Scores that cannot be rounded are returned as they are, and marked as not exact.
    """
    scores = tally.centres[cuts]
    is_huge = not scale.fits_float or max(-scale.low, scale.high) > 1e15
    if len(cuts) < 2 or is_huge or scale.is_binned:
        return scores, np.zeros(len(cuts), dtype=bool)
    gaps = np.abs(np.diff(scores))
    room = np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]])
    sizes = np.log10(np.maximum(np.r_[room, (scale.high - scale.low) / 100], 1e-300))
    digits = np.minimum(-np.r_[np.floor(sizes[:-1]), np.ceil(sizes[-1])], 0 if scale.whole else 300)
    step = 10.0 ** -digits[-1]
    grid = step * np.arange(np.ceil(scale.low / step), np.floor(scale.high / step) + 1)
    places = np.r_[digits[:-1], np.full(len(grid), digits[-1])].astype(int).tolist()
    rounded = np.array(list(map(round, np.r_[scores, grid].tolist(), places))) + 0.0
    bins = tally.bin_of(rounded)
    is_inside = (tally.low[bins] <= rounded) & (rounded <= tally.high[bins]) & tally.coarse[bins]
    return rounded, ~is_inside


def balanced_shares(tally: Tally) -> Floats:
    """For each bin, its share of the negatives plus its share of the positives."""
    totals = np.maximum(tally.weight.sum(axis=1, keepdims=True), 1e-300)
    return np.asarray((tally.weight / totals).sum(axis=0))


@dataclass(frozen=True)
class Profile:
    """A thinned tally, whose counts are exact at the cuts it keeps. ``cut`` is the rule's."""

    tally: Tally
    mean_scores: Floats
    cut: int
    threshold: float
    scale: ScoreScale
    goal: Goal
    sampling: Sampling
    # With a labelling plan the counts come from a fitted curve, so they are less certain than
    # observed counts of the same size.
    is_estimated: bool = False
    # Thresholds with few digits, at whose cuts the counts are exact too. None if every cut is kept.
    round_thresholds: tuple[float, ...] | None = None

    @classmethod
    def of(
        cls, tally: Tally, threshold: float, scale: ScoreScale, goal: Goal, sampling: Sampling
    ) -> "Profile":
        cut = int(tally.cut_at(threshold))
        if len(tally) <= PROFILE_CUTS:
            return cls(tally, tally.centres, cut, threshold, scale, goal, sampling)
        kept = kept_cuts(tally, cut, PROFILE_CUTS)
        rounded, is_exact = _rounded(tally, kept, scale)
        kept = kept[~is_exact[: len(kept)]]
        starts = np.unique(np.r_[0, cut, kept, tally.cut_at(rounded[is_exact])])
        starts = starts[starts < len(tally)]
        whole = cls(tally, tally.centres, cut, threshold, scale, goal, sampling)
        return whole._merged(starts, rounded[is_exact].tolist())

    def _merged(self, starts: Indices, round_thresholds: Iterable[float]) -> "Profile":
        tally = self.tally
        thinned = tally.merged(starts)
        weight = tally.weight.sum(axis=0)
        shares = weight / np.repeat(thinned.weight.sum(axis=0), np.diff(starts, append=len(tally)))
        return replace(
            self,
            tally=thinned,
            mean_scores=np.add.reduceat(self.mean_scores * shares, starts),
            cut=int(thinned.cut_at(self.threshold)),
            round_thresholds=tuple(round_thresholds),
        )

    def for_page(self) -> "Profile":
        """Thinned further, so that no step between two slider stops discloses a single row."""
        # People type round thresholds, so those with the fewest digits are kept first.
        by_roundness = sorted(self.stops, key=lambda stop: len(repr(stop).strip("-0.")))
        starts = spaced_starts(self.tally, self.cut, map(self.stops.__getitem__, by_roundness))
        roundest = {self.stops[stop]: stop for stop in reversed(by_roundness)}
        ends = {*starts.tolist(), len(self.tally)} - {self.cut}
        return self._merged(starts, (roundest[cut] for cut in ends))

    @property
    def counts(self) -> Counts:
        """At each cut, and at the production prevalence if one was given."""
        return self.tally.counts.at_prevalence(self.goal.prevalence)

    @cached_property
    def thresholds(self) -> list[float]:
        """A threshold for each cut."""
        return [
            self.threshold if cut == self.cut else place_threshold(self.tally, cut, self.scale)
            for cut in range(len(self.tally) + 1)
        ]

    @cached_property
    def stops(self) -> dict[float, int]:
        """The thresholds of a slider, from the lowest, each with its cut."""
        if (thresholds := self.round_thresholds) is None:
            rounded, is_exact = _rounded(self.tally, np.arange(len(self.tally)), self.scale)
            thresholds = rounded[is_exact].tolist()
        stops = {threshold: int(self.tally.cut_at(threshold)) for threshold in thresholds}
        reached = set(stops.values()) - {self.cut}
        stops |= {
            threshold: cut for cut, threshold in enumerate(self.thresholds) if cut not in reached
        }
        return dict(sorted(stops.items()))

    def band(self, goal: Goal) -> Floats | None:
        """The measure's pointwise interval, for independent rows and fixed costs."""
        if self.tally.counts.amounts is not None or self.is_estimated or self.goal.unit:
            return None
        rng = self.sampling.generator("band")
        draws = random_posterior(self.tally.counts, class_row_weight(self.tally), rng, BAND_DRAWS)
        tail = (1 - self.sampling.confidence_level) / 2
        return np.asarray(np.quantile(goal.value(draws), [tail, 1 - tail], axis=-1))

    def decision_curve(self) -> Floats:
        """Three rows: risks r, the net benefit of flagging scores >= r, and of flagging all.

        Net benefit is (tp - fp * r / (1 - r)) / n (Vickers and Elkin, 2006).
        """
        tally = self.tally
        risks = tally.low.astype(float)
        # Each cut's counts are exact at the last score that it flags.
        shown = np.flatnonzero((risks > 0) & (risks < 0.99))
        odds = risks[shown] / (1 - risks[shown])
        benefits = [
            (counts.tp - counts.fp * odds) / counts.total
            for counts in (self.counts.at(shown + 1), self.counts.at(-1))
        ]
        return np.array([risks[shown], *benefits])

    @property
    def has_probabilities(self) -> bool:
        return self.scale.is_probability and self.tally.descending and not self.scale.whole

    def histogram(self, side: int) -> tuple[Floats, Floats]:
        """Even edges, and the share of the negatives (0) or the positives (1) between them."""
        tally = self.tally.facing(descending=False)
        low, high = tally.extent
        weight = tally.weight[side]
        if (self.scale.whole and high - low <= HISTOGRAM_BINS) or low == high:
            edges = np.arange(low - 0.5, high + 1)
        else:
            edges = np.linspace(low, high, HISTOGRAM_BINS + 1)
        # A thinned bin's rows are taken as spread evenly over its range.
        below = np.repeat(np.r_[0, np.cumsum(weight)], 2)[1:-1]
        ends = np.column_stack([tally.low, tally.high]).ravel().astype(float)
        upto = np.r_[0, np.interp(edges[1:], ends, below)]
        return edges, np.diff(upto) / (weight.sum() or 1)

    def reliability(self) -> Floats:
        """By range of score: the mean score, and the share of positives with its interval."""
        weight = self.tally.weight
        balanced = np.cumsum(balanced_shares(self.tally))
        steps = np.linspace(0, balanced[-1], RELIABILITY_BINS + 1)[:-1]
        starts = np.unique(balanced.searchsorted(steps))
        negatives, positives = np.add.reduceat(weight, starts, axis=1)
        score_sums = np.add.reduceat(self.mean_scores * weight.sum(axis=0), starts)
        means = score_sums / (negatives + positives)
        ranges = Counts(positives, negatives, 0 * means, 0 * means)
        rng = self.sampling.generator("band")
        draws = random_posterior(ranges, class_row_weight(self.tally), rng, BAND_DRAWS)
        shares = zip(positives / (negatives + positives), draws.tp / draws.flagged, strict=True)
        estimates = [self.sampling.interval(share, drawn) for share, drawn in shares]
        return np.array([means, *zip(*((e.value, e.low, e.high) for e in estimates), strict=True)])


@dataclass(frozen=True, eq=False)
class ValuesAtCuts:
    """A measure's formula as a lookup table, for values that counts cannot give.

    Charts use it to draw, say, a mean over images. A cut is looked up by its number of flags, which
    stays the same when a `Profile` merges bins.
    """

    flagged: Floats
    values: Floats

    def __call__(self, counts: Counts) -> Floats:
        # Flags are whole numbers, so a quarter allows for any rounding.
        cuts = self.flagged.searchsorted(counts.flagged - 0.25)
        return np.asarray(self.values.take(cuts, mode="clip"))


@dataclass(frozen=True)
class Baseline:
    """What the obvious alternative to a rule comes to on the same rows.

    Attributes
    ----------
    name : str
        In words, such as "a threshold of 0.5".
    counts : Counts
        Its confusion matrix; for many labels or classes, summed over them.
    value : float
        The measure.
    gain : Estimate or None
        If you gave it as ``baseline``: by how much the rule is better, with a paired interval.

    Examples
    --------
    >>> baseline = cutline.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.3, 0.9], 0.35).baseline
    >>> baseline.name, baseline.counts
    ('a threshold of 0.5', Counts(tp=1, fp=0, fn=1, tn=2))
    """

    name: str
    counts: Counts
    value: float
    gain: Estimate | None = None


@dataclass(frozen=True)
class Breakdown:
    """Each part of a rule, with its threshold if it has one, and its counts on the rows at hand.

    Classes have a confusion ``matrix``, by true class and then chosen class. Bands have a
    ``profile``. With ``are_offsets``, ``thresholds`` holds offsets that are added to the classes'
    scores. ``are_tiny`` marks the groups that have too few rows for a page to show.

    A group that one confusion matrix cannot summarise has its number of ``rows`` and the ``values``
    of some measures. A group that one threshold cannot describe has its rule in words, in
    ``rules``. With a way out, ``answered`` is, for each class, the share answered among the rows
    whose top class it is.
    """

    kind: Literal["group", "category", "label", "class", "score", "action"]
    names: tuple[Label, ...]
    thresholds: tuple[float | None, ...]
    counts: Counts
    matrix: Floats | None = None
    profile: Profile | None = None
    are_offsets: bool = False
    are_tiny: tuple[bool, ...] = ()
    rows: tuple[float, ...] = ()
    values: Sequence[tuple[Measure, Sequence[float]]] = ()
    rules: tuple[str, ...] = ()
    answered: tuple[float, ...] = ()

    def is_action(self, place: int) -> bool:
        """Whether a part is a way out that no row truly has, as "abstain" is."""
        is_way_out = bool(self.answered) and self.thresholds[place] is None
        return is_way_out and not self.counts.positives[place]


def stacked(parts: list[Counts]) -> Counts:
    """Several matrices as one of arrays."""
    cells = np.array([part.cells for part in parts], dtype=float).T
    amounts = [part.amounts for part in parts if part.amounts]
    return replace(Counts(*cells), amounts=stacked(amounts) if amounts else None)
