"""Scores in time, whose truth is events."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cutline.arrays import Array, Bools, Floats, Indices, order_by_code
from cutline.data.binary import read_truth
from cutline.data.cautions import Caution, require_same_order
from cutline.data.checked import CheckedData, Origin, complete_codes, require_rows, side_columns
from cutline.data.columns import (
    Column,
    DataObject,
    column_names,
    in_memory,
    require_same_length,
    take_vector,
)
from cutline.data.labels import Coded, encode, with_usual_spellings
from cutline.data.names import match_names, near_key
from cutline.data.numbers import as_numbers, score_scale
from cutline.data.timestamps import as_seconds, has_zone
from cutline.errors import InputError, whole_number
from cutline.messages import Message, Option, counted, listed, quoted
from cutline.options import Options

SECONDS_A_DAY = 86_400
# Fewer series than this cannot show how series vary, so they are cut into blocks.
MIN_SERIES = 5
N_BLOCKS = 20
# More units are pooled, which bounds the tables of counts. Sums of independent units are too.
MAX_UNITS = 64
# A gap of more than so many usual steps between rows is an outage.
OUTAGE = 3
# The years 2000 to 2049, as spreadsheets count days. Recordings in seconds seldom start so late.
SPREADSHEET_DAYS = 36_526, 54_789
_EVERY_ROW = "Alarms count rows in a series, so fill it in, or remove the row."


@dataclass(frozen=True, eq=False, repr=False)
class Events(DataObject):
    """Scores in time, to be judged by events caught and by false alarms, and not by rows.

    An event is caught if an alarm starts inside it, or up to ``lead`` rows before it. Further
    starts there count for nothing, and any other start is a false alarm.

    Parameters
    ----------
    y_true : array-like, str, table or None
        A label for each row, of which each run of positives in a series is one event. Or a table
        of events, with the columns ``start``, ``end`` and any ``series``: as times, or with no
        ``time`` as rows' places in their series, from 0. Both ends are inside. None for `budget`.
    y_score : array-like or str
        A score for every row.
    series : array-like or str, optional
        Which host, patient or recording each row is of. Series are independent, and their rows may
        be interleaved.
    time : array-like or str, optional
        Dates and times, or else seconds. They give the order, in which equal times stay as they
        are, and the rates a day. By default rows are in order.
    lead : int
        How many rows early an alarm may be.
    data : data frame or dict, optional
        Where named columns are.

    Examples
    --------
    >>> truth, scores = [1, 1] + [0] * 18, [0.2, 0.9] + [0.1] * 8 + [0.7] + [0.1] * 9
    >>> events = cutline.Events(truth * 20, scores * 20)
    >>> cutline.evaluate(events, rule=0.5).counts
    Counts(tp=20, fp=20, fn=0, tn=0)
    """

    y_true: Any
    y_score: Any
    _: KW_ONLY
    series: Any = None
    time: Any = None
    lead: int = 0
    data: Any = None


class Timeline(NamedTuple):
    """``order`` sorts some rows by series and time. The other arrays are as given."""

    order: Indices
    series: Coded
    seconds: Floats | None
    are_dates: bool

    @classmethod
    def of(cls, scores: Column, series: Any, time: Any, data: Any) -> "Timeline":
        coded = Coded(np.zeros(len(scores), dtype=np.intp), [""])
        if series is not None:
            column = take_vector(series, "series", data)
            require_same_length(scores, column)
            coded = complete_codes(column, encode(column), remedy=_EVERY_ROW)
            coded = with_usual_spellings(coded)
        order = order_by_code(coded.codes, len(coded.classes))
        if time is None:
            return cls(order, coded, None, are_dates=False)
        column = take_vector(time, "time", data)
        require_same_length(scores, column)
        seconds, are_dates = as_seconds(column)
        goes_back = (np.diff(seconds[order]) < 0) & (np.diff(coded.codes[order]) == 0)
        if goes_back.any():
            order = np.lexsort((seconds, coded.codes))
        return cls(order, coded, seconds, are_dates)


def places_in(series: Indices) -> Indices:
    """For sorted rows, how many of its series come before each."""
    firsts = np.flatnonzero(np.diff(series, prepend=-1))
    sizes = np.diff(firsts, append=len(series))
    return (np.arange(len(series)) - np.repeat(firsts, sizes)).astype(np.int32)


@dataclass(frozen=True, kw_only=True)
class EventData(CheckedData):
    """Rows in order of series and time. ``is_onset`` marks the first row of each event. If events
    were listed, ``started`` has at those rows the time at which they began."""

    scores: Array
    truth: Bools
    is_onset: Bools
    series: Coded
    seconds: Floats | None
    lead: int
    started: Floats | None = None
    are_dates: bool = False
    series_column: str | None = None
    time_column: str | None = None

    @property
    def truth_by_unit(self) -> tuple[int, int, bytes]:
        return self.origin.rows, self.lead, self.onsets.tobytes()

    @cached_property
    def place(self) -> Indices:
        return places_in(self.series.codes)

    @cached_property
    def onsets(self) -> Indices:
        return np.flatnonzero(self.is_onset)

    @cached_property
    def windows(self) -> tuple[Indices, Indices]:
        """For each event, the first and the last row at which an alarm catches it."""
        goes_on = np.append(self.truth[1:] & ~self.is_onset[1:], False)
        early = np.minimum(self.place[self.onsets], self.lead)
        return self.onsets - early, np.flatnonzero(self.truth & ~goes_on)

    @cached_property
    def is_in_window(self) -> Bools:
        first, last = (np.bincount(ends, minlength=len(self.truth)) for ends in self.windows)
        return np.asarray(first.cumsum() - last.cumsum() + last > 0)

    @cached_property
    def lengths(self) -> Indices:
        """Of each series."""
        return np.diff(np.flatnonzero(self.place == 0), append=len(self.place))

    @cached_property
    def has_blocks(self) -> bool:
        """Whether its units are stretches of a few series, and not whole ones."""
        return self.clusters is None and len(self.lengths) < MIN_SERIES

    @cached_property
    def unit(self) -> Indices:
        """For each row, the independent unit that it is resampled with."""
        n_rows = len(self.place)
        if self.has_blocks:
            return np.arange(n_rows) * min(N_BLOCKS, n_rows) // n_rows
        codes = (self.clusters or self.series).codes
        return np.asarray(((np.bincount(codes) > 0).cumsum() - 1)[codes] % MAX_UNITS)

    @cached_property
    def n_units(self) -> int:
        return int(self.unit.max()) + 1

    @cached_property
    def exposure(self) -> Floats:
        """Shape (3, units): rows, series and days. A series lasts one more step than it spans."""
        shares = np.repeat(1 / self.lengths, self.lengths)
        days = np.full(len(shares), np.nan)
        if self.seconds is not None:
            lasts = self.lengths.cumsum() - 1
            days = np.diff(self.seconds, append=0) / SECONDS_A_DAY
            spans = self.seconds[lasts] - self.seconds[lasts - self.lengths + 1]
            days[lasts] = spans / np.maximum(self.lengths - 1, 1) / SECONDS_A_DAY
        return np.array([np.bincount(self.unit, part) for part in (None, shares, days)], float)

    def delays(self, event: Indices, row: Indices) -> Floats:
        """From events' onsets to alarms: in minutes, or with no times in rows. Early is 0."""
        onset = self.onsets[event]
        if self.seconds is None:
            return np.asarray(np.maximum(row - onset, 0.0))
        started = self.seconds if self.started is None else self.started
        return np.asarray((self.seconds[row] - started[onset]).clip(0) / 60)


