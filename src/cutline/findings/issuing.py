"""Issuing grave findings as Python warnings."""

import sys
import warnings
from collections.abc import Iterable
from types import FrameType

from cutline.errors import CutlineWarning
from cutline.rules.record import Finding


def warn_of(findings: Iterable[Finding]) -> None:
    """Warn of each grave finding, at the line of the user's call."""
    for finding in findings:
        if finding.grave:
            warnings.warn(finding.message, CutlineWarning, stacklevel=_depth_of_caller())


def _depth_of_caller() -> int:
    frame: FrameType | None = sys._getframe(1)
    depth = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("cutline."):
        frame, depth = frame.f_back, depth + 1
    return depth
