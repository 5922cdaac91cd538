"""A threshold for each of several scores: a row is flagged if any of them is reached, or all."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.data.columns import Column
from cutline.data.numbers import score_scale
from cutline.errors import InfeasibleError
from cutline.measures import Counts, Goal
from cutline.rules.applying import off_threshold, reaches
from cutline.search.choice import choose
from cutline.search.coordinate_ascent import Block, CandidateCuts, Objective, View, useful_cuts
from cutline.search.exact import merits
from cutline.search.levels import LevelCurve, cut_apart, parted
from cutline.search.together import Found, Thresholds, Together
from cutline.tally.memory import Rows
from cutline.tally.tally import AMOUNT, WEIGHT

ROUNDS = 2


class Overlapping(Objective):
    """``columns`` are the same rows, each with its own key's scores.

    A key *settles* a row if the others then no longer matter: by flagging it, if any flag will do,
    and else by leaving it unflagged.
    """

    def __init__(
        self, columns: Sequence[Rows], candidates: Sequence[CandidateCuts], goal: Goal
    ) -> None:
        self.goal = goal
        self.sizes = [len(candidate.cuts) for candidate in candidates]
        self._rows = columns[0]
        self._is_any = goal.combine == "any"
        self._flagged_from = [
            candidate.cuts.searchsorted(candidate.tally.bin_of(rows.scores), side="right")
            for rows, candidate in zip(columns, candidates, strict=True)
        ]
        self._totals = candidates[0].tally.sums.sum(axis=-1)

    def start_at(self, indices: Indices) -> None:
        self.indices = indices.copy()
        self._settled_by = reduce(np.add, map(self._settles, range(len(indices))))

    def move(self, key: int, index: int) -> None:
        self._settled_by -= self._settles(key)
        self.indices[key] = index
        self._settled_by += self._settles(key)

    def _settles(self, key: int) -> Indices:
        flags = self._flagged_from[key] <= self.indices[key]
        return np.asarray(flags == self._is_any, dtype=np.intp)

    def view(self, block: Block) -> View:
        unsettled = self._unsettled(block)
        settled = self._totals.reshape(*self._totals.shape, *[1] * len(block)) - unsettled
        # What is left of a sum of weights when they are all taken away again is not quite 0.
        settled[settled < 1e-12 * unsettled] = 0
        flagged, unflagged = (settled, unsettled) if self._is_any else (unsettled, settled)

        def counts_in(channel: int, amounts: Counts | None = None) -> Counts:
            fp, tp = flagged[channel]
            tn, fn = unflagged[channel]
            return Counts(tp, fp, fn, tn, amounts)

        amounts = counts_in(AMOUNT) if len(flagged) > AMOUNT else None
        counts = counts_in(min(WEIGHT, len(flagged) - 1), amounts)
        return View(counts, self.goal.merit(counts))

    def _unsettled(self, block: Block) -> Floats:
        """A tally's sums over the rows that no key settles, with an axis for each of the block."""
        open_rows = np.flatnonzero(self._settled_by == sum(map(self._settles, block)))
        shape = [len(indices) + 1 for indices in block.values()]
        cells = np.zeros(len(open_rows), dtype=np.intp)
        for key, indices in block.items():
            first = indices.searchsorted(np.arange(self.sizes[key] + 1))
            cells = cells * (len(indices) + 1) + first[self._flagged_from[key][open_rows]]
        sums = self._rows.take(open_rows).sums_in(cells, math.prod(shape))
        sums = sums.reshape(*self._totals.shape, *shape)
        for axis in range(2, sums.ndim):
            if self._is_any:
                sums = np.delete(np.flip(np.flip(sums, axis).cumsum(axis), axis), 0, axis)
            else:
                sums = np.delete(sums.cumsum(axis), -1, axis)
        return sums


