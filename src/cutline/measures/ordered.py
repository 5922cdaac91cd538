"""Weighted kappa: agreement among ordered classes, where a near miss counts for less."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutline.arrays import Floats
from cutline.errors import InputError
from cutline.measures.counts import Counts
from cutline.measures.measure import Measure


@dataclass(frozen=True, repr=False, kw_only=True)
class WeightedKappa(Measure):
    """One minus the disagreement seen over that of chance (Cohen, 1968).

    Two classes disagree by the number of steps between them, to this ``power``.
    """

    power: int

    @property
    def needs_order(self) -> bool:
        return True

    def class_costs(self, classes: Sequence[Any]) -> Floats:
        return _disagreements(len(classes), self.power)


def _disagreements(classes: int, power: int) -> Floats:
    steps = np.arange(classes, dtype=float)
    return np.asarray(np.abs(steps[:, None] - steps) ** power)


@dataclass(frozen=True)
class _AmongClasses:
    power: int

    def __call__(self, c: Counts) -> Floats:
        assert c.amounts is not None
        costs = _disagreements(c.tp.shape[-1], self.power)
        by_chance = ((c.positives @ costs) * c.flagged).sum(axis=-1) / c.positives.sum(axis=-1)
        return np.asarray(1 - c.amounts.fp.sum(axis=-1) / by_chance)


def _for_one_class(c: Counts) -> Floats:
    raise InputError('Weighted kappa is for ordered classes. For two, use "kappa".')


def _weighted_kappa(name: str, power: int, synonyms: str) -> WeightedKappa:
    return WeightedKappa(
        name,
        _for_one_class,
        unit=1.0,
        bounds=(-1, 1),
        synonyms=synonyms,
        multiclass_formula=_AmongClasses(power),
        power=power,
    )


QUADRATIC_KAPPA = _weighted_kappa("quadratic_kappa", 2, "qwk quadratic_weighted_kappa")
LINEAR_KAPPA = _weighted_kappa("linear_kappa", 1, "linear_weighted_kappa")
