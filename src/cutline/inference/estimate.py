"""A value with an interval, and how the independent units behind it are resampled."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from cutline.arrays import Floats
from cutline.data.checked import MAX_UNITS
from cutline.data.splits import generator
from cutline.errors import share, whole_number
from cutline.messages import format_value
from cutline.options import Options
from cutline.tally.tally import Tally, dealt, effective_in_cells

# Splits a tally's sums among the units, giving the shape (channels, 2, units, bins).
SumsByUnit: TypeAlias = Callable[[Tally, np.random.Generator], Floats]


@dataclass(frozen=True)
class Estimate:
    """A value and its interval. Each is NaN where it is undefined.

    Attributes
    ----------
    value, low, high : float
        The value, which ``float(estimate)`` also gives, and the interval's ends.

    Examples
    --------
    >>> print(cutline.Estimate(0.8, 0.71, 0.87))
    0.800 (0.710 to 0.870)
    """

    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, *ends: float) -> "Estimate":
        """The least interval that holds the value and all the ends that are defined."""
        defined = [end for end in ends if not math.isnan(end)]
        if not defined or math.isnan(value):
            return Estimate(value, math.nan, math.nan)
        return Estimate(value, min(value, *defined), max(value, *defined))

    @property
    def span(self) -> str:
        """The interval in words."""
        ends = f"{format_value(self.low)} to {format_value(self.high)}"
        return "undefined" if math.isnan(self.low) else ends

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return format_value(self.value) + ("" if math.isnan(self.low) else f" ({self.span})")


UNKNOWN = Estimate(math.nan, math.nan, math.nan)


@dataclass(frozen=True)
class Sampling:
    """How many draws, from which seed, for how wide an interval.

    With ``paired``, systems scored on the same rows get the same resamples. With ``classical``,
    intervals are the textbook's where it has one. ``asked`` names more measures of the scores.
    """

    confidence_level: float
    n_resamples: int
    seed: int
    paired: bool = False
    classical: bool = False
    asked: tuple[str, ...] = ()

    @property
    def deviations(self) -> float:
        """How far a normal interval reaches."""
        return NormalDist().inv_cdf((1 + self.confidence_level) / 2)

    def generator(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that asking twice gives the same answer."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    @property
    def interval_name(self) -> str:
        return f"{self.confidence_level * 100:g}% interval"

    def interval(self, value: float, *sets_of_draws: Floats) -> Estimate:
        """The least interval that holds the value, and the central range of each set of draws."""
        ends: list[float] = []
        for draws in sets_of_draws:
            draws = np.sort(draws[~np.isnan(draws)])
            outside = int(len(draws) * (1 - self.confidence_level) / 2)
            ends += draws[[outside, -1 - outside]].tolist() if draws.size else []
        return Estimate.around(value, *ends)


def make_sampling(options: Options) -> Sampling:
    """Check a user's options."""
    level = share("confidence_level", options.confidence_level)
    resamples = whole_number("n_resamples", options.n_resamples, 10)
    return Sampling(level, resamples, int(generator(options.rng).integers(2**63)))


def effective_units(sizes: Floats) -> Floats:
    """How many units of equal size would tell as much (Kish's measure), along the last axis."""
    return np.asarray(sizes.sum(axis=-1) ** 2 / np.maximum((sizes**2).sum(axis=-1), 1e-300))


def unit_weights(sizes: Floats, draws: int, sampling: Sampling) -> Floats:
    """Bayesian bootstrap weights, spread out for few units as Student's t is over the normal.

    ``sizes`` has shape (classes, units). A class may lie in few of many units, so each unit is
    spread by the effective number of units of the class that depends on it most.
    """
    from scipy.special import stdtrit

    sizes = np.maximum(sizes, 0)
    units = np.maximum(effective_units(sizes), 2)
    tail = (1 + sampling.confidence_level) / 2
    widening = (stdtrit(units - 1, tail) / NormalDist().inv_cdf(tail)) ** 2 * units / (units - 1)
    # This shape gives a weighted mean the widened variance; it has a floor for very few units.
    shapes = np.maximum(1 / widening - 1 / units, 0.05)
    shares = sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)
    rng = sampling.generator("weights")
    weights = np.empty((draws, sizes.shape[1]))
    for kind, shape in enumerate(shapes):
        members = shares.argmax(axis=0) == kind
        weights[:, members] = rng.gamma(shape, 1 / shape, (draws, members.sum()))
    return np.asarray(weights / weights.mean(axis=1, keepdims=True))


def dealt_to_units(tally: Tally, sampling: Sampling) -> Floats:
    """A `SumsByUnit` for independent rows, which needs only the tally."""
    count = min(int(effective_in_cells(tally).sum()), MAX_UNITS)
    return dealt(tally, count, sampling.generator("units"))
