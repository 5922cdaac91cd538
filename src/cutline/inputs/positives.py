"""Which labels count as positive: one of two classes, or those that meet a condition."""

import math
import operator
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import Any

from cutline.errors import InputError, ManyClassesError
from cutline.inputs.coding import class_key, label_order
from cutline.inputs.same_value import Label, plain_label
from cutline.messages import Offer, Option, listed, quoted

_NEGATIVES_OF = {"1": ("0", "-1"), "true": ("false",), "yes": ("no",), "y": ("n",), "t": ("f",)}
MOST_OFFERS = 8
_CONDITION = re.compile(r"\s*(==|>=|<=|>|<)\s*(.+?)\s*")
_ORDERINGS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def positives_among(
    classes: Sequence[Label], pos_label: Any, title: str
) -> tuple[Label, list[bool]]:
    """What a rule is to remember as its ``pos_label``, and whether each class is positive."""
    condition = _CONDITION.fullmatch(pos_label) if isinstance(pos_label, str) else None
    # A class may itself be called ">50K".
    is_a_name = class_key(pos_label) in map(class_key, classes)
    if condition is None or is_a_name or not (condition[1] == "==" or _is_number(condition[2])):
        positive = positive_class(classes, pos_label, title)
        return positive, [label == positive for label in classes]
    sign, bound = condition.groups()
    if sign == "==":
        return pos_label, [class_key(label) == class_key(bound) for label in classes]
    if words := [label for label in classes if not _is_number(label)]:
        fault = f" compares numbers, but the labels hold {listed(words)}. Leave those out with "
        raise InputError(Option("pos_label", pos_label), fault, Option("ignore_labels", ...))
    return pos_label, [_ORDERINGS[sign](float(label), float(bound)) for label in classes]


def _is_number(label: Label) -> bool:
    try:
        return math.isfinite(float(label))
    except ValueError:
        return False


def positive_class(classes: Sequence[Label], pos_label: Any, title: str) -> Label:
    """The positive one of at most two classes. It may be absent if they are only one."""
    if len(classes) > 2:
        raise _too_many(classes, pos_label, title)
    if pos_label is not None:
        positive = plain_label(pos_label)
        # A rule tuned on a file knows its class as text: "true", where a frame has True.
        alike = [label for label in classes if class_key(label) == class_key(positive)]
        positive = alike[0] if len(alike) == 1 else positive
        if len(classes) == 2 and positive not in classes:
            raise InputError(
                Option("pos_label"),
                f" is {quoted(positive)}, but {title} holds {listed(classes)}. Name one of those.",
            )
        return classes[classes.index(positive)] if positive in classes else positive
    inferred = infer_positive(classes)
    if inferred is None:
        *others, last = (Option("pos_label", label) for label in classes)
        # Of two numbers the greater is the usual positive. Of two words, either may be.
        either = (others[0], " or ") if others and isinstance(classes[0], str) else ()
        choices = [Offer("pos_label", label) for label in (classes if either else classes[-1:])]
        question = f"{title} holds {listed(classes)}. Say which is positive: "
        raise InputError(question, *either, last, *choices)
    return inferred


def _too_many(classes: Sequence[Label], pos_label: Any, title: str) -> ManyClassesError:
    offers = list(_ways_to_two(classes, pos_label))
    first, *_ = offers
    condition = next((each.value for each in offers if each.name == "pos_label"), None)
    left_out = first.value if first.name == "ignore_labels" else ...
    against_the_rest = " To set some against the rest, use ", Option("pos_label", condition), "."
    return ManyClassesError(
        title,
        f" holds {len(classes):,} classes: {listed(classes)}. One score column separates two.",
        *(() if condition is None else against_the_rest),
        " If they are grades, list them from the lowest in ",
        Option("order"),
        ", and tune for accuracy or quadratic_kappa. Or else correct the labels, give a score "
        "column for each class, or leave some out with ",
        Option("ignore_labels", left_out),
        *offers,
    )


def _ways_to_two(classes: Sequence[Label], pos_label: Any) -> Iterator[Offer]:
    """Leaving out all but a usual pair, such as 0 and 1; or one side against the rest."""
    pairs = combinations(reversed(classes[:MOST_OFFERS]), 2)
    usual = next((pair for pair in pairs if infer_positive(pair) is not None), ())
    others = [label for label in classes if label not in usual]
    if usual and len(others) == 1:
        yield Offer("ignore_labels", others, replaces=False)
        # A negative number beside 0 and 1 marks padding, and is no lower grade.
        if _is_number(others[0]) and float(others[0]) < 0:
            return
    if pos_label is not None:
        yield Offer("pos_label", f"=={pos_label}")
    elif all(isinstance(label, int | float) for label in classes):
        yield Offer("pos_label", f">={classes[-2]}")
    else:
        likely = [infer_positive(usual)] if usual else classes[:MOST_OFFERS]
        yield from (Offer("pos_label", f"=={label}") for label in likely)


def infer_positive(classes: Sequence[Label]) -> Label | None:
    """The positive class of 0/1, -1/1, false/true, no/yes, f/t and N/Y; else None."""
    spelt = {str(label).strip().casefold(): label for label in classes}
    for positive, negatives in _NEGATIVES_OF.items():
        others = set(spelt) - {positive}
        if len(spelt) == len(classes) and len(others) <= 1 and others <= set(negatives):
            if positive in spelt:
                return spelt[positive]
            return positive if any(isinstance(label, str) for label in classes) else 1
    return None


def sorted_index(positive: Label, classes: Collection[Label]) -> int | None:
    """Of two classes, the column of ``predict_proba`` that is the positive one's."""
    if len(classes) != 2 or positive not in classes:
        return None
    return sorted(classes, key=label_order).index(positive)
