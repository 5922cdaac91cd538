"""A pool of scores as bins in the order of flagging, and its posterior given a few labels.

Scores are *turned* here, so that the least is flagged first whatever the direction.

Besides the bins, it keeps a *reserve*: for each stratum of ranks, some of its rows in a random
order. Every round takes the next of those, so no later round needs the scores.

Rows were chosen by their scores and by earlier labels alone, so the likelihood needs no weights.
Real curves fall gently, or drop within a few ranks, or stop short of 0 and 1. So a curve is a line
in the log-odds of rank, plus a step of some sharpness at some centre, plus waves; and the shapes
are averaged by their evidence.
"""

import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np

from cutline.arrays import Floats, Indices, map_ahead
from cutline.data.stream import Stream
from cutline.errors import InputError
from cutline.inference.estimate import PRIOR_ROWS
from cutline.measures import Counts, Goal
from cutline.probability.calibration import expit
from cutline.search.logistic import fit_logistic
from cutline.tally.tally import ScoreScale, Tally, cut_counts, run_starts

# The axis is level over about this many of the first rows, and this share of the last.
TOP_ROWS = 10
BOTTOM_SHARE = 0.02

# The first ranks have a bin each. After them a bin spans this much of the rank axis, or 1%.
EXACT_RANKS = 1500
BIN_STEP = 0.01
STRATUM_STEP = 0.2
# Only rows in this top share are all looked up when the reserve is drawn; the rest if by chance.
TOP_SHARE = 1 / 30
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


def rank_axis(ranks: Floats, rows: float) -> Floats:
    """The log-odds of rank. It is free of the scores' scale, and gives rare positives room."""
    return np.log(ranks + TOP_ROWS) - np.log(rows - ranks + TOP_ROWS + BOTTOM_SHARE * rows)


@dataclass(frozen=True)
class Pool:
    """For each bin: bounds on its turned scores, its rows, and those labelled as each class."""

    low: Floats
    high: Floats
    rows: Floats
    positives: Floats
    negatives: Floats

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labelled(self) -> Floats:
        return self.positives + self.negatives

    @property
    def unlabelled(self) -> Floats:
        return self.rows - self.labelled

    @cached_property
    def flagged(self) -> Floats:
        """How many rows each cut flags."""
        return up_to(self.rows)

    @cached_property
    def position(self) -> Floats:
        return rank_axis(self.flagged[1:] - self.rows / 2, self.flagged[-1])

    def starts(self, step: float) -> Indices:
        """Where runs of bins begin that span this much of the axis. A large tie stands alone."""
        return run_starts(np.floor(self.position / step))

    def merged(self, starts: Indices) -> "Pool":
        sums = (np.add.reduceat(v, starts) for v in (self.rows, self.positives, self.negatives))
        return Pool(self.low[starts], np.maximum.reduceat(self.high, starts), *sums)

    def counts(self, positives: Floats) -> Counts:
        """At every cut, if the bins (along the last axis) held this many positives in all."""
        return cut_counts(np.array([[self.rows - positives, positives]]))

    def filled_in(self, chance: Floats) -> Floats:
        """Each bin's positives: those that are known, and this share of its other rows."""
        return self.positives + self.unlabelled * chance

    @property
    def nearest_labels(self) -> Floats:
        """The share of positives by the labels on either side, which assumes no curve."""
        seen = self.labelled > 0
        middle = self.flagged[1:] - self.rows / 2
        return np.asarray(
            np.interp(middle, middle[seen], self.positives[seen] / self.labelled[seen])
        )

    def tally(self, positives: Floats, *, descending: bool) -> Tally:
        low, high = (-self.high, -self.low) if descending else (self.low, self.high)
        return Tally(low, high, np.array([[self.rows - positives, positives]]), descending)


def up_to(values: Floats) -> Floats:
    """For each cut, the sum over the bins that it flags."""
    return np.concatenate([[0], np.cumsum(values)])


