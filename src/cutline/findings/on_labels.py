"""Findings on many labels."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cutline.arrays import Bools, Floats
from cutline.findings.on_cuts import FEW_ROWS, weak_scores
from cutline.inputs.same_value import Label
from cutline.measures import Counts
from cutline.measures.goal import SMOOTH, Goal
from cutline.messages import Message, Option, counted, listed, quoted
from cutline.rules import Finding
from cutline.tally.keyed import KeyedSources

MOST_NAMED = 10
# A label is looked into if it flags this share of its negatives.
SUSPECT_RATE = 0.05
FLOOD_RATE = 0.5
# With more tags than this for each true one, a rule floods even if no one label stands out.
MOST_TAGS = 1.5
# Options apply to every label, so most cannot mend one label without harming the others.
REMEDY = "Do not act on their flags until they have more positives or better scores."


class Flood(NamedTuple):
    """Why a label floods, as a finding's code, and whether its rows are enough to be sure."""

    code: str
    grave: bool


def about_labels(
    code: str, names: Sequence[Label], which: Bools, text: str, *, grave: bool = False
) -> Iterator[Finding]:
    """One finding for all the labels that it is true of."""
    if which.any():
        chosen = [names[label] for label in np.flatnonzero(which).tolist()]
        subject = f"{counted(len(chosen), 'label')} ({listed(chosen)}): "
        yield Finding(code, Message(subject, text), grave)


def platypuses(sources: KeyedSources, counts: Counts) -> dict[int, Flood]:
    """Labels that flood the rows with flags, although their scores say little or the opposite."""
    floods = (counts.fp >= SUSPECT_RATE * counts.negatives) & (counts.fp > 2 * counts.tp)
    found = {}
    for label in np.flatnonzero(floods).tolist():
        own = counts.at(label)
        if finding := weak_scores(sources.overview(label), own, "It"):
            found[label] = Flood(finding.code, finding.grave)
        elif own.fp >= FLOOD_RATE * own.negatives:
            # With a positive or none, these rows cannot judge its scores. The flood is plain.
            found[label] = Flood("uninformative", grave=True)
    return found


def check_labels(
    names: Sequence[Label], counts: Counts, flooding: Mapping[int, Flood], goal: Goal
) -> Iterator[Finding]:
    """What to say of any decisions on many labels. All that flood make one finding."""
    cure = _cure(goal)
    if flooding:
        yield _flooded(names, counts, flooding, cure or REMEDY)
    elif cure and counts.flagged.sum() > MOST_TAGS * counts.positives.sum():
        times = counts.flagged.sum() / counts.positives.sum()
        cause = f"The rule gives {times:.1f} times as many tags as are true. "
        yield Finding("too_many_tags", Message(cause, cure))
    if not counts.flagged.any():
        yield Finding("flags_nothing", "Nothing is flagged, for any label.", grave=True)


def _cure(goal: Goal) -> str | None:
    """A macro average loses nothing by flooding a label, and a micro average does."""
    measure = goal.measure
    can_be_summed = measure.is_saved_by_name and measure.sign > 0 and measure.bounds[1] == 1
    is_alone = measure.average == "macro" and not measure.joins_labels
    if not (is_alone and can_be_summed) or goal.constraints:
        return None
    return Message(Option("measure", f"{measure.name}+f1_micro"), " holds them back.")


def _flooded(
    names: Sequence[Label], counts: Counts, flooding: Mapping[int, Flood], remedy: str
) -> Finding:
    worst, *others = sorted(flooding, key=lambda label: -counts.fp[label])
    own = counts.at(worst)
    rate = own.flagged / own.total
    example = (
        f"{quoted(names[worst])}: {rate:.0%} of rows, for {counted(own.positives, 'positive')}"
    )
    if others:
        example += f"; also {listed((names[label] for label in others), most=MOST_NAMED)}"
    are_reversed = all(flood.code == "reversed_scores" for flood in flooding.values())
    cause = "run the wrong way" if are_reversed else "carry almost no information"
    message = Message(
        f"Far more rows are flagged than are positive for {counted(len(flooding), 'label')} "
        f"({example}). Their scores {cause}. ",
        remedy,
    )
    is_grave = any(flood.grave for flood in flooding.values())
    return Finding("reversed_scores" if are_reversed else "uninformative", message, is_grave)


def check_rarity(names: Sequence[Label], positives: Floats, goal: Goal) -> Iterator[Finding]:
    """Labels whose own thresholds rest on few rows."""
    if goal.per_label and goal.method == "exact":
        text = Message(f"under {FEW_ROWS} positives. With ", SMOOTH, " they learn from the others.")
        is_rare = (positives > 0) & (positives < FEW_ROWS)
        yield from about_labels("few_positives", names, is_rare, text)
