"""Outcomes by key, and their optimism where a rule serves some keys and switches the others off.

A key, such as a label, is served only if its rows show that it meets a floor. So the served keys
were lucky: they drew more positives than their share, or fewer false alarms. Folds show how lucky,
since a fold that holds the lucky rows out no longer serves the key.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Self

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.inference.constants import MOST_TAKEN_OVER, ONE_JUMP
from cutline.inference.estimate import with_more_flagged
from cutline.inference.outcomes import Outcomes
from cutline.measures import Counts


class KeyedOutcomes(Outcomes):
    """Outcomes with counts for each key, such as a label or a category.

    ``correction`` is what was added to each key's cells to undo the optimism of tuning.
    ``is_off`` marks the keys that the rule can never flag, which so get no pseudo-count of flags.
    """

    correction: Counts | None
    is_off: Bools | bool

    @property
    def total(self) -> Counts:
        return self._key_totals.map(np.sum)

    @property
    def _key_totals(self) -> Counts:
        # Counts that were corrected for optimism may have gone a little below zero.
        return self.by_key.map(lambda cell: np.maximum(cell.sum(axis=0), 0))

    @property
    @abstractmethod
    def by_key(self) -> Counts:
        """Of shape (units, keys)."""

    @property
    @abstractmethod
    def size(self) -> float:
        """The weight of the rows that were judged."""

    @abstractmethod
    def plus(self, other: Self, times: float) -> Self:
        """Corrected by a multiple of other outcomes on the same units."""

    @abstractmethod
    def with_keys(self, seen: Counts, optimism: Counts) -> Self:
        """With other counts `by_key`: those ``seen``, less their ``optimism``."""

    def _with_uncertain_correction(self, draws: Counts, row_weight: float = 1.0) -> Counts:
        """The draws, with normal noise for the uncertainty of the correction for optimism.

        A threshold that jumps flips many rows at once, which resampling units cannot show. For a
        key with n positives, the noise's standard deviation is the correction times
        min(1, sqrt(ONE_JUMP / n)), or times the share of its true positives that the correction
        takes away, if that is more. Any change to the key's number of positives, which corrects for
        its luck in being served, is taken to be as uncertain as it is large.
        """
        if (correction := self.correction) is None:
            return draws
        counts = self._key_totals
        resized = counts.scaled(correction.positives / np.maximum(counts.positives, row_weight), 0)
        moved = correction.minus(resized)
        shape = (len(draws.tp), len(correction.tp))
        relative_error = np.sqrt(ONE_JUMP / np.maximum(counts.positives / row_weight, ONE_JUMP))
        share_lost = -correction.tp / np.maximum(counts.tp - correction.tp, row_weight)
        relative_error = np.maximum(relative_error, share_lost)
        rng = self.sampling.generator("correction")
        errors = [
            moved.times(rng.normal(0, relative_error, shape)),
            resized.times(rng.normal(0, 1, shape)),
        ]
        if draws.tp.shape != shape:
            errors = [part.map(lambda cell: cell.sum(axis=1, keepdims=True)) for part in errors]
        of_moved, of_resized = errors
        draws = with_more_flagged(draws, of_moved.tp, of_moved.fp)
        tp, fn = np.maximum([draws.tp + of_resized.tp, draws.fn + of_resized.fn], 0)
        return replace(draws, tp=tp, fn=fn)


def optimism_by_key(
    seen: Counts, gaps: Sequence[Counts], is_served: Bools, is_served_in: Bools
) -> Counts:
    """What each key's counts overstate, for each unit.

    Parameters
    ----------
    seen
        The returned rule's counts, of shape (units, keys).
    gaps
        For each fold that gave a rule, that fold's part of the optimism, in the same shape.
    is_served, is_served_in
        Which keys the returned rule serves, and which each fold's rule does. The second has shape
        (folds, keys), and its last rows are for the folds that gave no rule.
    """
    masked = (gap.times(served) for gap, served in zip(gaps, is_served_in, strict=False))
    while_served = reduce(Counts.plus, masked)
    disputes = (is_served_in != is_served).sum(axis=0)
    positives = seen.positives.sum(axis=0)
    # A key that just missed being served has no counts to correct. But it had as much luck as one
    # that just made it, so it shows how many keys lie near the limit, and the served ones that are
    # in dispute take over its optimism. Keys differ in size, so that is done in standard errors,
    # sqrt(positives). With no served key in dispute, none was lucky, and nothing is taken over.
    standard_error = np.sqrt(positives)
    of_off_keys = while_served.map(
        lambda cell: _ratio(cell.sum(axis=0), standard_error)[~is_served].sum()
    )
    n_disputes = max(disputes[is_served].sum(), disputes[~is_served].sum() / MOST_TAKEN_OVER, 1)
    taken_over = of_off_keys.times(standard_error * disputes * is_served / n_disputes)
    unit_shares = _ratio(seen.positives, positives)
    optimism = while_served.times(is_served).plus(taken_over.times(unit_shares))
    # The positives that the served keys had too many are those that the others in dispute had too
    # few. With no such key, the sample as a whole had too many.
    missed = optimism.positives.sum() * _shares(disputes * ~is_served) * unit_shares
    return Counts(optimism.tp, optimism.fp, optimism.fn - missed, optimism.tn)


def _shares(weights: Floats) -> Floats:
    return _ratio(weights, weights.sum())


def _ratio(part: Floats, whole: Floats) -> Floats:
    """part / whole, or 0 where the whole is 0."""
    return np.asarray(part / np.where(whole > 0, whole, np.inf))
