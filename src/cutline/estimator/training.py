"""Scores for rows that the model did not learn from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from cutline.arrays import Array, Indices
from cutline.errors import InputError
from cutline.inputs.splits import Split


@dataclass(frozen=True)
class Training:
    """An unfitted model, and all that fitting it takes."""

    model: Any
    X: Any
    y: Any
    params: dict[str, Any]

    def fit(self, rows: Indices | None = None) -> Any:
        """A fresh model fitted on some rows, or on all."""
        if rows is None:
            return clone(self.model).fit(self.X, self.y, **self.params)
        params = {
            name: take_rows(value, rows) if row_count(value) == self.y.shape[0] else value
            for name, value in self.params.items()
        }
        return clone(self.model).fit(self._features(rows, rows), self.y[rows], **params)

    def fit_and_score(self, split: Split, *, keep_model: bool) -> tuple[Any, Array]:
        train, test = split
        model = self.fit(train)
        return (model if keep_model else None), raw_scores(model, self._features(test, train))

    def score_splits(self, splits: list[Split], n_jobs: int | None, *, keep_model: bool) -> Any:
        """The first split's model if wanted, and the held-out scores of all splits, end to end."""
        jobs = (delayed(self.fit_and_score)(split, keep_model=keep_model) for split in splits)
        models, scores = zip(*Parallel(n_jobs=n_jobs)(jobs), strict=True)
        return models[0], np.concatenate(scores)

    def _features(self, rows: Indices, train: Indices) -> Any:
        features = take_rows(self.X, rows)
        # A precomputed kernel has a column for each training row.
        if get_tags(self.model).input_tags.pairwise:
            return features.iloc[:, train] if hasattr(features, "iloc") else features[:, train]
        return features


def raw_scores(model: Any, X: Any) -> Array:
    """Probabilities if the model has them, else its decision function."""
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X)
        if not isinstance(probabilities, list):
            return np.asarray(probabilities)
        # Some models of many labels give a matrix for each, with a column for each value seen.
        pairs = zip(probabilities, model.classes_, strict=True)
        return np.column_stack([each[:, np.asarray(seen) == 1].sum(axis=1) for each, seen in pairs])
    if hasattr(model, "decision_function"):
        _require_a_score_for_each_class(model)
        return np.asarray(model.decision_function(X))
    raise InputError(
        f"{type(model).__name__} gives no scores to put a threshold on. Use an estimator with "
        "predict_proba or decision_function."
    )


def _require_a_score_for_each_class(model: Any) -> None:
    if hasattr(model, "__sklearn_tags__") and get_tags(model).estimator_type == "outlier_detector":
        raise InputError(
            "An outlier detector learns no classes, and scores outliers low. Give its scores to "
            'cutline.tune(y, model.score_samples(X), direction="lower").'
        )
    settings = model.get_params().items() if hasattr(model, "get_params") else ()
    by_pairs = any(
        name.endswith("decision_function_shape") and way == "ovo" for name, way in settings
    )
    if by_pairs and len(model.classes_) > 2:
        raise InputError('This model scores pairs of classes. Set decision_function_shape="ovr".')


def row_count(values: Any) -> int | None:
    """The length of anything that has rows."""
    if getattr(values, "shape", ()):
        return int(values.shape[0])
    return len(values) if isinstance(values, list | tuple) else None


def take_rows(values: Any, rows: Indices) -> Any:
    """Some rows, in the container that they came in."""
    if hasattr(values, "iloc"):
        return values.iloc[rows]
    if sparse.issparse(values):
        return values.tocsr()[rows]
    if isinstance(values, list | tuple):
        return [values[row] for row in rows]
    is_arrow = hasattr(values, "num_rows") and hasattr(values, "take")
    return values.take(rows) if is_arrow else values[rows]
