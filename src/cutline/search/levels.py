"""Rules that first learn a number for each row from the labels, and then cut that number.

At the best thresholds, the last row that each key flags is as likely to be positive as any other
key's. So curves put all keys' scores on one scale of *levels*, the log-odds of a positive, which is
then cut like any score. With costs by row, the number may be the expected saving instead.

A guarantee's tests are valid only for rules that were learnt without the tested rows. So under a
guarantee, some rows are set apart to learn from, and the others are tested.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from cutline.arrays import Array, Bools, Floats, Indices
from cutline.data.checked import MAX_UNITS
from cutline.data.shuffle import Shuffle
from cutline.errors import InfeasibleError
from cutline.measures import Goal
from cutline.search.choice import choose
from cutline.search.curves import Pooled, fit_calibration
from cutline.search.evidence import thinned_by_cluster
from cutline.search.exact import place_threshold, refuse_infeasible, short_decimal
from cutline.search.pvalues import proportion_of
from cutline.search.refusal import in_context, refusal
from cutline.search.requirements import admit
from cutline.tally.sources import Resolved, Rows
from cutline.tally.tally import ScoreScale, Tally

# In log-odds, added over a curve's whole length. It makes flat stretches rise, so that the curve
# can be inverted, and is too small to matter otherwise.
SLIGHT_RISE = 1e-3
# The weight in the isotonic regression of knots that hold none of the key's rows. It is negligible,
# so that they cannot flatten the curve at the key's own scores.
SLIGHT_WEIGHT = 1e-6

# Evenly spaced knots that carry a borrowed curve across the whole range of scores. More would
# follow that curve more closely where the key has no rows.
POOLED_KNOTS = 33
# Under a guarantee, the share of rows to learn from. More gives better curves and weaker tests.
LEARNING_SHARE = 1 / 3


class LevelCut(NamedTuple):
    """A threshold on levels, with the highest unflagged level and the lowest flagged one."""

    below: float
    level: float
    above: float


@dataclass(frozen=True)
class LevelCurve:
    """A strictly increasing, piecewise linear map from a key's scores to levels.

    ``knots`` are scores times ``factor``, whose sign makes higher knots the first to be flagged.
    """

    knots: Floats
    levels: Floats
    factor: float
    scale: ScoreScale

    @classmethod
    def of(cls, rows: Rows, goal: Goal, pooled: Pooled | None = None) -> Self:
        from scipy.optimize import isotonic_regression

        tally = by_worth(rows, goal)
        # Quartered, so that the distance between any two knots is finite.
        factor = 0.25 if goal.descending else -0.25
        # A key that borrows has a curve beyond its own few scores too.
        ends = np.array([rows.scale.low, rows.scale.high], dtype=float) * factor
        others = np.linspace(ends[0], ends[1], POOLED_KNOTS) if pooled else ends
        knots = np.unique(np.r_[tally.centres * factor, others])
        log_odds = fit_calibration(tally, rows.scale, pooled).log_odds_of(knots / factor)
        # The borrowed part of the curve must not flatten the part that the key's rows support.
        weights = np.where(np.isin(knots, tally.centres * factor), 1, SLIGHT_WEIGHT)
        levels = isotonic_regression(log_odds, weights=weights).x + np.linspace(
            0, SLIGHT_RISE, len(knots)
        )
        return cls(knots, levels, factor, rows.scale)

    def levels_of(self, scores: Array) -> Floats:
        return np.asarray(np.interp(scores * np.float64(self.factor), self.knots, self.levels))

    def threshold(self, cut: LevelCut) -> float:
        """The score at which this key reaches a level."""
        sign = math.copysign(1, self.factor)
        if cut.level > self.levels[-1]:
            return sign * math.inf
        if cut.level <= self.levels[0]:
            return -sign * math.inf
        below, aim, above = (np.interp(cut, self.levels, self.knots) / abs(self.factor)).tolist()
        if self.scale.whole:
            aim = math.ceil(aim)
        elif below < above:
            aim = short_decimal(below, above, np.float64, aim)
        return float(sign * aim) or 0.0


def by_worth(rows: Rows, goal: Goal) -> Tally:
    """A tally in which, with costs by row, each row weighs what getting it wrong would cost."""
    if rows.amounts is not None and rows.amounts.any():
        worth = rows.amounts * (1.0 if rows.weights is None else rows.weights)
        rows = replace(rows, weights=worth, amounts=None).take(worth > 0)
    return rows.by_score().facing(descending=goal.descending)


def scale_of_levels(levels: Floats) -> ScoreScale:
    """A scale that never takes levels for probabilities, even if they lie between 0 and 1."""
    return ScoreScale(min(levels.min(), -1.0), levels.max(), levels.dtype, whole=False)


@dataclass(frozen=True)
class RowSplit:
    """Which rows a rule learns from, and which test it. Without a guarantee, all rows do both.

    If a guarantee is tested by cluster, ``pools`` has the independent unit of each testing row.
    """

    learning: Bools
    testing: Bools
    pools: Indices | None = None

    @classmethod
    def whole(cls, n_rows: int) -> Self:
        everything = np.ones(n_rows, dtype=bool)
        return cls(everything, everything)

    @classmethod
    def of(cls, truth: Bools, goal: Goal, shuffled: Callable[[], Shuffle]) -> Self:
        """Split the rows if there is a guarantee. Only then is ``shuffled`` called, as it sorts."""
        if goal.guarantee is None:
            return cls.whole(len(truth))
        shuffle = shuffled()
        is_apart = shuffle.first(LEARNING_SHARE)
        if is_apart.all():
            unit = "group" if shuffle.is_clustered else "row"
            raise refusal(f"One {unit} cannot give a guarantee.", f"Label more {unit}s.")
        if shuffle.is_clustered:
            return cls(is_apart, ~is_apart, shuffle.take(~is_apart).dealt(MAX_UNITS))
        # If every constraint is a rate within one class, no test counts the other class. With
        # independent rows, all of that class can then be learnt from.
        wholes = {proportion_of(constraint).whole for constraint in goal.constraints}
        if wholes == {"negatives"}:
            return cls(is_apart | truth, ~is_apart)
        if wholes == {"positives"}:
            return cls(is_apart | ~truth, ~is_apart)
        return cls(is_apart, ~is_apart)


@contextmanager
def explaining_the_split(goal: Goal) -> Iterator[None]:
    """A refusal counts only the testing rows, so it must say where the others went."""
    try:
        yield
    except InfeasibleError as error:
        if goal.guarantee is None:
            raise
        opening = "A third of the rows shape this rule, and the rest must guarantee it. "
        raise in_context(error, opening) from None


def cut_levels(rows: Rows, levels: Floats, split: RowSplit, goal: Goal) -> LevelCut:
    """The best cut of the testing rows' levels, or of any other number that was learnt for each."""
    goal = replace(goal, direction="higher").for_learnt_scores()
    rows, tally = _tallied(rows, levels, split)
    with explaining_the_split(goal):
        allowed = None if split.pools is None else _allowed(rows, tally, split, goal)
        choice = choose(Resolved(tally), tally, rows.scale, goal, allowed)
    edges = np.r_[np.inf, tally.low, -np.inf]
    return LevelCut(edges[choice.cut + 1], choice.threshold, edges[choice.cut])


