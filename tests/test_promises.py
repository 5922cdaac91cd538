"""Seeded simulations of what is promised statistically. .ci/run runs them."""

import pytest

from benchmarks import honesty

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")]


def test_estimates_intervals_and_comparisons():
    runs = [honesty.one_run(seed, n_resamples=100) for seed in range(5000, 5500)]
    optimism, bias, validate, evaluate, *false_alarms = honesty.means(runs).values()
    assert optimism == pytest.approx(0.054, abs=0.01)
    assert abs(bias) <= 0.015
    assert 0.92 <= validate <= 0.99
    assert 0.92 <= evaluate <= 0.99
    assert max(false_alarms) <= 0.07
