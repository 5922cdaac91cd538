"""Testing many cuts of one score, with the family-wise error rate that a guarantee allows.

The risk is shared equally among the constraints. Recall, specificity and the like are monotone in
the threshold, so every cut can be tested at the full level. Precision and NPV are not. They get
fixed-sequence tests: a *run* tests cuts in order from its start, and stops at its first failure. A
few runs share the risk, and one that reaches the next start hands its share on to that run (the
fallback procedure of Wiens, 2003).

The more rows a cut has, the more mistakes its test allows. While that allowance is small, a run
tests only the ranks at which it rises by one. Between those ranks, a mistake that comes slightly
early would end the run. One further run, with a small share of the risk, tests every cut.

Accuracy rises to a peak and falls again, so neither end is safe to start from. It is tested on a
grid of ranks, with Bonferroni's correction.
"""

import math

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.measures import Counts, Goal
from cutline.measures.goal import Constraint
from cutline.search.pvalues import null_chance, share_pvalues, successes

# Runs start at the first ranks that allow these numbers of mistakes, with these shares of the risk.
# The starts are spaced geometrically to suit samples of any size. The run from six mistakes gets
# most, since one early mistake cannot end it. docs/benchmarks.md has the cost in recall.
START_MISTAKES = np.array([0, 6, 36, 216, 1296, 20_000])
START_SHARES = np.array([0.2, 0.66, 0.06, 0.03, 0.03, 0.02])
# Once about this many mistakes are allowed, one more matters little, and a run tests every cut.
FEW_MISTAKES = 100
# The share of the risk for the run that tests every cut. It can pass cuts that the other runs skip,
# and its share is kept small because theirs shrink by as much.
EVERY_CUT_SHARE = 0.05


def risk_of_each(goal: Goal) -> float:
    """The share of a guarantee's risk that one constraint may spend."""
    assert goal.guarantee is not None
    return (1 - goal.guarantee) / len(goal.constraints)


def passing_cuts(constraint: Constraint, pvalues: Floats, counts: Counts, risk: float) -> Bools:
    """Which cuts of one score pass, with a chance of at most ``risk`` that any passes wrongly."""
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
    """About sqrt(n) points, so that a step changes accuracy by the order of its standard error."""
    return math.ceil(math.sqrt(n_rows)) + 1


def _on_a_grid(pvalues: Floats, flagged: Floats, risk: float) -> Bools:
    """Which cuts pass Bonferroni's test on a grid of ranks. Cuts off the grid never pass.

    The grid is densest at its ends (Chebyshev points), where accuracy peaks if a class is rare.
    """
    shares = (1 - np.cos(np.linspace(0, np.pi, _grid_size(flagged[-1])))) / 2
    cuts = np.unique(flagged.searchsorted(shares * flagged[-1]))
    passed = np.zeros(len(pvalues), dtype=bool)
    passed[cuts] = pvalues[cuts] <= risk / len(cuts)
    return passed


def _test_order(constraint: Constraint) -> int:
    """The direction in which the rate gains trials: 1 for precision, -1 for NPV, 0 for neither."""
    test = constraint.measure.exact_test
    return test.grows if test else 0


def _ranks(constraint: Constraint, mistakes: Floats | int, level: Floats | float) -> Floats:
    """The least n for which so many ``mistakes`` in n trials pass a binomial test at ``level``."""
    from scipy.special import bdtrin

    return np.asarray(
        np.ceil(
            bdtrin(mistakes, level, np.clip(1 - null_chance(constraint), 1e-9, 1 - 1e-9)) - 1e-9
        )
    )


def _runs(trials: Floats, constraint: Constraint, risk: float) -> list[tuple[float, Indices, int]]:
    """For each run: its level, the single cuts that it tests, and the cut from which it tests all.

    None of these depend on the labels, as a fixed-sequence test requires.
    """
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
    """Where the run that tests every cut starts: the first cut that could pass with no mistakes."""
    return int(trials.searchsorted(_ranks(constraint, 0, EVERY_CUT_SHARE * risk)))


def _in_sequence(pvalues: Floats, trials: Floats, constraint: Constraint, risk: float) -> Bools:
    """Which cuts some run passes. ``pvalues`` and ``trials`` are in the order of testing."""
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
