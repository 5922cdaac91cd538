"""Ordered classes from one score."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, get_args

from cutline.data.values import Label
from cutline.errors import InputError, one_of
from cutline.measures import Direction
from cutline.messages import listed, quoted
from cutline.rules.base import OPERATORS, TwoModels
from cutline.rules.expressed import ExpressedRule
from cutline.rules.expression import (
    Compare,
    FirstOf,
    Score,
)
from cutline.rules.needs import Needs
from cutline.rules.record import Tuning
from cutline.rules.sql import shortest
from cutline.rules.threshold import checked_threshold


@dataclass(frozen=True, repr=False, kw_only=True)
class GradeRule(ExpressedRule):
    """Give each row the highest class whose cut point its score reaches.

    Attributes
    ----------
    classes : tuple
        From the lowest.
    thresholds : tuple of float
        The cut point of each class but the lowest. A class is never given if its cut point equals
        the next, or cannot be reached.
    direction : {"higher", "lower"}
        Which scores get the higher classes.

    Examples
    --------
    >>> rule = cutline.tune([1, 1, 2, 2, 3], [0.2, 0.9, 1.1, 1.6, 2.4], "quadratic_kappa")
    >>> rule.thresholds, rule.predict([0.5, 1.5, 2.5]).tolist()
    ((1.0, 2.0), [1, 2, 3])
    """

    kind: ClassVar[str] = "grades"

    classes: tuple[Label, ...]
    thresholds: tuple[int | float, ...]
    direction: Direction = "higher"
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        one_of("direction", self.direction, get_args(Direction))
        object.__setattr__(self, "thresholds", tuple(map(checked_threshold, self.thresholds)))
        if not 1 < len(self.classes) == len(set(self.classes)) == len(self.thresholds) + 1:
            raise InputError(
                f"The classes {listed(self.classes)} need a cut point between each and the next; "
                f"got {len(self.thresholds):,}."
            )
        if list(self.thresholds) != sorted(self.thresholds, reverse=self.direction == "lower"):
            way = "rise" if self.direction == "higher" else "fall"
            raise InputError(f"The cut points must {way}; got {listed(self.thresholds)}.")

    @property
    def threshold(self) -> dict[Label, float]:
        """Each class's cut point, but for the lowest's."""
        return dict(zip(self.classes[1:], self.thresholds, strict=True))

    @property
    def _needs(self) -> Needs:
        return Needs(classes=self.classes)

    def _reading_options(self) -> dict[str, object]:
        return {"order": self.classes}

    def _express(self) -> FirstOf:
        cases = [
            (Compare(Score(), self.direction, threshold), place)
            for place, threshold in enumerate(self.thresholds, start=1)
        ]
        return FirstOf(self.classes, tuple(reversed(cases)), otherwise=0)

    def _parts(self) -> tuple[str, str, dict[Any, str]]:
        comparison = OPERATORS[self.direction]
        words = {
            name: f"{comparison} {shortest(threshold)}"
            for name, threshold in self.threshold.items()
        }
        return "class", "score", dict(reversed(words.items())) | {self.classes[0]: "otherwise"}

    def _moved(self, scores: TwoModels) -> Self:
        moved = (scores.moved(threshold, self.direction) for threshold in self.thresholds)
        return replace(self, thresholds=tuple(moved))

    def describe(self, score: str = "score") -> str:
        classes = f"{len(self.classes):,} classes"
        span = f"{quoted(self.classes[0])} to {quoted(self.classes[-1])}"
        return f"cut {score} into {classes}, from {span}, at {listed(self.thresholds)}"
