"""The examples in the README and the docs run, and their links lead somewhere."""

import re
from pathlib import Path

import pytest

from docs.run_examples import in_a_fresh_folder

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# The reference is made with the site, whose build checks the links to it.
PAGES = [page for page in PAGES if page.name != "reference.md"]
RUNNABLE = re.compile(r"^(cutline |python examples/|```python)", re.MULTILINE)


@pytest.mark.filterwarnings("ignore:The rule has flagged .* was expected:cutline.CutlineWarning")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if RUNNABLE.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run_and_print_what_is_shown(page):
    text = page.read_text("utf-8")
    assert in_outline(in_a_fresh_folder(text)) == in_outline(text), "Run: make examples"


def in_outline(text):
    """Other versions of scikit-learn and NumPy fit slightly other models, so digits may differ."""
    return re.sub(r"-?\d[\d.,]*(e-?\d+)?", "0", re.sub(r" +", " ", text)).splitlines()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        if target.name == "reference.md":
            continue
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_shows_what_the_demo_prints(run):
    out = run(
        "tune",
        ROOT / "examples/scores.csv",
    ).out
    assert "\n".join(out.splitlines()[:5]) in (ROOT / "README.md").read_text("utf-8")


def test_every_finding_is_documented():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    codes = set(re.findall(r'(?:Finding|Caution|about_labels)\(\s*"(\w+)"', source)) | {
        "few_negatives",
        "few_positives",
        "edited",
        "scores_moved",
        "prevalence_moved",
    }
    page = (ROOT / "docs/findings.md").read_text("utf-8")
    assert codes == set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE))
