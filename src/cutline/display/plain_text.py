"""A summary as text."""

import sys
import unicodedata

from cutline.display.blocks import Grid, Summary
from cutline.rules.record import merged

MOST_ROWS = 20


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
    rows = grid.rows[:MOST_ROWS] if grid.is_long else grid.rows
    for row in (grid.header, *rows):
        table.add_row(*map(inert, row))
    # Cells hold users' text, which must be neither wrapped nor read as markup.
    console = Console(width=sys.maxsize, markup=False, emoji=False, force_jupyter=False)
    rendered = console.render_lines(table, pad=False)
    lines = ("".join(piece.text for piece in line) for line in rendered)
    more = [f"  ... and {len(grid.rows) - len(rows):,} more"] if len(rows) < len(grid.rows) else []
    return "\n".join([inert(grid.title), *map(str.rstrip, lines), *more])
