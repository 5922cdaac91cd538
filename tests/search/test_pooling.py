"""Groups, labels and classes borrow from each other, as far as they are alike."""

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.metrics import f1_score

import cutline
from benchmarks.new_rows import simulated_groups
from tests.samples import codes, gaussian, tagged

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


def test_like_groups_get_one_threshold_and_the_rule_says_so():
    (y, s, by), _ = simulated_groups(0, np.random.default_rng(0))
    rule = cutline.tune(y, s, by=by)
    assert set(rule.threshold.values()) == {cutline.tune(y, s).threshold}
    assert (len(rule.threshold), "all_alike" in codes(rule)) == (50, True)


@pytest.mark.parametrize("sign", [1, -1])
def test_offset_groups_beat_one_threshold_and_their_own_exact_ones(sign):
    (y, s, by), (new_y, new_s, new_by) = simulated_groups(1, np.random.default_rng(0))
    way = {"direction": "higher" if sign > 0 else "lower"}
    shared = f1_score(new_y, cutline.tune(y, sign * s, **way).predict(sign * new_s))
    rules = (cutline.tune(y, sign * s, by=by, method=m, **way) for m in ("exact", "smooth"))
    exact, smooth = (f1_score(new_y, rule.predict(sign * new_s, by=new_by)) for rule in rules)
    assert smooth > max(exact, shared + 0.05)


def test_a_group_of_three_negatives_can_still_get_flags():
    (y, s, by), _ = simulated_groups(1, np.random.default_rng(0), count=8)
    rule = cutline.tune(np.r_[y, [0] * 3], np.r_[s, -1, 0, 0.2], by=np.r_[by, [99] * 3])
    assert 0.2 < rule[99].threshold < 3


def test_a_group_on_another_scale_keeps_its_own_threshold():
    (y, s, by), (new_y, new_s, _) = simulated_groups(0, np.random.default_rng(0), count=4)
    rule = cutline.tune(y, np.where(by == 0, 100 * s + 500, s), by=by)
    assert f1_score(new_y, 100 * new_s + 500 >= rule.threshold[0]) > 0.6
    assert f1_score(new_y, new_s >= rule.threshold[1]) > 0.6


def test_a_lazy_frame_pools_as_well():
    (y, s, by), _ = simulated_groups(1, np.random.default_rng(0), count=8)
    table = pl.DataFrame({"y": y, "s": s, "by": by})
    held, lazy = (cutline.tune("y", "s", by="by", data=d) for d in (table, table.lazy()))
    assert lazy.threshold == pytest.approx(held.threshold, abs=0.1)


def test_labels_whose_scores_say_nothing_are_not_flooded():
    truth, scores = tagged(4000, 14, 0.1)
    truth[:, 2:] = np.random.default_rng(0).random((4000, 12)) < 0.03
    exact, smooth = (
        cutline.tune(truth[:2000], scores[:2000], "f1_macro", method=method).predict(scores[2000:])
        for method in ("exact", "smooth")
    )
    assert smooth.sum() < 1.5 * truth[2000:].sum() < exact.sum()


@pytest.mark.parametrize("bias", [0, 3])
def test_classes_keep_argmax_unless_the_scores_are_biased(bias):
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=300)
    scores = softmax(2.3 * rng.normal(2.3 * np.eye(10)[y]) + bias * (np.arange(10) < 3), axis=1)
    rule = cutline.tune(y, scores, "f1_macro")
    offsets = np.array(rule.offsets)
    assert offsets.any() == bool(bias) == ("all_alike" not in codes(rule))
    assert offsets[3:].mean() - offsets[:3].mean() == pytest.approx(bias, abs=1)


def test_groups_that_each_separate_at_their_own_score_stay_separated():
    rule = cutline.tune([0, 1] * 20, [1, 3] * 10 + [5, 9] * 10, by=["en"] * 20 + ["fr"] * 20)
    assert (rule.threshold, rule.value) == ({"en": 3, "fr": 9}, 1)


@pytest.mark.parametrize("joint", [False, True])
def test_like_groups_meet_a_requirement_with_one_threshold(joint):
    rows = gaussian(4000, 0.15, 2.5)
    wanted = {"measure": "recall", "subject_to": "precision>=0.8"}
    rule = cutline.tune(*rows, by=np.arange(4000) % 40, joint=joint, **wanted)
    assert set(rule.threshold.values()) == {cutline.tune(*rows, **wanted).threshold}
    assert "all_alike" in codes(rule)


def test_groups_with_one_curve_but_other_recalls_each_meet_their_own():
    (weak, strong), by = (gaussian(2000, 0.2, apart) for apart in (1, 3)), np.repeat([0, 1], 2000)
    truth, scores = map(np.concatenate, zip(weak, strong, strict=True))
    rule = cutline.tune(truth, scores, "precision", subject_to="recall>=0.8", by=by)
    assert 0.8 < rule[0].predict(weak[1])[weak[0]].mean() < 0.85
    assert 0.8 < rule[1].predict(strong[1])[strong[0]].mean() < 0.85
