"""A threshold for each key, be it a segment or a label: each alone, or for a micro average.

Keys borrow strength from each other, as far as the evidence says that they are alike. One curve is
fitted to all their rows, with a random intercept for each key, whose variance is chosen by the
evidence (empirical Bayes). Without labels, the intercepts are those of the keys' normal scores.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.errors import InfeasibleError
from cutline.measures import Counts, Goal
from cutline.measures.costs import cost
from cutline.probability.calibration import Calibration, expit, logit
from cutline.progress import track
from cutline.search.choice import Choice, choose
from cutline.search.curves import CurveSample, Pooled, fit_calibration, fit_logistic
from cutline.search.exact import (
    just_beyond,
    merits,
    place_threshold,
    preferred,
    promising,
    refuse_infeasible,
    tied_best,
)
from cutline.search.requirements import MARGIN_RISK, admit, is_refuted, passes
from cutline.search.smooth import Expected, expect, is_separated, smooth_cut
from cutline.tally.sources import KeyedSources, Resolved, Source, evenly_fine, in_full_if_few
from cutline.tally.tally import ScoreScale, Tally, pooled

# The deviations of the intercepts that are tried, in log-odds.
SPREADS = np.array([0, 0.2, 0.4, 0.8, 1.6, 3.2])
# Keys count as different only on evidence this many times as strong as that for none.
ODDS_OF_ALIKE = 10
PREVALENCE_LEVEL = 0.01
# A rate with a requirement on it is tested more keenly, since a missed difference breaks that.
REQUIRED_RATE_LEVEL = 0.05
# So many keys show the spread well enough, and bound the cost.
MAX_KEYS_POOLED = 100
# Bins are joined in steps of the log-odds this wide.
POINT_STEP = 0.5
SLOPE_SPREAD = 0.5
# A key has its own curve if that moves this share of its expected positives.
MAX_STRAYING = 0.25
# Expected probabilities are pooled on a grid this fine in the log-odds, which bounds memory.
LEVEL_STEP = 0.01
STEPS_BEYOND = 200
# How far each key's level moves towards the common one. It is the one setting in which groups
# differ from labels and categories. All rows together count as much as each group does, so a group
# goes half way. Of labels only the macro average was asked for, so they just stop flooding.
GROUP_PULL = 1 / 2
LABEL_PULL = 1 / 8


def fit_pooled(
    whole: Tally, tally_of: Callable[[int], Tally], keys: Sequence[int], scale: ScoreScale
) -> Pooled:
    """``whole`` has the rows of all the keys."""
    common = fit_calibration(whole, scale)
    chosen = keys[:: math.ceil(len(keys) / MAX_KEYS_POOLED) or 1]
    points = [_points(tally, common) for tally in map(tally_of, chosen) if len(tally)]
    if len(points) < 2:
        return Pooled(common, 0.0, are_alike=True)
    key = np.repeat(np.arange(len(points)), [own.shape[1] for own in points])
    log_odds, shift, positives, rows = np.concatenate(points, axis=1)
    # Where keys differ, the curve of all their rows is flatter than any one's, so it gets a slope.
    centre = np.average(log_odds, weights=rows * expit(log_odds) * expit(-log_odds) + 1e-12)
    line = np.column_stack([np.ones(len(key)), SLOPE_SPREAD * (log_odds - centre)])
    intercepts = np.eye(len(points))[key]
    designs = np.array([np.c_[line, spread * intercepts] for spread in SPREADS])
    fits = fit_logistic(designs, log_odds - shift, positives, rows)
    best = int((fits.log_evidence + np.log(ODDS_OF_ALIKE) * (SPREADS == 0)).argmax())
    if best == 0:
        found, sizes = (np.bincount(key, each).astype(float) for each in (positives, rows))
        return Pooled(common, 0.0, are_alike=_have_one_rate(found, sizes, PREVALENCE_LEVEL))
    level, slope = fits.coefficients[best, :2]
    typical = level + np.array(common.log_odds)
    typical += slope * SLOPE_SPREAD * (np.array(common.log_odds) - centre)
    curve = replace(common, log_odds=tuple(typical.tolist()))
    return Pooled(curve, float(SPREADS[best]), are_alike=False)


def strays(tally: Tally, expected: Expected, common: Pooled) -> bool:
    """Whether one key has left the pooled curve, although the others have not."""
    on_curve = expit(common.curve.log_odds_of(tally.centres))
    tp, flagged = np.diff(expected.counts.tp), np.diff(expected.counts.flagged)
    return bool(np.abs(tp - on_curve * flagged).sum() > MAX_STRAYING * tp.sum())


def _points(tally: Tally, common: Calibration) -> Floats:
    """For each of a few points: the common log-odds, the weights' shift, positives and rows."""
    sample = CurveSample.of(tally, common.axis, tally.weight)
    log_odds = common.log_odds_of(tally.centres)
    _, point = np.unique(np.round(log_odds / POINT_STEP), return_inverse=True)
    rows = np.bincount(point, sample.rows)
    means = np.bincount(point, sample.rows * log_odds) / rows
    shift = np.full(len(rows), sample.weight_shift)
    return np.array([means, shift, np.bincount(point, sample.positives), rows])


