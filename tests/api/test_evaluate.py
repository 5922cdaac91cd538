import json
import math

import numpy as np
import polars as pl
import pytest
from scipy.stats import beta
from sklearn import metrics

import cutline
from tests.samples import cells, codes, gaussian

TRUTH, SCORES = gaussian(2000)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 5, len(TRUTH))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("scores", [SCORES, SCORES.round(1)])
def test_point_values_agree_with_scikit_learn(scores, weights):
    result = cutline.evaluate(TRUTH, scores, 0.3, sample_weight=weights)
    of_decisions = {
        "f1": metrics.f1_score,
        "precision": metrics.precision_score,
        "sensitivity": metrics.recall_score,
        "accuracy": metrics.accuracy_score,
        "balanced_accuracy": metrics.balanced_accuracy_score,
        "jaccard": metrics.jaccard_score,
        "mcc": metrics.matthews_corrcoef,
        "kappa": metrics.cohen_kappa_score,
    }
    of_scores = {
        "roc_auc": metrics.roc_auc_score,
        "average_precision": metrics.average_precision_score,
        "brier": metrics.brier_score_loss,
        "log_loss": metrics.log_loss,
    }
    for given, functions in ((scores >= 0.3, of_decisions), (scores, of_scores)):
        for name, function in functions.items():
            found = result[name]
            assert found.value == pytest.approx(function(TRUTH, given, sample_weight=weights))
            assert found.low < found.value < found.high


def test_a_proportion_gets_jeffreys_interval_even_at_100_percent():
    result = cutline.evaluate([1] * 12 + [0] * 50, [1] * 5 + [0] * 57)
    assert (result["precision"].value, result["precision"].high) == (1, 1)
    assert result["precision"].low == pytest.approx(beta.ppf(0.025, 5.5, 0.5), abs=0.03)
    assert result["recall"].high == pytest.approx(beta.ppf(0.975, 5.5, 7.5), abs=0.02)
    assert 0.6 < cutline.evaluate([1] * 5 + [0] * 50, -np.arange(55), -4)["auc"].low < 0.99


def width(estimate):
    return estimate.high - estimate.low


def test_copies_of_a_row_add_no_certainty_once_grouped():
    copies = np.repeat(np.arange(len(TRUTH)), 9)
    once = cutline.evaluate(TRUTH, SCORES, 0.3)
    grouped = cutline.evaluate(TRUTH[copies], SCORES[copies], 0.3, groups=copies)
    for name in ("f1", "roc_auc", "brier"):
        assert grouped[name].low == pytest.approx(once[name].low, abs=width(once[name]) / 8)
        assert grouped[name].high == pytest.approx(once[name].high, abs=width(once[name]) / 8)
    assert width(cutline.evaluate(TRUTH[copies], SCORES[copies], 0.3)["f1"]) < width(once["f1"]) / 2


def test_the_scale_of_weights_does_not_matter_and_the_level_sets_the_width():
    one, other = (cutline.evaluate(TRUTH, SCORES, 0.3, sample_weight=WEIGHTS * k) for k in (1, 1e6))
    assert one["f1"].low == pytest.approx(other["f1"].low)
    narrow = cutline.evaluate(TRUTH, SCORES, 0.3, sample_weight=WEIGHTS, confidence_level=0.5)
    assert (narrow["f1"].value, width(narrow["f1"]) < width(one["f1"]) / 2) == (
        one["f1"].value,
        True,
    )


def test_the_tuning_rows_are_recognised_in_any_order_and_others_are_not():
    rule = cutline.tune(TRUTH, SCORES)
    with pytest.warns(cutline.CutlineWarning, match="tuned on"):
        cutline.evaluate(TRUTH[::-1], SCORES[::-1], rule)
    assert "tuned_on_these_rows" not in codes(cutline.evaluate(*gaussian(2000, seed=1), rule))


def test_a_rule_brings_its_class_direction_and_measure():
    labels = np.where(TRUTH, "fraud", "ok")
    price = cutline.cost(fp=1, fn=7)
    rule = cutline.tune(labels[:999], -SCORES[:999], price, pos_label="fraud", direction="lower")
    result = cutline.evaluate(labels, -SCORES, rule)
    assert result.counts == cutline.evaluate(TRUTH, SCORES, -rule.threshold).counts
    assert result[price.name].value == (result.counts.fp + 7 * result.counts.fn) / 2000


