"""budget, carry_over, and caps for each day or group."""

from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy import sparse, stats

import cutline
from tests.samples import gaussian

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
