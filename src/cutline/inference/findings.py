"""Whether a requirement holds, and findings on how a rule was judged."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, cast

import numpy as np

from cutline.data.checked import CheckedData, Origin
from cutline.errors import InputError
from cutline.inference.constants import DRIFT_LEVEL
from cutline.inference.estimate import Estimate
from cutline.inference.gaps import Gap
from cutline.inference.outcomes import Outcomes
from cutline.inference.validation import Forecast
from cutline.measures import Counts, Goal, Measure
from cutline.measures.averages import GapMeasure
from cutline.measures.goal import Constraint
from cutline.messages import Message, Option, counted
from cutline.rules import BaseRule, Finding, Tuning
from cutline.search.more_rows import on_even_scale

Verdict: TypeAlias = Literal["met", "missed", "unsure"]

# Prevalences whose odds differ by more than this factor give precisions that cannot be compared. A
# lower factor would also object to chance differences between samples.
SIMILAR_ODDS = 1.5
# The share of rows that may be judged in too early a period before a finding says so. A few such
# rows change the value little, and are not worth a warning.
MAX_MISPLACED = 0.1
# The quantile of the distance to the bound that `_to_settle` plans for. In simulation, the size
# that it suggests then settles about two verdicts in three.
SETTLING = 0.35
# The least factor on the rows to suggest. Doubling them narrows an interval by only 29%.
LEAST_FACTOR = 2.0
# The usual rule for a normal interval of a proportion: at least five of the rarer outcome.
MIN_MISRANKED = 5
CHANGES = {
    "truth": "The mix of true labels changes",
    "positives": "The positives' scores change",
    "scores": "The scores change",
}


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
    times_as_many : float or None
        If it is "unsure", about how many times as many labelled rows would settle it. That is
        infinite if no number of rows like these would.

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
    times_as_many: float | None = None


def check_requirement(
    constraint: Constraint, outcomes: Outcomes, guarantee: float | None, scope: str
) -> Requirement:
    """Judge a constraint: by a test if there is a guarantee, and otherwise by its interval."""
    estimate = outcomes.estimate(constraint.measure, "skip")

    def is_shown(claim: Constraint) -> bool:
        if guarantee is not None:
            return outcomes.proves(claim, guarantee)
        return _holds_throughout(claim, estimate)

    has_caveats = any(outcomes.caveats([constraint.measure]))
    verdict = "unsure" if has_caveats else _verdict(constraint, is_shown)
    met = bool(constraint.admits(estimate.value)) if guarantee is None else verdict == "met"
    factor = None
    if verdict == "unsure" and not has_caveats:
        factor = _to_settle(constraint, estimate, outcomes.sampling.confidence_level, guarantee)
    words = f"{constraint.words}{scope}"
    return Requirement(f"{constraint}{scope}", estimate, met, verdict, words, factor)


def _to_settle(
    constraint: Constraint, estimate: Estimate, level: float, guarantee: float | None = None
) -> float:
    """How many times as many rows would make the interval clear the bound.

    The factor is (z / d) ** 2, where z is the normal quantile required, and d is the true distance
    to the bound in standard errors. As d is itself uncertain, it is taken as the `SETTLING`
    quantile of |N(observed d, 1)|, so that the rows are enough more often than not.
    """
    from scipy.special import ndtri
    from scipy.stats import foldnorm

    if math.isnan(estimate.value) or constraint.bound in constraint.measure.bounds:
        return math.inf
    low, value, high, bound = on_even_scale(
        [estimate.low, estimate.value, estimate.high, constraint.bound], constraint.measure
    )
    reach = ndtri((1 + level) / 2)
    error = max(value - low if value > bound else high - value, (high - low) / 2) / reach
    if not 0 < error < math.inf:
        return math.inf
    distance = foldnorm.ppf(SETTLING, abs(value - bound) / error)
    needed = reach if guarantee is None else ndtri(guarantee)
    return float(max((needed / distance) ** 2, LEAST_FACTOR))


def check_gap(constraint: Constraint, gap: Gap, by_group: Sequence[Outcomes]) -> Requirement:
    """Judge a limit on a gap by its interval.

    If a group's rate is 0/0, or its interval cannot be trusted, the other groups can show "missed"
    but never "met".
    """
    rates = cast(GapMeasure, constraint.measure).rates
    has_caveats = any(any(outcomes.caveats(rates)) for outcomes in by_group)
    verdict = _verdict(constraint, lambda claim: _holds_throughout(claim, gap))
    if (gap.undefined or has_caveats) and verdict == "met":
        verdict = "unsure"
    met = bool(constraint.admits(gap.value)) and not gap.undefined
    factor = None
    if verdict == "unsure" and not has_caveats:
        level = by_group[0].sampling.confidence_level
        factor = math.inf if gap.undefined else _to_settle(constraint, gap, level)
    return Requirement(str(constraint), gap, met, verdict, constraint.words, factor)


def _holds_throughout(claim: Constraint, estimate: Estimate) -> bool:
    return bool(claim.admits(np.array([estimate.low, estimate.high])).all())


def _verdict(constraint: Constraint, is_shown: Callable[[Constraint], bool]) -> Verdict:
    if is_shown(constraint):
        return "met"
    return "missed" if is_shown(constraint.opposite) else "unsure"


def joint_verdict(requirements: Iterable[Requirement]) -> Verdict:
    """The verdict "met" needs at least one requirement, and every one met.

    This is an intersection-union test (Berger, 1982), so it needs no correction for their number: a
    wrong "met" requires the test of a truly missed requirement to pass.
    """
    verdicts = {requirement.verdict for requirement in requirements}
    if "missed" in verdicts:
        return "missed"
    return "met" if verdicts == {"met"} else "unsure"


def check_origin(origin: Origin) -> Iterator[Finding]:
    """The findings from reading the rows, including how many were left out on request."""
    yield from (Finding(*caution) for caution in origin.cautions)
    if origin.dropped:
        rows = counted(origin.dropped, "row")
        yield Finding("dropped_rows", f"Left out {rows} as incomplete or ignored.")


def check_failures(failures: int, tries: int) -> Iterator[Finding]:
    """Report the resamples or splits that gave no rule. Over half of them is grave."""
    if failures:
        message = (
            f"{failures:,} of {tries:,} resamples or splits gave no rule, because a class was "
            "absent or a requirement could not be met. The estimate rests on the others."
        )
        yield Finding("failed_resamples", message, grave=failures > tries / 2)


def check_training_rows(rule: BaseRule | None, data: CheckedData) -> Iterator[Finding]:
    if rule and rule._was_fitted_on(data.origin.rows, data.scale):
        message = "These are the rows that the model was trained on, so the values are optimistic."
        yield Finding("tuned_on_these_rows", message, grave=True)


def check_lost_measure(tuning: Tuning | None) -> Iterator[Finding]:
    """``tuning`` is given only if the rule's custom measure could not be restored."""
    if tuning:
        yield Finding(
            "measure_not_saved",
            f"The rule was tuned for your own {tuning.measure}, which it knows only by name. To "
            "see that value, give the costs or the measure again.",
        )


