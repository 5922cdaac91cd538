"""monitor: what new scores say of a saved rule."""

import json
import warnings
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import cutline
import cutline.arrays
from benchmarks.timing import scored_rows
from tests.samples import gaussian
from tests.test_saved import SAMPLES

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
PAST = scored_rows(6000, 0.05, seed=1, apart=2.5)
RULE = cutline.tune(*PAST, method="exact")


def new_rows(share, rows=20_000, seed=2):
    """Scores of the same model, when this share of rows is positive."""
    rng = np.random.default_rng(seed)
    truth = rng.random(rows) < share
    log_odds = 2.5 * (rng.normal(size=rows) + 2.5 * (truth - 0.5)) + np.log(0.05 / 0.95)
    return truth, 1 / (1 + np.exp(-log_odds))


def codes(watch):
    return {finding.code for finding in watch.findings}


def holds(estimate, value):
    return estimate.low <= value <= estimate.high


def test_no_change_raises_no_alarm():
    _, scores = new_rows(0.05)
    watch = cutline.monitor(RULE, scores)
    assert (watch.alarm, watch.change, watch.findings) == (False, "none", ())
    assert watch.flag_rate == RULE.predict(scores).mean()
    assert watch.expected_flag_rate == pytest.approx(RULE.counts.flagged / 6000)


@pytest.mark.parametrize("share", [0.015, 0.15])
def test_a_moved_prevalence_is_estimated_and_its_remedy_pays(share):
    truth, scores = new_rows(share)
    watch = cutline.monitor(RULE, scores, confidence_level=0.99, assume="prevalence")
    true = cutline.evaluate(truth, scores, RULE)
    assert (watch.alarm, codes(watch)) == (True, {"prevalence_moved"})
    assert holds(watch.prevalence, truth.mean())
    assert all(holds(watch[name], true[name].value) for name in ("precision", "recall", "mcc"))
    assert not holds(watch.assuming("calibration")["precision"], true["precision"].value)
    assert f"prevalence={watch.prevalence.value:.2g}" in repr(watch)
    for better in (
        watch.retuning.threshold,
        cutline.tune(*PAST, prevalence=watch.prevalence.value, method="exact"),
    ):
        gain = cutline.evaluate(truth, scores, better)["f1"].value - true["f1"].value
        assert 0 < gain == pytest.approx(watch.retuning.gain, abs=0.02)


def test_a_rescaled_model_is_told_from_that_and_carry_over_mends_it():
    _, scores = new_rows(0.05)
    watch = cutline.monitor(RULE, scores**0.7)
    assert (watch.change, codes(watch)) == ("scores", {"scores_moved"})
    moved = cutline.carry_over(RULE, scores, scores**0.7)
    again = cutline.monitor(moved, new_rows(0.05, seed=3)[1] ** 0.7)
    assert (again.alarm, np.isnan(again["precision"].value)) == (False, True)
    assert cutline.monitor(moved, scores).alarm


def test_lower_scores_may_be_the_flagged_ones():
    _, scores = new_rows(0.15)
    turned = cutline.monitor(
        cutline.tune(PAST[0], -PAST[1], direction="lower", method="exact"), -scores
    )
    assert turned._measures == cutline.monitor(RULE, scores)._measures


def test_tied_scores_stay_in_their_bins_through_a_file():
    rule = cutline.tune(PAST[0], PAST[1].round(1).astype(np.float32))
    assert cutline.monitor(rule, PAST[1].round(1)).shift == pytest.approx(0)


def test_labels_of_one_class_say_nothing_of_precision():
    truth, scores = new_rows(0.05)
    flags = RULE.predict(scores)
    reviewed = cutline.monitor(RULE, scores, y_true=np.where(flags, truth, np.nan))
    precision = truth[flags].mean()
    found = reviewed["precision"]
    assert found.low < found.value == pytest.approx(precision) and found.value < found.high
    reported = cutline.monitor(RULE, scores, y_true=np.where(truth & (scores > 0.1), 1, np.nan))
    for watch in (reviewed, reported):
        assert (watch.prevalence.value, watch.alarm) == (pytest.approx(0.05, abs=0.008), False)
    assert codes(reported) == {"labels_unused"}
    assert reported["precision"].value == cutline.monitor(RULE, scores)["precision"].value
    assert cutline.monitor(RULE, scores, y_true=truth)["recall"].value == pytest.approx(
        flags[truth].mean()
    )


def test_labels_catch_what_scores_cannot():
    truth, scores = new_rows(0.05)
    broken = np.random.default_rng(0).permutation(truth)
    watch = cutline.monitor(RULE, scores, y_true=np.where(RULE.predict(scores), broken, np.nan))
    assert (watch.change, watch.alarm, codes(watch)) == ("none", True, {"labels_contradict"})


