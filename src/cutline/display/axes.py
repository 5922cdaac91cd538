"""What every Matplotlib plot shares: its axes, colours, legend and mark for the threshold."""

import math
from typing import Any

from matplotlib.axes import Axes

from cutline.uncertainty.profile import Profile

BLUE = "#1f66ad"
ORANGE = "#c8501e"
GREY = "#7b8494"
COLOURS = BLUE, ORANGE, "#1d8a63", "#8250b5", "#a87900", "#b5407d"
_OURS = "cutline result"


def labelled_axes(ax: Axes | None, across: str, up: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    # Names come from users, and dollar signs in them are not mathematics.
    ax.set_xlabel(across, parse_math=False)
    ax.set_ylabel(up, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def styled(ax: Axes, label: str | None, style: dict[str, Any]) -> dict[str, Any]:
    """The user's style, and the next colour if it has none."""
    marks = {artist.get_gid() or "" for artist in ax.get_children()}
    drawn = sum(mark.startswith(_OURS) for mark in marks)
    own = {
        "color": style.get("c", COLOURS[drawn % len(COLOURS)]),
        "label": label,
        "gid": f"{_OURS} {drawn}",
    }
    return own | {name: value for name, value in style.items() if name != "c"}


def mark_threshold(ax: Axes, profile: Profile, style: dict[str, Any]) -> Axes:
    if math.isfinite(profile.threshold):
        ax.axvline(profile.threshold, linewidth=1.2, **style_of_rule(style))
    return with_legend(ax)


def style_of_rule(style: dict[str, Any]) -> dict[str, Any]:
    """Among several results, each one's threshold has its colour."""
    return {"color": style["color"]} if style["label"] else {"color": ORANGE, "label": "the rule"}


def with_legend(ax: Axes) -> Axes:
    handles, labels = ax.get_legend_handles_labels()
    if by_label := dict(zip(labels, handles, strict=True)):
        for text in ax.legend(by_label.values(), by_label, frameon=False).get_texts():
            text.set_parse_math(False)
    return ax
