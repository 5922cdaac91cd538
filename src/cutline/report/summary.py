"""The pieces that a result is shown in, whatever the medium, and their form as plain text."""

import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cutline.measures import Counts
from cutline.messages import format_count
from cutline.report.charts import Picture
from cutline.rules import Finding
from cutline.rules.record import merged

MAX_ROWS = 20


@dataclass(frozen=True)
class Grid:
    """A table of text. The first column names the rows.

    One that ``is_long`` is cut short in a terminal; a page shows it whole, and lets it be sorted.
    ``shades`` are from 0 to 1, for the cells after the first of each row. ``csv`` is its figures.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    is_long: bool = False
    shades: Sequence[Sequence[float]] | None = None
    csv: str | None = None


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
    return Grid(title, ["truth", "flagged", "not flagged"], [positives, negatives])


def inert(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in hidden else c for c in text)


def as_text(summary: Summary) -> str:
    """The headline, the sentences, the tables, and then the findings."""
    opening = "\n".join(map(inert, [summary.headline, *summary.sentences, *summary.notes]))
    notes = "\n".join(f"[{f.code}] {inert(f.message)}" for f in merged(summary.findings))
    return "\n\n".join(filter(None, [opening, *map(_grid, summary.grids), notes]))


def _grid(grid: Grid) -> str:
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(justify="right") for _ in grid.header[1:]]
    table = Table(Column(), *columns, box=None, show_header=False, padding=(0, 1, 0, 2))
    rows = grid.rows[:MAX_ROWS] if grid.is_long else grid.rows
    for row in (grid.header, *rows):
        table.add_row(*map(inert, row))
    # Cells hold users' text, which must be neither wrapped nor read as markup.
    console = Console(width=sys.maxsize, markup=False, emoji=False, force_jupyter=False)
    rendered = console.render_lines(table, pad=False)
    lines = ("".join(piece.text for piece in line) for line in rendered)
    more = [f"  ... and {len(grid.rows) - len(rows):,} more"] if len(rows) < len(grid.rows) else []
    return "\n".join([inert(grid.title), *map(str.rstrip, lines), *more])
