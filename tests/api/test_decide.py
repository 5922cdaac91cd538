from itertools import product

import numpy as np
import pytest
from scipy import sparse

import cutline
from cutline.probability import expected_f


def expected_value(flagged, p, beta, convention):
    truths = np.array(list(product([0, 1], repeat=len(p))))
    chances = np.where(truths, p, 1 - p).prod(axis=1)
    size = flagged.sum() + beta**2 * truths.sum(axis=1)
    values = (1 + beta**2) * (truths @ flagged) / np.where(size > 0, size, 1)
    return chances @ np.where(size > 0, values, convention)


@pytest.mark.parametrize("seed", range(40))
def test_decisions_equal_brute_force_over_all_subsets(seed):
    rng = np.random.default_rng(seed)
    p = (rng.random(rng.integers(1, 8)) ** (1 + seed % 4)).round([1, 9][seed % 2])
    beta, convention = [1, 2, 0.5, 1.37, 30][seed % 5], seed // 20
    subsets = [np.array(subset) for subset in product([0, 1], repeat=len(p))]
    best = max(expected_value(subset, p, beta, convention) for subset in subsets)
    decided = cutline.decide(p, f"f{beta}", zero_division=convention)
    assert expected_value(decided, p, beta, convention) == pytest.approx(best, abs=1e-12)
    values = expected_f.expected_f(np.sort(p)[None, ::-1], beta, convention)
    assert values.max() == pytest.approx(best, abs=1e-12)


def test_the_approximation_for_large_batches_is_close(monkeypatch):
    p = np.random.default_rng(0).random(20_000) ** 8
    exact = cutline.decide(p)
    monkeypatch.setattr(expected_f, "LARGEST_EXACT_BATCH", 10)
    assert (cutline.decide(p) != exact).sum() <= 2


def test_each_average_names_its_batches():
    p = np.random.default_rng(0).random((30, 5)) ** 3
    assert np.array_equal(cutline.decide(p, "f1_samples"), [cutline.decide(row) for row in p])
    assert np.array_equal(cutline.decide(p, "f1_macro").T, [cutline.decide(c) for c in p.T])
    assert np.array_equal(cutline.decide(p, "f1_micro").ravel(), cutline.decide(p.ravel()))
    top = p * (p > 0.1)
    assert np.array_equal(cutline.decide(sparse.csr_array(top)).toarray(), cutline.decide(top))
    assert set(cutline.decide(p, min_labels=2, max_labels=2).sum(axis=1)) == {2}


def test_costs():
    p = [0.03, 0.1, 0.2, 0.5, 0.8, 0.95]
    assert cutline.decide(p, cutline.cost(fn=7, fp=1)).tolist() == [0, 0, 1, 1, 1, 1]
    data = {"p": p, "amount": [99, 1, 1, 2, 0, 1]}
    decided = cutline.decide("p", cutline.cost(fp=1, fn="amount"), data=data)
    assert decided.tolist() == [1, 0, 0, 1, 0, 1]


def test_a_cost_matrix_states_its_orientation():
    costs, p = np.array([[0, 1, 1], [1, 0, 1], [9, 9, 0]]), [[0.6, 0.2, 0.2]]
    assert cutline.decide(p, cutline.cost_matrix(costs.T, rows="predicted")) == [2]
    named = {"c": {"a": 9, "b": 9}, "a": {"b": 1, "c": 1}, "b": {"a": 1, "c": 1}}
    by_name = {"a": [0.6], "b": [0.2], "c": [0.2]}
    assert cutline.decide(by_name, cutline.cost_matrix(named, rows="true")) == ["c"]
    with pytest.raises(TypeError):
        cutline.cost_matrix(costs)


@pytest.mark.parametrize(
    ("p", "measure", "message"), [([1.2], "f1", "probabilities"), ([0.2], "mcc", "F-measures")]
)
def test_refusals(p, measure, message):
    with pytest.raises(cutline.InputError, match=message):
        cutline.decide(p, measure)
