"""What the labels among new rows show, by the estimator of `cutline.inference.imputation`.

Each side of the threshold is judged alone. Its labels are taken as missing at random given the
score, unless they were plainly picked for their class, as complaints are. Picked labels only bound
the number of positives.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.inference.estimate import Sampling
from cutline.inference.imputation import Imputation, Lines, Sides
from cutline.measures import Counts
from cutline.monitoring.reference import DRAWS, EPSILON, NEGATIVES, POSITIVES, ROWS, Stratum

# Labels disagree with the scores if their positives are over this many standard deviations from the
# expected number. Under a normal approximation, chance does that about 1% of the time.
AGREEMENT = 2.5
# If labels agree with the scores, and their estimate has over this many times the standard error,
# the scores fill in the unlabelled rows. A lower factor would rely on the scores' assumption more.
FEW_LABELS = 3
# Labels with more positives than expected count as picked if at least this share is positive. A
# true sample of flags can be nearly all positive, so the bar is higher for flags, unless the
# unflagged side's labels were picked too. Lower bars would discard more true samples.
PICKED_SHARE = 0.9
PICKED_SHARE_OF_FLAGS = 0.98
# The likelihood ratio above which negative labels on flags count as picked for their class. A true
# sample exceeds a ratio of 20, against one fixed alternative, at most 5% of the time.
PICKED_ODDS = 20
# With this share of a side's rows labelled, too few are left for picking to bias the result much.
NEARLY_ALL = 0.95
# Known labels refute the scores if they rule out over this share of the draws: all but one tail of
# a 95% interval.
REFUTING_SHARE = 0.975


class Estimated(NamedTuple):
    """Estimated counts and their draws, and whether labels changed what the scores alone gave.

    Where labels refute the scores but give only a bound, ``draws`` stay at that bound, and
    ``furthest`` has the opposite extreme. Elsewhere the two are equal.
    """

    counts: Counts
    draws: Counts
    furthest: Counts
    uses_labels: bool

    def plus(self, other: "Estimated") -> "Estimated":
        counts, draws, furthest = map(Counts.plus, self[:3], other[:3])
        return Estimated(counts, draws, furthest, self.uses_labels or other.uses_labels)


class _Side(NamedTuple):
    """One side of the threshold. Each array has the point estimate first, and then the draws."""

    rows: Floats
    positives: Floats
    furthest: Floats
    uses_labels: bool


def _within_bounds(by_scores: Floats, rows: float, negatives: float, positives: float) -> _Side:
    """The scores' estimate of the positives, clipped to what the known labels allow.

    However labels were picked, there are at least ``positives`` and at most ``rows - negatives``.
    If nearly all draws lie outside that range the scores are refuted, and the count may be anywhere
    up to the other end of the range.
    """
    bounded = np.clip(by_scores, positives, rows - negatives)
    is_refuted = bool(np.mean(bounded != by_scores) > REFUTING_SHARE)
    far_end = rows - negatives if by_scores[0] < positives else positives
    furthest = np.full(DRAWS + 1, far_end) if is_refuted else bounded
    return _Side(np.full(DRAWS + 1, rows), bounded, furthest, is_refuted)


class Picked(NamedTuple):
    """Whether each side's labels were picked for their class."""

    flagged: bool = False
    unflagged: bool = False


class Regime(NamedTuple):
    """One way in which labels arose.

    ``picked`` is decided on all the regime's rows, since one period or group may have too few.
    """

    number: int = 0
    picked: Picked = Picked()


