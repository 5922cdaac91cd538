"""One goal for several thresholds: one for each of several scores, or for each segment."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.data.columns import Column
from cutline.data.folds import DEFAULT_FOLDS
from cutline.data.numbers import score_scale
from cutline.data.shuffle import Shuffle, fingerprint, with_keys
from cutline.errors import InfeasibleError
from cutline.measures import Counts, Goal
from cutline.progress import track
from cutline.rules.expression import off_threshold
from cutline.rules.in_numpy import reaches
from cutline.search.by_key import KeySearch, along_hulls, stacked_keys
from cutline.search.choice import choose
from cutline.search.exact import merits
from cutline.search.levels import LevelCurve, LevelCut, RowSplit, by_worth, cut_levels
from cutline.search.pooling import fit_pooled, strays
from cutline.search.requirements import passes
from cutline.search.smooth import Expected
from cutline.search.together import (
    Block,
    CandidateCuts,
    Found,
    Objective,
    SummedCounts,
    Thresholds,
    Together,
    View,
    best_by_table,
    best_possible,
    has_table,
    thresholds_at,
    useful_cuts,
)
from cutline.tally.disclosure import MIN_GROUP_ROWS
from cutline.tally.sources import Rows, SegmentSources, concatenated
from cutline.tally.stack import Stack
from cutline.tally.tally import AMOUNT, WEIGHT

# Each score's curve depends on the other scores' thresholds, so the curves are fitted once from a
# first guess and once more from the result. Every round fits all of them again.
ROUNDS = 2
# With fewer rows of either class than this, the pooled threshold is the better guess.
MIN_OF_A_CLASS = 5
# Under a shared budget, so many rows of one class alone show whether flags would be wasted there.
MIN_ROWS = 30
# In log-odds. A curve that should rise may dip by this much through noise. A deeper dip is taken as
# a sign that the segments differ. A lower limit would more often miss that they are alike.
MAX_FALL = 0.5


class Overlapping(Objective):
    """The objective for several scores that together make one decision for each row.

    ``columns`` are the same rows, each with one key's scores. A key *settles* a row if the other
    keys then no longer matter: under "any" by flagging it, and under "all" by leaving it unflagged.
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
        # Subtracting equal sums of weights can leave rounding error where the result should be 0.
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
        """A tally's sums over the rows that no key settles, with an axis for each block key."""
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
    split: RowSplit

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
        flags = np.array(
            [reaches(rows.scores, threshold, self.goal.direction) for rows, threshold in pairs]
        )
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
        columns = [rows.take(self.split.learning) for rows in self.columns]
        whole = RowSplit.whole(len(columns[0].truth))
        learner = SeveralScores(columns, replace(self.goal, guarantee=None), whole)
        return self._at_one_level(learner._curves())

    def _at_one_level(self, curves: Sequence[LevelCurve]) -> Thresholds:
        pairs = zip(curves, self.columns, strict=True)
        levels = (curve.levels_of(rows.scores) for curve, rows in pairs)
        joined = reduce(np.maximum if self._is_any else np.minimum, levels)
        cut = cut_levels(self.columns[0], joined, self.split, self.goal)
        return [curve.threshold(cut) for curve in curves]

    def _curves(self) -> list[LevelCurve]:
        """Each score's curve, fitted to the rows that no other score settles.

        A score affects the decision only in those rows.
        """
        thresholds = [self._idle] * len(self.columns)
        if not self._is_any:
            # Fitted to all rows, a weak score's curve would stay low, and under "all" would veto
            # every row. So start from the best single score.
            thresholds = max(self._each_alone(), key=self.merit, default=thresholds)
        curves = self._given(thresholds)
        for _ in range(ROUNDS - 1):
            with suppress(InfeasibleError):
                curves = self._given(self._at_one_level(curves))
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

    def _shuffle(self) -> Shuffle:
        whole = self._whole
        segments = np.repeat(np.arange(len(self.parts)), [len(rows.truth) for rows in self.parts])
        hashes = fingerprint(whole.truth, whole.scores, whole.weights, whole.amounts)
        clusters = np.concatenate(self.clusters) if self.clusters else None
        return Shuffle.of(with_keys(hashes, segments), clusters)

    def counts(self, thresholds: Thresholds) -> list[Counts]:
        pairs = zip(self.parts, thresholds[: len(self.parts)], strict=True)
        direction = self.goal.direction
        return [
            rows.counts_of(reaches(rows.scores, threshold, direction)) for rows, threshold in pairs
        ]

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
        split = RowSplit.of(whole.truth, self.goal, self._shuffle)
        curves = self._curves(split.learning)
        levels = self._levels(curves)
        cut = self._cut_out_of_fold(levels) if self.goal.with_margin else None
        cut = cut or cut_levels(whole, levels, split, self.goal)
        return [curve.threshold(cut) for curve in curves]

    def _cut_out_of_fold(self, levels: Floats) -> LevelCut | None:
        """A cut of cross-fitted levels, or None if it lacks the margin on ``levels`` too.

        Curves flatter the rows that they were fitted to, so each fold's levels come from curves
        fitted to the other folds. The rule itself will use ``levels``, which are fitted to all
        rows.
        """
        fold = self._shuffle().dealt(DEFAULT_FOLDS)
        unseen = levels.copy()
        for held_out in (fold == number for number in range(DEFAULT_FOLDS)):
            unseen[held_out] = self._levels(self._curves(~held_out))[held_out]
        cut = cut_levels(self._whole, unseen, RowSplit.whole(len(unseen)), self.goal)
        counts = self._whole.counts_of(levels >= cut.level)
        return cut if passes(counts, self.goal) else None

    def _have_one_curve(self) -> bool:
        """Whether one curve fits every segment, in which case one threshold is best."""
        scale = self._whole.scale
        stacks = self._stacks(self.parts)
        common = fit_pooled(by_worth(self._whole, self.goal), stacks, scale)
        log_odds = np.array(common.curve.log_odds) * (1 if self.goal.descending else -1)
        # A curve that dips can fit segments whose scores lie apart, though they differ.
        falls = (np.maximum.accumulate(log_odds) - log_odds).max() > MAX_FALL
        if common.spread or common.is_by_rank or (falls and not common.are_alike):
            return False
        return not any(
            strays(Expected.of(stack, common.curve.axis, common)).any() for stack in stacks
        )

    def _stacks(self, parts: Sequence[Rows]) -> list[Stack]:
        tallies = (by_worth(rows, self.goal) for rows in parts if len(rows.truth))
        return [key_stack.stack for key_stack in stacked_keys(enumerate(tallies))]

    def _curves(self, learning: Bools) -> list[LevelCurve]:
        """Each segment's curve from the ``learning`` rows, and last the fallback's curve."""
        whole = self._whole
        for_the_rest = LevelCurve.of(whole.take(learning), self.goal)
        ends = np.cumsum([len(rows.truth) for rows in self.parts])
        learnt_from = list(map(Rows.take, self.parts, np.split(learning, ends[:-1])))
        stacks = self._stacks(learnt_from)
        common = fit_pooled(by_worth(whole.take(learning), self.goal), stacks, whole.scale)
        curves = (
            LevelCurve.of(rows, self.goal, common)
            if len(rows.truth) and len(part.truth) >= MIN_GROUP_ROWS
            else for_the_rest
            for rows, part in zip(track(learnt_from, "Fitting each"), self.parts, strict=True)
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
        return Found(
            [*(threshold if large else fallback for threshold, large in pairs), fallback], best
        )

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
        """A start for the ascent: from the ROC hulls, or from curves if there are costs by row."""
        with suppress(InfeasibleError):
            if self._whole.amounts is not None:
                return self.smoothed()[:-1]
            sources = SegmentSources(self._whole, self.parts, self.goal.descending)
            keys = range(len(self.parts))
            segment_goal = replace(self.goal, constraints=(), method="exact")
            thresholds = along_hulls(
                KeySearch(sources, self._whole.scale, segment_goal, keys), self.goal
            )
            return [thresholds[key] for key in keys]
        return None
