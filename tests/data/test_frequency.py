"""A frequency equals repeating the rows, in every result."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import cutline
import cutline.api.dispatch
from tests.samples import gaussian, tagged, three_classes

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")

Y, S = gaussian(300, 0.3)
ORDER = np.arange(300)
COUNTED = pl.DataFrame(
    {
        "y": Y.astype(int),
        "s": S,
        "rough": S.round(1),
        "n": ORDER * 7 % 5,
        "w": 1.0 + ORDER % 3,
        "site": ORDER % 2,
        "patient": ORDER // 5,
    }
)
REPEATED = COUNTED[np.repeat(ORDER, COUNTED["n"])]
QUICK = {"n_resamples": 20}
GUARANTEE = {"subject_to": "precision>=0.7", "guarantee": 0.9}


@pytest.mark.parametrize(
    ("function", "arguments", "options"),
    [
        (cutline.tune, ["s", "recall"], GUARANTEE),
        (cutline.tune, ["s"], {"method": "smooth", "by": "site"}),
        (cutline.tune, ["s", "recall"], {"subject_to": "flagged<=100"}),
        (cutline.evaluate, ["s", 0.5], GUARANTEE),
        (cutline.evaluate, ["s", 0.5], {"sample_weight": "w", "groups": "patient"}),
        (cutline.validate, ["s"], QUICK),
        (cutline.validate, ["s"], {"time": "patient", **QUICK}),
        (cutline.validate, ["s", cutline.cost(fp=1, fn="w")], {"cv": 3, **QUICK}),
        (cutline.compare, [["s", "rough"]], QUICK),
    ],
)
def test_two_classes(function, arguments, options):
    counted = function("y", *arguments, data=COUNTED, frequency="n", **options)
    assert counted.to_json() == function("y", *arguments, data=REPEATED, **options).to_json()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_several_labels(form):
    truth, scores = tagged(300, 3)
    rows = np.repeat(ORDER, COUNTED["n"])
    counted = cutline.validate(form(truth), form(scores), "f1_macro", frequency=COUNTED["n"])
    repeated = cutline.validate(form(truth[rows]), form(scores[rows]), "f1_macro")
    assert counted.to_json() == repeated.to_json()


def test_several_classes():
    truth, scores = three_classes(300)
    rows = np.repeat(ORDER, COUNTED["n"])
    counted = cutline.evaluate(truth, scores, frequency=COUNTED["n"])
    assert counted.to_json() == cutline.evaluate(truth[rows], scores[rows]).to_json()


@pytest.mark.parametrize("form", ["lazy", "too many to repeat"])
@pytest.mark.parametrize("options", [GUARANTEE, {"by": "site"}, {"sample_weight": "w"}])
def test_rows_that_are_only_tallied(form, options, monkeypatch):
    monkeypatch.setattr(cutline.api.dispatch, "MAX_REPEATED", 10)
    counted = {"data": COUNTED.lazy() if form == "lazy" else COUNTED, "frequency": "n", **options}
    rule = cutline.tune("y", "s", "f2", data=REPEATED, **options)
    assert cutline.tune("y", "s", "f2", **counted) == rule
    found = cutline.evaluate("y", "s", 0.5, **counted)
    expected = cutline.evaluate("y", "s", 0.5, data=REPEATED, **options)
    assert vars(found["f1"]) == pytest.approx(vars(expected["f1"]))
    assert (found.rows, found.verdict) == (expected.rows, expected.verdict)
    check = cutline.validate("y", "s", **counted)
    again = cutline.validate("y", "s", data=REPEATED, **options)
    assert vars(check.estimate) == pytest.approx(vars(again.estimate), abs=0.015)


def test_billions_of_observations():
    counts = np.array([9, 1, 2, 8]) * 10**9
    check = cutline.validate([0, 1, 0, 1], [0.1, 0.1, 0.9, 0.9], frequency=counts, **QUICK)
    assert check.rule.counts == cutline.Counts(tp=8e9, fp=2e9, fn=1e9, tn=9e9)
    assert check.estimate.low < 16 / 19 < check.estimate.high < check.estimate.low + 1e-4
    with pytest.raises(cutline.InputError, match="`cv` needs every row in memory"):
        cutline.validate([0, 1, 0, 1], [0.1, 0.1, 0.9, 0.9], frequency=counts, cv=3)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("counts", "reason"),
    [([1, 2.5], "whole number"), ([1, -1], "negative|0 or more"), ([1, None], "missing")],
)
def test_what_is_no_count_is_refused(counts, reason, lazy):
    frame = pl.DataFrame({"y": [0, 1], "s": [0.2, 0.8], "n": counts}, strict=False)
    with pytest.raises(cutline.InputError, match=reason):
        cutline.tune("y", "s", frequency="n", data=frame.lazy() if lazy else frame)


def test_a_dropped_row_counts_as_often_as_it_stood():
    frame = pd.DataFrame({"y": [0, 1, 1], "s": [0.2, 0.8, None], "n": [3, 4, 5]})
    tuning = cutline.tune("y", "s", frequency="n", data=frame, drop_missing=True).tuning
    assert (tuning.rows, tuning.dropped) == (7, 5)


def test_the_commands(run, tmp_path):
    COUNTED.write_csv(tmp_path / "counted.csv")
    REPEATED.write_csv(tmp_path / "repeated.csv")
    flags = "--label", "y", "--score", "s", "--json"
    for command, *more in (["tune", "--resamples", 20], ["evaluate", "--threshold", 0.5]):
        counted = run(command, tmp_path / "counted.csv", "--frequency", "n", *flags, *more)
        assert counted.json == run(command, tmp_path / "repeated.csv", *flags, *more).json
