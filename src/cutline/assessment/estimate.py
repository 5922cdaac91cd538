"""A value with an interval, and the settings that intervals are drawn with."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutline.arrays import Floats
from cutline.display.blocks import number
from cutline.errors import share, whole_number
from cutline.inputs.splits import generator


@dataclass(frozen=True)
class Estimate:
    """A value and its interval. Each is NaN where it is undefined."""

    value: float
    low: float
    high: float

    @property
    def span(self) -> str:
        return "undefined" if math.isnan(self.low) else f"{number(self.low)} to {number(self.high)}"

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return number(self.value) + ("" if math.isnan(self.low) else f" ({self.span})")


@dataclass(frozen=True)
class Sampling:
    """How many draws, from which seed, for how wide an interval."""

    confidence_level: float
    n_resamples: int
    seed: int

    def generator(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that asking twice gives the same answer."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    @property
    def interval_name(self) -> str:
        return f"{self.confidence_level * 100:g}% interval"

    def interval(self, value: float, draws: Floats) -> Estimate:
        """The central range of the draws, stretched if need be to hold the value."""
        draws = np.sort(draws[~np.isnan(draws)])
        if not draws.size or math.isnan(value):
            return Estimate(value, math.nan, math.nan)
        outside = int(len(draws) * (1 - self.confidence_level) / 2)
        low, high = float(draws[outside]), float(draws[-1 - outside])
        return Estimate(value, min(low, value), max(high, value))


def make_sampling(confidence_level: float, n_resamples: int, rng: Any) -> Sampling:
    """Check a user's options."""
    seed = int(generator(rng).integers(2**63))
    return Sampling(
        share("confidence_level", confidence_level),
        whole_number("n_resamples", n_resamples, 10),
        seed,
    )
