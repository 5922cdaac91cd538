"""Several classes: an offset for each by coordinate ascent, or exact cut points of one score.

As one offset rises, rows leave their best other class in the order of their margins. Each such row
changes the counts of two classes only, so one pass gives the measure at every offset.

A cost for each true and chosen class adds up over the rows, so dynamic programming finds its least
sum. Weighted kappa is one minus a ratio of two such sums. Dinkelbach's (1967) iteration minimises
that ratio by minimising a few plain sums.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cutline.arrays import Bools, Floats, Indices, Selector, map_blocks, order_by_code
from cutline.measures import Counts, Goal, Measure
from cutline.measures.averages import over_classes
from cutline.measures.measure import TOLERANCE
from cutline.progress import track
from cutline.search.labels import merit_of, running
from cutline.tally.tally import run_starts

# A bound on time: the ascent stops sooner once no class can gain.
MAX_SWEEPS = 20
# In one move a class can grow to this many times the larger of its present and its true size, and
# always to MIN_CANDIDATES rows. Only those rows are sorted. Further growth takes further sweeps.
MAX_GROWTH = 4
MIN_CANDIDATES = 1024
# Margins that differ by no more than this are tied: the difference is floating-point error.
ROUNDING = 1e-12
# A smooth ascent stops once a sweep gains under this share of the measure, which is far under the
# sampling error of any likely number of rows.
LEAST_GAIN = 1e-4


@dataclass(frozen=True)
class OffsetObjective:
    """For each row and class: the weight with which it is true, and what choosing it costs.

    ``averaged`` marks the classes that an average is over.
    """

    truth: Floats
    costs: Floats | None
    goal: Goal
    averaged: Bools

    @cached_property
    def weights(self) -> Floats:
        return np.asarray(self.truth.sum(axis=1))

    @cached_property
    def positives(self) -> Floats:
        return np.asarray(self.truth.sum(axis=0))

    def parts(self, rows: Indices, chosen: Indices | int) -> Floats:
        """What each of some choices adds to its class's hits, flags and costs."""
        costs = np.zeros(len(rows)) if self.costs is None else self.costs[rows, chosen]
        return np.array([self.truth[rows, chosen], self.weights[rows], costs])

    def by_class(self, rows: Indices, chosen: Indices) -> Floats:
        classes = len(self.positives)
        return np.array([np.bincount(chosen, part, classes) for part in self.parts(rows, chosen)])

    def counts(self, sums: Floats, positives: Floats) -> Counts:
        total = self.positives.sum()
        tp, flagged = np.where(sums[:2] > 1e-11 * total, sums[:2], 0)
        fp = np.maximum(flagged - tp, 0)
        fn = np.maximum(positives - tp, 0)
        amounts = None if self.costs is None else Counts(0, sums[2], 0, 0)
        return Counts(tp, fp, fn, total - tp - fp - fn, amounts)

    @cached_property
    def _averaged_goal(self) -> Goal:
        """A macro or micro average that rises with the measure."""
        term = self.goal.measure.class_term
        if term is None or self.goal.measure.average:
            return self.goal
        return Goal(Measure("term", term, average="macro"), zero_division="skip")

    def terms(self, sums: Floats, classes: Selector) -> Floats:
        """What each of some classes adds to the running sums."""
        if self.costs is not None:
            return sums[2:]
        terms = running(self.counts(sums, self.positives[classes]), self._averaged_goal)
        return terms if self.averaged.all() else terms * self.averaged[classes]

    def merit(self, terms: Floats) -> Floats:
        return -terms[0] if self.costs is not None else merit_of(terms, self._averaged_goal)

    def at(self, scores: Floats, offsets: Floats) -> float:
        """The measure itself, turned so that greater is better."""
        chosen = np.concatenate(
            list(map_blocks(lambda block: (scores[block] + offsets).argmax(axis=1), *scores.shape))
        )
        counts = self.counts(self.by_class(np.arange(len(scores)), chosen), self.positives)
        counts = counts if self.averaged.all() else counts.at(self.averaged)
        value = float(over_classes(self.goal.measure, counts, self.goal.zero_division))
        return -np.inf if np.isnan(value) else self.goal.measure.sign * value


