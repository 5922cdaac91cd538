"""The pieces that a result is shown in, whatever the medium."""

from collections.abc import Sequence
from dataclasses import dataclass

from cutline.measures import Counts
from cutline.messages import format_count
from cutline.rules import Finding


@dataclass(frozen=True)
class Grid:
    """A table of text. The first column names the rows."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Summary:
    """A result in words: the decision first, then what supports it."""

    headline: str
    sentences: Sequence[str]
    grids: Sequence[Grid]
    findings: Sequence[Finding]


def confusion(counts: Counts, title: str = "Confusion matrix") -> Grid:
    """The confusion matrix."""
    positives = ["positive", format_count(counts.tp), format_count(counts.fn)]
    negatives = ["negative", format_count(counts.fp), format_count(counts.tn)]
    return Grid(title, ["truth", "flagged", "not flagged"], [positives, negatives])
