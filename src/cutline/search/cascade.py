"""The thresholds of a cascade, chosen together.

A row that a stage passes on adds the next stage's cost to the total, and changes the total quality
by the difference between the two stages' answers. So the totals at every combination of cuts are
cumulative sums of histograms.

For new rows, the search is narrowed to one *path* of rules from cheap to accurate: the Pareto front
of cost and smoothed quality. Each rule on the path is then tested on the observed rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np

from cutline.arrays import ALL_ROWS, Bools, Floats, Indices
from cutline.data.checked import cluster_numbers
from cutline.data.shuffle import Shuffle
from cutline.data.stages import StageData
from cutline.measures import Goal
from cutline.measures.counts import CascadeCounts
from cutline.measures.goal import Constraint
from cutline.probability.calibration import expit, logit
from cutline.rules.cascade import CascadeRule
from cutline.rules.expression import off_threshold
from cutline.search.evidence import TestedEvidence
from cutline.search.exact import merits, place_threshold
from cutline.search.logistic import fit_logistic
from cutline.search.pvalues import mean_pvalues
from cutline.search.refusal import unmet, unproven
from cutline.search.requirements import admit
from cutline.tally.tally import Tally

# For each stage that is asked, in order, how many of its distinct confidences it answers at.
Cuts: TypeAlias = dict[int, int]

# The combinations of cuts in one table, which bounds time and memory: for the best on these rows,
# and for a path. A path keeps only PATH_POINTS rules, so a coarser table serves.
EXACT_CELLS = 1_000_000
PATH_CELLS = 100_000
# Each rule of a path is tested in a pass over the rows, so a finer path takes longer.
PATH_POINTS = 80
# For the filter in `_pareto_front`. Any number gives the same front; this many leave little to
# sort.
COST_BINS = 4096
# Under a guarantee, the share of the rows that lay out the path, and so cannot test it. A larger
# share gives a better path and weaker tests.
LAYING_SHARE = 1 / 4
# With n effective rows, observed quality has the weight n / (n + ROWS_LIKE_A_CURVE) and the curves
# have the rest. So the curves remove noise from small samples, and their bias fades in large ones.
ROWS_LIKE_A_CURVE = 10_000
# The curves have few coefficients, so they are fitted to a subsample of at most about this size.
CURVE_ROWS = 20_000
# In simulation, choosing which stages to ask flatters a rule as much as this many thresholds do.
CHOICE_OF_STAGES = 0.5


def row_counts(data: StageData, rule: CascadeRule) -> CascadeCounts:
    """Each row's quality and cost under a rule, times the row's weight."""
    chosen = rule._answering(data.scores)
    is_asked = [name not in rule.skipped for name in data.names]
    paid = np.cumsum(data.costs * is_asked, axis=1)
    rows = np.arange(len(chosen))
    return data.weighed(
        CascadeCounts.of(data.correct[rows, chosen], paid[rows, chosen], data.correct[:, -1])
    )


def row_pvalue(
    constraint: Constraint, values: Floats, weights: Floats | None, clusters: Indices
) -> float:
    """The p-value of a constraint on the weighted mean of the rows' ``values``."""
    if constraint.measure.is_price and np.ptp(values) <= constraint.measure.slack(values[0]):
        # One stage at a fixed price costs the same on any rows.
        return float(not constraint.admits(values[0]))
    if weights is not None:
        # The test's allowance for an unseen cluster takes a typical row to weigh 1.
        weights = weights / weights.mean()
        values = values * weights
    sums, sizes = np.bincount(clusters, values), np.bincount(clusters, weights)
    return float(mean_pvalues(constraint, np.asarray(sums, float), np.asarray(sizes, float)))


