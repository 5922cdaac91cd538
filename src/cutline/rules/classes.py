"""The rule for one true class a row."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutline.arrays import Array, Floats
from cutline.data.values import Label
from cutline.errors import InputError
from cutline.measures import Direction
from cutline.rules.expressed import ExpressedRule
from cutline.rules.expression import (
    Greatest,
)
from cutline.rules.in_numpy import merits
from cutline.rules.needs import Needs
from cutline.rules.record import Tuning


@dataclass(frozen=True, repr=False, kw_only=True)
class ClassRule(ExpressedRule):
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
        return Needs(has_one_score=False, classes=self.classes, width=len(self.classes))

    def _reading_options(self) -> dict[str, object]:
        background = self.tuning.background if self.tuning else None
        return super()._reading_options() | (
            {} if background is None else {"background": background}
        )

    def _express(self) -> Greatest:
        return Greatest(self.classes, self.offsets, self.direction, self.log_scale)

    def _merits(self, scores: Array) -> Floats:
        """Each class's score on the scale of the offsets, plus its offset."""
        return merits(self._express(), scores)

    def _parts(self) -> tuple[str, str, dict[Any, str]]:
        return (
            "class",
            "offset",
            dict(zip(self.classes, (f"{offset:+.3g}" for offset in self.offsets), strict=True)),
        )

    def describe(self, score: str = "score") -> str:
        return f"choose the best-scored of {len(self.classes):,} classes, each with its own offset"
