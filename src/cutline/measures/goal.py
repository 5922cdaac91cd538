"""What is wanted of a rule: constraints, which are parsed and never run as code, and the goal."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, cast

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.errors import InputError, must_be
from cutline.measures.averages import GapMeasure, over_two_classes
from cutline.measures.counts import Counts
from cutline.measures.lookup import find_measure
from cutline.measures.measure import Measure, ZeroDivision
from cutline.messages import Offer, Option, quoted

Requirements: TypeAlias = str | Iterable[str] | None

LONGEST_TEXT = 1000
MARGIN_RISK = 0.18
# Curves flatter the rows that they were fitted to. In simulation, this share makes up for that.
LEARNT_SHARE_OF_RISK = 0.8
_FORM = re.compile(
    r"(?P<name>[^<>=]+)(?P<comparison>[<>]=?)\s*"
    r"(?P<number>[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?)\s*(?P<percent>%?)"
)

Method: TypeAlias = Literal["exact", "smooth", "prior"]
Direction: TypeAlias = Literal["higher", "lower"]
Combine: TypeAlias = Literal["any", "all"]
Operator: TypeAlias = Literal[">=", "<="]
EXACT = Option("method", "exact")
SMOOTH = Option("method", "smooth")
PRIOR = Option("method", "prior")


@dataclass(frozen=True)
class Constraint:
    """A floor or a ceiling on one measure."""

    measure: Measure
    comparison: str
    bound: float

    @property
    def is_for_each_key(self) -> bool:
        """Its scope: each label or segment, or else, if it names an average, all rows together."""
        return self.measure.average is None

    @property
    def gap(self) -> GapMeasure:
        """Its measure, if that is across groups."""
        return cast(GapMeasure, self.measure)

    @property
    def is_floor(self) -> bool:
        return self.comparison.startswith(">")

    @property
    def asks_for_better(self) -> bool:
        """Whether it pushes the measure the way that tuning would."""
        return self.is_floor == self.measure.greater_is_better

    @property
    def opposite(self) -> "Constraint":
        """What holds whenever this does not."""
        comparison = {">=": "<", ">": "<=", "<=": ">", "<": ">="}[self.comparison]
        return replace(self, comparison=comparison)

    def admits(self, values: float | Floats) -> Bools:
        """Which values satisfy it. An undefined value never does."""
        margin = (values - self.bound) * (1 if self.is_floor else -1)
        slack = self.measure.slack(self.bound)
        return np.asarray(margin >= -slack if self.comparison.endswith("=") else margin > slack)

    @property
    def words(self) -> str:
        """As in "precision of at least 90%"."""
        way = {">=": "at least", ">": "over", "<=": "at most", "<": "under"}[self.comparison]
        if self.measure.counts_rows:
            return f"{way} {self.bound:,.15g} flags"
        bound = f"{self.bound * 100:.10g}%" if self.measure.exact_test else f"{self.bound:.15g}"
        return f"{self.measure.words} of {way} {bound}"

    def __str__(self) -> str:
        return f"{self.measure.name}{self.comparison}{self.bound:.15g}"


def parse_constraints(requirements: Requirements) -> tuple[Constraint, ...]:
    """Read one text or several; a text may join constraints with "and", ";" or a comma."""
    if requirements is None:
        return ()
    texts = list(requirements) if isinstance(requirements, list | tuple | set) else [requirements]
    constraints = []
    for text in texts:
        if not isinstance(text, str) or len(text) > LONGEST_TEXT:
            form = f'text such as "precision>=0.9", at most {LONGEST_TEXT:,} characters long'
            raise must_be("subject_to", form, text)
        parts = re.split(r"\sand\s|;|,(?![0-9])", text.replace("≥", ">=").replace("≤", "<="))
        constraints += [_parse_one(part.strip()) for part in parts]
    return tuple(constraints)


def _parse_one(text: str) -> Constraint:
    form = _FORM.fullmatch(text)
    if form is None:
        raise InputError(
            f"Cannot read the constraint {quoted(text)}. Write a measure, >= or <=, and a number "
            'without commas: "precision>=0.9", "fpr<=1%" or "flagged<=200".'
        )
    measure = find_measure(form["name"].strip())
    bound = float(form["number"]) / (100 if form["percent"] else 1)
    low, high = measure.bounds
    if measure.counts_rows and (form["percent"] or 0 < bound < 1):
        fault = f"In {quoted(text)}, {measure.name} is a number of rows."
        raise InputError(f"{fault} For a share, use flag_rate.")
    if not (low <= bound <= high and math.isfinite(bound)):
        example = "a share such as 0.9, or 90%" if high == 1 else "a finite number in that range"
        fault = f"In {quoted(text)}, {measure.name} lies between {low:g} and {high:g}."
        raise InputError(f"{fault} Write {example}.")
    return Constraint(measure, form["comparison"], bound)


@dataclass(frozen=True)
class Goal:
    """The measure, the way of choosing, and the conditions on the choice, all checked."""

    measure: Measure
    method: Method = "exact"
    direction: Direction = "higher"
    zero_division: ZeroDivision = 0
    constraints: tuple[Constraint, ...] = ()
    guarantee: float | None = None
    prevalence: float | None = None
    per_label: bool | None = None
    per_row: bool = False
    min_labels: int | None = None
    max_labels: int | None = None
    joint: bool = False
    combine: Combine | None = None
    # The weight of one effective negative row, and of one positive, in the rows at hand.
    row_weight: tuple[float, float] = (1.0, 1.0)
    # Whether ``smooth`` was asked for, and left the choice to ``exact`` for want of rows.
    replaces_smooth: bool = False
    # Where scores come by unit: what one is called.
    unit: str | None = None
    has_true_negatives: bool = True
    # Whether only some rows have labels, which no plan chose.
    is_partly_labelled: bool = False
    # The constraints across groups, which are not among ``constraints``.
    gaps: tuple[Constraint, ...] = ()
    per_group: bool = True
    # For alarms: those of the two durations that are fixed.
    hold: int | None = None
    quiet: int | None = None
    # The level of a margin's test. What is left of one in five allows for the choice among cuts.
    margin_risk: float = MARGIN_RISK

    @property
    def with_margin(self) -> tuple[Constraint, ...]:
        """The constraints that ``smooth`` meets with a margin for new rows: all but row counts."""
        if self.method != "smooth" or self.guarantee is not None:
            return ()
        return tuple(
            constraint for constraint in self.constraints if not constraint.measure.counts_rows
        )

    @property
    def is_about_answers(self) -> bool:
        measures = self.measure, *(constraint.measure for constraint in self.constraints)
        return any(measure.is_about_answers for measure in measures)

    @property
    def descending(self) -> bool:
        """Whether high scores are flagged first."""
        return self.direction == "higher"

    @property
    def requirements(self) -> str:
        """The constraints, as they are typed."""
        return " and ".join(map(str, (*self.constraints, *self.gaps)))

    @property
    def requirements_in_words(self) -> str:
        return " and ".join(constraint.words for constraint in (*self.constraints, *self.gaps))

    @property
    def is_monotone(self) -> bool:
        """Whether, of two rules that catch as much, the one with fewer false alarms is no worse."""
        are_monotone = (c.measure.monotone and c.asks_for_better for c in self.constraints)
        return self.measure.monotone and all(are_monotone)

    @property
    def bounds_labels(self) -> bool:
        return bool(self.min_labels) or self.max_labels is not None

    def value(self, counts: Counts) -> Floats:
        """The measure of each matrix, at the production prevalence if one was given."""
        return self.measure(counts.at_prevalence(self.prevalence), self.zero_division)

    def merit(self, counts: Counts) -> Floats:
        """The value, turned so that greater is better; minus infinity where it is skipped."""
        values = self.measure(counts.at_prevalence(self.prevalence))
        sign = self.measure.sign
        undefined = -np.inf if self.zero_division == "skip" else sign * self.zero_division
        return np.where(np.isnan(values), undefined, values if sign > 0 else -values)

    def slopes(self, counts: Counts) -> tuple[float, float]:
        """The gain from one more TP and the loss from one more FP, by finite differences."""
        gain, loss = self.slopes_of_each(counts)
        return float(gain), float(loss)

    def slopes_of_each(self, counts: Counts) -> tuple[Floats, Floats]:
        """`slopes`, for many matrices. They are NaN where a class is absent."""
        if counts.amounts is not None:
            return self._mean_costs(counts, counts.amounts)
        tp, fp, fn, tn = np.array(counts.cells, dtype=float)
        hit = 1e-5 * (tp + fn)
        alarm = 1e-5 * (fp + tn)
        none = 0 * hit
        # No cell may go below zero, so at an edge the difference is one-sided.
        hits = np.array([np.minimum(hit, fn), -np.minimum(hit, tp), none, none])
        alarms = np.array([none, none, -np.minimum(alarm, fp), np.minimum(alarm, tn)])
        nudged = Counts(tp + hits, fp + alarms, fn - hits, tn - alarms)
        with np.errstate(invalid="ignore", divide="ignore"):
            values = self.measure(nudged.at_prevalence(self.prevalence))
            better, worse = values[::2], values[1::2]
            # A change at the level of rounding means that the measure ignores that cell.
            is_real = np.abs(better - worse) > 1e-14 * np.abs(better)
            gain, loss = np.where(is_real, self.measure.sign * (better - worse), 0.0)
            return gain / (hits[0] - hits[1]), loss / (alarms[3] - alarms[2])

    def _mean_costs(self, counts: Counts, amounts: Counts) -> tuple[Floats, Floats]:
        scaled = counts.at_prevalence(self.prevalence)
        miss = amounts.positives / counts.positives**2 * scaled.positives
        false_alarm = amounts.negatives / counts.negatives**2 * scaled.negatives
        return miss / counts.total, false_alarm / counts.total

    def feasible(self, counts: Counts) -> Bools:
        """Which matrices satisfy every constraint."""
        counts = counts.at_prevalence(self.prevalence)
        satisfied = np.ones(np.shape(counts.tp), dtype=bool)
        for constraint in self.constraints:
            satisfied &= constraint.admits(constraint.measure(counts))
        return satisfied

    def shortfall(self, counts: Counts) -> Floats:
        """By how much each matrix misses the constraints, in all; 0 if it meets them."""
        counts = counts.at_prevalence(self.prevalence)
        total = np.zeros(np.shape(counts.tp))
        for constraint in self.constraints:
            values = constraint.measure(counts)
            miss = np.abs(values - constraint.bound) / max(abs(constraint.bound), 1)
            # A strict bound can be missed by nothing at all.
            miss = np.clip(np.nan_to_num(miss, nan=1), 1e-15, 1e15)
            total += np.where(constraint.admits(values), 0, miss)
        return total

    def require_worth_tuning(self) -> None:
        """Fewest flags, under requirements that few flags meet, would flag next to nothing."""
        counts_flags = self.measure.counts_rows or self.measure.is_flag_rate
        shares = [constraint.measure.exact_test for constraint in self.constraints]
        need_no_flags = all(share and share.whole in ("flagged", "negatives") for share in shares)
        if (
            counts_flags
            and not self.measure.greater_is_better
            and shares
            and need_no_flags
            and all(c.asks_for_better for c in self.constraints)
        ):
            raise InputError(
                f"{self.measure.name} is minimised, so under {self.requirements} the best rule "
                "flags next to nothing. To flag as many rows as that allows, use ",
                Option("measure", "recall"),
                ", or if a flag is a model's answer, ",
                Option("measure", "coverage"),
                Offer("measure", "recall"),
            )

    def keeping(self, wanted: Callable[[Constraint], bool]) -> "Goal":
        """The same goal with only some of its constraints."""
        return replace(self, constraints=tuple(filter(wanted, self.constraints)))

    def only(self, *constraints: Constraint) -> "Goal":
        """With some of its constraints, each still at its own share of the risk."""
        share = len(constraints) / len(self.constraints) if constraints else 1
        guarantee = self.guarantee and 1 - (1 - self.guarantee) * share
        risk = self.margin_risk * share
        return replace(self, constraints=constraints, guarantee=guarantee, margin_risk=risk)

    def for_learnt_scores(self) -> "Goal":
        """With a wider margin, for scores that were fitted to the rows that test them."""
        return replace(self, margin_risk=self.margin_risk * LEARNT_SHARE_OF_RISK)

    def for_fewer_rows(self, share: float) -> "Goal":
        """With risks at which this ``share`` of the rows shows about as much as all of them do.

        The logarithm of a p-value grows in proportion to the rows.
        """
        guarantee = self.guarantee and 1 - (1 - self.guarantee) ** share
        return replace(self, guarantee=guarantee, margin_risk=self.margin_risk**share)

    def for_batch(self, factor: float) -> "Goal":
        """The goal for a batch of this many times the rows: counts of rows scale, shares do not."""
        scaled = (
            replace(c, bound=c.bound * factor) if c.measure.counts_rows else c
            for c in self.constraints
        )
        return replace(self, constraints=tuple(scaled))

    def for_two_classes(self) -> "Goal":
        """Read any averaged measure as an average over the two classes of binary truth."""
        if self.unit:
            return self  # Its averages are over units or categories.
        if not self.measure.average and not any(c.measure.average for c in self.constraints):
            return self
        constraints = [replace(c, measure=over_two_classes(c.measure, 0)) for c in self.constraints]
        measure = over_two_classes(self.measure, self.zero_division)
        return replace(self, measure=measure, constraints=tuple(constraints))
