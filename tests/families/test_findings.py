"""Findings, and the claims of Lipton's article on F1."""

import math

import numpy as np
import pytest

import cutline
from tests.samples import codes, gaussian

TRUTH, SCORES = gaussian(3000)


def test_healthy_input_has_nothing_to_report():
    assert cutline.tune(TRUTH, SCORES).findings == ()


@pytest.mark.parametrize(
    ("code", "truth", "scores", "options"),
    [
        ("uninformative", TRUTH, np.random.default_rng(1).random(3000), {}),
        ("reversed_scores", TRUTH[:60], -SCORES[:60], {}),
        ("flags_nothing", TRUTH, SCORES, {"measure": "flag_rate"}),
        ("flags_everything", [1, 0, 0, 1, 1, 1, 1, 1, 1], range(9), {"measure": "f2"}),
        (
            "undefined_measure",
            TRUTH[:60],
            -SCORES[:60],
            {"measure": "precision", "zero_division": 1},
        ),
    ],
)
def test_grave_findings_warn_at_the_callers_line(code, truth, scores, options):
    with pytest.warns(cutline.CutlineWarning) as caught:
        assert code in codes(cutline.tune(truth, scores, **options))
    assert caught[0].filename == __file__


COST = cutline.cost(fp=1, fn=2)


@pytest.mark.parametrize(
    ("code", "words", "rule"),
    [
        ("few_positives", "Label more", lambda: cutline.tune(TRUTH[:99], SCORES[:99])),
        ("tied_scores", "random part", lambda: cutline.tune(TRUTH, SCORES.round(1), "gmean")),
        ("miscalibrated", "calibrate", lambda: cutline.tune(TRUTH, SCORES**0.5, COST)),
    ],
)
def test_mild_findings(code, words, rule):
    assert words in next(f.message for f in rule().findings if f.code == code)


@pytest.mark.parametrize("rows", [100, 1000, 20_000])
def test_calibrated_scores_are_seldom_called_miscalibrated(rows):
    found = [codes(cutline.tune(*gaussian(rows, 0.2, seed=seed), COST)) for seed in range(200)]
    assert sum("miscalibrated" in each for each in found) <= 10


def test_implied_cost_ratio():
    assert cutline.tune(TRUTH, SCORES, cutline.cost(fp=2, fn=7)).cost_ratio == pytest.approx(3.5)
    assert cutline.Rule(0.125).cost_ratio == 7
    rule = cutline.tune(TRUTH, SCORES)
    assert 1 / (1 + rule.cost_ratio) == pytest.approx(rule.value / 2, 1e-4)


def tune_on_expected_counts(probabilities, measure):
    """Each score stands once as a positive and once as a negative, weighed by its probability."""
    truth, weights = np.repeat([1, 0], len(probabilities)), np.r_[probabilities, 1 - probabilities]
    return cutline.tune(
        truth, np.tile(probabilities, 2), measure, sample_weight=weights, method="exact"
    )


@pytest.mark.parametrize("power", [0.5, 1, 4, 30])
def test_for_calibrated_scores_the_best_threshold_is_half_the_best_f1(power):
    probabilities = np.linspace(0, 1, 50_001) ** power
    rule = tune_on_expected_counts(probabilities, "f1")
    assert rule.threshold == pytest.approx(rule.value / 2, abs=1e-3)
    assert rule.threshold <= 0.5
    assert rule.cost_ratio >= 1
    assert tune_on_expected_counts(probabilities, "accuracy").threshold == pytest.approx(0.5, 1e-3)


@pytest.mark.parametrize("share", [1e-5, 0.01, 0.4])
def test_constant_scores_flag_everything_however_rare_the_label(share):
    with pytest.warns(cutline.CutlineWarning, match="no information"):
        rule = tune_on_expected_counts(np.full(100, share), "f1")
    assert (rule.threshold, rule.value) == (-math.inf, pytest.approx(2 * share / (1 + share)))


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
def test_flagging_nothing_is_accurate_and_its_f1_swings_on_one_row():
    none, one = (cutline.evaluate([k] + [0] * 99, [0] * 100, zero_division=1) for k in (0, 1))
    assert (none["f1"].value, one["f1"].value, one["accuracy"].value) == (1, 0, 0.99)
