"""Choosing an alarm's threshold, ``hold`` and ``quiet``.

Each pair of durations is counted at every cut in one pass (`tally/alarms.py`). The default method
keeps the counts of each unit at some hundreds of cuts, so that resampling never returns to the
rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple, NoReturn, Self

import numpy as np

from cutline.arrays import Array, Bools, Floats, Indices
from cutline.data.events import EventData
from cutline.errors import InputError
from cutline.measures import Goal
from cutline.measures.counts import Cell, EventCounts
from cutline.measures.measure import TOLERANCE
from cutline.messages import Option
from cutline.search.alarm_tests import EventEvidence
from cutline.search.exact import place_threshold
from cutline.search.refusal import unmet, unproven
from cutline.search.requirements import admit
from cutline.tally.alarms import catches, held_and_before, starts_of, sums_by_level
from cutline.tally.tally import Tally

# The durations that are tried, in rows. Each pair costs a pass, so their spacing grows with them.
HOLDS = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32
QUIETS = 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024
# The thresholds that the default method tries. Counts are kept for each pair, unit and cut, so
# finer thresholds cost memory.
N_CUTS = 256
# The standard deviation, in cuts, of the Gaussian kernel that smooths the merits. A wider one
# removes more noise, and blurs a sharp optimum.
SMOOTHING = 2.0
# Each duration above 1 must gain this share of the measure's standard error. It was chosen with
# NAB's detectors and simulated series in view.
TOLL = 0.2
# Thousands of rules are tried and some pass by luck, so each is tested at this share of a margin's
# risk. A smaller share breaks constraints less often, and refuses more often.
SHARE_OF_RISK = 0.5
# For a guarantee, one unit in so many picks the durations and the order of the tests. Those units
# are lost to the tests, so a better choice is traded against power.
SHAPING = 3
# The merit of a rule whose measure is 0/0. It is finite, so that such a rule is still allowed.
UNDEFINED = -1e300


class Candidate(NamedTuple):
    """Which pair of durations, and which cut."""

    pair: int
    cut: int


@dataclass(frozen=True)
class Levels:
    """``tally`` has a bin for each level, from the highest. ``of_row`` counts up from 1."""

    tally: Tally
    of_row: Array

    @classmethod
    def of(cls, data: EventData, goal: Goal, *, are_all: bool) -> Self:
        """With ``are_all``, a level for each distinct score; otherwise at most `N_CUTS` levels.

        Three quarters of those are spaced geometrically in rank, to be densest at the top scores.
        """
        scores = data.scores.astype(np.float64)
        scores = scores if goal.descending else -scores
        ordered = np.sort(scores)
        ranks = np.geomspace(1, len(ordered), N_CUTS * 3 // 4)
        ranks = np.r_[ranks, np.linspace(1, len(ordered), N_CUTS // 4)].round().astype(np.intp)
        lows = np.unique(ordered if are_all else ordered[-ranks])
        highs = ordered[np.append(ordered.searchsorted(lows[1:]), len(ordered)) - 1]
        if are_all:
            of_row = np.unique(scores, return_inverse=True)[1].astype(np.int32) + 1
        else:
            of_row = lows.searchsorted(scores, side="right").astype(np.uint16)
        low, high = (lows[::-1], highs[::-1]) if goal.descending else (-highs[::-1], -lows[::-1])
        return cls(Tally(low, high, np.ones((1, 2, len(lows))), goal.descending), of_row)

    def threshold(self, cut: int, data: EventData) -> float:
        return place_threshold(self.tally, cut, data.scale)

    def past_all(self, data: EventData) -> float:
        """A threshold beyond every score, by about half the step between the top two levels."""
        tally = self.tally
        extremes = (tally.high if tally.descending else tally.low)[:2]
        step = extremes[0] - extremes[-1] or (1 if tally.descending else -1)
        ends = np.array([extremes[0] + step, extremes[0]])
        return place_threshold(
            Tally(ends, ends, np.ones((1, 2, 2)), tally.descending), 1, data.scale
        )


def counts_by_unit(
    data: EventData, held: Array, before: Array, n_levels: int, unit: Indices
) -> EventCounts:
    """Counts with shape (units, cuts). ``unit`` is the data's own array, or all 0 for totals.

    A row starts an alarm at the levels above its ``before``, up to and including its ``held``.
    """
    shape = data.n_units if unit is data.unit else 1, n_levels
    starts = starts_of(held, before)
    is_false = ~data.is_in_window[starts.row]
    false_rows, *false_ends = (part[is_false] for part in starts)
    caught = catches(starts, *data.windows, n_levels)
    where = caught.low, caught.high, unit[data.onsets[caught.event]], shape
    tp = sums_by_level(*where)
    n_events = np.bincount(unit[data.onsets], minlength=shape[0])[:, None]
    exposure = data.exposure if shape[0] > 1 else data.exposure.sum(axis=1, keepdims=True)
    rows, series, days = (np.broadcast_to(part[:, None], tp.shape) for part in exposure)
    return EventCounts(
        tp,
        sums_by_level(false_ends[0], false_ends[1], unit[false_rows], shape),
        n_events - tp,
        np.broadcast_to(0.0, tp.shape),
        delay=sums_by_level(*where, data.delays(caught.event, caught.row)).clip(0) * (tp > 0),
        rows=rows,
        series=series,
        days=days,
    )


@dataclass(frozen=True)
class AlarmSearch:
    data: EventData
    goal: Goal

    @cached_property
    def durations(self) -> tuple[list[int], list[int]]:
        """A hold must fit inside a typical event, and a quiet several times into a series."""
        first, last = self.data.windows
        longest_hold = np.median(last - first + 1) if len(first) else 1
        longest_quiet = max(np.median(self.data.lengths) / 4, 1) if len(first) else 1
        holds = [hold for hold in HOLDS if hold <= longest_hold]
        quiets = [quiet for quiet in QUIETS if quiet <= longest_quiet]
        goal = self.goal
        return [goal.hold] if goal.hold else holds, [goal.quiet] if goal.quiet else quiets

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(product(*self.durations))

    @cached_property
    def levels(self) -> Levels:
        return Levels.of(self.data, self.goal, are_all=False)

    def _counted(self, levels: Levels, unit: Indices) -> Iterator[EventCounts]:
        for held, before in held_and_before(levels.of_row, self.data.place, *self.durations):
            yield counts_by_unit(self.data, held, before, len(levels.tally), unit)

    @cached_property
    def tables(self) -> list[EventCounts]:
        """The counts for each pair of durations, with shape (units, cuts)."""
        return list(self._counted(self.levels, self.data.unit))

    def best(self) -> tuple[float, int, int]:
        """The threshold, the hold and the quiet."""
        has_events = bool(len(self.data.onsets))
        if self.goal.method == "exact" and self.goal.guarantee is None:
            levels = Levels.of(self.data, self.goal, are_all=True)
            pair, cut = self._exact(levels)
        elif has_events:
            levels = self.levels
            pair, cut = self.choose(np.arange(self.data.n_units))
        else:
            levels, pair = self.levels, 0
            allowed = admit(EventEvidence(self.tables[0]), self.goal)
            cut = self._last_of_first_run(allowed, self.tables[0].fp.sum(axis=0))
        # A budget that allows no alarm on these rows still gets a finite threshold, so that a more
        # extreme score can raise one.
        if not (cut or has_events):
            return levels.past_all(self.data), *self.pairs[pair]
        return levels.threshold(cut, self.data), *self.pairs[pair]

    def _merits(self, counts: EventCounts) -> Floats:
        """Each rule's merit. If the measure is minimised, an undefined value counts as the worst.

        Otherwise a rule that catches nothing would seem to have the least delay.
        """
        goal = self.goal if self.goal.measure.sign > 0 else replace(self.goal, zero_division="skip")
        return np.maximum(goal.merit(counts), UNDEFINED)

    def _exact(self, levels: Levels) -> Candidate:
        """Of equal rules, the simplest, and then the one with the fewest false alarms."""
        best, chosen = -np.inf, None
        for pair, by_unit in enumerate(self._counted(levels, 0 * self.data.unit)):
            counts = by_unit.map(lambda cell: cell[0])
            if not len(self.data.onsets):
                allowed = self.goal.feasible(counts)
                return Candidate(pair, self._last_of_first_run(allowed, counts.fp))
            merits = np.where(self.goal.feasible(counts), self._merits(counts), -np.inf)
            top = merits.max()
            if top > -np.inf and (chosen is None or top > best + TOLERANCE * abs(best)):
                best, chosen = top, Candidate(pair, _cleanest(merits, counts))
        return chosen or self._refuse(is_met=False)

    def _last_of_first_run(self, allowed: Bools, false_alarms: Cell) -> int:
        """The last cut before the first that is not allowed, or else that with most false alarms.

        At a very loose threshold an alarm is always on, and so seldom starts. Such a cut keeps to a
        budget of false alarms, but is useless.
        """
        n_allowed = int(np.logical_and.accumulate(allowed).sum())
        if not n_allowed:
            self._refuse(is_met=True)
        if n_allowed < len(allowed):
            return n_allowed - 1
        return int(np.argmax(false_alarms))

    def _refuse(self, *, is_met: bool) -> NoReturn:
        if is_met:
            raise unproven(
                self.goal, "These series", "Record for longer, or relax the requirement."
            )
        raise unmet(self.goal, "alarm rule")

    # By unit

    def choose(self, units: Indices) -> Candidate:
        """The rule that is chosen from these units alone."""
        if self.goal.guarantee is not None:
            return self._guaranteed(units)
        return self._likely_best(units, self.goal)

    def _totals(self, pair: int, units: Indices) -> EventCounts:
        weights = np.bincount(units, minlength=self.data.n_units).astype(float)
        return self.tables[pair].map(lambda cell: weights @ cell)

    def _likely_best(self, units: Indices, goal: Goal) -> Candidate:
        """The best allowed rule. Under `smooth`, each duration above 1 is penalised by `TOLL`."""
        tested = replace(goal, margin_risk=SHARE_OF_RISK * goal.margin_risk)
        best_by_pair, is_met = [], False
        for pair, table in enumerate(self.tables):
            counts = self._totals(pair, units)
            merits = self._merits(counts)
            cuts = np.flatnonzero(goal.feasible(counts))
            is_met |= bool(cuts.size)
            if goal.with_margin and cuts.size:
                of_units = table.map(lambda cell, cuts=cuts: cell[np.ix_(units, cuts)])  # type: ignore[misc]
                cuts = cuts[admit(EventEvidence(of_units), tested)]
            if not cuts.size:
                continue
            hoped = np.full(len(merits), -np.inf)
            is_smoothed = goal.method == "smooth" and not goal.constraints
            hoped[cuts] = (_smoothed(merits) if is_smoothed else merits)[cuts]
            best_by_pair.append((hoped.max(), Candidate(pair, _cleanest(hoped, counts))))
        if not best_by_pair:
            self._refuse(is_met=is_met)
        _, best = max(best_by_pair, key=lambda item: item[0])
        toll = TOLL * self._standard_error(best, units) if goal.method == "smooth" else 0
        return max(best_by_pair, key=lambda item: item[0] - toll * self._n_durations(item[1]))[1]

    def _n_durations(self, candidate: Candidate) -> int:
        return sum(duration > 1 for duration in self.pairs[candidate.pair])

    def of_units(self, candidate: Candidate) -> EventCounts:
        return self.tables[candidate.pair].at(candidate.cut).map(np.array)  # type: ignore[return-value]

    def _standard_error(self, candidate: Candidate, units: Indices) -> float:
        """The jackknife standard error of a candidate's merit, leaving out one unit at a time."""
        all_but_one = 1 - np.eye(len(units))
        counts = self.of_units(candidate).map(lambda cell: all_but_one @ cell[units])
        merits = self._merits(counts)
        defined = merits[merits > UNDEFINED]
        return float(np.sqrt((len(units) - 1) * np.var(defined))) if defined.size else 0.0

    def _guaranteed(self, units: Indices) -> Candidate:
        """The best rule that passes a fixed-sequence test, by sample splitting.

        Some units pick the durations, the safest cut and the direction to go from it. The other
        units test the cuts in that order until one fails, which spends the risk only once.
        """
        shaping, testing = units[::SHAPING], np.delete(units, np.s_[::SHAPING])
        if not testing.size:
            raise InputError(
                "A guarantee needs several independent units. Leave out ", Option("groups")
            )
        lenient = replace(self.goal, method="exact", guarantee=None)
        pair, aim = self._likely_best(shaping, lenient)
        table = self.tables[pair]
        shaped = EventEvidence(table.map(lambda cell: cell[shaping]))
        risks = np.max([shaped.pvalues(constraint) for constraint in lenient.constraints], axis=0)
        cuts = np.arange(len(risks))
        if _limits_false_alarms(lenient):
            order = cuts
        else:
            safest = int(risks.argmin())
            order = cuts[safest:] if aim > safest else cuts[safest::-1]
        tested = EventEvidence(table.map(lambda cell: cell[np.ix_(testing, order)]))
        passed = order[admit(tested, self.goal)]
        if not passed.size:
            self._refuse(is_met=True)
        counts = self._totals(pair, units)
        merits = np.where(np.isin(cuts, passed), self._merits(counts), -np.inf)
        return Candidate(pair, _cleanest(merits, counts))


