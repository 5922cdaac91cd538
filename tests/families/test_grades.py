"""Ordered classes from one score."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, cohen_kappa_score, confusion_matrix

import cutline
from tests.samples import codes

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

STEPS = np.abs(np.arange(4)[:, None] - np.arange(4))
COSTS = np.array([[0, 1, 7, 2], [3, 0, 1, 1], [2, 9, 0, 1], [8, 1, 4, 0]])
WORDS = ["poor", "fair", "good", "great"]


def graded(rows, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.r_[np.arange(4), rng.choice(4, rows - 4, p=[0.1, 0.5, 0.3, 0.1])])
    return truth, rng.normal(truth, 0.9)


def kappa(seen, power):
    by_chance = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
    return 1 - (seen * STEPS**power).sum() / (by_chance * STEPS**power).sum()


MERITS = {
    "quadratic_kappa": lambda seen: kappa(seen, 2),
    "linear_kappa": lambda seen: kappa(seen, 1),
    "accuracy": lambda seen: seen.trace() / seen.sum(),
    "cost": lambda seen: -(seen * COSTS).sum() / seen.sum(),
}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", MERITS)
def test_cut_points_equal_brute_force(name, seed):
    truth, scores = graded(16, seed)
    scores = (scores * (1 if seed < 7 else -1)).round(seed % 2)
    weights = np.random.default_rng(seed).integers(1, 4, 16) / 2 if seed % 3 else np.ones(16)

    def merit(chosen):
        return MERITS[name](np.bincount(4 * truth + chosen, weights, 16).reshape(4, 4))

    cuts = combinations_with_replacement([*np.unique(scores), np.inf], 3)
    best = max(merit(np.digitize(scores, each)) for each in cuts)
    measure = cutline.cost_matrix(COSTS, rows="true") if name == "cost" else name
    for sign, direction in ((1, "higher"), (-1, "lower")):
        options = {"sample_weight": weights, "direction": direction, "order": range(4)}
        rule = cutline.tune(truth, sign * scores, measure, **options, method="exact")
        assert merit(rule.predict(sign * scores)) == pytest.approx(best)
        assert rule.value == pytest.approx(-best if name == "cost" else best)


def test_job_lengths_reach_the_known_best(data_folder):
    jobs = pl.read_parquet(data_folder / "pools" / "job-lengths.parquet")
    order = ["VF", "F", "M", "L"]
    expected = sum(position * jobs[f"score_{name}"] for position, name in enumerate(order))
    rule = cutline.tune(jobs["label"], expected, "quadratic_kappa", order=order, method="exact")
    assert round(rule.value, 4) == 0.7527


def test_every_measure_is_that_of_scikit_learn():
    truth, scores = graded(500)
    result = cutline.evaluate(truth, scores, [0.3, 1.6, 2.4], measure="linear_kappa")
    chosen = np.digitize(scores, [0.3, 1.6, 2.4])
    for weights in ("linear", "quadratic"):
        expected = cohen_kappa_score(truth, chosen, weights=weights)
        assert result[f"{weights}_kappa"].value == pytest.approx(expected)
    assert result["accuracy"].value == pytest.approx(accuracy_score(truth, chosen))
    paid = (confusion_matrix(truth, chosen) * COSTS).sum() / 500
    assert result[cutline.cost_matrix(COSTS, rows="true")].value == pytest.approx(paid)


def test_with_no_cut_points_scores_are_rounded():
    truth, scores = graded(200)
    result = cutline.evaluate(truth, scores, measure="quadratic_kappa")
    assert result.rule.thresholds == (0.5, 1.5, 2.5)


def test_smooth_does_better_on_new_rows():
    new_truth, new_scores = graded(20_000, 99)
    gains = []
    for seed in range(15):
        rules = (cutline.tune(*graded(120, seed), "qwk", method=m) for m in ("smooth", "exact"))
        seen = (np.bincount(4 * new_truth + r.predict(new_scores), minlength=16) for r in rules)
        gains.append(np.subtract(*(kappa(each.reshape(4, 4), 2) for each in seen)))
    assert np.mean(gains) > 0.003


def test_an_order_comes_from_the_user_or_the_dtype():
    truth, scores = graded(200)
    words = np.array(WORDS)[truth]
    expected = cutline.tune(truth, scores, "accuracy", order=range(4)).thresholds
    misses = {true: {chosen: 1 for chosen in WORDS if chosen != true} for true in sorted(WORDS)}
    rules = [
        cutline.tune(words, scores, "accuracy", order=WORDS),
        cutline.tune(pd.Series(pd.Categorical(words, WORDS, ordered=True)), scores, "accuracy"),
        cutline.tune(
            "y", "s", "accuracy", data={"y": pl.Series(words, dtype=pl.Enum(WORDS)), "s": scores}
        ),
        cutline.tune(words, scores, cutline.cost_matrix(misses, rows="true"), order=WORDS),
    ]
    assert [(rule.classes, rule.thresholds) for rule in rules] == [(tuple(WORDS), expected)] * 4
    assert cutline.evaluate(words, scores, rules[0])["accuracy"].value == rules[0].value


def test_a_class_with_no_rows_keeps_its_place_and_a_reversed_order_is_noticed():
    truth, scores = graded(200)
    rule = cutline.tune(truth * 2, scores, "linear_kappa", order=range(7), method="smooth")
    assert (len(rule.thresholds), "no_positives" in codes(rule)) == (6, True)
    with pytest.raises(cutline.InputError, match="wrong way"):
        cutline.tune(truth, scores, "qwk", order=[3, 2, 1, 0])


@pytest.mark.parametrize(
    ("truth", "measure", "options", "reason"),
    [
        (list("abca"), "qwk", {}, "List them from the lowest"),
        (list("abca"), "qwk", {"order": list("ab")}, '"c", which is not among'),
        (list("abca"), "qwk", {"order": list("abca")}, "names each class once"),
        (list("abca"), "qwk", {"order": "abc"}, "a list of the classes"),
        ([1, 2, 3, 1], "f1_macro", {"order": [1, 2, 3]}, "cannot be tuned for f1_macro"),
        ([1, 2, 3, 1], "f1", {}, "quadratic_kappa"),
        ([1, 1, 1, 1], "qwk", {"order": [1, 2]}, "only one class"),
        ([1, 2, 3, 1], "qwk_macro", {}, "has no macro average"),
    ],
)
def test_refusals(truth, measure, options, reason):
    with pytest.raises(cutline.InputError, match=reason):
        cutline.tune(truth, [1, 2, 3, 4], measure, **options)


def test_kappa_is_not_given_for_classes_with_no_order():
    with pytest.raises(cutline.InputError, match="expected class"):
        cutline.tune([0, 1, 2], np.eye(3), "quadratic_kappa")
    with pytest.raises(cutline.InputError, match="is for ordered classes"):
        cutline.evaluate([0, 1, 2], np.eye(3))["quadratic_kappa"]
