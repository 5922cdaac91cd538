"""Rules as values, as files and as SQL."""

import dataclasses
import json
import math
import os
import pickle
import sqlite3
from contextlib import closing

import pytest

import cutline

RULE = cutline.tune(
    ["a", "b", "a", "b"], [1, 8, 3, 7], cutline.measure(lambda u, v, p: u * v), pos_label="b"
)


def test_a_rule_is_a_frozen_value():
    assert pickle.loads(pickle.dumps(RULE)) == RULE
    assert len({RULE, pickle.loads(pickle.dumps(RULE))}) == 1
    assert repr(RULE).startswith("<Rule: flag when score >= 7; custom 1 in sample, 4 rows")
    with pytest.raises(dataclasses.FrozenInstanceError):
        RULE.threshold = 0


def test_predictions_keep_the_shape_and_refuse_gaps():
    assert RULE.predict([[1, 7], [9, 2]]).tolist() == [[False, True], [True, False]]
    assert RULE.predict(7)
    assert RULE.predict([]).shape == (0,)
    assert RULE.predict("s", data={"s": [1, 9]}).tolist() == [False, True]
    with pytest.raises(cutline.InputError, match="index 1"):
        RULE.predict([1, math.nan])


@pytest.mark.parametrize("threshold", [math.nan, "0.5", None])
def test_a_threshold_is_a_number(threshold):
    with pytest.raises(cutline.InputError):
        cutline.Rule(threshold)


def test_infinite_thresholds_are_json_strings():
    assert json.loads(cutline.Rule(-math.inf).to_json())["threshold"] == "-inf"


@pytest.mark.parametrize("name", ['a" or 1=1 --', "select", "a b", "x`y", "é"])
def test_a_column_name_stays_a_name(name):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f'create table t ("{name.replace(chr(34), chr(34) * 2)}")')
        db.execute("insert into t values (1), (9), (null)")
        # MySQL's names are quoted in a way that SQLite reads too.
        db.create_function("regexp", 2, lambda pattern, text: text is not None)
        for dialect in ("ansi", "mysql"):
            query = f"select {RULE.to_sql(name, dialect=dialect)} from t"
            assert db.execute(query).fetchall() == [(0,), (1,), (None,)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 4', '"version": 5', "Upgrade Cutline"),
        ('"version": 4', '"version": true', "version cannot be"),
        ('"format": "cutline",', "", "no Cutline rule"),
        ('"threshold": 7.0', '"threshold": NaN', "not a JSON number"),
        ('"threshold": 7.0', '"threshold": "nan"', "must be a number"),
        ('"threshold": 7.0', '"threshold": 1e999', "not a JSON number"),
        ('"threshold": 7.0', '"threshold": true', "threshold cannot be"),
        ('"threshold": 7.0', '"threshold": 7, "threshold": 8', "repeats"),
        ('"threshold": 7.0', '"threshold": 7, "extra": 8', "unknown field"),
        ('">="', '">"', "comparison cannot be"),
        ('"rows": 4,', "", 'tuning lacks "rows"'),
        ("\n}", "", "damaged"),
        ("7.0", "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_a_damaged_file_is_a_clear_error(old, new, message, tmp_path):
    assert old in RULE.to_json()
    (tmp_path / "rule.json").write_text(RULE.to_json().replace(old, new))
    with pytest.raises(cutline.InputError, match=message):
        cutline.load(tmp_path / "rule.json")


def test_a_failed_save_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    cutline.Rule(1).save(tmp_path / "rule.json")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        RULE.save(tmp_path / "rule.json")
    assert [path.name for path in tmp_path.iterdir()] == ["rule.json"]
    assert cutline.load(tmp_path / "rule.json") == cutline.Rule(1)
