"""What bands came to: at either end, between them, and for each action."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from cutline.arrays import Floats
from cutline.measures import CATALOGUE, Counts, Measure, ZeroDivision
from cutline.measures.constraints import Constraint
from cutline.measures.ends import end_of
from cutline.uncertainty.estimate import Estimate, Sampling
from cutline.uncertainty.outcomes import BinaryOutcomes, Outcomes


@dataclass(frozen=True)
class Action:
    """The rows that `Bands` gave one action.

    Attributes
    ----------
    share : Estimate
        Their share of all rows.
    purity : Estimate
        The share of them that is positive; for the last action, which clears, negative.
    of_positives : Estimate
        Their share of all positives.

    Examples
    --------
    >>> bands = cutline.Bands({"block": 0.8, "review": 0.3}, otherwise="allow")
    >>> result = cutline.evaluate([0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.9], bands)
    >>> result.actions["review"].share.value, result.actions["review"].purity.value
    (0.4, 0.5)
    """

    share: Estimate
    purity: Estimate
    of_positives: Estimate

    @classmethod
    def of(cls, outcomes: BinaryOutcomes, *, clears: bool) -> Self:
        """``outcomes`` count the action's rows as flagged."""
        names = "flag_rate", "precision", "recall"
        share, purity, caught = (outcomes.estimate(CATALOGUE[name], "skip") for name in names)
        if clears:
            purity = Estimate(1 - purity.value, 1 - purity.high, 1 - purity.low)
        return cls(share, purity, caught)


@dataclass(frozen=True)
class BandOutcomes(Outcomes):
    """Three sets of rows count as flagged in turn: those of the first action, those of any but the
    last, and those between. Each measure is of the one that it judges."""

    first: BinaryOutcomes
    not_last: BinaryOutcomes
    between: BinaryOutcomes
    sampling: Sampling

    def _judged_by(self, measure: Measure) -> tuple[BinaryOutcomes, Measure]:
        if measure.needs_bands:
            return self.between, CATALOGUE["flag_rate"]
        return (self.first if end_of(measure) == "flag" else self.not_last), measure

    def as_large_as(self, other: Outcomes) -> Self:
        parts = (each.as_large_as(other) for each in (self.first, self.not_last, self.between))
        first, not_last, between = parts
        return replace(self, first=first, not_last=not_last, between=between)

    @property
    def unit_count(self) -> int:
        return self.first.unit_count

    @property
    def total(self) -> Counts:
        return self.first.total

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        outcomes, measure = self._judged_by(measure)
        return outcomes.values(measure, weights, zero_division)

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        outcomes, measure = self._judged_by(measure)
        return outcomes.estimate(measure, zero_division)

    def proves(self, constraint: Constraint, guarantee: float) -> bool:
        return self._judged_by(constraint.measure)[0].proves(constraint, guarantee)

    def doubts(self, measures: Iterable[Measure]) -> Iterator[str]:
        return self.first.doubts(measures)
