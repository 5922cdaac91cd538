"""Times as days, and as the periods that results are shown by."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from cutline.arrays import Array
from cutline.errors import InputError
from cutline.inputs.coding import Coded, encode
from cutline.inputs.columns import Column
from cutline.inputs.dropping import complete_codes
from cutline.inputs.same_value import read_moment
from cutline.messages import Option

Unit: TypeAlias = Literal["hour", "day", "week", "month", "year"]

# Each value is a period of its own if there are few, or if they have this many rows on average.
MOST_PERIODS = 60
ROWS_A_PERIOD = 20
NUMERIC_PERIODS = 12
_NUMPY_UNITS: dict[Unit, str] = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}
# NumPy's weeks start on a Thursday.
_TO_MONDAY = np.timedelta64(3, "D")
_FILL_IN = "Fill it in, or leave the row out."


def as_moments(column: Column) -> Array | None:
    """The column as times in UTC, or None if it holds anything else."""
    if column.values.dtype.kind == "M":
        return None if np.isnat(column.values).any() else column.values
    if column.values.dtype.kind not in "OU":
        return None
    coded = complete_codes(column, encode(column), remedy=_FILL_IN)
    moments = []
    for value in coded.classes:
        # 20240131 may be an id.
        moment = None if str(value).isdecimal() else read_moment(str(value))
        if moment is None:
            return None
        moments.append(moment.replace(tzinfo=None))
    return np.asarray(np.array(moments, "M8[us]")[coded.codes])


def by_day(column: Column) -> Coded:
    """Times by their day, and anything else by its value."""
    moments = as_moments(column)
    days = column if moments is None else replace(column, values=moments.astype("M8[D]"))
    return complete_codes(days, encode(days), remedy=_FILL_IN)


@dataclass(frozen=True)
class Calendar:
    """Times go by ``unit``, and numbers by ranges of ``width``. With neither, each is its own."""

    unit: Unit | None = None
    width: float | None = None

    @classmethod
    def suited_to(cls, blocks: Iterable[Column], unit: Unit | None) -> "Calendar":
        rows = 0
        seen: list[Array] = []
        for block in blocks:
            rows += len(block)
            moments = as_moments(block)
            if moments is None and unit is not None:
                fault = f" needs dates with the year first, and {block.title} has other values."
                raise InputError(Option("period"), fault, " Leave it out.")
            if moments is None and block.values.dtype.kind not in "iuf":
                return cls()
            seen = [
                np.unique(np.concatenate([*seen, block.values if moments is None else moments]))
            ]
        if unit is not None or not seen or not rows:
            return cls(unit)
        (values,) = seen
        if values.dtype.kind == "M":
            return cls(_unit_for(values, rows))
        if _are_periods(len(values), rows) or not np.isfinite(values).all():
            return cls()
        return cls(width=float(f"{(values[-1] - values[0]) / NUMERIC_PERIODS:.1g}"))

    def periods(self, column: Column) -> Coded:
        """Each row's period, named by its start. Names sort in the order of time."""
        moments = as_moments(column) if self.unit else None
        if self.unit and moments is not None:
            starts, codes = np.unique(_starts(moments, self.unit), return_inverse=True)
            return Coded(codes, [str(start) for start in starts])
        if self.width:
            column = replace(column, values=(column.values // self.width * self.width).round(12))
        return complete_codes(column, encode(column), remedy=_FILL_IN)


def _are_periods(count: int, rows: int) -> bool:
    return count <= max(MOST_PERIODS, rows / ROWS_A_PERIOD)


def _unit_for(moments: Array, rows: int) -> Unit:
    days = np.unique(_starts(moments, "day"))
    if len(days) == len(moments) and _are_periods(len(days), rows):
        return "day"
    few = (unit for unit in _NUMPY_UNITS if len(np.unique(_starts(moments, unit))) <= MOST_PERIODS)
    return next(few, "year")


def _starts(moments: Array, unit: Unit) -> Array:
    if unit == "week":
        return np.asarray((moments + _TO_MONDAY).astype("M8[W]").astype("M8[D]") - _TO_MONDAY)
    starts = moments.astype(f"M8[{_NUMPY_UNITS[unit]}]")
    return starts.astype("M8[m]") if unit == "hour" else starts
