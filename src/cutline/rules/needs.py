"""What a rule needs in order to decide, so that no caller has to ask which kind of rule it is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from cutline.inputs.same_value import Label
from cutline.messages import Message, Option

ScoreKind: TypeAlias = Literal[
    "one score",
    "labels",
    "classes",
    "several scores",
    "score and costs",
    "ordered classes",
    "bands",
]
NEEDS_BY = Message("This rule has a threshold for each group. Give each row's with ", Option("by"))


@dataclass(frozen=True)
class Needs:
    """The defaults are those of a bare threshold.

    Attributes
    ----------
    scores
        What it reads, and to what end. A task accepts the rules of its own kind.
    segments, by
        If it needs each row's segment: those that it knows, as text, and the column they were in.
    long
        The id and label columns of a long table.
    classes
        The classes that it chooses among, in order.
    columns
        The names of its several scores, if they have any.
    prices
        If it reads what a row's mistakes cost: ``fp`` and ``fn``, each a number or a column.
    label_count, labels
        How many labels it was tuned on, and their names if they have any.
    features
        If it makes its own scores: its raw columns, and whether each is a category.
    """

    scores: ScoreKind = "one score"
    segments: frozenset[str] | None = None
    by: str | None = None
    long: tuple[str, str] | None = None
    classes: tuple[Label, ...] | None = None
    features: Mapping[str, bool] | None = None
    columns: tuple[str, ...] | None = None
    prices: Mapping[str, float | str] | None = None
    label_count: int = 0
    labels: tuple[Label, ...] | None = None

    @property
    def key_names(self) -> tuple[Label, ...] | None:
        """The names of its labels, or of its several scores."""
        return self.labels or self.columns

    @property
    def has_one_score(self) -> bool:
        return self.scores not in ("labels", "classes", "several scores")

    @property
    def has_one_matrix(self) -> bool:
        """Whether one confusion matrix, two by two, sums up its decisions."""
        return self.classes is None and self.scores != "bands"

    @property
    def number_columns(self) -> list[str]:
        """The columns that it knows by name, beside one score."""
        prices = (price for price in (self.prices or {}).values() if isinstance(price, str))
        return [*(self.columns or ()), *prices]
