"""One dial for several thresholds: the chance of a positive at which each key starts to flag.

At the best thresholds, the last row that each key flags is as likely to be positive as any other
key's. So curves put all keys' scores on one scale of *levels*, which is then cut like any score.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cutline.arrays import Array, Floats
from cutline.inputs.numbers import ScoreScale
from cutline.measures import Goal
from cutline.probability.calibration import Calibration
from cutline.probability.fitting import fit_calibration
from cutline.search.choice import choose
from cutline.search.placing import short_decimal
from cutline.tally.memory import Rows
from cutline.tally.refine import Resolved
from cutline.tally.tally import Tally

# Added over a curve's whole length, so that it rises even where the evidence is level.
SLIGHT_RISE = 1e-3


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
    def of(cls, rows: Rows, goal: Goal, pooled: Calibration | None = None) -> Self:
        from scipy.optimize import isotonic_regression

        tally = by_worth(rows, goal)
        # Quartered, so that the distance between any two knots is finite.
        factor = 0.25 if goal.descending else -0.25
        knots = np.unique(np.r_[tally.centres, rows.scale.low, rows.scale.high] * factor)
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
