"""Scores for rows that the model did not learn from, and the pipeline of ``cutline train``."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from cutline.api.dispatch import with_groups
from cutline.api.validate import Validation, validation_of
from cutline.arrays import Array, Floats, Indices
from cutline.data.binary import BinaryData, read_binary
from cutline.data.columns import Column
from cutline.data.folds import Split
from cutline.data.numbers import score_scale
from cutline.errors import InputError, OneClassError
from cutline.estimator.holdout import Holdout
from cutline.estimator.logistic import TableLogistic
from cutline.families.holdout import splits_of
from cutline.families.threshold import Threshold
from cutline.inference.estimate import make_sampling
from cutline.measures import Goal, Measure
from cutline.messages import Option
from cutline.options import Options, make_goal
from cutline.progress import track
from cutline.report.summary import Summary
from cutline.report.words import rule_summary
from cutline.rules import warn_of
from cutline.rules.model import TableModel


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
        return np.column_stack(
            [matrix[:, np.asarray(seen) == 1].sum(axis=1) for matrix, seen in pairs]
        )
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
    settings: dict[str, Any] = {}
    # The stand-in that RidgeClassifierCV scores has no parameters to give.
    with suppress(AttributeError):
        settings = model.get_params()
    by_pairs = any(
        name.endswith("decision_function_shape") and way == "ovo" for name, way in settings.items()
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


def train(
    y_true: str,
    table: Any,
    is_category: Mapping[str, bool],
    measure: str | Measure,
    validate: bool,
    options: Options,
) -> tuple[TableModel, Validation | None, Summary]:
    """Fit logistic regression, then tune and perhaps validate its threshold on held-out scores.

    A guarantee is about one model, so then half the rows fit it and it is not fitted again.
    """
    goal = make_goal(measure, options)
    goal.require_worth_tuning()
    sampling = make_sampling(options)
    rows = read_binary(y_true, np.zeros(len(table)), options, goal.measure)
    table = table if rows.kept is None else take_rows(table, np.flatnonzero(rows.kept))
    weights = {} if rows.weights is None else {"sample_weight": rows.weights}
    training = Training(TableLogistic(is_category), table, rows.truth, weights)
    splits = _splits(rows, goal, options.cv, options.rng)
    keep = goal.guarantee is not None
    scores = np.zeros(len(rows.truth))
    for split in track(splits, "Fitting"):
        fitted, probabilities = training.fit_and_score(split, keep_model=keep)
        scores[split[1]] = probabilities[:, 1]
    scored = _held_out(rows, scores, splits, y_true)
    family = with_groups(Threshold(goal), options, tunes=True).for_rows(scored)
    tuned = family.fit(scored)
    check = None
    if validate:
        check = replace(
            validation_of(family, scored, tuned, options.cv if rows.time else None, sampling),
            baseline=family.baseline(scored, tuned.rule, sampling),
            _breakdown=family.breakdown(scored, tuned.rule, sampling),
        )
    warn_of((check or tuned.rule).findings)
    final = fitted if keep else training.fit()
    final_scores = final.predict_proba(table)[:, 1]
    trained_on = len(final_scores), float(final_scores.min()), float(final_scores.max())
    model = TableModel(scorer=final.scorer_, rule=tuned.rule, trained_on=trained_on)
    return model, check, check.summary() if check else rule_summary(tuned.rule, goal, {})


def _held_out(rows: BinaryData, scores: Floats, splits: list[Split], label: str) -> BinaryData:
    """The rows that got a score from a model which had not seen them."""
    tested = np.sort(np.concatenate([test for _, test in splits]))
    scored = replace(rows, scores=scores).take(tested)
    origin = replace(scored.origin, dropped=rows.origin.dropped, label_column=label)
    return replace(scored, scale=score_scale(Column(scored.scores, "The scores")), origin=origin)


def _splits(rows: BinaryData, goal: Goal, cv: int | None, rng: Any) -> list[Split]:
    if min(rows.truth.sum(), (~rows.truth).sum()) < 2:
        raise OneClassError("Training needs at least two rows of each class. Label more rows.")
    if goal.guarantee is not None and cv is not None:
        reason = " tunes on one held-out half of the rows, so leave out "
        raise InputError(Option("guarantee"), reason, Option("cv"))
    splits = splits_of(rows, Holdout(0.5, rng=rng) if goal.guarantee else cv, rng)
    usable = [split for split in splits if len(set(rows.truth[split[0]])) == 2]
    if not usable:
        raise OneClassError("No split has both classes to learn from. Label more rows.")
    return usable
