"""The exact best cut points of one score, among ordered classes.

A cost for each true and chosen class adds up over the rows, so dynamic programming finds its least
sum. Weighted kappa is one minus a ratio of two such sums, which Dinkelbach's iteration turns into a
few problems of the first kind.
"""

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.measures.measure import TOLERANCE


def best_cut_points(weights: Floats, costs: Floats, *, against_chance: bool) -> Indices:
    """For each class but the lowest, its first bin.

    ``weights`` has shape (classes, bins), from the bin that should get the lowest class.
    """
    before = np.c_[np.zeros(len(weights)), np.cumsum(weights, axis=1)]
    # For each class and cut: the cost of giving that class to all the bins before the cut.
    paid = costs.T @ before
    if not against_chance:
        return _cheapest(paid)
    by_chance = np.outer(paid[:, -1] / before[:, -1].sum(), before.sum(axis=0))
    cuts = _cheapest(paid - by_chance)
    while True:
        ratio = _total(paid, cuts) / _total(by_chance, cuts)
        trial = _cheapest(paid - ratio * by_chance)
        if _total(paid, trial) / _total(by_chance, trial) >= ratio - TOLERANCE:
            return cuts
        cuts = trial


def _cheapest(paid: Floats) -> Indices:
    # For each class and cut: the least cost so far if it starts there, less its own cost before.
    entries = []
    best = paid[0]
    for own in paid[1:]:
        entries.append(best - own)
        best = own + np.minimum.accumulate(entries[-1])
    cuts = [paid.shape[1] - 1]
    for entry in reversed(entries):
        cuts.append(int(entry[: cuts[-1] + 1].argmin()))
    return np.array(cuts[:0:-1], dtype=np.intp)


def _total(paid: Floats, cuts: Indices) -> float:
    classes = np.arange(len(paid))
    return float((paid[classes, np.r_[cuts, -1]] - paid[classes, np.r_[0, cuts]]).sum())
