"""Which of several models answers: the first that is confident enough."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutline.arrays import Array, Floats, Indices
from cutline.data.columns import (
    Column,
    column_names,
    lookup,
    resolved,
    take_vector,
)
from cutline.data.numbers import as_numbers
from cutline.errors import InputError, one_of
from cutline.measures import Direction
from cutline.messages import listed, quoted
from cutline.rules.applying import (
    NEEDED_HERE,
    Cap,
    Needs,
    check_new_scores,
    off_threshold,
    reaches,
    where_reached,
)
from cutline.rules.base import OPERATORS, BaseRule
from cutline.rules.record import Tuning
from cutline.rules.sql import Dialect, column_for, shortest


@dataclass(frozen=True, repr=False, kw_only=True)
class CascadeRule(BaseRule):
    """Ask the stages in turn, until one's confidence reaches its threshold.

    ``predict`` takes the confidences by stage, and gives the name of the stage that answers. One
    may be missing in a row that never reached its stage.

    Attributes
    ----------
    stages : tuple of str
        Their names, in order.
    thresholds : tuple of float
        One for each but the last. A stage that no confidence can satisfy is skipped, and not paid.
    columns : tuple of str or None
        The columns that the confidences were in.

    Examples
    --------
    >>> rule = cutline.CascadeRule(stages=("small", "large"), thresholds=(0.8,))
    >>> rule.predict({"small": [0.9, 0.5]}).tolist(), rule.accepts("small", 0.5)
    (['small', 'large'], False)
    """

    kind: ClassVar[str] = "cascade"
    _decides_lazily: ClassVar[bool] = False
    _takes_a_cap: ClassVar[bool] = False

    stages: tuple[str, ...]
    thresholds: tuple[float, ...]
    columns: tuple[str, ...] | None = None
    direction: Direction = "higher"
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        sizes = {
            len(self.thresholds),
            len(self.columns or self.thresholds),
            len(set(self.stages)) - 1,
        }
        if sizes != {len(self.stages) - 1} or any(map(math.isnan, self.thresholds)):
            raise InputError(
                "A cascade needs distinct stages, and a threshold for all but the last."
            )

    @property
    def threshold(self) -> dict[str, float]:
        """Each stage's but the last; infinite for one that is skipped."""
        return dict(zip(self.stages, self.thresholds, strict=False))

    @property
    def skipped(self) -> tuple[str, ...]:
        """The stages that are never asked, before the one that takes all the rest."""
        off = off_threshold(self.direction)
        return tuple(name for name in self.stages[: self._last] if self.threshold[name] == off)

    @property
    def _last(self) -> int:
        """The stage that answers whatever reaches it."""
        return [*self.thresholds, always := -off_threshold(self.direction)].index(always)

    @property
    def _gates(self) -> dict[int, str]:
        """The stages whose confidence is read, by position, each with its column."""
        columns = enumerate((self.columns or self.stages)[: self._last])
        return {place: name for place, name in columns if math.isfinite(self.thresholds[place])}

    @property
    def _needs(self) -> Needs:
        return Needs(has_one_score=False, stages=self.stages, columns=tuple(self._gates.values()))

    def accepts(self, stage: str, confidence: float | None = None) -> bool:
        """Whether this stage's answer stands, so that no later stage need be asked."""
        place = self.stages.index(one_of("stage", stage, self.stages))
        if place not in self._gates:
            return place >= self._last
        if confidence is None or not math.isfinite(confidence):
            raise InputError(f"The confidence of {quoted(stage)} must be a finite number.")
        threshold = self.thresholds[place]
        return (
            float(confidence) >= threshold
            if self.direction == "higher"
            else float(confidence) <= threshold
        )

    def _answering(self, confidences: Floats) -> Indices:
        """For checked confidences with a column for each stage, the stage of each row."""
        gates = [
            reaches(confidences[:, at], self.thresholds[at], self.direction) for at in self._gates
        ]
        otherwise = np.full(len(confidences), self._last)
        return np.select(gates, list(self._gates), otherwise) if gates else otherwise

    def _decide(self, y_score: Any, data: Any, by: Any, cap: Cap | None) -> Array:
        columns = self._confidences(resolved(y_score, data))
        rows = {len(column) for column in columns.values()}
        if len(rows) != 1:
            raise InputError("Give the confidences by stage, each with a value for every row.")
        chosen = np.full(rows.pop(), self._last)
        for place in self._gates:
            column = where_reached(as_numbers(columns[place]), chosen == self._last)
            check_new_scores(column, self.tuning, NEEDED_HERE)
            accepted = reaches(column.values, self.thresholds[place], self.direction)
            chosen[(chosen == self._last) & accepted] = place
        return np.asarray(np.array(self.stages)[chosen])

    def _confidences(self, given: Any) -> dict[int, Column]:
        """By each stage's name, or else by its column's. A lone gate's may come bare."""
        names = column_names(given)
        if names is None and len(self._gates) <= 1:
            return {next(iter(self._gates), 0): take_vector(given, "y_score")}
        if not self._gates:
            return {0: take_vector(lookup(given, names[0]), "y_score")} if names else {}
        columns = {}
        for place, column in self._gates.items():
            stage = self.stages[place]
            name = next((own for own in (column, stage) if own in (names or ())), None)
            if name is None:
                wanted = listed(self._gates.values())
                raise InputError(f"The rule reads the confidences {wanted}. Give them by name.")
            columns[place] = take_vector(lookup(given, name), f"The confidence of {quoted(stage)}")
        return columns

    def to_sql(
        self, column: str | None = None, *, dialect: Dialect = "ansi", table: str | None = None
    ) -> str:
        """An expression for the stage that answers, which is NULL where a confidence is lacking.

        ``column`` may be a pattern such as ``"confidence_*"``.
        """
        if not isinstance(column, str | None):
            raise InputError(
                'Give the confidences\' columns as one pattern, such as "confidence_*".'
            )
        sql = self._sql(None, dialect, table)
        cases = []
        for place, own in self._gates.items():
            if column is not None:
                is_lone = "*" not in column and len(self._gates) == 1
                own = column if is_lone else column_for(self.stages[place], column)
            condition = sql.condition(own, OPERATORS[self.direction], self.thresholds[place])
            cases.append((own, condition, self.stages[place]))
        return sql.first_of(cases, self.stages[self._last])

    def describe(self, score: str = "score") -> str:
        comparison = OPERATORS[self.direction]
        steps = [
            f"{quoted(name)} if its confidence {comparison} {shortest(threshold)}"
            for place, (name, threshold) in enumerate(self.threshold.items())
            if place in self._gates
        ]
        return "answer with " + ", else with ".join([*steps, quoted(self.stages[self._last])])
