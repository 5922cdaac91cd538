"""`validate`: what a tuned rule will score on new rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

from cutline.assessment.cautions import of_groups
from cutline.assessment.estimate import Estimate, Sampling, make_sampling
from cutline.assessment.held_out import HeldOut, by_bootstrap, by_splits
from cutline.assessment.profile import Profile
from cutline.display.blocks import Summary, number
from cutline.display.shown import Shown
from cutline.display.words import in_plain_words, rule_summary
from cutline.findings.issuing import warn_of
from cutline.inputs.problem import read_problem
from cutline.measures.catalogue import find_measure
from cutline.measures.counts import Counts
from cutline.measures.goal import Goal
from cutline.measures.measure import Measure
from cutline.rules.record import Finding
from cutline.tuning.binary import choose_for, rule_of
from cutline.tuning.options import TuneOptions, read_options
from cutline.tuning.tune import tune_data

RESAMPLES = 500
SCHEMES = {
    "bootstrap": "on new rows",
    "splits": "on held-out rows",
    "time": "on later rows",
}


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Shown):
    """How tuning does on rows it has not seen. ``check["recall"]`` is any other measure there.

    Attributes
    ----------
    rule
        The rule tuned on all rows, as `tune` gives it.
    estimate
        Its measure on new rows, with an interval.
    optimism
        By how much ``rule.value`` flatters it.
    threshold
        Its threshold, and the range in which other samples would put it. None for a rule with
        several thresholds.
    findings
        The rule's, and any on the validation itself.
    """

    rule: Any
    estimate: Estimate
    threshold: Estimate | None
    findings: tuple[Finding, ...]
    goal: Goal
    held_out: HeldOut
    profile: Profile | None = None

    @property
    def optimism(self) -> float:
        return float(self.goal.measure.sign * (self.rule.value - self.estimate.value))

    def __getitem__(self, measure: str | Measure) -> Estimate:
        return self.held_out.outcomes.estimate(find_measure(measure), self.goal.zero_division)

    def to_dict(self) -> dict[str, Any]:
        threshold = self.threshold and [self.threshold.low, self.threshold.high]
        return self.rule.facts() | {  # type: ignore[no-any-return]
            "estimate": self.estimate,
            "optimism": self.optimism,
            "threshold_interval": threshold,
            "confidence_level": self.held_out.outcomes.sampling.confidence_level,
            "scheme": self.held_out.scheme,
            "findings": self.findings,
        }

    def _records(self) -> list[dict[str, Any]]:
        found = {self.goal.measure.name: self.estimate, "threshold": self.threshold}
        return [{"quantity": name} | vars(value) for name, value in found.items() if value]

    def summary(self, beside: Mapping[str, Counts] | None = None) -> Summary:
        in_sample, outcomes = rule_summary(self.rule, self.goal, beside), self.held_out.outcomes
        interval, where = outcomes.sampling.interval_name, SCHEMES[self.held_out.scheme]
        sentences = []
        if not math.isnan(self.estimate.value):
            sentences += [
                f"Expect {self.goal.measure.name} of {number(self.estimate.value)} {where} "
                f"({interval} {self.estimate.span}).",
                *in_plain_words(outcomes.total.at_prevalence(self.goal.prevalence)),
                *(
                    f"Expect {c.measure.name} of {self[c.measure]}."
                    for c in self.goal.constraints
                    if self.profile or c.measure.average
                ),
            ]
        if self.threshold and not math.isnan(self.threshold.low):
            low, high = self.threshold.low, self.threshold.high
            sentences.append(f"Other samples would put the threshold from {low:.6g} to {high:.6g}.")
        return replace(
            in_sample, sentences=[*sentences, *in_sample.sentences], findings=self.findings
        )


def validate(
    y_true: Any,
    y_score: Any,
    measure: str | Measure = "f1",
    *,
    groups: Any = None,
    cv: Any = None,
    time: Any = None,
    confidence_level: float = 0.95,
    n_resamples: int = RESAMPLES,
    rng: Any = 0,
    **options: Unpack[TuneOptions],
) -> Validation:
    """Estimate what the tuned rule will score on new rows, by repeating the whole choice.

    By default each bootstrap resample tunes a threshold, which is judged on the rows it left out.

    Parameters
    ----------
    y_true, y_score, measure, **options
        As in `tune`.
    groups
        Marks rows that belong together, such as one patient's. They are resampled together.
    cv
        Judge on splits instead: a number of folds, a splitter, or a list of (train, test) indices.
    time
        When each row happened. Tunes on the past and judges on what follows, in ``cv`` steps
        (five by default), since resampling hides drift.
    confidence_level, n_resamples, rng
        The intervals' width, the number of resamples, and their seed.

    Examples
    --------
    >>> import cutline, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(300) < 0.1
    >>> check = cutline.validate(y, rng.normal(2 * y), "f1")
    >>> check.estimate.low < check.estimate.value < check.rule.value
    True
    """
    goal, reading = read_options(measure, options, groups=groups, time=time)
    rows = read_problem(y_true, y_score, reading, goal)
    check = validate_data(rows, goal, cv, make_sampling(confidence_level, n_resamples, rng))
    warn_of(check.findings)
    return check


def validate_data(
    data: Any, goal: Goal, cv: Any, sampling: Sampling, *, paired: bool = False
) -> Validation:
    """`validate`, on checked rows."""
    if data.task != "binary" or data.by is not None:
        rule, held_out = tune_data(data, goal), by_splits(data, goal, cv, sampling)
        estimate, findings = _estimate(held_out, goal, data)
        return Validation(rule, estimate, None, (*rule.findings, *findings), goal, held_out)
    choice = choose_for(data, goal)
    rule = rule_of(choice, data, goal)
    held_out = by_bootstrap(data, choice, goal, sampling, paired=paired)
    assert held_out.bootstrap is not None
    threshold = sampling.interval(rule.threshold, held_out.bootstrap.thresholds)
    profile = Profile.of(choice.tally, rule.threshold, data.scale, goal, sampling)
    if cv is not None or data.time is not None:
        held_out = replace(by_splits(data, goal, cv, sampling), bootstrap=held_out.bootstrap)
    estimate, findings = _estimate(held_out, goal, data)
    return Validation(
        rule, estimate, threshold, (*rule.findings, *findings), goal, held_out, profile
    )


def _estimate(held_out: HeldOut, goal: Goal, data: Any) -> tuple[Estimate, list[Finding]]:
    total = held_out.outcomes.total
    if total.positives and total.negatives:
        findings = [*held_out.findings, *of_groups(held_out.outcomes, data)]
        return held_out.outcomes.estimate(goal.measure, goal.zero_division), findings
    message = "A class is too rare to be held out, so there is no estimate. Label more rows."
    return Estimate(math.nan, math.nan, math.nan), [Finding("not_validated", message, grave=True)]
