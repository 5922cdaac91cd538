"""When two names are one: of groups, classes, labels, categories and levels.

A name is found by its exact spelling, or else by its key, which ignores its type, its letter case
and spaces at its ends. ``predict``, the commands and SQL all go by this.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from datetime import time
from functools import cached_property
from typing import Any

import numpy as np

from cutline.data.values import (
    BETWEEN,
    NUMBER,
    TIME_OF_DAY,
    Label,
    is_timestamp,
    plain_label,
    read_timestamp,
    whole_text,
)
from cutline.errors import InputError
from cutline.messages import listed

# A tab and a no-break space.
OTHER_SPACES = "\t\xa0"
TRUTH_AS_NUMBERS = {"true": "1", "false": "0"}
# Longer ids would merge as floats, so they are matched as text.
_LARGEST_BY_VALUE = 2**53


def folded_text(text: str) -> str:
    """Without letter case, or spaces at its ends, in the steps that SQL can take too."""
    for space in OTHER_SPACES:
        text = text.replace(space, " ")
    text = text.strip(" ")
    if text.isascii():
        return text.lower()
    # Letter by letter, since engines differ on a final sigma and on the dot of a Turkish İ.
    return "".join(letter.lower()[0] for letter in text)


def name_key(name: Any) -> str:
    """What all spellings of a name share: "FR " and "fr"; 7.0 and "7"; True and 1; one moment.

    Versions such as "1.1" and "1.10" stay apart, and so do "007" and "7".
    """
    spelt = str(plain_label(name))
    if BETWEEN in spelt.strip():
        return BETWEEN.join(map(name_key, spelt.split(BETWEEN)))
    if is_timestamp(spelt) and (moment := read_timestamp(spelt)):
        return str(moment.date() if moment.time() == time() else moment)
    if clock := TIME_OF_DAY.fullmatch(spelt):
        return str(time.fromisoformat(clock[0]))
    text = unicodedata.normalize("NFC", folded_text(spelt))
    return whole_text(text) or TRUTH_AS_NUMBERS.get(text, text)


def lookup_key(name: Any) -> str | float:
    """As `name_key`, with a number by its value: 0.5 finds "0.50", unless "0.5" is known too."""
    key = name_key(name)
    if not re.fullmatch(NUMBER, key) or abs(number := float(key)) >= _LARGEST_BY_VALUE:
        return key
    # The 0.1 of a float32 column arrives as 0.10000000149011612.
    narrow = np.float32(number)
    return float(str(narrow)) if float(narrow) == number and not number.is_integer() else number


def near_key(name: Any) -> str:
    """As `name_key`, but also blind to what SQL cannot fold: spaces inside, ß, a typeset minus.

    True classes, which SQL never reads, are one if this is. Other names are then refused.
    """
    text = " ".join(name_key(name).replace("\u2212", "-").casefold().split())
    return whole_text(text) or text


class Names:
    """Some known names, among which others are found. Each search takes constant time."""

    def __init__(self, known: Iterable[Any]) -> None:
        self.texts = [str(plain_label(name)) for name in known]
        self._by_text = {text: place for place, text in enumerate(self.texts)}

    @cached_property
    def by_key(self) -> dict[str | float, int]:
        """Of several known names with one key, the plainest spelling stands for it."""

        def plainness(text: str) -> tuple[bool, int, str]:
            return text != folded_text(text), len(text), text

        plainest_last = sorted(self.texts, key=plainness, reverse=True)
        return {lookup_key(text): self._by_text[text] for text in plainest_last}

    @cached_property
    def _by_near_key(self) -> dict[str, str]:
        return {near_key(text): text for text in self.texts}

    def find(self, names: Iterable[Any]) -> list[int | None]:
        """Where each name stands among the known ones."""
        texts = (str(plain_label(name)) for name in names)
        exact = self._by_text
        return [
            exact[text] if text in exact else self.by_key.get(lookup_key(text)) for text in texts
        ]

    def look_alikes(self, names: Sequence[Any]) -> dict[str, str]:
        """For each name that is not found, the known one that it is probably a spelling of."""
        places = zip(names, self.find(names), strict=True)
        unknown = (str(plain_label(name)) for name, place in places if place is None)
        alike = {text: self._by_near_key.get(near_key(text)) for text in unknown}
        return {text: known for text, known in alike.items() if known is not None}

    def find_or_refuse(self, names: Sequence[Any], noun: str) -> list[int | None]:
        """As `find`. A name that is spelt nearly like a known one would pass for a new one."""
        places = self.find(names)
        if None in places and (alike := self.look_alikes(names)):
            raise InputError(
                f"The rule knows {listed(alike.values())}, but not {listed(alike)}, which is spelt "
                f"nearly alike. Spell each {noun} as it was in tuning, or give a new one a name of "
                "its own."
            )
        return places


def match_names(wanted: Iterable[Any], known: Iterable[Any]) -> list[int | None]:
    """`Names.find`, for names that are searched once."""
    return Names(known).find(wanted)


def usual_spellings(
    names: Sequence[Label],
    sizes: Sequence[float],
    known: Iterable[Any] = (),
    key: Callable[[Any], str] = name_key,
) -> list[Label]:
    """For each of a column's distinct names, the spelling that stands for all with its key.

    That is the commonest, without spaces at its ends. A ``known`` name always stands for itself,
    since a rule or a model may tell "A" from "a".
    """
    kept = {str(plain_label(name)) for name in known}
    keys = [key(name) for name in names]
    rarest_first = sorted(
        range(len(names)),
        key=lambda place: (str(names[place]) in kept, sizes[place], str(names[place])),
    )
    usual = {keys[place]: names[place] for place in rarest_first}
    chosen = (
        name if str(name) in kept else usual[its_key]
        for name, its_key in zip(names, keys, strict=True)
    )
    return [name if str(name) in kept else _stripped(name) for name in chosen]


def _stripped(name: Label) -> Label:
    return (name.strip(f" {OTHER_SPACES}") or name) if isinstance(name, str) else name
