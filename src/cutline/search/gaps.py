"""A cut for each group, or one for all, under limits on how far their rates may differ.

A limit holds if every group's rate lies in one *window*, an interval as wide as the limit. For a
fixed window and a measure that is linear in the counts, each group can take its best cut
independently. Any other measure is replaced by its linear approximation at the current cuts, until
the cuts stop improving. For a ratio such as F1 that is exact (Dinkelbach, 1967).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.measures import Counts, Goal, Measure
from cutline.rules.expression import off_threshold
from cutline.search.evidence import CountEvidence
from cutline.search.requirements import admit

# Under several limits, windows are laid around this many cuts of the largest group. OFFSETS gives
# the positions tried for each rate, by the number of limits. Their combinations grow exponentially,
# so more limits get fewer. More of either would search more finely, and more slowly.
ANCHORS = 150
OFFSETS = {2: 5, 3: 3}
# If the iteration is not known to be exact, these multiples of the measure's own ratio of loss to
# gain are tried too, to escape a local optimum.
EXCHANGES = np.geomspace(1 / 30, 30, 21)
# A safeguard: both iterations stop as soon as a round gains nothing.
MAX_ROUNDS = 20
# Jeffreys' prior: half a row in each cell.
PRIOR_ROWS = 0.5
# The Monte Carlo standard error of a probability is then at most 0.011.
DRAWS = 2000
# Allows for floating-point error in a gap that equals its limit.
ROUNDING = 1e-12


class Limit(NamedTuple):
    """The widest range allowed for one rate across groups. A ratio's is a range of logarithms."""

    rate: Measure
    width: float
    in_logs: bool


def limits_of(goal: Goal) -> list[Limit]:
    limits = []
    for constraint in goal.gaps:
        measure = constraint.gap
        measure.require_same_at(goal.prevalence)
        width = -math.log(max(constraint.bound, 1e-300)) if measure.is_ratio else constraint.bound
        width += ROUNDING if constraint.comparison.endswith("=") else -10 * ROUNDING
        limits += [Limit(rate, width, measure.is_ratio) for rate in measure.rates]
    return limits


def rate_and_error(rate: Measure, counts: Counts, goal: Goal) -> tuple[Floats, Floats]:
    """At each of a group's cuts: the rate's posterior mean and deviation, under Jeffreys' prior.

    For k of n rows the posterior is Beta(k + 1/2, n - k + 1/2). At the cuts that flag none or all,
    a rate such as recall is known exactly, and has no error.
    """
    values = rate(counts.at_prevalence(goal.prevalence))
    rows = getattr(counts, rate._denominator) / max(goal.row_weight)
    means = (values * rows + PRIOR_ROWS) / (rows + 2 * PRIOR_ROWS)
    errors = np.sqrt(means * (1 - means) / (rows + 2))
    if rate.is_flag_rate or rate._denominator in ("positives", "negatives"):
        means[[0, -1]], errors[[0, -1]] = values[[0, -1]], 0
    return means, errors


def chance_of_holding(groups: Counts, thresholds: Sequence[float], goal: Goal) -> float:
    """The posterior probability that every limit holds in the population.

    Each group's confusion matrix is drawn from its Dirichlet posterior under Jeffreys' prior. Cells
    that an infinite threshold cannot fill stay empty.
    """
    never = np.equal(thresholds, off_threshold(goal.direction))
    always = np.equal(thresholds, -off_threshold(goal.direction))
    can_fill = np.array([~never, ~never, ~always, ~always])
    negative, positive = goal.row_weight
    rows = np.array(groups.scaled(1 / positive, 1 / negative).cells) + PRIOR_ROWS * can_fill
    cells = np.random.default_rng(0).gamma(rows[:, None], size=(4, DRAWS, len(thresholds)))
    drawn = Counts(*cells).scaled(positive, negative).at_prevalence(goal.prevalence)
    return float(
        np.all(
            [constraint.admits(constraint.gap.across(drawn)) for constraint in goal.gaps], axis=0
        ).mean()
    )


