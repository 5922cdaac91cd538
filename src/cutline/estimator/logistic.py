"""The default model: what the paper's consistency result asks for, with nothing to set."""

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted, validate_data

from cutline.arrays import Floats
from cutline.inputs.splits import Split, folds

INVERSE_PENALTIES = 10.0 ** np.arange(-3, 5)
FOLDS = 3
# The walk towards weaker penalties stops once the log loss improves by less than this share.
LEAST_GAIN = 1e-4


class StandardisedLogistic(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Ridge logistic regression on standardised columns, with its penalty chosen by log loss."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": True}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        weights = weights / weights.mean()
        self.scaler_ = _scaler(X, weights)
        X = self.scaler_.transform(X)
        self.C_ = _best_inverse_penalty(X, y, weights)
        self.model_ = with_penalty(LogisticRegression(max_iter=2000), self.C_).fit(X, y, weights)
        self.classes_ = self.model_.classes_
        return self

    def decision_function(self, X: Any) -> Any:
        standardised = self._standardised(X)
        return self.model_.decision_function(standardised)

    def predict_proba(self, X: Any) -> Any:
        standardised = self._standardised(X)
        return self.model_.predict_proba(standardised)

    def predict(self, X: Any) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _standardised(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        centred_sparse = self.scaler_.with_mean and sparse.issparse(X)
        return self.scaler_.transform(X.toarray() if centred_sparse else X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _scaler(X: Any, weights: Floats) -> Any:
    """Indicators are scaled as if both values were equally common. Divided by its own small
    deviation, a rare word or category would all but escape the penalty."""
    # Centring would make a sparse matrix dense, and the intercept absorbs the means anyway.
    scaler = StandardScaler(with_mean=not sparse.issparse(X)).fit(X, sample_weight=weights)
    ends = X.min(axis=0), X.max(axis=0)
    low, high = (np.ravel(end.toarray() if sparse.issparse(end) else end) for end in ends)
    # Only a column of two values reaches this bound on the variance.
    bound = (high - scaler.mean_) * (scaler.mean_ - low)
    is_indicator = (high > low) & np.isclose(scaler.var_, bound, rtol=1e-9, atol=0)
    scaler.scale_ = np.where(is_indicator, (high - low) / 2, scaler.scale_)
    return scaler


def with_penalty(model: Any, inverse_penalty: float) -> Any:
    """Set a `LogisticRegression`'s penalty: scikit-learn 1.10 replaces C by its inverse, alpha."""
    if hasattr(model, "alpha"):
        return model.set_params(alpha=1 / inverse_penalty)
    return model.set_params(C=inverse_penalty)


def _best_inverse_penalty(X: Any, y: Any, weights: Floats) -> float:
    if np.unique(y, return_counts=True)[1].min() < 2:
        return 1.0
    paths = [_losses(X, y, weights, split) for split in folds(y, len(y), FOLDS, None, 0)]
    best = 1.0
    least = np.inf
    for inverse_penalty, *losses in zip(INVERSE_PENALTIES, *paths, strict=True):
        if sum(losses) > least * (1 - LEAST_GAIN) and inverse_penalty > 0.01:
            break
        if sum(losses) < least:
            best = float(inverse_penalty)
            least = sum(losses)
    return best


def _losses(X: Any, y: Any, weights: Floats, split: Split) -> Iterator[float]:
    """Held-out log loss along the penalties, each fit starting from the one before."""
    train, test = split
    model = LogisticRegression(warm_start=True, max_iter=300)
    X_train = X[train]
    X_test = X[test]
    for inverse_penalty in INVERSE_PENALTIES:
        with warnings.catch_warnings():
            # A rough fit ranks penalties well enough; the final fit still warns.
            warnings.simplefilter("ignore", ConvergenceWarning)
            with_penalty(model, inverse_penalty).fit(X_train, y[train], weights[train])
        true_columns = model.classes_.searchsorted(y[test])
        truth = model.predict_proba(X_test)[np.arange(len(test)), true_columns]
        yield float(-weights[test] @ np.log(np.maximum(truth, 1e-300)))
