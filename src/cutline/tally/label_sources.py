"""A source for each label, from entries in memory."""

from functools import cached_property

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.inputs.multilabel_data import MultilabelData
from cutline.inputs.same_value import Label
from cutline.tally.keyed import KeyedSources
from cutline.tally.marks import Marks
from cutline.tally.memory import Rows


class LabelSources(KeyedSources):
    """``free`` holds the entries that a threshold decides, and ``hits`` says which are true.

    ``always`` and ``never`` mark the entries that are flagged, or not, whatever the threshold.
    """

    def __init__(
        self, data: MultilabelData, always: Bools | None, never: Bools | None, *, descending: bool
    ) -> None:
        self.data = data
        self.descending = descending
        self.always = np.zeros(data.hits.shape, dtype=bool) if always is None else always
        self.free = data.scores
        self.hits = data.hits
        self._fixed: Floats | None = None
        is_whole = data.scores.stored_rows is None and data.unknown is None
        if is_whole and always is None and data.weights is None:
            return
        free = ~self.always if never is None else ~self.always & ~never
        if data.is_known is not None:
            self.always = self.always & data.is_known
            free &= data.is_known
        channels: list[Floats | None] = [None]
        if data.weights is not None:
            free &= data.weights[data.scores.rows] > 0
            channels = [np.sign(data.weights), data.weights, data.weights**2]
        self._fixed = np.array([self._fixed_sums(free, weights) for weights in channels])
        if not free.all():
            self.free = data.scores.where(free)
            self.hits = data.hits[free]

    def __len__(self) -> int:
        return self.free.label_count

    @property
    def given_names(self) -> tuple[Label, ...] | None:
        """None if the labels are known by position only."""
        return self.data.scores.names

    @property
    def stored(self) -> Indices:
        """How many entries each label's threshold decides."""
        return np.diff(self.free.starts)

    @cached_property
    def positives(self) -> Floats:
        """Each label's positives, scored or not."""
        true = self.data.positives
        weights = None if self.data.weights is None else self.data.weights[true.rows]
        return np.bincount(true.labels, weights, len(self)).astype(np.float64)

    def source(self, key: int | None) -> Rows:
        span = slice(None) if key is None else self.free.span(key)
        weights = None if self.data.weights is None else self.data.weights[self.free.rows[span]]
        return Rows(self.hits[span], self.free.values[span], self.data.scale, weights)

    def fixed(self, key: int | None) -> Floats | None:
        if self._fixed is None:
            return None
        return self._fixed.sum(axis=-1) if key is None else self._fixed[..., key]

    def _fixed_sums(self, free: Bools, weights: Floats | None) -> Floats:
        """Shape (2 classes, always or never flagged, labels)."""
        always = Marks.from_flags(self.data, self.always).by_label(weights)
        reachable = self.always | free
        if weights is not None:
            at_most = Marks.from_flags(self.data, reachable).by_label(weights)
            return np.array([[always.fp, at_most.tn], [always.tp, at_most.fn]])
        # Counted from running totals, since listing the places of millions of entries is costly.
        starts = self.data.scores.starts
        tp = np.diff((reachable & self.data.hits).nonzero()[0].searchsorted(starts))
        fp = np.diff(starts) - np.diff((~reachable).nonzero()[0].searchsorted(starts)) - tp
        return np.array([[always.fp, always.negatives - fp], [always.tp, always.positives - tp]])
