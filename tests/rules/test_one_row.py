"""A service decides on one row at a time."""

import json
import sqlite3
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cutline
from tests.samples import gaussian, tagged, three_classes

SAVED = Path(__file__).parents[1] / "saved"
ROWS = {
    "v2/threshold": (0.9, {}),
    "v2/bands": (np.float32(0.3), {}),
    "v2/grades": (1, {}),
    "v2/groups": (0.6, {"by": "en"}),
    "v2/costs": (0.3, {"data": {"amount": 500}}),
    "v2/classes": ({"ant": 0.2, "bee": 0.7, "cat": 0.1}, {}),
    "v2/combined": ({"a": 0.99, "b": 0.1, "c": 0.1}, {}),
    "v2/model": ({"x": 1.0, "colour": "red"}, {}),
    "v3/cascade": ({"small": 0.2, "mid": None}, {}),
}


def as_batch(value):
    return {name: [own] for name, own in value.items()} if isinstance(value, dict) else [value]


@pytest.mark.parametrize("name", ROWS)
def test_one_row_gives_the_batchs_decision_as_a_plain_value(name):
    rule = cutline.load(SAVED / f"{name}.json")
    row, others = ROWS[name]
    batch = rule.predict(as_batch(row), **{key: as_batch(own) for key, own in others.items()})
    assert json.dumps(rule.predict(row, **others)) == json.dumps(batch.tolist()[0])


def test_a_row_of_tags_gives_a_list():
    rule = cutline.LabelRule(thresholds=(0.5, 0.2), labels=("a", "b"))
    assert json.dumps(rule.predict({"b": 0.3, "a": 0.3})) == '["b"]'


def test_a_record_has_the_rules_own_columns():
    table = {"y": [0, 1] * 40, "s": [0.1, 0.3, 0.6, 0.9] * 20, "site": list("aabb") * 20}
    rule = cutline.tune("y", "s", by="site", data=table, method="exact")
    assert [rule.predict({"s": 0.5, "site": own}) for own in "ab"] == [True, False]


def test_a_number_is_compared_as_in_a_batch():
    assert cutline.Rule(0.7).predict(np.float32(0.7)) is False
    assert cutline.Rule(0.7, direction="lower").predict(0.7) is True
    with pytest.raises(cutline.InputError, match="missing"):
        cutline.Rule(0.7).predict(float("nan"))


def test_a_record_with_no_score_is_refused():
    rule = cutline.tune([0, 1] * 40, [0.1, 0.9] * 40)
    assert rule.predict({"id": 7, "score": 0.1}) is False
    assert rule.predict("logit", data={"id": 7, "logit": 0.95}) is True
    assert rule.predict({0: 0.9, 1: 0.1}) is False
    for row in ({"id": 7}, {"id": 7, "logit": 0.1}):
        with pytest.raises(cutline.InputError, match='no "score"'):
            rule.predict(row)
    with pytest.raises(cutline.InputError, match="missing"):
        rule.predict({"score": None})


def test_an_object_is_read_by_its_label_whatever_its_column_was_called():
    objects = [{"label": "bad", "score": 0.9}, {"label": "good", "score": 0.9}] * 20
    table = {"y": ["bad", "good"] * 20, "score": objects}
    rule = cutline.tune("y", "score", pos_label="bad", data=table)
    assert [rule.predict(each) for each in objects[:2]] == [True, False]


def test_a_records_other_fields_are_never_its_score():
    scores = np.linspace(0, 1, 50)
    table = {"y": scores > 0.5, "p": np.c_[1 - scores, scores].tolist(), "s": scores}
    of_lists, plain = (cutline.tune("y", name, data=table) for name in "ps")
    assert of_lists.predict({"p": [0.99, 0.01], "id": 3}) is False
    assert plain.predict({"s": 0.9, "user": {"id": 0}, "tags": np.arange(2)}) is True
    with pytest.raises(cutline.InputError, match='no "p"'):
        of_lists.predict({"id": 3})


@dataclass
class Request:
    id: int
    s: float


def sqlite_row(row):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        return connection.execute("SELECT :id AS id, :s AS s", row).fetchone()


RECORDS = {
    "pandas": lambda row: pd.DataFrame([row]).iloc[0],
    "named tuple": lambda row: next(pd.DataFrame([row]).itertuples()),
    "NumPy": lambda row: pd.DataFrame([row]).to_records()[0],
    "Arrow": lambda row: pa.array([row])[0],
    "dataclass": lambda row: Request(**row),
    "sqlite3": sqlite_row,
}


