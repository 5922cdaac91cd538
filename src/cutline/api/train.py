"""The paper's pipeline on a raw table, behind ``cutline train``."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from cutline.api.validate import Validation, validation_of
from cutline.arrays import Floats
from cutline.display.blocks import Summary
from cutline.display.words import rule_summary
from cutline.errors import InputError, OneClassError
from cutline.estimator.holdout import Holdout
from cutline.estimator.table import TableLogistic
from cutline.estimator.training import Training, take_rows
from cutline.inputs.binary_data import BinaryData, read_binary
from cutline.inputs.columns import Column
from cutline.inputs.numbers import score_scale
from cutline.inputs.splits import Split
from cutline.measures import Goal, Measure
from cutline.messages import Option
from cutline.options import TrainOptions, make_goal, with_defaults
from cutline.progress import track
from cutline.rules import warn_of
from cutline.rules.model import TableModel
from cutline.tasks.door import one_score_task
from cutline.uncertainty.estimate import make_sampling


def train(
    y_true: str,
    table: Any,
    is_category: Mapping[str, bool],
    measure: str | Measure,
    validate: bool,
    **options: Unpack[TrainOptions],
) -> tuple[TableModel, Validation | None, Summary]:
    """Fit logistic regression, then tune and perhaps validate its threshold on held-out scores.

    A guarantee is about one model, so then half the rows fit it and it is not fitted again.
    """
    settings = with_defaults({"method": "smooth"}, options)
    goal = make_goal(measure, settings)
    goal.require_worth_tuning()
    sampling = make_sampling(settings)
    rows = read_binary(y_true, np.zeros(len(table)), settings, goal.measure)
    table = table if rows.kept is None else take_rows(table, np.flatnonzero(rows.kept))
    weights = {} if rows.weights is None else {"sample_weight": rows.weights}
    training = Training(TableLogistic(is_category), table, rows.truth, weights)
    splits = _splits(rows, goal, settings["cv"], settings["rng"])
    keep = goal.guarantee is not None
    scores = np.zeros(len(rows.truth))
    for split in track(splits, "Fitting"):
        fitted, probabilities = training.fit_and_score(split, keep_model=keep)
        scores[split[1]] = probabilities[:, 1]
    task = one_score_task(_held_out(rows, scores, splits, y_true), goal)
    tuned = task.tune()
    check = None
    if validate:
        held_out = task.hold_out(tuned, settings["cv"] if rows.time else None, sampling)
        check = replace(
            validation_of(task, tuned, held_out),
            baseline=task.baseline(tuned.rule, sampling),
            breakdown=task.breakdown(tuned.rule, sampling),
        )
    warn_of((check or tuned.rule).findings)
    final = fitted if keep else training.fit()
    own = final.predict_proba(table)[:, 1]
    trained_on = len(own), float(own.min()), float(own.max())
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
    splits = one_score_task(rows, goal).splits(Holdout(0.5, rng=rng) if goal.guarantee else cv, rng)
    usable = [split for split in splits if len(set(rows.truth[split[0]])) == 2]
    if not usable:
        raise OneClassError("No split has both classes to learn from. Label more rows.")
    return usable
