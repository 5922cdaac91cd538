"""The pieces that a result is shown in, whatever the medium, and their form as plain text."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cutline.measures import Counts
from cutline.messages import format_count
from cutline.report.charts import Picture
from cutline.rules import Finding
from cutline.rules.record import merged

MAX_ROWS = 8


@dataclass(frozen=True)
class Grid:
    """A table of text. The first column names the rows.

    One that ``is_long`` is cut short in a terminal; a page shows it whole, and lets it be sorted.
    One that ``is_detail`` gives way there to others, so that a summary fits a screen.
    ``shades`` are from 0 to 1, for the cells after the first of each row. ``csv`` is its figures.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    is_long: bool = False
    shades: Sequence[Sequence[float]] | None = None
    csv: str | None = None
    is_detail: bool = False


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
    """What one family of rules has to show, beyond what all do."""

    sentences: Sequence[str] = ()
    grids: Sequence[Grid] = ()
    pictures: Sequence[Picture] = ()

    def added_to(self, summary: Summary) -> Summary:
        sentences = [*summary.sentences, *self.sentences]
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
