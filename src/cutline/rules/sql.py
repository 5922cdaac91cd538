"""SQL that decides as `predict` does. SQLGlot writes each dialect's text, types and functions."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np

from cutline.data.containers import ScorePair
from cutline.data.values import (
    NUMBER,
    OTHER_SPACES,
    TIME_OF_DAY,
    Label,
    folded_text,
    group_key,
    groups_by_key,
    is_timestamp,
)
from cutline.errors import InputError, one_of
from cutline.messages import Option, Wording, quoted
from cutline.tally.tally import LARGEST_EXACT_INTEGER

if TYPE_CHECKING:
    from sqlglot import exp

Dialect: TypeAlias = Literal[
    "ansi",
    "postgres",
    "duckdb",
    "sqlite",
    "mysql",
    "spark",
    "bigquery",
    "snowflake",
    "tsql",
    "clickhouse",
]

# SQLite takes at most 127 arguments to a function.
MAX_ARGUMENTS = 100
MAX_COMPARED_IN_PAIRS = 8
# The index of a list's first item, in the dialects that have lists.
_FIRST_ITEM = {
    "ansi": 1,
    "postgres": 1,
    "duckdb": 1,
    "clickhouse": 1,
    "spark": 0,
    "bigquery": 0,
    "snowflake": 0,
}

_NAME_QUOTES = {"mysql": "``", "sqlite": "``", "spark": "``", "bigquery": "``", "tsql": "[]"}
_MYSQL_NUMBER = "'^[-+]?[.0-9]+([eE][-+]?[0-9]+)?$'"
_DIGITS = "'0123456789'"
# Engines write smaller numbers with an exponent, which only a named dialect can read back.
_LEAST_WITHOUT_EXPONENT = 1e-4


@dataclass(frozen=True)
class Sql:
    """Writes one dialect. ``table`` is the name or alias that columns are taken from.

    ``derived`` has the expression for a score that is no column as it stands, and ``nested`` the
    path of each column that is a field of a struct.
    """

    dialect: Dialect
    table: str | None = None
    derived: Mapping[str, str] = field(default_factory=dict)
    nested: Collection[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        one_of("dialect", self.dialect, get_args(Dialect))

    def name(self, column: str | None) -> str:
        """A column."""
        if not isinstance(column, str) or not column or "\0" in column:
            how = Wording('to_sql("score")', "--score score")
            got = "" if column is None else f"; got {quoted(column)}"
            raise InputError("SQL needs a column, as in ", how, f"{got}.")
        qualifiers = self.table.split(".") if self.table else []
        # An alias that its query left bare has the engine's own letter case.
        parts = (part if _is_bare(part) else self.identifier(part) for part in qualifiers)
        paths = {".".join(path): path for path in self.nested}
        outer, *fields = paths.get(column, (column,))
        name = ".".join([*parts, self._column(outer)])
        # Without brackets, PostgreSQL would take the struct for a table.
        name = f"({name})" if fields and self.dialect == "postgres" else name
        return ".".join([name, *map(self._column, fields)])

    def _column(self, name: str) -> str:
        """Snowflake keeps a name that was made without quotes in capitals."""
        if self.dialect != "snowflake":
            return self.identifier(name)
        if re.fullmatch("[A-Za-z_][A-Za-z0-9_$]*", name):
            return self.identifier(name.upper()) if name.lower() in _keywords() else name
        in_quotes = re.fullmatch('"([^"]+)"', name)
        return self.identifier(in_quotes[1] if in_quotes else name)

    def number(self, column: str | None) -> str:
        """A column of scores or costs, which is NULL wherever it holds no finite number."""
        if column and column in self.derived:
            return self.derived[column]
        return self._if_finite(self.name(column))

    def _if_finite(self, value: str) -> str:
        """NULL for whatever `predict` refuses. Most engines rank NaN above every number, and
        SQLite and MySQL compare any text without complaint."""
        if self.dialect == "tsql":
            return value
        if self.dialect == "ansi":
            # Beside a cast, SQLite reads text as the number that it spells, and ranks any other
            # text above all numbers. FLOAT is the one type that every engine casts to.
            is_number = f"({value} < CAST(1.0e38 AS FLOAT) OR {value} * 1 > 1.0e37)"
            return f"CASE WHEN {value} * 0 = 0 AND {is_number} THEN {value} * 1 END"
        if self.dialect == "sqlite":
            is_finite = f"CAST({value} AS NUMERIC) = {value} AND {value} * 0 = 0"
            return f"CASE WHEN {is_finite} THEN {value} * 1 END"
        if self.dialect == "mysql":
            return f"CASE WHEN TRIM({value}) REGEXP {_MYSQL_NUMBER} THEN {value} END"
        return f"CASE WHEN {value} * 0e0 = 0 THEN {value} END"

    def number_in(self, text: str) -> str:
        """In SQLite, where any column may hold text, the number that a value spells; else NULL."""
        return f"CASE WHEN CAST({text} AS NUMERIC) = {text} THEN CAST({text} AS NUMERIC) END"

    def reading_pair(self, column: str, pair: ScorePair) -> "Sql":
        """The same writer, to which a column or a pattern stands for a pair's one score."""
        if pair.container == "list" and self.dialect in _FIRST_ITEM:
            first = _FIRST_ITEM[self.dialect]
            both = [self._if_finite(f"{self.name(column)}[{first + place}]") for place in range(2)]
        elif pair.container != "columns":
            raise InputError(
                f"The rule was tuned on both classes' scores inside {quoted(column)}, which SQL "
                "cannot read there. Name a column that holds "
                f"{'their difference' if pair.is_difference else 'the positive one'}."
            )
        elif pair.classes and "*" in column:
            both = [self.number(column_for(name, column)) for name in pair.classes]
        elif pair.is_difference:
            raise InputError(
                "The threshold is on the difference of two logits. Give a pattern for their "
                'columns, such as "logit_*" or "*", or name a column that holds the difference.'
            )
        else:
            return self
        own, other = both[::-1] if pair.positive else both
        score = f"({self._doubled(own)} - {self._doubled(other)})" if pair.is_difference else own
        return replace(self, derived={column: score})

    def identifier(self, name: str) -> str:
        """SQLite, MySQL and BigQuery may read "score" as text, and then decide all rows alike."""
        if self.dialect == "ansi" and _is_bare(name):
            return name
        start, end = tuple(_NAME_QUOTES.get(self.dialect, '""'))
        if self.dialect in ("bigquery", "clickhouse"):
            name = name.replace("\\", "\\\\").replace("\n", "\\n")
        escaped = f"\\{end}" if self.dialect == "bigquery" else end * 2
        return start + name.replace(end, escaped) + end

    def literal(self, value: Label) -> str:
        if isinstance(value, bool):
            return str(int(value)) if self.dialect == "tsql" else str(value).upper()
        if not isinstance(value, str):
            return shortest(value)
        text = written(_exp().Literal.string(value), self.dialect)
        return f"N{text}" if self.dialect == "tsql" else text

    def double(self, value: float) -> str:
        """A number for arithmetic. Without an exponent it would be a DECIMAL, which rounds."""
        text = shortest(float(value))
        return text if "e" in text else f"{text}e0"

    def as_double(self, column: str | None) -> str:
        """A column for arithmetic, which `predict` does in doubles whatever the column's type."""
        return self._doubled(self.number(column))

    def _doubled(self, value: str) -> str:
        # No name for the type is known to every engine.
        return f"({value} * 1e0)" if self.dialect == "ansi" else self.cast(value, "double")

    def cast(self, value: str, kind: str) -> str:
        return f"CAST({value} AS {written(_exp().DataType.build(kind), self.dialect)})"

    def log(self, value: str) -> str:
        return written(_exp().Ln(this=_exp().var(value)), self.dialect)

    def condition(self, column: str | None, comparison: str, threshold: float) -> str:
        """True where flagged, and NULL where the score is."""
        name = self.number(column)
        if math.isfinite(threshold):
            return f"{name} {comparison} {self._threshold(threshold)}"
        flags_everything = (threshold < 0) == (comparison == ">=")
        return f"{name} {'=' if flags_everything else '<>'} {name}"

    def _threshold(self, value: float) -> str:
        """Beside a plain 0.65, DuckDB compares a FLOAT column in float32."""
        if LARGEST_EXACT_INTEGER <= abs(value) < 2**63 or isinstance(value, int):
            return str(int(value))
        is_short = len(shortest(value)) < 8 and "e" not in shortest(value)
        is_exact = is_short and float(np.float32(value)) == value
        return shortest(value) if is_exact else self.double(value)

    def as_value(self, condition: str) -> str:
        """A condition where a value belongs. T-SQL has no true or false."""
        if self.dialect != "tsql":
            return condition
        return f"CASE WHEN {condition} THEN 1 WHEN NOT ({condition}) THEN 0 END"

    def as_condition(self, value: str) -> str:
        """The inverse of `as_value`."""
        return f"{value} = 1" if self.dialect == "tsql" else value

    def joined(self, columns: Sequence[str], conditions: Sequence[str], operator: str) -> str:
        """Conditions on several scores, NULL where any score is. Alone, TRUE OR NULL is true."""
        whole = self.as_value(f"({f' {operator} '.join(conditions)})")
        return self.as_condition(self._unless_null(columns, f"ELSE {whole}"))

    def first_of(self, cases: Iterable[tuple[str | None, str, Label]], otherwise: Label) -> str:
        """The value of the first condition that holds, and NULL if a score is lacking before that.

        Each case has its score's column, its condition and its value.
        """
        steps = []
        for column, condition, value in cases:
            steps.append(f"WHEN {self.number(column)} IS NULL THEN NULL")
            steps.append(f"WHEN {condition} THEN {self.literal(value)}")
        last = self.literal(otherwise)
        return f"CASE {' '.join(dict.fromkeys(steps))} ELSE {last} END" if steps else last

    def _unless_null(self, columns: Iterable[str | None], rest: str) -> str:
        nulls = [f"WHEN {self.number(column)} IS NULL THEN NULL" for column in columns]
        return f"CASE {' '.join(nulls)} {rest} END"

    def greatest_of(self, columns: Sequence[str], merits: Sequence[tuple[str, Label]]) -> str:
        """The label with the greatest merit; of equal ones, the first. NULL where a column is."""
        values = [value for value, _ in merits]
        if self.dialect == "ansi" and 1 < len(merits) <= MAX_COMPARED_IN_PAIRS:
            cases = []
            for first, (own, label) in enumerate(merits[:-1]):
                beats = " AND ".join(f"{own} >= {later}" for later in values[first + 1 :])
                cases.append(f"WHEN {beats} THEN {self.literal(label)}")
            return self._unless_null(
                columns, " ".join([*cases, f"ELSE {self.literal(merits[-1][1])}"])
            )
        if self.dialect == "ansi":
            return self._unless_null(columns, f"ELSE {self._first_in_order(merits)}")
        if self.dialect == "spark":
            # Spark would compile the greatest again for each branch of a CASE.
            names = ", ".join(self.literal(label) for _, label in merits)
            place = f"ARRAY_POSITION(ARRAY({', '.join(values)}), {self._greatest(values)})"
            return self._unless_null(columns, f"ELSE ELEMENT_AT(ARRAY({names}), INT({place}))")
        steps = " ".join(f"WHEN {value} THEN {self.literal(label)}" for value, label in merits)
        return self._unless_null(columns, f"ELSE CASE {self._greatest(values)} {steps} END")

    def _first_in_order(self, merits: Sequence[tuple[str, Label]]) -> str:
        """SQLite has no GREATEST, and other engines no MAX of several values."""
        rows = " UNION ALL ".join(
            f"SELECT {value} AS its_merit, {place} AS its_place, {self.literal(label)} AS its_name"
            for place, (value, label) in enumerate(merits)
        )
        order = "ORDER BY its_merit DESC, its_place LIMIT 1"
        return f"(SELECT its_name FROM ({rows}) AS merits {order})"

    def _greatest(self, values: Sequence[str]) -> str:
        if len(values) == 1:
            return values[0]
        if len(values) > MAX_ARGUMENTS:
            half = len(values) // 2
            values = [self._greatest(values[:half]), self._greatest(values[half:])]
        return f"{'MAX' if self.dialect == 'sqlite' else 'GREATEST'}({', '.join(values)})"


