"""Which candidate rules the requirements allow: as they are, with a margin, or with a guarantee."""

from dataclasses import replace

import numpy as np

from cutline.arrays import Bools
from cutline.measures import Counts, Goal
from cutline.search.evidence import CountEvidence, CutEvidence, Evidence, risk_of_breaking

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
    """For rows too few to show every requirement: each is shown if it can be, and else just met.

    One whose rate is 0/0 at every cut, as recall is with no positives, asks for nothing.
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
    """Whether the rows clearly show a rule that was chosen without them to break a constraint."""
    opposites = (replace(goal, constraints=(c.opposite,)) for c in goal.constraints)
    return any(risk_of_breaking(counts, opposite) < REFUTING_LEVEL for opposite in opposites)
