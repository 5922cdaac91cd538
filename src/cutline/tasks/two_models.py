"""An old and a new model's scores for the same rows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cutline.arrays import Array
from cutline.errors import InputError
from cutline.inputs.columns import (
    Column,
    column_names,
    matching_columns,
    require_same_length,
    take_vector,
)
from cutline.inputs.combined_data import several_scores
from cutline.inputs.containers import (
    SAMPLE_ROWS,
    ScorePair,
    ScoreTable,
    are_logits,
    read_scores,
    with_both_classes,
)
from cutline.inputs.dropping import read_keys
from cutline.inputs.entries import Entries, read_entries
from cutline.inputs.numbers import as_numbers, finite_range, score_scale
from cutline.inputs.same_value import Label
from cutline.measures import Counts, Direction
from cutline.messages import counted, listed
from cutline.rules import BaseRule, Rule, Tuning
from cutline.rules.applying import MISSING_REMEDY, one_score, reaches
from cutline.rules.carrying import ScoreSource
from cutline.rules.summary import summarise
from cutline.search.choice import Choice
from cutline.search.matching import nearest_count
from cutline.tally.memory import Rows
from cutline.tally.refine import resolve_at
from cutline.tally.tally import Tally

# Chance moves a count of ten by a third, and a smaller one by more.
FEWEST_TO_MATCH = 10
# In standard errors of a correlation. Ten rows in exactly reversed order pass it.
CLEAR_Z = 3.0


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


def read_pairs(
    rule: BaseRule, old_scores: Any, new_scores: Any, by: Any, data: Any
) -> tuple[ScorePairs, ScoreSource]:
    """Both models' scores, and where the moved rule is to find the new ones."""
    needs = rule.needs
    # A series knows its column. Of a bare array none is known, and the old one would be wrong.
    name = new_scores if isinstance(new_scores, str) else getattr(new_scores, "name", None)
    name = name if isinstance(name, str) and name else None
    if needs.scores == "several scores":
        return _of_several_scores(needs.columns, old_scores, new_scores, data)
    if not (needs.has_one_score or (needs.long is not None and isinstance(old_scores, str))):
        return _of_columns(rule, old_scores, new_scores, data), ScoreSource(name)
    table = with_both_classes(read_scores(new_scores, data))
    pair = _pair_like(table, rule)
    old = _checked(take_vector(one_score(old_scores, data, rule._scale_tuning), "old_scores"))
    new = _checked(take_vector(pair.score(table) if pair else table, "new_scores"))
    key = needs.long[1] if needs.long else by
    column = None if key is None else take_vector(key, "by", data)
    require_same_length(old, new, column)
    by_key = {}
    if coded := read_keys(column, None):
        pairs = ((old.values[rows], new.values[rows]) for rows in coded.members())
        by_key = dict(zip(coded.classes, pairs, strict=True))
    _require_same_direction(by_key.values() or [(old.values, new.values)])
    return ScorePairs(old.values, new.values, by_key), ScoreSource(name, pair)


def _pair_like(table: ScoreTable, rule: BaseRule) -> ScorePair | None:
    """For a new model that scores both classes. It may give logits where the old one did not."""
    if table.width != 2:
        return None
    tuning = rule._scale_tuning
    pair = (tuning.pair_for(table) or tuning.score_pair) if tuning else None
    return pair and replace(pair, is_difference=are_logits(table), container=table.container)


def _require_same_direction(pairs: Iterable[tuple[Array, Array]]) -> None:
    """By Spearman's correlation. Equal numbers of flags could otherwise share no row."""
    from scipy.stats import rankdata

    rows = 0
    total = 0.0
    for old, new in pairs:
        step = max(len(old) // SAMPLE_ROWS, 1)
        if len(old) == len(new) > 1 and old.min() < old.max() and new.min() < new.max():
            ranks = rankdata([old[::step], new[::step]], axis=1)
            with np.errstate(invalid="ignore"):
                total += ranks.shape[1] * np.nan_to_num(np.corrcoef(ranks)[0, 1])
            rows += ranks.shape[1]
    if rows >= FEWEST_TO_MATCH and total / rows < -CLEAR_Z / math.sqrt(rows):
        raise InputError(
            f"The new scores run the other way from the old (rank correlation {total / rows:.2f}), "
            "so the rule would flag other rows. Give the same class's score, or negate the new one."
        )


def _of_several_scores(
    names: tuple[str, ...] | None, old_scores: Any, new_scores: Any, data: Any
) -> tuple[ScorePairs, ScoreSource]:
    _, olds = several_scores(old_scores, data, names)
    new_names, news = several_scores(new_scores, data, _renamed(names, new_scores, data))
    if len(news) != len(olds):
        raise InputError(
            f"The rule reads {counted(len(olds), 'score')}, and there are {len(news):,} new ones. "
            "Give a new one for each, in the same order."
        )
    require_same_length(*olds, *news)
    pairs = [
        (_checked(old).values, _checked(new).values) for old, new in zip(olds, news, strict=True)
    ]
    for pair in pairs:
        _require_same_direction([pair])
    by_key: dict[Label, tuple[Array, Array]] = dict(
        zip(names or map(str, range(len(pairs))), pairs, strict=True)
    )
    old, new = (np.concatenate(part) for part in zip(*pairs, strict=True))
    return ScorePairs(old, new, by_key), ScoreSource(columns=new_names)


def _renamed(names: tuple[str, ...] | None, new_scores: Any, data: Any) -> list[str] | None:
    """The new column for each old one: of the same name, or as new_a is to old_a.

    None if the new ones are listed, and so go by position.
    """
    is_pattern = isinstance(new_scores, str)
    given = column_names(data if is_pattern else new_scores)
    if names is None or given is None:
        listed_names = new_scores if isinstance(new_scores, list) else ()
        return (
            list(names)
            if names and set(names) == set(map(str, listed_names[: len(names) + 1]))
            else None
        )
    new = (
        list(matching_columns(given, new_scores).values()) if is_pattern else list(map(str, given))
    )
    if set(names) <= set(new):
        return list(names)
    by_part = dict(zip(_distinct_parts(new), new, strict=True))
    if set(by_part) != set(_distinct_parts(names)):
        raise InputError(
            f"It is unclear which of {listed(new)} takes the place of each of {listed(names)}. "
            "List the new columns in that order."
        )
    return [by_part[part] for part in _distinct_parts(names)]


def _distinct_parts(names: Sequence[str]) -> list[str]:
    """Each name without the start and the end that all share."""
    parts = list(names)
    for end in (0, -1):
        while all(parts) and len({part[end] for part in parts}) == 1:
            parts = [part[:-1] if end else part[1:] for part in parts]
    return parts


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
    if old.stored_rows is None and new.stored_rows is None:
        _require_same_direction(by_key.values())
    values = (_checked(entries.column("The scores")).values for entries in (old, new))
    return ScorePairs(next(values), next(values), by_key)


def _by_name(entries: Entries, known: tuple[Label, ...] | None) -> dict[Label, Array]:
    """A rule that knows no names goes by position, and so do scores that have none."""
    names = (known and (entries.names or known)) or range(entries.label_count)
    spans = (entries.values[entries.span(label)] for label in range(entries.label_count))
    return dict(zip(map(str, names), spans, strict=False))
