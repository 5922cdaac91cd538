"""What is saved, or passed on as a page, shows no single row."""

import json
import re

import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
TRUTH, SCORES = gaussian(600, 0.3)
TINY = {"alice@x.example": 1, "bob@x.example": 9}
SITES = np.r_[np.repeat(list(TINY), list(TINY.values())), np.tile(["a", "b"], 295)]
SHIFTED = SCORES + (SITES == "b")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "exact"},
        {"joint": True},
        {"joint": True, "method": "exact"},
        {"measure": "recall", "subject_to": "precision>=0.6"},
        {"measure": "recall", "subject_to": "fpr<=0.2", "guarantee": 0.8},
        {"measure": "recall", "subject_to": "flag_rate<=0.2", "joint": True},
        {"sample_weight": np.where(np.isin(SITES, list(TINY)), 50, 1)},
    ],
    ids=str,
)
@pytest.mark.parametrize("scores", [SCORES, SHIFTED], ids=["alike", "apart"])
def test_a_rule_holds_nothing_of_a_group_under_ten_rows(scores, options):
    rule = cutline.tune(TRUTH, scores, by=SITES, **options)
    assert "x.example" not in rule.to_json()
    assert set(rule.threshold) == {"a", "b"}
    flags = rule.predict(scores, by=SITES)
    assert (flags * options.get("sample_weight", 1)).sum() == rule.counts.flagged


def test_nor_does_one_from_a_lazy_frame_or_a_budget():
    frame = pl.LazyFrame({"y": TRUTH, "s": SHIFTED, "site": SITES})
    assert "x.example" not in cutline.tune("y", "s", by="site", data=frame).to_json()
    assert "x.example" not in cutline.budget(SHIFTED, "flag_rate<=5%", by=SITES).to_json()


def test_a_tiny_group_is_not_held_to_a_gap_by_its_own_labels():
    with pytest.raises(cutline.InfeasibleError, match="Merge such groups"):
        cutline.tune(TRUTH, SCORES, "accuracy", by=SITES, subject_to="flag_rate_gap<=0.3")


def test_a_tiny_group_that_must_have_a_threshold_has_no_record():
    exact = {"by": SITES, "method": "exact"}
    within_gap = cutline.tune(TRUTH, SCORES, "accuracy", subject_to="flag_rate_gap<=0.9", **exact)
    for rule in within_gap, cutline.budget(SCORES, "flagged<=3", **exact):
        assert [name for name, own in rule.groups if own.tuning] == ["a", "b"]


def test_carrying_a_rule_over_on_a_few_rows_of_a_group_keeps_none_of_their_scores():
    rule = cutline.tune(TRUTH[10:], SHIFTED[10:], by=SITES[10:])
    sites = np.where(np.arange(600) < 3, "a", "b")
    moved = cutline.carry_over(rule, SHIFTED, 2 * SHIFTED, by=sites)
    assert moved["a"].tuning.summary is None
    assert moved["a"].tuning.score_range == moved.tuning.score_range


@pytest.mark.parametrize("rows", [30, 60, 200, 5000])
def test_no_bin_of_a_rules_histogram_has_under_five_rows(rows):
    summary = cutline.tune(*gaussian(rows, 0.4)).tuning.summary
    assert len(summary.weights) > 2
    assert min(summary.weights) >= 5


def test_a_model_has_no_effect_for_a_rare_level_or_a_few_gaps(run, folder):
    amounts = np.where(np.arange(600) < 9, np.nan, SCORES)
    table = pl.DataFrame({"email": SITES, "amount": amounts, "label": TRUTH}).fill_nan(None)
    table.write_csv("t.csv")
    assert run("train", "t.csv", "-o", "m.json").status == 0
    email, amount = cutline.load("m.json").scorer.terms
    assert [level for level, _ in email.effects] == ["a", "b"]
    assert amount.if_missing == 0


@pytest.mark.parametrize("rows", [12, 60, 200, 600, 20_000])
@pytest.mark.parametrize("direction", ["higher", "lower"])
def test_a_sliders_stops_are_five_rows_apart(tmp_path, rows, direction):
    truth, scores = gaussian(rows, 0.4)
    scores = scores if direction == "higher" else -scores
    for result in (
        cutline.validate(truth, scores, direction=direction, n_resamples=20),
        cutline.evaluate(truth, scores, float(np.median(scores)), direction=direction),
    ):
        cutline.save_report(result, page := tmp_path / "report.html")
        stops = json.loads(re.search("data-stops='(.*?)'", page.read_text())[1])
        thresholds = [float(stop["threshold"]) for stop in stops]
        flagged = [
            cutline.Rule(own, direction=direction).predict(scores).sum() for own in thresholds
        ]
        shown = [sum(int(stop["figures"][at].replace(",", "")) for at in (0, 2)) for stop in stops]
        assert shown == flagged
        own = thresholds.index(result.rule.threshold)
        steps = np.delete(np.abs(np.diff(flagged)), [max(own - 1, 0), min(own, len(stops) - 2)])
        assert (steps >= 5).all()
        assert len(stops) >= min(rows / 12, 100)


def test_a_page_leaves_out_tiny_groups_and_a_table_that_is_asked_for_has_them(tmp_path):
    check = cutline.validate(TRUTH, SHIFTED, by=SITES, n_resamples=20)
    cutline.save_report(check, page := tmp_path / "report.html")
    assert "x.example" not in page.read_text()
    assert "without 2 groups of under 10 rows" in page.read_text()
    assert set(TINY) < set(check.to_frame(parts=True)["group"])