@dataclass(frozen=True)
class Labels:
    """The labels of strata that share one ``regime``, with the strata's bins concatenated."""

    strata: Sequence[Stratum]
    sampling: Sampling
    regime: Regime

    @cached_property
    def counts(self) -> Floats:
        return np.hstack([stratum.counts for stratum in self.strata])

    @cached_property
    def labelled(self) -> Floats:
        return np.asarray(self.counts[NEGATIVES] + self.counts[POSITIVES])

    @cached_property
    def sides(self) -> tuple[Bools, Bools]:
        is_flagged = np.concatenate([stratum.reference.is_flagged for stratum in self.strata]) > 0
        return is_flagged, ~is_flagged

    @property
    def design_effect(self) -> float:
        return self.strata[0].reference.design_effect

    @cached_property
    def _tuned_chance(self) -> Floats:
        return np.concatenate([stratum.reference.chance for stratum in self.strata])

    @cached_property
    def picked(self) -> Picked:
        flagged, unflagged = self.sides
        below = self.regime.picked.unflagged or self._are_picked_positives(unflagged, PICKED_SHARE)
        above = self._are_picked_positives(
            flagged, PICKED_SHARE if below else PICKED_SHARE_OF_FLAGS
        )
        above = above or self.regime.picked.flagged or self._are_picked_negatives(flagged)
        return Picked(above and self._has_room(flagged), below and self._has_room(unflagged))

    def _has_room(self, side: Bools) -> bool:
        return bool(self.labelled[side].sum() < NEARLY_ALL * self.counts[ROWS, side].sum())

    def _are_picked_positives(self, side: Bools, least_share: float) -> bool:
        labelled, chance = self.labelled[side], self._tuned_chance[side]
        positives = self.counts[POSITIVES, side].sum()
        if not positives or positives < least_share * labelled.sum():
            return False
        is_all_misses = positives == labelled.sum() and side is self.sides[1]
        deviation = np.sqrt(labelled @ (chance * (1 - chance)))
        return bool(is_all_misses or positives - labelled @ chance > AGREEMENT * deviation)

    def _are_picked_negatives(self, side: Bools) -> bool:
        """Whether only dismissed flags were labelled, by a likelihood ratio of their scores.

        Dismissed flags have the scores of false alarms, while a random sample has those of all
        flags. If the model has become worse, its false alarms are a mixture of the two, so the best
        of five mixtures is tested against the random sample.
        """
        rows, negatives, positives = self.counts[:, side]
        if not negatives.any() or positives.sum() > (1 - PICKED_SHARE_OF_FLAGS) * negatives.sum():
            return False
        of_negative = 1 - self._tuned_chance[side] + EPSILON
        ratio = of_negative * rows.sum() / (rows @ of_negative)
        mixtures = 1 + np.outer(np.linspace(0.2, 1, 5), ratio - 1)
        return bool((np.log(mixtures) @ negatives).max() > np.log(PICKED_ODDS))

    @cached_property
    def _imputation(self) -> Imputation | None:
        """Over the bins that have rows. None if neither side's labels are a sample."""
        is_sample = np.where(self.sides[0], not self.picked.flagged, not self.picked.unflagged)
        if not (self.labelled * is_sample).any():
            return None
        shares = [stratum.reference.shares for stratum in self.strata]
        quantile = np.concatenate([share.cumsum() - share / 2 for share in shares])
        key = np.repeat(np.arange(len(shares)), [len(share) for share in shares])
        filled = self.counts[ROWS] > 0
        order = np.unique((quantile + self.sides[1])[filled], return_inverse=True)[1]
        rows, negatives, positives = self.counts[:, filled] / self.design_effect
        lines = Lines(order, rows, positives * is_sample[filled], negatives * is_sample[filled])
        chance = np.zeros(len(order))
        for side in (side[filled] for side in self.sides):
            keys = key[filled][side] if key.any() else None
            of_side = Lines(
                order[side], rows[side], lines.positives[side], lines.negatives[side], keys
            )
            if of_side.labelled.sum() == of_side.rows.sum():
                chance[side] = 1
            elif of_side.labelled.any():
                chance[side] = of_side.chance_of_label
        return Imputation.of(replace(lines, propensity=chance))

    @cached_property
    def _in_gap(self) -> Bools:
        """The bins whose rows had no chance of being in a sample of labels."""
        in_gap = np.ones(len(self.labelled), dtype=bool)
        if self._imputation is not None:
            in_gap[self.counts[ROWS] > 0] = self._imputation.is_in_gap
        return in_gap

    @property
    def cover_the_misses(self) -> bool:
        return not (self.counts[ROWS] * self._in_gap)[self.sides[1]].any()

    @cached_property
    def _sampled(self) -> Sides | None:
        """Totals outside gaps: the point estimate, and then draws for the population."""
        if self._imputation is None:
            return None
        stretch = self.sides[1][self.counts[ROWS] > 0].astype(np.intp)
        best = self._imputation.estimate(stretch, 2).at(0)
        rng = self.sampling.generator(f"labels {self.regime}")
        drawn = self._imputation.draws(stretch, 2, DRAWS, rng, "interval").at(0)
        joined = (np.column_stack(pair) for pair in zip(best, drawn, strict=True))
        return Sides(*(part * self.design_effect for part in joined))

    def estimated(self, chances: Sequence[Floats], rng: np.random.Generator) -> Estimated:
        """``chances`` has each stratum's P(positive | bin), for use where labels are too few."""
        chance = np.hstack(list(chances))
        above, below = (self._of_side(place, chance, rng) for place in range(2))

        def matrices(tp: Floats, fn: Floats) -> Counts:
            return Counts(tp, above.rows - tp, fn, below.rows - fn)

        likely = matrices(above.positives, below.positives)
        furthest = matrices(above.furthest, below.furthest).at(slice(1, None))
        uses_labels = above.uses_labels or below.uses_labels
        return Estimated(likely.at(0), likely.at(slice(1, None)), furthest, uses_labels)

    def _of_side(self, place: int, chance: Floats, rng: np.random.Generator) -> _Side:
        """The positives on one side: by the labels, with the scores filling any gaps.

        If the labels agree with the scores and are far less precise, the scores fill in every
        unlabelled row instead.
        """
        rows, negatives, positives = self.counts * self.sides[place]
        in_gap = rows * self._in_gap

        def by_scores(some_rows: Floats) -> Floats:
            return self._by_scores(some_rows, chance, rng)

        if self._sampled is None or not self._sampled.rows[place, 0]:
            return _within_bounds(by_scores(rows), rows.sum(), negatives.sum(), positives.sum())
        size = self._sampled.rows[place] + in_gap.sum()
        by_labels = self._sampled.positives[place] + by_scores(in_gap)
        unlabelled = rows - negatives - positives
        if unlabelled.any():
            expected = by_scores(negatives + positives)[1:]
            agree = abs(positives.sum() - expected.mean()) <= AGREEMENT * expected.std() + 0.5
            guessed = positives.sum() + by_scores(unlabelled)
            if agree and guessed.std() < by_labels.std() / FEW_LABELS:
                guessed *= size / size[0]
                return _Side(size, guessed, guessed, uses_labels=False)
        return _Side(size, by_labels, by_labels, uses_labels=True)

    def _by_scores(self, rows: Floats, chance: Floats, rng: np.random.Generator) -> Floats:
        """The expected number of positives, and then draws that add binomial sampling error."""
        expected = chance @ rows
        if len(self.strata) > 1:
            # A small group's draws are biased towards its tuning prevalence. That adds up over many
            # groups, so the draws are centred on the point estimate.
            expected[1:] += expected[0] - expected[1:].mean()
        total = rows.sum()
        units = int(np.ceil(total / self.design_effect))
        drawn = rng.binomial(units, np.clip(expected[1:] / max(total, 1), 0, 1))
        return np.asarray(np.r_[expected[0], drawn * total / max(units, 1)])
