"""The one random order by which tuning splits rows. It follows from their content alone.

Each row has a *fingerprint*, a 64-bit hash of its values, and a cluster has the sum of its rows'.
Sorting by fingerprint undoes the given order and the clusters' names. A random permutation then
parts equal rows as freely as any others.

The permutation's seed is the sum of all fingerprints, so each sample has a permutation of its own.
With one seed for all, samples of a few distinct rows would all be split alike, and a guarantee's
tests would inherit that split's bias.
"""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cutline.arrays import Array, Bools, Indices, Selector

Fingerprints: TypeAlias = NDArray[np.uint64]

# The increment, and the shifts and multipliers, of the SplitMix64 generator.
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)


def fingerprint(first: Array, *others: Array | None) -> Fingerprints:
    """Of each row of some columns or matrices. Equal numbers hash alike, whatever their dtype."""
    hashes = np.zeros(len(first), dtype=np.uint64)
    for values in (first, *others):
        for column in () if values is None else np.atleast_2d(values.T):
            # Adding zero widens to float64, and turns -0.0 into 0.0.
            bits = column if column.dtype == np.uint64 else (column + np.float64(0)).view(np.uint64)
            hashes += bits
            _mix(hashes)
    return hashes


def _mix(hashes: Fingerprints) -> None:
    hashes += _INCREMENT
    for shift, multiplier in _ROUNDS:
        hashes ^= hashes >> np.uint64(shift)
        hashes *= np.uint64(multiplier)


def of_sets(fingerprints: Fingerprints, members: Indices, n_sets: int) -> Fingerprints:
    """Of each set of rows, such as a cluster. ``members`` has each row's set."""
    sums = np.zeros(n_sets, dtype=np.uint64)
    np.add.at(sums, members, fingerprints)
    return fingerprint(sums)


def with_keys(fingerprints: Fingerprints, keys: Indices) -> Fingerprints:
    """Tell equal rows of different segments or categories apart, by those keys' own content."""
    return fingerprint(fingerprints, of_sets(fingerprints, keys, keys.max() + 1)[keys])


@dataclass(frozen=True)
class Shuffle:
    """Each row's position in a random order of the clusters, or of the rows if there are none."""

    positions: Indices
    is_clustered: bool

    @classmethod
    def of(cls, fingerprints: Fingerprints, clusters: Indices | None = None) -> Self:
        if clusters is not None:
            is_used = np.bincount(clusters) > 0
            clusters = (np.cumsum(is_used) - 1)[clusters]
            fingerprints = of_sets(fingerprints, clusters, int(is_used.sum()))
        rng = np.random.default_rng(int(fingerprints.sum()))
        positions = np.empty(len(fingerprints), dtype=np.intp)
        positions[np.argsort(fingerprints)] = rng.permutation(len(fingerprints))
        return cls(positions if clusters is None else positions[clusters], clusters is not None)

    def take(self, rows: Selector) -> Self:
        return type(self)(self.positions[rows], self.is_clustered)

    def first(self, share: float) -> Bools:
        """The rows of about this share of the clusters: at least one, and of several never all."""
        return np.asarray(self.positions <= share * self.positions.max())

    def dealt(self, n_parts: int) -> Indices:
        """Each row's part, when the clusters are dealt evenly into at most so many."""
        return np.asarray((self.positions - self.positions.min()) % n_parts)
