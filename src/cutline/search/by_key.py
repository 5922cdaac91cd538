"""A threshold for each key, be it a segment or a label: each alone, or for a micro average.

Under the default method, each key's curve borrows from that of all (`search/pooling.py`). A key's
*level* is its break-even probability, at which one more flag neither gains nor loses.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from cutline.arrays import Bools, Floats, Indices
from cutline.errors import InfeasibleError
from cutline.measures import Counts, Goal, Measure
from cutline.probability.calibration import Calibration, expit, logit
from cutline.progress import track
from cutline.search.choice import Choice, choose
from cutline.search.curves import Pooled
from cutline.search.exact import (
    just_beyond,
    merits,
    place_threshold,
    preferred,
    promising,
    refuse_infeasible,
    tied_best,
)
from cutline.search.pooling import fit_pooled, meet_alike, shares_by_shift, strays
from cutline.search.requirements import admit, is_refuted, passes
from cutline.search.smooth import Expected, at_cuts, expect, smooth_cut, smooth_cuts
from cutline.tally.sources import KeyedSources, Resolved, Source, evenly_fine, in_full_if_few
from cutline.tally.stack import Stack, thinned
from cutline.tally.tally import ScoreScale, Tally, pooled

# So many keys' curves are fitted at once, which bounds memory.
KEYS_IN_A_STACK = 512
# Keys share a stack only if their numbers of rows are within this factor. A smaller factor wastes
# less on padding, and makes more stacks to fit.
SIZE_RATIO = 8
# Expected probabilities are pooled on a grid this fine in the log-odds, which bounds memory.
LEVEL_STEP = 0.01
# The grid on which a curve is followed past a key's own scores. More steps would only place such an
# extrapolated threshold more finely.
STEPS_BEYOND = 200
# How far each key's level moves towards the common one. It is the one setting in which groups
# differ from labels and categories. All rows together count as much as each group does, so a group
# goes half way. Labels are tuned for the macro average alone, so they move only enough to keep a
# weak label from being flagged wholesale. The eighth was chosen on the benchmarks' multilabel sets.
GROUP_PULL = 1 / 2
LABEL_PULL = 1 / 8


class KeyStack(NamedTuple):
    """Some keys, their thinned tallies, and those as one stack."""

    keys: list[int]
    tallies: list[Tally]
    stack: Stack


def stacked_keys(tallies: Iterable[tuple[int, Tally]]) -> list[KeyStack]:
    """Keys of about one size go together, so that little is padded. Empty ones are left out."""
    thin = {key: thinned(tally) for key, tally in tallies if len(tally)}
    # A curve has more waves for more rows, so it should not share a stack with much larger ones.
    by_size = defaultdict(list)
    for key, tally in thin.items():
        by_size[int(math.log(tally.rows.sum() + 1, SIZE_RATIO))].append(key)
    stacks = []
    for keys in by_size.values():
        for start in range(0, len(keys), KEYS_IN_A_STACK):
            some = keys[start : start + KEYS_IN_A_STACK]
            key_tallies = [thin[key] for key in some]
            stacks.append(KeyStack(some, key_tallies, Stack.of(key_tallies)))
    return stacks


@dataclass(frozen=True)
class KeySearch:
    """The keys' rows, the goal for each one, and the keys that are to get a threshold.

    ``pull`` is the share of the way that each key's level moves towards the common one. It applies
    to measures that ignore true negatives, which would otherwise flag a weak key wholesale.
    """

    sources: KeyedSources
    scale: ScoreScale
    goal: Goal
    keys: Sequence[int]
    pull: float = 0.0
    may_borrow: bool = True

    @cached_property
    def borrows(self) -> bool:
        """Whether each key's curve is shrunk towards the pooled one. Never with costs by row."""
        if not self.may_borrow or self.goal.method != "smooth" or self.goal.measure.costs_by_row:
            return False
        if not self._stacks:
            return False
        # Do not pool if the classes separate perfectly within every key, but at no common score.
        stacks = (key_stack.stack for key_stack in self._stacks)
        are_separated = all((_are_separated(s) | ~s.weight[1].any(axis=-1)).all() for s in stacks)
        return not are_separated or bool(_are_separated(Stack.of([self._whole]))[0])

    @property
    def serves_all(self) -> bool:
        """Whether a key with no positives can be tuned, from the pooled curve and its negatives."""
        return not self.goal.constraints and self.borrows

    def for_those_it_can_tune(self, has_positives: Bools) -> "KeySearch":
        if self.serves_all:
            return self
        return replace(self, keys=[key for key in self.keys if has_positives[key]])

    @cached_property
    def _whole(self) -> Tally:
        source = self.sources.source(None)
        return evenly_fine(source, in_full_if_few(source, self.sources.overview(None)))

    @cached_property
    def pooled_curve(self) -> Pooled:
        return fit_pooled(self._whole, [key_stack.stack for key_stack in self._stacks], self.scale)

    @cached_property
    def _stacks(self) -> list[KeyStack]:
        keys = track(self.keys, "Tallying each")
        return stacked_keys((key, self.sources.by_score(key)) for key in keys)

    @cached_property
    def fitted(self) -> list[tuple[KeyStack, Expected]]:
        """Every key's curve, shrunk towards the pooled one."""
        pooled = self.pooled_curve
        return [
            (key_stack, Expected.of(key_stack.stack, pooled.curve.axis, pooled))
            for key_stack in track(self._stacks, "Fitting curves")
        ]

    def calibrations(self) -> dict[int, Calibration]:
        return {
            key: expected.calibration(place)
            for key_stack, expected in self.fitted
            for place, key in enumerate(key_stack.keys)
        }

    @cached_property
    def common(self) -> tuple[float, float]:
        """The best single threshold for all the keys' rows together, and its level."""
        goal = replace(self.goal, measure=replace(self.goal.measure, average=None))
        choice = choose(self.sources.source(None), self._whole, self.scale, goal)
        return choice.threshold, float(_level_at(choice.counts, goal))

    @cached_property
    def meets_as_one(self) -> bool:
        """Whether the keys are so alike that their pooled rows can show the margin for each."""
        goal = self.goal
        if not (goal.constraints and goal.with_margin == goal.constraints and self.borrows):
            return False
        try:
            shared, _ = self.common
        except InfeasibleError:
            return False
        by_key = [self.sources.counts_at(key, shared) for key in self.keys]
        return meet_alike(by_key, goal) and self.pooled_curve.are_alike

    def expect(self, tally: Tally) -> Expected | None:
        """A key's expected counts under a curve that borrows, or None if keys do not borrow."""
        return expect(tally, self.scale, self.pooled_curve) if self.borrows else None


