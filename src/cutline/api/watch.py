"""What `monitor` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cutline.api.result import Result
from cutline.display.blocks import Grid, Summary
from cutline.display.charts import Picture
from cutline.display.pictures import of_monitoring
from cutline.measures.names import in_words
from cutline.messages import counted, format_share, format_value
from cutline.monitoring.estimating import Assumption
from cutline.monitoring.reading import Reading
from cutline.rules import BaseRule, Finding
from cutline.uncertainty.estimate import Estimate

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

    @property
    def alarm(self) -> bool:
        """Whether anything calls for a look. With no change, it is true in under 5% of runs."""
        return any(finding.grave for finding in self.findings)

    @property
    def by(self) -> dict[Any, Reading]:
        """Each group's reading, by its name."""
        return {group.name: group for group in self.groups}

    def _content(self) -> dict[str, object]:
        both = {name: self.assuming(name).measures for name in ASSUMED if self.has_labels}
        return self.record() | {
            "alarm": self.alarm,
            "assumptions": both,
            "retuning": self.retuning,
            "confidence_level": self.sampling.confidence_level,
            "periods": [period.record() for period in self.periods],
            "by": {group.name: group.record() for group in self.groups},
            "findings": self.findings,
        }

    def _numbers(self) -> dict[str, float | Estimate | None]:
        names = "rows", "flag_rate", "expected_flag_rate", "shift", "alarm"
        return {**self.measures, **{name: getattr(self, name) for name in names}}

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

    def pictures(self) -> Iterator[Picture]:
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
        name = self.goal.measure.words
        if better.is_needed:
            wanted = " and ".join(each.words for each in self.goal.constraints)
            yield f"To meet {wanted} again, move the threshold to about {better.threshold:.4g}."
        elif better.gain > 0.005 * abs(better.value):
            yield (
                f"Retuning would move the threshold to about {better.threshold:.4g}, and improve "
                f"{name} by about {format_value(better.gain)}."
            )
        else:
            yield f"Retuning would gain next to nothing in {name}."

    def _estimates_grid(self) -> Grid:
        columns = {"estimate": self.measures}
        both = {name: self.assuming(name).measures for name in ASSUMED}
        first, second = both.values()
        if any(abs(first[name].value - second[name].value) > 0.02 for name in first):
            columns = {
                "if only the share of positives moved": first,
                "if scores mean what they did": second,
            }
        rows = [[in_words(name), *(str(own[name]) for own in columns.values())] for name in first]
        return Grid(f"Estimates, each with its {self.sampling.interval_name}", ["", *columns], rows)

    def _grid(self, noun: str, order: str, readings: Sequence[Reading]) -> Grid:
        names = ["prevalence", "precision", "recall"] if self.has_labels else []
        rows = [
            [
                str(own.name),
                f"{own.rows:,}",
                format_share(own.flag_rate),
                format_share(own.expected_flag_rate),
                *(format_value(own.measures[name].value) for name in names),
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
    record = reading.record()
    record["name"] = None if reading.name is None else str(reading.name)
    del record["measures"]
    for name, estimate in reading.measures.items():
        record |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    return record
