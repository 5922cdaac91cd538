"""Cutline's errors and its warning, and the phrases that their messages share."""

import difflib
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from types import FrameType
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the remedy."""

    def moved(self, place: Callable[[int], str]) -> "InputError":
        """The same error, with each "at index 7" said another way, such as by line number."""
        return InputError(re.sub(r"at index (\d+)", lambda at: place(int(at[1])), str(self)))


class InfeasibleError(ValueError):
    """No threshold meets the requirements. The message gives the best attainable value."""


class CutlineWarning(UserWarning):
    """A grave finding: the result is correct, but probably not what was wanted."""


def warn(message: str) -> None:
    """Issue a `CutlineWarning` at the line of the user's call."""
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("cutline."):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, CutlineWarning, stacklevel=depth)


def quoted(value: object) -> str:
    """Show a user's value in a message: text in quotes, cut short if it is long."""
    if not isinstance(value, str):
        return str(value)[:60]
    return f'"{value}"' if len(value) <= 60 else f'"{value[:57]}..."'


def listed(values: Iterable[object], *, most: int = 8, last: str = "and") -> str:
    """Join values as a person would, leaving out all but the first few."""
    shown = [quoted(value) for value in values]
    if len(shown) > most:
        return f"{', '.join(shown[:most])} {last} {len(shown) - most:,} more"
    if len(shown) < 2:
        return "".join(shown) or "nothing"
    return f"{', '.join(shown[:-1])} {last} {shown[-1]}"


def counted(number: float, noun: str) -> str:
    """Write "1 row" or "2,000 rows"."""
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def suggestion(name: str, known: Sequence[str]) -> str:
    """Point from a misspelt name to the nearest known ones, or else list them."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    near = difflib.get_close_matches(name.casefold()[:100], by_folded, n=3)
    if near:
        return f"Did you mean {listed((by_folded[match] for match in near), last='or')}?"
    return f"Choose from {listed(known, most=24, last='or')}."


def one_of(name: str, value: T, choices: Sequence[T]) -> T:
    """Return an option's value if it is among its choices."""
    if not isinstance(value, str | int | float) or value not in choices:
        raise InputError(f"`{name}` must be {listed(choices, last='or')}; got {quoted(value)}.")
    return choices[choices.index(value)]


def whole_number(name: str, value: object, least: int = 0) -> int:
    """Return an option's value if it is an integer of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"`{name}` must be a whole number, {least} or more; got {quoted(value)}.")
    return int(value)


def share(name: str, value: object) -> float:
    """Return an option's value if it lies strictly between 0 and 1."""
    if isinstance(value, str) or not hasattr(value, "__float__") or not 0 < float(value) < 1:
        raise InputError(f"`{name}` must be a number between 0 and 1; got {quoted(value)}.")
    return float(value)
