"""The tasks whose rows stay in a lazy engine. Only counts leave it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import narwhals as nw
import numpy as np
import polars as pl

from cutline.arrays import Floats, Indices
from cutline.inputs.binary_data import BinaryData
from cutline.inputs.checked import CheckedData
from cutline.inputs.columns import Column
from cutline.inputs.lazy_data import Frame, LazyData, fetch, looked_up
from cutline.inputs.numbers import score_scale
from cutline.inputs.same_value import Label
from cutline.inputs.splits import DEFAULT_FOLDS
from cutline.measures import Counts, Goal
from cutline.progress import track
from cutline.rules.labels import ManyLabels
from cutline.tally.keyed import KeyedSources
from cutline.tally.lazy import SCORE, LazyRows, sums_by_unit, with_units
from cutline.tally.lazy_keys import KEY, LazyLabelSources, LazySources
from cutline.tally.tally import Tally
from cutline.tasks.binary import BinaryTask
from cutline.tasks.multilabel import MultilabelTask
from cutline.tasks.segmented import SegmentedTask, ThresholdRule
from cutline.tasks.task import AnyTask
from cutline.uncertainty.by_label import LabelOutcomes, most_units
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.outcomes import BinaryOutcomes, Outcomes
from cutline.uncertainty.units import MOST_UNITS, require_clusters
from cutline.uncertainty.unseen import class_row_weight


@dataclass(frozen=True)
class LazyBinaryTask(BinaryTask[LazyData]):
    """``rows`` keeps what has been tallied and fetched so far."""

    rows: LazyRows

    @property
    def source(self) -> LazyRows:
        return self.rows

    def sums_by_unit(self, tally: Tally, sampling: Sampling) -> Floats:
        sums = sums_by_unit(tally, self.data, MOST_UNITS)
        require_clusters(sums.shape[2])
        return sums

    def by_segment(self) -> tuple[dict[Label, BinaryTask[CheckedData]], KeyedSources]:
        sources = LazySources(self.data, descending=self.goal.descending)
        parts: dict[Label, BinaryTask[CheckedData]] = {}
        for name, source in zip(self.data.names, sources.parts, strict=True):
            origin = replace(self.data.origin, rows=int(source.overview().rows.sum()), dropped=0)
            data = replace(self.data, frame=source.frame, origin=origin)
            parts[name] = LazyBinaryTask(data, self.goal, source)
        return parts, sources


class LazySegmentedTask(SegmentedTask[LazyData]):
    @cached_property
    def whole(self) -> LazyBinaryTask:
        return LazyBinaryTask(self.data, self.goal, LazyRows.of(self.data))

    def outcomes(self, rule: ThresholdRule, sampling: Sampling) -> BinaryOutcomes:
        parts = [self.counts_in(name, own) for name, _, own in self.segments(rule)]
        counts = reduce(Counts.plus, parts).map(np.atleast_1d)
        tally = self.whole.overview
        design = self.whole.design(tally, rule.typical_threshold, sampling)
        return BinaryOutcomes(
            counts, class_row_weight(tally), design, sampling, self.goal.prevalence
        )


class LazyMultilabelTask(MultilabelTask[LazyData]):
    """A long table. Its row ids are dealt into units, and the units into folds."""

    usual_measures = tuple(name for name in MultilabelTask.usual_measures if "samples" not in name)

    @cached_property
    def sources(self) -> LazyLabelSources:
        return LazyLabelSources(self.data, descending=self.goal.descending)

    @cached_property
    def _in_units(self) -> tuple[Frame, Indices]:
        """The frame with its units, and the number of rows in each."""
        frame, units = with_units(self.data, most_units(len(self.data.names)))
        each, left_over = divmod(self.data.origin.rows, units)
        return frame, each + (np.arange(units) < left_over)

    def _result(self, rule: ManyLabels) -> tuple[Counts, None]:
        thresholds = rule.thresholds_for(self.data.names)
        if not self.goal.per_label:
            self.sources.prefetch(lambda key, tally: tally.holds(thresholds[key]))
        cells = [self.sources.counts_at(key, own).cells for key, own in enumerate(thresholds)]
        return Counts(*np.array(cells).T), None

    def outcomes(self, rule: ManyLabels, sampling: Sampling) -> LabelOutcomes:
        return self._outcomes_by_fold([rule], sampling)

    def on_folds(self, sampling: Sampling) -> tuple[list[ManyLabels], Outcomes | None]:
        frame, sizes = self._in_units
        rules = []
        for fold in track(range(DEFAULT_FOLDS), "Tuning"):
            rows = int(sizes.sum() - sizes[fold::DEFAULT_FOLDS].sum())
            lines = frame.filter(nw.col("unit") % DEFAULT_FOLDS != fold)
            training = replace(self.data, frame=lines, origin=replace(self.data.origin, rows=rows))
            goal = self.goal.for_batch(rows / sizes.sum())
            rules.append(LazyMultilabelTask(training, goal).tune().rule)
        return rules, self._outcomes_by_fold(rules, sampling)

    def _outcomes_by_fold(self, rules: Sequence[ManyLabels], sampling: Sampling) -> LabelOutcomes:
        """Each fold's rule on that fold."""
        frame, sizes = self._in_units
        sums = np.zeros((2, 2, len(sizes), len(self.data.names)))
        for fold, rule in enumerate(rules):
            own = looked_up(KEY, dict(enumerate(map(float, rule.thresholds_for(self.data.names)))))
            reached = own <= SCORE if rule.direction == "higher" else own >= SCORE
            lines = frame.filter(nw.col("unit") % len(rules) == fold)
            lines = lines.with_columns(flagged=reached.fill_null(False).cast(nw.Int8))
            *places, found = fetch(lines.group_by("truth", "flagged", "unit", "key").agg(nw.len()))
            sums[tuple(place.to_numpy().astype(np.intp) for place in places)] = found
        (_, fp), (fn, tp) = sums
        counts = Counts(tp, fp, fn, sizes[:, None] - tp - fp - fn)
        return LabelOutcomes(counts, Counts(*np.zeros((4, 0))), np.zeros((len(sizes), 0)), sampling)


def counted_task(data: BinaryData, goal: Goal) -> AnyTask:
    """Rows whose frequencies are too large to repeat, tallied as a lazy frame's are."""
    columns = {
        "score": data.scores.astype(float),
        "truth": data.truth.astype(np.int8),
        "frequency": data.frequency,
        "weight": data.weights,
        "key": None if data.segments is None else data.segments.codes,
        "unit": None if data.clusters is None else data.clusters.codes,
    }
    table = pl.DataFrame({name: values for name, values in columns.items() if values is not None})
    table = table.filter(pl.col("frequency") > 0).cast({"frequency": pl.Float64})
    origin = replace(data.origin, rows=int(table["frequency"].sum()))
    scale = score_scale(Column(table["score"].to_numpy(), "y_score"))
    scale = replace(scale, dtype=data.scale.dtype)
    names = tuple(data.segments.classes) if data.segments else ()
    frame = nw.from_native(table.lazy())
    return lazy_task(LazyData(frame, names=names, scale=scale, origin=origin), goal)


def lazy_task(data: LazyData, goal: Goal) -> AnyTask:
    if data.long:
        return LazyMultilabelTask(data, goal)
    if data.names:
        return LazySegmentedTask(data, goal)
    return LazyBinaryTask(data, goal, LazyRows.of(data))
