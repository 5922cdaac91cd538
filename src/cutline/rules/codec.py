"""Strict conversion between frozen dataclasses and JSON values, led by their annotations."""

import dataclasses
import math
import sys
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from cutline.errors import listed, quoted
from cutline.measures.counts import CELLS, Counts

# JSON has no such numbers, so they are written as text.
_NON_FINITE = ("inf", "-inf", "nan")


class DamageError(Exception):
    """A JSON value is not what the format says it must be."""


def encode(value: Any) -> Any:
    """Anything made of dataclasses, arrays and containers, as strict JSON values."""
    if hasattr(value, "to_dict"):
        return encode(value.to_dict())
    if dataclasses.is_dataclass(value):
        return {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        return encode(value.tolist())
    if isinstance(value, dict):
        return {str(key): encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def decode_fields(value: Any, kinds: dict[str, Any], where: str = "") -> dict[str, Any]:
    """An object with exactly these keys, each of its kind."""
    if not isinstance(value, dict):
        raise DamageError(f"{where or 'it'} must be an object")
    if missing := [key for key in kinds if key not in value]:
        raise DamageError(f"{where or 'it'} lacks {listed(missing)}")
    if unknown := [key for key in value if key not in kinds]:
        raise DamageError(f"{where or 'it'} has the unknown field {listed(unknown)}")
    prefix = f"{where}." if where else ""
    return {key: decode(value[key], kind, prefix + key) for key, kind in kinds.items()}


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
    elif hasattr(kind, "from_dict"):
        return kind.from_dict(value, where)
    elif isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**decode_fields(value, get_type_hints(kind), where))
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
