"""Fixed bins for scores of any scale, so that counts from anywhere can be added up.

A score's bin is a sum of terms that never fall as the score rises, each from the leading bits of a
float32. So a bin is a range of scores, and its edges can be found exactly, by bisection.
"""

import numpy as np

from cutline.arrays import Array, Floats, Indices

_MAGNITUDE = np.int32(0x7FFFFFFF)
_LARGEST = np.finfo(np.float32).max


def _bits(value: float) -> np.int32:
    return np.int32(np.float32(value).view(np.int32))


# Each doubling of a score has 256 bins, and at the usual sizes 2,048.
_COARSE_SHIFT = 15
_FINE_SHIFT = 12
_USUAL = _bits(2**-8), _bits(2**10)
# Probabilities pile up under 1, so each halving of the distance to it has 512.
_NEAR_SHIFT = 14
_NEAR_ONE = _bits(2**-53), _bits(2**-3)


def _sum_of_terms(scores: Array) -> Array:
    with np.errstate(over="ignore"):
        narrow = scores.astype(np.float32, copy=False)
        distance = (1 - scores).astype(np.float32, copy=False).view(np.int32)
    if narrow is not scores:
        narrow = narrow.clip(-_LARGEST, _LARGEST)
    sign = narrow.view(np.int32) >> 31
    ordered = ((narrow.view(np.int32) & _MAGNITUDE) ^ sign) - sign
    if narrow is not scores:
        # Rounded down, so that a number such as 0.5 is an edge.
        ordered -= narrow > scores
    least, most = _USUAL
    total = ordered.clip(least, most)
    total += ordered.clip(-most, -least)
    total >>= _FINE_SHIFT
    total += ordered >> _COARSE_SHIFT
    total += (_NEAR_ONE[1] - distance.clip(*_NEAR_ONE)) >> _NEAR_SHIFT
    return np.asarray(total)


_FIRST, _LAST = _sum_of_terms(np.array([-np.inf, np.inf])).tolist()
BINS: int = _LAST - _FIRST + 1


def bins_of(scores: Array) -> Array:
    """Each score's bin, which is the same whatever type holds the score."""
    scores = scores if scores.dtype == np.float32 else scores.astype(np.float64, copy=False)
    return np.asarray(_sum_of_terms(scores) - _FIRST)


def _as_floats(ordered: Array) -> Floats:
    return np.asarray(np.sign(ordered) * np.abs(ordered).view(np.float64))


def edges(bins: Indices, *, upper: bool) -> Floats:
    """The least float64 in each bin, or the greatest."""
    largest = np.finfo(np.float64).max.view(np.int64)
    below, above = np.full(len(bins), -largest - 1), np.full(len(bins), largest + 1)
    for _ in range(64):
        middle = (below & above) + ((below ^ above) >> 1)
        is_above = bins_of(_as_floats(middle.clip(-largest, largest))) >= bins + upper
        below, above = np.where(is_above, below, middle), np.where(is_above, middle, above)
    return _as_floats((below if upper else above).clip(-largest, largest))