def check_leakage(tuning: Tuning | None, data: CheckedData, counts: Counts) -> Iterator[Finding]:
    """Recognise the tuning rows by their number, range of scores and confusion matrix."""
    # A plan's estimates are not optimistic, although the rule was chosen on them.
    if tuning is None or tuning.rows != data.origin.rows or data.origin.is_planned:
        return
    same_range = np.allclose(tuning.score_range, [data.scale.low, data.scale.high], 1e-6, 0)
    if same_range and np.allclose(
        tuning.counts.cells, counts.cells, rtol=1e-9, atol=0, equal_nan=True
    ):
        yield Finding(
            "tuned_on_these_rows",
            "These look like the very rows that the rule was tuned on, so the values are "
            "optimistic and the intervals too. Evaluate on other rows, or validate the tuning.",
            grave=True,
        )


def check_convention(where: str, goal: Goal, *, grave: bool = False) -> Iterator[Finding]:
    """Report how 0/0 was treated. ``where`` is empty if it did not arise."""
    if where:
        treated = "left out" if goal.zero_division == "skip" else f"taken as {goal.zero_division}"
        cause = f"0/0 arises in {where}, and is {treated}. "
        message = Message(cause, Option("zero_division"), " sets that.")
        yield Finding("undefined_measure", message, grave)


