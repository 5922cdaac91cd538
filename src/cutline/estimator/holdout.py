"""The single split of the paper's Algorithm 1."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from cutline.arrays import Indices
from cutline.data.folds import stratified_order
from cutline.errors import InputError, share


@dataclass(frozen=True)
class Holdout:
    """One split: ``ceil(n * alpha)`` rows fit the model, and the rest tune the threshold.

    Parameters
    ----------
    alpha : float
        The share of rows that the model learns from.
    shuffle : bool
        Draw them at random, stratified by class. If false, take the first rows, as the paper does.
    rng : int or numpy.random.Generator
        Seeds the shuffle.

    Raises
    ------
    InputError
        If ``alpha`` is not between 0 and 1.

    References
    ----------
    Narasimhan, Vaish and Agarwal (2014), "On the statistical consistency of plug-in classifiers
    for non-decomposable performance measures", NeurIPS. Algorithm 1.

    Examples
    --------
    >>> next(cutline.Holdout(0.5, shuffle=False).split(range(5)))
    (array([0, 1, 2]), array([3, 4]))
    """

    alpha: float = 0.5
    _: KW_ONLY
    shuffle: bool = True
    rng: Any = 0

    def __post_init__(self) -> None:
        share("alpha", self.alpha)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Always 1."""
        return 1

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Indices, Indices]]:
        """Yield the rows that fit the model and the rows that tune the threshold."""
        if groups is not None:
            raise InputError("Holdout would part groups. Use GroupShuffleSplit(n_splits=1).")
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        # In floats, 100 * 0.07 is a little over 7 and would round up to 8.
        size = math.ceil(rows * Fraction(str(float(self.alpha))))
        if size >= rows:
            raise InputError(f"Holdout({self.alpha}) of {rows} rows leaves none to tune on.")
        order = stratified_order(y, rows, self.rng) if self.shuffle else np.arange(rows)
        yield np.sort(order[:size]), np.sort(order[size:])
