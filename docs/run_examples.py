"""Run a page's examples, and write what they print into it: python docs/run_examples.py PAGE...

A text block that follows an example at once is its output. One that ends in "..." keeps its length.
It needs only Cutline, so it also runs the tutorial where Cutline is installed without its checkout.
"""

import io
import re
import runpy
import shlex
import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

from cutline.cli.app import main

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
EXAMPLE = re.compile(
    r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE
)


def run_commands(code):
    for line in code.replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True) or [None]
        if program == "cutline":
            try:
                main(arguments)
            except SystemExit as ending:
                assert not ending.code, line
        elif line.startswith("python examples/"):
            runpy.run_path(arguments[0])


def with_outputs(text):
    """The page, with each output as it is now. The examples run in the current folder."""
    names = {}

    def rerun(match):
        language, code, shown = match.groups()
        with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)) as out:
            exec(code, names) if language == "python" else run_commands(code)
        if shown is None:
            return match[0]
        lines = out.buffer.getvalue().decode().splitlines()
        if shown.endswith("...\n"):
            lines = [*lines[: shown.count("\n") - 1], "..."]
        printed = "".join(f"{line}\n" for line in lines)
        return f"```{language}\n{code}```\n\n```text\n{printed}```\n"

    return EXAMPLE.sub(rerun, text)


def in_a_fresh_folder(text):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if EXAMPLES.is_dir():
            shutil.copytree(EXAMPLES, "examples")
        return with_outputs(text)


if __name__ == "__main__":
    for page in map(Path, sys.argv[1:]):
        page.write_text(in_a_fresh_folder(page.read_text("utf-8")), "utf-8")
