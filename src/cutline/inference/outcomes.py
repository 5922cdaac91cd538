"""The outcomes of flags or bands, kept for each unit so that they can be resampled."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from cutline.arrays import Floats
from cutline.data.binary import BinaryData
from cutline.data.checked import Units
from cutline.inference.baseline import stacked
from cutline.inference.constants import MAX_SKEWNESS, MIN_EFFECTIVE_CLUSTERS
from cutline.inference.estimate import (
    DRAWS,
    PRIOR_ROWS,
    Estimate,
    Sampling,
    cell_draws,
    effective_units,
    prior_draws,
    share_interval,
    textbook_ends,
    unit_weights,
    with_more_flagged,
    with_total,
)
from cutline.measures import CATALOGUE, Counts, Goal, Measure, ZeroDivision
from cutline.measures.averages import mean_of, over_two_classes
from cutline.measures.catalogue import end_of
from cutline.measures.goal import Constraint
from cutline.messages import Message, Option, counted
from cutline.search.pvalues import ClusteredCounts, share_pvalues

# Each draw reweights every unit, so there are fewer than `DRAWS`, which this divides evenly. About
# 25 fall in each tail of a 95% interval.
UNIT_DRAWS = 1024


class Outcomes(ABC):
    """Results that add up over independent units of rows.

    Counts are multiplied by ``batch`` before a measure is computed.
    """

    sampling: Sampling
    batch: float = 1.0

    def as_large_as(self, other: "Outcomes") -> Self:
        """Rescaled to the size of ``other``, so that counts of rows or money are comparable."""
        scaled = copy(self)
        object.__setattr__(scaled, "batch", other.total.total / (self.total.total or 1))
        return scaled

    def at_level(self, confidence_level: float) -> Self:
        """With intervals of another width."""
        sampling = replace(self.sampling, confidence_level=confidence_level)
        # Every subclass is a dataclass.
        return cast(Self, replace(cast("BinaryOutcomes", self), sampling=sampling))

    @property
    @abstractmethod
    def unit_count(self) -> int: ...

    @property
    @abstractmethod
    def total(self) -> Counts:
        """One confusion matrix, over all units and all labels."""

    def total_for(self, measure: Measure) -> Counts:
        """The confusion matrix that this measure is computed on."""
        return self.total

    @abstractmethod
    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        """The measure for each row of ``weights``, which weighs the units."""

    @abstractmethod
    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate: ...

    def value(self, measure: Measure, zero_division: ZeroDivision) -> float:
        return float(self.values(measure, np.ones((1, self.unit_count)), zero_division)[0])

    def expected(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        """As `estimate`, for a rule that was tuned on these rows."""
        return self.estimate(measure, zero_division)

    def proves(self, constraint: Constraint, guarantee: float) -> bool:
        """Whether a rule that was fixed before these rows were seen passes the test."""
        counts = self.total
        if (clusters := self.by_cluster) is not None:
            counts = ClusteredCounts(**vars(counts), by_cluster=clusters)
        return bool(share_pvalues(constraint, counts) <= 1 - guarantee)

    @property
    def by_cluster(self) -> Counts | None:
        """The counts of each unit, if the rows are in clusters."""
        return None

    def undefined(self, measure: Measure) -> int:
        """How many of the values behind the measure are 0/0."""
        return int(np.isnan(self.value(measure, "skip")))

    @classmethod
    def have_undefined(cls, parts: Sequence[Self], measures: Sequence[Measure]) -> list[bool]:
        """For each of several groups, whether any of the measures is 0/0 in it."""
        return [any(map(part.undefined, measures)) for part in parts]

    def caveats(self, measures: Iterable[Measure]) -> Iterator[str]:
        """Why the intervals of these measures cannot be trusted, if so, and what would help."""
        return iter(())


@dataclass(frozen=True)
class RowDesign:
    """What a rule's intervals need to know about how the rows were sampled.

    ``pseudo_count`` is the weight of the prior's half row in each cell, and 0 in a cell that the
    rule can never fill. ``skewness`` is that of the total cost, if costs differ by row.
    """

    pseudo_count: Counts
    clustered: bool = False
    skewness: float = 0.0

    @property
    def independent(self) -> bool:
        """Whether the cells can be redrawn directly, with no need of units."""
        return not self.clustered and self.pseudo_count.amounts is None


@dataclass(frozen=True)
class BinaryOutcomes(Outcomes):
    """Counts for each unit. ``row_weight`` is, for each cell, the weight of one effective row.

    ``added`` is what a correction for optimism put into each cell, which no unit really showed,
    and ``added_weight`` the weight of one effective row of that.
    ``most_flagged`` is what a cap allows in a batch like this one. ``correction_error`` is a
    further standard deviation of the flagged negatives, and of the flagged positives.
    """

    units: Counts
    row_weight: Counts
    design: RowDesign
    sampling: Sampling
    prevalence: float | None = None
    added: Counts | None = None
    added_weight: Counts | None = None
    most_flagged: float = math.inf
    correction_error: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def from_rows(
        cls, data: BinaryData, flagged: Floats, design: RowDesign, sampling: Sampling, goal: Goal
    ) -> Self:
        """``flagged`` is how often each row was flagged, from 0 to 1, or NaN if never judged."""
        weights = ~np.isnan(flagged) * (1.0 if data.weights is None else data.weights)
        flagged = np.nan_to_num(flagged)
        units = Units.of(data, sampling.generator("units"))
        cells = units.of_row * 2 + data.truth

        def by_unit(values: Floats, amounts: Counts | None = None) -> Counts:
            fp, tp = np.bincount(cells, values * flagged, 2 * units.count).reshape(-1, 2).T
            tn, fn = np.bincount(cells, values * (1 - flagged), 2 * units.count).reshape(-1, 2).T
            return Counts(tp, fp, fn, tn, amounts)

        counts = by_unit(weights, None if data.amounts is None else by_unit(weights * data.amounts))
        row_weight = cell_row_weight(counts, by_unit(weights**2), design)
        return cls(counts, row_weight, design, sampling, goal.prevalence)

    def subtract_optimism(self, optimism: Counts, weight: Counts) -> Self:
        """With the estimate of optimism subtracted from each cell, in every unit alike.

        The rows that it moves are unknown, so they are as uncertain as rows of this ``weight``.
        """
        units = _moved(self.units, optimism)
        added = units.minus(self.units).map(lambda cell: max(cell.sum(), 0))
        share = np.divide(added.cells, np.maximum(units.map(np.sum).cells, 1e-300))
        heavier = np.maximum(np.subtract(weight.cells, self.row_weight.cells), 0)
        row_weight = Counts(*(self.row_weight.cells + share * heavier))
        return replace(self, units=units, row_weight=row_weight, added=added, added_weight=weight)

    def with_error_of(self, corrections: Sequence[Counts]) -> Self:
        """With the noise of independent corrections, each as uncertain as it is large.

        Their net sum was already given the variance of as many rows. But corrections of opposite
        signs cancel in the sum, whereas their errors add up.
        """
        moved = np.reshape([(part.fp, part.tp) for part in corrections], (-1, 2))
        of_rows = np.abs(moved.sum(axis=0)) * (self.row_weight.fp, self.row_weight.tp)
        fp, tp = np.sqrt(np.maximum((moved**2).sum(axis=0) - of_rows, 0)).tolist()
        return replace(self, correction_error=(fp, tp))

    @property
    def flag_sets(self) -> list["BinaryOutcomes"]:
        """The outcomes of each set of rows that counts as flagged. Bands have several."""
        return [self]

    def with_flag_sets(self, sets: Sequence["BinaryOutcomes"]) -> "BinaryOutcomes":
        return sets[0]

    @property
    def unit_count(self) -> int:
        return len(self.units.tp)

    @property
    def total(self) -> Counts:
        return self.units.map(np.sum)

    @property
    def by_cluster(self) -> Counts | None:
        return self.units if self.design.clustered else None

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        return self._measured(measure, self.units.map(lambda cell: weights @ cell), zero_division)

    @classmethod
    def have_undefined(cls, parts: Sequence[Self], measures: Sequence[Measure]) -> list[bool]:
        # Groups share their settings, so one of them can measure all at once.
        counts = stacked([part.total for part in parts])
        values = [parts[0]._measured(measure, counts, "skip") for measure in measures]
        return [bool(column.any()) for column in np.isnan(values).T]

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        uncapped = self._without_cap(measure, zero_division)
        if not self._is_capped(measure):
            return uncapped
        return replace(
            uncapped, high=max(min(uncapped.high, self._at_the_cap(measure)), uncapped.value)
        )

    def proves(self, constraint: Constraint, guarantee: float) -> bool:
        measure = constraint.measure
        is_a_ceiling = self._is_capped(measure) and not constraint.is_floor
        if is_a_ceiling and constraint.admits(self._at_the_cap(measure)):
            return True
        return super().proves(constraint, guarantee)

    def _is_capped(self, measure: Measure) -> bool:
        return self.most_flagged < math.inf and measure in (
            CATALOGUE["flagged"],
            CATALOGUE["flag_rate"],
        )

    def _at_the_cap(self, measure: Measure) -> float:
        unflagged = max(self.total.total - self.most_flagged, 0)
        return float(measure(Counts(0, self.most_flagged, 0, unflagged)))

    def _without_cap(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        value = self.value(measure, zero_division)
        if self.sampling.classical and (
            textbook := textbook_ends(measure, self.total, self.sampling)
        ):
            return Estimate.around(value, *textbook)
        if (share := measure.exact_test) and self._is_binomial:
            rows = self.total.times(1 / self.row_weight.tp)
            if getattr(rows, share.whole):
                level = self.sampling.confidence_level
                ends = (
                    end
                    for counts in (rows, self._net_of_prior(rows))
                    for end in share_interval(
                        getattr(counts, share.part), getattr(counts, share.whole), level
                    )
                )
                return Estimate.around(value, *ends)
        draws = (self._measured(measure, drawn, zero_division) for drawn in self._draws)
        return self.sampling.interval(value, *draws)

    def _net_of_prior(self, rows: Counts) -> Counts:
        """The counts without up to half a row of what the correction added to each cell.

        The prior's half row and the correction for optimism both stand for unseen mistakes. If both
        are counted, an interval too often misses a true value near 0 or 1.
        """
        if self.added is None:
            return rows
        added = self.added.times(1 / self.row_weight.tp)
        return rows.minus(added.map(lambda cell: np.minimum(cell, PRIOR_ROWS)))

    def expected(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        """As `estimate`, but a custom measure of unknown shape gets its posterior mean.

        Tuning may land on the tip of a kink, as of ``abs(tpr - tnr)``, which new rows will miss.
        """
        estimate = self.estimate(measure, zero_division)
        if measure.monotone or measure.is_saved_by_name:
            return estimate
        mean = float(mean_of(self._measured(measure, self._draws[0], zero_division)))
        return Estimate.around(mean, estimate.low, estimate.high)

    def caveats(self, measures: Iterable[Measure]) -> Iterator[str]:
        sizes = {"positives": self.units.positives, "negatives": self.units.negatives}
        for name, size in sizes.items():
            clusters = float(effective_units(size))
            if self.design.clustered and 0 < clusters < MIN_EFFECTIVE_CLUSTERS:
                yield Message(
                    f"the {name} come from only {counted(clusters, 'group')}, in effect, which "
                    "cannot show how groups vary. Label rows from more groups. Or for a result "
                    "for each, give them as ",
                    Option("by"),
                )
        if self.design.skewness > MAX_SKEWNESS and any(m.costs_by_row for m in measures):
            yield (
                "the costs have so heavy a tail that their mean rests on amounts too rare to have "
                "been seen. Label many more rows, or cap the amounts at what one mistake can cost."
            )

    @property
    def _is_binomial(self) -> bool:
        weights = np.array([*self.row_weight.cells, *self.design.pseudo_count.cells])
        are_equal = weights.max() - weights.min() <= 1e-9 * weights.max()
        is_plain = self.prevalence is None and not any(self.correction_error)
        return bool(self.design.independent and is_plain and are_equal)

    def _measured(self, measure: Measure, counts: Counts, zero_division: ZeroDivision) -> Floats:
        plain = over_two_classes(measure, zero_division)
        return plain(counts.at_prevalence(self.prevalence).times(self.batch), zero_division)

    @cached_property
    def _draws(self) -> list[Counts]:
        """Posterior draws under a light prior, and under the full pseudo-counts if they differ.

        The light prior weighs no more than the rows seen in each cell. The heavy prior alone would
        shift both ends of an interval, where it should only widen it.
        """
        pseudo_count = self.design.pseudo_count
        is_direct = self.design.independent
        drawn = cell_draws(self.total, self.row_weight) if is_direct else self._by_unit()
        if any(self.correction_error):
            rng = self.sampling.generator("correction")
            fp, tp = rng.normal(0, self.correction_error, (len(drawn.tp), 2)).T
            drawn = with_more_flagged(drawn, tp, fp)
        light = Counts(*np.minimum(pseudo_count.cells, self.row_weight.cells))
        priors = (
            [pseudo_count]
            if np.allclose(light.cells, pseudo_count.cells, atol=0)
            else [light, pseudo_count]
        )
        if pseudo_count.amounts:
            priors = [replace(light, amounts=pseudo_count.amounts.times(0)), pseudo_count]
        return [with_total(drawn.plus(prior_draws(prior)), self.total.total) for prior in priors]

    def _by_unit(self) -> Counts:
        # Where rows are independent but costs differ, it is the costs that may rest on few rows.
        sized = self.units if self.design.clustered else self.units.amounts or self.units
        sizes = np.array([sized.negatives, sized.positives])
        weights = unit_weights(sizes, UNIT_DRAWS, self.sampling)
        drawn = self.units.map(lambda cell: np.resize(weights @ cell, DRAWS))
        if self.added and self.added_weight:
            least = self.design.pseudo_count
            tp, fp, fn, tn = np.maximum(least.cells, self.added_weight.cells)
            weight = Counts(tp, fp, fn, tn, least.amounts)
            noise = cell_draws(self.added, weight).minus(self.added)
            drawn = drawn.plus(noise).map(lambda cell: np.maximum(cell, 0))
        return drawn


def cell_row_weight(counts: Counts, squares: Counts, design: RowDesign) -> Counts:
    """Each cell's effective row weight, sum(w ** 2) / sum(w).

    An empty cell takes the weight of its pseudo-count, or else 1.
    """
    weight, square = (np.array(sums.map(np.sum).cells, dtype=float) for sums in (counts, squares))
    pseudo_count = np.array(design.pseudo_count.cells)
    if_empty = np.where(pseudo_count > 0, pseudo_count, 1)
    return Counts(*np.where(weight > 0, square / np.maximum(weight, 1e-300), if_empty))


def _moved(units: Counts, optimism: Counts) -> Counts:
    """The counts minus the optimism. Rows move between a class's two cells, so totals stay."""

    def moved(flagged: Floats, unflagged: Floats, excess: float) -> tuple[Floats, Floats]:
        source = flagged if excess > 0 else unflagged
        change = source * np.clip(excess / (source.sum() or 1), -1, 1)
        return flagged - change, unflagged + change

    tp, fn = moved(units.tp, units.fn, optimism.tp)
    fp, tn = moved(units.fp, units.tn, optimism.fp)
    amounts = units.amounts and optimism.amounts and _moved(units.amounts, optimism.amounts)
    return Counts(tp, fp, fn, tn, amounts)


