"""Answering or abstaining, and cascades of models."""

import sqlite3
from itertools import product

import numpy as np
import polars as pl
import pytest

import cutline
from tests.samples import codes

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


def models(rows, costs=(1, 3, 10), seed=0, digits=6):
    rng = np.random.default_rng(seed)
    ease = rng.normal(size=rows)
    names = "abcdef"[: len(costs)]
    merit = {n: ease + place * 0.8 + rng.normal(0, 0.5, rows) for place, n in enumerate(names)}
    correct = {name: own + rng.logistic(0, 0.4, rows) > 0 for name, own in merit.items()}
    confidence = {name: own.round(digits) for name, own in merit.items()}
    return correct, confidence, dict(zip(names, costs, strict=True))


def outcome(correct, confidence, cost, thresholds):
    """Accuracy and cost, stage by stage."""
    is_open = np.ones(len(correct["a"]), dtype=bool)
    right = paid = 0
    for name, threshold in zip(correct, [*thresholds, -np.inf], strict=True):
        if threshold < np.inf:
            answers = is_open & (confidence[name] >= threshold)
            paid += np.mean(cost[name] * is_open)
            right += np.mean(correct[name] * answers)
            is_open &= ~answers
    return right, paid


@pytest.mark.parametrize("seed", range(16))
def test_exact_equals_brute_force(seed):
    correct, confidence, cost = models(25, [(1, 10), (1, 3, 10)][seed % 2], seed, digits=1)
    if seed % 4 > 1:
        rng = np.random.default_rng(seed)
        cost = {name: own * rng.lognormal(size=25) for name, own in cost.items()}
        correct = {name: 0.7 * own + 0.3 * rng.random(25) for name, own in correct.items()}
    *first, last = correct
    cuts = product(*([-np.inf, *set(confidence[name]), np.inf] for name in first))
    every = [outcome(correct, confidence, cost, own) for own in cuts]
    stages = cutline.Stages(correct, confidence, cost)
    floor, ceiling = np.mean(correct[last]) - 0.05, np.mean(cost["a"]) + 2

    cheapest = cutline.tune(stages, subject_to="accuracy_loss<=0.05", method="exact")
    assert cheapest.value == pytest.approx(min(paid for right, paid in every if right >= floor))
    assert outcome(correct, confidence, cost, cheapest.thresholds)[1] == pytest.approx(
        cheapest.value
    )
    best = cutline.tune(stages, "accuracy", subject_to=f"cost<={ceiling}", method="exact")
    assert best.value == pytest.approx(max(right for right, paid in every if paid <= ceiling))


@pytest.mark.parametrize(
    ("measure", "wanted"),
    [("cost", "accuracy_loss<=0.03"), ("cost", "accuracy>=0.8"), ("accuracy", "cost<=4")],
)
def test_a_margin_and_then_a_guarantee_are_more_careful(measure, wanted):
    stages = cutline.Stages(*models(3000))
    ways = {"method": "exact"}, {}, {"guarantee": 0.99}
    rules = [cutline.tune(stages, measure, subject_to=wanted, **way) for way in ways]
    values = [rule.value * (1 if measure == "accuracy" else -1) for rule in rules]
    assert values[0] > values[1] > values[2]
    new = cutline.Stages(*models(20_000, seed=1))
    assert cutline.evaluate(new, rules[2], subject_to=wanted, guarantee=0.9).passed


def test_a_useless_stage_is_skipped_and_not_paid_for():
    correct, confidence, cost = models(2000, (1, 9, 10))
    rule = cutline.tune(cutline.Stages(correct, confidence, cost), subject_to="accuracy_loss<=0.01")
    assert (rule.threshold["b"], rule.skipped, codes(rule)) == (np.inf, ("b",), {"stages_skipped"})
    assert rule.value == pytest.approx(1 + 10 * np.mean(confidence["a"] < rule.threshold["a"]))
    assert set(rule.predict({"a": confidence["a"]})) == {"a", "c"}
    assert [rule.accepts(name, 99) for name in "abc"] == [True, False, True]


def test_the_last_stage_alone_meets_any_loss():
    rule = cutline.tune(cutline.Stages(*models(12)), subject_to="accuracy_loss<=0", guarantee=0.99)
    assert (rule.skipped, rule.value, rule.to_sql()) == (("a", "b"), 10, "'c'")
    assert rule.predict({"a": [1, 2]}).tolist() == ["c", "c"]


def test_the_summary_sets_it_beside_each_stage():
    correct, *others = models(1500)
    check = cutline.validate(cutline.Stages(correct, *others), subject_to="accuracy_loss<=0.02")
    assert f"it saves {1 - check.rule.value / 10:.0%} of the cost" in repr(check)
    assert all(f"{np.mean(own):.3f} (" in repr(check) for own in correct.values())
    assert check["accuracy_loss"].low < 0.02


