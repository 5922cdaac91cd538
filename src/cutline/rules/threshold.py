"""One threshold on one score."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, get_args

from cutline.errors import InputError, one_of
from cutline.measures import Direction
from cutline.measures.goal import Operator
from cutline.messages import quoted
from cutline.rules.base import OPERATORS, TwoModels
from cutline.rules.expressed import ExpressedRule
from cutline.rules.expression import Compare, Score
from cutline.rules.needs import Needs
from cutline.rules.record import Tuning
from cutline.rules.sql import shortest

_ONE_SCORE = Needs()


@dataclass(frozen=True, repr=False)
class Rule(ExpressedRule):
    """Flag each row whose score is at least the threshold.

    Parameters
    ----------
    threshold : float
        Infinite for a rule that flags everything or nothing.
    direction : {"higher", "lower"}
        ``"lower"`` flags scores of at most the threshold instead.
    tuning : Tuning, optional
        What it was tuned for and on; set by `tune`.

    Raises
    ------
    InputError
        If the threshold is no number.

    Examples
    --------
    >>> rule = cutline.Rule(0.37)
    >>> rule.predict([0.1, 0.37, 0.9])
    array([False,  True,  True])
    >>> rule.to_sql("score", dialect="tsql")
    '[score] >= 0.37e0'
    """

    kind: ClassVar[str] = "threshold"
    _noun: ClassVar[str] = "threshold"

    threshold: int | float
    _: KW_ONLY
    direction: Direction = "higher"
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        one_of("direction", self.direction, get_args(Direction))
        object.__setattr__(self, "threshold", checked_threshold(self.threshold))

    @property
    def comparison(self) -> Operator:
        """``">="`` or ``"<="``."""
        return OPERATORS[self.direction]

    @property
    def cost_ratio(self) -> float | None:
        """How many false alarms this rule treats as worth one miss; None if that is unknown.

        A tuned rule takes it from its measure. One made by hand reads a threshold between 0
        and 1 as a probability.
        """
        if self.tuning:
            return self.tuning.cost_ratio
        probability = self.threshold if self.direction == "higher" else 1 - self.threshold
        return (1 - probability) / probability if 0 < probability < 1 else None

    @property
    def _needs(self) -> Needs:
        return _ONE_SCORE

    @property
    def fallback(self) -> "Rule":
        """The rule itself: as in a `GroupRule`, the one for a group that has none of its own."""
        return self

    @property
    def _typical_threshold(self) -> float:
        """Where it cuts the scores, or for a `GroupRule` about where."""
        return self.threshold

    def _rules_for(self, groups: Sequence[Any]) -> list["Rule"]:
        return [self] * len(groups)

    def _express(self) -> Compare:
        return self._condition(Score())

    def _condition(self, score: Score) -> Compare:
        """The same decision on another score, as one band of several reads its own."""
        return Compare(score, self.direction, self.threshold)

    def _of_number(self, score: float) -> bool | None:
        pair = self.tuning and self.tuning.score_pair
        if not math.isfinite(score) or (pair and pair.is_difference):
            return None
        return score >= self.threshold if self.direction == "higher" else score <= self.threshold

    def _carried(self, scores: TwoModels) -> "Rule":
        threshold, tuning = scores.matched(self.threshold, self.direction, self._record)
        return Rule(threshold, direction=self.direction, tuning=tuning)

    def _monitored(self) -> tuple[None, "Rule"]:
        return None, self

    def describe(self, score: str = "score") -> str:
        return f"{self._verb} {self._which_rows(score)}"

    def _which_rows(self, score: str) -> str:
        if math.isfinite(self.threshold):
            return f"when {score} {self.comparison} {shortest(self.threshold)}"
        everything = (self.threshold < 0) == (self.direction == "higher")
        return "everything" if everything else "nothing"


def checked_threshold(threshold: Any) -> float:
    """A float, unless it is an integer that no float equals."""
    if isinstance(threshold, Integral) and abs(int(threshold)) < 2**64:
        return int(threshold) if float(threshold) != int(threshold) else float(threshold)
    if not isinstance(threshold, Real) or threshold != threshold or isinstance(threshold, Integral):
        raise InputError(f"A threshold must be a number; got {quoted(threshold)}.")
    return float(threshold)