def test_a_dead_model_shows_in_200_labels():
    rule = cutline.tune(*PAST, "recall", subject_to="precision>=0.8")
    _, scores = new_rows(0.05)
    flags = rule.predict(scores)
    labels = np.full(len(scores), np.nan)
    labels[np.flatnonzero(flags)[:144]] = np.arange(144) < 14
    labels[np.flatnonzero(~flags)[:56]] = np.arange(56) < 5
    watch = cutline.monitor(rule, scores, y_true=labels)
    assert (watch.alarm, watch["precision"].value) == (True, pytest.approx(14 / 144, abs=0.005))
    assert watch.summary().headline.endswith("was tuned for precision of at least 80%")


@pytest.mark.parametrize("shift", ["label", "covariate"])
def test_no_cause_is_named_and_the_interval_allows_for_either(shift):
    truth, scores = new_rows(0.15 if shift == "label" else 0.05, 60_000)
    if shift == "covariate":
        kept = np.random.default_rng(0).random(len(scores)) < 0.3 + 0.7 * scores**0.3
        truth, scores = truth[kept], scores[kept]
    watch = cutline.monitor(RULE, scores)
    assert codes(watch) == {"scores_moved"}
    assert holds(watch["precision"], truth[RULE.predict(scores)].mean())
    assert "cannot tell its cause" in repr(watch)
    assert "only labels can show that" in repr(watch)


def test_rows_that_come_together_are_less_evidence():
    scores = new_rows(0.1, 500)[1].repeat(40)
    plain = cutline.monitor(RULE, scores)
    told = cutline.monitor(RULE, scores, groups=np.arange(500).repeat(40))
    assert (plain.alarm, told.alarm) == (True, False)
    assert told.prevalence.high - told.prevalence.low > 2 * (
        plain.prevalence.high - plain.prevalence.low
    )


@pytest.mark.parametrize("form", ["polars", "lazy", "pandas", "text"])
def test_days_follow_the_times_own_zone(form):
    evening = datetime(2026, 3, 1, 22, tzinfo=ZoneInfo("America/New_York"))
    table = pl.DataFrame({"score": [0.9] * 2, "at": [evening - timedelta(hours=12), evening]})
    table = table.with_columns(pl.col("at").dt.convert_time_zone("America/New_York"))
    forms = {
        "polars": table,
        "lazy": table.lazy(),
        "pandas": table.to_pandas(),
        "text": table.with_columns(pl.col("at").dt.to_string("%Y-%m-%d %H:%M%:z")),
    }
    watch = cutline.monitor(RULE, "score", time="at", period="day", data=forms[form])
    assert [period.name for period in watch.periods] == ["2026-03-01"]
    with warnings.catch_warnings(action="ignore"):
        capped = RULE.predict("score", data=forms[form], max_flagged=1, per="at")
    assert sum(capped.collect()["decision"] if form == "lazy" else capped) == 1


def days_table():
    """Ten days, on the last of which the positives at one site are ten times as many."""
    usual = new_rows(0.05, 19_000)
    truth, scores = map(np.concatenate, zip(usual, new_rows(0.5, 1000, seed=3), strict=True))
    start = datetime(2026, 3, 1)
    return pl.DataFrame(
        {
            "at": [start + timedelta(days=row / 2000) for row in range(20_000)],
            "site": ["a", "b"] * 9500 + ["b"] * 1000,
            "label": pl.Series(truth).cast(pl.Int8).scatter(np.flatnonzero(scores < 0.5), None),
            "score": scores,
        }
    )


TABLE = days_table()
BY_SITE = cutline.tune(
    "y", "score", by="site", data={"y": PAST[0], "score": PAST[1], "site": ["a", "b"] * 3000}
)


def test_the_period_and_the_group_that_moved_are_named():
    watch = cutline.monitor(BY_SITE, "score", time="at", data=TABLE)
    assert [period.name for period in watch.periods if period.change != "none"] == ["2026-03-10"]
    assert [period.rows for period in watch.periods] == [2000] * 10
    assert {name: own.change for name, own in watch.by.items()} == {"a": "none", "b": "prevalence"}
    assert watch.flagged == BY_SITE.predict("score", data=TABLE).sum()
    assert watch.to_frame()["part"].to_list() == ["all"] + ["period"] * 10 + ["group"] * 2
    weeks = cutline.monitor(BY_SITE, "score", time="at", period="week", data=TABLE).periods
    assert [date.fromisoformat(week.name).strftime("%a") for week in weeks] == ["Mon"] * 3


