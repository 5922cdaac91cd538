"""Writing a rule's expression as SQL that decides as ``predict`` does, or else gives NULL."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from cutline.rules.expression import (
    LEAST_PROBABILITY,
    Arithmetic,
    Compare,
    Decision,
    Field,
    FirstOf,
    Greatest,
    Input,
    Interpolated,
    Joined,
    Lookup,
    Number,
    Score,
    inputs_of,
    inputs_of_every_row,
    outcomes_of,
)
from cutline.rules.sql import Sql
from cutline.rules.sql_groups import by_group

# SQLite takes at most 127 arguments to a function, and nests at most 1,000 deep.
MAX_ARGUMENTS = 100
# Pairs are plainer to read than a subquery, but their number grows as the square.
MAX_COMPARED_IN_PAIRS = 8
_COMPARISONS = {"higher": ">=", "lower": "<="}


@dataclass(frozen=True)
class SqlWriter:
    """``sources`` has each score in terms of the table's fields, and ``by`` the groups' column."""

    sql: Sql
    sources: Mapping[Score, Number]
    by: str | None

    def whole(self, decision: Decision) -> str:
        """A condition or a value, which is NULL in a row that lacks a number that it needs."""
        sql = self.sql
        if isinstance(decision, Compare) and sql.dialect == "tsql":
            # T-SQL has no NaN, and NULL makes a comparison NULL unaided.
            return self._compare(decision)
        value = self._checked(decision, frozenset())
        return sql.as_condition(value) if outcomes_of(decision) is None else value

    def _checked(self, decision: Decision, checked: frozenset[Input]) -> str:
        """The decision as SQL, NULL if an input that every row needs is no number.

        The inputs in ``checked`` have been tested already.
        """
        needed = [input_ for input_ in inputs_of_every_row(decision) if input_ not in checked]
        value = self._value(decision, checked.union(needed))
        fields = self._fields(needed)
        if len(fields) > MAX_ARGUMENTS:
            return f"CASE {self._null_if_lacking(fields)} ELSE {value} END"
        checks = " AND ".join(map(self.sql.is_number, fields))
        return f"CASE WHEN {checks} THEN {value} END" if fields else value

    def _fields(self, inputs: Iterable[Input]) -> list[str]:
        sources = (
            self.sources[needed] if isinstance(needed, Score) else needed for needed in inputs
        )
        fields = (field for source in sources for field in inputs_of(source))
        return list(
            dict.fromkeys(self._field(field) for field in fields if isinstance(field, Field))
        )

    def _field(self, field: Field) -> str:
        name = self.sql.name(field.column)
        return name if field.item is None else self.sql.item(name, field.item)

    def _null_if_lacking(self, fields: Iterable[str]) -> str:
        return " ".join(f"WHEN {self.sql.is_no_number(field)} THEN NULL" for field in fields)

    def _value(self, decision: Decision, checked: frozenset[Input]) -> str:
        match decision:
            case FirstOf():
                return self._first_of(decision, checked)
            case Greatest():
                return self._greatest(decision)
            case Lookup() if self._has_plain_thresholds(decision):
                return self.sql.as_value(self._condition(decision, checked))
            case Lookup():
                values = [self._checked(branch, checked) for branch in decision.branches]
                return by_group(self.sql, self.by, decision.groups, values)
        return self.sql.as_value(self._condition(decision, checked))

    def _condition(self, decision: Decision, checked: frozenset[Input]) -> str:
        match decision:
            case Compare():
                return self._compare(decision)
            case Joined():
                join = " OR " if decision.combine == "any" else " AND "
                return (
                    f"({join.join(self._condition(part, checked) for part in decision.conditions)})"
                )
            case Lookup(comparisons=[first, *_] as alike) if self._has_plain_thresholds(decision):
                thresholds = [self.sql.threshold(comparison.threshold) for comparison in alike]
                threshold = by_group(self.sql, self.by, decision.groups, thresholds)
                return f"{self._number(first.value)} {_COMPARISONS[first.direction]} {threshold}"
        return self.sql.as_condition(self._value(decision, checked))

    def _has_plain_thresholds(self, lookup: Lookup) -> bool:
        """Whether one comparison will do. Beside a double, a huge integer would be rounded."""
        thresholds = [comparison.threshold for comparison in lookup.comparisons or ()]
        return bool(thresholds) and all(abs(threshold) < 2**53 for threshold in thresholds)

    def _compare(self, compare: Compare) -> str:
        value = self._number(compare.value)
        if math.isfinite(compare.threshold):
            comparison = _COMPARISONS[compare.direction]
            return f"{value} {comparison} {self.sql.threshold(compare.threshold)}"
        flags_everything = (compare.threshold < 0) == (compare.direction == "higher")
        # Unlike TRUE and FALSE, this is known to every engine, and NULL where the value is.
        first_input, *_ = inputs_of(compare)
        value = self._number(first_input)
        return f"{value} {'=' if flags_everything else '<>'} {value}"

    def _number(self, value: Number) -> str:
        match value:
            case Score():
                return self._number(self.sources[value])
            case Field():
                return self.sql.as_number(self._field(value))
            case Arithmetic():
                return f"({self._double(value.left)} {value.operator} {self._double(value.right)})"
            case Interpolated():
                return self._interpolated(value)
        return self.sql.double(value)

    def _double(self, value: Number) -> str:
        """``predict`` does arithmetic in doubles, whatever a column's type."""
        value = self.sources[value] if isinstance(value, Score) else value
        return (
            self.sql.as_double(self._field(value))
            if isinstance(value, Field)
            else self._number(value)
        )

    def _interpolated(self, curve: Interpolated) -> str:
        value = self._double(curve.value)
        knots, heights, slopes = (
            list(map(self.sql.double, numbers))
            for numbers in (curve.knots, curve.heights, curve.slopes)
        )
        cases = [f"WHEN {value} < {knots[0]} THEN {heights[0]}"]
        for (start, end), height, slope in zip(pairwise(knots), heights, slopes, strict=False):
            cases.append(f"WHEN {value} < {end} THEN {height} + {slope} * ({value} - {start})")
        cases.append(f"WHEN {value} >= {knots[-1]} THEN {heights[-1]}")
        return f"CASE {' '.join(cases)} END"

    def _first_of(self, decision: FirstOf, checked: frozenset[Input]) -> str:
        literals = list(map(self.sql.literal, decision.outcomes))
        steps = []
        for condition, place in decision.cases:
            needed = [input_ for input_ in inputs_of_every_row(condition) if input_ not in checked]
            checked = checked.union(needed)
            steps.append(self._null_if_lacking(self._fields(needed)))
            steps.append(f"WHEN {self._condition(condition, checked)} THEN {literals[place]}")
        last = literals[decision.otherwise]
        return f"CASE {' '.join(filter(None, steps))} ELSE {last} END" if steps else last

    def _greatest(self, decision: Greatest) -> str:
        sql = self.sql
        merits = []
        for score, offset in zip(decision.scores, decision.offsets, strict=True):
            value = (
                self._double(score) if decision.direction == "higher" else f"-{self._double(score)}"
            )
            if decision.log_scale:
                least = LEAST_PROBABILITY
                value = sql.log(f"CASE WHEN {value} < {least} THEN {least} ELSE {value} END")
            merits.append(f"{value} + {sql.double(offset)}")
        checked = frozenset(decision.scores)
        values = [self._first_of(outcome, checked) for outcome in decision.if_greatest]
        return _first_with_greatest(sql, merits, values)


