"""A value with an interval: from draws of units or of counts, or by a textbook formula.

Counts are drawn under Jeffreys' prior, as quasi-random points that depend on no seed.

The prior's pseudo-count stands for rows that the sample missed, so it weighs what a missed row
would. That can be far more than the rows seen in its cell: a missed positive may lie among heavily
weighted scores, and a whole cluster may be missed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist
from typing import Self, SupportsFloat, TypeAlias

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.data.binary import BinaryData
from cutline.data.checked import MAX_UNITS
from cutline.data.folds import generator
from cutline.errors import share, whole_number
from cutline.measures import CATALOGUE, Counts, Measure
from cutline.measures.counts import Cell
from cutline.messages import format_value
from cutline.options import Options
from cutline.tally.tally import SQUARE, WEIGHT, Tally, dealt, effective_in_cells

# Splits a tally's sums among the units, giving the shape (channels, 2, units, bins).
SumsByUnit: TypeAlias = Callable[[Tally, np.random.Generator], Floats]
# About 100 draws fall in each tail of a 95% interval. More would trade time for steadier ends.
DRAWS = 4096
# Jeffreys' prior: half a row in each cell, so that an empty cell still leaves an interval some
# width.
PRIOR_ROWS = 0.5
# The normal scores at which gamma quantiles are computed exactly. They span those of `DRAWS` draws,
# which reach 3.67.
_NODES = np.linspace(-3.8, 3.8, 49)
METHODS = (
    "Intervals are Wilson's for proportions, DeLong's for ROC AUC, and by the log method for "
    "likelihood ratios. Any others are Cutline's own."
)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value and its interval. Each is NaN where it is undefined.

    It formats, rounds and compares with numbers as its value does.

    Attributes
    ----------
    value, low, high : float
        The value, which ``float(estimate)`` also gives, and the interval's ends.

    Examples
    --------
    >>> print(cutline.Estimate(0.8, 0.71, 0.87))
    0.800 (0.710 to 0.870)
    >>> f"{cutline.Estimate(0.8, 0.71, 0.87):.0%}", cutline.Estimate(0.8, 0.71, 0.87) > 0.75
    ('80%', True)
    """

    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, *ends: float) -> "Estimate":
        """The least interval that holds the value and all the ends that are defined."""
        defined = [end for end in ends if not math.isnan(end)]
        if not defined or math.isnan(value):
            return Estimate(value, math.nan, math.nan)
        return Estimate(value, min(value, *defined), max(value, *defined))

    @property
    def span(self) -> str:
        """The interval in words."""
        ends = f"{format_value(self.low)} to {format_value(self.high)}"
        return "undefined" if math.isnan(self.low) else ends

    @property
    def in_words(self) -> str:
        """The value. One that is only bounded is "unknown"."""
        is_bounded = math.isnan(self.value) and not math.isnan(self.low)
        return "unknown" if is_bounded else format_value(self.value)

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return self.in_words + (f" ({self.span})" if self._has_width else "")

    @property
    def _has_width(self) -> bool:
        return self.low < self.high

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def __round__(self, ndigits: int | None = None) -> float:
        return round(self.value, ndigits)

    def __lt__(self, other: SupportsFloat) -> bool:
        return self.value < float(other)

    def __le__(self, other: SupportsFloat) -> bool:
        return self.value <= float(other)

    def __gt__(self, other: SupportsFloat) -> bool:
        return self.value > float(other)

    def __ge__(self, other: SupportsFloat) -> bool:
        return self.value >= float(other)

    def __eq__(self, other: object) -> bool:
        """Two estimates are equal only if their intervals are too."""
        if isinstance(other, Estimate):
            return vars(self) == vars(other)
        return float(self.value).__eq__(other)

    def __hash__(self) -> int:
        return hash(self.value)


UNKNOWN = Estimate(math.nan, math.nan, math.nan)


