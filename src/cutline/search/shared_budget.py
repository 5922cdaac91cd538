"""A threshold for each segment, where the measure and the constraints are for all rows together."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.data.splits import DEFAULT_FOLDS
from cutline.errors import InfeasibleError
from cutline.measures import Counts, Goal
from cutline.progress import track
from cutline.rules.applying import off_threshold, reaches
from cutline.search.by_key import KeySearch, along_hulls
from cutline.search.choice import choose
from cutline.search.coordinate_ascent import CandidateCuts, SummedCounts, thresholds_at, useful_cuts
from cutline.search.exact import merits
from cutline.search.guarantee import within_margin
from cutline.search.levels import LevelCurve, LevelCut, by_worth, cut_apart, cut_levels, parted
from cutline.search.pooling import fit_pooled, strays
from cutline.search.smooth import expect
from cutline.search.together import (
    Found,
    Thresholds,
    Together,
    best_by_table,
    best_possible,
    has_table,
)
from cutline.tally.memory import Rows, concatenated
from cutline.tally.sources import SegmentSources

# With fewer rows of either class than this, the pooled threshold is the better guess.
MIN_OF_A_CLASS = 5
# Under a shared budget, so many rows of one class alone show whether flags would be wasted there.
MIN_ROWS = 30


def is_large(rows: Rows) -> bool:
    positives = np.count_nonzero(rows.truth)
    smaller_class = min(positives, len(rows.truth) - positives)
    return bool(smaller_class >= MIN_OF_A_CLASS or len(rows.truth) >= MIN_ROWS)


@dataclass(frozen=True)
class SharedBudget(Together):
    """After a threshold for each segment comes the fallback, for small and unseen ones.

    ``clusters`` has the cluster of each of a segment's rows, unless rows are independent.
    """

    parts: Sequence[Rows]
    goal: Goal
    clusters: Sequence[Indices] = ()

    @cached_property
    def _whole(self) -> Rows:
        return concatenated(self.parts)

    def counts(self, thresholds: Thresholds) -> list[Counts]:
        pairs = zip(self.parts, thresholds[: len(self.parts)], strict=True)
        direction = self.goal.direction
        return [rows.counts_of(reaches(rows.scores, own, direction)) for rows, own in pairs]

    def merit(self, thresholds: Thresholds) -> float:
        return float(merits(reduce(Counts.plus, self.counts(thresholds)), self.goal))

    def shared(self) -> Thresholds:
        whole = self._whole
        tally = whole.overview().facing(descending=self.goal.descending)
        return [choose(whole, tally, whole.scale, self.goal).threshold] * (len(self.parts) + 1)

    def smoothed(self) -> Thresholds:
        whole = self._whole
        if self.goal.guarantee is None and self._have_one_curve():
            return self.shared()
        learning, cutting = parted(whole.truth, self.goal)
        curves = self._curves(learning)
        levels = self._levels(curves)
        cut = self._cut_out_of_fold(levels) if self.goal.with_margin else None
        cut = cut or cut_apart(whole, levels, cutting, self.goal)
        return [curve.threshold(cut) for curve in curves]

    def _cut_out_of_fold(self, levels: Floats) -> LevelCut | None:
        """A margin needs rows that did not shape their own group's curve. It must hold too on
        the ``levels`` from all the rows, which the rule will use."""
        unit = np.concatenate(self.clusters or [np.arange(len(levels))])
        fold = np.random.default_rng(0).permutation(unit.max() + 1)[unit] % DEFAULT_FOLDS
        unseen = levels.copy()
        for held_out in (fold == number for number in range(DEFAULT_FOLDS)):
            unseen[held_out] = self._levels(self._curves(~held_out))[held_out]
        cut = cut_levels(self._whole, unseen, self.goal)
        counts = self._whole.counts_of(levels >= cut.level)
        return cut if within_margin(counts, self.goal, or_likeliest=False) else None

    def _have_one_curve(self) -> bool:
        """If so, a score is worth the same in every segment, and one threshold is best."""
        scale = self._whole.scale
        tallies = [by_worth(rows, self.goal) for rows in self.parts]
        keys = range(len(tallies))
        common = fit_pooled(by_worth(self._whole, self.goal), tallies.__getitem__, keys, scale)
        straying = (strays(own, expect(own, scale, common), common) for own in tallies if len(own))
        return not (common.spread or any(straying))

    def _curves(self, learning: Bools) -> list[LevelCurve]:
        """Each segment's from some of the rows, and then the one for any other segment."""
        whole = self._whole
        for_the_rest = LevelCurve.of(whole.take(learning), self.goal)
        ends = np.cumsum([len(rows.truth) for rows in self.parts])
        learnt_from = list(map(Rows.take, self.parts, np.split(learning, ends[:-1])))
        common = fit_pooled(
            by_worth(whole.take(learning), self.goal),
            lambda key: by_worth(learnt_from[key], self.goal),
            [key for key, rows in enumerate(learnt_from) if len(rows.truth)],
            whole.scale,
        )
        curves = (
            LevelCurve.of(rows, self.goal, common) if len(rows.truth) else for_the_rest
            for rows in track(learnt_from, "Fitting each")
        )
        return [*curves, for_the_rest]

    def _levels(self, curves: Sequence[LevelCurve]) -> Floats:
        pairs = zip(curves, self.parts, strict=False)
        return np.concatenate([curve.levels_of(rows.scores) for curve, rows in pairs])

    def exact(self, shared: Thresholds | None) -> Found:
        *start, fallback = shared or [off_threshold(self.goal.direction)]
        tallies = [rows.by_score().facing(descending=self.goal.descending) for rows in self.parts]
        free = [CandidateCuts.of(tally, useful_cuts(tally, self.goal)) for tally in tallies]
        are_large = list(map(is_large, self.parts))
        candidates = [
            candidate if large else CandidateCuts.of(tally, tally.cut_at([fallback]))
            for candidate, tally, large in zip(free, tallies, are_large, strict=True)
        ]
        thresholds, best = self._best_indices(candidates, start)
        if best is None or not all(are_large):
            best = best_possible(free, self.goal)
        pairs = zip(thresholds, are_large, strict=True)
        return Found([*(own if large else fallback for own, large in pairs), fallback], best)

    def _best_indices(self, candidates: Sequence[CandidateCuts], start: Thresholds) -> Found:
        scales = [self._whole.scale] * len(candidates)
        if not has_table(candidates, self.goal):
            starts = [start, self._near_the_best()]
            return self._ascended(SummedCounts(candidates, self.goal), candidates, scales, starts)
        if (indices := best_by_table(candidates, self.goal)) is None:
            raise self._infeasible(is_certain=True)
        thresholds = thresholds_at(candidates, indices, scales)
        return Found(thresholds, self._value(thresholds))

    def _near_the_best(self) -> Thresholds | None:
        """A start for the ascent. Hulls know nothing of costs by row, but curves do."""
        with suppress(InfeasibleError):
            if self._whole.amounts is not None:
                return self.smoothed()[:-1]
            sources = SegmentSources(self._whole, self.parts, self.goal.descending)
            keys = range(len(self.parts))
            each = replace(self.goal, constraints=(), method="exact")
            found = along_hulls(KeySearch(sources, self._whole.scale, each, keys), self.goal)
            return [found[key] for key in keys]
        return None
