"""The independent units that resampling draws: groups of rows, or else rows.

Beyond a few hundred, units are pooled at random. Sums of independent units are independent too,
so nothing is biased, and a resample costs the same at any size.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.assessment.estimate import Sampling
from cutline.errors import InputError
from cutline.inputs.coding import Coded
from cutline.tally.memory import Rows
from cutline.tally.tally import SQUARE, Tally

MOST_UNITS = 512
MOST_DEALT_ONE_BY_ONE = 1_000_000


@dataclass(frozen=True)
class Units:
    """The unit of each row."""

    of_row: Indices
    count: int

    @classmethod
    def of(
        cls, rows: int, groups: Coded | None, sampling: Sampling, most: int = MOST_UNITS
    ) -> "Units":
        members = (
            np.arange(rows) if groups is None else np.unique(groups.codes, return_inverse=True)[1]
        )
        distinct = int(members.max()) + 1
        if groups is not None:
            _require_groups(distinct)
        count = min(distinct, most)
        return cls((sampling.generator("units").permutation(distinct) % count)[members], count)


def _require_groups(count: int) -> None:
    if count < 2:
        raise InputError(
            "`groups` puts all rows in one group, which shows nothing of how groups vary. "
            "Give at least two groups."
        )


def unit_weights(units: int, draws: int, sampling: Sampling) -> Floats:
    """Bayesian bootstrap weights, spread out for few units as Student's t is over the normal."""
    from scipy.special import stdtrit

    tail, freedom = (1 + sampling.confidence_level) / 2, max(units - 1, 1)
    widening = (stdtrit(freedom, tail) / NormalDist().inv_cdf(tail)) ** 2 * units / freedom
    # This shape gives a weighted mean the widened variance; it has a floor for very few units.
    shape = max(1 / widening - 1 / units, 0.05)
    weights = sampling.generator("weights").gamma(shape, size=(draws, units))
    return np.asarray(weights / weights.mean(axis=1, keepdims=True))


def sums_by_unit(tally: Tally, data: Any, sampling: Sampling) -> Floats:
    """The tally's sums for each unit, with shape (channels, 2, units, bins)."""
    if data.is_lazy:
        from cutline.tally import lazy

        found = lazy.sums_by_unit(tally, data, MOST_UNITS)
        _require_groups(found.shape[2])
        return found
    units = Units.of(data.origin.rows, data.groups, sampling)
    rows = Rows(data.truth, data.scores, data.scale, data.weights, data.amounts)
    bins = tally.bin_of(data.scores)
    sums = rows.sums_in(units.of_row * len(tally) + bins, units.count * len(tally))
    if data.weights is not None:
        sums[0] *= sums[1] > 0
    return sums.reshape(len(sums), 2, units.count, len(tally))


def dealt_to_units(tally: Tally, sampling: Sampling) -> Floats:
    """As `sums_by_unit` for independent rows, from the tally alone."""
    weight, square = tally.weight, tally.channel(SQUARE)
    # Rows of unequal weight in one cell are dealt as fewer rows of equal weight.
    pieces = np.rint(weight * (weight / np.where(square > 0, square, 1))).astype(np.intp).ravel()
    rng, total = sampling.generator("units"), int(pieces.sum())
    count = min(total, MOST_UNITS)
    if total <= MOST_DEALT_ONE_BY_ONE:
        cells = np.repeat(np.arange(len(pieces)), pieces) * count + rng.permutation(total) % count
        dealt = np.bincount(cells, minlength=len(pieces) * count).reshape(-1, count)
    else:
        dealt = rng.multinomial(pieces, np.full(count, 1 / count))
    shares = (dealt / np.maximum(pieces, 1)[:, None]).reshape(2, len(tally), count)
    return np.asarray(tally.sums[:, :, None, :] * shares.transpose(0, 2, 1))