class PathEvidence(TestedEvidence):
    """Each constraint's mean over the rows, along a path of rules from cheap to accurate."""

    def __init__(self, path: Sequence[CascadeRule], data: StageData, goal: Goal) -> None:
        self._n_thresholds = np.array([max(np.isfinite(rule.thresholds).sum(), 1) for rule in path])
        self._pvalues = {constraint: np.ones(len(path)) for constraint in goal.constraints}
        self._is_met = {constraint: np.zeros(len(path), bool) for constraint in goal.constraints}
        clusters = cluster_numbers(data)
        for place, rule in enumerate(path if goal.constraints else ()):
            counts = row_counts(data, rule)
            for constraint in goal.constraints:
                values = constraint.measure(counts)
                if constraint.admits(data.mean(values)):
                    self._is_met[constraint][place] = True
                    pvalue = row_pvalue(constraint, values, data.weights, clusters)
                    self._pvalues[constraint][place] = pvalue

    def feasible(self, goal: Goal) -> Bools:
        everywhere = np.ones(len(self._n_thresholds), dtype=bool)
        return np.asarray(np.all([everywhere, *(self._is_met[c] for c in goal.constraints)], 0))

    def risk(self, goal: Goal) -> Floats | None:
        """Each rule's summed p-values, with Sidak's correction for choosing it on these rows.

        The risk is 1 - (1 - p)^k, where k is the number of thresholds plus `CHOICE_OF_STAGES`.
        """
        if not goal.constraints:
            return None
        pvalues = np.minimum(sum(map(self.pvalues, goal.constraints)), 1)
        return np.asarray(1 - (1 - pvalues) ** (self._n_thresholds + CHOICE_OF_STAGES))

    def pvalues(self, constraint: Constraint) -> Floats:
        return self._pvalues[constraint]

    def passing(self, constraint: Constraint, risk: float) -> Bools:
        """In a fixed sequence from the constraint's safe end of the path, until it first fails."""
        way = 1 if constraint.measure.is_price else -1
        return np.logical_and.accumulate(self.pvalues(constraint)[::way] <= risk)[::way]


def _pareto_front(qualities: Floats, costs: Floats) -> Indices:
    """The points that no other beats in both quality and cost, from the cheapest.

    Millions are too many to sort. So costs are binned, and a point that is no better than the best
    of some cheaper bin is dropped first.
    """
    bins = ((costs - costs.min()) * (COST_BINS / (np.ptp(costs) or 1))).astype(np.intp)
    best_before = np.full(COST_BINS + 2, -np.inf)
    np.maximum.at(best_before[1:], bins, qualities)
    left = np.flatnonzero(qualities > np.maximum.accumulate(best_before)[bins])
    order = left[np.lexsort((-qualities[left], costs[left]))]
    best = np.maximum.accumulate(qualities[order])
    return np.asarray(order[np.r_[True, np.diff(best) > 1e-12]])


class Table(NamedTuple):
    """The mean quality and cost at each combination of some stages' cuts."""

    stages: tuple[int, ...]
    cuts: Sequence[Indices]
    quality: Floats
    cost: Floats

    def at(self, place: int) -> Cuts:
        indices = np.unravel_index(place, self.cost.shape)
        by_stage = {
            stage: int(cuts[at])
            for stage, cuts, at in zip(self.stages, self.cuts, indices, strict=False)
        }
        return by_stage | {self.stages[-1]: -1}


