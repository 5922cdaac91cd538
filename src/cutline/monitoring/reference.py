"""The summaries that a rule keeps of its scores, and new rows as counts in their bins."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import TypeAlias

import numpy as np

from cutline.arrays import ALL_ROWS, Array, Floats, Indices, map_blocks
from cutline.data.checked import keep, read_keys
from cutline.data.columns import Column, missing_mask
from cutline.data.labels import Coded, encode, positives_among
from cutline.data.numbers import as_numbers, finite_range
from cutline.data.timestamps import Calendar
from cutline.data.values import Label, plain_label
from cutline.errors import InputError, ManyClassesError
from cutline.messages import Option, Wording, listed
from cutline.probability.calibration import expit, logit
from cutline.rules import BaseRule, Rule, Tuning
from cutline.rules.groups import GroupRule
from cutline.rules.summary import ScoreSummary
from cutline.search.curves import fit_calibration
from cutline.tally.tally import ScoreScale, Tally

DRAWS = 500
# A bin's own share of positives outweighs the smooth curve once its rarer class has this many rows.
CURVE_ROWS = 10
TINY = 1e-9

# The rows of a table of counts: all rows, and those known to be negative and positive.
ROWS, NEGATIVES, POSITIVES = range(3)
# A period and a group. Either is None if the user gave none.
Cell: TypeAlias = tuple[Label | None, Label | None]


@dataclass(frozen=True)
class Watched:
    """``pooled`` is of all the tuning rows, cut where rows with no threshold of their own are.

    ``band`` is the action of ``rule``, if that is one of several.
    """

    rule: Rule | GroupRule
    tuning: Tuning
    pooled: ScoreSummary | None
    by_group: dict[Label, ScoreSummary]
    band: str | None


def watched(rule: BaseRule) -> Watched:
    if not isinstance(rule, BaseRule):
        raise InputError("monitor takes a rule first, such as tune, budget or load gives.")
    band, rule = rule._on_scores()._monitored()
    pooled = _summary(rule.fallback) or _summary(rule)
    groups = getattr(rule, "groups", ())
    own = {name: summary for name, each in groups if (summary := _summary(each))}
    if rule.tuning is None or not (pooled or own):
        raise InputError(
            "This rule keeps no summary of its scores: an older Cutline saved it, or it was made "
            "or edited by hand. Tune it again on labelled rows. Or, to keep its decisions and "
            "watch only the scores, give past scores as both the old and the new to ",
            Wording("carry_over.", "cutline carry-over."),
        )
    return Watched(rule, rule.tuning, pooled, own, band)


def _summary(rule: BaseRule) -> ScoreSummary | None:
    return rule.tuning.summary if rule.tuning else None


@dataclass(frozen=True, eq=False)
class Reference:
    """Arrays run over the bins, from the first to be flagged; draws have a row each."""

    summary: ScoreSummary
    seed: int
    # How many summaries the rule has. Allowances that lean one way would add up over them all.
    siblings: int = 1

    @cached_property
    def shares(self) -> Floats:
        weights = np.array(self.summary.weights, dtype=float)
        return np.asarray(weights / weights.sum())

    @cached_property
    def sizes(self) -> Floats:
        return np.array(self.summary.sizes or self.summary.weights, dtype=float)

    @cached_property
    def labelled(self) -> Floats:
        return (
            self.sizes if self.summary.labelled is None else np.array(self.summary.labelled, float)
        )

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
        """P(positive | bin). Smoothing also removes the noise that the threshold was tuned to."""
        curve = np.clip(self._curve(), TINY, 1 - TINY)
        trust = CURVE_ROWS / np.minimum(curve, 1 - curve)
        return np.asarray(
            (self.seen_chance * self.labelled + curve * trust) / (self.labelled + trust)
        )

    def _curve(self) -> Floats:
        if (self.summary.labelled and not self.summary.sizes) or len(self.shares) < 3:
            # A plan's shares come from a curve already.
            return self.seen_chance
        ranks = -logit(np.cumsum(self.shares) - self.shares / 2)
        counts = np.array([1 - self.seen_chance, self.seen_chance]) * self.sizes
        tally = Tally(ranks, ranks, counts[None], descending=True)
        # The scale is said to be wider than 0 to 1, so that ranks are never taken for chances.
        scale = ScoreScale(min(ranks[-1], -1), ranks[0], ranks.dtype, whole=False)
        return expit(fit_calibration(tally, scale).log_odds_of(ranks))

    @property
    def prevalence(self) -> float:
        return float(self.shares @ self.chance)

    @cached_property
    def drawn(self) -> tuple[Floats, Floats]:
        """Shares and chances that might have given the tuning rows. Row 0 is the best guess."""
        rng = np.random.default_rng(self.seed)
        shape = DRAWS, len(self.shares)
        shares = rng.gamma(self.sizes, size=shape) * self.shares / self.sizes
        # On each side of the threshold, each class has a pseudo-count of half a row.
        sides = np.where(
            self.is_flagged, self.labelled @ self.is_flagged, self.labelled @ (1 - self.is_flagged)
        )
        pseudo_count = (self.labelled + TINY) / (sides + TINY * len(sides)) / 2 / self.siblings
        labelled = np.maximum(self.labelled, 1)
        # The curve may be too smooth, and the rows too noisy, so each has half the draws.
        rougher = self.chance + (self.seen_chance - self.chance) / np.sqrt(self.siblings)
        centres = np.tile([self.chance, rougher], (DRAWS // 2, 1))
        chances = rng.beta(
            labelled * centres + pseudo_count, labelled * (1 - centres) + pseudo_count
        )
        shares = np.vstack([self.shares, shares / shares.sum(axis=1, keepdims=True)])
        return shares, np.clip(np.vstack([self.chance, chances]), TINY, 1 - TINY)

    def mean_and_variance(self, values: Floats) -> tuple[Floats, Floats]:
        """Of the tuning rows' mean, for each row of values by bin."""
        mean = values @ self.shares
        return mean, (values - mean[..., None]) ** 2 @ (self.shares**2 / self.sizes)

    @property
    def effective_rows(self) -> float:
        return float(1 / (self.shares**2 / self.sizes).sum())