def best_offsets(scores: Floats, objective: OffsetObjective, *, is_smooth: bool) -> Floats:
    """The offsets with the best measure that coordinate ascent finds, from two starts.

    One start is plain argmax, and the other evens out the classes' mean softmax probabilities. With
    ``is_smooth``, the counts are expected ones and both ascents would end alike. Then only the
    better start is climbed, until a sweep gains under `LEAST_GAIN`.
    """

    def weighted_shares(block: slice) -> Floats:
        spread = np.exp(scores[block] - scores[block].max(axis=1, keepdims=True))
        return np.asarray((objective.weights[block] / spread.sum(axis=1)) @ spread)

    shares = (
        np.sum(list(map_blocks(weighted_shares, *scores.shape)), axis=0) / objective.weights.sum()
    )
    starts = [np.zeros(scores.shape[1]), -np.log(np.maximum(shares, 1e-12))]
    by_class = np.ascontiguousarray(scores.T)
    if is_smooth:
        start = max(starts, key=lambda offsets: objective.at(scores, offsets))
        # Only their differences count, and around 0 they are easier to read.
        return _Ascent(scores, by_class, objective, start - start.mean()).result(LEAST_GAIN)
    optima = [_Ascent(scores, by_class, objective, start).result() for start in starts]
    return max(optima, key=lambda offsets: objective.at(scores, offsets))


class _Ascent:
    """One coordinate ascent. Each row's top two classes are kept, so no move scans all scores."""

    def __init__(
        self, scores: Floats, by_class: Floats, objective: OffsetObjective, offsets: Floats
    ) -> None:
        self.scores = scores
        self.by_class = by_class
        self.objective = objective
        self.offsets = offsets
        self.leaders = np.zeros((2, len(scores)), dtype=np.intp)
        self.heights = np.zeros((2, len(scores)))
        self._rank(np.arange(len(scores)))

    def result(self, least_gain: float = 0.0) -> Floats:
        classes = range(len(self.offsets))
        settled = 0
        for sweep in range(1, MAX_SWEEPS + 1):
            # Summed afresh in each sweep, so that rounding does not build up.
            self._stand_on(self.objective.by_class(np.arange(len(self.scores)), self.leaders[0]))
            before = self.merit
            for moved in track(classes, f"Tuning offsets, round {sweep}"):
                settled = 0 if self._improve(moved) else settled + 1
                if settled == len(classes):
                    return self.offsets
            if least_gain and math.isclose(self.merit, before, rel_tol=least_gain):
                break
        return self.offsets

    def _stand_on(self, sums: Floats) -> None:
        objective = self.objective
        self.sums = sums
        self.merit = objective.merit(objective.terms(sums, slice(None)).sum(axis=1))

    def _rank(self, rows: Indices) -> None:
        def rank(block: slice) -> None:
            block_rows = rows[block]
            raised = self.scores[block_rows] + self.offsets
            for place in range(2):
                best = np.arange(len(block_rows)), raised.argmax(axis=1)
                self.leaders[place, block_rows] = best[1]
                self.heights[place, block_rows] = raised[best]
                raised[best] = -np.inf

        list(map_blocks(rank, len(rows), len(self.offsets)))

    def _improve(self, moved: int) -> bool:
        """Give one class its best offset. Returns whether that gained anything."""
        holds = self.leaders[0] == moved
        margins = np.where(holds, self.heights[1], self.heights[0]) - self.by_class[moved]
        rows, beyond = self._nearest(margins, moved, int(np.count_nonzero(holds)))
        rivals = np.where(holds[rows], self.leaders[1, rows], self.leaders[0, rows])
        merits = self._merits(moved, rows, rivals, holds[rows])
        # Rows with equal margins move together, also if rounding has parted them a little.
        ends = np.hstack([margins[rows[0]] - 2, margins[rows], beyond])
        merits[np.isclose(ends[:-1], ends[1:], rtol=ROUNDING, atol=ROUNDING)] = -np.inf
        best = merits.max()
        if not best > self.merit or math.isclose(best, self.merit, rel_tol=TOLERANCE):
            return False
        candidates = ends[:-1] / 2 + ends[1:] / 2
        tied = candidates[
            merits >= best - TOLERANCE * abs(best) if np.isfinite(best) else merits == best
        ]
        self._move(moved, tied[np.abs(tied - self.offsets[moved]).argmin()])
        return True

    def _nearest(self, margins: Floats, moved: int, held: int) -> tuple[Indices, float]:
        """The rows that a class would win first, in order, and the margin of the next one."""
        objective = self.objective
        due = objective.positives[moved] / objective.weights.mean()
        most = int(max(MAX_GROWTH * max(held, due), MIN_CANDIDATES))
        if most >= len(margins):
            return np.argsort(margins), float(margins.max() + 2)
        parted = np.argpartition(margins, most)
        rows = parted[:most]
        return rows[np.argsort(margins[rows])], float(margins[parted[most]])

    def _merits(self, moved: int, rows: Indices, rivals: Indices, is_held: Bools) -> Floats:
        """For each k from 0: the merit if class ``moved`` wins just the first k of these rows.

        ``rivals`` has the class that each row goes to otherwise.
        """
        objective = self.objective
        without = self.sums + objective.by_class(rows[is_held], rivals[is_held])
        without[:, moved] = 0
        terms = objective.terms(without, slice(None))
        won = np.cumsum(objective.parts(rows, moved), axis=1)
        gains = objective.terms(won, slice(moved, moved + 1)) - terms[:, [moved]]
        # Each rival's sums fall with every row that it loses.
        order = order_by_code(rivals, len(self.offsets))
        losers = rivals[order]
        parts = objective.parts(rows[order], losers)
        lost = np.cumsum(parts, axis=1)
        starts = run_starts(losers)
        lost -= np.repeat((lost - parts)[:, starts], np.bincount(losers)[losers[starts]], axis=1)
        after = objective.terms(without.take(losers, axis=1) - lost, losers)
        before = np.empty_like(after)
        before[:, 1:] = after[:, :-1]
        before[:, starts] = terms[:, losers[starts]]
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        changes = np.cumsum((after - before).take(places, axis=1), axis=1) + gains
        total = terms.sum(axis=1, keepdims=True)
        return objective.merit(np.hstack([total, total + changes]))

    def _move(self, moved: int, offset: float) -> None:
        self.offsets[moved] = offset
        could_lead = self.by_class[moved] + offset >= self.heights[1]
        rows = np.flatnonzero(could_lead | (self.leaders == moved).any(axis=0))
        others = self.sums - self.objective.by_class(rows, self.leaders[0, rows])
        self._rank(rows)
        self._stand_on(others + self.objective.by_class(rows, self.leaders[0, rows]))


