"""Why Assumption B is needed: a distribution on which no threshold is optimal for G-mean."""

from fractions import Fraction
from itertools import combinations, product

import cutline

STEPS = 10


def squared_gmean(points, flagged):
    """``points`` are (mass, P(positive)) pairs."""
    pairs = list(zip(points, flagged, strict=True))
    tpr = sum(m * eta for (m, eta), f in pairs if f) / sum(m * eta for m, eta in points)
    tnr = sum(m * (1 - eta) for (m, eta), f in pairs if not f) / sum(
        m * (1 - eta) for m, eta in points
    )
    return tpr * tnr


def best_threshold_value(points):
    """Each point stands as a positive and a negative row, weighed by its probabilities."""
    weights = [float(m * eta) for m, eta in points] + [float(m * (1 - eta)) for m, eta in points]
    scores = [float(eta) for _, eta in points] * 2
    return cutline.tune(
        [1, 1, 1, 0, 0, 0], scores, "gmean", sample_weight=weights, method="exact"
    ).value


def widest_gap():
    """Of all three-point distributions in tenths: the points, the best labelling, its G-mean,
    and the best threshold's."""
    tenths = [Fraction(step, STEPS) for step in range(1, STEPS)]
    found = []
    for (a, b), etas in product(combinations(tenths, 2), combinations(tenths, 3)):
        points = list(zip((a, b - a, 1 - b), etas, strict=True))
        best = max(product((False, True), repeat=3), key=lambda f, p=points: squared_gmean(p, f))
        if list(best) != sorted(best):
            value = float(squared_gmean(points, best)) ** 0.5
            found.append((points, best, value, best_threshold_value(points)))
    return max(found, key=lambda case: case[2] - case[3])
