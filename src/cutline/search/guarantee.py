"""The cuts whose constraints hold on new rows: with a margin, or with a stated probability.

Both rest on binomial tests. A margin tests each cut alone, at a loose level. A guarantee is exact
for independent rows, and asymptotic for clusters of them.

Its risk is shared equally among the constraints. Recall, specificity and the like move one way
with the threshold, so one test serves every cut at no extra risk. Precision and NPV do not: they
are tested cut after cut from a few starting ranks, each run stopping at its first failure. A run
that reaches the next start hands its share of the risk on to that one.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.measures import Counts, Goal
from cutline.measures.goal import Constraint
from cutline.measures.measure import Proportion
from cutline.tally.tally import Tally, cut_counts

# Starts, in multiples of the fewest rows that could pass at all, and their shares of the risk.
START_RANKS = (1, 2, 4, 8, 32, 256, 2048, 16384)
START_SHARES = (0.1, 0.3, 0.3, 0.15, 0.06, 0.03, 0.03, 0.03)
# A margin is a test at this level. Choosing the loosest cut that passes adds a little to its risk.
MARGIN_RISK = 0.18
EVEN_ODDS = 0.5
REFUTING_LEVEL = 0.01
# A test by cluster allows for one that was not seen, this many times as bad as the worst that was.
# In simulation, at 1.5 a 90% guarantee broke in 12% of runs where clusters were very uneven.
UNSEEN_CLUSTER = 2.0


@dataclass(frozen=True, kw_only=True)
class ClusteredCounts(Counts):
    """With each cluster's own counts, along a first axis."""

    by_cluster: Counts


@dataclass(frozen=True, kw_only=True)
class ClusteredTally(Tally):
    """A tally whose cuts are tested by cluster. It must not be split, turned or merged."""

    by_cluster: Counts

    @cached_property
    def counts(self) -> ClusteredCounts:
        return ClusteredCounts(**vars(cut_counts(self.sums)), by_cluster=self.by_cluster)


def risk_of_breaking(counts: Counts, goal: Goal) -> Floats:
    """The p-value of the shakiest constraint that takes a margin; 0 if there is none."""
    risk = np.zeros(np.shape(counts.tp))
    if not goal.with_margin:
        return risk
    scaled = counts.at_prevalence(goal.prevalence)
    negative, positive = goal.row_weight
    if goal.prevalence is not None:
        negative = negative * scaled.negatives / counts.negatives
        positive = positive * scaled.positives / counts.positives
    for constraint in goal.with_margin:
        # Where the classes weigh differently, each counts by its share of the variance.
        bound = constraint.bound
        weight = {
            "positives": positive,
            "negatives": negative,
            "flagged": (1 - bound) * positive + bound * negative,
            "unflagged": (1 - bound) * negative + bound * positive,
            "total": (positive * scaled.positives + negative * scaled.negatives) / scaled.total,
        }[_proportion(constraint).whole]
        risk = np.maximum(risk, share_pvalues(constraint, scaled.times(1 / weight))[0])
    return risk


def is_refuted(counts: Counts, goal: Goal) -> bool:
    """Whether the rows clearly show a rule that was chosen without them to break a constraint."""
    opposites = (replace(goal, constraints=(each.opposite,)) for each in goal.constraints)
    return any(risk_of_breaking(counts, opposite) < REFUTING_LEVEL for opposite in opposites)


def safe_enough(risk: Floats) -> Bools:
    """The cuts with the whole margin. If there are none: the likeliest, at even odds or better."""
    least = risk.min(axis=-1, keepdims=True) if risk.ndim else risk
    return np.asarray(risk <= np.clip(least, MARGIN_RISK, EVEN_ODDS))


