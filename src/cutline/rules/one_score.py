"""What rules on one score a row share, whether they have one threshold, segments or bands."""

from abc import abstractmethod
from typing import Any

from cutline.arrays import Array
from cutline.errors import InputError
from cutline.inputs.coding import Coded, encode
from cutline.inputs.columns import Column, require_same_length, take_vector
from cutline.inputs.dropping import complete_codes
from cutline.messages import Message, Wording
from cutline.rules.applying import check_new_scores, one_score
from cutline.rules.base import BaseRule
from cutline.rules.caps import Cap, capped
from cutline.rules.needs import NEEDS_BY

_MISSING_REMEDY = Message(
    "A missing score has no decision: fill it in, or ",
    Wording("leave the row out.", "leave such rows undecided with --allow-missing."),
)


class OneScoreRule(BaseRule):
    """A rule on one score a row."""

    @abstractmethod
    def flags(self, scores: Array, segments: Coded | None) -> Array:
        """The decisions on scores and segments that are already checked."""

    def _decide(self, y_score: Any, data: Any, by: Any, cap: Cap | None) -> Array:
        column = one_score(y_score, data, self._scale_tuning)
        scores = check_new_scores(column, self._scale_tuning, _MISSING_REMEDY)
        segments = None if self.needs.segments is None else _read_segments(by, data, column)
        return capped(self.flags(scores, segments), scores, self.direction, cap)


def _read_segments(by: Any, data: Any, scores: Column) -> Coded:
    if by is None:
        raise InputError(NEEDS_BY)
    column = take_vector(by, "by", data)
    if scores.values.ndim != 1:
        raise InputError(f"y_score must have one value a row; got shape {scores.values.shape}.")
    require_same_length(scores, column)
    return complete_codes(column, encode(column), remedy="Fill it in; any new name will do.")
