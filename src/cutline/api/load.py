"""`load`: a saved rule, model or plan. A file is only parsed as JSON, so loading runs no code."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

from cutline.atomic import will_read
from cutline.errors import InputError, one_of
from cutline.messages import quoted
from cutline.rules import BaseRule
from cutline.rules.base import FORMAT, KINDS, VERSION
from cutline.rules.codec import DamageError, parse_json
from cutline.rules.record import without_checksum

if TYPE_CHECKING:
    from cutline.active.plan import Plan

SavedT = TypeVar("SavedT", bound="BaseRule | Plan")
_NOUNS = {"BaseRule": "rule", "Plan": "plan for labelling"}

T = TypeVar("T")
LARGEST_FILE = 256 * 2**20


def _read_plan(content: Any) -> "Plan":
    """Imported here, so that loading a rule loads nothing that plans need."""
    from cutline.active.plan import Plan

    return Plan._from_dict(content)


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
    readers: dict[str, Callable[[Any], BaseRule | Plan]] = {"plan": _read_plan}
    readers |= {name: rule._from_dict for name, rule in KINDS.items()}
    saved = read_saved(path, readers)
    if kind is not None and not isinstance(saved, kind):
        held, wanted = (_NOUNS.get(cls.__name__, cls.__name__) for cls in (type(saved), kind))
        raise InputError(f"{path} holds a {held}, where a {wanted} is needed. Name another file.")
    return saved


def load_rule(path: str | os.PathLike[str]) -> BaseRule:
    """`load`, for a command that can use any rule but no plan."""
    return load(path, BaseRule)  # type: ignore[type-abstract]  # Only its subclasses are made.


def read_saved(path: str | os.PathLike[str], kinds: Mapping[str, Callable[[Any], T]]) -> T:
    """What a file holds. ``kinds`` has the reader of each kind that may be in it."""
    text = _read(Path(path))
    try:
        content = parse_json(text)
        version = _version(content)
        if version <= VERSION:
            kind = one_of("kind", content.pop("kind", None), list(kinds))
            return kinds[kind](without_checksum(content, version))
    except (DamageError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or is no Cutline rule or plan: {str(error).rstrip('.')}. "
            "Restore it from a copy, or tune again."
        ) from None
    raise InputError(
        f"{path} is in format version {quoted(version)}, newer than this Cutline reads "
        f"({VERSION}). Upgrade Cutline."
    )


def _read(path: Path) -> bytes:
    will_read(path)
    try:
        with path.open("rb") as file:
            content = b"" if path.stat().st_size > LARGEST_FILE else file.read(LARGEST_FILE)
            too_large = bool(file.read(1))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if too_large:
        raise InputError(f"{path} is over {LARGEST_FILE >> 20} MB, the limit for a rule file.")
    return content


def _version(content: object) -> int:
    """Takes the format's name and version out of a file's content."""
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise DamageError(f'it lacks "format": "{FORMAT}"')
    version = content.pop("version", None)
    if type(version) is not int or version < 1:
        raise DamageError(f"version cannot be {quoted(version)}")
    return version
