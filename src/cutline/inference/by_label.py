"""Outcomes of decisions on many labels, or on one of many classes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from cutline.arrays import Bools, Floats, Indices, Selector
from cutline.data.checked import MAX_LABEL_CELLS, CheckedData, Origin, Units, most_units
from cutline.data.multilabel import Marks
from cutline.data.values import Label
from cutline.errors import InputError, NeedsMemoryError
from cutline.inference.by_key import KeyedOutcomes
from cutline.inference.constants import (
    FLOOR_VARIANCE_INFLATION,
    MIN_EFFECTIVE_CLUSTERS,
    RARE_POSITIVES,
)
from cutline.inference.estimate import (
    PRIOR_ROWS,
    Estimate,
    Sampling,
    effective_units,
    unit_weights,
    with_total,
)
from cutline.inference.outcomes import BinaryOutcomes, RowDesign
from cutline.measures import CATALOGUE, Counts, Measure, ZeroDivision
from cutline.measures.averages import for_labels, mean_of, over_classes, over_labels
from cutline.measures.goal import Constraint
from cutline.messages import counted


@dataclass(frozen=True)
class LabelOutcomes(KeyedOutcomes):
    """``labels`` has counts of shape (units, labels).

    Averages over rows need each row's own confusion matrix. Few of those are distinct, so ``kinds``
    lists the distinct ones, and ``rows`` has the weight of each kind in each unit. A lazy engine
    gives no kinds.
    """

    labels: Counts
    kinds: Counts
    rows: Floats
    sampling: Sampling
    row_weight: float = 1.0
    origin: Origin | None = None
    correction: Counts | None = None
    is_off: Bools | bool = False

    @classmethod
    def from_marks(
        cls,
        data: CheckedData,
        marked: Sequence[tuple[Marks, Selector]],
        sampling: Sampling,
    ) -> Self:
        """From pairs of decisions and the rows they are for. A row judged k times weighs 1 / k."""
        units = Units.of(data, sampling.generator("units"), most_units(len(data.names)))
        index = np.arange(data.origin.rows)
        judged = np.concatenate([index[rows] for _, rows in marked])
        times = np.bincount(judged, minlength=len(index))
        weights = (1.0 if data.weights is None else data.weights) / np.maximum(times, 1)
        by_label = np.zeros((4, units.count, len(data.names)))
        by_row = []
        for marks, rows in marked:
            unit = units.of_row[rows]
            by_label += marks.by_unit(weights[rows], unit, units.count).cells
            by_row.append(np.array([unit, weights[rows], *marks.by_row().cells]))
        row_weight = 1.0 if data.weights is None else np.average(data.weights, weights=data.weights)
        judged_rows = np.concatenate(by_row, axis=1)
        outcomes = cls(
            Counts(*by_label), *_kinds(judged_rows, units.count), sampling, row_weight, data.origin
        )
        return outcomes._with_rows(
            judged_rows[0].astype(np.intp), judged_rows[1], [marks for marks, _ in marked], data
        )

    def _with_rows(
        self, unit: Indices, weights: Floats, marks: list[Marks], data: CheckedData
    ) -> Self:
        """A hook for subclasses that keep more about each judged row."""
        return self

    def _worst_cost(self, measure: Measure) -> float:
        return 0.0

    @property
    def unit_count(self) -> int:
        return len(self.rows)

    @property
    def by_label(self) -> Counts:
        return self.labels.map(lambda cell: cell.sum(axis=0))

    @property
    def by_cluster(self) -> Counts | None:
        is_clustered = self.origin and self.origin.clustered
        return self.labels.map(lambda cell: cell.sum(axis=1)) if is_clustered else None

    def plus(self, other: "LabelOutcomes", times: float) -> Self:
        labels = self.labels.plus(other.labels.times(times))
        kinds = Counts(*np.concatenate([self.kinds.cells, other.kinds.cells], axis=1))
        rows = np.c_[self.rows, times * other.rows]
        added = other.by_label.times(times)
        correction = self.correction.plus(added) if self.correction else added
        return replace(self, labels=labels, kinds=kinds, rows=rows, correction=correction)

    @property
    def by_key(self) -> Counts:
        return self.labels

    @property
    def size(self) -> float:
        return float(self.by_label.total[0])

    def with_keys(self, seen: Counts, optimism: Counts) -> Self:
        # Every label is judged on every row, so the true negatives are the rest.
        optimism = replace(optimism, tn=optimism.tn - optimism.total)
        correction = optimism.map(lambda cell: -cell.sum(axis=0))
        return replace(self, labels=seen.minus(optimism), correction=correction)

    def of_label(self, label: int) -> BinaryOutcomes:
        """One label, or one class against the rest."""
        units = Counts(*(cell[:, label] for cell in self.labels.cells))
        weight = units.map(lambda _: self.row_weight)
        # Each cell's own weights are not kept, so weighted rows are redrawn as clusters are.
        needs_units = bool(self.origin and (self.origin.clustered or self.origin.weighted))
        pseudo_count = weight.map(lambda cell: cell * self._cluster_size)
        return BinaryOutcomes(units, weight, RowDesign(pseudo_count, needs_units), self.sampling)

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        if measure.average != "samples":
            return self._averaged(measure, self._weighted(measure, weights), zero_division)
        if not self.rows.size:
            raise NeedsMemoryError(f"{measure.name} needs the rows in memory. Collect them.")
        return np.clip(
            mean_of(measure(self.kinds, zero_division), weights @ self.rows), *measure.bounds
        )

    def _weighted(self, measure: Measure, weights: Floats) -> Counts:
        counts = self.labels
        if measure.average == "micro":
            counts = counts.map(lambda cell: cell.sum(axis=1, keepdims=True))
        # Outcomes that were corrected for optimism may have gone a little below zero.
        return counts.map(lambda cell: np.maximum(weights @ cell, 0))

    def _averaged(self, measure: Measure, counts: Counts, zero_division: ZeroDivision) -> Floats:
        return over_labels(for_labels(measure), counts.times(self.batch), zero_division)

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        value = self.value(measure, zero_division)
        with np.errstate(invalid="ignore"):  # An infinite value has no interval.
            if measure.average == "samples":
                draws = [self._draws_by_row(measure, zero_division)]
            else:
                draws = self._draws_by_label(measure, zero_division, value)
        return self.sampling.interval(value, *np.clip(draws, *measure.bounds))

    def _draws_by_row(self, measure: Measure, zero_division: ZeroDivision) -> Floats:
        """Bootstrap draws, plus half a pseudo-row that is all right and half that is all wrong."""
        drawn = self.values(measure, self._unit_weights, zero_division)
        extremes = measure(Counts(*np.array([[1, 0], [0, 1], [0, 1], [1, 0]])), zero_division)
        shares = self._prior((len(drawn), 2)) / self.rows.sum()
        return np.asarray(
            drawn + (shares * np.nan_to_num(extremes - drawn[:, None], posinf=0)).sum(axis=1)
        )

    def _draws_by_label(
        self, measure: Measure, zero_division: ZeroDivision, value: float
    ) -> list[Floats]:
        """Posterior draws and, for several labels, a bias-corrected copy. The interval holds both.

        Each label's prior shifts its draws away from the extremes. In an average over k labels
        these shifts do not cancel, while chance errors shrink as 1 / sqrt(k). So only 1 / sqrt(k)
        of the shift is kept, where k is the effective number of labels that the prior moves.

        A ratio of small counts is also biased. The bootstrap estimates that bias as the mean of the
        draws without the prior, minus the value. The copy subtracts the bias twice: once for the
        draws relative to the value, and once for the value relative to the truth.
        """
        counts = self._weighted(measure, self._unit_weights)
        tp, fp, fn, tn = self._prior((4, *counts.tp.shape))
        is_seen = counts.positives.any(axis=0)
        # A label whose measure is 0/0 gets no pseudo-count that would make it defined.
        fp *= is_seen | counts.fp.any(axis=0)
        is_on = np.logical_not(np.all(self.is_off) if len(is_seen) == 1 else self.is_off)
        opened = counts.plus(Counts(tp * is_seen * is_on, fp * is_on, fn * is_seen, tn))
        opened = with_total(self._with_uncertain_correction(opened, self.row_weight), counts.total)
        if paid := counts.amounts:
            pseudo_count = self._prior(paid.fp.shape) * self._worst_cost(measure)
            opened = replace(opened, amounts=replace(paid, fp=paid.fp + pseudo_count))
        drawn = self._averaged(measure, opened, zero_division)
        pulls = is_seen * is_on / (counts.positives.mean(axis=0) / self.row_weight + 1)
        labels = float(effective_units(pulls))
        drawn = drawn - (mean_of(drawn) - value) * (1 - max(labels, 1) ** -0.5)
        bias = mean_of(self._averaged(measure, counts, zero_division)) - value
        return [drawn, drawn - 2 * bias] if len(is_seen) > 1 else [drawn]

    def _prior(self, shape: tuple[int, ...]) -> Floats:
        weight = self.row_weight * self._cluster_size
        return self.sampling.generator("prior").gamma(PRIOR_ROWS, weight, shape)

    @cached_property
    def _cluster_size(self) -> float:
        """The design effect of clusters: how many rows count as one independent row.

        It is the variance of the units' numbers of mistakes over the binomial variance, kept
        between 1 and the size-weighted mean size of a unit.
        """
        if not (self.origin and self.origin.clustered):
            return 1.0
        rows = self.labels.total[:, :1]
        wrong = self.labels.fp + self.labels.fn
        rates = wrong.sum(axis=0) / rows.sum()
        by_chance = (rates * (1 - rates)).sum() * rows.sum()
        whole = float((rows**2).sum() / rows.sum())
        variance_ratio = ((wrong - rates * rows) ** 2).sum() / by_chance if by_chance else whole
        return max(min(variance_ratio, whole) / self.row_weight, 1.0)

    @cached_property
    def _unit_weights(self) -> Floats:
        draws = int(np.clip(MAX_LABEL_CELLS // 4 // self.labels.tp.shape[1], 200, 1000))
        return unit_weights(self.labels.total[None, :, 0], draws, self.sampling)

    def caveats(self, measures: Iterable[Measure]) -> Iterator[str]:
        clusters = float(effective_units(self.labels.total[:, 0]))
        if self.origin and self.origin.clustered and clusters < 2 * MIN_EFFECTIVE_CLUSTERS:
            yield f"there are only {counted(clusters, 'group')}, in effect. Label more groups."
        seen = self.by_label.minus(self.correction) if self.correction else self.by_label
        positives = np.maximum(seen.positives, 0) / self.row_weight
        is_rare = positives < RARE_POSITIVES
        if not (is_rare.any() and any(self._is_by_label(measure) for measure in measures)):
            return
        # A label with n positives can be off by about 1 / (n + 1), all in the same direction. One
        # that is switched off finds none of them, however many it has.
        is_known = self.is_off & (positives > 0.5)
        most_bias = np.mean(is_rare * ~is_known / (positives + 1))
        macro = self.estimate(CATALOGUE["f1"].averaged("macro"), 0)
        if most_bias > (macro.high - macro.low) / 4:
            yield (
                f"{counted(is_rare.sum(), 'label')} of {len(is_rare):,} have under three "
                "positives, which biases any average over labels. Label more rows, or use a "
                "micro average."
            )

    def _is_by_label(self, measure: Measure) -> bool:
        return measure.average == "macro"

    def undefined(self, measure: Measure) -> int:
        if measure.average == "macro":
            return int(np.isnan(measure(self.by_label)).sum())
        if measure.average == "samples":
            return round(float(self.rows.sum(axis=0) @ np.isnan(measure(self.kinds))))
        return super().undefined(measure)


def _kinds(rows: Floats, units: int) -> tuple[Counts, Floats]:
    """The rows' distinct confusion matrices, and the weight of each in each unit.

    ``rows`` has shape (6, rows): each row's unit, its weight and its four cells.
    """
    unit = rows[0].astype(np.intp)
    cells = rows[2:].astype(np.int64)
    keys = np.ravel_multi_index(tuple(cells), tuple(cells.max(axis=1) + 1))
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    held = np.bincount(unit * len(first) + kind, rows[1], units * len(first))
    return Counts(*cells[:, first]), held.reshape(units, len(first)).astype(np.float64)


class Confusions(NamedTuple):
    """For each judged row: its unit, its true and its chosen class, and its weight."""

    unit: Indices
    true: Indices
    chosen: Indices
    weight: Floats


@dataclass(frozen=True)
class ClassOutcomes(LabelOutcomes):
    """``confusions`` let any measure put its own cost on each pair of ``classes``."""

    classes: tuple[Label, ...] = ()
    confusions: tuple[Confusions, ...] = ()
    is_ordered: bool = False

    def _with_rows(
        self, unit: Indices, weights: Floats, marks: list[Marks], data: CheckedData
    ) -> Self:
        true = np.concatenate([part.positives[1] for part in marks])
        chosen = np.concatenate([part.flagged[1] for part in marks])
        return replace(
            self, classes=data.names, confusions=(Confusions(unit, true, chosen, weights),)
        )

    def plus(self, other: LabelOutcomes, times: float) -> Self:
        assert isinstance(other, ClassOutcomes)
        more = (part._replace(weight=times * part.weight) for part in other.confusions)
        return replace(super().plus(other, times), confusions=(*self.confusions, *more))

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        outcomes = self._without_background(measure)
        return outcomes._averaged(measure, outcomes._weighted(measure, weights), zero_division)

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        return LabelOutcomes.estimate(self._without_background(measure), measure, zero_division)

    def _left_out(self) -> list[Label | None]:
        """The classes that averages leave out."""
        return [self.origin.background if self.origin else None]

    def _without_background(self, measure: Measure) -> "ClassOutcomes":
        left_out = self._left_out()
        kept = np.array([name not in left_out for name in self.classes])
        return self._only(kept) if measure.average and not kept.all() else self

    def _only(self, kept: Bools) -> "ClassOutcomes":
        return replace(
            self,
            labels=self.labels.at(kept),
            correction=self.correction and self.correction.at(kept),
            classes=tuple(compress(self.classes, kept)),
        )

    def _weighted(self, measure: Measure, weights: Floats) -> Counts:
        if measure.needs_order and not self.is_ordered:
            raise InputError(f"{measure.name} is for ordered classes that are cut from one score.")
        counts = super()._weighted(measure, weights)
        if (costs := measure.class_costs(self.classes)) is None:
            return counts
        by_unit = sum(
            np.bincount(part.unit, costs[part.true, part.chosen] * part.weight, self.unit_count)
            for part in self.confusions
        )
        paid = (weights @ by_unit)[:, None]
        return replace(counts, amounts=Counts(0 * paid, paid, 0 * paid, 0 * paid))

    def _worst_cost(self, measure: Measure) -> float:
        costs = measure.class_costs(self.classes)
        return 0.0 if costs is None else float(costs.max())

    def _averaged(self, measure: Measure, counts: Counts, zero_division: ZeroDivision) -> Floats:
        return over_classes(measure, counts.times(self.batch), zero_division)

    def _is_by_label(self, measure: Measure) -> bool:
        return measure.average != "micro" and not measure.needs_order


@dataclass(frozen=True)
class AnswerOutcomes(ClassOutcomes):
    """Outcomes of classes with a way out, such as "abstain", which adds coverage and risk.

    ``way_out`` is its index in ``classes``.
    """

    way_out: int = -1
    is_a_class: bool = False

    @cached_property
    def answers(self) -> BinaryOutcomes:
        """As binary outcomes, in which tp counts right answers and fp wrong ones.

        Whether a withheld row would have been right is not kept, so those rows are split evenly
        between fn and tn.
        """
        units = self._as_answers(self.labels)
        weight = units.map(lambda _: self.row_weight)
        needs_units = bool(self.origin and (self.origin.clustered or self.origin.weighted))
        pseudo_count = weight.map(lambda cell: cell * self._cluster_size)
        if self.correction:
            # One class's threshold moves a run of rows at once, as under a floor on precision.
            moved = np.abs(self._as_answers(self.correction).cells)
            share = moved / np.maximum(units.map(np.sum).cells, moved + 1e-300)
            weight = Counts(*(self.row_weight * (1 + FLOOR_VARIANCE_INFLATION * share)))
        return BinaryOutcomes(units, weight, RowDesign(pseudo_count, needs_units), self.sampling)

    def _as_answers(self, by_class: Counts) -> Counts:
        """Classes run along the last axis."""
        is_answer = np.arange(len(self.classes)) != self.way_out
        right, wrong = (cell[..., is_answer].sum(axis=-1) for cell in (by_class.tp, by_class.fp))
        withheld = by_class.flagged[..., self.way_out]
        return Counts(right, wrong, withheld / 2, withheld / 2)

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        if measure.is_about_answers:
            return self.answers.values(measure, weights, zero_division)
        return super().values(measure, weights, zero_division)

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        if measure.is_about_answers:
            return self.answers.estimate(measure, zero_division)
        return super().estimate(measure, zero_division)

    def proves(self, constraint: Constraint, guarantee: float) -> bool:
        if constraint.measure.is_about_answers:
            return self.answers.proves(constraint, guarantee)
        return super().proves(constraint, guarantee)

    def undefined(self, measure: Measure) -> int:
        if measure.average == "macro":
            return LabelOutcomes.undefined(self._without_background(measure), measure)
        return super().undefined(measure)

    def _is_by_label(self, measure: Measure) -> bool:
        return measure.average == "macro" or measure.class_term is not None

    def _left_out(self) -> list[Label | None]:
        action = [] if self.is_a_class else [self.classes[self.way_out]]
        return [*super()._left_out(), *action]

    def _only(self, kept: Bools) -> ClassOutcomes:
        shared = {field.name: getattr(self, field.name) for field in fields(ClassOutcomes)}
        outcomes = ClassOutcomes(**shared)._only(kept)
        object.__setattr__(outcomes, "batch", self.batch)
        return outcomes

    def caveats(self, measures: Iterable[Measure]) -> Iterator[str]:
        averaged = self._without_background(CATALOGUE["f1"].averaged("macro"))
        by_class = [measure for measure in measures if self._is_by_label(measure)]
        return LabelOutcomes.caveats(averaged, by_class)
