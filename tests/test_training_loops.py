"""At home in a search or a training loop, and in a service that has only NumPy."""

import io
import math
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

import cutline
from cutline import progress
from tests import reports
from tests.samples import gaussian
from tests.test_saved import SAMPLES

TRUTH, SCORES = gaussian(240, share=0.3)
X = np.column_stack([SCORES, np.random.default_rng(0).random(240)])
QUIETLY = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()], ids=repr)
@pytest.mark.parametrize("positive", ["worse", "bad"])
def test_a_scorer_gives_the_tuned_value_of_either_class(model, positive):
    names = np.where(TRUTH, "worse", "bad")
    margins = model.fit(X, names).decision_function(X)
    scorer = pickle.loads(pickle.dumps(cutline.scorer("f2", pos_label=positive)))
    expected = cutline.tune(names == positive, -margins if positive == "bad" else margins, "f2")
    assert scorer(model, X, names) == expected.value


def test_a_search_is_quiet_and_survives_constraints_that_cannot_be_met():
    scoring = {
        "best": cutline.scorer("recall", subject_to="precision>=0.8"),
        "never": cutline.scorer("mcc", subject_to=["precision>=0.99", "recall>=0.99"]),
        "cost": cutline.scorer(cutline.cost(fp=1, fn=5)),
    }
    grid = {"fit_intercept": [True, False]}
    search = GridSearchCV(
        LogisticRegression(), grid, scoring=scoring, refit="best", cv=2, error_score="raise"
    )
    results = search.fit(X, TRUTH).cv_results_
    assert search.best_score_ > 0.5
    assert results["mean_test_never"].tolist() == [-1, -1]
    assert (results["mean_test_cost"] < 0).all()


@QUIETLY
def test_a_scorer_takes_many_classes_or_labels():
    classes = np.array(["c", "a", "b"])[np.digitize(SCORES + X[:, 1] / 3, [0.3, 0.7])]
    for model, truth in (
        (LogisticRegression(), classes),
        (OneVsRestClassifier(LogisticRegression()), X > 0.4),
    ):
        expected = cutline.tune(truth, model.fit(X, truth).predict_proba(X), "f1_macro")
        assert cutline.scorer("f1_macro")(model, X, truth) == expected.value


@pytest.mark.parametrize(
    "shape", [(1, 12, 20), (4, 6, 10), (4, 1, 6, 10), (2, 2, 3, 4, 5), (240, 1, 1)]
)
def test_a_mask_is_a_flat_array(shape):
    weights = X[:, 1]
    rule = cutline.tune(
        TRUTH.reshape(shape), SCORES.reshape(shape), sample_weight=weights.reshape(shape)
    )
    assert rule == cutline.tune(TRUTH, SCORES, sample_weight=weights)
    assert rule.predict(SCORES.reshape(shape)).shape == shape
    flat = cutline.evaluate(TRUTH, SCORES, 0.4).counts
    assert cutline.evaluate(TRUTH.reshape(shape), SCORES.reshape(shape), 0.4).counts == flat


def test_a_table_of_tags_must_still_name_its_average():
    with pytest.raises(cutline.InputError, match=r"f1_macro.*ravel"):
        cutline.tune(TRUTH.reshape(60, 4), SCORES.reshape(60, 4))


@QUIETLY
@pytest.mark.parametrize("kind", ["binary", "gate", "labels", "groups", "comparison", "monitoring"])
def test_results_give_flat_numbers(kind):
    result = reports.results()[kind]()
    metrics = result.metrics("val/")
    assert all(type(value) is float and math.isfinite(value) for value in metrics.values())
    assert all(name.startswith("val/") for name in metrics)
    assert any(name.endswith("_low") for name in metrics)


def test_the_numbers_are_the_results_own():
    rule = cutline.tune(TRUTH, SCORES)
    assert rule.metrics() == {
        "threshold": rule.threshold,
        "f1": rule.value,
        **rule.counts.to_dict(),
    }
    result = cutline.evaluate(TRUTH, SCORES, 0.4)
    assert result.metrics()["recall_high"] == result["recall"].high


ONLY_NUMPY = """
import sys

class Refuser:
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in {*sys.stdlib_module_names, "numpy", "cutline"}:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Refuser())
import cutline

for path in sys.argv[1:]:
    rule = cutline.load(path)
    if rule.needs.features:
        rule.predict({"x": [1.0], "colour": ["red"]})
    elif not rule.needs.has_one_score:
        rule.predict([[0.9, 0.05, 0.05]])
    else:
        rule.predict([0.3], data={"amount": [5]}, by=["en"] if rule.needs.segments else None)
print("decided")
"""


def test_loading_and_predicting_need_only_numpy():
    assert subprocess.check_output([sys.executable, "-c", ONLY_NUMPY, *SAMPLES]) == b"decided\n"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_progress_is_for_terminals_and_leaves_nothing_behind(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(progress, "REFRESH", 0.001)
    with progress.showing():
        for _ in progress.track([1], "Counting"):
            while stream is Terminal and "Counting: 1 of 1" not in sys.stderr.getvalue():
                time.sleep(0.001)
    assert sys.stderr.getvalue()[-4:] == ("\r\x1b[K" if stream is Terminal else "")


def test_masks_and_scores_of_different_shapes_are_both_named():
    with pytest.raises(cutline.InputError, match=r"\(4, 16, 16\), and their scores \(4, 16, 8\)"):
        cutline.tune(np.zeros((4, 16, 16), dtype=bool), np.zeros((4, 16, 8)))


def test_a_scorer_takes_the_remedies_that_its_refusals_give():
    truth = [0, 1, 1, 255]
    scores = [0.1, np.nan, 0.9, 0.95]
    with pytest.raises(cutline.InputError, match="ignore_labels"):
        cutline.scorer(drop_missing=True).of_scores(truth, scores)
    with pytest.raises(cutline.InputError, match="drop_missing"):
        cutline.scorer(ignore_labels=[255]).of_scores(truth, scores)
    assert cutline.scorer(drop_missing=True, ignore_labels=[255]).of_scores(truth, scores) == 1
