"""Testing many cuts of one score at the risk of one test, as a guarantee must.

The risk is shared equally among the constraints. Recall, specificity and the like move one way
with the threshold, so one test serves every cut at no extra risk. Precision and NPV do not: they
are tested in a fixed sequence from a few starts, each run stopping at its first failure. A run that
reaches the next start hands its share of the risk on to that one.

While few mistakes are allowed, a run tests only the ranks at which one more is, since between them
one early mistake would end it. A last run, with a small share, tests every cut.

Accuracy rises to a peak and falls again, so no end is safe to start from. It is tested on a grid of
ranks, with Bonferroni's correction.
"""

import math

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.measures import Counts, Goal
from cutline.measures.goal import Constraint
from cutline.search.pvalues import null_chance, share_pvalues, successes

# Runs start where so many mistakes are allowed, with these shares of the risk.
START_MISTAKES = np.array([0, 6, 36, 216, 1296, 20_000])
START_SHARES = np.array([0.2, 0.66, 0.06, 0.03, 0.03, 0.02])
FEW_MISTAKES = 100
EVERY_CUT_SHARE = 0.05


def risk_of_each(goal: Goal) -> float:
    """The share of a guarantee's risk that one constraint may spend."""
    assert goal.guarantee is not None
    return (1 - goal.guarantee) / len(goal.constraints)


def passing_cuts(constraint: Constraint, pvalues: Floats, counts: Counts, risk: float) -> Bools:
    """Which cuts of one score pass. The chance that any of them is wrong is at most ``risk``."""
    if constraint.measure.has_a_peak:
        return _on_a_grid(pvalues, counts.flagged, risk)
    if way := _test_order(constraint):
        trials = successes(constraint, counts)[1]
        return _in_sequence(pvalues[::way], trials[::way], constraint, risk)[::way]
    return np.asarray(pvalues <= risk)


def undecided(counts: Counts, corners: Counts, goal: Goal) -> Bools:
    """The bins inside which a test's outcome could change, or a run could start."""
    unsure = np.zeros(len(counts.tp) - 1, dtype=bool)
    risk = risk_of_each(goal)
    for constraint in goal.constraints:
        pvalues = share_pvalues(constraint, corners)
        least_risk = risk * START_SHARES.min() / 2 if _test_order(constraint) else risk
        unsure |= (pvalues.min(axis=0) <= risk) & (pvalues.max(axis=0) > least_risk)
        if way := _test_order(constraint):
            trials = successes(constraint, counts)[1][::way]
            picked = (cuts for _, cuts, _ in _runs(trials, constraint, risk))
            starts = np.concatenate([[_first_cut(trials, constraint, risk)], *picked])
            unsure[::way][starts[(starts > 0) & (starts <= len(unsure))] - 1] = True
    return unsure


def _grid_size(n_rows: float) -> int:
    """So that a step of the grid moves a share of the rows by about its standard error."""
    return math.ceil(math.sqrt(n_rows)) + 1


def _on_a_grid(pvalues: Floats, flagged: Floats, risk: float) -> Bools:
    """The grid is densest at its ends (Chebyshev's points), where a rare class has its peak."""
    shares = (1 - np.cos(np.linspace(0, np.pi, _grid_size(flagged[-1])))) / 2
    cuts = np.unique(flagged.searchsorted(shares * flagged[-1]))
    passed = np.zeros(len(pvalues), dtype=bool)
    passed[cuts] = pvalues[cuts] <= risk / len(cuts)
    return passed


def _test_order(constraint: Constraint) -> int:
    """In which order the cuts are tested: precision gains rows downwards, and NPV upwards."""
    test = constraint.measure.exact_test
    return test.grows if test else 0


def _ranks(constraint: Constraint, mistakes: Floats | int, level: Floats | float) -> Floats:
    """The fewest trials that pass a test with so many mistakes."""
    from scipy.special import bdtrin

    return np.asarray(
        np.ceil(
            bdtrin(mistakes, level, np.clip(1 - null_chance(constraint), 1e-9, 1 - 1e-9)) - 1e-9
        )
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
