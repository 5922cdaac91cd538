"""Reading a saved file. The file is only ever parsed as JSON, so loading runs no code."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from cutline.atomic import will_read
from cutline.errors import InputError, one_of
from cutline.messages import quoted
from cutline.rules.bands import Bands
from cutline.rules.base import FORMAT, VERSION, BaseRule
from cutline.rules.by_cost import CostRule
from cutline.rules.classes import ClassRule
from cutline.rules.codec import DamageError
from cutline.rules.combined import CombinedRule
from cutline.rules.grades import GradeRule
from cutline.rules.groups import GroupRule
from cutline.rules.labels import LabelRule, RowRule
from cutline.rules.model import TableModel
from cutline.rules.seal import unsealed
from cutline.rules.threshold import Rule
from cutline.strict_json import parse_json

T = TypeVar("T")
LARGEST_FILE = 256 * 2**20
_ON_ONE_SCORE = Rule, GroupRule, Bands, GradeRule
_OTHERS = CombinedRule, CostRule, LabelRule, RowRule, ClassRule, TableModel
KINDS: dict[str, type[BaseRule]] = {kind.kind: kind for kind in (*_ON_ONE_SCORE, *_OTHERS)}


def read_saved(path: str | os.PathLike[str], kinds: Mapping[str, Callable[[Any], T]]) -> T:
    """What a file holds. ``kinds`` has the reader of each kind that may be in it."""
    text = _read(Path(path))
    try:
        content = parse_json(text)
        version = _version(content)
        if version <= VERSION:
            kind = one_of("kind", content.pop("kind", None), list(kinds))
            return kinds[kind](unsealed(content))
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
