"""Whether a requirement holds: yes, no, or these rows cannot tell."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from cutline.measures.constraints import Constraint
from cutline.uncertainty.estimate import Estimate
from cutline.uncertainty.outcomes import Outcomes

Verdict: TypeAlias = Literal["met", "missed", "unsure"]


@dataclass(frozen=True)
class Requirement:
    """One constraint of ``subject_to``, as `evaluate` found it.

    Attributes
    ----------
    constraint : str
        Its text, and the group or label that it was checked on.
    estimate : Estimate
        The value found.
    met : bool
        Whether that value meets it; with a guarantee, whether the verdict is "met".
    verdict : {"met", "missed", "unsure"}
        What the rows show of new ones: "unsure" if the interval lies on both sides of the bound.

    Examples
    --------
    >>> result = cutline.evaluate([0, 1, 1], [0.1, 0.4, 0.9], 0.5, subject_to="recall>=0.9")
    >>> result.requirements[0].met, result.requirements[0].verdict
    (False, 'unsure')
    """

    constraint: str
    estimate: Estimate
    met: bool
    verdict: Verdict
    words: str = field(default="", repr=False, compare=False)


def check_requirement(
    constraint: Constraint, outcomes: Outcomes, guarantee: float | None, scope: str
) -> Requirement:
    """By the exact test with a guarantee, and otherwise by the interval."""
    estimate = outcomes.estimate(constraint.measure, "skip")

    def is_shown(claim: Constraint) -> bool:
        if guarantee is not None:
            return outcomes.proves(claim, guarantee)
        return bool(claim.admits(np.array([estimate.low, estimate.high])).all())

    verdict: Verdict = "unsure"
    if not any(outcomes.doubts([constraint.measure])):
        verdict = (
            "met"
            if is_shown(constraint)
            else "missed"
            if is_shown(constraint.opposite)
            else verdict
        )
    met = bool(constraint.admits(estimate.value)) if guarantee is None else verdict == "met"
    return Requirement(f"{constraint}{scope}", estimate, met, verdict, f"{constraint.words}{scope}")


def joint_verdict(requirements: Iterable[Requirement]) -> Verdict:
    """Met only if each one is, and not if there is none.

    That takes no allowance for their number: if any is in truth missed, it is enough that its own
    test is seldom fooled.
    """
    verdicts = {requirement.verdict for requirement in requirements}
    if "missed" in verdicts:
        return "missed"
    return "met" if verdicts == {"met"} else "unsure"
