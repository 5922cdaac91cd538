"""Findings on a pool of which a plan had a few rows labelled."""

from collections.abc import Iterator

from cutline.findings.on_cuts import FEW_ROWS
from cutline.inputs.checked import Origin
from cutline.labelling.campaign import Campaign
from cutline.labelling.ledger import Ledger
from cutline.measures import Goal
from cutline.messages import Message, Option, counted
from cutline.rules import Finding, Tuning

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


def check_goal(plan: Campaign, goal: Goal) -> Iterator[Finding]:
    """Whether a rule is tuned for other constraints than its plan was made for."""
    planned = " and ".join(plan.constraints)
    if not planned or (planned, plan.guarantee) == (goal.requirements, goal.guarantee):
        return
    options = Message(Option("subject_to", planned))
    if plan.guarantee is not None:
        options = Message(options, " and ", Option("guarantee", plan.guarantee))
    harm = "This rule is not held to that."
    if goal.guarantee is not None:
        harm = "A guarantee of anything else holds only if it was chosen before the last round."
    yield Finding("other_goal", Message("The plan was made with ", options, f". {harm}"), True)


def check_tuned_on_checks(tuning: Tuning | None, origin: Origin, goal: Goal) -> Iterator[Finding]:
    """A plan's exact tests cannot judge a rule that their own labels shaped."""
    if tuning is None or goal.guarantee is None or origin.labelled is None:
        return
    is_own = tuning.labelled == origin.labelled and tuning.rows == origin.rows
    is_covered = set(map(str, goal.constraints)) <= set(tuning.constraints)
    if is_own and not (is_covered and goal.guarantee <= (tuning.guarantee or 0)):
        yield Finding(
            "tuned_on_these_rows",
            "The rule looks to have been tuned on this plan's labels, so they cannot guarantee "
            "anything more of it. Tune with that guarantee, or judge it by a new plan.",
            grave=True,
        )


def check_classes_seen(ledger: Ledger) -> Iterator[Finding]:
    seen = {"positive": ledger.pool.positives.sum(), "negative": ledger.pool.negatives.sum()}
    noun = min(seen, key=seen.__getitem__)
    if ledger.labels and seen[noun] < FEW_ROWS and ledger.pool.unlabelled.any():
        few = counted(seen[noun], noun)
        message = f"With only {few} among the labels, the result depends much on chance."
        yield Finding(f"few_{noun}s", f"{message} Ask the plan for more rows.")
