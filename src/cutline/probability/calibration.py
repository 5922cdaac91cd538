"""A fitted curve of P(positive | score), as plain data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cutline.arrays import Array, Floats
from cutline.data.columns import take_column
from cutline.data.containers import ScorePair, read_scores, with_both_classes
from cutline.data.numbers import as_numbers, finite_range
from cutline.errors import InputError
from cutline.tally.tally import ScoreScale

# How far the lines may stray from the curve, in log-odds.
MAX_ERROR = 0.03


def expit(log_odds: Any) -> Floats:
    """Probabilities from log-odds."""
    return np.asarray(1 / (1 + np.exp(-np.maximum(log_odds, -700.0))))


def logit(probabilities: Any) -> Floats:
    """Log-odds from probabilities."""
    return np.asarray(np.log(probabilities) - np.log1p(-probabilities))


@dataclass(frozen=True)
class Axis:
    """The scale on which curves are smooth: log-odds for probabilities, else the score itself.

    ``clip`` is set for probabilities, and says where exact zeros and ones are put.
    """

    clip: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.clip is not None and not 0 < self.clip[0] <= self.clip[1] < 1:
            raise InputError("A calibration's clip must lie strictly between 0 and 1.")

    @classmethod
    def suited_to(cls, scores: Array, scale: ScoreScale) -> "Axis":
        if not scale.is_probability or scale.whole:
            return cls()
        inner = scores[(scores > 0) & (scores < 1)]
        least, most = (float(inner.min()), float(inner.max())) if inner.size else (0.5, 0.5)
        # Zero and one lie half a step beyond the most extreme of the other scores.
        return cls((max(least / 2, 5e-324), min((1 + most) / 2, 1 - 2**-53)))

    def position(self, scores: Any) -> Floats:
        scores = np.asarray(scores, dtype=np.float64)
        # Quartered, so that the distance between any two positions is finite.
        return scores / 4 if self.clip is None else logit(np.clip(scores, *self.clip))

    def score(self, position: float) -> float:
        return position * 4 if self.clip is None else float(expit(position))


@dataclass(frozen=True, repr=False)
class Calibration:
    """P(positive | score). Made by `calibrate`.

    The log-odds are linear between knots, and level beyond the scores that were seen.

    Attributes
    ----------
    axis : Axis
        The scale of the knots: log-odds for probabilities, else the score itself.
    knots, log_odds : tuple of float
        The curve's corners.

    Examples
    --------
    >>> cutline.calibrate([0, 0, 0, 1] * 500 + [0, 1] * 500, [-2] * 2000 + [3] * 1000)
    <Calibration: probabilities from 0.25 to 0.5>
    """

    axis: Axis
    knots: tuple[float, ...]
    log_odds: tuple[float, ...]

    def __post_init__(self) -> None:
        usable = len(self.knots) == len(self.log_odds) > 0
        if not (usable and np.isfinite([self.knots, self.log_odds]).all()):
            raise InputError("A calibration needs finite knots, with log-odds for each.")

    def predict(self, y_score: Any, *, data: Any = None) -> Floats:
        """The probability of the positive class.

        Parameters
        ----------
        y_score : array-like or str
            Finite scores, or the name of a column of ``data``.
        data : data frame, optional
            Where that column is.

        Returns
        -------
        ndarray
            Probabilities, in the shape of the scores.
        """
        column = as_numbers(take_column(y_score, "y_score", data))
        finite_range(column, "Fill it in, or leave the row out.")
        return expit(self.log_odds_of(column.values))

    def log_odds_of(self, scores: Array) -> Floats:
        return np.asarray(np.interp(self.axis.position(scores), self.knots, self.log_odds))

    def __repr__(self) -> str:
        least, most = expit(np.array([min(self.log_odds), max(self.log_odds)]))
        return f"<Calibration: probabilities from {least:.3g} to {most:.3g}>"


@dataclass(frozen=True, repr=False)
class PairCalibration(Calibration):
    """One that was fitted on a score for each of two classes, and so reads those."""

    pair: ScorePair

    def predict(self, y_score: Any, *, data: Any = None) -> Floats:
        table = with_both_classes(read_scores(y_score, data))
        return super().predict(self.pair.score(table) if table.width == 2 else table)


def plain_curve(curve: Calibration) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Rising scores, and the probability at each, all with few digits."""
    scores = _shortened(np.array([curve.axis.score(knot) for knot in curve.knots]), curve)
    chances = expit(curve.log_odds_of(scores))
    kept = sorted({0, len(scores) - 1})
    while True:
        errors = np.abs(
            _log_odds(np.interp(scores, scores[kept], chances[kept])) - _log_odds(chances)
        )
        if errors.max() <= MAX_ERROR:
            break
        kept = sorted([*kept, int(errors.argmax())])
    return tuple(scores[kept].tolist()), tuple(_rounded(chances[kept], 4).tolist())


def _log_odds(chances: Floats) -> Floats:
    return logit(np.clip(chances, 1e-9, 1 - 1e-4))


def _shortened(scores: Floats, curve: Calibration) -> Floats:
    for digits in range(3, 17):
        rounded = _rounded(scores, digits)
        if np.allclose(curve.log_odds_of(rounded), curve.log_odds_of(scores), 0, MAX_ERROR):
            return np.unique(rounded)
    return np.unique(scores)


def _rounded(values: Floats, digits: int) -> Floats:
    return np.array([float(f"{value:.{digits}g}") for value in values])
