"""Scores for every row, and labels for some."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cutline.arrays import Array, Bools, Floats, Indices, Selector
from cutline.data.binary import read_truth, score_of_positive
from cutline.data.cautions import require_same_order
from cutline.data.checked import CheckedData, Origin, keep, require_rows, side_columns
from cutline.data.columns import Column, DataObject, in_memory, missing_mask, take_vector
from cutline.data.containers import read_scores, with_both_classes
from cutline.data.labels import encode, sorted_index, with_usual_spellings
from cutline.data.names import near_key
from cutline.data.numbers import as_numbers, finite_range, score_scale
from cutline.data.values import plain_label
from cutline.errors import InputError, ManyClassesError
from cutline.messages import Option, counted, listed
from cutline.options import Options
from cutline.tally.sources import Rows

MAX_VERDICTS = 20
_EVERY_SCORE = "Every row needs a score, labelled or not. Fill it in, or remove the row."


@dataclass(frozen=True, eq=False, repr=False)
class PartialLabels(DataObject):
    """Every row's score, with labels on some, in the place of labels and scores.

    Whether a row has a label may depend on its score and on its group of ``by``, as when flags are
    reviewed and the rest audited. It must not depend on the truth beyond those: labels must be
    *missing at random*. Dropping the other rows would cause *verification bias*.

    Parameters
    ----------
    y_true : array-like or str
        Two classes, with NaN or None for no label.
    y_score : array-like or str
        A score for every row.
    proxy : array-like or str, optional
        A cheap label or score for every row, such as a language model's. It narrows the intervals
        as far as it agrees with the labels, and biases nothing if it does not.
    propensity : array-like or str, optional
        Each row's chance of having been given a label, if that is known. It is needed if the chance
        depends on anything else, such as the proxy. By default it is estimated.
    data : data frame or dict, optional
        Where named columns are.

    References
    ----------
    Begg and Greenes (1983), "Assessment of diagnostic tests when disease verification is subject to
    selection bias", Biometrics 39.

    Angelopoulos, Bates, Fannjiang, Jordan and Zrnic (2023), "Prediction-powered inference",
    Science 382.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(20_000) < 0.1
    >>> scores = rng.normal(2 * y)
    >>> is_checked = (scores > 2) | (rng.random(20_000) < 0.1)
    >>> some = cutline.PartialLabels(np.where(is_checked, y, np.nan), scores)
    >>> round(cutline.evaluate(some, rule=2)["recall"].value, 1)
    0.5
    """

    y_true: Any
    y_score: Any
    _: KW_ONLY
    proxy: Any = None
    propensity: Any = None
    data: Any = None


@dataclass(frozen=True, kw_only=True)
class PartialData(CheckedData):
    """``truth`` is false wherever there is no label. ``proxy`` has one number a row."""

    scores: Array
    is_labelled: Bools
    truth: Bools
    proxy: Floats | None = None
    propensity: Floats | None = None

    @cached_property
    def labelled(self) -> Indices:
        return np.flatnonzero(self.is_labelled)

    @cached_property
    def source(self) -> Rows:
        """Of all the scores. Its tallies' two classes mean nothing, and only their sums count."""
        return Rows(self.truth, self.scores, self.scale)

    def take(self, rows: Selector) -> Self:
        part = super().take(rows)
        return replace(part, origin=replace(part.origin, labelled=len(part.labelled)))

    def without_labels(self, rows: Indices) -> Self:
        """With the labels of some rows hidden, as if fewer had been checked."""
        is_labelled = self.is_labelled.copy()
        is_labelled[rows] = False
        share = 1 - len(rows) / len(self.labelled)
        propensity = None if self.propensity is None else share * self.propensity
        hidden = replace(self, is_labelled=is_labelled, propensity=propensity)
        vars(hidden)["source"] = self.source
        return hidden


