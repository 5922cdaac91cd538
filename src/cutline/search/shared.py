"""One threshold for all labels.

Lowering it changes one label's or one row's counts at a time, so any average is a running sum of
such changes, taken in order of score.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from cutline.arrays import Array, Floats
from cutline.inputs.numbers import ScoreScale
from cutline.measures import CATALOGUE, Counts, Goal
from cutline.progress import track
from cutline.search.by_key import KeySearch
from cutline.search.choice import choose
from cutline.search.exact import preferred, refuse_infeasible, tied_best
from cutline.search.placing import place_threshold
from cutline.search.running_sums import CHANNELS, counts_in, merit_of, running, value_parts
from cutline.search.smooth import expect, smooth_cut
from cutline.tally.label_sources import LabelSources
from cutline.tally.marks import Marks
from cutline.tally.tally import Tally, pooled

BLOCK_ENTRIES = 1 << 16


def best_for_micro(search: KeySearch, overall: Goal) -> float:
    """With no constraint on single labels, all entries are one binary problem."""
    sources = search.sources
    return choose(sources.source(None), sources.overview(None), search.scale, overall).threshold


def best_over_labels(search: KeySearch, overall: Goal) -> float:
    """For a macro average, or with labels that are off wherever they miss a constraint."""
    steps = []
    start = np.zeros(CHANNELS)
    for label in range(len(search.sources)):
        tally = search.sources.by_score(label)
        on = search.goal.feasible(tally.counts)
        counts = tally.counts.at(np.where(on, np.arange(len(tally) + 1), 0))
        sums = running(counts, overall)
        steps.append(Tally(tally.low, tally.high, np.diff(sums)[None]))
        start += sums[:, 0]
    return _best(pooled(steps), start, search, overall)


def best_over_rows(search: KeySearch, overall: Goal, sources: LabelSources) -> float:
    """For a per-example average."""
    free = sources.free
    before = Marks.from_flags(sources.data, sources.always).by_row()
    weights = np.ones(len(free)) if sources.data.weights is None else sources.data.weights
    order, ranks = free.by_row(descending=sources.descending)
    hits = sources.hits[order]
    found = np.cumsum(hits)
    # Only a true label can raise the measure, so the scores between two of them can share a bin.
    only_hits_rise = overall.is_monotone and overall.method == "exact"
    edges = np.unique(free.values[sources.hits] if only_hits_rise else free.values)
    steps = _Steps(edges, free.values.dtype)
    for first in track(range(0, len(order), BLOCK_ENTRIES), "Ranking each row's labels"):
        # Each entry's change is from the one before it, so a block looks one entry back.
        block = np.arange(max(first - 1, 0), min(first + BLOCK_ENTRIES, len(order)))
        entries = order[max(first - 1, 0) : first + BLOCK_ENTRIES]
        rows = free.rows[entries]
        rank = ranks[block]
        row_start = block - rank
        gained = found[block] - found[row_start] + hits[row_start]
        wrong = rank + 1 - gained
        c = before.at(rows)
        after = value_parts(
            Counts(c.tp + gained, c.fp + wrong, c.fn - gained, c.tn - wrong), overall
        )
        is_first = np.flatnonzero(rank == 0)
        changes: list[Array] = [hits[block], ~hits[block]]
        for now, at_first in zip(after, value_parts(c.at(is_first), overall), strict=True):
            changes.append(np.diff(now, prepend=0))
            changes[-1][is_first] = now[is_first] - at_first
        own = slice(min(first, 1), None)
        weight = weights[rows[own]]
        steps.add(free.values[entries[own]], [change[own] * weight for change in changes])
    start = running(before, overall) @ weights
    return _best(steps.tally(search.scale), start, search, overall)


class _Steps:
    """Changes to TP, FP and the value's parts, in a bin for each edge and each gap beside one."""

    def __init__(self, edges: Array, dtype: np.dtype[Any]) -> None:
        self.edges = edges
        size = 2 * len(edges) + 1
        self.sums = np.zeros((CHANNELS - 2, size))
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        self.low = np.full(size, limits.max, dtype)
        self.high = np.full(size, limits.min, dtype)

    def add(self, scores: Array, changes: list[Floats]) -> None:
        # Sorted scores are found many times faster.
        order = np.argsort(scores)
        scores = scores[order]
        bins = 2 * self.edges.searchsorted(scores)
        if len(self.edges):
            bins += self.edges.take(bins // 2, mode="clip") == scores
        np.minimum.at(self.low, bins, scores)
        np.maximum.at(self.high, bins, scores)
        for sums, change in zip(self.sums, changes, strict=True):
            if change.any():
                np.add.at(sums, bins, change[order])

    def tally(self, scale: ScoreScale) -> Tally:
        held = self.low <= self.high
        low, high = (
            ends[held] + (np.float64(0) if scale.fits_float else 0)
            for ends in (self.low, self.high)
        )
        tp, fp, *parts = self.sums[:, held]
        return Tally(low, high, np.array([[tp, fp, -tp, -fp, *parts]]))


def _best(steps: Tally, start: Floats, search: KeySearch, goal: Goal) -> float:
    steps = steps.facing(descending=search.sources.descending)
    # Extended precision, so that rounding over millions of steps stays under the tie tolerance.
    sums = np.column_stack([start, steps.sums[0]])
    for channel in sums:
        channel[:] = np.cumsum(channel, dtype=np.longdouble)
    counts = counts_in(sums)
    merit = merit_of(sums, goal)
    allowed = goal.feasible(counts)
    if not allowed.any():
        whole = search.sources.overview(None)
        refuse_infeasible(search.sources.source(None), whole, goal)
    if goal.method == "smooth" and (smoothed := _smoothed(steps, merit, search.scale)):
        cut, aim = smoothed
        if allowed[cut]:
            return place_threshold(steps, cut, search.scale, aim)
    tied = tied_best(np.where(allowed, merit, -np.inf), goal)
    return place_threshold(steps, int(preferred(tied, counts)), search.scale)


def _smoothed(steps: Tally, merit: Floats, scale: ScoreScale) -> tuple[int, float | None] | None:
    """Each rise counts as a positive of that weight and each fall as a negative, so the best cut
    is the most accurate one, which `smooth` knows how to find."""
    if not np.isfinite(merit[1:]).all():
        return None
    changes = np.diff(np.r_[max(merit[0], merit[1:].min(initial=0)), merit[1:]])
    weights = np.maximum([-changes, changes], 0)
    if not weights.any(axis=1).all():
        return None
    tally = replace(steps, sums=np.array([weights > 0, weights, weights**2]))
    return smooth_cut(tally, expect(tally, scale, calibrated=False), Goal(CATALOGUE["accuracy"]))
