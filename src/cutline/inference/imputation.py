"""How many rows are positive, where only some have labels. `PartialLabels` and `monitor` use it.

The estimator is augmented inverse probability weighting (Robins, Rotnitzky and Zhao, 1994). A
logistic model gives each row a chance m of being positive, from its score's rank and any proxy. A
labelled row has the weight w, which is one over its chance of a label, and the residual r = y - m.
Among N rows of similar weight, the number of positives is

    sum(m) + N * sum(w * r) / sum(w).

That is consistent if either the weights or the model is right. Draws are a Bayesian bootstrap of
the residuals, with pseudo-rows for large residuals that the labels happened not to include.

A line is a row or a bin of rows. A gap holds the lines with no chance of a label. A tier holds
lines of similar weight, and a stretch the lines between two neighbouring cuts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.data.labels import Coded
from cutline.inference.estimate import PRIOR_ROWS
from cutline.measures import Counts
from cutline.probability.calibration import expit, logit
from cutline.search.logistic import fit_logistic
from cutline.tally.strata import LABELS_DUE, label_shares

# The prior standard deviations of the model's coefficients, in log-odds: the intercept, a linear
# and a tanh term in the rank, and each standardised view of the proxy. Wider priors follow the
# labels more closely, and overfit a few. The intercept's is widest, as the prevalence is unknown.
LEVEL, SLOPE, BEND, PROXY = 4.0, 1.0, 1.0, 2.0
# Groups with fewer labels than this are pooled to estimate their chance of a label, unless they are
# large enough to expect `LABELS_DUE`. Pooling trades the noise of a tiny count for some bias.
MIN_LABELS = 5
# Draws use leave-one-out residuals, r / (1 - leverage). This cap lets a residual double at most.
MAX_LEVERAGE = 0.5
# For speed, labelled rows share one draw if their residuals have the same sign and agree within
# this factor. The last bucket takes all residuals under 1 / 128, which add little variance.
BUCKET_RATIO = 2.0
N_BUCKETS = 8
# Each tier spans this factor in weight and is estimated alone, so that the residuals of sparsely
# labelled rows do not correct well-labelled ones. Narrower tiers would have too few labels each.
TIER_RATIO = 8.0
# Greater weights join the last tier. This is TIER_RATIO ** 4, so there are at most five tiers.
MAX_TIER_WEIGHT = 4096
# Keeps divisions and logarithms finite.
LEAST_CHANCE = 1e-100

# For an "interval", each side of a cut gets half a pseudo-row of each class, as under Jeffreys'
# prior, with the mean weight of the rows there. "light" caps that weight at the labelled rows'
# mean. For a "test", each side gets one whole mistake, as in the exact binomial test.
Prior: TypeAlias = Literal["interval", "light", "test"]


@dataclass(frozen=True)
class Lines:
    """Rows, or bins of them, with the labels that they have. ``bin`` is the order of flagging.

    ``key`` is the group, on which the chance of a label may depend too.
    """

    bin: Indices
    rows: Floats
    positives: Floats
    negatives: Floats
    key: Indices | None = None
    proxy: Floats | None = None
    propensity: Floats | None = None

    @cached_property
    def labelled(self) -> Floats:
        return np.asarray(self.positives + self.negatives)

    @cached_property
    def rank(self) -> Floats:
        """The log-odds of the share of rows that each line outranks."""
        rows = np.bincount(self.bin, self.rows)
        return -logit(((rows.cumsum() - rows / 2) / rows.sum())[self.bin])

    def shares_by_score(self, members: Indices | slice = slice(None)) -> Floats:
        """For some lines, the share of their range of scores that is labelled."""
        places = np.unique(self.bin[members], return_inverse=True)[1]
        rows = np.bincount(places, self.rows[members]).astype(float)
        labelled = np.bincount(places, self.labelled[members]).astype(float)
        return np.asarray(label_shares(rows, labelled)[places])

    @cached_property
    def chance_of_label(self) -> Floats:
        if self.propensity is not None:
            # If the ranges with no labels should have had many, they are gaps, whatever propensity
            # was given for them.
            is_bare = self.shares_by_score() == 0
            is_overdue = self.propensity[is_bare] @ self.rows[is_bare] >= LABELS_DUE
            return np.asarray(self.propensity * ~(is_bare & is_overdue))
        if self.key is None or not self.labelled.any():
            return self.shares_by_score()
        rows, labelled = (np.bincount(self.key, counts) for counts in (self.rows, self.labelled))
        are_few = (labelled < MIN_LABELS) & (rows * labelled.sum() / rows.sum() < LABELS_DUE)
        # If the pooled groups have no label at all, that may well be chance. The smallest group
        # with labels then joins them, so that they do not become a gap.
        are_few |= (
            are_few.any() & (labelled[are_few].sum() == 0) & (rows == rows[labelled > 0].min())
        )
        keys = np.where(are_few[self.key], len(rows), self.key)
        chances = np.zeros(len(keys))
        for members in filter(len, Coded(keys, list(range(len(rows) + 1))).members()):
            chances[members] = self.shares_by_score(members)
        return chances


class Sums(NamedTuple):
    """Sums over the lines outside gaps, each of shape (sides, tiers, cuts).

    ``positives`` and ``negatives`` count labels. Over all rows, ``expected`` sums m, ``squares``
    sums m ** 2, and ``row_weight`` sums w. Over labelled rows, ``weight`` sums w, and ``residual``
    sums w * r.
    """

    rows: Floats
    positives: Floats
    negatives: Floats
    expected: Floats
    squares: Floats
    row_weight: Floats
    weight: Floats
    residual: Floats

    @property
    def estimate(self) -> Floats:
        """The module's estimator of the positives, kept within what the known labels allow."""
        correction = self.rows * self.residual / np.where(self.weight > 0, self.weight, np.inf)
        return np.clip(self.expected + correction, self.positives, self.rows - self.negatives)


