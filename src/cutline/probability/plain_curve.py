"""A calibration as a few straight lines in the score itself, which SQL can follow exactly."""

import numpy as np

from cutline.arrays import Floats
from cutline.probability.calibration import Calibration, expit, logit

# How far the lines may stray from the curve, in log-odds.
MOST_ERROR = 0.03


def plain_curve(curve: Calibration) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Rising scores, and the probability at each, all with few digits."""
    scores = _shortened(np.array([curve.axis.score(knot) for knot in curve.knots]), curve)
    chances = expit(curve.log_odds_of(scores))
    kept = sorted({0, len(scores) - 1})
    while True:
        errors = np.abs(
            _log_odds(np.interp(scores, scores[kept], chances[kept])) - _log_odds(chances)
        )
        if errors.max() <= MOST_ERROR:
            break
        kept = sorted([*kept, int(errors.argmax())])
    return tuple(scores[kept].tolist()), tuple(_rounded(chances[kept], 4).tolist())


def _log_odds(chances: Floats) -> Floats:
    return logit(np.clip(chances, 1e-9, 1 - 1e-4))


def _shortened(scores: Floats, curve: Calibration) -> Floats:
    for digits in range(3, 17):
        rounded = _rounded(scores, digits)
        if np.allclose(curve.log_odds_of(rounded), curve.log_odds_of(scores), 0, MOST_ERROR):
            return np.unique(rounded)
    return np.unique(scores)


def _rounded(values: Floats, digits: int) -> Floats:
    return np.array([float(f"{value:.{digits}g}") for value in values])
