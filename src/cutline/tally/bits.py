"""Bins of equal width in a float's ordered bits: even on a log scale, with exact edges."""

from dataclasses import dataclass

import numpy as np

from cutline.arrays import Array, Floats

_MAGNITUDE = np.int64(2**63 - 1)


def _flip_negatives(bits: Array) -> Array:
    """Between a float's bits and an integer in the same order; it is its own inverse."""
    return np.asarray(bits ^ ((bits >> 63) & _MAGNITUDE))


def _key(score: float) -> int:
    return int(_flip_negatives(np.array(score, dtype=np.float64).view(np.int64)))


@dataclass(frozen=True)
class BitBins:
    """Bins from ``low`` to ``high``.

    Most bit patterns are tiny numbers that no score takes, so the keys within ``hole`` of zero
    count as one. That also keeps -0.0 and 0.0 together.
    """

    low: float
    high: float
    hole: int
    shift: int
    first: int
    size: int

    @classmethod
    def covering(cls, low: float, high: float, sample: Array, most: int) -> "BitBins":
        """Fit the bins to a sample of the scores. A poor sample costs time, never exactness."""
        magnitudes = np.sort(np.abs(sample[sample != 0].astype(np.float64)))
        hole = max(_key(magnitudes[len(magnitudes) // 1024]) - 2, 1) if magnitudes.size else 1
        start, stop = (key - min(max(key, -hole), hole) for key in (_key(low), _key(high)))
        shift = ((stop - start) // most).bit_length()
        return cls(low, high, hole, shift, start >> shift, (stop >> shift) - (start >> shift) + 1)

    def of(self, scores: Array) -> Array:
        """The bin of each score, as a new array."""
        bits = scores.astype(np.float64, copy=False).view(np.int64)
        if self.low >= 0:
            keys = np.maximum(bits, self.hole)
            keys -= self.hole + (self.first << self.shift)
            keys >>= self.shift
            return np.asarray(keys)
        keys = bits >> 63
        keys &= _MAGNITUDE
        keys ^= bits
        keys -= np.clip(keys, -self.hole, self.hole)
        keys >>= self.shift
        keys -= self.first
        return np.asarray(keys)

    def bounds(self) -> tuple[Floats, Floats]:
        """The least and the greatest float of each bin."""
        inner = (np.arange(1, self.size) + self.first) << self.shift
        starts = inner + np.where(inner > 0, self.hole, -self.hole)
        lows, highs = (_flip_negatives(keys).view(np.float64) for keys in (starts, starts - 1))
        return np.concatenate([[self.low], lows]), np.concatenate([highs, [self.high]])
