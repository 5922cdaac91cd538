"""A model for each label, for estimators that learn only one."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from cutline.arrays import Array

# The decision value of a label that never, or always, occurred in training.
CERTAIN_MARGINS = (-30.0, 30.0)


class ModelForEachLabel(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Like ``OneVsRestClassifier``, but it passes fit's arguments on without metadata routing,
    and takes a label with one value, which rare labels have in some folds, in its stride."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        y = y.tocsc() if sparse.issparse(y) else y
        self.estimators_ = [self._fit_one(X, y[:, [j]], params) for j in range(y.shape[1])]
        return self

    def _fit_one(self, X: Any, column: Any, params: dict[str, Any]) -> Any:
        truth = (column.toarray() if sparse.issparse(column) else column).ravel().astype(int)
        if truth.min() == truth.max():
            return int(truth[0])
        return clone(self.estimator).fit(X, truth, **params)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        return self._stacked(X, lambda model: model.predict_proba(X)[:, 1], (0.0, 1.0))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Array:
        return self._stacked(X, lambda model: model.decision_function(X), CERTAIN_MARGINS)

    def _stacked(self, X: Any, score: Any, constants: tuple[float, float]) -> Array:
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        models = self.estimators_
        columns = [np.full(rows, constants[m]) if isinstance(m, int) else score(m) for m in models]
        return np.column_stack(columns)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)


def for_many_labels(model: Any) -> Any:
    """The model itself if it learns several labels at once, and else one of it for each."""
    return model if _learns_many(model) else ModelForEachLabel(model)


def _learns_many(model: Any) -> bool:
    if isinstance(model, Pipeline):
        return _learns_many(model.steps[-1][1])
    if isinstance(model, FrozenEstimator | OneVsRestClassifier):
        return True
    tags = get_tags(model)
    if hasattr(model, "param_grid") or hasattr(model, "param_distributions"):
        return _learns_many(model.estimator)
    multi_label = getattr(tags.classifier_tags, "multi_label", False)
    return bool(tags.target_tags.multi_output or multi_label)
