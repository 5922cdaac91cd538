"""`validate`: what a tuned rule will score on new rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

from cutline.api.result import Result
from cutline.display.blocks import Grid, Summary
from cutline.display.charts import Picture
from cutline.display.explorer import Explorer
from cutline.display.gains import against, class_name, in_plain_words
from cutline.display.parts_table import PartsTable
from cutline.display.pictures import estimate_bars, gain_bars, of_parts
from cutline.display.words import rounded_outwards, rule_summary, sentence_case
from cutline.findings.on_cuts import check_count_in_time
from cutline.findings.on_judging import check_clusters, check_drift, check_failures, check_intervals
from cutline.measures import Counts, Goal, Measure, find_measure
from cutline.messages import format_value
from cutline.options import ValidateOptions, make_goal, takes_options, with_defaults
from cutline.rules import BaseRule, Finding, warn_of
from cutline.tasks.door import read_task
from cutline.tasks.task import AnyTask, Tuned
from cutline.uncertainty.backdrop import Baseline, Breakdown
from cutline.uncertainty.estimate import UNKNOWN, Estimate, make_sampling
from cutline.uncertainty.forecast import Forecast, Period
from cutline.uncertainty.profile import Profile

SCHEMES = {
    "pool": "on the whole pool",
    "bootstrap": "on new rows",
    "splits": "on unseen rows",
    "time": "on later rows",
}


@takes_options
def validate(
    y_true: Any,
    y_score: Any,
    measure: str | Measure = "f1",
    *,
    baseline: Any = None,
    **options: Unpack[ValidateOptions],
) -> "Validation":
    """Estimate what the tuned rule will score on new rows, by repeating the whole choice.

    Tuning flatters the rule that it returns. By default, tuning again on each bootstrap resample
    shows by how much, and that is taken off. For other kinds of rule, folds show it.

    Parameters
    ----------
    y_true, y_score, measure
        As in `tune`.
    baseline : BaseRule or float, optional
        Today's rule, to show the gain against. By default, the obvious untuned one.
    groups : array-like or str, optional
        Marks rows that belong together, such as one patient's. They are resampled together.
    cv : int, splitter or list, optional
        Judge on splits instead: a number of folds, a splitter, or a list of (train, test) indices.
    time : array-like or str, optional
        When each row happened. Tunes on the past and judges on what follows, in ``cv`` steps
        (five by default), since resampling hides drift. The interval is for the next step.
    confidence_level : float
        The share of samples in which an interval should hold the true value.
    n_resamples : int
        The number of bootstrap resamples.
    rng : int or numpy.random.Generator
        Seeds the resamples and the intervals.
    **options
        Every option of `tune`.

    Returns
    -------
    Validation
        The rule tuned on all rows, and the estimate for new ones.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    InfeasibleError
        If no threshold meets the constraints.

    References
    ----------
    Efron and Tibshirani (1997), "Improvements on cross-validation: the .632+ bootstrap method",
    Journal of the American Statistical Association 92.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(300) < 0.1
    >>> check = cutline.validate(y, rng.normal(2 * y), "f1")
    >>> check.estimate.low < check.estimate.value < check.rule.value
    True
    """
    settings = with_defaults(options, measure=measure)
    task = read_task(y_true, y_score, make_goal(measure, settings), settings)
    sampling = make_sampling(settings)
    tuned = task.checked_tune()
    check = validation_of(task, tuned, task.hold_out(tuned, settings["cv"], sampling))
    warn_of(check.findings)
    return replace(
        check,
        baseline=task.baseline(tuned.rule, sampling, baseline),
        breakdown=task.breakdown(tuned.rule, sampling),
    )


def validation_of(task: AnyTask, tuned: Tuned[BaseRule], forecast: Forecast) -> "Validation":
    """A tuned rule and its outcomes on unseen rows, as a result."""
    outcomes = forecast.outcomes
    findings = list(tuned.rule.findings)
    if task.data.time is not None:
        findings += check_count_in_time(task.data.origin, task.goal)
    if outcomes.total.positives and outcomes.total.negatives and not forecast.too_rare:
        estimate = forecast.estimate(task.goal.measure, task.goal.zero_division)
        findings += check_failures(forecast.failures, forecast.tries)
        findings += check_clusters(task.data.origin, outcomes.unit_count)
        findings += check_intervals(forecast.returned, task.goal)
        findings += check_drift(forecast)
    else:
        estimate = UNKNOWN
        message = "A class is too rare to be held out, so there is no estimate. Label more rows."
        findings.append(Finding("not_validated", message, grave=True))
    return Validation(tuned.rule, estimate, tuple(findings), task.goal, forecast)


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    """How tuning does on rows it has not seen. ``check["recall"]`` is any other measure there.

    Attributes
    ----------
    rule : BaseRule
        The rule tuned on all rows, as `tune` gives it.
    estimate : Estimate
        Its measure on new rows, with an interval.
    findings : tuple of Finding
        The rule's, and any on the validation itself.
    baseline : Baseline or None
        What today's rule, or the obvious untuned one, comes to on the same rows.

    Examples
    --------
    >>> check = cutline.validate([0, 0, 1, 0, 1, 1] * 20, [0.1, 0.2, 0.4, 0.6, 0.7, 0.9] * 20)
    >>> check.rule.threshold, check["recall"].value > 0.8
    (0.3, True)
    """

    rule: BaseRule
    estimate: Estimate
    findings: tuple[Finding, ...]
    goal: Goal
    forecast: Forecast
    baseline: Baseline | None = None
    breakdown: Breakdown | None = None

    @property
    def optimism(self) -> float:
        """By how much ``rule.value`` flatters the rule."""
        return float(self.goal.measure.sign * (self.rule.value - self.estimate.value))

    @property
    def threshold(self) -> Estimate | None:
        """The threshold, and its range over resamples of these rows. None if there are several.

        It shows how loosely the rows fix the threshold. Fresh samples would spread more widely.
        """
        return self.forecast.threshold

    @property
    def periods(self) -> tuple[Period, ...]:
        """With ``time``, how each stretch did under the rule tuned on all before it."""
        return self.forecast.periods

    @property
    def profile(self) -> Profile | None:
        """A few hundred cuts, for plots. None if there are several thresholds."""
        return self.forecast.profile

    def __getitem__(self, measure: str | Measure) -> Estimate:
        wanted = find_measure(measure, own=[self.goal.measure])
        return self.forecast.estimate(wanted, self.goal.zero_division)

    def _content(self) -> dict[str, object]:
        return self.rule.facts() | {
            "estimate": self.estimate,
            "optimism": self.optimism,
            "threshold_interval": self.threshold and [self.threshold.low, self.threshold.high],
            "confidence_level": self.forecast.outcomes.sampling.confidence_level,
            "scheme": self.forecast.scheme,
            "periods": self.periods,
            "baseline": self.baseline,
            "findings": self.findings,
        }

    def _numbers(self) -> dict[str, float | Estimate | None]:
        name = self.goal.measure.name
        return {
            **self.rule.without_tuning().metrics(),
            name: self.estimate,
            f"{name}_in_sample": self.rule.value,
            "optimism": self.optimism,
        }

    def _records(self) -> list[dict[str, object]]:
        found = (self.goal.measure.name, self.estimate), ("threshold", self.threshold)
        return [{"quantity": name} | vars(value) for name, value in found if value]

    def summary(self, beside: Mapping[str, Counts] | None = None) -> Summary:
        """The result in words and tables, beside the baseline or other counts."""
        if beside is None:
            beside = {self.baseline.name: self.baseline.counts} if self.baseline else {}
        seen = rule_summary(self.rule, self.goal, beside, self.breakdown)
        grids = [self._periods_grid()] if self.periods else []
        sentences = [*self._gains(), *seen.sentences, *self._expectations()]
        notes = [*self._threshold_range(), *seen.notes]
        return Summary(seen.headline, sentences, [*grids, *seen.grids], self.findings, notes)

    def parts_table(self) -> PartsTable | None:
        return PartsTable(self.breakdown, self.goal) if self.breakdown else None

    def explorers(self) -> list[Explorer]:
        if self.profile is None:
            return []
        return [Explorer("Try other thresholds", self.profile, *self._names)]

    def pictures(self) -> Iterator[Picture]:
        if self.periods:
            by_period = {f"{own.start} to {own.end}": own.estimate for own in self.periods}
            yield estimate_bars(f"{sentence_case(self.goal.measure.words)} by period", by_period)
        if table := self.parts_table():
            yield from of_parts(table, *self._names)
        elif self.profile is None:
            yield from gain_bars(self.goal.measure, self.estimate, self.baseline)

    @property
    def _names(self) -> tuple[str, str]:
        return self.rule.score_column or "score", class_name(self.rule.pos_label)

    def _periods_grid(self) -> Grid:
        rows = [[f"{p.start} to {p.end}", f"{p.rows:,}", str(p.estimate)] for p in self.periods]
        return Grid(
            "By period, each tuned on those before it", ["", "rows", self.goal.measure.words], rows
        )

    @property
    def _has_keys(self) -> bool:
        """Whether a plain constraint is for each label or group, and not for all decisions."""
        needs = self.rule.needs
        return needs.scores == "labels" or (needs.segments is not None and not self.goal.joint)

    def _gains(self) -> Iterator[str]:
        """With the flattery of tuning taken off, which the baseline never had."""
        if not math.isnan(self.estimate.value):
            returned = self.forecast.returned
            counts = returned.total.at_prevalence(self.goal.prevalence)
            yield from in_plain_words(self.rule, counts, self.rule.pos_label, self.breakdown)
            value = returned.value(self.goal.measure, self.goal.zero_division)
            yield from against(self.baseline, self.rule, value, self.goal)

    def _expectations(self) -> Iterator[str]:
        if math.isnan(self.estimate.value):
            return
        yield (
            f"Expect {self.goal.measure.words} of {format_value(self.estimate.value)} "
            f"{SCHEMES[self.forecast.scheme]} "
            f"({self.forecast.outcomes.sampling.interval_name} {self.estimate.span})."
        )
        for constraint in self.goal.constraints:
            if not (constraint.is_for_each_key and self._has_keys):
                expected = self.forecast.estimate(constraint.measure, "skip")
                if not math.isnan(expected.value):
                    yield f"Expect {constraint.measure.words} of {expected}."

    def _threshold_range(self) -> Iterator[str]:
        if (cut := self.threshold) and not math.isnan(cut.low):
            share = f"{self.forecast.outcomes.sampling.confidence_level * 100:g}%"
            span = rounded_outwards(cut.low, cut.high)
            if self.forecast.scheme == "pool":
                yield f"With a chance of {share}, the best threshold is from {span}."
            else:
                yield f"In {share} of resamples of these rows, the threshold is from {span}."
