"""The paper's pipeline on a raw table: regularised logistic regression, then a tuned threshold."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from cutline.arrays import Array, Floats
from cutline.assessment.estimate import Sampling
from cutline.assessment.validate import Validation, validate_data
from cutline.errors import InputError
from cutline.estimator.holdout import Holdout
from cutline.estimator.logistic import StandardisedLogistic
from cutline.estimator.training import Training
from cutline.inputs.binary_data import BinaryData
from cutline.inputs.coding import Coded
from cutline.inputs.columns import Column
from cutline.inputs.features import Feature, read_features
from cutline.inputs.numbers import score_scale
from cutline.inputs.splits import DEFAULT_FOLDS, Split, make_splits, splits_in_time
from cutline.measures.goal import Goal
from cutline.progress import track
from cutline.rules.model import CategoryTerm, NumberTerm, Scorer, TableModel, Term
from cutline.tuning.binary import OneClassError
from cutline.tuning.tune import tune_data

MOST_LEVELS = 100


class TableLogistic(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The default model on a frame of raw columns. It predicts through the very `Scorer` that a
    model file holds, so the file's decisions are exactly its own."""

    def __init__(self, is_category: Mapping[str, bool]) -> None:
        self.is_category = is_category

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        blocks = [
            _Block.of(name, values) for name, values in read_features(X, self.is_category).items()
        ]
        design = np.hstack([block.design for block in blocks])
        if not design.size:
            raise InputError(
                "No column has a value that repeats or varies. Add informative columns."
            )
        fitted = StandardisedLogistic().fit(design, y, sample_weight)
        weights = fitted.model_.coef_[0] / fitted.scaler_.scale_
        ends = np.cumsum([block.design.shape[1] for block in blocks])[:-1]
        parts = zip(
            blocks, np.split(weights, ends), np.split(fitted.scaler_.mean_, ends), strict=True
        )
        terms, shifts = zip(*(block.term(w, means) for block, w, means in parts), strict=True)
        self.scorer_ = Scorer(float(fitted.model_.intercept_[0] + sum(shifts)), terms)
        self.classes_ = fitted.classes_
        return self

    def predict_proba(self, X: Any) -> Floats:
        positive = self.scorer_.probabilities(read_features(X, self.is_category))
        return np.column_stack([1 - positive, positive])


@dataclass(frozen=True)
class _Block:
    """One raw column as columns of the design: indicators of levels, or a value and its gaps."""

    name: str
    design: Floats
    levels: list[str] | None = None
    centre: float = 0.0

    @classmethod
    def of(cls, name: str, values: Feature) -> "_Block":
        if isinstance(values, Coded):
            sizes = np.bincount(values.codes, minlength=len(values.classes))
            common = [
                code for code in np.argsort(-sizes, kind="stable")[:MOST_LEVELS] if sizes[code] > 1
            ]
            indicators = values.codes[:, None] == np.array(common, dtype=np.intp)
            return cls(
                name, indicators.astype(np.float64), [values.classes[code] for code in common]
            )
        gaps = np.isnan(values)
        centre = 0.0 if gaps.all() else float(values[~gaps].mean())
        columns = [np.where(gaps, 0, values - centre), *([gaps] if gaps.any() else [])]
        return cls(name, np.column_stack(columns), None, centre)

    def term(self, weights: Floats, means: Floats) -> tuple[Term, float]:
        """The fitted term, and what it leaves to the intercept."""
        if self.levels is not None:
            effects = (weights - weights @ means).tolist()
            return CategoryTerm(self.name, tuple(zip(self.levels, effects, strict=True))), 0.0
        if_missing = float(weights[1:].sum())
        return NumberTerm(self.name, self.centre, float(weights[0]), if_missing), float(
            -weights @ means
        )


def train(
    table: Any,
    is_category: Mapping[str, bool],
    rows: BinaryData,
    goal: Goal,
    cv: int | None,
    sampling: Sampling | None,
) -> tuple[TableModel, Validation | None]:
    """Tune, and with ``sampling`` validate, on held-out scores. ``rows`` has no scores yet.

    A guarantee is about one model, so then half the rows fit it and it is not fitted again.
    """
    params = {} if rows.weights is None else {"sample_weight": rows.weights}
    training = Training(TableLogistic(is_category), table, rows.truth, params)
    splits = list(_splits(rows, goal, cv))
    keep = goal.guarantee is not None
    fitted = [training.fit_and_score(split, keep_model=keep) for split in track(splits, "Fitting")]
    scores = np.zeros(len(rows.truth))
    for (_, test), (_, raw) in zip(splits, fitted, strict=True):
        scores[test] = raw[:, 1]
    held_out = with_scores(rows, scores).take(np.sort(np.concatenate([test for _, test in splits])))
    held_out = replace(
        with_scores(held_out, held_out.scores),
        origin=replace(held_out.origin, dropped=rows.origin.dropped),
    )
    check = (
        None
        if sampling is None
        else validate_data(held_out, goal, cv if rows.time else None, sampling)
    )
    final = fitted[0][0] if keep else training.fit()
    own: Array = final.predict_proba(table)[:, 1]
    trained_on = len(own), float(own.min()), float(own.max())
    rule = check.rule if check else tune_data(held_out, goal)
    return TableModel(scorer=final.scorer_, rule=rule, trained_on=trained_on), check


def with_scores(rows: BinaryData, scores: Floats) -> BinaryData:
    return replace(rows, scores=scores, scale=score_scale(Column(scores, "The model's scores")))


def _splits(rows: BinaryData, goal: Goal, cv: int | None) -> Iterator[Split]:
    if min(rows.truth.sum(), (~rows.truth).sum()) < 2:
        raise OneClassError("Training needs at least two rows of each class. Label more rows.")
    if goal.guarantee is not None and cv is not None:
        raise InputError("`guarantee` tunes on one held-out half of the rows, so leave out `cv`.")
    if rows.time is not None:
        splits = splits_in_time(rows.time, rows.groups, cv or DEFAULT_FOLDS)
    else:
        scheme = Holdout(0.5) if goal.guarantee else DEFAULT_FOLDS if cv is None else cv
        splits = make_splits(scheme, rows.truth, rows.truth, rows.groups, 0)
    usable = [split for split in splits if len(set(rows.truth[split[0]])) == 2]
    if not usable:
        raise OneClassError("No split has both classes to learn from. Label more rows.")
    yield from usable
