"""A summary as text."""

import unicodedata

from cutline.display.blocks import Grid, Summary


def inert(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(
        c.encode("unicode_escape").decode() if unicodedata.category(c) in hidden else c
        for c in text
    )


def as_text(summary: Summary) -> str:
    """The headline, the sentences, the tables, and then the findings."""
    opening = "\n".join(map(inert, [summary.headline, *summary.sentences]))
    notes = "\n".join(f"[{f.code}] {inert(f.message)}" for f in summary.findings)
    return "\n\n".join(filter(None, [opening, *map(_grid, summary.grids), notes]))


def _grid(grid: Grid) -> str:
    from rich.cells import cell_len

    rows = [[inert(cell) for cell in row] for row in (grid.header, *grid.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = [inert(grid.title)]
    for name, *cells in rows:
        padded = (" " * (w - cell_len(c)) + c for c, w in zip(cells, widths[1:], strict=True))
        lines.append(
            "   ".join(["  " + name + " " * (widths[0] - cell_len(name)), *padded]).rstrip()
        )
    return "\n".join(lines)