def read_events(events: Events, options: Options) -> EventData:
    table = options.data if events.data is None else events.data
    is_listed = events.y_true is None or column_names(events.y_true) is not None
    given = {"y_score": events.y_score, "series": events.series, "time": events.time}
    given |= {"by": options.by, "groups": options.groups}
    given |= {} if is_listed else {"y_true": events.y_true}
    require_same_order(given | {"data": table})
    options = replace(options, data=in_memory(table, list(given.values())))
    scores = as_numbers(take_vector(events.y_score, "y_score", options.data))
    side = side_columns(options)
    require_rows(scores, scores, *side.values())
    timeline = Timeline.of(scores, events.series, events.time, options.data)
    _refuse_spreadsheet_days(timeline)
    origin = Origin(len(scores), pos_label=True, score_column=_name(events.y_score, scores))
    truth = np.zeros(len(scores), dtype=bool)
    if not is_listed:
        labels = take_vector(events.y_true, "y_true", options.data)
        require_same_length(labels, scores)
        complete_codes(labels, encode(labels), remedy=_EVERY_ROW)
        truth, _, positive, _ = read_truth(labels, [], options)
        origin = replace(origin, pos_label=positive, label_column=labels.name)
    unsorted = EventData(
        scale=score_scale(scores, _EVERY_ROW),
        origin=origin,
        scores=scores.values,
        truth=truth,
        is_onset=truth,
        series=timeline.series,
        seconds=timeline.seconds,
        lead=whole_number("lead", events.lead, 0),
        are_dates=timeline.are_dates,
        series_column=_name(events.series),
        time_column=_name(events.time),
    ).with_side_columns(side, None)
    data = unsorted.take(timeline.order)
    is_first = data.place == 0
    for option, keys in (("by", data.segments), ("groups", data.clusters)):
        if keys is not None and (np.diff(keys.codes)[~is_first[1:]] != 0).any():
            raise InputError(Option(option), " must be the same throughout each series.")
    if events.series is None:
        data = _as_one_series(data)
    if events.y_true is not None and is_listed:
        listing = in_memory(events.y_true, ["*"])
        zone = None if events.time is None else has_zone(events.time, options.data)
        if events.series is None:
            _require_one_series(listing, column_names(table) or ())
        return _with_listed_events(data, listing, rows_have_zone=zone)
    return replace(data, is_onset=data.truth & (is_first | ~np.roll(data.truth, 1)))


