"""An alarm rule in words and pictures: events caught, how late, and false alarms in time."""

from collections.abc import Iterator

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.data.events import EventData
from cutline.measures.counts import EventCounts
from cutline.messages import counted, format_count, quoted
from cutline.report.summary import Chart, Mark, Scale
from cutline.rules.alarms import AlarmRule
from cutline.tally.alarms import over_windows

N_SERIES_SHOWN = 3
# A series is drawn as the highest score in each of so many stretches.
N_STRETCHES = 240
_MINUTES = {"day": 1440, "hour": 60, "minute": 1, "second": 1 / 60}


def duration(minutes: float) -> str:
    """In the largest unit of which there are two."""
    unit = next((name for name, size in _MINUTES.items() if minutes >= 2 * size), "second")
    return f"{format_count(float(f'{minutes / _MINUTES[unit]:.2g}'))} {unit}s"


def in_words(data: EventData, total: EventCounts, delays: Floats) -> Iterator[str]:
    is_timed = data.seconds is not None
    watched = duration(1440 * total.days) if is_timed else counted(total.rows, "row")
    alarms = f"no false alarm in {watched}"
    if total.fp:
        between = counted(total.rows / total.fp, "row")
        between = duration(1440 * total.days / total.fp) if is_timed else between
        alarms = f"one false alarm in {between} ({total.fp:,.0f} in {watched})"
    if len(data.lengths) > 1:
        alarms += f", over {len(data.lengths):,} series"
    if not total.positives:
        yield f"Here it raises {alarms}."
    else:
        late = ""
        if len(delays):
            median = float(np.median(delays))
            late = duration(median) if is_timed else counted(median, "row")
            late = f", a median of {late} in" if median else ", half or more of them at once"
        caught = f"{total.tp:,.0f} of {counted(total.positives, 'event')}"
        yield f"Here it catches {caught}{late}, with {alarms}."


def notes(data: EventData) -> Iterator[str]:
    if data.seconds is not None and not data.are_dates:
        yield "Times are taken as seconds."
    if data.has_blocks:
        series = "this series" if len(data.lengths) == 1 else "these same series"
        yield f"Intervals are from {data.n_units} blocks of rows, and are for more of {series}."


def trade_off(data: EventData, by_cut: EventCounts, total: EventCounts) -> Chart:
    """The most events that any threshold catches with up to so many false alarms.

    ``by_cut`` is for the rule's own durations. Neither count is monotone in the threshold, since
    alarms run together, so the cuts that others beat are left out.
    """
    is_timed = data.seconds is not None and total.days > 0
    exposure, per_exposure = (
        (total.days, "a day") if is_timed else (total.rows / 1000, "in 1,000 rows")
    )
    ranked = by_cut.at(np.lexsort((by_cut.tp, by_cut.fp)))
    shown = ranked.at(np.diff(np.maximum.accumulate(ranked.tp), prepend=-1) > 0)
    furthest = max(min(shown.fp.max(), 10 * max(total.fp, total.positives)), 1.2 * total.fp, 1)
    false_alarms = np.r_[shown.fp.repeat(2)[1:], max(furthest, shown.fp[-1])] / exposure
    marks = [
        Mark("line", false_alarms, shown.tp.repeat(2) / total.positives, "main", "best thresholds"),
        Mark(
            "dots", [total.fp / exposure], [total.tp / total.positives], "second large", "this rule"
        ),
    ]
    return Chart(
        "Events caught against false alarms",
        "The nearer the top left corner, the better.",
        Scale(f"false alarms {per_exposure}", 0, furthest / exposure),
        Scale("share of events caught", 0, 1, is_share=True),
        marks,
    )


def some_series(data: EventData, starts: Bools, rule: AlarmRule) -> Iterator[Chart]:
    """Those with the most events, and then the most alarms.

    The line is the score that has lasted for ``hold`` rows, since that is what meets the threshold.
    """
    threshold = rule.threshold
    sign = 1.0 if rule.direction == "higher" else -1.0
    axis = "score" if rule.hold == 1 else f"score held for {rule.hold:,} rows"
    firsts = np.flatnonzero(data.place == 0)
    n_events, n_alarms = (
        np.add.reduceat(marks, firsts, dtype=int) for marks in (data.is_onset, starts)
    )
    for series in np.lexsort((-n_alarms, -n_events))[:N_SERIES_SHOWN]:
        rows = slice(firsts[series], firsts[series] + data.lengths[series])
        name = data.series.classes[data.series.codes[rows.start]]
        edges = np.unique(
            np.linspace(0, rows.stop - rows.start, N_STRETCHES, endpoint=False).astype(int)
        )
        signed = sign * data.scores[rows].astype(float)
        (held,) = over_windows(np.minimum, signed - signed.min(), data.place[rows], [rule.hold])
        scores = sign * (np.maximum.reduceat(held, edges) + signed.min())
        has_event, has_true, has_false = (
            np.logical_or.reduceat(marks[rows], edges)
            for marks in (data.truth, starts & data.is_in_window, starts & ~data.is_in_window)
        )
        up = Scale.holding(axis, scores, threshold)
        is_shaded = has_event | np.r_[False, has_event[:-1]]
        marks = [
            Mark("area", edges, np.where(is_shaded, up.high, np.nan), "third", "event", up.low),
            Mark("line", edges, scores, "other"),
            Mark("dashes", edges[[0, -1]], [threshold] * 2, "main", "threshold"),
            Mark("dots", edges[has_true], scores[has_true], "main large", "alarm in an event"),
            Mark("dots", edges[has_false], scores[has_false], "second large", "false alarm"),
        ]
        title = "The series" if name == "" else f"Series {quoted(name)}"
        yield Chart(title, "", Scale("row", 0, max(edges[-1], 1)), up, marks)
