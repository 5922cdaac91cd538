"""Cutline's errors and its warning, and checks of single options."""

import sys
import warnings
from collections.abc import Callable, Sequence
from numbers import Integral
from types import FrameType
from typing import Self, TypeVar

from cutline.messages import Message, Option, Part, Row, listed, quoted

T = TypeVar("T")


class _Explained(Exception):
    """Made from the parts of a `Message`."""

    def __init__(self, *parts: Part) -> None:
        self.message = Message(*parts)
        super().__init__(self.message)

    def with_rows(self, place: Callable[[int], Part]) -> Self:
        """The same error, with each row's index put another way, such as by line number."""
        return type(self)(self.message.with_each(Row, lambda row: place(row.index)))


class InputError(_Explained, ValueError):
    """The data or an option cannot be used. The message names the cause and the remedy.

    Examples
    --------
    >>> cutline.tune([0, 1], [0.2, 0.9], "recal")
    Traceback (most recent call last):
    cutline.errors.InputError: Unknown measure "recal". Did you mean "recall"?
    """


class OneClassError(InputError):
    """The rows lack a class. A resample that does is passed over."""


class ReversedScoresError(InputError):
    """The scores clearly run against the direction of flagging."""


class ManyClassesError(InputError):
    """One score came with more than two classes."""


class OneClusterError(InputError):
    """All rows belong together. One segment of many may, and is then resampled by row."""


class NoSplitError(InputError):
    """All the rows give a rule, but no split of them does."""


class NeedsMemoryError(InputError):
    """A lazy frame cannot answer this. The command line then collects the file."""


class InfeasibleError(_Explained, ValueError):
    """No threshold meets the requirements. The message gives the best attainable value.

    Examples
    --------
    >>> cutline.tune([1, 0, 1], [0.1, 0.9, 0.5], subject_to="precision>=0.9")
    Traceback (most recent call last):
    cutline.errors.InfeasibleError: No threshold meets precision>=0.9: the best attainable ...
    """

    # Whether more rows would help, and the message has yet to say how many. A search that knows
    # gives a factor, since its own rows may be only a part of the user's. The factor is computed
    # on demand: that takes several searches, and most refusals of a key or a fold are never read.
    _lacks_size = False
    _times_as_many: Callable[[], float] | None = None


class CutlineWarning(_Explained, UserWarning):
    """A grave finding: the result is correct, but probably not what was wanted.

    Attributes
    ----------
    code : str or None
        The `Finding`'s code. None for a warning of ``predict``, which has no result to hold one.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     rule = cutline.tune([0, 1, 0, 0], [0.2, 0.4, 0.6, 0.8], "accuracy")
    >>> caught[0].message.code
    'flags_nothing'
    """

    code: str | None = None


class ScaleWarning(CutlineWarning):
    """Scores seem to be on another scale. A caller that decides in batches can check once."""


class WrongScaleWarning(ScaleWarning):
    """They almost surely are. ``predict`` must still decide, but a command can refuse."""


def warn(
    message: str, code: str | None = None, kind: type[CutlineWarning] = CutlineWarning
) -> None:
    """Issue a `CutlineWarning` at the line of the user's call."""
    frame: FrameType | None = sys._getframe()
    depth = 1
    # The public functions are wrapped in a context manager, which shows their progress.
    ours = "cutline.", "contextlib"
    while frame is not None and frame.f_globals.get("__name__", "").startswith(ours):
        frame = frame.f_back
        depth += 1
    warning = kind(message)
    warning.code = code
    warnings.warn(warning, stacklevel=depth)


def one_of(name: str, value: object, choices: Sequence[T]) -> T:
    """Return an option's value if it is among its choices."""
    if not isinstance(value, str | int | float) or value not in choices:
        raise must_be(name, listed(choices, last="or"), value)
    return choices[choices.index(value)]


def whole_number(name: str, value: object, least: int = 0) -> int:
    """Return an option's value if it is an integer of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise must_be(name, f"a whole number, {least} or more", value)
    return int(value)


def share(name: str, value: object) -> float:
    """Return an option's value if it lies strictly between 0 and 1."""
    if isinstance(value, str) or not hasattr(value, "__float__") or not 0 < float(value) < 1:
        raise must_be(name, "a number between 0 and 1", value)
    return float(value)


def must_be(name: str, requirement: str, value: object) -> InputError:
    """The one shape of error for an option: its name, the requirement, the value received."""
    return InputError(Option(name), f" must be {requirement}; got {quoted(value)}.")
