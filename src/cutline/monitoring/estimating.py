"""The confusion matrix of new rows: from labels, or else by assuming what stayed the same.

Arrays have a row for the best guess, and then one for each of the reference's draws.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from cutline.arrays import Floats
from cutline.measures import Counts
from cutline.monitoring.reference import DRAWS, NEGATIVES, POSITIVES, ROWS, Stratum, with_odds_times

Assumption: TypeAlias = Literal["prevalence", "calibration"]

# The odds of a positive may have moved by up to e to this power, either way.
WIDEST_LOG_FACTOR = 9.0
HALVINGS = 24
# Labels that are more deviations than this from what was expected disagree with it.
AGREEMENT = 2.5
# Labels that agree are passed over if their interval is this many times as wide as the scores'.
FEW_LABELS = 3


@dataclass(frozen=True)
class Estimated:
    """The best guess, the draws, and whether labels settle what the scores alone could not."""

    counts: Counts
    draws: Counts
    uses_labels: bool


def chances_under(
    assumption: Assumption, strata: Sequence[Stratum], rng: np.random.Generator
) -> list[Floats]:
    """For each stratum, P(positive | bin) among the new rows."""
    chances = [each.reference.drawn[1] for each in strata]
    if assumption == "calibration":
        return chances
    factor = _odds_factor(strata, 1.0, rng)
    # The weights that tell best are the chances at the new prevalence itself.
    factor = _odds_factor(strata, float(np.clip(factor[0], 0.1, 10)), rng)
    return [with_odds_times(own, factor[:, None]) for own in chances]


def _odds_factor(strata: Sequence[Stratum], guess: float, rng: np.random.Generator) -> Floats:
    """The factor at which the two classes' old scores, mixed, have the new rows' mean weight."""
    seen = 0.0
    variance = 0.0
    parts = []
    for stratum in strata:
        shares, chances = stratum.reference.drawn
        weights = with_odds_times(stratum.reference.chance, guess)
        rows = stratum.rows.sum()
        was = (shares * chances).sum(axis=1)
        of_positives = (shares * chances) @ weights / was
        of_negatives = (shares * (1 - chances)) @ weights / (1 - was)
        parts.append([was, rows * of_positives, rows * of_negatives])
        total = float(stratum.rows @ weights)
        seen += total
        # One more row, of the greatest weight, keeps a batch with no high score from being sure.
        squares = stratum.rows @ (weights - total / rows) ** 2 + np.ptp(weights) ** 2
        variance += squares * stratum.reference.design_effect
    drawn = seen + np.sqrt(variance) * np.r_[0, rng.standard_normal(DRAWS)]
    was, of_positives, of_negatives = np.moveaxis(np.array(parts), 1, 0)
    rises = (of_positives - of_negatives).sum(axis=0) >= 0
    log_factor = np.zeros(DRAWS + 1)
    for step in WIDEST_LOG_FACTOR / 2 ** np.arange(1, HALVINGS):
        now = with_odds_times(was, np.exp(log_factor))
        is_low = (now * of_positives + (1 - now) * of_negatives).sum(axis=0) < drawn
        log_factor += np.where(is_low == rises, step, -step)
    return np.exp(log_factor)


def estimated(
    strata: Sequence[Stratum], chances: Sequence[Floats], rng: np.random.Generator
) -> Estimated:
    counts = np.hstack([each.counts for each in strata])
    is_flagged = np.concatenate([each.reference.is_flagged for each in strata]) > 0
    chance = np.hstack(list(chances))
    # Labels that are all of one class, such as chargebacks, were picked for being so.
    is_sample = bool(counts[NEGATIVES].any() and counts[POSITIVES].any())
    effect = strata[0].reference.design_effect
    sides = [
        _Side(counts[:, side], chance[:, side], effect, len(strata) > 1, rng)
        for side in (is_flagged, ~is_flagged)
    ]
    (tp, above), (fn, below) = (side.positives(is_sample=is_sample) for side in sides)
    flagged, unflagged = (side.counts[ROWS].sum() for side in sides)
    matrices = Counts(tp, flagged - tp, fn, unflagged - fn)
    return Estimated(matrices.at(0), matrices.at(slice(1, None)), above or below)


@dataclass(frozen=True)
class _Side:
    """The rows on one side of the threshold."""

    counts: Floats
    chances: Floats
    design_effect: float
    has_groups: bool
    rng: np.random.Generator

    def positives(self, *, is_sample: bool) -> tuple[Floats, bool]:
        """How many there are, and whether that is by the labels and not by the scores."""
        labelled = self.counts[NEGATIVES] + self.counts[POSITIVES]
        unknown = self.counts[ROWS] - labelled
        found = self.counts[POSITIVES].sum()
        if not unknown.any():
            return np.full(DRAWS + 1, found), bool(labelled.any())
        if not (is_sample and labelled.any()):
            return np.clip(self._by_scores(self.counts[ROWS]), found, found + unknown.sum()), False
        by_scores = found + self._by_scores(unknown)
        # The draws are from Jeffreys's posterior.
        hits, others = np.array([found, labelled.sum() - found]) / self.design_effect + 0.5
        shares = np.r_[found / labelled.sum(), self.rng.beta(hits, others, DRAWS)]
        by_labels = found + self._drawn(shares, unknown.sum())
        among_labelled = self._by_scores(labelled)[1:]
        agree = abs(found - among_labelled.mean()) <= AGREEMENT * among_labelled.std() + 0.5
        if agree and by_scores.std() < by_labels.std() / FEW_LABELS:
            return by_scores, False
        return by_labels, True

    def _by_scores(self, rows: Floats) -> Floats:
        expected = self.chances @ rows
        if self.has_groups:
            # A small group's draws lean towards its old prevalence, and over many that adds up.
            expected[1:] += expected[0] - expected[1:].mean()
        return self._drawn(expected / max(rows.sum(), 1), rows.sum())

    def _drawn(self, shares: Floats, rows: float) -> Floats:
        """The expected number, and then draws that include these rows' own sampling error."""
        units = math.ceil(rows / self.design_effect)
        drawn = self.rng.binomial(units, np.clip(shares[1:], 0, 1)) * rows / max(units, 1)
        return np.asarray(np.r_[shares[0] * rows, drawn])
