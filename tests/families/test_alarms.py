"""Alarms in time, against a slow loop that follows the definition."""

import pickle
import sqlite3
from itertools import groupby

import duckdb
import numpy as np
import polars as pl
import pytest

import cutline
from benchmarks.timing import find_data_folder
from tests.samples import codes

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


def slow_starts(scores, threshold, hold, quiet):
    holds = [
        row >= hold - 1 and min(scores[row - hold + 1 : row + 1]) >= threshold
        for row in range(len(scores))
    ]
    return [holds[row] and not any(holds[max(row - quiet, 0) : row]) for row in range(len(scores))]


def slow_counts(table, threshold, hold, quiet, lead=0):
    """Events caught, false alarms, events missed, and the rows of delay."""
    tp = fp = fn = delay = 0
    for series in table.partition_by("series"):
        starts = np.flatnonzero(slow_starts(series["score"].to_list(), threshold, hold, quiet))
        is_false = np.ones(len(starts), dtype=bool)
        for label, run in groupby(enumerate(series["label"]), key=lambda pair: pair[1]):
            rows = [row for row, _ in run]
            inside = (starts >= rows[0] - lead) & (starts <= rows[-1]) & bool(label)
            is_false &= ~inside
            tp, fn = tp + inside.any(), fn + (label and not inside.any())
            delay += max(starts[inside][0] - rows[0], 0) if inside.any() else 0
        fp += is_false.sum()
    return tp, fp, fn, delay


def tiny(seed, n_rows=90):
    """Three interleaved series, with ties in their scores."""
    rng = np.random.default_rng(seed)
    series = rng.integers(3, size=n_rows)
    label = (np.sin(np.arange(n_rows) / 5 + series) > 0.4).astype(int)
    score = (rng.normal(size=n_rows) + label).round(1)
    return pl.DataFrame({"series": series, "label": label, "score": score, "time": range(n_rows)})


def recorded(seed=0, n_series=20, n_rows=1500, spike=0):
    """Five-minute rows, with lasting events. A ``spike`` is so many rows of noise above them."""
    rng = np.random.default_rng(seed)
    label = np.zeros((n_series, n_rows), dtype=int)
    for row in label:
        for onset in rng.choice(np.arange(50, n_rows - 50, 100), 3, replace=False):
            row[onset : onset + 30] = 1
    score = rng.normal(size=label.shape) + 3 * label
    for step in range(spike):
        score[:, 10 + step :: 100] = 8
    time = np.datetime64("2026-01-01", "ms") + np.arange(n_rows) * np.timedelta64(5, "m")
    columns = {"host": np.arange(n_series).repeat(n_rows), "at": np.tile(time, n_series)}
    return pl.DataFrame(columns | {"label": label.ravel(), "score": score.ravel()})


def events_in(table, truth="label"):
    return cutline.Events(truth, "score", series="host", time="at", data=table)


@pytest.mark.parametrize("seed", range(12))
def test_exact_is_the_best_threshold_by_a_slow_loop(seed):
    table, hold, quiet, lead = tiny(seed), 1 + seed % 3, 1 + seed % 4, 3 * (seed % 2) * seed
    events = cutline.Events("label", "score", series="series", lead=lead, data=table)
    every = {t: slow_counts(table, t, hold, quiet, lead) for t in [*table["score"], np.inf]}
    rule = cutline.tune(events, method="exact", hold=hold, quiet=quiet)
    assert rule.value == pytest.approx(
        max(2 * a / (2 * a + b + c) for a, b, c, _ in every.values())
    )
    costs = cutline.cost(fp=1, fn=3)
    rule = cutline.tune(events, costs, method="exact", hold=hold, quiet=quiet)
    assert 90 * rule.value == pytest.approx(min(b + 3 * c for _, b, c, _ in every.values()))
    fastest = min(d / a for a, _, c, d in every.values() if a >= c and a)
    options = {"subject_to": "recall>=0.5", "method": "exact", "hold": hold, "quiet": quiet}
    assert cutline.tune(events, "mean_delay", **options).value == pytest.approx(fastest)
    for threshold in table["score"][:5]:
        result = cutline.evaluate(events, rule=threshold, hold=hold, quiet=quiet)
        assert result.counts.cells[:3] == every[threshold][:3]


