"""cutline compare"""

import re
from typing import Annotated

import cutline
from cutline.cli.flags import LabelledFlags, text_flag
from cutline.cli.labelled import read_labelled
from cutline.cli.presenting import present
from cutline.errors import InputError
from cutline.messages import quoted
from cutline.options import ValidateOptions

_THRESHOLD_HELP = "Each system's own threshold: in the order of --score, or COL=T."


def compare(
    flags: LabelledFlags,
    *,
    score: Annotated[list[str], text_flag("COL", "A system's scores. Give two or more.")],
    threshold: Annotated[list[str] | None, text_flag("T", _THRESHOLD_HELP)] = None,
    options: ValidateOptions,
) -> None:
    """Compare systems on the same rows, each tuned alike.

    If their scores run different ways, give each its own, as in --direction a=higher,b=lower
    """
    if len(set(score)) < max(len(score), 2):
        raise InputError("Give two or more different systems: --score A --score B.")
    thresholds = _thresholds(score, threshold) if threshold else None
    with read_labelled(flags, score, options) as rows:
        systems = dict(zip(score, rows.scores, strict=True))
        if "=" in (ways := rows.options.get("direction", "")):
            rows.options["direction"] = dict(re.findall("([^,]*)=([^,]*)", ways))
        result = rows.call(cutline.compare, systems, rows.goal_measure, thresholds=thresholds)
    present(result, flags)


def _thresholds(systems: list[str], texts: list[str]) -> dict[str, float]:
    thresholds = {}
    for system, text in zip(systems, texts, strict=False):
        name, _, number = text.rpartition("=")
        try:
            thresholds[name or system] = float(number)
        except ValueError:
            raise InputError(f"--threshold takes a number; got {quoted(text)}.") from None
    if len(texts) != len(systems) or set(thresholds) != set(systems):
        raise InputError("Give one --threshold for each --score, or none.")
    return thresholds
