"""Noticing that a rule's file was edited, so that its record describes another rule."""

import json
import zlib
from typing import Any

EDITED = {
    "code": "edited",
    "message": (
        "The rule's file was edited after tuning, so its figures and any guarantee were for "
        "another rule. Evaluate it for its own."
    ),
    "grave": False,
}


def checksum_of(content: dict[str, Any]) -> int:
    """Of what decides. Another program may reorder the keys, or write 1.0 as 1."""
    decision = json.loads(json.dumps(content), object_hook=_without_record, parse_int=float)
    return zlib.crc32(json.dumps(decision, sort_keys=True).encode())


def _without_record(content: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in content.items() if key != "tuning"}


def unsealed(content: dict[str, Any]) -> dict[str, Any]:
    """A file's content without its checksum. If that does not fit, each record says so."""
    rest = {key: value for key, value in content.items() if key != "checksum"}
    if content.get("checksum") in (None, checksum_of(rest)):
        return rest
    return dict(json.loads(json.dumps(rest), object_hook=_marked))


def _marked(content: dict[str, Any]) -> dict[str, Any]:
    if isinstance(content.get("tuning"), dict):
        lost = dict.fromkeys(("guarantee", "cost_ratio", "summary"))
        content["tuning"] |= lost | {"findings": [EDITED]}
    return content
