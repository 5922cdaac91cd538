"""A guarantee for a pool: the hypergeometric test, where to draw for it, and in which order.

Every constraint improves with more positives above the cut, and with more negatives below it. So
it is enough to bound each of those from below. Labels that were chosen adaptively count only as
what they are: known rows. The other rows are bounded by *checks*, which are simple random samples
of them, through the exact hypergeometric distribution. docs/methods.md has the whole argument.

Where to draw, and the order of the tests, are settled by the labels that came before any check.
They affect only how good a rule can be proven, never whether the proof holds, so approximations
will do.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from statistics import NormalDist
from typing import Literal, TypeAlias

import numpy as np

from cutline.active.pool import Pool, Posterior, up_to
from cutline.arrays import Bools, Floats, Indices
from cutline.measures import Counts, Goal

Side: TypeAlias = Literal["top", "bottom"]
CUTS_AT_ONCE = 64

TOP_SHARES = (1, 0.7, 0.3, 0)
BLIND_CHECKS = 4
# Runs of tests start at the best cuts with these shares of the highest chance of passing, and each
# has this share of the risk.
STARTS = {0.999: 0.8, 0.8: 0.2}


@dataclass(frozen=True)
class Check:
    """A simple random sample of the rows above or below a cut that were not yet asked for."""

    side: Side
    cut: int
    size: int


def from_side(side: Side, values: Floats) -> Floats:
    """For each cut, the sum over the bins on that side of it."""
    above = up_to(values)
    return above if side == "top" else above[-1] - above


def risk_of_each(checks: Sequence[Check], guarantee: float) -> float:
    return (1 - guarantee) / max(len({check.side for check in checks}), 1)


def worst_case(flagged: Floats, rows: float, tp: Floats, tn: Floats) -> Counts:
    return Counts(tp, flagged - tp, rows - flagged - tn, tn)


@dataclass(frozen=True)
class HypergeometricTest:
    """Each of the ``batches`` is the rows that were asked for together, and their check if any.

    They are in the order of drawing, in which a side's narrower checks come first.
    """

    pool: Pool
    batches: Sequence[tuple[Pool, Check | None]]
    guarantee: float

    @property
    def checks(self) -> list[Check]:
        return [check for _, check in self.batches if check]

    def proven(self, goal: Goal, runs: Sequence[Indices]) -> Bools:
        """Each run of cuts is tested in its order, up to its first failure.

        No check's label may have swayed the runs. Each has a share of the risk, and one that
        passes whole hands its share on. A cut that the known labels prove alone is certain.
        """
        pool = self.pool
        known = from_side("top", pool.positives), from_side("bottom", pool.negatives)
        proven = goal.feasible(worst_case(pool.flagged, pool.flagged[-1], *known))
        share = 0.0
        for run, own_share in zip(runs, STARTS.values(), strict=False):
            share += own_share
            passed = self._passing(goal, run, share)
            proven[run[:passed]] = True
            if passed < len(run):
                share = 0.0
        return proven

    def _passing(self, goal: Goal, run: Indices, share: float) -> int:
        for start in range(0, len(run), CUTS_AT_ONCE):
            passed = goal.feasible(self.bounds(run[start : start + CUTS_AT_ONCE], share))
            if not passed.all():
                return start + int(passed.argmin())
        return len(run)

    def bounds(self, cuts: Indices, share: float = 1.0) -> Counts:
        """For each cut alone, counts that the true ones are as good as, at this share of risk."""
        risk = share * risk_of_each(self.checks, self.guarantee)
        tp = self._least("top", cuts, risk)
        tn = self._least("bottom", cuts, risk)
        return worst_case(self.pool.flagged[cuts], self.pool.flagged[-1], tp, tn)

    def _least(self, side: Side, cuts: Indices, risk: float) -> Floats:
        """A lower bound on the rows decided rightly: positives above, or negatives below."""

        def right_in(part: Pool) -> Floats:
            return from_side(side, part.positives if side == "top" else part.negatives)

        known = right_in(self.pool)
        side_checks = [check for check in self.checks if check.side == side]
        if not side_checks:
            return known[cuts]
        nearer = np.minimum if side == "top" else np.maximum
        within = nearer(cuts, side_checks[-1].cut)
        unasked = from_side(side, self.pool.rows)[within]
        earlier, drawn, drawn_right = np.zeros((3, len(cuts)))
        for batch, check in self.batches:
            covers = nearer(within, check.cut) == within if check and check.side == side else False
            asked = from_side(side, batch.rows)[within]
            right = right_in(batch)[within]
            # A blank in a check counts as drawn and not right, which is the worst it could be.
            drawn += np.where(covers, asked, 0)
            drawn_right += np.where(covers, right, 0)
            unasked -= np.where(covers, 0, asked)
            earlier += np.where(covers, 0, right)
            if check is side_checks[-1]:
                break
        bound = earlier + least_in_population(unasked, drawn, drawn_right, risk)
        return np.maximum(bound + known[cuts] - known[within], known[cuts])


def least_in_population(size: Floats, drawn: Floats, found: Floats, risk: float) -> Floats:
    """The fewest hits among ``size`` rows for which finding so many in a sample is plausible."""
    too_few = found - 1
    enough = size - (drawn - found)
    while (is_open := enough - too_few > 1).any():
        middle = np.where(is_open, (too_few + enough) // 2, enough)
        is_plausible = _chance_of_at_least(found, size, middle, drawn) > risk
        enough = np.where(is_open & is_plausible, middle, enough)
        too_few = np.where(is_open & ~is_plausible, middle, too_few)
    return np.asarray(enough)


def _chance_of_at_least(found: Floats, size: Floats, hits: Floats, drawn: Floats) -> Floats:
    """The hypergeometric tail. SciPy's takes a hundred times as long for pools of some sizes."""
    from scipy.special import gammaln

    def log_ways(whole: Floats, part: Floats) -> Floats:
        return np.asarray(gammaln(whole + 1) - gammaln(part + 1) - gammaln(whole - part + 1))

    # The sum runs over the misses, which are usually the fewer.
    misses = np.arange((drawn - found).max() + 1)[:, None]
    ways = log_ways(size - hits, misses) + log_ways(hits, drawn - misses) - log_ways(size, drawn)
    return np.asarray(np.where(misses <= drawn - found, np.exp(ways), 0).sum(axis=0))


