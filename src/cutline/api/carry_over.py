"""`carry_over`: the rule for a new model."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

from cutline import progress
from cutline.arrays import Array, Indices
from cutline.data.binary import several_scores
from cutline.data.cautions import require_same_order
from cutline.data.checked import read_keys
from cutline.data.columns import (
    Column,
    column_names,
    in_memory,
    matching_columns,
    require_same_length,
    take_vector,
)
from cutline.data.containers import (
    SAMPLE_ROWS,
    ScorePair,
    ScoreTable,
    are_logits,
    read_scores,
    with_both_classes,
)
from cutline.data.entries import Entries, read_entries
from cutline.data.labels import Coded
from cutline.data.names import match_names
from cutline.data.numbers import as_numbers, finite_range, score_scale
from cutline.data.values import Label
from cutline.errors import InputError, ScaleWarning
from cutline.measures import Counts, Direction
from cutline.messages import counted, listed
from cutline.rules import BaseRule, Finding, Tuning, warn_of
from cutline.rules.in_numpy import reaches
from cutline.rules.reading import one_score, under_their_keys
from cutline.rules.record import ScoreSource
from cutline.rules.scale import MISSING_REMEDY
from cutline.rules.summary import summarise
from cutline.rules.top_class import summary_of_margins
from cutline.search.choice import Choice, nearest_count
from cutline.tally.disclosure import MIN_GROUP_ROWS
from cutline.tally.sources import Rows, resolve_at

RuleT = TypeVar("RuleT", bound=BaseRule)
Names: TypeAlias = tuple[Label, ...] | None

# A count of flags that ties move by more than this share is worth a warning.
MAX_MISMATCH = 0.1
ASSUMPTION = (
    "Equal numbers of flags say nothing of their quality, so no figure or guarantee carries over. "
    "Evaluate the rule once there are labels."
)

# Chance moves a count of ten by a third, and a smaller one by more.
MIN_TO_MATCH = 10
# In standard errors of a correlation. Ten rows in exactly reversed order pass it.
CLEAR_Z = 3.0


@progress.showing()
def carry_over(
    rule: RuleT,
    old_scores: Any,
    new_scores: Any,
    *,
    data: Any = None,
    by: Any = None,
) -> RuleT:
    """Move a rule to a new model, so that it flags as many rows as before. It needs no labels.

    Each threshold is moved alone, so each group, band and label keeps its own number of flags.
    If the new scores are a rising function of the old, no decision changes.

    Parameters
    ----------
    rule : BaseRule
        A rule of thresholds: one, or one for each group, band, label, score or ordered class.
    old_scores, new_scores : array-like or str
        Both models' scores for the same recent rows, in any form that the rule decides on. The new
        rule reads the new scores' column, if they have a name.
    data : data frame, optional
        Where named columns are. Of a lazy frame, only those columns are collected.
    by : array-like or str, optional
        Each row's group, if the rule was tuned by group.

    Returns
    -------
    BaseRule
        A rule of the same kind, for the new scores. ``tuning.changed`` is how many decisions on
        these rows differ, and the finding ``carried_over`` puts that in words. It has no ``value``
        and no guarantee.

    Raises
    ------
    InputError
        If the scores do not fit the rule, the new ones run the other way, or the rule is more
        than thresholds.

    Warns
    -----
    CutlineWarning
        If too few rows lie beyond a threshold to place it by, or ties change the number of flags.

    Examples
    --------
    >>> old = [0.1, 0.4, 0.6, 0.9] * 10
    >>> rule = cutline.carry_over(cutline.Rule(0.5), old, [10, 70, 30, 90] * 10)
    >>> rule.threshold, rule.tuning.changed
    (70.0, 20)
    """
    _require_movable(rule)
    by = rule._needs.by if by is None and data is not None else by
    require_same_order({"old_scores": old_scores, "new_scores": new_scores, "by": by, "data": data})
    data = in_memory(data, [old_scores, new_scores, by, rule._needs.long])
    pairs, source = read_pairs(rule, old_scores, new_scores, by, data)
    before = rule.predict(old_scores, data=data, by=by)
    moved = rule._carried(pairs)._reading(source)
    after = moved.predict(new_scores, data=data, by=by)
    rows, changed, flags = _changes(before, after, rule._needs.key_names)
    assert moved.tuning is not None
    findings = (*_check_placing(pairs.barely_placed), *_check_changes(rows, changed, flags))
    warn_of(findings)
    tuning = replace(moved.tuning, rows=rows, changed=changed, findings=findings)
    if rule._needs.has_way_out and rule._needs.segments is None:
        margins, _ = moved._as_margins(new_scores, None, data)
        summary = summary_of_margins(margins, np.zeros(len(margins), dtype=bool), None)
        tuning = replace(tuning, summary=summary)
    return moved._with_tuning(tuning)


def _require_movable(rule: BaseRule) -> None:
    if not isinstance(rule, BaseRule):
        raise InputError("carry_over takes a rule first. For a bare threshold, give Rule(0.5).")
    if rule._needs.features:
        raise InputError("A model makes its own scores. To move its threshold, give model.rule.")
    if rule._needs.actions and rule._needs.columns:
        raise InputError("These bands read several columns. Carry each band over alone.")


def _check_placing(thresholds: list[float]) -> Iterator[Finding]:
    if thresholds:
        shown = listed(
            (float(f"{threshold:.4g}") for threshold in dict.fromkeys(thresholds)), most=5
        )
        yield Finding(
            "few_rows_to_match",
            f"Fewer than {MIN_TO_MATCH} of these rows lie on one side of the old threshold "
            f"{shown}, so its new place is a guess, and other rows may get many times the flags. "
            "Give both models' scores for more rows.",
            grave=True,
        )


def _check_changes(rows: int, changed: int, flags: list[int]) -> Iterator[Finding]:
    words = f"On {counted(rows, 'row')}, {counted(changed, 'decision')} changed."
    if flags:
        old, new = flags
        words += f" The old rule raised {counted(old, 'flag')}, and this one raises {new:,}."
        if abs(new - old) > MAX_MISMATCH * old:
            message = (
                f"The flags went from {old:,} to {new:,}. Equal scores cannot be split, and "
                "several new scores may overlap in other ways. Check that you can take that."
            )
            yield Finding("count_not_matched", message, grave=True)
    yield Finding("carried_over", f"{words} {ASSUMPTION}")


def _changes(before: Any, after: Any, names: Names) -> tuple[int, int, list[int]]:
    """The rows, the decisions that differ, and the old and new number of flags if they are such."""
    if isinstance(before, np.ndarray) and before.ndim == 1:
        flags = [int(before.sum()), int(after.sum())] if before.dtype == bool else []
        return len(before), int(np.count_nonzero(before != after)), flags
    rows, old = _tags(before, names)
    _, new = _tags(after, names)
    return rows, len(old ^ new), [len(old), len(new)]


def _tags(decisions: Any, names: Names) -> tuple[int, set[tuple[int, str]]]:
    """The number of rows, and each flag's row and label, from any form that `predict` gives."""
    if isinstance(decisions, list):
        return len(decisions), {
            (row, str(tag)) for row, row_tags in enumerate(decisions) for tag in row_tags
        }
    entries = read_entries(decisions, "decisions")
    known = list(map(str, entries.names or names or range(entries.label_count)))
    rows, labels = entries.places(entries.values.astype(bool))
    return len(entries), set(zip(rows.tolist(), (known[label] for label in labels), strict=True))


