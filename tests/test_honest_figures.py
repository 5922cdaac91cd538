"""Figures and advice that could mislead, each on an input that once drew it out."""

import re
import sqlite3

import numpy as np
import polars as pl
import pytest
from scipy.special import logit
from scipy.stats import beta

import cutline
from cutline.display.words import rounded_outwards
from tests.samples import codes, gaussian, tagged, three_classes

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

RNG = np.random.default_rng(0)
ROWS = 60_000
FRAUD = RNG.random(ROWS) < 0.01
RISK = 1 / (1 + np.exp(5 - RNG.normal(2 * FRAUD)))
BUDGET = {"measure": "recall", "subject_to": "flagged<=600"}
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


def test_calibrated_scores_are_not_called_miscalibrated_once_rebalanced():
    truth, scores = gaussian(20_000, 0.02)
    kept = truth | (np.arange(20_000) < 400)
    assert "miscalibrated" in codes(cutline.tune(truth[kept], scores[kept]))
    assert "miscalibrated" not in codes(cutline.tune(truth[kept], scores[kept], prevalence=0.02))


def test_nor_for_rows_that_move_together():
    rows = [np.repeat(each, 50) for each in gaussian(100, 0.3)]
    assert "miscalibrated" in codes(cutline.evaluate(*rows, 0.4))
    clustered = cutline.evaluate(*rows, 0.4, groups=np.arange(5000) // 50)
    assert "miscalibrated" not in codes(clustered)


def test_a_cut_that_rests_on_no_false_alarms_says_so():
    rows = gaussian(1000, 0.5, apart=3)
    assert "few_false_alarms" in codes(cutline.tune(*rows, prevalence=0.002))
    assert "few_false_alarms" not in codes(cutline.tune(*rows, prevalence=0.4))


def test_a_guarantee_is_explained_as_unconditional():
    assert "never retry" in cutline.tune.__doc__


def test_an_unseen_group_keeps_to_the_budgets_rate():
    rule = cutline.tune(FRAUD, RISK, by=np.arange(ROWS) % 3, **BUDGET)
    flagged = rule.predict(RISK, by=np.full(ROWS, 7))
    assert 0.025 < flagged.mean() <= 600 / 20_000
    with sqlite3.connect(":memory:") as database:
        database.execute("CREATE TABLE t (s REAL, g INTEGER)")
        database.executemany("INSERT INTO t VALUES (?, 7)", RISK[:, None].tolist())
        query = f"SELECT SUM({rule.to_sql('s', by='g')}) FROM t"
        assert database.execute(query).fetchone() == (flagged.sum(),)
    database.close()
    check = cutline.validate(FRAUD, RISK, by=np.arange(ROWS) % 3, **BUDGET, **QUICK)
    assert "at most 600 flags in each group" in repr(check)


@pytest.mark.parametrize("options", [{"cv": 5}, {"time": np.arange(ROWS)}])
def test_a_count_of_flags_is_scaled_to_each_split(options):
    check = cutline.validate(FRAUD, RISK, **BUDGET, **QUICK, **options)
    assert check.estimate.value == pytest.approx(0.33, abs=0.03)


def test_amounts_as_weights_under_a_budget_are_pointed_to_costs():
    amounts = np.random.default_rng(1).lognormal(4, 1, ROWS)
    weighted = cutline.tune(FRAUD, RISK, sample_weight=amounts, **BUDGET)
    assert "cutline.cost" in message_of(weighted, "weighted_count")
    advised = cutline.tune(FRAUD, RISK, cutline.cost(fp=1, fn=amounts), subject_to="flagged<=600")
    caught = [amounts[FRAUD & rule.predict(RISK)].sum() for rule in (weighted, advised)]
    assert caught[1] > 10 * caught[0]


def test_a_rule_that_flags_everything_has_no_specificity():
    truth, scores = gaussian(113, 0.3, apart=1)
    scores[np.flatnonzero(truth)[:2]] = 0
    check = cutline.validate(truth, scores, "specificity", subject_to="recall>=0.9", guarantee=0.9)
    assert check.rule.describe() == "flag everything"
    assert check.estimate == cutline.Estimate(0, 0, 0)


@pytest.mark.parametrize("cv", [None, 5])
def test_signed_errors_do_not_cancel_in_a_measure_with_a_kink(cv):
    gap = cutline.measure(lambda tpr, tnr, p: abs(tpr - tnr), greater_is_better=False)
    check = cutline.validate(*gaussian(113, 0.36, apart=1), gap, cv=cv)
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


def test_small_groups_get_the_warning_of_all_rows_together():
    truth = np.arange(60) % 2
    rule = cutline.tune(truth, np.arange(60) // 2, by=np.arange(60) // 6)
    grave = {finding.code for finding in rule.findings if finding.grave}
    assert grave == {"uninformative"}


def test_a_flooded_label_is_marked_and_no_option_for_all_labels_is_advised():
    truth, scores = tagged(1000, 3)
    scores[:, 2] = np.random.default_rng(5).random(1000)
    rule = cutline.tune(truth, scores, "f1_macro")
    assert not re.search("subject_to|direction", message_of(rule, "uninformative"))
    truth[:, 2] = False
    result = cutline.evaluate(truth, scores, [0.3, 0.3, 0.01])
    assert [record["label"] for record in result.labels if record["platypus"]] == [2]


@pytest.mark.parametrize("threshold", [None, 0.5])
def test_predictions_have_no_ranking_to_measure(threshold):
    truth, scores = gaussian(300)
    result = cutline.evaluate(truth, scores > 0.3, threshold)
    assert not {"roc_auc", "average_precision", "log_loss", "brier"} & set(result)
    with pytest.raises(cutline.InputError, match="not predictions"):
        result["roc_auc"]


def test_rows_that_were_all_flagged_are_taken_for_reviewed_ones():
    truth, scores = gaussian(3000)
    result = cutline.evaluate(truth[scores > 0.3], scores[scores > 0.3], 0.3)
    assert "only flagged rows were reviewed" in message_of(result, "flags_everything")


def test_each_period_is_shown_and_drift_is_found():
    truth, scores = gaussian(3000, 0.3)
    day = np.arange(3000) // 50
    steady = cutline.validate(truth, scores, time=day, **QUICK)
    drifting = cutline.validate(truth, logit(scores) + day / 20, time=day, **QUICK)
    assert ("drift" in codes(steady), "drift" in codes(drifting)) == (False, True)
    assert [(each.start, each.end, each.rows) for each in steady.periods] == [
        (start, start + 9, 500) for start in range(10, 60, 10)
    ]
    assert drifting["precision"].low < steady["precision"].low - 0.1
    assert "50 to 59" in repr(drifting)
    assert drifting.to_dict()["periods"][0]["rows"] == 500


@pytest.mark.parametrize(
    ("rows", "options", "reason"),
    [
        (gaussian(600, 0.3), {"groups": np.arange(600) % 4}, "only 4 groups"),
        (
            gaussian(600, 0.1),
            {"measure": cutline.cost(fp=1, fn=RNG.lognormal(0, 2.5, 600))},
            "so heavy a tail",
        ),
        (tagged(200, 30, 0.005), {}, "under three positives"),
    ],
)
def test_where_no_interval_can_be_trusted(rows, options, reason):
    assert reason in message_of(cutline.evaluate(*rows, 0.3, **options), "interval_unreliable")


MOMENTS = np.arange(600)
TRUTH = np.random.default_rng(0).random(600) < 0.3
MARGINS = np.random.default_rng(1).normal(2 * TRUTH)


def test_drift_is_found_in_groups_that_last():
    check = cutline.validate(TRUTH, MARGINS + MOMENTS / 200, time=MOMENTS, groups=MOMENTS % 40)
    assert {"drift", "groups_span_time"} <= codes(check)
    truth = np.random.default_rng(2).random(50_000) < 0.3
    flagged = check.rule.predict(np.random.default_rng(3).normal(2 * truth) + 3.25)
    assert check["precision"].low < truth[flagged].mean() < check["precision"].high


def test_one_group_a_period_shows_no_drift_where_there_is_none():
    check = cutline.validate(TRUTH, MARGINS, time=MOMENTS // 100, groups=MOMENTS // 100, **QUICK)
    assert "drift" not in codes(check)


@pytest.mark.parametrize("options", [{"time": MOMENTS, "cv": 1}, {"cv": cutline.Holdout(0.25)}])
def test_a_count_is_for_a_batch_like_all_the_rows(options):
    check = cutline.validate(
        TRUTH, MARGINS, "recall", subject_to="flagged<=200", **options, **QUICK
    )
    assert check["flagged"].value == pytest.approx(200, rel=0.15)


def test_periods_show_dates_of_any_precision():
    days = (np.datetime64("2024-01-01") + MOMENTS).astype("datetime64[ns]")
    assert cutline.validate(TRUTH, MARGINS, time=days, **QUICK).periods[0].start[:7] == "2024-04"


def test_a_doubt_about_one_group_is_raised():
    result = cutline.evaluate(TRUTH, MARGINS, 1, by=MOMENTS // 60, groups=MOMENTS // 20)
    assert message_of(result, "interval_unreliable").startswith("Group 0")


def test_a_mean_loss_is_in_doubt_where_no_row_was_wrong():
    brier = cutline.evaluate([0] * 10 + [1] * 5, [0.1] * 10 + [0.9] * 5, 0.5)["brier"]
    assert brier.high > 5 * brier.value
