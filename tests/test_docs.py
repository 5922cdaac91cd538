"""The examples in the README and the docs run, and their links lead somewhere."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
RUNNABLE = re.compile(r"^(cutline |python examples/|```python)", re.MULTILINE)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if RUNNABLE.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, run, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program == "cutline":
                result = run(*arguments)
                assert result.status == 0, result.err
            elif line.startswith("python examples/"):
                runpy.run_path(arguments[0])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_shows_what_the_demo_prints(run):
    out = run("tune", ROOT / "examples/scores.csv", "--label", "label", "--score", "score").out
    assert "\n".join(out.splitlines()[:5]) in (ROOT / "README.md").read_text("utf-8")


def test_every_finding_is_documented():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    codes = set(re.findall(r'(?:Finding|Caution|about_labels)\(\s*"(\w+)"', source)) | {
        "few_negatives",
        "edited",
    }
    page = (ROOT / "docs/findings.md").read_text("utf-8")
    assert codes == set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE))
