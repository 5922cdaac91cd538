"""The rule for one true class a row."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutline.arrays import Array, Floats, Indices
from cutline.data.containers import read_scores
from cutline.data.labels import as_label_array, positions
from cutline.data.numbers import finite_range
from cutline.data.values import Label
from cutline.errors import InputError
from cutline.measures import Direction
from cutline.messages import Row
from cutline.rules.applying import MISSING_REMEDY, Cap, Needs, check_new_scores
from cutline.rules.base import BaseRule
from cutline.rules.record import Tuning
from cutline.rules.sql import Dialect, column_for

# Stands in for a probability of zero, so that its logarithm is finite.
TINY = 1e-300


@dataclass(frozen=True, repr=False, kw_only=True)
class ClassRule(BaseRule):
    """Choose the class whose score plus offset is highest; of equal ones, the first.

    Attributes
    ----------
    classes : tuple
        The classes, in the order of unnamed score columns.
    offsets : tuple of float
        One for each class.
    log_scale : bool
        Whether the scores are probabilities, to whose logarithms the offsets are added.
    direction : {"higher", "lower"}
        With ``"lower"`` the scores are negated first.

    Examples
    --------
    >>> scores = [[0.8, 0.1, 0.1], [0.5, 0.4, 0.1], [0.5, 0.1, 0.4]]
    >>> cutline.tune(["a", "b", "c"], scores, "f1_macro").predict(scores).tolist()
    ['a', 'b', 'c']
    """

    kind: ClassVar[str] = "classes"
    threshold: ClassVar[None] = None
    _decides_lazily = False
    _takes_a_cap = False

    classes: tuple[Label, ...]
    offsets: tuple[float, ...]
    log_scale: bool = False
    direction: Direction = "higher"
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        if not (0 < len(self.classes) == len(self.offsets) and np.isfinite(self.offsets).all()):
            raise InputError("There must be one finite offset for each class.")

    @property
    def _needs(self) -> Needs:
        return Needs(has_one_score=False, classes=self.classes)

    def _reading_options(self) -> dict[str, object]:
        background = self.tuning.background if self.tuning else None
        return super()._reading_options() | (
            {} if background is None else {"background": background}
        )

    def _decide(self, y_score: Any, data: Any, by: Any, cap: Cap | None) -> Array:
        source = self._named_by_label(y_score, data, self.classes)
        column = read_scores(source, None)
        finite_range(column, MISSING_REMEDY)
        scores = column.values
        if scores.ndim != 2 or scores.shape[1] != len(self.classes):
            raise InputError(
                f"The rule needs a score for each of its {len(self.classes):,} classes in every "
                f"row; got shape {scores.shape}."
            )
        chosen = self._chosen(scores, column.classes or self.classes)
        # Last, so that a negative probability is an error and not a warning as well.
        check_new_scores(column, self.tuning)
        return np.asarray(as_label_array(self.classes)[chosen])

    def _chosen(self, scores: Array, names: tuple[Label, ...]) -> Indices:
        """Each row's class, as a position in ``classes``."""
        ordered = scores[:, positions(self.classes, names, "has no score column")]
        return np.asarray((self._merits(ordered) + self.offsets).argmax(axis=1))

    def _merits(self, scores: Array) -> Floats:
        """The scores on the scale of the offsets."""
        values = np.multiply(scores, 1 if self.direction == "higher" else -1, dtype=np.float64)
        if self.log_scale and (negative := np.flatnonzero((values < 0).any(axis=1))).size:
            fault = "The rule is for probabilities, but there is a negative score "
            raise InputError(fault, Row(negative[0]), ". Give scores on the scale of its tuning.")
        return (
            np.log(np.maximum(values, TINY, out=values), out=values) if self.log_scale else values
        )

    def to_sql(
        self, column: str | None = None, *, dialect: Dialect = "ansi", table: str | None = None
    ) -> str:
        """An expression for the class. In ``column``, ``*`` stands for the class's name."""
        sql = self._sql(None, dialect, table)
        columns = [column_for(label, column or self.score_column) for label in self.classes]
        merits = []
        for name, label, offset in zip(columns, self.classes, self.offsets, strict=True):
            score = sql.as_double(name)
            if self.direction == "lower":
                score = f"-{score}"
            if self.log_scale:
                score = sql.log(f"CASE WHEN {score} < {TINY} THEN {TINY} ELSE {score} END")
            merits.append((f"{score} + {sql.double(offset)}", label))
        return sql.greatest_of(columns, merits)

    def _parts(self) -> tuple[str, str, dict[Any, str]]:
        return (
            "class",
            "offset",
            dict(zip(self.classes, (f"{own:+.3g}" for own in self.offsets), strict=True)),
        )

    def describe(self, score: str = "score") -> str:
        return (
            f"choose the best-scored of {len(self.classes):,} classes, each with its own head start"
        )
