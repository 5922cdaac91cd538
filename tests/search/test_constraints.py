"""Constraints, guarantees, caps, prevalence and costs."""

import operator
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import cutline
from tests import oracle
from tests.samples import SCORE_KINDS, awkward, cells, codes, gaussian, tagged

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
TRUTH, SCORES = gaussian(3000)
FILE = Path(__file__).parents[2] / "examples/scores.csv", "--label", "label", "--score", "score"
COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
CONSTRAINTS = [
    "precision >= 0.75",
    "precision > 0.5",
    "recall >= 0.5",
    "fpr <= 0.25",
    "flagged <= 7",
    "flagged >= 9",
    "npv >= 0.7",
    "f1 >= 0.6",
    "recall < 0.9",
    "kappa >= 0.1",
]


def holds(text, counts):
    name, comparison, bound = text.split()
    value = oracle.exact_value(name, counts, undefined=None)
    return value is not None and COMPARISONS[comparison](value, Fraction(bound))


@pytest.mark.parametrize("kind", SCORE_KINDS)
def test_constrained_search_equals_brute_force(kind, search_path):
    rng = np.random.default_rng(0)
    smooth_rules = 0
    for seed in range(40):
        truth, scores, weights, direction = awkward(kind, seed)
        name = rng.choice(["recall", "precision", "f1", "fpr", "flagged", "youden"])
        wanted = rng.choice(CONSTRAINTS, 1 + seed % 2).tolist()
        if name == "flagged" and all(text.startswith(("precision", "fpr")) for text in wanted):
            continue  # That is refused, as the fewest flags cannot be what is meant.
        options = {"subject_to": wanted, "sample_weight": weights, "direction": direction}
        cuts = oracle.every_cut(truth, scores, weights, direction)
        if not (cuts := [cut for cut in cuts if all(holds(text, cut) for text in wanted)]):
            with pytest.raises(cutline.InfeasibleError, match="best attainable"):
                cutline.tune(truth, scores, name, **options, method="exact")
            continue
        rule = cutline.tune(truth, scores, name, **options, method="exact")
        assert cells(rule.counts) == oracle.best_counts(name, cuts), seed
        assert oracle.counts_of(truth, rule.predict(scores), weights) == cells(rule.counts)
        try:
            smooth = cutline.tune(truth, scores, name, method="smooth", **options)
        except cutline.InfeasibleError as error:
            assert "too few to show" in str(error)
        else:
            assert cells(smooth.counts) in cuts
            smooth_rules += 1
    assert smooth_rules >= 10


def test_an_unreachable_floor_gives_the_best_attainable(run):
    truth, scores = [0, 1, 0, 1, 1, 0], [0.9, 0.8, 0.7, 0.6, 0.5, 0.2]
    with pytest.raises(cutline.InfeasibleError, match=r"precision>=0\.9.*precision is 0\.6\."):
        cutline.tune(truth, scores, "recall", subject_to="precision>=0.9", zero_division=1)
    result = run("tune", *FILE, "--subject-to", "precision>=0.99", "--subject-to", "recall>=0.99")
    assert (result.status, "together with precision>=0.99" in result.err) == (1, True)


def test_compare_names_the_system_that_cannot_meet_the_floor():
    systems = {"sharp": SCORES, "flat": np.full(len(SCORES), 0.5)}
    with pytest.raises(cutline.InfeasibleError, match='For system "flat": No threshold meets'):
        cutline.compare(TRUTH, systems, "recall", subject_to="precision>=0.8", n_resamples=20)


def test_spellings_of_constraints():
    rule = cutline.tune(TRUTH, SCORES, subject_to=["FPR <= 1% and PPV≥.5; flagged<=2e2"])
    assert rule.tuning.constraints == ("fpr<=0.01", "precision>=0.5", "flagged<=200")


@pytest.mark.parametrize(
    "text",
    [
        "precision=0.9",
        "precision>=90",
        "flagged<=1%",
        "flagged<=1,000",
        "__import__('os')>=1",
        "auc>=0.5",
        "",
        0.9,
    ],
)
def test_unreadable_constraints(text):
    with pytest.raises(cutline.InputError):
        cutline.tune(TRUTH, SCORES, subject_to=text)


def test_a_recall_guarantee_is_the_binomial_order_statistic():
    rule = cutline.tune(TRUTH, SCORES, "flagged", subject_to="recall>=0.8", guarantee=0.95)
    assert rule.counts.tp == binom.ppf(0.95, TRUTH.sum(), 0.8) + 1


@pytest.mark.parametrize(
    ("measure", "wanted"),
    [
        ("recall", "precision>=0.7"),
        ("flagged", "npv>=0.97"),
        ("f1", "fpr<=0.02, recall>=0.3"),
        ("recall", "flag_rate<=0.2"),
    ],
)
def test_a_guarantee_is_the_same_on_both_search_paths(measure, wanted, monkeypatch):
    truth, scores = gaussian(40_000)
    refined = cutline.tune(truth, scores, measure, subject_to=wanted, guarantee=0.9)
    monkeypatch.setattr(cutline.tally.sources, "SORT_ROWS", 10**9)
    assert (
        cutline.tune(truth, scores, measure, subject_to=wanted, guarantee=0.9).counts
        == refined.counts
    )
    assert refined.counts != cutline.tune(truth, scores, measure, subject_to=wanted).counts


def test_too_few_rows_for_a_guarantee_says_how_many_would_do():
    truth, scores = np.arange(100) < 10, -np.arange(100.0)
    with pytest.raises(cutline.InfeasibleError, match=r"about [6-9]\d0 rows"):
        cutline.tune(truth, scores, subject_to="recall>=0.95", guarantee=0.95)


