"""What `monitor` returns, and its findings. The grave ones are the alarms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutline.inference.estimate import Estimate
from cutline.measures.measure import in_words
from cutline.messages import (
    Message,
    Option,
    Wording,
    counted,
    format_share,
    format_value,
    listed,
    quoted,
)
from cutline.monitoring.estimating import Assumption
from cutline.monitoring.reading import Reading
from cutline.report.charts import Bar, Bars, Chart, Mark, Picture, Scale
from cutline.report.explorer import share_scale
from cutline.report.pictures import MAX_BARS
from cutline.report.result import Result
from cutline.report.summary import Grid, Summary
from cutline.rules import BaseRule, Finding

ASSUMED: dict[Assumption, str] = {
    "prevalence": "Estimates assume that each class scores as it did, and only their shares moved.",
    "calibration": "Estimates assume that a score means the same chance of a positive as it did.",
}
CHANGES = {
    "none": "No change beyond chance",
    "prevalence": "The share of positives has moved",
    "scores": "The scores have moved",
}
IN_TABLES = {"none": "", "prevalence": "share of positives", "scores": "scores"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Watch(Result, Reading):
    """A rule on new scores. It is the `Reading` of all the rows, with those of its parts.

    Attributes
    ----------
    rule : BaseRule
        The rule that was monitored.
    periods, groups : tuple of Reading
        With ``time``, one for each period, in order; with ``by``, one for each group.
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
    findings: tuple[Finding, ...] = ()

    _made_by: ClassVar[str] = "monitor"

    @property
    def alarm(self) -> bool:
        """Whether anything calls for a look. With no change, it is true in under 5% of runs."""
        return any(finding.grave for finding in self.findings)

    @property
    def by(self) -> dict[Any, Reading]:
        """Each group's reading, by its name."""
        return {group.name: group for group in self.groups}

    def _content(self) -> dict[str, object]:
        both = {name: self.assuming(name)._measures for name in ASSUMED if self.has_labels}
        return self._record() | {
            "alarm": self.alarm,
            "assumptions": both,
            "retuning": self.retuning,
            "confidence_level": self._sampling.confidence_level,
            "periods": [period._record() for period in self.periods],
            "by": {group.name: group._record() for group in self.groups},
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
        headline = CHANGES[self.change]
        if self.alarm and self.change == "none":
            is_partial = any(part.change != "none" for part in (*self.periods, *self.groups))
            headline = "Some of the scores have moved" if is_partial else "The rule needs a look"
        grids = [self._estimates_grid()] if self.has_labels else []
        grids += (
            [self._grid("period", ", the latest first", self.periods[::-1])] if self.periods else []
        )
        grids += (
            [self._grid("group", "", sorted(self.groups, key=lambda own: own.change == "none"))]
            if self.groups
            else []
        )
        return Summary(headline, list(self._sentences()), grids, self.findings)

    def _pictures(self) -> Iterator[Picture]:
        return of_monitoring(self, self.periods, self.groups)

    def _sentences(self) -> Iterator[str]:
        yield f"The rule is to {self.rule.describe(self.rule.score_column or 'score')}."
        yield (
            f"It flags {format_share(self.flag_rate)} of {counted(self.rows, 'row')}, where "
            f"{format_share(self.expected_flag_rate)} was expected."
        )
        points = f"{self.shift * 100:.2g}"
        yield f"At any other threshold, the two would differ by {points} points at most."
        if not self.has_labels:
            yield "The rule was made without labels, so nothing is known of precision or recall."
            return
        now = self.prevalence
        yield (
            f"About {format_share(now.value)} of the rows are positive ({format_share(now.low)} to "
            f"{format_share(now.high)}), against {format_share(self.tuned_prevalence)} in tuning."
        )
        yield ASSUMED[self.assumption]
        if self.labelled:
            yield f"They count {counted(self.labelled, 'label')}, not taken for a random sample."
        yield from self._retuning_words()

    def _retuning_words(self) -> Iterator[str]:
        if self.change != "prevalence" or (better := self.retuning) is None:
            return
        name = self._goal.measure.words
        if better.is_needed:
            wanted = " and ".join(each.words for each in self._goal.constraints)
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
        both = {name: self.assuming(name)._measures for name in ASSUMED}
        first, second = both.values()
        if any(abs(first[name].value - second[name].value) > 0.02 for name in first):
            columns = {
                "if only the share of positives moved": first,
                "if scores mean what they did": second,
            }
        rows = [[in_words(name), *(str(own[name]) for own in columns.values())] for name in first]
        return Grid(
            f"Estimates, each with its {self._sampling.interval_name}", ["", *columns], rows
        )

    def _grid(self, noun: str, order: str, readings: Sequence[Reading]) -> Grid:
        names = ["prevalence", "precision", "recall"] if self.has_labels else []
        rows = [
            [
                str(own.name),
                f"{own.rows:,}",
                format_share(own.flag_rate),
                format_share(own.expected_flag_rate),
                *(format_value(own._measures[name].value) for name in names),
                IN_TABLES[own.change],
            ]
            for own in readings
        ]
        return Grid(
            f"By {noun}{order}",
            [noun, "rows", "flagged", "expected", *names, "moved"],
            rows,
            is_long=True,
        )


def _flat(reading: Reading) -> dict[str, object]:
    record = reading._record()
    record["name"] = None if reading.name is None else str(reading.name)
    del record["measures"]
    for name, estimate in reading._measures.items():
        record |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    return record


def check_change(whole: Reading) -> Iterator[Finding]:
    rates = (
        f"The rule flags {format_share(whole.flag_rate)} of rows, where "
        f"{format_share(whole.expected_flag_rate)} was expected."
    )
    if whole.change == "prevalence":
        now = whole.assuming("prevalence").prevalence.value
        cause = (
            f"{rates} A share of positives of {format_share(now)}, where it was "
            f"{format_share(whole.tuned_prevalence)}, explains the new scores. To tune for it, "
            "give the old labelled rows and "
        )
        remedy = Option("prevalence", float(f"{min(max(now, 1e-6), 0.99):.2g}"))
        yield Finding("prevalence_moved", Message(cause, remedy, "."), grave=True)
    if whole.change == "scores":
        cause = "No other share of positives explains the new scores. " if whole.has_labels else ""
        yield Finding(
            "scores_moved",
            Message(
                f"{rates} {cause}If the model changed, move the rule with ",
                Wording("carry_over", "cutline carry-over"),
                ". Otherwise label a fresh ",
                Wording("sample", "cutline sample"),
                ", and tune again.",
            ),
            grave=True,
        )
    if whole.change == "scores" and whole.has_labels and whole.assume != "calibration":
        yield Finding(
            "interval_unreliable",
            "Neither assumption can be trusted. Each class's scores have moved, and only labels "
            "can tell whether a score still means the same chance.",
            grave=True,
        )


def check_parts(parts: Sequence[Reading], noun: str) -> Iterator[Finding]:
    if moved := [part.name for part in parts if part.change != "none"]:
        message = f"The scores differ from the tuning rows' in {noun} {listed(moved, most=5)}."
        yield Finding("part_moved", message, grave=True)
    if pooled := [part.name for part in parts if not any(s.comparable for s in part._strata)]:
        yield Finding(
            "groups_not_compared",
            f"The rule has no summary of its own for {listed(pooled, most=5)}, which may always "
            "have differed from the rest. They raise no alarm alone. Tune by group for that.",
        )


def check_arrived_labels(whole: Reading) -> Iterator[Finding]:
    if not whole.labelled:
        return
    if not whole.has_labels:
        message = Message(
            f"{counted(whole.labelled, 'label')} went unused: the rule was made without labels, "
            "so there is nothing to hold them against. If they are a random sample, judge the "
            "rule on them with ",
            Wording("evaluate.", "cutline evaluate."),
        )
        yield Finding("labels_unused", message)
    elif whole._estimated.ruled_out:
        yield Finding(
            "labels_contradict",
            "The labels rule out what the scores lead one to expect, however they were chosen. "
            "Scores no longer mean what they did. Label a fresh sample, and tune again.",
            grave=True,
        )
    elif whole._estimated.labels_disagree:
        yield Finding(
            "labels_disagree",
            "The labelled rows hold another share of positives than their scores suggest. Either "
            "they were picked by more than the score, or the model has changed. The intervals "
            "allow for both.",
        )


def check_band(action: str | None) -> Iterator[Finding]:
    if action is not None:
        yield Finding(
            "first_band_only",
            f"These figures are for the first band, {quoted(action)}. A move among the other "
            "bands' scores raises an alarm too.",
        )


def check_constraints(whole: Reading) -> Iterator[Finding]:
    """Those of a rule by group are for each group, unless it is joint."""
    if len(whole._strata) > 1 and not whole._goal.joint:
        return
    for constraint in whole._goal.constraints:
        found = whole[constraint.measure]
        is_missed = all(constraint.opposite.admits(end) for end in (found.low, found.high))
        if is_missed and not constraint.measure.counts_rows:
            yield Finding(
                "requirement_missed", f"The rule was tuned for {constraint}; now that is {found}."
            )


def of_monitoring(
    whole: Reading, periods: Sequence[Reading], groups: Sequence[Reading]
) -> Iterator[Picture]:
    if len(periods) > 1:
        yield from _over_time(periods)
    largest = max(whole._strata, key=lambda stratum: stratum.rows.sum())
    then = np.cumsum(largest.reference.shares)[:-1]
    if len(then) > 1:
        now = np.cumsum(largest.rows)[:-1] / largest.rows.sum()
        edges = largest.reference.summary.edges
        marks = [
            Mark("dashes", edges, then, "other", "in tuning"),
            Mark("line", edges, now, "main", "now"),
        ]
        up = Scale("share of rows flagged", float(then[0]) / 3, 1, is_share=True, is_log=True)
        caption = "If nothing has changed, the lines lie together."
        caption += " This is for the largest group." if len(whole._strata) > 1 else ""
        yield Chart(
            "The scores, then and now", caption, Scale.holding("threshold", edges), up, marks
        )
    shown = sorted(groups, key=lambda group: group.change == "none")[: MAX_BARS // 2] or [whole]
    bars = []
    for own in shown:
        name = "" if own.name is None else f"{own.name}, "
        tone = "main" if own.change == "none" else "second"
        bars.append(Bar(f"{name}now", own.flag_rate, format_share(own.flag_rate), tone=tone))
        expected = own.expected_flag_rate
        bars.append(Bar(f"{name}expected", expected, format_share(expected), tone="other"))
    yield Bars("Share of rows flagged", "", bars)


def _over_time(periods: Sequence[Reading]) -> Iterator[Chart]:
    xs = np.arange(len(periods))
    across = Scale("", 0, len(periods) - 1, names=[str(period.name) for period in periods])
    rates, expected = np.array([(own.flag_rate, own.expected_flag_rate) for own in periods]).T
    marks = [
        Mark("dashes", xs, expected, "other", "expected"),
        Mark("line", xs, rates, "main", "flagged"),
    ]
    if (moved := np.array([period.change != "none" for period in periods])).any():
        marks.append(Mark("dots", xs[moved], rates[moved], "second large", "changed beyond chance"))
    up = Scale.holding("share of rows", 0, 1.1 * rates, 1.1 * expected, is_share=True)
    yield Chart("Flags over time", "", across, up, marks)
    if all(period.has_labels for period in periods):
        values, lows, highs = np.array(
            [(e.value, e.low, e.high) for e in (p._measures["precision"] for p in periods)]
        ).T
        marks = [
            Mark("area", xs, highs, "main", "range of chance", floor=lows),
            Mark("line", xs, values, "main"),
        ]
        caption = "The share of flags that are right, as estimated."
        yield Chart("Precision over time", caption, across, share_scale("precision"), marks)
