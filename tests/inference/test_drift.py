"""Validation in time."""

import numpy as np
import pytest
from scipy.special import logit

import cutline
from tests.samples import codes, gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


RNG = np.random.default_rng(0)


ROWS = 60_000


FRAUD = RNG.random(ROWS) < 0.01


RISK = 1 / (1 + np.exp(5 - RNG.normal(2 * FRAUD)))


BUDGET = {"measure": "recall", "subject_to": "flagged<=600"}


QUICK = {"n_resamples": 50}


@pytest.mark.parametrize("options", [{"cv": 5}, {"time": np.arange(ROWS)}])
def test_a_count_of_flags_is_scaled_to_each_split(options):
    check = cutline.validate(FRAUD, RISK, **BUDGET, **QUICK, **options)
    assert check.estimate.value == pytest.approx(0.33, abs=0.03)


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
