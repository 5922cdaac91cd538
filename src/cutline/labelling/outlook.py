"""How well the labels so far fix the threshold, and what more of them would buy."""

from dataclasses import dataclass, replace

import numpy as np

from cutline.labelling.allocation import allotted, later_shares
from cutline.labelling.belief import Belief
from cutline.labelling.ledger import Ledger
from cutline.labelling.pool_outcomes import PoolOutcomes
from cutline.measures import Goal
from cutline.measures.averages import mean_of
from cutline.search.exact import optima
from cutline.uncertainty.estimate import Estimate, Sampling

LEVEL = 0.95
REHEARSALS = 8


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


def outlook_of(ledger: Ledger, goal: Goal, more: int) -> Outlook | None:
    """None until both classes have been seen, and some cut seems to meet the constraints."""
    pool = ledger.pool
    if not (pool.positives.any() and pool.negatives.any()):
        return None
    belief = Belief(pool, ledger.seed)
    cuts = optima(pool.counts(belief.positives), goal)
    if not cuts.size:
        return None
    sampling = Sampling(LEVEL, 0, ledger.seed)
    last_flagged = float(pool.high[max(cuts[0] - 1, 0)]) * (-1 if goal.descending else 1)
    outcomes = PoolOutcomes.of(ledger, belief, int(cuts[0]), sampling)
    more = min(more, int(ledger.unasked.sum()))
    regret = belief.regret(goal)
    return Outlook(
        threshold=sampling.interval(last_flagged, *belief.best_thresholds(goal)),
        estimate=outcomes.estimate(goal.measure, goal.zero_division),
        regret=regret,
        more=more,
        regret_after_more=min(_regret_after(belief, goal, more), regret),
    )


def _regret_after(belief: Belief, goal: Goal, more: int) -> float:
    """Rehearsed: rows are drawn as in a round, and labelled by plausible curves."""
    cells = belief.cells
    shares = np.add.reduceat(later_shares(belief, goal), belief.starts)
    rng = np.random.default_rng([belief.seed, *b"rehearsal"])
    labelled, left = (each.astype(np.intp) for each in (cells.labelled, cells.unlabelled))
    regrets = []
    for curve in rng.choice(belief.curves, REHEARSALS):
        asked = allotted(shares, labelled, left, more, rng)
        found = rng.binomial(asked, curve)
        later = replace(
            cells, positives=cells.positives + found, negatives=cells.negatives + asked - found
        )
        regrets.append(Belief(later, belief.seed).regret(goal))
    return float(mean_of(np.array(regrets)))
