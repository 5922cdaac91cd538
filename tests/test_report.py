"""Plots, and the report in a real browser."""

import shutil

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import cutline
from tests import oracle
from tests.samples import gaussian

HOSTILE = "<img src=x onerror=\"document.title='run'\"></script>$\\x$ 分"
PLOTS = ["measure", "precision_recall", "roc", "scores", "reliability"]


@pytest.mark.parametrize("name", PLOTS)
def test_plots_use_the_given_axes_and_thin_their_points(name):
    ax = Figure().subplots()
    assert getattr(cutline.plot, name)(cutline.evaluate(*gaussian(50_000), 0.3), ax=ax) is ax
    assert 0 < max(len(line.get_xydata()) for line in ax.lines) < 400


def test_the_chosen_point_is_the_rules():
    result = cutline.evaluate(*gaussian(50_000), 0.3)
    point = cutline.plot.precision_recall(result, ax=Figure().subplots()).lines[1].get_xydata()
    assert point.tolist() == [[result["recall"].value, result["precision"].value]]


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
@pytest.mark.parametrize(
    ("truth", "scores"), [([0, 1], [1, 1]), ([0, 0], [0.1, 0.7]), ([0, 1, 1], [-1e30, 0, 1e30])]
)
def test_degenerate_input_still_gets_a_report(truth, scores, tmp_path):
    cutline.save_report(cutline.evaluate(truth, scores, 0.5), tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("<img") == 4


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page(viewport={"width": 380, "height": 800})
        browser.close()


@pytest.mark.parametrize(
    "command",
    [
        ["tune"],
        ["tune", "--no-validate"],
        ["evaluate", "--threshold", 0.3],
        ["compare", "--score", "b"],
    ],
    ids=str,
)
def test_report_in_a_browser(command, page, run, tmp_path):
    truth, scores = gaussian(800)
    table = {"label": np.where(truth, HOSTILE, "ok"), HOSTILE: scores, "b": scores.round(1)}
    pl.DataFrame(table).write_csv(file := tmp_path / "scores.csv")
    options = "--score", HOSTILE, "--positive", HOSTILE, "--report", tmp_path / "report.html"
    assert run(command[0], file, *options, *command[1:]).status == 0
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "report.html").as_uri())

    assert HOSTILE in page.inner_text("h1")
    assert page.evaluate("[...document.images].every(i => i.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    explorer = page.locator(".explorer").first
    before = explorer.inner_text()
    explorer.locator("input").fill("100")
    tp, fp, fn, tn = oracle.counts_of(
        truth, scores >= float(explorer.locator("output").inner_text().split()[-1])
    )
    f1 = f"{float(oracle.exact_value('f1', (tp, fp, fn, tn))):.3f}"
    assert explorer.locator("dd").all_inner_texts()[:5] == [*map(str, (tp, fn, fp, tn)), f1]
    assert explorer.inner_text() != before
    explorer.locator("button").click()
    assert explorer.inner_text() == before
    assert (errors, [url for url in requests if not url.startswith("data:")]) == ([], [page.url])