def _have_one_rate(parts: Floats, wholes: Floats, level: float) -> bool:
    """By Pearson's test, with Haldane's variance, which holds where expected counts are small."""
    from scipy.special import chdtrc

    parts, wholes = parts[wholes > 0], wholes[wholes > 0]
    if (freedom := len(wholes) - 1) < 1:
        return True
    share = np.clip(parts.sum() / wholes.sum(), 1e-12, 1 - 1e-12)
    variance = share * (1 - share)
    statistic = ((parts - share * wholes) ** 2 / (wholes * variance)).sum()
    excess = max(1 / variance - 6, 0) * (1 / np.maximum(wholes, 1)).mean()
    scale = 1 + excess / 2
    return bool(chdtrc(freedom / scale, statistic / scale) > level)


def meet_alike(by_key: Sequence[Counts], goal: Goal) -> bool:
    """Whether nothing shows the keys to differ in any rate that has a requirement on it."""
    tests = (constraint.measure.exact_test for constraint in goal.constraints)
    rows = [counts.times(1 / max(goal.row_weight)) for counts in by_key]
    pairs = (
        np.array([[getattr(own, name) for own in rows] for name in (test.part, test.whole)])
        for test in filter(None, tests)
    )
    return all(_have_one_rate(parts, wholes, REQUIRED_RATE_LEVEL) for parts, wholes in pairs)


def shares_by_shift(
    whole: Tally, parts: Sequence[Tally], share: float, goal: Goal
) -> Floats | None:
    """For each key, the share of all rows beyond the score that it passes at the rate ``share``.

    Keys are taken to differ by a shift of their normal scores. Each shift is shrunk towards 0, and
    gets a margin for its error. None if nothing shows that they differ.
    """
    from scipy.special import chdtrc, ndtr, ndtri

    weight = whole.weight.sum(axis=0)
    normal = -ndtri((weight.cumsum() - weight / 2) / weight.sum())
    scores = np.concatenate([normal[whole.bin_of(part.centres)] for part in parts])
    weights = np.concatenate([part.weight.sum(axis=0) for part in parts])
    key = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    rows = np.bincount(key, weights) / goal.row_weight[0]
    means = np.bincount(key, weights * scores) / np.bincount(key, weights)
    within = np.average((scores - means[key]) ** 2, weights=weights) + 1e-12
    within *= rows.sum() / max(rows.sum() - len(parts), 1)
    means -= (centre := np.average(means, weights=rows))
    statistic = rows @ means**2 / within
    if len(parts) < 2 or chdtrc(len(parts) - 1, statistic) > PREVALENCE_LEVEL:
        return None
    # DerSimonian and Laird's estimate of the variance between keys.
    between = within * (statistic - len(parts) + 1) / (rows.sum() - rows @ rows / rows.sum())
    trust = between / (between + within / rows)
    shifts = centre + trust * means
    residual = np.quantile(scores - shifts[key], 1 - share, weights=weights, method="inverted_cdf")
    margins = -ndtri(MARGIN_RISK) * np.sqrt(trust * within / rows)
    return np.asarray(ndtr(-(shifts + residual + margins)))


