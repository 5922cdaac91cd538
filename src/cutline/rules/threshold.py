"""One threshold on one score, of a row or of a pixel, and what all rules on one score share."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, get_args

import numpy as np

from cutline.arrays import Array, Bools
from cutline.data.checked import complete_codes
from cutline.data.columns import Column, require_same_length, take_vector, to_array
from cutline.data.labels import Coded, encode
from cutline.errors import InputError, WrongScaleWarning, one_of, warn
from cutline.measures import Direction
from cutline.measures.goal import Operator
from cutline.messages import Message, Wording, counted, quoted
from cutline.rules.applying import (
    NEEDS_BY,
    Cap,
    Needs,
    capped,
    check_new_scores,
    one_score,
    reaches,
)
from cutline.rules.base import OPERATORS, BaseRule, TwoModels
from cutline.rules.record import Tuning
from cutline.rules.sql import Dialect, Sql, shortest

if TYPE_CHECKING:
    from cutline.rules.in_engine import Decision, LazyScores

_MISSING_REMEDY = Message(
    "A missing score has no decision: fill it in, or ",
    Wording("leave the row out.", "leave such rows undecided with --allow-missing."),
)


class OneScoreRule(BaseRule):
    """A rule on one score a row."""

    @abstractmethod
    def _flags(self, scores: Array, segments: Coded | None) -> Array:
        """The decisions on scores and segments that are already checked."""

    def _decide(self, y_score: Any, data: Any, by: Any, cap: Cap | None) -> Array:
        column = one_score(y_score, data, self._scale_tuning)
        scores = check_new_scores(column, self._scale_tuning, _MISSING_REMEDY)
        segments = None if self._needs.segments is None else _read_segments(by, data, column)
        return capped(self._flags(scores, segments), scores, self.direction, cap)


def _read_segments(by: Any, data: Any, scores: Column) -> Coded:
    if by is None:
        raise InputError(NEEDS_BY)
    column = take_vector(by, "by", data)
    if scores.values.ndim != 1:
        raise InputError(f"y_score must have one value a row; got shape {scores.values.shape}.")
    require_same_length(scores, column)
    return complete_codes(column, encode(column), remedy="Fill it in; any new name will do.")


@dataclass(frozen=True, repr=False)
class Rule(OneScoreRule):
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
        return Needs()

    @property
    def fallback(self) -> "Rule":
        """The rule itself: as in a `GroupRule`, the one for a group that has none of its own."""
        return self

    @property
    def _typical_threshold(self) -> float:
        """Where it cuts the scores, or for a `GroupRule` about where."""
        return self.threshold

    def _rules_for(self, groups: Sequence[Any]) -> list["Rule"]:
        """Each group's rule, which is this one."""
        return [self] * len(groups)

    def _flags(self, scores: Array, segments: Coded | None) -> Bools:
        return reaches(scores, self.threshold, self.direction)

    def _of_number(self, score: float) -> bool | None:
        pair = self.tuning and self.tuning.score_pair
        if not math.isfinite(score) or (pair and pair.is_difference):
            return None
        return score >= self.threshold if self.direction == "higher" else score <= self.threshold

    def _expression(self, scores: "LazyScores") -> "Decision":
        return scores.reaches(self.threshold, self.direction)

    def to_sql(
        self, column: str | None = None, *, dialect: Dialect = "ansi", table: str | None = None
    ) -> str:
        """A condition that is true where flagged, and NULL where the score is no finite number.

        Parameters
        ----------
        column : str, optional
            The scores' column; by default the one it was tuned on.
        dialect : str
            postgres, duckdb, sqlite, mysql, spark, bigquery, snowflake, tsql or clickhouse. The
            default, ansi, suits PostgreSQL, DuckDB and SQLite.
        table : str, optional
            The table or alias that the columns are in, as in a join.

        Returns
        -------
        str
            An expression, in which names stay names and text stays text.
        """
        column = column or self.score_column
        return self._condition(self._sql(column, dialect, table), column)

    def _condition(self, sql: Sql, column: str | None, by: str | None = None) -> str:
        """`to_sql`, with a writer that other rules share."""
        return sql.condition(column, self.comparison, self.threshold)

    def _carried(self, scores: TwoModels) -> "Rule":
        return scores.matched(self._with_tuning(self._record))

    def _for_maps(self) -> "MaskRule":
        return MaskRule(threshold=self.threshold, direction=self.direction, tuning=self.tuning)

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


@dataclass(frozen=True, repr=False, kw_only=True)
class MaskRule(BaseRule):
    """Mark each pixel that reaches the threshold, unless the image as a whole is unconvincing.

    ``predict`` takes one map, a stack of them, or a list of maps of any sizes.

    Attributes
    ----------
    threshold : float
        For each pixel.
    min_size : int
        A mask with fewer pixels is left blank.
    min_peak : float or None
        So is one in which no score reaches this.
    dimensions : int
        How many an image has, by which a stack is told from a volume.

    Examples
    --------
    >>> rule = cutline.MaskRule(threshold=0.5, min_peak=0.8)
    >>> maps = np.array([[[0.1, 0.6], [0.2, 0.9]], [[0.1, 0.6], [0.2, 0.7]]])
    >>> rule.predict(maps).sum(axis=(1, 2))
    array([2, 0])
    """

    kind: ClassVar[str] = "mask"
    _decides_lazily: ClassVar[bool] = False
    _takes_a_cap: ClassVar[bool] = False

    threshold: float
    min_size: int = 0
    min_peak: float | None = None
    dimensions: int = 2
    direction: Direction = "higher"
    tuning: Tuning | None = None

    @property
    def _needs(self) -> Needs:
        return Needs(has_images=True)

    def _decide(self, y_score: Any, data: Any, by: Any, cap: Cap | None) -> Bools | list[Any]:
        if isinstance(y_score, list | tuple) and y_score and np.ndim(y_score[0]) >= self.dimensions:
            return [self._decide(own, data, by, cap) for own in y_score]
        scores = to_array(y_score, "y_score")
        if scores.dtype.kind not in "biuf" or not np.isfinite(scores).all():
            raise InputError("A map has a value that is no finite number. Give each pixel a score.")
        if self.tuning and scores.size:
            were_bytes = self.tuning.score_range[0] >= 0 and self.tuning.score_range[1] > 100
            are_shares = scores.dtype.kind == "f" and scores.min() >= 0 and 0 < scores.max() <= 1
            is_larger = (
                self.tuning.score_range[1] <= 1 and scores.dtype.kind in "iu" and scores.max() > 2
            )
            if (were_bytes and are_shares) or is_larger:
                tuned = "{:g} to {:g}".format(*self.tuning.score_range)
                message = f"The rule was tuned on maps from {tuned}. Check that these are too."
                warn(message, kind=WrongScaleWarning)
        sides = [side for side in scores.shape if side != 1]
        images = scores.reshape(int(np.prod(sides[: -self.dimensions])), -1)
        masks = reaches(images, self.threshold, self.direction)
        is_kept = masks.sum(axis=1) >= self.min_size
        if self.min_peak is not None:
            is_kept &= reaches(images, self.min_peak, self.direction).any(axis=1)
        return np.asarray(masks & is_kept[:, None]).reshape(scores.shape)

    def describe(self, score: str = "score") -> str:
        reaching = f"{score} {OPERATORS[self.direction]}"
        words = f"mark each pixel with {reaching} {shortest(self.threshold)}"
        if self.min_size > 1:
            words += f", if the image has at least {counted(self.min_size, 'such pixel')}"
        if self.min_peak is not None:
            words += f", if the image has some {reaching} {shortest(self.min_peak)}"
        return words