def _first_with_greatest(sql: Sql, merits: Sequence[str], literals: Sequence[str]) -> str:
    if sql.dialect == "ansi" and 1 < len(merits) <= MAX_COMPARED_IN_PAIRS:
        cases = []
        for first, merit in enumerate(merits[:-1]):
            beats_the_later = " AND ".join(f"{merit} >= {later}" for later in merits[first + 1 :])
            cases.append(f"WHEN {beats_the_later} THEN {literals[first]}")
        return f"CASE {' '.join(cases)} ELSE {literals[-1]} END"
    if sql.dialect == "ansi":
        # SQLite has no GREATEST, and other engines no MAX of several values.
        rows = " UNION ALL ".join(
            f"SELECT {merit} AS its_merit, {place} AS its_place, {literals[place]} AS its_name"
            for place, merit in enumerate(merits)
        )
        order = "ORDER BY its_merit DESC, its_place LIMIT 1"
        return f"(SELECT its_name FROM ({rows}) AS merits {order})"
    greatest = _greatest_of(sql, merits)
    if sql.dialect == "spark":
        # Spark would compile the greatest again for each branch of a CASE.
        place = f"ARRAY_POSITION(ARRAY({', '.join(merits)}), {greatest})"
        return f"ELEMENT_AT(ARRAY({', '.join(literals)}), INT({place}))"
    cases = [f"WHEN {merit} THEN {name}" for merit, name in zip(merits, literals, strict=True)]
    return f"CASE {greatest} {' '.join(cases)} END"


def _greatest_of(sql: Sql, values: Sequence[str]) -> str:
    if len(values) == 1:
        return values[0]
    if len(values) > MAX_ARGUMENTS:
        half = len(values) // 2
        values = [_greatest_of(sql, values[:half]), _greatest_of(sql, values[half:])]
    return f"{'MAX' if sql.dialect == 'sqlite' else 'GREATEST'}({', '.join(values)})"
