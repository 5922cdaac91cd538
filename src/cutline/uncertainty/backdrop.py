"""What a result is shown against: the obvious alternative, and the rule's own parts."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from cutline.arrays import Floats
from cutline.inputs.same_value import Label
from cutline.measures import Counts
from cutline.uncertainty.profile import Profile


@dataclass(frozen=True)
class Baseline:
    """What the obvious alternative to a rule comes to on the same rows.

    Attributes
    ----------
    name : str
        In words, such as "a threshold of 0.5".
    counts : Counts
        Its confusion matrix; for many labels or classes, summed over them.
    value : float
        The measure.

    Examples
    --------
    >>> baseline = cutline.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.3, 0.9], 0.35).baseline
    >>> baseline.name, baseline.counts
    ('a threshold of 0.5', Counts(tp=1, fp=0, fn=1, tn=2))
    """

    name: str
    counts: Counts
    value: float


@dataclass(frozen=True)
class Breakdown:
    """Each part of a rule, with its threshold if it has one, and its counts on the rows at hand.

    Classes have a ``matrix``, by true class and then chosen one. Bands have a ``profile``.
    With ``are_offsets``, the numbers are added to the classes' scores, and are no thresholds.
    """

    kind: Literal["group", "label", "class", "score", "action"]
    names: tuple[Label, ...]
    thresholds: tuple[float | None, ...]
    counts: Counts
    matrix: Floats | None = None
    profile: Profile | None = None
    are_offsets: bool = False


def stacked(parts: list[Counts]) -> Counts:
    """Several matrices as one of arrays."""
    cells = np.array([part.cells for part in parts], dtype=float).T
    amounts = [part.amounts for part in parts if part.amounts]
    return replace(Counts(*cells), amounts=stacked(amounts) if amounts else None)
