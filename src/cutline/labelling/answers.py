"""Reading the labels that a plan asked for."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from cutline.arrays import Indices
from cutline.errors import InputError
from cutline.inputs.columns import is_missing, missing_mask
from cutline.inputs.same_value import Label, plain_label
from cutline.inputs.stream import Stream
from cutline.labelling.ledger import Ledger
from cutline.messages import quoted


def read_answers(y_true: Any, data: Any, ledger: Ledger) -> dict[int, Label]:
    """The labels of the rows that were asked for, but for the blank ones. No other is read."""
    asked = ledger.asked.tolist()
    rows = ledger.survey.rows
    if isinstance(y_true, Mapping):
        _require_asked(y_true, set(asked))
        found = [y_true.get(row) for row in asked]
    else:
        stream = Stream.of(y_true, "y_true", data)
        found, length = stream.at(ledger.asked)
        if length != rows:
            raise InputError(
                f"{stream.column.title} has {length:,} entries, but the plan is for {rows:,} rows. "
                "Give one for every row, missing where unlabelled, or a dict of labels by position."
            )
    given = zip(asked, found, strict=True)
    return {row: plain_label(label) for row, label in given if not _is_blank(label)}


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
