"""The exact search against brute force, and the threshold against the counts it reported."""

import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import cutline
from tests import oracle
from tests.samples import SCORE_KINDS, awkward, cells, gaussian, measure_named

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


@pytest.mark.parametrize("kind", SCORE_KINDS)
def test_every_measure_equals_brute_force(kind, search_path):
    for seed in range(12):
        truth, scores, weights, direction = awkward(kind, seed)
        cuts = oracle.every_cut(truth, scores, weights, direction)
        for name in oracle.FORMULAS:
            rule = cutline.tune(
                truth,
                scores,
                measure_named(name),
                sample_weight=weights,
                direction=direction,
                method="exact",
            )
            best = oracle.best_counts(name, cuts)
            assert cells(rule.counts) == best, (name, seed)
            assert oracle.counts_of(truth, rule.predict(scores), weights) == best, (name, seed)
            expected = oracle.as_float(name, oracle.exact_value(name, best))
            assert rule.value == pytest.approx(expected, abs=1e-12)


def run_sql(condition, scores):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create table t (score)")
        db.executemany("insert into t values (?)", [(score,) for score in scores.tolist()])
        return [row[0] for row in db.execute(f"select {condition} from t order by rowid")]


@pytest.mark.parametrize("kind", SCORE_KINDS)
def test_saved_sql_and_printed_thresholds_reproduce_the_counts(kind, search_path, tmp_path):
    for seed in range(24):
        truth, scores, weights, direction = awkward(kind, seed)
        name = ["f1", "accuracy", "youden"][seed // 8]
        rule = cutline.tune(truth, scores, name, sample_weight=weights, direction=direction)
        rule.save(tmp_path / "rule.json")
        loaded = cutline.load(tmp_path / "rule.json")
        assert loaded == rule
        ways = [loaded.predict(scores), run_sql(rule.to_sql("score"), scores)]
        if printed := re.search(r"score [<>]= ([^;]+);", repr(rule)):
            number = (int if scores.dtype.kind in "iu" else float)(printed[1])
            # In the scores' own dtype, widened, and as a CSV file would bring them back.
            views = [
                scores,
                scores.astype(object),
                np.array([type(number)(str(s)) for s in scores]),
            ]
            ways += [view >= number if direction == "higher" else view <= number for view in views]
        for flagged in ways:
            assert oracle.counts_of(truth, flagged, weights) == cells(rule.counts), seed


@pytest.mark.parametrize(
    "reshape",
    [
        lambda s: s,
        lambda s: s**40,
        lambda s: 1 - (1 - s) ** 20,
        lambda s: np.log(s / (1 - s)).astype(np.float32),
        lambda s: np.round(s, 1),
        lambda s: (s * 1e4).astype(int),
        lambda s: 1e9 + s,
    ],
)
@pytest.mark.parametrize("apart", [0.01, 2.0, 6.0])
def test_large_inputs_equal_a_full_sort(reshape, apart):
    truth, scores = gaussian(60_000, share=0.3, apart=apart)
    scores = reshape(np.clip(scores, 1e-9, 1 - 1e-9))
    cuts = cutline.curve(truth, scores)
    for name in ["f1", "youden", "mcc", "recall", "precision"]:
        assert cutline.tune(truth, scores, name, method="exact").value == pytest.approx(
            cuts[name].max(), abs=1e-12
        )


def test_threads_give_the_answer_of_one_sort():
    truth, scores = gaussian(1_200_000)
    rule = cutline.tune(truth.astype(int), scores, method="exact")
    assert rule.value == cutline.curve(truth, scores)["f1"].max()
    assert rule.predict(scores).sum() == rule.counts.flagged


def test_a_measure_not_known_to_be_monotone_is_searched_in_full(search_path):
    truth, scores = gaussian(300)
    exactly_17 = cutline.measure(lambda tp, fp, fn, tn: -abs(tp + fp - 17), of="counts")
    assert cutline.tune(truth, scores, exactly_17).counts.flagged == 17


@pytest.mark.parametrize("seed", range(6))
def test_row_order_does_not_matter_and_weights_equal_repeats(seed, search_path):
    truth, scores, _, _ = awkward("tied", seed)
    rng = np.random.default_rng(seed)
    weights = np.r_[1, 1, rng.integers(0, 4, len(truth) - 2)]
    rows = rng.permutation(np.repeat(np.arange(len(truth)), weights))
    weighted = cutline.tune(truth, scores, sample_weight=weights, method="exact")
    repeated = cutline.tune(truth[rows], scores[rows], method="exact")
    assert (weighted.threshold, weighted.counts) == (repeated.threshold, repeated.counts)


@pytest.mark.parametrize(
    ("scores", "threshold"),
    [([0.2, 0.8], 0.5), ([0.31, 0.42], 0.36), ([-3.5, 4.1], 0), ([1.0, 4.0], 4), ([1, 4], 4)],
)
def test_the_threshold_is_a_short_decimal_near_the_middle_or_a_whole_score(scores, threshold):
    assert cutline.tune([0, 1], scores, method="exact").threshold == threshold


def test_small_weights_survive_beside_huge_ones():
    rule = cutline.tune([1, 0, 1, 0], [4, 3, 2, 1], "youden", sample_weight=[1e17, 1e17, 1, 1])
    assert cells(rule.counts) == (1e17, 0, 1, 1e17)


def test_prior_cuts_at_the_share_of_positives(search_path):
    truth, scores = gaussian(400)
    rule = cutline.tune(truth, scores, "am", method="prior")
    assert rule.threshold == truth.mean()
    assert cells(rule.counts) == oracle.counts_of(truth, scores >= truth.mean())
    mirrored = cutline.tune(truth, 1 - scores, "am", method="prior", direction="lower")
    assert mirrored.counts == rule.counts


def test_prior_warns_of_other_measures_and_refuses_other_scales():
    truth, scores = gaussian(400)
    with pytest.warns(cutline.CutlineWarning, match="balanced_accuracy and youden"):
        cutline.tune(truth, scores, "f1", method="prior")
    with pytest.raises(cutline.InputError, match="needs probabilities"):
        cutline.tune(truth, scores * 3, "am", method="prior")


@pytest.mark.parametrize("seed", range(8))
def test_curve_holds_every_cut(seed):
    truth, scores, weights, direction = awkward("logits", 3 * seed + 2 * (seed % 2))
    cuts = cutline.curve(truth, scores, sample_weight=weights, direction=direction)
    expected = oracle.every_cut(truth, scores, weights, direction)
    assert list(zip(*cells(cuts.counts), strict=True)) == expected
    for threshold, counts in zip(cuts.thresholds, expected, strict=True):
        flagged = cutline.Rule(threshold, direction=direction).predict(scores)
        assert oracle.counts_of(truth, flagged, weights) == counts
    assert cuts.to_frame("f1").columns == ["threshold", "tp", "fp", "fn", "tn", "f1"]
