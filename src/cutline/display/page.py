"""One HTML file that needs no network."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeAlias

from cutline.display.blocks import Summary
from cutline.display.words import headline
from cutline.measures import CATALOGUE
from cutline.messages import format_count, format_value
from cutline.rules import Rule
from cutline.uncertainty.profile import Profile

_CELLS = {"tp": "Caught", "fn": "Missed", "fp": "False alarms", "tn": "Rightly passed"}


# Draws on the axes that it is given as ``ax``.
Plot: TypeAlias = Callable[..., object]


def page(summary: Summary, profiles: Mapping[str, Profile], plots: Mapping[str, Plot]) -> str:
    """The report's text, with a slider for each profile, by title, and the plots, by caption."""
    sliders = [_slider(title, profile) for title, profile in profiles.items()]
    figures = [{"source": _image(draw), "caption": caption} for caption, draw in plots.items()]
    return render("report.html", summary=summary, sliders=sliders, figures=figures)


def render(template: str, **values: object) -> str:
    """Fill a template. Everything is escaped unless it is marked as safe."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cutline.display"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(**values)


def _slider(title: str, profile: Profile) -> dict[str, object]:
    goal = profile.goal.for_two_classes()
    values = {goal.measure.name: replace(goal, zero_division="skip").value(profile.tally.counts)}
    for name in ("precision", "recall", "flag_rate", "f1"):
        if len(values) < 4:
            values.setdefault(name, CATALOGUE[name](profile.counts))
    stops = [
        [
            headline(Rule(threshold, direction=goal.direction)),
            *(format_count(getattr(profile.tally.counts, cell)[cut]) for cell in _CELLS),
            *(format_value(at_cuts[cut]) for at_cuts in values.values()),
        ]
        for cut, threshold in enumerate(profile.thresholds)
    ]
    # Sliding to the right always raises the threshold.
    chosen = profile.cut
    if profile.tally.descending:
        stops.reverse()
        chosen = len(stops) - 1 - chosen
    return {"title": title, "names": [*_CELLS.values(), *values], "stops": stops, "chosen": chosen}


def _image(draw: Plot) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    with rc_context({"svg.hashsalt": "cutline", "svg.fonttype": "none"}), warnings.catch_warnings():
        # The text stays text, so the browser's fonts supply any glyph that Matplotlib's lack.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(4.6, 3.1), layout="constrained")
        draw(ax=figure.subplots())
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
