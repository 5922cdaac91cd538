"""Results and messages on the terminal, with a flag in the place of each library option."""

import json
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cutline import progress
from cutline.atomic import commit
from cutline.cli.flags import OPTION_FLAGS, TruthFlags, spelling_of
from cutline.errors import InputError
from cutline.messages import Message, Offer, Option, Part, Wording
from cutline.report.summary import Summary, as_text, inert
from cutline.rules import Finding
from cutline.rules.codec import to_plain_object
from cutline.rules.record import merged

if TYPE_CHECKING:
    from cutline.report.result import Reportable, Result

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
    if option.value is None:
        return _flag_for(option.name)
    if option.value is ...:
        return f"{_flag_for(option.name)} VALUE"
    return shell_words(_flag_words(option.name, option.value))


def _flag_for(option: str) -> str:
    return spelling_of(option).partition("/")[0]


def _flag_words(option: str, value: object) -> list[str]:
    flag = _flag_for(option)
    if isinstance(value, bool) and not OPTION_FLAGS[option].metavar:
        return [flag if value else spelling_of(option).rpartition("/")[2]]
    if isinstance(value, dict):
        value = [f"{name}={setting}" for name, setting in value.items()]
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def shell_words(words: Iterable[str]) -> str:
    """Quoted for this system's shell. Windows' shells know double quotes only."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(
        word if re.fullmatch(r"[\w.:/\\=-]+", word) else '"' + word.replace('"', '""') + '"'
        for word in words
    )


def offer(message: Message) -> None:
    """Print the command again for each answer that a message has, ready to paste."""
    for choice in (part for part in message.parts if isinstance(part, Offer)):
        kept = (
            _without(_flag_for(choice.name), ARGUMENTS.get())
            if choice.replaces
            else ARGUMENTS.get()
        )
        say(f"  {shell_words(['cutline', *kept, *_flag_words(choice.name, choice.value)])}")


def _without(flag: str, words: Sequence[str]) -> list[str]:
    pairs = zip(["", *words], words, strict=False)
    return [word for before, word in pairs if flag not in (before, word.partition("=")[0])]


def say(*parts: Part) -> None:
    """Tell the user something on standard error."""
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
    """End a command: put its files in place, and print its result as text or as one JSON object.

    Grave findings came as warnings already.
    """
    commit()
    if as_json:
        findings = in_flag_words(summary.findings if findings is None else findings)
        _print(json.dumps(to_plain_object(content | {"findings": findings}), indent=2))
        return
    mild = merged(finding for finding in summary.findings if not finding.grave)
    sentences = list(map(for_command_line, summary.sentences))
    text = as_text(replace(summary, sentences=sentences, findings=in_flag_words(mild)))
    encoding = sys.stdout.encoding or "utf-8"
    _print(text.encode(encoding, "backslashreplace").decode(encoding))


def _print(text: str) -> None:
    progress.stop()
    print(text)


def present(result: "Result", flags: TruthFlags) -> None:
    """Write whatever files are wanted of a result, and print it."""
    summary = result.summary()
    write_extras(result, summary, flags)
    content = result.to_dict() if flags.as_json else {}
    show(summary, content, as_json=flags.as_json, findings=result.findings)


def write_extras(result: "Result", summary: Summary, flags: TruthFlags) -> None:
    """The report, and the table."""
    if flags.table:
        result.save_table(flags.table)
    if flags.report:
        write_page(result, summary, flags.report, flags.file)


def write_page(result: "Reportable", summary: Summary, path: Path, file: str) -> None:
    from cutline.report.result import Provenance, write_report

    if path.suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(f"--report writes HTML, so end {path} in .html.")
    data = "standard input" if file == "-" else Path(file).name
    write_report(
        result, summary, path, Provenance(data, shell_words(["cutline", *ARGUMENTS.get()]))
    )
