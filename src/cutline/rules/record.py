"""What a rule remembers of how it was tuned."""

from dataclasses import dataclass

from cutline.inputs.coding import Label
from cutline.measures.counts import Counts
from cutline.measures.goal import Method
from cutline.measures.measure import ZeroDivision


@dataclass(frozen=True)
class Finding:
    """Something that the user should know.

    Attributes
    ----------
    code
        A stable name, for programs.
    message
        What was found and what to do about it, for people.
    grave
        Whether it was also issued as a `CutlineWarning`.
    """

    code: str
    message: str
    grave: bool = False


@dataclass(frozen=True)
class Tuning:
    """The question that a rule answers, and the rows that it was asked of.

    ``value`` and ``counts`` are in sample, and so optimistic. ``undefined`` is how many values
    (one, or one a label or row) were 0/0 and fell to ``zero_division``.
    """

    measure: str
    method: Method
    value: float
    counts: Counts
    rows: int
    dropped: int
    weighted: bool
    pos_label: Label | None
    label_column: str | None
    score_column: str | None
    score_range: tuple[float, float]
    zero_division: ZeroDivision
    undefined: int
    constraints: tuple[str, ...]
    guarantee: float | None
    prevalence: float | None
    cost_ratio: float | None
    findings: tuple[Finding, ...]
