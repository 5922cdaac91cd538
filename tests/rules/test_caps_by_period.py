"""Caps on flags for each day or group."""

import warnings
from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import decisions_in, gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


TRUTH, SCORES = gaussian(900, share=0.3)


SITES = np.array(["a", "b", "a"] * 299 + ["rare"] * 3)


TAGS = np.random.default_rng(0).random((900, 3)) < 0.3


TAG_SCORES = (np.random.default_rng(1).random((900, 3)) + 0.5 * TAGS) / 1.5


START = datetime(2026, 1, 1, tzinfo=UTC)


TABLE = pl.DataFrame(
    {
        "at": [START + timedelta(minutes=7 * row) for row in range(900)],
        "site": SITES,
        "s": SCORES.round(2),
    }
).with_columns(day=pl.col("at").dt.date(), text=pl.col("at").dt.to_string("%Y-%m-%d %H:%M"))


@pytest.mark.parametrize("per", ["at", "day", "text", ["at", "site"]])
def test_a_cap_for_each_day_or_group(per, run, tmp_path):
    rule = cutline.Rule(0.5)
    batch = ["day", "site"] if isinstance(per, list) else ["day"]
    expected = np.zeros(900, dtype=bool)
    for part in TABLE.with_row_index().partition_by(batch):
        expected[part["index"]] = rule.predict(part["s"], max_flagged=7)
    assert 0 < expected.sum() < rule.predict(TABLE["s"]).sum()
    options = {"max_flagged": 7, "per": per}
    assert (rule.predict("s", data=TABLE, **options) == expected).all()
    lazy = rule.predict("s", data=TABLE.lazy(), **options).collect()
    in_duckdb = (
        rule.predict("s", data=duckdb.from_arrow(TABLE.to_arrow()), **options).pl().sort("at")
    )
    assert lazy.columns == in_duckdb.columns == [*TABLE.columns, "decision"]
    assert lazy["decision"].to_list() == in_duckdb["decision"].to_list() == expected.tolist()
    rule.save(tmp_path / "rule.json")
    TABLE.write_csv(tmp_path / "f.csv")
    flags = [word for name in np.atleast_1d(per) for word in ("--per", name)]
    out = run(
        "apply",
        tmp_path / "rule.json",
        tmp_path / "f.csv",
        "--score",
        "s",
        "--max-flagged",
        7,
        *flags,
    ).out
    assert pl.read_csv(out.encode())["decision"].to_list() == expected.tolist()


def test_a_cap_on_tags_for_each_group():
    flags = cutline.tune(TAGS, TAG_SCORES, "f1_macro").predict(TAG_SCORES, max_flagged=5, per=SITES)
    assert [flags[site == SITES].sum() for site in "ab"] == [5, 5]


TIMES_AS_TEXT = {
    "unknown": pl.when(pl.int_range(900) == 500).then(pl.lit("unknown")).otherwise("text"),
    "01/01/2026 00:00": pl.col("at").dt.to_string("%m/%d/%Y %H:%M"),
    "Jan 01 00:00:00 2026": pl.col("at").dt.to_string("%b %d %T %Y"),
}


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize("unread", TIMES_AS_TEXT)
def test_times_that_cannot_be_read_do_not_lift_the_cap(unread, dtype, lazy):
    table = TABLE.with_columns(text=TIMES_AS_TEXT[unread].cast(dtype))
    with pytest.raises(cutline.InputError, match=f"holds .{unread[:4]}.*year first"):
        cutline.Rule(0.5).predict(
            "s", data=table.lazy() if lazy else table, max_flagged=7, per="text"
        )


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(("unit", "dtype"), [("s", pl.Int64), ("ms", pl.String), ("ns", pl.Int64)])
def test_a_cap_for_each_count_of_seconds_is_refused(unit, dtype, lazy):
    table = TABLE.with_columns(pl.col("at").dt.epoch(unit).cast(dtype))
    with pytest.raises(cutline.InputError, match="look like times"):
        cutline.Rule(0.5).predict(
            "s", data=table.lazy() if lazy else table, max_flagged=7, per="at"
        )


@pytest.mark.parametrize(
    "engine", [pl.DataFrame, pl.LazyFrame, lambda table: duckdb.from_arrow(table.to_arrow())]
)
def test_a_spreadsheets_times_are_refused_and_its_days_are_not(engine):
    times = 46_023 + pl.int_range(900) / 300
    data = engine(TABLE.with_columns(time=times, day=times.floor()))
    with pytest.raises(cutline.InputError, match="look like times"):
        cutline.Rule(0.1).predict("s", data=data, max_flagged=7, per="time")
    with warnings.catch_warnings(action="ignore"):
        decided = cutline.Rule(0.1).predict("s", data=data, max_flagged=7, per="day")
    assert np.sum(decisions_in(decided)) == 3 * 7


@pytest.mark.parametrize("names", [["01/02/2026", "02/01/2026"], ["09:00", "17:00"], [7, 8]])
def test_days_and_shifts_that_are_only_names_have_a_cap_each(names):
    flags = cutline.Rule(0.1).predict(SCORES, max_flagged=7, per=names * 450)
    assert (flags[::2].sum(), flags[1::2].sum()) == (7, 7)


def test_a_files_spellings_of_one_group_share_a_cap(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cutline.Rule(0.1).save("rule.json")
    pl.DataFrame({"score": SCORES, "site": ["N", "n", "S"] * 300}).write_csv("f.csv")
    applied = run("apply", "rule.json", "f.csv", "--max-flagged", 5, "--per", "site")
    assert "Flagged 10 of" in applied.err
