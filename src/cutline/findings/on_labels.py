"""Findings on many labels."""

from collections.abc import Iterator, Sequence

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.findings.on_cuts import FEW_ROWS, weak_scores
from cutline.inputs.coding import Label
from cutline.measures.counts import Counts
from cutline.measures.goal import SMOOTH, Goal
from cutline.messages import Message, Option, counted, listed, quoted
from cutline.rules.record import Finding
from cutline.tally.keyed import KeyedSources

MOST_NAMED = 10
# A label is looked into if it flags this share of its negatives.
SUSPECT_RATE = 0.05


def on_labels(
    code: str, names: Sequence[Label], which: Bools, text: str, *, grave: bool = False
) -> Iterator[Finding]:
    """One finding for all the labels that it is true of."""
    if which.any():
        chosen = [names[label] for label in np.flatnonzero(which).tolist()]
        subject = f"{counted(len(chosen), 'label')} ({listed(chosen)}): "
        yield Finding(code, Message(subject, text), grave)


def platypuses(names: Sequence[Label], sources: KeyedSources, counts: Counts) -> dict[int, Finding]:
    """Labels that flood the rows with flags, although their scores say little or the opposite."""
    floods = (counts.fp >= SUSPECT_RATE * counts.negatives) & (counts.fp > 2 * counts.tp)
    found = {}
    for label in np.flatnonzero(floods).tolist():
        subject = f"Label {quoted(names[label])}"
        if finding := weak_scores(sources.overview(label), counts.at(label), subject):
            found[label] = finding
    return found


def check_labels(
    names: Sequence[Label], counts: Counts, flooding: dict[int, Finding]
) -> Iterator[Finding]:
    """What to say of any decisions on many labels."""
    yield from list(flooding.values())[:MOST_NAMED]
    rest = np.isin(np.arange(len(names)), list(flooding)[MOST_NAMED:])
    yield from on_labels(
        "uninformative", names, rest, "these too flag many rows on little evidence."
    )
    if not counts.flagged.any():
        yield Finding("flags_nothing", "Nothing is flagged, for any label.", grave=True)


def check_rarity(names: Sequence[Label], positives: Floats, goal: Goal) -> Iterator[Finding]:
    """Labels whose own thresholds rest on few rows."""
    if goal.per_label and goal.method == "exact":
        text = Message(f"under {FEW_ROWS} positives. With ", SMOOTH, " they learn from the others.")
        is_rare = (positives > 0) & (positives < FEW_ROWS)
        yield from on_labels("few_positives", names, is_rare, text)


def check_undefined_share(undefined: int, noun: str, goal: Goal) -> Iterator[Finding]:
    """0/0 is never silent."""
    if undefined:
        treated = "left out" if goal.zero_division == "skip" else f"taken as {goal.zero_division}"
        cause = f"{goal.measure.name} is 0/0 for {counted(undefined, noun)}, and is {treated}. "
        yield Finding("undefined_measure", Message(cause, Option("zero_division"), " sets that."))
