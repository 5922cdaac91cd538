"""Checked data as a source of tallies."""

from typing import Any

from cutline.tally.memory import Rows
from cutline.tally.refine import Source


def source_of(data: Any) -> Source:
    """The source for two classes and one score."""
    return Rows.of(data)
