"""The steps that rules share when they decide on new scores."""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from cutline.arrays import Array, Bools
from cutline.errors import InputError, ScaleWarning, WrongScaleWarning, warn
from cutline.inputs.coding import look_alikes
from cutline.inputs.columns import Column
from cutline.inputs.containers import ROUNDING, ScorePair, read_scores, with_both_classes
from cutline.inputs.numbers import finite_range
from cutline.measures import Direction
from cutline.messages import listed
from cutline.rules.record import Tuning

MISSING_REMEDY = "A missing score has no decision: fill it in, or leave the row out."


# A batch smaller than this may well be all anomalies.
FEWEST_TO_JUDGE = 30
# Scores are on a smaller scale if the greatest is under this share of the tuning rows' greatest,
# where at least this many were expected above it.
SHRUNKEN = 1 / 50
FEWEST_EXPECTED = 50


def one_score(y_score: Any, data: Any, tuning: Tuning | None) -> Column:
    """The scores that a threshold applies to. Of a score for each class, it makes one."""
    table = with_both_classes(read_scores(y_score, data))
    pair = tuning.score_pair if tuning else None
    if table.width == 2 and pair and (pair.classes or not table.classes):
        return pair.score(table)
    are_probabilities = table.width == 2 and np.allclose(table.values.sum(axis=1), 1, atol=ROUNDING)
    if tuning and table.width == 2 and (are_probabilities or pair):
        own = ScorePair.assumed(table, tuning.pos_label) or pair
        if own is not None:
            return replace(own, is_difference=bool(pair and pair.is_difference)).score(table)
    # Any other matrix gets a decision for each element, as tags or pixels do.
    if (are_probabilities and len(table) > 1) or (
        table.width > 1 and table.container not in ("columns", "list")
    ):
        raise InputError(
            f"{table.title} has a score for each class, and the rule does not know which to read. "
            "Give the score that it was made for alone, or tune it on scores in this form."
        )
    return table


def check_new_scores(column: Column, tuning: Tuning | None, remedy: str = MISSING_REMEDY) -> Array:
    """Scores that are all finite, with a warning if they seem to be on another scale."""
    low, high = finite_range(column, remedy)
    least, most = familiar_range(tuning)
    far = 0
    if low < least or high > most:
        far = int(((column.values < np.float64(least)) | (column.values > np.float64(most))).sum())
    warn_of_scale(far, column.values.size, (low, high), tuning)
    return column.values


def familiar_range(tuning: Tuning | None) -> tuple[float, float]:
    """The range that a rule was tuned on, and as much again on either side."""
    low, high = tuning.score_range if tuning else (0, 0)
    return (2 * low - high, 2 * high - low) if low < high else (-math.inf, math.inf)


def warn_of_scale(far: int, rows: int, extent: tuple[float, float], tuning: Tuning | None) -> None:
    """Percentages given to a rule for probabilities, say, would flag nearly everything.

    ``far`` is how many scores lie outside the `familiar_range`. This never raises, since anomalies
    are extreme too.
    """
    if tuning is None:
        return
    low, high = tuning.score_range
    tuned = f"{low:g} to {high:g}, the range that the rule was tuned on"
    advice = "Check that they are on the same scale."
    # By chance about 2 / n of scores lie beyond the range of n rows. Ten times that is no chance.
    telling_share = min(max(20 / max(tuning.rows, 1), 0.05), 0.5)
    # A single score, as a service decides on them, may just be a rare one.
    if far > max(rows * telling_share, 1):
        are_most = far > rows / 2
        were_probabilities = low >= 0 and 0.5 <= high <= 1
        are_percentages = were_probabilities and 0 <= extent[0] <= extent[1] <= 100
        is_sure = are_percentages or (are_most and rows >= FEWEST_TO_JUDGE)
        message = f"{'Most' if are_most else 'Many'} scores lie far outside {tuned}. {advice}"
        warn(message, kind=WrongScaleWarning if is_sure else ScaleWarning)
    elif (
        0 <= extent[0] < extent[1] <= SHRUNKEN * high
        and tuning.summary
        and rows * tuning.summary.share_above(extent[1]) >= FEWEST_EXPECTED
    ):
        message = f"All scores are under {extent[1]:.2g}, a small part of {tuned}. {advice}"
        warn(message, kind=WrongScaleWarning)


def off_threshold(direction: Direction) -> float:
    """The threshold that flags nothing."""
    return math.inf if direction == "higher" else -math.inf


def refuse_other_spellings(names: Iterable[Any], known: Collection[str], noun: str) -> None:
    """A name that only differs in spelling would silently be treated as a new one."""
    if alike := look_alikes(names, known):
        raise InputError(
            f"The rule knows {listed(alike.values())}, but not {listed(alike)}, which is spelt "
            f"nearly alike. Spell each {noun} as it was in tuning, or give a new one a name of its "
            "own."
        )


def reaches(scores: Array, threshold: float, direction: Direction) -> Bools:
    """Compare exactly. A plain Python float would first be rounded to the scores' dtype."""
    bound: float = np.float64(threshold)
    if scores.dtype.kind in "iu" and math.isfinite(threshold):
        bound = math.ceil(threshold) if direction == "higher" else math.floor(threshold)
    flagged: Bools = scores >= bound if direction == "higher" else scores <= bound
    return flagged
