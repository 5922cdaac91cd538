"""Columns and options on the command line."""

from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import codes, gaussian, tagged

Y, S = gaussian(600, 0.3)


TABLE = pl.DataFrame({"y": Y.astype(int), "s": S, "g": ["en", "fr"] * 300})


COLUMNS = "--label", "y", "--score", "s"


@pytest.fixture(autouse=True)
def in_a_folder_with_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("f.csv")


def test_a_gate_at_another_prevalence():
    rule, fresh = cutline.tune(Y, S, prevalence=0.02), gaussian(600, 0.3, seed=1)
    with pytest.raises(cutline.InputError, match=r"prevalence=0\.02"):
        cutline.evaluate(*fresh, rule, subject_to="precision>=0.9")
    result = cutline.evaluate(*fresh, rule, prevalence=0.02)
    assert "other_prevalence" not in codes(result)
    assert "population with 2% positives" in str(result)


def test_both_columns_of_predict_proba(run):
    with pytest.raises(cutline.InputError, match="a score for each class"):
        cutline.Rule(0.5).predict(np.c_[1 - S, S])
    TABLE.select("y", p_0=1 - pl.col("s"), p_1="s").write_csv("f.csv")
    tuned = run("tune", "f.csv", "--label", "y", "--score", "p_*", "-o", "r.json", "--json").json
    flagged = tuned["counts"]["tp"] + tuned["counts"]["fp"]
    assert f"Flagged {flagged} of" in run("apply", "r.json", "f.csv").err


def test_a_label_spelt_another_way(run):
    scores = [{"sport": score, "art": 1 - score} for score in S]
    rule = cutline.tune([["sport" if y else "art"] for y in Y], scores, "f1_macro")
    assert cutline.tune([["Sport" if y else "art"] for y in Y], scores, "f1_macro") == rule
    rule.save("r.json")
    pl.DataFrame({"s": [{"Sport": 1.0}]}).write_ndjson("f.jsonl")
    assert '"decision":["Sport"]' in run("apply", "r.json", "f.jsonl", "--score", "s").out.replace(
        " ", ""
    )


def test_a_repeated_option(run):
    assert "--time takes one value" in run("tune", "f.csv", *COLUMNS, "--time", "g", "--time=y").err


def test_months_that_look_like_numbers_and_gaps_that_look_like_a_class(run):
    TABLE.with_columns(t=pl.Series(["02.2024", "01.2025"] * 300)).write_csv("f.csv")
    assert "2024-01-31" in run("tune", "f.csv", *COLUMNS, "--time", "t").err
    TABLE.with_columns(y=np.where(Y, "fraud", "NA")).write_csv("f.csv")
    assert '"NA" as a class' in run("tune", "f.csv", *COLUMNS, "--positive", "fraud").err


@pytest.mark.parametrize("column", ["y", "s"])
def test_a_null_on_the_first_line_of_json(run, column):
    rows = [{"y": ["a"], "s": {"a": 0.9}}, {"y": [], "s": {"a": 0.1}}]
    pl.DataFrame([rows[0] | {column: None}, *rows]).write_ndjson("f.jsonl")
    assert "on line 1." in run("tune", "f.jsonl", *COLUMNS, "--measure", "f1_macro").err


def test_columns_that_a_model_or_a_format_cannot_take(run):
    TABLE.with_columns(raw=pl.lit(b"x")).write_parquet("f.parquet")
    assert "--exclude" in run("train", "f.parquet", "--label", "y").err
    cutline.Rule(0.5).save("r.json")
    assert "Write Parquet" in run("apply", "r.json", "f.parquet", "--score", "s").err
    with pytest.raises(cutline.InputError, match="Collect the frame"):
        cutline.tune("y", "s", by="g", data=TABLE.lazy().with_columns(g=pl.struct("g")))
    with pytest.raises(cutline.InputError, match="takes one column"):
        cutline.tune("y", "s", sample_weight=["g", "y"], data=TABLE)


def test_patterns_mean_the_same_in_the_library(run):
    truth, scores = tagged(600, 2, 0.3)
    table = pl.DataFrame(np.c_[truth, scores], schema=["is_a", "is_b", "p_a", "p_b"])
    table.write_csv("f.csv")
    run("tune", "f.csv", "--label", "is_*", "--score", "p_*", "--measure", "f1_macro", "-o", "r")
    saved, rule = cutline.load("r"), cutline.tune("is_*", "p_*", "f1_macro", data=table)
    assert saved.thresholds == rule.thresholds
    expected = rule.predict(scores)[:, 1].tolist()
    assert saved.predict("p_*", data=table)["b"].tolist() == expected
    assert saved.predict(table["p_b", "p_a"])["b"].tolist() == expected


def test_decimal_labels_are_numbers():
    assert cutline.tune([Decimal("0.0"), Decimal("1.0")], [1, 2]).pos_label == 1


def test_an_empty_column_is_no_part_of_a_model(run):
    TABLE.with_columns(blank=None).write_csv("f.csv")
    assert run("train", "f.csv", "--label", "y", "--json").json["columns"] == ["s", "g"]


def test_labels_that_happen_to_fit_their_own_pattern():
    truth, scores = tagged(300, 2, 0.3)
    table = pl.DataFrame(np.c_[truth, scores], schema=["is_pop", "is_punk", "ppop", "ppunk"])
    rule = cutline.tune("is_*", "p*", "f1_macro", data=table)
    assert rule.predict({"pop": [0.99], "punk": [0.01]})["pop"].tolist() == [True]
    assert rule.to_sql(dialect="tsql")["pop"].startswith("[ppop] >= ")


@pytest.mark.parametrize("flags", [("--measure", ""), ("--confidence-level", 3)])
def test_a_bad_value_is_refused_even_without_validation(run, flags):
    assert run("tune", "f.csv", *COLUMNS, "--no-validate", *flags).status == 2
