"""Plausible counts under Jeffreys' prior, and the weight of its pseudo-counts.

The draws are evenly spread points and not random ones, so no interval here depends on a seed.

A pseudo-count stands for rows that the sample missed. Were it as light as the rows seen in its
cell, a few missed positives among heavily weighted scores, or one missed cluster, would break every
interval.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from cutline.arrays import Floats
from cutline.data.binary import BinaryData
from cutline.measures import Counts
from cutline.measures.counts import Cell
from cutline.tally.tally import SQUARE, WEIGHT, Tally

DRAWS = 4096
# Half a row in each cell keeps an interval open where a cell is empty.
PRIOR_ROWS = 0.5
_NODES = np.linspace(-3.8, 3.8, 49)


@cache
def _normal_scores(draws: int) -> Floats:
    """Shape (8, draws). Multiples of irrational numbers fill the cube more evenly than chance."""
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
    """One matrix of independent rows, redrawn. ``row_weight`` is that of one effective row."""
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
    """For many matrices at once, as a plot's band needs: draws along a new last axis."""
    cells = []
    for count, weight in zip(counts.cells, row_weight.cells, strict=True):
        rows = np.asarray(count / weight + PRIOR_ROWS)
        cells.append(rng.gamma(rows[..., None], weight, (*rows.shape, draws)))
    tp, fp, fn, tn = cells
    return with_total(Counts(tp, fp, fn, tn), np.asarray(counts.total)[..., None])


def with_total(counts: Counts, total: Cell) -> Counts:
    return counts.times(total / counts.total)


def class_row_weight(tally: Tally) -> Counts:
    """The weight of one effective row, taken as the same in both cells of a class."""
    negative, positive = tally.row_weight
    return Counts(positive, negative, positive, negative)


def weight_in_bins(tally: Tally) -> Floats:
    """Shape (2 classes, bins): what a row of each class weighs in each bin, seen there or not.

    Weights may follow the score, the class, or both. So a class that a bin lacks takes the other
    class's weight there, times the ratio that the two have at neighbouring scores.
    """
    if len(tally.sums) == 1:
        return np.ones((2, len(tally)))
    seen = tally.weight > 0
    own = tally.channel(SQUARE) / np.where(seen, tally.weight, 1)
    if not seen.any(axis=1).all():
        return np.tile(own.sum(axis=0), (2, 1))
    rare = int(seen.sum(axis=1).argmin())
    bins, other_bins = np.flatnonzero(seen[rare]), np.flatnonzero(seen[1 - rare])
    nearby = np.interp(bins, other_bins, np.log(own[1 - rare, other_bins]))
    rare_over_other = np.exp(np.mean(np.log(own[rare, bins]) - nearby))
    borrowed = own[::-1] / rare_over_other
    borrowed[rare] = own[1 - rare] * rare_over_other
    return np.where(seen, own, borrowed)


def weight_in_cells(tally: Tally, cut: int, cluster_weight: Floats) -> Counts:
    """For each cell: the mean weight on its side of the cut, as the population would meet it."""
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
    """For each class, how much weight moves as one: a row's if clusters mean nothing, and a whole
    cluster's if its rows score alike. ``by_unit`` is as `SumsByUnit` gives it."""
    weights = []
    for sums in by_unit[min(WEIGHT, len(by_unit) - 1)]:
        in_bins = sums.sum(axis=0)
        total = in_bins.sum() or 1.0
        ranks = (np.cumsum(in_bins) - in_bins / 2) / total - 0.5
        spread = in_bins @ ranks**2
        sizes = sums.sum(axis=1)
        whole_cluster = sizes @ sizes / total
        # Ranks are centred on the sample, which hides the share of the largest clusters.
        shown = spread * (1 - whole_cluster / total)
        found = ((sums @ ranks) ** 2).sum() / shown if shown > 0 else whole_cluster
        weights.append(min(found, whole_cluster))
    return np.array(weights)


def pseudo_count_cost(data: BinaryData) -> tuple[Floats, float]:
    """For each class, the cost of the row that a random unit of its cost belongs to. Also the
    greatest skewness of a class's total cost, were its upper tail lognormal."""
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
