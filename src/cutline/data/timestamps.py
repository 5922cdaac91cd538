"""Times as days, and as the periods that results are shown by."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

import numpy as np

from cutline.arrays import Array, Floats
from cutline.data.checked import complete_codes
from cutline.data.columns import Column, lookup, take_vector
from cutline.data.labels import Coded, encode
from cutline.data.numbers import finite_range
from cutline.data.values import Label, plain_label, read_local, read_timestamp
from cutline.errors import InputError
from cutline.messages import Option, quoted

Unit: TypeAlias = Literal["hour", "day", "week", "month", "year"]

# Each value is a period of its own if there are few, or if they have this many rows on average.
MAX_PERIODS = 60
ROWS_A_PERIOD = 20
NUMERIC_PERIODS = 12
_NUMPY_UNITS: dict[Unit, str] = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}
# NumPy's weeks start on a Thursday.
_TO_MONDAY = np.timedelta64(3, "D")
_FILL_IN = "Fill it in, or leave the row out."
# Text that a person would take for a date, and for a date with a time of day, in any order.
_DATE = r"\d{1,4}[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{1,4}"
_LIKE_A_DATE = re.compile(rf"\s*{_DATE}(?![\d.])")
_LIKE_A_TIME = re.compile(rf"(?=.*\d:\d\d).*({_DATE}|\b(19|20)\d\d)")
_COMPACT_DATE = re.compile(r"(19|20)\d{6}")
_COMPACT_TIME = re.compile(r"(19|20)\d{6}(\d\d){1,3}")
# The years 2001 to 2096, in seconds since 1970, and the units that such counts come in.
_RECENT_SECONDS = 1e9, 4e9
_SECONDS_A_DAY = 86_400
_LONGEST_DAYS = 3650
_TICKS_A_SECOND = 1, 1e3, 1e6, 1e9
# The same years as a spreadsheet numbers its days. A fraction is the time of day.
_RECENT_SHEET_DAYS = 36_892, 71_954


def take_times(source: Any, argument: str, data: Any) -> Column:
    """As `take_vector`. Times with a zone stay on its clock, where NumPy would give them in UTC."""
    column = take_vector(source, argument, data)
    if column.values.dtype.kind != "M":
        return column
    import narwhals as nw

    native = lookup(data, source) if isinstance(source, str) else source
    if hasattr(native, "buffers"):  # Narwhals knows Arrow's columns only in chunks.
        import pyarrow

        native = pyarrow.chunked_array([native])
    if hasattr(getattr(native, "type", None), "index_type"):
        native = native.cast(native.type.value_type)  # Arrow's dictionary of times.
    series = nw.from_native(native, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and getattr(series.dtype, "time_zone", None):
        return replace(column, values=series.dt.replace_time_zone(None).to_numpy())
    return column


def as_timestamps(column: Column) -> Array | None:
    """The column as times on their own clock, or None if it holds anything else."""
    if column.values.dtype.kind == "M":
        return None if np.isnat(column.values).any() else column.values
    if column.values.dtype.kind not in "OU":
        return None
    coded = complete_codes(column, encode(column), remedy=_FILL_IN)
    timestamps = []
    for value in coded.classes:
        # 20240131 may be an id.
        timestamp = None if str(value).isdecimal() else read_local(str(value))
        if timestamp is None:
            return None
        timestamps.append(timestamp.replace(tzinfo=None))
    return np.asarray(np.array(timestamps, "M8[us]")[coded.codes])


def _as_calendar_times(column: Column) -> Array | None:
    """As `as_timestamps`, for a column that is said to hold times: there 20240131 is a date."""
    timestamps = as_timestamps(column)
    if timestamps is not None or not len(column) or _compact_date(column.values[0]) is None:
        return timestamps
    coded = complete_codes(column, encode(column), remedy=_FILL_IN)
    days = list(map(_compact_date, coded.classes))
    return None if None in days else np.asarray(np.array(days, "M8[us]")[coded.codes])


def as_seconds(column: Column) -> tuple[Floats, bool]:
    """Since 1970, and whether they were dates. Other numbers are taken to be seconds already.

    Times with a zone are instants, so that an hour is not repeated when the clocks go back.
    """
    values = column.values
    if values.dtype.kind in "iuf" and (compact := _compact_times(values)) is not None:
        return compact, True
    if values.dtype.kind in "iuf" and len(values) and _compact_date(values[0]) is None:
        low, high = finite_range(column, _FILL_IN)
        first, last = _RECENT_SECONDS
        ticks = next((t for t in _TICKS_A_SECOND if first * t <= low <= high <= last * t), None)
        return values / (ticks or 1.0), ticks is not None
    if values.dtype.kind == "m" and not np.isnat(values).any():
        return values / np.timedelta64(1, "s"), False
    if values.dtype.kind == "M" and not np.isnat(values).any():
        return (values - np.datetime64(0, "s")) / np.timedelta64(1, "s"), True
    coded = complete_codes(column, encode(column), remedy=_FILL_IN)
    instants = [read_local(str(plain_label(value))) for value in coded.classes]
    if None in instants:
        if values.dtype.kind in "iuf":
            return values.astype(np.float64), False
        raise _unreadable(column.title, coded.classes[instants.index(None)])
    known = (instant for instant in instants if instant is not None)
    seconds = [instant.replace(tzinfo=instant.tzinfo or UTC).timestamp() for instant in known]
    return np.array(seconds)[coded.codes], True


def _compact_times(numbers: Array) -> Floats | None:
    """As seconds, if every one is written like 2026013114, with any minutes and seconds after."""
    seconds = []
    for number in numbers:
        text = str(plain_label(number))
        time = _COMPACT_TIME.fullmatch(text) and read_timestamp(f"{text[:8]}T{text[8:]}")
        if not time:
            return None
        seconds.append(time.timestamp())
    return np.array(seconds) if seconds else None


def has_zone(source: Any, data: Any) -> bool | None:
    """Whether some times name their zone. None for numbers, which have no clock."""
    native = lookup(data, source) if isinstance(source, str) else source
    kind = getattr(native, "dtype", getattr(native, "type", None))
    if getattr(kind, "tz", None) or getattr(kind, "time_zone", None):
        return True
    values = take_vector(native, "time", None).values
    if values.dtype.kind not in "MOU" or not len(values):
        return None
    first = read_local(str(values[0]))
    return bool(first and first.tzinfo)


def _compact_date(value: object) -> datetime | None:
    text = str(plain_label(value))
    return read_local(text) if _COMPACT_DATE.fullmatch(text) else None


def by_day(column: Column) -> Coded:
    """Times by their day, and anything else by its value."""
    timestamps = as_timestamps(column)
    days = column if timestamps is None else replace(column, values=timestamps.astype("M8[D]"))
    coded = complete_codes(days, encode(days), remedy=_FILL_IN)
    if timestamps is None:
        _refuse_unread_times(column.title, coded.classes, _LIKE_A_TIME)
        if numbers := _as_numbers(coded.classes):
            has_fractions = any(number % 1 for number in numbers)
            refuse_timestamps(column.title, min(numbers), max(numbers), len(numbers), has_fractions)
    return coded


def _as_numbers(values: Iterable[Label]) -> list[float]:
    """A text file's numbers come as text. Empty if any value is no number."""
    try:
        return [float(value) for value in values]
    except (TypeError, ValueError):
        return []


