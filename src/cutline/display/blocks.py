"""The pieces that a result is shown in, whatever the medium."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from cutline.measures.counts import Counts
from cutline.rules.record import Finding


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


def number(value: float) -> str:
    """A measure's value, to the digits that mean something."""
    if math.isnan(value):
        return "undefined"
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.3f}" if value == 0 or abs(value) >= 0.01 else f"{value:.2g}"


def amount(value: float) -> str:
    """A count of rows, which weights can make fractional."""
    return f"{value:,.0f}" if float(value).is_integer() or value >= 1000 else f"{value:.4g}"


def confusion(counts: Counts, title: str = "Confusion matrix") -> Grid:
    """The confusion matrix."""
    positives = ["positive", amount(counts.tp), amount(counts.fn)]
    negatives = ["negative", amount(counts.fp), amount(counts.tn)]
    return Grid(title, ["truth", "flagged", "not flagged"], [positives, negatives])
