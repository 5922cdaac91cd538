"""What was asked for, and what came back: the part of a plan that grows round by round."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, Self

import numpy as np

from cutline.arrays import Floats, Indices
from cutline.errors import InputError
from cutline.inputs.coding import class_key, label_order
from cutline.inputs.positives import positive_class
from cutline.inputs.same_value import Label, plain_label
from cutline.labelling.pool import Pool
from cutline.labelling.proof import Check, Proof, Taken
from cutline.labelling.survey import Survey
from cutline.messages import Message, Option, Row, Wording, counted, listed, quoted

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
class Ledger:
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
        spelt = {class_key(label): label for label in (*given.values(), *known.values())}
        given = {row: spelt[class_key(label)] for row, label in given.items()}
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

    def labelled(self, pool: Pool, rows: Indices | None = None) -> Pool:
        """Any bins of these scores, with the labels of some rows in them; by default of all."""
        taken = self._taken(pool, self.asked if rows is None else rows, None)
        return replace(pool, positives=taken.positives, negatives=taken.negatives)

    @cached_property
    def before_checks(self) -> Pool:
        """With only the labels that were asked for before any check."""
        batches = takewhile(lambda batch: batch.check is None, self.batches)
        return self.labelled(
            self.survey.pool, np.array([r for b in batches for r in b.rows], np.intp)
        )

    def proof(self, pool: Pool, guarantee: float) -> Proof:
        """On the survey's bins, or on finer ones."""
        batches = []
        for batch in self.batches:
            check = batch.check
            if check:
                rows_above = self.survey.pool.flagged[check.cut]
                check = replace(check, cut=int(pool.flagged.searchsorted(rows_above)))
            batches.append(self._taken(pool, np.array(batch.rows, np.intp), check))
        return Proof(self.labelled(pool), batches, guarantee)

    @property
    def unasked(self) -> Floats:
        """For each of the survey's bins."""
        return self.survey.pool.rows - self._taken(self.survey.pool, self.asked, None).asked

    def _taken(self, pool: Pool, rows: Indices, check: Check | None) -> Taken:
        known = dict(self.labels)
        labels = [known.get(row) for row in rows.tolist()]
        is_labelled = np.array([label is not None for label in labels], dtype=bool)
        is_positive = is_labelled & np.array([label == self.positive for label in labels], bool)
        bins = pool.high.searchsorted([self.survey.score_of[row] for row in rows.tolist()])
        chosen = bins, bins[is_positive], bins[is_labelled & ~is_positive]
        asked, positives, negatives = (
            np.bincount(b, minlength=len(pool)).astype(float) for b in chosen
        )
        return Taken(asked, positives, negatives, check)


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
