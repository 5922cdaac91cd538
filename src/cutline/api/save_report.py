"""`save_report`: one HTML file that needs no network."""

import os
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from cutline.api.compare import Comparison
from cutline.api.evaluate import Evaluation
from cutline.api.validate import Validation
from cutline.api.watch import Watch
from cutline.atomic import write_text
from cutline.display.blocks import Summary
from cutline.display.page import page
from cutline.errors import InputError

Reportable: TypeAlias = Evaluation | Validation | Comparison | Watch


def save_report(result: Reportable, path: str | os.PathLike[str]) -> None:
    """Write a result as one self-contained HTML file, whole or not at all.

    Parameters
    ----------
    result : Evaluation, Validation or Comparison
        What `evaluate`, `validate` or `compare` returned.
    path : str or path-like
        Where to write it.

    Raises
    ------
    InputError
        If the result is of another kind, or the folder does not exist.

    Examples
    --------
    >>> import tempfile
    >>> result = cutline.evaluate([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], 0.5)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cutline.save_report(result, f"{folder}/report.html")
    """
    if not isinstance(result, Reportable):
        raise InputError("A report needs the result of evaluate, validate or compare.")
    write_report(result, result.summary(), path)


def write_report(result: Reportable, summary: Summary, path: str | os.PathLike[str]) -> None:
    """`save_report`, with the result put in other words."""
    from cutline import plot

    plots: dict[str, Callable[..., object]] = {}
    if isinstance(result, Comparison):
        profiles = {f"Try other thresholds for {n}": s.profile for n, s in result.systems.items()}
        plots = {"Each system's value, and the range that chance allows.": plot.comparison}
    elif isinstance(result, Watch):
        profiles = {}
    else:
        profiles = {"Try other thresholds": result.profile}
        if result.profile:
            plots = {
                "The measure at each threshold. A flat top means a forgiving choice.": plot.measure,
                "Catching more positives costs precision.": plot.precision_recall,
                "Where the classes overlap, any threshold makes mistakes.": plot.scores,
                "How often rows with a given score were positive.": plot.reliability,
            }
    sliders = {title: profile for title, profile in profiles.items() if profile}
    drawings = {caption: partial(draw, result) for caption, draw in plots.items()}
    write_text(path, page(summary, sliders, drawings))
