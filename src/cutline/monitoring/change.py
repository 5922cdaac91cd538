"""Whether new scores differ from the tuning rows', and whether the share of positives could be why.

Every test allows for chance in the tuning rows too, which no number of new rows can remove.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from cutline.arrays import Floats
from cutline.monitoring.reference import QUANTILES, TINY, Stratum
from cutline.probability.calibration import expit, logit

Change: TypeAlias = Literal["none", "prevalence", "scores"]

# How the chance of a false alarm is shared among the signals. The first is the best test for a
# moved share of positives.
SIGNAL_SHARES = np.array([0.7, 0.15, *[0.15 / len(QUANTILES)] * len(QUANTILES)])
# With rows enough anything is significant. The odds must also move by this share of themselves,
# and by so many times the ordinary spread between periods.
LEAST_MOVE = 0.05
LEAST_SPREADS = 2.5
# A quantile changes no decision, so it must move further.
LEAST_MOVES = np.array([LEAST_MOVE, LEAST_MOVE, *[0.4] * len(QUANTILES)])
MISFIT_LEVEL = 0.01
MIN_IN_A_BIN = 5


class Rates(NamedTuple):
    """The mean of each signal, along the last axis: in some new rows, and in tuning.

    Each is as sure as a rate of so many independent ``rows``, or ``tuning_rows``.
    """

    seen: Floats
    expected: Floats
    rows: Floats
    tuning_rows: Floats

    @classmethod
    def of(cls, strata: Sequence[Stratum]) -> "Rates":
        rows, seen, expected, variance, error, slack = np.sum(list(map(_sums, strata)), axis=0)
        if len(strata) > 1:
            # Each threshold lies between two tuning rows, and that doubt adds up over many.
            seen -= np.clip(seen - expected, -slack, slack)
        rate = np.clip(expected / rows, TINY, 1 - TINY)
        binomial = rows**2 * rate * (1 - rate)
        # A signal that never varied in tuning is taken for a plain rate.
        varies = variance > 100 * TINY * rows
        plain = np.sum([(s.effective.sum(), s.reference.effective_rows) for s in strata], axis=0)
        sure = np.where(varies, binomial / np.maximum([variance, error], 1e-300), plain[:, None])
        return cls(np.clip(seen / rows, 0, 1), rate, *sure)


def _sums(stratum: Stratum) -> Floats:
    reference = stratum.reference
    signals = reference.signals
    rows = stratum.rows.sum()
    mean = signals @ reference.shares
    squares = (signals - mean[:, None]) ** 2
    return np.array(
        [
            np.full(len(signals), rows),
            signals @ stratum.rows,
            rows * mean,
            rows * reference.design_effect * squares @ reference.shares,
            rows**2 * squares @ (reference.shares**2 / reference.sizes),
            rows * signals.max(axis=1) / reference.effective_rows / 2,
        ]
    )


class Spread(NamedTuple):
    """Of each signal's log-odds between periods: the variance, with its degrees of freedom, and
    the correlation of one period with the next."""

    variance: Floats | float = 0.0
    freedom: float = np.inf
    correlation: Floats | float = 0.0

    def of_mean(self, periods: Floats | float) -> Floats:
        """The variance of a mean over consecutive periods."""
        inflation = (1 + self.correlation) / (1 - self.correlation)
        return np.asarray(self.variance * np.minimum(inflation / periods, 1))


def pvalue_of_move(rates: Rates, spread: Spread, *periods: Floats | float) -> float:
    """Of any signal's move, where the two means are over so many ``periods``."""
    from scipy.special import stdtr

    new, old, new_rows, old_rows = rates
    within = 1 / old_rows + 1 / new_rows
    between = sum(map(spread.of_mean, periods)) * old * (1 - old)
    # The spread may be of the rates themselves, or come of rows in clusters. Their tails differ.
    of_rates = _deviance(rates._replace(tuning_rows=1 / (1 / old_rows + between)))
    deviance = np.minimum(of_rates, _deviance(rates) * within / (within + between))
    # Satterthwaite's degrees of freedom: only the part between periods is estimated.
    estimated = between / (between + within)
    freedom = np.minimum(spread.freedom / np.maximum(estimated**2, TINY), 1 / TINY)
    pvalues = 2 * stdtr(freedom, -np.sqrt(np.maximum(deviance, 0)))
    move = np.abs(logit(np.clip(new, TINY, 1 - TINY)) - logit(old))
    matters = move > np.maximum(LEAST_MOVES, LEAST_SPREADS * np.sqrt(spread.variance))
    return float(np.min(pvalues / SIGNAL_SHARES, where=matters, initial=1.0))


