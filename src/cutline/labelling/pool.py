"""A pool of scores, of which a few are labelled, as bins in the order of flagging.

Scores are *turned* here, so that the least is flagged first whatever the direction.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.measures import Counts
from cutline.tally.tally import Tally, cut_counts, run_starts

# The axis is level over about this many of the first rows, and this share of the last.
TOP_ROWS = 10
BOTTOM_SHARE = 0.02


def rank_axis(ranks: Floats, rows: float) -> Floats:
    """The log-odds of rank. It is free of the scores' scale, and gives rare positives room."""
    return np.log(ranks + TOP_ROWS) - np.log(rows - ranks + TOP_ROWS + BOTTOM_SHARE * rows)


@dataclass(frozen=True)
class Pool:
    """For each bin: bounds on its turned scores, its rows, and those labelled as each class."""

    low: Floats
    high: Floats
    rows: Floats
    positives: Floats
    negatives: Floats

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labelled(self) -> Floats:
        return self.positives + self.negatives

    @property
    def unlabelled(self) -> Floats:
        return self.rows - self.labelled

    @cached_property
    def flagged(self) -> Floats:
        """How many rows each cut flags."""
        return up_to(self.rows)

    @cached_property
    def position(self) -> Floats:
        return rank_axis(self.flagged[1:] - self.rows / 2, self.flagged[-1])

    def starts(self, step: float) -> Indices:
        """Where runs of bins begin that span this much of the axis. A large tie stands alone."""
        return run_starts(np.floor(self.position / step))

    def merged(self, starts: Indices) -> "Pool":
        sums = (np.add.reduceat(v, starts) for v in (self.rows, self.positives, self.negatives))
        return Pool(self.low[starts], np.maximum.reduceat(self.high, starts), *sums)

    def counts(self, positives: Floats) -> Counts:
        """At every cut, if the bins (along the last axis) held this many positives in all."""
        return cut_counts(np.array([[self.rows - positives, positives]]))

    def filled_in(self, chance: Floats) -> Floats:
        """Each bin's positives: those that are known, and this share of its other rows."""
        return self.positives + self.unlabelled * chance

    @property
    def nearest_labels(self) -> Floats:
        """The share of positives by the labels on either side, which assumes no curve."""
        seen = self.labelled > 0
        middle = self.flagged[1:] - self.rows / 2
        return np.asarray(
            np.interp(middle, middle[seen], self.positives[seen] / self.labelled[seen])
        )

    def tally(self, positives: Floats, *, descending: bool) -> Tally:
        low, high = (-self.high, -self.low) if descending else (self.low, self.high)
        return Tally(low, high, np.array([[self.rows - positives, positives]]), descending)


def up_to(values: Floats) -> Floats:
    """For each cut, the sum over the bins that it flags."""
    return np.concatenate([[0], np.cumsum(values)])
