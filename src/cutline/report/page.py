"""One HTML file that needs no network."""

import base64
import io
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from cutline.assessment.comparison import Comparison
from cutline.assessment.profile import Profile
from cutline.atomic import write_text
from cutline.display.blocks import Summary, amount, number
from cutline.display.shown import Shown, render
from cutline.display.words import headline
from cutline.errors import InputError
from cutline.measures.catalogue import CATALOGUE
from cutline.rules.threshold import Rule

_CELLS = {"tp": "Caught", "fn": "Missed", "fp": "False alarms", "tn": "Rightly passed"}


def save_report(result: Any, path: str | os.PathLike[str]) -> None:
    """Write a result of `evaluate`, `validate` or `compare` as one self-contained HTML file."""
    if not isinstance(result, Shown):
        raise InputError("A report needs the result of evaluate, validate or compare.")
    write_text(path, page(result, result.summary()))


def page(result: Any, summary: Summary) -> str:
    """The report's text."""
    if isinstance(result, Comparison):
        profiles = {f"Try other thresholds for {n}": s.profile for n, s in result.systems.items()}
    else:
        profiles = {"Try other thresholds": getattr(result, "profile", None)}
    sliders = [_slider(title, profile) for title, profile in profiles.items() if profile]
    figures = [{"source": _image(draw, result), "caption": text} for draw, text in _plots(result)]
    return render("report.html", summary=summary, sliders=sliders, figures=figures)


def _slider(title: str, profile: Profile) -> dict[str, Any]:
    goal = profile.goal.for_two_classes()
    values = {goal.measure.name: replace(goal, zero_division="skip").value(profile.tally.counts)}
    for name in ("precision", "recall", "flag_rate", "f1"):
        if len(values) < 4:
            values.setdefault(name, CATALOGUE[name](profile.counts))
    stops = [
        [
            headline(Rule(threshold, direction=goal.direction)),
            *(amount(getattr(profile.tally.counts, cell)[cut]) for cell in _CELLS),
            *(number(at_cuts[cut]) for at_cuts in values.values()),
        ]
        for cut, threshold in enumerate(profile.thresholds)
    ]
    # Sliding to the right always raises the threshold.
    if profile.tally.descending:
        stops, chosen = stops[::-1], len(stops) - 1 - profile.cut
    else:
        chosen = profile.cut
    return {"title": title, "names": [*_CELLS.values(), *values], "stops": stops, "chosen": chosen}


def _plots(result: Any) -> Iterator[tuple[Callable[..., Any], str]]:
    from cutline import plot

    if isinstance(result, Comparison):
        yield plot.comparison, "Each system's value, and the range that chance allows."
    elif getattr(result, "profile", None):
        yield (
            plot.measure,
            "The measure at each threshold. A flat top means the choice is forgiving.",
        )
        yield plot.precision_recall, "Catching more positives costs precision."
        yield plot.scores, "Where the classes overlap, any threshold makes mistakes."
        yield plot.reliability, "How often rows with a given score were positive."


def _image(draw: Callable[..., Any], result: Any) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    with rc_context({"svg.hashsalt": "cutline", "svg.fonttype": "none"}), warnings.catch_warnings():
        # The text stays text, so the browser's fonts supply any glyph that Matplotlib's lack.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(4.6, 3.1), layout="constrained")
        draw(result, ax=figure.subplots())
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
