"""Files saved by a release open, whole, in every later one. Never regenerate these samples."""

import json
import pickle
import pickletools
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

import cutline
from cutline.rules.base import KINDS, VERSION
from tests import calls
from tests.samples import codes

FILES = sorted((Path(__file__).parent / "saved").glob("v*/*.json"))
PLANS = [path for path in FILES if path.stem == "plan"]
SAMPLES = [path for path in FILES if path not in PLANS and path.stem in KINDS]
# Rules that can be monitored, by how they were made. Each comes as a file and as a pickle.
WATCHED = [path for path in FILES if path.stem.startswith("watched-")]
SCORES = [0.02, 0.3, 0.6, 0.97]
MATRIX = np.array([[0.9, 0.05, 0.05], [0.6, 0.35, 0.05], [0.3, 0.1, 0.6], [0.1, 0.5, 0.4]])
TABLE = pl.DataFrame({"x": [-2.0, None, 3.0, 1.0], "colour": ["red", "blue", "new", None]})
DECISIONS = {
    "alarms": [0, 0, 0, 1],
    "bands": ["allow", "review", "block", "block"],
    "cascade": ["large", "large", "small", "small"],
    "classes": ["cat", "bee", "cat", "cat"],
    "grades": [0, 1, 2, 2],
    "combined": [1, 1, 1, 1],
    "costs": [1, 0, 1, 0],
    "groups": [0, 1, 1, 1],
    "labels": [[1, 0, 0], [1, 0, 0], [1, 0, 0], [0, 1, 0]],
    "mask": [[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 1, 1]],
    "model": [0, 0, 1, 0],
    "rows": [[1, 0, 0], [1, 1, 0], [1, 0, 0], [0, 1, 0]],
    "threshold": [0, 0, 1, 1],
    "top class": [0, -1, -1, -1],
}
# A kind's later sample may be another rule.
LATER = {("v2", "bands"): ["clear", "review", "review", "flag"], ("v2", "groups"): [0, 0, 1, 1]}
LATER |= {("v3", "threshold"): [0, 0, 1, 1], ("v3", "classes"): [0, 1, 2, 1]}
LATER |= {("v4", "groups"): ["clear", "clear", "review", "flag"]}
PICKLES = sorted((Path(__file__).parent / "saved").glob("v*/*.pickle"))
ESTIMATORS = [path for path in PICKLES if path.stem.startswith("estimator-")]
PICKLED_RULES = [path for path in PICKLES if path.stem in DECISIONS]
MIGRATED = {"measure_saved": True, "labelled": None, "joint": False, "best_possible": None}
MIGRATED |= {"summary": None, "changed": None, "score_pair": None, "background": None}
MIGRATED |= {"pos_index": None, "category_ids": [], "nested": []}
MIGRATED |= {"file_format": None, "bit_depth": None}


def use(kind, rule):
    if kind == "groups":
        return rule.predict(SCORES, by=["en", "fr", "en", "new"]).tolist()
    if kind == "costs":
        return rule.predict(SCORES, data={"amount": [900, 1, 50, 0]}).tolist()
    if rule.tuning and rule.tuning.score_pair:
        return rule.predict(np.c_[np.zeros(4), SCORES]).tolist()
    inputs = dict.fromkeys(("alarms", "grades", "threshold", "bands", "cascade"), SCORES) | {
        "model": TABLE
    }
    return rule.predict(inputs.get(kind, MATRIX)).tolist()


def without_additions(sample):
    """Drops the fields that the sample's format lacked, if they have their migrated values."""
    text = sample.read_text()
    added = [item for item in MIGRATED.items() if f'"{item[0]}":' not in text]
    return lambda content: {
        key: value
        for key, value in content.items()
        if (key, value) not in added and key != "checksum"
    }


def content_of(sample):
    """As today's format would hold it, but for the checksum, which covers more now."""
    content = json.loads(sample.read_text())
    content.pop("checksum", None)
    return content | {"version": VERSION}


