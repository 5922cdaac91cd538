"""What intervals and ranges claim."""

import re

import numpy as np
import polars as pl
import pytest
from scipy.stats import beta

import cutline
from cutline.report.words import rounded_outwards
from tests.samples import gaussian, three_classes

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


QUICK = {"n_resamples": 50}


def message_of(result, code):
    return next(finding.message for finding in result.findings if finding.code == code)


def test_the_thresholds_range_is_said_to_be_of_resamples():
    text = repr(cutline.validate(*gaussian(300), **QUICK))
    assert "In 95% of resamples of these rows, the threshold is from" in text


@pytest.mark.parametrize("ends", [(0.0301029997, 0.1234561), (-1.0000001, 1234567.1), (0.25, 0.5)])
def test_a_printed_range_holds_its_ends(ends):
    low, high = map(float, rounded_outwards(*ends).split(" to "))
    assert low <= ends[0] and ends[1] <= high
    assert (low, high) == pytest.approx(ends, rel=2e-5)


def test_a_rule_that_flags_everything_has_no_specificity():
    truth, scores = gaussian(113, 0.3, apart=1)
    scores[np.flatnonzero(truth)[:2]] = 0
    check = cutline.validate(truth, scores, "specificity", subject_to="recall>=0.9", guarantee=0.9)
    assert check.rule.describe() == "flag everything"
    assert check.estimate == cutline.Estimate(0, 0, 0)


@pytest.mark.parametrize("cv", [None, 5])
def test_signed_errors_do_not_cancel_in_a_measure_with_a_kink(cv):
    gap = cutline.measure(lambda tpr, tnr, p: abs(tpr - tnr), greater_is_better=False)
    check = cutline.validate(*gaussian(113, 0.36, apart=1), gap, cv=cv, method="exact")
    assert check.rule.value < 0.02 < 0.05 < check.estimate.value


def test_several_classes_show_their_own_matrix():
    truth, scores = three_classes(600)
    check = cutline.validate(truth, scores, "f1_macro")
    chosen = np.bincount(check.rule.predict(scores)[truth == 0])
    assert re.search(rf"\n +0 +{chosen[0]} +{chosen[1]} ", repr(check))
    assert "specificity" not in repr(check)


def test_shares_have_closed_forms_and_no_interval_of_plain_rows_has_a_seed():
    truth = np.repeat([1, 0, 1, 0], [26, 14, 15, 58])
    scores = np.repeat([0.9, 0.1], [40, 73])
    first, second = (cutline.evaluate(truth, scores, 0.5, rng=seed) for seed in (0, 1))
    assert first["precision"].low == pytest.approx(beta.ppf(0.025, 26.5, 14.5))
    assert first["precision"].low == pytest.approx(0.496, abs=5e-4)
    assert all(first[name] == second[name] for name in ("f1", "mcc", "gmean"))


def test_the_commands_take_a_seed_and_a_number_of_resamples(run, tmp_path):
    truth, scores = gaussian(300)
    pl.DataFrame({"label": truth, "score": scores}).write_csv(path := tmp_path / "rows.csv")
    found = run("tune", path, "--seed", 7, "--resamples", 30, "--json").json["estimate"]
    assert found == vars(cutline.validate(truth, scores, rng=7, n_resamples=30).estimate)
    assert found != run("tune", path, "--seed", 8, "--resamples", 30, "--json").json["estimate"]
    assert run("tune", path, "--seed", 7, "--no-validate").status == 0
    assert "--seed" in run("tune", path, "--seed", -1).err


@pytest.mark.parametrize("threshold", [None, 0.5])
def test_predictions_have_no_ranking_to_measure(threshold):
    truth, scores = gaussian(300)
    result = cutline.evaluate(truth, scores > 0.3, threshold)
    assert not {"roc_auc", "average_precision", "log_loss", "brier"} & set(result)
    with pytest.raises(cutline.InputError, match="not predictions"):
        result["roc_auc"]


MOMENTS = np.arange(600)


TRUTH = np.random.default_rng(0).random(600) < 0.3


MARGINS = np.random.default_rng(1).normal(2 * TRUTH)


def test_a_doubt_about_one_group_is_raised():
    result = cutline.evaluate(TRUTH, MARGINS, 1, by=MOMENTS // 60, groups=MOMENTS // 20)
    assert message_of(result, "interval_unreliable").startswith("Group 0")


def test_a_mean_loss_is_in_doubt_where_no_row_was_wrong():
    brier = cutline.evaluate([0] * 10 + [1] * 5, [0.1] * 10 + [0.9] * 5, 0.5)["brier"]
    assert brier.high > 5 * brier.value
