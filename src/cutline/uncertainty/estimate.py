"""A value with an interval, and the settings that intervals are drawn with."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from cutline.arrays import Floats
from cutline.errors import share, whole_number
from cutline.inputs.splits import generator
from cutline.messages import format_value
from cutline.options import Settings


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


def make_sampling(settings: Settings) -> Sampling:
    """Check a user's options."""
    level = share("confidence_level", settings["confidence_level"])
    resamples = whole_number("n_resamples", settings["n_resamples"], 10)
    return Sampling(level, resamples, int(generator(settings["rng"]).integers(2**63)))
