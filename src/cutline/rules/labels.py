"""Rules for rows that can have several labels."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, overload

import numpy as np

from cutline.arrays import Array, Bools
from cutline.data.columns import LazyFrameT, MatrixT, take_vector
from cutline.data.entries import Entries, forced_by_rank, in_form_of, read_entries
from cutline.data.multilabel import long_lines
from cutline.data.names import Names, match_names
from cutline.data.numbers import as_numbers
from cutline.data.values import Label
from cutline.errors import InputError, NeedsMemoryError, whole_number
from cutline.measures import Direction, ZeroDivision
from cutline.messages import Option, counted, listed
from cutline.probability.calibration import Calibration, expit
from cutline.probability.expected_f import best_in_each_row
from cutline.rules.base import OPERATORS, BaseRule, TwoModels
from cutline.rules.caps import Cap, capped
from cutline.rules.expressed import sql_writer
from cutline.rules.expression import (
    Compare,
    Decision,
    Joined,
    Lookup,
    Score,
    off_threshold,
)
from cutline.rules.in_numpy import reaches
from cutline.rules.locating import Named
from cutline.rules.needs import Needs
from cutline.rules.reading import under_their_keys
from cutline.rules.record import Tuning
from cutline.rules.scale import check_new_scores
from cutline.rules.sql import Dialect, shortest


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

    if TYPE_CHECKING:
        # Rules for labels answer in the kind of their scores.
        @overload  # type: ignore[override, no-overload-impl]
        def predict(
            self,
            y_score: str | list[str] | None = None,
            *,
            data: LazyFrameT,
            max_flagged: int | None = None,
            per: Any = None,
        ) -> LazyFrameT: ...
        @overload
        def predict(
            self, y_score: MatrixT, *, max_flagged: int | None = None, per: Any = None
        ) -> MatrixT: ...
        @overload
        def predict(
            self,
            y_score: Any = None,
            *,
            data: Any = None,
            max_flagged: int | None = None,
            per: Any = None,
        ) -> Any: ...

    @abstractmethod
    def _flags(self, scores: Entries) -> Bools:
        """The decision on each stored score."""

    @property
    def _needs(self) -> Needs:
        return Needs(
            has_one_score=False,
            long=self.long,
            label_count=self._label_count,
            labels=self.labels,
            width=self._label_count,
        )

    @property
    @abstractmethod
    def _label_count(self) -> int: ...

    def _thresholds_for(self, names: Sequence[Label]) -> list[float]:
        """The named labels' thresholds, if the rule decides on each line of a long table alone."""
        raise NeedsMemoryError("This rule looks at a row's labels together, so collect the frame.")

    def _thresholds_in_order(self, names: Sequence[Label]) -> tuple[float | None, ...]:
        """For showing beside these labels' results. None where it has no thresholds."""
        return (None,) * len(names)

    def _decide(self, y_score: Any, data: Any, by: Any, cap: Cap | None) -> Any:
        if self.min_labels and cap is not None:
            reason = f" could leave a row fewer than the rule's {self.min_labels}. Leave it out."
            raise InputError(Option("max_flagged"), reason)
        if self.long and isinstance(y_score, str) and data is not None:
            column = as_numbers(take_vector(y_score, "y_score", data))
            values = check_new_scores(column, self.tuning)
            _, lines = long_lines(*self.long, data, column, self.labels or ())
            flags = np.empty(len(values), dtype=bool)
            flags[lines.values] = self._flags(lines.holding(values))
            return capped(flags, values, self.direction, cap)
        source = under_their_keys(y_score, data, self.labels or (), self.tuning)
        scores = read_entries(source, "y_score")
        check_new_scores(scores.column("y_score"), self.tuning)
        cap = cap and cap.for_entries(scores)
        flags = capped(self._flags(scores), scores.values, self.direction, cap)
        return in_form_of(source, scores, flags)

    @property
    def _takes_a_cap(self) -> bool:
        return True

    @cached_property
    def _names(self) -> Names:
        return Names(self.labels or range(self._label_count))

    def _positions(self, scores: Entries) -> list[int | None]:
        """For each label of the scores, its place in the rule; None for one it has never seen."""
        if self.labels is None or scores.names is None:
            if scores.label_count != (count := self._label_count):
                raise InputError(
                    f"The rule is for {counted(count, 'label')}, but the scores have "
                    f"{scores.label_count:,}. Give a column for each, in the same order."
                )
            return list(range(count))
        places = self._names.find_or_refuse(scores.names, "label")
        unknown = [name for name, place in zip(scores.names, places, strict=True) if place is None]
        unscored = [self.labels[place] for place in set(range(len(self.labels))).difference(places)]
        if scores.stored_rows is None and (unknown or unscored):
            raise InputError(
                f"Labels are matched by name, and only one of the rule and the scores has "
                f"{listed(sorted(map(str, unknown + unscored)))}. Give a column for each of the "
                "rule's labels."
            )
        return places

    def _bounds_in_words(self) -> str:
        least = f", at least {self.min_labels}" if self.min_labels else ""
        most = "" if self.max_labels is None else f", at most {self.max_labels}"
        return f"{least}{most} a row" if least or most else ""


