"""Printing, with the library's option names turned into flags."""

import json
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from cutline.atomic import write_text
from cutline.display.blocks import Summary
from cutline.display.plain_text import as_text, inert
from cutline.report.page import page
from cutline.rules.codec import encode

NOT_MET, BAD_INPUT = 1, 2

_FLAGS = {"pos_label": "positive", "sample_weight": "weight", "ignore_labels": "ignore-label"}
_OPTION = re.compile(r"`([a-z_]+)(?:=([^`]*))?`")


def with_flags(message: str) -> str:
    """`pos_label="fraud"` becomes --positive fraud."""

    def flag(option: re.Match[str]) -> str:
        name, value = _FLAGS.get(option[1], option[1].replace("_", "-")), option[2]
        if value in (None, "True"):
            return f"--{name}"
        return f"--{name} {'VALUE' if value == '[...]' else shlex.quote(value.strip(chr(34)))}"

    return _OPTION.sub(flag, message)


def say(message: str) -> None:
    """Tell the user something on standard error."""
    print(inert(with_flags(message)), file=sys.stderr)


def in_flag_words(summary: Summary) -> Summary:
    """The summary with its findings' remedies as flags."""
    return replace(
        summary, findings=[replace(f, message=with_flags(f.message)) for f in summary.findings]
    )


def write_report(path: Path | None, result: Any, summary: Summary) -> None:
    """Write the HTML report, if one was asked for."""
    if path is not None:
        write_text(path, page(result, in_flag_words(summary)))


def show(summary: Summary, content: dict[str, Any], *, as_json: bool) -> None:
    """Print a result as text or as one JSON object. Grave findings go to standard error."""
    for finding in summary.findings:
        if finding.grave:
            say(f"Warning [{finding.code}]: {finding.message}")
    summary = in_flag_words(summary)
    if as_json:
        print(json.dumps(encode(content | {"findings": summary.findings}), indent=2))
        return
    text = as_text(replace(summary, findings=[f for f in summary.findings if not f.grave]))
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
