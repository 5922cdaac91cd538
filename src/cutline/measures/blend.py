"""The mean of a macro and a micro average, such as ``f1_macro+f1_micro``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cutline.arrays import Floats
from cutline.errors import InputError
from cutline.measures.counts import Counts
from cutline.measures.measure import Measure, ZeroDivision
from cutline.messages import quoted


@dataclass(frozen=True, repr=False, kw_only=True)
class Blend(Measure):
    """Its own formula is the macro average's, which is all that one label can be judged by."""

    micro: Measure

    @property
    def joins_labels(self) -> bool:
        return True

    def with_micro(self, macro: Floats, total: Counts, zero_division: ZeroDivision) -> Floats:
        return np.asarray((macro + self.micro(total, zero_division)) / 2)


def blend(terms: Sequence[Measure], spelling: str) -> Blend:
    """From the measures that a user joined with a plus."""
    if sorted(str(term.average) for term in terms) != ["macro", "micro"]:
        raise InputError(
            f'A sum takes one macro and one micro average, as in "f1_macro+f1_micro"; '
            f"got {quoted(spelling)}."
        )
    macro, micro = terms if terms[0].average == "macro" else terms[::-1]
    if macro.sign != micro.sign or math.inf in (*macro.bounds, *micro.bounds):
        raise InputError(
            f"The terms of {quoted(spelling)} cannot be added. Take two that run up to 1, and of "
            "which both should be high, or both low."
        )
    low, high = np.mean([macro.bounds, micro.bounds], axis=0).tolist()
    return Blend(
        f"{macro.name}+{micro.name}",
        macro.formula,
        macro.greater_is_better,
        unit=max(macro.unit, micro.unit),
        average="macro",
        bounds=(low, high),
        synonyms="",
        by_support=macro.by_support,
        micro=micro,
    )
