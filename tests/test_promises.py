"""Seeded simulations of what is promised statistically. .ci/run runs them."""

import re
from contextlib import suppress

import numpy as np
import pytest
from scipy.stats import binom

import cutline
from benchmarks import honesty
from tests import oracle

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")]


def test_estimates_intervals_and_comparisons():
    runs = [honesty.one_run(seed, n_resamples=100) for seed in range(5000, 5500)]
    optimism, bias, validate, evaluate, *false_alarms = honesty.means(runs).values()
    assert optimism == pytest.approx(0.054, abs=0.01)
    assert abs(bias) <= 0.015
    assert 0.92 <= validate <= 0.99
    assert 0.92 <= evaluate <= 0.99
    assert max(false_alarms) <= 0.07


def population(shape):
    """Scores, their chances, and P(positive) at each."""
    scores = np.linspace(0, 1, 12 if shape == "tied" else 4000)
    positive = 0.02 + 0.96 * scores**3
    if shape == "dip":
        positive = np.where(scores > 0.97, 0.4, positive)
    return scores, np.full(len(scores), 0.699) if shape == "just short" else positive


@pytest.mark.parametrize("shape", ["smooth", "tied", "dip", "just short"])
@pytest.mark.parametrize(
    ("measure", "wanted"),
    [
        ("recall", "precision>=0.7"),
        ("flagged", "recall>=0.8"),
        ("recall", "specificity>=0.9"),
        ("recall", "fpr<=0.05"),
        ("flagged", "npv>=0.9"),
        ("recall", "flag_rate<=0.2"),
        ("f1", "precision>=0.6; recall>=0.6"),
    ],
)
def test_guarantees_are_broken_in_no_more_than_their_share_of_runs(shape, measure, wanted):
    (scores, positive), rng, broken, runs = population(shape), np.random.default_rng(0), 0, 1000
    for _ in range(runs):
        rows = rng.integers(len(scores), size=800)
        truth = rng.random(800) < positive[rows]
        with suppress(cutline.InfeasibleError):
            rule = cutline.tune(truth, scores[rows], measure, subject_to=wanted, guarantee=0.9)
            flagged = scores >= rule.threshold
            cells = [
                (chance * part).sum()
                for chance in (positive, 1 - positive)
                for part in (flagged, ~flagged)
            ]
            counts = cells[0], cells[2], cells[1], cells[3]
            for name, sign, bound in re.findall(r"(\w+)([<>])=([\d.]+)", wanted):
                if (oracle.exact_value(name, counts) - float(bound)) * (
                    1 if sign == ">" else -1
                ) < 0:
                    broken += 1
                    break
    # The tests spend nearly all of the 10%, so the count is allowed its own sampling error.
    assert broken <= binom.ppf(0.99, runs, 0.1)
