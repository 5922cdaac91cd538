"""What new rows say of a rule: by their labels, or else by assuming what stayed the same.

Arrays have a row for the point estimate, and then one for each of the reference's draws.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, reduce
from typing import Literal, TypeAlias, get_args

import numpy as np

from cutline.arrays import Floats
from cutline.data.values import Label
from cutline.errors import one_of
from cutline.inference.estimate import UNKNOWN, Estimate, Sampling
from cutline.measures import CATALOGUE, Counts, Goal, Measure, find_measure
from cutline.measures.averages import over_two_classes
from cutline.measures.catalogue import COVERAGE, RISK
from cutline.measures.lookup import by_name
from cutline.monitoring.change import Change, is_mixture, widest_gap
from cutline.monitoring.labels import Estimated, Labels, Regime
from cutline.monitoring.reference import (
    DRAWS,
    EPSILON,
    NEGATIVES,
    POSITIVES,
    Stratum,
    with_odds_times,
)
from cutline.tally.tally import cut_counts

Assumption: TypeAlias = Literal["prevalence", "calibration"]

# The search lets the log-odds of a positive move this far either way: about 8,000 times in the
# odds.
WIDEST_LOG_FACTOR = 9.0
# The bisection's last step is then about 1e-6 in log-odds, far below any sampling error.
HALVINGS = 24
PREVALENCE = Measure("prevalence", lambda counts: counts.positives / counts.total)


def chances_under(
    assumption: Assumption, strata: Sequence[Stratum], rng: np.random.Generator
) -> list[Floats]:
    """For each stratum, P(positive | bin) among the new rows."""
    chances = [stratum.reference.drawn[1] for stratum in strata]
    if assumption == "calibration":
        return chances
    factor = _odds_factor(strata, 1.0, rng)
    # The most efficient weights are the chances at the new prevalence, so the estimate is made
    # again with those that the first pass gives.
    factor = _odds_factor(strata, float(np.clip(factor[0], 0.1, 10)), rng)
    return [with_odds_times(chance, factor[:, None]) for chance in chances]


def _odds_factor(strata: Sequence[Stratum], guess: float, rng: np.random.Generator) -> Floats:
    """The factor on the odds of a positive under label shift, by the method of moments.

    Each bin's weight is its P(positive) with the odds multiplied by ``guess``. Bisection finds the
    factor at which the two classes' tuning scores, mixed accordingly, have the same total weight as
    the new rows. Each draw adds normal sampling error to that total.
    """
    seen = 0.0
    variance = 0.0
    parts = []
    for stratum in strata:
        shares, chances = stratum.reference.drawn
        weights = with_odds_times(stratum.reference.chance, guess)
        rows = stratum.rows.sum()
        was = (shares * chances).sum(axis=1)
        of_positives = (shares * chances) @ weights / was
        of_negatives = (shares * (1 - chances)) @ weights / (1 - was)
        parts.append([was, rows * of_positives, rows * of_negatives])
        total = float(stratum.rows @ weights)
        seen += total
        # One pseudo-row that spans the weights' range keeps the variance above 0 if all the new
        # rows lie in one bin.
        squares = stratum.rows @ (weights - total / rows) ** 2 + np.ptp(weights) ** 2
        variance += squares * stratum.reference.design_effect
    drawn = seen + np.sqrt(variance) * np.r_[0, rng.standard_normal(DRAWS)]
    was, of_positives, of_negatives = np.moveaxis(np.array(parts), 1, 0)
    rises = (of_positives - of_negatives).sum(axis=0) >= 0
    log_factor = np.zeros(DRAWS + 1)
    for step in WIDEST_LOG_FACTOR / 2 ** np.arange(1, HALVINGS):
        now = with_odds_times(was, np.exp(log_factor))
        is_low = (now * of_positives + (1 - now) * of_negatives).sum(axis=0) < drawn
        log_factor += np.where(is_low == rises, step, -step)
    return np.exp(log_factor)


@dataclass(frozen=True)
class Retuning:
    """What the best threshold for the estimated prevalence would bring.

    Attributes
    ----------
    threshold : float
        Roughly where it is: one of the edges of the rule's `ScoreSummary`.
    value, gain : float
        The rule's measure there, and by how much that beats the present threshold's.
    is_needed : bool
        Whether the present threshold breaks the rule's constraints. The gain may then be negative.

    Examples
    --------
    >>> rule = cutline.tune([0, 0, 0, 1] * 100, [0.1, 0.2, 0.3, 0.9] * 100)
    >>> cutline.monitor(rule, [0.1, 0.2, 0.3, 0.9] * 50).retuning.gain
    0.0
    """

    threshold: float
    value: float
    gain: float
    is_needed: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reading:
    """One period, one group, or all rows. ``reading["precision"]`` is any measure's `Estimate`.

    Attributes
    ----------
    name : label or None
        The period's start, or the group.

    Examples
    --------
    >>> rule = cutline.tune([0, 0, 0, 1] * 100, [0.1, 0.2, 0.3, 0.9] * 100)
    >>> watch = cutline.monitor(rule, [0.1, 0.2, 0.3, 0.9] * 2, time=[1] * 4 + [2] * 4)
    >>> [(period.name, period.flagged) for period in watch.periods]
    [(1, 1), (2, 1)]
    """

    name: Label | None
    _strata: tuple[Stratum, ...]
    _goal: Goal
    _sampling: Sampling
    _has_moved: bool = False
    # The same rows, by the way in which their labels arose.
    _regimes: Mapping[Regime, tuple[Stratum, ...]] = field(default_factory=dict)
    assume: Assumption | None

    @property
    def rows(self) -> int:
        """How many rows there are."""
        return int(sum(stratum.rows.sum() for stratum in self._strata))

    @property
    def labelled(self) -> int:
        """How many of them have labels."""
        return int(sum(stratum.counts[[NEGATIVES, POSITIVES]].sum() for stratum in self._strata))

    @property
    def flagged(self) -> int:
        """How many the rule flags."""
        return int(sum(stratum.rows @ stratum.reference.is_flagged for stratum in self._strata))

    @property
    def flag_rate(self) -> float:
        """The share that the rule flags."""
        return self.flagged / self.rows

    @property
    def expected_flag_rate(self) -> float:
        """The share that it flagged in tuning, for this mix of groups."""
        return self._as_tuned([s.reference.shares @ s.reference.is_flagged for s in self._strata])

    @property
    def tuned_prevalence(self) -> float:
        """The share of positives in tuning, for this mix of groups."""
        if not self.has_labels:
            return math.nan
        return self._as_tuned([s.reference.shares @ s.reference.seen_chance for s in self._strata])

    def _as_tuned(self, values: list[Floats]) -> float:
        return float(np.average(values, weights=[stratum.rows.sum() for stratum in self._strata]))

    @property
    def has_labels(self) -> bool:
        """Whether the rule was tuned on labels. Without them, every estimate is NaN."""
        return all(stratum.reference.has_labels for stratum in self._strata)

    @property
    def shift(self) -> float:
        """How far the scores have moved: the most that the share beyond any score has changed."""
        return widest_gap(self._strata)

    @cached_property
    def change(self) -> Change:
        """Whether the scores moved beyond chance and the ordinary spread between periods.

        It is "prevalence" if another share of positives is one possible cause, and else "scores".
        """
        if not self._has_moved:
            return "none"
        return "prevalence" if is_mixture(self._strata) else "scores"

    @property
    def assumption(self) -> Assumption:
        """What the values assume: as asked, or else "prevalence" unless that does not fit."""
        return self.assume or ("calibration" if self.change == "scores" else "prevalence")

    def assuming(self, assumption: Assumption) -> "Reading":
        """The same rows, under the assumption "prevalence" or "calibration"."""
        attributes = {part.name: getattr(self, part.name) for part in fields(Reading)}
        other = Reading(
            **attributes | {"assume": one_of("assume", assumption, get_args(Assumption))}
        )
        vars(other)["_labels"] = self._labels
        return other

    @cached_property
    def _labels(self) -> list[Labels]:
        regimes = self._regimes or {Regime(): self._strata}
        return [Labels(strata, self._sampling, regime) for regime, strata in regimes.items()]

    @cached_property
    def _chances(self) -> list[Floats]:
        return chances_under(self.assumption, self._strata, self._sampling.generator("prevalence"))

    @cached_property
    def _estimated(self) -> Estimated:
        chances = dict(zip((s.reference for s in self._strata), self._chances, strict=True))
        rng = self._sampling.generator("scores")
        parts = (
            labels.estimated([chances[stratum.reference] for stratum in labels.strata], rng)
            for labels in self._labels
        )
        return reduce(Estimated.plus, parts)

    @cached_property
    def _counts(self) -> Counts:
        """The point estimate alone. Where every row has a label, it needs no model and no draws."""
        if self.labelled < self.rows:
            return self._estimated.counts
        by_side = sum(
            stratum.counts @ np.c_[stratum.reference.is_flagged, 1 - stratum.reference.is_flagged]
            for stratum in self._strata
        )
        (fp, tn), (tp, fn) = np.asarray(by_side)[[NEGATIVES, POSITIVES]]
        return Counts(tp, fp, fn, tn)

    @cached_property
    def _under_each(self) -> list[Estimated]:
        """Scores cannot tell which assumption holds, so unless one is named, both count."""
        others = (name for name in get_args(Assumption) if name != self.assumption)
        return [self._estimated, *(self.assuming(n)._estimated for n in others if not self.assume)]

    def _pvalue_of_shortfall(self, measure: Measure, floor: float | Floats) -> float:
        """A one-sided p-value for the measure being worse than ``floor``, by the labels.

        It is the greatest under the assumptions that count, and 1 if labels say nothing of it.
        """
        from scipy.special import ndtr

        if not (self.has_labels and self.labelled and self._estimated.uses_labels):
            return 1.0
        if self._is_unknown(measure):
            return 1.0
        pvalues = []
        for estimated in self._under_each:
            gaps = measure.sign * (measure(estimated.draws) - floor) + measure.slack(0)
            if not np.isfinite(gaps).all():
                return 1.0
            # The draws are too few to show a far tail, so the normal approximation's p-value counts
            # too.
            pvalues += [np.mean(gaps >= 0), ndtr(gaps.mean() / (gaps.std() + EPSILON))]
        return float(max(pvalues))

    def _of_parts(self, parts: Sequence["Reading"]) -> "Reading":
        """One reading of several of this reading's periods together.

        Counts are summed overall, and within each regime (rows whose labels arose in the same way),
        so that well-labelled rows do not speak for the others. Whether the scores moved is taken
        from this reading, and not tested again.
        """
        by_regime: dict[Regime, list[Stratum]] = defaultdict(list)
        for part in parts:
            for regime, strata in part._regimes.items():
                by_regime[regime] += strata
        return replace(
            parts[0],
            name=None,
            _strata=_summed(stratum for part in parts for stratum in part._strata),
            _regimes={regime: _summed(strata) for regime, strata in by_regime.items()},
            _has_moved=self._has_moved,
        )

    @cached_property
    def _as_in_tuning(self) -> Counts:
        """The counts expected from tuning, for this mix of groups: the estimate, then draws."""
        cells = []
        for stratum in self._strata:
            shares, chances = stratum.reference.drawn
            flagged = stratum.reference.is_flagged
            rows = stratum.rows.sum() * shares * np.array([chances, 1 - chances])
            cells.append([*(rows @ flagged), *(rows @ (1 - flagged))])
        return Counts(*np.sum(cells, axis=0))

    def __getitem__(self, measure: str | Measure) -> Estimate:
        wanted = (
            PREVALENCE if measure == "prevalence" else find_measure(measure, [self._goal.measure])
        )
        if wanted.costs_by_row or not self.has_labels:
            return UNKNOWN
        wanted = over_two_classes(wanted, 0)
        if self._is_unknown(wanted):
            return UNKNOWN
        draws = (wanted(ends) for part in self._under_each for ends in (part.draws, part.furthest))
        return self._sampling.interval(float(wanted(self._estimated.counts)), *draws)

    def _ipython_key_completions_(self) -> list[str]:
        return list(dict.fromkeys([*self._measures, *CATALOGUE]))

    def _is_unknown(self, measure: Measure) -> bool:
        """Whether the measure needs labels on unflagged rows, which tuning and these rows lack."""
        is_of_flags = measure._denominator == "flagged" or measure.is_flag_rate
        if is_of_flags or not self._goal.is_partly_labelled:
            return False
        return not all(labels.cover_the_misses for labels in self._labels)

    @property
    def prevalence(self) -> Estimate:
        """The share of these rows that is positive."""
        return self["prevalence"]

    @property
    def _usual_measures(self) -> list[Measure]:
        if self._goal.is_about_answers:
            return [COVERAGE, RISK]
        return [PREVALENCE, CATALOGUE["precision"], CATALOGUE["recall"]]

    @cached_property
    def _measures(self) -> dict[str, Estimate]:
        """Prevalence, precision, recall, and the rule's own measure and constraints."""
        of_goal = [
            self._goal.measure,
            *(constraint.measure for constraint in self._goal.constraints),
        ]
        shown = by_name(*self._usual_measures, *of_goal)
        return {name: self[measure] for name, measure in shown.items()}

    @property
    def retuning(self) -> Retuning | None:
        """What another threshold would bring. None if there are several, or none can be told."""
        if len(self._strata) > 1 or not self.has_labels or self._goal.measure.costs_by_row:
            return None
        (stratum,) = self._strata
        summary = stratum.reference.summary
        positives = stratum.rows * self._chances[0][0]
        cuts = cut_counts(np.array([[stratum.rows - positives, positives]]))
        goal = self._goal.for_batch(self.rows / sum(summary.weights))
        feasible = goal.feasible(cuts)
        if not feasible.any():
            return None
        merit = goal.merit(cuts)
        best = int(np.where(feasible, merit, -np.inf).argmax())
        best = summary.cut if feasible[summary.cut] and merit[summary.cut] >= merit[best] else best
        beyond = math.inf if goal.descending else -math.inf
        return Retuning(
            threshold=(beyond, *summary.edges, -beyond)[best],
            value=float(goal.value(cuts)[best]),
            gain=float(merit[best] - merit[summary.cut]),
            is_needed=not feasible[summary.cut],
        )

    def _record(self) -> dict[str, object]:
        names = "name rows labelled flagged flag_rate expected_flag_rate shift change assumption"
        return {name: getattr(self, name) for name in names.split()} | {"measures": self._measures}

    def __repr__(self) -> str:
        return (
            f"<Reading {self.name}: flags {self.flagged:,} of {self.rows:,}; change: {self.change}>"
        )


def _summed(strata: Iterable[Stratum]) -> tuple[Stratum, ...]:
    """The strata, with those that share a reference added together."""
    by_reference = defaultdict(list)
    for stratum in strata:
        by_reference[stratum.reference].append(stratum)
    return tuple(
        replace(same[0], counts=np.sum([stratum.counts for stratum in same], axis=0))
        for same in by_reference.values()
    )
