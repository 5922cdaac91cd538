"""What a rule's summary says of each bin of scores, and how well it knows that."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cutline.arrays import Floats
from cutline.inputs.numbers import ScoreScale
from cutline.probability.calibration import expit, logit
from cutline.probability.fitting import fit_calibration
from cutline.rules.summary import ScoreSummary
from cutline.tally.tally import Tally

DRAWS = 500
# A bin's own share of positives outweighs the smooth curve once its rarer class has this many rows.
CURVE_ROWS = 10
TINY = 1e-9


@dataclass(frozen=True, eq=False)
class Reference:
    """Arrays run over the bins, from the first to be flagged; draws have a row each."""

    summary: ScoreSummary
    seed: int
    # How many summaries the rule has. Allowances that lean one way would add up over them all.
    siblings: int = 1

    @cached_property
    def shares(self) -> Floats:
        weights = np.array(self.summary.weights, dtype=float)
        return np.asarray(weights / weights.sum())

    @cached_property
    def sizes(self) -> Floats:
        return np.array(self.summary.sizes or self.summary.weights, dtype=float)

    @cached_property
    def labelled(self) -> Floats:
        return (
            self.sizes if self.summary.labelled is None else np.array(self.summary.labelled, float)
        )

    @cached_property
    def is_flagged(self) -> Floats:
        return np.asarray(np.arange(len(self.shares)) < self.summary.cut, dtype=float)

    @property
    def has_labels(self) -> bool:
        return self.summary.positives is not None

    @cached_property
    def seen_chance(self) -> Floats:
        """Each bin's share of positives, as the tuning rows had it."""
        return np.minimum(np.divide(self.summary.positives or 0, self.summary.weights), 1)

    @cached_property
    def chance(self) -> Floats:
        """P(positive | bin). Smoothing also takes away the luck that the threshold was tuned to."""
        curve = np.clip(self._curve(), TINY, 1 - TINY)
        trust = CURVE_ROWS / np.minimum(curve, 1 - curve)
        return np.asarray(
            (self.seen_chance * self.labelled + curve * trust) / (self.labelled + trust)
        )

    def _curve(self) -> Floats:
        if (self.summary.labelled and not self.summary.sizes) or len(self.shares) < 3:
            # A plan's shares come from a curve already.
            return self.seen_chance
        ranks = -logit(np.cumsum(self.shares) - self.shares / 2)
        counts = np.array([1 - self.seen_chance, self.seen_chance]) * self.sizes
        tally = Tally(ranks, ranks, counts[None], descending=True)
        # The scale is said to be wider than 0 to 1, so that ranks are never taken for chances.
        scale = ScoreScale(min(ranks[-1], -1), ranks[0], ranks.dtype, whole=False)
        return expit(fit_calibration(tally, scale).log_odds_of(ranks))

    @property
    def prevalence(self) -> float:
        return float(self.shares @ self.chance)

    @cached_property
    def drawn(self) -> tuple[Floats, Floats]:
        """Shares and chances that might have given the tuning rows. Row 0 is the best guess."""
        rng = np.random.default_rng(self.seed)
        shape = DRAWS, len(self.shares)
        shares = rng.gamma(self.sizes, size=shape) * self.shares / self.sizes
        # On each side of the threshold, half a row of each class stands for what went unseen.
        sides = np.where(
            self.is_flagged, self.labelled @ self.is_flagged, self.labelled @ (1 - self.is_flagged)
        )
        unseen = (self.labelled + TINY) / (sides + TINY * len(sides)) / 2 / self.siblings
        labelled = np.maximum(self.labelled, 1)
        # The curve may be too smooth, and the rows too lucky, so each has half the draws.
        rougher = self.chance + (self.seen_chance - self.chance) / np.sqrt(self.siblings)
        centres = np.tile([self.chance, rougher], (DRAWS // 2, 1))
        chances = rng.beta(labelled * centres + unseen, labelled * (1 - centres) + unseen)
        shares = np.vstack([self.shares, shares / shares.sum(axis=1, keepdims=True)])
        return shares, np.clip(np.vstack([self.chance, chances]), TINY, 1 - TINY)

    def mean_and_variance(self, values: Floats) -> tuple[Floats, Floats]:
        """Of the tuning rows' mean, for each row of values by bin."""
        mean = values @ self.shares
        return mean, (values - mean[..., None]) ** 2 @ (self.shares**2 / self.sizes)

    @property
    def effective_rows(self) -> float:
        return float(1 / (self.shares**2 / self.sizes).sum())


def with_odds_times(chances: Floats, factor: Floats | float) -> Floats:
    """The chances after the odds of a positive have grown by a factor."""
    return np.asarray(chances * factor / (chances * factor + 1 - chances))
