"""Reading class labels, and deciding which count as positive."""

import math
import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np

from cutline.arrays import Array, Bools, Indices, Selector, map_blocks, order_by_code
from cutline.data.columns import Column, is_missing, missing_mask
from cutline.data.names import match_names, name_key, near_key, usual_spellings
from cutline.data.values import Label, in_microseconds, plain_label
from cutline.errors import InputError, ManyClassesError
from cutline.messages import Offer, Option, listed, quoted

_NEGATIVES_OF = {"1": ("0", "-1"), "true": ("false",), "yes": ("no",), "y": ("n",), "t": ("f",)}
MAX_OFFERS = 8
_CONDITION = re.compile(r"\s*(==|>=|<=|>|<)\s*(.+?)\s*")
_ORDERINGS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


@dataclass(frozen=True)
class Coded:
    """Each row as a position in ``classes``; -1 where the value is missing."""

    codes: Indices
    classes: list[Any]

    def __getitem__(self, rows: Selector) -> "Coded":
        return Coded(self.codes[rows], self.classes)

    def members(self) -> list[Indices]:
        """The rows of each class."""
        ends = np.cumsum(np.bincount(self.codes, minlength=len(self.classes)))
        return np.split(order_by_code(self.codes, len(self.classes)), ends)[:-1]


def encode(column: Column) -> Coded:
    """Number the distinct values, in sorted order where they have one."""
    values = in_microseconds(column.values)
    if values.dtype.kind == "O":
        return _encode_objects(values, column.title)
    missing = missing_mask(values)
    distinct = np.unique(values[~missing])
    codes = np.where(missing, -1, np.searchsorted(distinct, values))
    return Coded(codes, [plain_label(label) for label in distinct.tolist()])


def with_usual_spellings(
    coded: Coded, known: Iterable[Any] = (), key: Callable[[Any], str] = name_key
) -> Coded:
    """With all spellings of a name as one class. Ids, in which letter case counts, skip this."""
    if not any(isinstance(name, str) for name in coded.classes):
        return coded
    sizes = np.bincount(coded.codes + 1, minlength=len(coded.classes) + 1)[1:]
    usual = usual_spellings(coded.classes, sizes.tolist(), known, key)
    if usual == coded.classes:
        return coded
    classes = sorted(set(usual), key=label_order)
    place = {name: code for code, name in enumerate(classes)}
    # The last entry keeps a missing value's code.
    recoded = np.array([*(place[name] for name in usual), -1])
    return Coded(recoded[coded.codes], classes)


def _encode_objects(values: Array, title: str) -> Coded:
    try:
        distinct = set(values)
    except TypeError as error:
        raise InputError(f"{title} must hold one plain value a row: {error}.") from error
    classes = sorted((label for label in distinct if not is_missing(label)), key=label_order)
    position = dict.fromkeys(distinct, -1) | {label: code for code, label in enumerate(classes)}
    codes = np.fromiter(map(position.__getitem__, values), np.intp, len(values))
    return Coded(codes, [plain_label(label) for label in classes])


def label_order(label: Any) -> tuple[int, Any]:
    """A sort key that puts numbers and dates, each in their own order, before text."""
    if isinstance(label, Real | np.bool_):
        return 0, label
    return (1, label) if isinstance(label, date) else (2, str(label))


def positions(wanted: Sequence[Label], known: Sequence[Label], lacking: str) -> Indices:
    """Where each label stands among the known ones. Column names are text, so 3 and "3" match."""
    found = match_names(wanted, known)
    if absent := [name for name, index in zip(wanted, found, strict=True) if index is None]:
        raise InputError(
            f"Names are matched, and {listed(absent)} {lacking}: there are {listed(known)}. "
            "Name them alike."
        )
    return np.array(found, dtype=np.intp)


def as_label_array(labels: Sequence[Label]) -> Array:
    """Labels as an array, without turning the numbers among texts into text."""
    return np.array(labels, dtype=None if len(set(map(type, labels))) == 1 else object)


def zeros_and_ones(values: Array) -> Bools | None:
    """The quick way in for the usual labels; None if there is any other value."""
    if values.dtype.kind == "b":
        return values
    if values.dtype.kind not in "iuf":
        return None
    truth = np.empty(values.shape, dtype=bool)

    def fill(block: slice) -> bool:
        part = values[block]
        ones = np.equal(part, 1, out=truth[block])
        if values.dtype.kind != "f":
            return bool(np.bitwise_or.reduce(part, axis=None) >> 1 == 0)
        return bool(np.count_nonzero(ones) + np.count_nonzero(part == 0) == ones.size)

    return truth if all(list(map_blocks(fill, len(values), is_light=True))) else None


def positives_among(
    classes: Sequence[Label], pos_label: Any, title: str
) -> tuple[Label, list[bool]]:
    """What a rule is to remember as its ``pos_label``, and whether each class is positive."""
    condition = _CONDITION.fullmatch(pos_label) if isinstance(pos_label, str) else None
    # A class may itself be called ">50K".
    is_a_name = near_key(pos_label) in map(near_key, classes)
    if condition is None or is_a_name or not (condition[1] == "==" or _is_number(condition[2])):
        positive = positive_class(classes, pos_label, title)
        return positive, [label == positive for label in classes]
    sign, bound = condition.groups()
    if sign == "==":
        return pos_label, [near_key(label) == near_key(bound) for label in classes]
    if words := [label for label in classes if not _is_number(label)]:
        fault = f" compares numbers, but the labels hold {listed(words)}. Leave those out with "
        raise InputError(Option("pos_label", pos_label), fault, Option("ignore_labels", ...))
    return pos_label, [_ORDERINGS[sign](float(label), float(bound)) for label in classes]


def are_positive(values: Array, pos_label: Label) -> Bools:
    """Which numbers are the positive class, or meet its condition."""
    condition = _CONDITION.fullmatch(pos_label) if isinstance(pos_label, str) else None
    sign, bound = condition.groups() if condition else ("==", pos_label)
    if not _is_number(bound):
        fault = ' must be a number here, or a condition such as ">=128".'
        raise InputError(Option("pos_label", pos_label), fault)
    return np.asarray(_ORDERINGS.get(sign, operator.eq)(values, float(bound)))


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
        alike = [label for label in classes if near_key(label) == near_key(positive)]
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
    condition = next((offer.value for offer in offers if offer.name == "pos_label"), None)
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
    pairs = combinations(reversed(classes[:MAX_OFFERS]), 2)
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
        likely = [infer_positive(usual)] if usual else classes[:MAX_OFFERS]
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
