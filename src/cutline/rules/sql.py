"""The dialects of SQL: names, numbers and checks. SQLGlot writes text, types and functions."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np

from cutline.data.values import NUMBER, Label
from cutline.errors import InputError, one_of
from cutline.messages import Option, quoted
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


@dataclass(frozen=True)
class Sql:
    """Writes one dialect. ``table`` is the name or alias that columns are taken from.

    ``nested`` has the path of each column that is a field of a struct. Unless scores
    ``may_be_huge``, one beyond 1e38 is taken for no number, which makes for shorter SQL.
    """

    dialect: Dialect
    table: str | None = None
    nested: Collection[tuple[str, ...]] = ()
    may_be_huge: bool = False

    def __post_init__(self) -> None:
        one_of("dialect", self.dialect, get_args(Dialect))

    def name(self, column: str) -> str:
        """A column."""
        if not column or "\0" in column:
            raise InputError(f"SQL cannot name the column {quoted(column)}. Rename it.")
        if (
            self.dialect == "ansi"
            and not self.table
            and re.fullmatch(NUMBER, column.strip().lower())
        ):
            # If there were no such column, SQLite would take the name for that number.
            fault = f"A column called {quoted(column)} is quoted in different ways. Name the "
            raise InputError(fault, Option("dialect"))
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

    def item(self, column: str, place: int) -> str:
        """One of the list in a column, counted from 0."""
        if self.dialect not in _FIRST_ITEM:
            raise InputError(
                f"The rule was tuned on a list of both classes' scores, and {self.dialect} has no "
                "lists. Name a column that holds the one score that its threshold is on."
            )
        return f"{column}[{_FIRST_ITEM[self.dialect] + place}]"

    def is_number(self, column: str) -> str:
        """Not true of whatever ``predict`` refuses: NULL, NaN, infinity, and other text.

        Most engines rank NaN above every number, and SQLite and MySQL compare any text.
        """
        is_finite = f"{column} * 0 = 0"
        if self.dialect == "tsql":
            return f"{column} IS NOT NULL"
        if self.dialect == "mysql":
            return f"TRIM({column}) REGEXP {_MYSQL_NUMBER}"
        if self.dialect == "sqlite":
            return f"{is_finite} AND {column} = CAST({column} AS NUMERIC)"
        if self.dialect != "ansi":
            # Spark would read text as an integer, beside an integer.
            return f"{column} * 0e0 = 0"
        # Beside a cast, SQLite reads text as the number that it spells, and ranks any other text
        # above all numbers. FLOAT is the one type that every engine casts to.
        is_below_text = f"{column} < CAST(1.0e38 AS FLOAT)"
        if self.may_be_huge:
            return f"{is_finite} AND ({is_below_text} OR {column} * 1 > 1.0e37)"
        return f"{is_finite} AND {is_below_text}"

    def is_no_number(self, column: str) -> str:
        if self.dialect == "tsql":
            return f"{column} IS NULL"
        return f"NOT COALESCE({self.is_number(column)}, FALSE)"

    def as_number(self, column: str) -> str:
        """SQLite would compare a number that it holds as text letter by letter."""
        return f"{column} * 1" if self.dialect in ("ansi", "sqlite") else column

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

    def as_double(self, column: str) -> str:
        # No name for the type is known to every engine.
        return f"({column} * 1e0)" if self.dialect == "ansi" else self.cast(column, "double")

    def cast(self, value: str, kind: str) -> str:
        return f"CAST({value} AS {written(_exp().DataType.build(kind), self.dialect)})"

    def log(self, value: str) -> str:
        return written(_exp().Ln(this=_exp().var(value)), self.dialect)

    def threshold(self, value: float) -> str:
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


def _is_bare(name: str) -> bool:
    """Whether every engine reads it as a name without any quotes."""
    return bool(re.fullmatch("[a-z][a-z0-9_]*", name)) and name not in _keywords()


@cache
def _keywords() -> frozenset[str]:
    from sqlglot import Dialect as Known

    dialects = [Known.get_or_raise(name) for name in (*get_args(Dialect)[1:], "redshift")]
    reserved = [word for dialect in dialects for word in dialect.generator_class.RESERVED_KEYWORDS]
    known = [word for dialect in dialects for word in dialect.tokenizer_class.KEYWORDS]
    return frozenset(word for phrase in (*reserved, *known) for word in phrase.lower().split())


def _exp() -> ModuleType:
    """Imported on first use, so that loading a rule and predicting need only NumPy."""
    from sqlglot import exp

    return exp


def written(node: "exp.Expression", dialect: str) -> str:
    return node.sql("" if dialect == "ansi" else dialect)


def shortest(value: float) -> str:
    """The fewest digits that read back as the same number: what is printed is what is applied."""
    return repr(value).removesuffix(".0")
