"""The tasks whose rows stay in a lazy engine. Only counts leave it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from cutline.arrays import Floats, Indices
from cutline.inputs.checked import CheckedData
from cutline.inputs.coding import Label
from cutline.inputs.lazy_data import Frame, LazyData, fetch, looked_up, read_lazy
from cutline.inputs.splits import DEFAULT_FOLDS
from cutline.measures import Counts, Goal
from cutline.options import Settings
from cutline.progress import track
from cutline.rules.labels import ManyLabels
from cutline.tally.keyed import KeyedSources
from cutline.tally.lazy import SCORE, LazyRows, sums_by_unit, with_units
from cutline.tally.lazy_keys import KEY, LazyLabelSources, LazySources
from cutline.tally.tally import Tally
from cutline.tasks.binary import BinaryTask
from cutline.tasks.multilabel import MultilabelTask
from cutline.tasks.segmented import SegmentedTask, ThresholdRule
from cutline.tasks.task import AnyTask, HeldOut, Tuned
from cutline.uncertainty.by_label import LabelOutcomes, most_units
from cutline.uncertainty.estimate import Sampling
from cutline.uncertainty.outcomes import BinaryOutcomes, Outcomes
from cutline.uncertainty.units import MOST_UNITS, require_clusters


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

    def outcomes(self, rule: ThresholdRule, sampling: Sampling) -> Outcomes:
        parts = [self.counts_in(name, own) for name, _, own in self.segments(rule)]
        return BinaryOutcomes.from_parts(parts, self.whole.overview, sampling, self.goal)

    def hold_out(self, tuned: Tuned[ThresholdRule], cv: Any, sampling: Sampling) -> HeldOut:
        """Segments are independent, so each is resampled alone. A small one barely counts."""
        parts = [
            part.resampled(tuned.choices[name], sampling)[0].total
            if name in tuned.choices
            else self.counts_in(name, tuned.rule.fallback)
            for name, part in self.parts.items()
        ]
        outcomes = BinaryOutcomes.from_parts(parts, self.whole.overview, sampling, self.goal)
        return HeldOut(outcomes, "bootstrap", sampling.n_resamples)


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

    def hold_out(self, tuned: Tuned[ManyLabels], cv: Any, sampling: Sampling) -> HeldOut:
        frame, sizes = self._in_units
        rules = []
        for fold in track(range(DEFAULT_FOLDS), "Tuning"):
            rows = int(sizes.sum() - sizes[fold::DEFAULT_FOLDS].sum())
            lines = frame.filter(nw.col("unit") % DEFAULT_FOLDS != fold)
            training = replace(self.data, frame=lines, origin=replace(self.data.origin, rows=rows))
            rules.append(LazyMultilabelTask(training, self.goal).tune().rule)
        return HeldOut(self._outcomes_by_fold(rules, sampling), "splits", DEFAULT_FOLDS)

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


def read_lazy_task(label: str, score: str, frame: Frame, goal: Goal, settings: Settings) -> AnyTask:
    data = read_lazy(label, score, frame, settings)
    if data.long:
        return LazyMultilabelTask(data, goal)
    if data.names:
        return LazySegmentedTask(data, goal)
    return LazyBinaryTask(data, goal, LazyRows.of(data))
