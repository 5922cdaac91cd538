"""Thresholds on the top class's score, below which a row gets the way out.

The *way out* is the outcome for a row that is not answered, such as "abstain" or an unknown class.
Answering a row moves it from the way out to its top class, and changes the counts of those two
alone. So one pass over rows in any order gives the measure at every cut of that order.

By default, classes share one threshold on the score. If their curves differ, they share a threshold
on the chance of being right or, with no requirement, each takes its own. Scores are signed so that
higher is surer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from cutline.arrays import Bools, Floats, Indices, order_by_code
from cutline.data.binary import BinaryData
from cutline.data.classes import TopClassData
from cutline.data.columns import Column
from cutline.data.labels import Coded
from cutline.data.numbers import score_scale
from cutline.errors import InfeasibleError, OneClusterError
from cutline.measures import Counts, Goal
from cutline.measures.catalogue import COVERAGE
from cutline.measures.measure import TOLERANCE
from cutline.probability.calibration import expit
from cutline.search.choice import Choice
from cutline.search.class_curves import ClassCurves, ScoreGrid
from cutline.search.classes import OffsetObjective
from cutline.search.evidence import ClusteredTally
from cutline.search.exact import place_threshold, refuse_infeasible
from cutline.search.refusal import unmet, unproven
from cutline.search.requirements import admit, is_refuted, passes
from cutline.tally.sources import Resolved, Source, every_score
from cutline.tally.tally import Tally, run_starts

# A bound on time: the ascent stops sooner once no class's cut moves.
MAX_SWEEPS = 10
# A class that is the top one in this many rows must show its precision on those rows alone. A
# smaller class relies on a curve that borrows from the others. A higher limit serves more rare
# classes, but an unusual one among them breaks its floor more often.
ROWS_OF_ITS_OWN = 150
# A borrowed curve is tested at this share of the risk. The rest allows for its shape being wrong.
BORROWED_SHARE_OF_RISK = 0.5

# Runs a search on some rows, and tests them by cluster if a guarantee needs that.
Cutter: TypeAlias = Callable[
    [BinaryData, Callable[[Source, Tally], Sequence[Choice]]], Sequence[Choice]
]


class Moves(NamedTuple):
    """Rows, or bins of them, with the hits, flags and costs that each one adds.

    ``answered`` is added to the ``top`` class if the row is answered, and ``withheld`` to the way
    out if not. Both have shape (3, rows).
    """

    top: Indices
    answered: Floats
    withheld: Floats

    def take(self, rows: Indices) -> "Moves":
        return Moves(self.top[rows], self.answered[:, rows], self.withheld[:, rows])


@dataclass(frozen=True)
class WayOutSearch:
    """``data`` has no rows without weight. ``refused`` gathers the classes that miss a floor."""

    data: TopClassData
    goal: Goal
    cutter: Cutter
    refused: dict[int, InfeasibleError] = field(default_factory=dict)

    def thresholds(self) -> Floats:
        """The threshold of each class that has scores, on the scores' own scale."""
        goal = self.goal
        floors = [c for c in goal.constraints if not c.measure.is_about_answers]
        overall = [c for c in goal.constraints if c.measure.is_about_answers]
        thresholds = np.full(self.n_classes, -np.inf)
        if not goal.measure.is_about_answers and not (overall and goal.guarantee):
            best = self._unconstrained()
            of_all = goal.only(*overall).for_learnt_scores()
            if not overall or (not floors and passes(self._counts_at(best), of_all)):
                thresholds, overall = best, []
        if floors:
            thresholds = self._under_floors(goal.only(*floors), thresholds)
        if overall:
            thresholds = np.maximum(thresholds, self._shared(goal.only(*overall), thresholds))
        if floors and overall:
            # Precision can fall as a threshold rises, so the floors are checked once more.
            again = replace(self, refused={})
            thresholds = again._under_floors(
                replace(goal.only(*floors), method="exact"), thresholds
            )
            if not goal.only(*overall).feasible(self._counts_at(thresholds)):
                raise unmet(goal, "rule", is_certain=False)
        return thresholds if goal.descending else 0.0 - thresholds

    def _counts_at(self, thresholds: Floats) -> Counts:
        """The counts at these thresholds, where a flag is an answer and a positive a right one."""
        top = self.data.top
        is_answered = (self.scores >= thresholds[top]) & (top != self.data.way_out)
        tn, fn, fp, tp = np.bincount(2 * is_answered + self.rows.truth, self.weights, 4)
        return Counts(tp, fp, fn, tn)

    # The rows

    @property
    def n_classes(self) -> int:
        return len(self.data.classes)

    @cached_property
    def scores(self) -> Floats:
        return self.data.top_score if self.goal.descending else 0.0 - self.data.top_score

    @cached_property
    def weights(self) -> Floats:
        return np.ones(len(self.scores)) if self.data.weights is None else self.data.weights

    def _rows(self, scores: Floats | Bools) -> BinaryData:
        """With a right answer as the positive class, and the top classes as segments."""
        data, values = self.data, scores.astype(np.float64)
        return BinaryData(
            data.top == data.truth,
            values,
            weights=data.weights,
            clusters=data.clusters,
            segments=Coded(data.top, list(range(self.n_classes))),
            scale=score_scale(Column(values, "y_score")),
            origin=data.origin,
        )

    @cached_property
    def rows(self) -> BinaryData:
        return self._rows(self.scores)

    @cached_property
    def grid(self) -> ScoreGrid:
        return ScoreGrid.of(self.rows, self.data.top, self.n_classes)

    @cached_property
    def right(self) -> ClassCurves:
        return ClassCurves(self.rows, self.data.top, self.grid, self.goal.per_label)

    @cached_property
    def unknown(self) -> ClassCurves:
        """Among wrong answers, the chance that the truth is the way out."""
        is_wrong = ~self.rows.truth
        rows = replace(self.rows, truth=self.data.truth == self.data.way_out)
        kept = is_wrong if is_wrong.any() else ~is_wrong
        return ClassCurves(rows.take(kept), self.data.top[kept], self.grid, self.goal.per_label)

    @property
    def is_smooth(self) -> bool:
        return self.goal.method == "smooth"

    # Measures of the classes

    @cached_property
    def costs(self) -> Floats | None:
        return self.goal.measure.class_costs(self.data.names)

    @cached_property
    def objective(self) -> OffsetObjective:
        """The measure of classes. Only its totals are used, so all rows are summed into one."""
        positives = np.bincount(self.data.truth, self.weights, len(self.data.names))
        return OffsetObjective(
            positives[None].astype(float), self.costs, self.goal, self.data.averaged
        )

    @cached_property
    def seen(self) -> Moves:
        data, weights = self.data, self.weights
        parts = []
        for chosen in (data.top, data.way_out):
            costs = 0 if self.costs is None else self.costs[data.truth, chosen]
            parts.append(np.array([weights * (data.truth == chosen), weights, weights * costs]))
        return Moves(data.top, *parts)

    def _expected(self, top: Indices, weights: Floats, right: Floats, unknown: Floats) -> Moves:
        """Expected moves, from the log-odds of a right answer, and of the way out if wrong."""
        is_right = expit(right)
        is_unknown = (1 - is_right) * expit(unknown) * self.data.is_a_class
        is_other = 1 - is_right - is_unknown
        way_out, parts = self.data.way_out, []
        for chosen, hits in ((top, is_right), (way_out, is_unknown + is_right * (top == way_out))):
            costs = np.zeros(len(top))
            if self.costs is not None:
                costs = (
                    is_right * self.costs[top, chosen] + is_unknown * self.costs[way_out, chosen]
                )
                costs += is_other * (self._confusions @ self.costs)[top, chosen]
            parts.append(np.array([weights * hits, weights, weights * costs]))
        return Moves(top, *parts)

    @cached_property
    def _confusions(self) -> Floats:
        """For each top class, how its mistakes are shared among the other classes with scores."""
        data, n_names = self.data, len(self.data.names)
        cells = data.top * n_names + data.truth
        seen = np.bincount(cells, self.weights, n_names**2).reshape(n_names, -1)
        shares = seen + self.weights.mean() / n_names
        shares[:, data.way_out] = 0
        np.fill_diagonal(shares, 0)
        return np.asarray(shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300))

    @cached_property
    def moves(self) -> Moves:
        """Each row's move: expected from the curves under `smooth`, and otherwise observed."""
        if not self.is_smooth:
            return self.seen
        top, curves = self.data.top, (self.right, self.unknown)
        return self._expected(top, self.weights, *(c.at_rows(top, self.scores) for c in curves))

    def _sums(self, moves: Moves, is_answered: Bools) -> Floats:
        """The hits, flags and costs of each class and the way out, with shape (3, names)."""
        chosen = np.where(is_answered, moves.top, self.data.way_out)
        parts = np.where(is_answered, moves.answered, moves.withheld)
        return np.array([np.bincount(chosen, part, len(self.data.names)) for part in parts])

    def _merits_along(self, sums: Floats, moves: Moves) -> Floats:
        """For each k from 0: the merit if the first k of ``moves`` are answered.

        ``sums`` must count all of ``moves`` as withheld.
        """
        objective, way_out = self.objective, self.data.way_out
        terms = objective.terms(sums, slice(None))
        total = terms.sum(axis=1, keepdims=True)
        if not len(moves.top):
            return objective.merit(total)
        left = sums[:, [way_out]] - np.cumsum(moves.withheld, axis=1)
        changes = objective.terms(left, slice(way_out, way_out + 1)) - terms[:, [way_out]]
        order = order_by_code(moves.top, len(self.data.names))
        classes, parts = moves.top[order], moves.answered[:, order]
        starts = run_starts(classes)
        won = np.cumsum(parts, axis=1)
        won -= np.repeat((won - parts)[:, starts], np.diff(starts, append=len(order)), axis=1)
        after = objective.terms(sums[:, classes] + won, classes)
        steps = np.diff(after, axis=1, prepend=0)
        steps[:, starts] = after[:, starts] - terms[:, classes[starts]]
        changes += np.cumsum(steps[:, order.argsort()], axis=1)
        return objective.merit(np.hstack([total, total + changes]))

    def _unconstrained(self) -> Floats:
        goal = self.goal
        is_each = bool(goal.per_label)
        if self.is_smooth and goal.per_label is None:
            is_each = self.right.differ or self.unknown.differ or self._have_own_costs()
        none = np.full(self.n_classes, -np.inf)
        shared = self._shared(replace(goal, constraints=(), guarantee=None, per_label=False), none)
        return self._each_in_turn(shared) if is_each else shared

    def _have_own_costs(self) -> bool:
        if self.costs is None:
            return False
        columns = np.sort(self.costs[: self.n_classes, : self.n_classes], axis=0)
        return bool(np.ptp(columns, axis=1).any() or np.ptp(self.costs[: self.n_classes, -1]))

    def _each_in_turn(self, start: Floats) -> Floats:
        """Coordinate ascent: on the rows, or by the default method on each class's curve."""
        moves, scores = self.seen, self.scores
        if self.is_smooth:
            top = np.repeat(np.arange(self.n_classes), len(self.grid.centres))
            curves = (curve.log_odds.ravel() for curve in (self.right, self.unknown))
            moves = self._expected(top, self.grid.shares.ravel(), *curves)
            scores = np.tile(self.grid.centres, self.n_classes)
        order = np.argsort(-scores, kind="stable")
        members = Coded(moves.top[order], list(range(self.n_classes))).members()
        of_class = {
            key: (moves.take(order[rows]), scores[order[rows]])
            for key, rows in enumerate(members)
            if len(rows) and key != self.data.way_out
        }
        cuts = {key: int((ranked >= start[key]).sum()) for key, (_, ranked) in of_class.items()}
        first_cuts = dict(cuts)
        sums = self._sums(moves, scores >= start[moves.top])
        for _ in range(MAX_SWEEPS):
            before = dict(cuts)
            for key, (of_key, ranked) in of_class.items():
                self._shift(sums, of_key, cuts[key], -1)
                merits = self._merits_along(sums, of_key)
                merits[1:-1][ranked[1:] == ranked[:-1]] = -np.inf
                cuts[key] = _nearest_best(merits, cuts[key])
                self._shift(sums, of_key, cuts[key], 1)
            if cuts == before:
                break
        thresholds = start.copy()
        for key, cut in cuts.items():
            if cut != first_cuts[key] and self.is_smooth:
                thresholds[key] = self.grid.thresholds[cut]
            elif cut != first_cuts[key]:
                thresholds[key] = _threshold_for(self.rows.by_segment[key], cut)
        return thresholds

    def _shift(self, sums: Floats, moves: Moves, n_moves: int, sign: int) -> None:
        """Answer one class's first rows, or with a ``sign`` of -1 withhold them again."""
        sums[:, moves.top[0]] += sign * moves.answered[:, :n_moves].sum(axis=1)
        sums[:, self.data.way_out] -= sign * moves.withheld[:, :n_moves].sum(axis=1)

    # One cut for all

    def _shared(self, goal: Goal, least: Floats) -> Floats:
        """The thresholds from one cut for all classes: of the score, or of the learnt log-odds.

        Only rows that reach their class's ``least`` score can be answered.
        """
        top = self.data.top
        can_learn = self.is_smooth and goal.guarantee is None and goal.per_label is not False
        is_learnt = can_learn and self.right.differ
        levels = self.right.held_out(goal.row_weight[0]) if is_learnt else self.scores
        is_open = (self.scores >= least[top]) & (top != self.data.way_out)
        rows = self._rows(np.where(is_open, levels, levels.min() - np.ptp(levels) - 1))
        order = np.flatnonzero(is_open)[np.argsort(-levels[is_open], kind="stable")]
        tested = replace(goal, measure=COVERAGE, direction="higher")
        tested = tested.for_learnt_scores() if is_learnt else tested

        def search(source: Source, tally: Tally) -> list[Choice]:
            tally = _in_full(source, tally)
            n_answered = np.r_[0, tally.rows.sum(axis=0).cumsum()].round().astype(np.intp)
            allowed = admit(tally.counts, tested) & (n_answered <= len(order))
            if not allowed.any():
                if admit(tally.counts, tested).any():
                    raise unmet(self.goal, "rule", is_certain=False)
                refuse_infeasible(Resolved(tally), tally, tested)
            if not goal.measure.is_about_answers:
                none = self._sums(self.moves, np.zeros(len(top), dtype=bool))
                merits = self._merits_along(none, self.moves.take(order))
                merits = merits[np.minimum(n_answered, len(order))]
            elif self.is_smooth:
                # Coverage is best where most rows are answered, and risk where fewest are.
                merits = np.where(n_answered, goal.measure.sign * n_answered, -np.inf)
            else:
                merits = replace(goal, zero_division="skip").merit(tally.counts)
            merits = np.where(allowed, np.maximum(merits, -1e300), -np.inf)
            cut = _nearest_best(merits, len(tally))
            is_all = n_answered[cut] == len(order) > 0
            return [
                Choice(tally, cut, -np.inf if is_all else place_threshold(tally, cut, rows.scale))
            ]

        (choice,) = self.cutter(rows, search)
        if is_learnt and np.isfinite(choice.threshold):
            return self.right.thresholds_at(choice.threshold)
        return np.full(self.n_classes, choice.threshold)

    # A floor for each class

    def _under_floors(self, goal: Goal, least: Floats) -> Floats:
        """Each class's threshold under its floor on precision.

        If the classes must share a threshold, it rises until every class still on keeps its floor.
        """
        thresholds = self._for_each_class(goal, least)
        while self.goal.per_label is False:
            is_on = thresholds < np.inf
            shared = np.where(is_on, thresholds[is_on].max(initial=-np.inf), np.inf)
            if (shared == thresholds).all():
                break
            thresholds = self._for_each_class(goal, shared)
        return thresholds

    def _for_each_class(self, goal: Goal, least: Floats) -> Floats:
        """Each class's lowest threshold from ``least`` up at which it keeps the floor."""
        goal = replace(goal, measure=COVERAGE, direction="higher")
        if goal.with_margin and self._meet_as_one(goal):
            return np.maximum(least, self._lowest(self.rows, goal, -np.inf))
        is_likely = None
        if goal.with_margin:
            bound = max(constraint.bound for constraint in goal.constraints)
            risk = BORROWED_SHARE_OF_RISK * goal.margin_risk
            is_likely = self.right.likely_precise(bound, risk, goal.row_weight[0])
        thresholds = np.full(self.n_classes, np.inf)
        for key, rows in enumerate(self.rows.by_segment.values()):
            if key == self.data.way_out or least[key] == np.inf:
                continue
            try:
                if is_likely is not None and len(rows.scores) < ROWS_OF_ITS_OWN:
                    thresholds[key] = self._lowest_likely(rows, goal, least[key], is_likely[key])
                else:
                    thresholds[key] = self._lowest(rows, goal, least[key])
            except InfeasibleError as error:
                self.refused[key] = error
        return thresholds

    def _meet_as_one(self, goal: Goal) -> bool:
        return self.right.has_both and replace(self.right.search, goal=goal).meets_as_one

    def _lowest(self, rows: BinaryData, goal: Goal, least: float) -> float:
        """The lowest threshold from ``least`` up that passes the test on these rows alone."""
        if not len(rows.scores):
            raise unmet(goal, "threshold", remedy="It is the top class of no row.")

        def search(source: Source, tally: Tally) -> list[Choice]:
            tally = _in_full(source, tally)
            last = int(tally.cut_at(least))
            cuts = np.flatnonzero(admit(tally.counts, goal)[: last + 1])
            if not cuts.size:
                if not admit(tally.counts, goal).any():
                    refuse_infeasible(Resolved(tally), tally, goal)
                raise unmet(self.goal, "threshold", is_certain=False)
            cut = int(cuts[-1])
            stays = cut == last and least > -np.inf
            return [
                Choice(tally, cut, least if stays else place_threshold(tally, cut, self.rows.scale))
            ]

        try:
            return max(self.cutter(rows, search)[0].threshold, least)
        except OneClusterError:
            raise unproven(goal, "The groups of this class") from None

    def _lowest_likely(self, rows: BinaryData, goal: Goal, least: float, is_likely: Bools) -> float:
        """The lowest threshold that a class's borrowed curve allows.

        If there is none, or the class's own rows refute it, those rows decide alone.
        """
        candidates = np.maximum(self.grid.thresholds[is_likely], least)
        if candidates.size and candidates[-1] < np.inf:
            if not len(rows.scores):
                return float(candidates[-1])
            tally = rows.source.by_score().facing(descending=True)
            if not is_refuted(tally.counts.at(tally.cut_at(candidates[-1])), goal):
                return float(candidates[-1])
        return self._lowest(rows, goal, least)


def _in_full(source: Source, tally: Tally) -> Tally:
    """With a bin for each score, unless its cuts were picked to be tested by cluster."""
    if isinstance(tally, ClusteredTally):
        return tally
    return every_score(source, tally)


def _nearest_best(merits: Floats, cut: int) -> int:
    """Of the best cuts, the nearest to this one."""
    best = merits.max()
    tied = np.flatnonzero(
        merits >= best - TOLERANCE * abs(best) if np.isfinite(best) else merits == best
    )
    return int(tied[np.abs(tied - cut).argmin()])


def _threshold_for(rows: BinaryData, n_answered: int) -> float:
    tally = rows.source.by_score().facing(descending=True)
    cut = np.r_[0, tally.rows.sum(axis=0).cumsum()].searchsorted(n_answered - 0.5)
    return place_threshold(tally, int(cut), rows.scale)
