"""Groups in SQL, matched as `match_groups` matches them, whatever the column's type."""

import re
import unicodedata
from collections.abc import Collection, Mapping

import numpy as np

from cutline.errors import InputError
from cutline.inputs.same_value import (
    NUMBER,
    OTHER_SPACES,
    Label,
    folded_text,
    group_key,
    groups_by_key,
    is_moment,
)
from cutline.messages import Option, quoted
from cutline.rules.sql import Sql, written

_DIGITS = "'0123456789'"
# Engines write smaller numbers with an exponent, which only a named dialect can read back.
_LEAST_WITHOUT_EXPONENT = 1e-4


def by_group(sql: Sql, column: str, conditions: Mapping[Label, str], otherwise: str) -> str:
    """The condition of each row's group: by its exact text, its folded text, or its number."""
    by_key = groups_by_key(conditions)
    # A group that shares its key with a plainer one is found by its exact text alone.
    exact = {str(group): group for group in conditions if by_key[group_key(group)] != group}
    _require_matchable(sql, conditions)
    words: dict[str, Label] = {}
    numbers: dict[float, Label] = {}
    for key, group in by_key.items():
        if isinstance(key, str):
            words |= dict.fromkeys([key, unicodedata.normalize("NFD", key)], group)
        else:
            numbers = dict.fromkeys(_as_stored(key), group) | numbers | {key: group}
            # Without a dialect, SQL cannot read an exponent, and so goes by the spelling.
            if sql.dialect == "ansi" and re.search(r"\de", spelt := folded_text(str(group))):
                words[spelt] = group
    words |= {word: numbers[key] for word, key in (("true", 1), ("false", 0)) if key in numbers}

    text = _as_text(sql, column)
    folded = _folded(sql, text, [*words, *map(str, conditions)])
    # SQL Server ignores spaces at the end of text, unless something follows them.
    end = "|" if sql.dialect == "tsql" else ""
    whole = f"{text} + {sql.literal(end)}" if end else _binary(sql, text)
    stages = [
        (whole, {sql.literal(each + end): group for each, group in exact.items()}),
        (_binary(sql, folded), {sql.literal(each): group for each, group in words.items()}),
        (_as_number(sql, folded), {sql.double(each): group for each, group in numbers.items()}),
    ]
    chosen = sql.as_value(otherwise)
    for subject, groups in reversed(stages):
        if groups:
            cases = (
                f"WHEN {value} THEN {sql.as_value(conditions[g])}" for value, g in groups.items()
            )
            chosen = f"CASE {subject} {' '.join(cases)} ELSE {chosen} END"
    return sql.as_condition(chosen)


def _require_matchable(sql: Sql, groups: Collection[Label]) -> None:
    for group in groups:
        key = group_key(group)
        if is_moment(str(group)):
            raise InputError(
                f"The group {quoted(group)} is a time, which engines write in too many ways for "
                'SQL to match. Tune on names such as "week 5", or use predict or apply.'
            )
        if (
            sql.dialect == "ansi"
            and isinstance(key, float)
            and 0 < abs(key) < _LEAST_WITHOUT_EXPONENT
        ):
            raise InputError(f"To match the group {quoted(group)}, name the ", Option("dialect"))


def _as_stored(number: float) -> list[float]:
    """Its values in a table: by way of float32 too, and in the 15 digits of SQLite's text."""
    narrow = float(np.float32(number))
    values = [number, narrow] if group_key(narrow) == number else [number]
    return [*values, *(float(f"{value:.15g}") for value in values)]


def _as_text(sql: Sql, column: str) -> str:
    if sql.dialect == "mysql":
        return f"CONVERT({sql.name(column)} USING utf8mb4)"
    if sql.dialect == "tsql":
        return f"CAST({sql.name(column)} AS NVARCHAR(4000)) COLLATE Latin1_General_BIN2"
    return sql.cast(sql.name(column), "text")


def _binary(sql: Sql, text: str) -> str:
    """By default MySQL ignores letter case, accents and spaces at the end."""
    return f"CAST({text} AS BINARY)" if sql.dialect == "mysql" else text


def _folded(sql: Sql, text: str, names: Collection[str]) -> str:
    """As `folded_text`. Some engines lower only ASCII, so the other letters are spelt out."""
    letters = {form for letter in "".join(names) for form in (letter, letter.upper())}
    capitals = {
        each for each in letters if len(each) == 1 and not each.isascii() and each.isupper()
    }
    changes = dict.fromkeys(OTHER_SPACES, " ") | {
        each: folded_text(each) for each in sorted(capitals)
    }
    for old, new in changes.items():
        text = f"REPLACE({text}, {sql.literal(old)}, {sql.literal(new)})"
    return f"LOWER(TRIM({text}))"


def _as_number(sql: Sql, text: str) -> str:
    """NULL for text that is no number, where a plain cast would fail or give 0."""
    from sqlglot import exp

    if sql.dialect == "sqlite":
        return sql.number_in(text)
    if sql.dialect == "tsql":
        return f"TRY_CAST({text} AS FLOAT)"
    if sql.dialect == "ansi":
        unsigned = (
            f"CASE WHEN SUBSTR({text}, 1, 1) IN ('-', '+') THEN SUBSTR({text}, 2) ELSE {text} END"
        )
        between_digits = f"LTRIM(RTRIM({unsigned}, {_DIGITS}), {_DIGITS})"
        is_number = f"{between_digits} IN ('', '.') AND LTRIM({text}, '+-.') <> ''"
        return f"CASE WHEN {is_number} THEN CAST({text} AS DOUBLE PRECISION) END"
    pattern = exp.Literal.string(f"^{NUMBER}$")
    if sql.dialect == "mysql":
        # MariaDB has no REGEXP_LIKE.
        is_number = f"{text} REGEXP {written(pattern, sql.dialect)}"
    else:
        is_number = written(exp.RegexpLike(this=exp.var(text), expression=pattern), sql.dialect)
    return f"CASE WHEN {is_number} THEN {sql.cast(text, 'double')} END"
