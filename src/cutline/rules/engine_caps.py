"""A cap on flags, inside a lazy engine."""

from dataclasses import dataclass
from typing import Any, cast

import narwhals as nw
import numpy as np

from cutline.data.columns import Column
from cutline.data.lazy import absent, distinct, number, plain_column, values_of
from cutline.data.timestamps import by_day, refuse_timestamps
from cutline.errors import InputError
from cutline.measures import Direction
from cutline.messages import counted, quoted
from cutline.rules.caps import Cap, warn_of_ties
from cutline.tally.lazy import Frame, fetch, looked_up

DECISION = "decision"


@dataclass(frozen=True)
class RankedFrame:
    """``score`` is what the flags are ranked by."""

    frame: Frame
    score: nw.Expr

    def capped(self, flagged: nw.Expr, direction: Direction, cap: Cap) -> Frame:
        """The frame, with the flags that the cap leaves as its decision."""
        at_once = self._capped_at_once(flagged, direction, cap.most) if cap.per is None else None
        if at_once is None:
            return self._capped_by_rank(flagged, direction, cap.most, cap.per)
        return self.frame.with_columns(at_once.alias(DECISION))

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

    def _capped_by_rank(self, flagged: nw.Expr, direction: Direction, cap: int, per: Any) -> Frame:
        names = [] if per is None else per if isinstance(per, list) else [per]
        keys = {
            f"{DECISION} per {place}": self._day_or_value(plain_column(name, self.frame))
            for place, name in enumerate(names)
        }
        row, merit = f"{DECISION} row", f"{DECISION} merit"
        ranking_columns = {
            DECISION: flagged.cast(nw.Int64),
            merit: self.score * (-1 if direction == "higher" else 1),
        }
        ranked = _with_row_numbers(self.frame, row).with_columns(**ranking_columns, **keys)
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