def best_cut_points(weights: Floats, costs: Floats, *, against_chance: bool) -> Indices:
    """The first bin of each class but the lowest, for the least total cost.

    ``weights`` has shape (classes, bins), from the bin that should get the lowest class. With
    ``against_chance``, what is minimised is the ratio of the cost to that expected of independent
    predictions, which maximises weighted kappa.
    """
    before = np.c_[np.zeros(len(weights)), np.cumsum(weights, axis=1)]
    # For each class and cut: the cost of giving that class to all the bins before the cut.
    paid = costs.T @ before
    if not against_chance:
        return _cheapest(paid)
    by_chance = np.outer(paid[:, -1] / before[:, -1].sum(), before.sum(axis=0))
    cuts = _cheapest(paid - by_chance)
    while True:
        ratio = _total(paid, cuts) / _total(by_chance, cuts)
        trial = _cheapest(paid - ratio * by_chance)
        if _total(paid, trial) / _total(by_chance, trial) >= ratio - TOLERANCE:
            return cuts
        cuts = trial


def _cheapest(paid: Floats) -> Indices:
    """The cut points with the least total cost, by dynamic programming over the classes.

    ``paid[k, j]`` is the cost of giving class k to all bins before cut j.
    """
    # An entry has, for each cut at which a class could start, the least cost of the earlier classes
    # up to there, less this class's cumulative cost there.
    entries = []
    best = paid[0]
    for class_paid in paid[1:]:
        entries.append(best - class_paid)
        best = class_paid + np.minimum.accumulate(entries[-1])
    cuts = [paid.shape[1] - 1]
    for entry in reversed(entries):
        cuts.append(int(entry[: cuts[-1] + 1].argmin()))
    return np.array(cuts[:0:-1], dtype=np.intp)


def _total(paid: Floats, cuts: Indices) -> float:
    classes = np.arange(len(paid))
    return float((paid[classes, np.r_[cuts, -1]] - paid[classes, np.r_[0, cuts]]).sum())
