"""A spreadsheet's row of totals, which would pass for one more row."""

import math

import polars as pl

FEWEST_ROWS = 10
# A total may be of more digits than the file shows.
ROUNDING = 1e-3


def totalled_column(frame: pl.DataFrame) -> str | None:
    """A column whose last value is the sum of the others, and far beyond any one of them."""
    if frame.height < FEWEST_ROWS:
        return None
    for values in frame.select(pl.selectors.float()):
        last = values[-1]
        others = values.head(-1)
        is_sum = last and math.isclose(last, float(others.sum()), rel_tol=ROUNDING)
        if is_sum and (others.abs() < abs(last) / 2).all():
            return values.name
    return None
