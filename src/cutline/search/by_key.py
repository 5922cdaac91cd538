"""A threshold for each label: each on its own (macro), or all chosen jointly (micro)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.errors import InfeasibleError
from cutline.inputs.numbers import ScoreScale
from cutline.measures.counts import Counts
from cutline.measures.goal import Goal
from cutline.probability.calibration import Calibration, logit
from cutline.probability.fitting import fit_calibration
from cutline.progress import track
from cutline.search.choice import choose
from cutline.search.exact import merits, preferred, prefetch_promising, refuse_infeasible, tied_best
from cutline.search.placing import place_threshold
from cutline.search.smooth import Expected, expect, smooth_cut
from cutline.tally.label_sources import LabelRows
from cutline.tally.refine import Resolved, evenly_fine
from cutline.tally.tally import Tally, pooled

# Expected probabilities are pooled on a grid this fine in the log-odds, which bounds memory.
LEVEL_STEP = 0.01


@dataclass(frozen=True)
class LabelSearch:
    """The labels' rows, the goal for each one, and which of them may be flagged at all."""

    rows: LabelRows
    scale: ScoreScale
    goal: Goal
    live: Bools

    def each(self, description: str) -> Iterator[int]:
        return track(np.flatnonzero(self.live).tolist(), description)

    @cached_property
    def pooled_curve(self) -> Calibration:
        """One curve for all labels, towards which each label's own is shrunk."""
        return fit_calibration(
            evenly_fine(self.rows.source(None), self.rows.overview(None)), self.scale
        )

    def expect(self, tally: Tally) -> Expected | None:
        return (
            expect(tally, self.scale, self.pooled_curve) if self.goal.method == "smooth" else None
        )


def each_alone(search: LabelSearch) -> dict[int, float]:
    """Each label's best threshold. A label that cannot meet the constraints has none."""
    thresholds, goal, scale = {}, search.goal, search.scale
    if goal.method != "smooth":
        prefetch_promising(search.rows.data, goal, search.rows.overview)
    for label in search.each("Tuning labels"):
        if goal.method == "smooth":
            tally = search.rows.by_score(label)
            if (merits(tally.counts, goal) > -np.inf).any():
                expected = expect(tally, scale, search.pooled_curve)
                cut, aim = smooth_cut(tally, expected, goal)
                thresholds[label] = place_threshold(tally, cut, scale, aim)
            continue
        try:
            choice = choose(search.rows.source(label), search.rows.overview(label), scale, goal)
        except InfeasibleError:
            continue
        thresholds[label] = choice.threshold
    return thresholds


def jointly(search: LabelSearch, overall: Goal) -> dict[int, float]:
    """The thresholds with the best micro average.

    For a ratio of linear forms, such as F-beta, the optimum flags in every label exactly those
    stretches of its ROC curve's convex hull whose precision reaches one common level. So the
    stretches of all labels are tallied by precision, and that tally is cut like any other.
    """
    parts: list[Tally] = []
    for label in search.each("Pooling labels"):
        parts.append(_hull(search, search.rows.by_score(label))[0])
        parts = [pooled(parts)] if len(parts) > 1000 else parts
    levels = pooled(parts).facing(descending=True)
    start = search.rows.overview(None).counts.at(0)
    observed, hoped = (_after(start, sums) for sums in levels.sums)
    if search.goal.method == "smooth":
        # What the curves expect of the unflagged rows differs from what was seen.
        unreached = max(observed.fn[-1], 0)
        hoped = replace(hoped, fn=hoped.tp[-1] - hoped.tp + unreached)
    allowed = overall.feasible(observed)
    if not allowed.any():
        whole = Tally(levels.low, levels.high, levels.sums[:1], True, _as_fixed(start, observed))
        refuse_infeasible(Resolved(whole), whole, overall)
    cut = int(
        preferred(tied_best(np.where(allowed, overall.merit(hoped), -np.inf), overall), hoped)
    )
    level = levels.low[cut - 1] if cut else np.inf
    thresholds = {}
    for label in search.each("Placing thresholds"):
        tally = search.rows.by_score(label)
        hull, ends = _hull(search, tally)
        if len(hull):
            own_cut = int(np.r_[0, ends][np.count_nonzero(hull.low >= level)])
            thresholds[label] = place_threshold(tally, own_cut, search.scale)
    return thresholds


def _after(start: Counts, sums: Floats) -> Counts:
    fp, tp = np.column_stack([np.zeros(2), np.cumsum(sums, axis=1)])
    return Counts(
        start.tp + tp, start.fp + fp, np.maximum(start.fn - tp, 0), np.maximum(start.tn - fp, 0)
    )


def _as_fixed(start: Counts, observed: Counts) -> Floats:
    return np.array([[[start.fp, observed.tn[-1]], [start.tp, observed.fn[-1]]]])


def _hull(search: LabelSearch, tally: Tally) -> tuple[Tally, Indices]:
    """One label's stretches, and the cut that ends each. Channels: observed, then expected."""
    from scipy.optimize import isotonic_regression

    expected, counts = search.expect(tally), tally.counts
    hoped = expected.counts if expected else counts
    cuts = np.flatnonzero(search.goal.feasible(counts) | (np.arange(len(tally) + 1) == 0))
    sums = np.array([[np.diff(c.fp[cuts]), np.diff(c.tp[cuts])] for c in (counts, hoped)])
    if len(cuts) == 1:
        return Tally(np.empty(0), np.empty(0), sums), cuts[1:]
    sizes = np.maximum(sums[1].sum(axis=0), 1e-300)
    fit = isotonic_regression(sums[1, 1] / sizes, weights=sizes, increasing=False)
    levels = fit.x
    if expected:
        levels = np.round(logit(np.clip(levels, 1e-9, 1 - 1e-9)) / LEVEL_STEP)
    starts = np.flatnonzero(np.r_[True, np.diff(levels) != 0])
    return Tally(levels, levels, sums).merged(starts), cuts[np.r_[starts[1:], len(levels)]]
