"""budget, carry_over, and caps for each day or group."""

import warnings
from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy import sparse, stats

import cutline
from tests.samples import decisions_in, gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
TRUTH, SCORES = gaussian(900, share=0.3)
SITES = np.array(["a", "b", "a"] * 299 + ["rare"] * 3)


@pytest.mark.parametrize("direction", ["higher", "lower"])
@pytest.mark.parametrize("digits", [1, 2, 9])
def test_a_budget_flags_the_most_that_it_allows(search_path, digits, direction):
    scores = SCORES.round(digits)
    turned = scores if direction == "higher" else -scores
    counts = np.r_[0, [np.count_nonzero(turned >= cut) for cut in np.unique(turned)]]
    for limit, guarantee, allowed in (
        ("flag_rate<=10%", None, counts <= 90),
        ("flagged<45", None, counts < 45),
        ("fpr<=10%", 0.95, stats.binom.cdf(counts, 900, 0.1) <= 0.05),
    ):
        rule = cutline.budget(scores, limit, guarantee=guarantee, direction=direction)
        assert rule.predict(scores).sum() == rule.counts.flagged == counts[allowed].max()


def test_too_few_rows_for_a_guarantee_say_how_many_it_takes():
    with pytest.raises(cutline.InfeasibleError, match="at least 299"):
        cutline.budget(SCORES[:298], "fpr<=1%", guarantee=0.95)
    rule = cutline.budget(SCORES[:299], "fpr<=1%", guarantee=0.95)
    assert SCORES[:299].max() < rule.threshold < np.inf


def test_a_budget_says_what_it_assumes_and_what_ties_cost_it():
    assert "all these rows are good" in cutline.budget(SCORES, "fpr<=1%").findings[-1].message
    with pytest.warns(cutline.CutlineWarning, match="next 50 have one score"):
        cutline.budget([0, 1] * 50, "flag_rate<=1%")


@pytest.mark.parametrize("limit", ["precision>=0.9", "flag_rate>=0.1", None])
def test_a_budget_refuses_what_needs_labels(limit):
    with pytest.raises(cutline.InputError, match="Without labels"):
        cutline.budget(SCORES, limit)


def test_each_group_gets_the_budget():
    rule = cutline.budget(SCORES, "flag_rate<=10%", by=SITES)
    flags = rule.predict(SCORES, by=SITES)
    assert [flags[site == SITES].sum() for site in ("a", "b", "rare")] == [59, 29, 0]


TAGS = np.random.default_rng(0).random((900, 3)) < 0.3
TAG_SCORES = (np.random.default_rng(1).random((900, 3)) + 0.5 * TAGS) / 1.5
NAMED = dict(zip("xyz", TAG_SCORES.T, strict=True))
BY_SITE = cutline.tune(TRUTH, SCORES, by=SITES)
CASES = {
    "threshold": (
        cutline.tune(TRUTH, SCORES, "recall", subject_to="precision>=0.6", guarantee=0.9),
        SCORES,
        None,
    ),
    "by hand": (cutline.Rule(0.2, direction="lower"), SCORES.round(1), None),
    "beyond every score": (cutline.Rule(-1), SCORES, None),
    "groups": (BY_SITE, SCORES, SITES),
    "bands": (cutline.Bands({"block": 0.9, "review": BY_SITE}, otherwise="allow"), SCORES, SITES),
    "triage": (
        cutline.triage(TRUTH, SCORES, flag="precision>=0.9", clear="npv>=0.97"),
        SCORES,
        None,
    ),
    "grades": (cutline.GradeRule(classes=(1, 2, 3), thresholds=(0.3, 0.7)), SCORES, None),
    "labels": (cutline.tune(TAGS, TAG_SCORES, "f1_macro"), TAG_SCORES, None),
    "shared": (cutline.tune(TAGS, TAG_SCORES, "f1_micro"), TAG_SCORES, None),
    "sparse": (
        cutline.tune(TAGS, TAG_SCORES, "f1_macro"),
        sparse.csr_array(TAG_SCORES * (TAG_SCORES > 0.4)),
        None,
    ),
    "combined": (cutline.tune(TAGS.any(axis=1), NAMED, combine="any"), pl.DataFrame(NAMED), None),
}


def dense(decisions):
    return decisions.toarray() if sparse.issparse(decisions) else np.asarray(decisions)


@pytest.mark.parametrize("kind", CASES)
def test_a_rising_function_changes_no_decision(kind, search_path, tmp_path):
    rule, old, by = CASES[kind]
    new = 100 * old * old
    new = new.select(reversed(new.columns)) if kind == "combined" else new
    moved = cutline.carry_over(rule, old, new, by=by)
    assert (dense(moved.predict(new, by=by)) == dense(rule.predict(old, by=by))).all()
    assert (type(moved), moved.tuning.changed, moved.tuning.guarantee) == (type(rule), 0, None)
    assert not hasattr(moved, "value")
    moved.save(path := tmp_path / "rule.json")
    assert cutline.load(path).to_json() == moved.to_json()


