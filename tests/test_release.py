"""A program written against a release keeps working. Never record a release again.

Names, flags and keys may be added. Whatever a release had must still be there, with its value.
"""

import json
import pickle
import re
import warnings
from pathlib import Path

import pytest
from sklearn.base import clone

import cutline
from tests.release import calls, record
from tests.test_saved import DECISIONS, use

pytestmark = [
    pytest.mark.filterwarnings("ignore::cutline.CutlineWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]

RELEASES = sorted(record.HERE.glob("*.json"))
PICKLES = sorted((Path(__file__).parent / "saved").glob("v*/*.pickle"))
ESTIMATORS = [path for path in PICKLES if path.stem.startswith("estimator-")]
RULES = [path for path in PICKLES if path.stem in DECISIONS]


# Results that a release got wrong. Each stays a number, and near what it was.
CORRECTED_NUMBERS = re.compile(
    r"/(low|high|pvalue|optimism|estimate/value|(tuned|thresholding)/value)$"
)
# These changed altogether: a budget's fallback, each group's and label's own gate, the way in
# which groups are validated, a tiny group's log loss, ranking measures of what are no scores,
# the spelling of SQL, whose decisions test_sql.py checks, and the offsets for tied scores of
# classes, where the release let rounding errors part the ties.
CORRECTED = re.compile(
    r"/smooth groups/fallback/(threshold|tuning/(value|counts/..|constraints|cost_ratio))$"
    r"|/evaluate by/by/\w+/(requirements|passed)$"
    r"|/evaluate labels/requirements\[\d\]/estimate/(low|high)$"
    r"|/by/rare/measures/log_loss/high$"
    r"|/validate groups/scheme$"
    r"|/compare classes/pairs\[0\]/flips$"
    r"|/sql( for labels)?$|^/runs/sql .*/output$"
    r"|/evaluate predictions/measures/(roc_auc|average_precision|brier|log_loss)$"
)


def changes(then, now, where=""):
    """Where something of the release is gone or has another value."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if CORRECTED.search(f"{where}/{key}"):
                continue
            if key in now:
                yield from changes(value, now[key], f"{where}/{key}")
            else:
                yield f"{where}/{key} is gone"
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for position, pair in enumerate(zip(then, now, strict=True)):
            yield from changes(*pair, f"{where}[{position}]")
    elif where.endswith("/repeats") and now:
        return  # A flag that can now be repeated can still be given once.
    elif isinstance(then, float) and CORRECTED_NUMBERS.search(where):
        if now != pytest.approx(then, rel=0.25, abs=0.1 if where.endswith("value") else 0.5):
            yield f"{where} was {then!r}, and is {now!r}"
    elif now != (pytest.approx(then, rel=1e-5, abs=1e-9) if isinstance(then, float) else then):
        yield f"{where} was {then!r}, and is {now!r}"


@pytest.fixture(scope="module")
def today():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cutline.CutlineWarning)
        return record.observe()


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_signatures_flags_statuses_keys_and_seeded_results(release, today):
    assert list(changes(json.loads(release.read_text()), today)) == []


@pytest.mark.parametrize("now", [{}, {"a": [1.0]}, {"a": [1.0, 2.1]}, {"a": None}])
def test_a_change_is_noticed(now):
    assert list(changes({"a": [1.0, 2.0]}, now))


def test_every_kind_of_rule_and_estimator_has_a_pickle():
    assert {path.stem for path in RULES} == set(DECISIONS)
    assert len(ESTIMATORS) >= len(calls.ESTIMATORS)


@pytest.mark.parametrize("path", RULES, ids=lambda path: path.stem)
def test_a_pickled_rule_opens_whole(path):
    rule = pickle.loads(path.read_bytes())
    saved = cutline.load(path.with_suffix(".json"))
    assert rule == saved
    assert rule.to_json() == saved.to_json()
    assert repr(rule) == repr(saved)
    assert use(path.stem, rule) == DECISIONS[path.stem]


@pytest.mark.parametrize("path", ESTIMATORS, ids=lambda path: path.stem)
def test_a_pickled_estimator_decides_as_it_did_and_can_be_fitted_again(path):
    fitted, decisions = pickle.loads(path.read_bytes())
    assert fitted.predict(calls.FEATURES).tolist() == decisions
    _, truth = calls.ESTIMATORS[path.stem.removeprefix("estimator-")]
    again = clone(fitted).fit(calls.FEATURES, truth)
    assert again.rule_.measure == fitted.rule_.measure
    assert again.rule_.value == pytest.approx(fitted.rule_.value, abs=0.02)
