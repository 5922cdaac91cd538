"""A plan as plain data: what was asked for, and the labels that came back."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from numbers import Integral
from typing import Any, Self

import numpy as np

from cutline.active.guarantee import Check, HypergeometricTest
from cutline.active.pool import Pool, Scores, Survey
from cutline.arrays import Floats, Indices
from cutline.data.columns import column_names, is_missing, lazy_frame, missing_mask
from cutline.data.labels import label_order, positive_class
from cutline.data.names import near_key
from cutline.data.stream import Stream, row_blocks
from cutline.data.values import Label, plain_label
from cutline.errors import InputError
from cutline.measures import Direction, ZeroDivision
from cutline.messages import Message, Option, Row, Wording, counted, listed, quoted
from cutline.tally.tally import ScoreScale

REVISE = Wording(
    "give it to plan.after with revise=True.", "give it to cutline sample with --revise."
)


@dataclass(frozen=True)
class Batch:
    """Rows that were drawn together. Rounds count from 1."""

    round: int
    rows: tuple[int, ...]
    check: Check | None


@dataclass(frozen=True)
class LabelLog:
    """``labels`` are by row, as the user wrote them. ``pos_label`` is None unless it was given."""

    survey: Survey
    seed: int
    pos_label: Label | None
    batches: tuple[Batch, ...] = ()
    labels: tuple[tuple[int, Label], ...] = ()

    def __post_init__(self) -> None:
        asked = self.asked.tolist()
        is_whole = (
            len(set(asked)) == len(asked)
            and {row for row, _ in self.labels} <= set(asked) <= self.survey.score_of.keys()
            and all(0 <= b.check.cut <= len(self.survey.pool) for b in self.batches if b.check)
            and self.seed >= 0
        )
        if not is_whole:
            raise InputError("its labels, batches and reserve do not fit together")

    @cached_property
    def asked(self) -> Indices:
        """Every row so far, in rising order."""
        return np.sort(np.array([row for batch in self.batches for row in batch.rows], np.intp))

    def with_positive(self, pos_label: Any) -> Self:
        """Once labels have steered a round, the class to flag cannot change."""
        if pos_label is None:
            return self
        named = replace(self, pos_label=plain_label(pos_label))
        if self.batches[1:] and self.labels and named.positive != self.positive:
            fault = f"The plan took {quoted(self.positive)} as positive. Leave out "
            raise InputError(fault, Option("pos_label"), ", or make a new plan.")
        return named

    def with_labels(self, given: Mapping[int, Label], *, revise: bool = False) -> Self:
        """A label that is known already must be the same, unless it is being revised."""
        known = dict(self.labels)
        spelt = {near_key(label): label for label in (*given.values(), *known.values())}
        given = {row: spelt[near_key(label)] for row, label in given.items()}
        changed = [row for row, label in given.items() if known.get(row, label) != label]
        if changed and not revise:
            row = changed[0]
            fault = Message(
                "The label ",
                Row(row),
                f" is {quoted(given[row])}, but the plan has {quoted(known[row])}",
            )
            count = f" ({counted(len(changed), 'conflict')} in all)" if len(changed) > 1 else ""
            raise InputError(fault, f"{count}. If the new one is right, ", REVISE)
        _require_two_classes(known | given)
        return replace(self, labels=tuple(sorted((known | given).items())))

    @cached_property
    def positive(self) -> Label | None:
        """The class to flag, once that can be told."""
        classes = sorted({label for _, label in self.labels}, key=label_order)
        return positive_class(classes, self.pos_label, "The labelled sample") if classes else None

    @cached_property
    def pool(self) -> Pool:
        return self.labelled(self.survey.pool)

    def labelled(self, pool: Pool, rows: Sequence[int] | None = None) -> Pool:
        """Any bins of these scores, with the labels of some rows in them; by default of all."""
        rows = self.asked.tolist() if rows is None else rows
        return replace(self._taken(pool, rows), rows=pool.rows)

    @cached_property
    def before_checks(self) -> Pool:
        """With only the labels that were asked for before any check."""
        batches = takewhile(lambda batch: batch.check is None, self.batches)
        return self.labelled(self.survey.pool, [row for batch in batches for row in batch.rows])

    def test(self, pool: Pool, guarantee: float) -> HypergeometricTest:
        """On the survey's bins, or on finer ones."""
        batches = []
        for batch in self.batches:
            check = batch.check
            if check:
                rows_above = self.survey.pool.flagged[check.cut]
                check = replace(check, cut=int(pool.flagged.searchsorted(rows_above)))
            batches.append((self._taken(pool, batch.rows), check))
        return HypergeometricTest(self.labelled(pool), batches, guarantee)

    @property
    def unasked(self) -> Floats:
        """For each of the survey's bins."""
        return self.survey.pool.rows - self._taken(self.survey.pool, self.asked.tolist()).rows

    def _taken(self, pool: Pool, rows: Sequence[int]) -> Pool:
        """The same bins, holding only these rows."""
        known = dict(self.labels)
        labels = [known.get(row) for row in rows]
        is_labelled = np.array([label is not None for label in labels], dtype=bool)
        is_positive = is_labelled & np.array([label == self.positive for label in labels], bool)
        bins = pool.high.searchsorted([self.survey.score_of[row] for row in rows])
        chosen = bins, bins[is_positive], bins[is_labelled & ~is_positive]
        sums = (np.bincount(row_bins, minlength=len(pool)).astype(float) for row_bins in chosen)
        return Pool(pool.low, pool.high, *sums)


