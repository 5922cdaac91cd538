"""The flags with the best expected F-measure, given probabilities.

With independent labels, the best set is always the top k by probability (Lewis, 1995; Ye et al.,
2012). Writing 1 / (k + b S) as the integral of exp(-u (k + b S)) over u makes the expectation over
the number of positives S a product over rows, so all k cost one pass for each quadrature node.
"""

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.data.entries import Entries
from cutline.errors import InputError
from cutline.measures import Measure, ZeroDivision
from cutline.measures.catalogue import FScore
from cutline.measures.measure import TOLERANCE

# The double-exponential rule with this step is accurate to about fourteen digits.
STEP = 0.2
LARGEST_EXACT_BATCH = 200_000
CHUNK_ENTRIES = 1 << 16


def expected_f(falling: Floats, beta: float, zero_division: ZeroDivision) -> Floats:
    """For each batch (a row of probabilities, highest first), the value of flagging 0, 1, 2..."""
    size = falling.shape[1]
    weight = beta**2
    flagged = np.arange(1, size + 1)
    values = np.zeros((len(falling), size + 1))
    values[:, 0] = np.prod(1 - falling, axis=1) if zero_division == 1 else 0
    if size > LARGEST_EXACT_BATCH:
        # The ratio of expectations; see `decide` for how close that is.
        expected_hits = np.cumsum(falling, axis=1)
        values[:, 1:] = (1 + weight) * expected_hits / (flagged + weight * expected_hits[:, -1:])
        return values
    for u, width in zip(*_nodes(size, weight), strict=True):
        factors = (1 - falling) + falling * np.exp(-weight * u)
        product = np.prod(factors, axis=1, keepdims=True)
        hits = np.cumsum(falling / factors, axis=1)
        values[:, 1:] += hits * product * ((1 + weight) * width * np.exp(-u * (flagged + weight)))
    return values


def _nodes(size: int, weight: float) -> tuple[Floats, Floats]:
    v = np.arange(-3.6, np.log(40 * max(size, 1)) + STEP, STEP)
    u = np.exp(v - np.exp(-v)) / (max(size, 1) * (1 + weight))
    return u, STEP * u * (1 + np.exp(-v))


def best_in_each_row(
    probabilities: Entries,
    beta: float,
    zero_division: ZeroDivision,
    least: int | None,
    most: int | None,
) -> Bools:
    """The entries to flag, each row being one batch. Of equal values, the fewest flags win."""
    order, ranks = probabilities.by_row(descending=True)
    falling = probabilities.values[order].astype(np.float64)
    lengths = np.bincount(probabilities.rows, minlength=probabilities.row_count)
    firsts = np.cumsum(lengths) - lengths
    sizes = np.zeros_like(lengths)
    for length in np.unique(lengths[lengths > 0]):
        rows = np.flatnonzero(lengths == length)
        for chunk in np.array_split(rows, min(len(rows), len(rows) * length // CHUNK_ENTRIES + 1)):
            batches = falling[firsts[chunk, None] + np.arange(length)]
            values = expected_f(batches, beta, zero_division)
            sizes[chunk] = _best_size(values, min(least or 0, length), most)
    flags = np.empty(len(order), dtype=bool)
    flags[order] = ranks < np.repeat(sizes, lengths)
    return flags


def _best_size(values: Floats, least: int, most: int | None) -> Indices:
    allowed = values[:, least : None if most is None else most + 1]
    tied = allowed >= allowed.max(axis=1, keepdims=True) * (1 - TOLERANCE)
    return np.asarray(least + tied.argmax(axis=1))


def require_beta(measure: Measure) -> float:
    """Expected values are worked out for F-measures only."""
    if not isinstance(measure.formula, FScore):
        raise InputError(
            f"The best expected value is worked out for F-measures and costs, not for "
            f"{measure.name}. Tune a threshold on labelled rows instead."
        )
    return measure.formula.beta
