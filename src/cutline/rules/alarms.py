"""The rule that raises an alarm when a score has stayed high for long enough."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self, get_args

import numpy as np

from cutline.arrays import Array, Bools, Indices
from cutline.data.cautions import require_same_order
from cutline.data.columns import in_memory, take_vector
from cutline.data.events import Timeline, places_in
from cutline.data.numbers import as_numbers
from cutline.errors import InputError, one_of, whole_number
from cutline.measures import Direction, Measure, find_measure
from cutline.messages import Option, counted
from cutline.rules.base import BaseRule, TwoModels
from cutline.rules.caps import Cap
from cutline.rules.in_numpy import reaches
from cutline.rules.needs import Needs
from cutline.rules.record import Tuning
from cutline.rules.scale import check_new_scores
from cutline.rules.sql import Dialect, Sql
from cutline.rules.sql_alarms import AlarmQuery
from cutline.rules.threshold import Rule, checked_threshold
from cutline.tally.alarms import held_and_before

_NO_SCORE = "A missing score has no decision: fill it in, or leave the row out."


class Stream:
    """One series, a row at a time. `AlarmRule.stream` makes it. It keeps two counters."""

    __slots__ = ("_hold", "_quiet", "_rows_high", "_rows_quiet", "_sign", "_threshold")

    def __init__(self, rule: "AlarmRule") -> None:
        self._sign = 1.0 if rule.direction == "higher" else -1.0
        self._threshold = self._sign * rule.threshold
        self._hold = rule.hold
        self._quiet = rule.quiet
        self._rows_high = 0
        self._rows_quiet = rule.quiet

    def update(self, score: float) -> bool:
        """Take the next row's score, and say whether an alarm starts at it."""
        value = math.nan if score is None else self._sign * float(score)
        if not math.isfinite(value):
            raise InputError(f"The score is {score}. {_NO_SCORE}")
        self._rows_high = min(self._rows_high + 1, self._hold) if value >= self._threshold else 0
        if self._rows_high < self._hold:
            self._rows_quiet = min(self._rows_quiet + 1, self._quiet)
            return False
        starts = self._rows_quiet == self._quiet
        self._rows_quiet = 0
        return starts