def with_odds_times(chances: Floats, factor: Floats | float) -> Floats:
    """The chances after the odds of a positive have grown by a factor."""
    return np.asarray(chances * factor / (chances * factor + 1 - chances))


@dataclass(frozen=True)
class Stratum:
    """New rows that one summary speaks for. ``counts`` has shape (3, bins).

    Groups that were tuned together may always have differed, so one of them is not ``comparable``.
    """

    reference: Reference
    counts: Floats
    comparable: bool = True

    @property
    def rows(self) -> Floats:
        return np.asarray(self.counts[ROWS])


@dataclass
class Counter:
    """Adds up blocks of rows. Labels in ``not_arrived`` count as missing."""

    reference_of: Callable[[Label | None], Reference]
    descending: bool
    calendar: Calendar
    pos_label: Label | None
    drop_missing: bool
    not_arrived: Sequence[Label | None]
    cells: dict[Cell, Floats] = field(default_factory=dict)
    dropped: int = 0

    def add(self, columns: Mapping[str, Column]) -> None:
        columns = {**columns, "y_score": as_numbers(columns["y_score"])}
        if self.drop_missing:
            gaps = [missing_mask(own.values) for name, own in columns.items() if name != "y_true"]
            kept = ~np.logical_or.reduce(gaps)
            self.dropped += int(np.count_nonzero(~kept))
            columns = {name: keep(own, kept) for name, own in columns.items()}
        finite_range(columns["y_score"])
        scores = columns["y_score"].values
        if not len(scores):
            return
        states = self._states(columns["y_true"]) if "y_true" in columns else None
        periods = self.calendar.periods(columns["time"]) if "time" in columns else None
        groups = read_keys(columns.get("by"), None)
        members = (
            zip(groups.classes, groups.members(), strict=True) if groups else [(None, ALL_ROWS)]
        )
        for group, rows in members:
            name = None if group is None else plain_label(group)
            own_states = None if states is None else states[rows]
            edges = np.array(self.reference_of(name).summary.edges, dtype=float)
            found = self._counts(scores[rows], edges, periods and periods[rows], own_states)
            for period, counts in found:
                self.cells[period, name] = self.cells.get((period, name), 0) + counts

    def _states(self, labels: Column) -> Indices:
        """For each row, NEGATIVES or POSITIVES, or ROWS if it has no label."""
        coded = encode(labels)
        has_arrived = [label not in self.not_arrived for label in coded.classes]
        # A missing label has the code -1, and so the last state.
        states = np.full(len(coded.classes) + 1, ROWS, dtype=np.intp)
        if outcomes := list(compress(coded.classes, has_arrived)):
            is_positive = self._are_positive(outcomes, labels.title)
            states[np.flatnonzero(has_arrived)] = np.where(is_positive, POSITIVES, NEGATIVES)
        return np.asarray(states[coded.codes])

    def _are_positive(self, outcomes: list[Label], title: str) -> list[bool]:
        try:
            return positives_among(outcomes, self.pos_label, title)[1]
        except ManyClassesError:
            positive = outcomes[0] if self.pos_label is None else self.pos_label
            raise InputError(
                f"{title} holds {listed(outcomes)}. Name any that stand for a label that has not "
                "arrived with ",
                Option("ignore_labels", ...),
                ". Only if all are true outcomes, set one against the rest with ",
                Option("pos_label", f"=={positive}"),
            ) from None

    def _counts(
        self, scores: Array, edges: Floats, periods: Coded | None, states: Indices | None
    ) -> Iterator[tuple[Label | None, Floats]]:
        bins = len(edges) + 1
        names = [None] if periods is None else list(map(plain_label, periods.classes))

        def count(block: slice) -> Array:
            if periods is None and states is None:
                return np.pad(self._by_sorting(scores[block], edges), (0, 2 * bins))
            cells = self._bins(scores[block], edges)
            cells += 0 if states is None else states[block] * bins
            cells += 0 if periods is None else periods.codes[block] * 3 * bins
            return np.bincount(cells, minlength=len(names) * 3 * bins)

        tables = np.sum(list(map_blocks(count, len(scores))), axis=0, dtype=float).reshape(
            -1, 3, bins
        )
        tables[:, ROWS] = tables.sum(axis=1)
        return ((name, table) for name, table in zip(names, tables, strict=True) if table.any())

    def _bins(self, scores: Array, edges: Floats) -> Indices:
        if self.descending:
            return len(edges) - edges[::-1].searchsorted(scores, side="right")
        return edges.searchsorted(scores, side="left")

    def _by_sorting(self, scores: Array, edges: Floats) -> Indices:
        """Sorting a block is several times faster than looking up each of its scores."""
        ordered = np.sort(scores).astype(float, copy=False)
        if self.descending:
            flagged = len(ordered) - ordered.searchsorted(edges, side="left")
        else:
            flagged = ordered.searchsorted(edges, side="right")
        return np.diff(flagged, prepend=0, append=len(ordered))
