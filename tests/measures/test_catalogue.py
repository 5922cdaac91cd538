"""Measures declare what they are, and a name is only a name."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import class_likelihood_ratios

import cutline
from cutline.measures import CATALOGUE
from tests import oracle
from tests.samples import codes, gaussian, tagged, three_classes

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

Y, S = gaussian(400, 0.3)
NEW = gaussian(400, 0.3, seed=1)


def own(name, **options):
    """Equal to no built-in measure."""
    return cutline.measure(lambda tpr, tnr, p: tpr * tnr**2, name=name, **options)


def own_value(counts):
    return counts.tp / counts.positives * (counts.tn / counts.negatives) ** 2


@pytest.mark.parametrize("name", [*CATALOGUE, "roc_auc", "auc", "threshold"])
def test_your_own_measure_is_never_replaced_by_its_namesake(name):
    result = cutline.evaluate(Y, S, 0.4, measure=own(name), by=np.arange(400) % 2)
    expected = pytest.approx(own_value(result.counts))
    assert result[name].value == expected
    assert result.to_dict()["measures"][name]["value"] == expected
    assert f"{name} is {own_value(result.counts):.3f}" in str(result)
    assert str(result.by[0][own(name)]) in str(result).split("By group")[1]


def test_nor_in_validation():
    check = cutline.validate(Y, S, own("accuracy"), n_resamples=20)
    assert check["accuracy"] == check.estimate != check["acc"]


@pytest.mark.parametrize("name", ["gmean", "accuracy", "balanced_accuracy"])
def test_among_classes_it_needs_an_average_whatever_its_name(name):
    truth, scores = three_classes(300)
    with pytest.raises(cutline.InputError, match="no meaning among several classes"):
        cutline.tune(truth, scores, own(name))
    named, plain = (cutline.tune(truth, scores, own(n, average="macro")) for n in (name, "mine"))
    assert (named.offsets, named.value) == (plain.offsets, plain.value)


def test_nor_does_it_borrow_its_namesakes_properties():
    with pytest.raises(cutline.InputError, match="F-measures and costs"):
        cutline.decide(S, own("accuracy"))
    assert "prior_mismatch" in codes(cutline.tune(Y, S, own("youden"), method="prior"))


@pytest.mark.parametrize(
    ("rows", "measure"),
    [
        ((Y, S), own("accuracy")),
        (tagged(300, 3), own("f1", average="macro")),
        (three_classes(300), own("recall", average="macro")),
    ],
)
def test_a_saved_rule_knows_that_its_measure_was_your_own(rows, measure, tmp_path):
    cutline.tune(*rows, measure).save(tmp_path / "rule.json")
    rule = cutline.load(tmp_path / "rule.json")
    assert rule.measure == measure.name
    assert "measure_not_saved" in codes(cutline.evaluate(*rows, rule))
    again = cutline.evaluate(*rows, rule, measure=measure)
    assert "measure_not_saved" not in codes(again)
    assert again[measure.name].value == pytest.approx(rule.value)


@pytest.mark.parametrize(("measure", "is_lost"), [(own("accuracy"), True), ("accuracy", False)])
def test_in_format_1_its_value_tells(measure, is_lost, tmp_path):
    content = json.loads(cutline.tune(Y, S, measure, prevalence=0.2).to_json()) | {"version": 1}
    del content["tuning"]["measure_saved"]
    (tmp_path / "rule.json").write_text(json.dumps(content))
    result = cutline.evaluate(*NEW, cutline.load(tmp_path / "rule.json"))
    assert ("measure_not_saved" in codes(result)) == is_lost
    assert next(iter(result)) == ("f1" if is_lost else "accuracy")


@pytest.mark.parametrize("name", CATALOGUE)
def test_each_entry_has_an_oracle_and_keeps_within_its_bounds(name):
    assert name in oracle.FORMULAS
    cells = np.indices((5, 5, 5, 5)).reshape(4, -1)
    values = CATALOGUE[name](cutline.Counts(*cells))
    low, high = CATALOGUE[name].bounds
    assert low - 1e-12 <= np.nanmin(values) < np.nanmax(values) <= high + 1e-12


def test_likelihood_ratios_equal_scikit_learns():
    result = cutline.evaluate(Y, S, 0.4)
    found = result["lr_plus"].value, result["negative likelihood ratio"].value
    assert found == pytest.approx(class_likelihood_ratios(Y, S >= 0.4))


@pytest.mark.parametrize(
    ("measure", "name", "comparison", "bound"),
    [("recall", "lr_plus", ">=", 10), ("specificity", "lr_minus", "<=", 0.2)],
)
def test_likelihood_ratios_as_constraints(measure, name, comparison, bound, search_path):
    def admits(counts):
        value = oracle.exact_value(name, counts, math.nan)
        return value >= bound if comparison == ">=" else value <= bound

    allowed = list(filter(admits, oracle.every_cut(Y, S)))
    rule = cutline.tune(Y, S, measure, subject_to=f"{name}{comparison}{bound}", method="exact")
    assert rule.counts.cells == oracle.best_counts(measure, allowed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subject_to": "lr_plus>=-1"}, "between 0 and inf"),
        ({"subject_to": "lr_plus>=1e999"}, "between 0 and inf"),
        ({"subject_to": "lr_plus>=5", "guarantee": 0.9}, "no exact test"),
    ],
)
def test_what_an_unbounded_measure_cannot_do(options, message):
    with pytest.raises(cutline.InputError, match=message):
        cutline.tune(Y, S, **options)


def test_an_infinite_value_is_no_evidence_of_a_gap():
    result = cutline.compare(Y, {"a": Y + S, "b": S.round(1)}, "lr_plus", n_resamples=20)
    assert result["a"].tuned.value == math.inf
    assert result["a", "b"].tuned.pvalue == 1
    assert json.loads(result.to_json())["systems"]["a"]["tuned"]["value"] == "inf"


@pytest.mark.parametrize("name", ["lr_plus_macro", "lr_minus_macro", "lr_minus_samples"])
@pytest.mark.parametrize("seed", range(4))
def test_a_shared_threshold_where_some_values_are_infinite(name, seed):
    rng = np.random.default_rng(seed)
    truth = rng.random((12, 3)) < 0.5
    scores = rng.integers(1, 7, truth.shape) / 7
    options = {"zero_division": "skip"}
    rule = cutline.tune(truth, scores, name, per_label=False, **options)
    cuts = (replace(rule, thresholds=(cut,) * 3) for cut in np.arange(1, 8) / 7)
    values = [cutline.evaluate(truth, scores, cut, **options)[name].value for cut in cuts]
    assert rule.value == pytest.approx((np.nanmax if "plus" in name else np.nanmin)(values))


def test_likelihood_ratio_intervals_cover():
    covered = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        truth = rng.random(200) < 0.25
        flagged = rng.random(200) < np.where(truth, 0.8, 0.04)
        result = cutline.evaluate(truth, flagged)
        pairs = (result["lr_plus"], 0.8 / 0.04), (result["lr_minus"], 0.2 / 0.96)
        covered.append([found.low <= true <= found.high for found, true in pairs])
    assert (np.mean(covered, axis=0) >= 0.9).all()


def test_flagging_everything_is_not_the_best_lr_minus():
    rule = cutline.tune(
        [1, 0, 1, 0, 1, 0], [0.1, 0.2, 0.6, 0.3, 0.9, 0.4], "lr_minus", method="exact"
    )
    assert (rule.threshold, rule.value) == (0.5, pytest.approx(1 / 3))
