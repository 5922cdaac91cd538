"""A guarantee from rows that were chosen adaptively."""

from contextlib import suppress

import numpy as np
import pytest
from scipy.stats import binom, hypergeom

import cutline
from cutline.active.guarantee import least_in_population
from tests.active.test_plan import FLOOR, LABELS, PLAN, SCORES, TRUTH, finished
from tests.samples import codes

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


@pytest.mark.parametrize(("size", "drawn"), [(0, 0), (9, 0), (9, 9), (40, 12), (5000, 30)])
def test_the_bound_inverts_the_hypergeometric_test(size, drawn):
    found = np.arange(drawn + 1.0)
    bounds = least_in_population(np.full(drawn + 1, size), np.full(drawn + 1, drawn), found, 0.07)
    hits = np.arange(size + 1)
    tails = (hypergeom.sf(each - 1, size, hits, drawn) if drawn else hits + 1 for each in found)
    assert bounds.tolist() == [hits[tail > 0.07][0] for tail in tails]


@pytest.mark.parametrize("rounds", [1, 3])
@pytest.mark.parametrize(
    ("measure", "wanted"),
    [
        ("recall", "precision>=0.7"),
        ("precision", "recall>=0.5"),
        ("recall", "fpr<=1%"),
        ("flag_rate", "npv>=0.98"),
        ("recall", "flag_rate<=2%"),
        ("f1", "precision>=0.3; recall>=0.3"),
    ],
)
def test_each_kind_of_constraint_gives_a_rule_that_meets_it(measure, wanted, rounds):
    options = {"subject_to": wanted, "guarantee": 0.9}
    plan, labels = finished(TRUTH, SCORES, 400, measure, rounds=rounds, **options)
    assert len(plan.labels) == 400
    rule = cutline.tune(labels, SCORES, measure, plan=plan, **options)
    assert cutline.evaluate(TRUTH, SCORES, rule, subject_to=wanted).passed
    assert 0.005 < rule.predict(SCORES).mean() < 0.99
    assert cutline.evaluate(labels, SCORES, rule, plan=plan, **options).verdict == "met"


def test_a_plan_with_no_checks_says_how_to_get_them():
    with pytest.raises(cutline.InfeasibleError, match="Only a plan made with"):
        cutline.tune(
            LABELS, SCORES, subject_to="precision>=0.5; recall>=0.5", guarantee=0.9, plan=PLAN
        )


def test_a_blank_in_a_check_counts_as_a_mistake():
    plan = cutline.sample(SCORES, 200, "recall", **FLOOR).after(TRUTH).after(TRUTH)
    positives_only = np.where(TRUTH, 1, np.nan)
    full, partial = (plan.after(labels) for labels in (TRUTH, positives_only))
    rules = [cutline.tune({}, SCORES, "recall", plan=each, **FLOOR) for each in (full, partial)]
    caught = [np.count_nonzero(rule.predict(SCORES) & TRUTH) for rule in rules]
    assert caught[0] == caught[1] > 0
    assert "hold on this pool" in repr(cutline.validate({}, SCORES, "recall", plan=full, **FLOOR))


def hard_pool(shape):
    """Pools on which most cuts only just fail, or on which the curve is wrong."""
    rng = np.random.default_rng(0)
    scores = -np.arange(6000.0)
    if shape == "just short":
        return np.diff(np.floor(np.arange(6001) * 0.79)) > 0, scores
    truth = rng.random(6000) < np.where(np.arange(6000) < 1500, 0.86, 0.02)
    if shape == "hidden":
        truth[-2000:] |= rng.random(2000) < 0.16
    return truth, scores // 300 if shape == "tied" else scores


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "measure", "wanted", "rounds", "fewest_rules"),
    [
        ("just short", "recall", "precision>=0.8", 3, 1),
        ("just short", "recall", "precision>=0.8", 1, 1),
        ("tied", "recall", "precision>=0.8", 2, 25),
        ("hidden", "precision", "recall>=0.8", 2, 70),
    ],
)
def test_it_is_broken_in_no_more_than_its_share_of_runs(
    shape, measure, wanted, rounds, fewest_rules
):
    truth, scores = hard_pool(shape)
    options = {"subject_to": wanted, "guarantee": 0.8}
    rules = broken = 0
    for seed in range(80):
        plan, labels = finished(truth, scores, 150, measure, rounds=rounds, rng=seed, **options)
        with suppress(cutline.InfeasibleError):
            rule = cutline.tune(labels, scores, measure, plan=plan, **options)
            rules += 1
            broken += not cutline.evaluate(truth, scores, rule, subject_to=wanted).passed
    assert rules >= fewest_rules
    assert broken <= binom.ppf(0.99, 80, 0.2)


def test_its_check_is_not_the_rows_of_an_earlier_plan():
    scores = np.arange(300_000)
    earlier = cutline.sample(scores, 300, rounds=1).rows
    later = cutline.sample(scores, 300, "recall", rounds=1, **FLOOR).rows
    assert np.intersect1d(earlier[earlier < 299_000], later).size < 5


def test_a_goal_other_than_the_plans_is_pointed_out():
    plan, labels = finished(TRUTH, SCORES, 300, "recall", **FLOOR)
    own = cutline.tune(labels, SCORES, "recall", plan=plan, **FLOOR)
    free = cutline.tune(labels, SCORES, "f1", plan=plan)
    looser = cutline.tune(labels, SCORES, "recall", plan=plan, **FLOOR | {"guarantee": 0.8})
    assert ["other_goal" in codes(rule) for rule in (own, free, looser)] == [False, True, True]
    assert cutline.evaluate(labels, SCORES, own, plan=plan, **FLOOR).passed
    with pytest.raises(cutline.InputError, match="tuned on this plan's labels"):
        cutline.evaluate(labels, SCORES, free, plan=plan, **FLOOR)


def test_two_checks_with_no_exploring_label_are_refused_and_no_crash():
    plan = cutline.sample(SCORES, 2, "recall", rounds=1, **FLOOR)
    plan = plan.after(dict(zip(plan.rows.tolist(), (0, 1), strict=True)))
    with pytest.raises(cutline.InfeasibleError, match="best attainable precision"):
        cutline.tune({}, SCORES, "recall", plan=plan, **FLOOR)
