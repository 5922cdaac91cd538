"""A rule's outcomes where only some rows have labels, and the evidence at each cut.

A gap is a range of scores whose rows had no chance of a label, so nothing is known of them.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.inference.estimate import Estimate, Sampling
from cutline.inference.imputation import Imputation, Prior, Sides
from cutline.inference.outcomes import Outcomes
from cutline.measures import Counts, Goal, Measure, ZeroDivision
from cutline.measures.averages import over_two_classes
from cutline.measures.goal import Constraint
from cutline.search.evidence import TestedEvidence
from cutline.search.guarantee import passing_cuts
from cutline.search.plausible import chance_of_breaking

# Fifty draws fall in each tail of a 95% interval. More would trade time for steadier ends.
N_DRAWS = 2000
# A margin tolerates a higher risk than a guarantee does, and a less extreme tail needs fewer draws.
MARGIN_DRAWS = 500
# A measure counts as known if the rows in gaps cannot move it by more than this share of its unit.
# At 0, a single such row would leave recall unknown.
MAX_UNKNOWN = 0.02
# The typical weight of a label among the top scores is the mean over this many labelled lines.
# Fewer would be noisy, and more would reach down to scores that are labelled at another rate.
TOP_LABELS = 50


def are_known(measure: Measure, sides: Sides) -> Bools:
    """At each cut, whether the measure is much the same however the rows in gaps are labelled."""
    values = np.array([measure(counts, 0) for counts in sides.extremes()])
    with np.errstate(invalid="ignore"):
        return np.asarray(~(np.ptp(values, axis=0) > MAX_UNKNOWN * measure.unit))


def known_counts(sides: Sides) -> Counts:
    """The counts at one cut. The cells of a side are NaN if gaps leave them unknown."""
    counts = sides.counts()
    is_unknown = sides.unknown > MAX_UNKNOWN * np.maximum(sides.positives[0], sides.positives)
    flagged, unflagged = np.where(is_unknown, np.nan, 1)
    return Counts(
        counts.tp * flagged, counts.fp * flagged, counts.fn * unflagged, counts.tn * unflagged
    )


@dataclass(frozen=True)
class PartialOutcomes(Outcomes):
    """A rule's outcomes, estimated from partial labels.

    ``is_unflagged`` is 0 or 1 for each of the imputation's lines. ``optimism`` is by how much
    tuning inflated the positives among the flagged rows, and among the unflagged.
    """

    imputation: Imputation
    is_unflagged: Indices
    sampling: Sampling
    optimism: tuple[float, float] = (0.0, 0.0)

    def _corrected(self, sides: Sides) -> Sides:
        optimism = np.reshape(self.optimism, (2, *[1] * (sides.positives.ndim - 1)))
        return sides._replace(positives=np.clip(sides.positives - optimism, 0, sides.rows))

    @cached_property
    def sides(self) -> Sides:
        return self._corrected(self.imputation.estimate(self.is_unflagged, 2).at(0))

    def _drawn(self, prior: Prior) -> Sides:
        rng = self.sampling.generator("labels")
        return self._corrected(
            self.imputation.draws(self.is_unflagged, 2, N_DRAWS, rng, prior).at(0)
        )

    @cached_property
    def _draws(self) -> list[Counts]:
        """Draws under both priors. The heavy one alone would shift an interval, not widen it."""
        return [*self._drawn("interval").extremes(), *self._drawn("light").extremes()]

    def less(self, optimism: Floats) -> Self:
        return replace(self, optimism=(float(optimism[0]), float(optimism[1])))

    @property
    def unit_count(self) -> int:
        return 1

    @property
    def total(self) -> Counts:
        return known_counts(self.sides)

    def is_known(self, measure: Measure) -> bool:
        return bool(are_known(over_two_classes(measure, 0), self.sides))

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        counts = self.sides.counts().times(weights[:, 0])
        values = over_two_classes(measure, zero_division)(counts, zero_division)
        return values if self.is_known(measure) else np.full(len(weights), np.nan)

    def undefined(self, measure: Measure) -> int:
        return super().undefined(measure) if self.is_known(measure) else 0

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        """If gaps leave the measure unknown, the value is NaN and the interval bounds it."""
        plain = over_two_classes(measure, zero_division)
        value = float(plain(self.sides.counts(), zero_division))
        interval = self.sampling.interval(
            value, *(plain(counts, zero_division) for counts in self._draws)
        )
        return interval if self.is_known(measure) else replace(interval, value=math.nan)

    def proves(self, constraint: Constraint, guarantee: float) -> bool:
        if constraint.asks_for_better:
            return bool(_pvalues(constraint, self._drawn("test").extremes()) <= 1 - guarantee)
        return bool(_pvalues(constraint, self._draws) <= 1 - guarantee)

    def caveats(self, measures: Iterable[Measure]) -> Iterator[str]:
        lines = self.imputation.lines
        if lines.propensity is None:
            return
        due, n_labels = lines.propensity @ lines.rows, lines.labelled.sum()
        # Chances that are all off by one factor do no harm, unless some are 1.
        is_certain = lines.propensity == 1
        if lines.labelled[is_certain].sum() < 0.9 * is_certain.sum() or n_labels > 2 * due + 20:
            yield (
                f"the chances of a label would give about {due:,.0f} labels, and there are "
                f"{n_labels:,.0f}. Correct the chances, or leave them out to have them estimated."
            )


def _pvalues(constraint: Constraint, draws: Iterable[Counts]) -> Floats:
    """The share of draws (the first axis) in which any of the sets breaks the constraint.

    Half a draw is added, so that no p-value is 0.
    """
    holds = np.all([constraint.admits(constraint.measure(counts)) for counts in draws], axis=0)
    return np.asarray(((~holds).sum(axis=0) + 0.5) / (len(holds) + 1))


@dataclass(frozen=True)
class PartialEvidence(TestedEvidence):
    """Evidence on constraints at each cut between stretches of lines. The tests are asymptotic.

    ``stretch`` gives each line's stretch, numbered from the first to be flagged.
    """

    imputation: Imputation
    stretch: Indices
    n_stretches: int
    goal: Goal

    @cached_property
    def sides(self) -> Sides:
        return self.imputation.estimate(self.stretch, self.n_stretches)

    @cached_property
    def _draws(self) -> list[Counts]:
        n_draws = MARGIN_DRAWS if self.goal.guarantee is None else N_DRAWS
        rng = np.random.default_rng(0)
        return self.imputation.draws(
            self.stretch, self.n_stretches, n_draws, rng, "test"
        ).extremes()

    def _labelled(self, weights: Floats | float) -> Counts:
        """The labelled rows' own counts at each cut."""
        lines = self.imputation.lines
        tp, fp = (
            np.bincount(self.stretch, labels * weights, self.n_stretches).cumsum()
            for labels in (lines.positives, lines.negatives)
        )
        return Counts(tp[:-1], fp[:-1], tp[-1] - tp[:-1], fp[-1] - fp[:-1])

    def feasible(self, goal: Goal) -> Bools:
        met = goal.feasible(self.sides.counts())
        return np.asarray(
            np.all([met, *(are_known(c.measure, self.sides) for c in goal.constraints)], 0)
        )

    def risk(self, goal: Goal) -> Floats | None:
        if not goal.with_margin:
            return None
        imputation = self.imputation
        top = imputation.known[np.argsort(imputation.lines.bin[imputation.known])[:TOP_LABELS]]
        weight = float(imputation.weight[top].mean())
        by_curve = chance_of_breaking(
            self._labelled(imputation.weight), replace(goal, row_weight=(weight, weight))
        )
        return np.asarray(np.maximum(sum(map(self.pvalues, goal.with_margin)), by_curve))

    def pvalues(self, constraint: Constraint) -> Floats:
        return _pvalues(constraint, self._draws)

    def passing(self, constraint: Constraint, risk: float) -> Bools:
        """The cuts that pass `passing_cuts`, whose sequences are set by the labelled rows alone."""
        return passing_cuts(constraint, self.pvalues(constraint), self._labelled(1.0), risk)
