"""How much a row would weigh that the sample happened to miss.

The prior's half row stands for such rows. Were it as light as the rows seen in its cell, a few
missed positives among heavily weighted scores, or one missed cluster, would break every interval.
"""

import numpy as np

from cutline.arrays import Floats
from cutline.inputs.binary_data import BinaryData
from cutline.measures.counts import Counts
from cutline.tally.tally import SQUARE, WEIGHT, Tally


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


def cost_of_unseen(data: BinaryData) -> tuple[Floats, float]:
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
