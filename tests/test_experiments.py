"""The study's rival must be a fair one, and its judge a right one."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize

from experiments import discrete, svmperf, synthetic
from experiments.table1 import MEASURES, of_decisions


def labellings(rows):
    return np.array(list(product([False, True], repeat=rows)))


@pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)
def test_the_constraint_search_equals_brute_force(measure):
    rng = np.random.default_rng(0)
    for scale in (0, 0.1, 1, 10):
        truth, scores = np.r_[True, False, rng.random(7) < 0.4], rng.normal(size=9) * scale

        def height(y, truth=truth, scores=scores):
            return 1 - of_decisions(measure, truth, y) + np.where(y, scores, -scores).mean()

        found, loss = svmperf.most_violated(scores, truth, measure)
        assert height(found) == pytest.approx(max(map(height, labellings(9))))
        assert loss == pytest.approx(1 - of_decisions(measure, truth, found))


@pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)
def test_the_constraint_search_equals_a_full_table_on_more_rows(measure):
    rng = np.random.default_rng(1)
    truth = rng.random(700) < 0.2
    scores = rng.normal(truth - 0.5) * 2
    a, b = (np.r_[0, np.cumsum(np.sort(scores[side])[::-1])] * 2 / 700 for side in (truth, ~truth))
    u, v = np.linspace(0, 1, len(a))[:, None], np.linspace(1, 0, len(b))
    found, loss = svmperf.most_violated(scores, truth, measure)
    best = (1 - measure(u, v, truth.mean()) + a[:, None] + b).max()
    assert loss + scores[found].sum() * 2 / 700 == pytest.approx(best)


@pytest.mark.parametrize("C", [1, 100])
def test_cutting_planes_reach_the_optimum_of_the_full_programme(C):
    rng, measure = np.random.default_rng(0), MEASURES["f1"]
    truth = np.arange(7) < 3
    X = rng.normal(truth[:, None], size=(7, 2))
    normals = 2 * (truth.astype(float) - labellings(7)) @ np.c_[X, np.ones(7)] / 7
    losses = np.array([1 - of_decisions(measure, truth, y) for y in labellings(7)])
    every = {"type": "ineq", "fun": lambda z: normals @ z[:3] + z[3] - losses}
    full = minimize(lambda z: z[:3] @ z[:3] / 2 + C * z[3], [0, 0, 0, 1], constraints=every)
    w = svmperf.StructuralSVM(X, truth, measure).fit(C, tolerance=1e-6)
    assert w @ w / 2 + C * (losses - normals @ w).max() == pytest.approx(full.fun, rel=1e-4)


def test_the_closed_form_agrees_with_a_large_sample():
    rng = np.random.default_rng(0)
    population = synthetic.Gaussians.draw(0.1, rng)
    (X, truth), w = population.sample(200_000, rng), population.mean
    for measure in MEASURES.values():
        value = population.value(measure, w, -0.2)
        assert value == pytest.approx(of_decisions(measure, truth, X @ w > 0.2), abs=0.006)
        assert value < population.best_value(measure)


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
def test_on_a_discrete_distribution_no_threshold_need_be_optimal():
    _, flagged, best, by_threshold = discrete.widest_gap()
    assert list(flagged) != sorted(flagged)
    assert best > by_threshold + 0.01
