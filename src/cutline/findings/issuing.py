"""Issuing grave findings as Python warnings."""

from collections.abc import Iterable

from cutline.errors import warn
from cutline.rules.record import Finding


def warn_of(findings: Iterable[Finding]) -> None:
    """Warn of each grave finding."""
    for finding in findings:
        if finding.grave:
            warn(finding.message)
