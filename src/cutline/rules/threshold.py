"""The plainest rule: one threshold on one score."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, get_args

from cutline.errors import InputError, one_of, quoted
from cutline.measures.goal import Direction
from cutline.rules.applying import capped, lazy_scores, new_scores, reaches, warn_of_both_classes
from cutline.rules.base import COMPARISONS, BaseRule, Comparison
from cutline.rules.record import Tuning
from cutline.rules.sql import Dialect, Sql, shortest


@dataclass(frozen=True, repr=False)
class Rule(BaseRule):
    """Flag each row whose score is at least the threshold.

    Parameters
    ----------
    threshold
        Infinite for a rule that flags everything or nothing.
    direction
        ``"lower"`` flags scores of at most the threshold instead.
    tuning
        What it was tuned for and on; set by `tune`.

    Examples
    --------
    >>> import cutline
    >>> rule = cutline.Rule(0.37)
    >>> rule.predict([0.1, 0.37, 0.9])
    array([False,  True,  True])
    >>> rule.to_sql("score")
    '"score" >= 0.37'
    """

    kind: ClassVar[str] = "threshold"

    threshold: int | float
    _: KW_ONLY
    direction: Direction = "higher"
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        one_of("direction", self.direction, get_args(Direction))
        object.__setattr__(self, "threshold", checked_threshold(self.threshold))

    @property
    def comparison(self) -> Comparison:
        """``">="`` or ``"<="``."""
        return COMPARISONS[self.direction]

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

    def predict(
        self, y_score: Any, *, data: Any = None, by: Any = None, max_flagged: int | None = None
    ) -> Any:
        """Booleans in the shape of the scores: true where flagged.

        Parameters
        ----------
        y_score
            Finite scores, or the name of a column of ``data``.
        data
            A data frame. A lazy one is returned, still lazy, with a ``decision`` column.
        by
            Only for rules tuned by group.
        max_flagged
            Flag at most this many, best scores first. Equal scores are never split.
        """
        self._refuse(by=by)
        if lazy := lazy_scores(y_score, data):
            return lazy.decided(lazy.capped(self.expression(lazy), self.direction, max_flagged))
        scores = new_scores(y_score, data)
        warn_of_both_classes(scores)
        flagged = reaches(scores, self.threshold, self.direction)
        return capped(flagged, scores, self.direction, max_flagged)

    def expression(self, lazy: Any) -> Any:
        """The decision on a lazy frame's scores."""
        return lazy.reaches(self.threshold, self.direction)

    def to_sql(self, column: str | None = None, *, dialect: Dialect = "ansi") -> str:
        """A condition that is true where flagged, and NULL where the score is NULL.

        ``column`` defaults to the one it was tuned on. ``"ansi"`` suits SQLite, PostgreSQL and
        DuckDB; ``"mysql"`` and ``"spark"`` quote names with backticks.
        """
        return Sql(dialect).condition(column or self.score_column, self.comparison, self.threshold)

    def describe(self, score: str = "score") -> str:
        """The rule in words."""
        if math.isfinite(self.threshold):
            return f"flag when {score} {self.comparison} {shortest(self.threshold)}"
        everything = (self.threshold < 0) == (self.direction == "higher")
        return "flag everything" if everything else "flag nothing"


def checked_threshold(threshold: Any) -> float:
    """A float, unless it is an integer that no float equals."""
    if isinstance(threshold, Integral) and abs(int(threshold)) < 2**64:
        return int(threshold) if float(threshold) != int(threshold) else float(threshold)
    if not isinstance(threshold, Real) or threshold != threshold or isinstance(threshold, Integral):
        raise InputError(f"A threshold must be a number; got {quoted(threshold)}.")
    return float(threshold)
