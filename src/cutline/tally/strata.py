"""Ranges of scores within which rows are about equally likely to have a label.

They are found by binary segmentation: a range is split where the likelihood ratio of two rates to
one is greatest, for as long as that is beyond chance.
"""

from typing import NamedTuple

import numpy as np

from cutline.arrays import Bools, Floats, Indices

# Twice the log likelihood ratio from which a range is split. With one true rate, the best of all
# splits reaches it in about one sample of ten, and a needless split costs little.
SPLITTING_DEVIANCE = 11.0
# And from which labels are clearly no random sample: about one sample in 10,000.
CLEAR_DEVIANCE = 24.0
# With rows enough any difference is clear, so the two rates must also differ by this factor.
LEAST_RATIO = 1.2
# A range with no label is a gap if it would have this many at the rate of the nearest labels, on
# its sparser side. That rate is itself estimated, so chance needs wide room.
LABELS_DUE = 25
# The nearby rate comes from this many labels on each side. More would be steadier, but less local.
NEAR_LABELS = 10
# A sampled range extends into a gap by as many rows as would hold this many labels. Such a stretch
# has no label by chance in about one sample of fifty, since exp(-4) is 0.018.
REACH = 4


class Split(NamedTuple):
    """Where two ranges meet, their deviance, and the share of each that is labelled."""

    place: int
    deviance: float
    before: float
    after: float

    @property
    def is_clear(self) -> bool:
        low, high = sorted((self.before, self.after))
        return self.deviance > CLEAR_DEVIANCE and high > LEAST_RATIO * low


def best_split(rows: Floats, labelled: Floats) -> Split:
    """Of bins in order. A split always has a labelled bin on one side of it."""
    from scipy.special import xlogy

    places = np.flatnonzero((labelled[:-1] > 0) | (labelled[1:] > 0)) + 1
    if not places.size:
        return Split(0, 0.0, 0.0, 0.0)
    running = np.cumsum([rows, labelled], axis=1)
    whole, before = running[:, -1:], running[:, places - 1]

    def log_likelihood(n_rows: Floats, n_labelled: Floats) -> Floats:
        share = np.clip(n_labelled / n_rows, 0, 1)
        return np.asarray(xlogy(n_labelled, share) + xlogy(n_rows - n_labelled, 1 - share + 1e-300))

    after = whole - before
    deviance = 2 * (log_likelihood(*before) + log_likelihood(*after) - log_likelihood(*whole))
    best = int(deviance.argmax())
    shares = (float(side[1, best] / side[0, best]) for side in (before, after))
    return Split(int(places[best]), float(deviance[best]), *shares)


def label_shares(rows: Floats, labelled: Floats) -> Floats:
    """For each bin, the share of its range that is labelled. That is 0 only in a gap."""
    starts = [0]
    pending = [(0, len(rows))]
    while pending:
        start, stop = pending.pop()
        split = best_split(rows[start:stop], labelled[start:stop])
        if split.deviance > SPLITTING_DEVIANCE:
            starts.append(start + split.place)
            pending += [(start, starts[-1]), (starts[-1], stop)]
    edges = _without_chance_gaps(np.sort(starts), rows, labelled)
    shares = np.add.reduceat(labelled, edges) / np.add.reduceat(rows, edges)
    by_bin = np.repeat(shares, np.diff(edges, append=len(rows)))
    for way in (1, -1):
        by_bin[::way] = _into_gaps(by_bin[::way], rows[::way])
    return by_bin


def _into_gaps(shares: Floats, rows: Floats) -> Floats:
    """A sampled range goes on past its last label, for as many rows as may lack one by chance."""
    last = np.maximum.accumulate(np.where(shares > 0, np.arange(len(shares)), 0))
    reached, share = rows.cumsum(), shares[last]
    return np.where((reached - reached[last]) * share <= REACH * (1 - share), share, shares)


def _without_chance_gaps(starts: Indices, rows: Floats, labelled: Floats) -> Indices:
    """A range that lacks labels by chance is joined to its sparser neighbour."""
    reached, n_labels = (np.r_[0, np.cumsum(counts)] for counts in (rows, labelled))
    stops = np.r_[starts[1:], len(rows)]
    is_start: Bools = np.ones(len(starts), dtype=bool)
    for place in np.flatnonzero(n_labels[stops] == n_labels[starts]):
        start, stop = starts[place], stops[place]
        first = max(n_labels.searchsorted(n_labels[start] - NEAR_LABELS, side="right") - 1, 0)
        last = min(n_labels.searchsorted(n_labels[stop] + NEAR_LABELS), len(rows))
        before, after = (
            (n_labels[high] - n_labels[low]) / (reached[high] - reached[low])
            if high > low
            else np.inf
            for low, high in ((first, start), (stop, last))
        )
        if min(before, after) * (reached[stop] - reached[start]) < LABELS_DUE:
            is_start[place if before <= after else place + 1] = False
    return starts[is_start]
