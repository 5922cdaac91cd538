"""Counts and measures at every cut."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutline.arrays import Array, Floats
from cutline.inputs.binary_data import read_binary
from cutline.inputs.dropping import Reading
from cutline.measures.averages import over_two_classes
from cutline.measures.catalogue import find_measure
from cutline.measures.counts import CELLS, Counts
from cutline.measures.goal import Direction, make_goal
from cutline.measures.measure import Measure, ZeroDivision
from cutline.tally.memory import Rows
from cutline.tally.tally import Tally


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """Every cut, from flagging nothing to flagging everything. ``curve["f1"]`` is a measure.

    Attributes
    ----------
    thresholds
        Infinity, which flags nothing, and then each distinct score in the order of flagging.
    counts
        ``tp``, ``fp``, ``fn`` and ``tn``, each with a value for every threshold.
    dropped
        How many rows were left out on request.
    """

    thresholds: Array
    counts: Counts
    direction: Direction = "higher"
    zero_division: ZeroDivision = 0
    prevalence: float | None = None
    dropped: int = 0

    def __len__(self) -> int:
        return len(self.thresholds)

    def __getitem__(self, measure: str | Measure) -> Floats:
        if measure in CELLS:
            return np.asarray(getattr(self.counts, str(measure)))
        plain = over_two_classes(find_measure(measure), self.zero_division)
        return plain(self.counts.at_prevalence(self.prevalence), self.zero_division)

    def to_frame(self, *measures: str | Measure, backend: Any = "polars") -> Any:
        """A table of thresholds, counts and the named measures, in Polars or another backend."""
        import narwhals as nw

        columns = {"threshold": self.thresholds} | {cell: self[cell] for cell in CELLS}
        columns |= {find_measure(measure).name: self[measure] for measure in measures}
        return nw.from_dict(columns, backend=backend).to_native()

    def __repr__(self) -> str:
        return f"<Curve: {len(self):,} cuts>"


def curve(
    y_true: Any,
    y_score: Any,
    *,
    data: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    direction: Direction = "higher",
    zero_division: ZeroDivision = 0,
    prevalence: float | None = None,
    drop_missing: bool = False,
    ignore_labels: Iterable[Any] | None = None,
) -> Curve:
    """The confusion matrix, and from it any measure, at every distinct score.

    The options are those of `tune`.

    Examples
    --------
    >>> import cutline
    >>> cuts = cutline.curve([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9])
    >>> cuts.thresholds
    array([inf, 0.9, 0.6, 0.4, 0.1])
    >>> cuts["recall"]
    array([0. , 0.5, 0.5, 1. , 1. ])
    """
    goal = make_goal("f1", direction=direction, zero_division=zero_division, prevalence=prevalence)
    reading = Reading(data, sample_weight, pos_label, drop_missing, ignore_labels)
    rows = read_binary(y_true, y_score, reading)
    tally = Rows.of(rows).by_score().facing(descending=direction == "higher")
    options = goal.direction, goal.zero_division, goal.prevalence, rows.origin.dropped
    return Curve(edge_thresholds(tally), tally.counts, *options)


def edge_thresholds(tally: Tally) -> Array:
    """For each cut, the last score that it flags."""
    edges = tally.low if tally.descending else tally.high
    # Integers too large for a float stay Python integers.
    edges = edges if edges.dtype.kind == "f" else edges.astype(object)
    return np.concatenate([[np.inf if tally.descending else -np.inf], edges])
