"""One threshold for all labels.

Lowering it changes one label's or one row's counts at a time, so any average is a running sum of
such changes, taken in order of score.
"""

from dataclasses import replace

import numpy as np

from cutline.arrays import Array, Floats
from cutline.inputs.numbers import ScoreScale
from cutline.measures import CATALOGUE, Counts, Goal
from cutline.search.by_key import KeySearch
from cutline.search.choice import choose
from cutline.search.exact import preferred, refuse_infeasible, tied_best
from cutline.search.placing import place_threshold
from cutline.search.smooth import expect, smooth_cut
from cutline.tally.label_sources import LabelSources
from cutline.tally.marks import Marks
from cutline.tally.tally import Tally, pooled


def best_for_micro(search: KeySearch, overall: Goal) -> float:
    """With no constraint on single labels, all entries are one binary problem."""
    sources = search.sources
    return choose(sources.source(None), sources.overview(None), search.scale, overall).threshold


def best_over_labels(search: KeySearch, overall: Goal) -> float:
    """For a macro average, or with labels that are off wherever they miss a constraint."""
    steps = []
    start = np.zeros(7)
    for label in range(len(search.sources)):
        tally = search.sources.by_score(label)
        on = search.goal.feasible(tally.counts)
        counts = tally.counts.at(np.where(on, np.arange(len(tally) + 1), 0))
        running = _running(counts, overall)
        steps.append(Tally(tally.low, tally.high, np.diff(running)[None]))
        start += running[:, 0]
    return _best(pooled(steps), start, search, overall)


def best_over_rows(search: KeySearch, overall: Goal, sources: LabelSources) -> float:
    """For a per-example average."""
    free = sources.free
    before = Marks.from_flags(sources.data, sources.always).by_row()
    weights = np.ones(len(free)) if sources.data.weights is None else sources.data.weights
    order, ranks = free.by_row(descending=sources.descending)
    rows = free.rows[order]
    hits = sources.hits[order]
    so_far = np.cumsum(hits)
    tp: Array = so_far - (so_far - hits)[np.arange(len(order)) - ranks]

    def state(gained: Array, flagged: Array) -> Floats:
        c = before.at(rows)
        wrong = flagged - gained
        counts = Counts(c.tp + gained, c.fp + wrong, c.fn - gained, c.tn - wrong)
        return _running(counts, overall) * weights[rows]

    changes = state(tp, ranks + 1) - state(tp - hits, ranks)
    scores = free.values[order] + (np.float64(0) if search.scale.fits_float else 0)
    start = _running(before, overall) @ weights
    return _best(pooled([Tally(scores, scores, changes[None])]), start, search, overall)


def _running(counts: Counts, goal: Goal) -> Floats:
    """What adds up over labels or rows: the four cells, the value, and whether it counts.

    An infinite value could not be taken out of a sum again, so those are counted apart, last.
    """
    values = goal.measure(counts, goal.zero_division)
    finite = np.where(np.isfinite(values), values, 0)
    return np.array(
        [*counts.cells, finite, ~np.isnan(values), np.sign(np.nan_to_num(values - finite))]
    )


def _best(steps: Tally, start: Floats, search: KeySearch, goal: Goal) -> float:
    steps = steps.facing(descending=search.sources.descending)
    # Extended precision, so that rounding over millions of steps stays under the tie tolerance.
    running = np.cumsum(np.column_stack([start, steps.sums[0]]), axis=1, dtype=np.longdouble)
    tp, fp, fn, tn, total, defined, infinite = running.astype(np.float64)
    counts = Counts(tp, fp, fn, tn).map(lambda cell: np.maximum(cell, 0))
    if goal.measure.average == "micro":
        merit = goal.merit(counts)
    else:
        some = defined > 1e-9 * defined.max()
        total = np.where(
            np.abs(infinite) > 1e-9 * defined.max(), np.copysign(np.inf, infinite), total
        )
        macro = total / np.where(some, defined, np.nan)
        merit = goal.measure.sign * goal.measure.with_micro(macro, counts, goal.zero_division)
        merit = np.where(np.isnan(merit), -np.inf, merit)
    allowed = goal.feasible(counts)
    if not allowed.any():
        whole = search.sources.overview(None)
        refuse_infeasible(search.sources.source(None), whole, goal)
    if goal.method == "smooth" and (smoothed := _smoothed(steps, merit, search.scale)):
        cut, aim = smoothed
        if allowed[cut]:
            return place_threshold(steps, cut, search.scale, aim)
    tied = tied_best(np.where(allowed, merit, -np.inf), goal)
    return place_threshold(steps, int(preferred(tied, counts)), search.scale)


def _smoothed(steps: Tally, merit: Floats, scale: ScoreScale) -> tuple[int, float | None] | None:
    """Each rise counts as a positive of that weight and each fall as a negative, so the best cut
    is the most accurate one, which `smooth` knows how to find."""
    if not np.isfinite(merit[1:]).all():
        return None
    changes = np.diff(np.r_[max(merit[0], merit[1:].min(initial=0)), merit[1:]])
    weights = np.maximum([-changes, changes], 0)
    if not weights.any(axis=1).all():
        return None
    tally = replace(steps, sums=np.array([weights > 0, weights, weights**2]))
    return smooth_cut(tally, expect(tally, scale, calibrated=False), Goal(CATALOGUE["accuracy"]))
