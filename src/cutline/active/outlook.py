"""What a threshold comes to on the whole pool, and what more labels would buy."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cutline.active.log import LabelLog
from cutline.active.pool import Pool
from cutline.active.posterior import Posterior
from cutline.active.rounds import allotted, later_shares
from cutline.arrays import Floats
from cutline.inference.estimate import Estimate, Sampling
from cutline.inference.outcomes import Outcomes
from cutline.inference.ranking import ranking_measures
from cutline.measures import Counts, Goal, Measure, ZeroDivision
from cutline.measures.averages import mean_of, over_two_classes
from cutline.measures.goal import Constraint
from cutline.search.exact import optima

LEVEL = 0.95
REHEARSALS = 8


@dataclass(frozen=True)
class PoolOutcomes(Outcomes):
    """``draws`` are the counts in plausible pools: by the curves, and by the labels alone."""

    log: LabelLog
    pool: Pool
    cut: int
    expected_counts: Counts
    draws: tuple[Counts, ...]
    sampling: Sampling

    @classmethod
    def of(cls, log: LabelLog, posterior: Posterior, cut: int, sampling: Sampling) -> Self:
        pool = posterior.pool
        cells, drawn = posterior.pools(cut)
        own_cut = cells.flagged.searchsorted(pool.flagged[cut])
        draws = tuple(cells.counts(positives).at(own_cut) for positives in drawn)
        return cls(log, pool, cut, pool.counts(posterior.positives).at(cut), draws, sampling)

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
        bounds = self.log.test(self.pool, guarantee).bounds(np.array([self.cut]))
        return bool(constraint.admits(constraint.measure(bounds)).all())


def ranking_estimates(posterior: Posterior, sampling: Sampling) -> dict[str, Estimate]:
    """ROC AUC and average precision. Cells blur the ranking, so draws give only the spread."""

    def measured(pool: Pool, positives: Floats) -> dict[str, Floats]:
        positives = np.atleast_2d(positives)
        return ranking_measures(np.array([pool.rows - positives, positives]))

    cells, drawn = posterior.pools()
    values = measured(posterior.pool, posterior.positives)
    centres = measured(cells, np.add.reduceat(posterior.positives, posterior.starts))
    draws = [measured(cells, positives) for positives in drawn]
    return {
        name: sampling.interval(
            value.item(), *(np.clip(each[name] + value - centres[name], 0, 1) for each in draws)
        )
        for name, value in values.items()
    }


@dataclass(frozen=True)
class Outlook:
    """What a plan's labels show so far. Intervals are for 95%.

    Attributes
    ----------
    threshold : Estimate
        The best cut, as the score of the last row that it flags.
    estimate : Estimate
        The measure there, on the whole pool.
    regret : float
        How much better the best threshold is expected to be than that one.
    more : int
        A number of further labels: those still planned, or else as many again.
    regret_after_more : float
        About what they would leave of the regret.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(5000) < 0.05
    >>> outlook = cutline.sample(rng.normal(3 * y), 150).after(y).outlook
    >>> outlook.more, outlook.regret_after_more < outlook.regret
    (100, True)
    """

    threshold: Estimate
    estimate: Estimate
    regret: float
    more: int
    regret_after_more: float


def outlook_of(log: LabelLog, goal: Goal, more: int) -> Outlook | None:
    """None until both classes have been seen, and some cut seems to meet the constraints."""
    pool = log.pool
    if not (pool.positives.any() and pool.negatives.any()):
        return None
    posterior = Posterior(pool, log.seed)
    cuts = optima(pool.counts(posterior.positives), goal)
    if not cuts.size:
        return None
    sampling = Sampling(LEVEL, 0, log.seed)
    last_flagged = float(pool.high[max(cuts[0] - 1, 0)]) * (-1 if goal.descending else 1)
    outcomes = PoolOutcomes.of(log, posterior, int(cuts[0]), sampling)
    more = min(more, int(log.unasked.sum()))
    regret = posterior.regret(goal)
    return Outlook(
        threshold=sampling.interval(last_flagged, *posterior.best_thresholds(goal)),
        estimate=outcomes.estimate(goal.measure, goal.zero_division),
        regret=regret,
        more=more,
        regret_after_more=min(_regret_after(posterior, goal, more), regret),
    )


def _regret_after(posterior: Posterior, goal: Goal, more: int) -> float:
    """Rehearsed: rows are drawn as in a round, and labelled by plausible curves."""
    cells = posterior.cells
    shares = np.add.reduceat(later_shares(posterior, goal), posterior.starts)
    rng = np.random.default_rng([posterior.seed, *b"rehearsal"])
    labelled, left = (each.astype(np.intp) for each in (cells.labelled, cells.unlabelled))
    regrets = []
    for curve in rng.choice(posterior.curves, REHEARSALS):
        asked = allotted(shares, labelled, left, more, rng)
        found = rng.binomial(asked, curve)
        later = replace(
            cells, positives=cells.positives + found, negatives=cells.negatives + asked - found
        )
        regrets.append(Posterior(later, posterior.seed).regret(goal))
    return float(mean_of(np.array(regrets)))
