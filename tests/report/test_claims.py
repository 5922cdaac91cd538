"""What summaries and pages say, held against the figures that they are made from."""

import re

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import cutline
from benchmarks.timing import find_data_folder
from cutline.api.budget import Spending
from cutline.messages import format_value
from tests import reports

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


def rows(n_rows, prevalence=0.1, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.random(n_rows) < prevalence
    return truth, expit(rng.normal(2.5 * truth - 2)), rng.choice(list("abcd"), n_rows)


def grid_of(result, title):
    (grid,) = (grid for grid in result.summary().grids if grid.title.startswith(title))
    return [dict(zip(grid.header, row, strict=True)) for row in grid.rows]


def page_of(result, folder):
    cutline.save_report(result, folder / "page.html")
    return (folder / "page.html").read_text("utf-8")


@pytest.mark.skipif(not find_data_folder(), reason="the public data sets are absent")
def test_an_audit_opens_with_what_the_evidence_supports():
    table = pl.read_parquet(find_data_folder() / "fairness" / "recidivism.parquet")
    result = cutline.evaluate("label", "decile", 5, by="race", data=table)
    (said,) = (line for line in result.summary().sentences[:3] if "false positive rate" in line)
    assert '0.423 for "African-American"' in said
    assert '"Caucasian" (0.220)' in said
    assert result["fpr_gap"].highest == "Native American"
    assert "Native American" not in result["fpr_gap"].apart[0]


def test_many_groups_keep_their_gaps_and_a_page_hides_the_tiny_one(folder):
    truth, scores, _ = rows(6000, 0.3)
    by = np.char.add("g", (np.arange(6000) % 12).astype(str))
    by[:3], scores[:3], truth[:3] = "few", 1, (True, False, False)
    result = cutline.evaluate(truth, np.where(by == "g1", scores**0.5, scores), 0.5, by=by)
    assert result.summary().grids[0].title == "Between the groups"
    assert 'for "g1", and clearly lower' in result.summary().sentences[0]
    assert "false positive rate" in grid_of(result, "By group")[0]
    assert "[small_groups]" in str(result)
    assert ">few<" not in page_of(result, folder)


def test_like_groups_are_seldom_said_to_differ():
    samples = (rows(800, 0.3, seed) for seed in range(40))
    results = [cutline.evaluate(truth, scores, 0.4, by=by) for truth, scores, by in samples]
    assert sum(bool(result["fpr_gap"].apart) for result in results) <= 5
    assert sum("No two groups differ" in str(result) for result in results) >= 30


def test_a_limit_on_a_gap_states_the_gap_and_its_price():
    truth, scores, by = rows(8000, 0.3)
    alike = cutline.validate(truth, scores, "accuracy", by=by, subject_to="fpr_gap<=0.1")
    assert "costs in accuracy is within noise" in str(alike)
    kept = truth | (by != "a") | (np.arange(8000) % 10 == 0)
    limit = {"by": by[kept], "subject_to": "flag_rate_gap<=0.1"}
    apart = cutline.validate(truth[kept], scores[kept], "accuracy", **limit)
    gap = cutline.evaluate(truth[kept], scores[kept], apart.rule, by=by[kept])["flag_rate_gap"]
    assert f"flag rate gap is {gap:.3f} with the limit, and 0.5" in str(apart)
    assert "The limit costs 0.0" in str(apart)


def test_counts_are_for_the_same_population_as_rates():
    truth, scores, by = rows(3000, 0.4)
    ends = "precision>=0.5; npv>=0.99"
    bands = cutline.validate(truth, scores, "review_rate", subject_to=ends, prevalence=0.05)
    for part in bands.to_frame(parts=True).iter_rows(named=True):
        assert part["positives"] / part["rows"] == pytest.approx(part["precision"], abs=0.01)
    positives = re.findall(r"\((\d+) of them positive", str(bands))
    assert sum(map(int, positives)) == pytest.approx(50, abs=2)
    groups = cutline.validate(truth, scores, by=by, prevalence=0.05).to_frame(parts=True)
    assert (groups["positives"] / groups["rows"]).to_list() == pytest.approx([0.05] * 4, abs=0.002)


TRUTH, SCORES, GROUPS = rows(60_000, seed=1)
DAY = np.arange(60_000) // 2000
DATES = np.datetime64("2026-04-01") + DAY


def watched(scores, **options):
    return cutline.monitor(cutline.tune(*rows(20_000)[:2]), scores, **{"time": DATES} | options)


def test_two_groups_that_fail_together_are_not_called_normal():
    text = str(watched(np.where((DAY == 10) & np.isin(GROUPS, ["a", "b"]), 0, SCORES), by=GROUPS))
    assert "Other groups are normal" not in text
    assert 'moved in "a" too' in text


def test_an_outage_before_a_shift_gets_one_account(folder):
    outage = np.where(DAY == 5, 0, SCORES)
    assert "Later days are normal" in str(watched(outage))
    assert "needs no change" in str(watched(outage))
    both = watched(np.where(DAY >= 20, SCORES**0.6, outage))
    assert "On 2026-04-06" in str(both)
    assert "tune again" in str(both)
    assert not re.search("Later days are normal|needs no change", str(both))
    assert "cutline.carry_over" in page_of(both, folder)


def test_a_day_that_only_its_labels_betray_is_marked():
    watch = watched(SCORES, y_true=np.where(DAY == 7, np.roll(TRUTH, 1), TRUTH))
    first = grid_of(watch, "By period")[0]
    assert (first["period"], first["alarm"]) == ("2026-04-08", "labels fell")


def test_a_group_that_stops_sending_is_noticed_and_one_that_rests_is_not():
    for is_silent, alarm in ((DAY >= 20, True), ((DAY + 5) % 7 >= 5, False)):
        kept = ~((GROUPS == "d") & is_silent)
        watch = watched(SCORES[kept], time=DATES[kept], by=GROUPS[kept])
        assert watch.alarm == alarm
        assert ('no rows from group "d" after 2026-04-20' in str(watch)) == alarm
        marked = {row["group"]: row["alarm"] for row in grid_of(watch, "By group") if row["alarm"]}
        assert marked == ({"d": "rows stopped"} if alarm else {})


def test_a_stuck_day_does_not_hide_in_its_week():
    day = np.arange(60_000) // 400
    dates = np.datetime64("2026-01-01") + day
    watch = watched(np.where(day == 50, 0.01, SCORES), time=dates, period="week")
    assert watch.summary().headline.startswith("On 2026-02-20, every score was 0.01")
    assert "outage" in grid_of(watch, "By period")[0]["alarm"]


def test_one_incident_among_thousands_of_periods_keeps_its_ends():
    period = np.arange(60_000) // 40
    scores = np.where((period >= 700) & (period < 903), SCORES**0.3, SCORES)
    (incident,) = watched(scores, time=period).incidents
    assert (incident.periods[0], incident.periods[-1]) == (700, 902)
    assert len(incident.periods) == 203


def test_a_threshold_that_breaks_the_floor_gets_no_credit():
    truth, scores, _ = rows(3000, 0.4)
    systems = {"a": scores, "b": expit(np.random.default_rng(1).normal(2 * truth - 2))}
    wanted = {"measure": "recall", "subject_to": "precision>=0.85"}
    given = cutline.compare(truth, systems, **wanted, thresholds={"a": 0.1, "b": 0.7})
    assert (bool(given["a"].broken), given["b"].broken) == (True, ())
    assert '"a" does not keep to precision of at least 85%' in str(given)
    assert "At their own thresholds they differ on" in str(given)
    assert "At the tuned thresholds they differ" in str(cutline.compare(truth, systems, **wanted))


def test_masks_show_the_measure_that_was_tuned():
    rng = np.random.default_rng(0)
    masks = (rng.random((60, 8, 8)) < 0.3) & (np.arange(60) % 3 > 0)[:, None, None]
    given = cutline.Masks(masks, 0.5 * masks + 0.4 * rng.random(masks.shape))
    check = cutline.validate(given)
    first, second, *_ = grid_of(check, "Measures")
    assert (first[""], first["this rule"]) == ("mean Dice", f"{check.rule.value:.3f}")
    assert second[""].startswith("pooled")
    assert "touches 20 values" in str(cutline.evaluate(given, 0.45))


def detections(power):
    truth, scores, category = rows(6000, 0.4)
    scores = np.where(category == "a", scores**power, scores)
    return cutline.Detections(truth, scores, unit=np.arange(6000) // 10, category=category)


def test_detections_say_whether_categories_need_their_own_thresholds(folder):
    assert "each category is worth having: " in str(cutline.validate(detections(8)))
    alike = cutline.validate(detections(1), "f1_macro")
    assert "Nothing shows that a threshold for each" in str(alike)
    assert 'type="range"' in page_of(alike, folder)
    profile = alike._profile
    assert profile.goal.value(profile.counts)[profile.cut] == pytest.approx(alike.rule.value)


def test_a_key_that_is_off_is_called_so():
    truth, scores, by = rows(4000, 0.3)
    scores = np.where(by == "a", np.roll(scores, 1), scores)
    check = cutline.validate(truth, scores, "recall", by=by, subject_to="precision>=0.8")
    assert grid_of(check, "By group")[0]["threshold"] == "off"


def test_a_cascade_claims_no_negative_saving_and_no_interval_on_a_price(folder):
    truth, scores, _ = rows(500, 0.6)
    correct = {"small": truth, "large": truth | (np.arange(500) % 3 > 0)}
    stages = cutline.Stages(correct, {"small": scores}, {"small": 0.8, "large": 1})
    dear = cutline.evaluate(stages, 0.9)
    assert f"it costs {dear['cost'].value - 1:.0%} more" in str(dear)
    assert "small alone" in page_of(dear, folder).partition('class="legend"')[2]
    alone = cutline.validate(stages, "cost", subject_to="accuracy_loss<=0")
    assert "Expect cost of 1.000 on unseen rows." in str(alone)
    assert "it costs the same" in str(alone)


def test_a_budget_by_group_has_counts_and_a_download():
    _, scores, by = rows(4000)
    rule = cutline.budget(scores, "flag_rate<=5%", by=by)
    first = grid_of(Spending(rule), "By group")[0]
    assert float(first["threshold"]) == rule.threshold["a"]
    assert int(first["flagged"]) == (scores[by == "a"] >= rule.threshold["a"]).sum()
    assert Spending(rule).summary().grids[0].csv().startswith("group,threshold,rows,flagged")


def in_clusters_of_twenty(n_right):
    """Each cluster has twenty flags, so many of them right, and twenty negatives that pass."""
    is_right = (np.arange(20) < np.array(n_right)[:, None]).ravel()
    cluster = np.tile(np.repeat(np.arange(len(n_right)), 20), 2)
    truth, scores = np.r_[is_right, 0 * is_right], np.repeat([1.0, 0.0], len(is_right))
    floor = {"subject_to": "precision>=0.9", "guarantee": 0.95}
    return cutline.evaluate(truth, scores, 0.5, groups=cluster, **floor).verdict


def test_a_few_mistakes_do_not_earn_a_guarantee_that_perfect_clusters_lack():
    assert in_clusters_of_twenty([20] * 12) == "unsure"
    assert in_clusters_of_twenty([20] * 11 + [17]) == "unsure"
    assert in_clusters_of_twenty([20] * 39 + [17]) == "met"


def test_a_gap_is_not_met_on_intervals_that_cannot_be_trusted():
    truth, scores, _ = rows(4000, 0.3)
    cluster = np.arange(4000) % 4
    gate = {"by": cluster % 2, "subject_to": "recall_gap<=0.9"}
    assert cutline.evaluate(truth, scores, 0.1, **gate).verdict == "met"
    assert cutline.evaluate(truth, scores, 0.1, groups=cluster, **gate).verdict == "unsure"


def test_the_worst_group_is_given_with_the_rows_that_its_rate_is_out_of():
    truth, scores, _ = rows(6000, 0.3)
    by = np.arange(6000) % 12
    result = cutline.evaluate(truth, np.where(by == 3, scores**0.5, scores), 0.5, by=by, show="fpr")
    assert f"on {np.sum(~truth & (by == 3))} negatives" in str(result)


def test_a_refusal_offers_the_exact_method_only_where_that_gives_a_rule():
    truth, scores, _ = rows(2000)
    with pytest.raises(cutline.InfeasibleError, match="That leaves precision of 0") as refusal:
        cutline.tune(truth, scores, "precision", subject_to="f1>=0.95")
    assert "exact" not in str(refusal.value)


@pytest.mark.parametrize(
    "kind", sorted(set(reports.results()) - {"plan", "comparison", "monitoring"})
)
def test_a_results_sentence_page_json_and_metrics_give_one_estimate(kind, folder):
    result = reports.results()[kind]()
    record, name = result.to_dict(), result._goal.measure.name
    estimate = record["estimate"] if "estimate" in record else record["measures"][name]
    figures = [estimate[key] for key in ("value", "low", "high")]
    metrics = result.metrics()
    # A logger takes no brackets, so a cost's name is spelt otherwise there.
    logged = next(key for key in metrics if key.startswith(name.partition("(")[0]))
    assert [metrics[logged + end] for end in ("", "_low", "_high")] == figures
    claim = "{}[^.]*interval {} to {}".format(*(re.escape(format_value(x)) for x in figures))
    assert re.search(claim, str(result))
    assert re.search(claim, page_of(result, folder))