def _require_two_classes(labels: Mapping[int, Label]) -> None:
    by_rarity = [label for label, _ in reversed(Counter(labels.values()).most_common())]
    if len(by_rarity) > 2:
        row = next(row for row, label in labels.items() if label == by_rarity[0])
        raise InputError(
            f"The labels hold {len(by_rarity):,} classes: {listed(by_rarity[::-1])}. ",
            "The rarest is ",
            Row(row),
            ". Correct it, or leave it blank if it is unknown.",
        )


@dataclass(frozen=True, repr=False)
class PlanState:
    """What is wanted, as text; how the scores are read; each round's size; and the labels."""

    measure: str
    measure_saved: bool
    constraints: tuple[str, ...]
    guarantee: float | None
    zero_division: ZeroDivision
    direction: Direction
    score_column: str | None
    drop_missing: bool
    sizes: tuple[int, ...]
    rounds_done: int
    _log: LabelLog

    def __post_init__(self) -> None:
        drawn = self._log.batches[-1].round if self._log.batches else 0
        if drawn != min(self.rounds_done + 1, len(self.sizes)) or min(self.sizes, default=0) < 1:
            raise InputError("its rounds and batches do not fit together")

    def _require_same(self, scores: Scores) -> ScoreScale:
        """Refuse scores that are not those from which the rows were chosen."""
        rows, checksum, scale = scores.identity
        survey = self._log.survey
        if (rows, checksum) == (survey.rows, survey.checksum):
            return scale
        how = "other values, another order, or fewer digits"
        if rows != survey.rows:
            how = f"{rows:,} rows and not {survey.rows:,}"
        raise InputError(
            f"The plan was made for other scores: {scores.stream.column.title} has {how}. "
            "Give the very scores that it was made from, in their order. No label is lost."
        )


def read_answers(
    y_true: Any, data: Any, log: LabelLog, score_column: str | None
) -> dict[int, Label]:
    """The labels of the rows that were asked for, but for the blank ones. No other is read."""
    asked = log.asked.tolist()
    if isinstance(y_true, Mapping):
        _require_asked(y_true, set(asked))
        found = [y_true.get(row) for row in asked]
    else:
        found = _at_asked_rows(y_true, data, log, score_column)
    given = zip(asked, found, strict=True)
    return {row: plain_label(label) for row, label in given if not _is_blank(label)}


def _at_asked_rows(y_true: Any, data: Any, log: LabelLog, score_column: str | None) -> list[Any]:
    """A lazy frame's scores come in the same query, to show that its rows are where they were."""
    is_lazy = isinstance(y_true, str) and lazy_frame(data) is not None
    has_scores = is_lazy and score_column in (column_names(data) or ())
    sources = {"y_true": y_true, "y_score": score_column if has_scores else None}
    at_asked: dict[str, list[Any]] = {"y_true": [], "y_score": []}
    length = 0
    for start, block in row_blocks(sources, data if isinstance(y_true, str) else None):
        length = start + len(block["y_true"])
        rows = log.asked[(log.asked >= start) & (log.asked < length)] - start
        for argument, column in block.items():
            at_asked[argument] += column.values[rows].tolist()
    if length != log.survey.rows:
        title = f"Column {quoted(y_true)}" if isinstance(y_true, str) else "y_true"
        raise InputError(
            f"{title} has {length:,} entries, but the plan is for {log.survey.rows:,} rows. "
            "Give one for every row, missing where unlabelled, or a dict of labels by position."
        )
    pairs = zip(log.asked.tolist(), at_asked["y_score"], strict=False)
    if any(
        is_missing(score) or abs(float(score)) != abs(log.survey.score_of[row])
        for row, score in pairs
    ):
        raise InputError(
            "The lazy frame gave its rows in another order than the plan was made for. Sort it by "
            "a key, or collect it, both to make the plan and to use it."
        )
    return at_asked["y_true"]


def require_in_place(y_true: Any, data: Any, log: LabelLog, wanted: Indices) -> None:
    """Refuse a round whose labels seem to have been written into other rows."""
    blank = len(set(wanted.tolist()) - dict(log.labels).keys())
    if isinstance(y_true, Mapping) or blank <= len(wanted) / 2:
        return
    blocks = Stream.of(y_true, "y_true", data).blocks()
    filled = sum(np.count_nonzero(~missing_mask(b.values) & (b.values != "")) for _, b in blocks)
    if filled - len(log.labels) >= blank:
        raise InputError(
            f"{blank:,} of this round's {len(wanted):,} rows have no label, but other rows do. "
            "plan.rows are positions, so with pandas, write y.iloc[plan.rows]. If the labels are "
            "where they belong, give this round's as a dict by position."
        )


def _require_asked(labels: Mapping[Any, Any], asked: set[int]) -> None:
    for row in labels:
        if not isinstance(row, Integral) or row not in asked:
            raise InputError(
                f"The plan did not ask for row {quoted(row)}. Give labels by the positions in "
                "plan.rows: rows that were picked in any other way would bias the result."
            )


def _is_blank(label: Any) -> bool:
    return is_missing(label) or (isinstance(label, str) and not label.strip())
