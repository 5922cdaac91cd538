"""Finding each row's group in SQL, as `Names` finds it in Python."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from cutline.data.names import OTHER_SPACES, TRUTH_AS_NUMBERS, Names, folded_text, lookup_key
from cutline.data.values import BETWEEN, NUMBER, TIME_OF_DAY, Label, is_timestamp
from cutline.errors import InputError
from cutline.messages import Option, Wording, quoted
from cutline.rules.sql import Sql, written

_DIGITS = "'0123456789'"
# Engines write smaller numbers with an exponent, which only a named dialect can read back.
_LEAST_WITHOUT_EXPONENT = 1e-4
# These engines compare a column of any type with a whole number by its value, or else object.
# SQLite does so beside a cast. MySQL would take any other text for 0.
_COMPARING_BY_VALUE = ("ansi", "postgres", "sqlite", "duckdb", "spark", "bigquery", "snowflake")
# A FLOAT holds every whole number up to here, in every engine.
_LARGEST_SHORT = 2**24


def by_group(sql: Sql, column: str | None, groups: Sequence[Label], values: Sequence[str]) -> str:
    """The value of each row's group. After one for each group comes that for any other."""
    *of_groups, otherwise = values
    if not groups:
        return otherwise
    if column is None:
        how = Wording('to_sql("score", by="site")', "--by site")
        raise InputError("SQL needs the column of groups, as in ", how, ".")
    _require_matchable(sql, column, groups)
    by_name = dict(zip(groups, of_groups, strict=True))
    name = sql.name(column)
    if sql.dialect == "ansi" and name.startswith('"') and Names(groups).find([column]) == [None]:
        # SQLite and MySQL take a quoted name for text if there is no such column.
        exists = f"COALESCE(CAST({name} AS TEXT), '') <> {sql.literal(column)}"
        otherwise = f"CASE WHEN {exists} THEN {otherwise} END"
    are_whole = all(type(group) is int and abs(group) < _LARGEST_SHORT for group in groups)
    if are_whole and sql.dialect in _COMPARING_BY_VALUE:
        return _by_whole_number(sql, name, by_name, otherwise)
    return _by_any_name(sql, column, by_name, otherwise)


def _by_whole_number(sql: Sql, name: str, values: Mapping[Label, str], otherwise: str) -> str:
    holds_any_text = sql.dialect in ("ansi", "sqlite")
    subject = name
    words = {word: number for word, number in TRUTH_AS_NUMBERS.items() if int(number) in values}
    # Other engines object to the text "true", but SQLite would take it for another group.
    if holds_any_text and words:
        as_numbers = " ".join(f"WHEN '{word}' THEN {number}" for word, number in words.items())
        subject = f"CASE LOWER(CAST({name} AS TEXT)) {as_numbers} ELSE {name} END"
    # Beside an integer, DuckDB would round the text "1.4" to 1.
    spelling = "CAST({} AS FLOAT)" if holds_any_text else "{}e0"
    if sql.dialect == "spark":
        subject = sql.cast(name, "double")
    cases = {spelling.format(group): value for group, value in values.items()}
    return _case(sql, subject, cases, otherwise)


def _by_any_name(sql: Sql, column: str, values: Mapping[Label, str], otherwise: str) -> str:
    """By the group's exact text, its folded text, or its number."""
    groups = list(values)
    by_key = {key: groups[place] for key, place in Names(groups).by_key.items()}
    # A group that shares its key with a plainer one is found by its exact text alone.
    exact = {str(group): group for group in groups if by_key[lookup_key(group)] != group}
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
    folded = _folded(sql, text, [*words, *map(str, groups)])
    # SQL Server ignores spaces at the end of text, unless something follows them.
    end = "|" if sql.dialect == "tsql" else ""
    whole = f"{text} + {sql.literal(end)}" if end else _binary(sql, text)
    stages = [
        (whole, {sql.literal(name + end): group for name, group in exact.items()}),
        (_binary(sql, folded), {sql.literal(word): group for word, group in words.items()}),
        (_as_number(sql, folded), {sql.double(number): group for number, group in numbers.items()}),
    ]
    for subject, by_literal in reversed(stages):
        cases = {literal: values[group] for literal, group in by_literal.items()}
        otherwise = _case(sql, subject, cases, otherwise) if cases else otherwise
    return otherwise


def _case(sql: Sql, subject: str, cases: Mapping[str, str], otherwise: str) -> str:
    if sql.dialect == "spark":
        # Spark compiles the subject of a CASE again for each branch.
        keys = ", ".join(cases)
        pairs = ", ".join(f"{key}, {value}" for key, value in cases.items())
        return f"IF({subject} IN ({keys}), TRY_ELEMENT_AT(MAP({pairs}), {subject}), {otherwise})"
    branches = " ".join(f"WHEN {key} THEN {value}" for key, value in cases.items())
    return f"CASE {subject} {branches} ELSE {otherwise} END"


def _require_matchable(sql: Sql, column: str, groups: Sequence[Label]) -> None:
    if BETWEEN in column and all(BETWEEN in str(group) for group in groups):
        raise InputError(
            f"Engines spell the values of {column} in different ways. Join them in a column of "
            f"another name, as in {quoted(groups[0])}, and name that with ",
            Option("by"),
        )
    for group in groups:
        key = lookup_key(group)
        if is_timestamp(str(group)) or TIME_OF_DAY.fullmatch(str(group)):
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
    if number.is_integer():
        return [number]
    narrow = float(np.float32(number))
    values = [number, narrow] if lookup_key(narrow) == number else [number]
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
        letter
        for letter in letters
        if len(letter) == 1 and not letter.isascii() and letter.isupper()
    }
    changes = dict.fromkeys(OTHER_SPACES, " ") | {
        capital: folded_text(capital) for capital in sorted(capitals)
    }
    for old, new in changes.items():
        text = f"REPLACE({text}, {sql.literal(old)}, {sql.literal(new)})"
    return f"LOWER(TRIM({text}))"


def _as_number(sql: Sql, text: str) -> str:
    """NULL for text that is no number, where a plain cast would fail or give 0."""
    from sqlglot import exp

    if sql.dialect == "sqlite":
        return f"CASE WHEN CAST({text} AS NUMERIC) = {text} THEN CAST({text} AS NUMERIC) END"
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