def check_undefined_share(undefined: int, noun: str, goal: Goal) -> Iterator[Finding]:
    where = f"{goal.measure.name} for {counted(undefined, noun)}"
    return check_convention(where if undefined else "", goal)


def has_other_prevalence(tuning: Tuning | None, goal: Goal, counts: Counts) -> bool:
    """Whether the rule was tuned for another share of positives than these rows have."""
    if tuning is None or tuning.prevalence is None or goal.prevalence is not None:
        return False
    here = counts.positives * (1 - tuning.prevalence)
    there = counts.negatives * tuning.prevalence
    return bool(max(here, there) > SIMILAR_ODDS * min(here, there))


def check_prevalence(tuning: Tuning | None, goal: Goal, counts: Counts) -> Iterator[Finding]:
    """Report another prevalence than in tuning, or raise if a constraint depends on it."""
    if not (tuning and tuning.prevalence and has_other_prevalence(tuning, goal, counts)):
        return
    message = Message(
        f"The rule was tuned for {tuning.prevalence * 100:.4g}% positives, but these rows have "
        f"{counts.positives / counts.total:.1%}. If they were rebalanced too, add ",
        Option("prevalence", tuning.prevalence),
        " and leave out the guarantee" if goal.guarantee else "",
    )
    if any(constraint.measure.depends_on_prevalence for constraint in goal.constraints):
        raise InputError(message, ". If they are as they come, judge the bare threshold.")
    yield Finding("other_prevalence", message)


def check_intervals(
    outcomes: Outcomes, goal: Goal, shown: Iterable[Measure] = ()
) -> Iterator[Finding]:
    """Report the first reason, if any, why the intervals cannot be trusted."""
    measures = [goal.measure, *(constraint.measure for constraint in goal.constraints), *shown]
    if reason := next(outcomes.caveats(measures), None):
        message = Message("The intervals cannot be trusted: ", reason)
        yield Finding("interval_unreliable", message, grave=True)


def check_delong(auc: float, counts: Counts) -> Iterator[Finding]:
    """DeLong's interval is symmetric, but an AUC that rests on few mistakes has a long tail."""
    misranked = min(counts.positives, counts.negatives) * min(auc, 1 - auc)
    if misranked < MIN_MISRANKED:
        message = Message(
            f"DeLong's interval for ROC AUC is too narrow here, as an AUC of {auc:.3f} on these "
            "rows rests on few mistakes. For a sound one, leave out ",
            Option("intervals", "classical"),
        )
        yield Finding("interval_unreliable", message, grave=True)


def check_drift(forecast: Forecast) -> Iterator[Finding]:
    drift = forecast.drift
    if drift and drift.pvalue < DRIFT_LEVEL:
        yield Finding(
            "drift",
            f"{CHANGES[drift.changing]} from period to period by more than chance. The interval "
            "allows for that, and is for the next period only. Tune again regularly, on recent "
            "rows.",
            grave=True,
        )
    if drift and drift.misplaced > MAX_MISPLACED:
        message = Message(
            "The ",
            Option("groups"),
            " last through many periods. Each is judged whole, in the period of its first row, so "
            "the value is for new groups rather than for later rows. The interval allows for both.",
        )
        yield Finding("groups_span_time", message)
