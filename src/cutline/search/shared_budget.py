"""A threshold for each segment, where the measure and the constraints are for all rows together."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from cutline.errors import InfeasibleError
from cutline.measures import Counts, Goal
from cutline.probability.fitting import fit_calibration
from cutline.progress import track
from cutline.rules.applying import off_threshold, reaches
from cutline.search.by_key import KeySearch, along_hulls
from cutline.search.choice import choose
from cutline.search.exact import merits
from cutline.search.frontier import best_by_table, best_possible, has_table
from cutline.search.ladders import Ladder, Ladders, thresholds_at, useful_cuts
from cutline.search.learning import cut_apart, parted
from cutline.search.levels import LevelCurve, by_worth
from cutline.search.together import Found, Thresholds, Together
from cutline.tally.keyed import SegmentSources
from cutline.tally.memory import Rows, concatenated

# With fewer rows of either class than this, the pooled threshold is the better guess.
FEWEST_OF_A_CLASS = 5


def is_large(rows: Rows) -> bool:
    positives = np.count_nonzero(rows.truth)
    return bool(min(positives, len(rows.truth) - positives) >= FEWEST_OF_A_CLASS)


@dataclass(frozen=True)
class SharedBudget(Together):
    """There is one more threshold than there are segments. It is for small and unseen ones."""

    parts: Sequence[Rows]
    goal: Goal

    @cached_property
    def _whole(self) -> Rows:
        return concatenated(self.parts)

    def counts(self, thresholds: Thresholds) -> list[Counts]:
        return [
            rows.counts_of(reaches(rows.scores, own, self.goal.direction))
            for rows, own in zip(self.parts, thresholds, strict=False)
        ]

    def merit(self, thresholds: Thresholds) -> float:
        return float(merits(reduce(Counts.plus, self.counts(thresholds)), self.goal))

    def shared(self) -> Thresholds:
        whole = self._whole
        tally = whole.overview().facing(descending=self.goal.descending)
        return [choose(whole, tally, whole.scale, self.goal).threshold] * (len(self.parts) + 1)

    def smoothed(self) -> Thresholds:
        whole = self._whole
        learning, cutting = parted(whole.truth, self.goal)
        pooled = fit_calibration(by_worth(whole.take(learning), self.goal), whole.scale)
        for_the_rest = LevelCurve.of(whole.take(learning), self.goal)
        ends = np.cumsum([len(rows.truth) for rows in self.parts])
        learnt_from = map(Rows.take, self.parts, np.split(learning, ends[:-1]))
        curves = [
            LevelCurve.of(rows, self.goal, pooled) if is_large(rows) else for_the_rest
            for rows in track(list(learnt_from), "Fitting each")
        ]
        pairs = zip(curves, self.parts, strict=True)
        levels = np.concatenate([curve.levels_of(rows.scores) for curve, rows in pairs])
        cut = cut_apart(whole, levels, cutting, self.goal)
        return [curve.threshold(cut) for curve in (*curves, for_the_rest)]

    def exact(self, shared: Thresholds | None) -> Found:
        fallback = shared[-1] if shared else off_threshold(self.goal.direction)
        ladders = [self._ladder(rows, fallback) for rows in self.parts]
        scales = [self._whole.scale] * len(ladders)
        if has_table(ladders, self.goal):
            if (rungs := best_by_table(ladders, self.goal)) is None:
                raise self._infeasible(is_certain=True)
            thresholds = thresholds_at(ladders, rungs, scales)
            best: float | None = self._value(thresholds)
        else:
            starts = [shared and shared[:-1], self._near_the_best()]
            thresholds, best = self._climbed(Ladders(ladders, self.goal), ladders, scales, starts)
            best = best_possible(ladders, self.goal) if best is None else best
        pairs = zip(self.parts, thresholds, strict=True)
        return Found(
            [*(own if is_large(rows) else fallback for rows, own in pairs), fallback], best
        )

    def _ladder(self, rows: Rows, fallback: float) -> Ladder:
        tally = rows.by_score().facing(descending=self.goal.descending)
        cuts = useful_cuts(tally, self.goal) if is_large(rows) else tally.cut_at([fallback])
        return Ladder.of(tally, cuts)

    def _near_the_best(self) -> Thresholds | None:
        """A start for the climb. Hulls know nothing of costs by row, but curves do."""
        with suppress(InfeasibleError):
            if self._whole.amounts is not None:
                return self.smoothed()[:-1]
            sources = SegmentSources(self._whole, self.parts, self.goal.descending)
            keys = range(len(self.parts))
            each = replace(self.goal, constraints=(), method="exact")
            found = along_hulls(KeySearch(sources, self._whole.scale, each, keys), self.goal)
            return [found[key] for key in keys]
        return None
