"""Thresholds from an `Accumulator`. They lie on its bins' edges, where the counts are true."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from cutline.arrays import Bools
from cutline.data.accumulator import (
    AccumulatedData,
    AccumulatedLabelData,
    Accumulator,
    bins_of,
    edges,
)
from cutline.data.binary import OneScoreData
from cutline.data.cautions import Caution
from cutline.data.checked import Origin
from cutline.data.names import name_key
from cutline.errors import InputError, OneClassError
from cutline.families.base import Trials
from cutline.families.inputs import Inputs
from cutline.families.labels import ByLabel, LabelData, Sources
from cutline.families.support import COMMON_OPTIONS, ROW_OPTIONS
from cutline.families.threshold import Threshold
from cutline.inference.by_label import LabelOutcomes
from cutline.inference.estimate import Sampling
from cutline.measures import Goal
from cutline.rules import BaseRule, Rule
from cutline.rules.labels import LabelRule, ManyLabels
from cutline.tally.tally import ScoreScale, Tally

OPTIONS = COMMON_OPTIONS - {"data", "drop_missing", "by", "joint"} | {"guarantee", "pos_label"}
REASONS = dict.fromkeys(
    (ROW_OPTIONS - OPTIONS) | {"ignore_labels", "per_row", "min_labels", "max_labels"},
    "it keeps sums over the rows, and not the rows",
) | {
    "pos_label": "its classes were settled as its batches came in",
    "prior": "that cut would fall inside a bin, whose rows it cannot part",
}
# A bin is crowded if its rows of either class come to this share of the rarer class. With less,
# normal scores lose about 0.001 in F1 to the bins.
CROWDED = 0.05
# Chance alone can put so many rows of a small sample into one bin.
FEW_ROWS = 10
# Bins with this share of all rows are wider than half a deviation of normal scores.
LARGE = 0.2
# A bin with this share of all rows leaves nothing to choose, whether or not its scores are equal.
NEARLY_ALL = 0.9

_SUBTRACT = "subtract a typical score from all before counting them, or give labels and scores."
CROWDED_BIN = Caution(
    "binned_scores",
    "Many rows of both classes fell in one bin, which no threshold can part. If their scores "
    f"differ, {_SUBTRACT}",
)
AS_IF_INDEPENDENT = Caution(
    "binned_scores",
    "An accumulator does not know which labels shared a row, so the intervals of averages take "
    "labels to be independent. If they are not, keep the rows and give those.",
)


def _read(inputs: Inputs, goal: Goal) -> tuple[list[Tally], ScoreScale, Origin]:
    if inputs.options.alongside:
        raise InputError("Accumulators cannot be paired row by row. Compare on labels and scores.")
    if name_key(inputs.options.pos_label) in ("0", "-1"):
        raise InputError("An accumulator's positive class is 1. Count y_true == 0 instead.")
    tallies = inputs.y_true._tallies(descending=goal.descending)
    if not any(map(len, tallies)):
        raise OneClassError("The accumulator is empty. Give it a batch with update.")
    points = np.concatenate([tally.low for tally in tallies])
    # The greatest number in the bin of 1 is a little more.
    high = 1.0 if 1 < points.max() < 1.001 and not goal.descending else points.max()
    scale = ScoreScale(float(points.min()), float(high), points.dtype, whole=False, is_binned=True)
    rows = int(max(tally.rows.sum() for tally in tallies))
    crowded = [tally for tally in tallies if _crowded_bins(tally).any()]
    if inputs.options.checks_fit and (coarse := next(filter(_hides_differences, crowded), None)):
        typical = coarse.low[coarse.rows.sum(axis=0).argmax()]
        raise InputError(
            f"The scores lie too close together, around {typical:.6g}, for an accumulator's bins "
            f"to tell the classes apart. If they are not all equal, {_SUBTRACT}"
        )
    cautions = (CROWDED_BIN,) if crowded else ()
    return tallies, scale, Origin(rows, weighted=len(tallies[0].sums) > 1, cautions=cautions)


def _crowded_bins(tally: Tally) -> Bools:
    rarer_class = tally.rows.sum(axis=1).min()
    mixed = tally.rows.min(axis=0)
    # With a handful of positives, it is the bin's size that shows it.
    is_large = tally.rows.sum(axis=0) - FEW_ROWS > LARGE * tally.rows.sum()
    return np.asarray((mixed - FEW_ROWS > CROWDED * rarer_class) | (is_large & (mixed > 0)))


def _hides_differences(tally: Tally) -> bool:
    """Scores that are truly tied, such as grades, leave the bins beside them empty."""
    bins = bins_of(tally.low)
    crowded = bins[_crowded_bins(tally)]
    below = np.nextafter(edges(crowded, upper=False), -np.inf)
    above = np.nextafter(edges(crowded, upper=True), np.inf)
    if np.isin(bins_of(np.r_[below, above]), bins).any():
        return True
    sizes = tally.rows.sum(axis=0)
    fullest = int(sizes.argmax())
    # Up to 1, bins are so narrow that scores which share one are as good as equal.
    return bool(sizes[fullest] >= NEARLY_ALL * sizes.sum() and abs(tally.low[fullest]) > 1)


def _on_edge(threshold: float, rule: BaseRule, *, outwards: bool) -> float:
    """Move a threshold to a bin edge. Its bin is flagged if ``outwards``, and otherwise not.

    A threshold that is already on an edge stays there.
    """
    if math.isinf(threshold):
        return threshold
    is_lower = rule.direction == "lower"
    threshold_bin = bins_of(np.array([threshold], dtype=float))
    edge = float(edges(threshold_bin, upper=is_lower)[0])
    if outwards or edge == threshold:
        return edge
    return float(edges(threshold_bin + (-1 if is_lower else 1), upper=is_lower)[0])


class Accumulated(Threshold):
    subject = "an Accumulator"
    pairs_rules = False
    data_type = Accumulator
    options = OPTIONS | {"prevalence"}
    reasons = REASONS
    judging_options = frozenset({"pos_label"})
    takes_prior = False

    def read(self, inputs: Inputs) -> AccumulatedData:
        (tally,), scale, origin = _read(inputs, self.goal)
        return AccumulatedData(tally, scale=scale, origin=replace(origin, pos_label=1))

    def accept(self, data: OneScoreData, given: Any) -> Rule:
        rule = super().accept(data, given)
        return replace(rule, threshold=_on_edge(rule.threshold, rule, outwards=True))


class AccumulatedLabels(ByLabel):
    subject = "an Accumulator of many labels"
    pairs_rules = False
    options = OPTIONS | {"per_label"}
    reasons = REASONS
    judging_options = frozenset({"pos_label"})
    takes_prior = False

    def read(self, inputs: Inputs) -> AccumulatedLabelData:
        if self.goal.measure.average == "samples":
            raise InputError("An accumulator keeps no rows to average over. Use _macro or _micro.")
        tallies, scale, origin = _read(inputs, self.goal)
        cautions = (AS_IF_INDEPENDENT,) if inputs.options.wants_intervals else ()
        origin = replace(origin, cautions=(*origin.cautions, *cautions))
        names = tuple(range(len(tallies)))
        return AccumulatedLabelData(tallies, scale=scale, origin=origin, names=names)

    def row_weight(self, data: LabelData) -> tuple[float, float]:
        tallies = cast(AccumulatedLabelData, data).tallies
        negative, positive = np.max([tally.row_weight for tally in tallies], axis=0).tolist()
        return negative, positive

    def accept(self, data: LabelData, given: Any) -> ManyLabels:
        rule = super().accept(data, given)
        if not isinstance(rule, LabelRule) or rule.min_labels or rule.max_labels is not None:
            raise InputError("This rule looks at a whole row. Evaluate it on labels and scores.")
        return _on_edges(rule, outwards=True)

    def _recorded(
        self, data: LabelData, sources: Sources, rule: ManyLabels, *others: Any
    ) -> ManyLabels:
        rule = _on_edges(cast(LabelRule, rule), outwards=False)
        return super()._recorded(data, sources, rule, *others)

    def outcomes(
        self, data: LabelData, tried: Trials[ManyLabels], sampling: Sampling
    ) -> LabelOutcomes:
        outcomes = super().outcomes(data, tried, sampling)
        return replace(outcomes, row_weight=max(self.row_weight(data)))


def _on_edges(rule: LabelRule, *, outwards: bool) -> LabelRule:
    moved = {
        threshold: _on_edge(threshold, rule, outwards=outwards)
        for threshold in set(rule.thresholds)
    }
    shared = None if rule.shared is None else _on_edge(rule.shared, rule, outwards=outwards)
    return replace(
        rule, thresholds=tuple(moved[threshold] for threshold in rule.thresholds), shared=shared
    )
