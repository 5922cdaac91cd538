"""Rules for rows that can have several labels."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from cutline.arrays import Array, Bools
from cutline.errors import InputError, counted, listed, whole_number
from cutline.inputs.coding import Label, plain_label
from cutline.inputs.columns import take_vector
from cutline.inputs.entries import Entries, from_places, in_form_of, read_entries
from cutline.inputs.multilabel_data import long_keys
from cutline.inputs.numbers import as_numbers, finite_range
from cutline.inputs.problem import resolved
from cutline.measures.goal import Direction
from cutline.measures.measure import ZeroDivision
from cutline.probability.calibration import Calibration, expit
from cutline.probability.expected import best_in_each_row
from cutline.rules.applying import MISSING_REMEDY, capped, lazy_scores, reaches, warn_of_spellings
from cutline.rules.base import COMPARISONS, BaseRule
from cutline.rules.record import Tuning
from cutline.rules.sql import Dialect, Sql, column_for, shortest


def bounded(
    scores: Entries, least: int | None, most: int | None, direction: Direction
) -> tuple[Bools | None, Bools | None]:
    """The entries that are always flagged, and those that never are: by their rank in the row."""
    if not least and most is None:
        return None, None
    order, in_order = scores.by_row(descending=direction == "higher")
    ranks = np.empty_like(in_order)
    ranks[order] = in_order
    return ranks < (least or 0), ranks >= (scores.label_count if most is None else most)


@dataclass(frozen=True, repr=False, kw_only=True)
class ManyLabels(BaseRule):
    """What rules for several labels share.

    ``labels`` are the names that scores are matched by, or None to match by position. ``long``
    names the id and label columns of a long table.
    """

    labels: tuple[Label, ...] | None = None
    direction: Direction = "higher"
    min_labels: int | None = None
    max_labels: int | None = None
    long: tuple[str, str] | None = None
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        least = whole_number("min_labels", self.min_labels or 0)
        if self.max_labels is not None:
            whole_number("max_labels", self.max_labels, least or 1)

    @abstractmethod
    def flags(self, scores: Entries) -> Bools:
        """The decision on each stored score."""

    def predict(
        self, y_score: Any, *, data: Any = None, by: Any = None, max_flagged: int | None = None
    ) -> Any:
        """Booleans in the form of the scores: an array, a sparse matrix, a frame, or one for each
        line of a long table. Rows that map labels to scores give lists of labels.

        ``max_flagged`` caps the flags in the whole batch, best scores first.
        """
        self._refuse(by=by)
        if self.min_labels and max_flagged is not None:
            raise InputError(
                "`max_flagged` could take away the rule's `min_labels`. Use one of them."
            )
        if lazy := lazy_scores(y_score, data, self.long and self.long[1]):
            return lazy.decided(lazy.capped(self._expression(lazy), self.direction, max_flagged))
        if self.long and isinstance(y_score, str) and data is not None:
            return self._predict_long(y_score, data, max_flagged)
        source = self._named_by_label(resolved(y_score, data))
        scores = read_entries(source, "y_score")
        finite_range(scores.column("y_score"), MISSING_REMEDY)
        flags = capped(self.flags(scores), scores.values, self.direction, max_flagged)
        return in_form_of(source, scores, flags)

    def thresholds_for(self, names: Sequence[Label]) -> list[float]:
        """The named labels' thresholds, if the rule decides on each line of a long table alone."""
        if not isinstance(self, LabelRule) or self.min_labels or self.max_labels is not None:
            raise InputError(
                "This rule looks at a row's labels together, so collect the frame first."
            )
        own = dict(
            zip(map(str, self.labels or range(len(self.thresholds))), self.thresholds, strict=True)
        )
        unseen = off_threshold(self.direction) if self.shared is None else self.shared
        self._warn_of_spellings(map(plain_label, names))
        return [own.get(str(plain_label(name)), unseen) for name in names]

    def _expression(self, lazy: Any) -> Any:
        if not self.long:
            raise InputError("This rule was not tuned on a long table, so collect the frame first.")
        names = lazy.keys()
        return lazy.reaches(
            dict(zip(names, self.thresholds_for(names), strict=True)), self.direction
        )

    def _predict_long(self, score: str, data: Any, max_flagged: int | None) -> Bools:
        assert self.long is not None
        column = as_numbers(take_vector(score, "y_score", data))
        finite_range(column, MISSING_REMEDY)
        ids, names = long_keys(*self.long, data, column)
        shape = len(ids.classes), tuple(names.classes)
        lines = from_places(np.arange(len(column)), ids.codes, names.codes, *shape)
        flags = np.empty(len(column), dtype=bool)
        flags[lines.values] = self.flags(replace(lines, values=column.values[lines.values]))
        return capped(flags, column.values, self.direction, max_flagged)

    def _positions(self, scores: Entries, count: int) -> list[int | None]:
        """For each label of the scores, its place in the rule; None for one it has never seen."""
        if self.labels is None or scores.names is None:
            if scores.label_count != count:
                raise InputError(
                    f"The rule is for {counted(count, 'label')}, but the scores have "
                    f"{scores.label_count:,}. Give a column for each, in the same order."
                )
            return list(range(count))
        position = {str(name): index for index, name in enumerate(self.labels)}
        if scores.stored_rows is None and (odd := set(position) ^ set(map(str, scores.names))):
            raise InputError(
                f"Labels are matched by name, and only one of the rule and the scores has "
                f"{listed(sorted(odd))}. Give a column for each of the rule's labels."
            )
        self._warn_of_spellings(scores.names)
        return [position.get(str(name)) for name in scores.names]

    def _warn_of_spellings(self, names: Iterable[Label]) -> None:
        warn_of_spellings(names, set(map(str, self.labels or ())), "label")

    def _bounds_in_words(self) -> str:
        least = f", at least {self.min_labels}" if self.min_labels else ""
        most = "" if self.max_labels is None else f", at most {self.max_labels}"
        return f"{least}{most} a row" if least or most else ""


