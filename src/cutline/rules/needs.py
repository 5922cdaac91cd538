"""What a rule needs in order to decide, so that no caller has to ask which kind of rule it is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from cutline.inputs.coding import Label
from cutline.messages import Message, Option

ScoreKind: TypeAlias = Literal["one score", "labels", "classes"]
NEEDS_BY = Message("This rule has a threshold for each group. Give each row's with ", Option("by"))


@dataclass(frozen=True)
class Needs:
    """The defaults are those of a bare threshold.

    Attributes
    ----------
    scores
        One score a row, or one for each label, or one for each class.
    segments, by
        If it needs each row's segment: those that it knows, as text, and the column they were in.
    long
        The id and label columns of a long table.
    classes
        The classes of its score columns, in order.
    features
        If it makes its own scores: its raw columns, and whether each is a category.
    """

    scores: ScoreKind = "one score"
    segments: frozenset[str] | None = None
    by: str | None = None
    long: tuple[str, str] | None = None
    classes: tuple[Label, ...] | None = None
    features: Mapping[str, bool] | None = None
