"""Bands as values, files and SQL."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import gaussian

TRUTH, SCORES = gaussian(3000, share=0.2)


LANGUAGE = np.r_[["tiny"] * 6, np.resize(["en", "o'fr"], 2994)]


SCORES = np.where(LANGUAGE == "en", SCORES, SCORES / 3)


TABLE = pl.DataFrame({"label": TRUTH, "score": SCORES, "language": LANGUAGE})


RULE = cutline.tune("label", "score", by="language", data=TABLE)


def in_sqlite(expression):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create table t (label, score, language)")
        db.executemany("insert into t values (?, ?, ?)", TABLE.rows())
        return [row[0] for row in db.execute(f"select {expression} from t order by rowid")]


def test_bands_are_saved_applied_and_exported(tmp_path):
    bands = cutline.Bands({"block": 0.9, "it's review": RULE}, otherwise="allow")
    bands.save(tmp_path / "bands.json")
    assert cutline.load(tmp_path / "bands.json") == bands
    expected = np.where(
        SCORES >= 0.9, "block", np.where(RULE.predict(SCORES, by=LANGUAGE), "it's review", "allow")
    )
    assert (
        bands.predict("score", data=TABLE).tolist()
        == in_sqlite(bands.to_sql())
        == expected.tolist()
    )


@pytest.mark.parametrize(
    "bands",
    [{"a": 0.2, "b": 0.8}, {"a": 0.8, "b": cutline.Rule(0.2, direction="lower")}, {"allow": 1}, {}],
)
def test_bands_that_make_no_sense(bands):
    with pytest.raises(cutline.InputError):
        cutline.Bands(bands, otherwise="allow")


def test_on_the_command_line(run, tmp_path):
    TABLE.write_csv(file := tmp_path / "scores.csv")
    rule, bands = tmp_path / "rule.json", tmp_path / "bands.json"
    tuned = run("tune", file, "--by", "language", "-o", rule, "--json").json
    assert tuned["threshold"] == RULE.threshold
    assert (
        run("evaluate", file, "--rule", rule, "--json").json["by"]["en"]["counts"]
        == RULE["en"].counts.to_dict()
    )
    assert (
        run("bands", "block=0.9", f"review={rule}", "--otherwise", "allow", "-o", bands).status == 0
    )
    applied = pl.read_csv(run("apply", bands, file).out.encode())["decision"]
    assert applied.to_list() == in_sqlite(run("sql", bands).out)
    judged = run("evaluate", file, "--rule", bands, "--band", "review", "--json")
    assert json.loads(judged.out)["counts"] == tuned["counts"]
