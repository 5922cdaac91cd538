"""Holding an evaluation to its requirements: for each group or label, or for all rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from cutline.findings.gate import Requirement, check_requirement, joint_verdict
from cutline.findings.on_judging import has_other_prevalence
from cutline.findings.on_labels import MOST_NAMED
from cutline.inputs.same_value import Label
from cutline.measures.constraints import Constraint, parse_constraints
from cutline.messages import quoted
from cutline.rules import Finding, Tuning
from cutline.uncertainty.outcomes import Outcomes

if TYPE_CHECKING:
    from cutline.api.evaluation import Evaluation


def with_requirements(result: "Evaluation") -> "Evaluation":
    """Each group, and each label's record, gets its own verdict too."""
    constraints = result.goal.constraints
    each = replace(result.goal, constraints=(), guarantee=None) if result.goal.joint else None
    by = {
        segment: with_requirements(replace(own, goal=each or own.goal))
        for segment, own in result.by.items()
    }
    guarantee = result.goal.guarantee
    checked = [pair for one in constraints for pair in _checked(one, result, guarantee)]
    by_label = defaultdict(list)
    for label, requirement in checked:
        by_label[label].append(requirement)
    labels = tuple(
        record | {"verdict": joint_verdict(own) if (own := by_label.get(record["label"])) else None}
        for record in result.labels
    )
    return replace(result, requirements=tuple(found for _, found in checked), by=by, labels=labels)


def _checked(
    constraint: Constraint, result: "Evaluation", guarantee: float | None = None
) -> Iterator[tuple[Label | None, Requirement]]:
    """A constraint on each segment or label that it applies to, or else on all rows together."""
    parts: dict[Label | None, Outcomes] = {None: result.outcomes}
    if result.by and not result.goal.joint:
        parts = {name: own.outcomes for name, own in result.by.items()}
    elif result.labels and constraint.is_for_each_key:
        parts = dict(result.each_label().items())
        # A label that is switched off has no precision to check, but it does have a recall.
        for name in result.rule.switched_off & parts.keys():
            if parts[name].undefined(constraint.measure):
                del parts[name]
    for key, outcomes in parts.items():
        scope = "" if key is None else f" for {quoted(key)}"
        yield key, check_requirement(constraint, outcomes, guarantee, scope)


def saved_requirements(result: "Evaluation", tuning: Tuning | None) -> tuple[Requirement, ...]:
    """The constraints that the rule was tuned for, as far as these rows can judge them."""
    if tuning is None:
        return ()
    if result.rule.needs.segments is None:
        result = replace(result, by={})  # It was tuned for all rows together.
    constraints = parse_constraints(tuning.constraints)
    if has_other_prevalence(tuning, result.goal, result.counts):
        constraints = tuple(each for each in constraints if not each.measure.depends_on_prevalence)
    # A count of rows means something only for a batch the size of the tuning set.
    rates = (each for each in constraints if not each.measure.counts_rows)
    return tuple(found for each in rates for _, found in _checked(each, result))


def check_saved_requirements(requirements: Iterable[Requirement]) -> Iterator[Finding]:
    for found in [found for found in requirements if not found.met][:MOST_NAMED]:
        message = f"The rule was tuned for {found.constraint}; here that is {found.estimate}."
        yield Finding("requirement_missed", message)
