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

# For each fold that switches it off, a served key takes over the optimism of at most so many folds
# that serve a key which is off. Where keys are spread evenly about the limit, there is one on
# average. With no bound, a lone served key could lose more true positives than it has.
MOST_TAKEN_OVER = 2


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