@pytest.mark.parametrize("seed", range(6))
def test_every_way_of_deciding_agrees(seed, run, folder):
    table, hold, quiet = tiny(seed), 1 + seed % 3, 1 + seed
    rule = cutline.AlarmRule(
        0.3, hold=hold, quiet=quiet, series_column="series", time_column="time"
    )
    rule = pickle.loads(pickle.dumps(rule))
    starts = rule.predict(table["score"], series=table["series"])
    for (name,), series in table.group_by("series"):
        expected = slow_starts(series["score"].to_list(), 0.3, hold, quiet)
        assert starts[table["series"] == name].tolist() == expected
        assert list(map(rule.stream().update, series["score"])) == expected
    backwards = table.reverse()
    assert rule.predict("score", data=backwards).tolist() == starts[::-1].tolist()
    query = "SELECT decision FROM ({}) AS decided ORDER BY time"
    found = duckdb.sql(query.format(rule.to_sql(dialect="duckdb", table="backwards"))).fetchall()
    assert [bool(row) for (row,) in found] == starts.tolist()
    database = sqlite3.connect(":memory:")
    backwards.to_pandas().to_sql("scores", database)
    assert database.execute(query.format(rule.to_sql())).fetchall() == found
    database.close()
    rule.save("rule.json")
    backwards.write_csv("rows.csv")
    run("apply", "rule.json", "rows.csv", "-o", "out.csv")
    assert pl.read_csv("out.csv")["decision"].to_list() == starts[::-1].tolist()


@pytest.mark.skipif(not find_data_folder(), reason="the public data sets are absent")
def test_the_published_counts_on_nab():
    table = pl.read_parquet(find_data_folder() / "events" / "nab.parquet")
    events = cutline.Events("label", "score_gaussian", series="series", data=table)
    assert cutline.evaluate(events, 0.9999, hold=3, quiet=12).counts.cells == (45, 90, 65, 0)
    rule = cutline.tune(events, method="exact", hold=1, quiet=1)
    assert rule.value == pytest.approx(0.290323, abs=1e-6)


def test_an_alarm_that_is_always_on_and_a_random_score_do_badly():
    table = recorded()
    always = cutline.evaluate(events_in(table), rule=-100)
    assert always["f1"].value == 0
    assert "mostly_in_alarm" in codes(always)
    noise = table.with_columns(score=np.random.default_rng(5).random(len(table)))
    assert cutline.validate(events_in(noise)).estimate.value < 0.2


@pytest.mark.parametrize("spike", [0, 1, 3])
def test_it_holds_for_as_long_as_spikes_need(spike):
    rule = cutline.tune(events_in(recorded(spike=spike)))
    assert rule.hold > spike
    assert cutline.evaluate(events_in(recorded(1, spike=spike)), rule)["f1"].value > 0.93


def test_a_clean_score_gets_the_plain_rule():
    table = recorded().with_columns(score=pl.col("score") + 9 * pl.col("label"))
    rule = cutline.tune(events_in(table))
    assert (rule.hold, rule.quiet, rule.value) == (1, 1, 1)
    turned = events_in(table.with_columns(score=-pl.col("score")))
    assert cutline.tune(turned, direction="lower").value == 1


def test_a_table_of_events_is_as_good_as_labels():
    table = recorded(n_series=6)
    runs = table.with_columns(run=pl.col("label").rle_id()).filter(label=1).group_by("host", "run")
    listed = runs.agg(start=pl.col("at").min(), end=pl.col("at").max())
    by_labels, by_table = (cutline.evaluate(events_in(table, y), 2.5) for y in ("label", listed))
    assert by_table.counts == by_labels.counts
    assert by_table["false_alarms_per_day"].value == pytest.approx(by_table.counts.fp * 288 / 9000)
    assert by_table["false_alarms_per_hour"].value == pytest.approx(by_table.counts.fp * 12 / 9000)
    assert "catches 18 of 18 events" in str(by_table)


@pytest.mark.parametrize(("guarantee", "most_broken"), [(None, 0.3), (0.9, 0.15)])
def test_a_budget_from_quiet_recordings_holds(guarantee, most_broken):
    def quiet(seed, n_series):
        table = recorded(seed, n_series)
        return events_in(table.with_columns(score=pl.col("score") - 3 * pl.col("label")), None)

    new, limit = quiet(99, 200), "false_alarms_per_day<=0.3"
    rules = [cutline.budget(quiet(seed, 20), limit, guarantee=guarantee) for seed in range(20)]
    rates = np.array([cutline.evaluate(new, rule)["false_alarms_per_day"].value for rule in rules])
    assert np.mean(rates > 0.3) <= most_broken
    assert rates.mean() > 0.15
    assert 0.28 < cutline.budget(quiet(0, 20), limit, method="exact").value <= 0.3


