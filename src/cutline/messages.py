"""Messages with typed parts, and the phrases that they share.

A message is text, worded for Python. It also keeps its parts, so the command line can put a flag
for each `Option` and a line number for each `Row` without ever reading the text, which may quote
anything from a user's file. An f-string would flatten the parts: pass them one by one.
"""

import difflib
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias, TypeVar

FORMULA = r"\s*[-=+@]."


@dataclass(frozen=True)
class Option:
    """An option, perhaps with a value. ``...`` stands for values of the user's choice."""

    name: str
    value: object = None

    def __str__(self) -> str:
        if self.value is None:
            return f"`{self.name}`"
        if isinstance(self.value, list | dict):
            return f"`{self.name}={self.value!r}`"
        return f"`{self.name}={'[...]' if self.value is ... else quoted(self.value)}`"


@dataclass(frozen=True)
class Offer:
    """One answer to what a message asks. It is no part of the text: a command line offers it.

    It ``replaces`` the value that the option was given, or else adds one to those.
    """

    name: str
    value: object
    replaces: bool = True

    def __str__(self) -> str:
        return ""


@dataclass(frozen=True)
class Row:
    """Where a row stands, counted from 0."""

    index: int

    def __str__(self) -> str:
        return f"at index {self.index}"


@dataclass(frozen=True)
class Wording:
    """Advice that differs between Python and the command line by more than an option's name."""

    python: str
    command_line: str

    def __str__(self) -> str:
        return self.python


Part: TypeAlias = str | Option | Offer | Row | Wording
PartT = TypeVar("PartT", Option, Row, Wording)


class Message(str):
    """Text that remembers its parts. A part may be another message."""

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        nested = (part.parts if isinstance(part, Message) else [part] for part in parts)
        message.parts = tuple(part for inner in nested for part in inner)
        return message

    def with_each(self, kind: type[PartT], change: Callable[[PartT], Part]) -> "Message":
        """The same message, with every part of one kind put another way."""
        return Message(*(change(part) if isinstance(part, kind) else part for part in self.parts))


def quoted(value: object) -> str:
    """Show a user's value in a message: text in quotes, cut short if it is long."""
    if not isinstance(value, str):
        return str(value)[:60]
    return f'"{value}"' if len(value) <= 60 else f'"{value[:57]}..."'


def listed(values: Iterable[object], *, most: int = 8, last: str = "and") -> str:
    """Join values as a person would, leaving out all but the first few."""
    return joined([quoted(value) for value in values], most=most, last=last)


def joined(words: Sequence[str], *, most: int = 8, last: str = "and") -> str:
    """As `listed`, for words that need no quotes."""
    if len(words) > most:
        return f"{', '.join(words[:most])} {last} {len(words) - most:,} more"
    if len(words) < 2:
        return "".join(words) or "nothing"
    return f"{', '.join(words[:-1])} {last} {words[-1]}"


def beside(values: Sequence[object]) -> str:
    """A clause on what else a column holds, if anything."""
    return f", beside {listed(values)}" if values else ""


def inert_cell(text: str) -> str:
    """A spreadsheet would run text such as =A1 from a CSV file, unless an apostrophe leads it."""
    is_formula = re.match(FORMULA, text) and not re.fullmatch(r"\s*[-+][\d.,]+(e[-+]?\d+)?%?", text)
    return f"'{text}" if is_formula else text


def counted(number: float, noun: str) -> str:
    """Write "1 row" or "2,000 rows"."""
    return f"{number:,.0f} {noun if round(number) == 1 else plural(noun)}"


def plural(noun: str) -> str:
    if noun.endswith("series"):
        return noun
    if noun.endswith("ss"):
        return f"{noun}es"
    return f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"


def suggestion(name: str, known: Sequence[str]) -> str:
    """Point from a misspelt name to the nearest known ones, or else list them."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    near = difflib.get_close_matches(name.casefold()[:100], by_folded, n=3)
    if near:
        return f"Did you mean {listed((by_folded[match] for match in near), last='or')}?"
    return f"Choose from {listed(known, most=24, last='or')}."


def format_value(value: float) -> str:
    """A measure's value, to the digits that mean something."""
    if math.isnan(value):
        return "undefined"
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.3f}" if value == 0 or abs(value) >= 0.01 else f"{value:.2g}"


def rounded_up(count: float) -> int:
    """To two digits, for a count of which no more are known."""
    unit = 10 ** max(math.floor(math.log10(max(count, 1))) - 1, 0)
    return int(math.ceil(count / unit) * unit)


def format_count(value: float) -> str:
    """A count of rows, which weights can make fractional."""
    if math.isnan(value):
        return "unknown"
    return f"{value:,.0f}" if float(value).is_integer() or value >= 1000 else f"{value:.4g}"


def format_share(value: float) -> str:
    """A share as a percentage, with digits enough for a rare one."""
    if math.isnan(value):
        return "undefined"
    return f"{value:.0%}" if value >= 0.1 or value == 0 else f"{value * 100:.2g}%"


def format_beside(value: float, bounds: Iterable[float], *, as_share: bool = False) -> str:
    """A value with digits enough to tell it from each bound that it does not equal."""
    usual = format_share if as_share else format_value
    others = [bound for bound in bounds if not math.isclose(bound, value)]
    if all(usual(bound) != usual(value) for bound in others):
        return usual(value)
    factor, sign = (100, "%") if as_share else (1, "")
    texts = (f"{value * factor:.{digits}g}" for digits in range(3, 17))
    told = (
        text for text in texts if not any(math.isclose(float(text), b * factor) for b in others)
    )
    return next(told, repr(value * factor)) + sign
