"""method="smooth" and calibrate."""

import pickle

import numpy as np
import pytest
from scipy.special import expit, logit

import cutline
from tests import oracle
from tests.samples import SCORE_KINDS, awkward, cells, gaussian, measure_named, true_f1

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


def smooth(*arguments, **options):
    return cutline.tune(*arguments, method="smooth", **options)


@pytest.mark.parametrize("kind", SCORE_KINDS)
def test_any_scores_give_one_threshold_that_reproduces_its_counts(kind, search_path):
    for seed, name in enumerate(oracle.FORMULAS):
        truth, scores, weights, direction = awkward(kind, seed)
        options = {"sample_weight": weights, "direction": direction}
        rule = smooth(truth, scores, measure_named(name), **options)
        assert oracle.counts_of(truth, rule.predict(scores), weights) == cells(rule.counts)


@pytest.mark.parametrize("stretch", [1, 3])
def test_less_regret_than_exact_with_few_positives(stretch):
    best, regret = true_f1(np.linspace(0.01, 0.99, 999)).max(), {"exact": 0, "smooth": 0}
    for seed in range(60):
        truth, scores = gaussian(200, seed=seed)
        for method in regret:
            threshold = cutline.tune(truth, expit(logit(scores) * stretch), method=method).threshold
            regret[method] += best - true_f1(expit(logit(threshold) / stretch))
    assert regret["smooth"] < 0.6 * regret["exact"]


@pytest.mark.parametrize(
    "shape",
    [
        lambda x: np.where(x > 0.613, 0.6, 0.05),
        lambda x: 0.02 + 0.8 * x**3 * (np.sin(300 * x) > 0),
        lambda x: 0.02 + 0.9 * (np.abs(x - 0.7) < 0.01) + 0.3 * (x > 0.97),
    ],
    ids=["step", "comb", "spike"],
)
def test_regret_vanishes_whatever_the_shape(shape):
    rng, grid = np.random.default_rng(0), np.linspace(1, 0, 100_001)
    f1 = 2 * np.cumsum(shape(grid)) / (np.arange(1, len(grid) + 1) + shape(grid).sum())
    x = rng.random(400_000)
    threshold = smooth(rng.random(len(x)) < shape(x), x).threshold
    assert f1.max() - f1[(grid >= threshold).sum() - 1] < 2 / np.sqrt(len(x))


@pytest.mark.parametrize("name", ["f1", "gmean", "accuracy", "mcc"])
@pytest.mark.parametrize("sizes", [(2, 2), (5, 95), (30, 1000)])
def test_separable_classes_are_separated(name, sizes):
    rng = np.random.default_rng(0)
    scores = np.r_[rng.uniform(0.7, 1, sizes[0]), rng.uniform(0, 0.3, sizes[1])]
    assert smooth(scores > 0.5, scores, name).value == 1


def test_order_direction_and_units_do_not_matter():
    truth, scores = gaussian(300)
    x, weights = logit(scores), np.random.default_rng(0).uniform(1, 3, 300)
    expected = smooth(truth, x, sample_weight=weights).predict(x)
    for rule, applied_to in [
        (smooth(truth[::-1], x[::-1], sample_weight=weights[::-1] * 1e6), x),
        (smooth(truth, -x, sample_weight=weights, direction="lower"), -x),
        (smooth(truth, x * 1e200, sample_weight=weights), x * 1e200),
    ]:
        assert np.array_equal(rule.predict(applied_to), expected)


def test_weights_shift_the_threshold_as_costs_do():
    truth, scores = gaussian(5000)
    weighted = smooth(truth, scores, "accuracy", sample_weight=np.where(truth, 9, 1))
    assert weighted.threshold == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("rows", [3000, 100_000])
@pytest.mark.parametrize("distort", [lambda p: p, logit, lambda p: -(p**3), lambda p: p**0.2])
def test_calibrate_recovers_the_probabilities(distort, rows):
    truth, probability = gaussian(rows)
    calibration = pickle.loads(pickle.dumps(cutline.calibrate(truth, distort(probability))))
    error = np.abs(calibration.predict(distort(probability)) - probability).mean()
    assert error < 1.5 / np.sqrt(rows)


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
@pytest.mark.parametrize("measure", ["f1", "gmean", "f2"])
def test_a_few_rows_that_separate_stay_separated(measure):
    rule = cutline.tune(
        [0, 0, 0, 0, 1, 1], [0.1, 0.2, 0.3, 0.4, 0.8, 0.9], measure, method="smooth"
    )
    assert 0.4 < rule.threshold < 0.8


def test_a_step_is_found():
    rng = np.random.default_rng(0)
    scores = rng.random(3000)
    truth = rng.random(3000) < np.where(scores > 0.85, 0.7, 0.02)
    assert cutline.tune(truth, scores, "gmean", method="smooth").threshold == pytest.approx(
        0.85, abs=0.002
    )


@pytest.mark.parametrize("seed", range(10))
def test_tiny_and_heavily_tied_samples_get_the_exact_cut(seed):
    truth, scores = gaussian(300, 0.4, seed=seed)
    for rows in ((truth[:15], scores[:15]), (truth, np.round(scores * 3) / 3)):
        rule = cutline.tune(*rows)
        assert rule.threshold == cutline.tune(*rows, method="exact").threshold
        assert rule.tuning.method == "smooth"


def test_it_is_the_default_and_its_summary_names_the_exact_optimum():
    rows = gaussian(600)
    exact = cutline.tune(*rows, method="exact")
    check = cutline.validate(*rows, n_resamples=20)
    assert check.rule.threshold == smooth(*rows).threshold != exact.threshold
    assert f"has F1 of {exact.value:.3f} on them, at {exact.threshold}." in repr(check)


@pytest.mark.parametrize(
    ("measure", "wanted"),
    [("recall", "precision>=0.5"), ("recall", "flagged<=400"), ("precision", "recall>=0.5")],
)
def test_classes_that_separate_stay_separated_under_a_constraint(measure, wanted):
    truth = np.arange(600) >= 500
    scores = np.r_[np.linspace(0, 0.4, 500), np.linspace(0.6, 1, 100)]
    assert (cutline.tune(truth, scores, measure, subject_to=wanted).predict(scores) == truth).all()
