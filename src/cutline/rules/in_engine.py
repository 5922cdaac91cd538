"""Deciding inside a lazy engine: the result is the same lazy frame with one more column."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, cast

import narwhals as nw
import numpy as np

from cutline.data.columns import Column
from cutline.data.lazy import absent, distinct, number, plain_column, values_of
from cutline.data.timestamps import by_day, refuse_timestamps
from cutline.data.values import Label
from cutline.errors import InputError, whole_number
from cutline.measures import Direction
from cutline.messages import counted, quoted
from cutline.rules.applying import (
    NEEDS_BY,
    familiar_range,
    refuse_one_logit,
    warn_of_scale,
    warn_of_ties,
)
from cutline.rules.record import Tuning
from cutline.tally.lazy import Frame, fetch, looked_up
from cutline.tally.tally import LARGEST_EXACT_INTEGER

DECISION = "decision"
Decision: TypeAlias = nw.Expr


class LazyScores:
    """A checked column of scores, from which rules build their decisions.

    Checking takes one pass at once: left for later, a NaN would be flagged on most engines.
    """

    def __init__(self, frame: Frame, score: Any, key: Any, tuning: Tuning | None) -> None:
        self.frame = frame
        self.score = number(frame, score)
        if tuning:
            refuse_one_logit(score, tuning)
        self.key = None if key is None else plain_column(key, frame)
        schema = frame.collect_schema()
        # Spark and DuckDB would write over a column whose name differs only in case.
        if DECISION in map(str.casefold, schema):
            raise InputError(f'The frame already has a column "{DECISION}". Rename or drop it.')
        is_integer = schema[score].is_integer()
        faults = {
            "score": ~self.score.is_finite().fill_null(False),
            "key": self.score.is_null() if key is None else absent(nw.col(key), schema[key]),
            "huge": self.score.abs() >= (LARGEST_EXACT_INTEGER if is_integer else math.inf),
            "unfamiliar": ~self.score.is_between(*familiar_range(tuning)),
        }
        sums = {name: fault.cast(nw.Int64).sum() for name, fault in faults.items()}
        extent = {"low": self.score.min(), "high": self.score.max()}
        found = fetch(frame.select(rows=nw.len(), **sums, **extent)).row(0, named=True)
        for role, name in (("score", score), ("key", key)):
            if found[role]:
                raise InputError(
                    f"Column {quoted(name)} has {counted(found[role], 'missing or infinite value')}"
                    " (null, NaN or inf). Those rows have no decision: mend or filter them first."
                )
        if found["huge"]:
            raise InputError(
                f"Column {quoted(score)} has integers beyond 2**53. Collect the frame."
            )
        if found["rows"]:
            warn_of_scale(found["unfamiliar"], found["rows"], (found["low"], found["high"]), tuning)

    def keys(self) -> list[Any]:
        """The distinct segments, or a long table's labels."""
        if self.key is None:
            raise InputError(NEEDS_BY)
        return distinct(self.frame.select(key=values_of(self.frame, self.key)), "key", self.key)

    def reaches(self, threshold: float | Mapping[Any, float], direction: Direction) -> nw.Expr:
        """``threshold`` is a number, or one for each of `keys`."""
        if isinstance(threshold, Mapping):
            bound = looked_up(
                values_of(self.frame, str(self.key)), {k: float(t) for k, t in threshold.items()}
            )
        else:
            bound = nw.lit(threshold, nw.Float64)
        return self.score >= bound if direction == "higher" else self.score <= bound

    def _capped_at_once(self, flagged: nw.Expr, direction: Direction, cap: int) -> nw.Expr | None:
        """A plain comparison, which needs no sort. None if the cap parts tied scores."""
        higher = direction == "higher"
        candidates = self.frame.filter(flagged).select(score=self.score)
        best = fetch(candidates.top_k(cap + 1, by="score", reverse=not higher))["score"].sort(
            descending=higher
        )
        if len(best) <= cap:
            return flagged
        if cap and best[cap - 1] == best[cap]:
            return None
        bound = nw.lit(best[cap])
        return flagged & (self.score > bound if higher else self.score < bound)

    def first_of(self, actions: Sequence[tuple[Label, nw.Expr]], otherwise: Label) -> nw.Expr:
        chosen = nw.lit(otherwise)
        for action, flagged in reversed(actions):
            chosen = nw.when(flagged).then(nw.lit(action)).otherwise(chosen)
        return chosen

    def _capped_by_rank(self, flagged: nw.Expr, direction: Direction, cap: int, per: Any) -> Frame:
        names = [] if per is None else per if isinstance(per, list) else [per]
        keys = {
            f"{DECISION} per {place}": self._day_or_value(plain_column(name, self.frame))
            for place, name in enumerate(names)
        }
        row, merit = f"{DECISION} row", f"{DECISION} merit"
        own = {
            DECISION: flagged.cast(nw.Int64),
            merit: self.score * (-1 if direction == "higher" else 1),
        }
        ranked = _with_row_numbers(self.frame, row).with_columns(**own, **keys)
        flags_so_far = nw.col(DECISION).cum_sum().over(*keys, order_by=[merit, row])
        is_flagged = nw.col(DECISION) == 1
        candidates = ranked.filter(is_flagged).with_columns(
            (flags_so_far <= cap).cast(nw.Int64).alias(DECISION)
        )
        ties = candidates.group_by(*keys, merit).agg(tied=nw.len(), kept=nw.col(DECISION).sum())
        parted = ties.filter(nw.col("kept") > 0, nw.col("kept") < nw.col("tied"))
        tied, kept = fetch(parted.select(nw.col("tied", "kept").sum())).row(0)
        warn_of_ties(int(tied or 0), int(kept or 0))
        decided = ranked.with_columns((is_flagged & (flags_so_far <= cap)).alias(DECISION))
        # Other engines than Polars give a window's rows in its own order.
        decided = decided if decided.implementation.is_polars() else decided.sort(row)
        return decided.drop(row, merit, *keys)

    def _day_or_value(self, name: str) -> nw.Expr:
        dtype = self.frame.collect_schema()[name]
        title = f"Column {quoted(name)}"
        wanted = {"gaps": absent(nw.col(name), dtype).cast(nw.Int64).sum()}
        if dtype.is_numeric():
            value = number(self.frame, name)
            wanted |= {
                "least": value.min(),
                "most": value.max(),
                "distinct": value.n_unique(),
                "fraction": (value % 1).max(),
            }
        # Of no rows, every aggregate may be null.
        gaps, *extent = (fact or 0 for fact in fetch(self.frame.select(**wanted)).row(0))
        if gaps:
            raise InputError(f"{title} has {counted(gaps, 'missing value')}. Fill it in.")
        if extent:
            least, most, count, fraction = extent
            refuse_timestamps(title, least, most, count, has_fractions=fraction > 0)
        if isinstance(dtype, nw.Datetime):
            return nw.col(name).dt.date()
        if dtype not in (nw.String, nw.Categorical, nw.Enum):
            return values_of(self.frame, name)
        # Times that are text count by their day here too.
        values = distinct(self.frame, name, name)
        days = by_day(Column(np.array(values, dtype=object), title)).codes.tolist()
        return looked_up(nw.col(name), dict(zip(values, days, strict=True)), nw.Int32)

    def decided(
        self, decision: nw.Expr, direction: Direction, max_flagged: int | None, per: Any
    ) -> Any:
        """The user's frame, with the decision."""
        if max_flagged is not None:
            cap = whole_number("max_flagged", max_flagged)
            capped = self._capped_at_once(decision, direction, cap) if per is None else None
            if capped is None:
                return self._capped_by_rank(decision, direction, cap, per).to_native()
            decision = capped
        return self.frame.with_columns(decision.alias(DECISION)).to_native()


def _with_row_numbers(frame: Frame, name: str) -> Frame:
    """In the order in which the engine gives the rows. Narwhals would need a column to sort by."""
    native = frame.to_native()
    if frame.implementation.is_polars():
        numbered = native.with_row_index(name)
    elif frame.implementation.is_duckdb():
        numbered = native.project(f'*, row_number() OVER () AS "{name}"')
    else:
        numbered = native.selectExpr("*", f"monotonically_increasing_id() AS `{name}`")
    return cast(Frame, nw.from_native(numbered))
