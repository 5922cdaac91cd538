"""The best cut where scores come by unit, and measures may be means over the units."""

from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.data.checked import Units
from cutline.data.units import UnitData
from cutline.measures import Counts, Goal, Measure, ZeroDivision
from cutline.measures.counts import CELLS
from cutline.measures.goal import Constraint
from cutline.messages import plural
from cutline.search.choice import choose
from cutline.search.evidence import TestedEvidence
from cutline.search.exact import preferred, tied_best
from cutline.search.guarantee import passing_cuts
from cutline.search.plausible import chance_of_breaking
from cutline.search.pvalues import ClusteredCounts, mean_pvalues, share_pvalues
from cutline.search.refusal import out_of_reach, unproven
from cutline.search.requirements import admit
from cutline.tally.sources import Resolved
from cutline.tally.tally import kept_cuts

# Tests and resamples look at about this many cuts. Each cut is counted in every pool of units, so
# finer thresholds cost time and memory.
CUTS = 400
# The resamples for bagging. More make the median cut steadier, and take longer.
BAGS = 200
# The search for a gate has a value for each image, gate and cut, so it takes at most this many
# cuts, and half as many gates of each kind.
GATE_CUTS = 48
# What a gate must add to the measure, out of bag, to replace the plain threshold. A lower bar would
# more often complicate the rule for a gain that is only noise.
LEAST_GAIN = 0.002


class Gate(NamedTuple):
    """A cut, and a condition without which a unit gets no flags at all.

    The unit must have ``min_size`` flags, or one that the stricter ``peak_cut`` would raise too.
    """

    cut: int
    min_size: int = 0
    peak_cut: int | None = None


def values_at_cuts(data: UnitData, measure: Measure, zero_division: ZeroDivision) -> Floats:
    """At every cut: the measure of all units' counts together, or its mean over the units."""
    if measure.average != "samples":
        return measure(data.tally.counts, zero_division)
    cuts, one_pool = np.arange(len(data.tally) + 1), np.zeros(data.origin.rows, np.intp)
    sums, units = _totals(data, measure, zero_division, cuts, one_pool)
    return np.asarray(sums[0] / np.where(units[0] > 0, units[0], np.nan))


def _totals(
    data: UnitData, measure: Measure, zero_division: ZeroDivision, cuts: Indices, pool: Indices
) -> tuple[Floats, Floats]:
    """By pool and cut: the sum of the units' values, and how many units have one."""
    summed = partial(data.summed, cuts=cuts, pool=pool)
    sums = summed(lambda counts: measure(counts, 0 if zero_division == "skip" else zero_division))
    if zero_division == "skip":
        return sums, summed(lambda counts: 1.0 - np.isnan(measure(counts)))
    return sums, np.bincount(pool)[:, None] + 0 * sums


def _convention(constraint: Constraint, goal: Goal) -> ZeroDivision:
    """How a constraint treats 0/0: as the goal says in a mean over units, else as a failure."""
    return goal.zero_division if constraint.measure.average == "samples" else "skip"


def _tested(goal: Goal) -> list[Constraint]:
    """The constraints that must hold on new units: those on shares and on means."""
    if goal.method != "smooth" and goal.guarantee is None:
        return []
    return [c for c in goal.constraints if c.measure.proportion or c.measure.average]


@dataclass(frozen=True)
class UnitEvidence(TestedEvidence):
    """Shares and means at some ``cuts``, tested with each unit, or group of them, as a cluster."""

    data: UnitData
    goal: Goal
    cuts: Indices
    is_feasible: Bools

    def feasible(self, goal: Goal) -> Bools:
        return self.is_feasible

    def risk(self, goal: Goal) -> Floats:
        pooled = goal.keeping(lambda constraint: constraint.measure.average != "samples")
        of_curves = chance_of_breaking(self.data.tally.counts.at(self.cuts), pooled)
        return np.maximum(sum(map(self.pvalues, _tested(goal))), of_curves)

    def pvalues(self, constraint: Constraint) -> Floats:
        data = self.data
        if constraint.measure.average == "samples":
            convention, pools = _convention(constraint, self.goal), Units.for_tuning(data).of_row
            totals = _totals(data, constraint.measure, convention, self.cuts, pools)
            return mean_pvalues(constraint, *totals)
        counts = data.tally.counts.at(self.cuts)
        if data.origin.clustered:
            summed = partial(data.summed, cuts=self.cuts, pool=Units.for_tuning(data).of_row)
            tp, fp, fn, tn = (summed(attrgetter(cell)) for cell in CELLS)
            counts = ClusteredCounts(**vars(counts), by_cluster=Counts(tp, fp, fn, tn))
        return share_pvalues(constraint, counts)

    def passing(self, constraint: Constraint, risk: float) -> Bools:
        counts = self.data.tally.counts.at(self.cuts)
        return passing_cuts(constraint, self.pvalues(constraint), counts, risk)


