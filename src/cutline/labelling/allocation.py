"""How many rows to ask for in each stratum of ranks."""

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.labelling.belief import Belief
from cutline.labelling.pool import Pool
from cutline.measures import Counts, Goal, Measure

# Before any label, a row's chance falls as 1 / (rank + this), but for a share that is even.
FLAT_RANKS = 20
EVEN_SHARE = 0.15
# After some, the shares that go near the cut, where the estimate is most in doubt, and as before.
NEAR_CUT, FOR_ESTIMATE, AS_BEFORE = 0.35, 0.55, 0.1


def first_shares(pool: Pool) -> Floats:
    by_rank = np.diff(np.log(pool.flagged + FLAT_RANKS))
    return (1 - EVEN_SHARE) * _to_one(by_rank) + EVEN_SHARE * _to_one(pool.rows)


def later_shares(belief: Belief, goal: Goal) -> Floats:
    """For each bin of the pool, its share of all the labels."""
    pool = belief.pool
    cuts = belief.best_cuts(goal)
    if not (cuts.size and pool.positives.any() and pool.negatives.any()):
        return first_shares(pool)
    ends = np.sort(np.r_[belief.starts, len(pool)][cuts])
    is_flagged = 1 - ends.searchsorted(np.arange(len(pool)), side="right") / len(ends)
    # Neyman's allocation: by the number of rows, their deviation, and what each can change.
    noise = pool.rows * np.sqrt(belief.chance * (1 - belief.chance))
    counts = pool.counts(belief.positives).at(ends[len(ends) // 2])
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
