"""A plan's rounds: which rows to draw next, what the labels show, and what more would buy."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cutline.active.guarantee import Check, best_checks, blind_checks
from cutline.active.log import Batch, LabelLog
from cutline.active.pool import Pool, Posterior
from cutline.arrays import Floats, Indices
from cutline.inference.estimate import Estimate, Sampling
from cutline.inference.outcomes import Outcomes
from cutline.inference.ranking import ranking_measures
from cutline.measures import Counts, Goal, Measure, ZeroDivision
from cutline.measures.averages import mean_of, over_two_classes
from cutline.measures.goal import Constraint
from cutline.search.exact import optima

# Before any label, a row's chance falls as 1 / (rank + this), but for a share that is even.
FLAT_RANKS = 20
EVEN_SHARE = 0.15
# After some, the shares that go near the cut, where the estimate is most in doubt, and as before.
NEAR_CUT, FOR_ESTIMATE, AS_BEFORE = 0.35, 0.55, 0.1

# With a guarantee, this share of the labels finds the region, and the rest checks it.
EXPLORING_SHARE = 0.2
LEVEL = 0.95
REHEARSALS = 8


def first_shares(pool: Pool) -> Floats:
    by_rank = np.diff(np.log(pool.flagged + FLAT_RANKS))
    return (1 - EVEN_SHARE) * _to_one(by_rank) + EVEN_SHARE * _to_one(pool.rows)


def later_shares(posterior: Posterior, goal: Goal) -> Floats:
    """For each bin of the pool, its share of all the labels."""
    pool = posterior.pool
    has_both_classes = pool.positives.any() and pool.negatives.any()
    if not (has_both_classes and (cuts := posterior.best_cuts(goal)).size):
        return first_shares(pool)
    ends = np.sort(np.r_[posterior.starts, len(pool)][cuts])
    is_flagged = 1 - ends.searchsorted(np.arange(len(pool)), side="right") / len(ends)
    # Neyman's allocation: by the number of rows, their deviation, and what each can change.
    noise = pool.rows * np.sqrt(posterior.chance * (1 - posterior.chance))
    counts = pool.counts(posterior.positives).at(ends[len(ends) // 2])
    measures = [goal.measure, *(constraint.measure for constraint in goal.constraints)]
    sway = sum(_to_one(noise * _sway(measure, counts, is_flagged)) for measure in measures)
    near_cut = noise * np.sqrt(is_flagged * (1 - is_flagged))
    shares = NEAR_CUT * _to_one(near_cut) + FOR_ESTIMATE * _to_one(np.asarray(sway))
    return _to_one(shares + AS_BEFORE * first_shares(pool))


def _sway(measure: Measure, counts: Counts, is_flagged: Floats) -> Floats:
    """How much the measure moves if one row turns out positive, by how likely it is flagged."""
    turned = counts.plus(Counts(*np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]) * 1e-3))
    with np.errstate(invalid="ignore"):
        flagged, unflagged = np.nan_to_num(np.abs(measure(turned) - measure(counts)), posinf=0)
    return np.asarray(flagged * is_flagged + unflagged * (1 - is_flagged))


def _to_one(values: Floats) -> Floats:
    return np.asarray(values / (values.sum() or 1))


def allotted(
    shares: Floats, asked: Indices, left: Indices, count: int, rng: np.random.Generator
) -> Indices:
    """``count`` more rows, which bring each stratum's total as near to its share as they can.

    A stratum that has more than its share gets none, and none gets more than it has ``left``.
    """
    shares = np.maximum(shares, 1e-9)
    low, high = 0.0, float(((asked + left) / shares).max())
    for _ in range(100):
        middle = (low + high) / 2
        is_enough = np.clip(shares * middle - asked, 0, left).sum() >= count
        low, high = (low, middle) if is_enough else (middle, high)
    wanted = np.clip(shares * high - asked, 0, left)
    # Fractions are carried from stratum to stratum, from a random start.
    reached = np.floor(np.cumsum(wanted) + rng.uniform(1e-6, 1 - 1e-6))
    return np.diff(np.minimum(reached, count), prepend=0).astype(np.intp)


def round_sizes(labels: int, rounds: int, goal: Goal) -> tuple[int, ...]:
    """How many rows each round asks for."""
    ends = np.linspace(0, labels, rounds + 1)
    if goal.guarantee is not None and rounds > 1:
        ends = np.r_[np.linspace(0, EXPLORING_SHARE * labels, rounds), labels]
    return tuple(size for size in np.diff(np.ceil(ends).astype(int)).tolist() if size)


def with_round(log: LabelLog, goal: Goal, size: int, *, is_last: bool) -> LabelLog:
    """With the next round's rows. A guarantee is checked once, in the last."""
    number = log.batches[-1].round + 1 if log.batches else 1
    rng = np.random.default_rng([log.seed, number])
    is_checked = any(batch.check for batch in log.batches)
    if goal.guarantee is None or is_checked or not is_last:
        return _explored(log, goal, number, size, rng)
    strata = log.survey.starts
    if log.labels:
        checks = best_checks(Posterior(log.pool, log.seed), goal, strata, log.unasked, size)
    else:
        exploring = round(EXPLORING_SHARE * size)
        log = _explored(log, goal, number, exploring, rng)
        checks = blind_checks(log.pool, goal, strata, log.unasked, size - exploring)
    for check in checks:
        log = _with_batch(log, number, _at_random(log, check, rng), check)
    return log


