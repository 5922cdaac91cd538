"""Input that can be read, but not as its user meant: what is refused, and what is noted."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cutline.arrays import Array, Bools, Floats, Indices
from cutline.data.columns import as_frame, column_names, lazy_frame, take_column, take_vector
from cutline.data.labels import encode, positives_among
from cutline.data.numbers import as_numbers
from cutline.data.values import Label
from cutline.errors import InputError, ReversedScoresError
from cutline.messages import Message, Offer, Option, Wording, listed, quoted
from cutline.tally.auc import roc_auc
from cutline.tally.sources import Rows
from cutline.tally.tally import ScoreScale

SHEET_ID = "cutline_id"
HEAD_ROWS = 100_000
FAR_BETTER = 1.25
# Areas under the ROC curve that differ by less than this count as equal.
AUC_MARGIN = 0.05


class Caution(NamedTuple):
    """What becomes a finding of every result from these rows."""

    code: str
    message: str
    grave: bool = False


LOGIT_DIFFERENCE = Caution(
    "read_as",
    "The two scores of a row do not sum to 1, so they are taken as logits. The threshold is on "
    "their difference: the positive class's minus the other's.",
)
ONE_HOT = Caution(
    "read_as",
    Message(
        "Each row has exactly one true label, so the columns are read as classes. For a "
        "threshold for each as a tag, use ",
        Option("per_label", True),
    ),
)


def require_same_order(arguments: Mapping[str, Any]) -> None:
    """Rows are paired by position, where pandas would pair them by index."""
    indexed = {name: argument for name, argument in arguments.items() if hasattr(argument, "iloc")}
    for name, columns in arguments.items():
        if isinstance(columns, dict):
            indexed |= {
                f"{name}[{key!r}]": column
                for key, column in columns.items()
                if hasattr(column, "iloc")
            }
    # Most arguments share one index, so each is held against the first alone.
    first, *others = indexed or [""]
    for second in others:
        one, other = indexed[first].index, indexed[second].index
        if len(one) == len(other) and not one.equals(other) and one.isin(other).all():
            raise InputError(
                f"{first} and {second} have the same index in another order. To pair the rows by "
                f"index, pass {second}.loc[{first}.index]. To pair them by position, pass "
                f"{first if second == 'data' else second}.to_numpy()."
            )


def refuse_sheet(columns: Collection[Any], subject: str) -> None:
    """A plan asks mostly for high scores, so its labels say nothing of the pool without it."""
    if SHEET_ID in columns:
        raise InputError(
            f"{subject} is a sheet from cutline sample, whose rows are no random sample. Tune or "
            "evaluate the whole pool with its ",
            Option("plan"),
            Wording(".", ", and give the sheet with --label-file."),
        )


def flip_direction(descending: bool) -> Message:
    other = "lower" if descending else "higher"
    return Message(Option("direction", other), Offer("direction", other))


def require_fitting_columns(
    truth: Indices, scores: Array, names: Sequence[Label], *, descending: bool, are_named: bool
) -> None:
    """Refuse classes' scores that run the wrong way, or that fit far better in another order.

    Unnamed columns are taken in the classes' sorted order, in which "10" comes before "2".
    """
    chosen = scores.argmax(axis=1) if descending else scores.argmin(axis=1)
    right = np.count_nonzero(chosen == truth)
    if FAR_BETTER * right >= len(truth):
        return
    # Some reading fits as well as guessing the commonest class, and by chance a little better.
    by_chance = np.bincount(truth).max() + np.sqrt(len(truth) * len(names))
    to_beat = max(FAR_BETTER * right, by_chance)
    at_other_end = scores.argmin(axis=1) if descending else scores.argmax(axis=1)
    if np.count_nonzero(at_other_end == truth) > to_beat:
        end = "lowest" if descending else "highest"
        fault = f"The scores run the wrong way: the true class most often has the {end}. Use "
        raise ReversedScoresError(fault, flip_direction(descending))
    if are_named:
        return

    from scipy.optimize import linear_sum_assignment

    seen = np.zeros((len(names), len(names)))
    np.add.at(seen, (chosen, truth), 1)
    columns, classes = linear_sum_assignment(seen, maximize=True)
    if (best := seen[columns, classes].sum()) > to_beat:
        raise InputError(
            f"With the score columns read as {listed(names)}, the best score is right in "
            f"{right / len(truth):.0%} of rows, but read as {listed(names[i] for i in classes)}, "
            f"in {best / len(truth):.0%}. Give the scores as a frame or dict, named by class."
        )


def prediction_columns(names: Iterable[Any]) -> list[str]:
    """Those whose names suggest a predicted class: "prediction_label", or "result.label"."""
    pattern = re.compile(r"pred|(^|[\W_])(label|class)$", re.IGNORECASE)
    return [name for name in names if isinstance(name, str) and pattern.search(name)]


def refuse_confidence(
    data: Any, label: str, score: str, scale: ScoreScale, positive: Label | None
) -> None:
    """Refuse the probability of the *predicted* class, as PyCaret, Weka and pipelines write it."""
    whole = 1 if scale.high <= 1 else 100
    if not whole / 2 <= scale.low <= scale.high <= whole:
        return
    names = column_names(data) or ()
    others = [name for name in prediction_columns(names) if name not in (label, score)]
    if not (others and label in names and score in names):
        return
    if lazy_frame(data) is not None:
        data = as_frame(data).select(label, score, *others).head(HEAD_ROWS).collect("polars")
    scores = as_numbers(take_vector(score, "y_score", data)).values / whole
    truth = _as_truth(data, label, positive)
    for name in others:
        predicted = _as_truth(data, name, positive)
        rows = ~np.isnan(truth + predicted + scores)
        if _is_confidence(truth[rows] == 1, predicted[rows] == 1, scores[rows]):
            raise InputError(
                f"Column {quoted(score)} is the confidence in the predicted class, which is in "
                f"{quoted(name)}, and not the probability of {quoted(positive)}. Export each "
                f"class's probability, or make one: the score where {quoted(positive)} is "
                f"predicted, and {whole} minus it elsewhere. If it is that probability already, "
                f"drop {quoted(name)}."
            )


def _as_truth(data: Any, name: str, positive: Label | None) -> Floats:
    """1 for the positive class and 0 for the other; NaN for a gap, or if it holds no classes."""
    column = take_column(name, name, data)
    try:
        coded = encode(take_vector(column, name))
        _, is_positive = positives_among(coded.classes, positive, column.title)
    except InputError:
        return np.full(len(column), np.nan)
    return np.asarray(np.array([*is_positive, np.nan])[coded.codes])


def _is_confidence(truth: Bools, predicted: Bools, scores: Floats) -> bool:
    """Whether the prediction is no cut of the scores, and they rank better once it turns them."""
    if truth.all() or not truth.any() or predicted.all():
        return False
    if predicted.any() and scores[predicted].min() > scores[~predicted].max():
        return False
    as_given = _roc_auc(truth, scores)
    turned = _roc_auc(truth, np.where(predicted, scores, 1 - scores))
    return turned > max(as_given, 1 - as_given - AUC_MARGIN, 0.5 + AUC_MARGIN)


def _roc_auc(truth: Bools, scores: Floats) -> float:
    scale = ScoreScale(scores.min(), scores.max(), scores.dtype, whole=False)
    return roc_auc(Rows(truth, scores, scale).by_score().facing(descending=True))
