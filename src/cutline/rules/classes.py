"""The rule for one true class a row."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutline.arrays import Array, Floats, Indices
from cutline.errors import InputError
from cutline.inputs.coding import Label, as_label_array
from cutline.inputs.entries import names_of
from cutline.inputs.multiclass_data import positions
from cutline.inputs.problem import resolved
from cutline.measures.goal import Direction
from cutline.rules.applying import new_scores
from cutline.rules.base import BaseRule
from cutline.rules.record import Tuning
from cutline.rules.sql import Dialect, Sql, column_for, number

# Stands in for a probability of zero, so that its logarithm is finite.
TINY = 1e-300


@dataclass(frozen=True, repr=False, kw_only=True)
class ClassRule(BaseRule):
    """Choose the class whose score plus offset is highest; of equal ones, the first.

    With ``log_scale`` the scores are probabilities and the offsets are added to their logarithms.
    With ``direction="lower"`` the scores are negated first.
    """

    kind: ClassVar[str] = "classes"
    threshold: ClassVar[None] = None

    classes: tuple[Label, ...]
    offsets: tuple[float, ...]
    log_scale: bool = False
    direction: Direction = "higher"
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        if not 0 < len(self.classes) == len(self.offsets) or not all(
            map(math.isfinite, self.offsets)
        ):
            raise InputError("There must be one finite offset for each class.")

    def predict(
        self, y_score: Any, *, data: Any = None, by: Any = None, max_flagged: int | None = None
    ) -> Array:
        """A class for each row. Named columns are matched by name, others by position."""
        self._refuse(by=by, max_flagged=max_flagged)
        source = self._named_by_label(resolved(y_score, data))
        scores = new_scores(source, None)
        if scores.ndim != 2 or scores.shape[1] != len(self.classes):
            raise InputError(
                f"The rule needs a score for each of its {len(self.classes):,} classes in every "
                f"row; got shape {scores.shape}."
            )
        names = names_of(source) or self.classes
        return np.asarray(as_label_array(self.classes)[self.chosen(scores, names)])

    def chosen(self, scores: Array, names: tuple[Label, ...]) -> Indices:
        """Each row's class, as a position in ``classes``."""
        ordered = scores[:, positions(self.classes, names, "has no score column")]
        return np.asarray((self.merits(ordered) + self.offsets).argmax(axis=1))

    def merits(self, scores: Array) -> Floats:
        """The scores on the scale of the offsets."""
        values = scores.astype(np.float64) * (1 if self.direction == "higher" else -1)
        if self.log_scale and (negative := np.flatnonzero((values < 0).any(axis=1))).size:
            raise InputError(
                f"The rule is for probabilities, but there is a negative score at index "
                f"{negative[0]}. Give scores on the scale that it was tuned on."
            )
        return np.log(np.maximum(values, TINY)) if self.log_scale else values

    def to_sql(self, column: str | None = None, *, dialect: Dialect = "ansi") -> str:
        """An expression for the class. In ``column``, ``*`` stands for the class's name."""
        sql, sign = Sql(dialect), "" if self.direction == "higher" else "-"
        names = [sql.name(column_for(name, column or self.score_column)) for name in self.classes]
        scaled = (
            f"LN(CASE WHEN {name} < {TINY} THEN {TINY} ELSE {name} END)"
            if self.log_scale
            else sign + name
            for name in names
        )
        merits = [
            f"{merit} + {number(offset)}"
            for merit, offset in zip(scaled, self.offsets, strict=True)
        ]
        is_best = (" AND ".join(f"{own} >= {other}" for other in merits) for own in merits)
        cases = map("WHEN {} THEN {}".format, is_best, map(sql.literal, self.classes))
        return f"CASE {' '.join(cases)} END"

    def parts(self) -> tuple[str, str, dict[Any, str]]:
        return "class", "offset", dict(zip(self.classes, map(repr, self.offsets), strict=True))

    def describe(self, score: str = "score") -> str:
        scale = "log probability" if self.log_scale else "score"
        return f"of {len(self.classes):,} classes, choose the one with the best {scale} plus offset"
