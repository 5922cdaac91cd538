"""The table of a rule's parts beside their thresholds, and tables as CSV, Markdown or LaTeX."""

import csv
import io
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np

from cutline.arrays import Array
from cutline.atomic import write_text
from cutline.errors import InputError
from cutline.inference.baseline import Breakdown
from cutline.inference.estimate import Estimate
from cutline.measures import CATALOGUE, Goal, Measure
from cutline.measures.lookup import by_name
from cutline.messages import counted, format_count, format_value, inert_cell
from cutline.report.summary import Grid
from cutline.rules.sql import shortest
from cutline.tally.disclosure import MIN_GROUP_ROWS
from cutline.tally.tally import LARGEST_EXACT_INTEGER

MAX_IN_A_MATRIX = 20
FEW_PARTS = 8
_COUNTS = "rows", "positives", "flagged"
_TITLES = {
    "class": {
        "positives": "rows",
        "flagged": "chosen",
        "answered": "share answered",
    },
    "action": {"precision": "share that is positive", "recall": "share of all positives"},
}
_FOR_PAPERS = {".md": "pipe", ".tex": "latex_booktabs"}


@dataclass(frozen=True)
class PartsTable:
    """``estimates`` are by measure, if the parts have intervals. ``remarks`` are by column."""

    parts: Breakdown
    goal: Goal
    estimates: Mapping[str, Sequence[Estimate]] = field(default_factory=dict)
    remarks: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    asked: Sequence[Measure] = ()
    # The rates whose gaps between the groups are shown.
    gap_rates: Sequence[Measure] = ()

    @property
    def measures(self) -> list[Measure]:
        usual = CATALOGUE["precision"], CATALOGUE["recall"]
        if self.parts.values:
            return list(self.asked or (measure for measure, _ in self.parts.values))
        if self.parts.kind == "group":
            goal = self.goal.for_two_classes()
            relevant = [goal.measure, *(constraint.measure for constraint in goal.constraints)]
            relevant += [rate for constraint in goal.gaps for rate in constraint.gap.rates]
            relevant += self.gap_rates
            suited = [measure for measure in relevant if not measure.needs_bands]
            return list(by_name(*(self.asked or (*suited, *usual))).values())
        return list(usual) if self.parts.kind in ("score", "action") else [CATALOGUE["f1"], *usual]

    def values(self, measure: Measure) -> list[float]:
        if estimates := self.estimates.get(measure.name):
            return [estimate.value for estimate in estimates]
        for stored_measure, values in self.parts.values:
            if stored_measure is measure:
                return list(values)
        counts = self.parts.counts.at_prevalence(self.goal.prevalence)
        return list(measure(counts, self.goal.zero_division).tolist())

    @property
    def is_ranked(self) -> bool:
        """A few groups are easier to find by name."""
        kind = self.parts.kind
        return kind == "label" or (
            kind in ("group", "category", "class") and len(self.parts.names) > FEW_PARTS
        )

    @property
    def order(self) -> list[int]:
        """As shown. Parts with no positives have nothing to find, and so are not the worst."""
        if not self.is_ranked:
            return list(range(len(self.parts.names)))
        measure = self.measures[0]
        merits = measure.sign * np.array(self.values(measure))
        return list(np.lexsort((merits, self.parts.counts.positives == 0)).tolist())

    def columns(self) -> dict[str, list[object]]:
        """The figures, by column."""
        parts = self.parts
        counts = parts.counts
        if self.goal.prevalence is not None:
            counts = counts.at_prevalence(self.goal.prevalence).map(np.round)
        columns: dict[str, list[object]] = {parts.kind: list(map(str, parts.names))}
        if any(threshold is not None for threshold in parts.thresholds):
            title = "offset" if parts.are_offsets else "threshold"
            columns[title] = [
                None if threshold is None else float(threshold) for threshold in parts.thresholds
            ]
        sizes = {"rows": counts.total, "positives": counts.positives, "flagged": counts.flagged}
        if parts.rows:
            sizes = {"rows": np.array(parts.rows)}
        elif parts.kind == "action":
            sizes = {"rows": counts.flagged, "positives": counts.tp}
        elif parts.kind != "group":
            del sizes["rows"]
        columns |= {name: _whole_if_possible(size) for name, size in sizes.items()}
        if parts.answered:
            columns["answered"] = [None if math.isnan(share) else share for share in parts.answered]
        for measure in self.measures:
            columns[measure.name] = list(self.values(measure))
            if estimates := self.estimates.get(measure.name):
                columns[f"{measure.name}_low"] = [estimate.low for estimate in estimates]
                columns[f"{measure.name}_high"] = [estimate.high for estimate in estimates]
        columns |= {"rule": list(parts.rules)} if parts.rules else {}
        return columns | {
            name: list(remarks) for name, remarks in self.remarks.items() if any(remarks)
        }

    def for_page(self) -> "PartsTable":
        """The table without the groups so small that their counts could identify a person."""
        parts = self.parts
        if not any(parts.are_tiny):
            return self
        shown = np.logical_not(parts.are_tiny)
        return replace(
            self,
            parts=replace(
                parts,
                names=tuple(compress(parts.names, shown)),
                thresholds=tuple(compress(parts.thresholds, shown)),
                counts=parts.counts.map(lambda cell: cell[shown]),
                are_tiny=(),
                rows=tuple(compress(parts.rows, shown)),
                values=[
                    (measure, list(compress(column, shown))) for measure, column in parts.values
                ],
                rules=tuple(compress(parts.rules, shown)),
            ),
            estimates={
                name: list(compress(column, shown)) for name, column in self.estimates.items()
            },
            remarks={name: list(compress(column, shown)) for name, column in self.remarks.items()},
        )

    def csv(self) -> str:
        columns = self.columns()
        return as_csv([list(columns), *zip(*columns.values(), strict=True)])

    def grid(self, scope: str) -> Grid:
        columns = self.columns()
        words = {measure.name: measure.words for measure in self.measures}
        shown = {}
        for name, values in columns.items():
            if name in self.estimates:
                shown[words[name]] = list(map(str, self.estimates[name]))
            elif name in words or not name.endswith(("_low", "_high")):
                title = _TITLES.get(self.parts.kind, {}).get(name) or words.get(name, name)
                shown[title] = [_cell(name, value, self.goal) for value in values]
        rows = list(zip(*shown.values(), strict=True))
        rows = [rows[place] for place in self.order if not self.parts.is_action(place)]
        order = ", each alone" if self.parts.kind == "score" else ", worst first" * self.is_ranked
        title = f"By {self.parts.kind}{order}{scope}{reweighed(self.goal)}"
        on_page = None
        if tiny := sum(self.parts.are_tiny):
            left_out = f", without {counted(tiny, 'group')} of under {MIN_GROUP_ROWS} rows"
            on_page = self.for_page().grid(scope + left_out)
        return Grid(title, list(shown), rows, is_long=True, csv=self.csv, on_page=on_page)