@dataclass(frozen=True)
class Scores:
    """A pool's scores, as they are to be read."""

    stream: Stream
    descending: bool
    drop_missing: bool

    def turned(self) -> Iterator[tuple[int, Floats]]:
        for start, values, _ in self.stream.scores(drop_missing=self.drop_missing):
            yield start, -values if self.descending else values

    def in_order(self) -> Iterator[Floats]:
        """Each block, sorted, without its missing scores."""
        for ordered in map_ahead(np.sort, (values for _, values in self.turned())):
            if count := ordered.searchsorted(np.inf):
                yield ordered[:count]

    @cached_property
    def identity(self) -> tuple[int, int, ScoreScale]:
        """The number of rows, a checksum of their scores in order, and their scale."""
        rows = 0
        checksum = 0
        scales = []
        for _, values, scale in self.stream.scores(drop_missing=self.drop_missing):
            # Zeros and NaNs each have several bit patterns.
            plain = np.nan_to_num(values + 0.0, nan=np.inf) if self.drop_missing else values + 0.0
            checksum = zlib.crc32(plain.astype("<f8", copy=False).data, checksum)
            rows += len(values)
            scales += [] if np.isnan(values).all() else [scale]
        if not scales:
            raise InputError(f"{self.stream.column.title} has no scores. Give at least one.")
        low = min(scale.low for scale in scales)
        high = max(scale.high for scale in scales)
        return rows, checksum, ScoreScale(low, high, scales[0].dtype, all(s.whole for s in scales))

    def binned(self, edges: Floats) -> Pool:
        """A bin ends at each edge, and the last at the greatest score. None is empty."""
        rows = np.zeros(len(edges) + 1)
        low = np.full(len(rows), np.inf)
        high = -low
        for ordered in self.in_order():
            ends = np.r_[0, ordered.searchsorted(edges, side="right"), len(ordered)]
            held = np.flatnonzero(np.diff(ends))
            rows += np.diff(ends)
            low[held] = np.minimum(low[held], ordered[ends[held]])
            high[held] = np.maximum(high[held], ordered[ends[held + 1] - 1])
        held = np.flatnonzero(rows)
        return Pool(low[held], high[held], rows[held], *np.zeros((2, len(held))))


@dataclass(frozen=True)
class Survey:
    """Plain data, as a plan's file holds it. Scores are turned."""

    rows: int
    checksum: int
    bin_low: tuple[float, ...]
    bin_high: tuple[float, ...]
    bin_rows: tuple[int, ...]
    stratum_starts: tuple[int, ...]
    reserve_rows: tuple[int, ...]
    reserve_scores: tuple[float, ...]

    def __post_init__(self) -> None:
        bins = len(self.bin_rows)
        are_whole = (
            len(self.bin_low) == len(self.bin_high) == bins > 0
            and len(set(self.reserve_rows)) == len(self.reserve_rows) == len(self.reserve_scores)
            and self.stratum_starts[:1] == (0,)
            and (np.diff([*self.stratum_starts, bins]) > 0).all()
            and (np.diff(self.bin_high) > 0).all()
            and all(score <= self.bin_high[-1] for score in self.reserve_scores)
            and min(self.bin_rows) > 0
        )
        if not are_whole:
            raise InputError("its bins, strata and reserve do not fit together")

    @classmethod
    def of(cls, scores: Scores, most: int, seed: int) -> "Survey":
        """``most`` is how many rows may be asked for in any one stratum."""
        rows, checksum, _ = scores.identity
        pool = scores.binned(_edges(scores))
        starts = pool.starts(STRATUM_STEP)
        # A stream of its own: the user's seed may have made the very data, row by row.
        rng = np.random.default_rng([seed, *b"reserve"])
        reserve = _reserve(scores, pool.merged(starts), most, rng)
        columns = pool.low, pool.high, pool.rows.astype(int), starts, *reserve
        return cls(rows, checksum, *(tuple(column.tolist()) for column in columns))

    @cached_property
    def pool(self) -> Pool:
        """With no labels."""
        columns = np.array([self.bin_low, self.bin_high, self.bin_rows], dtype=float)
        return Pool(*columns, *np.zeros((2, len(self.bin_rows))))

    @cached_property
    def starts(self) -> Indices:
        return np.array(self.stratum_starts)

    @cached_property
    def score_of(self) -> dict[int, float]:
        return dict(zip(self.reserve_rows, self.reserve_scores, strict=True))

    @cached_property
    def reserve(self) -> list[Indices]:
        """Each stratum's rows, in the order in which they are to be asked for."""
        strata = self.pool.merged(self.starts).high.searchsorted(self.reserve_scores)
        rows = np.array(self.reserve_rows, dtype=np.intp)
        return [rows[strata == stratum] for stratum in range(len(self.starts))]


