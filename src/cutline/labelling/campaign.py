"""A plan as plain data. `Plan` adds what users do with it."""

from dataclasses import dataclass

from cutline.errors import InputError
from cutline.inputs.numbers import ScoreScale
from cutline.labelling.ledger import Ledger
from cutline.labelling.survey import Scores
from cutline.measures import Direction, ZeroDivision


@dataclass(frozen=True, repr=False)
class Campaign:
    """What is wanted, as text; how the scores are read; each round's size; and the ledger."""

    measure: str
    measure_saved: bool
    constraints: tuple[str, ...]
    guarantee: float | None
    zero_division: ZeroDivision
    direction: Direction
    score_column: str | None
    drop_missing: bool
    sizes: tuple[int, ...]
    rounds_done: int
    ledger: Ledger

    def __post_init__(self) -> None:
        drawn = self.ledger.batches[-1].round if self.ledger.batches else 0
        if drawn != min(self.rounds_done + 1, len(self.sizes)) or min(self.sizes, default=0) < 1:
            raise InputError("its rounds and batches do not fit together")

    def require_same(self, scores: Scores) -> ScoreScale:
        """Refuse scores that are not those from which the rows were chosen."""
        rows, checksum, scale = scores.identity
        survey = self.ledger.survey
        if (rows, checksum) == (survey.rows, survey.checksum):
            return scale
        how = "other values, another order, or fewer digits"
        if rows != survey.rows:
            how = f"{rows:,} rows and not {survey.rows:,}"
        raise InputError(
            f"The plan was made for other scores: {scores.stream.column.title} has {how}. "
            "Give the very scores that it was made from, in their order. No label is lost."
        )
