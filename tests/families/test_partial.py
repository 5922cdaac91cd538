"""Partial labels, held against the values that all the labels give."""

import math
import re

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom

import cutline
from tests.samples import codes, gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

TRUTH, SCORES = gaussian(30_000, 0.05)
TRUTH = TRUTH.astype(bool)
OLD = float(np.quantile(SCORES, 0.96))
FULL = cutline.evaluate(TRUTH, SCORES, OLD)


def audited(share, seed=0):
    is_labelled = (SCORES >= OLD) | (np.random.default_rng(seed + 1).random(len(TRUTH)) < share)
    return np.where(is_labelled, TRUTH, np.nan)


def holds(estimate, value):
    return estimate.low <= value <= estimate.high


def test_with_every_label_the_counts_are_the_rows_own():
    result = cutline.evaluate(cutline.PartialLabels(TRUTH, SCORES), OLD)
    assert result.counts.cells == pytest.approx(FULL.counts.cells)


def test_an_audit_gives_recall_without_bias():
    found = [
        cutline.evaluate(cutline.PartialLabels(audited(0.05, seed), SCORES), OLD)["recall"]
        for seed in range(60)
    ]
    true = FULL["recall"].value
    assert np.mean([estimate.value for estimate in found]) == pytest.approx(true, abs=0.02)
    assert np.mean([holds(estimate, true) for estimate in found]) > 0.88


def test_lower_scores_are_the_mirror_image():
    higher = cutline.tune(cutline.PartialLabels(audited(0.1), SCORES))
    lower = cutline.tune(cutline.PartialLabels(audited(0.1), -SCORES), direction="lower")
    assert np.mean(higher.predict(SCORES) != lower.predict(-SCORES)) < 0.005


def test_flags_alone_leave_recall_unknown():
    some = cutline.PartialLabels(audited(0), SCORES)
    result = cutline.evaluate(some, OLD)
    assert result["precision"].value == pytest.approx(FULL["precision"].value)
    assert math.isnan(result["recall"].value)
    assert holds(result["recall"], FULL["recall"].value)
    assert "unlabelled_range" in codes(result)
    with pytest.raises(cutline.InputError, match=r"scores from .* F1 is unknown"):
        cutline.tune(some)
    with pytest.raises(cutline.InputError, match="recall is unknown"):
        cutline.tune(some, "precision", subject_to="recall>=0.9", guarantee=0.95)


def test_flags_alone_can_tune_a_floor_on_precision(tmp_path):
    rule = cutline.tune(
        cutline.PartialLabels(audited(0), SCORES), "recall", subject_to="precision>=0.8"
    )
    assert 0.8 <= TRUTH[rule.predict(SCORES)].mean() < 0.9
    rule.save(tmp_path / "rule.json")
    assert cutline.load(tmp_path / "rule.json").threshold == rule.threshold


@pytest.mark.parametrize("guarantee", [None, 0.9])
def test_a_floor_on_recall_holds_for_all_the_rows(guarantee):
    recalls = []
    for seed in range(30):
        some = cutline.PartialLabels(audited(0.1, seed), SCORES)
        rule = cutline.tune(some, "precision", subject_to="recall>=0.8", guarantee=guarantee)
        recalls.append(rule.predict(SCORES)[TRUTH].mean())
    assert np.mean(np.less(recalls, 0.8)) <= (0.17 if guarantee else 0.3)
    assert np.median(recalls) < 0.9


def test_groups_may_be_audited_at_different_rates():
    rng = np.random.default_rng(1)
    is_risky = rng.random(len(TRUTH)) < np.where(TRUTH, 0.8, 0.2)
    is_labelled = (SCORES >= OLD) | (rng.random(len(TRUTH)) < np.where(is_risky, 0.5, 0.05))
    some = cutline.PartialLabels(np.where(is_labelled, TRUTH, np.nan), SCORES)
    true = FULL["recall"].value
    assert holds(cutline.evaluate(some, OLD, by=is_risky)["recall"], true)
    assert not holds(cutline.evaluate(some, OLD)["recall"], true)
    chances = np.where(SCORES >= OLD, 1, np.where(is_risky, 0.5, 0.05))
    known = cutline.PartialLabels(some.y_true, SCORES, propensity=chances)
    assert holds(cutline.evaluate(known, OLD)["recall"], true)


