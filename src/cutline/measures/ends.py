"""Measures of bands, which flag at one end, clear at the other, and review the rest."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from cutline.arrays import Floats
from cutline.errors import InputError
from cutline.measures.counts import Counts
from cutline.measures.measure import Measure

End: TypeAlias = Literal["flag", "clear"]
ENDS: dict[End, str] = {
    "flag": "precision, fpr, specificity, flag_rate or flagged",
    "clear": "npv, recall or fnr",
}


@dataclass(frozen=True, repr=False)
class ReviewRate(Measure):
    """The share of rows that get neither the first action nor the last."""

    @property
    def needs_bands(self) -> bool:
        return True


def _for_one_threshold(c: Counts) -> Floats:
    raise InputError("review_rate is the share of rows between two thresholds. Use flag_rate.")


REVIEW_RATE = ReviewRate(
    "review_rate", _for_one_threshold, greater_is_better=False, bounds=(0, 1), synonyms=""
)


def end_of(measure: Measure) -> End:
    """Which end a measure judges. A positive that is reviewed is not missed."""
    if share := measure.exact_test:
        return "clear" if share.whole in ("positives", "unflagged") else "flag"
    if measure.counts_rows:
        return "flag"
    raise InputError(
        f"{measure.name} judges neither end of bands. The flagged end has {ENDS['flag']}, and the "
        f"cleared end has {ENDS['clear']}."
    )
