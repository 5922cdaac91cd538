"""What `monitor` returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from cutline.arrays import Floats
from cutline.data.values import Label
from cutline.inference.estimate import Estimate
from cutline.measures.measure import in_words
from cutline.messages import (
    Message,
    counted,
    format_share,
    format_value,
)
from cutline.monitoring.incident import Incident
from cutline.monitoring.reading import Assumption, Reading
from cutline.monitoring.reference import EPSILON
from cutline.report.explorer import share_scale
from cutline.report.pictures import MAX_BARS, flag_rate_chart
from cutline.report.result import Result
from cutline.report.summary import Bar, Bars, Chart, Grid, LazyRows, Mark, Picture, Scale, Summary
from cutline.report.tables import as_csv
from cutline.rules import BaseRule, Finding
from cutline.tally.disclosure import MIN_GROUP_ROWS

ASSUMED: dict[Assumption | None, str] = {
    "prevalence": "Estimates assume that each class scores as it did, and only their shares moved.",
    "calibration": "Estimates assume that a score means the same chance of a positive as it did.",
    None: "Intervals allow for another share of positives (label shift), or for other rows whose "
    "scores mean what they did (covariate shift).",
}
NOT_COVERED = "A model that has become worse is not allowed for: only labels can show that."
COLUMNS: dict[Assumption, str] = {
    "prevalence": "if only the share of positives moved",
    "calibration": "if scores mean what they did",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Watch(Result, Reading):
    """A rule on new scores. It is the `Reading` of all the rows, with those of its parts.

    Attributes
    ----------
    rule : BaseRule
        The rule that was monitored.
    periods, groups : tuple of Reading
        With ``time``, one for each period, in order; with ``by``, one for each group.
    incidents : tuple of Incident
        When and where the scores moved. Those that have not ended come first.
    findings : tuple of Finding
        What the user should know. Each alarm is a grave one.

    Examples
    --------
    >>> rule = cutline.tune([0, 0, 0, 1] * 100, [0.1, 0.2, 0.3, 0.9] * 100)
    >>> watch = cutline.monitor(rule, [0.1, 0.2, 0.3, 0.9] * 50)
    >>> watch.flag_rate, watch.alarm
    (0.25, False)
    """

    rule: BaseRule
    periods: tuple[Reading, ...] = ()
    groups: tuple[Reading, ...] = ()
    incidents: tuple[Incident, ...] = ()
    findings: tuple[Finding, ...] = ()
    # The periods, with any that have no rows, and what one is called.
    _timeline: tuple[Label | None, ...] = ()
    _unit: str = "period"
    # The periods in which labels show the rule to have failed.
    _failed: tuple[Label | None, ...] = ()
    # The periods with a day of stuck scores, or in which most rows have no score.
    _outages: tuple[Label | None, ...] = ()
    # The groups whose rows stopped coming, each with its last period.
    _stopped: Mapping[Label | None, Label | None] = field(default_factory=dict)

    _made_by: ClassVar[str] = "monitor"

    @property
    def alarm(self) -> bool:
        """Whether anything calls for a look. With no change, it is true in about 5% of runs."""
        return any(finding.grave for finding in self.findings)

    @property
    def by(self) -> dict[Any, Reading]:
        """Each group's reading, by its name."""
        return {group.name: group for group in self.groups}

    def _content(self) -> dict[str, object]:
        both = {name: self.assuming(name)._measures for name in COLUMNS if self.has_labels}
        return self._record() | {
            "alarm": self.alarm,
            "assumptions": both,
            "retuning": self.retuning,
            "confidence_level": self._sampling.confidence_level,
            "periods": [period._record() for period in self.periods],
            "by": {group.name: group._record() for group in self.groups},
            "incidents": self.incidents,
            "failed_periods": self._failed,
            "findings": self.findings,
        }

    def _numbers(self) -> dict[str, float | Estimate | None]:
        names = "rows", "flag_rate", "expected_flag_rate", "shift", "alarm"
        return {**self._measures, **{name: getattr(self, name) for name in names}}

    def _records(self) -> list[dict[str, object]]:
        parts = {"all": [self], "period": self.periods, "group": self.groups}
        return [
            {"part": kind} | _flat(reading)
            for kind, readings in parts.items()
            for reading in readings
        ]

    def summary(self) -> Summary:
        """The result in words and tables."""
        # The first alarm leads: its first sentence says what happened, and the rest what to do.
        first = next((finding for finding in self.findings if finding.grave), None)
        headline, advice = "No change beyond chance", []
        if first:
            fact, *remedy = Message(first.worded).parts
            headline, advice = str(fact).rstrip(". "), [Message(*remedy)]
        grids = [self._estimates_grid()] if self.has_labels else []
        if self.periods:
            latest = self._alarms_first(self.periods[::-1])
            grids.append(self._grid("period", ": any that alarmed, then the latest", latest))
        if self.groups:
            grids.append(self._groups_grid())
        gaps = [
            finding
            for finding in self.findings
            if finding.code == "periods_missing" and not finding.grave
        ]
        advice += [Message(finding.message) for finding in gaps]
        others = [finding for finding in self.findings if finding not in (first, *gaps)]
        return Summary(headline, [*advice, *self._sentences()], grids, others, list(self._notes()))

    def _pictures(self) -> Iterator[Picture]:
        if len(self.periods) > 1:
            yield from _over_time(
                self._timeline, self.periods, list(map(self._alarm_in, self.periods))
            )
        yield from _then_and_now(self, self._groups_for_page)

    def _alarm_in(self, reading: Reading) -> str:
        """Why a period or a group raised an alarm, if it did."""
        is_period = reading in self._period_set
        causes = {
            "scores moved": reading.change != "none",
            "labels fell": is_period and reading.name in self._failed,
            "outage": is_period and reading.name in self._outages,
            "rows stopped": not is_period and reading.name in self._stopped,
        }
        return ", ".join(cause for cause, holds in causes.items() if holds)

    @cached_property
    def _period_set(self) -> frozenset[Reading]:
        return frozenset(self.periods)

    def _alarms_first(self, readings: Sequence[Reading]) -> list[Reading]:
        return sorted(readings, key=lambda reading: not self._alarm_in(reading))

    @property
    def _groups_for_page(self) -> list[Reading]:
        """The groups, without those so small that their counts could identify a person."""
        return [group for group in self._alarms_first(self.groups) if group.rows >= MIN_GROUP_ROWS]

    def _groups_grid(self) -> Grid:
        grid = self._grid("group", "", self._alarms_first(self.groups))
        if not (n_tiny := len(self.groups) - len(self._groups_for_page)):
            return grid
        left_out = f", without {counted(n_tiny, 'group')} of under {MIN_GROUP_ROWS} rows"
        return replace(grid, on_page=self._grid("group", left_out, self._groups_for_page))

    def _sentences(self) -> Iterator[str]:
        yield (
            f"The rule is to {self.rule.describe(self.rule.score_column or 'score')}. In all, it "
            f"{self.rule._verb}s {format_share(self.flag_rate)} of {counted(self.rows, 'row')}, "
            f"where tuning led one to expect {format_share(self.expected_flag_rate)}."
        )
        yield from self._retuning_words()

    def _notes(self) -> Iterator[str]:
        if not self.has_labels:
            yield "The rule was made without labels, so nothing is known of precision or recall."
            return
        if self._estimated.uses_labels:
            yield (
                f"Which rows have the {counted(self.labelled, 'label')} is taken to depend on the "
                "score, the group and the period alone. Where labels are few, the scores stand in."
            )
        yield f"{ASSUMED[self.assume]} {NOT_COVERED}"

    def _retuning_words(self) -> Iterator[str]:
        if (
            self.change != "prevalence"
            or self.assume != "prevalence"
            or not (better := self.retuning)
        ):
            return
        name = self._goal.measure.words
        if better.is_needed:
            wanted = " and ".join(constraint.words for constraint in self._goal.constraints)
            yield f"To meet {wanted} again, move the threshold to about {better.threshold:.4g}."
        elif better.gain > 0.005 * abs(better.value):
            yield (
                f"Retuning would move the threshold to about {better.threshold:.4g}, and improve "
                f"{name} by about {format_value(better.gain)}."
            )
        else:
            yield f"Retuning would gain next to nothing in {name}."

    def _estimates_grid(self) -> Grid:
        columns = {"estimate": self._measures}
        first, second = (self.assuming(name)._measures for name in COLUMNS)
        if not self.assume and any(abs(first[n].value - second[n].value) > 0.02 for n in first):
            columns = dict(zip(COLUMNS.values(), (first, second), strict=True))
        rows = [
            [in_words(name), *(str(column[name]) for column in columns.values())] for name in first
        ]
        return Grid(
            f"Estimates, each with its {self._sampling.interval_name}", ["", *columns], rows
        )

    def _grid(self, noun: str, order: str, readings: Sequence[Reading]) -> Grid:
        names = [measure.name for measure in self._usual_measures] if self.has_labels else []

        def row_at(place: int) -> list[str]:
            part = readings[place]
            return [
                str(part.name),
                f"{part.rows:,}",
                format_share(part.flag_rate),
                format_share(part.expected_flag_rate),
                *(format_value(part._measures[name].value) for name in names),
                self._alarm_in(part),
            ]

        def csv() -> str:
            records = list(map(_flat, readings))
            figures = (list(record.values()) for record in records)
            return as_csv([list(records[0]), *figures] if records else [])

        return Grid(
            f"By {noun}{order}",
            [noun, "rows", "flagged", "expected", *names, "alarm"],
            LazyRows(len(readings), row_at),
            is_long=True,
            csv=csv,
        )


