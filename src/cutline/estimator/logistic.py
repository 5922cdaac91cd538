"""The default model, on an array or a raw table: regularised logistic regression."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted, validate_data

from cutline.arrays import Floats
from cutline.data.folds import Split, folds
from cutline.data.labels import Coded
from cutline.errors import InputError
from cutline.rules.model import CategoryTerm, Feature, NumberTerm, Scorer, Term, read_features
from cutline.tally.disclosure import MIN_GROUP_ROWS

INVERSE_PENALTIES = 10.0 ** np.arange(-3, 5)
FOLDS = 3
# The walk towards weaker penalties stops once the log loss improves by less than this share.
LEAST_GAIN = 1e-4

MAX_LEVELS = 100
# How many of the design's columns a raw one must make, on average, for sparseness to pay.
SPARSE_FROM = 8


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
            raise InputError(
                f"No column has numbers, or a value in {MIN_GROUP_ROWS} rows. Add one that does."
            )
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
    """Join the design matrices, sparsely if wide: dense indicators could fill the memory."""
    width = sum(design.shape[1] for design in designs)
    if width > SPARSE_FROM * len(designs):
        return sparse.hstack([sparse.csr_array(design) for design in designs], format="csr")
    return np.hstack([block.toarray() if sparse.issparse(block) else block for block in designs])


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
            commonest = np.argsort(-sizes, kind="stable")[:MAX_LEVELS]
            common = commonest[sizes[commonest] >= MIN_GROUP_ROWS]
            indicators = sparse.eye_array(len(sizes), format="csr")[:, common][values.codes]
            return cls(name, indicators, [values.classes[code] for code in common])
        gaps = np.isnan(values)
        # The effect of a few gaps, like that of a rare level, would be those rows' own labels.
        has_gaps = gaps.sum() >= MIN_GROUP_ROWS
        centre = 0.0 if gaps.all() else float(values[~gaps].mean())
        columns = [np.where(gaps, 0, values - centre), *([gaps] if has_gaps else [])]
        return cls(name, np.column_stack(columns), None, centre)

    def term(self, weights: Floats, means: Floats) -> tuple[Term, float]:
        """The fitted term, and what it leaves to the intercept."""
        if self.levels is not None:
            effects = (weights - weights @ means).tolist()
            return CategoryTerm(self.name, tuple(zip(self.levels, effects, strict=True))), 0.0
        if_missing = float(weights[1:].sum())
        term = NumberTerm(self.name, self.centre, float(weights[0]), if_missing)
        return term, float(-weights @ means)