@pytest.mark.parametrize("kind", ["cascade", "bands"])
def test_a_confidence_may_be_missing_where_it_is_not_needed(kind, run, folder):
    rule = cutline.CascadeRule(stages=("a", "b", "c"), thresholds=(0.5, 0.5))
    if kind == "bands":
        rows = {"y": [0, 1], "a": [0.2, 0.8], "b": [0.2, 0.8]}
        rule = cutline.Bands({n: cutline.tune("y", n, data=rows) for n in "ab"}, otherwise="c")
    table = pl.DataFrame({"a": [0.9, 0.1, 0.1, 0.1], "b": [None, 0.9, 0.1, None]})
    assert rule.predict(table[:3]).tolist() == ["a", "b", "c"]
    with pytest.raises(cutline.InputError, match=r"missing value.* at index 3"):
        rule.predict(table)
    with sqlite3.connect(":memory:") as database:
        database.execute("CREATE TABLE t (a REAL, b REAL)")
        database.executemany("INSERT INTO t VALUES (?, ?)", table.rows())
        found = database.execute(f"SELECT {rule.to_sql(dialect='sqlite')} FROM t").fetchall()
    assert found == [("a",), ("b",), ("c",), (None,)]
    rule.save("rule.json")
    table[:3].write_csv("fine.csv")
    table.write_csv("lacking.csv")
    assert run("apply", "rule.json", "fine.csv").out.splitlines()[1:] == [
        "0.9,,a",
        "0.1,0.9,b",
        "0.1,0.1,c",
    ]
    assert "line 5" in run("apply", "rule.json", "lacking.csv").err


def test_the_commands(run, folder):
    correct, confidence, cost = models(800)
    columns = {f"ok_{n}": own for n, own in correct.items()} | {
        f"p_{n}": confidence[n] for n in "ab"
    }
    pl.DataFrame(columns).select(reversed(columns)).write_csv("f.csv")
    given = ["f.csv", "--correct", "ok_*", "--confidence", "p_*", "--json"]
    given += [f"--cost={name}={own}" for name, own in cost.items()]
    wanted = "--subject-to", "accuracy_loss<=0.02"
    tuned = run("tune", *given, *wanted, "-o", "r.json", "--report", "r.html").json
    rule = cutline.tune(cutline.Stages(correct, confidence, cost), subject_to=wanted[1])
    assert tuned["value"] == rule.value
    assert run("evaluate", *given, "--rule", "r.json", *wanted).json["passed"]
    run("apply", "r.json", "f.csv", "-o", "out.csv")
    assert pl.read_csv("out.csv")["decision"].to_list() == rule.predict(confidence).tolist()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"cost": {"a": 1, "b": 2}}, {}, 'Mend that for "c"'),
        ({"cost": {"a": -1, "b": 2, "c": 3}}, {}, 'cost of "a"'),
        ({"correct": {name: np.full(400, 5) for name in "abc"}}, {}, "from 0 to 1"),
        ({"confidence": {"a": [None] * 400, "b": [1] * 400}}, {}, "must count"),
        ({"confidence": {n: -own for n, own in models(400)[1].items()}}, {}, "wrong way"),
        ({}, {"measure": "f1"}, "has no f1"),
        ({}, {"subject_to": None}, "cheapest stage"),
        ({}, {"subject_to": "accuracy<=0.5"}, "Swap"),
    ],
)
def test_bad_input(change, options, message):
    given = dict(zip(("correct", "confidence", "cost"), models(400), strict=True)) | change
    with pytest.raises(cutline.InputError, match=message):
        cutline.tune(cutline.Stages(**given), **{"subject_to": "accuracy>=0.7"} | options)


