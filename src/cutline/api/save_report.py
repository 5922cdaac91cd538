"""`save_report`: one HTML file that needs no network."""

import os
from typing import TypeAlias

from cutline.api.comparison import Comparison
from cutline.api.evaluation import Evaluation
from cutline.api.sample import Plan
from cutline.api.validate import Validation
from cutline.api.watch import Watch
from cutline.atomic import write_text
from cutline.display.blocks import Summary
from cutline.display.page import Provenance, page
from cutline.errors import InputError

Reportable: TypeAlias = Evaluation | Validation | Comparison | Watch | Plan
_CALLS = {
    Evaluation: "evaluate",
    Validation: "validate",
    Comparison: "compare",
    Watch: "monitor",
    Plan: "sample",
}


def save_report(
    result: Reportable, path: str | os.PathLike[str], *, data_name: str | None = None
) -> None:
    """Write a result as one self-contained HTML file, whole or not at all.

    Parameters
    ----------
    result : Evaluation, Validation, Comparison, Watch or Plan
        What `evaluate`, `validate`, `compare`, `monitor` or `sample` returned.
    path : str or path-like
        Where to write it.
    data_name : str, optional
        What the page calls the data, such as its file's name.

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
        raise InputError(
            "A report needs the result of evaluate, validate, compare, monitor or sample."
        )
    call = next(name for kind, name in _CALLS.items() if isinstance(result, kind))
    write_report(result, result.summary(), path, Provenance(data_name, f"cutline.{call}"))


def write_report(
    result: Reportable, summary: Summary, path: str | os.PathLike[str], source: Provenance
) -> None:
    """`save_report`, with the result put in other words."""
    write_text(path, page(summary, result.explorers(), list(result.pictures()), source))
