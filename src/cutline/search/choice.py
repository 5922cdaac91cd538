"""Choosing one threshold, by whichever method the goal names."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cutline.inputs.numbers import ScoreScale, require_probabilities
from cutline.measures.counts import Counts
from cutline.measures.goal import Direction, Goal
from cutline.search.exact import optima, refuse_infeasible, resolve_optima
from cutline.search.placing import decides_alike, place_threshold
from cutline.search.smooth import expect, smooth_cut
from cutline.tally.refine import Source, refine
from cutline.tally.tally import Tally


@dataclass(frozen=True)
class Choice:
    """A cut of a tally, its threshold, and the other cuts that are just as good."""

    tally: Tally
    cut: int
    threshold: float
    rivals: tuple[int, ...] = ()

    @cached_property
    def counts(self) -> Counts:
        return self.tally.counts.at(self.cut)


def choose(source: Source, tally: Tally, scale: ScoreScale, goal: Goal) -> Choice:
    """Choose from a tally of ``source`` that faces the goal's direction."""
    return _METHODS[goal.method](source, tally, scale, goal)


def resolve_at(source: Source, tally: Tally, threshold: float) -> Tally:
    """Refine until the scores on either side of a threshold are exact."""

    def neighbours(current: Tally) -> np.ndarray:
        return np.abs(np.arange(len(current)) + 0.5 - int(current.cut_at(threshold))) < 1

    return refine(source, tally, neighbours)


def counts_at(
    source: Source, threshold: float, direction: Direction, first: Tally | None = None
) -> Counts:
    """A threshold's confusion matrix alone, which takes no sort."""

    def straddles(tally: Tally) -> np.ndarray:
        if tally.descending:
            return np.asarray((tally.low < threshold) & (threshold <= tally.high))
        return np.asarray((tally.low <= threshold) & (threshold < tally.high))

    first = source.overview() if first is None else first
    tally = refine(source, first.facing(descending=direction == "higher"), straddles)
    return tally.counts.at(tally.cut_at(threshold))


def _exact(source: Source, tally: Tally, scale: ScoreScale, goal: Goal) -> Choice:
    tally = resolve_optima(source, tally, goal)
    cuts = optima(tally.counts, goal).tolist()
    if not cuts:
        refuse_infeasible(source, tally, goal)
    return Choice(tally, cuts[0], place_threshold(tally, cuts[0], scale), tuple(cuts[1:]))


def _smooth(source: Source, tally: Tally, scale: ScoreScale, goal: Goal) -> Choice:
    exact = _exact(source, tally, scale, goal)
    return settle(
        source, exact.tally, scale, *smooth_cut(exact.tally, expect(exact.tally, scale), goal)
    )


def settle(source: Source, tally: Tally, scale: ScoreScale, cut: int, aim: float | None) -> Choice:
    """Give a cut its threshold, which takes the exact scores on either side of it."""
    if 0 < cut < len(tally):
        edge = tally.low[cut - 1] if tally.descending else tally.high[cut - 1]
        tally = resolve_at(source, tally, edge)
        cut = int(tally.cut_at(edge))
    return Choice(tally, cut, place_threshold(tally, cut, scale, aim))


def prior_threshold(counts: Counts, goal: Goal) -> np.ndarray:
    """The share of positives; scores that run the other way are the negatives' probability."""
    flagged_class = counts.positives if goal.direction == "higher" else counts.negatives
    return np.asarray(flagged_class / counts.total)


def _prior(source: Source, tally: Tally, scale: ScoreScale, goal: Goal) -> Choice:
    require_probabilities(scale, '`method="prior"`', 'Use `method="exact"`, or calibrate them.')
    threshold = float(prior_threshold(tally.counts.at(0), goal))
    tally = resolve_at(source, tally, threshold)
    cut = int(tally.cut_at(threshold))
    if not decides_alike(tally, threshold, scale):
        threshold = place_threshold(tally, cut, scale)
    return Choice(tally, cut, threshold)


_METHODS = {"exact": _exact, "smooth": _smooth, "prior": _prior}