@dataclass(frozen=True, repr=False, kw_only=True)
class LabelRule(ManyLabels):
    """A threshold for each label.

    Attributes
    ----------
    thresholds : tuple of float
        In the order of the labels; infinite for one that is switched off.
    shared : float or None
        Set if all labels that are on have one threshold, which then serves unseen labels too.
    labels : tuple or None
        The names that scores are matched by, or None to match by position.
    min_labels, max_labels : int or None
        Each row's best ``min_labels`` are always flagged, and only its best ``max_labels`` can be.
    long : tuple of str or None
        The id and label columns of a long table.

    Examples
    --------
    >>> rule = cutline.tune([[1, 0], [0, 1]], [[0.9, 0.1], [0.5, 0.3]], "f1_macro")
    >>> rule.thresholds
    (0.7, 0.2)
    """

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
    def threshold(self) -> float | Array:
        """The shared threshold, or else an array in the order of ``labels``."""
        return np.array(self.thresholds) if self.shared is None else self.shared

    @property
    def _label_count(self) -> int:
        return len(self.thresholds)

    @property
    def switched_off(self) -> frozenset[Label]:
        off = off_threshold(self.direction)
        return frozenset(name for name, threshold in self._by_name.items() if threshold == off)

    @property
    def _by_name(self) -> dict[Label, float]:
        return dict(zip(self.labels or range(len(self.thresholds)), self.thresholds, strict=True))

    @property
    def _for_unseen(self) -> float:
        return off_threshold(self.direction) if self.shared is None else self.shared

    def _thresholds_for(self, names: Sequence[Label]) -> list[float]:
        if self.min_labels or self.max_labels is not None:
            return super()._thresholds_for(names)
        places = self._names.find_or_refuse(names, "label")
        return [self._for_unseen if place is None else self.thresholds[place] for place in places]

    def _thresholds_in_order(self, names: Sequence[Label]) -> tuple[float | None, ...]:
        places = match_names(names, self._by_name)
        if len(names) == len(self.thresholds) and None in places:
            return self.thresholds
        return tuple(self._for_unseen if at is None else self.thresholds[at] for at in places)

    def _flags(self, scores: Entries) -> Bools:
        flags = np.empty(len(scores.values), dtype=bool)
        for label, place in enumerate(self._positions(scores)):
            threshold = self._for_unseen if place is None else self.thresholds[place]
            span = scores.span(label)
            flags[span] = reaches(scores.values[span], threshold, self.direction)
        always, never = forced_by_rank(scores, self.min_labels, self.max_labels, self.direction)
        return flags if always is None or never is None else (flags | always) & ~never

    def _conditions(self) -> dict[Label, Compare]:
        if self.min_labels or self.max_labels is not None:
            raise NeedsMemoryError(
                "This rule counts each row's labels, which SQL and lazy engines cannot. Use "
                "predict on rows in memory."
            )
        return {
            name: Compare(Score(name, position=place), self.direction, threshold)
            for place, (name, threshold) in enumerate(self._by_name.items())
        }

    def _decide_lazily(self, frame: Any, named: Named, by: Any, cap: Cap | None) -> Any:
        from cutline.rules.in_engine import DECISION, decided_lazily

        conditions = self._conditions()
        decisions: dict[str, Decision] = {
            f"{DECISION}_{name}": condition for name, condition in conditions.items()
        }
        if self.long:
            by_label = tuple(replace(condition, value=Score()) for condition in conditions.values())
            unseen = Compare(Score(), self.direction, self._for_unseen)
            decisions = {DECISION: Lookup(tuple(conditions), by_label, unseen)}
            by = self.long[1]
        return decided_lazily(frame, decisions, named, by, cap, self._needs, self.tuning)

    def to_sql(
        self,
        column: str | None = None,
        *,
        by: str | None = None,
        dialect: Dialect = "ansi",
        table: str | None = None,
    ) -> dict[Label, str]:
        """A condition for each label. In ``column``, ``*`` stands for the label's name."""
        self._refuse_unwanted_groups(by)
        conditions = self._conditions()
        every = Joined("any", tuple(conditions.values()))
        writer = sql_writer(self, every, column or self.score_column, by, dialect, table)
        return {name: writer.whole(condition) for name, condition in conditions.items()}

    def _parts(self) -> tuple[str, str, dict[Any, str]] | None:
        if set(self.thresholds) == {self.shared}:
            return None
        off = off_threshold(self.direction)
        pairs = self._by_name.items()
        return "label", "threshold", {name: "off" if t == off else shortest(t) for name, t in pairs}

    def _moved(self, scores: TwoModels) -> Self:
        if self.shared is None:
            return replace(self, thresholds=scores.each_moved(self._by_name, self.direction))
        off = match_names(self.switched_off, scores.keys)
        on = scores.only([place for place in range(len(scores.keys)) if place not in off])
        shared = on.moved(self.shared, self.direction)
        thresholds = tuple(shared if cut == self.shared else cut for cut in self.thresholds)
        return replace(self, thresholds=thresholds, shared=shared)

    def describe(self, score: str = "score") -> str:
        threshold = "its own threshold" if self.shared is None else shortest(self.shared)
        which_labels = f"each of {counted(len(self.thresholds), 'label')}"
        condition = f"its score {OPERATORS[self.direction]} {threshold}"
        return f"flag {which_labels} when {condition}{self._bounds_in_words()}"


