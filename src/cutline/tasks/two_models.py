"""An old and a new model's scores for the same rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cutline.arrays import Array
from cutline.errors import InputError
from cutline.inputs.columns import Column, require_same_length, take_vector
from cutline.inputs.dropping import read_keys
from cutline.inputs.entries import Entries, read_entries
from cutline.inputs.numbers import as_numbers, finite_range, score_scale
from cutline.inputs.same_value import Label
from cutline.measures import Counts, Direction
from cutline.rules import BaseRule, Rule, Tuning
from cutline.rules.applying import MISSING_REMEDY, reaches
from cutline.rules.summary import summarise
from cutline.search.choice import Choice
from cutline.search.matching import nearest_count
from cutline.tally.memory import Rows
from cutline.tally.refine import resolve_at
from cutline.tally.tally import Tally

# Chance moves a count of ten by a third, and a smaller one by more.
FEWEST_TO_MATCH = 10


@dataclass(frozen=True)
class ScorePairs:
    """``by_key`` has each key's old and new scores. A part knows the ``whole`` that it is of.

    ``barely_placed`` gathers the old thresholds that were matched on too few rows, parts' too.
    """

    old: Array
    new: Array
    by_key: Mapping[Label, tuple[Array, Array]] = field(default_factory=dict)
    whole: "ScorePairs | None" = None
    barely_placed: list[float] = field(default_factory=list)

    @cached_property
    def keys(self) -> list[Label]:
        return list(self.by_key)

    def only(self, keys: list[int]) -> "ScorePairs":
        pairs = [(self.old[:0], self.new[:0]), *(self.by_key[self.keys[key]] for key in keys)]
        old, new = (np.concatenate(part) for part in zip(*pairs, strict=True))
        return ScorePairs(old, new, whole=self, barely_placed=self.barely_placed)

    def matched(self, rule: Rule) -> Rule:
        if not len(self.new) and self.whole:
            # A group with no rows here cuts at the same rank among all the rows.
            return self.whole.matched(rule).without_tuning()
        choice = self._choice(rule.threshold, rule.direction)
        tuning = rule.tuning
        if tuning is not None:
            flags = reaches(self.new, choice.threshold, rule.direction)
            changed = np.count_nonzero(flags != reaches(self.old, rule.threshold, rule.direction))
            tuning = replace(
                self.record(tuning, int(changed)),
                summary=summarise(choice.tally, choice.cut, choice.threshold),
            )
        return Rule(choice.threshold, direction=rule.direction, tuning=tuning)

    def record(self, old: Tuning, changed: int) -> Tuning:
        """The old rule's question, with none of its answers: those were for the old scores."""
        scale = self._source.scale
        return replace(
            old,
            value=math.nan,
            counts=Counts(0, 0, 0, 0),
            rows=len(self.new),
            score_range=(float(scale.low), float(scale.high)),
            measure_saved=old.saved_measure() is not None,
            changed=changed,
            findings=(),
            guarantee=None,
            cost_ratio=None,
            labelled=None,
            best_possible=None,
            summary=None,
        )

    @cached_property
    def _source(self) -> Rows:
        scale = score_scale(Column(self.new, "new_scores"))
        return Rows(np.zeros(len(self.new), dtype=bool), self.new, scale)

    @cached_property
    def _overview(self) -> Tally:
        return self._source.overview()

    def _choice(self, threshold: float, direction: Direction) -> Choice:
        tally = self._overview.facing(descending=direction == "higher")
        if math.isinf(threshold):
            return Choice(tally, int(tally.cut_at(threshold)), threshold)
        count = int(np.count_nonzero(reaches(self.old, threshold, direction)))
        if np.array_equal(self.old, self.new):
            tally = resolve_at(self._source, tally, threshold)
            return Choice(tally, int(tally.cut_at(threshold)), threshold)
        if min(count, len(self.old) - count) < FEWEST_TO_MATCH:
            self.barely_placed.append(threshold)
        return nearest_count(self._source, tally, self._source.scale, count)


def read_pairs(rule: BaseRule, old_scores: Any, new_scores: Any, by: Any, data: Any) -> ScorePairs:
    needs = rule.needs
    is_long = needs.long is not None and isinstance(old_scores, str)
    if not (needs.has_one_score or is_long):
        return _of_columns(rule, old_scores, new_scores, data)
    old = _checked(take_vector(old_scores, "old_scores", data))
    new = _checked(take_vector(new_scores, "new_scores", data))
    key = needs.long[1] if needs.long else by
    column = None if key is None else take_vector(key, "by", data)
    require_same_length(old, new, column)
    if (coded := read_keys(column, None)) is None:
        return ScorePairs(old.values, new.values)
    pairs = ((old.values[rows], new.values[rows]) for rows in coded.members())
    return ScorePairs(old.values, new.values, dict(zip(coded.classes, pairs, strict=True)))


def _checked(column: Column) -> Column:
    column = as_numbers(column)
    if not len(column):
        raise InputError(f"{column.title} has no rows. Give both models' scores on recent rows.")
    finite_range(column, MISSING_REMEDY)
    return column


def _of_columns(rule: BaseRule, old_scores: Any, new_scores: Any, data: Any) -> ScorePairs:
    """Sparse scores may be stored for other rows in each model, so they are not paired by row."""
    names = rule.needs.key_names
    old = read_entries(rule._named_by_label(old_scores, data, names or ()), "old_scores")
    new = read_entries(rule._named_by_label(new_scores, data, names or ()), "new_scores")
    if len(old) != len(new):
        fault = f"There are {len(old):,} rows of old scores, and {len(new):,} of new ones."
        raise InputError(f"{fault} Give both models' scores for the same rows.")
    olds, news = (_by_name(entries, names) for entries in (old, new))
    by_key = {name: (own, news[name]) for name, own in olds.items() if name in news}
    values = (_checked(entries.column("The scores")).values for entries in (old, new))
    return ScorePairs(next(values), next(values), by_key)


def _by_name(entries: Entries, known: tuple[Label, ...] | None) -> dict[Label, Array]:
    """A rule that knows no names goes by position, and so do scores that have none."""
    names = (known and (entries.names or known)) or range(entries.label_count)
    spans = (entries.values[entries.span(label)] for label in range(entries.label_count))
    return dict(zip(map(str, names), spans, strict=False))
