"""Plausible counts behind those that were seen, under Jeffreys' prior.

The draws are evenly spread points and not random ones, so no interval here depends on a seed.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from cutline.arrays import Floats
from cutline.measures.counts import Cell, Counts

DRAWS = 4096
# Half a row in each cell keeps an interval open where a cell is empty.
PRIOR_ROWS = 0.5
_NODES = np.linspace(-3.8, 3.8, 49)


@cache
def _normal_scores(draws: int) -> Floats:
    """Shape (8, draws). Multiples of irrational numbers fill the cube more evenly than chance."""
    from scipy.special import ndtri

    points = np.outer(np.sqrt([2, 3, 5, 7, 11, 13, 17, 19]), np.arange(draws)) % 1
    return np.asarray(ndtri((points.argsort().argsort() + 0.5) / draws))


def gamma_draws(shape: float, stream: int, draws: int = DRAWS) -> Floats:
    """Evenly spread draws of a gamma variable. Those of streams 0 to 7 are independent."""
    from scipy.special import gammaincinv, ndtr

    if not shape > 1e-9:
        return np.zeros(draws)
    # The cube root of a gamma variable is nearly normal, so a few exact quantiles are enough.
    roots = np.cbrt(gammaincinv(shape, ndtr(_NODES)))
    return np.asarray(np.interp(_normal_scores(draws)[stream], _NODES, roots) ** 3)


def prior_draws(unseen_weight: Counts) -> Counts:
    """Half a row for each cell, of the weight and the cost that an unseen row there would have."""
    rows = [gamma_draws(PRIOR_ROWS, 4 + cell) for cell in range(4)]

    def scaled(weights: Counts) -> Counts:
        return Counts(*(row * weight for row, weight in zip(rows, weights.cells, strict=True)))

    amounts = unseen_weight.amounts and scaled(unseen_weight.amounts)
    return replace(scaled(unseen_weight), amounts=amounts)


def cell_draws(counts: Counts, row_weight: Counts) -> Counts:
    """One matrix of independent rows, redrawn. ``row_weight`` is that of one effective row."""
    pairs = enumerate(zip(counts.cells, row_weight.cells, strict=True))
    cells = (gamma_draws(count / (weight or 1), cell) * weight for cell, (count, weight) in pairs)
    amounts = (
        counts.amounts and row_weight.amounts and cell_draws(counts.amounts, row_weight.amounts)
    )
    return replace(Counts(*cells), amounts=amounts)


def share_interval(part: float, whole: float, level: float) -> tuple[float, float]:
    """Jeffreys' interval for a share of equally weighted rows, in closed form."""
    from scipy.special import betaincinv

    tail = (1 - level) / 2
    low, high = betaincinv(part + PRIOR_ROWS, max(whole - part, 0) + PRIOR_ROWS, [tail, 1 - tail])
    return float(low), float(high)


def random_posterior(
    counts: Counts, row_weight: Counts, rng: np.random.Generator, draws: int
) -> Counts:
    """For many matrices at once, as a plot's band needs: draws along a new last axis."""
    cells = []
    for count, weight in zip(counts.cells, row_weight.cells, strict=True):
        rows = np.asarray(count / weight + PRIOR_ROWS)
        cells.append(rng.gamma(rows[..., None], weight, (*rows.shape, draws)))
    tp, fp, fn, tn = cells
    return with_total(Counts(tp, fp, fn, tn), np.asarray(counts.total)[..., None])


def with_total(counts: Counts, total: Cell) -> Counts:
    return counts.times(total / counts.total)