@dataclass(frozen=True, repr=False, kw_only=True)
class RowRule(ManyLabels):
    """Calibrate each label's score, then give each row the labels with its best expected F-beta.

    There is no threshold. It also has the ``labels``, ``min_labels``, ``max_labels`` and ``long``
    of a `LabelRule`.

    Attributes
    ----------
    calibrations : tuple of Calibration or None
        Each label's curve. A label with None is never flagged.
    beta : float
        That of the F-measure.
    zero_division : {0, 1, "skip"}
        What flagging nothing is worth when nothing is positive.

    Examples
    --------
    >>> truth, scores = [[1, 0], [0, 1]] * 20, [[0.9, 0.1], [0.2, 0.7]] * 20
    >>> cutline.tune(truth, scores, "f1_samples", per_row=True).predict([[0.8, 0.1]])
    array([[ True, False]])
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

    @property
    def _label_count(self) -> int:
        return len(self.calibrations)

    def _flags(self, scores: Entries) -> Bools:
        probabilities: Array = np.zeros(len(scores.values))
        for label, place in enumerate(self._positions(scores)):
            if place is not None and (calibration := self.calibrations[place]):
                span = scores.span(label)
                probabilities[span] = expit(calibration.log_odds_of(scores.values[span]))
        options = self.beta, self.zero_division, self.min_labels, self.max_labels
        return best_in_each_row(replace(scores, values=probabilities), *options)

    def describe(self, score: str = "score") -> str:
        return f"flag each row's labels of best expected f{self.beta:g}{self._bounds_in_words()}"
