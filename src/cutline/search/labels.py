"""Thresholds that tie labels together: one for all, or one each for a macro and a micro average.

Lowering a shared threshold changes one label's or one row's counts at a time, so any average is a
running sum of such changes, taken in order of score.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from cutline.arrays import Array, Floats
from cutline.data.multilabel import LabelSources, Marks
from cutline.measures import CATALOGUE, Counts, Goal
from cutline.measures.averages import over_labels
from cutline.progress import track
from cutline.rules.expression import off_threshold
from cutline.search.by_key import KeySearch, along_hulls
from cutline.search.choice import choose
from cutline.search.exact import (
    just_beyond,
    place_threshold,
    preferred,
    refuse_infeasible,
    tied_best,
)
from cutline.search.requirements import admit, passes
from cutline.search.smooth import expect, smooth_cut
from cutline.search.together import (
    CandidateCuts,
    Found,
    SummedCounts,
    Thresholds,
    Together,
    spread_cuts,
    thresholds_at,
    useful_cuts,
)
from cutline.tally.sources import FITTED_IN_FULL
from cutline.tally.tally import ScoreScale, Tally, pooled

# The sums that `running` returns: four cells, and the three `value_parts`.
CHANNELS = 7

# Entries, which are pairs of a row and a label, are handled in blocks of this size to bound memory.
BLOCK_ENTRIES = 1 << 16
# Beyond this many entries, `smooth` too lets scores share bins, trading some detail for speed.
MAX_ENTRIES = 1_000_000


def running(counts: Counts, goal: Goal) -> Floats:
    """What adds up over labels or rows: the four cells, and then the `value_parts`."""
    weights = goal.measure.label_weights(counts)
    return np.array([*counts.cells, *(part * weights for part in value_parts(counts, goal))])


def value_parts(counts: Counts, goal: Goal) -> tuple[Floats, Floats, Floats]:
    """Three terms that add up: the finite value, 1 if it is defined, and its sign if infinite.

    An infinite value could not be subtracted from a running sum again, so those are counted apart.
    """
    values = goal.measure(counts, goal.zero_division)
    if (is_finite := np.isfinite(values)).all():
        return values, np.ones(values.shape), np.zeros(values.shape)
    infinite = (values == np.inf) * 1.0 - (values == -np.inf)
    return np.where(is_finite, values, 0), ~np.isnan(values) * 1.0, infinite


def counts_in(sums: Floats) -> Counts:
    return Counts(*np.maximum(sums[:4], 0))


def merit_of(sums: Floats, goal: Goal) -> Floats:
    """The averaged measure, turned so that greater is better; minus infinity where undefined."""
    if goal.measure.average == "micro":
        return goal.merit(counts_in(sums))
    total, defined, infinite = sums[4:]
    rounding = 1e-9 * defined.max()
    total = np.where(np.abs(infinite) > rounding, np.copysign(np.inf, infinite), total)
    macro = total / np.where(defined > rounding, defined, np.nan)
    merit = goal.measure.sign * goal.measure.with_micro(macro, counts_in(sums), goal.zero_division)
    return np.where(np.isnan(merit), -np.inf, merit)


def meeting(search: KeySearch, thresholds: dict[int, float]) -> dict[int, float]:
    """The thresholds at which their labels pass the constraints. Other labels are left out."""
    label_goal = search.goal
    if not label_goal.constraints:
        return thresholds
    counts_at = search.sources.counts_at
    return {
        key: threshold
        for key, threshold in thresholds.items()
        if passes(counts_at(key, threshold), label_goal)
    }


def best_shared(search: KeySearch, overall: Goal) -> float:
    """One threshold for all labels."""
    sources = search.sources
    if overall.measure.average == "samples":
        return _best_over_rows(search, overall, cast(LabelSources, sources))
    if overall.measure.average == "macro" or search.goal.constraints:
        return _best_over_labels(search, overall)
    # With no constraint on single labels, all entries are one binary problem.
    return choose(sources.source(None), sources.overview(None), search.scale, overall).threshold


def _best_over_labels(search: KeySearch, overall: Goal) -> float:
    """For a macro average, or with labels that are off wherever they miss a constraint."""
    steps = []
    start = np.zeros(CHANNELS)
    for label in range(len(search.sources)):
        tally = search.sources.by_score(label)
        on = admit(tally.counts, search.goal)
        counts = tally.counts.at(np.where(on, np.arange(len(tally) + 1), 0))
        sums = running(counts, overall)
        steps.append(Tally(tally.low, tally.high, np.diff(sums)[None]))
        start += sums[:, 0]
    return _best(pooled(steps), start, search, overall)


def _best_over_rows(search: KeySearch, overall: Goal, sources: LabelSources) -> float:
    """For a per-example average."""
    free = sources.free
    before = Marks.from_flags(sources.data, sources.always).by_row()
    weights = np.ones(len(free)) if sources.data.weights is None else sources.data.weights
    order, ranks = free.by_row(descending=sources.descending)
    hits = sources.hits[order]
    running_hits = np.cumsum(hits)
    # Only a true label can raise the measure, so the scores between two of them can share a bin.
    # A curve is fitted better to each score alone, unless they are very many.
    shares_bins = overall.is_monotone and (overall.method == "exact" or len(hits) > MAX_ENTRIES)
    edges = np.unique(free.values[sources.hits] if shares_bins else free.values)
    steps = _Steps(edges, free.values.dtype)
    for first in track(range(0, len(order), BLOCK_ENTRIES), "Ranking each row's labels"):
        # Each entry's change is from the one before it, so a block looks one entry back.
        block = np.arange(max(first - 1, 0), min(first + BLOCK_ENTRIES, len(order)))
        entries = order[max(first - 1, 0) : first + BLOCK_ENTRIES]
        rows = free.rows[entries]
        rank = ranks[block]
        row_start = block - rank
        gained = running_hits[block] - running_hits[row_start] + hits[row_start]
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
        new_entries = slice(min(first, 1), None)
        weight = weights[rows[new_entries]]
        steps.add(
            free.values[entries[new_entries]], [change[new_entries] * weight for change in changes]
        )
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
    """The best threshold, from the running sums at cut 0 and their change in each bin."""
    steps = steps.facing(descending=search.sources.descending)
    # Extended precision, so that rounding over millions of steps stays under the tie tolerance.
    sums = np.column_stack([start, steps.sums[0]])
    for channel in sums:
        channel[:] = np.cumsum(channel, dtype=np.longdouble)
    counts = counts_in(sums)
    merit = merit_of(sums, goal)
    allowed = admit(counts, goal)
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
    """The smoothed best cut and its break-even score, or None if the merits cannot be smoothed.

    Each rise in merit counts as a positive of that weight, and each fall as a negative. Merit is
    then an increasing linear function of weighted accuracy, which `smooth` can maximise.
    """
    if not np.isfinite(merit[1:]).all():
        return None
    changes = np.diff(np.r_[max(merit[0], merit[1:].min(initial=0)), merit[1:]])
    weights = np.maximum([-changes, changes], 0)
    if not weights.any(axis=1).all():
        return None
    tally = replace(steps, sums=np.array([weights > 0, weights, weights**2]))
    starts = np.arange(0, len(tally), math.ceil(len(tally) / FITTED_IN_FULL))
    tally = tally.merged(starts)
    expected = expect(tally, scale, calibrated=False)
    cut, aim = smooth_cut(expected, Goal(CATALOGUE["accuracy"]))
    return int(np.r_[starts, len(steps)][cut]), aim


@dataclass(frozen=True)
class MacroAndMicro(Together):
    """``search`` has the constraints on each label, and ``goal`` those on all decisions."""

    search: KeySearch
    goal: Goal

    @property
    def _labels(self) -> range:
        return range(len(self.search.sources))

    @property
    def _off(self) -> float:
        return off_threshold(self.goal.direction)

    def merit(self, thresholds: Thresholds) -> float:
        cells = (
            self.search.sources.counts_at(*label_and_threshold).cells
            for label_and_threshold in enumerate(thresholds)
        )
        counts = Counts(*np.array(list(cells)).T)
        value = over_labels(self.goal.measure, counts, self.goal.zero_division)
        counts_for_something = self.goal.feasible(counts.map(np.sum)) and not np.isnan(value)
        return float(self.goal.measure.sign * value) if counts_for_something else -np.inf

    def shared(self) -> Thresholds:
        shared = _best_over_labels(self.search, self.goal)
        on = meeting(self.search, dict.fromkeys(self.search.keys, shared))
        return [on.get(label, self._off) for label in self._labels]

    def smoothed(self) -> Thresholds:
        if self.goal.with_margin:
            # Thresholds that are tuned one by one overfit their labels' noise, which would use up
            # the margin. So all labels are cut at one level of precision.
            at_one_level = along_hulls(self.search, self.goal)
            return [at_one_level.get(label, self._off) for label in self._labels]
        thresholds = self._best_of(self.search, None).thresholds
        if self.goal.constraints or self.search.goal.constraints:
            return thresholds
        # A rare label may have no tuning row that is worth a flag. A finite threshold still flags a
        # new row with a more extreme score.
        for label in self.search.keys:
            if thresholds[label] == self._off:
                tally = self.search.sources.by_score(label)
                thresholds[label] = just_beyond(tally, self.search.scale)
        return thresholds

    def exact(self, shared: Thresholds | None) -> Found:
        search = replace(self.search, goal=replace(self.search.goal, method="exact"))
        return self._best_of(search, shared)

    def _best_of(self, search: KeySearch, shared: Thresholds | None) -> Found:
        live = set(search.keys)
        candidates = [
            self._candidate_cuts(search, label, is_live=label in live)
            for label in track(self._labels, "Tuning each")
        ]
        scales = [search.scale] * len(candidates)
        own_best = np.array(
            [search.goal.merit(candidate.aimed).argmax() for candidate in candidates]
        )
        none = [self._off] * len(candidates)
        starts = [thresholds_at(candidates, own_best, scales), none, shared]
        return self._ascended(SummedCounts(candidates, self.goal), candidates, scales, starts)

    def _candidate_cuts(self, search: KeySearch, label: int, *, is_live: bool) -> CandidateCuts:
        tally = search.sources.by_score(label)
        if not is_live:
            return CandidateCuts.of(tally, np.zeros(1, dtype=np.intp))
        curve = search.expect(tally)
        both = replace(self.goal, constraints=(*self.goal.constraints, *search.goal.constraints))
        cuts = spread_cuts(tally) if curve else useful_cuts(tally, both)
        is_allowed = admit(tally.counts.at(cuts), search.goal)
        # A label that cannot meet its constraints is switched off.
        cuts = cuts[is_allowed] if is_allowed.any() else cuts[:1]
        return CandidateCuts.of(tally, cuts, curve.counts if curve else None)
