"""Drawing the next round."""

from dataclasses import replace

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.labelling.allocation import allotted, first_shares, later_shares
from cutline.labelling.belief import Belief
from cutline.labelling.checking import best_checks, blind_checks
from cutline.labelling.ledger import Batch, Ledger
from cutline.labelling.proof import Check
from cutline.measures import Goal

# With a guarantee, this share of the labels finds the region, and the rest checks it.
EXPLORING_SHARE = 0.2


def round_sizes(labels: int, rounds: int, goal: Goal) -> tuple[int, ...]:
    """How many rows each round asks for."""
    ends = np.linspace(0, labels, rounds + 1)
    if goal.guarantee is not None and rounds > 1:
        ends = np.r_[np.linspace(0, EXPLORING_SHARE * labels, rounds), labels]
    return tuple(size for size in np.diff(np.ceil(ends).astype(int)).tolist() if size)


def with_round(ledger: Ledger, goal: Goal, size: int, *, is_last: bool) -> Ledger:
    """With the next round's rows. A guarantee is checked once, in the last."""
    number = ledger.batches[-1].round + 1 if ledger.batches else 1
    rng = np.random.default_rng([ledger.seed, number])
    is_checked = any(batch.check for batch in ledger.batches)
    if goal.guarantee is None or is_checked or not is_last:
        return _explored(ledger, goal, number, size, rng)
    strata = ledger.survey.starts
    if ledger.labels:
        checks = best_checks(Belief(ledger.pool, ledger.seed), goal, strata, ledger.unasked, size)
    else:
        exploring = round(EXPLORING_SHARE * size)
        ledger = _explored(ledger, goal, number, exploring, rng)
        checks = blind_checks(ledger.pool, goal, strata, ledger.unasked, size - exploring)
    for check in checks:
        ledger = _with_batch(ledger, number, _at_random(ledger, check, rng), check)
    return ledger


def shares_for(ledger: Ledger, goal: Goal) -> Floats:
    """For each bin, its share of all the labels."""
    if not ledger.labels:
        return first_shares(ledger.pool)
    return later_shares(Belief(ledger.pool, ledger.seed), goal)


def _explored(
    ledger: Ledger, goal: Goal, number: int, size: int, rng: np.random.Generator
) -> Ledger:
    shares = np.add.reduceat(shares_for(ledger, goal), ledger.survey.starts)
    asked = _asked_by_stratum(ledger)
    left = np.array([len(rows) for rows in ledger.survey.reserve]) - asked
    return _with_batch(ledger, number, allotted(shares, asked, left, size, rng), None)


def _at_random(ledger: Ledger, check: Check, rng: np.random.Generator) -> Indices:
    """How a simple random sample falls among the strata. Within one, the reserve is random."""
    starts = ledger.survey.starts
    inside = starts < check.cut if check.side == "top" else starts >= check.cut
    ends = np.cumsum(np.add.reduceat(ledger.unasked, starts) * inside).astype(np.int64)
    drawn = rng.choice(ends[-1], check.size, replace=False)
    return np.bincount(ends.searchsorted(drawn, side="right"), minlength=len(starts))


def _asked_by_stratum(ledger: Ledger) -> Indices:
    survey = ledger.survey
    return np.add.reduceat(survey.pool.rows - ledger.unasked, survey.starts).astype(np.intp)


def _with_batch(ledger: Ledger, number: int, counts: Indices, check: Check | None) -> Ledger:
    parts = zip(ledger.survey.reserve, _asked_by_stratum(ledger), counts, strict=True)
    rows = np.concatenate([reserve[asked : asked + count] for reserve, asked, count in parts])
    return replace(ledger, batches=(*ledger.batches, Batch(number, tuple(rows.tolist()), check)))
