"""A service decides on one row at a time."""

import json
from pathlib import Path

import numpy as np
import pytest

import cutline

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