class Sides(NamedTuple):
    """Totals for the flagged and the unflagged side. Axes are side, draw (if any) and cut.

    ``rows`` and ``positives`` are outside gaps. ``unknown`` counts the rows in gaps, and
    ``of_unknown`` the positives that the model expects among those.
    """

    rows: Floats
    positives: Floats
    unknown: Floats
    of_unknown: Floats

    def counts(self, flagged: float | None = None, unflagged: float | None = None) -> Counts:
        """With these shares of each side's unknown rows positive; by default, the model's."""
        fills = zip((flagged, unflagged), self.unknown, self.of_unknown, strict=True)
        tp, fn = (
            known + (expected if share is None else share * unknown)
            for known, (share, unknown, expected) in zip(self.positives, fills, strict=True)
        )
        above, below = (
            sampled + more for sampled, more in zip(self.rows, self.unknown, strict=True)
        )
        return Counts(tp, np.maximum(above - tp, 0), fn, np.maximum(below - fn, 0))

    def extremes(self) -> list[Counts]:
        """With the unknown rows of each side all negative, or all positive."""
        if not self.unknown.any():
            return [self.counts()]
        return [self.counts(flagged, unflagged) for flagged in (0, 1) for unflagged in (0, 1)]

    def at(self, cut: int | Indices) -> "Sides":
        return Sides(*(totals[..., cut] for totals in self))


def _by_side(values: Floats) -> Floats:
    """From sums by stretch, the totals before and after each cut, along a new first axis."""
    before = np.cumsum(values[..., :-1], axis=-1)
    after = np.cumsum(values[..., :0:-1], axis=-1)[..., ::-1]
    return np.array([before, after])


