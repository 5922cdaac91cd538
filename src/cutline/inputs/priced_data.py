"""Checked data for a rule that reads what each row's mistakes would cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from cutline.arrays import Floats
from cutline.errors import InputError
from cutline.inputs.binary_data import BinaryData, read_binary
from cutline.inputs.columns import Column, take_vector
from cutline.inputs.dropping import keep
from cutline.inputs.numbers import as_numbers, non_negative
from cutline.measures import Measure
from cutline.messages import quoted
from cutline.options import Settings

# What a false alarm and a miss cost: a number, an array, or the name of a column.
Prices: TypeAlias = Mapping[str, Any]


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
    return PricedData(**vars(data), fp=amounts["fp"], fn=amounts["fn"])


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