def within_margin(counts: Counts, goal: Goal, *, or_likeliest: bool = True) -> Bools:
    """Which cuts meet the constraints with a margin, or else are `safe_enough`."""
    feasible = goal.feasible(counts)
    if not goal.with_margin:
        return feasible
    risk = np.where(feasible, risk_of_breaking(counts, goal), 1.0)
    return safe_enough(risk) if or_likeliest else np.asarray(risk <= MARGIN_RISK)


def guaranteed(counts: Counts, goal: Goal) -> Bools:
    """Which of a tally's cuts pass the tests of all the constraints."""
    if np.ndim(counts.tp) > 1:
        each = zip(*counts.cells, strict=True)
        return np.array([guaranteed(Counts(*cells), goal) for cells in each])
    tests = {each: share_pvalues(each, counts) for each in goal.constraints}
    return passing(tests, np.ones(len(counts.tp), dtype=bool), goal)


def passing(
    tests: Mapping[Constraint, tuple[Floats, Floats]], feasible: Bools, goal: Goal
) -> Bools:
    """Which feasible cuts have the margin, or the guarantee, by their p-values and trials."""
    if goal.guarantee is None:
        risk = np.max([pvalues for pvalues, _ in tests.values()], axis=0)
        return safe_enough(np.where(feasible, risk, 1.0))
    passed = feasible.copy()
    for constraint, (pvalues, trials) in tests.items():
        if way := _test_order(constraint):
            passed &= _in_sequence(pvalues[::way], trials[::way], constraint, _risk(goal))[::way]
        else:
            passed &= pvalues <= _risk(goal)
    return passed


def is_proven(constraint: Constraint, counts: Counts, guarantee: float) -> bool:
    """Whether one rule, fixed before these rows were seen, passes the constraint's exact test."""
    return bool(share_pvalues(constraint, counts)[0] <= 1 - guarantee)


def undecided(counts: Counts, corners: Counts, goal: Goal) -> Bools:
    """The bins inside which a test's outcome could change, or a run could start."""
    unsure = np.zeros(len(counts.tp) - 1, dtype=bool)
    risk = _risk(goal)
    for constraint in goal.constraints:
        pvalues = share_pvalues(constraint, corners)[0]
        least_risk = risk * min(START_SHARES) if _test_order(constraint) else risk
        unsure |= (pvalues.min(axis=0) <= risk) & (pvalues.max(axis=0) > least_risk)
        if way := _test_order(constraint):
            starts = share_pvalues(constraint, counts)[1][::way].searchsorted(
                _starts(constraint, risk)
            )
            unsure[::way][starts[(starts > 0) & (starts <= len(unsure))] - 1] = True
    return unsure


