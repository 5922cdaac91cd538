"""Rules as plain, frozen data, with their JSON and SQL. Nothing here knows of search."""

from cutline.rules.base import BaseRule
from cutline.rules.record import Finding, Tuning, warn_of
from cutline.rules.threshold import Rule

__all__ = ["BaseRule", "Finding", "Rule", "Tuning", "warn_of"]
