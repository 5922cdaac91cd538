"""The pieces that a result is shown in, whatever the medium: sentences, tables and charts."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike

from cutline.arrays import Floats
from cutline.measures import Counts
from cutline.messages import format_count
from cutline.rules import Finding
from cutline.rules.record import merged

# The plotting area, within a picture of 360 by 240.
LEFT = 52
RIGHT = 346
TOP = 10
BOTTOM = 200
TICKS = 4
MAX_ROWS = 8


@dataclass(frozen=True)
class Scale:
    """An axis. ``names`` replace the numbers 0, 1, 2 and so on."""

    title: str
    low: float
    high: float
    is_share: bool = False
    is_log: bool = False
    names: Sequence[str] = ()

    @classmethod
    def holding(cls, title: str, *values: ArrayLike, is_share: bool = False) -> "Scale":
        every = np.concatenate([np.ravel(np.asarray(array, dtype=float)) for array in values])
        finite = every[np.isfinite(every)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
        return cls(title, low, high if high > low else low + max(abs(low), 1), is_share)

    def place(self, values: ArrayLike, start: float, end: float) -> Floats:
        """Positions in the picture. What lies beyond the axis is put at its end."""
        points = np.clip(np.asarray(values, dtype=float), self.low, self.high)
        turn = np.log if self.is_log else np.positive
        # Halved, so that no distance overflows.
        low, high = turn([self.low, self.high]) / 2
        return np.asarray(start + (turn(points) / 2 - low) / (high - low) * (end - start)).round(1)

    def ticks(self) -> list[tuple[float, str]]:
        if self.names:
            places = sorted({0, len(self.names) // 2, len(self.names) - 1})
            return [(place, self.names[place][:16]) for place in places]
        if self.is_log:
            powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            values = [10.0**power for power in powers[:: len(powers) // 6 + 1]]
        else:
            rough = max(self.high / TICKS - self.low / TICKS, 1e-300)
            unit = 10.0 ** math.floor(math.log10(rough))
            step = unit * min((1, 2, 2.5, 5, 10), key=lambda size: abs(size * unit - rough))
            counts = range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)
            values = [step * count for count in counts[: 3 * TICKS]]
        return [
            (value, f"{value * 100:.4g}%" if self.is_share else f"{value:,.5g}") for value in values
        ]


@dataclass(frozen=True)
class Mark:
    """An ``area`` lies between ``ys`` and ``floor``. ``tone`` is a class of the style sheet."""

    kind: Literal["line", "dashes", "area", "dots"]
    xs: ArrayLike
    ys: ArrayLike
    tone: str
    label: str = ""
    floor: ArrayLike = -math.inf


@dataclass(frozen=True)
class Chart:
    """``trail`` has the marker's x and y for each cut of a slider, or its x alone for a line."""

    is_chart: ClassVar[bool] = True

    title: str
    caption: str
    x: Scale
    y: Scale
    marks: Sequence[Mark]
    trail: tuple[ArrayLike, ArrayLike | None] | None = None

    def across(self, values: ArrayLike) -> Floats:
        return self.x.place(values, LEFT, RIGHT)

    def up(self, values: ArrayLike) -> Floats:
        return self.y.place(values, BOTTOM, TOP)

    def path(self, mark: Mark) -> str:
        xs, ys, floor = np.broadcast_arrays(
            self.across(mark.xs), self.up(mark.ys), self.up(mark.floor)
        )
        known = np.flatnonzero(~np.isnan(xs + ys + floor))
        if mark.kind == "dots":
            return "".join(dict.fromkeys(f"M{xs[place]:g} {ys[place]:g}h0" for place in known))
        path = ""
        # Where values are missing, the line has a gap.
        for part in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
            points = [f"{xs[place]:g} {ys[place]:g}" for place in part]
            if mark.kind == "area":
                points += [f"{xs[place]:g} {floor[place]:g}" for place in part[::-1]]
            path += f"M{'L'.join(points)}h0" if points else ""
        return path

    def marker(self, cut: int) -> str:
        """Where the marker is at one cut. If it has no place there, it shrinks to nothing."""
        assert self.trail is not None
        xs, ys = self.trail
        x = float(self.across(np.ravel(xs)[cut]))
        y = 0.0 if ys is None else float(self.up(np.ravel(ys)[cut]))
        return "scale(0)" if math.isnan(x + y) else f"translate({x:g} {y:g})"

    @property
    def legend(self) -> list[Mark]:
        return list({mark.label: mark for mark in self.marks if mark.label}.values())


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    text: str
    low: float = math.nan
    high: float = math.nan
    tone: str = "main"


