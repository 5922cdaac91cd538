"""Thresholds from an `Accumulator`. They lie on its bins' edges, where the counts are true."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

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
from cutline.data.values import value_key
from cutline.errors import InputError
from cutline.families.base import COMMON_OPTIONS, Trials
from cutline.families.inputs import Inputs
from cutline.families.labels import ByLabel, LabelData, Sources
from cutline.families.threshold import Threshold
from cutline.inference.by_label import LabelOutcomes
from cutline.inference.estimate import Sampling
from cutline.measures import Goal
from cutline.rules import BaseRule, Rule
from cutline.rules.labels import LabelRule, ManyLabels
from cutline.tally.tally import ScoreScale, Tally

OPTIONS = COMMON_OPTIONS - {"data", "drop_missing"} | {"guarantee", "pos_label"}
# With this share of each class in one bin, finer bins could well give a better rule.
CROWDED = 0.05
VERY_CROWDED = 0.15
FEW_ROWS = 10
CROWDED_BIN = Caution(
    "binned_scores",
    "Many rows of both classes fell in one bin, which no threshold can part. If their scores "
    "differ, subtract a typical score from all before counting them.",
)
AS_IF_INDEPENDENT = Caution(
    "binned_scores",
    "An accumulator does not know which labels shared a row, so the intervals of averages take "
    "labels to be independent. If they are not, keep the rows and give those.",
)


def _read(inputs: Inputs, goal: Goal) -> tuple[list[Tally], ScoreScale, Origin]:
    if inputs.options.alongside:
        raise InputError("Accumulators cannot be paired row by row. Compare on labels and scores.")
    if value_key(inputs.options.pos_label) in ("0", "-1"):
        raise InputError("An accumulator's positive class is 1. Count y_true == 0 instead.")
    tallies = inputs.y_true._tallies(descending=goal.descending)
    if not any(map(len, tallies)):
        raise InputError("The accumulator is empty. Give it a batch with update.")
    points = np.concatenate([tally.low for tally in tallies])
    # The greatest number in the bin of 1 is a little more.
    high = 1.0 if 1 < points.max() < 1.001 and not goal.descending else points.max()
    scale = ScoreScale(float(points.min()), float(high), points.dtype, whole=False, is_binned=True)
    rows = int(max(tally.rows.sum() for tally in tallies))
    return tallies, scale, Origin(rows, weighted=len(tallies[0].sums) > 1)


def _on_edge(threshold: float, rule: BaseRule, *, outwards: bool) -> float:
    """The edge that takes in the threshold's own bin, or else the one that leaves it out."""
    if math.isinf(threshold):
        return threshold
    is_lower = rule.direction == "lower"
    own = bins_of(np.array([threshold], dtype=float))
    edge = float(edges(own, upper=is_lower)[0])
    if outwards or edge == threshold:
        return edge
    return float(edges(own + (-1 if is_lower else 1), upper=is_lower)[0])


class Accumulated(Threshold):
    subject = "an Accumulator"
    data_type = Accumulator
    options = OPTIONS | {"prevalence"}
    judging_options = frozenset({"pos_label"})
    takes_prior = False

    def read(self, inputs: Inputs) -> AccumulatedData:
        (tally,), scale, origin = _read(inputs, self.goal)
        shares = (tally.rows - FEW_ROWS) / np.maximum(tally.rows.sum(axis=1, keepdims=True), 1)
        crowding = shares.min(axis=0).max()
        # Scores that are truly tied, such as grades, leave the bins beside them empty.
        bins = bins_of(tally.low)
        is_spread = (np.abs(bins - bins[shares.min(axis=0).argmax()]) == 1).any()
        caution = CROWDED_BIN._replace(grave=bool(crowding > VERY_CROWDED and is_spread))
        origin = replace(origin, pos_label=1, cautions=(caution,) if crowding > CROWDED else ())
        return AccumulatedData(tally, scale=scale, origin=origin)

    def accept(self, data: OneScoreData, given: Any) -> Rule:
        rule = super().accept(data, given)
        return replace(rule, threshold=_on_edge(rule.threshold, rule, outwards=True))


class AccumulatedLabels(ByLabel):
    subject = "an Accumulator of many labels"
    options = OPTIONS | {"per_label"}
    judging_options = frozenset({"pos_label"})
    takes_prior = False

    def read(self, inputs: Inputs) -> AccumulatedLabelData:
        if self.goal.measure.average == "samples":
            raise InputError("An accumulator keeps no rows to average over. Use _macro or _micro.")
        tallies, scale, origin = _read(inputs, self.goal)
        cautions = (AS_IF_INDEPENDENT,) if inputs.options.wants_intervals else ()
        origin = replace(origin, cautions=cautions)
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
    moved = {own: _on_edge(own, rule, outwards=outwards) for own in set(rule.thresholds)}
    shared = None if rule.shared is None else _on_edge(rule.shared, rule, outwards=outwards)
    return replace(rule, thresholds=tuple(moved[own] for own in rule.thresholds), shared=shared)
