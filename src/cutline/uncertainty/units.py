"""The independent units that resampling draws: clusters of rows, or else rows.

Beyond a few hundred, units are pooled at random. Sums of independent units are independent too,
so nothing is biased, and a resample costs the same at any size.
"""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.errors import OneClusterError
from cutline.inputs.checked import CheckedData
from cutline.messages import Option
from cutline.tally.tally import SQUARE, Tally
from cutline.uncertainty.estimate import Sampling

MOST_UNITS = 512
MOST_DEALT_ONE_BY_ONE = 1_000_000

# Splits a tally's sums among the units, giving the shape (channels, 2, units, bins).
SumsByUnit: TypeAlias = Callable[[Tally, Sampling], Floats]


@dataclass(frozen=True)
class Units:
    """The unit of each row."""

    of_row: Indices
    count: int

    @classmethod
    def of(cls, data: CheckedData, sampling: Sampling, most: int = MOST_UNITS) -> "Units":
        """The same units for every system that is scored on these rows."""
        members = cluster_numbers(data)
        distinct = int(members.max()) + 1
        if data.clusters is not None:
            require_clusters(distinct)
        count = min(distinct, most)
        return cls((sampling.generator("units").permutation(distinct) % count)[members], count)


def cluster_numbers(data: CheckedData) -> Indices:
    """Each row's cluster, numbered without gaps. With no ``groups``, each row is its own."""
    if data.clusters is None:
        return np.arange(data.origin.rows)
    return np.unique(data.clusters.codes, return_inverse=True)[1]


def require_clusters(count: int) -> None:
    if count < 2:
        reason = " puts all rows in one group, which shows nothing of how groups vary."
        raise OneClusterError(Option("groups"), reason, " Give at least two groups.")


def effective_units(sizes: Floats) -> Floats:
    """How many units of equal size would tell as much (Kish's measure), along the last axis."""
    return np.asarray(sizes.sum(axis=-1) ** 2 / np.maximum((sizes**2).sum(axis=-1), 1e-300))


def unit_weights(sizes: Floats, draws: int, sampling: Sampling) -> Floats:
    """Bayesian bootstrap weights, spread out for few units as Student's t is over the normal.

    ``sizes`` has shape (classes, units). A class may lie in few of many units, so each unit is
    spread by the effective number of units of the class that depends on it most.
    """
    from scipy.special import stdtrit

    sizes = np.maximum(sizes, 0)
    units = np.maximum(effective_units(sizes), 2)
    tail = (1 + sampling.confidence_level) / 2
    widening = (stdtrit(units - 1, tail) / NormalDist().inv_cdf(tail)) ** 2 * units / (units - 1)
    # This shape gives a weighted mean the widened variance; it has a floor for very few units.
    shapes = np.maximum(1 / widening - 1 / units, 0.05)
    shares = sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)
    rng = sampling.generator("weights")
    weights = np.empty((draws, sizes.shape[1]))
    for kind, shape in enumerate(shapes):
        members = shares.argmax(axis=0) == kind
        weights[:, members] = rng.gamma(shape, 1 / shape, (draws, members.sum()))
    return np.asarray(weights / weights.mean(axis=1, keepdims=True))


def dealt_to_units(tally: Tally, sampling: Sampling) -> Floats:
    """A `SumsByUnit` for independent rows, which needs only the tally."""
    weight = tally.weight
    square = tally.channel(SQUARE)
    # Rows of unequal weight in one cell are dealt as fewer rows of equal weight.
    pieces = np.rint(weight * (weight / np.where(square > 0, square, 1))).astype(np.intp).ravel()
    rng = sampling.generator("units")
    total = int(pieces.sum())
    count = min(total, MOST_UNITS)
    if total <= MOST_DEALT_ONE_BY_ONE:
        cells = np.repeat(np.arange(len(pieces)), pieces) * count + rng.permutation(total) % count
        dealt = np.bincount(cells, minlength=len(pieces) * count).reshape(-1, count)
    else:
        dealt = rng.multinomial(pieces, np.full(count, 1 / count))
    shares = (dealt / np.maximum(pieces, 1)[:, None]).reshape(2, len(tally), count)
    return np.asarray(tally.sums[:, :, None, :] * shares.transpose(0, 2, 1))
