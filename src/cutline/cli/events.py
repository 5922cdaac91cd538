"""From the flags for alarms in time to `Events`."""

from collections.abc import Mapping, Sequence
from typing import Any

from cutline.cli.flags import FileFlags, Format, ObjectFlags
from cutline.cli.selection import Scores, Selection, named_or_guessed, opened
from cutline.data.events import Events
from cutline.errors import InputError


def wants_events(objects: ObjectFlags) -> bool:
    return bool(objects.events or objects.series or objects.lead is not None)


def listed_events(objects: ObjectFlags) -> dict[str, Any] | None:
    """The table of --truth, with its ends as times and its series as names."""
    if objects.truth is None:
        return None
    with opened(str(objects.truth), Format(), ["start", "end"]) as table:
        columns = Selection(table)
        for name in table.own_columns:
            (columns.timestamps if name.casefold() in ("start", "end") else columns.keys)(name)
        return columns.collected()


def as_events(
    columns: Selection, truth: Any, scores: Sequence[Any], objects: ObjectFlags, time: str | None
) -> list[Events]:
    """One for each system. Its columns are selected already, but for the series."""
    series = objects.series and columns.keys(objects.series)
    data, lead = columns.collected(), objects.lead or 0
    return [
        Events(truth, score, series=series, time=time, lead=lead, data=data) for score in scores
    ]


def without_labels(
    flags: FileFlags,
    objects: ObjectFlags,
    scores: Sequence[Scores | None],
    given: Mapping[str, Any],
) -> tuple[list[Events], dict[str, Any]]:
    """For a file whose events are listed apart, or that has none: them, and the other options."""
    if any(isinstance(score, list) for score in scores):
        raise InputError("Alarms are on one score. Give --score once.")
    options = dict(given)
    time = options.pop("time", None)
    taken = [objects.series, time, options.get("by"), options.get("groups")]
    with opened(flags.file, flags, [*map(str, filter(None, scores)), *taken]) as table:
        columns = Selection(table)
        named = (
            named_or_guessed(table, "score", str(score) if score else None, *taken)
            for score in scores
        )
        names = list(map(columns.numbers, named))
        options |= {
            name: columns.keys(options[name]) for name in ("by", "groups") if name in options
        }
        time = time and columns.timestamps(time)
        listing = listed_events(objects)
        # A column that both files have may be of series that were not named.
        for name in set(listing or ()).intersection(table.own_columns).difference([*names, time]):
            columns.keys(name)
        return as_events(columns, listing, names, objects, time), options
