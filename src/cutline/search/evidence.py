"""What the tuning data show of some candidate rules: the input of `requirements.admit`.

Counts of rows and of clusters are here. Means over units are in `search/units.py`, a cascade's path
is in `search/cascade.py`, and a plan's pool is in `active/evidence.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.measures import Counts, Goal
from cutline.measures.goal import Constraint
from cutline.search.guarantee import passing_cuts, risk_of_each
from cutline.search.plausible import chance_of_breaking
from cutline.search.pvalues import ClusteredCounts, proportion_of, share_pvalues
from cutline.tally.tally import Tally, cut_counts, kept_cuts

# A test by cluster counts every cluster at every cut, so it keeps only about this many cuts for
# each end of the tally. More would place the threshold more finely, at a cost in memory.
CLUSTERED_CUTS = 600


class Evidence(ABC):
    """Each method answers for every candidate rule, along the last axis."""

    @abstractmethod
    def feasible(self, goal: Goal) -> Bools:
        """Which candidates meet every constraint on the tuning data, with no margin."""

    @abstractmethod
    def risk(self, goal: Goal) -> Floats | None:
        """Each candidate's risk of breaking a constraint on new data; None if none has a margin."""

    @abstractmethod
    def proven(self, goal: Goal) -> Bools:
        """Which candidates pass the guarantee's tests, corrected for multiple testing."""


class TestedEvidence(Evidence):
    """Evidence that has a p-value for each constraint alone."""

    @abstractmethod
    def pvalues(self, constraint: Constraint) -> Floats:
        """Each candidate's p-value, with no correction for multiple testing."""

    @abstractmethod
    def passing(self, constraint: Constraint, risk: float) -> Bools:
        """Which candidates pass, with a family-wise error rate of at most ``risk``."""

    def proven(self, goal: Goal) -> Bools:
        passed = self.feasible(goal)
        for constraint in goal.constraints:
            passed = passed & self.passing(constraint, risk_of_each(goal))
        return passed


@dataclass(frozen=True)
class CountEvidence(TestedEvidence):
    """The counts of any rules. `ClusteredCounts` are also tested by cluster."""

    counts: Counts

    def feasible(self, goal: Goal) -> Bools:
        return goal.feasible(self.counts)

    def risk(self, goal: Goal) -> Floats | None:
        return risk_of_breaking(self.counts, goal) if goal.with_margin else None

    def pvalues(self, constraint: Constraint) -> Floats:
        return share_pvalues(constraint, self.counts)

    def passing(self, constraint: Constraint, risk: float) -> Bools:
        """Nothing is known of how the rules relate, so they share the risk (Bonferroni)."""
        return np.asarray(self.pvalues(constraint) <= risk / np.size(self.counts.tp))


class CutEvidence(CountEvidence):
    """The counts at the cuts of one score, from the strictest. Any first axis is for resamples."""

    def risk(self, goal: Goal) -> Floats | None:
        if (tested := super().risk(goal)) is None:
            return None
        return np.maximum(tested, chance_of_breaking(self.counts, goal))

    def passing(self, constraint: Constraint, risk: float) -> Bools:
        if np.ndim(self.counts.tp) > 1:
            resamples = (Counts(*cells) for cells in zip(*self.counts.cells, strict=True))
            return np.array([CutEvidence(cuts).passing(constraint, risk) for cuts in resamples])
        return passing_cuts(constraint, self.pvalues(constraint), self.counts, risk)


@dataclass(frozen=True, kw_only=True)
class ClusteredTally(Tally):
    """A tally whose cuts are tested by cluster. It must not be split, reversed or merged."""

    by_cluster: Counts

    @cached_property
    def counts(self) -> ClusteredCounts:
        return ClusteredCounts(**vars(cut_counts(self.sums)), by_cluster=self.by_cluster)


def thinned_by_cluster(
    tally: Tally, sums_by_unit: Callable[[Tally], Floats], *wanted_cuts: int
) -> tuple[ClusteredTally, Indices]:
    """Thin a tally for testing by cluster. Also returns the original index of each cut kept."""
    from_ends = (kept_cuts(tally, end, CLUSTERED_CUTS) for end in (0, len(tally)))
    cuts = np.unique(np.concatenate([*from_ends, [*wanted_cuts, len(tally)]]))
    thinned = tally.merged(cuts[:-1])
    by_cluster = cut_counts(sums_by_unit(thinned))
    return ClusteredTally(**vars(thinned.as_points()), by_cluster=by_cluster), cuts


def risk_of_breaking(counts: Counts, goal: Goal) -> Floats:
    """The summed p-values of the rates that take a margin: a union bound on any one breaking."""
    risk = np.zeros(np.shape(counts.tp))
    if not goal.with_margin:
        return risk
    scaled = counts.at_prevalence(goal.prevalence)
    negative, positive = goal.row_weight
    if goal.prevalence is not None:
        negative = negative * scaled.negatives / counts.negatives
        positive = positive * scaled.positives / counts.positives
    for constraint in (c for c in goal.with_margin if c.measure.proportion):
        # The binomial test needs effective rows. Where a rate mixes two classes of different row
        # weights, each class's weight counts by its share of the rate's variance.
        bound = constraint.bound
        weight = {
            "positives": positive,
            "negatives": negative,
            "flagged": (1 - bound) * positive + bound * negative,
            "unflagged": (1 - bound) * negative + bound * positive,
            "total": (positive * scaled.positives + negative * scaled.negatives) / scaled.total,
        }[proportion_of(constraint).whole]
        risk = risk + share_pvalues(constraint, scaled.times(1 / weight))
    return risk