@dataclass(frozen=True)
class ScorePairs:
    """``by_key`` has each key's old and new scores. A part knows the ``whole`` that it is of.

    ``segments`` has each row's group, for all the keys alike.
    ``barely_placed`` gathers the old thresholds that were matched on too few rows, parts' too.
    """

    old: Array
    new: Array
    by_key: Mapping[Label, tuple[Array, Array]] = field(default_factory=dict)
    whole: "ScorePairs | None" = None
    barely_placed: list[float] = field(default_factory=list)
    segments: Coded | None = None
    # Of all the new scores, where these are only each row's highest.
    extent: tuple[float, float] | None = None

    @cached_property
    def keys(self) -> list[Label]:
        return list(self.by_key)

    def only(self, keys: list[int]) -> "ScorePairs":
        pairs = [(self.old[:0], self.new[:0]), *(self.by_key[self.keys[key]] for key in keys)]
        old, new = (np.concatenate(part) for part in zip(*pairs, strict=True))
        return ScorePairs(old, new, whole=self, barely_placed=self.barely_placed)

    @property
    def groups(self) -> list[Label]:
        return self.segments.classes if self.segments else []

    @cached_property
    def _members(self) -> list[Indices]:
        return self.segments.members() if self.segments else []

    def in_groups(self, groups: list[int]) -> "ScorePairs":
        rows = np.concatenate([np.zeros(0, np.intp), *(self._members[group] for group in groups)])
        by_key = {key: (old[rows], new[rows]) for key, (old, new) in self.by_key.items()}
        pairs = list(by_key.values()) or [(self.old[rows], self.new[rows])]
        old, new = (np.concatenate(part) for part in zip(*pairs, strict=True))
        return ScorePairs(old, new, by_key, whole=self, barely_placed=self.barely_placed)

    def matched(
        self, threshold: float, direction: Direction, old: Tuning
    ) -> tuple[float, Tuning | None]:
        if not len(self.new):
            return self.moved(threshold, direction), None
        choice = self._choice(threshold, direction)
        flags = reaches(self.new, choice.threshold, direction)
        changed = np.count_nonzero(flags != reaches(self.old, threshold, direction))
        tuning = self.record(old, int(changed))
        if self.whole and len(self.new) < MIN_GROUP_ROWS:
            score_range = self.whole.record(old, 0).score_range
            return choice.threshold, replace(tuning, score_range=score_range)
        summary = summarise(choice.tally, choice.cut, choice.threshold)
        return choice.threshold, replace(tuning, summary=summary)

    def moved(self, threshold: float, direction: Direction) -> float:
        if not len(self.new) and self.whole:
            # A group with no rows here cuts at the same rank among all the rows.
            return self.whole.moved(threshold, direction)
        return self._choice(threshold, direction).threshold

    def each_moved(
        self, thresholds: Mapping[Any, float], direction: Direction
    ) -> tuple[float, ...]:
        if not len(self.new) and self.whole:
            return self.whole.each_moved(thresholds, direction)
        places = match_names(thresholds, self.keys)
        parts = (self.only([] if place is None else [place]) for place in places)
        pairs = zip(parts, thresholds.values(), strict=True)
        return tuple(part.moved(threshold, direction) for part, threshold in pairs)

    def record(self, old: Tuning, changed: int) -> Tuning:
        """Copy the settings, and clear the results, which were for the old scores."""
        if not len(self.new) and self.whole:
            return self.whole.record(old, changed)
        scale = self._source.scale
        return replace(
            old,
            value=math.nan,
            counts=Counts(0, 0, 0, 0),
            rows=len(self.new),
            score_range=(self.whole or self).extent or (float(scale.low), float(scale.high)),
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

    def _choice(self, threshold: float, direction: Direction) -> Choice:
        tally = self._source.overview().facing(descending=direction == "higher")
        if math.isinf(threshold) or np.array_equal(self.old, self.new):
            tally = tally if math.isinf(threshold) else resolve_at(self._source, tally, threshold)
            return Choice(tally, int(tally.cut_at(threshold)), threshold)
        count = int(np.count_nonzero(reaches(self.old, threshold, direction)))
        if min(count, len(self.old) - count) < MIN_TO_MATCH:
            self.barely_placed.append(threshold)
        return nearest_count(self._source, tally, self._source.scale, count)


def read_pairs(
    rule: BaseRule, old_scores: Any, new_scores: Any, by: Any, data: Any
) -> tuple[ScorePairs, ScoreSource]:
    """Both models' scores, and where the moved rule is to find the new ones."""
    needs = rule._needs
    # A series knows its column. Of a bare array none is known, and the old one would be wrong.
    name = new_scores if isinstance(new_scores, str) else getattr(new_scores, "name", None)
    name = name if isinstance(name, str) and name else None
    if needs.has_way_out:
        part = rule._of_other_groups
        # Its record finds the columns, but the new scores may be on any scale.
        part = part._with_tuning(rule._scale_tuning)
        with warnings.catch_warnings(action="ignore", category=ScaleWarning):
            tops = [part._tops(given, data)[1] for given in (old_scores, new_scores)]
        old_top, new_top = tops
        column = None if by is None else take_vector(by, "by", data)
        require_same_length(Column(old_top, "old_scores"), Column(new_top, "new_scores"), column)
        _require_same_direction([(old_top, new_top)])
        every = read_scores(new_scores, data).values
        extent = float(np.nanmin(every)), float(np.nanmax(every))
        pairs = ScorePairs(old_top, new_top, segments=read_keys(column, None), extent=extent)
        return pairs, ScoreSource(name)
    if needs.joins_scores:
        pairs, source = _of_several_scores(needs.columns, old_scores, new_scores, data)
        column = None if by is None else take_vector(by, "by", data)
        return replace(pairs, segments=read_keys(column, None)), source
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
        of_each = ((old.values[rows], new.values[rows]) for rows in coded.members())
        by_key = dict(zip(coded.classes, of_each, strict=True))
    _require_same_direction(by_key.values() or [(old.values, new.values)])
    if needs.long:
        return ScorePairs(old.values, new.values, by_key), ScoreSource(name, pair)
    return ScorePairs(old.values, new.values, segments=coded), ScoreSource(name, pair)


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
    if rows >= MIN_TO_MATCH and total / rows < -CLEAR_Z / math.sqrt(rows):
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
    by_key: dict[Label, tuple[Array, Array]] = {
        name: (_checked(old).values, _checked(new).values)
        for name, old, new in zip(names or map(str, range(len(olds))), olds, news, strict=True)
    }
    for pair in by_key.values():
        _require_same_direction([pair])
    old, new = map(np.concatenate, zip(*by_key.values(), strict=True))
    return ScorePairs(old, new, by_key), ScoreSource(columns=new_names)


def _renamed(names: tuple[str, ...] | None, new_scores: Any, data: Any) -> list[str] | None:
    """The new column for each old one: of the same name, or as new_a is to old_a.

    None if the new ones are listed, and so go by position.
    """
    is_pattern = isinstance(new_scores, str)
    given = column_names(data if is_pattern else new_scores)
    if names is None:
        return None
    if given is None:
        first = new_scores[: len(names) + 1] if isinstance(new_scores, list) else ()
        return list(names) if set(names) == set(map(str, first)) else None
    new = list(matching_columns(given, new_scores).values() if is_pattern else map(str, given))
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
    names = rule._needs.key_names
    old = read_entries(under_their_keys(old_scores, data, names or (), rule.tuning), "old_scores")
    new = read_entries(under_their_keys(new_scores, data, names or (), rule.tuning), "new_scores")
    if len(old) != len(new):
        fault = f"There are {len(old):,} rows of old scores, and {len(new):,} of new ones."
        raise InputError(f"{fault} Give both models' scores for the same rows.")
    olds, news = (_by_name(entries, names) for entries in (old, new))
    by_key = {name: (old_column, news[name]) for name, old_column in olds.items() if name in news}
    if old.stored_rows is None and new.stored_rows is None:
        _require_same_direction(by_key.values())
    values = (_checked(entries.column("The scores")).values for entries in (old, new))
    return ScorePairs(next(values), next(values), by_key)


def _by_name(entries: Entries, known: Names) -> dict[Label, Array]:
    """A rule that knows no names goes by position, and so do scores that have none."""
    names = (known and (entries.names or known)) or range(entries.label_count)
    spans = (entries.values[entries.span(label)] for label in range(entries.label_count))
    return dict(zip(map(str, names), spans, strict=False))
