"""Where and when the scores moved."""

from dataclasses import dataclass

from cutline.data.values import Label

# A move that has gone on for this many periods is a lasting shift, whose remedy is to tune again.
# Fewer would advise that for passing faults, and more would delay the advice.
LASTING = 5


@dataclass(frozen=True)
class Incident:
    """Rows whose scores moved, beyond chance and the ordinary spread between periods.

    Attributes
    ----------
    periods : tuple of label
        When. It is empty if they differ from the tuning rows all along.
    group : label or None
        Where, if it is confined to one group.
    has_ended : bool
        Whether later periods are normal.
    rows, flagged : int
        How many rows it touches, and how many of them the rule flags.
    expected : float
        How many it would have flagged: as in the other periods, or else as in tuning.
    only_score : float or None
        The score of all its rows, if they have but one.

    Examples
    --------
    >>> import warnings
    >>> scores = [0.1, 0.2, 0.3, 0.9] * 100
    >>> rule = cutline.tune([0, 0, 0, 1] * 100, scores)
    >>> with warnings.catch_warnings(action="ignore"):
    ...     watch = cutline.monitor(rule, scores + [0] * 400 + scores, time=np.arange(1200) // 400)
    >>> [(spell.periods, spell.has_ended, spell.only_score) for spell in watch.incidents]
    [((1,), True, 0.0)]
    """

    periods: tuple[Label | None, ...]
    group: Label | None
    has_ended: bool
    rows: int
    flagged: int
    expected: float
    only_score: float | None

    @property
    def is_lasting(self) -> bool:
        """Whether it is a shift that has come to stay, as far as these periods show."""
        return not self.has_ended and not 0 < len(self.periods) < LASTING

    @property
    def _excess(self) -> float:
        return abs(self.flagged - self.expected)