def best_checks(
    posterior: Posterior, goal: Goal, strata: Indices, unasked: Floats, size: int
) -> list[Check]:
    """The checks after which the best proven cut is expected to be best."""
    merit = goal.merit(posterior.counts)
    finite = merit[np.isfinite(merit)]
    no_rule = finite.min() if finite.size else 0
    passes = _Rehearsal(posterior, goal)

    def worth(checks: list[Check]) -> float:
        passed = passes(checks)
        start = _best_among_likely(passed.mean(axis=0), merit.mean(axis=0), next(iter(STARTS)))
        best = np.where(passed, merit, no_rule).max(axis=1)
        return float(np.where(passed[:, start], best, no_rule).mean())

    return max(_candidates(posterior, goal, strata, unasked, size), key=worth)


def _candidates(
    posterior: Posterior, goal: Goal, strata: Indices, unasked: Floats, size: int
) -> Iterator[list[Check]]:
    edges = np.r_[strata, len(posterior.pool)]
    best = np.r_[posterior.starts, len(posterior.pool)][posterior.best_cuts(goal)]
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
    shares_of = {
        test.whole for constraint in goal.constraints if (test := constraint.measure.exact_test)
    }
    # Accuracy counts the right decisions on both sides of the cut.
    needs_both = any(constraint.measure.has_a_peak for constraint in goal.constraints)
    needs_top = needs_both or bool(shares_of - {"unflagged"})
    needs_bottom = needs_both or bool(shares_of - {"flagged", "total"})
    bottom_size = size // (1 + needs_top) if needs_bottom else 0
    sizes = np.diff(np.linspace(0, size - bottom_size, BLIND_CHECKS + 1).astype(int))
    edges = np.r_[strata, len(pool)]
    above = from_side("top", unasked)[edges]
    reach = np.geomspace(max(sizes[0], 1) * 2, max(above[-1] / 4, 1), BLIND_CHECKS)
    reach = np.minimum(np.maximum(np.sort(reach), np.cumsum(sizes)), above[-1])
    cuts = edges[above.searchsorted(reach)]
    checks = [
        Check("top", *cut_and_size)
        for cut_and_size in zip(cuts.tolist(), sizes.tolist(), strict=True)
    ]
    return [check for check in (*checks, Check("bottom", 0, bottom_size)) if check.size]


