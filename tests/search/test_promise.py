"""The default where it is hard: keys far apart, floors near the limit, gaps, and bends."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from scipy.stats import binom

import cutline
from benchmarks import keys, promise, unseen
from benchmarks.pools import named_pool
from benchmarks.timing import find_data_folder
from cutline.data.binary import read_binary
from cutline.options import Options, make_goal
from cutline.search.requirements import admit
from tests.samples import codes, gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
needs_data = pytest.mark.skipif(not find_data_folder(), reason="the public data sets are absent")


@pytest.mark.parametrize("warp", keys.WARPS)
@pytest.mark.parametrize("size", keys.SIZES)
def test_keys_do_as_well_as_the_better_of_one_threshold_and_exact(size, warp):
    shared, exact, *defaults = map(float, keys.apart_cell((size, warp, 4))[1:])
    assert min(defaults) >= max(exact - 0.01, shared - 0.005)


def test_a_label_with_no_positives_is_served_but_not_flooded():
    rng = np.random.default_rng(0)
    truth = rng.random((200, 12)) < 0.1
    truth[:, :2] = False
    scores = rng.normal(2.5 * truth)
    scores[:, 1] += 30
    rule = cutline.tune(truth, scores, "f1_macro")
    assert rule.thresholds[0] < 4
    assert rule.predict(scores)[:, :2].mean(axis=0).max() <= 0.05
    assert "no_positives" in codes(rule)
    assert cutline.tune(truth, scores, "f1_macro", method="exact").thresholds[0] == np.inf


@needs_data
def test_labels_with_few_rows_beat_one_threshold():
    _, _, with_100_rows, _ = keys.few_rows_cell(("bibtex", 2))
    assert float(with_100_rows.split()[0]) >= 0.375


def test_a_floor_is_left_to_its_test_as_rows_grow():
    truth, scores = gaussian(200_000, 0.3)
    counts = cutline.tune(truth, scores, "recall", subject_to="precision>=0.6").counts
    assert 0.15 < binom.sf(counts.tp - 1, counts.flagged, 0.6) <= 0.18


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cell", "case", "most_refused"),
    [
        (promise.floor_cell, ((2.5, 0.1), 2000, "recall", "precision>=0.9"), 0.1),
        (promise.floor_cell, ((1, 0.2), 500, "recall", "precision>=0.7"), 0.95),
        (promise.floor_cell, ((0, 0.5), 2000, "recall", "precision>=0.51"), 0.99),
        (promise.floor_cell, ((2, 0.3), 1000, "recall", "f1>=0.76"), 0.8),
        (promise.gap_cell, (4, 500, "recall_gap<=0.05", True), 0.1),
        (promise.ends_cell, ((2, 0.3), 1000, "fpr<=0.05", "recall>=0.9"), 0.1),
    ],
)
def test_at_most_one_sample_in_five_gives_a_broken_rule(cell, case, most_refused):
    broken, refused = (float(share.rstrip("%")) / 100 for share in cell((case, 150))[1:3])
    assert broken <= 0.22
    assert refused <= most_refused


@needs_data
def test_a_looser_gap_never_costs_clearly_more():
    people = pl.read_parquet(find_data_folder() / "fairness" / "recidivism.parquet")
    rows = {"by": "race", "data": people}
    values = [
        cutline.tune("label", "decile", "accuracy", subject_to=f"fpr_gap<={most}", **rows).value
        for most in (0.1, 0.12, 0.2, 0.3)
    ]
    assert np.diff(values).min() > -0.003
    one = {"subject_to": "disparate_impact>=0.8", "per_group": False}
    with pytest.raises(cutline.InfeasibleError, match="no better accuracy than flagging nobody"):
        cutline.tune("label", "score", "accuracy", **one, **rows)


@needs_data
def test_a_real_bend_is_followed():
    pool = unseen.Population(*named_pool("phoneme-bayes"))
    rules = (cutline.tune(*sample, "mcc") for sample in pool.samples(1000, 40))
    assert np.mean([pool.regret("MCC", rule.threshold) for rule in rules]) < 0.02


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_classes_are_scaled_and_unbiased_on_any_scale(scale):
    from cutline.search.temperature import scaled_probabilities

    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 3))
    true = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    found = scaled_probabilities(scale * (3 * logits + [4, 0, -2]), truth, None)
    assert np.abs(found - true).mean() < 0.015


def test_classes_with_probabilities_of_zero_get_finite_offsets():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=300)
    votes = expit(rng.normal(3 * np.eye(3)[truth] + [0, -2, -3])).round(1)
    rule = cutline.tune(truth, votes, "accuracy")
    assert rule.value > (votes.argmax(axis=1) == truth).mean()


def test_a_shared_goal_parts_groups_that_lie_apart():
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=3000)
    truth = rng.random(3000) < np.where(group, 0.1, 0.5)
    scores = rng.normal(np.where(group, 3, 1) * truth + 6 * group)
    rule = cutline.tune(truth, scores, by=group, joint=True)
    assert (rule.value > 0.75, codes(rule)) == (True, set())


@pytest.mark.parametrize("seed", range(4))
def test_a_looser_floor_allows_whatever_a_stricter_one_does(seed):
    data = read_binary(*gaussian(300, 0.4, 1, seed), Options())
    counts = data.overview(descending=True).counts
    floors = np.arange(0.95, 0.5, -0.01)
    goals = (make_goal("recall", Options(subject_to=f"precision>={own}")) for own in floors)
    allowed = np.array([admit(counts, goal) for goal in goals])
    assert allowed[-1].any()
    assert (allowed[1:] >= allowed[:-1]).all()


def test_masked_logits_do_not_cost_the_offsets():
    rng = np.random.default_rng(0)
    truth = rng.choice(4, 5500, p=[0.6, 0.25, 0.1, 0.05])
    logits = 2 * rng.normal(2 * np.eye(4)[truth])
    logits[logits < logits.max(axis=1, keepdims=True) - 4] = -9999
    rule = cutline.tune(truth[:500], logits[:500])
    tuned, plain = (cutline.evaluate(truth[500:], logits[500:], own) for own in (rule, None))
    assert tuned["f1_macro"].value > plain["f1_macro"].value + 0.02


def test_the_nearest_requirement_says_what_it_leaves_out():
    rng = np.random.default_rng(0)
    truth = rng.random((300, 4)) < 0.3
    scores = rng.normal(truth * [0.5, 0.5, 0.5, 3])
    with pytest.raises(
        cutline.InfeasibleError, match="3 of the groups, labels or categories switched"
    ):
        cutline.tune(truth, scores, "recall_macro", subject_to="precision>=0.999")
    with pytest.raises(cutline.InfeasibleError, match="for one end at least, is precision"):
        cutline.triage(truth[:, 0], scores[:, 0], flag="precision>=0.99", clear="npv>=0.999")
