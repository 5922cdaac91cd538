"""Plots, and the report in a real browser."""

import io
import json
import re
import shutil
from datetime import date

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from pypdf import PdfReader

import cutline
from tests import oracle, reports
from tests.samples import gaussian

HOSTILE = "<img src=x onerror=\"document.title='run'\"></script>$\\x$ 分"
PLOTS = ["measure", "precision_recall", "roc", "scores", "reliability", "decision_curve"]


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
    assert "<figure>" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", PLOTS)
def test_plots_overlay_with_a_legend_and_take_styles(name):
    ax = Figure().subplots()
    draw = getattr(cutline.plot, name)
    draw(cutline.evaluate(*gaussian(500), 0.3), ax=ax, label="old")
    draw(cutline.evaluate(*gaussian(500, seed=1), 0.3), ax=ax, label="$new", linestyle="--")
    legend = " ".join(text.get_text() for text in ax.get_legend().get_texts())
    assert "old" in legend
    assert "$new" in legend
    assert {cutline.plot.BLUE, cutline.plot.ORANGE} <= {line.get_color() for line in ax.lines}
    ax.figure.savefig(io.BytesIO())


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result's report on a phone. It must stay silent, and ask the network for nothing."""
    page = browser.new_page(viewport={"width": 380, "height": 800})
    noise = []
    page.on("request", lambda request: noise.append(request.url))
    for event in ("pageerror", "console"):
        page.on(event, lambda message: noise.append(message))

    def opened(result=None):
        if result is not None:
            cutline.save_report(result, tmp_path / "report.html", data_name=HOSTILE)
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield opened
    assert {url.partition("#")[0] for url in noise} == {(tmp_path / "report.html").as_uri()}
    page.close()


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
@pytest.mark.parametrize("kind", reports.results())
def test_every_kind_in_a_browser(kind, opened):
    page = opened(reports.results(lambda name: name + HOSTILE)[kind]())
    text = page.inner_text("main")
    assert HOSTILE in text
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert page.locator("figure:visible").count() > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert not re.search(r"--\w|`|\b[a-z0-9]+_[a-z]+\b|\bnan\b", text)
    for explorer in page.locator(".explorer").all():
        if explorer.get_attribute("open") is None:
            explorer.locator("summary").first.press("Enter")
        before = explorer.inner_text()
        explorer.locator("[type=range]").press("Home")
        assert explorer.inner_text() != before
        explorer.locator("button").press("Space")
        assert explorer.inner_text() == before
    for table in page.locator("table:has(button)").all():
        for order in (sorted, lambda values: sorted(values, reverse=True)):
            table.locator("th button").nth(2).press("Enter")
            cells = table.locator("tbody td:nth-child(3)").all_inner_texts()
            values = [float(cell.replace(",", "").rstrip("%")) for cell in cells]
            assert values == order(values)


def test_the_slider_moves_the_figures_and_the_plots_and_tells_of_a_broken_requirement(opened):
    truth, scores = gaussian(800)
    page = opened(
        cutline.validate(truth, scores, "recall", subject_to="precision>=0.8", method="exact")
    )
    markers = "[...document.querySelectorAll('.marker')].map(m => m.getAttribute('transform'))"
    before = page.evaluate(markers)
    assert "keeps to precision of at least 80%" in page.inner_text("[role=status]")
    assert page.locator("path.broken").count() == 2
    page.locator("[type=range]").fill("50")
    tp, fp, fn, tn = oracle.counts_of(truth, scores >= float(page.inner_text("output").split()[-1]))
    assert page.locator("dd").all_inner_texts()[:5] == [
        *map(str, (tp, fn, fp, tn)),
        f"{float(tp / (tp + fn)):.0%}",
    ]
    assert "breaks the requirement" in page.inner_text("[role=status]")
    assert all(old != new for old, new in zip(before, page.evaluate(markers), strict=True))


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_text(name).first.click()
    return download.value.path()


def type_threshold(page, text):
    page.get_by_label("Threshold", exact=True).fill(text)
    page.keyboard.press("Enter")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("command", [["tune"], ["evaluate", "--threshold", 0.2]], ids=str)
