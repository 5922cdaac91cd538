"""Whether new scores differ from the tuning rows', and whether the share of positives explains it.

Every test allows for chance in the tuning rows too, which no number of new rows can remove.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from cutline.arrays import Floats
from cutline.monitoring.reference import TINY, Stratum
from cutline.probability.calibration import expit, logit

Change: TypeAlias = Literal["none", "prevalence", "scores"]

# How the chance of a false alarm is shared among the three tests.
SHARE_OF_CHANCES = 0.7
SHARE_OF_FLAGS = 0.15
SHARE_OF_SHAPE = 0.15
# With rows enough anything is significant. A rate must also move by this much of itself.
LEAST_MOVE = 0.05
MISFIT_LEVEL = 0.01
MIN_IN_A_BIN = 5


@dataclass(frozen=True)
class Evidence:
    """``pvalue`` is for any change. ``shift`` is the widest gap between the two distributions."""

    pvalue: float
    shift: float


def evidence_of_change(strata: Sequence[Stratum]) -> Evidence:
    shift = _shift(strata)
    strata = [each for each in strata if each.comparable]
    if not strata:
        return Evidence(np.nan, shift)
    # The mean chance of a positive is the best test for a moved share of them.
    chances = [
        s.reference.chance if s.reference.has_labels else s.reference.is_flagged for s in strata
    ]
    pvalues = [
        _mean_test(strata, chances) / SHARE_OF_CHANCES,
        _mean_test(strata, [each.reference.is_flagged for each in strata]) / SHARE_OF_FLAGS,
        min(map(_shape_test, strata)) * len(strata) / SHARE_OF_SHAPE,
    ]
    return Evidence(min(*pvalues, 1.0), shift)


def _shift(strata: Sequence[Stratum]) -> float:
    gaps = [np.abs(np.cumsum(s.rows - s.rows.sum() * s.reference.shares)).max() for s in strata]
    return float(np.sum(gaps) / sum(each.rows.sum() for each in strata))


def _mean_test(strata: Sequence[Stratum], values: Sequence[Floats]) -> float:
    """For values from 0 to 1 in each bin: their mean, tested as a rate with its own spread."""
    sums = []
    for stratum, own in zip(strata, values, strict=True):
        reference = stratum.reference
        rows = stratum.rows.sum()
        mean, error = reference.mean_and_variance(own)
        spread = (own - mean) ** 2 @ reference.shares
        # Each threshold lies between two tuning rows, which is half a row of doubt, all one way.
        slack = rows * own.max() / reference.effective_rows / 2
        sums.append([rows, stratum.rows @ own, rows * mean, rows * spread, rows**2 * error, slack])
    rows, seen, expected, spread, error, slack = np.sum(sums, axis=0)
    binomial = expected * (1 - expected / rows)
    if spread <= TINY * binomial or binomial <= 0:
        known = np.sum([each.reference.effective_rows for each in strata], axis=0)
        return float(_rate_test(expected / rows, known, seen / rows, rows))
    seen = expected + np.sign(seen - expected) * max(
        abs(seen - expected) - slack * (len(strata) > 1), 0
    )
    return float(
        _rate_test(expected / rows, rows * binomial / error, seen / rows, rows * binomial / spread)
    )


def _shape_test(stratum: Stratum) -> float:
    """The share of rows beyond each edge."""
    reference = stratum.reference
    bins = len(reference.shares)
    if bins < 2:
        return 1.0
    beyond = np.tri(bins - 1, bins)
    expected, error = reference.mean_and_variance(beyond)
    rows = stratum.rows.sum()
    known = expected * (1 - expected) / np.maximum(error, 1e-300)
    return float(_rate_test(expected, known, beyond @ stratum.rows / rows, rows).min() * (bins - 1))


def _rate_test(old: Floats, old_rows: Floats, new: Floats, new_rows: Floats) -> Floats:
    """Two rates, by the likelihood ratio, whose far tails hold for small counts too."""
    from scipy.special import chdtrc, rel_entr

    pooled = (old * old_rows + new * new_rows) / (old_rows + new_rows)
    # Yates's correction: half a row towards no difference.
    excess = np.sign(new - old) * np.maximum(np.abs(new - pooled) * new_rows - 0.5, 0)
    deviance = 0
    for rate, rows in (
        (pooled - excess / old_rows, old_rows),
        (pooled + excess / new_rows, new_rows),
    ):
        rate = np.clip(rate, 0, 1)
        deviance += 2 * rows * (rel_entr(rate, pooled) + rel_entr(1 - rate, 1 - pooled))
    matters = np.abs(new - old) > LEAST_MOVE * np.minimum(old, 1 - old)
    return np.where(matters, chdtrc(1, np.maximum(deviance, 0)), 1.0)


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
    rows = stratum.rows.sum()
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
    seen = np.add.reduceat(stratum.rows, starts)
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
