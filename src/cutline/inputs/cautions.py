"""Input that can be read, but probably not as its user meant."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cutline.arrays import Array, Indices
from cutline.inputs.same_value import Label
from cutline.messages import listed

SAMPLE_ROWS = 10_000
FAR_BETTER = 1.25


class Caution(NamedTuple):
    """What becomes a finding of every result from these rows."""

    code: str
    message: str
    grave: bool = True


def check_indexes(arguments: Mapping[str, Any]) -> Iterator[Caution]:
    """Rows are paired by position, where pandas would pair them by index."""
    indexes = {name: given.index for name, given in arguments.items() if hasattr(given, "iloc")}
    for (first, one), (second, other) in pairwise(indexes.items()):
        if len(one) == len(other) and not one.equals(other) and one.isin(other).all():
            yield Caution(
                "other_row_order",
                f"{first} and {second} have the same index in another order, but rows are paired "
                f"by position. If the index should pair them, pass {second}.loc[{first}.index]. "
                "If not, pass arrays.",
            )
            return


def check_two_columns(scores: Array) -> Iterator[Caution]:
    """One class's column says all only if the two are probabilities, or mirror each other."""
    if scores.shape[1:] != (2,):
        return
    first, second = scores[np.isfinite(scores).all(axis=1)][:SAMPLE_ROWS].T.astype(float)
    ranked = second[np.lexsort((-second, first))]
    # Rounding may leave a few neighbours out of order.
    if len(ranked) and (ranked - np.minimum.accumulate(ranked)).max() > 0.02 * np.ptp(ranked):
        yield Caution(
            "two_free_columns",
            "The two columns of scores do not mirror each other, so they may be logits, and only "
            "the positive class's was taken. Give their difference: scores[:, 1] - scores[:, 0].",
        )


def check_column_order(
    truth: Indices, scores: Array, names: Sequence[Label], *, descending: bool
) -> Iterator[Caution]:
    """Unnamed columns are taken in the classes' sorted order, in which "10" comes before "2"."""
    chosen = scores.argmax(axis=1) if descending else scores.argmin(axis=1)
    right = np.count_nonzero(chosen == truth)
    if FAR_BETTER * right >= len(truth):
        return
    from scipy.optimize import linear_sum_assignment

    seen = np.zeros((len(names), len(names)))
    np.add.at(seen, (chosen, truth), 1)
    columns, classes = linear_sum_assignment(seen, maximize=True)
    # Some order always fits as well as guessing the commonest class, and by luck a little better.
    by_chance = seen.sum(axis=0).max() + np.sqrt(len(truth) * len(names))
    if (best := seen[columns, classes].sum()) > max(FAR_BETTER * right, by_chance):
        better_order = listed(names[index] for index in classes)
        yield Caution(
            "other_column_order",
            f"With the score columns read as {listed(names)}, the highest is right in "
            f"{right / len(truth):.0%} of rows, but read as {better_order}, in "
            f"{best / len(truth):.0%}. Give the scores as a frame or dict, named by class.",
        )