def test_a_typed_threshold_can_be_taken_away(command, sign, opened, run, folder):
    truth, scores = gaussian(30_000)
    pl.DataFrame({"label": truth, "risk": scores if sign > 0 else 1 - scores}).write_csv("f.csv")
    way = ["--direction", "higher" if sign > 0 else "lower", "--score", "risk"]
    run(command[0], "f.csv", "--report", "report.html", *way, *command[1:])
    page = opened()
    type_threshold(page, "0.5")
    page.reload()
    assert page.inner_text("output") == f"Flag when risk {'>' if sign > 0 else '<'}= 0.5"
    tiles = [int(text.replace(",", "")) for text in page.locator("dd").all_inner_texts()[:4]]
    shutil.copy(downloaded(page, "Download this rule"), "rule.json")
    assert run("apply", "rule.json", "f.csv", "-o", "out.csv").status == 0
    tp, fp, fn, tn = oracle.counts_of(truth, pl.read_csv("out.csv")["decision"].to_numpy())
    assert tiles == [tp, fn, fp, tn]
    watch = run("monitor", "rule.json", "f.csv", "--json").json
    assert (watch["alarm"], watch["flagged"], watch["shift"]) == (False, tp + fp, pytest.approx(0))
    stops = json.loads(page.get_attribute(".explorer", "data-stops"))
    assert max(len(stop["threshold"]) for stop in stops) <= 10


def test_a_trained_model_is_downloaded_whole(opened, run, folder):
    truth, scores = gaussian(600)
    pl.DataFrame({"label": truth, "x": scores}).write_csv("f.csv")
    run("train", "f.csv", "--report", "report.html", "--resamples", 20)
    page = opened()
    type_threshold(page, "0.4")
    model = cutline.load(downloaded(page, "Download this rule"))
    assert (type(model), model.threshold, model.findings) == (cutline.TableModel, 0.4, ())


def test_a_guarantee_leads_the_page_and_is_lost_by_sliding(opened):
    wanted = {"subject_to": "precision>=0.7", "guarantee": 0.9, "n_resamples": 20}
    page = opened(cutline.validate(*gaussian(5000), "recall", **wanted))
    assert "guaranteed to hold on new rows" in page.inner_text("header")
    assert cutline.load(downloaded(page, "Download this rule")).tuning.guarantee == 0.9
    page.locator("[type=range]").press("ArrowRight")
    assert page.inner_text("[role=status].broken").startswith("The guarantee is lost")
    assert cutline.load(downloaded(page, "Download this rule")).tuning.guarantee is None


def test_tiles_agree_at_another_prevalence_and_show_a_near_miss():
    wanted = {"subject_to": "precision>=0.5", "prevalence": 0.01, "method": "exact"}
    (explorer,) = cutline.validate(*gaussian(20_000), "recall", **wanted)._explorers()
    assert explorer.basis == "Expect these counts in 100,000 rows with 1% positive."
    for stop in explorer.stops[explorer.chosen - 20 : explorer.chosen + 1]:
        tp, fn, fp, _, _, precision = (float(re.sub("[,%]", "", n)) for n in stop["figures"][:6])
        assert (tp + fn, 100 * tp / (tp + fp)) == pytest.approx((1000, precision), abs=1)
        assert stop["broken"] == (precision < 50)


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
def test_the_worst_of_many_groups_is_first_and_its_name_stays_in_view(opened):
    page = opened(reports.sixty_groups())
    assert 'The worst group here is "shop 40"' in page.inner_text("header")
    names = page.locator("table:has(button) tbody th")
    assert (names.first.inner_text(), names.last.inner_text()) == ("shop 40", "none")
    before = names.first.bounding_box()["x"]
    assert page.locator(".scroll.long").evaluate("box => (box.scrollLeft = 999, box.scrollLeft)")
    assert names.first.bounding_box()["x"] == pytest.approx(before, abs=1)
    page.get_by_label("Sort by group").click()
    assert names.all_inner_texts()[:3] == ["info", "none", "shop 0"]


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
def test_a_printed_table_has_headings_on_each_page(opened):
    printed = PdfReader(io.BytesIO(opened(reports.sixty_groups()).pdf(format="A5")))
    texts = (page.extract_text() for page in printed.pages)
    with_rows = [text for text in texts if re.search(r"shop\s+\d+ 0\.3 200", text)]
    assert len(with_rows) > 1
    assert all(re.search(r"group\s+threshold\s+rows", text) for text in with_rows)


def test_six_systems_are_all_drawn_with_their_thresholds():
    truth, scores = gaussian(400)
    noise = np.random.default_rng(0).normal(0, 0.1, (6, 400))
    result = cutline.compare(
        truth, dict(zip("abcdef", scores + noise, strict=True)), n_resamples=20
    )
    *_, curves = result._pictures()
    assert len({mark.tone for mark in curves.legend}) == 6
    shown = [float(row[-1]) for row in result.summary().grids[0].rows]
    assert shown == [system.rule.threshold for system in result.systems.values()]


