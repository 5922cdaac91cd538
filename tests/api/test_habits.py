"""What a Python user would try without reading anything."""

import numpy as np
import polars as pl
import pytest

import cutline
import cutline.plot
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
TRUTH, SCORES = gaussian(2000, 0.3)
BY = np.arange(2000) % 2


def test_an_estimate_acts_as_its_value():
    f1 = cutline.Estimate(0.756, 0.7, 0.8)
    assert (f"{f1:.2f}", f"{f1}", round(f1, 2)) == ("0.76", "0.756 (0.700 to 0.800)", 0.76)
    assert 0.5 < f1 <= 0.756
    assert f1 == 0.756
    assert f1 != cutline.Estimate(0.756, 0.6, 0.9)
    assert max(f1, cutline.Estimate(0.7, 0.1, 0.99)) is f1


def test_completion_offers_what_works():
    rule = cutline.tune(TRUTH, SCORES)
    results = (
        cutline.evaluate(TRUTH, SCORES, rule),
        cutline.validate(TRUTH, SCORES),
        cutline.curve(TRUTH, SCORES),
        cutline.monitor(rule, SCORES),
    )
    for result in results:
        found = {name: result[name] for name in result._ipython_key_completions_()}
        assert {"f1", "mcc"} <= found.keys()
    assert dir(cutline.plot) == sorted(cutline.plot.__all__)


def test_a_rule_logs_its_precision_and_recall():
    rule = cutline.tune(TRUTH, SCORES, prevalence=0.05)
    result = cutline.evaluate(TRUTH, SCORES, rule, prevalence=0.05)
    for name in ("precision", "recall"):
        assert rule.metrics()[name] == pytest.approx(result[name].value)


def test_other_fields_names_for_measures():
    result = cutline.evaluate(TRUTH, SCORES, 0.4, by=BY)
    assert result["fdr"].value == pytest.approx(1 - result["precision"].value)
    assert result["fmr"] == result["far"] == result["fpr"]
    assert result["fnmr"] == result["frr"] == result["fnr"]
    odds = [group["tpr"].value + group["fpr"].value for group in result.by.values()]
    assert result["average_odds"].value == pytest.approx(np.ptp(odds) / 2)
    limited = cutline.tune(TRUTH, SCORES, by=BY, subject_to="average_odds<=0.01", method="exact")
    assert cutline.evaluate(TRUTH, SCORES, limited, by=BY)["average_odds"] <= 0.01


@pytest.mark.parametrize("how", [{}, {"method": "exact"}, {"guarantee": 0.9}])
def test_a_ceiling_on_fdr_is_a_floor_on_precision(how):
    rules = (
        cutline.tune(TRUTH, SCORES, "recall", subject_to=requirement, **how)
        for requirement in ("fdr<=0.25", "precision>=0.75")
    )
    assert len({rule.threshold for rule in rules}) == 1


def test_arguments_in_the_wrong_order_are_named():
    with pytest.raises(cutline.InputError, match="swapped"):
        cutline.tune(SCORES, TRUTH)
    with pytest.raises(cutline.InputError, match=r'tune\("label", "score", data=table\)'):
        cutline.tune(pl.DataFrame({"label": TRUTH, "score": SCORES}), "label", "score")


@pytest.mark.parametrize("direction", ["higher", "lower"])
def test_a_curve_at_a_few_thresholds(direction):
    thresholds = [0.5, 0.2, float(SCORES[0]), 7]
    options = cutline.curve(TRUTH, SCORES, direction=direction).at(thresholds).to_frame("recall")
    assert options["threshold"].to_list() == thresholds
    for threshold, tp in options.select("threshold", "tp").rows():
        assert tp == cutline.Rule(threshold, direction=direction).predict(SCORES)[TRUTH].sum()


def test_the_gain_over_todays_threshold_has_an_interval():
    for judge in (cutline.validate, lambda *rows, **more: cutline.evaluate(*rows, 0.4, **more)):
        far, near = (judge(TRUTH, SCORES, baseline=today) for today in (0.95, 0.39))
        assert far.baseline.gain.low > 0.1
        assert near.baseline.gain.low < 0 < near.baseline.gain.high < 0.05
        assert f"over today's rule is {near.baseline.gain}, which is within noise" in str(near)
    cost = cutline.cost(fp=1, fn=5)
    assert cutline.validate(TRUTH, SCORES, cost, baseline=0.95).baseline.gain.low > 0


def test_the_help_leads_with_what_most_people_need(run):
    flags = [
        line.split()[0] for line in run("tune", "--help").out.splitlines() if line[:3] == "  -"
    ]
    assert flags[:5] == ["--label", "--score", "--positive", "--measure", "--subject-to"]