def _as_one_series(data: EventData) -> EventData:
    """Times that mostly repeat come from a coarse clock, or from series that nobody named. In
    the second case a row's label is more like that of the row one time later than the next row's.
    """
    if data.seconds is None:
        return data
    repeats = round(len(data.seconds) / (np.count_nonzero(np.diff(data.seconds)) + 1))
    if repeats < 2:
        return data
    cause = f"Each time has about {repeats:,} rows"
    flips = [np.count_nonzero(data.truth[lag:] != data.truth[:-lag]) for lag in (1, repeats)]
    if flips[0] > 2 * flips[1] > 0:
        remedy = ", which seem to be of several series. Name their column in "
        raise InputError(cause, remedy, Option("series"))
    note = Message(cause, ", taken as one series. If they are of several, give ", Option("series"))
    cautions = (*data.origin.cautions, Caution("read_as", note))
    return replace(data, origin=replace(data.origin, cautions=cautions))


def _require_one_series(listing: Any, columns_of_rows: Iterable[str]) -> None:
    """Or else every series' events would be laid onto the rows of one."""
    shared = {"series", *map(near_key, columns_of_rows)} - {"start", "end"}
    for name in column_names(listing) or ():
        if near_key(name) in shared and len(encode(take_vector(name, name, listing)).classes) > 1:
            raise InputError(
                f"The events have several values of {quoted(name)}. If all are of one series, "
                "remove that column. Otherwise name each row's in ",
                Option("series"),
            )


def _name(given: Any, column: Column | None = None) -> str | None:
    name = given if isinstance(given, str) else getattr(given, "name", column and column.name)
    return name if isinstance(name, str) and name else None


