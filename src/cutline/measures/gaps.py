"""How far a rate differs between groups: the greatest less the least, or the least over it."""

from dataclasses import dataclass

import numpy as np

from cutline.arrays import Floats
from cutline.errors import InputError
from cutline.measures.counts import Counts
from cutline.measures.measure import Measure
from cutline.messages import Option


@dataclass(frozen=True, repr=False, kw_only=True)
class GapMeasure(Measure):
    """Of several ``rates``, as in equalized odds, the one that differs most."""

    rates: tuple[Measure, ...]

    @property
    def is_across_groups(self) -> bool:
        return True

    @property
    def is_ratio(self) -> bool:
        return self.greater_is_better

    def require_same_at(self, prevalence: float | None) -> None:
        """Each group would be reweighed to it alone, which hides how their base rates differ."""
        wholes = {rate._denominator for rate in self.rates}
        if prevalence is not None and not wholes <= {"positives", "negatives"}:
            raise InputError(
                f"The {self.words} turns on each group's own share of positives. In place of ",
                Option("prevalence"),
                ", weigh the two classes with ",
                Option("sample_weight"),
            )

    def across(self, groups: Counts) -> Floats:
        """From counts whose last axis is the groups. One whose rate is 0/0 is left out."""
        values = np.array([rate(groups) for rate in self.rates])
        least, most = np.fmin.reduce(values, axis=-1), np.fmax.reduce(values, axis=-1)
        if not self.is_ratio:
            return np.asarray(np.fmax.reduce(most - least))
        with np.errstate(invalid="ignore"):
            return np.asarray(np.fmin.reduce(least / most))


def _of_all_rows(counts: Counts) -> Floats:
    raise InputError(
        "A gap or a ratio is between groups. Give it to tune in ",
        Option("subject_to"),
        ", or to evaluate, each with ",
        Option("by"),
    )


def gap_of(name: str, *rates: Measure, is_ratio: bool) -> GapMeasure:
    form = "ratio" if is_ratio else "gap"
    return GapMeasure(
        f"{name}_{form}",
        _of_all_rows,
        greater_is_better=is_ratio,
        unit=1.0,
        bounds=(0, 1),
        synonyms="",
        said_as=f"{rates[0].words if len(rates) == 1 else name.replace('_', ' ')} {form}",
        rates=rates,
    )