def _ranks(rows: int) -> Indices:
    """The ranks, from 0, at which bins end."""
    ranks = np.unique(
        np.r_[np.geomspace(1, rows, 20_000), np.linspace(1, rows, 20_000)].astype(int)
    )
    steps = np.floor(rank_axis(ranks.astype(float), rows) / BIN_STEP)
    thinned = ranks[np.unique(steps, return_index=True)[1]]
    return np.unique(np.r_[np.arange(min(rows, EXACT_RANKS)), thinned - 1, rows - 1])


def _edges(scores: Scores) -> Floats:
    """The scores at about the wanted ranks. Each block is stood for by its own such scores."""
    ranks_of = cache(_ranks)
    values = []
    weights = []
    for ordered in scores.in_order():
        ranks = ranks_of(len(ordered))
        values.append(ordered[ranks])
        weights.append(np.diff(ranks, prepend=-1))
    order = np.argsort(np.concatenate(values))
    reached = np.cumsum(np.concatenate(weights)[order])
    found = np.concatenate(values)[order][reached.searchsorted(ranks_of(reached[-1]) + 1)]
    # A score that is found twice is shared by many rows, and gets a bin of its own.
    tied = found[1:][found[1:] == found[:-1]]
    return np.unique(np.r_[found, np.nextafter(tied[tied > -sys.float_info.max], -np.inf)])


def _reserve(
    scores: Scores, strata: Pool, most: int, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Every row draws a lot, and each stratum keeps the rows with its ``most`` least lots."""
    # So many more are let through than needed that too few is as good as impossible.
    chance = (most + 10 * np.sqrt(most) + 40) / strata.rows
    top = int(strata.flagged[1:].searchsorted(TOP_SHARE * strata.flagged[-1]))
    parts = []
    for start, values in scores.turned():
        lots = rng.random(len(values))
        is_candidate = (values <= strata.high[top]) | (lots < chance[top:].max())
        rows = np.flatnonzero(is_candidate & ~np.isnan(values))
        stratum = strata.high.searchsorted(values[rows])
        kept = lots[rows] < chance[stratum]
        parts.append((start + rows[kept], values[rows[kept]], stratum[kept], lots[rows[kept]]))
    rows, values, stratum, lots = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((lots, stratum))
    place = np.arange(len(order)) - stratum[order].searchsorted(stratum[order])
    return rows[order[place < most]], values[order[place < most]]


def plausible_curves(pool: Pool, rng: np.random.Generator) -> Floats:
    """Draws of each bin's chance of a positive, with shape (`CURVES`, bins)."""
    shapes = product(_centres(pool), STEP_WIDTHS, WAVE_SIZES)
    designs, offsets = map(
        np.array, zip(*(_shape(pool.position, *parameters) for parameters in shapes), strict=True)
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
        """The cells, also split at ``cut``, and sets of draws of the positives in each cell.

        The first set is drawn from the fitted curves. In case the curves are wrong, the others use
        the labels alone: as observed, and with an allowance for positives that the labels missed.
        These other sets may only widen an interval.
        """
        starts = np.union1d(self.starts, [cut % len(self.pool)])
        cells = self.pool.merged(starts)
        curves = self.curves[:, self.starts.searchsorted(starts, side="right") - 1]
        rng = np.random.default_rng([self.seed, *b"pools"])
        drawn = [rng.binomial(np.rint(cells.unlabelled).astype(int), curves).astype(float)]
        if cells.labelled.any():
            drawn += _without_curve(cells, curves.mean(axis=0), len(curves), rng)
        return cells, [cells.positives + np.clip(draws, 0, cells.unlabelled) for draws in drawn]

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