def _deviance(rates: Rates) -> Floats:
    """Two rates, by the likelihood ratio, whose far tails hold for small counts too."""
    from scipy.special import rel_entr

    new, old, new_rows, old_rows = rates
    pooled = (old * old_rows + new * new_rows) / (old_rows + new_rows)
    # Yates's correction: half a row towards no difference.
    excess = np.sign(new - old) * np.maximum(np.abs(new - pooled) * new_rows - 0.5, 0)
    deviance = np.zeros(len(new))
    for rows, change in ((old_rows, -excess), (new_rows, excess)):
        rate = np.clip(pooled + change / rows, 0, 1)
        deviance += 2 * rows * (rel_entr(rate, pooled) + rel_entr(1 - rate, 1 - pooled))
    return deviance


def widest_gap(strata: Sequence[Stratum]) -> float:
    """Between the two distributions of the scores."""
    gaps = [np.abs(np.cumsum(s.rows - s.rows.sum() * s.reference.shares)).max() for s in strata]
    return float(np.sum(gaps) / sum(each.rows.sum() for each in strata))


def is_mixture(strata: Sequence[Stratum]) -> bool:
    """Whether some other share of positives, with each class's scores as they were, fits."""
    from scipy.special import chdtrc

    if not all(each.reference.has_labels for each in strata):
        return False
    fits = [_best_fit(each) for each in strata if each.comparable]
    deviance, freedom = np.sum([(0, 0), *fits], axis=0)
    if freedom <= 0:
        return True
    worst = min(chdtrc(own, misfit) for misfit, own in fits if own > 0) * len(fits)
    return bool(min(chdtrc(freedom, deviance), worst) > MISFIT_LEVEL / min(len(fits), 2))


def _best_fit(stratum: Stratum) -> tuple[float, int]:
    """The least deviance over all shares of positives, and its degrees of freedom."""
    from scipy.special import xlogy

    reference = stratum.reference
    rows = stratum.effective.sum()
    starts = _wide_enough(np.minimum(reference.sizes, rows * reference.shares))
    if len(starts) < 3:
        return 0.0, 0
    was = reference.prevalence
    now = expit(logit(was) + np.sinh(np.linspace(-2.8, 2.8, 561)))[:, None]
    positive = now / was
    negative = (1 - now) / (1 - was)
    chance = reference.chance
    mixed = reference.shares * (positive * chance + negative * (1 - chance))
    of_labels = (
        (positive - negative) ** 2 * chance * (1 - chance) / np.maximum(reference.labelled, 1)
    )
    variance = mixed**2 / reference.sizes + reference.shares**2 * of_labels
    mixed, variance = (np.add.reduceat(each, starts, axis=1) for each in (mixed, variance))
    seen = np.add.reduceat(stratum.effective, starts)
    # Each bin of the mixture is as sure as a count from this many rows.
    known = mixed / variance
    pooled = (mixed * known + seen) / (known + rows)
    terms = xlogy(mixed * known, mixed / pooled) + xlogy(seen, seen / rows / pooled)
    return float(2 * terms.sum(axis=1).min()), len(starts) - 2


def _wide_enough(rows: Floats) -> list[int]:
    """Where to start bins so that each has rows enough."""
    starts = [0]
    held = 0.0
    for position, own in enumerate(rows.tolist(), start=1):
        held += own
        if held >= MIN_IN_A_BIN:
            starts.append(position)
            held = 0.0
    return starts[:-1] or [0]
