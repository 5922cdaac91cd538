"""Findings on a pool of which a plan had a few rows labelled."""

from collections.abc import Iterator

from cutline.findings.on_cuts import FEW_ROWS
from cutline.labelling.ledger import Ledger
from cutline.messages import counted
from cutline.rules import Finding

GRAVE_BLANK_SHARE = 0.2


def check_labels_given(ledger: Ledger, rounds_done: int, rounds: int) -> Iterator[Finding]:
    """Rows of a round that is still out are not blank, unless it has begun to come back."""
    known = dict(ledger.labels)
    begun = [b.round for b in ledger.batches if not known.keys().isdisjoint(b.rows)]
    rounds_done = max([rounds_done, *begun])
    asked = sum(len(batch.rows) for batch in ledger.batches if batch.round <= rounds_done)
    if blank := asked - len(known):
        yield Finding(
            "blank_labels",
            f"{blank:,} of the {counted(asked, 'row')} asked for have no label. Estimates take "
            "them to be like other rows of their score, and a guarantee takes the worst. They "
            "can still be filled in.",
            grave=blank > GRAVE_BLANK_SHARE * asked,
        )
    if 0 < rounds_done < rounds:
        message = (
            f"Only {rounds_done} of the plan's {rounds} rounds are labelled. Finish the others."
        )
        yield Finding("plan_unfinished", message)


def check_classes_seen(ledger: Ledger) -> Iterator[Finding]:
    seen = {"positive": ledger.pool.positives.sum(), "negative": ledger.pool.negatives.sum()}
    noun = min(seen, key=seen.__getitem__)
    if ledger.labels and seen[noun] < FEW_ROWS and ledger.pool.unlabelled.any():
        few = counted(seen[noun], noun)
        message = f"With only {few} among the labels, the result depends much on chance."
        yield Finding(f"few_{noun}s", f"{message} Ask the plan for more rows.")
