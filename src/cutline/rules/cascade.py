"""Which of several models answers: the first that is confident enough."""

import math
from dataclasses import dataclass
from typing import ClassVar

from cutline.arrays import Array, Floats, Indices
from cutline.errors import InputError, one_of
from cutline.measures import Direction
from cutline.messages import quoted
from cutline.rules.base import OPERATORS
from cutline.rules.expressed import ExpressedRule
from cutline.rules.expression import (
    Compare,
    FirstOf,
    Input,
    Score,
    off_threshold,
)
from cutline.rules.in_numpy import Batch, evaluate
from cutline.rules.needs import Needs
from cutline.rules.record import Tuning
from cutline.rules.sql import shortest


@dataclass(frozen=True, repr=False, kw_only=True)
class CascadeRule(ExpressedRule):
    """Ask the stages in turn, until one's confidence reaches its threshold.

    ``predict`` takes the confidences by stage, and gives the name of the stage that answers. One
    may be missing in a row that never reached its stage.

    Attributes
    ----------
    stages : tuple of str
        Their names, in order.
    thresholds : tuple of float
        One for each but the last. A stage that no confidence can satisfy is skipped, and not paid.
    columns : tuple of str or None
        The columns that the confidences were in.

    Examples
    --------
    >>> rule = cutline.CascadeRule(stages=("small", "large"), thresholds=(0.8,))
    >>> rule.predict({"small": [0.9, 0.5]}).tolist(), rule.accepts("small", 0.5)
    (['small', 'large'], False)
    """

    kind: ClassVar[str] = "cascade"

    stages: tuple[str, ...]
    thresholds: tuple[float, ...]
    columns: tuple[str, ...] | None = None
    direction: Direction = "higher"
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        sizes = {
            len(self.thresholds),
            len(self.columns or self.thresholds),
            len(set(self.stages)) - 1,
        }
        if sizes != {len(self.stages) - 1} or any(map(math.isnan, self.thresholds)):
            raise InputError(
                "A cascade needs distinct stages, and a threshold for all but the last."
            )

    @property
    def threshold(self) -> dict[str, float]:
        """Each stage's but the last; infinite for one that is skipped."""
        return dict(zip(self.stages, self.thresholds, strict=False))

    @property
    def skipped(self) -> tuple[str, ...]:
        """The stages that are never asked, before the one that takes all the rest."""
        off = off_threshold(self.direction)
        return tuple(name for name in self.stages[: self._last] if self.threshold[name] == off)

    @property
    def _last(self) -> int:
        """The stage that answers whatever reaches it."""
        always = -off_threshold(self.direction)
        places = (place for place, threshold in enumerate(self.thresholds) if threshold == always)
        return next(places, len(self.thresholds))

    @property
    def _gates(self) -> dict[int, str]:
        """The stages whose confidence is read, by position, each with its column."""
        columns = enumerate((self.columns or self.stages)[: self._last])
        return {place: name for place, name in columns if math.isfinite(self.thresholds[place])}

    @property
    def _needs(self) -> Needs:
        columns = tuple(self._gates.values())
        return Needs(
            has_one_score=False, stages=self.stages, columns=columns, width=len(self.thresholds)
        )

    def accepts(self, stage: str, confidence: float | None = None) -> bool:
        """Whether this stage's answer stands, so that no later stage need be asked."""
        place = self.stages.index(one_of("stage", stage, self.stages))
        if place not in self._gates:
            return place >= self._last
        if confidence is None or not math.isfinite(confidence):
            raise InputError(f"The confidence of {quoted(stage)} must be a finite number.")
        threshold = self.thresholds[place]
        return (
            float(confidence) >= threshold
            if self.direction == "higher"
            else float(confidence) <= threshold
        )

    def _express(self) -> FirstOf:
        cases = []
        for place, column in self._gates.items():
            confidence = Score(self.stages[place], column, place)
            cases.append((Compare(confidence, self.direction, self.thresholds[place]), place))
        return FirstOf(self.stages, tuple(cases), self._last)

    def _answering(self, confidences: Floats) -> Indices:
        """For checked confidences with a column for each stage, the stage of each row."""
        columns: dict[Input, Array] = {
            Score(self.stages[place]): confidences[:, place] for place in self._gates
        }
        return evaluate(self._decision, Batch(len(confidences), columns))

    def describe(self, score: str = "score") -> str:
        comparison = OPERATORS[self.direction]
        steps = [
            f"{quoted(name)} if its confidence {comparison} {shortest(threshold)}"
            for place, (name, threshold) in enumerate(self.threshold.items())
            if place in self._gates
        ]
        return "answer with " + ", else with ".join([*steps, quoted(self.stages[self._last])])