@dataclass(frozen=True)
class Action:
    """The rows that `Bands` gave one action.

    Attributes
    ----------
    share : Estimate
        Their share of all rows.
    purity : Estimate
        The share of them that is positive; for the last action, which clears, negative.
    of_positives : Estimate
        Their share of all positives.

    Examples
    --------
    >>> bands = cutline.Bands({"block": 0.8, "review": 0.3}, otherwise="allow")
    >>> result = cutline.evaluate([0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.9], bands)
    >>> result.actions["review"].share.value, result.actions["review"].purity.value
    (0.4, 0.5)
    """

    share: Estimate
    purity: Estimate
    of_positives: Estimate

    @classmethod
    def of(cls, outcomes: BinaryOutcomes, *, clears: bool) -> Self:
        """``outcomes`` count the action's rows as flagged."""
        names = "flag_rate", "precision", "recall"
        share, purity, caught = (outcomes.estimate(CATALOGUE[name], "skip") for name in names)
        if clears:
            purity = Estimate(1 - purity.value, 1 - purity.high, 1 - purity.low)
        return cls(share, purity, caught)


@dataclass(frozen=True)
class BandOutcomes(Outcomes):
    """The outcomes of bands, as three binary outcomes.

    They count as flagged the rows of the ``first`` action, those of any action but the last, and
    those ``between`` the first and the last. Each measure is computed on the one that it concerns.
    """

    first: BinaryOutcomes
    not_last: BinaryOutcomes
    between: BinaryOutcomes
    sampling: Sampling

    def _judged_by(self, measure: Measure) -> tuple[BinaryOutcomes, Measure]:
        if measure.needs_bands:
            return self.between, CATALOGUE["flag_rate"]
        return (self.first if end_of(measure) == "flag" else self.not_last), measure

    def as_large_as(self, other: Outcomes) -> Self:
        return self.with_flag_sets([flag_set.as_large_as(other) for flag_set in self.flag_sets])

    def at_level(self, confidence_level: float) -> Self:
        sets = [flag_set.at_level(confidence_level) for flag_set in self.flag_sets]
        return super().at_level(confidence_level).with_flag_sets(sets)

    @property
    def flag_sets(self) -> list[BinaryOutcomes]:
        return [self.first, self.not_last, self.between]

    def with_flag_sets(self, sets: Sequence[BinaryOutcomes]) -> Self:
        first, not_last, between = sets
        return replace(self, first=first, not_last=not_last, between=between)

    def total_for(self, measure: Measure) -> Counts:
        return self._judged_by(measure)[0].total

    @property
    def unit_count(self) -> int:
        return self.first.unit_count

    @property
    def total(self) -> Counts:
        return self.first.total

    def values(self, measure: Measure, weights: Floats, zero_division: ZeroDivision) -> Floats:
        outcomes, measure = self._judged_by(measure)
        return outcomes.values(measure, weights, zero_division)

    def estimate(self, measure: Measure, zero_division: ZeroDivision) -> Estimate:
        outcomes, measure = self._judged_by(measure)
        return outcomes.estimate(measure, zero_division)

    def proves(self, constraint: Constraint, guarantee: float) -> bool:
        return self._judged_by(constraint.measure)[0].proves(constraint, guarantee)

    def caveats(self, measures: Iterable[Measure]) -> Iterator[str]:
        return self.first.caveats(measures)