def _limits_false_alarms(goal: Goal) -> bool:
    """Whether the rule that never alarms is the safest."""
    return all(getattr(c.measure.formula, "part", None) == "fp" for c in goal.constraints)


def _smoothed(merits: Floats) -> Floats:
    """The merits under a Gaussian kernel, leaving out cut 0, which never alarms.

    Nothing is smoothed if a merit is undefined, or if ties leave few cuts, which then lie far
    apart.
    """
    from scipy.ndimage import gaussian_filter1d

    if len(merits) < N_CUTS / 4 or merits[1:].min() <= UNDEFINED:
        return merits
    return np.append(merits[0], gaussian_filter1d(merits[1:], SMOOTHING, mode="nearest"))


def _cleanest(merits: Floats, counts: EventCounts) -> int:
    """Of the best cuts, take those with the fewest errors, and return their first run's middle.

    Cut 0 is returned if it is among them.
    """
    best = merits.max()
    tied = np.flatnonzero(merits >= best - TOLERANCE * abs(best))
    mistakes = (counts.fp + counts.fn)[tied]
    tied = tied[mistakes == mistakes.min()]
    first_run = tied[: np.append(np.diff(tied) > 1, True).argmax() + 1]
    return int(first_run[len(first_run) // 2]) if first_run[0] else 0
