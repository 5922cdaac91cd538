"""The cuts whose constraints hold on new rows: with a margin, or with a stated probability.

Both rest on binomial tests. A margin tests each cut alone, at a loose level. A guarantee is exact
for independent rows, and asymptotic for clusters of them.

Its risk is shared equally among the constraints. Recall, specificity and the like move one way
with the threshold, so one test serves every cut at no extra risk. Precision and NPV do not: they
are tested in a fixed sequence from a few starts, each run stopping at its first failure. A run that
reaches the next start hands its share of the risk on to that one.

While few mistakes are allowed, a run tests only the ranks at which one more is, since between them
one early mistake would end it. A last run, with a small share, tests every cut.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.measures import Counts, Goal
from cutline.measures.goal import Constraint
from cutline.measures.measure import Proportion
from cutline.tally.tally import Tally, cut_counts

# Runs start where so many mistakes are allowed, with these shares of the risk.
START_MISTAKES = np.array([0, 6, 36, 216, 1296, 20_000])
START_SHARES = np.array([0.2, 0.66, 0.06, 0.03, 0.03, 0.02])
FEW_MISTAKES = 100
EVERY_CUT_SHARE = 0.05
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
        least_risk = risk * START_SHARES.min() / 2 if _test_order(constraint) else risk
        unsure |= (pvalues.min(axis=0) <= risk) & (pvalues.max(axis=0) > least_risk)
        if way := _test_order(constraint):
            trials = share_pvalues(constraint, counts)[1][::way]
            picked = (cuts for _, cuts, _ in _runs(trials, constraint, risk))
            starts = np.concatenate([[_first_cut(trials, constraint, risk)], *picked])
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
    assert constraint.measure.proportion is not None
    return constraint.measure.proportion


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
    reach = abs(worst - constraint.bound)
    if math.isinf(worst):
        # A term with no bound may fall short by more than any that was seen.
        least = max(constraint.measure.unit, abs(constraint.bound))
        reach = np.maximum(-UNSEEN_CLUSTER * excess.min(axis=0), least)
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


def _ranks(constraint: Constraint, mistakes: Floats | int, level: Floats | float) -> Floats:
    """The fewest trials that pass a test with so many mistakes."""
    from scipy.special import bdtrin

    return np.asarray(
        np.ceil(bdtrin(mistakes, level, np.clip(1 - _chance(constraint), 1e-9, 1 - 1e-9)) - 1e-9)
    )


def _runs(trials: Floats, constraint: Constraint, risk: float) -> list[tuple[float, Indices, int]]:
    """For each run: its share of the risk, the cuts that it picks out, and where it starts to test
    every cut. They depend on the scores alone."""
    reached = _ranks(constraint, START_MISTAKES, risk * START_SHARES) <= trials[-1]
    # Starts beyond the last row leave their shares to the others.
    shares = START_SHARES * reached
    levels = (1 - EVERY_CUT_SHARE) * risk * shares / (shares.sum() or 1)
    runs = []
    for level, first, following in zip(
        levels, START_MISTAKES, [*START_MISTAKES[1:], np.inf], strict=True
    ):
        if level:
            mistakes = np.arange(first, max(first + 1, min(following, FEW_MISTAKES)))
            cuts = np.minimum(
                trials.searchsorted(_ranks(constraint, mistakes, level)), len(trials) - 1
            )
            runs.append(
                (
                    float(level),
                    np.unique(cuts),
                    int(cuts[-1]) if following > FEW_MISTAKES else len(trials),
                )
            )
    return runs


def _first_cut(trials: Floats, constraint: Constraint, risk: float) -> int:
    """Of the run that tests every cut."""
    return int(trials.searchsorted(_ranks(constraint, 0, EVERY_CUT_SHARE * risk)))


def _in_sequence(pvalues: Floats, trials: Floats, constraint: Constraint, risk: float) -> Bools:
    passed = np.zeros(len(pvalues), dtype=bool)
    first = _first_cut(trials, constraint, risk)
    passed[first:] = np.logical_and.accumulate(pvalues[first:] <= EVERY_CUT_SHARE * risk)
    runs = _runs(trials, constraint, risk)
    stops = [*(cuts[0] for _, cuts, _ in runs[1:]), len(trials)]
    level = 0.0
    for (share, cuts, all_from), stop in zip(runs, stops, strict=False):
        # The last cut is always worth a test.
        cuts = np.union1d(cuts, np.arange(min(all_from, len(trials) - 1), len(trials)))
        cuts = cuts[cuts < stop]
        level += share
        held = np.logical_and.accumulate(pvalues[cuts] <= level)
        passed[cuts[held]] = True
        if not held.all():
            level = 0.0
    return passed