@pytest.mark.parametrize(
    "options",
    [
        {"sample_weight": np.ones(3000)},
        {"prevalence": 0.01},
        {"time": np.arange(3000)},
        {"subject_to": "f1>=0.3"},
        {"subject_to": None},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_invalid_guarantee_is_refused(options):
    with pytest.raises(cutline.InputError, match="guarantee"):
        cutline.validate(TRUTH, SCORES, **{"subject_to": "recall>=0.5", "guarantee": 0.9} | options)


def test_the_estimator_guarantees_only_a_model_that_is_not_refitted():
    X, options = SCORES[:, None], {"subject_to": "recall>=0.8", "guarantee": 0.9}
    with pytest.raises(cutline.InputError, match="Holdout"):
        cutline.PluginClassifier(**options).fit(X, TRUTH)
    held = cutline.PluginClassifier(cv=cutline.Holdout(0.5), refit=False, **options)
    frozen = cutline.PluginClassifier(
        FrozenEstimator(LogisticRegression().fit(X, TRUTH)), **options
    )
    for model in (held, frozen):
        counts = model.fit(X, TRUTH).rule_.counts
        assert binom.sf(counts.tp - 1, counts.positives, 0.8) <= 0.1


@pytest.mark.parametrize("method", ["exact", "smooth"])
@pytest.mark.parametrize(
    ("measure", "per_label"),
    [("recall_macro", True), ("f1_macro", False), ("f1_micro", True), ("f1_micro", False)],
)
def test_labels_that_cannot_meet_a_constraint_are_switched_off(measure, per_label, method):
    truth, scores = tagged(1500, 3)
    scores[:, 2] = 0.9
    options = {"per_label": per_label, "method": method, "subject_to": "precision>=0.7"}
    rule = cutline.tune(truth, scores, measure, **options)
    flagged = rule.predict(scores)
    assert (flagged.any(axis=0).tolist(), "labels_off" in codes(rule)) == (
        [True, True, False],
        True,
    )
    assert all(truth[flagged[:, j], j].mean() >= 0.7 for j in range(2))
    assert cutline.evaluate(truth, scores, rule, subject_to="precision>=0.7").passed


def test_prevalence_equals_weighing_the_classes(search_path):
    weights = np.where(TRUTH, 0.01 / TRUTH.mean(), 0.99 / (1 - TRUTH.mean()))
    options = {"subject_to": "precision>=0.4"}
    rule = cutline.tune(TRUTH, SCORES, prevalence=0.01, **options, method="exact")
    weighted = cutline.tune(TRUTH, SCORES, sample_weight=weights, **options, method="exact")
    assert (rule.threshold, rule.value) == (weighted.threshold, pytest.approx(weighted.value))
    one, other = (
        cutline.evaluate(TRUTH, SCORES, 0.5, **o)
        for o in ({"prevalence": 0.01}, {"sample_weight": weights})
    )
    for name in ("precision", "average_precision", "brier"):
        assert one[name].value == pytest.approx(other[name].value)


@pytest.mark.parametrize("method", ["exact", "smooth"])
def test_validate_at_a_prevalence_predicts_production(method):
    truth, scores = gaussian(4000, share=0.5)
    check = cutline.validate(truth, scores, prevalence=0.02, method=method, n_resamples=50)
    truth, scores = gaussian(400_000, share=0.02, seed=1)
    rebalanced = scores * 49 / (scores * 48 + 1)
    assert (
        check.estimate.low
        < cutline.evaluate(truth, rebalanced, check.rule)["f1"].value
        < check.estimate.high
    )


def test_costs_by_row_with_a_budget_of_alerts(search_path):
    truth, scores, amounts = (
        TRUTH[:300],
        SCORES[:300],
        np.random.default_rng(0).exponential(50, 300),
    )
    price = cutline.cost(fp=5, fn=amounts)
    paid = [
        np.where(truth, amounts * (scores < t), 5 * (scores >= t)).mean()
        for t in np.sort(scores)[-20:]
    ]
    assert cutline.tune(
        truth, scores, price, subject_to="flagged<=20", method="exact"
    ).value == pytest.approx(min(paid))
    for method in ("exact", "smooth"):
        check = cutline.validate(truth, scores, price, method=method, n_resamples=30)
        assert check.estimate.low < check.rule.value < check.estimate.high


def test_command_line_costs_caps_and_release_gate(run, tmp_path):
    fixed = run("tune", *FILE, "--cost-fp", 1, "--cost-fn", 7, "--json").json
    assert fixed["value"] == pytest.approx(
        (fixed["counts"]["fp"] + 7 * fixed["counts"]["fn"]) / 1797
    )
    assert (
        run("tune", *FILE, "--cost-fp", 1, "--cost-fn", "image", "--json").json["counts"]["fn"] == 0
    )
    assert run("tune", *FILE, "--cost-fp", 1).status == 2
    rule = tmp_path / "rule.json"
    wanted = "--measure", "recall", "--subject-to", "precision>=0.9", "--guarantee", 0.9
    assert "guaranteed" in run("tune", *FILE, *wanted, "-o", rule).out
    assert run("apply", rule, FILE[0], "--max-flagged", 10).out.count("true") == 10
    gate = "evaluate", FILE[0], "--rule", rule, "--subject-to"
    assert (run(*gate, "precision>=0.9").status, run(*gate, "recall>=0.9").status) == (0, 1)