@dataclass(frozen=True)
class CascadeSearch:
    data: StageData
    goal: Goal

    @cached_property
    def _weights(self) -> Floats | None:
        """With a mean of 1, so that they add up to the number of rows."""
        weights = self.data.weights
        return None if weights is None else weights / weights.mean()

    @cached_property
    def _ranked(self) -> list[tuple[Tally, Indices]]:
        """For each stage: a tally of its distinct confidences, surest first, and each row's bin."""
        ranked = []
        for scores in self.data.scores.T:
            levels, bins = np.unique(scores, return_inverse=True)
            rows = np.bincount(bins, self._weights)
            tally = Tally(levels, levels, np.array([[0.0 * rows, 1.0 * rows]]))
            descending = self.goal.descending
            ranked.append(
                (
                    tally.facing(descending=descending),
                    len(levels) - 1 - bins if descending else bins,
                )
            )
        return ranked

    def rule_at(self, cuts: Cuts) -> CascadeRule:
        """A cut of -1 answers every row."""
        off = off_threshold(self.goal.direction)
        thresholds = [off] * len(self._ranked)
        for stage, (tally, _) in enumerate(self._ranked):
            if (cut := cuts.get(stage)) is not None:
                scale = self.data.scales[stage]
                thresholds[stage] = -off if cut < 0 else place_threshold(tally, cut, scale)
        return CascadeRule(
            stages=tuple(map(str, self.data.names)),
            thresholds=tuple(thresholds),
            columns=self.data.columns,
            direction=self.goal.direction,
        )

    def _tables(self, quality: Floats, cells: int) -> Iterator[Table]:
        """One for each choice of the stages that are asked, the fewest first."""
        count = len(self.data.names)
        for size in range(1, count + 1):
            for stages in combinations(range(count), size):
                most = int(cells ** (1 / max(size - 1, 1)))
                cuts = [self._even_cuts(stage, most) for stage in stages[:-1]]
                if all(map(len, cuts)):
                    yield self._table(stages, cuts, quality)

    def _even_cuts(self, stage: int, most: int) -> Indices:
        """Up to ``most`` cuts of a stage, evenly spaced in rows.

        Each answers some rows and passes some on. A stage that answers all or none is the last or
        is skipped, which other tables cover.
        """
        tally = self._ranked[stage][0]
        if len(tally) <= most:
            return np.arange(1, len(tally))
        answered = tally.counts.flagged
        cuts = np.unique(
            answered.searchsorted(np.linspace(min(1, answered[1]), answered[-1], most))
        )
        return np.asarray(cuts[cuts < len(tally)])

    def _table(self, stages: tuple[int, ...], cuts: Sequence[Indices], quality: Floats) -> Table:
        """The mean quality and cost at every combination of ``cuts``.

        A row is passed on by a stage only if it lies beyond the cut of that stage and of every
        earlier one. So its changes are binned by all those stages, and summed from the far end of
        each axis.
        """
        costs, rows = self.data.costs, self.data.origin.rows
        shape = tuple(map(len, cuts))
        totals = [
            np.full(shape, self.data.mean(values[:, stages[0]])) for values in (quality, costs)
        ]
        cells = np.zeros(rows, dtype=np.intp)
        for depth, (stage, following) in enumerate(pairwise(stages)):
            sides = [side + 1 for side in shape[: depth + 1]]
            cells = cells * sides[-1] + cuts[depth].searchsorted(self._ranked[stage][1], "right")
            changes = quality[:, following] - quality[:, stage], costs[:, following]
            for total, change in zip(totals, changes, strict=True):
                weighted = change if self._weights is None else change * self._weights
                passed = np.bincount(cells, weighted / rows, np.prod(sides)).reshape(sides)
                for axis in range(depth + 1):
                    passed = np.flip(np.flip(passed, axis).cumsum(axis), axis)
                passed = passed[(slice(1, None),) * (depth + 1)]
                total += passed.reshape(passed.shape + (1,) * (len(shape) - depth - 1))
        return Table(stages, cuts, *totals)

    def exact(self) -> CascadeRule:
        """The best rule on these rows, if a table can hold every cut.

        Otherwise the grid is refined around its best cell, which may give a local optimum.
        """
        correct = self.data.correct
        bests = [(*self._best_in(table), table) for table in self._tables(correct, EXACT_CELLS)]
        key, place, table = max(bests, key=itemgetter(0))
        if key[0] == -np.inf:
            alone = (
                f"Alone, the best has an accuracy of {self.data.mean(correct).max():.4g}, and the "
                f"cheapest a cost of {self.data.mean(self.data.costs).min():.4g}."
            )
            raise unmet(
                self.goal, "cascade of these stages", remedy=f"{alone} Relax the requirement."
            )
        while any(np.diff(cuts).max(initial=0) > 1 for cuts in table.cuts):
            nearer = []
            for cuts, at in zip(table.cuts, np.unravel_index(place, table.cost.shape), strict=True):
                low, high = cuts.take([at - 2, at + 2], mode="clip")
                between = np.linspace(low, high, max(len(cuts), 9)).round().astype(np.intp)
                nearer.append(np.union1d(between, [cuts[at]]))
            if all(map(np.array_equal, nearer, table.cuts)):
                break
            table = self._table(table.stages, nearer, correct)
            _, place = self._best_in(table)
        return self.rule_at(table.at(place))

    def _best_in(self, table: Table) -> tuple[tuple[float, ...], int]:
        """The best cell's sort key and index. Ties go to the more accurate, then the cheaper.

        The keys are rounded, so that floating-point error breaks no tie.
        """
        quality, cost = table.quality.ravel(), table.cost.ravel()
        counts = CascadeCounts.of(quality, cost, self.data.mean(self.data.correct[:, -1]))
        merit = merits(counts, replace(self.goal, method="exact", guarantee=None))
        unit = self.data.costs.mean() or 1.0
        scale = unit if self.goal.measure.is_price else 1.0
        places = np.flatnonzero(merit >= merit.max() - 1e-11 * scale)
        keys = [values[places].round(10) for values in (-cost / unit, quality, merit / scale)]
        best = np.lexsort(keys)[-1]
        return tuple(float(key[best]) for key in keys[::-1]), int(places[best])

    def path(self, quality: Floats) -> list[CascadeRule]:
        """From the cheapest to the most accurate: rules that no other beats on both counts."""
        tables = list(self._tables(quality, PATH_CELLS))
        qualities = np.concatenate([table.quality for table in tables], axis=None)
        costs = np.concatenate([table.cost for table in tables], axis=None)
        front = _pareto_front(qualities, costs)
        # Evenly along its length, so that neither the steep part nor the flat one is passed over.
        steps = np.sum([axis[front] / (np.ptp(axis[front]) or 1) for axis in (qualities, costs)], 0)
        shown = np.unique(steps.searchsorted(np.linspace(steps[0], steps[-1], PATH_POINTS)))
        starts = np.cumsum([0, *(table.cost.size for table in tables)])
        owners = starts.searchsorted(front[shown], "right") - 1
        places = zip(owners, front[shown] - starts[owners], strict=True)
        return [self.rule_at(tables[owner].at(place)) for owner, place in places]

    def _expected_quality(self) -> Floats:
        """The smoothed quality of each stage's answer to each row, with shape (rows, stages).

        Each stage has a logistic regression on the log-odds of every stage's rank of confidence,
        with a tanh term for curvature. Its predictions are blended with the observed quality.
        """
        data = self.data
        ranks = [
            (tally.counts.flagged[1:] - tally.rows[1] / 2)[bins] for tally, bins in self._ranked
        ]
        lines = logit(np.array(ranks) / data.origin.rows) / 2
        design = np.column_stack([np.full(data.origin.rows, 3), *lines, *(np.tanh(lines) / 2)])
        step = data.origin.rows // CURVE_ROWS + 1
        some = ALL_ROWS if step == 1 else Shuffle.of(data.fingerprints()).first(1 / step)
        designs = np.repeat(design[None, some], len(data.names), axis=0)
        weights = np.ones(data.origin.rows) if self._weights is None else self._weights
        # Scaled to add up to the effective number of rows (Kish's).
        weights = weights / np.mean(weights**2)
        positives = data.correct[some].T * weights[some]
        fits = fit_logistic(designs, np.zeros(1), positives, weights[some])
        trust = weights.sum() / (weights.sum() + ROWS_LIKE_A_CURVE)
        return np.asarray((1 - trust) * expit(design @ fits.coefficients.T) + trust * data.correct)

    def tested(self) -> CascadeRule:
        """The best point of the path that meets the constraints with a margin, or a guarantee."""
        data, goal = self.data, self.goal
        laying, testing = data, data
        if goal.guarantee is not None:
            lays = data.shuffle.first(LAYING_SHARE)
            laying, testing = data.take(lays), data.take(~lays)
        layout = CascadeSearch(laying, goal)
        path = layout.path(layout._expected_quality())
        allowed = np.zeros(len(path), dtype=bool)
        if testing.origin.rows:
            allowed = admit(PathEvidence(path, testing, goal), goal)
        # The path rises in both cost and accuracy.
        places = np.flatnonzero(allowed)[:: 1 if goal.measure.is_price else -1]
        candidates: list[CascadeRule] = [path[place] for place in places[:1]]
        if all(c.measure.is_against_last and c.admits(0.0) for c in goal.constraints):
            candidates.append(self.rule_at({len(data.names) - 1: -1}))
        if not candidates:
            self.exact()  # It says why, if these rows cannot meet the constraints at all.
            raise unproven(goal)
        merit = [goal.merit(row_counts(data, rule).map(np.sum)) for rule in candidates]
        return candidates[int(np.argmax(merit))]
