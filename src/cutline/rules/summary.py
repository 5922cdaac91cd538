"""The few kilobytes that a rule keeps of its tuning scores, for `monitor`."""

import math
from dataclasses import dataclass
from itertools import pairwise, starmap
from operator import ge, gt, le

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.errors import InputError
from cutline.measures import Direction
from cutline.tally.disclosure import MIN_BIN_ROWS, spaced_starts
from cutline.tally.tally import SQUARE, Tally

# Evenly spaced in log-odds, so that the few rows at either end get bins of their own.
SHARES = 1 / (1 + np.exp(-np.arange(-8.4, 6, 0.3)))


@dataclass(frozen=True)
class ScoreSummary:
    """Each class's scores in up to 50 bins, from the first to be flagged.

    A bin has five rows or more, unless the rule itself flags or passes fewer.

    Attributes
    ----------
    edges : tuple of float
        The threshold that flags each bin and all before it. The last bin has none.
    cut : int
        How many bins the rule flags.
    weights : tuple of number
        The rows in each bin, or their weight. With ``prevalence``, that is production's.
    positives : tuple of number or None
        How much of that is positive. None for a rule that was made without labels.
    sizes, labelled : tuple of number or None
        Where they differ from ``weights``: how many rows of equal weight would tell as much of the
        bin's size, and how many labels as much of its share of positives.

    Examples
    --------
    >>> summary = cutline.tune([0, 0, 1, 1], [1, 2, 3, 4]).tuning.summary
    >>> summary.edges, summary.weights, summary.positives
    ((3.0,), (2, 2), (2, 0))
    """

    edges: tuple[int | float, ...]
    cut: int
    weights: tuple[int | float, ...]
    positives: tuple[int | float, ...] | None = None
    sizes: tuple[int | float, ...] | None = None
    labelled: tuple[int | float, ...] | None = None

    def __post_init__(self) -> None:
        bins = len(self.edges) + 1
        columns = (self.weights, self.positives, self.sizes, self.labelled)
        is_even = all(len(column) == bins for column in columns if column is not None)
        if not (is_even and 0 <= self.cut <= bins and min(self.weights) > 0):
            raise InputError("A summary needs a weight above 0 for each of its bins.")
        if not all(0 <= size < math.inf for column in columns for size in column or ()):
            raise InputError("A summary has a count that is negative, or no number.")
        if any(map(gt, self.positives or (), self.weights)) or 0 in (self.sizes or ()):
            raise InputError("A summary has a bin with more positives than rows, or with no rows.")
        steps = list(pairwise(map(float, self.edges)))
        is_ordered = all(starmap(ge, steps)) or all(starmap(le, steps))
        if not is_ordered or any(map(math.isnan, self.edges)):
            raise InputError("The edges of a summary must be numbers, in order.")

    def runs(self, direction: Direction) -> bool:
        """Whether the bins are in the order of flagging."""
        first, last = map(float, (self.edges[:1] + self.edges[-1:]) or (0, 0))
        return first >= last if direction == "higher" else first <= last

    def share_above(self, score: float) -> float:
        """The share of the weight in bins that lie wholly above a score."""
        is_descending = self.edges[:1] >= self.edges[-1:]
        weights = self.weights if is_descending else self.weights[1:]
        above = (weight for weight, edge in zip(weights, self.edges, strict=False) if edge > score)
        return sum(above) / sum(self.weights)


def summarise(
    tally: Tally,
    cut: int,
    threshold: float,
    prevalence: float | None = None,
    labelled: Floats | None = None,
) -> ScoreSummary:
    """The summary of a tally that a threshold cuts here. ``labelled`` is for each of its bins."""
    flagged = tally.counts.flagged
    ranks = SHARES * flagged[-1]
    least = MIN_BIN_ROWS * flagged[-1] / tally.effective_rows.sum()
    ranks = ranks[(ranks >= least) & (ranks <= flagged[-1] - least)]
    starts = spaced_starts(tally, cut, flagged.searchsorted(ranks).tolist())
    place = int(starts.searchsorted(cut))
    edges = _between(tally, starts[1:]).tolist()
    if 0 < place < len(starts):
        edges[place - 1] = threshold
    weight = np.add.reduceat(tally.weight, starts, axis=1)
    factors = np.ones((2, 1))
    # A group of one class cannot be reweighed.
    if prevalence is not None and weight.any(axis=1).all():
        factors = np.array([[1 - prevalence], [prevalence]]) * flagged[-1] / weight.sum(1)[:, None]
        weight *= factors
    sizes = None
    known = None if labelled is None else _short(np.add.reduceat(labelled, starts))
    if prevalence is not None or len(tally.sums) > SQUARE:
        squares = np.add.reduceat(tally.channel(SQUARE), starts, axis=1) * factors**2
        sizes = _short(weight.sum(axis=0) ** 2 / squares.sum(axis=0))
        known = _short(_rows_for_shares(weight, squares))
    return ScoreSummary(
        tuple(edges),
        place,
        _short(weight[0] + weight[1]),
        _short(weight[1]) if weight[1].any() else None,
        sizes,
        known,
    )


def _rows_for_shares(weight: Floats, squares: Floats) -> Floats:
    """In a bin of light positives, what counts is how heavy one negative would have been."""
    with np.errstate(invalid="ignore"):
        negative, positive = squares / weight
    ratios = (negative / positive)[weight.all(axis=0)]
    ratio = np.median(ratios) if ratios.size else 1.0
    negative = np.where(weight[0] > 0, negative, positive * ratio)
    positive = np.where(weight[1] > 0, positive, negative / ratio)
    return np.asarray(weight.sum(axis=0) ** 2 / (positive * weight[0] + negative * weight[1]))


def _between(tally: Tally, cuts: Indices) -> Floats:
    """Halfway across each gap, so that a tied score stays in its bin even if it is rounded."""
    inner, outer = (tally.low, tally.high) if tally.descending else (tally.high, tally.low)
    flagged = inner[cuts - 1]
    middle = flagged / 2 + outer[cuts] / 2
    return np.asarray(np.where(middle == outer[cuts], flagged, middle))


def _short(values: Floats) -> tuple[int | float, ...]:
    whole = values.astype(np.int64) if values.max() < 2**53 else values
    if (whole == values).all():
        return tuple(whole.tolist())
    return tuple(float(f"{value:.6g}") for value in values.tolist())
