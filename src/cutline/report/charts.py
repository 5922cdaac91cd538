"""Charts as plain geometry, which a template turns into SVG and bars. No script draws them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from cutline.arrays import Floats

# The plotting area, within a picture of 360 by 240.
LEFT = 52
RIGHT = 346
TOP = 10
BOTTOM = 200
TICKS = 4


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
        every = np.concatenate([np.ravel(np.asarray(each, dtype=float)) for each in values])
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