@dataclass(frozen=True)
class Sampling:
    """The settings of intervals: their level, the number of resamples, and the seed.

    With ``paired``, systems scored on the same rows get the same resamples. With ``classical``, a
    textbook interval is used wherever there is one. ``asked`` names further measures of the scores
    to compute, such as "precision@10".
    """

    confidence_level: float
    n_resamples: int
    seed: int
    paired: bool = False
    classical: bool = False
    asked: tuple[str, ...] = ()

    @property
    def deviations(self) -> float:
        """The half-width of a normal interval in standard errors: 1.96 at 95%."""
        return NormalDist().inv_cdf((1 + self.confidence_level) / 2)

    def generator(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that asking twice gives the same answer."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    @property
    def interval_name(self) -> str:
        return f"{self.confidence_level * 100:g}% interval"

    def interval(self, value: float, *sets_of_draws: Floats) -> Estimate:
        """The least interval that holds the value, and the central range of each set of draws."""
        ends: list[float] = []
        for draws in sets_of_draws:
            draws = np.sort(draws[~np.isnan(draws)])
            outside = int(len(draws) * (1 - self.confidence_level) / 2)
            ends += draws[[outside, -1 - outside]].tolist() if draws.size else []
        return Estimate.around(value, *ends)


def make_sampling(options: Options) -> Sampling:
    """Check a user's options."""
    level = share("confidence_level", options.confidence_level)
    resamples = whole_number("n_resamples", options.n_resamples, 10)
    return Sampling(level, resamples, int(generator(options.rng).integers(2**63)))


def effective_units(sizes: Floats) -> Floats:
    """Kish's effective sample size, sum(x) ** 2 / sum(x ** 2), along the last axis."""
    return np.asarray(sizes.sum(axis=-1) ** 2 / np.maximum((sizes**2).sum(axis=-1), 1e-300))


def unit_weights(sizes: Floats, draws: int, sampling: Sampling) -> Floats:
    """Bayesian bootstrap weights (Rubin, 1981), of shape (draws, units), with a mean of 1.

    With few units the plain bootstrap is too narrow. For n effective units, the variance is
    multiplied by (t / z) ** 2 * n / (n - 1), so that a mean's interval is about as wide as
    Student's.

    ``sizes`` has shape (classes, units). A class may lie in few of many units, so n is counted for
    each class, and a unit uses the n of the class of which it holds the greatest share.
    """
    from scipy.special import stdtrit

    sizes = np.maximum(sizes, 0)
    units = np.maximum(effective_units(sizes), 2)
    tail = (1 + sampling.confidence_level) / 2
    widening = (stdtrit(units - 1, tail) / NormalDist().inv_cdf(tail)) ** 2 * units / (units - 1)
    # Normalised gamma weights of shape a give a mean the variance s ** 2 / (n a + 1). This solves
    # for a, with a floor that keeps it positive for very few units.
    shapes = np.maximum(1 / widening - 1 / units, 0.05)
    shares = sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)
    rng = sampling.generator("weights")
    weights = np.empty((draws, sizes.shape[1]))
    for kind, shape in enumerate(shapes):
        members = shares.argmax(axis=0) == kind
        weights[:, members] = rng.gamma(shape, 1 / shape, (draws, members.sum()))
    return np.asarray(weights / weights.mean(axis=1, keepdims=True))


def dealt_to_units(tally: Tally, sampling: Sampling) -> Floats:
    """A `SumsByUnit` for independent rows, which needs only the tally."""
    count = min(int(effective_in_cells(tally).sum()), MAX_UNITS)
    return dealt(tally, count, sampling.generator("units"))


@cache
def _normal_scores(draws: int) -> Floats:
    """Quasi-random standard normal draws, of shape (8, draws).

    Multiples of the square roots of primes, modulo 1, fill the unit cube more evenly than random
    points do (a Kronecker sequence).
    """
    from scipy.special import ndtri

    points = np.outer(np.sqrt([2, 3, 5, 7, 11, 13, 17, 19]), np.arange(draws)) % 1
    return np.asarray(ndtri((points.argsort().argsort() + 0.5) / draws))


