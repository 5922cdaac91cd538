"""`load`: a saved rule, model or plan."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from cutline.errors import InputError
from cutline.rules import BaseRule
from cutline.rules.loading import KINDS, read_saved

if TYPE_CHECKING:
    from cutline.api.sample import Plan

SavedT = TypeVar("SavedT", bound="BaseRule | Plan")
_NOUNS = {"BaseRule": "rule", "Plan": "plan for labelling"}


def _read_plan(content: Any) -> "Plan":
    """Imported here, so that loading a rule loads nothing that plans need."""
    from cutline.api.sample import Plan

    return Plan.from_dict(content)


_READERS: dict[str, Callable[[Any], "BaseRule | Plan"]] = {
    "plan": _read_plan,
    **{name: kind.from_dict for name, kind in KINDS.items()},
}


@overload
def load(path: str | os.PathLike[str]) -> BaseRule: ...
@overload
def load(path: str | os.PathLike[str], kind: type[SavedT]) -> SavedT: ...
def load(
    path: str | os.PathLike[str], kind: type[SavedT] | None = None
) -> "BaseRule | Plan | SavedT":
    """Read a rule, a model or a plan written by ``save`` or by the command line.

    The file is only parsed as JSON, so loading runs no code. Every older format opens.

    Parameters
    ----------
    path : str or path-like
        The file.
    kind : type, optional
        What it must hold, such as `Plan`. Without this, a type checker assumes a rule.

    Returns
    -------
    BaseRule or Plan
        Of the kind that was saved, such as `Rule` or `TableModel`.

    Raises
    ------
    InputError
        If the file is missing, damaged, or in a newer format than this Cutline knows.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cutline.Rule(0.37).save(f"{folder}/rule.json")
    ...     cutline.load(f"{folder}/rule.json")
    <Rule: flag when score >= 0.37>
    """
    saved = read_saved(path, _READERS)
    if kind is not None and not isinstance(saved, kind):
        found, wanted = (_NOUNS.get(each.__name__, each.__name__) for each in (type(saved), kind))
        raise InputError(f"{path} holds a {found}, where a {wanted} is needed. Name another file.")
    return saved


def load_rule(path: str | os.PathLike[str]) -> BaseRule:
    """`load`, for a command that can use any rule but no plan."""
    return load(path, BaseRule)  # type: ignore[type-abstract]  # Only its subclasses are made.
