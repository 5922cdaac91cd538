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
from cutline.inputs.containers import (
    ROUNDING,
    UNNAMED_CLASS,
    ScorePair,
    ScoreTable,
    read_scores,
    with_both_classes,
)
from cutline.inputs.numbers import finite_range
from cutline.inputs.same_value import find_each
from cutline.measures import Direction
from cutline.messages import listed, quoted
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
    table = read_scores(y_score, data)
    pair = tuning.score_pair if tuning else None
    if tuning and pair:
        _require_scores_of(pair, table, tuning)
        if pair.classes and table.container == "mapping":
            # One class's probability gives the other's, as in a row of labels and scores.
            table = replace(table, container="labelled")
    table = with_both_classes(table)
    if table.width == 2 and pair and (pair.classes or not table.classes):
        return pair.score(table)
    are_probabilities = table.width == 2 and np.allclose(table.values.sum(axis=1), 1, atol=ROUNDING)
    if tuning and table.width == 2 and (are_probabilities or pair):
        own = tuning.pair_for(table) or pair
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


def _require_scores_of(pair: ScorePair, table: ScoreTable, tuning: Tuning) -> None:
    """Refuse what only looks like the pair of scores that a rule was tuned on."""
    if table.width == 1:
        refuse_one_logit(table.name, tuning)
    if table.container in ("mapping", "labelled") and UNNAMED_CLASS not in (pair.classes or ()):
        names = table.classes or ()
        places = find_each(names, pair.classes or names)
        if others := [name for name, place in zip(names, places, strict=True) if place is None]:
            raise InputError(
                f"{table.title} has scores for {listed(others)}, but the rule was tuned on "
                f"{listed(pair.classes or ())}. Give scores of the same model, or tune again."
            )
    if table.width == 2 and not pair.is_difference and table.values.size:
        were_logs = tuning.score_range[1] <= 0 > tuning.score_range[0]
        were_probabilities = tuning.score_range[0] >= 0
        are_logs = (table.values <= 0).all()
        if (were_logs and (table.values >= 0).all()) or (were_probabilities and are_logs):
            tuned = "the logs of probabilities" if were_logs else "probabilities, not their logs"
            raise InputError(f"The rule was tuned on {tuned}. Give those, or tune again.")


def refuse_one_logit(column: str | None, tuning: Tuning) -> None:
    """Refuse one of the two columns whose difference the threshold is on."""
    pair = tuning.score_pair
    if not (pair and pair.is_difference and pair.classes):
        return
    pattern = tuning.score_column or "*"
    if column in [pattern.replace("*", str(name)) for name in pair.classes if "*" in pattern]:
        raise InputError(
            f"The threshold is on the difference of two logits, and {quoted(column)} is only one "
            f"of them. Give both, as {quoted(pattern)}."
        )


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
    elif (
        low >= 0
        and 0.5 <= extent[0] < 0.52 < extent[1] <= 1
        and tuning.summary
        and rows * (1 - tuning.summary.share_above(0.5)) >= FEWEST_EXPECTED
    ):
        message = (
            "No score is under 0.5, unlike those that the rule was tuned on. Check that they are "
            "the positive class's probability, and not the confidence in the predicted class."
        )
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
