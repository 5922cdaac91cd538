"""Dividing rows into a part that chooses and a part that judges."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from cutline.arrays import Indices
from cutline.errors import InputError, quoted
from cutline.inputs.columns import Column
from cutline.inputs.labels import Coded, encode

Split: TypeAlias = tuple[Indices, Indices]


def generator(rng: Any) -> np.random.Generator:
    """A random generator from a seed, or the generator itself."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(
            f"`rng` must be a whole number, 0 or more, or a NumPy generator; got {quoted(rng)}."
        ) from None


def _strata(y: Any, rows: int) -> Indices:
    """A class for each row; rows with several labels all share one."""
    if y is None or np.ndim(y) != 1:
        return np.zeros(rows, dtype=np.intp)
    return encode(Column(np.asarray(y), "y")).codes


def stratified_order(y: Any, rows: int, rng: Any) -> Indices:
    """A shuffle of which any first part has each class's share, and neither part lacks a class."""
    strata, shuffled = _strata(y, rows), generator(rng).permutation(rows)
    position = np.empty(rows)
    for stratum in np.unique(strata):
        members = shuffled[strata[shuffled] == stratum]
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
        position[members[-1]], position[members[0]] = 2, -1
    return shuffled[np.argsort(position[shuffled], kind="stable")]


def folds(y: Any, rows: int, count: int, groups: Coded | None, rng: Any) -> list[Split]:
    """Shuffled folds that deal out each class evenly, and keep groups whole."""
    strata = _strata(y, rows)
    units = np.arange(rows) if groups is None else np.unique(groups.codes, return_inverse=True)[1]
    # A group is dealt out with the rarest class that it holds.
    rarity = np.full(units.max() + 1, np.inf)
    np.minimum.at(rarity, units, (np.bincount(strata)[strata] + strata / (strata.max() + 1)))
    shuffled = generator(rng).permutation(len(rarity))
    fold = np.empty(len(rarity), dtype=np.intp)
    fold[shuffled[np.argsort(rarity[shuffled], kind="stable")]] = np.arange(len(rarity)) % count
    held_out = (fold[units] == number for number in range(min(count, len(rarity))))
    return [(np.flatnonzero(~held), np.flatnonzero(held)) for held in held_out]


def make_splits(
    cv: Any, X: Any, y: Any, groups: Coded | None, rng: Any, **params: Any
) -> list[Split]:
    """The splits of a number of folds, of a scikit-learn splitter, or of a list of index pairs."""
    rows = y.shape[0]
    if isinstance(cv, Integral) and int(cv) >= 2:
        return folds(y, rows, int(cv), groups, rng)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(
            "`cv` must be a number of folds (2 or more), a splitter such as cutline.Holdout(0.5), "
            f"or a list of (train, test) indices; got {quoted(cv)}."
        )
    if groups is not None:
        params["groups"] = groups.codes
    index = np.arange(rows)
    pairs = cv.split(X, y, **params) if hasattr(cv, "split") else cv
    splits = [(index[np.asarray(first)], index[np.asarray(second)]) for first, second in pairs]
    if not splits:
        raise InputError("`cv` gave no splits. A generator is used up once read; pass a list.")
    return splits
