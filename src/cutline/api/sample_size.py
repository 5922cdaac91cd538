"""`sample_size`: how many labels a rate needs."""

import math
from collections.abc import Callable

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.errors import InputError, must_be, share
from cutline.inference.estimate import PRIOR_ROWS
from cutline.measures import CATALOGUE, Measure, find_measure
from cutline.measures.goal import parse_constraints
from cutline.messages import Option
from cutline.search.pvalues import null_chance

POWER = 0.8
MAX_ROWS = 10**9
# Sizes are tried in blocks of so many.
BLOCK = 4096


def sample_size(
    rate: str,
    *,
    expected: float,
    guarantee: float | None = None,
    half_width: float | None = None,
    confidence_level: float = 0.95,
) -> int:
    """How many labelled rows it takes to show a requirement on a rate, or to measure the rate.

    Parameters
    ----------
    rate : str
        A requirement, such as ``"precision>=0.95"``; or with ``half_width`` a rate's name.
    expected : float
        What the rate truly is, as far as you can tell.
    guarantee : float, optional
        That of the exact binomial test that is to pass, as in `evaluate`. By default, the test is
        as strict as one end of an interval.
    half_width : float, optional
        How far the interval may reach to either side.
    confidence_level : float
        That of the interval.

    Returns
    -------
    int
        The rows that the rate is out of: flagged rows for precision, positives for recall. It is
        the fewest with which the requirement is shown four times in five, or with which Jeffreys's
        interval is so narrow. That is for a fixed rule, on independent rows.

    Raises
    ------
    InputError
        If the measure is no rate, or the expected value misses the requirement.

    Examples
    --------
    >>> cutline.sample_size("precision>=0.95", expected=0.97, guarantee=0.95)
    601
    >>> cutline.sample_size("recall", expected=0.9, half_width=0.03)
    385
    """
    if isinstance(expected, bool | str) or not 0 <= expected <= 1:
        raise must_be("expected", "a share from 0 to 1", expected)
    tail = (1 - share("confidence_level", confidence_level)) / 2
    is_requirement = any(sign in str(rate) for sign in "<>≤≥")
    if is_requirement == (half_width is not None) or not (is_requirement or guarantee is None):
        raise InputError(
            'Give either a requirement such as "precision>=0.95", with any ',
            Option("guarantee"),
            ", or a rate's name and a ",
            Option("half_width"),
        )
    if half_width is not None:
        _require_rate(find_measure(rate))
        return _to_measure(expected, share("half_width", half_width), tail)
    constraint, *others = parse_constraints(rate)
    if others:
        raise InputError("Give one requirement at a time, since each rate is out of its own rows.")
    _require_rate(constraint.measure)
    chance = expected if constraint.is_floor else 1 - expected
    if not 0 < null_chance(constraint) < chance:
        fault = f"No number of rows can show {constraint} if it is truly {expected:g}, or need to."
        raise InputError(fault, " Ask for a bound that ", Option("expected"), " clears.")
    risk = tail if guarantee is None else 1 - share("guarantee", guarantee)
    return _to_show(null_chance(constraint), chance, risk)


def _require_rate(measure: Measure) -> None:
    if not measure.is_testable:
        rates = ", ".join(name for name, candidate in CATALOGUE.items() if candidate.is_testable)
        raise InputError(f"{measure.name} is no share of some rows. Choose from: {rates}.")


def _to_show(bound: float, chance: float, risk: float) -> int:
    """The power of an exact test is a sawtooth in the size, so sizes are tried in order."""
    from scipy.special import ndtri
    from scipy.stats import binom

    def suffice(sizes: Floats) -> Bools:
        most_failing = binom.isf(risk, sizes, bound)
        return np.asarray(binom.sf(most_failing, sizes, chance) >= POWER)

    spreads = -ndtri(risk) * math.sqrt(bound * (1 - bound)) + ndtri(POWER) * math.sqrt(
        chance * (1 - chance)
    )
    return _fewest(suffice, (max(spreads, 0) / (chance - bound)) ** 2)


def _to_measure(expected: float, half_width: float, tail: float) -> int:
    from scipy.special import betaincinv, ndtri

    def suffice(sizes: Floats) -> Bools:
        shapes = expected * sizes + PRIOR_ROWS, (1 - expected) * sizes + PRIOR_ROWS
        return np.asarray(
            betaincinv(*shapes, 1 - tail) - betaincinv(*shapes, tail) <= 2 * half_width
        )

    return _fewest(suffice, expected * (1 - expected) * (ndtri(tail) / half_width) ** 2)


def _fewest(suffice: Callable[[Floats], Bools], roughly: float) -> int:
    """From somewhat under the normal approximation, whose error is of the order of its root."""
    start = max(int(roughly - 50 * math.sqrt(roughly)), 1) if roughly < MAX_ROWS else MAX_ROWS
    while start < MAX_ROWS:
        sizes = np.arange(start, start + BLOCK, dtype=float)
        if (enough := suffice(sizes)).any():
            return int(sizes[enough.argmax()])
        start += BLOCK
    raise InputError(f"That would take over {MAX_ROWS:,} rows. Ask for less.")
