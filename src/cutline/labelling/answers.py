"""Reading the labels that a plan asked for."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from cutline.arrays import Indices
from cutline.errors import InputError
from cutline.inputs.columns import column_names, is_missing, lazy_frame, missing_mask
from cutline.inputs.same_value import Label, plain_label
from cutline.inputs.stream import Stream, row_blocks
from cutline.labelling.ledger import Ledger
from cutline.messages import quoted


def read_answers(
    y_true: Any, data: Any, ledger: Ledger, score_column: str | None
) -> dict[int, Label]:
    """The labels of the rows that were asked for, but for the blank ones. No other is read."""
    asked = ledger.asked.tolist()
    if isinstance(y_true, Mapping):
        _require_asked(y_true, set(asked))
        found = [y_true.get(row) for row in asked]
    else:
        found = _at_asked_rows(y_true, data, ledger, score_column)
    given = zip(asked, found, strict=True)
    return {row: plain_label(label) for row, label in given if not _is_blank(label)}


def _at_asked_rows(y_true: Any, data: Any, ledger: Ledger, score_column: str | None) -> list[Any]:
    """A lazy frame's scores come in the same query, to show that its rows are where they were."""
    is_lazy = isinstance(y_true, str) and lazy_frame(data) is not None
    has_scores = is_lazy and score_column in (column_names(data) or ())
    given = {"y_true": y_true, "y_score": score_column if has_scores else None}
    found: dict[str, list[Any]] = {"y_true": [], "y_score": []}
    length = 0
    for start, block in row_blocks(given, data if isinstance(y_true, str) else None):
        length = start + len(block["y_true"])
        rows = ledger.asked[(ledger.asked >= start) & (ledger.asked < length)] - start
        for argument, column in block.items():
            found[argument] += column.values[rows].tolist()
    if length != ledger.survey.rows:
        title = f"Column {quoted(y_true)}" if isinstance(y_true, str) else "y_true"
        raise InputError(
            f"{title} has {length:,} entries, but the plan is for {ledger.survey.rows:,} rows. "
            "Give one for every row, missing where unlabelled, or a dict of labels by position."
        )
    pairs = zip(ledger.asked.tolist(), found["y_score"], strict=False)
    if any(
        is_missing(own) or abs(float(own)) != abs(ledger.survey.score_of[row]) for row, own in pairs
    ):
        raise InputError(
            "The lazy frame gave its rows in another order than the plan was made for. Sort it by "
            "a key, or collect it, both to make the plan and to use it."
        )
    return found["y_true"]


def require_in_place(y_true: Any, data: Any, ledger: Ledger, wanted: Indices) -> None:
    """Refuse a round whose labels seem to have been written into other rows."""
    blank = len(set(wanted.tolist()) - dict(ledger.labels).keys())
    if isinstance(y_true, Mapping) or blank <= len(wanted) / 2:
        return
    blocks = Stream.of(y_true, "y_true", data).blocks()
    filled = sum(np.count_nonzero(~missing_mask(b.values) & (b.values != "")) for _, b in blocks)
    if filled - len(ledger.labels) >= blank:
        raise InputError(
            f"{blank:,} of this round's {len(wanted):,} rows have no label, but other rows do. "
            "plan.rows are positions, so with pandas, write y.iloc[plan.rows]. If the labels are "
            "where they belong, give this round's as a dict by position."
        )


def _require_asked(labels: Mapping[Any, Any], asked: set[int]) -> None:
    for row in labels:
        if not isinstance(row, Integral) or row not in asked:
            raise InputError(
                f"The plan did not ask for row {quoted(row)}. Give labels by the positions in "
                "plan.rows: rows that were picked in any other way would bias the result."
            )


def _is_blank(label: Any) -> bool:
    return is_missing(label) or (isinstance(label, str) and not label.strip())
