"""Working out a rule's expression in a lazy engine: the same lazy frame, with one more column."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import narwhals as nw

from cutline.data.lazy import absent, distinct, number, plain_column, values_of
from cutline.errors import InputError, NeedsMemoryError
from cutline.messages import Option, counted, quoted
from cutline.rules.caps import Cap
from cutline.rules.engine_caps import DECISION, RankedFrame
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
    ranking_of,
    takes_logarithms,
)
from cutline.rules.in_numpy import OPERATIONS
from cutline.rules.locating import Named, locate
from cutline.rules.needs import Needs
from cutline.rules.reading import NEEDS_BY
from cutline.rules.record import Tuning
from cutline.rules.scale import familiar_range, warn_of_scale
from cutline.tally.lazy import Frame, fetch, looked_up
from cutline.tally.tally import LARGEST_EXACT_INTEGER

__all__ = ["DECISION", "decided_lazily"]


def decided_lazily(
    frame: Frame,
    decisions: Mapping[str, Decision],
    named: Named,
    by: Any,
    cap: Cap | None,
    needs: Needs,
    tuning: Tuning | None,
) -> Any:
    """The user's frame, with a column for each of the decisions."""
    columns = frame.collect_schema().names()
    # Spark and DuckDB would write over a column whose name differs only in case.
    taken = set(map(str.casefold, columns))
    if clash := next((name for name in decisions if name.casefold() in taken), None):
        raise InputError(f"The frame already has a column {quoted(clash)}. Rename or drop it.")
    inputs = dict.fromkeys(
        needed for decision in decisions.values() for needed in inputs_of(decision)
    )
    scores = [needed for needed in inputs if isinstance(needed, Score)]
    sources = locate(scores, named, needs, tuning, columns)
    writer = LazyWriter(frame, sources, None if by is None else plain_column(by, frame))
    writer.check(list(inputs), list(decisions.values()), tuning)
    values = {name: writer.value(decision) for name, decision in decisions.items()}
    if cap is None:
        return writer.prepared().with_columns(**values).drop(*writer.scratch).to_native()
    if list(decisions) != [DECISION] or (direction := ranking_of(decisions[DECISION])) is None:
        raise NeedsMemoryError(
            Option("max_flagged"), " over several labels needs them in memory. Collect the frame."
        )
    ranked = RankedFrame(frame, writer.ranked_by(decisions[DECISION]))
    return ranked.capped(values[DECISION], direction, cap).to_native()


