"""Regularised logistic regression on a raw table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin

from cutline.arrays import Floats
from cutline.errors import InputError
from cutline.estimator.logistic import StandardisedLogistic
from cutline.inputs.coding import Coded
from cutline.inputs.features import Feature, read_features
from cutline.rules.model import CategoryTerm, NumberTerm, Scorer, Term

MOST_LEVELS = 100
# How many of the design's columns a raw one must make, on average, for sparseness to pay.
SPARSE_FROM = 8


class TableLogistic(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The default model on a frame of raw columns. It predicts through the very `Scorer` that a
    model file holds, so the file's decisions are exactly its own."""

    def __init__(self, is_category: Mapping[str, bool]) -> None:
        self.is_category = is_category

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        features = read_features(X, self.is_category)
        blocks = [_Block.of(name, values) for name, values in features.items()]
        design = _joined([block.design for block in blocks])
        if not design.shape[1]:
            raise InputError("No column has a value that repeats or varies. Add one that does.")
        fitted = StandardisedLogistic().fit(design, y, sample_weight)
        weights = fitted.model_.coef_[0] / fitted.scaler_.scale_
        ends = np.cumsum([block.design.shape[1] for block in blocks])[:-1]
        means = np.split(fitted.scaler_.mean_, ends)
        parts = map(_Block.term, blocks, np.split(weights, ends), means)
        terms, shifts = zip(*parts, strict=True)
        # A sparse design is not centred, so its intercept holds the columns' means.
        uncentred = 0 if fitted.scaler_.with_mean else weights @ fitted.scaler_.mean_
        intercept = fitted.model_.intercept_[0] + sum(shifts) + uncentred
        self.scorer_ = Scorer(float(intercept), terms)
        self.classes_ = fitted.classes_
        return self

    def predict_proba(self, X: Any) -> Floats:
        positive = self.scorer_.probabilities(read_features(X, self.is_category))
        return np.column_stack([1 - positive, positive])


def _joined(designs: list[Any]) -> Any:
    """Sparse if it is mostly indicators, since those of many levels would fill the memory."""
    width = sum(design.shape[1] for design in designs)
    if width > SPARSE_FROM * len(designs):
        return sparse.hstack([sparse.csr_array(design) for design in designs], format="csr")
    return np.hstack([each.toarray() if sparse.issparse(each) else each for each in designs])


@dataclass(frozen=True)
class _Block:
    """One raw column as columns of the design: indicators of levels, or a value and its gaps."""

    name: str
    design: Any
    levels: list[str] | None = None
    centre: float = 0.0

    @classmethod
    def of(cls, name: str, values: Feature) -> "_Block":
        if isinstance(values, Coded):
            sizes = np.bincount(values.codes, minlength=len(values.classes))
            commonest = np.argsort(-sizes, kind="stable")[:MOST_LEVELS]
            common = commonest[sizes[commonest] > 1]
            indicators = sparse.eye_array(len(sizes), format="csr")[:, common][values.codes]
            return cls(name, indicators, [values.classes[code] for code in common])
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
        term = NumberTerm(self.name, self.centre, float(weights[0]), if_missing)
        return term, float(-weights @ means)