def refuse_timestamps(
    title: str, least: float, most: float, distinct: int, has_fractions: bool
) -> None:
    """Numbers go by value, so times that are numbers would each get a cap of their own."""
    first, last = _RECENT_SECONDS
    scales = [(first * ticks, last * ticks, _SECONDS_A_DAY * ticks) for ticks in _TICKS_A_SECOND]
    if has_fractions:
        scales.append((*_RECENT_SHEET_DAYS, 1))
    for start, end, day in scales:
        days = (most - least) / day
        # With a value for each day, going by value is right. Ids spread more widely than times.
        if start <= least and most <= end and round(days) + 1 < distinct and days < _LONGEST_DAYS:
            raise InputError(
                f"{title} holds numbers that look like times, and each would get a cap of its own. "
                "For a cap on each day, convert them to dates. If they are ids, put a letter "
                "before each."
            )


def _refuse_unread_times(title: str, values: Iterable[object], likeness: re.Pattern[str]) -> None:
    """Taken as names, times would each be a day or a period of their own."""
    texts = [value for value in values if isinstance(value, str)]
    if any(map(likeness.match, texts)):
        unread = (text for text in texts if text.isdecimal() or read_timestamp(text) is None)
        raise _unreadable(title, next(unread, texts[0]))


def _unreadable(title: str, value: object) -> InputError:
    return InputError(
        f"{title} holds {quoted(value)}, which cannot be read as a time. Write each time with the "
        "year first, as 2026-01-31 or 2026-01-31 14:05, or leave its row out."
    )