@dataclass(frozen=True, repr=False, kw_only=True)
class LabelRule(ManyLabels):
    """A threshold for each label. ``shared`` is set if all that are not switched off have the same
    one, which then also serves labels that were never seen."""

    kind: ClassVar[str] = "labels"

    thresholds: tuple[int | float, ...]
    shared: int | float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.labels is not None and len(self.labels) != len(self.thresholds):
            raise InputError("There must be one threshold for each label.")
        if any(math.isnan(threshold) for threshold in (*self.thresholds, self.shared or 0)):
            raise InputError("A threshold must be a number; got nan.")

    @property
    def threshold(self) -> Any:
        """The shared threshold, or else an array in the order of ``labels``."""
        return np.array(self.thresholds) if self.shared is None else self.shared

    @cached_property
    def switched_off(self) -> frozenset[Label]:
        """The labels that no score gets flagged."""
        names, off = self.labels or range(len(self.thresholds)), off_threshold(self.direction)
        return frozenset(n for n, t in zip(names, self.thresholds, strict=True) if t == off)

    def flags(self, scores: Entries) -> Bools:
        unseen = off_threshold(self.direction) if self.shared is None else self.shared
        flags = np.empty(len(scores.values), dtype=bool)
        for label, own in enumerate(self._positions(scores, len(self.thresholds))):
            threshold, span = unseen if own is None else self.thresholds[own], scores.span(label)
            flags[span] = reaches(scores.values[span], threshold, self.direction)
        always, never = bounded(scores, self.min_labels, self.max_labels, self.direction)
        return flags if always is None or never is None else (flags | always) & ~never

    def to_sql(self, column: str | None = None, *, dialect: Dialect = "ansi") -> dict[Label, str]:
        """A condition for each label. In ``column``, ``*`` stands for the label's name."""
        if self.min_labels or self.max_labels is not None:
            raise InputError(
                "SQL conditions cannot count a row's labels. Use predict for this rule."
            )
        sql, comparison = Sql(dialect), COMPARISONS[self.direction]
        return {
            name: sql.condition(
                column_for(name, column or self.score_column), comparison, threshold
            )
            for name, threshold in zip(
                self.labels or range(len(self.thresholds)), self.thresholds, strict=True
            )
        }

    def parts(self) -> tuple[str, str, dict[Any, str]] | None:
        if set(self.thresholds) == {self.shared}:
            return None
        off, names = off_threshold(self.direction), self.labels or range(len(self.thresholds))
        pairs = zip(names, self.thresholds, strict=True)
        return "label", "threshold", {name: "off" if t == off else shortest(t) for name, t in pairs}

    def describe(self, score: str = "score") -> str:
        threshold = "its own threshold" if self.shared is None else shortest(self.shared)
        each = f"each of {counted(len(self.thresholds), 'label')}"
        condition = f"its score {COMPARISONS[self.direction]} {threshold}"
        return f"flag {each} when {condition}{self._bounds_in_words()}"


@dataclass(frozen=True, repr=False, kw_only=True)
class RowRule(ManyLabels):
    """Calibrate each label's score, then give each row the labels with its best expected F-beta.

    A label whose calibration is None is switched off. There is no threshold.
    """

    kind: ClassVar[str] = "rows"
    threshold: ClassVar[None] = None

    calibrations: tuple[Calibration | None, ...]
    beta: float
    zero_division: ZeroDivision = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.labels is not None and len(self.labels) != len(self.calibrations):
            raise InputError("There must be one calibration for each label.")
        if not 0 < self.beta < 1e6:
            raise InputError(f"beta must be a positive number; got {self.beta}.")

    def flags(self, scores: Entries) -> Bools:
        probabilities: Array = np.zeros(len(scores.values))
        for label, own in enumerate(self._positions(scores, len(self.calibrations))):
            if own is not None and (calibration := self.calibrations[own]):
                span = scores.span(label)
                probabilities[span] = expit(calibration.log_odds_of(scores.values[span]))
        options = self.beta, self.zero_division, self.min_labels, self.max_labels
        return best_in_each_row(replace(scores, values=probabilities), *options)

    def to_sql(self, column: str | None = None, *, dialect: Dialect = "ansi") -> str:
        """Always an error: the decision on one label depends on all the row's scores."""
        raise InputError("A `per_row` rule has no thresholds to write as SQL. Use predict.")

    def describe(self, score: str = "score") -> str:
        return (
            f"flag the labels with each row's best expected f{self.beta:g}{self._bounds_in_words()}"
        )


def off_threshold(direction: Direction) -> float:
    """The threshold that flags nothing."""
    return math.inf if direction == "higher" else -math.inf