def _flat(reading: Reading) -> dict[str, object]:
    record = reading._record()
    record["name"] = None if reading.name is None else str(reading.name)
    del record["measures"]
    for name, estimate in reading._measures.items():
        record |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    return record


def _then_and_now(whole: Reading, groups: Sequence[Reading]) -> Iterator[Picture]:
    largest = max(whole._strata, key=lambda stratum: stratum.rows.sum())
    then = largest.reference.summary
    if len(then.edges) > 1:
        # A summary has no empty bin.
        now = replace(then, weights=tuple((largest.rows + EPSILON).tolist()))
        threshold = then.edges[min(max(then.cut, 1), len(then.edges)) - 1]
        chart = flag_rate_chart(
            "The scores, then and now", {"in tuning": then, "now": now}, threshold
        )
        caption = "If nothing has changed, the lines lie together."
        caption += " This is for the largest group." if len(whole._strata) > 1 else ""
        yield replace(chart, caption=caption)
    bars = []
    for group in groups[: MAX_BARS // 2]:
        name = f"{group.name}, "
        tone = "main" if group.change == "none" else "second"
        bars.append(Bar(f"{name}now", group.flag_rate, format_share(group.flag_rate), tone=tone))
        expected = group.expected_flag_rate
        bars.append(Bar(f"{name}expected", expected, format_share(expected), tone="other"))
    if bars:
        yield Bars("Share of rows flagged", "", bars)


def _over_time(
    timeline: Sequence[Label | None], periods: Sequence[Reading], alarms: Sequence[str]
) -> Iterator[Chart]:
    places = {name: place for place, name in enumerate(timeline)}
    xs = np.arange(len(timeline))

    def with_gaps(values: Sequence[Sequence[float]]) -> Floats:
        lines = np.full((len(timeline), len(values[0])), np.nan)
        lines[[places[period.name] for period in periods]] = values
        return lines.T

    across = Scale("", 0, len(timeline) - 1, names=list(map(str, timeline)))
    rates, expected, moved = with_gaps(
        [
            (period.flag_rate, period.expected_flag_rate, bool(alarm))
            for period, alarm in zip(periods, alarms, strict=True)
        ]
    )
    marks = [
        Mark("dashes", xs, expected, "other", "expected"),
        Mark("line", xs, rates, "main", "flagged"),
    ]
    if (moved == 1).any():
        marks.append(Mark("dots", xs[moved == 1], rates[moved == 1], "second large", "alarm"))
    up = Scale.holding("share of rows", 0, 1.1 * rates, 1.1 * expected, is_share=True)
    yield Chart("Flags over time", "", across, up, marks)
    if all(period.has_labels for period in periods):
        values, lows, highs = with_gaps([astuple(reading["precision"]) for reading in periods])
        marks = [
            Mark("area", xs, highs, "main", "range of chance", floor=lows),
            Mark("line", xs, values, "main"),
        ]
        caption = "The share of flags that are right, as estimated."
        yield Chart("Precision over time", caption, across, share_scale("precision"), marks)
