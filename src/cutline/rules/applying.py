"""Deciding on new scores: what a rule needs, the checks that all share, and caps on flags."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutline.arrays import Array, Bools, Indices
from cutline.data.columns import Column, column_names
from cutline.data.containers import (
    ROUNDING,
    UNNAMED_CLASS,
    ScorePair,
    ScoreTable,
    read_scores,
    with_both_classes,
)
from cutline.data.entries import Entries
from cutline.data.labels import look_alikes
from cutline.data.numbers import finite_range
from cutline.data.timestamps import by_day, take_times
from cutline.data.values import Label, find_each
from cutline.errors import InputError, ScaleWarning, WrongScaleWarning, warn, whole_number
from cutline.measures import Direction
from cutline.messages import Message, Option, listed, quoted
from cutline.rules.record import Tuning

NEEDS_BY = Message("This rule has a threshold for each group. Give each row's with ", Option("by"))

NEEDED_HERE = "The row reaches this stage, so it needs that. Fill it in."
MISSING_REMEDY = "A missing score has no decision: fill it in, or leave the row out."


# A batch smaller than this may well be all anomalies.
MIN_TO_JUDGE = 30
# Scores are on a smaller scale if the greatest is under this share of the tuning rows' greatest,
# where at least this many were expected above it.
SHRUNKEN = 1 / 50
MIN_EXPECTED = 50


@dataclass(frozen=True)
class Needs:
    """The defaults are those of a bare threshold.

    Attributes
    ----------
    has_one_score
        Whether it reads one score a row, and not one for each label, class or model.
    actions
        If it sorts rows into bands: their actions, in order.
    segments, by
        If it needs each row's segment: those that it knows, as text, and the column they were in.
    long
        The id and label columns of a long table.
    classes
        The classes that it chooses among, in order.
    columns
        The names of its several scores, if they have any.
    prices
        If it reads what a row's mistakes cost: ``fp`` and ``fn``, each a number or a column.
    label_count, labels
        How many labels it was tuned on, and their names if they have any.
    features
        If it makes its own scores: its raw columns, and whether each is a category.
    stages
        If it picks which of several models answers: their names.
    has_images
        Whether it decides on a whole map of scores at once.
    """

    has_one_score: bool = True
    actions: tuple[str, ...] = ()
    segments: frozenset[str] | None = None
    by: str | None = None
    long: tuple[str, str] | None = None
    classes: tuple[Label, ...] | None = None
    features: Mapping[str, bool] | None = None
    columns: tuple[str, ...] | None = None
    prices: Mapping[str, float | str] | None = None
    label_count: int = 0
    labels: tuple[Label, ...] | None = None
    stages: tuple[str, ...] = ()
    has_images: bool = False

    @property
    def key_names(self) -> tuple[Label, ...] | None:
        """The names of its labels, or of its several scores."""
        return self.labels or self.columns

    @property
    def has_labels(self) -> bool:
        """Whether it flags each of a row's labels."""
        return self.label_count > 0

    @property
    def has_class_scores(self) -> bool:
        return self.classes is not None and not self.has_one_score

    @property
    def joins_scores(self) -> bool:
        """Whether it makes one flag of several scores."""
        return not (self.has_one_score or self.has_labels or self.classes)

    @property
    def has_one_matrix(self) -> bool:
        """Whether one confusion matrix, two by two, sums up its decisions."""
        return not (self.classes or self.actions or self.stages)

    @property
    def number_columns(self) -> list[str]:
        """The columns that it knows by name, beside one score."""
        prices = (price for price in (self.prices or {}).values() if isinstance(price, str))
        return [*(self.columns or ()), *prices]


# For callers that know the truth to be of labels before there is any rule.
SOME_LABELS = Needs(has_one_score=False, label_count=1)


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
    """Where the threshold is on a difference, refuse one score that may be half of it.

    Nothing in the numbers tells one logit from the difference, so the column's name must.
    """
    pair = tuning.score_pair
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


def where_reached(scores: Column, is_reached: Bools) -> Column:
    """A row that an earlier step settled needs no score here, so it takes another row's."""
    gaps = np.isnan(scores.values) & ~is_reached
    if not gaps.any():
        return scores
    present = scores.values[np.isfinite(scores.values)]
    return replace(scores, values=np.where(gaps, present[0] if present.size else 0, scores.values))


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


@dataclass(frozen=True)
class Cap:
    """``per`` and ``data`` are the user's. If the flags are those of ``entries``, not of rows."""

    most: int
    per: Any
    data: Any
    entries: Entries | None = None

    @classmethod
    def of(cls, most: int | None, per: Any, data: Any) -> "Cap | None":
        return None if most is None else cls(whole_number("max_flagged", most), per, data)

    def for_entries(self, entries: Entries) -> "Cap":
        return replace(self, entries=entries)

    @staticmethod
    def names_columns(per: Any, data: Any) -> bool:
        """Whether ``per`` is a list of names, and not of each row's value."""
        known = column_names(data) or () if data is not None else ()
        return isinstance(per, list) and all(str(each) in known for each in per)

    def batches(self, shape: tuple[int, ...]) -> Indices:
        """For each flag, the number of the day or group that it counts towards."""
        are_names = self.names_columns(self.per, self.data)
        rows = shape[0] if self.entries is None else len(self.entries)
        batches = np.zeros(rows, dtype=np.intp)
        for source in self.per if are_names else [self.per]:
            column = take_times(source, "per", self.data)
            if len(column) != rows:
                fault = f" has {len(column):,} values, for {rows:,} rows. Give one for each."
                raise InputError(Option("per"), fault)
            codes = by_day(column).codes
            batches = np.unique(batches * (codes.max(initial=0) + 1) + codes, return_inverse=True)[
                1
            ]
        if self.entries is not None:
            return np.asarray(batches[self.entries.rows])
        return np.broadcast_to(batches.reshape(-1, *[1] * (len(shape) - 1)), shape)


def capped(flagged: Bools, scores: Array, direction: Direction, cap: Cap | None) -> Bools:
    """Keep the best-scored flags. Of tied scores, the earlier rows go first."""
    if cap is None or (cap.per is None and np.count_nonzero(flagged) <= cap.most):
        return flagged
    ranks = np.unique(scores[flagged], return_inverse=True)[1]
    ranks = len(ranks) - 1 - ranks if direction == "higher" else ranks
    starts = 0 if cap.per is None else cap.batches(flagged.shape)[flagged] * len(ranks)
    keys = starts + ranks
    rows = np.arange(len(keys)) if cap.entries is None else cap.entries.rows[flagged]
    order = np.lexsort((rows, keys))
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    is_kept = places - keys[order].searchsorted(starts) < cap.most
    is_parted = np.isin(keys, np.intersect1d(keys[is_kept], keys[~is_kept]))
    warn_of_ties(int(is_parted.sum()), int((is_parted & is_kept).sum()))
    kept = flagged.copy()
    kept[flagged] = is_kept
    return kept


def warn_of_ties(tied: int, kept: int) -> None:
    if tied:
        outcome = f"{kept:,} flagged and {tied - kept:,} not, with earlier rows first"
        warn(
            Message(f"{tied:,} scores tie at the limit of ", Option("max_flagged"), f": {outcome}.")
        )