def test_small_cases():
    logits = cutline.evaluate([0, 0, 1, 1, 0, 1], [-2.0, -0.4, 3.0, 0.2, -1.0, 0.4], 0)
    assert logits["f1"].value == 1
    weights = np.float32([2**24, 1, 1, 1, 1, 1])
    with pytest.warns(cutline.CutlineWarning):
        heavy = cutline.evaluate([0, 0, 0, 1, 0, 1], [9, 7, 6, 5, 4, 3], 4, sample_weight=weights)
    assert cells(heavy.counts) == (1, 2**24 + 3, 1, 0)
    both = cutline.evaluate([1] * 4 + [0] * 4, [0.9, 0.4, 0.3, 0.2, 0.1, 0.1, 0.3, 0.2], 0.5)
    assert both["gmean_macro"].value == 0.5
    with pytest.raises(cutline.InputError, match="not 0/1 predictions"):
        cutline.evaluate(TRUTH, SCORES)
    with pytest.raises(cutline.InputError, match="probabilities"):
        logits["brier"]


@pytest.mark.parametrize(("convention", "f1"), [(0, 0), (1, 1), ("skip", math.nan)])
def test_undefined_values_follow_the_stated_convention(convention, f1):
    with pytest.warns(cutline.CutlineWarning):
        result = cutline.evaluate([0, 0, 0], [0.1, 0.2, 0.3], 0.5, zero_division=convention)
    assert result["f1"].value == pytest.approx(f1, nan_ok=True)
    assert (result.undefined["f1"], "undefined_measure" in codes(result)) == (1, True)
    assert json.loads(result.to_json())["zero_division"] == convention
    assert "0/0" in repr(result)


def test_results_convert():
    result = cutline.evaluate(TRUTH, SCORES, 0.3)
    assert result.to_frame().row(0) == ("f1", *vars(result["f1"]).values())
    assert list(result.to_frame(backend="pandas")) == ["measure", "value", "low", "high"]
    assert "<table>" in result._repr_html_()


def test_published_values(data_folder):
    data = pl.read_csv(data_folder / "cutpoints" / "segment_logistic.csv")
    published = [(0.714, 0.825), (0.639, 0.869), (0.561, 0.911), (0.451, 0.937), (0.249, 0.977)]
    for cut, rates in zip([0.5, 0.6, 0.7, 0.8, 0.9], published, strict=True):
        result = cutline.evaluate("Class", ".pred_good", cut, data=data, pos_label="good")
        assert (result["tpr"].value, result["tnr"].value) == pytest.approx(rates, abs=5e-4)
    data = pl.read_csv(data_folder / "cutpoints" / "suicide.csv")
    result = cutline.evaluate("suicide", "dsi", 2, data=data)
    assert (result["auc"].value, result["f1"].value) == pytest.approx((0.9237791, 0.470588), 1e-6)
    check = cutline.validate(
        "suicide", "dsi", "youden", data=data, confidence_level=0.9, method="exact"
    )
    assert (check.threshold.low, check.threshold.value, check.threshold.high) == (1, 2, 4)
    assert check.estimate.value == pytest.approx(0.71, abs=0.02)


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("by", [None, "site"])
def test_a_cap_is_part_of_what_is_judged(by, is_lazy, run, folder):
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.3
    columns = {"label": y, "score": rng.normal(-2 * y), "day": np.repeat(list("abcdef"), 100)}
    table = pl.DataFrame(columns | {"site": np.arange(600) % 2})
    rule = cutline.tune("label", "score", by=by, direction="lower", data=table)
    cap = {"max_flagged": 10, "per": "day"}
    flags = rule.predict("score", data=table, **cap)
    result = cutline.evaluate(
        "label", "score", rule, data=table.lazy() if is_lazy else table, **cap
    )
    assert (result.counts.flagged, result.counts.tp) == (60, (flags & y).sum())
    assert result.rule == rule
    assert "At most 10 rows are flagged for each day" in str(result)
    table.write_csv("f.csv")
    rule.save("r.json")
    ran = run(
        "evaluate", "f.csv", "--rule", "r.json", "--max-flagged", 10, "--per", "day", "--json"
    )
    assert ran.json["counts"]["tp"] == result.counts.tp


def test_a_tight_cap_says_nothing_against_the_scores():
    truth, scores = gaussian(5000, 0.1)
    assert not cutline.evaluate(truth, scores, 0.5, max_flagged=10).findings
