"""validate and compare."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logit
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold

import cutline
from tests import oracle
from tests.samples import codes, gaussian, true_f1

TRUTH, SCORES = gaussian(600)
QUICK = {"n_resamples": 100}


@pytest.mark.parametrize("method", ["exact", "smooth"])
def test_the_rule_is_tunes_and_the_estimate_is_repeatable_and_lower(method):
    check = cutline.validate(TRUTH, SCORES, method=method, **QUICK)
    assert check.rule == cutline.tune(TRUTH, SCORES, method=method)
    assert check.optimism == check.rule.value - check.estimate.value > 0
    assert check.threshold.low < check.rule.threshold < check.threshold.high
    again = cutline.validate(TRUTH[::-1], SCORES[::-1], method=method, **QUICK)
    assert json.loads(again.to_json()) == json.loads(check.to_json())


def test_optimism_is_positive_for_a_cost_too():
    assert cutline.validate(TRUTH, SCORES, cutline.cost(fp=1, fn=5), **QUICK).optimism > 0


@pytest.mark.parametrize("rows", [30_000, 1_200_000])
def test_large_inputs_cover_the_truth(rows):
    check = cutline.validate(*gaussian(rows), confidence_level=0.99, **QUICK)
    assert check.estimate.low < true_f1(check.rule.threshold) < check.estimate.high
    assert check.threshold.low < true_f1(check.rule.threshold) / 2 < check.threshold.high
    assert 0 < check.optimism < 2 * rows**-0.6


@pytest.mark.parametrize("cv", [KFold(4), RepeatedKFold(n_splits=2, n_repeats=3, random_state=0)])
def test_a_splitter_gives_the_pooled_held_out_value(cv):
    counts = np.zeros(4)
    for train, test in cv.split(SCORES):
        flagged = cutline.tune(TRUTH[train], SCORES[train]).predict(SCORES[test])
        counts += np.array(oracle.counts_of(TRUTH[test], flagged), dtype=float)
    check = cutline.validate(TRUTH, SCORES, cv=cv, **QUICK)
    assert check.estimate.value == pytest.approx(float(oracle.exact_value("f1", counts)))
    assert check.estimate.high - check.estimate.low > 0.17


@pytest.mark.parametrize("cv", [None, 5, GroupKFold(5)])
def test_groups_stop_copies_from_leaking(cv):
    copies = np.repeat(np.arange(len(TRUTH)), 20)
    grouped = cutline.validate(
        TRUTH[copies], SCORES[copies], groups=copies, cv=cv, **QUICK, method="exact"
    )
    assert (
        grouped.optimism
        > 0.01
        > cutline.validate(TRUTH[copies], SCORES[copies], method="exact").optimism
    )
    assert grouped.estimate.high - grouped.estimate.low > 0.15


@pytest.mark.filterwarnings("ignore:.*from period to period")
def test_time_shows_the_drift_that_resampling_hides():
    truth, scores = gaussian(3000, share=0.3, apart=4)
    day = np.random.default_rng(0).integers(60, size=3000)
    drifting = logit(scores) + day / 3
    resampled = cutline.validate(truth, drifting, **QUICK).estimate.value
    in_time = cutline.validate(truth, drifting, time=day, **QUICK).estimate
    # In the next period every row is flagged, which gives an F1 of 0.46.
    assert in_time.low < 0.46 < in_time.value < resampled
    dates = np.datetime64("2024-01-01") + day
    for time in (dates, dates.astype(str)):
        assert cutline.validate(truth, drifting, time=time, **QUICK).estimate == in_time
    with pytest.raises(cutline.InputError, match="2024-01-31"):
        cutline.validate(truth, drifting, time=["01/02/2024"] * 3000)


def test_one_positive_gives_a_rule_but_no_estimate():
    with pytest.warns(cutline.CutlineWarning, match="too rare"):
        check = cutline.validate([0] * 9 + [1], np.arange(10))
    assert (check.rule.value, "not_validated" in codes(check)) == (1, True)


def test_thresholding_is_told_from_a_stronger_model():
    systems = {"tuned": SCORES, "untuned": logit(SCORES)}
    pair = cutline.compare(
        TRUTH, systems, thresholds={"tuned": 0.3, "untuned": 3}, **QUICK, method="exact"
    ).pairs[0]
    assert abs(pair.tuned.value) < 0.005 and pair.tuned.pvalue > 0.3
    assert pair.thresholding.low > 0.1 and pair.thresholding.pvalue < 0.001
    assert pair.given.value == pytest.approx(pair.tuned.value + pair.thresholding.value)
    flipped = (SCORES >= 0.3) & (logit(SCORES) < 3)
    assert (pair.flips.total, pair.flips.first_right) == (flipped.sum(), TRUTH[flipped].sum())


@pytest.mark.parametrize(
    "cv", [None, KFold(3, shuffle=True, random_state=np.random.RandomState(0))]
)
def test_several_systems_are_paired_and_adjusted(cv):
    weak = logit(SCORES) + np.random.default_rng(5).normal(0, 6, 600)
    three = cutline.compare(TRUTH, {"a": SCORES, "weak": weak, "copy": SCORES}, cv=cv, **QUICK)
    assert (three["a", "copy"].tuned.value, three["a", "copy"].tuned.pvalue) == (0, 1)
    assert three["weak", "a"].tuned.high == -three["a", "weak"].tuned.low < 0
    if cv is None:
        two = cutline.compare(TRUTH, {"a": SCORES, "weak": weak}, **QUICK)
        assert three["a", "weak"].tuned.pvalue == pytest.approx(3 * two["a", "weak"].tuned.pvalue)
        assert '"a" has a better F1 than "weak"' in repr(two)


def test_a_row_that_one_system_lacks_is_dropped_for_all():
    systems = {"a": np.r_[np.nan, SCORES[1:]], "b": np.r_[SCORES[:-1], np.nan]}
    result = cutline.compare(TRUTH, systems, drop_missing=True, **QUICK)
    assert (result.rows, result.pairs[0].tuned.value) == (598, 0)


def test_commands(run):
    file = Path(__file__).parents[2] / "examples/scores.csv", "--label", "label"
    tuned = run("tune", *file, "--score", "score", "--json").json
    assert tuned["estimate"]["low"] < tuned["estimate"]["value"] < tuned["value"]
    assert (
        run("tune", *file, "--score", "score", "--json", "--no-validate").json["estimate"] is None
    )
    assert "on later rows" in run("tune", *file, "--score", "score", "--time", "image").out
    fixed = run("evaluate", *file, "--score", "score", "--threshold", tuned["threshold"], "--json")
    assert fixed.json["counts"] == tuned["counts"]
    both = "--score", "score", "--score", "bayes", "--threshold", "bayes=0.5"
    assert run("compare", *file, *both).status == 2
    pair = run("compare", *file, *both, "--threshold", "score=0.5", "--json").json["pairs"][0]
    assert pair["tuned"]["low"] > 0 > pair["thresholding"]["high"]


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
def test_systems_that_are_retuned_different_numbers_of_times_are_compared():
    rng = np.random.default_rng(0)
    y, group = rng.random(1200) < 0.3, np.arange(1200) % 2
    alike = rng.normal(2 * y)
    systems = {"alike": alike, "offset": alike + 3 * group}
    result = cutline.compare(y, systems, "recall", by=group, subject_to="precision>=0.7")
    gap = result["alike", "offset"].tuned
    assert gap.low < 0 < gap.high


def test_where_no_fold_gives_a_rule_no_measure_is_taken_from_the_tuning_rows():
    """The 18 positives are just enough for a floor of 0.9, so no fold has enough."""
    truth = np.arange(180) % 10 == 0
    found = cutline.Detections(truth, np.random.default_rng(0).normal(4 * truth))
    with pytest.warns(cutline.CutlineWarning, match="cannot meet the requirements, so there is no"):
        check = cutline.validate(found, "precision", subject_to="recall>=0.9")
    assert np.isnan([check.estimate.value, check["recall"].value]).all()


def test_labels_with_just_enough_positives_have_an_estimate_without_the_optimism():
    """A threshold under the lowest of 18 positives misses 1 in 19 of new ones."""
    truth = np.tile(np.arange(180) % 10 == 0, (2, 1)).T
    scores = np.random.default_rng(0).normal(4 * truth) + np.array([0, 5])
    check = cutline.validate(truth, scores, "precision_macro", subject_to="recall>=0.9", rng=0)
    assert not check.rule.switched_off
    assert 0.88 < check["recall_macro"].value < 0.99
