"""JSON in which a repeated key is an error, since all but its last value would be lost.

This is the standard library's parser, so that loading a rule needs no other package.
"""

import json
from collections.abc import Callable
from typing import Any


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
