"""A whole trained pipeline as plain data: from a raw table to decisions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from cutline.arrays import Array, Floats
from cutline.data.columns import Column, column_names, lazy_frame, named_columns, take_vector
from cutline.data.labels import Coded, encode
from cutline.data.names import match_names, near_key
from cutline.data.numbers import as_numbers, finite_range
from cutline.data.values import Label
from cutline.errors import InputError, warn
from cutline.measures import Direction
from cutline.messages import listed, quoted
from cutline.probability.calibration import expit
from cutline.rules.base import BaseRule
from cutline.rules.caps import Cap
from cutline.rules.groups import GroupRule
from cutline.rules.needs import Needs
from cutline.rules.record import Tuning
from cutline.rules.threshold import Rule
from cutline.tally.tally import ScoreScale

Feature: TypeAlias = Floats | Coded

FEW_LEVELS = 50


def read_features(table: Any, is_category: Mapping[str, bool]) -> dict[str, Feature]:
    """The named columns of a frame."""
    held = named_columns(table, is_category)
    columns = {name: take_vector(name, name, {name: values}) for name, values in held.items()}
    return {n: _levels(c) if is_category[n] else _numbers(c) for n, c in columns.items()}


def _numbers(column: Column) -> Floats:
    values = as_numbers(column).values.astype(np.float64)
    finite_range(Column(np.where(np.isnan(values), 0, values), column.title))
    return values


def _levels(column: Column) -> Coded:
    """Spellings of one level are joined, and a gap is the level ""."""
    coded = encode(column)
    levels, codes = np.unique([*map(near_key, coded.classes), ""], return_inverse=True)
    return Coded(codes[coded.codes], levels.tolist())


@dataclass(frozen=True)
class NumberTerm:
    """Adds ``weight * (value - centre)`` to the log-odds, or ``if_missing`` for a gap."""

    column: str
    centre: float
    weight: float
    if_missing: float

    @property
    def numbers(self) -> list[float]:
        return [self.centre, self.weight, self.if_missing]

    def log_odds(self, values: Any) -> Floats:
        return np.where(np.isnan(values), self.if_missing, self.weight * (values - self.centre))


@dataclass(frozen=True)
class CategoryTerm:
    """Adds its level's effect to the log-odds. A gap is the level ""; an unseen level adds 0,
    which is the mean effect in training."""

    column: str
    effects: tuple[tuple[str, float], ...]

    @property
    def numbers(self) -> list[float]:
        return [effect for _, effect in self.effects]

    def log_odds(self, values: Any) -> Floats:
        assert isinstance(values, Coded)
        found = match_names(values.classes, (level for level, _ in self.effects))
        effects = np.array([np.nan if at is None else self.effects[at][1] for at in found])
        by_row = effects[values.codes]
        # In a column of very many levels, most rows may well have a new one.
        if np.isnan(by_row).sum() > max(len(by_row) / 2, 1) and 1 < len(self.effects) < FEW_LEVELS:
            unseen = [level for level, at in zip(values.classes, found, strict=True) if at is None]
            warn(
                f"Most values of {quoted(self.column)} were not seen in training, such as "
                f"{listed(filter(None, unseen), most=3)}, so they play no part. Write them as they "
                f"were then: {listed(level for level, _ in self.effects)}."
            )
        return np.where(np.isnan(by_row), 0.0, by_row)


Term: TypeAlias = NumberTerm | CategoryTerm


@dataclass(frozen=True)
class Scorer:
    """Logistic regression on raw columns."""

    intercept: float
    terms: tuple[Term, ...]

    def __post_init__(self) -> None:
        numbers = [self.intercept, *(number for term in self.terms for number in term.numbers)]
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

    Its ``predict`` takes a frame of raw columns, and so does `evaluate` in place of scores.

    Attributes
    ----------
    scorer : Scorer
        Logistic regression, as plain data.
    rule : Rule or GroupRule
        The rule for the scorer's probabilities. Unlike the model, it can be written as SQL.
    trained_on : tuple
        The number of training rows, and their least and greatest score.

    Examples
    --------
    After ``cutline train patients.csv --label sick -o model.json``:

    >>> model = cutline.load("model.json")  # doctest: +SKIP
    >>> cutline.evaluate("sick", patients, model)  # doctest: +SKIP
    """

    kind: ClassVar[str] = "model"

    scorer: Scorer
    rule: Rule | GroupRule
    trained_on: tuple[int, float, float]

    @property
    def tuning(self) -> Tuning | None:
        return self.rule.tuning

    @property
    def threshold(self) -> float | dict[Label, float]:
        return self.rule.threshold

    @property
    def direction(self) -> Direction:
        return self.rule.direction

    @property
    def _needs(self) -> Needs:
        return replace(self.rule._needs, features=self.scorer.is_category)

    @property
    def _takes_a_cap(self) -> bool:
        return True

    def scores(self, table: Any) -> Floats:
        """The positive class's probability for each row of a frame. Columns are found by name."""
        if column_names(table) is None or lazy_frame(table) is not None:
            raise InputError("A model makes its own scores. Give it raw columns, in memory.")
        return self.scorer.probabilities(read_features(table, self.scorer.is_category))

    def _with_tuning(self, tuning: Tuning | None) -> Self:
        return replace(self, rule=self.rule._with_tuning(tuning))

    def _on_scores(self) -> BaseRule:
        return self.rule

    def _was_fitted_on(self, rows: int, scale: ScoreScale) -> bool:
        return self.trained_on == (rows, scale.low, scale.high)

    def _decide(self, y_score: Any, data: Any, by: Any, cap: Cap | None) -> Array:
        if data is not None:
            raise InputError("A model makes its own scores. Pass the table alone: predict(table).")
        # The model's own scores cannot be on another scale, so there is none to warn of.
        rule = self.rule._without_tuning()
        by = rule._needs.by if by is None else by
        return rule._decide(self.scores(y_score), y_score, by, cap and replace(cap, data=y_score))

    def describe(self, score: str = "score") -> str:
        return self.rule.describe("the model's probability")
