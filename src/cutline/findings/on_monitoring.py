"""Findings on a rule's new scores. The grave ones are the alarms."""

from collections.abc import Iterator, Sequence

from cutline.messages import Message, Option, Wording, counted, format_share, listed, quoted
from cutline.monitoring.reading import Reading
from cutline.rules import Finding


def check_change(whole: Reading) -> Iterator[Finding]:
    rates = (
        f"The rule flags {format_share(whole.flag_rate)} of rows, where "
        f"{format_share(whole.expected_flag_rate)} was expected."
    )
    if whole.change == "prevalence":
        now = whole.assuming("prevalence").prevalence.value
        cause = (
            f"{rates} A share of positives of {format_share(now)}, where it was "
            f"{format_share(whole.tuned_prevalence)}, explains the new scores. To tune for it, "
            "give the old labelled rows and "
        )
        remedy = Option("prevalence", float(f"{min(max(now, 1e-6), 0.99):.2g}"))
        yield Finding("prevalence_moved", Message(cause, remedy, "."), grave=True)
    if whole.change == "scores":
        cause = "No other share of positives explains the new scores. " if whole.has_labels else ""
        yield Finding(
            "scores_moved",
            Message(
                f"{rates} {cause}If the model changed, move the rule with ",
                Wording("carry_over", "cutline carry-over"),
                ". Otherwise label a fresh ",
                Wording("sample", "cutline sample"),
                ", and tune again.",
            ),
            grave=True,
        )
    if whole.change == "scores" and whole.has_labels and whole.assume != "calibration":
        yield Finding(
            "interval_unreliable",
            "Neither assumption can be trusted. Each class's scores have moved, and only labels "
            "can tell whether a score still means the same chance.",
            grave=True,
        )


def check_parts(parts: Sequence[Reading], noun: str) -> Iterator[Finding]:
    if moved := [part.name for part in parts if part.change != "none"]:
        message = f"The scores differ from the tuning rows' in {noun} {listed(moved, most=5)}."
        yield Finding("part_moved", message, grave=True)
    if pooled := [part.name for part in parts if not any(s.comparable for s in part.strata)]:
        yield Finding(
            "groups_not_compared",
            f"The rule has no summary of its own for {listed(pooled, most=5)}, which may always "
            "have differed from the rest. They raise no alarm alone. Tune by group for that.",
        )


def check_arrived_labels(whole: Reading) -> Iterator[Finding]:
    if not whole.labelled:
        return
    if not whole.has_labels:
        message = Message(
            f"{counted(whole.labelled, 'label')} went unused: the rule was made without labels, "
            "so there is nothing to hold them against. If they are a random sample, judge the "
            "rule on them with ",
            Wording("evaluate.", "cutline evaluate."),
        )
        yield Finding("labels_unused", message)
    elif whole.estimated.ruled_out:
        yield Finding(
            "labels_contradict",
            "The labels rule out what the scores lead one to expect, however they were chosen. "
            "Scores no longer mean what they did. Label a fresh sample, and tune again.",
            grave=True,
        )
    elif whole.estimated.labels_disagree:
        yield Finding(
            "labels_disagree",
            "The labelled rows hold another share of positives than their scores suggest. Either "
            "they were picked by more than the score, or the model has changed. The intervals "
            "allow for both.",
        )


def check_band(action: str | None) -> Iterator[Finding]:
    if action is not None:
        yield Finding(
            "first_band_only",
            f"These figures are for the first band, {quoted(action)}. A move among the other "
            "bands' scores raises an alarm too.",
        )


def check_constraints(whole: Reading) -> Iterator[Finding]:
    """Those of a rule by group are for each group, unless it is joint."""
    if len(whole.strata) > 1 and not whole.goal.joint:
        return
    for constraint in whole.goal.constraints:
        found = whole[constraint.measure]
        is_missed = all(constraint.opposite.admits(end) for end in (found.low, found.high))
        if is_missed and not constraint.measure.counts_rows:
            yield Finding(
                "requirement_missed", f"The rule was tuned for {constraint}; now that is {found}."
            )
