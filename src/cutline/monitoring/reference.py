"""The summaries that a rule keeps of its scores, and new rows as counts in their bins."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, cast

import numpy as np

from cutline.arrays import ALL_ROWS, Array, Floats, Indices, map_blocks
from cutline.data.checked import (
    MAX_UNITS,
    are_ignored,
    keep,
    read_keys,
    require_clusters,
)
from cutline.data.columns import Column, missing_mask
from cutline.data.labels import Coded, encode, positives_among, with_usual_spellings
from cutline.data.names import match_names, near_key
from cutline.data.numbers import as_numbers, finite_range
from cutline.data.timestamps import Calendar
from cutline.data.values import Label, plain_label
from cutline.errors import InputError, ManyClassesError
from cutline.messages import Option, Wording, listed, quoted
from cutline.options import Options
from cutline.probability.calibration import expit, logit
from cutline.rules import BaseRule, Rule, Tuning
from cutline.rules.groups import GroupRule
from cutline.rules.summary import ScoreSummary
from cutline.search.curves import fit_calibration
from cutline.tally.tally import ScoreScale, Tally

# About 12 draws fall in each tail of a 95% interval. Every period and group works through all of
# them, so more would trade time for steadier ends.
DRAWS = 500
# A bin's observed share of positives outweighs the smooth curve once the curve expects this many
# labels of the rarer class there. Fewer would follow noise, and more would smooth away real bends.
CURVE_ROWS = 10
# Keeps divisions and log-odds finite.
EPSILON = 1e-9
# The quantiles of the tuning scores, from the first to be flagged, whose shares of new rows are
# monitored. They span both tails and the middle. More would leave each a smaller share of the
# level.
QUANTILES = 0.02, 0.1, 0.3, 0.5, 0.8, 0.98

# The rows of a table of counts: all rows, and those known to be negative and positive.
ROWS, NEGATIVES, POSITIVES = range(3)


@dataclass(frozen=True)
class Watched:
    """The rule to monitor, with the summaries of its tuning scores.

    ``pooled`` summarises all the tuning rows, at the threshold for groups that have none of their
    own. If ``rule`` is one of several bands, ``band`` is its action.
    """

    rule: Rule | GroupRule
    tuning: Tuning
    pooled: ScoreSummary | None
    by_group: dict[Label, ScoreSummary]
    band: str | None


def watched(rule: BaseRule) -> Watched:
    if not isinstance(rule, BaseRule):
        raise InputError("monitor takes a rule first, such as tune, budget or load gives.")
    band, monitored = rule._on_scores()._monitored()
    rule = cast(Rule | GroupRule, monitored)
    pooled = _summary(rule.fallback) or _summary(rule)
    groups = getattr(rule, "groups", ())
    by_group = {name: summary for name, group_rule in groups if (summary := _summary(group_rule))}
    if rule.tuning is None or not (pooled or by_group):
        raise InputError(
            "This rule keeps no summary of its scores: it is for detections, an older Cutline "
            "saved it, or it was made or edited by hand. Tune it again on labelled rows. Or, "
            "to keep its decisions and watch only the scores, give past scores as both the old "
            "and the new to ",
            Wording("carry_over.", "cutline carry-over."),
        )
    if any(summary.positives for summary in by_group.values()):
        # The rule had labels, so a group with no positives had none, and not unknown ones.
        for name, summary in by_group.items():
            by_group[name] = replace(
                summary, positives=summary.positives or (0,) * len(summary.weights)
            )
    return Watched(rule, rule.tuning, pooled, by_group, band)


def _summary(rule: BaseRule) -> ScoreSummary | None:
    return rule.tuning.summary if rule.tuning else None


@dataclass(frozen=True, eq=False)
class Reference:
    """One summary of tuning scores, and what is estimated from it.

    Arrays run over the bins, from the first to be flagged. Draws have a row each.
    """

    summary: ScoreSummary
    seed: int
    # The number of groups with a summary. Priors are scaled down by it, since their bias would
    # otherwise add up over the groups.
    siblings: int = 1
    # The reference of all the groups together, if tuning found them alike.
    common: "Reference | None" = None
    # Whether it is one of several groups that differ, and whose thresholds were pooled.
    is_pooled: bool = False
    # How many clustered rows count as one independent row. It is estimated from the new rows, and
    # assumed for the tuning rows too.
    design_effect: float = 1.0

    @cached_property
    def shares(self) -> Floats:
        weights = np.array(self.summary.weights, dtype=float)
        return np.asarray(weights / weights.sum())

    @cached_property
    def sizes(self) -> Floats:
        return np.divide(self.summary.sizes or self.summary.weights, self.design_effect)

    @cached_property
    def labelled(self) -> Floats:
        n_labels = self.summary.labelled
        return self.sizes if n_labels is None else np.divide(n_labels, self.design_effect)

    @cached_property
    def is_flagged(self) -> Floats:
        return np.asarray(np.arange(len(self.shares)) < self.summary.cut, dtype=float)

    @property
    def has_labels(self) -> bool:
        return self.summary.positives is not None

    @cached_property
    def seen_chance(self) -> Floats:
        """Each bin's share of positives, as the tuning rows had it."""
        return np.minimum(np.divide(self.summary.positives or 0, self.summary.weights), 1)

    @cached_property
    def chance(self) -> Floats:
        """P(positive | bin): the observed share of positives, shrunk towards a smooth curve.

        Smoothing also removes the noise that the threshold was tuned to.
        """
        curve = np.clip(self._curve(), EPSILON, 1 - EPSILON)
        trust = CURVE_ROWS / np.minimum(curve, 1 - curve)
        return np.asarray(
            (self.seen_chance * self.labelled + curve * trust) / (self.labelled + trust)
        )

    def _curve(self) -> Floats:
        if self.common and self.common.summary.edges:
            return self._common_curve(self.common)
        if (self.summary.labelled and not self.summary.sizes) or len(self.shares) < 3:
            # A plan's shares come from a curve already.
            return self.seen_chance
        ranks = -logit(np.cumsum(self.shares) - self.shares / 2)
        counts = np.array([1 - self.seen_chance, self.seen_chance]) * self.sizes
        tally = Tally(ranks, ranks, counts[None], descending=True)
        # The scale is said to be wider than 0 to 1, so that ranks are never taken for chances.
        scale = ScoreScale(min(ranks[-1], -1), ranks[0], ranks.dtype, whole=False)
        return expit(fit_calibration(tally, scale).log_odds_of(ranks))

    def _common_curve(self, common: "Reference") -> Floats:
        """The mean chance of all groups' rows within each of these bins."""
        group_edges, edges = (
            np.array(reference.summary.edges, dtype=float) for reference in (self, common)
        )
        sign = -1 if edges[0] > edges[-1] else 1
        sums = np.cumsum([common.shares, common.shares * common.chance], axis=1)
        at_edges = [
            np.r_[0, np.interp(sign * group_edges, sign * edges, cumulative[:-1]), cumulative[-1]]
            for cumulative in sums
        ]
        rows, positives = np.diff(at_edges)
        return np.asarray((positives + EPSILON * self.seen_chance) / (rows + EPSILON))

    @property
    def prevalence(self) -> float:
        return float(self.shares @ self.chance)

    @cached_property
    def drawn(self) -> tuple[Floats, Floats]:
        """Posterior draws of each bin's share of rows, and of its P(positive).

        The shares are normalised gamma variables, and the chances beta variables. Row 0 of each is
        the point estimate.
        """
        rng = np.random.default_rng(self.seed)
        shape = DRAWS, len(self.shares)
        shares = rng.gamma(self.sizes, size=shape) * self.shares / self.sizes
        # On each side of the threshold, each class has a pseudo-count of half a row.
        sides = np.where(
            self.is_flagged, self.labelled @ self.is_flagged, self.labelled @ (1 - self.is_flagged)
        )
        pseudo_count = (
            (self.labelled + EPSILON) / (sides + EPSILON * len(sides)) / 2 / self.siblings
        )
        labelled = np.maximum(self.labelled, 1)
        # The curve may be too smooth and the observed shares too noisy. So half the draws are
        # centred on the smoothed chances, and half nearer to the observed shares.
        rougher = self.chance + (self.seen_chance - self.chance) / np.sqrt(self.siblings)
        best = self.chance
        if self.is_pooled:
            # A small group's curve is too flat, and over many groups that bias adds up. Its
            # observed shares have the opposite bias, which is slight since the threshold was tuned
            # on all groups. So the estimate is half way between.
            rougher = self.seen_chance
            best = (self.chance + rougher) / 2
        centres = np.tile([self.chance, rougher], (DRAWS // 2, 1))
        chances = rng.beta(
            labelled * centres + pseudo_count, labelled * (1 - centres) + pseudo_count
        )
        shares = np.vstack([self.shares, shares / shares.sum(axis=1, keepdims=True)])
        return shares, np.clip(np.vstack([best, chances]), EPSILON, 1 - EPSILON)

    @cached_property
    def signals(self) -> Floats:
        """What is monitored, by bin: the chance of a positive, the flag, and each quantile."""
        middles = np.cumsum(self.shares) - self.shares / 2
        chance = self.chance if self.has_labels else self.is_flagged
        return np.vstack([chance, self.is_flagged, np.greater.outer(QUANTILES, middles)])

    @property
    def effective_rows(self) -> float:
        return float(1 / (self.shares**2 / self.sizes).sum())


def with_odds_times(chances: Floats, factor: Floats | float) -> Floats:
    """The chances after the odds of a positive have grown by a factor."""
    return np.asarray(chances * factor / (chances * factor + 1 - chances))


@dataclass(frozen=True)
class Stratum:
    """The new rows that are compared with one summary. ``counts`` has shape (3, bins).

    A stratum is not ``comparable`` if it holds only some groups but has the summary of all the
    tuning rows, since those groups may always have differed from the rest.
    """

    reference: Reference
    counts: Floats
    comparable: bool = True

    @property
    def rows(self) -> Floats:
        return np.asarray(self.counts[ROWS])

    @property
    def effective(self) -> Floats:
        """The effective number of independent rows in each bin."""
        return self.rows / self.reference.design_effect


class Cell(NamedTuple):
    """One period of one group. Either is None if the user gave none."""

    period: Label | None
    group: Label | None


class DayScores(NamedTuple):
    """A day's least and greatest score, and the longer period that it is in."""

    period: Label | None
    rows: int
    low: float
    high: float


class Counter:
    """Adds up blocks of rows. Each cell has its counts, and its least and greatest score."""

    def __init__(self, watched: Watched, calendar: Calendar, options: Options, seed: int) -> None:
        self.watched = watched
        self.calendar = calendar
        self.options = options
        self.cells: dict[Cell, Floats] = {}
        self.extents: dict[Cell, tuple[float, float]] = {}
        # If periods are longer than a day.
        self.days: dict[Label, DayScores] = {}
        self.dropped = 0
        # For each period, how many of its rows were dropped for want of a score.
        self.unscored: dict[Label | None, int] = defaultdict(int)
        self._pooled = Reference(watched.pooled, seed) if watched.pooled else None
        siblings = len(watched.by_group)
        thresholds = {rule.threshold for rule in watched.rule._rules_for(list(watched.by_group))}
        # The default method gives groups one threshold only where nothing shows them to differ.
        are_alike = watched.tuning.method == "smooth" and siblings > 1 and len(thresholds) == 1
        common = self._pooled if are_alike else None
        is_pooled = watched.tuning.method == "smooth" and siblings > 1 and not are_alike
        self._own = [
            Reference(summary, seed + 1 + place, siblings, common, is_pooled)
            for place, summary in enumerate(watched.by_group.values())
        ]
        self._references: dict[Label | None, Reference] = {}
        # With groups: the rows, sums and sums of squares, by pool of clusters and by signal.
        self._by_cluster: list[Floats] = []

    def reference_of(self, group: Label | None) -> Reference:
        """The group's own, or else that of all the tuning rows."""
        if group not in self._references:
            self.watched.rule._rules_for([group])  # Refuses a group that is spelt nearly alike.
            (place,) = match_names([group], self.watched.by_group)
            reference = self._pooled if place is None else self._own[place]
            if reference is None:
                raise InputError(
                    f"The rule was carried over on too few rows of the group {quoted(group)}. "
                    "Carry it over on more rows of every group, or leave these out."
                )
            self._references[group] = reference
        return self._references[group]

    def add(self, columns: Mapping[str, Column]) -> None:
        columns = {**columns, "y_score": as_numbers(columns["y_score"])}
        if self.options.drop_missing:
            gaps = [
                missing_mask(column.values) for name, column in columns.items() if name != "y_true"
            ]
            kept = ~np.logical_or.reduce(gaps)
            self.dropped += int(np.count_nonzero(~kept))
            if "time" in columns:
                self._count_unscored(columns["y_score"], columns["time"])
            columns = {name: keep(column, kept) for name, column in columns.items()}
        finite_range(columns["y_score"])
        scores = columns["y_score"].values
        if not len(scores):
            return
        states = self._states(columns["y_true"]) if "y_true" in columns else None
        periods = self.calendar.periods(columns["time"]) if "time" in columns else None
        if periods and self.calendar.unit in ("week", "month", "year"):
            self._note_days(scores, Calendar("day").periods(columns["time"]), periods)
        groups = read_keys(columns.get("by"), None)
        clusters = read_keys(columns.get("groups"), None)
        members = (
            zip(groups.classes, groups.members(), strict=True) if groups else [(None, ALL_ROWS)]
        )
        # By name, so that a cluster is in one pool whichever block its rows are in.
        names = (str(plain_label(name)).encode() for name in clusters.classes) if clusters else ()
        pools = np.array([zlib.crc32(name) % MAX_UNITS for name in names], dtype=np.intp)
        for group, rows in members:
            name = None if group is None else plain_label(group)
            own_states = None if states is None else states[rows]
            self._count(name, scores[rows], periods and periods[rows], own_states)
            if clusters:
                self._count_by_cluster(name, scores[rows], pools[clusters.codes[rows]])

    def _note_days(self, scores: Array, days: Coded, periods: Coded) -> None:
        for name, rows in zip(days.classes, days.members(), strict=True):
            period = periods.classes[periods.codes[rows[0]]]
            before = self.days.get(name, DayScores(period, 0, np.inf, -np.inf))
            low, high = min(before.low, scores[rows].min()), max(before.high, scores[rows].max())
            self.days[name] = DayScores(period, before.rows + len(rows), float(low), float(high))

    def _count_unscored(self, scores: Column, times: Column) -> None:
        if (lacking := missing_mask(scores.values) & ~missing_mask(times.values)).any():
            periods = self.calendar.periods(keep(times, lacking))
            for name, rows in zip(periods.classes, periods.members(), strict=True):
                self.unscored[plain_label(name)] += len(rows)

    def _states(self, labels: Column) -> Indices:
        """For each row, NEGATIVES or POSITIVES, or ROWS if it has no label."""
        coded = with_usual_spellings(encode(labels), key=near_key)
        has_arrived = [not is_ignored for is_ignored in are_ignored(coded.classes, self.options)]
        # A missing label has the code -1, and so the last state.
        states = np.full(len(coded.classes) + 1, ROWS, dtype=np.intp)
        if outcomes := list(compress(coded.classes, has_arrived)):
            is_positive = self._are_positive(outcomes, labels.title)
            states[np.flatnonzero(has_arrived)] = np.where(is_positive, POSITIVES, NEGATIVES)
        return np.asarray(states[coded.codes])

    def _are_positive(self, outcomes: list[Label], title: str) -> list[bool]:
        pos_label = self.options.pos_label
        positive = self.watched.rule.pos_label if pos_label is None else pos_label
        try:
            return positives_among(outcomes, positive, title)[1]
        except ManyClassesError:
            raise InputError(
                f"{title} holds {listed(outcomes)}. Name any that stand for a label that has not "
                "arrived with ",
                Option("ignore_labels", ...),
                ". Only if all are true outcomes, set one against the rest with ",
                Option("pos_label", f"=={outcomes[0] if positive is None else positive}"),
            ) from None

    def _count(
        self, group: Label | None, scores: Array, periods: Coded | None, states: Indices | None
    ) -> None:
        reference = self.reference_of(group)
        bins = len(reference.shares)
        names = [None] if periods is None else list(map(plain_label, periods.classes))

        def count(block: slice) -> Array:
            if periods is None and states is None:
                return np.pad(self._by_sorting(scores[block], reference), (0, 2 * bins))
            cells = self._bins(scores[block], reference)
            cells += 0 if states is None else states[block] * bins
            cells += 0 if periods is None else periods.codes[block] * 3 * bins
            return np.bincount(cells, minlength=len(names) * 3 * bins)

        tables = np.sum(list(map_blocks(count, len(scores))), axis=0, dtype=float)
        tables = tables.reshape(-1, 3, bins)
        tables[:, ROWS] = tables.sum(axis=1)
        lows, highs = (np.full(len(names), end) for end in (scores.min(), scores.max()))
        if periods is not None:
            lows, highs = highs, lows
            np.minimum.at(lows, periods.codes, scores)
            np.maximum.at(highs, periods.codes, scores)
        for place in np.flatnonzero(tables.any(axis=(1, 2))):
            cell = Cell(names[place], group)
            self.cells[cell] = self.cells.get(cell, 0) + tables[place]
            ends = lows[place], highs[place], *self.extents.get(cell, ())
            self.extents[cell] = float(min(ends)), float(max(ends))

    def _count_by_cluster(self, group: Label | None, scores: Array, pools: Indices) -> None:
        reference = self.reference_of(group)
        bins = len(reference.shares)
        cells = pools * bins + self._bins(scores, reference)
        counts = np.bincount(cells, minlength=MAX_UNITS * bins).reshape(-1, bins)
        signals = reference.signals.T
        sums = np.array([counts @ signals**power for power in range(3)])
        self._by_cluster = [sum(self._by_cluster, sums)]

    def _bins(self, scores: Array, reference: Reference) -> Indices:
        edges = np.array(reference.summary.edges, dtype=float)
        if self.watched.rule.direction == "higher":
            return len(edges) - edges[::-1].searchsorted(scores, side="right")
        return edges.searchsorted(scores, side="left")

    def _by_sorting(self, scores: Array, reference: Reference) -> Indices:
        """Sorting a block is several times faster than looking up each of its scores."""
        edges = np.array(reference.summary.edges, dtype=float)
        ordered = np.sort(scores).astype(float, copy=False)
        if self.watched.rule.direction == "higher":
            flagged = len(ordered) - ordered.searchsorted(edges, side="left")
        else:
            flagged = ordered.searchsorted(edges, side="right")
        return np.diff(flagged, prepend=0, append=len(ordered))

    @cached_property
    def _design_effect(self) -> float:
        """The greatest design effect of any signal, and at least 1.

        That is the variance of the signal's sum, estimated from pools of clusters, over what it
        would be for independent rows.
        """
        if not self._by_cluster:
            return 1.0
        ((rows, sums, squares),) = self._by_cluster
        pools = int(np.count_nonzero(rows[:, 0]))
        require_clusters(pools)
        mean = sums.sum(axis=0) / rows.sum(axis=0)
        between = ((sums - rows * mean) ** 2).sum(axis=0) * pools / (pools - 1)
        within = (squares - rows * mean**2).sum(axis=0)
        return max(float(np.max(between / (within + 1))), 1.0)

    @cached_property
    def _widened(self) -> dict[Reference, Reference]:
        effect = self._design_effect
        return {
            reference: replace(reference, design_effect=effect)
            for reference in self._references.values()
        }

    def strata(self, cells: Iterable[Cell], *, is_one_group: bool = False) -> tuple[Stratum, ...]:
        """Some cells, summed for each reference. All the rows must have been added."""
        tables = defaultdict(list)
        for cell in cells:
            tables[self.reference_of(cell.group)].append(self.cells[cell])
        is_everyone = not (is_one_group or self._own)
        return tuple(
            Stratum(
                self._widened[reference],
                np.sum(counts, 0),
                is_everyone or reference is not self._pooled,
            )
            for reference, counts in tables.items()
        )

    def only_score(self, cells: Iterable[Cell]) -> float | None:
        """The score of all these cells' rows, if they have but one."""
        ends = {end for cell in cells for end in self.extents[cell]}
        return ends.pop() if len(ends) == 1 else None
