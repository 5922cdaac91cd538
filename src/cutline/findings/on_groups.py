"""Findings on a threshold for each group."""

from collections.abc import Collection, Iterator, Mapping

from cutline.inputs.same_value import Label
from cutline.measures import Counts, Goal
from cutline.messages import Message, Option, counted, listed
from cutline.rules import Finding
from cutline.search.shared_budget import FEWEST_OF_A_CLASS


def check_small(small: Collection[Label], *, uncovered: bool) -> Iterator[Finding]:
    """``uncovered`` says that there is a guarantee, which is for each of the other groups."""
    if small:
        warning = " The guarantee does not cover them." if uncovered else ""
        yield Finding(
            "small_groups",
            f"{counted(len(small), 'group')} ({listed(small)}) with under {FEWEST_OF_A_CLASS} rows "
            f"of a class will use the threshold of all rows together.{warning}",
            grave=uncovered,
        )


def check_missed(small: Mapping[Label, Counts], goal: Goal) -> Iterator[Finding]:
    if missed := [name for name, counts in small.items() if not goal.feasible(counts)]:
        message = f"With that threshold, {listed(missed)} did not meet {goal.requirements}."
        yield Finding("requirement_missed", f"{message} Label more rows there.", grave=True)


def check_starved(names: Collection[Label]) -> Iterator[Finding]:
    """One goal for all groups spends flags where they catch most, which may be nowhere in some."""
    if names:
        message = Message(
            f"{counted(len(names), 'group')} ({listed(names)}) got no flags, since they catch more "
            "elsewhere. If each group must be served, leave out ",
            Option("joint"),
        )
        yield Finding("groups_unserved", message)
