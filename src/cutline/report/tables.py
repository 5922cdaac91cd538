"""A table as a file: CSV for a spreadsheet, or Markdown or LaTeX for a paper."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from cutline.atomic import write_text
from cutline.errors import InputError
from cutline.report.parts_table import as_csv
from cutline.report.summary import Grid

_FOR_PAPERS = {".md": "pipe", ".tex": "latex_booktabs"}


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