def _are_separated(stack: Stack) -> Bools:
    """Which tallies have both classes, and a cut that makes no mistake."""
    counts = stack.counts
    return np.asarray(((counts.fp == 0) & (counts.fn == 0) & (counts.tp * counts.tn > 0)).any(-1))


def each_alone(search: KeySearch) -> Iterator[tuple[int, Choice | InfeasibleError]]:
    """Each key's best cut, or why it has none. They come one by one, as tallies can be large."""
    sources, goal = search.sources, search.goal
    if search.borrows and not goal.constraints:
        yield from sorted(_on_shared_curve(search), key=itemgetter(0))
        return
    if not search.borrows:
        sources.prefetch(lambda _, tally: promising(tally, goal))
    for key in track(search.keys, "Tuning each"):
        try:
            if search.borrows:
                yield key, _within_constraints(search, sources.by_score(key))
            else:
                yield key, choose(sources.source(key), sources.overview(key), search.scale, goal)
        except InfeasibleError as error:
            yield key, error


def _within_constraints(search: KeySearch, tally: Tally) -> Choice:
    """One key's choice from its unthinned tally, since a constraint may bind at any cut."""
    goal = search.goal
    allowed = merits(tally.counts, goal) > -np.inf
    if not allowed.any():
        points = tally.as_points()
        refuse_infeasible(Resolved(points), points, goal)
    cut, _ = smooth_cut(expect(tally, search.scale, search.pooled_curve), goal, allowed)
    return Choice(tally, cut, place_threshold(tally, cut, search.scale))


