"""The result of `evaluate`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from cutline.assessment.estimate import Estimate
from cutline.assessment.outcomes import Outcomes
from cutline.assessment.profile import Profile
from cutline.display.blocks import Grid, Summary, confusion, number
from cutline.display.shown import Shown
from cutline.display.words import (
    MOST_ROWS,
    convention,
    headline,
    in_plain_words,
    population,
    worst_labels,
)
from cutline.errors import InputError, counted
from cutline.inputs.binary_data import Origin
from cutline.measures.catalogue import find_measure, threshold_free_name
from cutline.measures.counts import Counts
from cutline.measures.goal import Goal
from cutline.measures.measure import ZERO_DIVISIONS, Measure, ZeroDivision
from cutline.rules.record import Finding


@dataclass(frozen=True)
class Requirement:
    """A constraint, the value found, and whether that value meets it."""

    constraint: str
    estimate: Estimate
    met: bool


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Shown):
    """A fixed rule on labelled rows. ``result["f1"]`` is any measure, with its interval.

    Attributes
    ----------
    rule
        The rule that was judged.
    counts
        The confusion matrix; for many labels or classes, summed over them.
    findings
        What the user should know.
    requirements, passed
        Each constraint of ``subject_to``, and whether all are met.
    by
        With ``by``, a result for each group.
    labels
        For many labels or classes, a record for each: every platypus first, then the worst.
    zero_division, undefined
        The convention for 0/0, and for each measure how many values it touched.
    """

    rule: Any
    goal: Goal
    origin: Origin
    outcomes: Outcomes
    measures: tuple[Measure, ...]
    of_scores: Mapping[str, Estimate] = field(default_factory=dict)
    profile: Profile | None = None
    findings: tuple[Finding, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    labels: tuple[dict[str, Any], ...] = ()
    by: Mapping[Any, "Evaluation"] = field(default_factory=dict)

    @property
    def counts(self) -> Counts:
        return self.outcomes.total.plain()

    @property
    def rows(self) -> int:
        return self.origin.rows

    @property
    def passed(self) -> bool:
        return all(requirement.met for requirement in self.requirements)

    @property
    def zero_division(self) -> ZeroDivision:
        return self.goal.zero_division

    @property
    def undefined(self) -> dict[str, int]:
        touched = {measure.name: self.outcomes.undefined(measure) for measure in self.measures}
        return {name: count for name, count in touched.items() if count}

    @property
    def conventions(self) -> dict[ZeroDivision, float]:
        """Macro F1 under each convention for 0/0; empty if they agree."""
        macro = find_measure("f1_macro")
        if not (self.labels and self.outcomes.undefined(macro)):
            return {}
        return {each: self.outcomes.value(macro, each) for each in ZERO_DIVISIONS}

    def __getitem__(self, measure: str | Measure) -> Estimate:
        if isinstance(measure, str) and (name := threshold_free_name(measure)):
            if name not in self.of_scores:
                raise InputError(
                    f"There is no {measure} here. It needs one column of scores, and for the "
                    "Brier score and log loss they must be probabilities of the positive class."
                )
            return self.of_scores[name]
        own = next((known for known in self.measures if known.name == measure), None)
        return self.outcomes.estimate(own or find_measure(measure), self.zero_division)

    def __iter__(self) -> Iterator[str]:
        return iter([*(measure.name for measure in self.measures), *self.of_scores])

    def to_dict(self) -> dict[str, Any]:
        return {
            "threshold": getattr(self.rule, "threshold", None),
            "rows": self.rows,
            "dropped": self.origin.dropped,
            "counts": self.counts,
            "measures": {name: self[name] for name in self},
            "confidence_level": self.outcomes.sampling.confidence_level,
            "prevalence": self.goal.prevalence,
            "zero_division": self.zero_division,
            "undefined": self.undefined,
            "conventions": self.conventions,
            "labels": self.labels,
            "by": dict(self.by),
            "requirements": self.requirements,
            "passed": self.passed,
            "findings": self.findings,
        }

    def _records(self) -> list[dict[str, Any]]:
        return [{"measure": name} | vars(self[name]) for name in self]

    def _groups_grid(self) -> Grid:
        checked = [constraint.measure for constraint in self.goal.constraints]
        usual = self.measures[0], *checked, find_measure("precision"), find_measure("recall")
        shown = {measure.name: measure for measure in usual}
        rows = [
            [str(group), f"{own.rows:,}", *(str(own[measure]) for measure in shown.values())]
            for group, own in self.by.items()
        ]
        return Grid("By group", ["", "rows", *shown], rows)

    def summary(self) -> Summary:
        interval, main = self.outcomes.sampling.interval_name, self[self.measures[0]]
        sentences = [
            f"On {counted(self.rows, 'row')}, {self.measures[0].name} is {number(main.value)} "
            f"({interval} {main.span}).",
            *in_plain_words(self.counts.at_prevalence(self.goal.prevalence)),
            *population(self.goal.prevalence),
            *(
                f"{r.constraint} is {'met' if r.met else 'NOT met'}: it is {r.estimate}."
                for r in sorted(self.requirements, key=lambda r: r.met)[:MOST_ROWS]
            ),
            convention(self.zero_division, sum(self.undefined.values())),
        ]
        if self.conventions:
            each = ", ".join(f"{number(v)} as {name}" for name, v in self.conventions.items())
            sentences.append(f"f1_macro depends on that: it is {each}.")
        estimates = {name: self[name] for name in self}
        rows = [[name, number(found.value), found.span] for name, found in estimates.items()]
        grids = [confusion(self.counts), Grid("Measures", ["", "value", interval], rows)]
        grids += [self._groups_grid()] if self.by else []
        grids += [worst_labels(self.labels)] if self.labels else []
        return Summary(
            headline(self.rule, self.origin.score_column), sentences, grids, self.findings
        )
