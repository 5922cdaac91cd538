"""A threshold for each key, be it a segment or a label: each alone, or for a micro average."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.errors import InfeasibleError
from cutline.measures import Counts, Goal
from cutline.probability.calibration import Calibration, logit
from cutline.progress import track
from cutline.search.choice import Choice, choose
from cutline.search.curves import fit_calibration
from cutline.search.exact import (
    merits,
    place_threshold,
    preferred,
    promising,
    refuse_infeasible,
    tied_best,
)
from cutline.search.smooth import Expected, expect, smooth_cut
from cutline.tally.sources import KeyedSources, Resolved, evenly_fine
from cutline.tally.tally import ScoreScale, Tally, pooled

# Expected probabilities are pooled on a grid this fine in the log-odds, which bounds memory.
LEVEL_STEP = 0.01


@dataclass(frozen=True)
class KeySearch:
    """The keys' rows, the goal for each one, and the keys that are to get a threshold.

    With ``borrows``, each key's smooth curve is shrunk towards that of all keys together.
    """

    sources: KeyedSources
    scale: ScoreScale
    goal: Goal
    keys: Sequence[int]
    borrows: bool = False

    @cached_property
    def pooled_curve(self) -> Calibration:
        tally = evenly_fine(self.sources.source(None), self.sources.overview(None))
        return fit_calibration(tally, self.scale)

    def expect(self, tally: Tally) -> Expected | None:
        """The counts by a curve that borrows, if the method asks for one."""
        if self.borrows and self.goal.method == "smooth":
            return expect(tally, self.scale, self.pooled_curve)
        return None


def each_alone(search: KeySearch) -> Iterator[tuple[int, Choice | InfeasibleError]]:
    """Each key's best cut, or why it has none. They come one by one, as tallies can be large."""
    sources = search.sources
    on_shared_curve = search.borrows and search.goal.method == "smooth"
    if not on_shared_curve:
        sources.prefetch(lambda _, tally: promising(tally, search.goal))
    for key in track(search.keys, "Tuning each"):
        try:
            if on_shared_curve:
                yield key, _on_shared_curve(search, sources.by_score(key))
            else:
                source = sources.source(key)
                yield key, choose(source, sources.overview(key), search.scale, search.goal)
        except InfeasibleError as error:
            yield key, error


def _on_shared_curve(search: KeySearch, tally: Tally) -> Choice:
    if not (merits(tally.counts, search.goal) > -np.inf).any():
        raise InfeasibleError(f"No threshold meets {search.goal.requirements}.")
    cut, aim = smooth_cut(tally, expect(tally, search.scale, search.pooled_curve), search.goal)
    return Choice(tally, cut, place_threshold(tally, cut, search.scale, aim))


def along_hulls(search: KeySearch, overall: Goal) -> dict[int, float]:
    """The thresholds with the best micro average.

    For a ratio of linear forms, such as F-beta, the optimum flags in every key exactly those
    stretches of its ROC curve's convex hull whose precision reaches one common level. So the
    stretches of all keys are tallied by precision, and that tally is cut like any other.
    """
    parts: list[Tally] = []
    for key in track(search.keys, "Pooling"):
        parts.append(_hull(search, search.sources.by_score(key))[0])
        parts = [pooled(parts)] if len(parts) > 1000 else parts
    levels = pooled(parts).facing(descending=True)
    start = search.sources.overview(None).counts.at(0)
    observed, expected = (_after(start, sums) for sums in levels.sums)
    if search.goal.method == "smooth":
        # What the curves expect of the unflagged rows differs from what was seen.
        unreached = max(observed.fn[-1], 0)
        expected = replace(expected, fn=expected.tp[-1] - expected.tp + unreached)
    allowed = overall.feasible(observed)
    if not allowed.any():
        whole = Tally(levels.low, levels.high, levels.sums[:1], True, _as_fixed(start, observed))
        refuse_infeasible(Resolved(whole), whole, overall)
    merit = np.where(allowed, overall.merit(expected), -np.inf)
    cut = int(preferred(tied_best(merit, overall), expected))
    level = levels.low[cut - 1] if cut else np.inf
    thresholds = {}
    for key in track(search.keys, "Placing thresholds"):
        tally = search.sources.by_score(key)
        hull, ends = _hull(search, tally)
        if len(hull):
            own_cut = int(np.r_[0, ends][np.count_nonzero(hull.low >= level)])
            thresholds[key] = place_threshold(tally, own_cut, search.scale)
    return thresholds


def _after(start: Counts, sums: Floats) -> Counts:
    fp, tp = np.column_stack([np.zeros(2), np.cumsum(sums, axis=1)])
    fn = np.maximum(start.fn - tp, 0)
    tn = np.maximum(start.tn - fp, 0)
    return Counts(start.tp + tp, start.fp + fp, fn, tn)


def _as_fixed(start: Counts, observed: Counts) -> Floats:
    return np.array([[[start.fp, observed.tn[-1]], [start.tp, observed.fn[-1]]]])


def _hull(search: KeySearch, tally: Tally) -> tuple[Tally, Indices]:
    """One key's stretches, and the cut that ends each. Channels: observed, then expected."""
    from scipy.optimize import isotonic_regression

    counts = tally.counts
    curve = search.expect(tally)
    expected = curve.counts if curve else counts
    cuts = np.flatnonzero(search.goal.feasible(counts) | (np.arange(len(tally) + 1) == 0))
    sums = np.array([[np.diff(c.fp[cuts]), np.diff(c.tp[cuts])] for c in (counts, expected)])
    if len(cuts) == 1:
        return Tally(np.empty(0), np.empty(0), sums), cuts[1:]
    sizes = np.maximum(sums[1].sum(axis=0), 1e-300)
    fit = isotonic_regression(sums[1, 1] / sizes, weights=sizes, increasing=False)
    levels = fit.x
    if curve:
        levels = np.round(logit(np.clip(levels, 1e-9, 1 - 1e-9)) / LEVEL_STEP)
    starts = np.flatnonzero(np.r_[True, np.diff(levels) != 0])
    return Tally(levels, levels, sums).merged(starts), cuts[np.r_[starts[1:], len(levels)]]
