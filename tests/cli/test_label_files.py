"""The command line's loop of sheets, and labels that are kept in a file of their own."""

import re
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

import cutline
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

TRUTH, SCORES = gaussian(3000, 0.05, apart=3)
POSTS = pl.DataFrame({"post": np.arange(3000), "text": "=1+1", "score": SCORES})
BEGIN = "sample", "posts.csv", "--score", "score", "-n", 90, "--plan", "plan.json"
GO_ON = "sample", "posts.csv", "--plan", "plan.json"


@pytest.fixture(autouse=True)
def _in_a_folder_with_posts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    POSTS.write_csv("posts.csv")


def fill_in(path, words=("no", "yes")):
    """As a labeller would, who also sorts the sheet."""
    if path.endswith(".xlsx"):
        book = openpyxl.load_workbook(path)
        for _, label, post, _ in book.active.iter_rows(min_row=2):
            label.value = words[int(TRUTH[int(post.value)])]
        book.save(path)
        return None
    sheet = pl.read_csv(path).sort("post")
    sheet = sheet.with_columns(label=np.array(words)[TRUTH[sheet["post"]].astype(int)])
    sheet.write_csv(path)
    return sheet


def in_python(*arguments, **options):
    plan = cutline.sample(SCORES, 90, *arguments, **options)
    while plan.rows.size:
        plan = plan.after(TRUTH)
    return cutline.validate(TRUTH, SCORES, *arguments, plan=plan, **options)


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_the_printed_commands_lead_to_the_librarys_result(run, ending):
    ran = run(*BEGIN, "-o", f"round1.{ending}")
    for number in (1, 2, 3):
        fill_in(f"round{number}.{ending}", ("No ", "YES") if number == 2 else ("no", "yes"))
        ran = run(*shlex.split(ran.out.partition("then: cutline ")[2].splitlines()[0]))
        assert "The best threshold is near" in ran.out
    found = run(*shlex.split(ran.out.partition("Next: cutline ")[2].splitlines()[0]), "--json").json
    expected = in_python()
    assert (found["threshold"], found["estimate"]) == (
        expected.rule.threshold,
        vars(expected.estimate),
    )


def test_the_last_sheet_can_go_straight_to_tune_which_takes_the_plans_goal(run):
    goal = "--measure", "recall", "--subject-to", "precision>=0.7", "--guarantee", 0.8
    run(*BEGIN, *goal, "--rounds", 1, "-o", "all.csv")
    fill_in("all.csv", (0, 1))
    sheets = "--plan", "plan.json", "--label-file", "all.csv"
    found = run("tune", "posts.csv", *sheets, "-o", "rule.json", "--json").json
    assert (found["measure"], found["guarantee"], found["labelled"]) == ("recall", 0.8, 90)
    judged = run("evaluate", "posts.csv", *sheets, "--rule", "rule.json", "--json").json
    assert judged["measures"]["recall"] == found["estimate"]


def test_a_sheet_is_shuffled_hides_the_score_and_holds_no_formula(run):
    POSTS.with_columns(label=TRUTH).write_csv("posts.csv")
    run(*BEGIN, "-o", "round1.csv")
    sheet = pl.read_csv("round1.csv")
    assert sheet.columns == ["cutline_id", "label", "post", "text"]
    assert (sheet["label"].null_count(), sheet["text"][0]) == (30, "'=1+1")
    assert abs(np.corrcoef(np.arange(30), SCORES[sheet["post"]])[0, 1]) < 0.5
    run(*GO_ON, "--show-score", "-o", "again.xlsx")
    first = next(openpyxl.load_workbook("again.xlsx").active.iter_rows(min_row=2))
    assert (first[0].value, first[3].data_type, len(first)) == (sheet[0, 0], "s", 5)


def test_a_command_can_be_repeated_and_never_writes_over_a_sheet(run):
    run(*BEGIN, "-o", "round1.csv")
    fill_in("round1.csv")
    before = Path("plan.json").read_text(), Path("round1.csv").read_text()
    assert (
        "is one of the inputs" in run(*GO_ON, "--label-file", "round1.csv", "-o", "round1.csv").err
    )
    assert run(*BEGIN, "-o", "other.csv").status == 2
    assert (Path("plan.json").read_text(), Path("round1.csv").read_text()) == before
    for name in ("a.csv", "b.csv"):
        assert run(*GO_ON, "--label-file", "round1.csv", "-o", name).status == 0
    assert Path("a.csv").read_text() == Path("b.csv").read_text()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda s: s.with_columns(label=None), "None of round 1's 30 rows"),
        (lambda s: s.drop("cutline_id"), 'no column "cutline_id"'),
        (lambda s: s.with_columns(s["cutline_id"].str.replace("r", "r1")), "did not ask for"),
        (lambda s: s.with_columns(s["cutline_id"].shift(1)), "no cutline_id on line 2"),
        (lambda s: pl.concat([s, s.with_columns(label=pl.lit("no"))]), "conflicts in all"),
        (lambda s: s.with_columns(s["label"].shift(1, fill_value="?")), "rarest is for cutline_id"),
    ],
)
def test_a_bad_sheet_is_refused_and_the_plan_is_untouched(run, change, reason):
    run(*BEGIN, "-o", "round1.csv")
    change(fill_in("round1.csv")).write_csv("round1.csv")
    before = Path("plan.json").read_text()
    ran = run(*GO_ON, "--label-file", "round1.csv", "-o", "round2.csv")
    assert (ran.status, reason in ran.err) == (2, True), ran.err
    assert (Path("plan.json").read_text(), Path("round2.csv").exists()) == (before, False)