@pytest.mark.parametrize(
    ("sensitivity", "specificity", "widest"),
    [(0.95, 0.98, 0.7), (0.5, 0.5, 1.1), (0.02, 0.02, 0.7)],
)
def test_a_judge_narrows_what_it_can_and_biases_nothing(sensitivity, specificity, widest):
    truth, scores = gaussian(10_000, 0.3, 1.0)
    threshold = np.quantile(scores, 0.6)
    true = cutline.evaluate(truth, scores, threshold)["f1"].value
    rng = np.random.default_rng(1)
    ratios, errors = [], []
    for _ in range(25):
        judge = rng.random(len(truth)) < np.where(truth, sensitivity, 1 - specificity)
        rows = rng.permutation(len(truth)) < 200
        verdicts = np.where(judge, "yes", "no")
        some = cutline.PartialLabels(np.where(rows, truth, np.nan), scores, proxy=verdicts)
        found = cutline.evaluate(some, threshold)["f1"]
        alone = cutline.evaluate(truth[rows], scores[rows], threshold)["f1"]
        ratios.append((found.high - found.low) / (alone.high - alone.low))
        errors.append(found.value - true)
    assert np.mean(ratios) < widest
    assert abs(np.mean(errors)) < 0.02


@pytest.mark.parametrize("is_lazy", [False, True])
def test_dropping_is_refused_unless_labels_are_missing_at_random(is_lazy):
    def tuned(labels):
        frame = pl.DataFrame({"y": labels, "s": SCORES}, nan_to_null=True)
        return cutline.tune("y", "s", data=frame.lazy() if is_lazy else frame, drop_missing=True)

    with pytest.raises(cutline.InputError, match="PartialLabels"):
        tuned(audited(0.05))
    kept = np.random.default_rng(7).random(len(TRUTH)) < 0.1
    plain = cutline.tune(TRUTH[kept], SCORES[kept])
    assert tuned(np.where(kept, TRUTH, np.nan)).counts == plain.counts


def test_the_command_follows_its_own_advice(run, folder):
    labels = audited(0.05)
    frame = pl.DataFrame({"id": np.arange(len(labels)), "label": labels, "score": SCORES})
    frame.drop("label").write_csv("scores.csv")
    frame.drop_nans().select("id", pl.col("label").cast(int)).write_csv("labels.csv")
    command = "tune", "scores.csv", "--label-file", "labels.csv", "--on", "id"
    assert "--partial-labels" in run(*command).err
    found = run(*command, "--partial-labels", "--json").json
    assert found["threshold"] == cutline.tune(cutline.PartialLabels(labels, SCORES)).threshold


def test_a_sample_size_is_the_fewest_with_which_the_exact_test_has_its_power(run):
    def power(size):
        successes = np.arange(size + 1)
        return binom.pmf(successes, size, 0.97)[binom.sf(successes - 1, size, 0.95) <= 0.05].sum()

    assert cutline.sample_size("precision>=0.95", expected=0.97, guarantee=0.95) == 601
    assert power(601) >= 0.8 > max(map(power, range(1, 601)))
    assert cutline.sample_size("fpr<=0.05", expected=0.03, guarantee=0.95) == 601
    assert (
        "385 positives" in run("sample-size", "recall", "--expected=0.9", "--half-width=0.03").out
    )
    with pytest.raises(cutline.InputError, match="No number of rows"):
        cutline.sample_size("precision>=0.95", expected=0.94)