def reweighed(goal: Goal) -> str:
    """For a title: counts are shown for the same population as the rates beside them."""
    return f", reweighed to {goal.prevalence * 100:.4g}% positives" if goal.prevalence else ""


def _whole_if_possible(counts: Array) -> list[object]:
    are_whole = (counts == counts.round()).all() and counts.max(initial=0) < LARGEST_EXACT_INTEGER
    return list((counts.astype(int) if are_whole else counts).tolist())


def _cell(column: str, value: object, goal: Goal) -> str:
    if not isinstance(value, float | int):
        return "" if value is None else str(value)
    if column == "threshold" and math.isinf(value):
        return "off" if (value > 0) == goal.descending else "any score"
    if column == "threshold":
        return shortest(value)
    return format_count(value) if column in _COUNTS else format_value(value)


def as_csv(rows: Sequence[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_for_spreadsheet, row) for row in rows)
    return text.getvalue()


def _for_spreadsheet(value: object) -> object:
    if isinstance(value, float) and math.isnan(value):
        # The word "nan" would make a column of numbers read as text.
        return None
    return inert_cell(value) if isinstance(value, str) else value


def class_matrix(parts: Breakdown, scope: str) -> list[Grid]:
    """Of many classes, those that are confused most."""
    if parts.matrix is None:
        return []
    wrong = parts.counts.fp + parts.counts.fn
    shown = np.sort(np.argsort(-wrong, kind="stable")[:MAX_IN_A_MATRIX])
    cells = parts.matrix[np.ix_(shown, shown)]
    names = [str(parts.names[place]) for place in shown]
    rows = [
        [name, *map(format_count, row)] for name, row in zip(names, cells.tolist(), strict=True)
    ]
    shades = cells / np.maximum(parts.counts.positives[shown, None], 1e-300)
    which = "" if len(shown) == len(parts.names) else f", the {len(shown)} most confused"
    title = f"True class (down) and chosen class (across){which}{scope}"
    are_true = [not parts.is_action(place) for place in shown]
    rows, shades = list(compress(rows, are_true)), shades[are_true]
    return [Grid(title, ["", *names], rows, shades=shades.round(2).tolist())]


def write_table(
    path: str | os.PathLike[str], figures: Sequence[Sequence[object]], shown: Grid
) -> None:
    """``figures`` has a header and rows, for CSV. A paper gets what is ``shown``, and its title."""
    suffix = Path(path).suffix.lower()
    if suffix in ("", ".csv", ".txt"):
        # The mark tells Excel that the text is UTF-8.
        return write_text(path, "\ufeff" + as_csv(figures))
    if suffix not in _FOR_PAPERS:
        raise InputError(f"A table is CSV, Markdown or LaTeX, so end {path} in .csv, .md or .tex.")
    from tabulate import tabulate

    def as_text(cell: str) -> str:
        """Tabulate escapes for LaTeX, but for a bracket that would follow the end of a row."""
        cell = " ".join(cell.split())
        return (
            re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", cell)
            if suffix == ".md"
            else re.sub(r"^(?=[\[*])", "\0", cell)
        )

    header, *rows = ([as_text(cell) for cell in row] for row in (shown.header, *shown.rows))
    table = tabulate(rows, header, _FOR_PAPERS[suffix], disable_numparse=True).replace("\0", "{}")
    note = as_text(shown.title) if suffix == ".md" else shown.title.replace("%", r"\%")
    write_text(path, f"{table}\n\n{note}\n")
