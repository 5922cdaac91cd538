"""`validate`: what a tuned rule will score on new rows."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from cutline import progress
from cutline.api.dispatch import after_the_data, prepare
from cutline.data.checked import CheckedData
from cutline.errors import InputError
from cutline.families.base import AnyFamily, Tuned
from cutline.families.findings import check_count_in_time
from cutline.families.holdout import hold_out
from cutline.inference.baseline import Baseline, Breakdown, Profile
from cutline.inference.estimate import UNKNOWN, Estimate, Sampling, make_sampling
from cutline.inference.findings import check_drift, check_failures, check_intervals
from cutline.inference.validation import Forecast, Period
from cutline.measures import CATALOGUE, Counts, Direction, Goal, Measure, ZeroDivision, find_measure
from cutline.measures.averages import GapMeasure
from cutline.measures.goal import Combine, Constraint, Method, Requirements
from cutline.messages import Option, format_value, plural
from cutline.options import Options
from cutline.report.explorer import Explorer
from cutline.report.pictures import estimate_bars, gain_bars, of_parts
from cutline.report.result import Result
from cutline.report.summary import Display, Grid, Picture, Summary
from cutline.report.tables import PartsTable
from cutline.report.words import (
    against,
    class_name,
    in_plain_words,
    rounded_outwards,
    rule_summary,
    sentence_case,
)
from cutline.rules import BaseRule, Finding, warn_of

SCHEMES = {
    "pool": "on the whole pool",
    "bootstrap": "on new rows",
    "splits": "on unseen rows",
    "time": "on later rows",
}


@progress.showing()
def validate(
    y_true: Any,
    y_score: Any = None,
    measure: str | Measure | None = None,
    *,
    baseline: Any = None,
    method: Method = "smooth",
    subject_to: Requirements = None,
    guarantee: float | None = None,
    prevalence: float | None = None,
    direction: Direction = "higher",
    zero_division: ZeroDivision | None = None,
    data: Any = None,
    sample_weight: Any = None,
    frequency: Any = None,
    pos_label: Any = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
    by: Any = None,
    joint: bool = False,
    per_group: bool = True,
    combine: Combine | None = None,
    order: Iterable[Any] | None = None,
    background: Any = None,
    otherwise: Any = None,
    hold: int | None = None,
    quiet: int | None = None,
    plan: object = None,
    per_label: bool | None = None,
    per_row: bool = False,
    min_labels: int | None = None,
    max_labels: int | None = None,
    row_id: Any = None,
    label_name: Any = None,
    groups: Any = None,
    cv: Any = None,
    time: Any = None,
    confidence_level: float = 0.95,
    n_resamples: int = 500,
    rng: Any = 0,
) -> "Validation":
    """Estimate what the tuned rule will score on new rows, by repeating the whole choice.

    The value on the tuning rows is optimistic. By default, tuning again on each bootstrap resample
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
    method, subject_to, guarantee, prevalence, direction, zero_division, data, sample_weight
        As in `tune`.
    frequency, pos_label, drop_missing, ignore_labels, by, joint, combine, order, background, plan
        As in `tune`.
    otherwise, hold, quiet
        As in `tune`.
    per_group, per_label, per_row, min_labels, max_labels, row_id, label_name
        As in `tune`.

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
    Efron (1983), "Estimating the error rate of a prediction rule: improvement on cross-validation",
    Journal of the American Statistical Association 78.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(300) < 0.1
    >>> check = cutline.validate(y, rng.normal(2 * y), "f1")
    >>> check.estimate.low < check.estimate.value < check.rule.value
    True
    """
    options = Options.of(locals() | {"wants_intervals": True})
    family, rows = prepare(y_true, *after_the_data(y_true, y_score, measure), options)
    sampling = make_sampling(options)
    tuned = family.checked_fit(rows)
    check = validation_of(family, rows, tuned, cv, sampling)
    warn_of(check.findings)
    expected = check._forecast.returned.value(family.goal.measure, family.goal.zero_division)
    return replace(
        check,
        baseline=family.baseline(rows, tuned.rule, sampling, baseline, expected),
        _breakdown=family.breakdown(rows, tuned.rule, sampling),
        _display=family.display(rows, tuned.rule, sampling),
        _exact=family.exact_optimum(rows),
    )


def validation_of(
    family: AnyFamily, data: CheckedData, tuned: Tuned[BaseRule], cv: Any, sampling: Sampling
) -> "Validation":
    """A tuned rule and its outcomes on unseen rows, as a result."""
    forecast = hold_out(family, data, tuned, cv, sampling)
    outcomes = forecast.outcomes
    findings = list(tuned.rule.findings)
    has_both = outcomes.total.positives and (outcomes.total.negatives or family.goal.unit)
    if data.time is not None:
        findings += check_count_in_time(data.origin, family.goal)
    if has_both and not forecast.too_rare:
        estimate = forecast.estimate(family.goal.measure, family.goal.zero_division)
        findings += check_failures(forecast.failures, forecast.tries)
        findings += check_intervals(forecast.returned, family.goal)
        findings += check_drift(forecast)
    else:
        estimate = UNKNOWN
        cause = "A class is too rare to be held out"
        if has_both and forecast.failures == forecast.tries and family.goal.constraints:
            cause = "With any rows held out, the rest cannot meet the requirements"
        message = f"{cause}, so there is no estimate. Label more rows."
        findings.append(Finding("not_validated", message, grave=True))
    return Validation(tuned.rule, estimate, tuple(findings), family.goal, forecast)


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    """How tuning does on rows it has not seen. ``check["recall"]`` is any other measure there.

    With ``by``, that may be a gap between the groups: ``check["fpr_gap"]``.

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
    _goal: Goal
    _forecast: Forecast
    baseline: Baseline | None = None
    _breakdown: Breakdown | None = None
    _exact: BaseRule | None = None
    _display: Display = field(default_factory=Display)
    # What made the scores, if Cutline trained it.
    _model: BaseRule | None = None

    _made_by: ClassVar[str] = "validate"

    @property
    def optimism(self) -> float:
        """By how much ``rule.value`` overstates the value on new rows."""
        return float(self._goal.measure.sign * (self.rule.value - self.estimate.value))

    @property
    def threshold(self) -> Estimate | None:
        """The threshold, and its range over resamples of these rows. None if there are several.

        It shows how loosely the rows fix the threshold. Fresh samples would spread more widely.
        """
        return self._forecast.threshold

    @property
    def periods(self) -> tuple[Period, ...]:
        """With ``time``, how each stretch did under the rule tuned on all before it."""
        return self._forecast.periods

    @property
    def _profile(self) -> Profile | None:
        """A few hundred cuts, for plots. None if there are several thresholds."""
        return self._forecast.profile

    def __getitem__(self, measure: str | Measure) -> Estimate:
        wanted = find_measure(measure, own=[self._goal.measure])
        if isinstance(wanted, GapMeasure):
            if not self._forecast.by_group:
                raise InputError(
                    f"{wanted.name} is between groups. Give each row's with ",
                    Option("by"),
                    ". If rows also come in clusters, each group needs at least two.",
                )
            goal = self._goal
            wanted.require_same_at(goal.prevalence)
            is_limited = bool(goal.gaps) or any(c.measure in wanted.rates for c in goal.constraints)
            is_by_group = self.rule._needs.segments is not None
            return self._forecast.gap(
                wanted, goal.zero_division, is_tuned_away=is_limited and is_by_group
            )
        if self._forecast.too_rare:
            return UNKNOWN
        return self._forecast.estimate(wanted, self._goal.zero_division)

    def _ipython_key_completions_(self) -> list[str]:
        required = (constraint.measure.name for constraint in self._goal.constraints)
        usual = CATALOGUE if self.rule._needs.has_one_matrix else ()
        return list(dict.fromkeys([self._goal.measure.name, *required, *self._gaps, *usual]))

    def _content(self) -> dict[str, object]:
        return self.rule.facts() | {
            "estimate": self.estimate,
            "optimism": self.optimism,
            "gaps": self._gaps,
            "threshold_interval": self.threshold and [self.threshold.low, self.threshold.high],
            "confidence_level": self._forecast.outcomes.sampling.confidence_level,
            "scheme": self._forecast.scheme,
            "periods": self.periods,
            "baseline": self.baseline,
            "findings": self.findings,
        }

    def _numbers(self) -> dict[str, float | Estimate | None]:
        name = self._goal.measure.name
        return {
            **self.rule._without_tuning().metrics(),
            name: self.estimate,
            f"{name}_in_sample": self.rule.value,
            "optimism": self.optimism,
            **self._gaps,
        }

    def _records(self) -> list[dict[str, object]]:
        found = (self._goal.measure.name, self.estimate), ("threshold", self.threshold)
        return [{"quantity": name} | vars(value) for name, value in found if value]

    def summary(self, beside: Mapping[str, Counts] | None = None) -> Summary:
        """The result in words and tables, beside the baseline or other counts."""
        if beside is None:
            beside = {self.baseline.name: self.baseline.counts} if self.baseline else {}
        seen = rule_summary(
            self.rule,
            self._goal,
            beside,
            self._breakdown,
            self._exact,
            self.baseline,
            is_optimistic=not self.optimism < 0,
        )
        grids = [self._periods_grid()] if self.periods else []
        sentences = [*self._gains(), *seen.sentences, *self._expectations()]
        notes = [*self._threshold_range(), *seen.notes]
        summary = Summary(seen.headline, sentences, [*grids, *seen.grids], self.findings, notes)
        return self._display.added_to(summary)

    def _parts_table(self) -> PartsTable | None:
        return PartsTable(self._breakdown, self._goal) if self._breakdown else None

    def _explorers(self) -> list[Explorer]:
        if self._profile is None or (tuning := self.rule.tuning) is None:
            return []
        rule = self._model or self.rule
        return [Explorer("Try other thresholds", self._profile, *self._names, rule, tuning)]

    def _pictures(self) -> Iterator[Picture]:
        yield from self._display.pictures
        if self.periods:
            by_period = {
                f"{period.start} to {period.end}": period.estimate for period in self.periods
            }
            measure = self._goal.measure
            yield estimate_bars(f"{sentence_case(measure.words)} by period", by_period, measure)
        if table := self._parts_table():
            yield from of_parts(table, *self._names)
        elif self._profile is None:
            yield from gain_bars(self._goal.measure, self.estimate, self.baseline)

    @property
    def _names(self) -> tuple[str, str]:
        return self.rule.score_column or "score", class_name(self.rule.pos_label)

    def _periods_grid(self) -> Grid:
        rows = [[f"{p.start} to {p.end}", f"{p.rows:,}", str(p.estimate)] for p in self.periods]
        return Grid(
            "By period, each tuned on those before it", ["", "rows", self._goal.measure.words], rows
        )

    @property
    def _has_keys(self) -> bool:
        """Whether a plain constraint is for each label or group, and not for all decisions."""
        needs = self.rule._needs
        return needs.has_labels or (needs.segments is not None and not self._goal.joint)

    def _gains(self) -> Iterator[str]:
        """With the optimism subtracted, which the baseline never had."""
        if not math.isnan(self.estimate.value):
            returned = self._forecast.returned
            counts = returned.total.at_prevalence(self._goal.prevalence)
            yield from in_plain_words(
                self.rule,
                counts,
                self.rule.pos_label,
                self._breakdown,
                self._goal,
                is_estimate=True,
            )
            value = returned.value(self._goal.measure, self._goal.zero_division)
            yield from against(self.baseline, self.rule, value, self._goal)

    def _expectations(self) -> Iterator[str]:
        if math.isnan(self.estimate.value) and math.isnan(self.estimate.low):
            return
        where = SCHEMES[self._forecast.scheme].replace("rows", plural(self._goal.unit or "row"))
        if not math.isnan(self.estimate.value):
            interval = f" ({self._forecast.outcomes.sampling.interval_name} {self.estimate.span})"
            yield (
                f"Expect {self._goal.measure.words} of {format_value(self.estimate.value)} {where}"
                f"{interval if self.estimate._has_width else ''}."
            )
        for constraint in self._goal.constraints:
            is_for_classes = self.rule._needs.classes and not constraint.measure.is_about_answers
            if not (constraint.is_for_each_key and (self._has_keys or is_for_classes)):
                expected = self._forecast.estimate(constraint.measure, "skip")
                yield from _expected_under(constraint, expected)
        for constraint in self._goal.gaps:
            yield from _expected_under(constraint, self[constraint.measure])

    @property
    def _gaps(self) -> dict[str, Estimate]:
        """Estimates of the gaps between groups that the goal limits, by name."""
        return {constraint.measure.name: self[constraint.measure] for constraint in self._goal.gaps}

    def _threshold_range(self) -> Iterator[str]:
        if (cut := self.threshold) and not math.isnan(cut.low):
            share = f"{self._forecast.outcomes.sampling.confidence_level * 100:g}%"
            span = rounded_outwards(cut.low, cut.high)
            if self._forecast.scheme == "pool":
                yield f"With a chance of {share}, the best threshold is from {span}."
            else:
                yield f"In {share} of resamples of these rows, the threshold is from {span}."


def _expected_under(constraint: Constraint, expected: Estimate) -> Iterator[str]:
    if math.isnan(expected.value):
        return
    # A bound on a count is for a batch of the tuning rows' size, and the splits are smaller.
    is_kept = constraint.admits(expected.value) or constraint.measure.counts_rows
    miss = "" if is_kept else f", which would miss {constraint.words}"
    yield f"Expect {constraint.measure.words} of {expected}{miss}."
