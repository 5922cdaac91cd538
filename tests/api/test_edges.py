"""Inputs one step beside the usual ones."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cutline
from tests.samples import codes, gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


@pytest.mark.parametrize(
    "form",
    [pa.array, lambda times: pa.chunked_array([times]), pl.from_pandas, pd.DatetimeIndex, list],
)
def test_times_keep_their_zone_in_any_container(form):
    times = pd.Series(pd.date_range("2026-03-06", periods=96, freq="h", tz="America/New_York"))
    scores = np.random.default_rng(0).random(96) + 1
    flags = cutline.Rule(0.5).predict(scores, max_flagged=3, per=form(times))
    assert pd.Series(flags).groupby(times.dt.date).sum().tolist() == [3, 3, 3, 3, 1]


@pytest.mark.parametrize("form", [int, float, str])
def test_dates_written_as_numbers_show_their_gaps(form):
    rule = cutline.tune(*gaussian(20_000))
    start = datetime.date(2026, 3, 1)
    scores = gaussian(17_500, seed=1)[1]

    def watched(days):
        stamps = [form(f"{start + datetime.timedelta(day):%Y%m%d}") for day in days]
        return cutline.monitor(rule, scores, time=np.repeat(stamps, 500))

    assert "periods_missing" in codes(watched([*range(10), *range(17, 42)]))
    assert "periods_missing" not in codes(watched(range(35)))


@pytest.mark.parametrize("guarantee", [None, 0.9])
def test_the_interval_of_the_flags_stops_at_the_cap(guarantee):
    truth, scores = gaussian(5000)
    capped = {"max_flagged": 100, "guarantee": guarantee}
    result = cutline.evaluate(truth, scores, 0.3, subject_to="flag_rate<=2%", **capped)
    assert (result["flagged"].high, result["flag_rate"].high, result.verdict) == (100, 0.02, "met")
    daily = cutline.evaluate(truth, scores, 0.3, max_flagged=10, per=np.arange(5000) % 7)
    assert daily["flagged"].high == 70
    loose = cutline.evaluate(truth, scores, 0.3, max_flagged=4000)
    assert loose["flagged"].high == pytest.approx(
        cutline.evaluate(truth, scores, 0.3)["flagged"].high, rel=0.01
    )


@pytest.mark.parametrize("options", [{}, {"by": np.arange(3000) % 2}])
@pytest.mark.parametrize("goal", [("coverage", "risk<=5%"), ("risk", "coverage>=0.5")])
def test_a_rule_for_abstaining_says_answer(goal, options):
    rule = cutline.tune(*gaussian(3000, 0.8), goal[0], subject_to=goal[1], **options)
    assert rule.describe().startswith("answer when")
    assert "flag" not in repr(rule) + rule._repr_html_()


@pytest.mark.parametrize("header", ["target,ash,elm,oak", "target,p_ash,p_elm,p_oak"])
def test_a_class_may_have_a_column_and_no_rows(run, folder, header):
    rows = "ash,.7,.2,.1\nelm,.1,.8,.1\nash,.3,.1,.6\nelm,.2,.5,.3\n"
    Path("t.csv").write_text(f"{header}\n{rows}")
    assert run("evaluate", "t.csv", "--json").json["measures"]["accuracy"]["value"] == 0.75
    assert run("tune", "t.csv", "--no-validate", "--json").json["classes"] == ["ash", "elm", "oak"]


def test_a_column_that_is_no_probability_is_no_absent_class(run, folder):
    Path("t.csv").write_text("target,ash,elm,age\nash,.7,.3,.1\nelm,.1,.9,.9\nash,.6,.4,.6\n")
    ran = run("tune", "t.csv", "--positive", "ash", "--no-validate", "--json")
    assert ran.json["score_column"] == "ash"
    assert "Say which is positive" in run("tune", "t.csv").err


def test_letter_case_in_a_cascades_headers_does_not_matter(run, folder):
    rng = np.random.default_rng(0)
    sure = rng.random(200)
    columns = {
        "CORRECT_SMALL": rng.random(200) < sure,
        "Confidence_Small": sure,
        "CORRECT_LARGE": True,
    }
    pl.DataFrame(columns).write_csv("t.csv")
    stages = "--correct", "correct_*", "--confidence", "confidence_*"
    costs = "--cost", "small=1", "--cost", "large=9"
    run("tune", "t.csv", *stages, *costs, "--subject-to", "accuracy_loss<=0.1", "-o", "r.json")
    assert cutline.load("r.json").stages == ("small", "large")
    assert '"small"' in run("apply", "r.json", "t.csv").err
