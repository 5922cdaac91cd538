"""The cuts whose constraints hold on the whole pool with a stated probability.

Every constraint improves with more positives above the cut, and with more negatives below it. So
it is enough to bound each of those from below. Labels that were chosen adaptively count only as
what they are: known rows. The other rows are bounded by *checks*, which are simple random samples
of them, through the exact hypergeometric distribution. docs/labelling.md has the whole argument.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.labelling.pool import Pool, up_to
from cutline.measures import Counts, Goal

Side: TypeAlias = Literal["top", "bottom"]
CUTS_AT_ONCE = 64


class Run(NamedTuple):
    """Cuts in the order of testing, and their share of the risk."""

    cuts: Indices
    share: float


@dataclass(frozen=True)
class Check:
    """A simple random sample of the rows above or below a cut that were not yet asked for."""

    side: Side
    cut: int
    size: int


@dataclass(frozen=True)
class Taken:
    """For each bin, how many rows one batch asked for, and how many were found of each class."""

    asked: Floats
    positives: Floats
    negatives: Floats
    check: Check | None


def from_side(side: Side, values: Floats) -> Floats:
    """For each cut, the sum over the bins on that side of it."""
    above = up_to(values)
    return above if side == "top" else above[-1] - above


def risk_of_each(checks: Sequence[Check], guarantee: float) -> float:
    return (1 - guarantee) / max(len({check.side for check in checks}), 1)


def worst_case(flagged: Floats, rows: float, tp: Floats, tn: Floats) -> Counts:
    return Counts(tp, flagged - tp, rows - flagged - tn, tn)


@dataclass(frozen=True)
class Proof:
    """``batches`` are in the order of drawing, in which a side's narrower checks come first."""

    pool: Pool
    batches: Sequence[Taken]
    guarantee: float

    @property
    def checks(self) -> list[Check]:
        return [batch.check for batch in self.batches if batch.check]

    def proven(self, goal: Goal, runs: Sequence[Run]) -> Bools:
        """Each run of cuts is tested in its order, up to its first failure.

        No check's label may have swayed the runs. Each has a share of the risk, and one that
        passes whole hands its share on. A cut that the known labels prove alone is certain.
        """
        pool = self.pool
        known = from_side("top", pool.positives), from_side("bottom", pool.negatives)
        proven = goal.feasible(worst_case(pool.flagged, pool.flagged[-1], *known))
        share = 0.0
        for run, own_share in runs:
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

        def right_in(part: Pool | Taken) -> Floats:
            return from_side(side, part.positives if side == "top" else part.negatives)

        known = right_in(self.pool)
        own = [check for check in self.checks if check.side == side]
        if not own:
            return known[cuts]
        nearer = np.minimum if side == "top" else np.maximum
        within = nearer(cuts, own[-1].cut)
        unasked = from_side(side, self.pool.rows)[within]
        earlier, drawn, found = np.zeros((3, len(cuts)))
        for batch in self.batches:
            check = batch.check
            covers = nearer(within, check.cut) == within if check and check.side == side else False
            asked = from_side(side, batch.asked)[within]
            right = right_in(batch)[within]
            # A blank in a check counts as drawn and not right, which is the worst it could be.
            drawn += np.where(covers, asked, 0)
            found += np.where(covers, right, 0)
            unasked -= np.where(covers, 0, asked)
            earlier += np.where(covers, 0, right)
            if check is own[-1]:
                break
        bound = earlier + least_in_population(unasked, drawn, found, risk)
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
