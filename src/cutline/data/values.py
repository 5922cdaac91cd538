"""When two values are one: whatever their dtype, their engine or their file."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

Label: TypeAlias = bool | int | float | str

WHOLE = re.compile(r"([-+]?(?:0|[1-9][0-9]{0,17}))(?:[.,]0+)?")
_AS_NUMPY_WRITES = re.compile(r"-?\d\.\d{6,}e\+0\d")
_STARTS_WITH_A_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?(?!\d)")
TIME_OF_DAY = re.compile(r"([01][0-9]|2[0-3])(:[0-5][0-9]){2}([.][0-9]+)?")
NUMBER = r"[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9][0-9]?)?"
# A tab and a no-break space.
OTHER_SPACES = "\t\xa0"
# Longer ids would merge as floats, so they are matched as text.
_LARGEST_BY_VALUE = 2**53
_AS_NUMBERS = {"true": "1", "false": "0"}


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


def value_key(value: Any) -> str:
    """7, 7.0 and "7" have one key, as do True, "true" and 1, and all forms of one timestamp.

    Other text is its own key, so letter case counts and "007" is not 7.
    """
    text = str(plain_label(value))
    if whole := whole_text(text):
        return whole
    if _STARTS_WITH_A_DATE.match(text) and (timestamp := read_timestamp(text)):
        return str(timestamp.date() if timestamp.time() == time() else timestamp)
    return _AS_NUMBERS.get(text.lower(), text)


def find_each(wanted: Iterable[Any], known: Iterable[Any]) -> list[int | None]:
    """Where each value stands among the known ones: as it is spelt, or else by its key."""
    names = list(known)
    by_text = {str(plain_label(name)): index for index, name in enumerate(names)}
    texts = [str(plain_label(value)) for value in wanted]
    by_key: dict[str, int] = {}
    if not by_text.keys() >= set(texts):
        by_key = {value_key(name): index for index, name in enumerate(names)}
    return [by_text[text] if text in by_text else by_key.get(value_key(text)) for text in texts]


def folded_text(text: str) -> str:
    """Without letter case, or spaces at its ends, in the steps that SQL can take too."""
    for space in OTHER_SPACES:
        text = text.replace(space, " ")
    # Letter by letter, since engines differ on a final sigma and on the dot of a Turkish İ.
    return "".join(letter.lower()[0] for letter in text.strip(" "))


def group_key(value: Any) -> str | float:
    """What the spellings of one group share: a number's value, a timestamp, or folded text."""
    spelt = str(plain_label(value))
    if is_timestamp(spelt):
        return value_key(spelt.strip())
    if clock := TIME_OF_DAY.fullmatch(spelt):
        return str(time.fromisoformat(clock[0]))
    text = unicodedata.normalize("NFC", folded_text(spelt))
    text = _AS_NUMBERS.get(text, text)
    if not re.fullmatch(NUMBER, text) or abs(number := float(text)) >= _LARGEST_BY_VALUE:
        return text
    # The 0.1 of a float32 column arrives as 0.10000000149011612.
    narrow = np.float32(number)
    return float(str(narrow)) if float(narrow) == number and not number.is_integer() else number


def groups_by_key(groups: Iterable[Label]) -> dict[str | float, Label]:
    """Of several with one key, the plainest spelling stands for it."""

    def plainness(group: Label) -> tuple[bool, int, str]:
        return str(group) != folded_text(str(group)), len(str(group)), str(group)

    return {group_key(group): group for group in sorted(groups, key=plainness, reverse=True)}


def match_groups(wanted: Iterable[Any], known: Iterable[Label]) -> list[int | None]:
    """Where each value stands among a rule's groups: as it is spelt, or else by its key.

    This is the one rule for ``predict``, the commands and SQL.
    """
    place = {str(group): index for index, group in enumerate(known)}
    texts = [str(plain_label(value)) for value in wanted]
    if place.keys() >= set(texts):
        return [place[text] for text in texts]
    by_key = {key: place[str(group)] for key, group in groups_by_key(place).items()}
    return [place[text] if text in place else by_key.get(group_key(text)) for text in texts]
