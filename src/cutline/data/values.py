"""Single values as plain ones, whatever their dtype, their engine or their file."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

Label: TypeAlias = bool | int | float | str

# Joins the names of several columns of groups, and their values.
BETWEEN = " & "
WHOLE = re.compile(r"([-+]?(?:0|[1-9][0-9]{0,17}))(?:[.,]0+)?")
_AS_NUMPY_WRITES = re.compile(r"-?\d\.\d{6,}e\+0\d")
_STARTS_WITH_A_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?(?!\d)")
TIME_OF_DAY = re.compile(r"([01][0-9]|2[0-3])(:[0-5][0-9]){2}([.][0-9]+)?")
NUMBER = r"[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9][0-9]?)?"


def plain_label(label: Any) -> Label:
    """A label as a value that JSON can hold."""
    label = in_microseconds(label).item() if isinstance(label, np.generic) else label
    if isinstance(label, Decimal) and label.is_finite():
        label = int(label) if label == int(label) else float(label)
    if isinstance(label, float):
        if label.is_integer():
            return int(label)
        return label if np.isfinite(label) else str(label)
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return label if isinstance(label, bool | int | str) else str(label)


def in_microseconds(values: Any) -> Any:
    """NumPy would hand finer times to Python as plain integers."""
    is_finer = values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] == "ns"
    return values.astype(f"{values.dtype.kind}8[us]") if is_finer else values


def read_local(text: str) -> datetime | None:
    """A date or a time whose year comes first. 01/02/2024 has two meanings, so is none."""
    with suppress(ValueError):
        text = re.sub(r"\s*(UTC|GMT)$", "Z", text.strip())
        if start := _STARTS_WITH_A_DATE.match(text):
            day = date(*map(int, re.split("[-/]", start[0])))
            text = day.isoformat() + re.sub(r"\s+(?=[-+])", "", text[start.end() :])
        return datetime.fromisoformat(text)
    return None


def read_timestamp(text: str) -> datetime | None:
    """The same in UTC, which is the zone of a time that names none."""
    with suppress(ValueError, OverflowError):
        if timestamp := read_local(text):
            return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    return None


def is_timestamp(text: str) -> bool:
    return bool(_STARTS_WITH_A_DATE.match(text.strip()) and read_timestamp(text))


def whole_text(text: str) -> str | None:
    """The digits of a whole number that is written as 7, 7.0 or 7.000000e+00; else None."""
    if _AS_NUMPY_WRITES.fullmatch(text):
        text = str(float(text))
    return str(int(whole[1])) if (whole := WHOLE.fullmatch(text)) else None
