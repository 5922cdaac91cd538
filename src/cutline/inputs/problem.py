"""Telling which task the data poses, and reading it as such."""

from typing import Any

from cutline.inputs.binary import read_binary
from cutline.inputs.rows import Reading
from cutline.measures.goal import Goal


def read_problem(y_true: Any, y_score: Any, reading: Reading, goal: Goal) -> Any:
    """Checked data of the kind that the truth calls for."""
    return read_binary(y_true, y_score, reading, goal.measure)
