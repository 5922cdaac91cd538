"""The posterior of a pool, given a few labels: plausible curves of P(positive | rank).

Rows were chosen by their scores and by earlier labels alone, so the likelihood needs no weights.
Real curves fall gently, or drop within a few ranks, or stop short of 0 and 1. So a curve is a line
in the log-odds of rank, plus a step of some sharpness at some centre, plus waves; and the shapes
are averaged by their evidence.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from cutline.active.pool import Pool, up_to
from cutline.arrays import Floats, Indices
from cutline.inference.posterior import PRIOR_ROWS
from cutline.measures import Counts, Goal
from cutline.probability.calibration import expit
from cutline.search.curves import fit_logistic

CURVES = 400
PROPOSALS = 1200
STEP_WIDTHS = (0.03, 0.12, 0.5, 2.0)
CENTRES = 5
WAVES = 8
WAVE_SIZES = (0.3, 1.5)
# The prior mean and deviation of the level, the step, and the slopes above and below the centre.
MEANS = np.array([0, 1.0, 0.5, 1.0])
DEVIATIONS = np.array([1.5, 1.0, 0.7, 0.6])

# Curves are level within a cell, which spans this much of the rank axis.
CELL_STEP = 0.03
# Where the curve is under this, positives may hide that it knows nothing of.
LOW_CHANCE = 0.1
# One unseen label stands for at most this share of the positives that the curve accounts for.
MAX_HIDDEN = 1 / 3


def plausible_curves(pool: Pool, rng: np.random.Generator) -> Floats:
    """Draws of each bin's chance of a positive, with shape (`CURVES`, bins)."""
    shapes = product(_centres(pool), STEP_WIDTHS, WAVE_SIZES)
    designs, offsets = map(
        np.array, zip(*(_shape(pool.position, *each) for each in shapes), strict=True)
    )
    seen = pool.labelled > 0
    fits = fit_logistic(
        designs[:, seen], offsets[:, seen], pool.positives[seen], pool.labelled[seen]
    )
    evidence = np.exp(fits.log_evidence - fits.log_evidence.max())
    proposed = rng.multinomial(PROPOSALS, evidence / evidence.sum())

    curves = []
    log_weights = []
    for shape in np.flatnonzero(proposed):
        noise = rng.normal(size=(designs.shape[2], proposed[shape]))
        root = np.linalg.cholesky(fits.curvature[shape])
        terms = fits.coefficients[shape] + np.linalg.solve(root.T, noise).T
        curves.append(offsets[shape] + terms @ designs[shape].T)
        log_weights.append(
            ((noise**2).sum(axis=0) - (terms**2).sum(axis=1)) / 2
            - np.log(np.diag(root)).sum()
            - fits.log_evidence[shape]
        )
    log_odds = np.concatenate(curves)
    return expit(log_odds[_resampled(log_odds, np.concatenate(log_weights), pool, rng)])


def _resampled(
    log_odds: Floats, log_weights: Floats, pool: Pool, rng: np.random.Generator
) -> Indices:
    """Laplace's normal draws stray where all labels agree, so the likelihood sifts them."""
    seen = pool.labelled > 0
    fit = log_odds[:, seen] @ pool.positives[seen]
    fit -= np.logaddexp(0, log_odds[:, seen]) @ pool.labelled[seen]
    weights = np.exp(log_weights + fit - (log_weights + fit).max())
    # Truncated, so that no single draw takes over (Ionides, 2008).
    weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))
    evenly = (np.arange(CURVES) + rng.random()) / CURVES
    return np.asarray(np.cumsum(weights).searchsorted(evenly * weights.sum()))


def _shape(
    position: Floats, centre: float, width: float, wave_size: float
) -> tuple[Floats, Floats]:
    """A design matrix for terms that are standard normal beforehand, and its mean log-odds."""
    above = centre - position
    step = np.arcsinh(above / width)
    trend = np.column_stack([np.ones(len(step)), step, np.maximum(above, 0), np.minimum(above, 0)])
    phase = (step - step[-1] + 0.25) / (step[0] - step[-1] + 0.5)
    frequency = np.arange(1, WAVES + 1)
    waves = np.cos(np.pi * phase[:, None] * frequency) * wave_size / (1 + (frequency / 3) ** 2)
    return np.c_[trend * DEVIATIONS, waves], trend @ MEANS


def _centres(pool: Pool) -> Floats:
    """Places at which the labels could well be parted into mostly positive and mostly negative."""
    right = up_to(pool.positives - pool.negatives)[1:]
    fit = np.exp((right - right.max()) / np.sqrt(max(pool.labelled.sum(), 1) / 20))
    shares = (np.arange(CENTRES) + 0.5) / CENTRES
    return np.unique(pool.position[np.cumsum(fit).searchsorted(shares * fit.sum())])


