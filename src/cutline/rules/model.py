"""A whole trained pipeline as plain data: from a raw table to decisions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from cutline.arrays import Floats
from cutline.errors import InputError
from cutline.inputs.columns import lazy_frame
from cutline.inputs.features import Feature, read_features
from cutline.probability.calibration import expit
from cutline.rules.base import BaseRule
from cutline.rules.groups import GroupRule
from cutline.rules.record import Tuning
from cutline.rules.threshold import Rule


@dataclass(frozen=True)
class NumberTerm:
    """Adds ``weight * (value - centre)`` to the log-odds, or ``if_missing`` for a gap."""

    column: str
    centre: float
    weight: float
    if_missing: float

    def log_odds(self, values: Any) -> Floats:
        return np.where(np.isnan(values), self.if_missing, self.weight * (values - self.centre))


@dataclass(frozen=True)
class CategoryTerm:
    """Adds its level's effect to the log-odds. A gap is the level ""; an unseen level adds 0,
    which is the mean effect in training."""

    column: str
    effects: tuple[tuple[str, float], ...]

    def log_odds(self, values: Any) -> Floats:
        effects = dict(self.effects)
        return np.asarray(
            np.array([effects.get(str(level), 0.0) for level in values.classes])[values.codes]
        )


Term: TypeAlias = NumberTerm | CategoryTerm


@dataclass(frozen=True)
class Scorer:
    """Logistic regression on raw columns."""

    intercept: float
    terms: tuple[Term, ...]

    def __post_init__(self) -> None:
        numbers = [self.intercept]
        for term in self.terms:
            is_number = isinstance(term, NumberTerm)
            numbers += (
                list(vars(term).values())[1:] if is_number else dict(vars(term)["effects"]).values()
            )
        if not (self.terms and all(map(math.isfinite, numbers))):
            raise InputError("A model needs at least one column, and finite weights.")

    @property
    def is_category(self) -> dict[str, bool]:
        """The columns that it reads."""
        return {term.column: isinstance(term, CategoryTerm) for term in self.terms}

    def probabilities(self, features: Mapping[str, Feature]) -> Floats:
        """Summed column by column, so that a row's score does not depend on the rows beside it."""
        terms = (term.log_odds(features[term.column]) for term in self.terms)
        # Log-odds that overflow are still right; if two cancel, the rule refuses the NaN.
        with np.errstate(over="ignore", invalid="ignore"):
            return expit(sum(terms, self.intercept))


@dataclass(frozen=True, repr=False, kw_only=True)
class TableModel(BaseRule):
    """What ``cutline train`` saves: a scorer, and the rule for its probabilities.

    ``trained_on`` is the number of training rows and their least and greatest score.
    """

    kind: ClassVar[str] = "model"

    scorer: Scorer
    rule: Rule | GroupRule
    trained_on: tuple[int, float, float]

    @property
    def tuning(self) -> Tuning | None:  # type: ignore[override]
        return self.rule.tuning

    @property
    def threshold(self) -> Any:
        return self.rule.threshold

    def scores(self, table: Any) -> Floats:
        """The positive class's probability for each row of a frame. Columns are found by name."""
        return self.scorer.probabilities(read_features(table, self.scorer.is_category))

    def predict(
        self, y_score: Any, *, data: Any = None, by: Any = None, max_flagged: int | None = None
    ) -> Any:
        """True for each flagged row of a frame of raw columns."""
        if data is not None:
            raise InputError("A model makes its own scores. Pass the table alone: predict(table).")
        if lazy_frame(y_score) is not None:
            raise InputError("A model needs the rows in memory. Collect the frame first.")
        return self.rule.predict(self.scores(y_score), data=y_score, by=by, max_flagged=max_flagged)

    def to_sql(self, *_: Any, **__: Any) -> str:
        """Always an error."""
        raise InputError("A trained model has no SQL form. Its threshold has: see model.rule.")

    def describe(self, score: str = "score") -> str:
        return self.rule.describe("the model's probability")
