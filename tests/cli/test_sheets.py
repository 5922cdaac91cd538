"""Sheets and label files: what reaches the labeller, and what may be done with their labels."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import gaussian

TRUTH, SCORES = gaussian(900, 0.2)
POOL = pl.DataFrame({"id": np.arange(900), "score": SCORES})
BEGIN = "sample", "pool.csv", "-n", 60, "--rounds", 1, "--plan", "p.json", "-o", "s.csv"


def fill_in():
    sheet = pl.read_csv("s.csv")
    sheet.with_columns(label=pl.Series(TRUTH[sheet["id"]] * 1)).write_csv("s.csv")


@pytest.mark.parametrize(
    "command",
    [
        "tune pool.csv --label-file s.csv --on id",
        "evaluate pool.csv --label-file s.csv --on id --threshold 0.5",
        "monitor r.json pool.csv --label-file s.csv --on id",
        "tune s.csv",
        "train s.csv",
    ],
)
def test_a_sheet_is_refused_without_its_plan(run, folder, command):
    POOL.write_csv("pool.csv")
    cutline.tune(TRUTH, SCORES).save("r.json")
    run(*BEGIN, "--show-score")
    fill_in()
    refused = run(*command.split())
    assert (refused.status, "--plan" in refused.err) == (2, True)
    assert run("tune", "pool.csv", "--label-file", "s.csv", "--plan", "p.json").status == 0


@pytest.mark.parametrize("start", ["@", "+", "-", "="])
def test_a_key_that_looks_like_a_formula_is_found_again(run, folder, start):
    POOL.with_columns(key=start + "u" + pl.col("id").cast(pl.String)).write_csv("pool.csv")
    run(*BEGIN)
    assert pl.read_csv("s.csv")["key"].str.starts_with("'").all()
    fill_in()
    command = "sample", "pool.csv", "--plan", "p.json", "--on", "key", "--label-file", "s.csv"
    assert run(*command, "--json").json["labelled"] == 60


@pytest.mark.parametrize("ending", ["ndjson", "parquet"])
def test_a_nested_score_is_hidden_and_its_neighbours_are_not(run, folder, ending):
    pool = POOL.select("id", result=pl.struct("score", text=pl.lit("héllo")))
    getattr(pool, f"write_{ending}")("pool.csv")
    assert run(*BEGIN, "--score", "result.score").status == 0
    assert set(pl.read_csv("s.csv")["result"]) == {'{"text": "héllo"}'}


def test_labels_may_come_in_the_rows_order(run, folder):
    POOL.write_csv("pool.csv")
    pl.DataFrame({"label": TRUTH * 1}).write_csv("y.csv")
    command = "tune", "pool.csv", "--label-file", "y.csv", "--no-validate", "--json"
    assert "--on row-number" in run(*command).err
    assert run(*command, "--on", "row-number").json["value"] == cutline.tune(TRUTH, SCORES).value
    Path("y.csv").write_text("label\n0\n1\n")
    assert "cannot be paired in order" in run(*command, "--on", "row-number").err
