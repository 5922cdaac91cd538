"""Where alarms start, for every threshold at once.

Scores are given as *levels*: whole numbers from 1 up that rise with the score, with 0 for no row.
A row's *held* level is the least of the last ``hold`` rows. An alarm starts there for the
thresholds in one interval: above the greatest held level of the ``quiet`` rows before, and up to
its own.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cutline.arrays import Array, Floats, Indices


class Starts(NamedTuple):
    """Each row starts an alarm for the levels above its ``low``, up to and with its ``high``."""

    row: Indices
    low: Indices
    high: Indices


class Catches(NamedTuple):
    """For the levels above ``low`` up to ``high``, an ``event``'s first alarm is at a ``row``."""

    event: Indices
    row: Indices
    low: Indices
    high: Indices


def shifted(levels: Array, place: Indices, n_rows: int) -> Array:
    """The level so many rows earlier in the same series. ``place`` counts rows within each."""
    earlier = np.zeros_like(levels)
    if n_rows < len(levels):
        earlier[n_rows:] = levels[: len(levels) - n_rows]
    earlier *= place >= n_rows
    return earlier


def over_windows(
    join: Callable[[Array, Array], Array], levels: Array, place: Indices, widths: Iterable[int]
) -> Iterator[Array]:
    """The least or greatest of the last so many rows, for rising widths. A window at most doubles
    in each step, so the cost goes with the logarithm of its width."""
    reached = 1
    for width in widths:
        while reached < width:
            step = min(reached, width - reached)
            levels = join(levels, shifted(levels, place, step))
            reached += step
        yield levels


def held_and_before(
    levels: Array, place: Indices, holds: Iterable[int], quiets: Iterable[int]
) -> Iterator[tuple[Array, Array]]:
    """For each hold, and each quiet within it: every row's two ends."""
    for held in over_windows(np.minimum, levels, place, holds):
        for before in over_windows(np.maximum, shifted(held, place, 1), place, quiets):
            yield held, before


def starts_of(held: Array, before: Array) -> Starts:
    rows = np.flatnonzero(held > before)
    return Starts(rows, before[rows].astype(np.intp), held[rows].astype(np.intp))


def catches(starts: Starts, first_rows: Indices, last_rows: Indices, n_levels: int) -> Catches:
    """Each event's window runs from its first row to its last, and may overlap another's.

    An event's levels are cut into pieces at the ends of its starts. The earliest start that covers
    each piece is found as a range minimum is, with the steps of a sparse table reversed.
    """
    begin, end = starts.row.searchsorted(first_rows), starts.row.searchsorted(last_rows, "right")
    sizes = end - begin
    event = np.repeat(np.arange(len(sizes)), sizes)
    inside = np.arange(len(event)) + np.repeat(begin - (sizes.cumsum() - sizes), sizes)
    stride = n_levels + 1
    keys = np.r_[event * stride + starts.low[inside], event * stride + starts.high[inside]]
    edges, piece = np.unique(keys, return_inverse=True)
    first, after = piece[: len(event)], piece[len(event) :]
    never = np.iinfo(np.intp).max
    earliest = np.full(len(edges), never)
    powers = np.log2(after - first).astype(np.intp)
    for power in range(powers.max(initial=-1), -1, -1):
        span = 1 << power
        earliest[span:] = np.minimum(earliest[span:], earliest[:-span])
        now = np.flatnonzero(powers == power)
        for piece_at in (first[now], after[now] - span):
            np.minimum.at(earliest, piece_at, starts.row[inside[now]])
    caught = np.flatnonzero(earliest < never)
    low, high = edges[caught] % stride, edges[caught + 1] % stride
    return Catches(edges[caught] // stride, earliest[caught], low, high)


def sums_by_level(
    low: Indices,
    high: Indices,
    unit: Indices,
    shape: tuple[int, int],
    weights: Floats | None = None,
) -> Floats:
    """Shape (units, cuts): the intervals that hold each level. Cut k is the kth level from the top,
    so that cut 0 raises no alarm."""
    n_units, n_levels = shape
    first = unit * (n_levels + 2) + n_levels + 1
    size = n_units * (n_levels + 2)
    steps = np.bincount(first - high, weights, size) - np.bincount(first - low, weights, size)
    return np.asarray(steps.reshape(n_units, -1)[:, :-1].cumsum(axis=1), dtype=np.float64)
