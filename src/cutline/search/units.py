"""The best cut where scores come by unit, and measures may be means over the units."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.data.checked import Units
from cutline.data.units import UnitData
from cutline.errors import InfeasibleError
from cutline.measures import Counts, Goal, Measure, ZeroDivision
from cutline.measures.counts import CELLS
from cutline.measures.goal import Constraint
from cutline.search.choice import choose
from cutline.search.exact import preferred, tied_best, too_few_to_show
from cutline.search.guarantee import ClusteredCounts, mean_pvalues, passing, share_pvalues
from cutline.tally.sources import Resolved
from cutline.tally.tally import kept_cuts

# Tests and resamples look at about this many cuts.
CUTS = 400
BAGS = 200
GATE_CUTS = 48
# What a less simple rule must add to the measure, on units that were left out.
LEAST_GAIN = 0.002


class Gate(NamedTuple):
    """A cut, and what a unit needs to get any flags: so many of them, or one by a stricter cut."""

    cut: int
    min_size: int = 0
    peak_cut: int | None = None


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

    def _totals(
        self, measure: Measure, zero_division: ZeroDivision, cuts: Indices, pool: Indices
    ) -> tuple[Floats, Floats]:
        """By pool and cut: the sum of the units' values, and how many units have one."""
        summed = partial(self.data.summed, cuts=cuts, pool=pool)
        sums = summed(
            lambda counts: measure(counts, 0 if zero_division == "skip" else zero_division)
        )
        if zero_division == "skip":
            return sums, summed(lambda counts: 1.0 - np.isnan(measure(counts)))
        return sums, np.bincount(pool)[:, None] + 0 * sums

    def values(self, measure: Measure, zero_division: ZeroDivision) -> Floats:
        """At every cut: of all units' counts together, or the mean over the units."""
        if measure.average != "samples":
            return measure(self.data.tally.counts, zero_division)
        cuts = np.arange(len(self.data.tally) + 1)
        sums, units = self._totals(
            measure, zero_division, cuts, np.zeros(self.data.origin.rows, np.intp)
        )
        return np.asarray(sums[0] / np.where(units[0] > 0, units[0], np.nan))

    def of_counts(self, measure: Measure, values: Floats) -> Measure:
        """Any values at the cuts as a measure, since the number of flags tells the cut."""
        flagged = self.data.tally.counts.flagged

        def formula(counts: Counts) -> Floats:
            return np.asarray(
                values[np.minimum(flagged.searchsorted(counts.flagged - 0.25), len(values) - 1)]
            )

        return replace(measure, formula=formula, average=None, monotone=False)

    def best(self) -> int:
        goal, tally = self.goal, self.data.tally
        allowed = self._allowed()
        if goal.measure.average != "samples":
            is_allowed = self.of_counts(goal.measure, allowed.astype(float))
            constraints = (Constraint(is_allowed, ">=", 0.5),) if goal.constraints else ()
            plain = replace(goal, constraints=constraints, guarantee=None)
            points = tally.as_points()
            return choose(Resolved(points), points, self.data.scale, plain).cut
        if goal.method == "smooth" and allowed[self._cuts].any():
            sums, units = self._totals(goal.measure, goal.zero_division, self._cuts, self._pools)
            weights = _bag_weights(len(sums))
            merit = goal.measure.sign * (weights @ sums) / np.maximum(weights @ units, 1e-300)
            return int(self._cuts[_median(np.where(allowed[self._cuts], merit, -np.inf).argmax(1))])
        merit = goal.measure.sign * self.values(goal.measure, goal.zero_division)
        merit = np.where(allowed & ~np.isnan(merit), merit, -np.inf)
        return int(preferred(tied_best(merit, goal), tally.counts))

    def _allowed(self) -> Bools:
        goal = self.goal
        allowed = np.ones(len(self.data.tally) + 1, dtype=bool)
        for each in goal.constraints:
            values = self.values(each.measure, self._convention(each))
            if not (allowed & each.admits(values)).any():
                nearest = (np.fmax if each.is_floor else np.fmin).reduce(values[allowed])
                raise InfeasibleError(
                    f"No threshold meets {each}: the best attainable {each.measure.name} is "
                    f"{nearest:.6g}. Relax the requirement, or improve the scores."
                )
            allowed &= each.admits(values)
        tested = [
            each for each in goal.constraints if each.measure.proportion or each.measure.average
        ]
        if not tested or (goal.method != "smooth" and goal.guarantee is None):
            return allowed
        tests = {each: self._test(each) for each in tested}
        passed = np.zeros_like(allowed)
        passed[self._cuts] = passing(tests, allowed[self._cuts], goal)
        if not passed.any():
            raise too_few_to_show(goal, f"{self.data.origin.unit}s")
        return passed

    def _convention(self, constraint: Constraint) -> ZeroDivision:
        """An undefined value never meets a constraint, but a unit's may count in a mean."""
        return self.goal.zero_division if constraint.measure.average == "samples" else "skip"

    def _test(self, constraint: Constraint) -> tuple[Floats, Floats]:
        """At each of a few cuts: the p-value, and how many trials it rests on."""
        if constraint.measure.average == "samples":
            arguments = constraint.measure, self._convention(constraint), self._cuts, self._pools
            sums, units = self._totals(*arguments)
            return mean_pvalues(constraint, sums, units), units.sum(axis=0)
        counts = self.data.tally.counts.at(self._cuts)
        if self.data.origin.clustered:
            summed = partial(self.data.summed, cuts=self._cuts, pool=self._pools)
            tp, fp, fn, tn = (summed(attrgetter(cell)) for cell in CELLS)
            counts = ClusteredCounts(**vars(counts), by_cluster=Counts(tp, fp, fn, tn))
        return share_pvalues(constraint, counts)

    def best_gate(self) -> Gate:
        """Blanking an image gives up a true mask now and then, to be rid of many false ones.

        Each kind of gate is chosen on resamples of the images, and judged on those left out.
        """
        data, goal = self.data, self.goal
        cuts = self._cuts[:: len(self._cuts) // GATE_CUTS + 1]
        each = np.arange(data.origin.rows)
        sums, _ = self._totals(goal.measure, goal.zero_division, cuts, each)
        # Cut 0 flags nothing, as a blank image does.
        gains = goal.measure.sign * (sums - sums[:, :1])
        entries = data.entries
        sizes = data.cumulated(entries.negatives + entries.positives + entries.ignored, cuts, each)
        peaks = np.full(len(each), len(data.low))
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
        found = []
        for kind in kinds:
            # By image, gate and cut.
            table = np.stack([gains * is_kept for is_kept in kind.values()], axis=1)
            chosen = (weights @ table.reshape(len(each), -1)).argmax(axis=1)
            gates, places = np.unravel_index(chosen, table.shape[1:])
            unseen = (table[:, gates, places].T * (weights == 0)).sum() / max(
                (weights == 0).sum(), 1
            )
            gate = list(kind)[_median(gates)]._replace(cut=int(cuts[_median(places)]))
            found.append((unseen, gate))
        plain, *gated = found
        unseen, gate = max(gated, key=lambda own: own[0])
        return gate if unseen > plain[0] + LEAST_GAIN else Gate(self.best())


def _bag_weights(pools: int) -> Floats:
    """Bagging: the median of resamples' best cuts varies less than the best cut itself."""
    return np.random.default_rng(0).exponential(size=(BAGS, pools))


def _median(places: Indices) -> int:
    return int(np.quantile(places, 0.5, method="lower"))