@dataclass(frozen=True)
class KeySearch:
    """The keys' rows, the goal for each one, and the keys that are to get a threshold.

    ``pull`` is how far each key's level moves towards the common one, where that prevents floods.
    """

    sources: KeyedSources
    scale: ScoreScale
    goal: Goal
    keys: Sequence[int]
    pull: float = 0.0
    may_borrow: bool = True

    @cached_property
    def borrows(self) -> bool:
        """Whether each key's curve is shrunk towards that of all. Costs by row have their own."""
        if not self.may_borrow or self.goal.method != "smooth" or self.goal.measure.costs_by_row:
            return False
        # Where each key's classes separate, though not at one common score, the rows have spoken.
        tallies = map(self.sources.by_score, self.keys)
        are_separated = all(own.rows.any(axis=1).all() and is_separated(own) for own in tallies)
        return not are_separated or is_separated(self._whole)

    @cached_property
    def _whole(self) -> Tally:
        source = self.sources.source(None)
        return evenly_fine(source, in_full_if_few(source, self.sources.overview(None)))

    @cached_property
    def pooled_curve(self) -> Pooled:
        return fit_pooled(self._whole, self.sources.by_score, self.keys, self.scale)

    @cached_property
    def common(self) -> tuple[float, float | None]:
        """The threshold of all keys as one, and the probability at which it starts to flag."""
        goal = replace(self.goal, measure=replace(self.goal.measure, average=None))
        choice = choose(self.sources.source(None), self._whole, self.scale, goal)
        return choice.threshold, _level_at(choice.counts, goal)

    @cached_property
    def meets_as_one(self) -> bool:
        """Whether the keys are so alike that all their rows can show a requirement for each."""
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
        """The counts by a curve that borrows, if the method asks for one."""
        return expect(tally, self.scale, self.pooled_curve) if self.borrows else None


def each_alone(search: KeySearch) -> Iterator[tuple[int, Choice | InfeasibleError]]:
    """Each key's best cut, or why it has none. They come one by one, as tallies can be large."""
    sources = search.sources
    if not search.borrows:
        sources.prefetch(lambda _, tally: promising(tally, search.goal))
    for key in track(search.keys, "Tuning each"):
        try:
            if search.borrows:
                yield key, _on_shared_curve(search, sources.by_score(key))
            else:
                source = sources.source(key)
                yield key, choose(source, sources.overview(key), search.scale, search.goal)
        except InfeasibleError as error:
            yield key, error


def _on_shared_curve(search: KeySearch, tally: Tally) -> Choice:
    goal = search.goal
    if not (merits(tally.counts, goal) > -np.inf).any():
        points = tally.as_points()
        refuse_infeasible(Resolved(points), points, goal)
    expected = expect(tally, search.scale, search.pooled_curve)
    cut, aim = smooth_cut(tally, expected, goal)
    level = None if goal.constraints else _level_at(expected.counts.at(cut), goal)
    if level is None:
        return Choice(tally, cut, place_threshold(tally, cut, search.scale, aim))
    shared, common_level = search.common
    if search.pooled_curve.are_alike and not strays(tally, expected, search.pooled_curve):
        return Choice(tally, int(tally.cut_at(shared)), shared)
    if common_level is not None and not goal.measure.needs_true_negatives:
        # Such a measure loses next to nothing by flooding a weak key, though all keys together do.
        level += search.pull * (common_level - level)
        cut, aim = smooth_cut(tally, expected, Goal(cost(fp=level, fn=1 - level)))
    if 0 < cut < len(tally):
        return Choice(tally, cut, place_threshold(tally, cut, search.scale, aim))
    return Choice(tally, cut, _beyond_own_scores(search, tally, cut, level))


def _level_at(counts: Counts, goal: Goal) -> float | None:
    """The probability at which one more flag neither gains nor loses, if there is one."""
    if not (counts.positives and counts.negatives):
        return None
    gain, loss = goal.slopes(counts)
    return loss / (gain + loss) if gain > 0 and loss > 0 else None


def _beyond_own_scores(search: KeySearch, tally: Tally, cut: int, level: float) -> float:
    """A key may have no row here that is worth a flag, and one next week; or the other way."""
    scale = search.scale
    upwards = (cut == 0) == tally.descending
    edge, end = (tally.high.max(), scale.high) if upwards else (tally.low.min(), scale.low)
    scores = 2 * np.linspace(edge / 2, end / 2, STEPS_BEYOND)
    chance = expit(fit_calibration(tally, scale, search.pooled_curve).log_odds_of(scores))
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
    """With no labels: each key's threshold from all the rows, or None if its own rows suffice."""
    every, *tallies = (each.finest().facing(descending=goal.descending) for each in (whole, *parts))
    flagged = every.counts.flagged / every.counts.total
    shares = shares_by_shift(every, tallies, flagged[every.cut_at(shared)], goal)
    is_common = shares is None and meet_alike([_counts_at(own, shared) for own in tallies], goal)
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
    allowed = admit(observed, overall)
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
    """One key's stretches, and the cut that ends each. Channels: observed, then expected."""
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