def gamma_draws(shape: float, stream: int, draws: int = DRAWS) -> Floats:
    """Evenly spread draws of a gamma variable. Those of streams 0 to 7 are independent."""
    from scipy.special import gammaincinv, ndtr

    if not shape > 1e-9:
        return np.zeros(draws)
    # The cube root of a gamma variable is nearly normal, so a few exact quantiles are enough.
    roots = np.cbrt(gammaincinv(shape, ndtr(_NODES)))
    return np.asarray(np.interp(_normal_scores(draws)[stream], _NODES, roots) ** 3)


def prior_draws(pseudo_count: Counts) -> Counts:
    """Half a row for each cell, with the weight and the cost of its pseudo-count."""
    rows = [gamma_draws(PRIOR_ROWS, 4 + cell) for cell in range(4)]

    def scaled(weights: Counts) -> Counts:
        return Counts(*(row * weight for row, weight in zip(rows, weights.cells, strict=True)))

    amounts = pseudo_count.amounts and scaled(pseudo_count.amounts)
    return replace(scaled(pseudo_count), amounts=amounts)


def cell_draws(counts: Counts, row_weight: Counts) -> Counts:
    """Gamma draws of each cell of one confusion matrix of independent rows, with no prior.

    ``row_weight`` is the weight of one effective row in each cell.
    """
    pairs = enumerate(zip(counts.cells, row_weight.cells, strict=True))
    cells = (gamma_draws(count / (weight or 1), cell) * weight for cell, (count, weight) in pairs)
    amounts = (
        counts.amounts and row_weight.amounts and cell_draws(counts.amounts, row_weight.amounts)
    )
    return replace(Counts(*cells), amounts=amounts)


def share_interval(part: float, whole: float, level: float) -> tuple[float, float]:
    """Jeffreys' interval for a share of equally weighted rows, in closed form."""
    from scipy.special import betaincinv

    tail = (1 - level) / 2
    low, high = betaincinv(part + PRIOR_ROWS, max(whole - part, 0) + PRIOR_ROWS, [tail, 1 - tail])
    return float(low), float(high)


def random_posterior(
    counts: Counts, row_weight: Counts, rng: np.random.Generator, draws: int
) -> Counts:
    """Pseudo-random draws of many matrices under Jeffreys' prior, along a new last axis."""
    cells = []
    for count, weight in zip(counts.cells, row_weight.cells, strict=True):
        rows = np.asarray(count / weight + PRIOR_ROWS)
        cells.append(rng.gamma(rows[..., None], weight, (*rows.shape, draws)))
    tp, fp, fn, tn = cells
    return with_total(Counts(tp, fp, fn, tn), np.asarray(counts.total)[..., None])


def with_total(counts: Counts, total: Cell) -> Counts:
    return counts.times(total / counts.total)


def with_more_flagged(counts: Counts, tp: Floats, fp: Floats) -> Counts:
    """With rows moved between each class's two cells, as far as there are any to move."""
    # Detections have no true negatives, and no limit on their false alarms.
    has_tn = counts.tn.any()
    tp = np.clip(tp, -counts.tp, counts.fn)
    fp = np.clip(fp, -counts.fp, counts.tn if has_tn else np.inf)
    return replace(counts.plus(Counts(tp, fp, -tp, -fp * has_tn)), amounts=counts.amounts)


def class_row_weight(tally: Tally) -> Counts:
    """The weight of one effective row, taken as the same in both cells of a class."""
    negative, positive = tally.row_weight
    return Counts(positive, negative, positive, negative)


