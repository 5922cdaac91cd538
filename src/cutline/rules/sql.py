"""SQL that decides as `predict` does. SQLGlot writes each dialect's names, text and functions."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np

from cutline.errors import InputError, one_of
from cutline.inputs.numbers import LARGEST_EXACT_INTEGER
from cutline.inputs.same_value import WHOLE, Label, read_moment, value_key
from cutline.messages import Wording, quoted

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
MOST_ARGUMENTS = 100
MOST_COMPARED_IN_PAIRS = 8
_TRUTH_AS_TEXT = {
    "1": ("true", "True", "TRUE", "1", "1.0", "1.00"),
    "0": ("false", "False", "FALSE", "0", "0.0", "0.00"),
}


@dataclass(frozen=True)
class Sql:
    """Writes one dialect. ``table`` is the name or alias that columns are taken from."""

    dialect: Dialect
    table: str | None = None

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
        return ".".join([*parts, self.identifier(column)])

    def identifier(self, name: str) -> str:
        """SQLite, MySQL and BigQuery may read "score" as text, and then decide all rows alike."""
        if self.dialect == "ansi" and _is_bare(name):
            return name
        quoting = "mysql" if self.dialect == "sqlite" else self.dialect
        return _written(_exp().to_identifier(name, quoted=True), quoting)

    def literal(self, value: Label) -> str:
        if isinstance(value, bool):
            return str(int(value)) if self.dialect == "tsql" else str(value).upper()
        if not isinstance(value, str):
            return shortest(value)
        text = _written(_exp().Literal.string(value), self.dialect)
        return f"N{text}" if self.dialect == "tsql" else text

    def double(self, value: float) -> str:
        """A number for arithmetic. Without an exponent it would be a DECIMAL, which rounds."""
        text = shortest(float(value))
        return text if "e" in text else f"{text}e0"

    def as_double(self, column: str | None) -> str:
        """A column for arithmetic, which `predict` does in doubles whatever the column's type."""
        if self.dialect == "ansi":
            # No name for the type is known to every engine.
            return f"({self.name(column)} * 1e0)"
        kind = _written(_exp().DataType.build("double"), self.dialect)
        return f"CAST({self.name(column)} AS {kind})"

    def log(self, value: str) -> str:
        return _written(_exp().Ln(this=_exp().var(value)), self.dialect)

    def condition(self, column: str | None, comparison: str, threshold: float) -> str:
        """True where flagged, and NULL where the score is."""
        name = self.name(column)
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

    def first_of(
        self, columns: Iterable[str | None], cases: Iterable[tuple[str, Label]], otherwise: Label
    ) -> str:
        """The value of the first condition that holds, and NULL where a score is."""
        steps = [f"WHEN {condition} THEN {self.literal(value)}" for condition, value in cases]
        return self._unless_null(columns, " ".join([*steps, f"ELSE {self.literal(otherwise)}"]))

    def _unless_null(self, columns: Iterable[str | None], rest: str) -> str:
        nulls = [f"WHEN {self.name(column)} IS NULL THEN NULL" for column in columns]
        return f"CASE {' '.join(nulls)} {rest} END"

    def greatest_of(self, columns: Sequence[str], merits: Sequence[tuple[str, Label]]) -> str:
        """The label with the greatest merit; of equal ones, the first. NULL where a column is."""
        values = [value for value, _ in merits]
        if self.dialect == "ansi" and 1 < len(merits) <= MOST_COMPARED_IN_PAIRS:
            cases = (
                (" AND ".join(f"{own} >= {later}" for later in values[place + 1 :]), label)
                for place, (own, label) in enumerate(merits[:-1])
            )
            return self.first_of(columns, cases, merits[-1][1])
        if self.dialect == "ansi":
            return self._unless_null(columns, f"ELSE {self._first_in_order(merits)}")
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
        if len(values) > MOST_ARGUMENTS:
            half = len(values) // 2
            values = [self._greatest(values[:half]), self._greatest(values[half:])]
        return f"{'MAX' if self.dialect == 'sqlite' else 'GREATEST'}({', '.join(values)})"

    def by_group(self, column: str, conditions: Mapping[Label, str], otherwise: str) -> str:
        """The condition of each row's group."""
        subject, spellings = self._matching(column, list(conditions))
        cases = [
            f"WHEN {self.literal(spelling)} THEN {self.as_value(conditions[group])}"
            for spelling, group in spellings.items()
        ]
        chosen = f"CASE {subject} {' '.join(cases)} ELSE {self.as_value(otherwise)} END"
        return f"{chosen} = 1" if self.dialect == "tsql" else chosen

    def _matching(self, column: str, groups: list[Label]) -> tuple[str, dict[Label, Label]]:
        """What to compare, and the group that each of its values stands for."""
        are_truths = [value_key(group) in _TRUTH_AS_TEXT for group in groups]
        has_words = any(str(group).lower() in ("true", "false") for group in groups)
        if all(are_truths) or has_words:
            # One table holds these as booleans, another as 1 and 0, and a third as text.
            others: dict[Label, Label] = {
                text: group for group in groups for text in _TRUTH_AS_TEXT.get(value_key(group), ())
            }
            return self._exact_text(column), {**others, **{str(group): group for group in groups}}
        ignores_case = self.dialect in ("mysql", "tsql") and any(map(_is_words, groups))
        if ignores_case:
            return self._exact_text(column), {str(group): group for group in groups}
        return self.name(column), {group: group for group in groups}

    def _exact_text(self, column: str) -> str:
        """By default MySQL and SQL Server ignore letter case, and MySQL accents and end spaces."""
        name = self.name(column)
        if self.dialect == "mysql":
            return f"CAST(CONVERT({name} USING utf8mb4) AS BINARY)"
        if self.dialect == "tsql":
            return f"CAST({name} AS NVARCHAR(4000)) COLLATE Latin1_General_BIN2"
        return f"CAST({name} AS {_written(_exp().DataType.build('text'), self.dialect)})"


def _is_words(group: Label) -> bool:
    """Text that is no number and no time, both of which an engine compares by value."""
    return isinstance(group, str) and not (WHOLE.fullmatch(group) or read_moment(group))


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


def _written(node: "exp.Expression", dialect: str) -> str:
    return node.sql("" if dialect == "ansi" else dialect)


def column_for(label: Label, pattern: str | None) -> str:
    """A label's own column: the pattern with its name for the star."""
    if pattern is not None and "*" not in pattern:
        raise InputError('SQL needs a column for each label. Give a pattern, such as "score_*".')
    return (pattern or "*").replace("*", str(label), 1)


def shortest(value: float) -> str:
    """The fewest digits that read back as the same number: what is printed is what is applied."""
    return repr(value).removesuffix(".0")