@pytest.mark.parametrize("kind", ["groups", "labels"])
def test_another_model_flags_as_many_and_the_changes_are_counted(kind):
    rule, old, by = CASES[kind]
    new = old + np.random.default_rng(0).normal(0, 0.2, old.shape)
    moved = cutline.carry_over(rule, old, new, by=by)
    before, after = rule.predict(old, by=by), moved.predict(new, by=by)
    for rows in (SITES == "a", SITES == "b") if kind == "groups" else (slice(None),):
        assert (before[rows].sum(axis=0) == after[rows].sum(axis=0)).all()
    assert moved.tuning.changed == (before != after).sum() > 0
    assert f"{moved.tuning.changed} decisions changed" in moved.findings[-1].message


def test_a_group_with_no_rows_keeps_its_rank_and_ties_are_warned_of():
    only_a = SITES == "a"
    moved = cutline.carry_over(BY_SITE, SCORES[only_a], 10 * SCORES[only_a], by=SITES[only_a])
    assert moved["b"].threshold == pytest.approx(10 * BY_SITE["b"].threshold, rel=0.05)
    with pytest.warns(cutline.CutlineWarning, match="cannot be split"):
        cutline.carry_over(cutline.Rule(0.9), SCORES, SCORES > 0.2)


def test_what_is_more_than_thresholds_is_refused():
    rule = cutline.ClassRule(classes=(0, 1, 2), offsets=(0, 0, 0))
    with pytest.raises(cutline.InputError, match="Tune it again"):
        cutline.carry_over(rule, TAG_SCORES, TAG_SCORES)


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
    flags = CASES["labels"][0].predict(TAG_SCORES, max_flagged=5, per=SITES)
    assert [flags[site == SITES].sum() for site in "ab"] == [5, 5]


def test_the_commands(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"score": SCORES, "v2": 100 * SCORES, "y": TRUTH}).write_csv("f.csv")
    made = run("budget", "f.csv", "--subject-to", "flag_rate<=10%", "-o", "old.json")
    assert "It flags 90 of these 900 rows" in made.out
    moved = run("carry-over", "old.json", "f.csv", "--new", "v2", "-o", "new.json", "--json")
    assert moved.json["changed"] == 0
    assert "Flagged 90 of" in run("apply", "new.json", "f.csv").err
    assert run("monitor", "new.json", "f.csv").status == 0
    assert run("monitor", "old.json", "f.csv", "--score", "v2").status == 1
    for name in ("old.json", "new.json"):
        assert (
            run("evaluate", "f.csv", "--rule", name, "--label", "y", "--json").json["rows"] == 900
        )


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


@pytest.mark.parametrize("kind", ["threshold", "groups", "bands", "grades", "labels", "combined"])
def test_a_threshold_with_few_rows_beyond_it_is_warned_of(kind):
    rule, old, by = CASES[kind]
    with pytest.warns(cutline.CutlineWarning, match="more rows"):
        cutline.carry_over(rule, old[:15], 100 * old[:15], by=None if by is None else by[:15])


def test_more_rows_place_a_rare_threshold():
    scores = np.random.default_rng(0).random(50_000)
    few, many = (
        cutline.carry_over(cutline.Rule(0.999), scores[:rows], 100 * scores[:rows])
        for rows in (100, 50_000)
    )
    assert [finding.code for finding in few.findings] == ["few_rows_to_match", "carried_over"]
    assert [finding.code for finding in many.findings] == ["carried_over"]
    assert abs(many.threshold - 99.9) < 0.01 < abs(few.threshold - 99.9)


def test_no_figure_survives_within_a_band():
    moved = cutline.carry_over(CASES["bands"][0], SCORES, 100 * SCORES, by=SITES)
    assert not hasattr(moved["review"], "value")


def test_a_missing_score_gets_a_remedy_that_carry_over_has():
    with pytest.raises(cutline.InputError, match="leave the row out") as refusal:
        cutline.carry_over(cutline.Rule(0.5), [0.1, np.nan], [1, 2])
    assert "allow-missing" not in repr(refusal.value.message.parts)


def test_a_weighted_budget_does_not_call_weights_rows(run, tmp_path):
    pl.DataFrame({"score": SCORES, "w": 2.5}).write_csv(file := tmp_path / "f.csv")
    made = run("budget", file, "--subject-to", "flag_rate<=10%", "--weight", "w")
    assert "It flags 225 of a total weight of 2,250" in made.out