def weight_in_bins(tally: Tally) -> Floats:
    """The weight of a row of each class in each bin, of shape (2, bins).

    Weights may depend on the score, the class, or both. So where a bin has no row of a class, the
    weight is the other class's there, times the geometric mean of the two classes' ratio at
    neighbouring scores.
    """
    if len(tally.sums) == 1:
        return np.ones((2, len(tally)))
    seen = tally.weight > 0
    row_weight = tally.channel(SQUARE) / np.where(seen, tally.weight, 1)
    if not seen.any(axis=1).all():
        return np.tile(row_weight.sum(axis=0), (2, 1))
    rare = int(seen.sum(axis=1).argmin())
    bins, other_bins = np.flatnonzero(seen[rare]), np.flatnonzero(seen[1 - rare])
    nearby = np.interp(bins, other_bins, np.log(row_weight[1 - rare, other_bins]))
    rare_over_other = np.exp(np.mean(np.log(row_weight[rare, bins]) - nearby))
    borrowed = row_weight[::-1] / rare_over_other
    borrowed[rare] = row_weight[1 - rare] * rare_over_other
    return np.where(seen, row_weight, borrowed)


def weight_in_cells(tally: Tally, cut: int, cluster_weight: Floats) -> Counts:
    """The weight of each cell's pseudo-count: what a missed row of its class would weigh.

    That is the class's row weight, averaged over the bins on the cell's side of the cut in
    proportion to their total weight. It is at least the weight next to the cut, and at least
    ``cluster_weight``.
    """
    weights = weight_in_bins(tally)
    mass = tally.weight.sum(axis=0)

    def mean_in(bins: slice) -> Floats:
        bins = bins if mass[bins].any() else slice(None)
        return np.asarray(np.average(weights[:, bins], 1, mass[bins]))

    # The rows that a tuned cut just avoided may weigh more than any on its flagged side.
    least = np.maximum(mean_in(slice(max(cut - 2, 0), cut + 2)), cluster_weight)
    fp, tp = np.maximum(mean_in(slice(cut)), least)
    tn, fn = np.maximum(mean_in(slice(cut, None)), least)
    return Counts(tp, fp, fn, tn)


def cluster_weight(by_unit: Floats) -> Floats:
    """For each class, the weight that counts as one independent observation.

    This is a row's weight times the design effect of the scores' ranks. It is about one row's
    weight if clusters make no difference, and at most a whole cluster's, if its rows score alike.
    ``by_unit`` is as `SumsByUnit` gives it.
    """
    weights = []
    for sums in by_unit[min(WEIGHT, len(by_unit) - 1)]:
        in_bins = sums.sum(axis=0)
        total = in_bins.sum() or 1.0
        ranks = (np.cumsum(in_bins) - in_bins / 2) / total - 0.5
        spread = in_bins @ ranks**2
        sizes = sums.sum(axis=1)
        whole_cluster = sizes @ sizes / total
        # Centring ranks on the sample's own mean shrinks the clusters' sums. This undoes that, as
        # Bessel's correction does.
        shown = spread * (1 - whole_cluster / total)
        correlated_weight = ((sums @ ranks) ** 2).sum() / shown if shown > 0 else whole_cluster
        weights.append(min(correlated_weight, whole_cluster))
    return np.array(weights)


def pseudo_count_cost(data: BinaryData) -> tuple[Floats, float]:
    """The cost of each class's pseudo-count, and the greater skewness of the two total costs.

    The cost is the cost-weighted mean, sum(c ** 2) / sum(c). The skewness is that of a sum of n
    lognormal costs, (g + 2) * sqrt((g - 1) / n) with g = exp(sigma ** 2), where sigma is fitted to
    the costs from the median up.
    """
    assert data.amounts is not None
    costs = np.zeros(2)
    skewness = 0.0
    for side in (0, 1):
        amounts = data.amounts[(data.truth == side) & (data.amounts > 0)]
        if amounts.size:
            costs[side] = amounts @ amounts / amounts.sum()
            above = np.log(amounts[amounts >= np.median(amounts)] / np.median(amounts))
            growth = np.exp(min(np.mean(above**2), 50))
            skewness = max(skewness, (growth + 2) * np.sqrt((growth - 1) / amounts.size))
    return costs, float(skewness)


