"""Strict JSON, and conversion between it and frozen dataclasses, led by their annotations.

A repeated key is an error, since all but its last value would be lost. The parser is the standard
library's, so that loading a rule needs no other package.
"""

import dataclasses
import json
import math
import re
import sys
from collections.abc import Callable, Collection, Mapping
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from cutline.measures import Counts
from cutline.measures.counts import CELLS
from cutline.messages import listed, quoted

# JSON has no such numbers, so they are written as text.
_NON_FINITE = ("inf", "-inf", "nan")


# A field's metadata, if older files lack it. It then takes its default, which is their migration.
ADDED_LATER = {"added later": True}


def parse_json(text: str | bytes, parse_float: Callable[[str], object] = float) -> Any:
    """One JSON value. Whatever is wrong with the text is raised as a `ValueError`."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats, parse_float=parse_float)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        raise ValueError("an object repeats a key")
    return content


class DamageError(Exception):
    """A JSON value is not what the format says it must be."""


def to_plain(value: Any) -> Any:
    """Anything made of dataclasses, arrays and containers, as strict JSON values."""
    if hasattr(value, "to_dict"):
        return to_plain(value.to_dict())
    if dataclasses.is_dataclass(value):
        return {f.name: to_plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        return to_plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    is_non_finite = isinstance(value, float) and not math.isfinite(value)
    return str(value) if is_non_finite or isinstance(value, str) else value


def to_plain_object(content: Mapping[str, object]) -> dict[str, Any]:
    """`to_plain`, for a JSON object."""
    return {key: to_plain(value) for key, value in content.items()}


def decode_fields(
    value: Any, kinds: dict[str, Any], where: str = "", optional: Collection[str] = ()
) -> dict[str, Any]:
    """An object with exactly these keys, each of its kind."""
    if not isinstance(value, dict):
        raise DamageError(f"{where or 'it'} must be an object")
    if missing := [key for key in kinds if key not in value and key not in optional]:
        raise DamageError(f"{where or 'it'} lacks {listed(missing)}")
    if unknown := [key for key in value if key not in kinds]:
        raise DamageError(f"{where or 'it'} has the unknown field {listed(unknown)}")
    prefix = f"{where}." if where else ""
    return {key: decode(item, kinds[key], prefix + key) for key, item in value.items()}


def decode(value: Any, kind: Any, where: str) -> Any:
    """One JSON value as the annotated kind."""
    if isinstance(value, int | float) and not abs(value) <= sys.float_info.max:
        raise DamageError(f"{where} is not a JSON number that fits a float")
    origin = get_origin(kind)
    parts = get_args(kind)
    if origin in (Union, UnionType):
        return _decode_union(value, parts, where)
    if origin is tuple and isinstance(value, list):
        kinds = [parts[0]] * len(value) if parts[-1] is Ellipsis else parts
        if len(kinds) == len(value):
            return tuple(decode(value[i], k, f"{where}[{i}]") for i, k in enumerate(kinds))
    elif origin is Literal:
        if any(type(value) is type(part) and value == part for part in parts):
            return value
    elif kind is Counts:
        return Counts(**decode_fields(value, dict.fromkeys(CELLS, int | float), where))
    elif hasattr(kind, "_from_dict"):
        return kind._from_dict(value, where)
    elif isinstance(kind, type) and dataclasses.is_dataclass(kind):
        optional = [f.name for f in dataclasses.fields(kind) if f.metadata == ADDED_LATER]
        return kind(**decode_fields(value, get_type_hints(kind), where, optional))
    elif kind is float and (value in _NON_FINITE or type(value) is int):
        return float(value)
    elif type(value) is kind:
        return value
    raise DamageError(f"{where} cannot be {quoted(value)}")


def _decode_union(value: Any, kinds: tuple[Any, ...], where: str) -> Any:
    if type(value) in kinds:
        return value
    *others, last = (kind for kind in kinds if kind is not NoneType)
    for kind in others:
        try:
            return decode(value, kind, where)
        except DamageError:
            continue
    return decode(value, last, where)


def for_loggers(numbers: Mapping[str, object], prefix: str) -> dict[str, float]:
    """The finite ones."""
    return {
        name_for_loggers(name, prefix): float(value)
        for name, value in numbers.items()
        if isinstance(value, int | float) and math.isfinite(value)
    }


def name_for_loggers(name: str, prefix: str) -> str:
    """In the characters that MLflow accepts too."""
    # A closing bracket takes the underscore after it along, or "cost(fp=5)_low" would get two.
    return prefix + re.sub(r"[^\w./-]+_?", "_", name.replace("@", "_at_")).strip("_")
