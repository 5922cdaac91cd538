"""Whether new scores are on the scale that a rule was tuned on."""

import math
import re

import numpy as np

from cutline.arrays import Array
from cutline.data.columns import Column
from cutline.data.containers import ScorePair
from cutline.data.numbers import finite_range
from cutline.errors import InputError, ScaleWarning, WrongScaleWarning, warn
from cutline.messages import quoted
from cutline.rules.record import Tuning

MISSING_REMEDY = "A missing score has no decision: fill it in, or leave the row out."


# A batch smaller than this may well be all anomalies.
MIN_TO_JUDGE = 30
# Scores are on a smaller scale if the greatest is under this share of the tuning rows' greatest,
# where at least this many were expected above it.
SHRUNKEN = 1 / 50
MIN_EXPECTED = 50


def refuse_one_logit(column: str | None, tuning: Tuning) -> None:
    """Refuse one score that may be the wrong half of the pair that a rule was tuned on.

    Nothing in the numbers tells one logit from the difference, so the column's name must.
    """
    pair = tuning.score_pair
    if pair and not pair.is_difference:
        _refuse_other_class(column, pair, tuning.score_column)
    if not (pair and pair.is_difference):
        return
    cause = "The threshold is on the difference of two logits, and "
    if column is None:
        raise InputError(
            cause + "this is one score a row. Give both. If it is their difference, use "
            "cutline.Rule(rule.threshold)."
        )
    halves = (*(pair.classes or ()), tuning.pos_label, 0, 1, "pos", "neg", "positive", "negative")
    words = re.findall(r"\d+|[^\W\d_]+", column.casefold())
    pattern = tuning.score_column or "*"
    is_its_own = column in [pattern.replace("*", str(name)) for name in pair.classes or ()]
    named = {str(half).casefold() for half in halves} & set(words)
    # A name such as "logit_1_minus_0" has both.
    if (is_its_own and "*" in pattern) or (len(named) == 1 and column != pattern):
        both = f", as {quoted(pattern)}" if tuning.score_column else ""
        raise InputError(f"{cause}{quoted(column)} is only one of them. Give both{both}.")


def _refuse_other_class(column: str | None, pair: ScorePair, tuned_on: str | None) -> None:
    if not pair.classes or column is None:
        return
    positive, negative = (str(pair.classes[place]) for place in (pair.positive, 1 - pair.positive))
    before, is_named, after = (tuned_on or positive).rpartition(positive)
    if is_named and column == before + negative + after:
        wanted = before + positive + after
        raise InputError(f"{quoted(column)} is the other class's score. Give {quoted(wanted)}.")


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
        is_sure = are_percentages or (are_most and rows >= MIN_TO_JUDGE)
        message = f"{'Most' if are_most else 'Many'} scores lie far outside {tuned}. {advice}"
        warn(message, kind=WrongScaleWarning if is_sure else ScaleWarning)
    elif (
        0 <= extent[0] < extent[1] <= SHRUNKEN * high
        and tuning.summary
        and rows * tuning.summary.share_above(extent[1]) >= MIN_EXPECTED
    ):
        message = f"All scores are under {extent[1]:.2g}, a small part of {tuned}. {advice}"
        warn(message, kind=WrongScaleWarning)
    elif _have_lost_their_logarithm(rows, extent, tuning):
        message = f"All scores lie from 0 to 1, unlike {tuned}. {advice}"
        warn(message, kind=WrongScaleWarning)
    elif low >= 0 and high <= 1 and extent[0] < extent[1] <= 0 and rows >= MIN_TO_JUDGE:
        warn(f"No score is above 0, unlike {tuned}. {advice}", kind=WrongScaleWarning)
    elif (
        low >= 0
        and 0.5 <= extent[0] < 0.52 < extent[1] <= 1
        and tuning.summary
        and rows * (1 - tuning.summary.share_above(0.5)) >= MIN_EXPECTED
    ):
        message = (
            "No score is under 0.5, unlike those that the rule was tuned on. Check that they are "
            "the positive class's probability, and not the confidence in the predicted class."
        )
        warn(message, kind=WrongScaleWarning)


def _have_lost_their_logarithm(rows: int, extent: tuple[float, float], tuning: Tuning) -> bool:
    """Whether these are probabilities, for a rule on logits or on their logs."""
    low, high = tuning.score_range
    negative = 1 - tuning.summary.share_above(0) if tuning.summary else float(high <= 0)
    return low < -1 and 0 <= extent[0] < extent[1] <= 1 and rows * negative >= MIN_EXPECTED
