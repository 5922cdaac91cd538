"""Which candidate rules the requirements allow: as they are, with a margin, or with a guarantee."""

from dataclasses import replace

import numpy as np

from cutline.arrays import Bools
from cutline.measures import Counts, Goal
from cutline.search.evidence import CountEvidence, CutEvidence, Evidence, risk_of_breaking

# The level of `is_refuted`: strict, so that a small key seldom loses a pooled threshold by chance.
REFUTING_LEVEL = 0.01


def admit(evidence: Evidence | Counts, goal: Goal) -> Bools:
    """Which candidates may be chosen. Bare counts are those at the cuts of a tally.

    To ask about some of the constraints, pass ``goal.only(...)``.
    """
    if isinstance(evidence, Counts):
        evidence = CutEvidence(evidence)
    if goal.guarantee is not None and goal.constraints:
        return evidence.proven(goal)
    feasible = evidence.feasible(goal)
    if goal.method != "smooth" or (risk := evidence.risk(goal)) is None:
        return feasible
    return np.asarray(feasible & (risk <= goal.margin_risk))


def admit_most(counts: Counts, goal: Goal) -> Bools:
    """Like `admit`, for rows that are too few to give every constraint its margin or guarantee.

    A constraint that no cut passes alone need only be met on the rows. For such a constraint, a cut
    at which the rate is 0/0 is allowed too, as with recall when there are no positives.
    """
    allowed = np.ones(np.shape(counts.tp), dtype=bool)
    for constraint in goal.constraints:
        alone = goal.only(constraint)
        is_undefined = np.isnan(constraint.measure(counts))
        shown = admit(counts, alone)
        allowed &= shown if shown.any() else alone.feasible(counts) | is_undefined
    return allowed


def passes(counts: Counts, goal: Goal) -> bool:
    """Whether one rule has the margin, or the guarantee, on the rows that gave these counts.

    For a guarantee, the rule must have been fixed without those rows.
    """
    return bool(admit(CountEvidence(counts), goal))


def is_refuted(counts: Counts, goal: Goal) -> bool:
    """Whether a one-sided test shows that a rule breaks a constraint.

    The rule must have been chosen without the rows that gave these counts.
    """
    opposites = (replace(goal, constraints=(c.opposite,)) for c in goal.constraints)
    return any(risk_of_breaking(counts, opposite) < REFUTING_LEVEL for opposite in opposites)
