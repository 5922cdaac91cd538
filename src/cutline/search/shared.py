"""One threshold for all labels.

Lowering it changes one label's or one row's counts at a time, so any average is a running sum of
such changes, taken in order of score.
"""

from dataclasses import replace

import numpy as np

from cutline.arrays import Array, Bools, Floats
from cutline.inputs.numbers import ScoreScale
from cutline.measures.catalogue import CATALOGUE
from cutline.measures.counts import Counts
from cutline.measures.goal import Goal
from cutline.search.by_key import LabelSearch
from cutline.search.choice import choose
from cutline.search.exact import preferred, refuse_infeasible, tied_best
from cutline.search.placing import place_threshold
from cutline.search.smooth import expect, smooth_cut
from cutline.tally.label_sources import Marks
from cutline.tally.tally import Tally, pooled


def for_micro(search: LabelSearch, overall: Goal) -> float:
    """With no constraint on single labels, all entries are one binary problem."""
    rows = search.rows
    return choose(rows.source(None), rows.overview(None), search.scale, overall).threshold


def over_labels(search: LabelSearch, overall: Goal) -> float:
    """For a macro average, or with labels that are off wherever they miss a constraint."""
    steps, start = [], np.zeros(6)
    for label in range(len(search.rows)):
        tally = search.rows.by_score(label)
        on = search.goal.feasible(tally.counts)
        counts = tally.counts.at(np.where(on, np.arange(len(tally) + 1), 0))
        running = _running(counts, overall)
        steps.append(Tally(tally.low, tally.high, np.diff(running)[None]))
        start += running[:, 0]
    return _best(pooled(steps), start, search, overall)


def over_rows(search: LabelSearch, overall: Goal, always: Bools | None) -> float:
    """For a per-example average."""
    free, data = search.rows.free, search.rows.data
    before = Marks.of_labels(data, np.zeros_like(data.hits) if always is None else always).by_row()
    weights = np.ones(free.row_count) if data.weights is None else data.weights
    order, ranks = free.by_row(descending=search.rows.descending)
    rows, hits = free.rows[order], search.rows.hits[order]
    so_far = np.cumsum(hits)
    tp: Array = so_far - (so_far - hits)[np.arange(len(order)) - ranks]

    def state(gained: Array, flagged: Array) -> Floats:
        c = before.at(rows)
        counts = Counts(
            c.tp + gained, c.fp + flagged - gained, c.fn - gained, c.tn - flagged + gained
        )
        return _running(counts, overall) * weights[rows]

    changes = state(tp, ranks + 1) - state(tp - hits, ranks)
    scores = free.values[order] + (np.float64(0) if search.scale.fits_float else 0)
    start = _running(before, overall) @ weights
    return _best(pooled([Tally(scores, scores, changes[None])]), start, search, overall)


def _running(counts: Counts, goal: Goal) -> Floats:
    """What adds up over labels or rows: the four cells, the value, and whether it counts."""
    values = goal.measure(counts, goal.zero_division)
    return np.array(
        [counts.tp, counts.fp, counts.fn, counts.tn, np.nan_to_num(values), ~np.isnan(values)]
    )


def _best(steps: Tally, start: Floats, search: LabelSearch, goal: Goal) -> float:
    steps = steps.facing(descending=search.rows.descending)
    # Extended precision, so that rounding over millions of steps stays under the tie tolerance.
    running = np.cumsum(np.column_stack([start, steps.sums[0]]), axis=1, dtype=np.longdouble)
    tp, fp, fn, tn, total, counted = running.astype(np.float64)
    counts = Counts(tp, fp, fn, tn).map(lambda cell: np.maximum(cell, 0))
    if goal.measure.average == "micro":
        merit = goal.merit(counts)
    else:
        some = counted > 1e-9 * counted.max()
        merit = np.where(some, goal.measure.sign * total / np.where(some, counted, 1), -np.inf)
    allowed = goal.feasible(counts)
    if not allowed.any():
        whole = search.rows.overview(None)
        refuse_infeasible(search.rows.source(None), whole, goal)
    tied = tied_best(np.where(allowed, merit, -np.inf), goal)
    cut, aim = int(preferred(tied, counts)), None
    if goal.method == "smooth":
        smoothed, aim = _smoothed(steps, merit, search.scale)
        cut, aim = (smoothed, aim) if smoothed is not None and allowed[smoothed] else (cut, None)
    return place_threshold(steps, cut, search.scale, aim)


def _smoothed(steps: Tally, merit: Floats, scale: ScoreScale) -> tuple[int | None, float | None]:
    """Each rise counts as a positive of that weight and each fall as a negative, so the best cut
    is the most accurate one, which `smooth` knows how to find."""
    if not np.isfinite(merit[1:]).all():
        return None, None
    changes = np.diff(np.r_[max(merit[0], merit[1:].min(initial=0)), merit[1:]])
    weights = np.maximum([-changes, changes], 0)
    if not weights.any(axis=1).all():
        return None, None
    tally = replace(steps, sums=np.array([weights > 0, weights, weights**2]))
    return smooth_cut(tally, expect(tally, scale, calibrated=False), Goal(CATALOGUE["accuracy"]))
