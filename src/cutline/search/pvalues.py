"""The p-value of a constraint for one fixed rule: on a share of rows, or on a mean.

The test of a share is the exact binomial one for independent rows. Those of clusters and of means
are asymptotic.
"""

import math
from dataclasses import dataclass

import numpy as np

from cutline.arrays import Floats
from cutline.measures import Counts
from cutline.measures.goal import Constraint
from cutline.measures.measure import Proportion

# A test by cluster allows for one unseen cluster, whose deficit is this many times the worst seen.
# In simulation, at 1.5 a 90% guarantee broke in 12% of runs where clusters were very uneven.
UNSEEN_CLUSTER = 2.0
# For a share, its rate of errors is also at least this many times the rate allowed, so that a few
# nearly perfect clusters cannot pass. Up to a bound of 90% all its rows are then wrong, as in
# Gaffke's own test. To assume that under a bound of 99.9% would take thousands of clusters.
UNSEEN_ERRORS = 10


@dataclass(frozen=True, kw_only=True)
class ClusteredCounts(Counts):
    """With each cluster's own counts, along a first axis."""

    by_cluster: Counts


def proportion_of(constraint: Constraint) -> Proportion:
    assert constraint.measure.proportion is not None
    return constraint.measure.proportion


def null_chance(constraint: Constraint) -> float:
    """The chance of a success under the null hypothesis that the rate equals its bound."""
    return constraint.bound if constraint.is_floor else 1 - constraint.bound


def share_pvalues(constraint: Constraint, counts: Counts) -> Floats:
    """The one-sided binomial p-value, P(X >= successes), if the rate equals its bound.

    The incomplete beta function gives that tail for fractional counts too. `ClusteredCounts` get
    the greater of this p-value and Gaffke's.
    """
    from scipy.special import betainc

    good, trials = successes(constraint, counts)
    tail = betainc(np.maximum(good, 1e-9), trials - good + 1, null_chance(constraint))
    if isinstance(counts, ClusteredCounts):
        tail = np.maximum(tail, _test_by_cluster(constraint, counts.by_cluster))
    return np.where(good > 0, tail, 1.0)


def successes(constraint: Constraint, counts: Counts) -> tuple[Floats, Floats]:
    """A rate's successes and trials. Under a ceiling, a success is a row outside its numerator."""
    proportion = proportion_of(constraint)
    trials = getattr(counts, proportion.whole)
    part = getattr(counts, proportion.part)
    return part if constraint.is_floor else trials - part, trials


def _test_by_cluster(constraint: Constraint, clusters: Counts) -> Floats:
    """Gaffke's test on each cluster's successes, less the number that the bound requires."""
    good, trials = successes(constraint, clusters)
    chance = null_chance(constraint)
    size = _total(trials**2) / _total(trials)
    least_deficit = (UNSEEN_ERRORS - 1) * (1 - chance) * size
    return _gaffke(good - chance * trials, chance * size, least_deficit)


def mean_pvalues(constraint: Constraint, sums: Floats, sizes: Floats) -> Floats:
    """Gaffke's p-value for a bound on a mean.

    ``sums`` and ``sizes`` have each cluster's total and number of terms, along the first axis.
    """
    sign = 1 if constraint.is_floor else -1
    excess = sign * (sums - constraint.bound * sizes)
    worst = constraint.measure.bounds[0 if constraint.is_floor else 1]
    reach = abs(worst - constraint.bound)
    if math.isinf(worst):
        # A term with no bound may fall short by more than any that was seen.
        least = max(constraint.measure.unit, abs(constraint.bound))
        reach = np.maximum(-UNSEEN_CLUSTER * excess.min(axis=0), least)
    return _gaffke(excess, reach * _total(sizes**2) / _total(sizes))


def _total(values: Floats) -> Floats:
    return np.asarray(values.sum(axis=0) + 1e-100)


def _gaffke(excess: Floats, all_wrong: Floats, least_deficit: Floats | float = 0) -> Floats:
    """The p-value of Gaffke's (2005) test that the clusters' mean ``excess`` is positive.

    With independent standard exponential weights E, which allow for skew, the p-value is

        P(sum of E_i * excess_i <= E_0 * unseen)

    ``unseen`` is the deficit of one more cluster: `UNSEEN_CLUSTER` times the worst seen, at least
    ``least_deficit``, and at most ``all_wrong``, that of a typical cluster at its worst. The
    weighted sums of surpluses and of deficits are each approximated by a gamma variable of equal
    mean and variance. The test is asymptotic, but for a share with clusters of one row it is the
    exact binomial test.
    """
    from scipy.special import betainc

    surplus, deficit = np.maximum(excess, 0), np.maximum(-excess, 0)
    worst = deficit.max(axis=0)
    unseen = np.clip(np.where(worst > 0, UNSEEN_CLUSTER * worst, np.inf), least_deficit, all_wrong)
    sums = np.array([_total(surplus), _total(deficit) + unseen])
    scales = np.array([_total(surplus**2), _total(deficit**2) + unseen**2]) / sums
    tail = betainc(*sums / scales, scales[1] / scales.sum(axis=0))
    return np.where(surplus.any(axis=0), tail, 1.0)
