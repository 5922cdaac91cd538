"""Rules for rows that can have several labels.

With independent labels, the best set is always the top k by probability (Lewis, 1995; Ye et al.,
2012). Writing 1 / (k + b S) as the integral of exp(-u (k + b S)) over u makes the expectation over
the number of positives S a product over rows, so all k cost one pass for each quadrature node.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from cutline.arrays import Array, Bools, Floats, Indices
from cutline.data.columns import take_vector
from cutline.data.entries import Entries, forced_by_rank, in_form_of, read_entries
from cutline.data.multilabel import long_lines
from cutline.data.numbers import as_numbers
from cutline.data.values import Label, find_each, plain_label
from cutline.errors import InputError, NeedsMemoryError, whole_number
from cutline.measures import Direction, Measure, ZeroDivision
from cutline.measures.catalogue import FScore
from cutline.measures.measure import TOLERANCE
from cutline.messages import Option, counted, listed
from cutline.probability.calibration import Calibration, expit
from cutline.rules import applying
from cutline.rules.applying import Cap, Needs, capped
from cutline.rules.base import OPERATORS, BaseRule, TwoModels
from cutline.rules.record import Tuning
from cutline.rules.sql import Dialect, column_for, shortest

# The double-exponential rule with this step is accurate to about fourteen digits.
STEP = 0.2
LARGEST_EXACT_BATCH = 200_000
CHUNK_ENTRIES = 1 << 16
if TYPE_CHECKING:
    from cutline.rules.in_engine import Decision, LazyScores


def expected_f(falling: Floats, beta: float, zero_division: ZeroDivision) -> Floats:
    """For each batch (a row of probabilities, highest first), the value of flagging 0, 1, 2..."""
    size = falling.shape[1]
    weight = beta**2
    flagged = np.arange(1, size + 1)
    values = np.zeros((len(falling), size + 1))
    values[:, 0] = np.prod(1 - falling, axis=1) if zero_division == 1 else 0
    if size > LARGEST_EXACT_BATCH:
        # The ratio of expectations; see `decide` for how close that is.
        expected_hits = np.cumsum(falling, axis=1)
        values[:, 1:] = (1 + weight) * expected_hits / (flagged + weight * expected_hits[:, -1:])
        return values
    for u, width in zip(*_nodes(size, weight), strict=True):
        factors = (1 - falling) + falling * np.exp(-weight * u)
        product = np.prod(factors, axis=1, keepdims=True)
        hits = np.cumsum(falling / factors, axis=1)
        values[:, 1:] += hits * product * ((1 + weight) * width * np.exp(-u * (flagged + weight)))
    return values


def _nodes(size: int, weight: float) -> tuple[Floats, Floats]:
    v = np.arange(-3.6, np.log(40 * max(size, 1)) + STEP, STEP)
    u = np.exp(v - np.exp(-v)) / (max(size, 1) * (1 + weight))
    return u, STEP * u * (1 + np.exp(-v))


def best_in_each_row(
    probabilities: Entries,
    beta: float,
    zero_division: ZeroDivision,
    least: int | None,
    most: int | None,
) -> Bools:
    """The entries to flag, each row being one batch. Of equal values, the fewest flags win."""
    order, ranks = probabilities.by_row(descending=True)
    falling = probabilities.values[order].astype(np.float64)
    lengths = np.bincount(probabilities.rows, minlength=probabilities.row_count)
    firsts = np.cumsum(lengths) - lengths
    sizes = np.zeros_like(lengths)
    for length in np.unique(lengths[lengths > 0]):
        rows = np.flatnonzero(lengths == length)
        for chunk in np.array_split(rows, min(len(rows), len(rows) * length // CHUNK_ENTRIES + 1)):
            batches = falling[firsts[chunk, None] + np.arange(length)]
            values = expected_f(batches, beta, zero_division)
            sizes[chunk] = _best_size(values, min(least or 0, length), most)
    flags = np.empty(len(order), dtype=bool)
    flags[order] = ranks < np.repeat(sizes, lengths)
    return flags


def _best_size(values: Floats, least: int, most: int | None) -> Indices:
    allowed = values[:, least : None if most is None else most + 1]
    tied = allowed >= allowed.max(axis=1, keepdims=True) * (1 - TOLERANCE)
    return np.asarray(least + tied.argmax(axis=1))


def require_beta(measure: Measure) -> float:
    """Expected values are worked out for F-measures only."""
    if not isinstance(measure.formula, FScore):
        raise InputError(
            f"The best expected value is worked out for F-measures and costs, not for "
            f"{measure.name}. Tune a threshold on labelled rows instead."
        )
    return measure.formula.beta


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
    def _flags(self, scores: Entries) -> Bools:
        """The decision on each stored score."""

    @property
    def _needs(self) -> Needs:
        return Needs(
            has_one_score=False, long=self.long, label_count=self._label_count, labels=self.labels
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
            values = applying.check_new_scores(column, self.tuning)
            _, lines = long_lines(*self.long, data, column)
            flags = np.empty(len(values), dtype=bool)
            flags[lines.values] = self._flags(lines.holding(values))
            return capped(flags, values, self.direction, cap)
        source = self._named_by_label(y_score, data, self.labels or ())
        scores = read_entries(source, "y_score")
        applying.check_new_scores(scores.column("y_score"), self.tuning)
        cap = cap and cap.for_entries(scores)
        flags = capped(self._flags(scores), scores.values, self.direction, cap)
        return in_form_of(source, scores, flags)

    def _expression(self, scores: "LazyScores") -> "Decision":
        if not self.long:
            raise InputError("This rule was not tuned on a long table, so collect the frame first.")
        names = scores.keys()
        thresholds = dict(zip(names, self._thresholds_for(names), strict=True))
        return scores.reaches(thresholds, self.direction)

    def _positions(self, scores: Entries) -> list[int | None]:
        """For each label of the scores, its place in the rule; None for one it has never seen."""
        if self.labels is None or scores.names is None:
            if scores.label_count != (count := self._label_count):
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
        self._refuse_other_spellings(scores.names)
        return [position.get(str(name)) for name in scores.names]

    def _refuse_other_spellings(self, names: Iterable[Label]) -> None:
        applying.refuse_other_spellings(names, set(map(str, self.labels or ())), "label")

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
        off = applying.off_threshold(self.direction)
        return frozenset(name for name, threshold in self._by_name.items() if threshold == off)

    @property
    def _by_name(self) -> dict[Label, float]:
        return dict(zip(self.labels or range(len(self.thresholds)), self.thresholds, strict=True))

    @property
    def _for_unseen(self) -> float:
        return applying.off_threshold(self.direction) if self.shared is None else self.shared

    def _thresholds_for(self, names: Sequence[Label]) -> list[float]:
        if self.min_labels or self.max_labels is not None:
            return super()._thresholds_for(names)
        own = {str(name): threshold for name, threshold in self._by_name.items()}
        self._refuse_other_spellings(map(plain_label, names))
        return [own.get(str(plain_label(name)), self._for_unseen) for name in names]

    def _thresholds_in_order(self, names: Sequence[Label]) -> tuple[float | None, ...]:
        places = find_each(names, self._by_name)
        if len(names) == len(self.thresholds) and None in places:
            return self.thresholds
        return tuple(self._for_unseen if at is None else self.thresholds[at] for at in places)

    def _flags(self, scores: Entries) -> Bools:
        flags = np.empty(len(scores.values), dtype=bool)
        for label, own in enumerate(self._positions(scores)):
            threshold = self._for_unseen if own is None else self.thresholds[own]
            span = scores.span(label)
            flags[span] = applying.reaches(scores.values[span], threshold, self.direction)
        always, never = forced_by_rank(scores, self.min_labels, self.max_labels, self.direction)
        return flags if always is None or never is None else (flags | always) & ~never

    def to_sql(
        self, column: str | None = None, *, dialect: Dialect = "ansi", table: str | None = None
    ) -> dict[Label, str]:
        """A condition for each label. In ``column``, ``*`` stands for the label's name."""
        if self.min_labels or self.max_labels is not None:
            raise InputError("SQL cannot count a row's labels. Use this rule as it is.")
        sql = self._sql(None, dialect, table)
        pattern = column or self.score_column
        return {
            name: sql.condition(column_for(name, pattern), OPERATORS[self.direction], threshold)
            for name, threshold in self._by_name.items()
        }

    def _parts(self) -> tuple[str, str, dict[Any, str]] | None:
        if set(self.thresholds) == {self.shared}:
            return None
        off = applying.off_threshold(self.direction)
        pairs = self._by_name.items()
        return "label", "threshold", {name: "off" if t == off else shortest(t) for name, t in pairs}

    def _moved(self, scores: TwoModels) -> Self:
        if self.shared is None:
            return replace(self, thresholds=scores.each_moved(self._by_name, self.direction))
        off = find_each(self.switched_off, scores.keys)
        on = scores.only([place for place in range(len(scores.keys)) if place not in off])
        shared = on.moved(self.shared, self.direction)
        thresholds = tuple(shared if own == self.shared else own for own in self.thresholds)
        return replace(self, thresholds=thresholds, shared=shared)

    def describe(self, score: str = "score") -> str:
        threshold = "its own threshold" if self.shared is None else shortest(self.shared)
        each = f"each of {counted(len(self.thresholds), 'label')}"
        condition = f"its score {OPERATORS[self.direction]} {threshold}"
        return f"flag {each} when {condition}{self._bounds_in_words()}"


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
        for label, own in enumerate(self._positions(scores)):
            if own is not None and (calibration := self.calibrations[own]):
                span = scores.span(label)
                probabilities[span] = expit(calibration.log_odds_of(scores.values[span]))
        options = self.beta, self.zero_division, self.min_labels, self.max_labels
        return best_in_each_row(replace(scores, values=probabilities), *options)

    def describe(self, score: str = "score") -> str:
        return f"flag each row's labels of best expected f{self.beta:g}{self._bounds_in_words()}"
