"""The optimism of a rule that serves some of its keys, and switches the others off.

A key, such as a label, is served only if its rows show that it meets a floor. So the served keys
were lucky: they drew more positives than their share, or fewer false alarms. Folds show how lucky,
since a fold that holds the lucky rows out no longer serves the key.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.measures import Counts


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
    # in dispute take over its optimism. That is done in standard errors, as keys differ in size.
    error = np.sqrt(positives)
    in_errors = while_served.map(lambda cell: _ratio(cell.sum(axis=0), error)[~is_served].sum())
    taken_over = in_errors.times(error * _shares(disputes * is_served))
    of_units = _ratio(seen.positives, positives)
    optimism = while_served.times(is_served).plus(taken_over.times(of_units))
    # The positives that the served keys had too many are those that the others had too few.
    missed = optimism.positives.sum() * _shares(disputes * ~is_served) * of_units
    return Counts(optimism.tp, optimism.fp, optimism.fn - missed, optimism.tn)


def _shares(weights: Floats) -> Floats:
    return _ratio(weights, weights.sum())


def _ratio(part: Floats, whole: Floats) -> Floats:
    """0 where the whole is."""
    return np.asarray(part / np.where(whole > 0, whole, np.inf))
