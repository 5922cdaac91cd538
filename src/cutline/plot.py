"""Matplotlib plots of results. Each takes ``ax=`` and returns the axes that it drew on.

A result keeps a few hundred cuts, so a plot of ten million rows is as light as one of a thousand.
"""

import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes

from cutline.display.axes import (
    BLUE,
    GREY,
    ORANGE,
    labelled_axes,
    mark_threshold,
    style_of_rule,
    styled,
    with_legend,
)
from cutline.display.words import PARTS
from cutline.errors import InputError
from cutline.measures import CATALOGUE, Measure, find_measure
from cutline.uncertainty.profile import Profile

if TYPE_CHECKING:
    from cutline.api.comparison import Comparison
    from cutline.api.evaluation import Evaluation
    from cutline.api.validate import Validation

__all__ = [
    "comparison",
    "decision_curve",
    "measure",
    "precision_recall",
    "reliability",
    "roc",
    "scores",
]

OneThreshold: TypeAlias = "Evaluation | Validation"


def measure(
    result: OneThreshold,
    measure: str | Measure | None = None,
    *,
    ax: Axes | None = None,
    label: str | None = None,
    **style: Any,
) -> Axes:
    """A measure against the threshold, with its pointwise interval for independent rows.

    Parameters
    ----------
    result : Evaluation or Validation
        For one threshold.
    measure : str or Measure, optional
        By default the result's own.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure. Results on the same axes get their own colours.
    label : str, optional
        Its name in the legend.
    **style
        For Matplotlib, such as ``color`` or ``linestyle``.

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
    ax = labelled_axes(ax, "threshold", goal.measure.words)
    style = styled(ax, label, style)
    tally = profile.tally
    edges = (tally.low if tally.descending else tally.high).astype(float)
    ax.plot(edges, goal.value(tally.counts)[1:], **style)
    if (band := profile.band(goal)) is not None:
        ax.fill_between(edges, *band[:, 1:], color=style["color"], alpha=0.18, linewidth=0)
    return mark_threshold(ax, profile, style)


def precision_recall(
    result: OneThreshold, *, ax: Axes | None = None, label: str | None = None, **style: Any
) -> Axes:
    """Precision against recall, with the rule's point.

    Parameters
    ----------
    result : Evaluation or Validation
        For one threshold.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure. Results on the same axes get their own colours.
    label : str, optional
        Its name in the legend.
    **style
        For Matplotlib, such as ``color`` or ``linestyle``.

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
    return _trade_off(_profile(result), "recall", "precision", ax, label, style)


def roc(
    result: OneThreshold, *, ax: Axes | None = None, label: str | None = None, **style: Any
) -> Axes:
    """Recall against the false positive rate, with the rule's point.

    Parameters
    ----------
    result : Evaluation or Validation
        For one threshold.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure. Results on the same axes get their own colours.
    label : str, optional
        Its name in the legend.
    **style
        For Matplotlib, such as ``color`` or ``linestyle``.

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
    ax = _trade_off(_profile(result), "fpr", "recall", ax, label, style)
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    return ax


def scores(
    result: OneThreshold, *, ax: Axes | None = None, label: str | None = None, **style: Any
) -> Axes:
    """How each class's scores are spread, with the threshold.

    Parameters
    ----------
    result : Evaluation or Validation
        For one threshold.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure. Results on the same axes get their own colours.
    label : str, optional
        Its name in the legend.
    **style
        For Matplotlib, such as ``color`` or ``linestyle``.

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
    ax = labelled_axes(ax, "score", "share of the class")
    style = styled(ax, label, {"fill": True, "alpha": 0.55, "linewidth": 0.8} | style)
    for side, name in enumerate(("negative", "positive")):
        edges, shares = profile.histogram(side)
        own: dict[str, Any] = {"label": name if label is None else f"{label}, {name}"}
        own["color"] = style["color"] if side else GREY
        ax.stairs(shares, edges, **style | own)
    return mark_threshold(ax, profile, style)


def reliability(
    result: OneThreshold, *, ax: Axes | None = None, label: str | None = None, **style: Any
) -> Axes:
    """The share of positives against the score, with intervals.

    Parameters
    ----------
    result : Evaluation or Validation
        For one threshold.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure. Results on the same axes get their own colours.
    label : str, optional
        Its name in the legend.
    **style
        For Matplotlib, such as ``color`` or ``linestyle``.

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
    ax = labelled_axes(ax, "mean score", "share of positives")
    means, shares, lows, highs = profile.reliability()
    style = styled(ax, label, {"marker": "o"} | style)
    ax.errorbar(means, shares, [shares - lows, highs - shares], **style)
    if profile.has_probabilities:
        ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1, label="calibrated")
    return mark_threshold(ax, profile, style)


def decision_curve(
    result: OneThreshold, *, ax: Axes | None = None, label: str | None = None, **style: Any
) -> Axes:
    """The net benefit of acting at each risk, beside acting on every row and on none.

    Parameters
    ----------
    result : Evaluation or Validation
        For one threshold on probabilities.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure. Results on the same axes get their own colours.
    label : str, optional
        Its name in the legend.
    **style
        For Matplotlib, such as ``color`` or ``linestyle``.

    Returns
    -------
    matplotlib.axes.Axes
        What it drew on.

    Raises
    ------
    InputError
        If the scores are no probabilities.

    References
    ----------
    Vickers and Elkin (2006), "Decision curve analysis", Medical Decision Making 26.

    Examples
    --------
    >>> result = cutline.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], 0.5)
    >>> ax = cutline.plot.decision_curve(result, label="model")
    """
    profile = _profile(result)
    if not profile.has_probabilities:
        raise InputError("A decision curve needs probabilities. Get them from cutline.calibrate.")
    ax = labelled_axes(ax, "risk at which acting is worthwhile", "net benefit")
    risks, own, everyone = profile.decision_curve()
    ax.plot(risks, own, **styled(ax, label or "the score", style))
    ax.plot(risks, everyone, color=GREY, linestyle="--", linewidth=1, label="every row")
    ax.axhline(0, color=GREY, linestyle=":", linewidth=1, label="no row")
    share = float(profile.counts.at(0).positives / profile.counts.at(0).total)
    ax.set_ylim(-0.1 * share, 1.1 * share or 1)
    return with_legend(ax)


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
    ax = labelled_axes(ax, result.goal.measure.words, "")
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


def _trade_off(
    profile: Profile,
    across: str,
    up: str,
    ax: Axes | None,
    label: str | None,
    style: dict[str, Any],
) -> Axes:
    ax = labelled_axes(ax, CATALOGUE[across].words, CATALOGUE[up].words)
    style = styled(ax, label, style)
    x, y = (CATALOGUE[name](profile.counts) for name in (across, up))
    ax.plot(x, y, **style)
    ax.plot(x[profile.cut], y[profile.cut], "o", zorder=3, **style_of_rule(style))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return with_legend(ax)