def testing_runs(posterior: Posterior, goal: Goal, checks: Sequence[Check]) -> list[Indices]:
    """From a cut that is nearly sure to pass, on towards the cuts that the measure prefers.

    The way is parted at a few bolder cuts, so that one early failure does not end the testing.
    """
    chance = _Rehearsal(posterior, goal)(checks).mean(axis=0)
    merit = goal.merit(posterior.counts).mean(axis=0)
    starts = [_best_among_likely(chance, merit, share) for share in STARTS]
    first = starts[0]
    # Where no cut is better, the way is that on which the chance of passing stays higher.
    earlier = merit[: first + 1].max(), chance[: first + 1].sum()
    later = merit[first:].max(), chance[first:].sum()
    way = 1 if later >= earlier else -1
    cuts = np.r_[posterior.starts, len(posterior.pool)][starts]
    order = np.arange(len(posterior.pool) + 1)[cuts[0] :: way]
    places = np.maximum((cuts - cuts[0]) * way, 0)
    return np.split(order, np.maximum.accumulate(places)[1:])


def _best_among_likely(chance: Floats, merit: Floats, share: float) -> int:
    likely = np.flatnonzero(chance >= share * chance.max())
    return int(likely[merit[likely].argmax()])


class _Rehearsal:
    """Which cuts of the cells would pass some checks, in each plausible pool."""

    def __init__(self, posterior: Posterior, goal: Goal) -> None:
        self.posterior = posterior
        self.goal = goal
        self.least = cache(self._least)

    def __call__(self, checks: Sequence[Check]) -> Bools:
        assert self.goal.guarantee is not None
        z = NormalDist().inv_cdf(1 - risk_of_each(checks, self.goal.guarantee))
        tp = self.least("top", tuple(check for check in checks if check.side == "top"), z)
        tn = self.least("bottom", tuple(check for check in checks if check.side == "bottom"), z)
        flagged = self.posterior.cells.flagged
        return self.goal.feasible(worst_case(flagged, flagged[-1], tp, tn))

    def _least(self, side: Side, checks: tuple[Check, ...], z: float) -> Floats:
        cells = self.posterior.cells
        counts = self.posterior.counts
        known = from_side(side, cells.positives if side == "top" else cells.negatives)
        right = (counts.tp if side == "top" else counts.tn) - known
        if not checks:
            return np.asarray(known + 0 * right)
        unlabelled = from_side(side, cells.unlabelled)
        reaches = from_side(side, self.posterior.pool.unlabelled)[[check.cut for check in checks]]
        rate = sum(
            c.size / reach * (unlabelled <= reach) for c, reach in zip(checks, reaches, strict=True)
        )
        noise = np.random.default_rng([self.posterior.seed, *side.encode()]).normal(
            size=(len(right), 1)
        )
        least = unlabelled * _wilson(
            right / np.maximum(unlabelled, 1), unlabelled, np.asarray(rate), noise, z
        )
        # Beyond the widest check, a cut keeps what was proven inside it.
        inward = slice(None) if side == "top" else slice(None, None, -1)
        least = np.where(rate, least, np.maximum.accumulate(least[:, inward], axis=1)[:, inward])
        return np.asarray(known + least)


def _wilson(share: Floats, rows: Floats, rate: Floats, noise: Floats, z: float) -> Floats:
    """The lower limit for a share, were a sample drawn at this rate, with this error."""
    unit = np.maximum(1 - rate, 0) / np.maximum(rate * rows, 1e-9)
    seen = np.clip(share + noise * np.sqrt(share * (1 - share) * unit), 0, 1)
    seen = np.maximum(seen - unit / 2, 0)
    reach = z * np.sqrt(seen * (1 - seen) * unit + (z * unit / 2) ** 2)
    return np.maximum(seen + z**2 * unit / 2 - reach, 0) / (1 + z**2 * unit)
