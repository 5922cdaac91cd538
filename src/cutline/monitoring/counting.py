"""New rows as counts in the bins of a rule's summaries, for each period and group."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from cutline.arrays import ALL_ROWS, Array, Floats, Indices, map_blocks
from cutline.data.checked import MAX_UNITS, ignored_labels, keep, read_keys, require_clusters
from cutline.data.columns import Column, missing_mask
from cutline.data.labels import Coded, encode, positives_among
from cutline.data.numbers import as_numbers, finite_range
from cutline.data.timestamps import Calendar
from cutline.data.values import Label, match_groups, plain_label
from cutline.errors import InputError, ManyClassesError
from cutline.messages import Option, listed, quoted
from cutline.monitoring.reference import NEGATIVES, POSITIVES, ROWS, Reference, Stratum, Watched
from cutline.options import Options


class Cell(NamedTuple):
    """Either is None if the user gave none."""

    period: Label | None
    group: Label | None


class Counter:
    """Adds up blocks of rows. Each cell has its counts, and its least and greatest score."""

    def __init__(self, watched: Watched, calendar: Calendar, options: Options, seed: int) -> None:
        self.watched = watched
        self.calendar = calendar
        self.options = options
        self.cells: dict[Cell, Floats] = {}
        self.extents: dict[Cell, tuple[float, float]] = {}
        self.dropped = 0
        self._pooled = Reference(watched.pooled, seed) if watched.pooled else None
        self._own = [
            Reference(summary, seed + 1 + place, len(watched.by_group))
            for place, summary in enumerate(watched.by_group.values())
        ]
        self._references: dict[Label | None, Reference] = {}
        # With groups: the rows, sums and sums of squares, by pool of clusters and by signal.
        self._by_cluster: list[Floats] = []

    def reference_of(self, group: Label | None) -> Reference:
        """The group's own, or else that of all the tuning rows."""
        if group not in self._references:
            self.watched.rule._rules_for([group])  # Refuses a group that is spelt nearly alike.
            (place,) = match_groups([group], self.watched.by_group)
            reference = self._pooled if place is None else self._own[place]
            if reference is None:
                raise InputError(
                    f"The rule was carried over on rows without the group {quoted(group)}. Carry "
                    "it over on rows of every group, or leave these out."
                )
            self._references[group] = reference
        return self._references[group]

    def add(self, columns: Mapping[str, Column]) -> None:
        columns = {**columns, "y_score": as_numbers(columns["y_score"])}
        if self.options.drop_missing:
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

    def _states(self, labels: Column) -> Indices:
        """For each row, NEGATIVES or POSITIVES, or ROWS if it has no label."""
        coded = encode(labels)
        has_arrived = [label not in ignored_labels(self.options) for label in coded.classes]
        # A missing label has the code -1, and so the last state.
        states = np.full(len(coded.classes) + 1, ROWS, dtype=np.intp)
        if outcomes := list(compress(coded.classes, has_arrived)):
            is_positive = self._are_positive(outcomes, labels.title)
            states[np.flatnonzero(has_arrived)] = np.where(is_positive, POSITIVES, NEGATIVES)
        return np.asarray(states[coded.codes])

    def _are_positive(self, outcomes: list[Label], title: str) -> list[bool]:
        given = self.options.pos_label
        positive = self.watched.rule.pos_label if given is None else given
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
        """By how much clusters widen the variance of the signal that they widen most."""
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
        return {own: replace(own, design_effect=effect) for own in self._references.values()}

    def strata(self, cells: Iterable[Cell], *, is_one_group: bool = False) -> tuple[Stratum, ...]:
        """Some cells, summed for each reference. All the rows must have been added."""
        tables = defaultdict(list)
        for cell in cells:
            tables[self.reference_of(cell.group)].append(self.cells[cell])
        is_everyone = not (is_one_group or self._own)
        return tuple(
            Stratum(self._widened[own], np.sum(each, 0), is_everyone or own is not self._pooled)
            for own, each in tables.items()
        )

    def only_score(self, cells: Iterable[Cell]) -> float | None:
        """The score of all these cells' rows, if they have but one."""
        ends = {end for cell in cells for end in self.extents[cell]}
        return ends.pop() if len(ends) == 1 else None