def _with_listed_events(data: EventData, table: Any, *, rows_have_zone: bool | None) -> EventData:
    """Events that overlap are one. One that falls between two rows is at the later of them,
    unless those are the two sides of an outage."""
    names = {near_key(name): name for name in column_names(table) or ()}
    series_name = names.get(near_key(data.series_column or "series"), names.get("series"))
    has_many = len(data.lengths) > 1
    if not {"start", "end"} <= names.keys() or (has_many and series_name is None):
        wanted = ["start", "end", *[data.series_column or "series"] * has_many]
        raise InputError(
            f"A table of events needs the columns {listed(wanted)}, and has "
            f"{listed(names.values())}."
        )
    ends = [as_seconds(take_vector(names[end], end, table)) for end in ("start", "end")]
    (start, are_dates), (end, _) = ends
    if len(start) and any(dates != data.are_dates for _, dates in ends):
        kinds = ("dates", "numbers")[:: 1 if are_dates else -1]
        fault = f"The events' ends are {kinds[0]}, and the rows' times {kinds[1]}."
        raise InputError(f"{fault} Give both alike, with each row's ", Option("time"))
    if {rows_have_zone, has_zone(names["start"], table)} == {True, False}:
        sides = ("rows", "events")[:: 1 if rows_have_zone else -1]
        raise InputError(
            f"The {sides[0]}' times have a zone, and the {sides[1]}' have none, so they may be "
            "hours apart. Give both a zone, or neither."
        )
    if (end < start).any():
        raise InputError(
            f"{counted((end < start).sum(), 'event')} end before they start. Swap them."
        )
    series = np.zeros(len(start), dtype=np.intp)
    if series_name is not None and data.series.classes != [""]:
        column = take_vector(series_name, "series", table)
        of_events = complete_codes(column, encode(column), remedy="Fill it in.")
        places = match_names(of_events.classes, data.series.classes)
        series = np.array([-1 if place is None else place for place in places])[of_events.codes]
    times = data.place if data.seconds is None else data.seconds
    truth, is_onset = np.zeros((2, len(times)), dtype=bool)
    started = np.zeros(len(times))
    steps = np.diff(times)[data.place[1:] > 0]
    longest_step = OUTAGE * np.median(steps[steps > 0]) if steps.any() else np.inf
    n_outside, reached = 0, -1
    for event in np.lexsort((start, series)):
        begin, stop = data.series.codes.searchsorted([series[event], series[event] + 1])
        of_series = times[begin:stop]
        if begin == stop or end[event] < of_series[0] or start[event] > of_series[-1]:
            n_outside += 1
            continue
        first = begin + of_series.searchsorted(start[event])
        last = max(begin + of_series.searchsorted(end[event], side="right") - 1, first)
        if times[first] > end[event] and times[first] - times[first - 1] > longest_step:
            n_outside += 1
            continue
        if first > reached:
            is_onset[first] = True
            started[first] = max(start[event], of_series[0])
        truth[first : last + 1] = True
        reached = max(reached, last)
    if n_outside and not truth.any():
        raise InputError("No event falls within its series' rows. Check their names and times.")
    message = f"Left out {counted(n_outside, 'event')} outside their series' rows, or in an outage."
    cautions = data.origin.cautions + (Caution("read_as", message),) * bool(n_outside)
    origin = replace(data.origin, cautions=cautions)
    return replace(data, truth=truth, is_onset=is_onset, started=started, origin=origin)


def _refuse_spreadsheet_days(timeline: Timeline) -> None:
    """Numbers are taken as seconds, so a spreadsheet's dates would inflate every rate."""
    if timeline.seconds is None or timeline.are_dates:
        return
    first, last = timeline.seconds.min(), timeline.seconds.max()
    if SPREADSHEET_DAYS[0] <= first and last < SPREADSHEET_DAYS[1]:
        raise InputError(
            f"The times run from {first:g} to {last:g}, so they may be a spreadsheet's dates. "
            "Write them as dates, such as 2026-03-01 14:30. If they are seconds, count from 0."
        )
