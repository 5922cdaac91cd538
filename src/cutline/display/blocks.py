"""The pieces that a result is shown in, whatever the medium."""

from collections.abc import Sequence
from dataclasses import dataclass

from cutline.measures import Counts
from cutline.messages import format_count
from cutline.rules import Finding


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


def confusion(counts: Counts, title: str, positive: str) -> Grid:
    """The confusion matrix. ``positive`` is what the positive class is called."""
    positives = [positive, format_count(counts.tp), format_count(counts.fn)]
    other = "negative" if positive == "positive" else "other"
    negatives = [other, format_count(counts.fp), format_count(counts.tn)]
    return Grid(title, ["truth", "flagged", "not flagged"], [positives, negatives])