def least_saving(rows: Rows, savings: Floats, split: RowSplit, goal: Goal) -> float:
    """The expected saving from which a row is flagged.

    `exact` takes the best cut on these rows. `smooth` trusts the savings: it takes 0 if the
    constraints allow that, and otherwise the allowed cut with the greatest total saving.
    """
    if goal.method == "exact":
        return cut_levels(rows, savings, split, goal).level
    rows, tally = _tallied(rows, savings, split)
    with explaining_the_split(goal):
        allowed = _allowed(
            rows, tally, split, replace(goal, direction="higher").for_learnt_scores()
        )
    if allowed[tally.cut_at(0.0)]:
        return 0.0
    saved = np.r_[0, np.cumsum(tally.low * tally.weight.sum(axis=0))]
    return place_threshold(tally, int(np.where(allowed, saved, -np.inf).argmax()), rows.scale)


def _tallied(rows: Rows, levels: Floats, split: RowSplit) -> tuple[Rows, Tally]:
    """The testing rows, with their levels for scores."""
    tested = levels[split.testing]
    rows = replace(rows.take(split.testing), scores=tested, scale=scale_of_levels(tested))
    return rows, rows.by_score().facing(descending=True)


def _allowed(rows: Rows, tally: Tally, split: RowSplit, goal: Goal) -> Bools:
    """Which cuts of the testing rows' tally pass `admit`. Raises `InfeasibleError` if none does."""
    tested, cuts = tally, np.arange(len(tally) + 1)
    if (pools := split.pools) is not None:
        # Savings are best cut at 0, so that cut is never thinned away.
        at_zero = int(tally.cut_at(0.0))
        tested, cuts = thinned_by_cluster(tally, partial(rows.sums_by_unit, pools), at_zero)
    allowed = np.zeros(len(tally) + 1, dtype=bool)
    allowed[cuts] = admit(tested.counts, goal)
    if not allowed.any():
        refuse_infeasible(Resolved(tested), tested, goal)
    return allowed