@pytest.mark.parametrize("options", [{"guarantee": 0.95}, {"guarantee": 0.95, "combine": "any"}])
def test_the_size_that_a_refusal_names_is_usually_enough(options):
    def tuned(size, seed):
        truth, scores = gaussian(size, 0.1, seed=seed)
        scores = np.c_[scores, scores[::-1]] if "combine" in options else scores
        return cutline.tune(truth, scores, "precision", subject_to="recall>=0.95", **options)

    for seed in range(3):
        with pytest.raises(cutline.InfeasibleError) as refusal:
            tuned(300, seed)
        size = int(re.search(r"take about ([\d,]+) rows", str(refusal.value))[1].replace(",", ""))
        assert size < 10_000
        assert tuned(size, seed + 10).tuning.guarantee


def test_an_unsure_verdict_says_what_would_settle_it():
    floor = f"precision>={FULL['precision'].value - 0.06:.2f}"
    result = cutline.evaluate(TRUTH[:1500], SCORES[:1500], OLD, subject_to=floor)
    more = int(re.search(r"About ([\d,]+) more rows", str(result))[1].replace(",", ""))
    assert cutline.evaluate(TRUTH[:more], SCORES[:more], OLD, subject_to=floor).verdict == "met"
    perfect = cutline.evaluate(
        [0, 1] * 9, [0.1, 0.9] * 9, 0.5, subject_to="recall>=1", guarantee=0.9
    )
    assert "No number of rows" in str(perfect)


@pytest.mark.parametrize(
    "options", [{"prevalence": 0.05}, {"sample_weight": np.ones(len(TRUTH))}, {"ignore_labels": -1}]
)
def test_no_other_option_lets_biased_labels_through(options):
    labels = np.nan_to_num(audited(0.05), nan=-1 if "ignore_labels" in options else np.nan)
    with pytest.raises(cutline.InputError, match="PartialLabels"):
        cutline.tune(labels, SCORES, drop_missing="ignore_labels" not in options, **options)


def test_weights_that_stand_for_the_unlabelled_rows_are_trusted():
    weights = np.where(SCORES >= OLD, 1, 20)
    result = cutline.evaluate(audited(0.05), SCORES, OLD, sample_weight=weights, drop_missing=True)
    assert holds(result["recall"], FULL["recall"].value)


def test_complaints_are_refused():
    with pytest.raises(cutline.InputError, match="complaints"):
        cutline.tune(cutline.PartialLabels(np.where(TRUTH, 1, audited(0)), SCORES))


def test_an_audit_that_never_came_back_is_a_gap():
    planned = cutline.PartialLabels(audited(0), SCORES, propensity=np.where(SCORES >= OLD, 1, 0.05))
    assert math.isnan(cutline.evaluate(planned, OLD)["recall"].value)


def test_a_sample_of_the_flags_gives_their_precision():
    for seed in range(5):
        is_checked = np.random.default_rng(seed + 1).random(len(TRUTH)) < 0.1
        some = cutline.PartialLabels(np.where(is_checked, audited(0), np.nan), SCORES)
        found = cutline.evaluate(some, OLD)["precision"].value
        assert found == pytest.approx(FULL["precision"].value, abs=0.12)


def test_with_flags_alone_a_budget_is_spent_and_a_false_positive_rate_refused():
    some = cutline.PartialLabels(audited(0), SCORES)
    assert cutline.tune(some, "recall", subject_to="flag_rate<=8%").predict(SCORES).mean() > 0.07
    with pytest.raises(cutline.InputError, match="unknown"):
        cutline.tune(some, "recall", subject_to="fpr<=1%")


def test_a_group_with_no_labels_is_unknown():
    some = cutline.PartialLabels([1, 0, 1, 0, None, None], [0.9, 0.1, 0.8, 0.2, 0.7, 0.3])
    assert math.isnan(cutline.evaluate(some, 0.5, by=list("aaaabb")).by["b"]["recall"].value)