@dataclass(frozen=True, repr=False)
class AlarmRule(BaseRule):
    """Start an alarm where the condition holds, and held at none of the ``quiet`` rows before.

    The condition is that the score has met the threshold for the last ``hold`` rows.

    Parameters
    ----------
    threshold : float
        What each score must reach.
    hold, quiet : int
        In rows, and at least 1. They are Prometheus' ``for`` and ``keep_firing_for``.
    direction : {"higher", "lower"}
        ``"lower"`` is for scores of at most the threshold.
    series_column, time_column : str, optional
        Where `predict` finds those in a table.
    lead : int
        That of the `Events` that it was tuned on. It changes no decision.
    tuning : Tuning, optional
        What it was tuned for and on; set by `tune`.

    Examples
    --------
    >>> cutline.AlarmRule(0.5, hold=2).predict([0.9, 0.1, 0.9, 0.9, 0.9]).tolist()
    [False, False, False, True, False]
    """

    kind: ClassVar[str] = "alarms"

    threshold: int | float
    _: KW_ONLY
    hold: int = 1
    quiet: int = 1
    direction: Direction = "higher"
    series_column: str | None = None
    time_column: str | None = None
    lead: int = 0
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        one_of("direction", self.direction, get_args(Direction))
        object.__setattr__(self, "threshold", checked_threshold(self.threshold))
        for name in ("hold", "quiet"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name)))

    @property
    def _needs(self) -> Needs:
        timeline = self.series_column, self.time_column
        return Needs(has_alarms=True, timeline=timeline, lead=self.lead)

    def predict(  # type: ignore[override]
        self, y_score: Any = None, *, series: Any = None, time: Any = None, data: Any = None
    ) -> Bools:
        """Mark the rows at which an alarm starts.

        Parameters
        ----------
        y_score, series, time : array-like or str, optional
            As in `Events`. With ``data``, each defaults to the column that the rule was tuned on.
        data : data frame, optional
            Where named columns are. Of a lazy frame, those columns are collected.

        Returns
        -------
        ndarray
            True or false for each row, in the order given.

        Raises
        ------
        InputError
            If a score, a series or a time is missing.
        """
        if data is not None:
            y_score = self._as_tuned(data)[0] if y_score is None else y_score
            series = self.series_column if series is None else series
            time = self.time_column if time is None else time
        if isinstance(y_score, float | int | np.number):
            raise InputError(
                "An alarm rests on earlier rows. For one at a time, use rule.stream()."
            )
        require_same_order({"y_score": y_score, "series": series, "time": time, "data": data})
        data = in_memory(data, [y_score, series, time])
        scores = as_numbers(take_vector(y_score, "y_score", data))
        check_new_scores(scores, self.tuning, _NO_SCORE)
        timeline = Timeline.of(scores, series, time, data)
        order = timeline.order
        held, before = self._states(scores.values[order], places_in(timeline.series.codes[order]))
        starts = np.empty(len(order), dtype=bool)
        starts[order] = held > before
        return starts

    def _states(self, scores: Array, place: Indices) -> tuple[Bools, Bools]:
        """For sorted rows: whether the condition holds, and whether it did in the rows before."""
        is_high = reaches(scores, self.threshold, self.direction)
        return next(held_and_before(is_high, place, [self.hold], [self.quiet]))

    def _decide(self, y_score: Any, data: Any, by: Any, cap: Cap | None) -> Bools:
        return self.predict(y_score, data=data)

    def stream(self) -> Stream:
        """An object whose ``update(score)`` decides on one series a row at a time, as `predict`
        does.

        Examples
        --------
        >>> live = cutline.AlarmRule(0.5, hold=2).stream()
        >>> [live.update(score) for score in (0.9, 0.9, 0.9)]
        [False, True, False]
        """
        return Stream(self)

    def to_sql(
        self,
        column: str | None = None,
        *,
        by: str | None = None,
        dialect: Dialect = "ansi",
        table: str | None = None,
        time: str | Sequence[str] | None = None,
    ) -> str:
        """A whole query, since one window function cannot hold another.

        Parameters
        ----------
        column, by, time : str, optional
            The columns of the scores, the series and the order; by default as it was tuned. SQL
            keeps no order among equal times, so if there are any, list a row number after the time.
        dialect : str
            As in `Rule.to_sql`.
        table : str, optional
            What to select from; by default ``scores``.

        Returns
        -------
        str
            It gives every column, with ``alarm_condition``, and ``decision``: 1 where an alarm
            starts, and NULL where the score is no number.
        """
        column, series = column or self.score_column or "score", by or self.series_column
        times = [time] if isinstance(time, str) else list(time or filter(None, [self.time_column]))
        if not times:
            raise InputError("SQL has no order of rows. Name their column in ", Option("time"))
        is_high = Rule(self.threshold, direction=self.direction).to_sql(column, dialect=dialect)
        query = AlarmQuery(Sql(dialect), column, series, times)
        return query.starts(is_high, self.hold, self.quiet, table or "scores")

    def _reading_options(self) -> dict[str, object]:
        has_labels = self.tuning and self.tuning.label_column
        return super()._reading_options() if has_labels else {}

    def _saved_measure(self) -> Measure | None:
        is_known = self.tuning and self.tuning.measure_saved
        return find_measure(self._record.measure) if is_known else None

    def _monitored(self) -> tuple[str | None, BaseRule]:
        raise InputError(
            "Neighbouring rows are no independent evidence, so alarms cannot be monitored by their "
            "scores. Evaluate the rule on recent events."
        )

    def _moved(self, scores: TwoModels) -> Self:
        raise InputError(
            "As many high rows need not make as many alarms, so this rule cannot be carried over. "
            "Tune it again, or with no labels make a budget of false alarms."
        )

    def describe(self, score: str = "score") -> str:
        plain = Rule(self.threshold, direction=self.direction)._which_rows(score)
        if plain == "nothing":
            return "never alarm"
        words = "alarm from the first row on" if plain == "everything" else f"alarm {plain}"
        words += f" for {counted(self.hold, 'row')} running" if self.hold > 1 else ""
        return words + (
            f", and again only after {self.quiet:,} quiet rows" if self.quiet > 1 else ""
        )
