"""The confusion matrix of new rows, under an assumption about what stayed the same.

Arrays have a row for the best guess, and then one for each of the reference's draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, TypeAlias

import numpy as np

from cutline.arrays import Floats
from cutline.measures import Counts
from cutline.monitoring.reference import DRAWS, NEGATIVES, POSITIVES, Stratum, with_odds_times

Assumption: TypeAlias = Literal["prevalence", "calibration"]

# The odds of a positive may have moved by up to e to this power, either way.
WIDEST_LOG_FACTOR = 9.0
HALVINGS = 24
# Labels that are more deviations than this from what was expected disagree with it.
AGREEMENT = 2.5


@dataclass(frozen=True)
class Estimated:
    """``counts`` is the best guess. Each set of ``draws`` is one reading of the labels."""

    counts: Counts
    draws: tuple[Counts, ...]
    labels_disagree: bool
    ruled_out: bool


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
        variance += stratum.rows @ (weights - total / rows) ** 2 + np.ptp(weights) ** 2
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
    recentres = len(strata) > 1
    above = _Side(counts[:, is_flagged], chance[:, is_flagged], recentres, rng)
    below = _Side(counts[:, ~is_flagged], chance[:, ~is_flagged], recentres, rng)
    # Reviewers work through the flags. Below the threshold, labels come of complaints and tips.
    readings = [(above.by_score, below.by_outcome)]
    if above.disagrees or below.disagrees:
        readings += product((above.by_score, above.by_outcome), (below.by_score, below.by_outcome))
    matrices = [Counts(tp, above.rows - tp, fn, below.rows - fn) for tp, fn in readings]
    return Estimated(
        matrices[0].at(0),
        tuple(matrix.at(slice(1, None)) for matrix in matrices),
        above.disagrees or below.disagrees,
        above.is_ruled_out or below.is_ruled_out,
    )


class _Side:
    """The positives on one side of the threshold, given the labels that have come.

    Rows may have been chosen for labelling ``by_score`` alone, so that they speak for their
    neighbours; or ``by_outcome``, so that they speak only for themselves. Where the labels are as
    expected, the two are the same.
    """

    def __init__(
        self, counts: Floats, chances: Floats, recentres: bool, rng: np.random.Generator
    ) -> None:
        self.recentres = recentres
        self.rng = rng
        self.counts = counts
        self.chances = chances
        self.rows = counts[0].sum()
        self.labelled = counts[NEGATIVES] + counts[POSITIVES]
        self.unknown = counts[0] - self.labelled
        self.found = counts[POSITIVES].sum()
        self.by_score = self.by_outcome = self.found + self._positives(self.unknown, chances)
        among_labelled = self._positives(self.labelled, chances)
        gap = abs(self.found - among_labelled[1:].mean())
        self.disagrees = bool(gap > AGREEMENT * among_labelled[1:].std() + 0.5)
        self.is_ruled_out = False
        if self.disagrees:
            self._read_both_ways()

    def _read_both_ways(self) -> None:
        is_open = self.unknown > 0
        settled = self.counts[POSITIVES] @ ~is_open
        expected = settled + self._positives(self.counts[0] * is_open, self.chances)
        self.by_outcome = np.clip(expected, self.found, self.found + self.unknown.sum())
        # Labels that are all positive were surely picked for being so.
        is_one_sided = self.found == self.labelled.sum() and self.unknown.any()
        self.by_score = self.by_outcome if is_one_sided else self._shifted()
        in_all = self._positives(self.counts[0], self.chances)[1:]
        beyond = max(self.found - in_all.mean(), in_all.mean() - self.found - self.unknown.sum())
        self.is_ruled_out = bool(beyond > (AGREEMENT + 1) * in_all.std() + 0.5)

    def _shifted(self) -> Floats:
        """With the odds in every bin moved alike, until they fit the labelled rows."""
        labelled = self.labelled.sum()
        shape = self.found + 0.5, labelled - self.found + 0.5
        wanted = labelled * np.r_[shape[0] / sum(shape), self.rng.beta(*shape, DRAWS)]
        log_factor = np.zeros((DRAWS + 1, 1))
        for step in 2 * WIDEST_LOG_FACTOR / 2 ** np.arange(1, HALVINGS):
            is_low = with_odds_times(self.chances[0], np.exp(log_factor)) @ self.labelled < wanted
            log_factor += np.where(is_low, step, -step)[:, None]
        chances = with_odds_times(self.chances[0], np.exp(log_factor))
        return np.asarray(self.found + self._positives(self.unknown, chances))

    def _positives(self, rows: Floats, chances: Floats) -> Floats:
        """The expected number, and then draws that include these rows' sampling error."""
        expected = chances @ rows
        if self.recentres:
            # A small group's draws lean towards its old prevalence, and over many that adds up.
            expected[1:] += expected[0] - expected[1:].mean()
        total = int(rows.sum())
        drawn = self.rng.binomial(total, np.clip(expected[1:] / max(total, 1), 0, 1))
        return np.asarray(np.r_[expected[0], drawn])
