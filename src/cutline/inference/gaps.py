"""How far a rate differs between groups, with an interval."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from cutline.arrays import Floats
from cutline.data.values import Label
from cutline.inference.estimate import DRAWS, Estimate
from cutline.inference.outcomes import Outcomes
from cutline.measures import Measure, ZeroDivision
from cutline.measures.averages import GapMeasure

# Stands in for a rate of 0, so that its logarithm is finite.
LEAST_RATE = 1e-300
# The number of pairs grows as the square of the groups, so only the clearest are listed.
MAX_PAIRS = 20


@dataclass(frozen=True, eq=False)
class Gap(Estimate):
    """How far a rate differs between groups, as a difference or a ratio.

    Attributes
    ----------
    value, low, high : float
        The value on these rows, which chance alone makes look unequal, and its interval. Unless
        that leaves out 0, or 1 for a ratio, nothing shows that the groups differ.
    highest, lowest : label or None
        The groups with the greatest rate and the least.
    undefined : tuple
        The groups in which the rate is 0/0. The value is for the others, and the interval reaches
        to the widest gap there is, since theirs could be anything.
    apart : tuple of pairs
        The pairs of groups whose rates differ beyond chance, the higher first in each. The clearest
        comes first, and there are at most twenty.

    Examples
    --------
    >>> gap = cutline.evaluate([0, 1] * 40, [0, 1, 1, 1] * 20, by=list("aabb") * 20)["fpr_gap"]
    >>> gap.value, gap.highest, gap.lowest
    (1.0, 'b', 'a')
    """

    highest: Label | None
    lowest: Label | None
    undefined: tuple[Label, ...] = ()
    apart: tuple[tuple[Label, Label], ...] = ()


def gap_between(
    groups: Mapping[Label, Outcomes], measure: GapMeasure, zero_division: ZeroDivision
) -> Gap:
    """The gap between groups. Over several rates, the value and each end are the worst of any."""
    by_rate = [_of_one_rate(groups, rate, measure, zero_division) for rate in measure.rates]
    defined = [rate_gap for rate_gap in by_rate if not math.isnan(rate_gap.value)] or by_rate
    worst = min if measure.is_ratio else max
    gap = worst(defined, key=float)
    gap = replace(gap, low=worst(g.low for g in defined), high=worst(g.high for g in defined))
    undefined = tuple(dict.fromkeys(name for rate_gap in by_rate for name in rate_gap.undefined))
    if undefined and not math.isnan(gap.value):
        gap = replace(gap, low=0.0) if measure.is_ratio else replace(gap, high=1.0)
    return replace(gap, undefined=undefined)


def gap_after_tuning(
    groups: Mapping[Label, Outcomes], measure: GapMeasure, zero_division: ZeroDivision
) -> Gap:
    """The gap to expect where thresholds were tuned to make these rows' rates agree.

    Each true rate differs from the observed one by a sampling error that tuning cannot even out. So
    the value is the mean gap over those errors, drawn as normal with a scale for each side, and not
    the observed gap. Tuning also favours cuts whose errors narrow the gap, so the interval is made
    at half the error rate: 97.5% in place of 95%.
    """
    sampling = next(iter(groups.values())).sampling
    level = (1 + sampling.confidence_level) / 2
    seen = gap_between(
        {name: group.at_level(level) for name, group in groups.items()}, measure, zero_division
    )
    if math.isnan(seen.value):
        return seen
    rng = sampling.generator("gaps")
    rates = np.array(
        [
            [
                _ends(group, rate, sampling.confidence_level, zero_division)
                for group in groups.values()
            ]
            for rate in measure.rates
        ]
    )
    value, low, high = rates.transpose(2, 0, 1)[:, :, None, :]
    errors = rng.normal(size=(len(measure.rates), DRAWS, len(groups))) / sampling.deviations
    draws = np.clip(value + errors * np.where(errors < 0, value - low, high - value), 0, 1)
    expected = float(np.nanmean(measure.between(draws)))
    return replace(seen, value=min(max(expected, seen.low), seen.high))


def _of_one_rate(
    groups: Mapping[Label, Outcomes],
    rate: Measure,
    measure: GapMeasure,
    zero_division: ZeroDivision,
) -> Gap:
    """The gap in one rate, with an interval from the groups' own intervals.

    Any pair of groups may differ by chance, so the limit nearer to equality has Bonferroni's
    correction for all pairs and rates. The other limit needs none: it holds whenever the limit of
    the one pair with the greatest true gap does.
    """
    is_defined = {name: not math.isnan(group.value(rate, "skip")) for name, group in groups.items()}
    names = [name for name in groups if is_defined[name]]
    undefined = tuple(name for name in groups if not is_defined[name])
    if len(names) < 2:
        return Gap(math.nan, math.nan, math.nan, None, None, undefined)
    level = groups[names[0]].sampling.confidence_level
    pairs = math.comb(len(names), 2) * len(measure.rates)
    usual, strict = (
        np.array([_ends(groups[name], rate, confidence, zero_division) for name in names]).T
        for confidence in (level, 1 - (1 - level) / pairs)
    )
    values = usual[0]
    highest, lowest = names[values.argmax()], names[values.argmin()]
    if measure.is_ratio:
        usual, strict = _in_logs(usual), _in_logs(strict)
    least, most = max(_greatest_difference(strict, -1), 0), _greatest_difference(usual, 1)
    gap = Estimate.around(float(np.ptp(values)), least, min(most, 1))
    if measure.is_ratio:
        ratio = float(values.min() / values.max()) if values.any() else math.nan
        gap = Estimate.around(ratio, math.exp(-most), math.exp(-least))
    apart = tuple((names[higher], names[lower]) for higher, lower in _pairs_apart(strict))
    return Gap(gap.value, gap.low, gap.high, highest, lowest, undefined, apart)


def _pairs_apart(ends: Floats) -> list[list[int]]:
    """The pairs whose difference exceeds Newcombe's margin, in falling order of the ratio.

    ``ends`` has the groups' values, lows and highs. A pair is the higher group's index, and then
    the lower one's.
    """
    value, low, high = ends
    allowances = np.hypot((value - low)[:, None], high - value)
    times = np.subtract.outer(value, value) / np.maximum(allowances, LEAST_RATE)
    pairs = np.argwhere(times > 1)
    return list(pairs[np.argsort(-times[times > 1], kind="stable")[:MAX_PAIRS]].tolist())


def _ends(
    outcomes: Outcomes, rate: Measure, level: float, zero_division: ZeroDivision
) -> tuple[float, float, float]:
    if level != outcomes.sampling.confidence_level:
        outcomes = outcomes.at_level(level)
    # Inside an average, 0/0 counts as it does in each group's own figure.
    estimate = outcomes.estimate(rate, zero_division if rate.average else "skip")
    return estimate.value, estimate.low, estimate.high


def _in_logs(ends: Floats) -> Floats:
    """The logs of values and ends. A value of 0 is replaced by a tenth of its upper end."""
    value, low, high = ends
    return np.asarray(
        np.log(np.maximum([np.where(value > 0, value, high / 10), low, high], LEAST_RATE))
    )


def _greatest_difference(ends: Floats, side: int) -> float:
    """The greatest lower (-1) or upper (1) limit of a difference, over all pairs.

    By Newcombe (1998), the upper limit of p1 - p2 adds hypot(high1 - p1, p2 - low2) to it, and the
    lower limit subtracts hypot(p1 - low1, high2 - p2).
    """
    value, low, high = ends
    below, above = value - low, high - value
    first, second = (above, below) if side > 0 else (below, above)
    limits = np.subtract.outer(value, value) + side * np.hypot(first[:, None], second)
    np.fill_diagonal(limits, -np.inf)
    return float(limits.max())
