"""Findings on many labels."""

from collections.abc import Iterator, Sequence

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.findings.on_cuts import FEW_ROWS, weak_scores
from cutline.inputs.coding import Label
from cutline.measures import Counts
from cutline.measures.goal import SMOOTH, Goal
from cutline.messages import Message, counted, listed, quoted
from cutline.rules import Finding
from cutline.tally.keyed import KeyedSources

MOST_NAMED = 10
# A label is looked into if it flags this share of its negatives.
SUSPECT_RATE = 0.05
FLOOD_RATE = 0.5
# Options apply to every label, so none of them mends one label without harming the others.
REMEDY = "Do not act on this label's flags until it has more positives or better scores."


def about_labels(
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
        own = counts.at(label)
        if finding := weak_scores(sources.overview(label), own, subject, REMEDY):
            found[label] = finding
        elif own.fp >= FLOOD_RATE * own.negatives:
            # With a positive or none, these rows cannot judge its scores. The flood is plain.
            flagged = f"{subject} flags {own.flagged / own.total:.0%} of rows"
            message = f"{flagged}, for {counted(own.positives, 'positive')}. {REMEDY}"
            found[label] = Finding("uninformative", message, grave=True)
    return found


def check_labels(
    names: Sequence[Label], counts: Counts, flooding: dict[int, Finding]
) -> Iterator[Finding]:
    """What to say of any decisions on many labels."""
    yield from list(flooding.values())[:MOST_NAMED]
    rest = np.isin(np.arange(len(names)), list(flooding)[MOST_NAMED:])
    text = "these too flag many rows on little evidence."
    yield from about_labels("uninformative", names, rest, text)
    if not counts.flagged.any():
        yield Finding("flags_nothing", "Nothing is flagged, for any label.", grave=True)


def check_rarity(names: Sequence[Label], positives: Floats, goal: Goal) -> Iterator[Finding]:
    """Labels whose own thresholds rest on few rows."""
    if goal.per_label and goal.method == "exact":
        text = Message(f"under {FEW_ROWS} positives. With ", SMOOTH, " they learn from the others.")
        is_rare = (positives > 0) & (positives < FEW_ROWS)
        yield from about_labels("few_positives", names, is_rare, text)
