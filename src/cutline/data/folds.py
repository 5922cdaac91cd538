"""The splits on which a rule is validated: folds, a user's splitter, and stretches of time.

They go by position, so that all systems that are scored on the same rows get the same ones.
"""

import re
from collections.abc import Iterable
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from cutline.arrays import Bools, Indices
from cutline.data.columns import Column
from cutline.data.labels import Coded, encode
from cutline.data.values import Label, read_timestamp
from cutline.errors import InputError, must_be
from cutline.messages import Option

Split: TypeAlias = tuple[Indices, Indices]

DEFAULT_FOLDS = 5


def generator(rng: Any) -> np.random.Generator:
    """A random generator from a seed, or the generator itself."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise must_be("rng", "a seed: a whole number, 0 or more", rng) from None


def _strata(y: Any, rows: int) -> Indices:
    """A class for each row; rows with several labels all share one."""
    if y is None or len(np.shape(y)) != 1:
        return np.zeros(rows, dtype=np.intp)
    return encode(Column(np.asarray(y), "y")).codes


def stratified_order(y: Any, rows: int, rng: Any) -> Indices:
    """A shuffle of which any first part has each class's share, and neither part lacks a class."""
    strata = _strata(y, rows)
    shuffled = generator(rng).permutation(rows)
    position = np.empty(rows)
    for stratum in np.unique(strata):
        members = shuffled[strata[shuffled] == stratum]
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
        position[members[-1]] = 2
        position[members[0]] = -1
    return shuffled[np.argsort(position[shuffled], kind="stable")]


def folds(y: Any, rows: int, count: int, clusters: Coded | None, rng: Any) -> list[Split]:
    """Shuffled folds that deal out each class evenly, and keep clusters whole."""
    strata = _strata(y, rows)
    members = np.arange(rows) if clusters is None else clusters.codes
    units = members if clusters is None else np.unique(members, return_inverse=True)[1]
    # A cluster is dealt out with the rarest class that it holds.
    rarity = np.full(units.max() + 1, np.inf)
    np.minimum.at(rarity, units, (np.bincount(strata)[strata] + strata / (strata.max() + 1)))
    shuffled = generator(rng).permutation(len(rarity))
    fold = np.empty(len(rarity), dtype=np.intp)
    fold[shuffled[np.argsort(rarity[shuffled], kind="stable")]] = np.arange(len(rarity)) % count
    held_out = (fold[units] == number for number in range(min(count, len(rarity))))
    return [(np.flatnonzero(~held), np.flatnonzero(held)) for held in held_out]


def make_splits(
    cv: Any,
    X: Any,
    y: Any,
    clusters: Coded | None,
    rng: Any,
    kept: Bools | None = None,
    **params: Any,
) -> list[Split]:
    """The splits of a number of folds, of a scikit-learn splitter, or of a list of index pairs."""
    rows = (X if y is None else y).shape[0]
    if isinstance(cv, Integral) and int(cv) >= 2:
        return folds(y, rows, int(cv), clusters, rng)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        forms = "a splitter such as cutline.Holdout(0.5), or a list of (train, test) indices"
        raise must_be("cv", f"a number of folds (2 or more), {forms}", cv)
    if clusters is not None:
        params["groups"] = clusters.codes
    pairs = cv.split(X, y, **params) if hasattr(cv, "split") else cv
    index = np.arange(rows)
    if kept is not None and pairs is cv:
        # Listed indices count the rows as they were given, before any were dropped.
        index = np.where(kept, np.cumsum(kept) - 1, -1)
    try:
        found = [(index[np.asarray(first)], index[np.asarray(second)]) for first, second in pairs]
    except (IndexError, ValueError) as error:
        raise InputError(Option("cv"), f" cannot split these {rows:,} rows: {error}") from error
    splits = [(first[first >= 0], second[second >= 0]) for first, second in found]
    if not splits:
        raise InputError(Option("cv"), " gave no splits. A generator is used up; pass a list.")
    return splits


def splits_in_time(time: Coded, clusters: Coded | None, steps: Any) -> list[Split]:
    """Tune on the past and judge on the stretch that follows. Equal times are never parted."""
    if not isinstance(steps, Integral) or int(steps) < 1:
        raise InputError("The splits follow time, so ", Option("cv"), " is only their number.")
    timestamps = _in_time_order(time)
    if clusters is not None:
        # A cluster belongs to the timestamp at which it first appears.
        first_seen = np.full(clusters.codes.max() + 1, timestamps.max())
        np.minimum.at(first_seen, clusters.codes, timestamps)
        timestamps = first_seen[clusters.codes]
    shares = np.arange(1, int(steps) + 1) / (int(steps) + 1)
    starts = np.maximum(np.quantile(timestamps, shares, method="higher"), timestamps.min() + 1)
    stretch = np.unique(starts).searchsorted(timestamps, side="right")
    later = np.unique(stretch[stretch > 0])
    if not later.size:
        raise InputError(Option("time"), " is the same for all rows or groups, so none is later.")
    return [(np.flatnonzero(stretch < s), np.flatnonzero(stretch == s)) for s in later]


def first_and_last(time: Coded) -> tuple[Label, Label]:
    order = _in_time_order(time)
    return time.classes[time.codes[order.argmin()]], time.classes[time.codes[order.argmax()]]


def _in_time_order(time: Coded) -> Indices:
    """Times that are text need not sort as text."""
    if not any(isinstance(timestamp, str) for timestamp in time.classes):
        return time.codes
    seconds = []
    for timestamp in time.classes:
        text = f"{timestamp}-01" if re.fullmatch(r"\d{4}-\d\d", str(timestamp)) else str(timestamp)
        if (parsed := read_timestamp(text)) is None:
            raise must_be("time", "numbers, or dates written as 2024-01-31", timestamp)
        seconds.append(parsed.timestamp())
    return np.asarray(np.unique(seconds, return_inverse=True)[1][time.codes])