def _is_bare(name: str) -> bool:
    """Whether every engine reads it as a name without any quotes."""
    return bool(re.fullmatch("[a-z][a-z0-9_]*", name)) and name not in _keywords()


@cache
def _keywords() -> frozenset[str]:
    from sqlglot import Dialect as Known

    dialects = [Known.get_or_raise(name) for name in (*get_args(Dialect)[1:], "redshift")]
    reserved = [word for each in dialects for word in each.generator_class.RESERVED_KEYWORDS]
    known = [word for each in dialects for word in each.tokenizer_class.KEYWORDS]
    return frozenset(word for phrase in (*reserved, *known) for word in phrase.lower().split())


def _exp() -> ModuleType:
    """Imported on first use, so that loading a rule and predicting need only NumPy."""
    from sqlglot import exp

    return exp


def written(node: "exp.Expression", dialect: str) -> str:
    return node.sql("" if dialect == "ansi" else dialect)


def column_for(label: Label, pattern: str | None) -> str:
    """A label's own column: the pattern with its name for the star."""
    if pattern is not None and "*" not in pattern:
        raise InputError('SQL needs a column for each label. Give a pattern, such as "score_*".')
    return (pattern or "*").replace("*", str(label), 1)


def shortest(value: float) -> str:
    """The fewest digits that read back as the same number: what is printed is what is applied."""
    return repr(value).removesuffix(".0")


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
    if (
        sql.dialect == "ansi"
        and sql.name(column).startswith('"')
        and group_key(column) not in by_key
    ):
        # SQLite and MySQL take a quoted name for text if there is no such column.
        chosen = f"CASE WHEN {text} <> {sql.literal(column)} OR {text} IS NULL THEN {chosen} END"
    for subject, groups in reversed(stages):
        if groups and sql.dialect == "spark":
            # Spark compiles the subject of a CASE again for each branch.
            pairs = ", ".join(f"{value}, {conditions[group]}" for value, group in groups.items())
            chosen = f"COALESCE(TRY_ELEMENT_AT(MAP({pairs}), {subject}), {chosen})"
        elif groups:
            cases = (
                f"WHEN {value} THEN {sql.as_value(conditions[g])}" for value, g in groups.items()
            )
            chosen = f"CASE {subject} {' '.join(cases)} ELSE {chosen} END"
    return sql.as_condition(chosen)


def _require_matchable(sql: Sql, groups: Collection[Label]) -> None:
    for group in groups:
        key = group_key(group)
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
