"""The summaries that a rule keeps of its scores, which new rows are held against."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cutline.arrays import Floats
from cutline.data.values import Label
from cutline.errors import InputError
from cutline.messages import Wording
from cutline.probability.calibration import expit, logit
from cutline.rules import BaseRule, Rule, Tuning
from cutline.rules.groups import GroupRule
from cutline.rules.summary import ScoreSummary
from cutline.search.curves import fit_calibration
from cutline.tally.tally import ScoreScale, Tally

DRAWS = 500
# A bin's own share of positives outweighs the smooth curve once its rarer class has this many rows.
CURVE_ROWS = 10
TINY = 1e-9
# The shares of the tuning rows, from the first to be flagged, whose sizes are monitored.
QUANTILES = 0.02, 0.1, 0.3, 0.5, 0.8, 0.98

# The rows of a table of counts: all rows, and those known to be negative and positive.
ROWS, NEGATIVES, POSITIVES = range(3)


@dataclass(frozen=True)
class Watched:
    """``pooled`` is of all the tuning rows, cut where rows with no threshold of their own are.

    ``band`` is the action of ``rule``, if that is one of several.
    """

    rule: Rule | GroupRule
    tuning: Tuning
    pooled: ScoreSummary | None
    by_group: dict[Label, ScoreSummary]
    band: str | None


def watched(rule: BaseRule) -> Watched:
    if not isinstance(rule, BaseRule):
        raise InputError("monitor takes a rule first, such as tune, budget or load gives.")
    band, rule = rule._on_scores()._monitored()
    pooled = _summary(rule.fallback) or _summary(rule)
    groups = getattr(rule, "groups", ())
    own = {name: summary for name, each in groups if (summary := _summary(each))}
    if rule.tuning is None or not (pooled or own):
        raise InputError(
            "This rule keeps no summary of its scores: it is for detections, an older Cutline "
            "saved it, or it was made or edited by hand. Tune it again on labelled rows. Or, "
            "to keep its decisions and watch only the scores, give past scores as both the old "
            "and the new to ",
            Wording("carry_over.", "cutline carry-over."),
        )
    return Watched(rule, rule.tuning, pooled, own, band)


def _summary(rule: BaseRule) -> ScoreSummary | None:
    return rule.tuning.summary if rule.tuning else None


@dataclass(frozen=True, eq=False)
class Reference:
    """Arrays run over the bins, from the first to be flagged; draws have a row each."""

    summary: ScoreSummary
    seed: int
    # How many summaries the rule has. Allowances that lean one way would add up over them all.
    siblings: int = 1
    # How many rows of a cluster tell as much as one independent row, here as among the new rows.
    design_effect: float = 1.0

    @cached_property
    def shares(self) -> Floats:
        weights = np.array(self.summary.weights, dtype=float)
        return np.asarray(weights / weights.sum())

    @cached_property
    def sizes(self) -> Floats:
        return np.divide(self.summary.sizes or self.summary.weights, self.design_effect)

    @cached_property
    def labelled(self) -> Floats:
        own = self.summary.labelled
        return self.sizes if own is None else np.divide(own, self.design_effect)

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
        """P(positive | bin). Smoothing also removes the noise that the threshold was tuned to."""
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
        # On each side of the threshold, each class has a pseudo-count of half a row.
        sides = np.where(
            self.is_flagged, self.labelled @ self.is_flagged, self.labelled @ (1 - self.is_flagged)
        )
        pseudo_count = (self.labelled + TINY) / (sides + TINY * len(sides)) / 2 / self.siblings
        labelled = np.maximum(self.labelled, 1)
        # The curve may be too smooth, and the rows too noisy, so each has half the draws.
        rougher = self.chance + (self.seen_chance - self.chance) / np.sqrt(self.siblings)
        centres = np.tile([self.chance, rougher], (DRAWS // 2, 1))
        chances = rng.beta(
            labelled * centres + pseudo_count, labelled * (1 - centres) + pseudo_count
        )
        shares = np.vstack([self.shares, shares / shares.sum(axis=1, keepdims=True)])
        return shares, np.clip(np.vstack([self.chance, chances]), TINY, 1 - TINY)

    @cached_property
    def signals(self) -> Floats:
        """What is monitored, by bin: the chance of a positive, the flag, and each quantile."""
        middles = np.cumsum(self.shares) - self.shares / 2
        chance = self.chance if self.has_labels else self.is_flagged
        return np.vstack([chance, self.is_flagged, np.greater.outer(QUANTILES, middles)])

    @property
    def effective_rows(self) -> float:
        return float(1 / (self.shares**2 / self.sizes).sum())


def with_odds_times(chances: Floats, factor: Floats | float) -> Floats:
    """The chances after the odds of a positive have grown by a factor."""
    return np.asarray(chances * factor / (chances * factor + 1 - chances))


@dataclass(frozen=True)
class Stratum:
    """New rows that one summary speaks for. ``counts`` has shape (3, bins).

    Groups that were tuned together may always have differed, so one of them is not ``comparable``.
    """

    reference: Reference
    counts: Floats
    comparable: bool = True

    @property
    def rows(self) -> Floats:
        return np.asarray(self.counts[ROWS])

    @property
    def effective(self) -> Floats:
        """The independent rows that would tell as much."""
        return self.rows / self.reference.design_effect