def _explored(
    log: LabelLog, goal: Goal, number: int, size: int, rng: np.random.Generator
) -> LabelLog:
    shares = np.add.reduceat(later_shares(Posterior(log.pool, log.seed), goal), log.survey.starts)
    asked = _asked_by_stratum(log)
    left = np.array([len(rows) for rows in log.survey.reserve]) - asked
    return _with_batch(log, number, allotted(shares, asked, left, size, rng), None)


def _at_random(log: LabelLog, check: Check, rng: np.random.Generator) -> Indices:
    """How a simple random sample falls among the strata. Within one, the reserve is random."""
    starts = log.survey.starts
    inside = starts < check.cut if check.side == "top" else starts >= check.cut
    ends = np.cumsum(np.add.reduceat(log.unasked, starts) * inside).astype(np.int64)
    drawn = rng.choice(ends[-1], check.size, replace=False)
    return np.bincount(ends.searchsorted(drawn, side="right"), minlength=len(starts))


def _asked_by_stratum(log: LabelLog) -> Indices:
    survey = log.survey
    return np.add.reduceat(survey.pool.rows - log.unasked, survey.starts).astype(np.intp)


def _with_batch(log: LabelLog, number: int, counts: Indices, check: Check | None) -> LabelLog:
    parts = zip(log.survey.reserve, _asked_by_stratum(log), counts, strict=True)
    rows = np.concatenate([reserve[asked : asked + count] for reserve, asked, count in parts])
    return replace(log, batches=(*log.batches, Batch(number, tuple(rows.tolist()), check)))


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
            value.item(),
            *(np.clip(measures[name] + value - centres[name], 0, 1) for measures in draws),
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
    """The expected regret after ``more`` labels, by simulation.

    Rows are drawn as in a real round, and their labels from the posterior's curves.
    """
    cells = posterior.cells
    shares = np.add.reduceat(later_shares(posterior, goal), posterior.starts)
    rng = np.random.default_rng([posterior.seed, *b"rehearsal"])
    labelled, left = (counts.astype(np.intp) for counts in (cells.labelled, cells.unlabelled))
    regrets = []
    for curve in rng.choice(posterior.curves, REHEARSALS):
        asked = allotted(shares, labelled, left, more, rng)
        new_positives = rng.binomial(asked, curve)
        later = replace(
            cells,
            positives=cells.positives + new_positives,
            negatives=cells.negatives + asked - new_positives,
        )
        regrets.append(Posterior(later, posterior.seed).regret(goal))
    return float(mean_of(np.array(regrets)))