@dataclass(frozen=True)
class Posterior:
    pool: Pool
    seed: int

    @cached_property
    def starts(self) -> Indices:
        return self.pool.starts(CELL_STEP)

    @cached_property
    def cells(self) -> Pool:
        return self.pool.merged(self.starts)

    @cached_property
    def curves(self) -> Floats:
        return plausible_curves(self.cells, np.random.default_rng([self.seed, *b"curves"]))

    @cached_property
    def chance(self) -> Floats:
        """For each bin of the pool, that an unlabelled row in it is positive."""
        return np.asarray(
            np.interp(self.pool.position, self.cells.position, self.curves.mean(axis=0))
        )

    @cached_property
    def positives(self) -> Floats:
        """How many each bin is expected to hold."""
        return self.pool.filled_in(self.chance)

    def pools(self, cut: int = 0) -> tuple[Pool, list[Floats]]:
        """The cells, parted at this cut too, and sets of draws of the positives in each.

        The first is as the curves have them. In case those are wrong, the others go by the labels
        alone: as they are, and with positives that they missed. Those may only widen an interval.
        """
        starts = np.union1d(self.starts, [cut % len(self.pool)])
        cells = self.pool.merged(starts)
        curves = self.curves[:, self.starts.searchsorted(starts, side="right") - 1]
        rng = np.random.default_rng([self.seed, *b"pools"])
        drawn = [rng.binomial(np.rint(cells.unlabelled).astype(int), curves).astype(float)]
        if cells.labelled.any():
            drawn += _without_curve(cells, curves.mean(axis=0), len(curves), rng)
        return cells, [cells.positives + np.clip(each, 0, cells.unlabelled) for each in drawn]

    @cached_property
    def counts(self) -> Counts:
        """At each edge of the cells, with shape (draws, cuts)."""
        cells, drawn = self.pools()
        return cells.counts(drawn[0])

    def best_cuts(self, goal: Goal) -> Indices:
        """Of the cells, in each plausible pool in which any cut meets the constraints."""
        merit = np.where(goal.feasible(self.counts), goal.merit(self.counts), -np.inf)
        return np.asarray(merit.argmax(axis=1)[merit.max(axis=1) > -np.inf])

    def best_thresholds(self, goal: Goal) -> Floats:
        """Two sets of scores that bracket those cuts, since the best may lie inside a cell."""
        cuts = self.best_cuts(goal)
        beside = np.clip([cuts - 1, cuts], 0, len(self.cells) - 1)
        turned = np.array([self.cells.low[beside[0]], self.cells.high[beside[1]]])
        return np.asarray(-turned if goal.descending else turned)

    def regret(self, goal: Goal) -> float:
        """By how much the best cut is expected to beat the one that is best on average.

        Under constraints, it is how far apart their values lie, since either may be the higher.
        """
        merit = goal.merit(self.counts)
        feasible = goal.feasible(self.counts)
        best = np.where(feasible, merit, -np.inf).max(axis=1)
        likely = np.where(feasible.mean(axis=0) >= 0.5, merit.mean(axis=0), -np.inf)
        known = np.isfinite(best)
        if not (known.any() and np.isfinite(likely.max())):
            return np.nan
        return float(np.abs(best[known] - merit[known, likely.argmax()]).mean())


def _without_curve(
    cells: Pool, chance: Floats, draws: int, rng: np.random.Generator
) -> list[Floats]:
    """Draws of the unlabelled positives, with each label standing for the rows nearest to it.

    The curve says only which class is the rarer there. That one's labels get random weights.
    """
    seen = np.flatnonzero(cells.labelled)
    middle = cells.flagged[1:] - cells.rows / 2
    nearest = ((middle[seen][1:] + middle[seen][:-1]) / 2).searchsorted(middle)
    is_low = chance[seen] < 0.5
    rarer = np.where(is_low, cells.positives[seen], cells.negatives[seen])
    shares = rng.gamma(rarer, 1 / cells.labelled[seen], (draws, len(seen)))
    found = cells.unlabelled * np.where(is_low, shares, 1 - shares)[:, nearest]

    # Where labels are sparse, the prior's half row adds the positives that they happened to miss.
    sparse = cells.unlabelled * (chance < LOW_CHANCE)
    if not sparse.any():
        return [found]
    stands_for = np.bincount(nearest, cells.unlabelled) / cells.labelled[seen]
    weight = np.average(stands_for[nearest], weights=sparse)
    weight = 1 / (1 / weight + 1 / (MAX_HIDDEN * max(cells.filled_in(chance).sum(), 1)))
    return [found, found + rng.gamma(PRIOR_ROWS, weight, (draws, 1)) * sparse / sparse.sum()]
