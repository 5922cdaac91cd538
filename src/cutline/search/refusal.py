"""Why no rule can be given. Every `InfeasibleError` is made here, with its cause and its remedy."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cutline.errors import InfeasibleError
from cutline.measures import Goal
from cutline.measures.goal import EXACT, Constraint
from cutline.messages import Message, Offer, Option, Part, counted, format_value, plural, rounded_up

RELAX = "Relax the requirement, or improve the scores."
LABEL_MORE = "Label more, or relax the requirement."
ON_THESE_ROWS = Message(
    "For the best rule on these rows alone, use ", EXACT, Offer("method", "exact")
)


def refusal(cause: Part, remedy: Part = RELAX) -> InfeasibleError:
    return InfeasibleError(cause, " ", remedy)


def in_context(error: InfeasibleError, *context: Part) -> InfeasibleError:
    """The same refusal, after words that say where or why it arose."""
    placed = InfeasibleError(*context, error.message)
    vars(placed).update(vars(error), message=placed.message)
    return placed


def for_want_of_rows(
    error: InfeasibleError, times_as_many: Callable[[], float] | None = None
) -> InfeasibleError:
    error._lacks_size = True
    error._times_as_many = times_as_many
    return error


def with_size(error: InfeasibleError, rows: float, unit: str) -> InfeasibleError:
    """The same refusal, with about how many rows in all would do. ``rows`` may be infinite."""
    parts = error.message.parts
    if rows < math.inf:
        size = f"It would take about {counted(rounded_up(rows), unit)} in all."
    else:
        size = f"No number of {plural(unit)} like these is likely to do."
        parts = tuple(RELAX if part == LABEL_MORE else part for part in parts)
    return InfeasibleError(*parts, "" if error.message.endswith(".") else ".", f" {size}")


class Nearest(NamedTuple):
    """The nearest goal that the rows can keep, and its rule's ``value``.

    If that rule switches keys off, ``for_all`` is the nearest goal that serves every one, if any.
    """

    goal: Goal
    value: float
    n_switched_off: int
    for_all: Goal | None


def with_nearest(error: InfeasibleError, offer: Nearest, *, offers_exact: bool) -> InfeasibleError:
    """The same refusal, with a requirement that the rows can keep."""
    nearest, value, n_switched_off, for_all = offer
    kept = nearest.requirements
    # Triage takes each end's requirements apart, and may leave one end empty.
    is_triage = nearest.measure.needs_bands
    parts: list[Part] = [
        Message(error.message, "" if error.message.endswith(".") else "."),
        " The nearest that these rows can keep on new ones",
        Message(f", for one end at least, is {kept}")
        if is_triage
        else Message(" is ", Option("subject_to", kept)),
        f", with {n_switched_off:,} of the groups, labels or categories switched off."
        if n_switched_off
        else ".",
    ]
    if not math.isnan(value):
        parts += [f" That leaves {nearest.measure.words} of {format_value(value)} on these rows."]
    if for_all:
        parts += [
            " The nearest that switches none off is ",
            Option("subject_to", for_all.requirements),
            ".",
        ]
    if offers_exact and str(EXACT) not in error.message:
        parts += [" With ", EXACT, ", a requirement need hold only on these rows."]
    return InfeasibleError(*parts, "" if is_triage else Offer("subject_to", kept))


def out_of_reach(
    constraint: Constraint, best: float, earlier: Sequence[Constraint] = ()
) -> InfeasibleError:
    """No threshold that meets the ``earlier`` constraints gets nearer to this one than ``best``."""
    together = f" together with {' and '.join(map(str, earlier))}" if earlier else ""
    reach = "undefined" if math.isnan(best) else f"{best:.6g}"
    name = constraint.measure.name
    return refusal(
        f"No threshold meets {constraint}{together}: the best attainable {name} is {reach}."
    )


def unmet(
    goal: Goal, rule: str, *, is_certain: bool = True, remedy: Part = RELAX
) -> InfeasibleError:
    """No ``rule``, such as a "cascade", meets the requirements even on the tuning rows."""
    none = f"No {rule}" if is_certain else f"The search found no {rule} that"
    return refusal(f"{none} meets {goal.requirements}.", remedy)


def unproven(goal: Goal, units: str = "These rows", remedy: Part | None = None) -> InfeasibleError:
    """Some rule meets the requirements, but none has the margin or the guarantee."""
    remedy = remedy or LABEL_MORE
    if goal.guarantee is None:
        likely = f"a rule is likely to meet {goal.requirements} on new ones"
        cause = f"{units} are too few to show that {likely}."
        error = refusal(cause, Message(remedy, " ", ON_THESE_ROWS))
    else:
        error = refusal(
            f"{units} can meet {goal.requirements}, but are too few to guarantee it with "
            f"probability {goal.guarantee}.",
            remedy,
        )
    return for_want_of_rows(error)


def undefined_everywhere(goal: Goal) -> InfeasibleError:
    remedy = "Check its definition, or give undefined values a number with "
    return refusal(
        f"{goal.measure.name} is undefined at every threshold allowed.",
        Message(remedy, Option("zero_division", 0)),
    )
