"""What a threshold comes to on a whole pool, of which a few rows are labelled."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cutline.arrays import Floats
from cutline.labelling.belief import Belief
from cutline.labelling.ledger import Ledger
from cutline.labelling.pool import Pool
from cutline.measures import Counts, Measure, ZeroDivision
from cutline.measures.averages import over_two_classes
from cutline.measures.constraints import Constraint
from cutline.uncertainty.estimate import Estimate, Sampling
from cutline.uncertainty.outcomes import Outcomes
from cutline.uncertainty.ranking import ranking_measures


@dataclass(frozen=True)
class PoolOutcomes(Outcomes):
    """``draws`` are the counts in plausible pools: by the curves, and by the labels alone."""

    ledger: Ledger
    pool: Pool
    cut: int
    expected_counts: Counts
    draws: tuple[Counts, ...]
    sampling: Sampling

    @classmethod
    def of(cls, ledger: Ledger, belief: Belief, cut: int, sampling: Sampling) -> Self:
        pool = belief.pool
        cells, drawn = belief.pools(cut)
        own_cut = cells.flagged.searchsorted(pool.flagged[cut])
        draws = tuple(cells.counts(positives).at(own_cut) for positives in drawn)
        return cls(ledger, pool, cut, pool.counts(belief.positives).at(cut), draws, sampling)

    @property
    def unit_count(self) -> int:
        return 1

    @property
    def total(self) -> Counts:
        return self.expected_counts

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        counts = self.total.times(weights[:, 0])
        return over_two_classes(measure, zero_division)(counts, zero_division)

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        plain = over_two_classes(measure, zero_division)
        draws = (plain(counts, zero_division) for counts in self.draws)
        return self.sampling.interval(self.value(measure, zero_division), *draws)

    def proves(self, constraint: Constraint, guarantee: float) -> bool:
        if not constraint.asks_for_better:
            # No promise is made of a miss, so its interval is enough.
            found = self.estimate(constraint.measure, "skip")
            return bool(constraint.admits(np.array([found.low, found.high])).all())
        bounds = self.ledger.proof(self.pool, guarantee).bounds(np.array([self.cut]))
        return bool(constraint.admits(constraint.measure(bounds)).all())


def ranking_estimates(belief: Belief, sampling: Sampling) -> dict[str, Estimate]:
    """ROC AUC and average precision. Cells blur the ranking, so draws give only the spread."""

    def measured(pool: Pool, positives: Floats) -> dict[str, Floats]:
        positives = np.atleast_2d(positives)
        return ranking_measures(np.array([pool.rows - positives, positives]))

    cells, drawn = belief.pools()
    values = measured(belief.pool, belief.positives)
    centres = measured(cells, np.add.reduceat(belief.positives, belief.starts))
    draws = [measured(cells, positives) for positives in drawn]
    return {
        name: sampling.interval(
            value.item(), *(np.clip(each[name] + value - centres[name], 0, 1) for each in draws)
        )
        for name, value in values.items()
    }
