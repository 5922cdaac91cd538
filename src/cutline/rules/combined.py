"""One decision from several scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, get_args

import numpy as np

from cutline.arrays import Array, Bools
from cutline.errors import InputError, one_of
from cutline.measures import Direction
from cutline.measures.goal import Combine
from cutline.messages import counted, format_count
from cutline.rules.base import TwoModels
from cutline.rules.expressed import ExpressedRule
from cutline.rules.expression import (
    Compare,
    Joined,
    Score,
    off_threshold,
)
from cutline.rules.in_numpy import reaches
from cutline.rules.needs import Needs
from cutline.rules.record import ScoreSource, Tuning
from cutline.rules.threshold import Rule, checked_threshold

MAX_SPELT_OUT = 3


@dataclass(frozen=True)
class Contribution:
    """What one score of a `CombinedRule` adds, beside what the others would do without it.

    Attributes
    ----------
    score : str or int
        Its name, or its position.
    tp, fp : number
        How many more positives and negatives are flagged. With ``"all"`` a score can only take
        flags away, so these are 0 or less.

    Examples
    --------
    >>> scores = {"spam": [9, 1, 9, 1], "abuse": [1, 9, 1, 1]}
    >>> cutline.tune([1, 1, 1, 0], scores, combine="any", method="exact").added[0]
    Contribution(score='spam', tp=2, fp=0)
    """

    score: str | int
    tp: int | float
    fp: int | float

    def __str__(self) -> str:
        verb = "holds back" if min(self.tp, self.fp) < 0 else "adds"
        return f"{verb} {format_count(abs(self.tp))} true, {format_count(abs(self.fp))} false"


@dataclass(frozen=True, repr=False, kw_only=True)
class CombinedRule(ExpressedRule):
    """Flag a row if any of its scores reaches its own threshold, or if all do.

    Attributes
    ----------
    combine : {"any", "all"}
        Which it takes.
    columns : tuple of str or None
        The names that scores are matched by, or None to match by position.
    thresholds : tuple of float
        One for each score; infinite for one that plays no part.
    direction : {"higher", "lower"}
        Which scores are flagged.
    added : tuple of Contribution
        What each score added on the tuning rows.

    Examples
    --------
    >>> rule = cutline.CombinedRule(combine="any", columns=("spam", "abuse"), thresholds=(0.9, 0.6))
    >>> rule.predict({"abuse": [0.7, 0.1], "spam": [0.2, 0.8]})
    array([ True, False])
    """

    kind: ClassVar[str] = "combined"

    combine: Combine
    columns: tuple[str, ...] | None = None
    thresholds: tuple[int | float, ...]
    direction: Direction = "higher"
    added: tuple[Contribution, ...] = ()
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        one_of("combine", self.combine, get_args(Combine))
        one_of("direction", self.direction, get_args(Direction))
        object.__setattr__(self, "thresholds", tuple(map(checked_threshold, self.thresholds)))
        if not 0 < len(self.thresholds) == len(set(self._names)) == len(self._names):
            raise InputError("There must be one threshold for each score, and each named once.")

    @property
    def _names(self) -> Sequence[str | int]:
        return range(len(self.thresholds)) if self.columns is None else self.columns

    @property
    def threshold(self) -> dict[str | int, float]:
        """Each score's threshold, by its name or else its position."""
        return dict(zip(self._names, self.thresholds, strict=True))

    @property
    def _needs(self) -> Needs:
        return Needs(has_one_score=False, columns=self.columns, width=len(self.thresholds))

    def _reading_options(self) -> dict[str, object]:
        return super()._reading_options() | {"combine": self.combine}

    def _express(self) -> Joined:
        # If no score plays a part, each is still read, so that a row with none is refused.
        thresholds = self._active or self.threshold
        conditions = (
            Compare(
                Score(name, str(name) if self.columns else None, place),
                self.direction,
                thresholds[name],
            )
            for place, name in enumerate(self._names)
            if name in thresholds
        )
        return Joined(self.combine, tuple(conditions))

    def _switched_off(self) -> Self:
        return replace(super()._switched_off(), added=())

    def _votes(self, scores: Sequence[Array]) -> Bools:
        """Whether each score reaches its threshold, with shape (scores, rows)."""
        if len(scores) != len(self.thresholds):
            raise InputError(
                f"The rule is for {counted(len(self.thresholds), 'score')}, but each row has "
                f"{len(scores):,}. Give a column for each, in the same order."
            )
        pairs = zip(scores, self.thresholds, strict=True)
        return np.array([reaches(values, threshold, self.direction) for values, threshold in pairs])

    def _joined(self, votes: Bools) -> Bools:
        return np.asarray(votes.any(axis=0) if self.combine == "any" else votes.all(axis=0))

    @property
    def _active(self) -> dict[str | int, float]:
        idle = off_threshold(self.direction) * (1 if self.combine == "any" else -1)
        return {name: threshold for name, threshold in self.threshold.items() if threshold != idle}

    def _in_words(self, threshold: float) -> str:
        return Rule(threshold, direction=self.direction).describe("").removeprefix("flag when  ")

    def _parts(self) -> tuple[str, str, dict[Any, str]]:
        added = {contribution.score: f", which {contribution}" for contribution in self.added}
        words = dict.fromkeys(self._names, "plays no part")
        for name, threshold in self._active.items():
            words[name] = self._in_words(threshold) + added.get(name, "")
        return "score", "flags when", words

    def _moved(self, scores: TwoModels) -> Self:
        return replace(self, thresholds=scores.each_moved(self.threshold, self.direction), added=())

    def _reading(self, source: ScoreSource) -> Self:
        return replace(super()._reading(source), columns=source.columns)

    def describe(self, score: str = "score") -> str:
        active = self._active
        if self._is_switched_off:
            return f"{self._verb} nothing"
        if not 0 < len(active) <= MAX_SPELT_OUT or not all(map(math.isfinite, active.values())):
            scores = counted(len(self.thresholds), "score")
            return f"{self._verb} when {self.combine} of {scores} reach their thresholds"
        prefix = "score " if self.columns is None else ""
        conditions = (
            f"{prefix}{name} {self._in_words(threshold)}" for name, threshold in active.items()
        )
        return (
            f"{self._verb} when {(' or ' if self.combine == 'any' else ' and ').join(conditions)}"
        )