def test_a_budget_and_a_first_round_have_pages(opened, run, folder):
    pl.DataFrame({"score": gaussian(3000)[1]}).write_csv("f.csv")
    run("budget", "f.csv", "--subject-to", "flag_rate<=2%", "--report", "report.html")
    assert opened().locator("figure").count() == 1
    run("sample", "f.csv", "-n", 90, "-o", "a.csv", "--plan", "p.json", "--report", "report.html")
    assert "Next, label those rows" in opened().inner_text("header")


@pytest.mark.parametrize(
    "command", [["tune"], ["tune", "--no-validate"], ["evaluate", "--threshold", 0.3]], ids=str
)
def test_the_page_the_frame_and_the_csv_have_one_table(command, opened, run, tmp_path):
    truth, scores = gaussian(3000)
    sites = [f"={row % 30}a" for row in range(3000)]
    pl.DataFrame({"label": truth, "score": scores, "site": sites}).write_csv(
        file := tmp_path / "march.csv"
    )
    files = "--report", tmp_path / "report.html", "--table", tmp_path / "table.csv"
    assert "and 22 more" in run(command[0], file, "--by", "site", *files, *command[1:]).out
    page = opened()
    assert all(
        words in page.inner_text("main")
        for words in ("march.csv", str(date.today()), f"cutline {command[0]}")
    )
    table = pl.read_csv(tmp_path / "table.csv")
    cells = page.locator("table:has(button) tbody td:nth-child(2)").all_inner_texts()
    assert sorted(map(float, cells)) == sorted(table["threshold"])
    assert table["group"].str.starts_with("'=").all()
    if command == ["tune"]:
        frame = cutline.validate(truth, scores, by=sites).to_frame(parts=True)
        assert frame.drop("group").equals(table.drop("group"))
        with page.expect_download() as download:
            page.locator(".download a").press("Enter")
        assert download.value.path().read_bytes() == (tmp_path / "table.csv").read_bytes()


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
def test_reports_stay_small(tmp_path):
    rng = np.random.default_rng(0)
    tags = rng.random((300, 1000)) < 0.05
    for result in (
        cutline.evaluate(tags, rng.normal(2 * tags), 1),
        cutline.evaluate(*gaussian(200_000), 0.3),
    ):
        cutline.save_report(result, tmp_path / "report.html")
        assert (tmp_path / "report.html").stat().st_size < 600_000


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
def test_it_opens_with_the_gain_in_the_users_words():
    made = reports.results()
    assert re.search(
        r'are "fraud". Expect it to flag .*\nA threshold of 0.5 would flag', repr(made["binary"]())
    )
    assert "Mistakes cost" in repr(made["costs"]())
    assert "one miss as costing" not in repr(made["constrained"]())
    names = {
        "gate": "today's rule",
        "groups": "a threshold of 0.5",
        "classes": "taking the best score",
    }
    assert {kind: made[kind]().baseline.name for kind in names} == names


def test_the_baseline_is_what_evaluating_it_gives():
    truth, scores = gaussian(800)
    baseline = cutline.validate(truth, scores, "mcc", baseline=0.2).baseline
    own = cutline.evaluate(truth, scores, 0.2)
    assert (baseline.counts, baseline.value) == (own.counts, pytest.approx(own["mcc"].value))


def test_it_says_less_unless_asked():
    result = cutline.evaluate(*gaussian(800), 0.3)
    assert (len(result.shown), "0/0" in repr(result)) == (8, False)
    assert len(cutline.evaluate(*gaussian(800), 0.3, show="all").shown) == len(list(result)) > 25


def test_findings_of_one_kind_come_as_one():
    truth = np.tile([0, 1], 600)
    with pytest.warns(cutline.CutlineWarning) as caught:
        rule = cutline.tune(truth, np.zeros(1200), by=np.arange(1200) // 40, method="exact")
    codes = [warning.message.code for warning in caught]
    assert len(codes) == len(set(codes)) < len(rule.findings) / 20
    assert "and 26 more" in str(caught[0].message)


def test_rules_show_in_notebooks():
    html = cutline.tune([0, 1] * 20, [1, 2] * 20, by=[HOSTILE] * 40)._repr_html_()
    assert ("<table>" in html, "&lt;img" in html, "<img" in html) == (True, True, False)