@dataclass(frozen=True)
class Calendar:
    """Times go by ``unit``, and numbers by ranges of ``width``. With neither, each is its own.

    ``names`` are those of periods that are text, in the order of time.
    """

    unit: Unit | None = None
    width: float | None = None
    names: tuple[Label, ...] = ()

    @classmethod
    def suited_to(cls, blocks: Iterable[Column], unit: Unit | None) -> "Calendar":
        rows = changes = 0
        seen: list[Array] = []
        names: dict[Label, None] = {}
        for block in filter(len, blocks):
            rows += len(block)
            timestamps = _as_calendar_times(block)
            if timestamps is None and block.values.dtype.kind not in "iuf":
                own_names = dict.fromkeys(block.values.tolist())
                _refuse_unread_times(block.title, own_names, _LIKE_A_DATE)
                names |= own_names
                changes += int(np.count_nonzero(block.values[1:] != block.values[:-1]))
            else:
                values = block.values if timestamps is None else timestamps
                seen = [np.unique(np.concatenate([*seen, values]))]
            if names and (seen or not _are_periods(len(names), rows)):
                raise _unreadable(block.title, min(names, key=str))
            if timestamps is None and unit is not None:
                fault = f" needs dates with the year first, and {block.title} has other values."
                raise InputError(Option("period"), fault, " Convert them, or leave it out.")
        if unit is not None or not seen or not rows:
            return cls(unit, names=_in_order(list(names), are_in_blocks=changes < len(names)))
        (values,) = seen
        if values.dtype.kind == "M":
            return cls(_unit_for(values, rows))
        if _are_periods(len(values), rows) or not np.isfinite(values).all():
            return cls()
        return cls(width=float(f"{(values[-1] - values[0]) / NUMERIC_PERIODS:.1g}"))

    @property
    def cycle(self) -> int:
        """After how many periods a pattern may repeat. Bare numbers or names may be days."""
        return {"hour": 24, "month": 12}.get(self.unit or "", 7)

    def timeline(self, periods: Sequence[Label | None]) -> list[Label | None]:
        """Some periods, in order, with any that are missing between them."""
        if self.unit is None:
            return [name for name in self.names if name in periods] or list(periods)
        step = np.timedelta64(1, _NUMPY_UNITS[self.unit])  # type: ignore[call-overload]
        first, last = (np.datetime64(str(periods[end])) for end in (0, -1))
        # So sparse a calendar has no gaps to speak of.
        if (last - first) / step > MAX_PERIODS * len(periods):
            return list(periods)
        return [str(start) for start in np.arange(first, last + step, step)]

    def periods(self, column: Column) -> Coded:
        """Each row's period, named by its start. Those of times sort in their order."""
        timestamps = _as_calendar_times(column) if self.unit else None
        if self.unit and timestamps is not None:
            starts, codes = np.unique(_starts(timestamps, self.unit), return_inverse=True)
            return Coded(codes, [str(start) for start in starts])
        if self.width:
            decimals = max(-math.floor(math.log10(self.width)), 0)
            starts = (column.values // self.width * self.width).round(decimals)
            column = replace(column, values=starts)
        return complete_codes(column, encode(column), remedy=_FILL_IN)


def _in_order(names: list[Label], *, are_in_blocks: bool) -> tuple[Label, ...]:
    """By their numbers, with any year first, as W9 comes before W10. They go as they first appear
    if they have none, or if the rows are in blocks of another order, as when W1 follows W52."""

    def numbers(name: Label) -> tuple[list[int], str]:
        digit_runs = sorted(re.findall(r"\d+", str(name)), key=lambda digits: len(digits) != 4)
        return list(map(int, digit_runs)), str(name)

    by_number, by_text = sorted(names, key=numbers), sorted(names, key=str)
    is_sorted = any(ordered in (names, names[::-1]) for ordered in (by_number, by_text))
    have_numbers = all(numbers(name)[0] for name in names)
    return tuple(by_number if have_numbers and (is_sorted or not are_in_blocks) else names)


def _are_periods(count: int, rows: int) -> bool:
    return count <= max(MAX_PERIODS, rows / ROWS_A_PERIOD)


def _unit_for(timestamps: Array, rows: int) -> Unit:
    days = np.unique(_starts(timestamps, "day"))
    if len(days) == len(timestamps) and _are_periods(len(days), rows):
        return "day"
    few = (
        unit for unit in _NUMPY_UNITS if len(np.unique(_starts(timestamps, unit))) <= MAX_PERIODS
    )
    return next(few, "year")


def _starts(timestamps: Array, unit: Unit) -> Array:
    if unit == "week":
        return np.asarray((timestamps + _TO_MONDAY).astype("M8[W]").astype("M8[D]") - _TO_MONDAY)
    starts = timestamps.astype(f"M8[{_NUMPY_UNITS[unit]}]")
    return starts.astype("M8[m]") if unit == "hour" else starts