def test_five_events_say_how_little_is_known():
    table = recorded(n_series=2).head(2500)
    check = cutline.validate(events_in(table))
    assert "little is known" in str(check)
    assert check["recall"].low < 0.7


def test_detectors_are_compared_and_groups_audited():
    table = recorded()
    blurred = table.with_columns(score=pl.col("score") - 2.2 * pl.col("label"))
    result = cutline.compare({"sharp": events_in(table), "blurred": events_in(blurred)})
    assert result["sharp", "blurred"].tuned.low > 0
    audit = cutline.evaluate(events_in(table), 3, by=table["host"] % 2)
    assert sum(part.counts.fp for part in audit.by.values()) == audit.counts.fp


def test_plain_tune_points_here_unless_rows_are_merely_sorted():
    table = recorded()
    assert "positives_in_runs" in codes(cutline.tune(table["label"], table["score"]))
    ordered = table.sort("label")
    assert "positives_in_runs" not in codes(cutline.tune(ordered["label"], ordered["score"]))


def test_the_commands(run, folder):
    table = recorded(n_series=6)
    table.write_csv("t.csv")
    flags = "--events", "--series", "host", "--time", "at"
    found = run("tune", "t.csv", *flags, "-o", "r.json", "--report", "r.html", "--json").json
    rule = cutline.tune(events_in(table))
    assert (found["threshold"], found["hold"]) == (rule.threshold, rule.hold)
    assert "Events caught against false alarms" in (folder / "r.html").read_text()
    assert (
        run("evaluate", "t.csv", "--rule", "r.json", "--json").json["counts"]["tp"]
        == rule.counts.tp
    )
    runs = table.with_columns(run=pl.col("label").rle_id()).filter(label=1).group_by("host", "run")
    runs.agg(start=pl.col("at").min(), end=pl.col("at").max()).write_csv("events.csv")
    table.drop("label").write_csv("scores.csv")
    listed = run("tune", "scores.csv", *flags, "--truth", "events.csv", "--no-validate", "--json")
    assert listed.json["threshold"] == rule.threshold
    spent = run("budget", "scores.csv", *flags, "--subject-to", "false_alarms_per_day<=2")
    assert "false alarms per day is" in spent.out
    assert "OVER (PARTITION BY host" in run("sql", "r.json").out


@pytest.mark.parametrize(
    ("measure", "message"),
    [("accuracy", "true negatives"), ("false_alarms_per_day", "time"), ("f1_macro", "no meaning")],
)
def test_what_has_no_meaning_is_refused(measure, message):
    with pytest.raises(cutline.InputError, match=message):
        cutline.tune(cutline.Events([0, 1, 0], [1, 2, 1]), measure, subject_to="recall>=0.5")


def hosts():
    """Four hosts that share a clock, and twelve events on each."""
    rng = np.random.default_rng(0)
    time, host = np.divmod(np.arange(12_000), 4)
    label = (time + 60 * host) % 250 > 229
    score = 4 * label + rng.normal(size=len(time))
    return pl.DataFrame({"host": host, "time": 300 * time, "label": label, "score": score})


def of_hosts(**changes):
    given = {"y_true": "label", "y_score": "score", "series": "host", "time": "time"}
    return cutline.Events(**given | {"data": hosts()} | changes)


@pytest.mark.parametrize("direction", ["higher", "lower"])
def test_a_budget_can_always_alarm_and_a_looser_one_no_less(direction):
    sign = 1 if direction == "higher" else -1
    table = hosts().filter(~pl.col("label"))
    calm = of_hosts(y_true=None, y_score=sign * table["score"], data=table)
    limits = (f"false_alarms_per_day<={limit}" for limit in (0.001, 1, 30, 1000))
    rules = [cutline.budget(calm, one, method="exact", direction=direction) for one in limits]
    thresholds = [sign * rule.threshold for rule in rules]
    assert thresholds == sorted(thresholds, reverse=True)
    assert 0 < thresholds[0] - table["score"].max() < 1


