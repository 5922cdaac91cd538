"""Choosing one threshold, by whichever method the goal names."""

from dataclasses import dataclass
from functools import cached_property

from cutline.inputs.numbers import ScoreScale, require_probabilities
from cutline.measures import Counts
from cutline.measures.goal import EXACT, PRIOR, Goal
from cutline.messages import Message
from cutline.search.exact import optima, refuse_infeasible, resolve_optima
from cutline.search.placing import decides_alike, place_threshold
from cutline.search.smooth import Expected, expect, smooth_cut
from cutline.tally.refine import Resolved, Source, resolve_at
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


def _exact(source: Source, tally: Tally, scale: ScoreScale, goal: Goal) -> Choice:
    tally = resolve_optima(source, tally, goal)
    cuts = optima(tally.counts, goal).tolist()
    if not cuts:
        refuse_infeasible(source, tally, goal)
    return Choice(tally, cuts[0], place_threshold(tally, cuts[0], scale), tuple(cuts[1:]))


def _smooth(source: Source, tally: Tally, scale: ScoreScale, goal: Goal) -> Choice:
    exact = _exact(source, tally, scale, goal)
    cut, aim = smooth_cut(exact.tally, expect(exact.tally, scale), goal)
    return _settle(source, exact.tally, scale, cut, aim)


def choose_on_curve(tally: Tally, expected: Expected, scale: ScoreScale, goal: Goal) -> Choice:
    """The smooth method, for a tally of exact scores whose curve is fitted already."""
    if goal.constraints or goal.zero_division == "skip":
        _exact(Resolved(tally), tally, scale, goal)  # It raises if no cut will do.
    cut, aim = smooth_cut(tally, expected, goal)
    return Choice(tally, cut, place_threshold(tally, cut, scale, aim))


def _settle(source: Source, tally: Tally, scale: ScoreScale, cut: int, aim: float | None) -> Choice:
    """Give a cut its threshold, which takes the exact scores on either side of it."""
    if 0 < cut < len(tally):
        edge = tally.low[cut - 1] if tally.descending else tally.high[cut - 1]
        tally = resolve_at(source, tally, edge)
        cut = int(tally.cut_at(edge))
    return Choice(tally, cut, place_threshold(tally, cut, scale, aim))


def _prior(source: Source, tally: Tally, scale: ScoreScale, goal: Goal) -> Choice:
    require_probabilities(scale, PRIOR, Message("Use ", EXACT, ", or calibrate them."))
    counts = tally.counts.at(0)
    # Scores that run the other way are the negatives' probability.
    threshold = float((counts.positives if goal.descending else counts.negatives) / counts.total)
    tally = resolve_at(source, tally, threshold)
    cut = int(tally.cut_at(threshold))
    if not decides_alike(tally, threshold, scale):
        threshold = place_threshold(tally, cut, scale)
    return Choice(tally, cut, threshold)


_METHODS = {"exact": _exact, "smooth": _smooth, "prior": _prior}
