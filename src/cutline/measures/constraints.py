"""Requirements such as ``precision>=0.9``: parsed, never evaluated as code."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.errors import InputError, must_be
from cutline.measures.lookup import find_measure
from cutline.measures.measure import Measure
from cutline.messages import quoted

Requirements: TypeAlias = str | Iterable[str] | None

LONGEST_TEXT = 1000
_FORM = re.compile(
    r"(?P<name>[^<>=]+)(?P<comparison>[<>]=?)\s*"
    r"(?P<number>[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?)\s*(?P<percent>%?)"
)


@dataclass(frozen=True)
class Constraint:
    """A floor or a ceiling on one measure."""

    measure: Measure
    comparison: str
    bound: float

    @property
    def is_for_each_key(self) -> bool:
        """Its scope: each label or segment, or else, if it names an average, all rows together."""
        return self.measure.average is None

    @property
    def is_floor(self) -> bool:
        return self.comparison.startswith(">")

    @property
    def asks_for_better(self) -> bool:
        """Whether it pushes the measure the way that tuning would."""
        return self.is_floor == self.measure.greater_is_better

    @property
    def opposite(self) -> "Constraint":
        """What holds whenever this does not."""
        comparison = {">=": "<", ">": "<=", "<=": ">", "<": ">="}[self.comparison]
        return replace(self, comparison=comparison)

    def admits(self, values: float | Floats) -> Bools:
        """Which values satisfy it. An undefined value never does."""
        margin = (values - self.bound) * (1 if self.is_floor else -1)
        slack = self.measure.slack(self.bound)
        return np.asarray(margin >= -slack if self.comparison.endswith("=") else margin > slack)

    @property
    def words(self) -> str:
        """As in "precision of at least 90%"."""
        way = {">=": "at least", ">": "over", "<=": "at most", "<": "under"}[self.comparison]
        if self.measure.counts_rows:
            return f"{way} {self.bound:,.15g} flags"
        bound = f"{self.bound * 100:.10g}%" if self.measure.exact_test else f"{self.bound:.15g}"
        return f"{self.measure.words} of {way} {bound}"

    def __str__(self) -> str:
        return f"{self.measure.name}{self.comparison}{self.bound:.15g}"


def parse_constraints(requirements: Requirements) -> tuple[Constraint, ...]:
    """Read one text or several; a text may join constraints with "and", ";" or a comma."""
    if requirements is None:
        return ()
    texts = list(requirements) if isinstance(requirements, list | tuple | set) else [requirements]
    constraints = []
    for text in texts:
        if not isinstance(text, str) or len(text) > LONGEST_TEXT:
            form = f'text such as "precision>=0.9", at most {LONGEST_TEXT:,} characters long'
            raise must_be("subject_to", form, text)
        parts = re.split(r"\sand\s|;|,(?![0-9])", text.replace("≥", ">=").replace("≤", "<="))
        constraints += [_parse_one(part.strip()) for part in parts]
    return tuple(constraints)


def _parse_one(text: str) -> Constraint:
    form = _FORM.fullmatch(text)
    if form is None:
        raise InputError(
            f"Cannot read the constraint {quoted(text)}. Write a measure, >= or <=, and a number "
            'without commas: "precision>=0.9", "fpr<=1%" or "flagged<=200".'
        )
    measure = find_measure(form["name"].strip())
    bound = float(form["number"]) / (100 if form["percent"] else 1)
    low, high = measure.bounds
    if measure.counts_rows and (form["percent"] or 0 < bound < 1):
        fault = f"In {quoted(text)}, {measure.name} is a number of rows."
        raise InputError(f"{fault} For a share, use flag_rate.")
    if not (low <= bound <= high and math.isfinite(bound)):
        example = "a share such as 0.9, or 90%" if high == 1 else "a finite number in that range"
        fault = f"In {quoted(text)}, {measure.name} lies between {low:g} and {high:g}."
        raise InputError(f"{fault} Write {example}.")
    return Constraint(measure, form["comparison"], bound)
