"""Models that are asked in turn, from the cheapest: how each did on the same rows."""

from collections.abc import Hashable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from cutline.arrays import Floats
from cutline.data.cautions import require_same_order
from cutline.data.checked import CheckedData, Origin, keep, kept_rows, require_rows, side_columns
from cutline.data.columns import (
    Column,
    DataObject,
    column_names,
    in_memory,
    matching_columns,
    take_vector,
)
from cutline.data.numbers import (
    DROP_REMEDY,
    as_numbers,
    non_negative,
    refuse_unanswered,
    score_scale,
)
from cutline.errors import InputError, must_be
from cutline.measures.counts import CascadeCounts
from cutline.messages import Option, listed, quoted
from cutline.options import Options
from cutline.tally.tally import ScoreScale

MAX_STAGES = 7


@dataclass(frozen=True, eq=False, repr=False)
class Stages(DataObject):
    """A cascade's models on the same rows, in the place of labels and scores.

    Each argument is a dict by stage, in the order of asking; or a pattern for columns of ``data``,
    such as ``"correct_*"``.

    Parameters
    ----------
    correct : dict or str
        Whether each model was right on each row, or a quality from 0 to 1.
    confidence : dict or str
        Each model's confidence, on any scale. The last needs none.
    cost : dict or str
        What asking each model costs: a number, or one for each row.
    data : data frame or dict, optional
        Where named columns are.

    Examples
    --------
    >>> stages = cutline.Stages(
    ...     correct={"small": [1, 1, 0, 0], "large": [1, 1, 1, 1]},
    ...     confidence={"small": [0.9, 0.8, 0.6, 0.3]},
    ...     cost={"small": 1, "large": 10},
    ... )
    >>> rule = cutline.tune(stages, "cost", subject_to="accuracy_loss<=0", method="exact")
    >>> rule.threshold, rule.value
    ({'small': 0.7}, 6.0)
    """

    correct: Mapping[str, Any] | str
    confidence: Mapping[str, Any] | str
    cost: Mapping[str, Any] | str
    _: KW_ONLY
    data: Any = None


@dataclass(frozen=True, kw_only=True)
class StageData(CheckedData):
    """Each array has a column for each stage, but ``scores``, the confidences, none for the last.

    ``columns`` are the names of the confidences' columns, or else of their stages.
    """

    correct: Floats
    scores: Floats
    costs: Floats
    scales: tuple[ScoreScale, ...]
    columns: tuple[str, ...]

    @property
    def truth_by_unit(self) -> Hashable:
        """Each system has results of its own, so all must have dropped the same rows."""
        return self.origin.rows, None if self.kept is None else self.kept.tobytes()

    def mean(self, values: Floats) -> Floats:
        """The weighted mean over the rows, which are the first axis."""
        return np.asarray(np.average(values, axis=0, weights=self.weights))

    def weighed(self, by_row: CascadeCounts) -> CascadeCounts:
        return by_row if self.weights is None else by_row.times(self.weights)


def _by_stage(argument: object, role: str, table: Any) -> dict[str, Any]:
    if isinstance(argument, str):
        if not (matches := matching_columns(column_names(table) or [], argument)):
            raise InputError(
                f'No column fits {quoted(argument)}. Give a pattern such as "{role}_*".'
            )
        return dict(matches)
    if not isinstance(argument, Mapping):
        raise must_be(role, 'a dict by stage, such as {"small": ..., "large": ...}', type(argument))
    return {str(name): source for name, source in argument.items()}


