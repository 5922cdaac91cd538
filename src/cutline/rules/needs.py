"""What a rule must be given in order to decide, and what kind of decision it gives."""

from collections.abc import Mapping
from dataclasses import dataclass

from cutline.data.values import Label


@dataclass(frozen=True)
class Needs:
    """The defaults are those of a bare threshold.

    Attributes
    ----------
    has_one_score
        Whether it reads one score a row, and not one for each label, class or model.
    actions
        If it sorts rows into bands: their actions, in order.
    segments, by
        If it needs each row's segment: those that it knows, as text, and the column they were in.
    long
        The id and label columns of a long table.
    classes
        The classes that it chooses among, in order.
    otherwise
        If it may give none of them: what it gives instead.
    columns
        The names of its several scores, if they have any.
    width
        How many scores a row has, where they go by position.
    prices
        If it reads what a row's mistakes cost: ``fp`` and ``fn``, each a number or a column.
    label_count, labels
        How many labels it was tuned on, and their names if they have any.
    features
        If it makes its own scores: its raw columns, and whether each is a category.
    stages
        If it picks which of several models answers: their names.
    has_alarms, timeline, lead
        Whether a row's decision rests on the rows before it, the columns of series and time, and
        how many rows early an alarm could be in tuning.
    has_images
        Whether it decides on a whole map of scores at once.
    """

    has_one_score: bool = True
    actions: tuple[str, ...] = ()
    segments: frozenset[str] | None = None
    by: str | None = None
    long: tuple[str, str] | None = None
    classes: tuple[Label, ...] | None = None
    features: Mapping[str, bool] | None = None
    columns: tuple[str, ...] | None = None
    width: int = 1
    prices: Mapping[str, float | str] | None = None
    label_count: int = 0
    labels: tuple[Label, ...] | None = None
    stages: tuple[str, ...] = ()
    has_images: bool = False
    otherwise: Label | None = None
    has_alarms: bool = False
    timeline: tuple[str | None, str | None] = (None, None)
    lead: int = 0

    @property
    def has_way_out(self) -> bool:
        return self.otherwise is not None

    @property
    def key_names(self) -> tuple[Label, ...] | None:
        """The names of its labels, or of its several scores."""
        return self.labels or self.columns

    @property
    def has_labels(self) -> bool:
        """Whether it flags each of a row's labels."""
        return self.label_count > 0

    @property
    def has_class_scores(self) -> bool:
        return self.classes is not None and not self.has_one_score

    @property
    def joins_scores(self) -> bool:
        """Whether it makes one flag of several scores."""
        return not (self.has_one_score or self.has_labels or self.classes)

    @property
    def has_one_matrix(self) -> bool:
        """Whether one confusion matrix, two by two, sums up its decisions."""
        return not (self.classes or self.actions or self.stages or self.has_alarms)

    @property
    def number_columns(self) -> list[str]:
        """The columns that it knows by name, beside one score."""
        prices = (price for price in (self.prices or {}).values() if isinstance(price, str))
        return [*(self.columns or ()), *prices]


# For callers that know the truth to be of labels before there is any rule.
SOME_LABELS = Needs(has_one_score=False, label_count=1)
