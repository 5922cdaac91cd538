"""Containers, labels and bad input."""

import math
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cutline
from tests.samples import gaussian

TRUTH, SCORES = [0, 1, 0, 1], [0.1, 0.8, 0.3, 0.7]
NAN = math.nan


@pytest.mark.parametrize(
    "wrap", [tuple, np.array, pd.Series, pl.Series, pa.array, pd.array, lambda v: np.c_[v]]
)
def test_containers(wrap):
    assert cutline.tune(wrap(TRUTH), wrap(SCORES)).threshold == 0.5


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_columns_by_name(frame):
    data = frame({"y": ["no", "yes", "no", "yes"], "s": SCORES, "w": [1, 2, 3, 4]})
    rule = cutline.tune("y", "s", data=data, sample_weight="w")
    assert (rule.to_sql(), rule.counts.tp, rule.pos_label) == (
        cutline.Rule(0.5).to_sql("s"),
        6,
        "yes",
    )
    with pytest.raises(cutline.InputError, match=r'no column "Y". Did you mean "y"'):
        cutline.tune("Y", "s", data=data)


@pytest.mark.parametrize(
    "pair", [(0, 1), (-1, 1), (0.0, 1.0), (False, True), ("no", "yes"), ("FALSE", "TRUE"), "01"]
)
def test_inferred_positive_classes(pair):
    rule = cutline.tune([pair[t] for t in TRUTH], SCORES)
    assert (rule.value, rule.pos_label) == (1, pair[1])


@pytest.mark.parametrize("pair", [("ok", "fraud"), (2, 1), (1, 0), (True, False), (0.5, 1.5)])
def test_named_positive_classes(pair):
    labels = [pair[t] for t in TRUTH]
    assert cutline.tune(labels, SCORES, pos_label=pair[1]).value == 1
    assert cutline.tune(pd.Categorical(labels), SCORES, pos_label=pair[1]).value == 1


def test_two_score_columns_are_matched_to_the_classes():
    labels, other = ["ok", "fraud", "ok", "fraud"], [1 - s for s in SCORES]
    for scores in (np.c_[SCORES, other], pd.DataFrame({"ok": other, "fraud": SCORES})):
        assert cutline.tune(labels, scores, pos_label="fraud").value == 1


BAD = [
    ({"y_score": [0.9, 0.2, NAN, 0.4]}, "missing value .NaN. at index 2.*drop_missing"),
    ({"y_score": [0.9, None, 0.2, 0.4]}, "missing value .NaN. at index 1"),
    ({"y_score": pd.array([0.9, 0.2, 0.1, None])}, "missing value .NaN. at index 3"),
    ({"y_score": np.ma.array(SCORES, mask=[0, 1, 0, 0])}, "missing value .NaN. at index 1"),
    ({"y_score": [NAN, 0.2, math.inf, 0.4], "drop_missing": True}, "infinite value at index 2"),
    ({"y_score": [0.1, "high", 0.2, 0.3]}, 'numbers, but has "high" at index 1'),
    ({"y_score": [0.1, 0.2]}, "4 rows but y_score has 2"),
    ({"y_score": 0.5}, "array or a list"),
    ({"y_score": "s"}, "data="),
    ({"y_true": [], "y_score": []}, "no rows"),
    ({"y_true": [0, 1, NAN, 1]}, "missing value at index 2"),
    ({"y_true": ["no", "yes", NAN, "yes"]}, "missing value at index 2"),
    ({"y_true": pl.Series([True, None, False, True])}, "missing value at index 1"),
    ({"y_true": pd.array(["no", None, "no", "yes"])}, "missing value at index 1"),
    ({"y_true": [0, 0, 0, 0]}, "no positive examples"),
    ({"y_true": [1, 1, 1, 1]}, "no negative examples"),
    ({"y_true": [0, 1, 2, 1]}, "3 classes: 0, 1 and 2"),
    ({"y_true": [1, 2, 1, 2]}, "1 and 2. Say which is positive"),
    ({"y_true": ["fraud", "ok"] * 2}, '"fraud" and "ok". Say which is positive'),
    ({"y_true": ["fraud", "ok"] * 2, "pos_label": "frauds"}, "Name one of those"),
    ({"sample_weight": [1, -2, 1, 1]}, "negative value -2 at index 1"),
    ({"sample_weight": [1, 0, 1, 0]}, "no positive examples with any weight"),
    ({"sample_weight": [0, 0, 0, 0]}, "zero in every row"),
    ({"measure": "roc_auc"}, "independent of the threshold"),
    ({"measure": "recal"}, 'Did you mean "recall"'),
    ({"measure": "f0"}, "Unknown measure"),
    ({"measure": max}, "cutline.measure"),
    ({"measure": cutline.measure(lambda a, b: a)}, r"must take \(tpr, tnr, p\)"),
    ({"method": "grid"}, '"exact"'),
    ({"direction": "up"}, '"higher" or "lower"'),
    ({"zero_division": 2}, '0, 1 or "skip"'),
]


@pytest.mark.parametrize(("changes", "message"), BAD)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(cutline.InputError, match=message):
        cutline.tune(**{"y_true": TRUTH, "y_score": SCORES} | changes)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [("AM", "balanced_accuracy"), ("G-Mean", "gmean"), ("G-TP/PR", "gtppr"), ("F2.0", "f2")],
)
def test_synonyms(spelling, name):
    assert cutline.tune(TRUTH, SCORES, spelling).measure == name


def test_own_measures_vectorised_or_not():
    truth, scores = gaussian(200)
    own = [
        cutline.measure(lambda tpr, tnr, p: math.sqrt(tpr * tnr)),
        cutline.measure(lambda tpr, tnr, p: -tpr * tnr, greater_is_better=False, monotone=True),
        cutline.measure(lambda tp, fp, fn, tn: tp * tn if tp else 0, of="counts"),
    ]
    expected = cutline.tune(truth, scores, "gmean").threshold
    assert [cutline.tune(truth, scores, m).threshold for m in own] == [expected] * 3
    f1 = cutline.measure(lambda u, v, p: 2 * p * u / (p + p * u + (1 - p) * (1 - v)))
    assert cutline.tune(truth, scores, f1).value == pytest.approx(cutline.tune(truth, scores).value)


def test_importing_is_light():
    heavy = "{'sklearn', 'matplotlib', 'scipy', 'polars', 'pandas'}"
    code = f"import sys, cutline; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
