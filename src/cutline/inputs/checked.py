"""What all checked data has in common: where it came from, and the columns beside the scores."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from cutline.arrays import ALL_ROWS, Bools, Floats, Indices, Selector
from cutline.errors import InputError, NeedsMemoryError
from cutline.inputs.cautions import Caution
from cutline.inputs.coding import Coded
from cutline.inputs.columns import Column, require_same_length, take_vector
from cutline.inputs.containers import ScorePair
from cutline.inputs.dropping import keep, read_keys
from cutline.inputs.entries import Entries
from cutline.inputs.numbers import (
    LARGEST_EXACT_INTEGER,
    ScoreScale,
    as_numbers,
    non_negative,
    score_scale,
)
from cutline.inputs.same_value import Label
from cutline.measures import Measure
from cutline.messages import Message, Option
from cutline.options import Settings

NEEDS_ROWS = "This needs the rows in memory, not in a lazy frame. Collect it first."


NOT_WHOLE = Message(
    "A frequency is a whole number. For other weights, use ", Option("sample_weight")
)


@dataclass(frozen=True)
class Origin:
    """Where checked data came from, for results and rule files to tell.

    ``labelled`` is set if only so many of the rows, chosen by a plan, have labels.
    """

    rows: int
    dropped: int = 0
    pos_label: Label | None = None
    label_column: str | None = None
    score_column: str | None = None
    by_column: str | None = None
    weighted: bool = False
    clustered: bool = False
    labelled: int | None = None
    cautions: tuple[Caution, ...] = ()
    score_pair: ScorePair | None = None
    background: Label | None = None
    pos_index: int | None = None


@dataclass(frozen=True, kw_only=True)
class CheckedData:
    """Complete rows with finite scores.

    ``clusters`` are the user's ``groups``: rows that belong together. ``kept`` marks, among the
    rows as they were given, those that were not dropped. The names are those of labels or classes.
    ``frequency`` is how many observations each row stands for, until the door has `repeated` them.
    """

    scale: ScoreScale
    origin: Origin
    names: tuple[Label, ...] = ()
    weights: Floats | None = None
    clusters: Coded | None = None
    time: Coded | None = None
    kept: Bools | None = None
    frequency: Indices | None = None

    @property
    def strata(self) -> Any:
        """The truth as a scikit-learn splitter sees it."""
        raise NeedsMemoryError(NEEDS_ROWS)

    def with_side_columns(self, side: dict[str, Column], kept: Bools | None) -> Self:
        if not side and kept is None:
            return self
        weights = read_weights(side.get("sample_weight"), kept)
        clusters = read_keys(side.get("groups"), kept)
        time = read_keys(side.get("time"), kept)
        dropped = 0 if kept is None else int((~kept).sum())
        origin = replace(self.origin, dropped=dropped)
        origin = replace(origin, weighted=weights is not None, clustered=clusters is not None)
        data = replace(self, weights=weights, clusters=clusters, time=time, kept=kept)
        if (column := side.get("frequency")) is None:
            return replace(data, origin=origin)
        if kept is not None:
            # A dropped row whose frequency is what is missing counts once.
            origin = replace(origin, dropped=int(np.nan_to_num(column.values[~kept], nan=1).sum()))
        return replace(data, origin=origin, frequency=read_frequency(keep(column, kept)))

    def repeated(self) -> Self:
        """With each row as often as its frequency says."""
        assert self.frequency is not None
        rows = np.repeat(np.arange(len(self.frequency)), self.frequency)
        data = replace(self, frequency=None).take(rows)
        scores = vars(data)["scores"]
        scale = score_scale(Column(getattr(scores, "values", scores), "y_score"))
        return replace(data, scale=scale, origin=replace(self.origin, rows=len(rows)))

    def take(self, rows: Selector) -> Self:
        """Some of the rows. They keep the scale of the whole."""
        if rows is ALL_ROWS:
            return self
        columns = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "kept"}
        parts: dict[str, Any] = {
            name: value[rows]
            for name, value in columns.items()
            if isinstance(value, np.ndarray | Coded | Entries)
        }
        origin = replace(self.origin, rows=len(parts["scores"]), dropped=0, cautions=())
        return replace(self, origin=origin, kept=None, **parts)


def side_columns(settings: Settings, measure: Measure | None = None) -> dict[str, Column]:
    """The given columns other than labels and scores, by argument."""
    costs = measure.costs_by_row if measure else {}
    numeric = {name: settings.get(name) for name in ("sample_weight", "frequency")} | costs
    keys = {"by": settings["by"], "groups": settings["groups"], "time": settings["time"]}
    columns = {
        argument: take_vector(source, argument, settings["data"])
        for argument, source in (numeric | keys).items()
        if source is not None
    }
    return {name: as_numbers(c) if name in numeric else c for name, c in columns.items()}


def require_rows(labels: Column, scores: Column, *others: Column) -> None:
    """Refuse empty or unequal columns."""
    if scores.values.ndim == 0:
        raise InputError(f"{scores.title} must be an array or a list, with a score for each row.")
    require_same_length(labels, scores, *others)
    if not len(labels):
        raise InputError("There are no rows. Give at least one labelled row of each class.")


def read_frequency(column: Column) -> Indices:
    values = non_negative(column)
    if (odd := np.flatnonzero(values != np.floor(values))).size:
        fault = Message(f"{column.title} has {values[odd[0]]:g} ", column.at(odd[0]))
        raise InputError(fault, ". ", NOT_WHOLE)
    if not 0 < values.sum() <= LARGEST_EXACT_INTEGER:
        raise InputError(f"{column.title} sums to {values.sum():g}. It must be from 1 to 2**53.")
    return values.astype(np.intp)


def read_weights(column: Column | None, kept: Bools | None) -> Floats | None:
    """Checked sample weights, if any were given."""
    if column is None:
        return None
    weights = non_negative(keep(column, kept))
    if not weights.any():
        raise InputError(f"{column.title} is zero in every row. Give some rows a positive weight.")
    return weights
