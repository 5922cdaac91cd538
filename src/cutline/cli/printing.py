"""Printing, with a flag in the place of each of the library's options."""

import json
import shlex
import sys
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from cutline import progress
from cutline.cli.flags import spelling_of
from cutline.display.blocks import Summary
from cutline.display.plain_text import as_text, inert
from cutline.messages import Message, Offer, Option, Part, Wording
from cutline.rules.codec import to_plain_object
from cutline.rules.record import Finding, merged

NOT_MET = 1
BAD_INPUT = 2
CRASHED = 3
# What a shell reports of a program that a closed pipe ended.
PIPE_CLOSED = 141
# Those of the running command, for reports and for commands that are offered.
ARGUMENTS: ContextVar[Sequence[str]] = ContextVar("arguments")


def for_command_line(message: str) -> str:
    """``pos_label="fraud"`` becomes --positive fraud. Text that is no `Message` stays as it is."""
    worded = Message(message).with_each(Wording, lambda wording: wording.command_line)
    return str(worded.with_each(Option, _as_flag))


def _as_flag(option: Option) -> str:
    flag = spelling_of(option.name).partition("/")[0]
    if option.value is None or option.value is True:
        return flag
    return f"{flag} {'VALUE' if option.value is ... else shlex.quote(str(option.value))}"


def offer(message: Message) -> None:
    """Print the command again for each answer that a message has, ready to paste."""
    for choice in (part for part in message.parts if isinstance(part, Offer)):
        flag = spelling_of(choice.name)
        value = str(choice.value)
        answer = [f"{flag}={value}"] if value.startswith("-") else [flag, value]
        say(f"  {shlex.join(['cutline', *ARGUMENTS.get(), *answer])}")


def say(*parts: Part) -> None:
    """Tell the user something on standard error."""
    with progress.paused():
        print(inert(for_command_line(Message(*parts))), file=sys.stderr)


def in_flag_words(findings: Sequence[Finding]) -> list[Finding]:
    """With their remedies as flags."""
    return [replace(f, message=for_command_line(f.worded or f.message)) for f in findings]


def show(
    summary: Summary,
    content: dict[str, Any],
    *,
    as_json: bool,
    findings: Sequence[Finding] | None = None,
) -> None:
    """Print a result as text or as one JSON object. Grave findings came as warnings already."""
    if as_json:
        findings = in_flag_words(summary.findings if findings is None else findings)
        _print(json.dumps(to_plain_object(content | {"findings": findings}), indent=2))
        return
    mild = merged(finding for finding in summary.findings if not finding.grave)
    text = as_text(replace(summary, findings=in_flag_words(mild)))
    encoding = sys.stdout.encoding or "utf-8"
    _print(text.encode(encoding, "backslashreplace").decode(encoding))


def _print(text: str) -> None:
    with progress.paused():
        print(text)
