"""Matplotlib plots of results. Each takes ``ax=`` and returns the axes that it drew on.

A result keeps a few hundred cuts, so a plot of ten million rows is as light as one of a thousand.
"""

import math
import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes

from cutline.errors import InputError
from cutline.inference.baseline import Profile
from cutline.measures import Measure, find_measure
from cutline.report.explorer import (
    decision_chart,
    measure_chart,
    precision_recall_chart,
    reliability_chart,
    roc_chart,
    scores_chart,
)
from cutline.report.summary import Chart, Mark, Scale
from cutline.report.words import PARTS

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

BLUE = "#1f66ad"
ORANGE = "#c8501e"
GREY = "#7b8494"
COLOURS = BLUE, ORANGE, "#1d8a63", "#8250b5", "#a87900", "#b5407d"
_OURS = "cutline result"
_LOOKS: dict[str, dict[str, Any]] = {
    "dashes": {"linestyle": "--", "linewidth": 1},
    "dots": {"linestyle": "", "marker": "o"},
}


def __dir__() -> list[str]:
    """So that completion offers the plots, and not what this module imports."""
    return __all__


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
    return _draw(measure_chart(profile, goal, "score"), profile, ax, label, style)


def precision_recall(
    result: OneThreshold, *, ax: Axes | None = None, label: str | None = None, **style: Any
) -> Axes:
    """Precision against recall, with the rule's point.

    Parameters
    ----------
    result, ax, label, **style
        As in `plot.measure`.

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
    profile = _profile(result)
    return _draw(precision_recall_chart(profile), profile, ax, label, style)


def roc(
    result: OneThreshold, *, ax: Axes | None = None, label: str | None = None, **style: Any
) -> Axes:
    """Recall against the false positive rate, with the rule's point.

    Parameters
    ----------
    result, ax, label, **style
        As in `plot.measure`.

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
    profile = _profile(result)
    return _draw(roc_chart(profile), profile, ax, label, style)


def scores(
    result: OneThreshold, *, ax: Axes | None = None, label: str | None = None, **style: Any
) -> Axes:
    """How each class's scores are spread, with the threshold.

    Parameters
    ----------
    result, ax, label, **style
        As in `plot.measure`.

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
    return _draw(scores_chart(profile, "score", "positive"), profile, ax, label, style)


def reliability(
    result: OneThreshold, *, ax: Axes | None = None, label: str | None = None, **style: Any
) -> Axes:
    """The share of positives against the score, with intervals.

    Parameters
    ----------
    result, ax, label, **style
        As in `plot.measure`.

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
    return _draw(reliability_chart(profile, "score", "positive"), profile, ax, label, style)


def decision_curve(
    result: OneThreshold, *, ax: Axes | None = None, label: str | None = None, **style: Any
) -> Axes:
    """The net benefit of acting at each risk, beside acting on every row and on none.

    Parameters
    ----------
    result : Evaluation or Validation
        For one threshold on probabilities.
    ax, label, **style
        As in `plot.measure`.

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
    return _draw(decision_chart(profile), profile, ax, label, style)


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
    ax = _labelled_axes(ax, result._goal.measure.words, "")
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
    profile = getattr(result, "_profile", None)
    if not isinstance(profile, Profile):
        raise InputError("This plot needs the result of evaluate or validate for one threshold.")
    return profile


def _draw(
    chart: Chart, profile: Profile, ax: Axes | None, label: str | None, style: dict[str, Any]
) -> Axes:
    """A chart of the report, with the user's label and style on its main mark."""
    ax = _labelled_axes(ax, chart.x.title, chart.y.title)
    style = _styled(ax, style)
    for mark in chart.marks:
        _draw_mark(ax, mark, chart.y, label, style)
    assert chart.trail is not None
    xs, ys = chart.trail
    # Among several results, each one's threshold has its colour.
    rule = {"color": style["color"]} if label else {"color": ORANGE, "label": "the rule"}
    if ys is not None:
        ax.plot(np.ravel(xs)[profile.cut], np.ravel(ys)[profile.cut], "o", zorder=3, **rule)
    elif math.isfinite(profile.threshold):
        ax.axvline(profile.threshold, linewidth=1.2, **rule)
    # The vertical range must still hold whatever was drawn on these axes before.
    top = max(chart.y.high, ax.dataLim.y1)
    margin = (top - chart.y.low) / 50
    ax.set_ylim(chart.y.low - margin, top + margin)
    handles, labels = ax.get_legend_handles_labels()
    by_label = dict(zip(labels, handles, strict=True))
    for text in ax.legend(by_label.values(), by_label, frameon=False).get_texts():
        text.set_parse_math(False)
    return ax


def _draw_mark(ax: Axes, mark: Mark, up: Scale, label: str | None, style: dict[str, Any]) -> None:
    tone, _, fill = mark.tone.partition(" ")
    keywords: dict[str, Any] = {"color": {"main": style["color"], "broken": ORANGE}.get(tone, GREY)}
    keywords["label"] = mark.label or None
    if tone == "main" and (mark.kind == "line" or fill):
        keywords |= style | {"label": label or keywords["label"]}
    xs = np.asarray(mark.xs, dtype=float)
    if mark.kind == "area":
        low, high = (np.clip(np.asarray(end), up.low, up.high) for end in (mark.floor, mark.ys))
        keywords = {"alpha": 0.55 if fill else 0.18, "linewidth": 0} | keywords
        keywords.pop("linestyle", None)  # An area has no outline to dash.
        ax.fill_between(xs, low, high, **keywords)
    else:
        ax.plot(xs, mark.ys, **_LOOKS.get(mark.kind, {}) | keywords)


def _labelled_axes(ax: Axes | None, across: str, up: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    # Names come from users, and dollar signs in them are not mathematics.
    ax.set_xlabel(across, parse_math=False)
    ax.set_ylabel(up, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _styled(ax: Axes, style: dict[str, Any]) -> dict[str, Any]:
    """The user's style, and the next colour if it has none."""
    marks = {artist.get_gid() or "" for artist in ax.get_children()}
    drawn = sum(mark.startswith(_OURS) for mark in marks)
    given = dict(style)
    colour = given.pop("c", COLOURS[drawn % len(COLOURS)])
    return {"color": colour, "gid": f"{_OURS} {drawn}"} | given
