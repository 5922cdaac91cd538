"""Findings that must neither mislead nor be missing."""

import re
import sqlite3

import numpy as np
import pytest

import cutline
from tests.samples import codes, gaussian, tagged

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


RNG = np.random.default_rng(0)


ROWS = 60_000


FRAUD = RNG.random(ROWS) < 0.01


RISK = 1 / (1 + np.exp(5 - RNG.normal(2 * FRAUD)))


BUDGET = {"measure": "recall", "subject_to": "flagged<=600"}


QUICK = {"n_resamples": 50}


def message_of(result, code):
    return next(finding.message for finding in result.findings if finding.code == code)


COST = cutline.cost(fp=1, fn=1)


def test_calibrated_scores_are_not_called_miscalibrated_once_rebalanced():
    truth, scores = gaussian(20_000, 0.02)
    kept = truth | (np.arange(20_000) < 400)
    assert "miscalibrated" in codes(cutline.tune(truth[kept], scores[kept], COST))
    assert "miscalibrated" not in codes(
        cutline.tune(truth[kept], scores[kept], COST, prevalence=0.02)
    )
    assert "miscalibrated" not in codes(cutline.tune(truth[kept], scores[kept], "f1"))


def test_nor_for_rows_that_move_together():
    rows = [np.repeat(each, 50) for each in gaussian(100, 0.3)]
    assert "miscalibrated" in codes(cutline.evaluate(*rows, 0.4, measure=COST))
    clustered = cutline.evaluate(*rows, 0.4, measure=COST, groups=np.arange(5000) // 50)
    assert "miscalibrated" not in codes(clustered)


def test_a_cut_that_rests_on_no_false_alarms_says_so():
    rows = gaussian(1000, 0.5, apart=3)
    assert "few_negatives" in codes(cutline.tune(*rows, prevalence=0.002))
    assert "few_negatives" not in codes(cutline.tune(*rows, prevalence=0.4))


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


def test_amounts_as_weights_under_a_budget_are_pointed_to_costs():
    amounts = np.random.default_rng(1).lognormal(4, 1, ROWS)
    weighted = cutline.tune(FRAUD, RISK, sample_weight=amounts, **BUDGET)
    assert "cutline.cost" in message_of(weighted, "weighted_count")
    advised = cutline.tune(FRAUD, RISK, cutline.cost(fp=1, fn=amounts), subject_to="flagged<=600")
    caught = [amounts[FRAUD & rule.predict(RISK)].sum() for rule in (weighted, advised)]
    assert caught[1] > 10 * caught[0]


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


def test_rows_that_were_all_flagged_are_taken_for_reviewed_ones():
    truth, scores = gaussian(3000)
    result = cutline.evaluate(truth[scores > 0.3], scores[scores > 0.3], 0.3)
    assert "only flagged rows were reviewed" in message_of(result, "flags_everything")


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