def rows_needed(counts: Counts, goal: Goal) -> float:
    """Roughly how many rows like these would pass; infinite if a million times more would not."""
    candidates = counts.at(np.flatnonzero(replace(goal, guarantee=None).feasible(counts)))
    candidates = candidates.at(slice(None, None, len(candidates.tp) // 2000 + 1))
    for factor in np.geomspace(1.2, 1e6, 100):
        larger = candidates.scaled(factor, factor)
        passed = [
            share_pvalues(c, larger)[0]
            <= _risk(goal) * (max(START_SHARES) if _test_order(c) else 1)
            for c in goal.constraints
        ]
        if np.all(passed, axis=0).any():
            return float(f"{factor * counts.total[0]:.2g}")
    return math.inf


def _risk(goal: Goal) -> float:
    assert goal.guarantee is not None
    return (1 - goal.guarantee) / len(goal.constraints)


def _test_order(constraint: Constraint) -> int:
    """In which order the cuts are tested: precision gains rows downwards, and NPV upwards."""
    test = constraint.measure.exact_test
    return test.grows if test else 0


def _proportion(constraint: Constraint) -> Proportion:
    assert constraint.measure.exact_test is not None
    return constraint.measure.exact_test


def _chance(constraint: Constraint) -> float:
    """The chance of a row going the wanted way, if the constraint is only just met."""
    return constraint.bound if constraint.is_floor else 1 - constraint.bound


def share_pvalues(constraint: Constraint, counts: Counts) -> tuple[Floats, Floats]:
    """The chance of so good a count were the constraint only just met, and the rows it rests on."""
    from scipy.special import betainc

    good, trials = _successes(constraint, counts)
    tail = betainc(np.maximum(good, 1e-9), trials - good + 1, _chance(constraint))
    if isinstance(counts, ClusteredCounts):
        tail = np.maximum(tail, _test_by_cluster(constraint, counts.by_cluster))
    return np.where(good > 0, tail, 1.0), trials


def _successes(constraint: Constraint, counts: Counts) -> tuple[Floats, Floats]:
    proportion = _proportion(constraint)
    trials = getattr(counts, proportion.whole)
    part = getattr(counts, proportion.part)
    return part if constraint.is_floor else trials - part, trials


def _test_by_cluster(constraint: Constraint, clusters: Counts) -> Floats:
    good, trials = _successes(constraint, clusters)
    chance = _chance(constraint)
    return _gaffke(good - chance * trials, chance * _total(trials**2) / _total(trials))


def mean_pvalues(constraint: Constraint, sums: Floats, sizes: Floats) -> Floats:
    """For a mean, from its sum and its number of terms in each cluster, along the first axis."""
    sign = 1 if constraint.is_floor else -1
    excess = sign * (sums - constraint.bound * sizes)
    worst = constraint.measure.bounds[0 if constraint.is_floor else 1]
    # A term with no bound is taken to fall short by 1, unless worse ones were seen.
    reach = (
        abs(worst - constraint.bound)
        if math.isfinite(worst)
        else np.maximum(-UNSEEN_CLUSTER * excess.min(axis=0), 1)
    )
    return _gaffke(excess, reach * _total(sizes**2) / _total(sizes))


def _total(values: Floats) -> Floats:
    return np.asarray(values.sum(axis=0) + 1e-100)


def _gaffke(excess: Floats, all_wrong: Floats) -> Floats:
    """Gaffke's test of whether the clusters' surpluses outweigh their deficits. It is asymptotic.

    Each cluster gets an exponential weight, which allows for skew, and each side's weighted sum is
    taken as a gamma variable. For clusters of one row, that is the exact binomial test.
    """
    from scipy.special import betainc

    surplus, deficit = np.maximum(excess, 0), np.maximum(-excess, 0)
    worst = deficit.max(axis=0)
    unseen = np.minimum(np.where(worst > 0, UNSEEN_CLUSTER * worst, np.inf), all_wrong)
    sums = np.array([_total(surplus), _total(deficit) + unseen])
    scales = np.array([_total(surplus**2), _total(deficit**2) + unseen**2]) / sums
    tail = betainc(*sums / scales, scales[1] / scales.sum(axis=0))
    return np.where(surplus.any(axis=0), tail, 1.0)


def _starts(constraint: Constraint, risk: float) -> Floats:
    chance = min(max(_chance(constraint), 1e-9), 1 - 1e-9)
    fewest = math.ceil(math.log(risk * START_SHARES[0]) / math.log(chance))
    return fewest * np.array(START_RANKS, dtype=np.float64)


def _in_sequence(pvalues: Floats, trials: Floats, constraint: Constraint, risk: float) -> Bools:
    starts = trials.searchsorted(_starts(constraint, risk))
    shares = np.array(START_SHARES) * (starts < len(trials))
    passed = np.zeros(len(pvalues), dtype=bool)
    level = 0.0
    for start, stop, share in zip(starts, [*starts[1:], len(trials)], shares, strict=True):
        # Starts beyond the last row leave their shares to the others.
        level += risk * share / (shares.sum() or 1)
        passed[start:stop] = np.logical_and.accumulate(pvalues[start:stop] <= level)
        if not passed[start:stop].all():
            level = 0.0
    return passed