def test_a_group_that_had_no_positives_does_not_cost_the_estimates():
    truth, scores = PAST
    site = np.where(~truth.astype(bool) & (np.arange(len(truth)) < 40), "quiet", "busy")
    watch = cutline.monitor(cutline.tune(truth, scores, by=site), scores, by=site)
    assert holds(watch["precision"], truth[watch.rule.predict(scores, by=site)].mean())
    assert watch.by["quiet"].prevalence.value < 0.05


@pytest.mark.parametrize("direction", ["higher", "lower"])
def test_small_groups_that_are_alike_give_the_estimates_of_one_threshold(direction):
    truth, scores = PAST
    scores = scores if direction == "higher" else -scores
    site = np.arange(len(truth)) % 30
    by_site = cutline.tune(truth, scores, by=site, direction=direction)
    assert "all_alike" in codes(by_site)
    together = cutline.monitor(by_site.fallback, scores)["f1"].value
    apart = cutline.monitor(by_site, scores, by=site)["f1"].value
    assert apart == pytest.approx(together, abs=0.01)


def test_groups_that_were_tuned_together_may_differ_without_an_alarm():
    _, scores = new_rows(0.05)
    watch = cutline.monitor(RULE, scores, by=scores > 0.1)
    assert (watch.alarm, codes(watch)) == (False, {"groups_not_compared"})


@pytest.mark.parametrize(
    "engine",
    [
        "pandas",
        "polars",
        "duckdb",
        pytest.param("spark", marks=[pytest.mark.spark, pytest.mark.filterwarnings("ignore")]),
    ],
)
def test_every_frame_gives_the_same(engine, request, monkeypatch, tmp_path):
    table = TABLE.gather_every(9)
    table.write_parquet(path := str(tmp_path / "t.parquet"))
    read = {"pandas": pd.read_parquet, "polars": pl.scan_parquet, "duckdb": duckdb.read_parquet}
    frame = (read.get(engine) or request.getfixturevalue("spark").read.parquet)(path)
    monkeypatch.setattr(cutline.arrays, "BLOCK_ROWS", 700)

    def results(data):
        watch = cutline.monitor(BY_SITE, "score", y_true="label", time="at", data=data)
        within = cutline.budget("score", "flag_rate<=2%", by="site", guarantee=0.9, data=data)
        moved = cutline.carry_over(BY_SITE, "score", "score", data=data)
        return watch.to_dict(), within.threshold, moved.threshold

    assert results(frame) == results(table)


def test_a_summary_is_small_and_survives_a_file(tmp_path):
    rule = cutline.tune(*scored_rows(300_000, 0.02))
    rule.save(path := tmp_path / "rule.json")
    assert path.stat().st_size < 4000
    assert cutline.load(path).tuning.summary == rule.tuning.summary
    assert sum(rule.tuning.summary.weights[: rule.tuning.summary.cut]) == rule.counts.flagged