def test_blanks_are_counted_and_a_label_can_be_revised(run):
    run(*BEGIN, "-o", "round1.csv")
    sheet = fill_in("round1.csv")
    sheet.with_columns(sheet["label"].clone().scatter([0, 1], None)).write_csv("round1.csv")
    assert "2 of the 30 rows" in run(*GO_ON, "--label-file", "round1.csv").out
    sheet.with_columns(label=pl.lit("yes")).write_csv("round1.csv")
    for command in ("sample", "tune"):
        said = run(command, *GO_ON[1:], "--label-file", "round1.csv").err
        assert re.search('for cutline_id "r.*cutline sample with --revise', said)
    assert run(*GO_ON, "--label-file", "round1.csv", "--revise", "--json").json["labelled"] == 30


def test_a_plan_is_for_its_own_scores_and_is_no_rule(run):
    run(*BEGIN, "-o", "round1.csv")
    fill_in("round1.csv")
    assert "plan for labelling" in run("apply", "plan.json", "posts.csv").err
    POSTS.reverse().write_csv("posts.csv")
    for command in ("sample", "tune"):
        ran = run(command, "posts.csv", "--plan", "plan.json", "--label-file", "round1.csv")
        assert "made for other scores" in ran.err


def test_a_plans_labels_can_come_by_the_users_own_key(run):
    run(*BEGIN, "--rounds", 1, "-o", "all.csv")
    pl.DataFrame({"post": np.arange(3000.0), "spam": TRUTH}).write_csv("truth.csv")
    ran = run("tune", *GO_ON[1:], "--label-file", "truth.csv", "--on", "post", "--json")
    assert ran.json["labelled"] == 90
    assert "Left out 2,910 such labels" in ran.err


def test_a_plans_key_that_several_rows_have_is_reported(run):
    POSTS.with_columns(pl.col("post") // 2).write_csv("posts.csv")
    run(*BEGIN, "-o", "round1.csv")
    pl.DataFrame({"post": np.arange(1500), "spam": TRUTH[::2]}).write_csv("truth.csv")
    assert "matched several rows" in run(*GO_ON, "--label-file", "truth.csv", "--on", "post").err


def test_the_positive_class_cannot_change_once_it_has_steered_a_round(run):
    run(*BEGIN, "-o", "round1.csv")
    fill_in("round1.csv", ("ham", "spam"))
    again = *GO_ON, "--label-file", "round1.csv", "--positive"
    assert [run(*again, word).status for word in ("spam", "spam", "ham")] == [0, 0, 2]


def test_a_workbook_shows_text_that_no_cell_could_hold(run):
    POSTS.with_columns(text=pl.lit("a\x0bb" + "c" * 40_000)).head(50).write_csv("posts.csv")
    assert run(*BEGIN, "-o", "round1.xlsx").status == 0
    text = openpyxl.load_workbook("round1.xlsx").active["D2"].value
    assert (text[:4], text[-4:]) == ("a\ufffdbc", "c...")


JOIN = "posts.csv", "--score", "score", "--on", "post", "--label-file", "labels.csv"


def test_labels_are_joined_by_a_key_and_mismatches_are_reported(run):
    pl.concat([POSTS, POSTS[5]]).write_parquet("posts.csv")
    labels = pl.DataFrame({"post": np.arange(1000), "spam": TRUTH[:1000]})
    strays = pl.DataFrame({"post": [9999, 7], "spam": [True, bool(TRUTH[7])]})
    pl.concat([labels[:500].reverse(), strays]).write_csv("labels.csv")
    labels[500:].cast(pl.Float64).write_csv("more.csv", separator="\t")
    ran = run("tune", *JOIN, "--label-file", "more.csv", "--no-validate", "--json")
    rows = [*range(1000), 5]
    assert ran.json["threshold"] == cutline.tune(TRUTH[rows], SCORES[rows]).threshold
    assert (ran.json["rows"], ran.json["dropped"]) == (1001, 2000)
    for report in ('no row of posts.csv: post "9999"', 'several rows, as post "5"', "Counted once"):
        assert report in ran.err
    assert run("evaluate", *JOIN, "--threshold", 0.5, "--json").json["rows"] == 501


@pytest.mark.parametrize(
    ("text", "arguments", "reason"),
    [
        ("post,label\n1,1\n1,0\n", JOIN, 'post "1" is labelled "1" in labels.csv and "0"'),
        ("post,label\na,1\nb,0\n", JOIN, "No label matches"),
        ("post,label\n1,1\n", JOIN[:3] + JOIN[5:], "Say how --label-file matches"),
        ("post,label\n1,1\n", JOIN[:5], "Give that with --label-file"),
        ("post,label\n1,1\n2,0\n", (*JOIN, "-o", "labels.csv"), "one of the inputs"),
    ],
)
def test_a_join_that_cannot_be_right_is_refused(run, text, arguments, reason):
    Path("labels.csv").write_text(text)
    ran = run("tune", *arguments)
    assert (ran.status, reason in ran.err) == (2, True), ran.err
