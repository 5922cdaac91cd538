"""Met, missed or unsure: overall, and for each group or label."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

import cutline
from tests.samples import gaussian, tagged

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

Y, S = gaussian(2000, 0.3)


@pytest.mark.parametrize(
    ("wanted", "verdict", "passed"),
    [
        ("precision>=0.7", "met", True),
        ("precision>=0.77", "unsure", True),
        ("precision>=0.8", "unsure", False),
        ("precision>=0.9", "missed", False),
        ("precision>=0.7; recall>=0.9", "missed", False),
        ("precision>=0.77; recall>=0.5", "unsure", True),
    ],
)
def test_three_outcomes(wanted, verdict, passed):
    result = cutline.evaluate(Y, S, 0.5, subject_to=wanted)
    assert (result.verdict, result.passed) == (verdict, passed)
    assert result.to_dict()["verdict"] == verdict
    strict = cutline.evaluate(Y, S, 0.5, subject_to=wanted, guarantee=0.95)
    assert (strict.verdict, strict.passed) == (verdict, verdict == "met")


def test_ten_negatives_cannot_show_one_false_alarm_in_a_thousand():
    rows = [0] * 10 + [1] * 5, [0.1] * 10 + [0.9] * 5
    result = cutline.evaluate(*rows, 0.5, subject_to="fpr<=0.1%")
    assert (result.verdict, result.passed) == ("unsure", True)
    assert "too few to be sure" in repr(result)


@pytest.mark.parametrize("right", range(85, 101))
def test_a_guarantee_is_the_exact_binomial_test(right):
    truth = np.r_[np.arange(100) < right, False]
    scores = np.r_[np.ones(100), 0]
    result = cutline.evaluate(truth, scores, 0.5, subject_to="precision>=0.9", guarantee=0.95)
    assert result.passed == (binomtest(right, 100, 0.9, "greater").pvalue <= 0.05)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_group_of_one_class_is_checked_too(lazy):
    frame = pl.DataFrame(
        {"y": np.r_[Y, np.zeros(100)], "s": np.r_[S, np.ones(100)], "g": ["a"] * 2000 + ["b"] * 100}
    )
    data = frame.lazy() if lazy else frame
    result = cutline.evaluate(
        "y", "s", 0.8, subject_to="fpr<=0.05", by="g", prevalence=0.1, data=data
    )
    assert (result.verdict, result.passed) == ("missed", False)
    assert {name: own.verdict for name, own in result.by.items()} == {"a": "met", "b": "missed"}


def test_each_label_has_its_verdict():
    truth, scores = tagged(2000, 3)
    result = cutline.evaluate(truth, scores, [0.05, 0.5, 0.9], subject_to="recall>=0.55")
    verdicts = {record["label"]: record["verdict"] for record in result.labels}
    assert verdicts == {0: "met", 1: "unsure", 2: "missed"}
    assert "verdict" in repr(result)


def test_an_unreliable_interval_proves_nothing():
    result = cutline.evaluate(Y, S, 0.5, subject_to="recall>=0.1", groups=np.arange(2000) % 3)
    assert (result.verdict, result.passed) == ("unsure", True)


def test_the_exit_status_needs_met_only_with_a_guarantee(run, tmp_path):
    pl.DataFrame({"label": Y, "score": S}).write_csv(path := tmp_path / "rows.csv")
    command = "evaluate", path, "--threshold", 0.5, "--subject-to", "precision>=0.77"
    assert run(*command, "--json").json["verdict"] == "unsure"
    strict = run(*command, "--guarantee", 0.95)
    assert strict.status == 1
    assert "unsure" in strict.err


def test_a_label_that_is_switched_off_still_has_a_recall():
    truth, scores = tagged(2000, 3)
    one_off = partial(cutline.evaluate, truth, scores, [np.inf, 0.2, 0.2], guarantee=0.95)
    assert one_off(subject_to="recall>=0.5").verdict == "missed"
    assert one_off(subject_to="precision>=0.3").verdict == "met"


def test_nothing_checked_is_nothing_met():
    result = cutline.evaluate(*tagged(200, 3), np.inf, subject_to="precision>=0.3", guarantee=0.9)
    assert (result.verdict, result.passed) == ("unsure", False)
    assert cutline.evaluate(Y, S, 0.5).verdict is None
