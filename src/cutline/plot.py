"""Matplotlib plots of results. Each takes ``ax=`` and returns the axes that it drew on.

A result keeps a few hundred cuts, so a plot of ten million rows is as light as one of a thousand.
"""

import math
import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from matplotlib.axes import Axes

from cutline.display.words import PARTS
from cutline.errors import InputError
from cutline.measures import CATALOGUE, Measure, find_measure
from cutline.uncertainty.profile import Profile

if TYPE_CHECKING:
    from cutline.api.compare import Comparison
    from cutline.api.evaluate import Evaluation
    from cutline.api.validate import Validation

__all__ = ["comparison", "measure", "precision_recall", "reliability", "roc", "scores"]

BLUE = "#1f66ad"
ORANGE = "#c8501e"
GREY = "#7b8494"

OneThreshold: TypeAlias = "Evaluation | Validation"


def measure(
    result: OneThreshold, measure: str | Measure | None = None, *, ax: Axes | None = None
) -> Axes:
    """A measure against the threshold, with its pointwise interval for independent rows.

    Parameters
    ----------
    result : Evaluation or Validation
        For one threshold.
    measure : str or Measure, optional
        By default the result's own.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What it drew on.

    Raises
    ------
    InputError
        If the result is not for one threshold.

    Examples
    --------
    >>> result = cutline.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], 0.5)
    >>> ax = cutline.plot.measure(result)
    """
    profile = _profile(result)
    wanted = find_measure(measure or profile.goal.measure, own=[profile.goal.measure])
    goal = replace(profile.goal, measure=wanted).for_two_classes()
    ax = _axes(ax, "threshold", goal.measure.name)
    tally = profile.tally
    edges = (tally.low if tally.descending else tally.high).astype(float)
    if (band := profile.band(goal)) is not None:
        ax.fill_between(edges, band[0, 1:], band[1, 1:], color=BLUE, alpha=0.18, linewidth=0)
    ax.plot(edges, goal.value(tally.counts)[1:], color=BLUE)
    return _mark_threshold(ax, profile)


def precision_recall(result: OneThreshold, *, ax: Axes | None = None) -> Axes:
    """Precision against recall, with the rule's point.

    Parameters
    ----------
    result : Evaluation or Validation
        For one threshold.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What it drew on.

    Raises
    ------
    InputError
        If the result is not for one threshold.

    Examples
    --------
    >>> result = cutline.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], 0.5)
    >>> ax = cutline.plot.precision_recall(result)
    """
    return _trade_off(_profile(result), "recall", "precision", ax)


def roc(result: OneThreshold, *, ax: Axes | None = None) -> Axes:
    """Recall against the false positive rate, with the rule's point.

    Parameters
    ----------
    result : Evaluation or Validation
        For one threshold.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What it drew on.

    Raises
    ------
    InputError
        If the result is not for one threshold.

    Examples
    --------
    >>> result = cutline.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], 0.5)
    >>> ax = cutline.plot.roc(result)
    """
    ax = _trade_off(_profile(result), "fpr", "recall", ax)
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    ax.set_xlabel("false positive rate")
    return ax


def scores(result: OneThreshold, *, ax: Axes | None = None) -> Axes:
    """How each class's scores are spread, with the threshold.

    Parameters
    ----------
    result : Evaluation or Validation
        For one threshold.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What it drew on.

    Raises
    ------
    InputError
        If the result is not for one threshold.

    Examples
    --------
    >>> result = cutline.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], 0.5)
    >>> ax = cutline.plot.scores(result)
    """
    profile = _profile(result)
    ax = _axes(ax, "score", "share of the class")
    for name, colour, side in (("negative", GREY, 0), ("positive", BLUE, 1)):
        edges, shares = profile.histogram(side)
        ax.stairs(shares, edges, fill=True, color=colour, alpha=0.55, label=name)
    return _mark_threshold(ax, profile)


def reliability(result: OneThreshold, *, ax: Axes | None = None) -> Axes:
    """The share of positives against the score, with intervals.

    Parameters
    ----------
    result : Evaluation or Validation
        For one threshold.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What it drew on.

    Raises
    ------
    InputError
        If the result is not for one threshold.

    Examples
    --------
    >>> result = cutline.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], 0.5)
    >>> ax = cutline.plot.reliability(result)
    """
    profile = _profile(result)
    ax = _axes(ax, "mean score", "share of positives")
    means, shares, lows, highs = profile.reliability()
    ax.errorbar(means, shares, [shares - lows, highs - shares], color=BLUE, marker="o", linewidth=1)
    if profile.scale.is_probability and profile.tally.descending:
        ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1, label="calibrated")
    return _mark_threshold(ax, profile)


def comparison(result: "Comparison", *, ax: Axes | None = None) -> Axes:
    """Each system's value, with its interval.

    Parameters
    ----------
    result : Comparison
        What `compare` returned.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What it drew on.

    Raises
    ------
    InputError
        If the result is of another kind.

    Examples
    --------
    >>> result = cutline.compare([0, 1] * 20, {"a": [1, 2] * 20, "b": [1, 3, 4, 5] * 10})
    >>> ax = cutline.plot.comparison(result)
    """
    if not hasattr(result, "systems"):
        raise InputError("This plot needs the result of compare.")
    ax = _axes(ax, result.goal.measure.name, "")
    systems = list(result.systems.values())
    parts = ["tuned", "given"] if systems[0].given else ["tuned"]
    for order, (part, colour) in enumerate(zip(parts, (BLUE, ORANGE), strict=False)):
        found = [getattr(system, part) for system in systems]
        values, lows, highs = np.array([(e.value, e.low, e.high) for e in found]).T
        rows = np.arange(len(systems)) + 0.2 * order - 0.1 * (len(parts) - 1)
        errors = [values - lows, highs - values]
        ax.errorbar(values, rows, xerr=errors, fmt="o", color=colour, label=PARTS[part])
    names = [textwrap.fill(name[:60], 20) for name in result.systems]
    ax.set_yticks(range(len(systems)), names, parse_math=False)
    ax.set_ylim(len(systems) - 0.5, -0.9)
    ax.legend(frameon=False, ncols=2, loc="upper center")
    return ax


def _profile(result: OneThreshold) -> Profile:
    profile = getattr(result, "profile", None)
    if not isinstance(profile, Profile):
        raise InputError("This plot needs the result of evaluate or validate for one threshold.")
    return profile


def _axes(ax: Axes | None, across: str, up: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    # Names come from users, and dollar signs in them are not mathematics.
    ax.set_xlabel(across, parse_math=False)
    ax.set_ylabel(up, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _trade_off(profile: Profile, across: str, up: str, ax: Axes | None) -> Axes:
    ax = _axes(ax, across, up)
    x, y = (CATALOGUE[name](profile.counts) for name in (across, up))
    ax.plot(x, y, color=BLUE)
    point = x[profile.cut], y[profile.cut]
    ax.plot(*point, "o", color=ORANGE, zorder=3)
    side = "right" if point[0] > 0.3 else "left"
    offset = (-8 if side == "right" else 8, -12)
    ax.annotate("the rule", point, offset, textcoords="offset points", color=ORANGE, ha=side)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax


def _mark_threshold(ax: Axes, profile: Profile) -> Axes:
    if math.isfinite(profile.threshold):
        ax.axvline(profile.threshold, color=ORANGE, linewidth=1.2, label="the rule")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    return ax
