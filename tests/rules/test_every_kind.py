"""Each kind of rule with several thresholds or inputs: its file, its SQL and its commands."""

import pickle
import sqlite3
from contextlib import closing
from functools import cache

import duckdb
import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

TRUTH, RISK = gaussian(900, 0.25)
RNG = np.random.default_rng(5)
GRADE = np.digitize(RNG.normal(4 * RISK, 0.6), [0.5, 2])
TABLE = pl.DataFrame(
    {
        "y": TRUTH.astype(int),
        "grade": np.array(["low", "o'k", "high"])[GRADE],
        "risk": RISK,
        "other": RNG.normal(TRUTH * 1.5),
        "amount": RNG.lognormal(2, 1, 900).round(2),
        "site": RNG.choice(["a", "b"], 900),
    }
)
# Each one's arguments and options, and the same as flags.
KINDS = {
    "any": (("y", ["risk", "other"]), {"combine": "any"}, "--score other --combine any"),
    "all": (("y", ["risk", "other"]), {"combine": "all"}, "--score other --combine all"),
    "joint": (
        ("y", "risk"),
        {"by": "site", "joint": True, "subject_to": "flag_rate<=0.1"},
        "--by site --joint --subject-to flag_rate<=0.1",
    ),
    "per_row": (
        ("y", "risk", cutline.cost(fp=5, fn="amount")),
        {"per_row": True},
        "--cost-fp 5 --cost-fn amount --per-row",
    ),
    "ordered": (
        ("grade", "risk", "linear_kappa"),
        {"order": ["low", "o'k", "high"]},
        "--measure linear_kappa --order low,o'k,high",
    ),
    "triage": (
        ("y", "risk", "review_rate"),
        {"subject_to": "precision>=0.9; npv>=0.97"},
        "--flag precision>=0.9 --clear npv>=0.97",
    ),
}


@cache
def tuned(kind):
    arguments, options, _ = KINDS[kind]
    rule = cutline.tune(*arguments, data=TABLE, **options)
    return rule, rule.predict(arguments[1], data=TABLE).tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_it_comes_back_from_a_file_and_a_pickle(kind, tmp_path):
    rule, _ = tuned(kind)
    rule.save(tmp_path / "rule.json")
    assert cutline.load(tmp_path / "rule.json") == rule == pickle.loads(pickle.dumps(rule))


@pytest.mark.parametrize("kind", KINDS)
def test_its_sql_decides_alike(kind):
    rule, decisions = tuned(kind)
    query = f"select {rule.to_sql()} from t"
    assert len(set(decisions)) > 1
    with closing(duckdb.connect()) as db:
        db.register("t", TABLE)
        assert [value for (value,) in db.execute(query).fetchall()] == decisions
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"create table t ({', '.join(TABLE.columns)})")
        db.executemany("insert into t values (?, ?, ?, ?, ?, ?)", [*TABLE.rows(), [None] * 6])
        assert [value for (value,) in db.execute(query)] == [*decisions, None]


@pytest.mark.parametrize("kind", KINDS)
def test_the_commands_give_the_librarys_results(kind, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("rows.csv")
    (label, *_), _, flags = KINDS[kind]
    rule, decisions = tuned(kind)
    command = "triage" if kind == "triage" else "tune"
    given = "rows.csv", "--label", label, "--score", "risk", *flags.split(), "--resamples", 20
    found = run(command, *given, "-o", "rule.json", "--report", "report.html", "--json").json
    assert found["value"] == pytest.approx(rule.value)
    assert found["estimate"]["low"] < found["estimate"]["high"]
    assert run(command, *given, "--no-validate", "--report", "report.html").status == 0
    assert run("sql", "rule.json").out == rule.to_sql() + "\n"
    assert run("apply", "rule.json", "rows.csv", "-o", "out.csv").status == 0
    assert pl.read_csv("out.csv")["decision"].to_list() == decisions
    judged = run("evaluate", "rows.csv", "--rule", "rule.json", "--json").json
    assert judged["measures"][rule.measure]["value"] == pytest.approx(rule.value)
    assert "tuned_on_these_rows" in [finding["code"] for finding in judged["findings"]]


def test_a_cost_matrix_comes_from_a_file(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("rows.csv")
    (tmp_path / "costs.csv").write_text("true,high,low,o'k\nlow,4,0,1\no'k,1,2,0\nhigh,0,9,3\n")
    given = "tune", "rows.csv", "--label", "grade", "--score", "risk", "--cost-matrix", "costs.csv"
    given += "--order", "low,o'k,high"
    price = cutline.cost_matrix([[0, 1, 4], [2, 0, 1], [9, 3, 0]], rows="true")
    expected = cutline.tune(GRADE, RISK, price)
    assert tuple(run(*given, "--json").json["threshold"].values()) == expected.thresholds
    (tmp_path / "costs.csv").write_text("true,high,low\nlow,4,0\no'k,1,2\n")
    assert "one further column" in run(*given).err