@dataclass(frozen=True)
class SeveralScores(Together):
    """``columns`` are the same rows, each with one of the scores."""

    columns: Sequence[Rows]
    goal: Goal

    @property
    def _is_any(self) -> bool:
        return self.goal.combine == "any"

    @property
    def _idle(self) -> float:
        """The threshold with which a score plays no part."""
        return off_threshold(self.goal.direction) * (1 if self._is_any else -1)

    def merit(self, thresholds: Thresholds) -> float:
        settled = np.asarray(self._settling(self.columns, thresholds).any(axis=0))
        flags = settled if self._is_any else ~settled
        return float(merits(self.columns[0].counts_of(flags), self.goal))

    def _settling(self, columns: Sequence[Rows], thresholds: Thresholds) -> Bools:
        """For each score and row, whether it decides the row whatever the others say."""
        pairs = zip(columns, thresholds, strict=True)
        flags = np.array([reaches(rows.scores, own, self.goal.direction) for rows, own in pairs])
        return flags if self._is_any else ~flags

    def shared(self) -> Thresholds:
        extreme = np.maximum if self._is_any == self.goal.descending else np.minimum
        scores = reduce(extreme, (rows.scores for rows in self.columns))
        whole = all(rows.scale.whole for rows in self.columns)
        scale = replace(score_scale(Column(scores, "y_score")), whole=whole)
        first = self.columns[0]
        rows = Rows(first.truth, scores, scale, first.weights, first.amounts)
        return [self._alone(rows, self.goal)] * len(self.columns)

    @staticmethod
    def _alone(rows: Rows, goal: Goal) -> float:
        tally = rows.overview().facing(descending=goal.descending)
        return choose(rows, tally, rows.scale, goal).threshold

    def _each_alone(self) -> Iterator[Thresholds]:
        for key, rows in enumerate(self.columns):
            thresholds = [self._idle] * len(self.columns)
            with suppress(InfeasibleError):
                thresholds[key] = self._alone(rows, replace(self.goal, method="exact"))
                yield thresholds

    def smoothed(self) -> Thresholds:
        learning, cutting = parted(self.columns[0].truth, self.goal)
        learner = SeveralScores(
            [rows.take(learning) for rows in self.columns], replace(self.goal, guarantee=None)
        )
        return self._at_one_level(learner._curves(), cutting)

    def _at_one_level(self, curves: Sequence[LevelCurve], cutting: Bools) -> Thresholds:
        pairs = zip(curves, self.columns, strict=True)
        levels = (curve.levels_of(rows.scores) for curve, rows in pairs)
        joined = reduce(np.maximum if self._is_any else np.minimum, levels)
        cut = cut_apart(self.columns[0], joined, cutting, self.goal)
        return [curve.threshold(cut) for curve in curves]

    def _curves(self) -> list[LevelCurve]:
        """A score matters only in the rows that the others leave to it, so is judged on those."""
        thresholds = [self._idle] * len(self.columns)
        if not self._is_any:
            # Judged on all rows, a weak score would be sure of none, and so would veto them all.
            thresholds = max(self._each_alone(), key=self.merit, default=thresholds)
        curves = self._given(thresholds)
        for _ in range(ROUNDS - 1):
            with suppress(InfeasibleError):
                everything = np.ones(len(self.columns[0].truth), dtype=bool)
                curves = self._given(self._at_one_level(curves, everything))
        return curves

    def _given(self, thresholds: Thresholds) -> list[LevelCurve]:
        settling = self._settling(self.columns, thresholds)
        settled_by_others = settling.sum(axis=0) - settling
        left_to_each = settled_by_others == 0
        return [
            LevelCurve.of(rows.take(left) if left.any() else rows, self.goal)
            for rows, left in zip(self.columns, left_to_each, strict=True)
        ]

    def exact(self, shared: Thresholds | None) -> Found:
        tallies = (rows.by_score().facing(descending=self.goal.descending) for rows in self.columns)
        candidates = [CandidateCuts.of(tally, useful_cuts(tally, self.goal)) for tally in tallies]
        starts = [shared, max(self._each_alone(), key=self.merit, default=None)]
        with suppress(InfeasibleError):
            starts.append(self.smoothed())
        scales = [rows.scale for rows in self.columns]
        return self._ascended(
            Overlapping(self.columns, candidates, self.goal), candidates, scales, starts
        )
