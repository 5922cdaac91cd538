"""Outcomes for a long table of labels on a lazy engine. Only counts by unit and label leave it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from cutline.assessment.estimate import Sampling
from cutline.assessment.many import MOST_CELLS, ManyOutcomes
from cutline.assessment.units import MOST_UNITS
from cutline.inputs.lazy_data import LazyLabels, fetch
from cutline.measures.counts import Counts
from cutline.rules.labels import LabelRule
from cutline.tally.lazy import SCORE, with_units
from cutline.tally.lazy_keys import by_key

UNIT = nw.col("unit")


class Folds:
    """The table's row ids dealt into units, and the units into folds."""

    def __init__(self, data: LazyLabels, folds: int) -> None:
        most = int(np.clip(MOST_CELLS // len(data.names), 32, MOST_UNITS))
        self.data, self.folds = data, folds
        self.frame, self.units = with_units(data, most)
        rows = data.origin.rows
        self.rows_in_unit = rows // self.units + (np.arange(self.units) < rows % self.units)

    def training(self, fold: int) -> LazyLabels:
        rows = int(self.rows_in_unit.sum() - self.rows_in_unit[fold :: self.folds].sum())
        frame = self.frame.filter(UNIT % self.folds != fold)
        return replace(
            self.data, frame=frame, origin=replace(self.data.origin, rows=rows), cache={}
        )

    def judged(self, rules: Sequence[LabelRule], sampling: Sampling) -> ManyOutcomes:
        """Each fold's rule on that fold."""
        sums = np.zeros((2, 2, self.units, len(self.data.names)))
        for fold, rule in enumerate(rules):
            thresholds = by_key(list(map(float, rule.thresholds_for(self.data.names))))
            reached = thresholds <= SCORE if rule.direction == "higher" else thresholds >= SCORE
            lines = self.frame.filter(UNIT % self.folds == fold)
            lines = lines.with_columns(flagged=reached.fill_null(False).cast(nw.Int8))
            *places, sizes = fetch(lines.group_by("truth", "flagged", "unit", "key").agg(nw.len()))
            sums[tuple(place.to_numpy().astype(np.intp) for place in places)] = sizes
        tp, fp, fn = sums[1, 1], sums[0, 1], sums[1, 0]
        counts = Counts(tp, fp, fn, self.rows_in_unit[:, None] - tp - fp - fn)
        no_kinds: Any = None
        return ManyOutcomes(counts, no_kinds, np.zeros((self.units, 0)), False, sampling)
