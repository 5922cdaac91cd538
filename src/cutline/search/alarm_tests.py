"""Measures of events, and tests of requirements on them by whole series or blocks."""

from dataclasses import dataclass, replace

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.errors import InputError
from cutline.measures import Counts, Goal, Measure
from cutline.measures.catalogue import EventRate
from cutline.measures.costs import Cost
from cutline.measures.counts import EventCounts
from cutline.measures.goal import Constraint
from cutline.search.evidence import TestedEvidence
from cutline.search.pvalues import ClusteredCounts, mean_pvalues, share_pvalues


@dataclass(frozen=True)
class _CostOfEvents:
    """The cost per row watched. Events have no true negatives, so their total is not the rows."""

    fp: float
    fn: float

    def __call__(self, counts: Counts) -> Floats:
        paid = self.fp * counts.fp + self.fn * counts.fn
        return np.asarray(paid / getattr(counts, "rows", 1))


def for_events(measure: Measure) -> Measure:
    """The measure as it applies to events. Raises `InputError` if it has no meaning for them."""
    if isinstance(measure, Cost) and not measure.differs_by_row:
        return replace(measure, formula=_CostOfEvents(measure.fp, measure.fn))
    if not isinstance(measure.formula, EventRate):
        if measure.average or measure.special_data:
            raise InputError(f"{measure.name} has no meaning for events. Choose one such as f1.")
        measure.require_no_true_negatives()
    return measure


def pvalues_by_unit(constraint: Constraint, units: EventCounts) -> Floats:
    """A constraint's p-values, from counts whose first axis is for independent series or blocks.

    Gaffke's test takes only those units to be independent. A share must also pass the binomial
    test, and a ceiling on a rate of false alarms the Poisson test, so those get the greater
    p-value.
    """
    from scipy.special import pdtr

    measure, total = constraint.measure, units.map(lambda cell: cell.sum(axis=0))
    if measure.exact_test:
        by_unit = Counts(*units.cells)
        return share_pvalues(constraint, ClusteredCounts(*total.cells, by_cluster=by_unit))
    rate = measure.formula
    if not isinstance(rate, EventRate):
        # To the first order, the measure is a mean of the jackknife's pseudo-values.
        n_units, whole = len(units.tp), measure(total, 0)
        without_each = measure(units.times(-1).plus(total), 0)
        pseudo_values = whole + (n_units - 1) * (whole - without_each)
        return mean_pvalues(constraint, pseudo_values, np.ones(pseudo_values.shape))
    parts, wholes = getattr(units, rate.part), getattr(units, rate.whole) / rate.per
    pvalues = mean_pvalues(constraint, parts, wholes + 0 * parts)
    if rate.part == "fp" and not constraint.is_floor:
        pvalues = np.maximum(pvalues, pdtr(total.fp, constraint.bound * wholes.sum(axis=0)))
    return pvalues


@dataclass(frozen=True)
class EventEvidence(TestedEvidence):
    """``units`` has shape (units, candidates). A guarantee tests the candidates in their order."""

    units: EventCounts

    def feasible(self, goal: Goal) -> Bools:
        return goal.feasible(self.units.map(lambda cell: cell.sum(axis=0)))

    def risk(self, goal: Goal) -> Floats | None:
        return (
            np.sum(list(map(self.pvalues, goal.with_margin)), axis=0) if goal.with_margin else None
        )

    def pvalues(self, constraint: Constraint) -> Floats:
        return pvalues_by_unit(constraint, self.units)

    def passing(self, constraint: Constraint, risk: float) -> Bools:
        return np.asarray(np.logical_and.accumulate(self.pvalues(constraint) <= risk))