@dataclass(frozen=True)
class Imputation:
    """Each line's weight, which is 0 in a gap, and its modelled chance of a positive.

    ``known`` are the lines with labels, and ``leverage`` is that of one of their rows.
    """

    lines: Lines
    weight: Floats
    chance: Floats
    known: Indices
    leverage: Floats
    uses_proxy: bool

    @classmethod
    def of(cls, lines: Lines) -> Self:
        known = np.flatnonzero(lines.labelled)
        weight = 1 / np.where(lines.chance_of_label > 0, lines.chance_of_label, np.inf)
        positives, labelled = lines.positives[known], lines.labelled[known]
        centre = np.average(lines.rank[known], weights=labelled) if known.size else 0.0
        rank = lines.rank - centre
        of_score = [np.full(len(rank), LEVEL), SLOPE * rank, BEND * np.tanh(rank / 2)]
        of_proxy = [PROXY * view for view in _views_of(lines.proxy)]
        models = []
        for views in [of_score, of_score + of_proxy][: 1 + bool(of_proxy)]:
            design = np.column_stack([view[known] for view in views])
            fit = fit_logistic(design[None], rank[None, known], positives, labelled)
            models.append((fit, views, design))
        # A useless proxy would only add noise, so the evidence decides whether to use it.
        fit, views, design = max(models, key=lambda model: model[0].log_evidence[0])
        chance = expit(rank + sum(map(np.multiply, views, fit.coefficients[0])))
        spread = (design * np.linalg.solve(fit.curvature[0], design.T).T).sum(axis=1)
        leverage = np.minimum(chance[known] * (1 - chance[known]) * spread, MAX_LEVERAGE)
        return cls(lines, weight, chance, known, leverage, views is not of_score)

    @cached_property
    def is_in_gap(self) -> Bools:
        return np.asarray(self.weight == 0)

    @cached_property
    def _tier(self) -> Indices:
        tiers = np.log(np.clip(self.weight, 1, MAX_TIER_WEIGHT)) / np.log(TIER_RATIO)
        tiers = np.ceil(tiers - 1e-9).astype(np.intp)
        return np.asarray((np.bincount(tiers) > 0).cumsum()[tiers] - 1)

    def _by_tier(self, stretch: Indices, n_stretches: int, values: Floats) -> Floats:
        shape = self._tier.max() + 1, n_stretches
        sums = np.bincount(self._tier * n_stretches + stretch, values, shape[0] * shape[1])
        return _by_side(sums.reshape(shape))

    def _sums(self, stretch: Indices, n_stretches: int) -> Sums:
        lines, weight, chance = self.lines, self.weight, self.chance
        rows = lines.rows * ~self.is_in_gap
        of_rows = rows, lines.positives, lines.negatives, rows * chance, rows * chance**2
        residual = lines.positives - chance * lines.labelled
        weighted = (weight * values for values in (rows, lines.labelled, residual))
        return Sums(
            *(self._by_tier(stretch, n_stretches, values) for values in (*of_rows, *weighted))
        )

    def _in_gaps(self, stretch: Indices, n_stretches: int) -> list[Floats]:
        unknown = self.lines.rows * self.is_in_gap
        values = unknown, unknown * self.chance
        return [_by_side(np.bincount(stretch, sums, n_stretches).astype(float)) for sums in values]

    def estimate(self, stretch: Indices, n_stretches: int) -> Sides:
        """``stretch`` gives each line's stretch. Cut k flags the stretches from 0 to k."""
        sums = self._sums(stretch, n_stretches)
        gaps = self._in_gaps(stretch, n_stretches)
        return Sides(sums.rows.sum(axis=1), sums.estimate.sum(axis=1), *gaps)

    def draws(
        self,
        stretch: Indices,
        n_stretches: int,
        n_draws: int,
        rng: np.random.Generator,
        prior: Prior,
    ) -> Sides:
        """Draws of the totals in a batch of this size from the same population.

        They vary with the resampled residuals, the prior's pseudo-rows, the mean of m on each side,
        and the number of rows on each side.
        """
        sums = Sums(*(total[:, :, None] for total in self._sums(stretch, n_stretches)))
        weight, residual = self._resampled(stretch, n_stretches, n_draws, rng)
        rows = np.maximum(sums.rows, LEAST_CHANCE)
        mean = sums.expected / rows
        # The sizes of the pseudo-rows' residuals. A pseudo-positive has the mean m of the
        # negatives, and so the residual 1 - m. A pseudo-negative has the mean m of the positives.
        rise = 1 - (sums.expected - sums.squares) / np.maximum(
            sums.rows - sums.expected, LEAST_CHANCE
        )
        fall = sums.squares / np.maximum(sums.expected, LEAST_CHANCE)
        pseudo_weight = sums.row_weight / rows
        if prior == "light":
            typical = (self.weight @ self.lines.labelled) / max(
                self.lines.labelled.sum(), LEAST_CHANCE
            )
            pseudo_weight = np.minimum(pseudo_weight, typical)
        rises, falls = pseudo_weight * _pseudo_rows(sums.row_weight, n_draws, rng, prior)
        weight = np.maximum(weight + rises + falls, LEAST_CHANCE)
        share = mean + (residual + rises * rise - falls * fall) / weight
        known = sums.rows.sum(axis=1)
        safe = np.maximum(known, LEAST_CHANCE)
        share = (sums.rows * np.clip(share, 0, 1)).sum(axis=1) / safe
        # Another batch would have other scores and proxies, and another number on each side.
        noise = rng.standard_normal((2, 2, n_draws, 1))
        variance = sums.squares.sum(axis=1) / safe - (sums.expected.sum(axis=1) / safe) ** 2
        share += noise[0] * np.sqrt(np.maximum(variance, 0) / safe)
        unknown, of_unknown = (sums[:, None] for sums in self._in_gaps(stretch, n_stretches))
        every = known + unknown
        growth = np.exp(noise[1] / np.sqrt(np.maximum(every, 1)))
        growth *= every.sum(axis=0) / np.maximum((every * growth).sum(axis=0), LEAST_CHANCE)
        positives = known * np.clip(share, 0, 1)
        return Sides(*(growth * part for part in (known, positives, unknown, of_unknown)))

    def _resampled(
        self, stretch: Indices, n_stretches: int, n_draws: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Bayesian bootstrap sums of w and of w * r, by side, tier, draw and cut.

        Each labelled row's weight is multiplied by an exponential variable. The mean of n of those
        is a gamma variable of shape n, so each bucket of similar rows needs only one draw.
        """
        counts = np.r_[self.lines.positives[self.known], self.lines.negatives[self.known]]
        place = np.tile(np.arange(len(self.known)), 2)[counts > 0]
        line = self.known[place]
        surprise = (np.flatnonzero(counts) < len(self.known)) - self.chance[line]
        counts, weights = counts[counts > 0], self.weight[line]
        size = np.minimum(
            -np.log(np.abs(surprise) + LEAST_CHANCE) / np.log(BUCKET_RATIO), N_BUCKETS - 1
        )
        cell = self._tier[line] * n_stretches + stretch[line]
        keys = (cell * N_BUCKETS + size.astype(np.intp)) * 2 + (surprise > 0)
        used, bucket = np.unique(keys, return_inverse=True)
        widened = surprise / (1 - self.leverage[place])
        weight, squares, residual, spread = (
            np.bincount(bucket, counts * weights * term)[:, None]
            for term in (1, weights, surprise, widened)
        )
        effective = weight**2 / squares
        factors = rng.gamma(effective, 1 / effective, (len(used), n_draws))
        by_cell = np.zeros((2, (self._tier.max() + 1) * n_stretches, n_draws))
        filled, starts = np.unique(used // (2 * N_BUCKETS), return_index=True)
        if starts.size:
            by_cell[0, filled] = np.add.reduceat(factors * weight, starts)
            by_cell[1, filled] = np.add.reduceat(residual + (factors - 1) * spread, starts)
        weights, residuals = by_cell.reshape(2, -1, n_stretches, n_draws).swapaxes(2, 3)
        return _by_side(weights), _by_side(residuals)


def _pseudo_rows(
    row_weight: Floats, n_draws: int, rng: np.random.Generator, prior: Prior
) -> Floats:
    """Pseudo-positives and pseudo-negatives, by side, tier, draw and cut.

    A pseudo-row falls in a tier with a chance proportional to the tier's sum of w over all rows,
    which stands for the tier's share of the side's variance.
    """
    shares = row_weight / np.maximum(row_weight.sum(axis=1, keepdims=True), LEAST_CHANCE)
    sizes = [[0, 1], [1, 0]] if prior == "test" else np.full((2, 2), PRIOR_ROWS)
    rows = rng.gamma(np.reshape(sizes, (2, 2, 1, 1, 1)), size=(2, 2, 1, n_draws, 1))
    # Each draw gives its pseudo-row to one tier.
    lot = rng.random(rows.shape)
    reached = shares.cumsum(axis=1)
    return np.asarray(rows * ((reached - shares <= lot) & (lot < reached)))


def _views_of(proxy: Floats | None) -> list[Floats]:
    """The proxy as standardised features: its value, and the log-odds of its rank.

    The value suits a rating, and the log-odds a probability. A proxy with two levels needs only the
    first.
    """
    if proxy is None or not np.ptp(proxy):
        return []
    levels, codes, sizes = np.unique(proxy, return_inverse=True, return_counts=True)
    ranks = (sizes.cumsum() - sizes / 2) / len(proxy)
    views = [levels / np.abs(levels).max()] + ([logit(ranks)] if len(levels) > 2 else [])
    standardised = (
        (feature - feature.mean()) / feature.std() for feature in (view[codes] for view in views)
    )
    # Standardising makes a rare level huge, and so its prior so wide that one label would settle
    # its effect. The range is therefore capped at 3.
    return [feature / max(np.ptp(feature) / 3, 1) for feature in standardised]