def test_older_files_say_what_to_do_and_that_works():
    (path,) = (each for each in SAMPLES if each.match("v1/threshold.json"))
    old = cutline.load(path)
    with pytest.raises(cutline.InputError, match=r"Tune it again.*carry_over"):
        cutline.monitor(old, PAST[1])
    kept = cutline.carry_over(old, PAST[1], PAST[1])
    assert (kept.threshold, cutline.monitor(kept, PAST[1]).alarm) == (old.threshold, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y_score": [0.1, np.nan]}, "missing value"),
        ({"y_score": []}, "no scores"),
        ({"time": [1]}, "rows"),
        ({"time": [1, None]}, "missing value"),
        ({"time": [None, None]}, r"2 such values in all\)\. Fill"),
        ({"period": "day"}, "`time`"),
        ({"time": [1, 2], "period": "day"}, "needs dates"),
        ({"time": ["2026-01-31 14:05", "unknown"]}, '"unknown", which cannot be read'),
        ({"time": ["2026-01-31", "unknown"], "period": "day"}, '"unknown", which cannot be read'),
        ({"time": ["12/31/2025", "01/04/2026"]}, "year first"),
        ({"y_score": [0.1] * 99, "time": [f"{n} May" for n in range(99)]}, "year first"),
        ({"assume": "nothing"}, '"prevalence" or "calibration"'),
        ({"y_true": ["a", "b"]}, "pos_label"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(cutline.InputError, match=message):
        cutline.monitor(RULE, **{"y_score": [0.1, 0.9]} | options)


def test_the_command_suits_a_scheduled_job(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    BY_SITE.save("rule.json")
    TABLE.with_row_index("id").write_csv("all.csv")
    TABLE.head(18_000).write_csv("calm.csv")
    TABLE.with_row_index("id").select("id", "label").drop_nulls().write_csv("labels.csv")
    assert run("monitor", "rule.json", "calm.csv", "--time", "at").status == 0
    own = run("monitor", "rule.json", "all.csv", "--time", "at", "--label", "label", "--json")
    apart = run(
        "monitor",
        "rule.json",
        "all.csv",
        "--time",
        "at",
        "--label-file",
        "labels.csv",
        "--on",
        "id",
        "--json",
    )
    assert (own.status, "2026-03-10" in own.err, apart.out) == (1, True, own.out)
    assert json.loads(own.out)["labelled"] == TABLE["label"].count()


def test_a_model_and_bands_can_be_monitored(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"y": PAST[0], "x": np.log(PAST[1])}).write_csv("past.csv")
    assert run("train", "past.csv", "--label", "y", "--no-validate", "-o", "model.json").status == 0
    assert run("monitor", "model.json", "past.csv").status == 0
    bands = cutline.triage(*PAST, flag="precision>=0.9", clear="npv>=0.99")
    assert cutline.monitor(bands, new_rows(0.2)[1]).change == "prevalence"


def test_a_block_with_no_dates_among_others_is_refused(monkeypatch):
    monkeypatch.setattr(cutline.arrays, "BLOCK_ROWS", 50)
    table = pl.LazyFrame({"score": [0.1] * 100, "at": ["unknown"] * 50 + ["2026-01-31"] * 50})
    with pytest.raises(cutline.InputError, match='"unknown", which cannot be read'):
        cutline.monitor(RULE, "score", time="at", data=table)


def test_periods_may_be_names_or_ranges_of_numbers():
    _, scores = new_rows(0.05, 1000)
    quarters = cutline.monitor(RULE, scores, time=["2026-Q2", "2026-Q1"] * 500).periods
    assert [quarter.name for quarter in quarters] == ["2026-Q1", "2026-Q2"]
    ranges = cutline.monitor(RULE, scores, time=1772323200.0 + 864 * np.arange(1000)).periods
    assert {period.name % 70_000 for period in ranges} == {0}


@pytest.mark.parametrize("placeholder", ["pending", ""])
def test_a_placeholder_is_a_label_that_has_not_arrived(placeholder):
    truth, scores = new_rows(0.1, 2000)
    arrived = np.where(scores > 0.3, np.where(truth, "fraud", "ok"), None)
    padded = [label or placeholder for label in arrived]
    with pytest.raises(cutline.InputError, match="has not arrived with `ignore_labels"):
        cutline.monitor(RULE, scores, y_true=padded, pos_label="fraud")
    told = cutline.monitor(
        RULE, scores, y_true=padded, pos_label="fraud", ignore_labels=[placeholder]
    )
    assert (
        told.to_dict() == cutline.monitor(RULE, scores, y_true=arrived, pos_label="fraud").to_dict()
    )


def test_the_command_takes_a_placeholder(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth, scores = new_rows(0.05, 2000)
    outcomes = np.where(scores > 0.3, truth.astype(int).astype(str), "Pending")
    pl.DataFrame({"score": scores, "outcome": outcomes}).write_csv("f.csv")
    RULE.save("rule.json")
    command = "monitor", "rule.json", "f.csv", "--label", "outcome", "--json"
    assert "--ignore-label" in run(*command).err
    watch = run(*command, "--ignore-label", "pending").json
    assert (watch["rows"], watch["labelled"]) == (2000, (scores > 0.3).sum())


def test_labels_that_a_rule_has_no_use_for_are_not_passed_over_in_silence():
    truth, scores = new_rows(0.05)
    rule = cutline.budget(PAST[1], "flag_rate<=5%")
    assert codes(cutline.monitor(rule, scores, y_true=truth)) == {"labels_unused"}


def test_bands_made_by_hand_can_be_monitored_as_the_refusal_says():
    bands = cutline.Bands({"block": 0.9, "review": 0.2}, otherwise="allow")
    with pytest.raises(cutline.InputError, match="carry_over"):
        cutline.monitor(bands, PAST[1])
    kept = cutline.carry_over(bands, PAST[1], PAST[1])
    assert kept.threshold == bands.threshold
    assert codes(cutline.monitor(kept, PAST[1])) == {"first_band_only"}
    only_review_grows = np.where((PAST[1] > 0.02) & (PAST[1] < 0.2), 0.3, PAST[1])
    assert cutline.monitor(kept, only_review_grows).alarm


def test_a_page_leaves_out_a_group_of_a_few_rows(run):
    y, scores = gaussian(2003, 0.3)
    table = pl.DataFrame({"score": scores, "site": ["a", "b"] * 1000 + ["Ann Lee"] * 3})
    cutline.tune(y, "score", by="site", data=table).save("r.json")
    table.write_csv("new.csv")
    assert "Ann Lee" in run("monitor", "r.json", "new.csv", "--report", "page.html").out
    assert "Ann" not in Path("page.html").read_text("utf-8")
