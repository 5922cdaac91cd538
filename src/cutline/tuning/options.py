"""The options of `tune`, as the functions that repeat it take them."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, TypedDict

from cutline.inputs.dropping import Reading
from cutline.measures.constraints import Requirements
from cutline.measures.goal import Direction, Goal, Method, make_goal
from cutline.measures.measure import Measure, ZeroDivision


class TuneOptions(TypedDict, total=False):
    """The keyword arguments of `tune`."""

    method: Method
    subject_to: Requirements
    guarantee: float | None
    prevalence: float | None
    by: Any
    data: Any
    sample_weight: Any
    pos_label: Any
    direction: Direction
    zero_division: ZeroDivision
    drop_missing: bool
    ignore_labels: Iterable[Any] | None
    per_label: bool | None
    per_row: bool
    row_id: Any
    label_name: Any
    min_labels: int | None
    max_labels: int | None


_OF_ROWS = {field.name for field in fields(Reading)}


def read_options(
    measure: str | Measure, options: Mapping[str, Any], **more: Any
) -> tuple[Goal, Reading]:
    """Part what is wanted from how the rows are to be read."""
    if unknown := [name for name in options if name not in TuneOptions.__annotations__]:
        raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")
    goal = make_goal(measure, **{k: v for k, v in options.items() if k not in _OF_ROWS})
    return goal, Reading(**{k: v for k, v in options.items() if k in _OF_ROWS}, **more)