def read_partial(some: PartialLabels, options: Options) -> PartialData:
    table = options.data if some.data is None else some.data
    arguments = {
        name: argument
        for name, argument in vars(some).items()
        if argument is not None and name != "data"
    }
    require_same_order(arguments | {"by": options.by, "data": table})
    options = replace(options, data=in_memory(table, [*arguments.values(), options.by]))
    labels = take_vector(some.y_true, "y_true", options.data)
    scores = with_both_classes(read_scores(some.y_score, options.data, besides=some.y_true))
    extra = {
        name: take_vector(arguments[name], name, options.data)
        for name in ("proxy", "propensity")
        if name in arguments
    }
    side = side_columns(options)
    require_rows(labels, scores, *extra.values(), *side.values())
    is_labelled = ~missing_mask(labels.values)
    labelled = np.flatnonzero(is_labelled)
    if not labelled.size:
        raise InputError(f"{labels.title} has no label at all. Label some rows of each class.")
    try:
        of_labelled, classes, positive, arrived = read_truth(keep(labels, is_labelled), [], options)
    except ManyClassesError:
        seen = encode(keep(labels, is_labelled))
        commonest = seen.classes[int(np.bincount(seen.codes).argmax())]
        raise InputError(
            f"{labels.title} holds {listed(seen.classes)}, and partial labels have two classes. "
            "Name any that stand for no label yet, as with ",
            Option("ignore_labels", [plain_label(commonest)]),
        ) from None
    if arrived is not None:
        is_labelled[labelled[~arrived]] = False
        labelled = labelled[arrived]
    truth = np.zeros(len(labels), dtype=bool)
    truth[labelled] = of_labelled
    score, pair = score_of_positive(scores, classes, positive, options)
    origin = Origin(
        len(truth),
        pos_label=positive,
        label_column=labels.name,
        score_column=some.y_score if isinstance(some.y_score, str) else None,
        labelled=len(labelled),
        score_pair=pair,
        pos_index=sorted_index(positive, classes),
    )
    data = PartialData(
        scale=score_scale(score, _EVERY_SCORE),
        origin=origin,
        scores=score.values,
        is_labelled=is_labelled,
        truth=truth,
        proxy=_read_proxy(extra["proxy"], labelled, of_labelled) if "proxy" in extra else None,
        propensity=_read_chances(extra["propensity"], labelled) if "propensity" in extra else None,
    ).with_side_columns(side, None)
    vars(data)["labelled"] = labelled
    return data


def _read_proxy(column: Column, labelled: Indices, truth: Bools) -> Floats:
    """The proxy as numbers. Text verdicts are ranked, from the least often positive."""
    n_missing = int(missing_mask(column.values).sum())
    if n_missing:
        raise InputError(
            f"{column.title} is missing in {counted(n_missing, 'row')}. Give every row a ",
            Option("proxy"),
            '. Where the judge failed, a middle value or a word such as "unsure" will do.',
        )
    if column.values.dtype.kind in "biuf" or not isinstance(column.values[0], str):
        numbers = as_numbers(column)
        finite_range(numbers)
        return numbers.values.astype(float)
    verdicts = with_usual_spellings(encode(column), key=near_key)
    if (n_verdicts := len(verdicts.classes)) > MAX_VERDICTS:
        fault = f"{column.title} has {n_verdicts:,} different texts."
        raise InputError(f"{fault} Give each row the judge's verdict alone, or a number.")
    positives, rows = (
        np.bincount(verdicts.codes[labelled], weights, n_verdicts) for weights in (truth, None)
    )
    order = np.argsort((positives + truth.mean()) / (rows + 1), kind="stable")
    return np.asarray(order.argsort()[verdicts.codes], dtype=float)


def _read_chances(column: Column, labelled: Indices) -> Floats:
    numbers = as_numbers(column)
    low, high = finite_range(numbers, "Give every row its chance of a label, labelled or not.")
    chances = numbers.values.astype(float)
    if low < 0 or high > 1 or not chances[labelled].all():
        raise InputError(
            f"{column.title} must be from 0 to 1, and above 0 wherever there is a label. If it "
            "holds weights, give their inverses."
        )
    return chances
