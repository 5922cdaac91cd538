"""Small inputs of the kinds that trip other tools, and cutpoints that other tools published."""

import math

import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import cells, codes

BEST_F1 = {
    "tied block": ([1, 1, 1, 0, 0, 0], [0.9, 0.6, 0.6, 0.6, 0.3, 0.1], 6 / 7, 4),
    "inside a grid's first step": ([0, 0, 0, 1, 1, 1], [1e-4, 1e-3, 2e-3, 3e-3, 8e-3, 0.97], 1, 3),
    "tiny scores": ([0, 0, 0, 1, 1, 1], [1e-12, 2e-12, 3e-12, 6e-12, 7e-12, 9e-12], 1, 3),
    "many digits": ([0, 0, 1, 1], [0.2, 0.613712, 0.613738, 0.9], 1, 2),
    "integers": ([0, 0, 0, 1, 1, 1, 0, 1, 1], [1, 2, 2, 3, 3, 3, 3, 4, 5], 10 / 11, 6),
}


@pytest.mark.parametrize(("truth", "scores", "value", "flagged"), BEST_F1.values(), ids=BEST_F1)
@pytest.mark.parametrize("step", [1, -1])
def test_best_f1(truth, scores, value, flagged, step):
    rule = cutline.tune(truth[::step], scores[::step], "f1")
    assert (rule.value, rule.predict(scores).sum()) == (pytest.approx(value), flagged)


def test_constant_scores_flag_everything_and_say_so():
    with pytest.warns(cutline.CutlineWarning, match="every row.*no information"):
        rule = cutline.tune([1] + [0] * 7, [0.07] * 8)
    assert (rule.value, rule.threshold) == (pytest.approx(2 / 9), -math.inf)


def test_flagging_nothing_can_win():
    with pytest.warns(cutline.CutlineWarning, match="Nothing is flagged"):
        rule = cutline.tune([0, 0, 0, 1, 0, 0], [0.9, 0.8, 0.6, 0.5, 0.3, 0.1], "accuracy")
    assert (rule.value, rule.predict([1e308])) == (pytest.approx(5 / 6), False)


def test_of_two_optima_the_one_with_fewer_flags_wins_and_the_other_is_reported():
    rule = cutline.tune(
        [1, 1, 0, 1, 0, 0], [0.9, 0.8, 0.7, 0.4, 0.3, 0.2], "balanced_accuracy", method="exact"
    )
    assert (rule.value, rule.threshold) == (pytest.approx(5 / 6), 0.75)
    assert "0.35" in next(f.message for f in rule.findings if f.code == "several_optima")


def test_float32_tuning_holds_for_the_same_decimals_in_float64():
    scores = [0.1, 0.2, 0.3, 0.8]
    assert cutline.tune([0, 0, 1, 1], np.float32(scores)).predict(scores).tolist() == [0, 0, 1, 1]


def test_unknown_truth_is_refused_unless_told_to_leave_it_out():
    truth, scores = [1, -1, None, 1, 0, 0], [0.9, 0.85, 0.8, 0.7, 0.4, 0.2]
    with pytest.raises(cutline.InputError, match=r"missing value at index 2.*-1"):
        cutline.tune(truth, scores)
    rule = cutline.tune(truth, scores, drop_missing=True, ignore_labels=[-1])
    assert (rule.value, rule.tuning.rows, rule.tuning.dropped) == (1, 4, 2)
    assert "dropped_rows" in codes(rule)


def test_costs_are_taken_by_name():
    assert cutline.cost(fp=1, fn=7).threshold == 1 / 8
    with pytest.raises(TypeError):
        cutline.cost(1, 7)


def test_cutpointr(data_folder):
    data = pl.read_csv(data_folder / "cutpoints" / "suicide.csv")
    dsi = cutline.tune("suicide", "dsi", "youden", data=data, method="exact")
    assert (dsi.threshold, cells(dsi.counts)) == (2, (32, 68, 4, 428))
    assert dsi.value == pytest.approx(0.75179, abs=1e-5)
    with pytest.warns(cutline.CutlineWarning, match="almost no information"):
        age = cutline.tune("suicide", "age", "youden", data=data, direction="lower", method="exact")
    assert (age.threshold, cells(age.counts)) == (55, (35, 425, 1, 71))
