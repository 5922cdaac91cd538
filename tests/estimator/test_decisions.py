"""The estimator's positive class, and a decision function that has the sign of `predict`."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

import cutline
from cutline import PluginClassifier

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 3))
TAGS = X + RNG.normal(size=X.shape) > 1.5
RARE = TAGS[:, 0]


@pytest.mark.parametrize("classes", [("fraud", "legit"), ("spam", "ham"), (1, 2), (7, 3)])
def test_the_rarer_class_is_taken_as_positive_and_that_is_said(classes):
    y = np.where(RARE, *classes)
    with pytest.warns(cutline.CutlineWarning, match=f"Took .?{classes[0]}.? as the positive"):
        guessed = PluginClassifier().fit(X, y)
    assert np.array_equal(
        guessed.predict(X), PluginClassifier(pos_label=classes[0]).fit(X, y).predict(X)
    )


def test_a_usual_pair_keeps_its_positive_class_however_common():
    assert PluginClassifier().fit(X, 1 - RARE).rule_.pos_label == 1


@pytest.mark.parametrize("model", [None, GaussianNB(), LinearSVC()], ids=str)
@pytest.mark.parametrize("positive", ["a", "z"])
def test_the_decision_function_is_the_score_less_the_threshold(model, positive):
    fitted = PluginClassifier(model, pos_label=positive).fit(X, np.where(RARE, positive, "m"))
    margins = fitted.decision_function(X)
    assert np.array_equal(fitted.classes_[(margins > 0).astype(int)], fitted.predict(X))
    if hasattr(fitted, "predict_proba") and positive == "z":
        assert margins == pytest.approx(fitted.predict_proba(X)[:, 1] - fitted.threshold_)


@pytest.mark.parametrize("threshold", [np.inf, -np.inf, "on a score"])
def test_its_sign_and_order_hold_at_any_threshold(threshold):
    fitted = PluginClassifier(LogisticRegression()).fit(X, RARE)
    scores = fitted.predict_proba(X)[:, 1]
    fitted.rule_ = cutline.Rule(scores[0] if threshold == "on a score" else threshold)
    margins = fitted.decision_function(X)
    assert np.array_equal(margins > 0, fitted.predict(X))
    assert np.array_equal(np.argsort(margins), np.argsort(scores))


def test_of_several_classes_the_greatest_is_predicted():
    fitted = PluginClassifier(measure="balanced_accuracy").fit(X, RARE + 2 * TAGS[:, 1])
    assert np.array_equal(fitted.decision_function(X).argmax(axis=1), fitted.predict(X))
    assert not np.array_equal(fitted.predict_proba(X).argmax(axis=1), fitted.predict(X))


@pytest.mark.parametrize(
    "options",
    [
        {"measure": "f1_macro"},
        {"measure": "f1_micro", "min_labels": 1, "max_labels": 1},
        {"measure": "f1_samples", "per_row": True},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
def test_of_several_labels_each_sign_is_that_labels_flag(options):
    fitted = PluginClassifier(**options).fit(X, TAGS)
    assert np.array_equal(fitted.decision_function(X) > 0, fitted.predict(X))


def test_one_vs_rest_goes_by_the_tuned_thresholds():
    member = PluginClassifier(GaussianNB(), measure="precision", subject_to="recall>=0.9")
    flags = OneVsRestClassifier(member).fit(X, TAGS).predict(X)
    assert recall_score(TAGS, flags, average=None).min() >= 0.9
    assert np.array_equal(flags[:, 0], member.fit(X, RARE).predict(X))
