"""Writing SQL in which names and text stay names and text."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from cutline.errors import InputError, one_of
from cutline.inputs.same_value import Label
from cutline.messages import quoted

Dialect: TypeAlias = Literal["ansi", "mysql", "spark"]


@dataclass(frozen=True)
class Sql:
    """One dialect's quoting. MySQL and Spark read a double-quoted name as text."""

    dialect: Dialect

    def __post_init__(self) -> None:
        one_of("dialect", self.dialect, get_args(Dialect))

    def name(self, column: str | None) -> str:
        if not isinstance(column, str) or not column or "\0" in column:
            raise InputError(f'SQL needs a column, as in to_sql("score"); got {quoted(column)}.')
        mark = '"' if self.dialect == "ansi" else "`"
        return mark + column.replace(mark, mark * 2) + mark

    def literal(self, value: Label) -> str:
        if isinstance(value, bool):
            return str(value).upper()
        if not isinstance(value, str):
            return _number_literal(value)
        if self.dialect != "ansi":
            value = value.replace("\\", "\\\\")
        return "'" + value.replace("'", "\\'" if self.dialect == "spark" else "''") + "'"

    def double(self, value: float) -> str:
        """A number for arithmetic. Without an exponent it would be a DECIMAL, which rounds."""
        text = shortest(float(value))
        return text if "e" in text else f"{text}e0"

    def condition(self, column: str | None, comparison: str, threshold: float) -> str:
        """True where flagged, and NULL where the score is."""
        name = self.name(column)
        if math.isfinite(threshold):
            return f"{name} {comparison} {_number_literal(threshold)}"
        flags_everything = (threshold < 0) == (comparison == ">=")
        return f"{name} {'=' if flags_everything else '<>'} {name}"

    def first_of(
        self, column: str | None, cases: Iterable[tuple[str, Label]], otherwise: Label
    ) -> str:
        """The value of the first condition that holds, and NULL where the score is."""
        steps = [f"WHEN {self.name(column)} IS NULL THEN NULL"]
        steps += [f"WHEN {condition} THEN {self.literal(value)}" for condition, value in cases]
        return f"CASE {' '.join(steps)} ELSE {self.literal(otherwise)} END"


def column_for(label: Label, pattern: str | None) -> str:
    """A label's own column: the pattern with its name for the star."""
    if pattern is not None and "*" not in pattern:
        raise InputError('SQL needs a column for each label. Give a pattern, such as "score_*".')
    return (pattern or "*").replace("*", str(label), 1)


def _number_literal(value: float) -> str:
    """A literal that reads back as the same float."""
    text = shortest(value)
    # Without an exponent a literal is a DECIMAL, whose conversion may round twice.
    long_fraction = "." in text and "e" not in text and len(text) > 16
    return f"{text}e0" if long_fraction else text


def shortest(value: float) -> str:
    """The fewest digits that read back as the same number: what is printed is what is applied."""
    return repr(value).removesuffix(".0")
