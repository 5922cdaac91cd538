"""The scorer in searches and training loops."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

import cutline
from tests.samples import gaussian

TRUTH, SCORES = gaussian(240, share=0.3)


X = np.column_stack([SCORES, np.random.default_rng(0).random(240)])


QUIETLY = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()], ids=repr)
@pytest.mark.parametrize("positive", ["worse", "bad"])
def test_a_scorer_gives_the_tuned_value_of_either_class(model, positive):
    names = np.where(TRUTH, "worse", "bad")
    margins = model.fit(X, names).decision_function(X)
    scorer = pickle.loads(pickle.dumps(cutline.scorer("f2", pos_label=positive)))
    expected = cutline.tune(
        names == positive, -margins if positive == "bad" else margins, "f2", method="exact"
    )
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
        expected = cutline.tune(
            truth, model.fit(X, truth).predict_proba(X), "f1_macro", method="exact"
        )
        assert cutline.scorer("f1_macro")(model, X, truth) == expected.value


def test_a_scorer_takes_the_remedies_that_its_refusals_give():
    truth = [0, 1, 1, 255]
    scores = [0.1, np.nan, 0.9, 0.95]
    with pytest.raises(cutline.InputError, match="ignore_labels"):
        cutline.scorer(drop_missing=True).of_scores(truth, scores)
    with pytest.raises(cutline.InputError, match="drop_missing"):
        cutline.scorer(ignore_labels=[255]).of_scores(truth, scores)
    assert cutline.scorer(drop_missing=True, ignore_labels=[255]).of_scores(truth, scores) == 1
