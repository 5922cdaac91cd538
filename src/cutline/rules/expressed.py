"""Rules that are an expression, and so decide in memory, in a lazy engine and in SQL alike."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from cutline.arrays import Array
from cutline.data.labels import Coded
from cutline.rules.base import BaseRule
from cutline.rules.caps import Cap, capped
from cutline.rules.expression import (
    Compare,
    Decision,
    Field,
    FirstOf,
    Greatest,
    Input,
    Joined,
    Lookup,
    Score,
    flags_nothing,
    inputs_of,
    off_threshold,
    outcomes_of,
    ranking_of,
)
from cutline.rules.in_numpy import Batch, decide, evaluate, ranked_by
from cutline.rules.in_sql import SqlWriter
from cutline.rules.locating import Named, locate
from cutline.rules.needs import Needs
from cutline.rules.reading import Reader
from cutline.rules.record import Tuning
from cutline.rules.sql import Dialect, Sql

# With thresholds and tuning scores within this, a score of 1e38 can only be a fault.
ORDINARY_SIZE = 1e6


class ExpressedRule(BaseRule):
    """A subclass has its fields, a ``kind``, a ``threshold``, `_express` and `describe`."""

    @abstractmethod
    def _express(self) -> Decision:
        """What it decides."""

    # A rule is frozen, and a service asks it one row at a time.
    @cached_property
    def _decision(self) -> Decision:
        return self._express()

    @cached_property
    def _inputs(self) -> list[Input]:
        return inputs_of(self._decision)

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self._decision, self._inputs, self._needs, self._scale_tuning)

    @property
    def _needs(self) -> Needs:
        """By default, the scores and the fields that its expression reads."""
        scores = [needed for needed in self._inputs if isinstance(needed, Score)]
        fields = {
            needed.column: needed.column for needed in self._inputs if isinstance(needed, Field)
        }
        if scores == [Score()]:
            return Needs(prices=fields or None)
        columns = tuple(score.column for score in scores if score.column)
        return Needs(
            has_one_score=False, columns=columns or None, width=len(scores), prices=fields or None
        )

    @property
    def _takes_a_cap(self) -> bool:
        return ranking_of(self._decision) is not None

    def _switched_off(self) -> Self:
        """For a group that cannot be served: the same kind of rule, with thresholds out of reach.

        This suits a rule that keeps them in a field ``threshold`` or ``thresholds``.
        """
        never = off_threshold(ranking_of(self._decision) or self.direction)
        changes: dict[str, Any] = {"tuning": None}
        if hasattr(self, "thresholds"):
            changes["thresholds"] = (never,) * len(self.thresholds)
        else:
            changes["threshold"] = never
        off = replace(self, **changes)
        if not (outcomes_of(off._decision) or flags_nothing(off._decision)):
            raise NotImplementedError(f"{type(self).__name__} must override _switched_off.")
        return off

    @property
    def _is_switched_off(self) -> bool:
        if outcomes_of(self._decision) is None:
            return flags_nothing(self._decision)
        can_be = bool(self._needs.actions or self._needs.stages or self._needs.has_way_out)
        return can_be and self._decision == self._switched_off()._decision

    def _on_checked(self, scores: Array, segments: Coded | None = None) -> Array:
        """For one score that is already checked: each row's flag, or its outcome's position."""
        return evaluate(self._decision, Batch.of_scores(scores, segments))

    def _decide(self, y_score: Any, data: Any, by: Any, cap: Cap | None) -> Array:
        batch = self._reader.read(y_score, data, by)
        decisions = decide(self._decision, batch)
        if cap is None or (direction := ranking_of(self._decision)) is None:
            return decisions
        return capped(decisions, ranked_by(self._decision, batch), direction, cap)

    def _decide_lazily(self, frame: Any, named: Named, by: Any, cap: Cap | None) -> Any:
        from cutline.rules.in_engine import DECISION, decided_lazily

        decisions = {DECISION: self._decision}
        return decided_lazily(frame, decisions, named, by, cap, self._needs, self._scale_tuning)

    def to_sql(
        self,
        column: str | None = None,
        *,
        by: str | None = None,
        dialect: Dialect = "ansi",
        table: str | None = None,
    ) -> str:
        """An expression that decides as `predict` does, and is NULL where that would refuse.

        Parameters
        ----------
        column : str, optional
            The scores' column, or for several a pattern such as ``"score_*"``; by default as it
            was tuned.
        by : str, optional
            The column of groups, for a rule by group; by default as it was tuned.
        dialect : str
            postgres, duckdb, sqlite, mysql, spark, bigquery, snowflake, tsql or clickhouse. The
            default, ansi, suits PostgreSQL, DuckDB and SQLite.
        table : str, optional
            The table or alias that the columns are in, as in a join.

        Returns
        -------
        str
            A condition that is true where flagged, or else the action, class or stage. Names stay
            names, and text stays text.
        """
        self._refuse_unwanted_groups(by)
        writer = sql_writer(self, self._decision, column, by, dialect, table)
        return writer.whole(self._decision)


def sql_writer(
    rule: BaseRule,
    decision: Decision,
    column: str | None,
    by: str | None,
    dialect: Dialect,
    table: str | None,
) -> SqlWriter:
    needs, tuning = rule._needs, rule._scale_tuning
    scores = [needed for needed in inputs_of(decision) if isinstance(needed, Score)]
    tunings: list[Tuning] = list(filter(None, (tuning, *(score.tuning for score in scores))))
    nested = [path for record in tunings for path in record.nested]
    sizes = [*_thresholds_in(decision), *(end for record in tunings for end in record.score_range)]
    may_be_huge = any(ORDINARY_SIZE < abs(size) < float("inf") for size in sizes)
    sql = Sql(dialect, table, nested, may_be_huge)
    return SqlWriter(sql, locate(scores, column, needs, tuning), by or needs.by)


def _thresholds_in(decision: Decision) -> Iterator[float]:
    parts: tuple[Decision, ...] = ()
    match decision:
        case Compare():
            yield decision.threshold
        case Greatest():
            yield from decision.thresholds
        case Joined():
            parts = decision.conditions
        case FirstOf():
            parts = tuple(condition for condition, _ in decision.cases)
        case Lookup():
            parts = decision.branches
    for part in parts:
        yield from _thresholds_in(part)
