"""An offset for each class, by coordinate ascent: a local optimum, never worse than argmax."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.measures import Counts
from cutline.measures.measure import TOLERANCE
from cutline.progress import track

MOST_SWEEPS = 20
MOST_CANDIDATES = 2048


@dataclass(frozen=True)
class Objective:
    """For each row and class: the weight with which it is true, and what choosing it costs."""

    truth: Floats
    costs: Floats | None
    merit: Callable[[Counts], Floats]

    def sums(self, rows: Indices, chosen: Indices, bins: Indices, size: int) -> Floats:
        """Hits, flags and costs of some choices, by bin and class."""
        classes = self.truth.shape[1]
        parts = [self.truth[rows, chosen], self.truth[rows].sum(axis=1)]
        parts += [] if self.costs is None else [self.costs[rows, chosen]]
        sums = [np.bincount(bins * classes + chosen, part, size * classes) for part in parts]
        return np.reshape(sums, (len(parts), size, classes))

    def merits(self, sums: Floats) -> Floats:
        positives = self.truth.sum(axis=0)
        tp, flagged = np.where(sums[:2] > 1e-11 * positives.sum(), sums[:2], 0)
        fp = np.maximum(flagged - tp, 0)
        fn = np.maximum(positives - tp, 0)
        amounts = None if self.costs is None else Counts(0, sums[2], 0, 0)
        return self.merit(Counts(tp, fp, fn, positives.sum() - tp - fp - fn, amounts))

    def at(self, scores: Floats, offsets: Floats) -> float:
        rows = np.arange(len(scores))
        chosen = (scores + offsets).argmax(axis=1)
        return float(self.merits(self.sums(rows, chosen, np.zeros_like(rows), 1))[0])


def best_offsets(scores: Floats, objective: Objective) -> Floats:
    """Climb from plain argmax, and from offsets that even out the classes' typical scores."""
    weights = objective.truth.sum(axis=1)
    spread = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares = weights @ (spread / spread.sum(axis=1, keepdims=True)) / weights.sum()
    starts = [np.zeros(scores.shape[1]), -np.log(np.maximum(shares, 1e-12))]
    summits = [_climb(scores, objective, start) for start in track(starts, "Tuning offsets")]
    return max(summits, key=lambda offsets: objective.at(scores, offsets))


def _climb(scores: Floats, objective: Objective, offsets: Floats) -> Floats:
    height = objective.at(scores, offsets)
    for _ in range(MOST_SWEEPS):
        before = height
        for moved in range(scores.shape[1]):
            trial = offsets.copy()
            trial[moved] = _best_offset(scores, objective, offsets, moved)
            reached = objective.at(scores, trial)
            if reached > height and not np.isclose(reached, height, TOLERANCE, 0):
                offsets = trial
                height = reached
        if height == before:
            break
    return offsets


def _best_offset(scores: Floats, objective: Objective, offsets: Floats, moved: int) -> float:
    """As one offset rises, rows leave their best other class in the order of their margins."""
    others = scores + offsets
    others[:, moved] = -np.inf
    rows = np.arange(len(scores))
    rivals = others.argmax(axis=1)
    margins = others[rows, rivals] - scores[:, moved]
    candidates = _between(np.unique(margins), offsets[moved])
    bins = candidates.searchsorted(margins, side="right")
    size = len(candidates) + 1
    leaving = objective.sums(rows, rivals, bins, size)
    changes = objective.sums(rows, np.full(len(rows), moved), bins, size) - leaving
    sums = leaving.sum(axis=1, keepdims=True) + np.cumsum(changes, axis=1)[:, :-1]
    merits = objective.merits(sums)
    best = candidates[merits == merits.max()]
    return float(best[np.abs(best - offsets[moved]).argmin()])


def _between(margins: Floats, current: float) -> Floats:
    """Offsets that part the margins. Of too many, those near the current one are kept densest."""
    points = np.r_[margins[0] - 1, margins[:-1] / 2 + margins[1:] / 2, margins[-1] + 1]
    if len(points) <= MOST_CANDIDATES:
        return np.asarray(points)
    reach = np.sinh(np.linspace(-1, 1, MOST_CANDIDATES) * np.arcsinh(len(points)))
    kept = np.clip(points.searchsorted(current) + reach.round(), 0, len(points) - 1)
    return np.asarray(points[np.unique(kept.astype(np.intp))])