@dataclass(frozen=True)
class GapSearch:
    """The search for each group's cut.

    ``seen`` has each group's observed counts at its cuts, which the limits and constraints apply
    to. ``aimed`` has the counts that the measure is computed on, which may be a curve's. Each rate
    must lie inside its window by ``margin`` standard errors.
    """

    seen: Sequence[Counts]
    aimed: Sequence[Counts]
    goal: Goal
    margin: float = 0.0

    @cached_property
    def _limits(self) -> list[Limit]:
        return limits_of(self.goal)

    @cached_property
    def _widths(self) -> Floats:
        return np.array([limit.width for limit in self._limits])

    @cached_property
    def _reaches(self) -> list[tuple[Floats, Floats]]:
        """For each group: each rate less and plus its margin, with shape (cuts, limits)."""
        reaches = []
        for counts in self.seen:
            bottom, top = np.zeros((2, len(counts.tp), len(self._limits)))
            for place, limit in enumerate(self._limits):
                values, errors = limit.rate(counts.at_prevalence(self.goal.prevalence)), np.zeros(1)
                if self.margin:
                    values, errors = rate_and_error(limit.rate, counts, self.goal)
                # A rate that is undefined at all of a group's cuts fits any window. Otherwise, a
                # cut at which the rate is undefined fits none.
                is_free = np.isnan(values).all()
                if limit.in_logs:
                    positive = np.where(values > 0, values, np.nan)
                    values, errors = np.log(positive), errors / positive
                half = self.margin * errors
                is_barred = np.isnan(values) & ~is_free
                bottom[:, place] = (
                    np.inf if is_free else np.where(is_barred, -np.inf, values - half)
                )
                top[:, place] = -np.inf if is_free else np.where(is_barred, np.inf, values + half)
            reaches.append((bottom, top))
        return reaches

    @cached_property
    def _allowed(self) -> list[Bools]:
        """For each group, the cuts that pass the constraints on that group alone."""
        if self.goal.joint or not self.goal.constraints:
            return [np.ones(len(counts.tp), dtype=bool) for counts in self.seen]
        return [admit(counts, self.goal) for counts in self.seen]

    def merits(self, cuts: Sequence[Indices]) -> Floats:
        """The merit of several choices, given each group's cut in each; -inf if not allowed."""
        # Groups with one cut come first, so that they are joined while they are single numbers.
        order = sorted(range(len(cuts)), key=lambda group: len(cuts[group]))

        def total(counts: Sequence[Counts]) -> Counts:
            return reduce(Counts.plus, (counts[group].at(cuts[group]) for group in order))

        bottom = reduce(np.minimum, (self._reaches[group][0][cuts[group]] for group in order))
        top = reduce(np.maximum, (self._reaches[group][1][cuts[group]] for group in order))
        allowed = reduce(np.logical_and, (self._allowed[group][cuts[group]] for group in order))
        allowed = allowed & (top <= bottom + self._widths).all(axis=-1)
        if self.goal.joint:
            allowed &= admit(CountEvidence(total(self.seen)), self.goal)
        return np.where(allowed, self.goal.merit(total(self.aimed)), -np.inf)

    def _windows(self) -> Floats:
        """The lower edge of each candidate window, with shape (windows, limits)."""
        bottoms = [
            bottom[allowed]
            for (bottom, _), allowed in zip(self._reaches, self._allowed, strict=True)
        ]
        if len(self._limits) == 1:
            return np.unique(np.concatenate(bottoms))[:, None]
        # Any feasible window holds a cut of the largest group, so windows are laid around those.
        largest = bottoms[int(np.argmax([counts.total[0] for counts in self.seen]))]
        anchors = largest[np.unique(np.linspace(0, len(largest) - 1, ANCHORS).astype(int))]
        steps = np.linspace(0, 1, OFFSETS.get(len(self._limits), 2))
        offsets = np.array(list(product(steps, repeat=len(self._limits)))) * self._widths
        return np.asarray((anchors[:, None] - offsets).reshape(-1, len(self._limits)))

    @cached_property
    def _inside(self) -> list[Bools]:
        """For each group: whether each cut lies in each window, with shape (cuts, windows).

        Only the windows in which every group has a cut are kept.
        """
        windows = self._windows()
        inside = []
        for (bottom, top), allowed in zip(self._reaches, self._allowed, strict=True):
            is_inside = np.repeat(allowed[:, None], len(windows), axis=1)
            for place, edges in enumerate(windows.T):
                is_inside &= bottom[:, place, None] >= edges
                is_inside &= top[:, place, None] <= edges + self._widths[place]
            inside.append(is_inside)
        serves = np.all([of_group.any(axis=0) for of_group in inside], axis=0)
        return [of_group[:, serves] for of_group in inside]

    def _best_for(self, gain: float, loss: float) -> tuple[float, list[int]]:
        """Maximise gain * tp - loss * fp in each window, and return the best window's result.

        Windows are compared by the true measure. The result is its merit and each group's cut.
        """
        cuts = []
        for counts, inside in zip(self.aimed, self._inside, strict=True):
            costs = loss * counts.fp - gain * counts.tp
            if counts.amounts is not None:
                costs = loss * counts.amounts.fp + gain * counts.amounts.fn
            order = np.argsort(costs, kind="stable")
            cuts.append(order[inside[order].argmax(axis=0)])
        merits = self.merits(cuts)
        return float(merits.max()), [int(by_window[merits.argmax()]) for by_window in cuts]

    def _total(self, cuts: Sequence[int]) -> Counts:
        return reduce(Counts.plus, map(Counts.at, self.aimed, cuts))

    def _slopes(self, counts: Counts) -> tuple[float, float]:
        """The gain from a true positive and the loss from a false one.

        With costs by row, both are for each unit of cost.
        """
        if counts.amounts is not None:
            scaled = counts.at_prevalence(self.goal.prevalence)
            return scaled.positives / counts.positives, scaled.negatives / counts.negatives
        gain, loss = self.goal.slopes(counts)
        return (gain, loss) if gain > 0 or loss > 0 else (1.0, 1.0)

    def is_exact(self, cuts: Sequence[int]) -> bool:
        """Whether the search is known to be exact, so that no other cuts are better.

        That takes one limit, no joint constraint, and a measure whose contour through these counts
        is a straight line, as for a ratio of linear forms. The contour is checked numerically.
        """
        if len(self._limits) > 1 or (self.goal.joint and self.goal.constraints):
            return False
        counts = self._total(cuts)
        if counts.amounts is not None:
            return True
        gain, loss = self._slopes(counts)
        steps = np.array([-0.05, 0, 0.05]) * min(counts.positives, counts.negatives) / (gain + loss)
        values = self.goal.merit(counts.plus(Counts(loss, gain, -loss, -gain).times(steps)))
        return bool(np.ptp(values) <= 1e-7 * abs(values[1]))

    def best(self) -> list[int] | None:
        if not all(allowed.any() for allowed in self._allowed) or not self._inside[0].size:
            return None
        middle = self._slopes(self._total([len(counts.tp) // 2 for counts in self.seen]))
        merit, cuts = self._best_for(*middle)
        for _ in range(MAX_ROUNDS):
            better = self._best_for(*self._slopes(self._total(cuts)))
            if better[0] <= merit:
                break
            merit, cuts = better
        if not self.is_exact(cuts):
            gain, loss = np.maximum(self._slopes(self._total(cuts)), 0)
            others = (self._best_for(gain or loss, (loss or gain) * factor) for factor in EXCHANGES)
            merit, cuts = max([(merit, cuts), *others], key=lambda result: result[0])
        return self.ascended(cuts) if merit > -np.inf else None

    def ascended(self, start: Sequence[int]) -> list[int]:
        """Each group in turn takes its best cut, until none can do better."""
        cuts = [np.array([cut]) for cut in start]
        merit = self.merits(cuts)[0]
        for _ in range(MAX_ROUNDS):
            before = merit
            for group, counts in enumerate(self.seen):
                merits = self.merits([*cuts[:group], np.arange(len(counts.tp)), *cuts[group + 1 :]])
                if merits.max() > merit + self.goal.measure.slack(merit):
                    merit, cuts[group] = merits.max(), np.array([merits.argmax()])
            if merit == before:
                break
        return [int(cut[0]) for cut in cuts]