@dataclass(frozen=True)
class Bars:
    """Bars are drawn in HTML, in which long names wrap. The track reaches at least ``full``."""

    is_chart: ClassVar[bool] = False

    title: str
    caption: str
    bars: Sequence[Bar]
    full: float = 1.0

    def span(self, first: float, second: float) -> str | None:
        """The style of something that reaches between two values."""
        if math.isnan(first + second):
            return None
        start, end = sorted(self._scale.place([first, second], 0, 100).tolist())
        return f"left:{start:g}%;width:{end - start:.1f}%"

    @cached_property
    def _scale(self) -> Scale:
        ends = ([bar.value, bar.low, bar.high] for bar in self.bars)
        return Scale.holding("", 0, self.full, *ends)


Picture: TypeAlias = Chart | Bars


class LazyRows(Sequence[Sequence[str]]):
    """A long table's rows, each made when it is read, since a terminal shows only the first few."""

    def __init__(self, n_rows: int, row_at: Callable[[int], Sequence[str]]) -> None:
        self._places = range(n_rows)
        self._row_at = row_at

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, place: int) -> Sequence[str]: ...
    @overload
    def __getitem__(self, place: slice) -> Sequence[Sequence[str]]: ...
    def __getitem__(self, place: int | slice) -> Sequence[str] | Sequence[Sequence[str]]:
        if isinstance(place, slice):
            return list(map(self._row_at, self._places[place]))
        return self._row_at(self._places[place])


@dataclass(frozen=True)
class Grid:
    """A table of text. The first column names the rows.

    One that ``is_long`` is cut short in a terminal; a page shows it whole, and lets it be sorted.
    One that ``is_detail`` gives way there to others, so that a summary fits a screen.
    ``shades`` are from 0 to 1, for the cells after the first of each row. ``csv`` gives its
    figures. ``on_page`` takes its place in a file that may be passed on.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    is_long: bool = False
    shades: Sequence[Sequence[float]] | None = None
    csv: Callable[[], str] | None = None
    is_detail: bool = False
    on_page: "Grid | None" = None


@dataclass(frozen=True)
class Summary:
    """A result in words: the decision first, then what supports it. ``notes`` are on method."""

    headline: str
    sentences: Sequence[str]
    grids: Sequence[Grid]
    findings: Sequence[Finding]
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Display:
    """What one family of rules has to show, beyond what all do. ``opening`` comes first."""

    sentences: Sequence[str] = ()
    grids: Sequence[Grid] = ()
    pictures: Sequence[Picture] = ()
    opening: Sequence[str] = ()

    def added_to(self, summary: Summary) -> Summary:
        sentences = [*self.opening, *summary.sentences, *self.sentences]
        return replace(summary, sentences=sentences, grids=[*self.grids, *summary.grids])


def confusion(counts: Counts, title: str, positive: str) -> Grid:
    """The confusion matrix. ``positive`` is what the positive class is called."""
    positives = [positive, format_count(counts.tp), format_count(counts.fn)]
    other = "negative" if positive == "positive" else "other"
    negatives = [other, format_count(counts.fp), format_count(counts.tn)]
    return Grid(title, ["truth", "flagged", "not flagged"], [positives, negatives], is_detail=True)


def inert(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in hidden else c for c in text)


def as_text(summary: Summary) -> str:
    """The headline, the sentences, the tables, and then the findings."""
    opening = "\n".join(map(inert, [summary.headline, *summary.sentences, *summary.notes]))
    notes = "\n".join(f"[{f.code}] {inert(f.message)}" for f in merged(summary.findings))
    grids = [grid for grid in summary.grids if not (grid.is_detail and len(summary.grids) > 2)]
    return "\n\n".join(filter(None, [opening, *map(_grid, grids), notes]))


def _grid(grid: Grid) -> str:
    from rich.cells import cell_len

    rows = grid.rows[:MAX_ROWS] if grid.is_long else grid.rows
    cells = [list(map(inert, row)) for row in (grid.header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = [inert(grid.title)]
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        figures = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        lines.append("   ".join([f"  {row[0]}{gaps[0]}", *figures]).rstrip())
    if more := len(grid.rows) - len(rows):
        lines.append(f"  ... and {more:,} more")
    return "\n".join(lines)