def textbook_ends(
    measure: Measure, counts: Counts, sampling: Sampling
) -> tuple[float, float] | None:
    """Wilson's interval for a share, or the log method's for a likelihood ratio.

    None for other measures, and where a count that the formula divides by is 0.
    """
    if share := measure.exact_test:
        return _wilson(getattr(counts, share.part), getattr(counts, share.whole), sampling)
    if measure == CATALOGUE["accuracy"]:
        return _wilson(counts.tp + counts.tn, counts.total, sampling)
    cells = {
        CATALOGUE["lr_plus"]: (counts.tp, counts.fp),
        CATALOGUE["lr_minus"]: (counts.fn, counts.tn),
    }
    for ratio, (above, below) in cells.items():
        if measure == ratio and above and below:
            variance = 1 / above - 1 / counts.positives + 1 / below - 1 / counts.negatives
            factor = math.exp(sampling.deviations * math.sqrt(max(variance, 0)))
            return float(measure(counts)) / factor, float(measure(counts)) * factor
    return None


def _wilson(part: float, whole: float, sampling: Sampling) -> tuple[float, float] | None:
    if not whole:
        return None
    z = sampling.deviations
    centre = (part + z**2 / 2) / (whole + z**2)
    reach = z * math.sqrt(part * (whole - part) / whole + z**2 / 4) / (whole + z**2)
    return max(centre - reach, 0.0), min(centre + reach, 1.0)


def _placements(tally: Tally) -> Floats:
    """DeLong's placement values, of shape (2, bins).

    For a row of each class in each bin, that is the share of the other class that the row is ranked
    correctly against. A tie counts half.
    """
    negatives, positives = tally.weight / tally.weight.sum(axis=1, keepdims=True)
    return np.array(
        [np.cumsum(positives) - positives / 2, 1 - np.cumsum(negatives) + negatives / 2]
    )


def delong(tally: Tally, auc: float, sampling: Sampling) -> Estimate:
    """A normal interval for ROC AUC, by DeLong, DeLong and Clarke-Pearson (1988)."""
    rows = tally.weight.sum(axis=1)
    if rows.min() < 2:
        return Estimate(auc, math.nan, math.nan)
    squares = (tally.weight * (_placements(tally) - auc) ** 2).sum(axis=1)
    reach = sampling.deviations * math.sqrt((squares / (rows - 1) / rows).sum())
    return Estimate(auc, max(auc - reach, 0.0), min(auc + reach, 1.0))


@dataclass(frozen=True)
class Ranked:
    """An AUC, and each row's influence on it, from which paired standard errors follow."""

    value: float
    influence: Floats
    truth: Indices
    clusters: Indices | None

    @classmethod
    def of(cls, data: BinaryData, tally: Tally) -> Self:
        truth = data.truth.astype(np.intp)
        weights = np.ones(len(truth)) if data.weights is None else data.weights
        shares = weights / np.bincount(truth, weights)[truth]
        placed = _placements(tally)[truth, tally.bin_of(data.scores)]
        auc = float(shares @ placed) / 2
        clusters = None if data.clusters is None else data.clusters.codes
        return cls(auc, shares * (placed - auc), truth, clusters)

    def error_of_gap(self, other: Self) -> tuple[float, float]:
        """The standard error of the difference, and its degrees of freedom."""
        gaps = self.influence - other.influence
        if self.clusters is None:
            rows = np.bincount(self.truth)
            variance = np.bincount(self.truth, gaps**2) @ (rows / np.maximum(rows - 1, 1))
            return math.sqrt(variance), math.inf
        # Obuchowski (1997) extends DeLong's test to clusters in this way.
        sums = np.bincount(self.clusters, gaps)
        count = float(min(len(np.unique(self.clusters[self.truth == side])) for side in (0, 1)))
        freedom = max(count - 1, 1)
        return math.sqrt(sums @ sums * count / freedom), freedom
