"""Margins, and guarantees for rows in clusters."""

import re

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import binomtest

import cutline
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
TRUTH, SCORES = gaussian(3000, 0.3)
SMOOTH = {"method": "smooth"}


def clustered(rng):
    cluster = np.arange(150).repeat(np.ceil(rng.lognormal(2, 1, 150)).astype(int))
    truth = rng.random(len(cluster)) < 0.3
    return truth, rng.normal(rng.normal(0, 0.8, 150)[cluster] + 2.5 * truth, 0.6), cluster


def test_a_rate_has_a_margin_and_a_count_has_none():
    counts = cutline.tune(TRUTH, SCORES, "precision", subject_to="recall>=0.8", **SMOOTH).counts
    assert binomtest(counts.tp, counts.positives, 0.8, alternative="greater").pvalue <= 0.18
    capped = cutline.tune(TRUTH, SCORES, "recall", subject_to="flagged<=300", **SMOOTH)
    assert capped.counts.flagged == 300


@pytest.mark.parametrize(
    "options",
    [
        {"measure": "precision_micro"},
        {"measure": "precision_micro", "per_label": True},
        {"measure": "f1_samples"},
        {"measure": "f1_macro+f1_micro"},
    ],
)
def test_a_floor_on_a_micro_average_has_a_margin(options):
    rng = np.random.default_rng(0)
    truth = rng.random((600, 5)) < 0.15
    scores = rng.normal(2 * truth)
    rule = cutline.tune(truth, scores, subject_to="recall_micro>=0.9", **options)
    found = binomtest(int(rule.counts.tp), int(truth.sum()), 0.9, alternative="greater")
    assert found.pvalue <= 0.18


def test_a_floor_on_accuracy_has_a_margin():
    counts = cutline.tune(TRUTH, SCORES, "recall", subject_to="accuracy>=0.75").counts
    found = binomtest(counts.tp + counts.tn, 3000, 0.75, alternative="greater")
    assert 0.1 < found.pvalue <= 0.18


def test_the_scale_of_the_weights_does_not_change_a_margin():
    wanted = {"subject_to": "precision>=0.85", **SMOOTH}
    weighted = cutline.tune(TRUTH, SCORES, "recall", sample_weight=np.full(3000, 1e3), **wanted)
    assert weighted.threshold == cutline.tune(TRUTH, SCORES, "recall", **wanted).threshold


@pytest.mark.parametrize("n_positives", [3, 10])
def test_with_no_room_for_a_margin_both_remedies_work(n_positives):
    given = np.arange(100) >= 100 - n_positives, np.arange(100), "recall"
    with pytest.raises(cutline.InfeasibleError, match='method="exact"') as refusal:
        cutline.tune(*given, subject_to="precision>=0.9")
    exact = cutline.tune(*given, subject_to="precision>=0.9", method="exact")
    assert exact.threshold == 100 - n_positives
    nearest = float(re.search(r'subject_to="precision>=([\d.]+)"', str(refusal.value))[1])
    assert cutline.tune(*given, subject_to=f"precision>={nearest}").value == 1
    with pytest.raises(cutline.InfeasibleError):
        cutline.tune(*given, subject_to=f"precision>={nearest + 0.01}")


def test_the_summary_states_the_promise():
    check = cutline.validate(TRUTH, SCORES, "recall", subject_to="precision>=0.85", **SMOOTH)
    assert "at most one sample in five" in " ".join(repr(check).split())


@pytest.mark.parametrize("requirement", ["recall>=0.8", "fpr<=0.1"])
def test_clusters_of_one_row_give_the_exact_test(requirement):
    rows = TRUTH[:300], SCORES[:300], "f1"
    wanted = {"subject_to": requirement, "guarantee": 0.9}
    plain = cutline.tune(*rows, **wanted)
    assert cutline.tune(*rows, groups=np.arange(300), **wanted).counts == plain.counts


def test_copies_of_a_row_add_no_certainty():
    truth, scores, cluster = (np.repeat(own[:300], 20) for own in (TRUTH, SCORES, np.arange(300)))
    wanted = {"subject_to": "recall>=0.8", "guarantee": 0.9}
    once = cutline.tune(TRUTH[:300], SCORES[:300], "precision", **wanted)
    assert (
        cutline.tune(truth, scores, "precision", groups=cluster, **wanted).threshold
        == once.threshold
    )
    limit = {"limit": "flag_rate<=0.1", "guarantee": 0.9}
    within = cutline.budget(scores, groups=cluster, **limit)
    assert within.threshold == cutline.budget(SCORES[:300], **limit).threshold
    ends = {"flag": "fpr<=0.05", "clear": "recall>=0.9", "guarantee": 0.9}
    bands = cutline.triage(truth, scores, groups=cluster, **ends)
    assert bands.threshold == cutline.triage(TRUTH[:300], SCORES[:300], **ends).threshold

    cut = cutline.tune(truth, scores, "precision", **wanted).threshold
    assert cutline.evaluate(truth, scores, cut, **wanted).passed
    assert not cutline.evaluate(truth, scores, cut, groups=cluster, **wanted).passed


def test_each_segment_is_tested_by_cluster():
    truth, scores, cluster = clustered(np.random.default_rng(0))
    site = cluster % 2
    wanted = {"subject_to": "recall>=0.7", "guarantee": 0.9}
    rule = cutline.tune(truth, scores, "precision", by=site, groups=cluster, **wanted)
    own = (each[site == 1] for each in (truth, scores))
    alone = cutline.tune(*own, "precision", groups=cluster[site == 1], **wanted)
    assert rule.threshold[1] == alone.threshold


def test_a_guarantee_holds_on_uneven_clusters_only_if_they_are_named():
    rng = np.random.default_rng(1)
    wanted = {"subject_to": "recall>=0.8", "guarantee": 0.9}
    broken = np.zeros(2)
    for _ in range(200):
        truth, scores, cluster = clustered(rng)
        rules = (
            cutline.tune(truth, scores, "precision", groups=g, **wanted) for g in (cluster, None)
        )
        broken += [ndtr(2.5 - rule.threshold) < 0.8 for rule in rules]
    assert broken[0] <= 0.1 * 200 < broken[1]
