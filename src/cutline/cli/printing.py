"""Printing, with a flag in the place of each of the library's options."""

import json
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cutline.api.save_report import Reportable, write_report
from cutline.cli.flags import TruthFlags, spelling_of
from cutline.display.blocks import Summary
from cutline.display.plain_text import as_text, inert
from cutline.messages import Message, Offer, Option, Part, Wording
from cutline.rules.codec import to_plain_object

NOT_MET = 1
BAD_INPUT = 2
CRASHED = 3
# What a shell reports of a program that a closed pipe ended.
PIPE_CLOSED = 141


def for_command_line(message: str) -> str:
    """``pos_label="fraud"`` becomes --positive fraud. Text that is no `Message` stays as it is."""
    worded = Message(message).with_each(Wording, lambda wording: wording.command_line)
    return str(worded.with_each(Option, _as_flag))


def _as_flag(option: Option) -> str:
    flag = spelling_of(option.name).partition("/")[0]
    if option.value is None or option.value is True:
        return flag
    return f"{flag} {'VALUE' if option.value is ... else shlex.quote(str(option.value))}"


def offer(message: Message, arguments: Sequence[str]) -> None:
    """Print the command again for each answer that a message has, ready to paste."""
    for choice in (part for part in message.parts if isinstance(part, Offer)):
        flag = spelling_of(choice.name)
        value = str(choice.value)
        answer = [f"{flag}={value}"] if value.startswith("-") else [flag, value]
        say(f"  {shlex.join(['cutline', *arguments, *answer])}")


def say(*parts: Part) -> None:
    """Tell the user something on standard error."""
    print(inert(for_command_line(Message(*parts))), file=sys.stderr)


def in_flag_words(summary: Summary) -> Summary:
    """The summary with its findings' remedies as flags."""
    findings = [
        replace(f, message=for_command_line(f.worded or f.message)) for f in summary.findings
    ]
    return replace(summary, findings=findings)


def show(summary: Summary, content: dict[str, Any], *, as_json: bool) -> None:
    """Print a result as text or as one JSON object. Grave findings came as warnings already."""
    summary = in_flag_words(summary)
    if as_json:
        print(json.dumps(to_plain_object(content | {"findings": summary.findings}), indent=2))
        return
    text = as_text(replace(summary, findings=[f for f in summary.findings if not f.grave]))
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def present(result: Reportable, flags: TruthFlags) -> None:
    """Write a result's report if one is wanted, and print it."""
    summary = result.summary()
    if flags.report:
        write_report(result, in_flag_words(summary), flags.report)
    show(summary, result.to_dict(), as_json=flags.as_json)
