"""New rows as counts in the bins of a rule's summary. No row is kept."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import TypeAlias

import numpy as np

from cutline.arrays import ALL_ROWS, Array, Floats, Indices, map_blocks
from cutline.errors import InputError, ManyClassesError
from cutline.inputs.coding import Coded, encode
from cutline.inputs.columns import Column, missing_mask
from cutline.inputs.dropping import keep, read_keys
from cutline.inputs.moments import Calendar
from cutline.inputs.numbers import as_numbers, finite_range
from cutline.inputs.positives import positives_among
from cutline.inputs.same_value import Label, plain_label
from cutline.messages import Option, listed
from cutline.monitoring.reference import Reference

# The rows of a table of counts: all rows, and those known to be negative and positive.
ROWS, NEGATIVES, POSITIVES = range(3)
# A period and a group. Either is None if the user gave none.
Cell: TypeAlias = tuple[Label | None, Label | None]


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
