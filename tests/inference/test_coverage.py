"""Seeded simulations of what is promised statistically. .ci/run runs them."""

import re
from contextlib import suppress

import numpy as np
import pytest
from scipy.stats import binom

import cutline
from benchmarks.honesty.grid import CELLS
from benchmarks.honesty.running import run_cell
from tests import oracle

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")]


SMALL = "Gaussian 2, 10%, 300 rows"
RUNS = 120
COMPARED = "plain", "by, recall floor"
# One cell for each way in which an interval or a test is made.
PART_OF_THE_GRID = [
    *(f"{name}: {SMALL}" for name in ("evaluate, plain", "evaluate, top scores oversampled")),
    *(f"validate, {name}: {SMALL}" for name in ("prevalence", "recall floor", "by 4 groups", "cv")),
    "validate, precision floor: Gaussian 2, 30%, 500 rows",
    "evaluate, 40 uneven clusters of one label: Gaussian 2, 30%, 1,200 rows",
    "validate, time, drift of 1: Gaussian 2, 30%, 1,200 rows",
    "validate, plan, a fifth hidden: Gaussian 3, 3%, 200 labels of 20,000",
    "evaluate, costs of spread 1: Gaussian 2, 5%, 1,000 rows",
    "evaluate, labels or classes: 20 labels at 1%, Gaussian 3, 500 rows",
    "evaluate, labels or classes: 5 classes, two at 1%, 500 rows",
    "validate, labels or classes: 5 labels at 10%, Gaussian 5.5, 200 rows",
    *(f"compare, {name}: Gaussian 2, 20%, 800 rows" for name in COMPARED),
    *(f"validate, {name}: 15%, 600 rows, exact" for name in ("joint", "ordered", "triage")),
    f"evaluate, partial AUC, EER, net benefit: {SMALL}, plain",
    "evaluate, classical: Gaussian 3, 2%, 1,000 rows",
    "evaluate, at k: 5 labels at 10%, Gaussian 5.5, 200 rows",
    *(f"monitor, {name}: Gaussian 2.5, 10%, 3,000 rows" for name in ("plain", "20 groups")),
    "monitor, no change, plain: 100,000 rows, 50 periods",
    "guarantee, budget: 45 rows, 19 levels",
    *(name for name, cell in CELLS.items() if re.match("guarantee.*15%.*smooth", name)),
    *(name for name, cell in CELLS.items() if cell.function in ("verdict", "findings")),
]


def most_failures(runs, rate):
    """What a method that fails at this rate stays within, in all but one in a hundred seeds."""
    return binom.ppf(0.99, runs, rate) + 1e-6


@pytest.mark.parametrize("name", PART_OF_THE_GRID)
def test_stated_probabilities_hold(name):
    limit = CELLS[name].limit
    for quantity, found in run_cell(name, RUNS).items():
        failures = found.runs * (found.rate if limit else 1 - found.covers)
        assert found.runs > RUNS / 2
        assert not limit or found.refused < 0.6 * found.runs
        assert failures <= most_failures(found.runs, limit or 0.06), quantity


def test_a_floor_on_recall_is_covered_where_groups_have_few_positives():
    """About half of the groups are switched off. In the others, recall is close to 1."""
    found = run_cell("validate, by, recall floor: Gaussian 2, 10%, 640 rows", 200)["recall"]
    assert found.runs >= 80
    assert abs(found.bias) <= 0.02
    assert found.runs * (1 - found.covers) <= most_failures(found.runs, 0.05)


@pytest.mark.parametrize("kind", ["labels", "categories"])
def test_folds_do_not_switch_off_the_keys_that_all_rows_can_serve(kind):
    """If they did, recall would come out 0.16 too low."""
    name = f"validate, {kind} near their limit, recall floor: 4 of 16 positives each"
    found = run_cell(name, 60)["recall_macro"]
    assert found.runs >= 30
    assert abs(found.bias) <= 0.02


@pytest.mark.parametrize("kind", ["labels", "categories"])
def test_the_luck_of_the_keys_that_are_served_is_taken_out(kind):
    """Seven keys of 30 draw enough positives. Uncorrected, intervals cover in a fifth of runs."""
    name = f"validate, {kind} near their limit, recall floor: 30 of 14 positives each"
    for found in run_cell(name, 30).values():
        assert found.runs == 30
        assert abs(found.bias) <= 0.012
        assert found.runs * (1 - found.alone) <= most_failures(found.runs, 0.05)


def test_thresholds_of_groups_with_two_positives_are_known_to_flatter():
    name = "validate, groups near their limit, recall floor: 6 of 2 positives, and 1 of 36"
    found = run_cell(name, 60)["recall"]
    assert found.runs == 60
    assert abs(found.bias) <= 0.02


def test_a_cascade_by_group_is_not_given_the_cost_of_its_more_cautious_folds():
    """That would be 1.4 too high."""
    found = run_cell("validate, other rules by group, near their limit: cascade", 20)["cost"]
    assert found.runs == 20
    assert abs(found.bias) <= 0.25


def test_honesty_is_not_bought_with_width_or_power():
    found = run_cell(f"validate, plain: {SMALL}", 300)["f1"]
    assert 0.92 <= found.alone < 0.995
    assert abs(found.bias) <= 0.015
    assert found.width <= 0.33
    assert found.unreliable == 0
    power = run_cell("compare, power: Gaussian 2, 20%, 800 rows", RUNS)["called different"]
    assert power.rate >= 0.5


def population(shape):
    """Scores, their chances, and P(positive) at each."""
    scores = np.linspace(0, 1, 12 if shape == "tied" else 4000)
    positive = 0.02 + 0.96 * scores**3
    if shape == "dip":
        positive = np.where(scores > 0.97, 0.4, positive)
    return scores, np.full(len(scores), 0.699) if shape == "just short" else positive


# Where the usual bound is far out of reach, no rule would come and so none could be broken.
WITHIN_REACH = {
    ("just short", "npv>=0.9"): "npv>=0.302",
    ("dip", "precision>=0.7"): "precision>=0.5",
    ("dip", "precision>=0.6; recall>=0.6"): "precision>=0.5; recall>=0.6",
}
# Elsewhere nearly every run gives a rule. Just short of a floor, only those that are fooled do.
FEWEST_RULES = {
    ("just short", "precision>=0.7"): 25,
    ("just short", "npv>=0.302"): 25,
    ("dip", "precision>=0.5"): 480,
    ("dip", "precision>=0.5; recall>=0.6"): 250,
    ("smooth", "precision>=0.6; recall>=0.6"): 300,
    ("tied", "precision>=0.6; recall>=0.6"): 450,
}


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
    (scores, positive), rng, runs = population(shape), np.random.default_rng(0), 600
    wanted = WITHIN_REACH.get((shape, wanted), wanted)
    rules = broken = 0
    for _ in range(runs):
        rows = rng.integers(len(scores), size=800)
        truth = rng.random(800) < positive[rows]
        with suppress(cutline.InfeasibleError):
            rule = cutline.tune(truth, scores[rows], measure, subject_to=wanted, guarantee=0.9)
            rules += 1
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
    assert rules >= FEWEST_RULES.get((shape, wanted), 0.95 * runs)
    # The tests spend nearly all of the 10%, so the count is allowed its own sampling error.
    assert broken <= binom.ppf(0.99, runs, 0.1)