def _spelt_alike(
    given: Mapping[str, Mapping[str, Any]], arguments: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """A name that a pattern took from a header has any letter case. One that was typed prevails."""
    roles = sorted(given, key=lambda role: isinstance(arguments[role], str))
    spelling: dict[str, str] = {}
    for name in (name for role in roles for name in given[role]):
        spelling.setdefault(name.casefold(), name)

    def respelt(by_stage: Mapping[str, Any]) -> dict[str, Any]:
        renamed = {spelling[name.casefold()]: source for name, source in by_stage.items()}
        # Two stages may differ in letter case alone.
        return renamed if len(renamed) == len(by_stage) else dict(by_stage)

    return {role: respelt(by_stage) for role, by_stage in given.items()}


def read_stages(stages: Stages, options: Options) -> StageData:
    table = options.data if stages.data is None else stages.data
    by_role = {
        role: _by_stage(vars(stages)[role], role, table)
        for role in ("correct", "confidence", "cost")
    }
    by_role = _spelt_alike(by_role, vars(stages))
    names = list(by_role["correct"])
    # A table's columns may be in any order, but the user's own dict is in that of asking.
    is_pattern = isinstance(stages.correct, str)
    if is_pattern and isinstance(stages.cost, Mapping) and set(by_role["cost"]) == set(names):
        names, is_pattern = list(by_role["cost"]), False
    if not 2 <= len(names) <= MAX_STAGES:
        raise InputError(f"A cascade takes 2 to {MAX_STAGES} stages; got {listed(names)}.")
    sources: dict[str, Any] = {}
    for role, by_stage in by_role.items():
        needed = names[:-1] if role == "confidence" else names
        if odd := [
            name for name in (*needed, *by_stage) if name not in by_stage or name not in names
        ]:
            fault = f" has the stages {listed(by_stage)}, and the cascade {listed(names)}. "
            raise InputError(Option(role), fault, f"Mend that for {quoted(odd[0])}.")
        sources |= {f"The {role} of {quoted(name)}": by_stage[name] for name in needed}
    by_row = {title: source for title, source in sources.items() if not isinstance(source, Real)}
    require_same_order(by_row | {"sample_weight": options.sample_weight, "data": table})
    beside = options.by, options.groups, options.sample_weight, options.frequency
    options = replace(options, data=in_memory(table, [*by_row.values(), *beside]))
    columns = {
        title: as_numbers(take_vector(source, title, options.data))
        for title, source in by_row.items()
    }
    if not columns:
        raise InputError("Give each stage's results for each row, and not one number.")
    side = side_columns(options)
    rows = len(next(iter(columns.values())))
    columns = {
        title: columns[title] if title in columns else Column(np.full(rows, float(source)), title)
        for title, source in sources.items()
    }
    require_rows(*columns.values(), *side.values())
    for name in names[:-1]:
        confidence = columns[f"The confidence of {quoted(name)}"]
        n_missing = int(np.isnan(confidence.values).sum())
        refuse_unanswered(confidence.title, n_missing, options.direction == "higher")
    kept = kept_rows(None, [*columns.values(), *side.values()], replace(options, alongside=()))
    read = [keep(column, kept) for column in columns.values()]
    correct, confidences, costs = (
        read[: len(names)],
        read[len(names) : -len(names)],
        read[-len(names) :],
    )
    for column in correct:
        if (over := np.flatnonzero(non_negative(column) > 1)).size:
            fault = f"{column.title} has {column.values[over[0]]:g} "
            raise InputError(fault, column.at(over[0]), ". Scale qualities to run from 0 to 1.")
    if is_pattern and np.argmax([cost.values.mean() for cost in costs[::-1]]):
        raise InputError(
            f"The columns put the stages in the order {listed(names)}, whose last is not the "
            "dearest. Name each stage, in the order of asking, in ",
            Option("correct"),
        )
    scales = tuple(score_scale(column, DROP_REMEDY) for column in confidences)
    scores = np.column_stack([column.values for column in confidences]).astype(float)
    data = StageData(
        scale=score_scale(Column(scores, "confidence")),
        origin=Origin(len(scores)),
        names=tuple(names),
        correct=np.column_stack(list(map(non_negative, correct))),
        scores=scores,
        costs=np.column_stack(list(map(non_negative, costs))),
        scales=scales,
        columns=tuple(
            stage_column.name or name
            for name, stage_column in zip(names, confidences, strict=False)
        ),
    )
    return data.with_side_columns(side, kept)