@dataclass(frozen=True)
class LazyWriter:
    """``sources`` has each score in terms of the frame's fields, and ``by`` the groups' column.

    ``scratch`` gathers columns that an expression reads many times, and that are dropped again.
    """

    frame: Frame
    sources: Mapping[Score, Number]
    by: str | None
    scratch: dict[str, nw.Expr] = field(default_factory=dict)

    def prepared(self) -> Frame:
        return self.frame.with_columns(**self.scratch) if self.scratch else self.frame

    def value(self, decision: Decision) -> nw.Expr:
        match decision:
            case Compare():
                return self._compare(decision, nw.lit(decision.threshold, nw.Float64))
            case Joined():
                join = nw.Expr.__or__ if decision.combine == "any" else nw.Expr.__and__
                return reduce(join, map(self.value, decision.conditions))
            case FirstOf():
                outcomes = list(map(nw.lit, decision.outcomes))
                cases = [(self.value(test), outcomes[place]) for test, place in decision.cases]
                return _first(cases, outcomes[decision.otherwise])
            case Greatest():
                return self._greatest(decision)
            case Lookup(comparisons=[first, *_] as alike):
                thresholds = [float(comparison.threshold) for comparison in alike]
                return self._compare(first, self._by_group(decision, thresholds))
            case Lookup():
                return self._in_each_branch(decision, list(map(self.value, decision.branches)))

    def ranked_by(self, decision: Decision) -> nw.Expr:
        if isinstance(decision, Compare):
            return self._number(decision.value)
        assert isinstance(decision, Lookup)
        if decision.comparisons:
            return self.ranked_by(decision.otherwise)
        return self._in_each_branch(decision, list(map(self.ranked_by, decision.branches)))

    def _compare(self, compare: Compare, threshold: nw.Expr) -> nw.Expr:
        value = self._number(compare.value)
        return value >= threshold if compare.direction == "higher" else value <= threshold

    def _number(self, value: Number) -> nw.Expr:
        match value:
            case Score():
                return self._number(self.sources[value])
            case Field():
                return number(self.frame, value.column)
            case Arithmetic():
                operation = OPERATIONS[value.operator]
                result: nw.Expr = operation(self._number(value.left), self._number(value.right))
                return result
            case Interpolated():
                return _interpolated(value, self._number(value.value))
        return _double(value)

    def _greatest(self, decision: Greatest) -> nw.Expr:
        merits = []
        for score, offset in zip(decision.scores, decision.offsets, strict=True):
            value = self._number(score) * (1 if decision.direction == "higher" else -1)
            if decision.log_scale:
                value = value.clip(lower_bound=LEAST_PROBABILITY).log()
            merits.append(value + _double(offset))
        name = f"{DECISION} greatest {len(self.scratch)}"
        self.scratch[name] = nw.max_horizontal(*merits)
        outcomes = list(map(self.value, decision.if_greatest))
        are_greatest = (merit >= nw.col(name) for merit in merits[:-1])
        return _first(list(zip(are_greatest, outcomes, strict=False)), outcomes[-1])

    @cached_property
    def _groups(self) -> list[Any]:
        if self.by is None:
            raise InputError(NEEDS_BY)
        return distinct(self.frame.select(key=values_of(self.frame, self.by)), "key", self.by)

    def _by_group(self, lookup: Lookup, numbers: Sequence[float]) -> nw.Expr:
        """Each row's branch's number."""
        places = lookup.places(self._groups)
        by_value = {
            group: numbers[-1 if place is None else place]
            for group, place in zip(self._groups, places, strict=True)
        }
        return looked_up(values_of(self.frame, str(self.by)), by_value)

    def _in_each_branch(self, lookup: Lookup, values: Sequence[nw.Expr]) -> nw.Expr:
        branch = self._by_group(lookup, list(map(float, range(len(values)))))
        return _first(
            [(branch == place, value) for place, value in enumerate(values[:-1])], values[-1]
        )

    def check(
        self, inputs: Sequence[Input], decisions: Sequence[Decision], tuning: Tuning | None
    ) -> None:
        """Check the inputs now, in one pass: most engines would flag a NaN without complaint."""
        facts = {"rows": nw.len()}
        for place, needed in enumerate(inputs):
            own_tuning = needed.tuning if isinstance(needed, Score) and needed.tuning else tuning
            asked = self._questions(needed, own_tuning)
            facts |= {f"{name} {place}": question for name, question in asked.items()}
        if self.by is not None:
            facts["no group"] = _count(
                absent(nw.col(self.by), self.frame.collect_schema()[self.by])
            )
        answers = fetch(self.frame.select(**facts)).row(0, named=True)
        if answers.get("no group"):
            raise _lacking(str(self.by), answers["no group"])
        always = {input_ for decision in decisions for input_ in inputs_of_every_row(decision)}
        for place, needed in enumerate(inputs):
            lacking, huge, far, low, high = (answers[f"{name} {place}"] for name in _QUESTIONS)
            column = self._columns(needed)[0]
            if lacking and needed not in always:
                lacking = self._count_needing(needed, decisions)
            if lacking:
                raise _lacking(column, lacking)
            if huge:
                raise InputError(
                    f"Column {quoted(column)} has integers beyond 2**53. Collect the frame."
                )
            if low is None:
                continue
            if low < 0 and (isinstance(needed, Field) or any(map(takes_logarithms, decisions))):
                raise InputError(
                    f"Column {quoted(column)} has the negative value {low:g}, where the rule reads "
                    "a cost or a probability. Mend or filter such rows first."
                )
            if isinstance(needed, Score):
                warn_of_scale(far, answers["rows"], (low, high), needed.tuning or tuning)

    def _columns(self, needed: Input) -> list[str]:
        source = self.sources[needed] if isinstance(needed, Score) else needed
        return [part.column for part in inputs_of(source) if isinstance(part, Field)]

    def _questions(self, needed: Input, tuning: Tuning | None) -> dict[str, nw.Expr]:
        value = self._number(needed)
        is_finite = value.is_finite().fill_null(False)
        schema = self.frame.collect_schema()
        is_integer = all(schema[column].is_integer() for column in self._columns(needed))
        finite = nw.when(is_finite).then(value)
        answers = (
            _count(~is_finite),
            _count(finite.abs() >= (LARGEST_EXACT_INTEGER if is_integer else math.inf)),
            _count(~finite.is_between(*familiar_range(tuning))),
            finite.min(),
            finite.max(),
        )
        return dict(zip(_QUESTIONS, answers, strict=True))

    def _count_needing(self, needed: Input, decisions: Sequence[Decision]) -> int:
        """How many rows lack an input that their decision reads."""
        is_read = reduce(nw.Expr.__or__, (self._reads(decision, needed) for decision in decisions))
        lacks = ~self._number(needed).is_finite().fill_null(False)
        return int(fetch(self.frame.select(rows=_count(lacks & is_read))).item() or 0)

    def _reads(self, decision: Decision, needed: Input) -> nw.Expr:
        if needed in inputs_of_every_row(decision) or needed not in inputs_of(decision):
            return nw.lit(needed in inputs_of(decision))
        if isinstance(decision, Lookup):
            return self._in_each_branch(
                decision, [self._reads(branch, needed) for branch in decision.branches]
            )
        assert isinstance(decision, FirstOf)
        is_read, is_open = nw.lit(False), nw.lit(True)
        for condition, _ in decision.cases:
            is_read = is_read | (is_open & self._reads(condition, needed))
            is_open = is_open & ~self.value(condition).fill_null(False)
        return is_read


_QUESTIONS = "lacking", "huge", "far", "low", "high"


def _count(condition: nw.Expr) -> nw.Expr:
    return condition.cast(nw.Int64).sum()


def _double(value: float) -> nw.Expr:
    return nw.lit(float(value), nw.Float64)


def _first(cases: Sequence[tuple[nw.Expr, nw.Expr]], otherwise: nw.Expr) -> nw.Expr:
    """The value of the first case that holds. Nested, hundreds of cases would be too deep."""
    values = [nw.when(condition).then(value) for condition, value in cases]
    return nw.coalesce(*values, otherwise) if values else otherwise


def _interpolated(curve: Interpolated, value: nw.Expr) -> nw.Expr:
    cases = [(value < _double(curve.knots[0]), _double(curve.heights[0]))]
    for (start, end), height, slope in zip(
        pairwise(curve.knots), curve.heights, curve.slopes, strict=False
    ):
        cases.append(
            (value < _double(end), (value - _double(start)) * _double(slope) + _double(height))
        )
    return _first(cases, _double(curve.heights[-1]))


def _lacking(column: str, rows: int) -> InputError:
    return InputError(
        f"Column {quoted(column)} has {counted(rows, 'missing or infinite value')} (null, NaN or "
        "inf). Those rows have no decision: mend or filter them first."
    )