def test_series_that_nobody_named_are_not_run_together():
    with pytest.raises(cutline.InputError, match="seem to be of several series"):
        cutline.tune(of_hosts(series=None))
    rule = cutline.tune(of_hosts())
    assert cutline.evaluate(of_hosts(series=None, time=None), rule=rule).counts.tp == rule.counts.tp
    unnamed = cutline.tune(of_hosts(series=hosts()["host"].to_numpy()))
    assert 'PARTITION BY "series"' in unnamed.to_sql(dialect="duckdb")
    listing = {"host": [0, 1], "start": [600, 9000], "end": [900, 9900]}
    with pytest.raises(cutline.InputError, match='several values of "host"'):
        cutline.tune(of_hosts(y_true=listing, series=None, data=hosts().filter(host=0)))


def test_listed_events_keep_their_own_clock():
    listing = {"start": [60, 20_000], "end": [9000, 21_000]}
    time = [0, 3600, 7200, 10_800, 259_200]
    result = cutline.evaluate(cutline.Events(listing, [0, 1, 0, 0, 1], time=time), rule=1)
    assert result.counts.cells == (1, 1, 0, 0)
    assert result["mean_delay"].value == 59
    zoned = ["2026-01-01 06:45-05:00", "2026-01-01 06:50-05:00"]
    listing = {"start": ["2026-01-01 06:40"], "end": ["2026-01-01 07:00"]}
    for time in (zoned, pl.Series(zoned).str.to_datetime("%F %R%:z", time_zone="UTC")):
        with pytest.raises(cutline.InputError, match="Give both a zone"):
            cutline.evaluate(cutline.Events(listing, [0, 1], time=time), rule=1)


def test_hours_that_are_written_as_one_number_are_hours():
    events = cutline.Events([0, 0], [1, 0], time=[2026013123, 2026020100])
    assert cutline.evaluate(events, rule=1)["false_alarms_per_day"].value == pytest.approx(12)


def test_the_direction_is_judged_whatever_the_durations_and_requirements():
    assert cutline.tune(of_hosts(), hold=30).direction == "higher"
    turned = of_hosts(y_score=-hosts()["score"])
    for wanted in ({}, {"measure": "recall", "subject_to": "false_alarms_per_day<=0.2"}):
        with pytest.raises(cutline.InputError, match="wrong way"):
            cutline.tune(turned, **wanted)


def test_the_command_judges_as_the_rule_was_tuned(run, folder):
    hosts().reverse().write_csv("rows.csv")
    rule = cutline.tune(of_hosts(lead=100), hold=1, quiet=1)
    rule.save("rule.json")
    bare = ["--label", "label", "--threshold", str(rule.threshold), "--lead", "100"]
    for flags in (["--rule", "rule.json"], [*bare, "--series", "host", "--time", "time"]):
        counts = run("evaluate", "rows.csv", *flags, "--json").json["counts"]
        assert (counts["tp"], counts["fp"]) == (rule.counts.tp, rule.counts.fp)
    assert "read_as" in codes(cutline.evaluate(of_hosts(), rule=rule))
    with pytest.raises(cutline.InputError, match="has a hold of 1"):
        cutline.evaluate(of_hosts(), rule=rule, hold=4)


def test_what_cannot_be_known_is_refused():
    limit = "false_alarms_per_day<=1"
    with pytest.raises(cutline.InputError, match=r"recall>=0\.8"):
        cutline.tune(of_hosts(), "mean_delay", subject_to=limit)
    with pytest.raises(cutline.InputError, match="several independent units"):
        cutline.tune(of_hosts(), subject_to=limit, guarantee=0.9, groups=np.zeros(12_000))
    with pytest.raises(cutline.InputError, match="missing score"):
        cutline.AlarmRule(1).stream().update(None)
    with pytest.raises(cutline.InputError, match="missing"):
        cutline.evaluate(cutline.Events([0, 1], [0, 1], time=np.array([0, "NaT"], "m8[s]")), rule=1)


def test_a_spreadsheets_dates_are_not_taken_for_seconds():
    truth = np.arange(600) % 50 < 6
    days = 46_082 + np.arange(600) / 24
    with pytest.raises(cutline.InputError, match="spreadsheet's dates"):
        cutline.tune(cutline.Events(truth, 1.0 * truth, time=days))
    assert cutline.tune(cutline.Events(truth, 1.0 * truth, time=days - days[0])).value == 1
