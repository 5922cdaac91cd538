"""Checked data for a rule that reads what each row's mistakes would cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.errors import InputError
from cutline.inputs.binary_data import BinaryData, read_binary
from cutline.inputs.columns import Column, take_vector
from cutline.inputs.dropping import keep
from cutline.inputs.numbers import as_numbers, non_negative
from cutline.measures import Measure
from cutline.messages import Option, quoted
from cutline.options import Settings

# What a false alarm and a miss cost: a number, an array, or the name of a column.
Prices: TypeAlias = Mapping[str, Any]
UNLIKELY = 0.001


@dataclass(frozen=True, kw_only=True)
class PricedData(BinaryData):
    """What a false alarm would cost in each row, and what a miss would."""

    fp: Floats
    fn: Floats


def read_priced(
    y_true: Any, y_score: Any, settings: Settings, measure: Measure, prices: Prices
) -> PricedData:
    columns = price_columns(prices, settings["data"])
    data = read_binary(y_true, y_score, settings, measure, columns.values())
    kept = {side: keep(column, data.kept) for side, column in columns.items()}
    amounts = amounts_of(prices, kept, len(data.truth))
    for side, own in amounts.items():
        _require_known_beforehand(side, own > 0, data.truth)
    return PricedData(**vars(data), fp=amounts["fp"], fn=amounts["fn"])


def _require_known_beforehand(side: str, is_paid: Bools, truth: Bools) -> None:
    """A loss that is filled in afterwards is 0 in every row of one class, and in few others."""
    for one_class in (truth, ~truth):
        if one_class.all() or is_paid[one_class].any():
            continue
        share = is_paid[~one_class].mean()
        if share > 0.5 and (1 - share) ** one_class.sum() < UNLIKELY:
            raise InputError(
                f"The cost {side} is 0 in every row of one class, so the rule could read the label "
                "from it. Give the amount that is known before the decision, or leave out ",
                Option("per_row"),
            )


def price_columns(prices: Prices, data: Any) -> dict[str, Column]:
    """Those that differ by row."""
    by_row = {side: given for side, given in prices.items() if not isinstance(given, float)}
    for given in by_row.values():
        if isinstance(given, str) and data is None:
            raise InputError(
                f"The rule reads each row's cost from the column {quoted(given)}. Pass a table "
                f"that has it, or data={{{quoted(given)}: amounts}}."
            )
    return {side: as_numbers(take_vector(given, side, data)) for side, given in by_row.items()}


def amounts_of(prices: Prices, columns: Mapping[str, Column], rows: int) -> dict[str, Floats]:
    return {
        side: non_negative(columns[side]) if side in columns else np.full(rows, given)
        for side, given in prices.items()
    }