def _on_shared_curve(search: KeySearch) -> Iterator[tuple[int, Choice]]:
    """Each key's choice on its shrunk curve, for a goal with no constraints.

    If the keys are alike, those that do not stray from the pooled curve get the common threshold.
    """
    goal, scale = search.goal, search.scale
    if not search.fitted:
        return
    best = [smooth_cuts(expected, goal) for _, expected in search.fitted]
    at_best = [
        at_cuts(fit.of_each, cuts) for (_, fit), (cuts, _) in zip(search.fitted, best, strict=True)
    ]
    shared, common_level = search.common
    # One threshold does badly on keys whose scores lie apart, which makes its level too low. So
    # take the level of the keys' summed optima if that is higher.
    total = reduce(Counts.plus, (counts.map(np.sum) for counts in at_best))
    common_level = float(np.fmax(common_level, _level_at(total, goal)))
    for (key_stack, expected), (cuts, aims), counts in zip(
        search.fitted, best, at_best, strict=True
    ):
        levels = _level_at(counts, goal)[:, 0]
        has_level = ~np.isnan(levels)
        if not (np.isnan(common_level) or goal.measure.needs_true_negatives):
            # A measure that ignores true negatives loses little by flagging a weak key wholesale,
            # though the measure of all keys together suffers.
            levels += search.pull * (common_level - levels)
            pulled = smooth_cuts(expected, _at_levels(np.nan_to_num(levels, nan=0.5)))
            cuts, aims = (
                np.where(has_level, *both) for both in zip(pulled, (cuts, aims), strict=True)
            )
        shares = has_level & search.pooled_curve.are_alike & ~strays(expected)
        for place, (key, tally) in enumerate(zip(key_stack.keys, key_stack.tallies, strict=True)):
            cut = max(int(cuts[place]), 0)
            if shares[place]:
                yield key, Choice(tally, int(tally.cut_at(shared)), shared)
            elif 0 < cut < len(tally) or not has_level[place]:
                aim = expected.axis.score(float(aims[place]))
                yield key, Choice(tally, cut, place_threshold(tally, cut, scale, aim))
            else:
                curve = expected.calibration(place)
                threshold = _beyond_own_scores(search, tally, curve, cut, float(levels[place]))
                yield key, Choice(tally, cut, threshold)


def _at_levels(levels: Floats) -> Goal:
    """A goal whose optimum flags, in each tally, the bins whose probability reaches its level."""
    level = levels[:, None]

    def saving(counts: Counts) -> Floats:
        return np.asarray(((1 - level) * counts.tp - level * counts.fp) / counts.total)

    return Goal(Measure("saving", saving, greater_is_better=True))


def _level_at(counts: Counts, goal: Goal) -> Floats:
    """The break-even probability, loss / (gain + loss). NaN unless both slopes are positive."""
    gain, loss = goal.slopes_of_each(counts)
    return np.asarray(loss / np.where((gain > 0) & (loss > 0), gain + loss, np.nan))


def _beyond_own_scores(
    search: KeySearch, tally: Tally, curve: Calibration, cut: int, level: float
) -> float:
    """The threshold for a key whose best cut flags none of its rows, or all of them.

    New rows may be more extreme than any of the key's tuning rows. So the threshold goes where the
    curve crosses ``level``, between the key's last score and the last of all keys, if it does. A
    curve on ranks says nothing there, so flagging none then gives a threshold just past the scores.
    """
    scale = search.scale
    if search.pooled_curve.is_by_rank and cut == 0:
        return just_beyond(tally, scale)
    upwards = (cut == 0) == tally.descending
    edge, end = (tally.high.max(), scale.high) if upwards else (tally.low.min(), scale.low)
    scores = 2 * np.linspace(edge / 2, end / 2, STEPS_BEYOND)
    chance = expit(curve.log_odds_of(scores))
    crossed = np.flatnonzero((chance[1:] >= level) == (cut == 0))
    if edge == end or not crossed.size:
        return place_threshold(tally, cut, scale)
    pair = np.sort(scores[crossed[0] :][:2])
    if scale.whole:
        pair = np.array([np.floor(pair[0]), np.floor(pair[0]) + 1])
    gap = Tally(pair, pair, np.zeros((1, 2, 2))).facing(descending=tally.descending)
    return place_threshold(gap, 1, scale)


def pooled_budgets(
    whole: Source, parts: Sequence[Source], shared: float, scale: ScoreScale, goal: Goal
) -> list[float | None]:
    """For a budget with no labels: each key's threshold, estimated from all the keys' rows.

    If nothing shows the keys to differ, all get the ``shared`` threshold. Otherwise a key gets None
    if it has enough rows to show the margin alone.
    """
    every, *tallies = (
        source.finest().facing(descending=goal.descending) for source in (whole, *parts)
    )
    flagged = every.counts.flagged / every.counts.total
    shares = shares_by_shift(every, tallies, flagged[every.cut_at(shared)], goal)
    is_common = shares is None and meet_alike(
        [_counts_at(tally, shared) for tally in tallies], goal
    )
    if is_common:
        return [shared] * len(parts)
    thresholds: list[float | None] = []
    for key, tally in enumerate(tallies):
        threshold = shared
        if shares is not None:
            cut = int(flagged.searchsorted(shares[key], side="right")) - 1
            threshold = place_threshold(every, cut, scale) if cut else just_beyond(every, scale)
        if is_refuted(_counts_at(tally, threshold), goal):
            threshold = just_beyond(tally, scale)
        suffices = passes(tally.counts.at(0), goal)
        thresholds.append(None if suffices else threshold)
    return thresholds


