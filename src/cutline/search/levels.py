"""Rules that first learn from the labels, and are then cut at one level of risk or saving.

At the best thresholds, the last row that each key flags is as likely to be positive as any other
key's. So curves put all keys' scores on one scale of *levels*, which is then cut like any score.

The exact tests hold only for cuts that were laid out without their rows. So some rows are set apart
to learn from, and the others are tested.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cutline.arrays import Array, Bools, Floats
from cutline.data.shuffle import Shuffle
from cutline.errors import InfeasibleError
from cutline.measures import Goal
from cutline.messages import counted
from cutline.search.choice import choose
from cutline.search.curves import Pooled, fit_calibration
from cutline.search.exact import admissible, place_threshold, short_decimal, unlikely_to_hold
from cutline.tally.sources import Resolved, Rows
from cutline.tally.tally import ScoreScale, Tally

# Added over a curve's whole length, so that it rises even where the evidence is level.
SLIGHT_RISE = 1e-3

POOLED_KNOTS = 33
LEARNING_SHARE = 1 / 3


class LevelCut(NamedTuple):
    """A level, between those of the last row that is left and the first that is flagged."""

    below: float
    level: float
    above: float


@dataclass(frozen=True)
class LevelCurve:
    """A strictly rising line through ``knots``, which are scores times ``factor``."""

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
        levels = isotonic_regression(log_odds).x + np.linspace(0, SLIGHT_RISE, len(knots))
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
    """They are no probabilities, even if they happen to lie between 0 and 1."""
    return ScoreScale(min(levels.min(), -1.0), levels.max(), levels.dtype, whole=False)


def cut_levels(rows: Rows, levels: Floats, goal: Goal) -> LevelCut:
    """The best cut of some rows' levels, or of any other number that was learnt from scores."""
    scale = scale_of_levels(levels)
    tally = Rows(rows.truth, levels, scale, rows.weights, rows.amounts).by_score()
    tally = tally.facing(descending=True)
    choice = choose(Resolved(tally), tally, scale, replace(goal, direction="higher"))
    edges = np.r_[np.inf, tally.low, -np.inf]
    return LevelCut(edges[choice.cut + 1], choice.threshold, edges[choice.cut])


@dataclass(frozen=True)
class RowSplit:
    """Which rows a rule learns from, and which test it. Without a guarantee, all rows do both."""

    learning: Bools
    testing: Bools

    @classmethod
    def whole(cls, n_rows: int) -> Self:
        everything = np.ones(n_rows, dtype=bool)
        return cls(everything, everything)

    @classmethod
    def of(cls, truth: Bools, goal: Goal, shuffle: Callable[[], Shuffle]) -> Self:
        """``shuffle`` takes a sort, so it is called only for a guarantee."""
        if goal.guarantee is None:
            return cls.whole(len(truth))
        is_apart = shuffle().first(LEARNING_SHARE)
        if is_apart.all():
            raise InfeasibleError(
                f"{counted(len(truth), 'row')} cannot give a guarantee. Label more."
            )
        # A class that no test counts can all be learnt from.
        wholes = {share.whole for c in goal.constraints if (share := c.measure.proportion)}
        if wholes in ({"negatives"}, {"positives"}):
            return cls(is_apart | (truth == (wholes == {"negatives"})), ~is_apart)
        return cls(is_apart, ~is_apart)


def cut_apart(rows: Rows, levels: Floats, split: RowSplit, goal: Goal) -> LevelCut:
    """`cut_levels`, on the rows that are kept for testing."""
    try:
        return cut_levels(rows.take(split.testing), levels[split.testing], goal)
    except InfeasibleError as error:
        if goal.guarantee is None:
            raise
        opening = "A third of the rows shape this rule, and the rest must guarantee it. "
        raise InfeasibleError(opening, error.message) from None


def least_saving(rows: Rows, savings: Floats, split: RowSplit, goal: Goal) -> float:
    """`exact` is the best on these rows. `smooth` trusts the savings, so is as near to 0 as the
    constraints allow."""
    # For the smooth method too, since it says why if no cut will do.
    best = cut_apart(rows, savings, split, replace(goal, method="exact"))
    if goal.method == "exact":
        return best.level
    rows = replace(rows, scores=savings, scale=scale_of_levels(savings)).take(split.testing)
    tally = rows.by_score().facing(descending=True)
    allowed = np.flatnonzero(admissible(tally.counts, goal))
    if not allowed.size:
        raise unlikely_to_hold(goal)
    saved = np.r_[0, np.cumsum(tally.low * tally.weight.sum(axis=0))]
    if tally.cut_at(0.0) in allowed:
        return 0.0
    return place_threshold(tally, int(allowed[saved[allowed].argmax()]), rows.scale)
