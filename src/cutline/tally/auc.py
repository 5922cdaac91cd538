"""The area under the ROC curve of a tally."""

import math

from cutline.tally.tally import Tally


def roc_auc(tally: Tally) -> float:
    """The chance that a positive outranks a negative; rows in one bin count as tied."""
    counts = tally.counts
    positives = counts.fn[0]
    negatives = counts.tn[0]
    if not (positives and negatives):
        return math.nan
    weight = tally.weight[1] / positives
    outranked = (weight * (counts.tn[1:] + counts.tn[:-1])).sum()
    unscored = counts.fn[-1] / positives * counts.tn[-1]
    return float((outranked + unscored) / (2 * negatives))


def auc_z(auc: float, tally: Tally) -> float:
    """Standard errors above chance, by the Mann-Whitney variance."""
    negatives, positives = tally.effective_rows.tolist()
    return (auc - 0.5) * math.sqrt(12 * positives * negatives / (positives + negatives + 1))
