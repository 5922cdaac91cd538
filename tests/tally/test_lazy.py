"""The same answers from arrays, Polars, DuckDB and Spark."""

import math

import duckdb
import narwhals as nw
import numpy as np
import polars as pl
import pytest

import cutline
import cutline.cli.selection
import cutline.tally.lazy
from tests.samples import cells, gaussian, tagged

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
TRUTH, SCORES = gaussian(4000, share=0.2)
RNG = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "y": TRUTH.astype(int),
        "name": np.where(TRUTH, "fraud", "ok"),
        "plain": SCORES,
        "tied": SCORES.round(1),
        "skewed": SCORES**40,
        "narrow": np.log(SCORES).astype(np.float32),
        "whole": (SCORES * 50).astype(int),
        "w": RNG.integers(0, 9, 4000) / 4,
        "site": RNG.choice(["a", "b", "rare"], 4000, p=[0.6, 0.397, 0.003]),
        "patient": np.arange(4000) // 20,
    }
)


ON_SPARK = [pytest.mark.spark, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(params=["polars", "duckdb", pytest.param("spark", marks=ON_SPARK)])
def lazily(request, tmp_path, monkeypatch):
    """Puts a table into an engine. Small limits make it take several rounds of bins."""
    monkeypatch.setattr(cutline.tally.lazy, "BINS", 32)
    monkeypatch.setattr(cutline.tally.lazy, "MIN_FETCHED", 1)
    monkeypatch.setattr("cutline.tally.lazy.MAX_BINS", 256)
    read = {"polars": pl.scan_parquet, "duckdb": duckdb.read_parquet}.get(request.param)

    def lazily(table):
        table.write_parquet(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet")
        return (read or request.getfixturevalue("spark").read.parquet)(str(path))

    return lazily


def collected(frame, order):
    assert isinstance(nw.from_native(frame), nw.LazyFrame)
    return nw.from_native(frame).collect(backend="polars").to_native().sort(order)


@pytest.mark.parametrize(
    ("label", "score", "options"),
    [
        ("y", "plain", {}),
        ("y", "tied", {"measure": "gmean", "sample_weight": "w"}),
        ("name", "skewed", {"pos_label": "fraud", "sample_weight": "w"}),
        ("name", "narrow", {"pos_label": "ok", "direction": "lower", "measure": "mcc"}),
        ("y", "whole", {"measure": "recall", "subject_to": "precision>=0.8", "guarantee": 0.9}),
        ("y", "skewed", {"by": "site", "subject_to": "fpr<=0.05", "sample_weight": "w"}),
    ],
)
def test_tune_evaluate_and_predict(lazily, label, score, options):
    options = options | ({"method": "exact"} if "by" in options else {})
    frame = lazily(TABLE.with_row_index())
    expected, rule = (cutline.tune(label, score, data=data, **options) for data in (TABLE, frame))
    assert (rule.threshold, rule.counts, rule.value) == (
        expected.threshold,
        expected.counts,
        expected.value,
    )
    decided = collected(rule.predict(score, data=frame, max_flagged=300), "index")["decision"]
    assert decided.to_list() == rule.predict(score, data=TABLE, max_flagged=300).tolist()
    weight = options.get("sample_weight")
    lazy, eager = (
        cutline.evaluate(label, score, rule, data=d, sample_weight=weight) for d in (frame, TABLE)
    )
    assert lazy.counts == eager.counts == rule.counts
    assert lazy["roc_auc"].value == pytest.approx(eager["roc_auc"].value, abs=2e-3)


@pytest.mark.parametrize(
    "options", [{"method": "smooth"}, {"groups": "patient"}, {"by": "site"}], ids=str
)
def test_validate(lazily, options):
    lazy, eager = (
        cutline.validate("y", "plain", data=data, n_resamples=30, **options).estimate
        for data in (lazily(TABLE), TABLE)
    )
    assert (lazy.low, lazy.value, lazy.high) == pytest.approx(
        (eager.low, eager.value, eager.high), abs=0.015
    )


def test_a_group_without_weight_takes_the_fallback(lazily):
    table = TABLE.with_columns(w=pl.col("w") * (pl.col("site") != "a"))
    lazy, eager = (
        cutline.tune("y", "plain", by="site", sample_weight="w", data=data)
        for data in (lazily(table), table)
    )
    assert lazy.threshold == eager.threshold
    assert "a" not in lazy.threshold


def test_a_long_table(lazily):
    truth, scores = tagged(500, 3)
    lines = {"id": np.arange(500).repeat(3), "tag": ["a", "b", "c"] * 500, "y": truth.ravel()}
    score = pl.when(pl.col("s") > 0.05).then("s")
    table = pl.DataFrame(lines | {"s": scores.ravel()}).filter(
        pl.col("y") | (pl.col("s") > 0.05) | (pl.col("tag") == "a")
    )
    table = table.with_columns(pl.when("y").then(score).otherwise("s").alias("s"))
    frame, long = lazily(table), {"row_id": "id", "label_name": "tag"}
    for measure in ("f1_micro", "mcc_macro"):
        expected, rule = (
            cutline.tune("y", "s", measure, data=data, method="exact", **long)
            for data in (table, frame)
        )
        assert (rule.thresholds, rule.counts) == (expected.thresholds, expected.counts)
    assert cutline.evaluate("y", "s", rule, data=frame)["mcc_macro"].value == pytest.approx(
        rule.value
    )
    scored = table.drop_nulls()
    decided = collected(rule.predict("s", data=lazily(scored)), ["id", "tag"])["decision"]
    assert decided.to_list() == rule.predict("s", data=scored).tolist()
    check = cutline.validate("y", "s", "f1_macro", data=frame, **long)
    assert 0 < check.optimism < 0.1


@pytest.mark.parametrize("bad", [None, math.nan, math.inf])
def test_missing_and_nan_scores_are_caught(lazily, bad):
    frame = lazily(pl.DataFrame({"y": [0, 1, 1, 0], "s": [0.1, 0.9, bad, 0.2]}))
    for work in (
        lambda: cutline.tune("y", "s", data=frame),
        lambda: cutline.Rule(0.5).predict("s", data=frame),
    ):
        with pytest.raises(cutline.InputError, match=r'"s" has .*(missing|infinite)'):
            work()
    if bad != math.inf:
        rule = cutline.tune("y", "s", data=frame, drop_missing=True)
        assert (cells(rule.counts), rule.tuning.dropped) == ((1, 0, 0, 2), 1)


def test_bands_and_sql_in_the_engine(lazily):
    bands, frame = (
        cutline.Bands({"it's\\bad": 0.8, "review": 0.3}, otherwise="allow"),
        lazily(TABLE.with_row_index()),
    )
    expected = bands.predict(SCORES).tolist()
    assert collected(bands.predict("plain", data=frame), "index")["decision"].to_list() == expected
    if hasattr(frame, "selectExpr"):
        rows = frame.orderBy("index").selectExpr(bands.to_sql("plain", dialect="spark")).collect()
        assert [row[0] for row in rows] == expected


@pytest.mark.parametrize(
    "scores",
    [[-1e308, -5e-324, 5e-324, 1e308], [0, 5e-324, 1e-323, 2e-323], 1e15 + np.arange(4) / 8],
)
def test_extreme_scores(lazily, scores):
    table = pl.DataFrame({"y": [0, 0, 1, 1] * 30, "s": np.tile(np.array(scores, dtype=float), 30)})
    assert (
        cutline.tune("y", "s", data=lazily(table)).threshold
        == cutline.tune("y", "s", data=table).threshold
    )


def test_a_plan_is_that_of_the_same_scores_in_memory(lazily):
    frame = lazily(TABLE)
    plan = cutline.sample("plain", 60, rounds=1, data=frame)
    assert plan == cutline.sample("plain", 60, rounds=1, data=TABLE)
    found = cutline.tune("y", "plain", plan=plan, data=frame)
    assert found == cutline.tune("y", "plain", plan=plan, data=TABLE)


def test_the_command_line_streams_large_files_by_itself(run, tmp_path, monkeypatch):
    TABLE.write_csv(file := tmp_path / "scores.csv")
    command = (
        "tune",
        file,
        "--label",
        "name",
        "--positive",
        "FRAUD",
        "--score",
        "skewed",
        "--no-validate",
    )
    in_memory = run(*command)
    monkeypatch.setattr(cutline.cli.selection, "MAX_ROWS_IN_MEMORY", 10)
    monkeypatch.setattr(cutline.cli.selection.Selection, "frame", None)
    assert run(*command).out.split("[")[0] == in_memory.out.split("[")[0]


@pytest.mark.parametrize("score", ["plain", "skewed", "near one", "by scale"])
def test_groups_are_pooled_well_wherever_the_scores_pile_up(lazily, score):
    scale = np.where(TABLE["site"] == "a", 1e6, 1)
    table = TABLE.with_columns(**{"near one": 1 - (1 - SCORES) ** 12, "by scale": SCORES * scale})
    held, lazy = (cutline.tune("y", score, by="site", data=data) for data in (table, lazily(table)))
    assert lazy.value == pytest.approx(held.value, abs=0.005)


@pytest.mark.parametrize("by", [None, "site"])
def test_a_small_lazy_frame_gives_the_very_rule_of_its_rows(by):
    held, lazy = (cutline.tune("y", "skewed", by=by, data=data) for data in (TABLE, TABLE.lazy()))
    assert lazy.threshold == held.threshold