def _counts_at(tally: Tally, threshold: float) -> Counts:
    return tally.counts.at(tally.cut_at(threshold))


def along_hulls(search: KeySearch, overall: Goal) -> dict[int, float]:
    """The thresholds with the best micro average.

    For a ratio of linear forms, such as F-beta, the optimum flags in every key exactly those
    stretches of its ROC curve's convex hull whose precision reaches one common level. So the
    stretches of all keys are tallied by precision, and that tally is cut like any other.
    """
    parts: list[Tally] = []
    for key in track(search.keys, "Pooling"):
        parts.append(_hull(search, search.sources.by_score(key))[0])
        parts = [pooled(parts)] if len(parts) > 1000 else parts
    levels = pooled(parts).facing(descending=True)
    start = search.sources.overview(None).counts.at(0)
    observed, expected = (_after(start, sums) for sums in levels.sums)
    if search.goal.method == "smooth":
        # What the curves expect of the unflagged rows differs from what was seen.
        unreached = max(observed.fn[-1], 0)
        expected = replace(expected, fn=expected.tp[-1] - expected.tp + unreached)
    allowed = admit(observed, overall.for_learnt_scores())
    if not allowed.any():
        whole = Tally(levels.low, levels.high, levels.sums[:1], True, _as_fixed(start, observed))
        refuse_infeasible(Resolved(whole), whole, overall)
    merit = np.where(allowed, overall.merit(expected), -np.inf)
    cut = int(preferred(tied_best(merit, overall), expected))
    level = levels.low[cut - 1] if cut else np.inf
    thresholds = {}
    for key in track(search.keys, "Placing thresholds"):
        tally = search.sources.by_score(key)
        hull, ends = _hull(search, tally)
        if len(hull):
            own_cut = int(np.r_[0, ends][np.count_nonzero(hull.low >= level)])
            thresholds[key] = place_threshold(tally, own_cut, search.scale)
    return thresholds


def _after(start: Counts, sums: Floats) -> Counts:
    fp, tp = np.column_stack([np.zeros(2), np.cumsum(sums, axis=1)])
    fn = np.maximum(start.fn - tp, 0)
    tn = np.maximum(start.tn - fp, 0)
    return Counts(start.tp + tp, start.fp + fp, fn, tn)


def _as_fixed(start: Counts, observed: Counts) -> Floats:
    return np.array([[[start.fp, observed.tn[-1]], [start.tp, observed.fn[-1]]]])


def _hull(search: KeySearch, tally: Tally) -> tuple[Tally, Indices]:
    """The segments of one key's ROC convex hull, as a tally, and the cut that ends each.

    Isotonic regression of precision along the allowed cuts gives the hull. A segment's score is its
    precision or, with a curve, the log-odds of that in steps of `LEVEL_STEP`. The tally's two
    channels are the observed counts and the expected ones.
    """
    from scipy.optimize import isotonic_regression

    counts = tally.counts
    curve = search.expect(tally)
    expected = curve.counts if curve else counts
    cuts = np.flatnonzero(admit(counts, search.goal) | (np.arange(len(tally) + 1) == 0))
    sums = np.array([[np.diff(c.fp[cuts]), np.diff(c.tp[cuts])] for c in (counts, expected)])
    if len(cuts) == 1:
        return Tally(np.empty(0), np.empty(0), sums), cuts[1:]
    sizes = np.maximum(sums[1].sum(axis=0), 1e-300)
    fit = isotonic_regression(sums[1, 1] / sizes, weights=sizes, increasing=False)
    levels = fit.x
    if curve:
        levels = np.round(logit(np.clip(levels, 1e-9, 1 - 1e-9)) / LEVEL_STEP)
    starts = np.flatnonzero(np.r_[True, np.diff(levels) != 0])
    return Tally(levels, levels, sums).merged(starts), cuts[np.r_[starts[1:], len(levels)]]
