"""A cap is filled, best scores first, and of tied ones the earlier rows."""

import warnings

import duckdb
import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import decisions_in

TABLE = pl.DataFrame({"s": [9, 7, 7, 8, 1, 7, 7], "day": list("aaaaabb")})


@pytest.fixture(
    params=["memory", "polars", "duckdb", pytest.param("spark", marks=[pytest.mark.spark])]
)
def table(request):
    if request.param == "spark":
        return request.getfixturevalue("spark").createDataFrame(TABLE.rows(), TABLE.columns)
    return {"memory": TABLE, "polars": TABLE.lazy(), "duckdb": duckdb.from_arrow(TABLE.to_arrow())}[
        request.param
    ]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("cap", "per", "rows", "ties"),
    [
        (0, None, [], 0),
        (2, None, [0, 3], 0),
        (3, None, [0, 1, 3], 4),
        (5, None, [0, 1, 2, 3, 5], 4),
        (9, None, [0, 1, 2, 3, 5, 6], 0),
        (1, "day", [0, 5], 2),
        (3, "day", [0, 1, 3, 5, 6], 2),
    ],
)
def test_ties_fill_the_cap_and_are_counted(table, cap, per, rows, ties):
    with warnings.catch_warnings(record=True, action="always") as caught:
        decided = cutline.Rule(5).predict("s", data=table, max_flagged=cap, per=per)
    assert np.flatnonzero(decisions_in(decided)).tolist() == rows
    said = [str(each.message) for each in caught if each.category is cutline.CutlineWarning]
    assert [int(text.split()[0]) for text in said] == ([ties] if ties else [])


def test_lower_scores_and_tags_go_by_row_too():
    with pytest.warns(cutline.CutlineWarning, match="3 scores tie"):
        flags = cutline.Rule(5, direction="lower").predict([2, 1, 2, 2], max_flagged=2)
    assert flags.tolist() == [True, True, False, False]
    with pytest.warns(cutline.CutlineWarning, match="4 scores tie"):
        tags = cutline.LabelRule(thresholds=(0, 0)).predict(np.ones((2, 2)), max_flagged=2)
    assert tags.tolist() == [[True, True], [False, False]]


def test_the_command_fills_each_day_and_writes_nothing_for_seconds(run, folder):
    cutline.Rule(0.5).save("r.json")
    days = ["2026-01-01"] * 41 + ["2026-01-02"] * 40
    table = pl.DataFrame({"score": [1.0] * 81, "day": days, "t": 1_767_261_600 + np.arange(81)})
    table.with_columns(start=pl.col("day").str.to_date().dt.epoch("s")).write_csv("f.csv")
    command = "apply", "r.json", "f.csv", "--max-flagged", 40, "-o", "out.csv", "--per"
    refused = run(*command, "t")
    assert (refused.status, "convert them to dates" in refused.err) == (2, True)
    assert not (folder / "out.csv").exists()
    for per in ("day", "start"):
        done = run(*command, per)
        assert ("41 scores tie" in done.err, "Flagged 80 of" in done.err) == (True, True)


def test_a_count_says_what_it_counts():
    rng = np.random.default_rng(0)
    scores = rng.random(2000)
    truth = rng.random(2000) < scores
    by_time = cutline.validate(
        truth, scores, "recall", subject_to="flagged<=200", time=np.arange(2000) // 100
    )
    assert "all 2,000 rows together" in str(by_time)
    assert 'per="day"' in str(by_time)
    weighted = cutline.budget(scores, "flagged<=200", sample_weight=np.full(2000, 25))
    assert "total weight: 8 rows" in weighted.findings[0].message
    assert 'per="day"' in weighted.findings[0].message