@pytest.mark.parametrize("form", RECORDS)
def test_a_record_of_any_library_is_one_row(form):
    truth, scores = gaussian(500, 0.3)
    rule = cutline.tune("y", "s", data={"y": truth, "s": scores})
    for score, expected in (0.01, False), (0.99, True):
        row = RECORDS[form]({"id": 17, "s": score})
        assert rule.predict(row) is expected
        assert rule.predict("s", data=row) is expected


def test_a_series_that_is_indexed_by_ids_is_a_batch():
    rule = cutline.tune("y", "s", data=dict(zip("ys", gaussian(500, 0.3), strict=True)))
    assert rule.predict(pd.Series({"ann": 0.01, "bo": 0.99})).tolist() == [False, True]


def test_a_row_of_a_frame_is_decided_as_in_the_frame():
    truth, scores = three_classes(600)
    frame = pd.DataFrame(scores, columns=["p_0", "p_1", "p_2"]).assign(
        y=truth, rare=truth == 2, site=np.tile(["a", "b"], 300)
    )
    for rule, columns in (
        (cutline.tune("y", "p_*", "f1_macro", data=frame), "p_*"),
        (cutline.tune("rare", ["p_1", "p_2"], combine="any", data=frame), ["p_1", "p_2"]),
        (cutline.tune("rare", "p_2", by="site", data=frame), "p_2"),
    ):
        expected = rule.predict(columns, data=frame).tolist()
        assert [rule.predict(row) for _, row in frame.iterrows()] == expected


@pytest.mark.parametrize("form", [np.asarray, list, tuple])
def test_one_rows_several_scores_are_one_row(form):
    truth, scores = three_classes(600)
    rare, pair = truth == 2, np.c_[1 - scores[:, 2], scores[:, 2]]
    for rule, matrix in (
        (cutline.tune(truth, scores, "f1_macro"), scores),
        (cutline.tune(rare, scores[:, 1:], combine="all"), scores[:, 1:]),
        (cutline.tune(*tagged(300, 3), "f1_macro"), scores),
        (cutline.tune(rare, pair), pair),
        (cutline.tune(rare, np.log(pair)), np.log(pair)),
        (cutline.tune(rare, np.log(pair) + 3), np.log(pair) + 3),
    ):
        assert [rule.predict(form(row)) for row in matrix[:80]] == rule.predict(
            matrix[:80]
        ).tolist()


def test_two_rows_of_the_positive_class_stay_two_rows():
    truth, scores = gaussian(500, 0.3)
    rule = cutline.tune(truth, np.c_[1 - scores, scores])
    assert rule.predict([0.02, 0.9]).tolist() == [False, True]


def test_half_of_a_pair_of_logits_is_refused_everywhere():
    truth, scores = gaussian(500, 0.3)
    logits = np.c_[-scores, scores + 3]
    half, margin = logits[:, 1], logits[:, 1] - logits[:, 0]
    rule = cutline.tune(truth, logits)
    frame = pl.DataFrame({"logit_1": half, "margin": margin})
    for call in (
        lambda: rule.predict(half),
        lambda: rule.predict(3.5),
        lambda: rule.predict(half[:, None]),
        lambda: rule.predict("logit_1", data=frame),
        lambda: rule.predict("logit_1", data=frame.lazy()),
        lambda: rule.to_sql("logit_1"),
        lambda: cutline.evaluate(truth, half, rule),
        lambda: cutline.monitor(rule, half),
        lambda: cutline.carry_over(rule, half, scores),
    ):
        with pytest.raises(cutline.InputError, match="difference of two logits"):
            call()
    expected = rule.predict(logits).tolist()
    assert cutline.Rule(rule.threshold).predict(margin).tolist() == expected
    assert rule.predict("margin", data=frame).tolist() == expected


def test_one_rows_scores_in_other_containers():
    rule = cutline.CombinedRule(combine="any", thresholds=(0.5, 0.5))
    for row in (pa.array([0.1, 0.9]), np.array([0.1, 0.9], dtype=object), deque([0.1, 0.9])):
        assert rule.predict(row) is True


def test_a_series_as_data_is_one_row():
    row = pd.Series({"score": 0.7, "when": pd.Timestamp("2026-01-01")})
    assert cutline.Rule(0.5).predict("score", data=row) is True


def test_the_other_classes_column_is_refused():
    y, scores = gaussian(200, 0.3)
    table = pl.DataFrame({"y": y.astype(int), "p_0": 1 - scores, "p_1": scores})
    rule = cutline.tune("y", "p_*", data=table)
    with pytest.raises(cutline.InputError, match='Give "p_1"'):
        rule.predict("p_0", data=table)