def test_coverage_under_a_risk_is_the_most_that_can_be_answered():
    correct, confidence, _ = models(2000)
    right, sure = correct["b"], confidence["b"]
    check = cutline.validate(right, sure, "coverage", subject_to="risk<=5%", method="exact")
    risks = 1 - np.cumsum(right[np.argsort(-sure)]) / np.arange(1, 2001)
    assert check.rule.value == (np.flatnonzero(risks <= 0.05 + 1e-12)[-1] + 1) / 2000
    assert repr(check).startswith("Answer when")
    assert "flag" not in repr(check)
    wanted = {"subject_to": "risk<=5%", "guarantee": 0.9}
    alone = cutline.tune(right, sure, "coverage", **wanted)
    repeated = (own.repeat(10) for own in (right, sure))
    together = cutline.tune(*repeated, "coverage", groups=np.arange(20_000) // 10, **wanted)
    assert together.value == pytest.approx(alone.value, abs=0.06)
    assert codes(cutline.tune(right, sure, "coverage", subject_to="risk<=50%")) == set()


def test_the_order_of_a_tables_columns_is_not_taken_on_trust():
    correct, confidence, cost = models(500)
    table = {f"ok_{n}": correct[n] for n in "cab"} | {f"p_{n}": confidence[n] for n in "cab"}
    table |= {f"cost_{n}": np.full(500, cost[n]) for n in "cab"}
    wanted = {"subject_to": "accuracy_loss<=0.05"}
    assert cutline.tune(cutline.Stages("ok_*", "p_*", cost, data=table), **wanted).stages == (
        "a",
        "b",
        "c",
    )
    with pytest.raises(cutline.InputError, match="order of asking"):
        cutline.tune(cutline.Stages("ok_*", "p_*", "cost_*", data=table), **wanted)


def test_a_fixed_cost_needs_no_margin():
    rule = cutline.tune(cutline.Stages(*models(300)), "accuracy", subject_to="cost<=1")
    assert rule.predict({"a": -9.0, "b": 0.0}) == "a"


def test_the_expected_cost_is_that_of_the_rule_that_is_returned():
    wanted = {"subject_to": "accuracy_loss<=0.01", "guarantee": 0.9}
    check = cutline.validate(cutline.Stages(*models(1200)), **wanted)
    _, paid = outcome(*models(100_000, seed=1), check.rule.thresholds)
    assert check.estimate.low <= paid <= check.estimate.high


def test_one_stage_alone_costs_what_it_costs():
    rng = np.random.default_rng(0)
    ease = rng.normal(size=200)
    correct = {"s": rng.random(200) < 1 / (1 + np.exp(-0.3 * ease)), "l": rng.random(200) < 0.95}
    stages = cutline.Stages(correct, {"s": ease}, {"s": 1, "l": 40})
    check = cutline.validate(stages, subject_to="accuracy_loss<=0.01")
    assert (check.estimate.value, check["accuracy_loss"].value) == (40, 0)


@pytest.mark.parametrize(
    ("option", "method"), [("frequency", "smooth"), ("sample_weight", "exact")]
)
def test_whole_weights_are_repeated_rows(option, method):
    correct, confidence, cost = models(300, digits=2)
    times = np.random.default_rng(0).integers(4, size=300)
    repeated = (
        {name: x.repeat(times) for name, x in part.items()} for part in (correct, confidence)
    )
    stages, many = cutline.Stages(correct, confidence, cost), cutline.Stages(*repeated, cost)
    wanted = {"subject_to": "accuracy_loss<=0.03", "method": method}
    rule, expected = cutline.tune(stages, **wanted, **{option: times}), cutline.tune(many, **wanted)
    assert (rule.thresholds, rule.value) == (expected.thresholds, pytest.approx(expected.value))
    result, plain = cutline.evaluate(stages, rule, **{option: times}), cutline.evaluate(many, rule)
    for name in ("cost", "accuracy", "accuracy_loss"):
        assert result[name].value == pytest.approx(plain[name].value)
    assert cutline.validate(stages, **wanted, **{option: times}).rule.thresholds == rule.thresholds


def test_a_margin_goes_by_the_spread_of_the_weights_and_not_their_scale():
    stages, wanted = cutline.Stages(*models(2000)), {"subject_to": "accuracy_loss<=0.03"}
    plain = cutline.tune(stages, **wanted)
    scaled = cutline.tune(stages, sample_weight=np.full(2000, 1024), **wanted)
    assert scaled.thresholds == plain.thresholds
    weights = np.random.default_rng(1).lognormal(0, 1.5, 2000)
    even, uneven = (cutline.evaluate(stages, plain, sample_weight=w) for w in (None, weights))
    widths = [result["accuracy"].high - result["accuracy"].low for result in (even, uneven)]
    assert widths[1] > 1.5 * widths[0]


@pytest.mark.slow
def test_weights_undo_a_sample_that_favours_easy_rows():
    population, rng = models(100_000, (1, 10), seed=999), np.random.default_rng(0)
    correct, confidence, cost = population
    chance = np.where(confidence["a"] > 0, 4.0, 1.0)
    broken = covered = 0
    fixed = outcome(*population, [0.0])[0]
    for _ in range(200):
        rows = rng.choice(100_000, 1500, p=chance / chance.sum())
        sample = ({name: x[rows] for name, x in part.items()} for part in (correct, confidence))
        wanted = {"subject_to": "accuracy_loss<=0.03", "sample_weight": 1 / chance[rows]}
        stages = cutline.Stages(*sample, cost)
        rule = cutline.tune(stages, **wanted)
        estimate = cutline.evaluate(stages, 0.0, sample_weight=1 / chance[rows])["accuracy"]
        covered += estimate.low <= fixed <= estimate.high
        accuracy, paid = outcome(*population, rule.thresholds)
        assert paid < 10
        broken += correct["b"].mean() - accuracy > 0.03
    print(broken, "broken,", covered, "covered")
    assert covered >= 0.91 * 200
    assert broken <= 0.2 * 200
