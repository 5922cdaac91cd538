"""From a cut between two scores to the number that is printed, saved and applied."""

import math
from typing import Any

import numpy as np

from cutline.inputs.numbers import ScoreScale
from cutline.tally.tally import Tally

# A share of the range of the scores.
SLIGHTLY = 0.01


def place_threshold(tally: Tally, cut: int, scale: ScoreScale, aim: float | None = None) -> float:
    """A threshold that makes this cut: near ``aim`` if given, else near the middle of the gap."""
    if cut in (0, len(tally)):
        return math.inf if (cut == 0) == tally.descending else -math.inf
    inner, outer = (tally.low, tally.high) if tally.descending else (tally.high, tally.low)
    flagged = inner[cut - 1].item()
    unflagged = outer[cut].item()
    if scale.whole:
        return flagged if isinstance(flagged, int) else float(flagged)
    sign = 1 if tally.descending else -1
    target = None if aim is None else sign * aim
    return sign * short_decimal(sign * unflagged, sign * flagged, scale.dtype.type, target) + 0.0


def just_beyond(tally: Tally, scale: ScoreScale) -> float:
    """A threshold that flags none of these scores, but any that is clearly more extreme."""
    sign = 1 if tally.descending else -1
    first, last = (sign * float(score) for score in tally.centres[[0, -1]])
    beyond = first + (first - last) * SLIGHTLY
    if scale.whole or not first < beyond < math.inf:
        return place_threshold(tally, 0, scale)
    return sign * short_decimal(first, beyond, np.float64, None) + 0.0


def short_decimal(below: float, above: float, own_type: Any, aim: float | None) -> float:
    """The shortest decimal near the middle that separates the two in their own dtype too."""
    half_gap = above / 2 - below / 2
    middle = below + half_gap
    reach = half_gap / 2
    if aim is not None and below < aim < above:
        middle = aim
        reach = min(aim - below, above - aim, half_gap) / 4
    for digits in range(-1, 17):
        candidate = float(f"{middle:.{digits}e}") if digits >= 0 else 0.0
        near = abs(candidate - middle) <= reach and below < candidate < above
        if near and own_type(below) < own_type(candidate) < own_type(above):
            return candidate
    if aim is not None:
        return short_decimal(below, above, own_type, None)
    return _at_adjacent(below, above, own_type)


def _at_adjacent(below: float, above: float, own_type: Any) -> float:
    """No value of the dtype fits between, so take one that rounds to the flagged score.

    A narrow float written to a file reads back as its shortest decimal, which must pass too.
    """
    ceiling = min(above, float(str(own_type(above))))
    rounds_up_from = below / 2 + above / 2
    if own_type is np.float64 or rounds_up_from >= ceiling:
        return ceiling
    return short_decimal(rounds_up_from, ceiling, np.float64, None)


def decides_alike(tally: Tally, threshold: float, scale: ScoreScale) -> bool:
    """Whether rounding the threshold to the scores' dtype leaves every decision as it is."""
    rounded = float(scale.dtype.type(threshold)) if scale.dtype.kind == "f" else threshold
    return bool(tally.cut_at(rounded) == tally.cut_at(threshold))
