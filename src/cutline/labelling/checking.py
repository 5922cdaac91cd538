"""Where to draw a guarantee's checks, and in which order to test the cuts.

Both are settled by the labels that came before any check. They affect only how good a rule can be
proven, never whether the proof holds, so approximations will do.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from statistics import NormalDist

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.labelling.belief import Belief
from cutline.labelling.pool import Pool
from cutline.labelling.proof import Check, Run, Side, from_side, risk_of_each, worst_case
from cutline.measures import Goal

TOP_SHARES = (1, 0.7, 0.3, 0)
BLIND_CHECKS = 4
# Runs of tests start at the best cuts with these shares of the highest chance of passing, and each
# has this share of the risk.
STARTS = {0.999: 0.8, 0.8: 0.2}


def best_checks(
    belief: Belief, goal: Goal, strata: Indices, unasked: Floats, size: int
) -> list[Check]:
    """The checks after which the best proven cut is expected to be best."""
    merit = goal.merit(belief.counts)
    finite = merit[np.isfinite(merit)]
    no_rule = finite.min() if finite.size else 0
    passes = _Rehearsal(belief, goal)

    def worth(checks: list[Check]) -> float:
        passed = passes(checks)
        start = _best_among_likely(passed.mean(axis=0), merit.mean(axis=0), next(iter(STARTS)))
        best = np.where(passed, merit, no_rule).max(axis=1)
        return float(np.where(passed[:, start], best, no_rule).mean())

    return max(_candidates(belief, goal, strata, unasked, size), key=worth)


def _candidates(
    belief: Belief, goal: Goal, strata: Indices, unasked: Floats, size: int
) -> Iterator[list[Check]]:
    edges = np.r_[strata, len(belief.pool)]
    best = np.r_[belief.starts, len(belief.pool)][belief.best_cuts(goal)]
    likely = np.quantile(best, [0.1, 0.3, 0.5, 0.7, 0.85, 0.95]) if best.size else np.zeros(1)
    above = from_side("top", unasked)[edges]
    for top_size in sorted({round(share * size) for share in TOP_SHARES}, reverse=True):
        bottom_size = size - top_size
        tops = np.unique(np.maximum(edges.searchsorted(likely), above.searchsorted(top_size)))
        lows = above.searchsorted(above[-1] * np.array([0, 1 / 8, 1 / 2]))
        last = above.searchsorted(above[-1] - size, side="right") - 1
        bottoms = np.unique(np.minimum(lows, last))
        for top, bottom in product(tops if top_size else [0], bottoms if bottom_size else [0]):
            checks = (
                Check("top", int(edges[top]), top_size),
                Check("bottom", int(edges[bottom]), bottom_size),
            )
            yield [check for check in checks if check.size]


def blind_checks(
    pool: Pool, goal: Goal, strata: Indices, unasked: Floats, size: int
) -> list[Check]:
    """With no label to go by: ever wider checks of the top, and one of all rows for the bottom."""
    shares_of = {test.whole for each in goal.constraints if (test := each.measure.exact_test)}
    needs_top = bool(shares_of - {"unflagged"})
    needs_bottom = bool(shares_of - {"flagged", "total"})
    bottom_size = size // (1 + needs_top) if needs_bottom else 0
    sizes = np.diff(np.linspace(0, size - bottom_size, BLIND_CHECKS + 1).astype(int))
    edges = np.r_[strata, len(pool)]
    above = from_side("top", unasked)[edges]
    reach = np.geomspace(max(sizes[0], 1) * 2, max(above[-1] / 4, 1), BLIND_CHECKS)
    reach = np.minimum(np.maximum(np.sort(reach), np.cumsum(sizes)), above[-1])
    cuts = edges[above.searchsorted(reach)]
    checks = [Check("top", *each) for each in zip(cuts.tolist(), sizes.tolist(), strict=True)]
    return [check for check in (*checks, Check("bottom", 0, bottom_size)) if check.size]


def testing_runs(belief: Belief, goal: Goal, checks: Sequence[Check]) -> list[Run]:
    """From a cut that is nearly sure to pass, on towards the cuts that the measure prefers.

    The way is parted at a few bolder cuts, so that bad luck at the start does not lose all.
    """
    chance = _Rehearsal(belief, goal)(checks).mean(axis=0)
    merit = goal.merit(belief.counts).mean(axis=0)
    starts = [_best_among_likely(chance, merit, share) for share in STARTS]
    first = starts[0]
    # Where no cut is better, the way is that on which the chance of passing stays higher.
    earlier = merit[: first + 1].max(), chance[: first + 1].sum()
    later = merit[first:].max(), chance[first:].sum()
    cuts = np.r_[belief.starts, len(belief.pool)][starts]
    order = (
        np.arange(cuts[0], len(belief.pool) + 1) if later >= earlier else np.arange(cuts[0], -1, -1)
    )
    places = np.maximum((cuts - cuts[0]) * (1 if later >= earlier else -1), 0)
    parts = np.split(order, np.maximum.accumulate(places)[1:])
    return [Run(*each) for each in zip(parts, STARTS.values(), strict=True)]


def _best_among_likely(chance: Floats, merit: Floats, share: float) -> int:
    likely = np.flatnonzero(chance >= share * chance.max())
    return int(likely[merit[likely].argmax()])


class _Rehearsal:
    """Which cuts of the cells would pass some checks, in each plausible pool."""

    def __init__(self, belief: Belief, goal: Goal) -> None:
        self.belief = belief
        self.goal = goal
        self.least = cache(self._least)

    def __call__(self, checks: Sequence[Check]) -> Bools:
        assert self.goal.guarantee is not None
        z = NormalDist().inv_cdf(1 - risk_of_each(checks, self.goal.guarantee))
        tp = self.least("top", tuple(check for check in checks if check.side == "top"), z)
        tn = self.least("bottom", tuple(check for check in checks if check.side == "bottom"), z)
        flagged = self.belief.cells.flagged
        return self.goal.feasible(worst_case(flagged, flagged[-1], tp, tn))

    def _least(self, side: Side, checks: tuple[Check, ...], z: float) -> Floats:
        cells = self.belief.cells
        counts = self.belief.counts
        known = from_side(side, cells.positives if side == "top" else cells.negatives)
        right = (counts.tp if side == "top" else counts.tn) - known
        if not checks:
            return np.asarray(known + 0 * right)
        unlabelled = from_side(side, cells.unlabelled)
        reaches = from_side(side, self.belief.pool.unlabelled)[[check.cut for check in checks]]
        rate = sum(
            c.size / reach * (unlabelled <= reach) for c, reach in zip(checks, reaches, strict=True)
        )
        luck = np.random.default_rng([self.belief.seed, *side.encode()]).normal(
            size=(len(right), 1)
        )
        least = unlabelled * _wilson(
            right / np.maximum(unlabelled, 1), unlabelled, np.asarray(rate), luck, z
        )
        # Beyond the widest check, a cut keeps what was proven inside it.
        inward = slice(None) if side == "top" else slice(None, None, -1)
        least = np.where(rate, least, np.maximum.accumulate(least[:, inward], axis=1)[:, inward])
        return np.asarray(known + least)


def _wilson(share: Floats, rows: Floats, rate: Floats, luck: Floats, z: float) -> Floats:
    """The lower limit for a share, were a sample drawn at this rate with this much luck."""
    unit = np.maximum(1 - rate, 0) / np.maximum(rate * rows, 1e-9)
    seen = np.clip(share + luck * np.sqrt(share * (1 - share) * unit), 0, 1)
    seen = np.maximum(seen - unit / 2, 0)
    reach = z * np.sqrt(seen * (1 - seen) * unit + (z * unit / 2) ** 2)
    return np.maximum(seen + z**2 * unit / 2 - reach, 0) / (1 + z**2 * unit)