@dataclass(frozen=True)
class UnitSearch:
    data: UnitData
    goal: Goal

    @cached_property
    def _cuts(self) -> Indices:
        tally = self.data.tally
        return np.append(kept_cuts(tally, 0, CUTS), len(tally))

    @cached_property
    def _pools(self) -> Indices:
        return Units.for_tuning(self.data).of_row

    def best(self) -> int:
        goal, tally = self.goal, self.data.tally
        allowed = self._allowed()
        if goal.measure.average != "samples":
            points = tally.as_points()
            return choose(Resolved(points), points, self.data.scale, goal, allowed).cut
        if goal.method == "smooth" and allowed[self._cuts].any():
            sums, units = _totals(
                self.data, goal.measure, goal.zero_division, self._cuts, self._pools
            )
            weights = _bag_weights(len(sums))
            merit = goal.measure.sign * (weights @ sums) / np.maximum(weights @ units, 1e-300)
            return int(self._cuts[_median(np.where(allowed[self._cuts], merit, -np.inf).argmax(1))])
        merit = goal.measure.sign * values_at_cuts(self.data, goal.measure, goal.zero_division)
        merit = np.where(allowed & ~np.isnan(merit), merit, -np.inf)
        return int(preferred(tied_best(merit, goal), tally.counts))

    def _allowed(self) -> Bools:
        data, goal = self.data, self.goal
        feasible = np.ones(len(data.tally) + 1, dtype=bool)
        for position, constraint in enumerate(goal.constraints):
            values = values_at_cuts(data, constraint.measure, _convention(constraint, goal))
            if not (feasible & constraint.admits(values)).any():
                nearest = (np.fmax if constraint.is_floor else np.fmin).reduce(values[feasible])
                raise out_of_reach(constraint, nearest, goal.constraints[:position])
            feasible &= constraint.admits(values)
        if not (_tested(goal) or goal.with_margin):
            return feasible
        allowed = np.zeros_like(feasible)
        evidence = UnitEvidence(data, goal, self._cuts, feasible[self._cuts])
        allowed[self._cuts] = admit(evidence, goal)
        if not allowed.any():
            raise unproven(goal, f"These {plural(data.origin.unit)}")
        return allowed

    def best_gate(self) -> Gate:
        """The best cut, with a gate if that gains more than `LEAST_GAIN` out of bag.

        A gate blanks an image whose mask is small or faint, which loses a few true masks and
        removes many false ones. Each kind of gate is chosen on Poisson bootstrap resamples of the
        images, and judged on the images left out.
        """
        data, goal = self.data, self.goal
        cuts = self._cuts[:: len(self._cuts) // GATE_CUTS + 1]
        images = np.arange(data.origin.rows)
        sums, _ = _totals(data, goal.measure, goal.zero_division, cuts, images)
        # Cut 0 flags nothing, as a blank image does.
        gains = goal.measure.sign * (sums - sums[:, :1])
        entries = data.entries
        sizes = data.cumulated(
            entries.negatives + entries.positives + entries.ignored, cuts, images
        )
        peaks = np.full(len(images), len(data.low))
        np.minimum.at(peaks, entries.unit, entries.bin)
        steps = np.linspace(0, 0.8, GATE_CUTS // 2)
        least_sizes = np.unique(
            np.geomspace(1, max(sizes[:, len(cuts) // 2].max(), 1), len(steps)).round()
        )
        peak_cuts = np.unique(np.quantile(peaks, 1 - steps, method="lower")) + 1
        kinds = [
            {Gate(0): True},
            {Gate(0, min_size=int(size)): sizes >= size for size in least_sizes},
            {Gate(0, peak_cut=int(cut)): (peaks < cut)[:, None] for cut in peak_cuts},
        ]
        pools = self._pools.max() + 1
        weights = np.random.default_rng(0).poisson(1, (BAGS, pools))[:, self._pools]
        best_of_kinds = []
        for kind in kinds:
            # By image, gate and cut.
            table = np.stack([gains * is_kept for is_kept in kind.values()], axis=1)
            chosen = (weights @ table.reshape(len(images), -1)).argmax(axis=1)
            gates, places = np.unravel_index(chosen, table.shape[1:])
            unseen = (table[:, gates, places].T * (weights == 0)).sum() / max(
                (weights == 0).sum(), 1
            )
            gate = list(kind)[_median(gates)]._replace(cut=int(cuts[_median(places)]))
            best_of_kinds.append((unseen, gate))
        plain, *gated = best_of_kinds
        unseen, gate = max(gated, key=itemgetter(0))
        return gate if unseen > plain[0] + LEAST_GAIN else Gate(self.best())


def _bag_weights(pools: int) -> Floats:
    """Bayesian bootstrap weights for bagging, with shape (`BAGS`, pools).

    The median of the resamples' best cuts varies less than the best cut of the sample itself.
    """
    return np.random.default_rng(0).exponential(size=(BAGS, pools))


def _median(places: Indices) -> int:
    return int(np.quantile(places, 0.5, method="lower"))