def test_every_kind_has_a_sample():
    assert {sample.stem for sample in SAMPLES} == set(KINDS)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_file_opens_whole_and_decides_as_it_did(sample):
    rule = cutline.load(sample)
    now = json.loads(rule.to_json(), object_hook=without_additions(sample))
    assert now == content_of(sample)
    assert "edited" not in codes(rule)
    expected = LATER.get((sample.parent.name, sample.stem), DECISIONS[sample.stem])
    assert use(sample.stem, rule) == expected


def test_every_sample_is_used():
    assert sorted(PLANS + SAMPLES + WATCHED) == FILES
    assert len(WATCHED) >= 4


@pytest.mark.parametrize("sample", WATCHED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_rule_keeps_what_monitoring_needs(sample):
    scores = np.arange(400) / 400
    for rule in (cutline.load(sample), pickle.loads(sample.with_suffix(".pickle").read_bytes())):
        now = json.loads(rule.to_json(), object_hook=without_additions(sample))
        assert now == content_of(sample)
        by = {"by": np.arange(400) % 2} if rule.kind == "groups" else {}
        assert not cutline.monitor(rule, scores, **by).alarm
        with pytest.warns(cutline.CutlineWarning):
            assert cutline.monitor(rule, scores / 2, **by).alarm


@pytest.mark.parametrize("sample", PLANS, ids=lambda path: path.parent.name)
def test_a_saved_plan_opens_whole_and_goes_on(sample):
    plan = cutline.load(sample)
    assert json.loads(plan.to_json()) == json.loads(sample.read_text()) | {"version": VERSION}
    scores = np.arange(60) / 60
    assert (plan.rounds_done, len(plan.labels), len(plan.rows)) == (1, 9, 21)
    done = plan.after(scores > 0.7)
    wanted = {"subject_to": "precision>=0.8", "guarantee": 0.8}
    assert 0.6 < cutline.tune({}, scores, "recall", plan=done, **wanted).threshold < 0.72


def test_a_saved_rule_remembers_how_it_reads_its_scores():
    folder = Path(__file__).parent / "saved" / "v3"
    assert cutline.load(folder / "threshold.json").predict([[5, 5.2], [-3, -2]]).tolist() == [0, 1]
    assert cutline.load(folder / "classes.json")._reading_options() == {"background": 0}


def test_every_kind_of_rule_and_estimator_has_a_pickle():
    assert {path.stem for path in PICKLED_RULES} == set(DECISIONS)
    assert len(ESTIMATORS) >= len(calls.ESTIMATORS)


@pytest.mark.parametrize("path", PICKLED_RULES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_pickled_rule_opens_whole(path):
    rule = pickle.loads(path.read_bytes())
    saved = cutline.load(path.with_suffix(".json"))
    assert rule == saved
    assert rule.to_json() == saved.to_json()
    assert repr(rule) == repr(saved)
    assert use(path.stem, rule) == LATER.get((path.parent.name, path.stem), DECISIONS[path.stem])


@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", ESTIMATORS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_pickled_estimator_decides_as_it_did_and_can_be_fitted_again(path, monkeypatch):
    # One sample holds a user's function, which was in this module when it was pickled.
    monkeypatch.setitem(sys.modules, "tests.release.calls", calls)
    fitted, decisions = pickle.loads(path.read_bytes())
    assert fitted.predict(calls.FEATURES).tolist() == decisions
    _, truth = calls.ESTIMATORS[path.stem.removeprefix("estimator-")]
    again = clone(fitted).fit(calls.FEATURES, truth)
    assert again.rule_.measure == fitted.rule_.measure
    assert again.rule_.value == pytest.approx(fitted.rule_.value, abs=0.02)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_new_pickle_holds_the_json_and_names_one_function(sample):
    rule = cutline.load(sample)
    pickled = pickle.dumps(rule, protocol=0)
    named = [name for code, name, _ in pickletools.genops(pickled) if code.name == "GLOBAL"]
    assert named == ["cutline.rules.base from_json"]
    assert pickle.loads(pickled) == rule
