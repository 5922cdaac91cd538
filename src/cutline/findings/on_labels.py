"""Findings on many labels."""

from collections.abc import Iterator, Sequence

import numpy as np

from cutline.arrays import Bools
from cutline.errors import counted, listed, quoted
from cutline.findings.on_cuts import FEW_ROWS, of_scores
from cutline.inputs.coding import Label
from cutline.measures.counts import Counts
from cutline.rules.record import Finding
from cutline.tally.label_sources import LabelRows

MOST_NAMED = 10
# A label is looked into if it flags this share of its negatives.
SUSPECT_RATE = 0.05


def among(
    code: str, names: Sequence[Label], which: Bools, text: str, *, grave: bool = False
) -> Iterator[Finding]:
    """One finding for all the labels that it is true of."""
    if which.any():
        chosen = [names[label] for label in np.flatnonzero(which).tolist()]
        yield Finding(code, f"{counted(len(chosen), 'label')} ({listed(chosen)}): {text}", grave)


def platypuses(rows: LabelRows, counts: Counts) -> dict[int, Finding]:
    """Labels that flood the rows with flags, although their scores say little or the opposite."""
    floods = (counts.fp >= SUSPECT_RATE * counts.negatives) & (counts.fp > 2 * counts.tp)
    found = {}
    for label in np.flatnonzero(floods).tolist():
        name = quoted(rows.data.names[label])
        if finding := of_scores(rows.overview(label), counts.at(label), f"Label {name}"):
            found[label] = finding
    return found


def of_labels(
    names: Sequence[Label], counts: Counts, flooding: dict[int, Finding]
) -> Iterator[Finding]:
    """What to say of any decisions on many labels."""
    yield from list(flooding.values())[:MOST_NAMED]
    rest = np.isin(np.arange(len(names)), list(flooding)[MOST_NAMED:])
    yield from among("uninformative", names, rest, "these too flag many rows on little evidence.")
    if not counts.flagged.any():
        yield Finding("flags_nothing", "Nothing is flagged, for any label.", grave=True)


def of_rarity(names: Sequence[Label], positives: np.ndarray, method: str) -> Iterator[Finding]:
    """Labels whose own thresholds rest on few rows."""
    if method == "exact":
        text = f'under {FEW_ROWS} positives. With `method="smooth"` they learn from the others.'
        yield from among("few_positives", names, (positives > 0) & (positives < FEW_ROWS), text)


def of_undefined_share(
    undefined: int, noun: str, measure: str, zero_division: object
) -> Iterator[Finding]:
    """0/0 is never silent."""
    if undefined:
        treated = "left out" if zero_division == "skip" else f"taken as {zero_division}"
        message = f"{measure} is 0/0 for {counted(undefined, noun)}, and is {treated} there."
        yield Finding("undefined_measure", f"{message} `zero_division` sets that.")
